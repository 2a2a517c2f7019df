"""The prior check's share of the time of each healthy fit, once its builds are cached."""

import statistics
import time
from unittest import mock

import numpy as np
from findings import sets

import stanmagic
from stanmagic.diagnostics import checks
from stanmagic.fitting import experiments

SEEDS = (1, 2, 3, 4, 5)


def share(model: stanmagic.Model, data: dict, seed: int) -> tuple[float, bool]:
    """Return what the check adds to the rest of a checked fit, and whether it ran Stan."""
    spent = []

    def timed(module, name):
        function = getattr(module, name)

        def wrapper(*arguments):
            started = time.perf_counter()
            result = function(*arguments)
            spent.append(time.perf_counter() - started)
            return result

        return mock.patch.object(module, name, wrapper)

    with timed(experiments, "try_wider_priors"), timed(checks, "check_priors"):
        started = time.perf_counter()
        fit = model.sample(data, seed=seed, quiet=True)
        repr(fit.checks)
        whole = time.perf_counter() - started
    return sum(spent) / (whole - sum(spent)), fit.run.wider_priors is not None


def main() -> None:
    medians = {}
    for name, case in sets()["healthy"].items():
        model, data = stanmagic.Model(case.code), case.data(np.random.default_rng(0))
        model.sample(data, seed=SEEDS[0], quiet=True)
        shares, tried = zip(*(share(model, data, seed) for seed in SEEDS), strict=True)
        medians[name] = statistics.median(shares)
        print(f"{name:30}{medians[name]:6.1%}   tried wider in {sum(tried)} of {len(SEEDS)}")
    worst = max(medians, key=medians.__getitem__)
    print(f"Median {statistics.median(medians.values()):.1%}; most {medians[worst]:.1%}, {worst}.")


if __name__ == "__main__":
    main()
