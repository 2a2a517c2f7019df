"""A wrong equation is a wrong number, so the LaTeX is read back and held to Stan's density."""

import numpy as np
import pytest

from .latex_reader import density_gaps

N = 12


@pytest.fixture(scope="module")
def fit(model):
    rng = np.random.default_rng(2)
    data = {"J": 3, "g": np.arange(N) % 3 + 1, "X": rng.normal(size=(N, 3))}
    data |= {name: rng.normal(size=N) for name in ("x", "y")}
    data |= {name: rng.integers(1, 4, N) for name in ("count", "wins", "rating")}
    data |= {"trials": [5] * N, "is_censored": np.arange(N) // 4, "time": rng.gamma(2, size=N)}
    short = {"chains": 1, "iter_warmup": 60, "iter_sampling": 100, "max_treedepth": 4}
    return model("equations").sample(data, seed=1, **short)


def test_the_equations_have_stans_density_up_to_a_constant(fit):
    assert "in Stan}" not in fit.equations().latex
    assert np.ptp(density_gaps(fit, fit.equations().latex)) < 1e-6


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Cauchy}\\left(0, 1", "Cauchy}\\left(0, 2"),
        ("r_{g[i],1}", "r_{g[i],2}"),
        ("} > ", "} \\le "),
    ],
)
def test_the_reader_notices_one_wrong_sign(fit, right, wrong):
    assert np.ptp(density_gaps(fit, fit.equations().latex.replace(right, wrong))) > 1e-3
