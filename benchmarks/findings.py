"""How often the right cause comes first, and how often mend() ends in the same posterior, passing.

Name the sets to run, of posted, constructed and healthy. With `once`, each program gets one seed.
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import stanio
from corpus.datasets import variables
from corpus.healthy import HEALTHY
from corpus.posted import POSTED, Case
from corpus.sick import SICK

import stanmagic
from stanmagic.engine import stan_csv
from stanmagic.stats import convergence

CURABLE = ("funnel", "collinear", "scale", "stuck")
REFERENCE = {
    "iter_sampling": 5000,
    "adapt_delta": 0.99,
    "metric": "diag_e",
    "seed": 99,
    "quiet": True,
}
UNADAPTED = """random seed=99 data file=data.json init=start.json output sig_figs=12 sample
    num_samples=20000 adapt engaged=0 algorithm=hmc metric_file=metric.json stepsize=0.2"""
DIFFERS = 4  # Monte Carlo standard errors of a difference in means,
MATTERS = 0.1  # when it is also this many posterior sds.


def with_shared_data(cause: str, code: str) -> Case:
    known = variables()
    names = [each.name for each in stanmagic.Model(code).program.declared("data")]
    return Case(cause, cause in CURABLE, code, lambda _: {n: known[n] for n in names if n in known})


def sets() -> dict[str, dict[str, Case]]:
    return {
        "posted": POSTED,
        "constructed": {
            name: with_shared_data(cause, code)
            for cause, programs in SICK.items()
            for name, code in programs.items()
        },
        "healthy": {name: with_shared_data("", code) for name, code in HEALTHY.items()},
    }


def first_cause(checks: stanmagic.Checks) -> str:
    """What the report leads with; or "passed", or "none" if a check failed unexplained."""
    if checks["prior"].is_trouble and str(checks.next) == checks["prior"].advice:
        return "prior"
    return checks.findings[0].kind if checks.findings else "passed" if checks.ok else "none"


def with_given_widths(model: stanmagic.Model, data: dict, fit: stanmagic.Fit) -> pd.DataFrame:
    """For widths that warmup cannot learn. The fit only sets the sampler's steps and its start."""
    declared = model.program.declared("parameters")
    free = [np.log(fit[each.name]) if each.type.lower else fit[each.name] for each in declared]
    variances = np.concatenate([each.var(["chain", "draw"]).values.ravel() for each in free])
    files = {
        "data": model.bind(data).values | model.build_text.hidden_data,
        "start": {each.name: fit[each.name].values[0, 0] for each in declared},
        "metric": {"inv_metric": variances},
    }
    with TemporaryDirectory() as folder:
        for name, values in files.items():
            stanio.write_stan_json(f"{folder}/{name}.json", values)
        command = [model.build(), *UNADAPTED.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        arrays = stan_csv.read([Path(folder, "output.csv")])
    table = np.dstack([arrays[each.name].reshape(4, 5000, -1) for each in declared])
    names = fit.summary([each.name for each in declared]).index
    return pd.DataFrame(convergence.describe(table), names, convergence.COLUMNS)


def distance(fit: stanmagic.Fit, model: stanmagic.Model, data: dict, cause: str) -> str:
    """From a long run of the program as it was written, which shares no rewrite with the fit."""
    names = [each.name for each in model.program.declared("parameters")]
    ours = fit.summary(names)
    if cause == "scale":
        theirs = with_given_widths(model, data, fit)
    else:
        theirs = model.sample(data, **REFERENCE).summary(names)
    usable = (theirs["ess_bulk"] > 100) & (theirs["sd"] > 0)
    if not usable.any():
        return "no reference"
    gap = (ours["mean"] - theirs["mean"]).abs()[usable]
    errors, sds = gap / np.hypot(ours["mcse_mean"], theirs["mcse_mean"]), gap / theirs["sd"]
    verdict = "DIFFERS" if ((errors > DIFFERS) & (sds > MATTERS)).any() else "same"
    return f"{verdict} ({sds.max():.2f} sd in {sds.idxmax()})"


def run(name: str, case: Case, seeds: tuple[int, ...], tally: Counter) -> None:
    model, data = stanmagic.Model(case.code), case.data(np.random.default_rng(0))
    causes, endings, compared = [], [], ""
    for seed in seeds:
        try:
            fit = model.sample(data, seed=seed, quiet=True)
        except stanmagic.SamplingError:
            causes.append("stopped")
            continue
        causes.append(first_cause(fit.checks))
        tally["tried_wider"] += fit.run.wider_priors is not None
        if fit.checks["prior"].is_trouble and case.cause != "prior":
            tally["alarms"] += 1
            print(f"  Prior alarm, {name}, seed {seed}: {fit.checks['prior'].message}")
        if fit.checks.ok or not case.cause:
            continue
        try:
            mended = fit.mend(quiet=True)
        except stanmagic.StanError:
            endings.append("refused")
            continue
        endings.append("mended" if mended.checks.ok else "unmended")
        if mended.checks.ok and mended.model is not model and not compared:
            compared = distance(mended, model, data, case.cause)
    troubled = [each for each in causes if each != "passed" or case.cause == "prior"]
    tally.update(
        fits=len(troubled),
        right=causes.count(case.cause),
        named=sum(each not in ("passed", "none", "stopped") for each in causes),
        curable=len(endings) * case.curable,
        cured=endings.count("mended") * case.curable,
        passed_uncurable=endings.count("mended") * (not case.curable),
        compared=compared.startswith(("same", "DIFFERS")),
        differing=compared.startswith("DIFFERS"),
    )
    print(
        f"{case.cause:11}{name:36}{' '.join(causes):34}{' '.join(endings)} {compared}", flush=True
    )


def main(*words: str) -> None:
    seeds = (1,) if "once" in words else (1, 2, 3)
    every = sets()
    for title in [each for each in every if each in words] or every:
        tally: Counter = Counter()
        for name, case in every[title].items():
            run(name, case, seeds, tally)
        print(
            f"{title}: a prior is tried wider in {tally['tried_wider']} fits, and the prior check "
            f"warns in {tally['alarms']} whose cause is not the prior."
        )
        if title == "healthy":
            print(
                f"healthy: a cause is named in {tally['named']} of {len(HEALTHY) * len(seeds)} fits"
            )
            continue
        print(
            "{title}: the right cause is first in {right} of {fits} troubled fits. mend() "
            "passes in "
            "{cured} of {curable} that have a cure, and in {passed_uncurable} that have none. "
            "{differing} of {compared} rewritten posteriors differ.".format(title=title, **tally)
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
