"""Whether trouble stays visible: no fit of the troubled corpus may pass with a wrong posterior.

    python benchmarks/trouble.py [SEEDS [PROGRAM ...]]

Each fit that passes its checks is compared with long, careful chains after Stan's own warmup.
Where those chains disagree among themselves, or the posterior is improper, passing is wrong.
"""

import sys
from collections import Counter

import numpy as np
from findings import CURABLE, DIFFERS, MATTERS, sets

import stanmagic

CAREFUL = {"chains": 8, "iter_sampling": 1500, "adapt_delta": 0.99, "seed": 99, "quiet": True}


def reference(model: stanmagic.Model, data: dict, cause: str) -> stanmagic.Fit | None:
    try:
        return model.sample(data, metric="dense_e" if cause == "collinear" else "diag_e", **CAREFUL)
    except stanmagic.SamplingError:
        return None


def judge(fit: stanmagic.Fit, careful: stanmagic.Fit | None) -> str:
    """Return "right", "WRONG", or "unknown" if the careful chains are no better."""
    names = [each.name for each in fit.model.program.declared("parameters")]
    if careful is None or (theirs := careful.summary(names))["r_hat"].max() > 1.05:
        return "unknown"
    ours = fit.summary(names)
    gap = (ours["mean"] - theirs["mean"]).abs()
    errors = gap / np.hypot(ours["mcse_mean"], theirs["mcse_mean"])
    widths = (ours["q95"] - ours["q5"]) / (theirs["q95"] - theirs["q5"])
    is_off = ((errors > DIFFERS) & (gap > MATTERS * theirs["sd"])) | (abs(np.log(widths)) > 0.25)
    return "WRONG" if is_off.any() else "right"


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
            careful = reference(model, data, case.cause)
            verdicts = [judge(fit, careful) for fit in passed]
            can_pass = case.cause in CURABLE
            tally.update("WRONG" if v == "unknown" and not can_pass else v for v in verdicts)
        total += tally
        print(f"{case.cause:11}{name:40}{dict(tally)}", flush=True)
    print(f"Of {total.total()} fits: {dict(total)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
