"""Programs that several files share. Their numbers are lifted to data, so each is built once."""

import numpy as np
import pytest

import stanmagic


@pytest.fixture(scope="session")
def line():
    """Return a regression with normal priors of these sds."""

    def model(a=1e4, b=1e4, s=1e4):
        return stanmagic.Model(f"""data {{ int N, K; matrix[N, K] X; vector[N] y; }}
        parameters {{ real a; vector[K] b; real<lower=0> s; }}
        model {{
          a ~ normal(0, {a});
          b ~ normal(0, {b});
          s ~ normal(0, {s});
          y ~ normal(a + X * b, s);
        }}""")

    return model


@pytest.fixture(scope="session")
def assert_least_squares():
    """Return a test that a fit of `line` agrees with least squares, in mean and in sd."""

    def check(fit, data):
        X = np.c_[np.ones(len(data["y"])), data["X"]]
        sizes = np.linalg.norm(X, axis=0)
        scaled, squares, *_ = np.linalg.lstsq(X / sizes, data["y"])
        variances = np.diag(np.linalg.inv((X / sizes).T @ (X / sizes)))
        errors = np.sqrt(variances * squares[0] / (len(X) - len(sizes))) / sizes
        table = fit.summary(["a", "b"] if len(sizes) > 1 else "a")
        assert fit.checks.ok, fit.checks
        assert (table["mean"] - scaled / sizes).to_numpy() / errors == pytest.approx(0, abs=0.3)
        assert table["sd"].to_numpy() == pytest.approx(errors, rel=0.15)

    return check
