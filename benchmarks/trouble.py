"""Whether trouble stays visible: no fit of the troubled corpus may pass with a wrong posterior.

    python benchmarks/trouble.py [SEEDS [PROGRAM ...]]

Each fit that passes its checks is compared with long, careful chains after Stan's own warmup. If
those lie in several modes, a fit that matches the highest of them has found "one mode". That is
right only where the others are its mirror images, or have no mass.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from findings import DIFFERS, sets, with_given_widths

import stanmagic
from stanmagic.stats import convergence

CAREFUL = {"chains": 8, "iter_sampling": 1500, "adapt_delta": 0.99, "seed": 99, "quiet": True}


def references(fit: stanmagic.Fit, data: dict, cause: str) -> tuple[str, list[pd.DataFrame]]:
    """Return the verdict for a fit that matches one of these summaries, and the summaries."""
    model = fit.model.as_written()
    if cause == "scale":
        return "right", [with_given_widths(model, data, fit)]
    careful = model.sample(data, metric="dense_e" if cause == "collinear" else "diag_e", **CAREFUL)
    if (table := careful.summary(parameters(fit)))["r_hat"].max() < 1.05:
        return "right", [table]
    heights = careful.samples.stat("lp").mean(axis=1)
    draws = careful.samples.values(careful.samples.select(parameters(fit)))
    highest = draws[heights > heights.max() - 2]
    tables = [convergence.describe(chain[None]) for chain in highest]
    return "one mode", [pd.DataFrame(t, table.index, convergence.COLUMNS) for t in tables]


def parameters(fit: stanmagic.Fit) -> list[str]:
    return [each.name for each in fit.model.program.declared("parameters")]


def matches(fit: stanmagic.Fit, theirs: pd.DataFrame) -> bool:
    """Return whether the right share of the draws lies below each of their quantiles."""
    draws = fit.samples.values(fit.samples.select(parameters(fit)))
    sizes = [
        table[["ess_bulk", "ess_tail"]].min(axis=1).to_numpy()
        for table in (fit.summary(parameters(fit)), theirs)
    ]
    for column, share in {"q5": 0.05, "q50": 0.5, "q95": 0.95}.items():
        below = (draws < theirs[column].to_numpy()).mean(axis=(0, 1))
        error = np.sqrt(share * (1 - share) * (1 / sizes[0] + 1 / sizes[1]))
        if (abs(below - share) > DIFFERS * error).any():
            return False
    return True


def main(seeds: str = "10", *programs: str) -> None:
    every, total = sets(), Counter[str]()
    for name, case in (every["posted"] | every["constructed"]).items():
        if programs and name not in programs:
            continue
        model, data = stanmagic.Model(case.code), case.data(np.random.default_rng(0))
        passed, tally = [], Counter[str]()
        for seed in range(1, int(seeds) + 1):
            try:
                fit = model.sample(data, seed=seed, quiet=True)
            except stanmagic.SamplingError:
                tally["stopped"] += 1
                continue
            if fit.checks.ok:
                passed.append(fit)
            else:
                tally["flagged"] += 1
        if passed:
            verdict, tables = references(passed[0], data, case.cause)
            for fit in passed:
                is_right = case.cause != "improper" and any(matches(fit, t) for t in tables)
                tally[verdict if is_right else "WRONG"] += 1
        total += tally
        print(f"{case.cause:11}{name:40}{dict(tally)}", flush=True)
    print(f"Of {total.total()} fits: {dict(total)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
