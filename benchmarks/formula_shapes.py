"""Generates multilevel formulas and their data, in many shapes. The same seed gives the same case.

A case has one to four groupings, nested or crossed, of 3 to 1,000 unbalanced groups, with 100 to
20,000 rows. Counts and sds are spread evenly on a log scale.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

FAMILIES = ["gaussian", "bernoulli", "poisson", "negative_binomial"]


@dataclass(frozen=True)
class Shape:
    formula: str
    family: str
    rows: pd.DataFrame

    def __str__(self) -> str:
        counts = [str(self.rows[name].nunique()) for name in self.rows if name.startswith("g")]
        return f"{self.family}, {len(self.rows):,} rows, {'/'.join(counts)} groups: {self.formula}"


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def unbalanced(rng: np.random.Generator, groups: int, count: int) -> np.ndarray:
    """Return a group for each of `count` things. Every group has one, and some have many."""
    shares = rng.lognormal(0, rng.uniform(0.2, 1.2), groups)
    rest = rng.choice(groups, count - groups, p=shares / shares.sum())
    return rng.permutation(np.r_[np.arange(groups), rest])


def shape(seed: int) -> Shape:
    rng = np.random.default_rng(seed)
    family, count = FAMILIES[seed % len(FAMILIES)], round(log_uniform(rng, 100, 20_000))
    sizes = [round(log_uniform(rng, 3, min(1000, count / 3))) for _ in range(rng.integers(1, 5))]
    rows = pd.DataFrame(rng.normal(size=(count, rng.integers(1, 5)))).add_prefix("x")
    eta, brackets, finer = np.full(count, rng.normal(0.5, 0.5)), [], None
    for number, size in enumerate(sorted(sizes, reverse=True)):
        if finer is not None and finer.max() + 1 >= 2 * size and rng.random() < 0.5:
            groups = unbalanced(rng, size, finer.max() + 1)[finer]
        else:
            groups = unbalanced(rng, size, count)
        rows[f"g{number}"] = finer = groups
        eta += rng.normal(0, log_uniform(rng, 0.1, 1.2), size)[groups]
        if has_slope := rng.random() < 0.25:
            eta += rng.normal(0, log_uniform(rng, 0.1, 0.5), size)[groups] * rows["x0"].to_numpy()
        # Bambi's effects are uncorrelated, so all the tools get this form.
        brackets.append(f"(1 | g{number})" + f" + (0 + x0 | g{number})" * has_slope)
        if size > 8 and rng.random() < 0.25:
            rows[f"x_of_g{number}"] = rng.normal(size=size)[groups]
    predictors = [name for name in rows if name.startswith("x")]
    eta += rows[predictors].to_numpy() @ rng.normal(0, 0.4, len(predictors))
    outcomes = {
        "gaussian": lambda: rng.normal(eta, log_uniform(rng, 0.3, 2)),
        "bernoulli": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.negative_binomial(3, 3 / (3 + np.exp(eta))),
    }
    formula = "y ~ " + " + ".join(predictors + brackets)
    return Shape(formula, family, rows.assign(y=outcomes[family]()))
