from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic.analysis import graph_of
from stanmagic.analysis.log_lik import observed_by
from stanmagic.criticism.loo import loo
from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.draws.samples import Samples
from stanmagic.lang import read_program


def exact_loo(frame):
    """Each row's predictive density given the other rows of its group."""
    others = frame.groupby("group").y.transform("count") - 1
    precision = others + 1 / 100
    mean = (frame.groupby("group").y.transform("sum") - frame.y) / precision
    return stats.norm.logpdf(frame.y, mean, np.sqrt(1 + 1 / precision))


@pytest.fixture(scope="module")
def pooled(model, plots_of_land):
    return model("group_means").sample(plots_of_land.assign(group="all"), seed=1)


def test_loo_agrees_with_exact_leave_one_out(healthy_fit, plots_of_land):
    loo, exact = healthy_fit.loo(), exact_loo(plots_of_land)
    assert loo.pointwise.to_numpy() == approx(exact, abs=0.04)
    assert (loo.elpd, loo.se) == approx((exact.sum(), np.sqrt(30 * exact.var(ddof=1))), abs=0.15)
    assert 1.5 < loo.p < 4 and loo.influential.empty


def test_standard_errors_divide_by_one_less_and_few_rows_get_a_caution(healthy_fit, pooled):
    one, other = healthy_fit.loo(), pooled.loo()
    table = stanmagic.compare({"a": healthy_fit, "b": pooled})
    assert one.se == approx(30 * stats.sem(one.pointwise))
    assert table.loc["b", "dse"] == approx(30 * stats.sem(other.pointwise - one.pointwise))
    assert all("under 100 observations" in text for text in (one.verdict, table.verdict))


def test_loo_says_first_that_the_fit_failed(model, plots_of_land):
    stuck = model("group_means").sample(plots_of_land, seed=1, iter_warmup=0, step_size=1e-4,
                                        max_treedepth=2, iter_sampling=100)  # fmt: skip
    loo = stuck.loo()
    assert stuck.checks["rhat"].status == loo.status == "fail"
    assert repr(loo).startswith("LOO: The fit failed") and "reliable" not in repr(loo)


def test_an_influential_row_is_named_by_the_frames_index(model, plots_of_land):
    frame = plots_of_land.copy()
    frame.loc[117, "y"] = 40
    loo = model("group_means").sample(frame, seed=1).loo()
    assert loo.influential[0] == loo.pareto_k.idxmax() == 117
    assert "117 (k =" in repr(loo)


def test_a_comparison_matches_the_exact_one(healthy_fit, pooled, plots_of_land):
    table = stanmagic.compare({"pooled": pooled, "grouped": healthy_fit})
    gap = exact_loo(plots_of_land.assign(group="all")) - exact_loo(plots_of_land)
    assert list(table.index) == ["grouped", "pooled"]
    assert list(table["elpd_diff"]) == approx([0, gap.sum()], abs=1)
    assert list(table["dse"]) == approx([0, np.sqrt(30 * gap.var(ddof=1))], abs=0.5)
    assert table.verdict.startswith("grouped predicts better than pooled")


def test_a_difference_within_its_error_is_called_that(program, healthy_fit, plots_of_land):
    other = stanmagic.Model(program("group_means").replace("(0, 10)", "(0, 3)"))
    table = stanmagic.compare({"a": healthy_fit, "b": other.sample(plots_of_land, seed=1)})
    assert "cannot tell" in table.verdict


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frame: frame[1:], "30 and the other 29"),
        (lambda frame: frame.assign(y=np.log(frame.y + 9)), "differ in value"),
        (lambda frame: frame[::-1], "or in order"),
    ],
)
def test_fits_of_different_observations_are_refused(
    model, healthy_fit, plots_of_land, change, message
):
    other = model("group_means").sample(change(plots_of_land), preset="quick")
    with pytest.raises(stanmagic.StanError, match=message):
        stanmagic.compare({"a": healthy_fit, "b": other})


def program_with(log_lik, transformed=""):
    program = read_program(
        f"""data {{ int N; vector[N] y; array[N] int g; }} transformed data {{ {transformed} }}
        parameters {{ vector[3] mu; }}
        generated quantities {{ vector[N] log_lik; vector[N] y_rep;
          for (n in 1:N) {{ real fresh = normal_rng(mu[g[n]], 1); y_rep[n] = fresh;
            log_lik[n] = {log_lik}; }} }}"""
    )
    return graph_of(program)


@pytest.mark.parametrize(
    ("log_lik", "transformed", "transforms"),
    [
        ("normal_lpdf(y[n] | mu[g[n]], 1)", "", set()),
        ("lognormal_lpdf(z[n] | mu[g[n]], 1)", "row_vector[N] z = to_row_vector(y);", set()),
        ("normal_lpdf(log(y[n]) | mu[g[n]], 1)", "", {"log"}),
        ("normal_lpdf(z[n] | mu[g[n]], 1)", "vector[N] z = log(y);", {"log"}),
        ("normal_lpdf(z[n] | mu[g[n]], 1) - z[n]", "vector[N] z = log(y);", set()),
        ("-log(y[n]) + normal_lpdf(z[n] | mu[1], 1)", "vector[N] z = log(y);", set()),
        ("normal_lpdf(log(y[n] + 1) | mu[1], 1) - log(y[n] + 1)", "", set()),
        ("normal_lpdf(z[n] | mu[1], 1) + z[n]", "vector[N] z = log(y);", {"log", "+ z[n]"}),
        ("normal_lpdf(y[n] - mu[1] * 2 | 0, 1)", "", set()),
        ("normal_lpdf(y[n] / 10 | mu[1], 1)", "", {"/ 10"}),
        ("normal_lpdf(z[n] | mu[1], 1)", "vector[N] z = y; z /= 100;", {"/ 100"}),
        ("normal_lpdf(log(y[n]) | mu[1], 1) - y[n]", "", {"log", "- y[n]"}),
        ("normal_lpdf(sqrt(y[n]) | mu[1], 1) - sqrt(y[n])", "", {"sqrt", "- sqrt(y[n])"}),
    ],
)
def test_a_transformed_outcome_is_seen_in_the_program(log_lik, transformed, transforms):
    found = observed_by(program_with(log_lik, transformed), "log_lik")
    assert (found.outcomes, found.transforms) == ({frozenset("y")}, transforms)


@pytest.mark.parametrize("log_lik", ["normal_lpdf(y_rep[n] | mu[1], 1)", "-square(y_rep[n]) / 2"])
def test_a_log_lik_of_simulated_values_is_refused_at_its_line(log_lik):
    with pytest.raises(stanmagic.StanError, match=r"at y_rep, which is simulated \(line 5"):
        observed_by(program_with(log_lik), "log_lik")


def test_no_log_lik_says_what_to_add(shapes_fit):
    with pytest.raises(stanmagic.StanError, match=r"(?s)generated quantities.*normal_lpdf"):
        shapes_fit.loo()


def test_a_name_that_another_loop_draws_into_does_not_spoil_loo():
    program = read_program("""data { int N; vector[N] y; } parameters { real mu; }
        generated quantities { vector[N] y_rep, log_lik;
          for (n in 1:N) { real v = normal_rng(mu, 1); y_rep[n] = v; }
          for (n in 1:N) { real v = y[n]; log_lik[n] = normal_lpdf(v | mu, 1); } }""")
    assert observed_by(graph_of(program), "log_lik").outcomes == {frozenset("y")}


def relabelled(fit, log_lik):
    """The same draws, as if the program had computed its log_lik otherwise."""
    program = read_program(f"""
        functions {{ real logged_lpdf(real v, real m) {{ return normal_lpdf(log(v) | m, 1); }} }}
        data {{ int N; array[N] int y; vector[N] w; }}
        parameters {{ real mu; }}
        generated quantities {{ vector[N] log_lik; for (n in 1:N) log_lik[n] = {log_lik}; }}""")
    values = fit.data.values | {"w": np.arange(30.0)}
    model = stanmagic.Model.unchecked(program)
    return replace(
        fit, model=model, data=replace(fit.data, values=values), derived_cache=DerivedCache()
    )


@pytest.mark.parametrize(
    ("log_lik", "message"),
    [
        ("poisson_log_lpmf(y[n] | mu)", "not on one scale"),
        ("normal_lpdf(y[n] | mu, 1) + normal_lpdf(w[n] | mu, 1)", "covers an outcome"),
        ("normal_lpdf(log(y[n]) | mu, 1) + log(y[n])", "Jacobian"),
        ("lognormal_lpdf(y[n] | mu, 1) - log(y[n])", "Jacobian"),
        ("logged_lpdf(y[n] | mu)", "Jacobian"),
        ("0.5 * normal_lpdf(y[n] | mu, 1)", "times 0.5"),
        ("normal_lpdf(y | mu, 1)", r"Write y\[n\]"),
    ],
)
def test_log_likelihoods_of_different_things_are_not_ranked(healthy_fit, log_lik, message):
    right = relabelled(healthy_fit, "normal_lpdf(log(y[n]) | mu, 1) - log(y[n])")
    assert len(stanmagic.compare({"a": healthy_fit, "b": right})) == 2
    with pytest.raises(stanmagic.StanError, match=message):
        stanmagic.compare({"a": healthy_fit, "b": relabelled(healthy_fit, log_lik)})


def test_loo_with_a_flat_tail_and_with_weights_that_underflow():
    noise = np.random.default_rng(0).normal(size=(4, 500))
    capped, plain, wild = np.maximum(0.1 * noise, 0) - 1, 0.1 * noise - 1, -1e5 * (9 + noise)

    def loo_of(*rows):
        arrays = {"posterior": noise[..., None], "log_likelihood": np.stack(rows, axis=-1)}
        groups = {k: xr.Dataset({k: (("chain", "draw", k + "_at"), a)}) for k, a in arrays.items()}
        return loo(Samples(xr.DataTree.from_dict(groups)))

    assert loo_of(capped, plain).pointwise.iloc[0] == approx(-np.log(np.exp(-capped).mean()))
    for result in (loo_of(plain, wild), loo_of(capped, wild)):
        assert list(result.pareto_k > 0.7) == [False, True]
