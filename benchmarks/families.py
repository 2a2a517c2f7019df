"""Simulation-based calibration of each formula family and link, and of each term, with groups.

python benchmarks/families.py [--trials 200] [CASE ...]
"""

import argparse
import sys
import time

import numpy as np
import pandas as pd

import stanmagic
from stanmagic.formula.families import FAMILIES
from stanmagic.regression import prepare

ROWS = 60
# Narrow enough that no simulated outcome rounds to the edge of its support.
PRIORS = {
    "Intercept": "normal(0, 0.4)",
    "cutpoints": "normal(0, 1.5)",
    "b": "normal(0, 0.25)",
    "sigma": "lognormal(0, 0.4)",
    "nu": "gamma(8, 1)",
    "phi": "lognormal(1.5, 0.5)",
    "shape": "lognormal(1.5, 0.5)",
    "kappa": "lognormal(4, 0.3)",
    "zi": "beta(3, 7)",
    "hu": "beta(3, 7)",
    "sd": "normal(0, 0.4)",
    "sds": "normal(0, 0.5)",
}
# The outcomes only give each family data of the right kind. The trials simulate their own.
OUTCOMES = {
    "real": [-1.0, 1.0],
    "positive": [0.5, 2.0],
    "positive or zero": [0.0, 2.0],
    "fraction": [0.3, 0.7],
    "binary": [0, 1],
    "successes": [2, 6],
    "count": [0, 3],
    "ordered": [1, 2, 3, 4],
    "unordered": [1, 2, 3],
}
# By name: a formula, its family and its link. Weights and censoring codes cannot be simulated from
# the model, so `against_brms.py` checks those.
CASES = {
    f"{name}:{link}": (
        f"y{' | trials(8)' * (family.support == 'successes')} ~ x + (1 | g)",
        name,
        link,
    )
    for name, family in FAMILIES.items()
    for link in family.links
} | {
    "groupings": ("y ~ x + (z | g) + (1 | g:o) + (1 | h)", "gaussian", None),
    "smooth, mo, sigma": ("y ~ s(z, k=5) + mo(o) + (1 | g); sigma ~ x + (1 | h)", "gaussian", None),
    "se, trunc": ("y | se(0.5 + z) + trunc(lb=-1.5) ~ x + (1 | g)", "gaussian", None),
}


def calibrate(formula: str, family: str, link: str | None, trials: int) -> stanmagic.Calibration:
    rng = np.random.default_rng(1)
    rows = pd.DataFrame({"x": rng.normal(5, 1, ROWS), "z": rng.random(ROWS)})
    rows = rows.assign(
        **{
            name: rng.integers(count, size=ROWS)
            for name, count in zip("gho", (6, 4, 3), strict=True)
        }
    )
    rows["y"] = np.resize(OUTCOMES[FAMILIES[family].support], ROWS)
    variables = prepare(formula, rows, family, link=link)[0].regression.prior_variables()
    priors = {v.name: PRIORS[kind] for v in variables if (kind := v.name.split("_")[0]) in PRIORS}
    model, data = prepare(formula, rows, family, priors, link=link)
    return stanmagic.sbc(model, data=data, n_sims=trials, chains=2, seed=1, quiet=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("only", nargs="*", metavar="CASE", help="; ".join(CASES))
    parser.add_argument("--trials", type=int, default=200)
    asked = parser.parse_args()
    is_miscalibrated = False
    for name in asked.only or CASES:
        started = time.perf_counter()
        result = calibrate(*CASES[name], asked.trials)
        seconds = time.perf_counter() - started
        print(f"{name} ({seconds:.0f} s): {result.verdict} {result.tally}", flush=True)
        is_miscalibrated |= bool(result.miscalibrated)
    sys.exit(is_miscalibrated)


if __name__ == "__main__":
    main()
