"""Formulas with every kind of term, and data for them."""

import numpy as np
import pandas as pd

_rng, _N = np.random.default_rng(1), 30
FRAME = pd.DataFrame(
    {
        "x": _rng.normal(size=_N),
        "z": _rng.uniform(0.1, 0.9, _N),
        "y": _rng.gamma(3, size=_N),
        "k": _rng.integers(0, 5, _N),
        "n": 10,
        "w": _rng.integers(1, 3, _N),
        "c": _rng.choice(["none", "right", "left"], _N),
        "f": _rng.choice(list("uvw"), _N),
        "site": np.resize(list("abcdef"), _N),
        "stage": _rng.integers(4, size=_N),
    }
)
CASES = [
    ("y ~ x * f + (1 + x | site) + (0 + z | f)", "gaussian", {}),
    ("y | cens(c) + weights(w) ~ s(x) + mo(stage) + (1 | site); shape ~ x", "weibull", {}),
    ("y | trunc(lb=0) ~ x + z + w", "student_t", {"priors": {"b": "horseshoe(1)"}}),
    ("log(y) | se(z) ~ 1 + (1 | site)", "gaussian", {}),
    ("prop(k, n) ~ 0 + f + offset(z)", "binomial", {"link": "probit"}),
    ("k ~ x + (x || site)", "zero_inflated_poisson", {}),
    ("k ~ x", "hurdle_negative_binomial", {}),
    ("stage ~ x", "ordinal", {}),
    ("f ~ x", "categorical", {}),
    ("z ~ x", "beta", {}),
]
