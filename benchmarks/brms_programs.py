"""Whether the programs that brms writes get LOO and a predictive check with nothing added."""

import sys

import numpy as np
from against_brms import CASES, simulated
from brms_peer import brms_code
from posteriordb import SHORT, replicates_match_density

import stanmagic

WITH_GAPS = {
    "mi, in the outcome": "bf(gappy | mi() ~ x)",
    "mi, in a predictor": "bf(y ~ mi(gappy)) + bf(gappy | mi() ~ x) + set_rescor(FALSE)",
}


def verdict(model: str, family: str, rows) -> str:
    program, data = brms_code(model, family, rows, "NULL")
    allowed = [name for name in data if data[name].dtype.kind in "OU"]  # R writes "Inf" as text.
    data |= {name: data[name].astype(float) for name in allowed}
    fit = stanmagic.Model(program.source).sample(data, allow_nonfinite=allowed, quiet=True, **SHORT)
    try:
        count = fit.loo().n_observations
    except stanmagic.StanError as error:
        return f"REFUSED. {error}"
    try:
        fit.plot.ppc()
    except stanmagic.StanError as error:
        return f"LOO alone, over {count} observations. {error}"
    is_right = allowed or replicates_match_density(fit)
    return f"LOO over {count} observations, and replicates" if is_right else "WRONG replicates"


def main(*names: str) -> None:
    rows = simulated()
    rows["gappy"] = rows["v0"].mask(np.arange(len(rows)) % 10 == 0)
    models = {n: (f"bf({c.formula.replace(';', ',')})", f"{c.family}()") for n, c in CASES.items()}
    models |= {name: (model, "gaussian()") for name, model in WITH_GAPS.items()}
    for name in names or models:
        print(f"{name}: {verdict(*models[name], rows).splitlines()[0]}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
