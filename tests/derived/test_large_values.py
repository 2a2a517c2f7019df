"""Data in any units break nothing that is derived, whatever the parameters' constraints."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic.derived.valid_draws import within_constraints
from stanmagic.lang import read_program

EVERY_TYPE = """data { int N; real unit, least; vector[N] y; array[N] int<lower=1, upper=3> g;
  array[N] vector[2] pair; }
parameters {
  sum_to_zero_vector[3] u; sum_to_zero_matrix[3, 2] table;
  ordered[3] rising; positive_ordered[3] positive; simplex[3] shares; unit_vector[3] direction;
  row_stochastic_matrix[2, 3] by_row; column_stochastic_matrix[3, 2] by_column;
  corr_matrix[2] R; cholesky_factor_corr[2] L; cov_matrix[2] P; cholesky_factor_cov[2] C;
  real<lower=least, upper=2 * least> s; real<offset=unit, multiplier=unit> a;
}
model {
  u ~ normal(0, unit); to_vector(table) ~ normal(0, unit); rising ~ normal(0, unit);
  positive ~ normal(0, unit); a ~ normal(unit, unit); R ~ lkj_corr(2); L ~ lkj_corr_cholesky(2);
  P ~ wishart(9, identity_matrix(2) / square(unit));
  C ~ wishart_cholesky(9, unit * identity_matrix(2));
  y ~ normal(a + u[g] + table[g, 1] + rising[g] + positive[g]
    + unit * (shares[g] + direction[g] + by_row[1, g]' + by_column[g, 1]
      + R[1, 2] + L[2, 1]) + C[2, 1], s);
  pair ~ multi_normal_prec([0, 0]', P);
}"""


@pytest.mark.once
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_every_constrained_type(unit, tmp_path, monkeypatch):
    # Trying wider priors changes no draw, and would build this large program a second time.
    monkeypatch.setattr("stanmagic.fitting.new_fit.with_experiments", lambda fit: fit)
    rng = np.random.default_rng(0)
    g = np.arange(12) % 3
    data = {"unit": unit, "least": unit * 2 / 3, "g": g + 1, "y": unit * rng.normal(2 * g)}
    data["pair"] = unit * rng.normal(size=(12, 2))
    start = {
        "u": unit * np.array([1, -1, 0]),
        "table": unit * np.array([[1, -1], [-1, 1], [0, 0]]),
        "P": np.eye(2) / unit**2,
        "C": np.eye(2) * unit,
    } | dict.fromkeys(["rising", "positive"], unit * np.array([1, 2, 3]))
    short = {"chains": 1, "iter_warmup": 150, "iter_sampling": 100, "max_treedepth": 5, "seed": 1}
    fitted = stanmagic.Model(EVERY_TYPE).sample(data, inits=start, quiet=True, **short)
    loaded = stanmagic.load(fitted.save(tmp_path / "fit.nc"))
    p = {name: fitted[name].values[0] for name in fitted.samples.posterior_names}
    mean = (p["u"] + p["table"][..., 0] + p["rising"] + p["positive"])[:, g]
    mean += unit * (p["shares"] + p["direction"] + p["by_row"][:, 0] + p["by_column"][..., 0])[:, g]
    mean += (p["a"] + unit * (p["R"][:, 0, 1] + p["L"][:, 1, 0]) + p["C"][:, 1, 0])[:, None]
    for fit in (fitted, loaded):
        exact = stats.norm(mean, p["s"][:, None]).logpdf(data["y"])
        assert fit["log_lik_y"].values[0] == approx(exact, rel=1e-6, abs=1e-6)
        assert fit.expected(var_name="y").draws.values[0] / unit == approx(mean / unit, abs=1e-6)
        assert np.isfinite(fit.predict()["pair_rep"]).all() and np.isfinite(fit.loo().elpd)


def declared(text):
    return read_program(f"parameters {{ {text} }}").declared("parameters")[0].type


def rounded(values):
    return np.char.mod("%.12g", values).astype(float)


@pytest.mark.parametrize("seed", range(10))
def test_rounded_draws_sum_to_exactly_zero_in_any_order(seed):
    rng = np.random.default_rng(seed)
    draws = rng.normal(size=(2, 20, *rng.integers(2, 40, 2))) * 10.0 ** rng.integers(-12, 13)
    draws -= draws.mean(axis=-1, keepdims=True)
    draws = rounded(draws - draws.mean(axis=-2, keepdims=True))
    for text, axes in {
        "array[2] sum_to_zero_vector[3] u;": [-1],
        "sum_to_zero_matrix[3, 3] u;": [-1, -2],
    }.items():
        exact = within_constraints(declared(text), draws, {})
        assert exact == approx(draws, rel=0, abs=1e-9 * abs(draws).max())
        for axis in axes:
            assert not rng.permuted(exact, axis=axis).cumsum(axis=axis).take(-1, axis).any()


def test_rounding_neither_ties_an_order_nor_crosses_a_bound():
    tied = rounded(1.7e12 + np.array([[[0.1, 0.2, 0.3]]]))
    assert (np.diff(within_constraints(declared("ordered[3] t;"), tied, {})) > 0).all()
    at_bound, bounded = rounded(np.array([[2 / 3]])), declared("real<upper=most> t;")
    assert within_constraints(bounded, at_bound, {"most": 2 / 3}) <= 2 / 3 < at_bound
