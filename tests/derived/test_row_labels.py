"""Reordering or picking rows inside the program changes no labelled result, or is refused."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError

pytestmark = pytest.mark.once
SHORT = {"chains": 2, "iter_warmup": 300, "iter_sampling": 300, "seed": 1, "quiet": True}
SEVERAL = """data { int N; vector[N] x, y; array[N] int k; }
transformed data {
  array[N] int o = sort_indices_asc(x), by_k = sort_indices_asc(k);
  vector[N] sorted = y[o], backwards = reverse(y), doubled = 2 * y[o], halved = y / 2;
  array[N] int counts = k[by_k];
  int n = size(y), M = 0;
  vector[n] renamed = y + 1;
  for (i in 1:N) M += x[i] > 0;
  array[M] int kept = o[N - M + 1:];
  vector[M] some = y[kept];
}
parameters { real b; }
model { b ~ normal(0, 5);
  sorted ~ normal(b * x[o], 1); backwards ~ normal(b * reverse(x), 1);
  some ~ normal(b * x[kept], 1);
  doubled ~ normal(2 * b * x[o], 2); halved ~ normal(b * x / 2, 0.5);
  renamed ~ normal(b * x + 1, 1);
  counts ~ poisson_log(0.1 * b * x[by_k]); }"""


def frame(seed):
    rng = np.random.default_rng(seed)
    df = pd.DataFrame({"x": rng.normal(size=25)}, index=rng.permutation(25))
    # The counts are in order already, so sorting them only moves rows among equal values.
    return df.assign(y=rng.normal(2 * df.x), k=np.sort(rng.poisson(1, 25)))


@pytest.fixture(scope="module", params=range(2))
def case(request):
    df = frame(request.param)
    return df, stanmagic.Model(SEVERAL).sample(df, **SHORT)


@pytest.mark.parametrize("name", ["sorted", "backwards", "some", "renamed"])
def test_a_label_follows_its_value(case, name):
    df, fit = case
    rows, b = df[df.x > 0] if name == "some" else df, fit["b"].values.reshape(-1, 1)
    for table in (
        fit.expected(var_name=name).to_frame(),
        fit.predict().to_frame(var_name=f"{name}_rep"),
    ):
        assert set(table.index) == set(rows.index)
        mean = b.mean() * rows.x + (name == "renamed")
        assert table.loc[rows.index, "mean"].values == approx(mean.values, abs=0.2)
    densities = stats.norm(b * rows.x.values).pdf(rows.y.values)
    exact = -np.log(np.mean(1 / densities, axis=0))
    assert fit.loo(name).pointwise.loc[rows.index].values == approx(exact, abs=0.02)


@pytest.mark.parametrize("name", ["doubled", "counts"])
def test_a_value_that_cannot_be_followed_gets_no_rows_label(case, name):
    _, fit = case
    result, names = fit.loo(name), [f"{name}[{at}]" for at in range(1, 26)]
    assert (
        list(result.pointwise.index) == list(fit.expected(var_name=name).to_frame().index) == names
    )
    assert f"named by their place in {name}" in result.verdict


def test_an_outcome_that_keeps_its_order_keeps_the_rows_order(case):
    df, fit = case
    assert fit.loo("halved").pointwise.index.equals(df.index)


@pytest.mark.parametrize("name", ["sorted", "backwards", "some", "doubled", "counts"])
def test_what_needs_the_other_columns_is_refused_with_the_line(case, name):
    df, fit = case
    for ask in (
        lambda: fit.plot.ppc_regression("x", var_name=f"{name}_rep"),
        lambda: fit.plot.ppc(f"{name}_rep", by=df.x > 0),
        lambda: fit.expected(df.head(3), var_name=name),
        lambda: fit.kfold(2, var_name=name),
    ):
        with pytest.raises(StanError, match=r"not be in the order of the data's rows \(line"):
            ask()


OWN = """data { int N, is_sorted; vector[N] x, y; }
transformed data { array[N] int o = sort_indices_asc(x); vector[N] xs = x[o], ys = y[o]; }
parameters { real b; } model { b ~ normal(0, 5); %s }
generated quantities { vector[N] log_lik, log_lik_in_order;
  array[N] real y_rep = normal_rng(b * xs, 1);
  for (n in 1:N) { log_lik[n] = normal_lpdf(ys[n] | b * xs[n], 1);
    log_lik_in_order[n] = normal_lpdf(y[n] | b * x[n], 1); } }"""


@pytest.mark.parametrize(
    ("likelihood", "labelled"),
    [
        ("ys ~ normal(b * xs, 1);", "log_lik"),
        ("y ~ normal(b * x, 1);", "log_lik_in_order"),
        ("target += -0.5 * dot_self(y - b * x);", "log_lik_in_order"),
    ],
)
def test_the_programs_own_log_lik_never_blames_the_wrong_row(likelihood, labelled, tmp_path):
    df = frame(0)
    df.loc[5, "y"] += 9
    fit = stanmagic.Model(OWN % likelihood).sample(df, {"is_sorted": 1}, **SHORT)
    for each in (fit, stanmagic.load(fit.save(tmp_path / "fit.nc"))):
        assert each.loo(labelled).pointwise.idxmin() == 5
        for name in ("log_lik", "log_lik_in_order"):
            worst = each.loo(name).pointwise.idxmin()
            assert worst == 5 or worst.startswith(f"{name}[")
    with pytest.raises(StanError, match="another order"):
        stanmagic.compare({name: fit.loo(name) for name in ("log_lik", "log_lik_in_order")})
    if likelihood.startswith("ys"):
        assert fit.predict().to_frame(var_name="y_rep").index[0] == "y_rep[1]"
        with pytest.raises(StanError, match="order of the data's rows"):
            fit.plot.ppc_regression("x")


def test_sorting_in_the_dataframe_as_advised_and_standardising_in_a_function():
    df = frame(0).sort_values("x")
    fit = stanmagic.Model("""functions {
      vector standard(vector v) { return (v - mean(v)) / sd(v); } }
    data { int N; vector[N] x, y; } transformed data { vector[N] z = standard(y); }
    parameters { real b; } model { b ~ normal(0, 5); z ~ normal(b * x, 1); }""").sample(df, **SHORT)
    table = fit.expected().to_frame()
    assert table.index.equals(df.index) and fit.loo().pointwise.index.equals(df.index)
    assert table["mean"].values == approx(float(fit["b"].mean()) * df.x.values)
    assert fit.plot.ppc_regression("x").panels
