"""Refits, against the exact answers for normal models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import stats

import stanmagic
from stanmagic import StanError
from stanmagic.criticism.loo_pit import loo_pit

pytestmark = pytest.mark.once

MEAN = """data { int N; vector[N] y; } parameters { real mu; }
model { mu ~ normal(0, 10); y ~ normal(mu, 1); }"""
ROWS = pd.DataFrame({"y": [0.1, -0.4, 0.3, 0.2, -0.1, 6.0], "site": [*"aabbcc"]}, index=[*"uvwxyz"])


def predictive(train):
    variance = 1 / (len(train) + 0.01)
    return stats.norm(variance * np.sum(train), np.sqrt(1 + variance))


@pytest.fixture(scope="module")
def fit():
    return stanmagic.Model(MEAN).sample(ROWS, seed=1, metric="diag_e")


def test_refitting_without_the_influential_rows(fit):
    rough, mended = fit.loo(), fit.loo(refit=True)
    assert list(rough.influential) == ["z"] and "refit=True" in rough.verdict
    assert mended.influential.empty and "without each of the rows z" in mended.verdict
    assert mended.pointwise["z"] == approx(predictive(ROWS.y[:5]).logpdf(6), abs=0.6)
    assert mended.pointwise[:5].equals(rough.pointwise[:5])


@pytest.mark.parametrize("workers", [1, 2])
def test_whole_groups_are_left_out(fit, workers):
    result = fit.kfold(3, by=ROWS.site, workers=workers, seed=1)
    exact = [predictive(ROWS.y[ROWS.site != row.site]).logpdf(row.y) for row in ROWS.itertuples()]
    assert result.pointwise.values[:5] == approx(exact[:5], abs=0.08)
    assert list(result.pointwise.index) == list(ROWS.index) and result.status == "pass"
    assert result.se == approx(3**0.5 * result.pointwise.groupby(ROWS.site).sum().std())


def test_dask_gives_the_same_result(fit):
    from distributed import Client

    with Client(
        n_workers=1, threads_per_worker=2, processes=False, dashboard_address=None
    ) as client:
        assert fit.kfold(2, executor=client, seed=1).elpd == fit.kfold(2, seed=1).elpd


def test_compare_takes_results_that_leave_out_the_same_things(fit):
    table = stanmagic.compare({"folds": fit.kfold(6), "loo": fit})
    assert abs(table.elpd_diff).max() < 2
    with pytest.raises(StanError, match="do not leave out the same things"):
        stanmagic.compare({"groups": fit.kfold(3, by=ROWS.site), "loo": fit})


def test_a_fit_does_not_beat_itself_by_having_more_folds(fit):
    many = fit.loo()
    few = replace(many, elpd=many.elpd - 12, pointwise=many.pointwise - 2, folds=2)
    assert "no fair test" in stanmagic.compare({"many": many, "few": few}).verdict
    assert fit.kfold(2).folds == 2


def test_an_outcome_from_an_expression_is_named_by_it(fit):
    logged = fit.model.sample(ROWS, expressions={"y": "np.log(y + 1)"}, seed=1)
    assert logged.expected().draws.name == "np.log(y + 1)"


@pytest.mark.parametrize(
    "index", [pd.period_range("2020-01", periods=6, freq="M"), np.sqrt(np.arange(6))]
)
def test_an_index_of_any_kind_is_saved(fit, index, tmp_path):
    saved = fit.model.sample(ROWS.set_axis(index), seed=1).save(tmp_path / "fit.nc")
    assert stanmagic.load(saved).expected().to_frame().index.equals(pd.Index(index))


def test_a_refit_that_fails_its_checks_is_reported():
    result = (
        stanmagic.Model(MEAN)
        .sample(ROWS, iter_warmup=0, step_size=1e-4, max_treedepth=1, seed=1)
        .kfold(2)
    )
    assert result.status == "fail" and "fold 1 (" in result.verdict


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "6 rows, too few for 10 folds"),
        ({"by": ROWS.site}, "3 groups, too few for 10 folds. Pass k=3"),
        ({"k": 1}, "whole number from 2"),
        ({"k": "site"}, "write by="),
        ({"k": 2, "by": "sight"}, "no column sight"),
    ],
)
def test_bad_input(fit, options, message):
    with pytest.raises(StanError, match=message):
        fit.kfold(**options)


def test_loo_pit(fit):
    exact = [predictive(ROWS.y.drop(row)).cdf(y) for row, y in ROWS.y.items()]
    assert loo_pit(fit.samples, None)[0] == approx(exact, abs=0.03)
    assert "calibration of y" in fit.plot.loo_pit().title


def test_a_row_with_a_parameter_of_its_own_is_predicted_as_a_new_group(schools):
    code = """data { int J; vector[J] y, sigma; } parameters { real mu; vector[J] z; }
    model { mu ~ normal(0, 10); z ~ std_normal(); y ~ normal(mu + 12 * z, sigma); }"""
    y, spread = np.array(schools["y"]), np.square(schools["sigma"]) + 144
    variance = 1 / (0.01 + (1 / spread).sum() - 1 / spread)
    exact = stats.norm(
        variance * ((y / spread).sum() - y / spread), np.sqrt(variance + spread)
    ).logpdf(y)
    assert stanmagic.Model(code).sample(schools, seed=1).kfold(8).pointwise.values == approx(
        exact, abs=0.08
    )


def test_an_outcome_that_is_standardised_is_scored_on_one_scale():
    code = MEAN.replace("y ~", "z ~").replace(
        "parameters", "transformed data { vector[N] z = (y - mean(y)) / sd(y); } parameters"
    )
    y = np.random.default_rng(0).normal(50, 9, 6)
    trains = [np.delete(y, at) for at in range(6)]
    exact = [
        stats.norm(t.mean(), t.std(ddof=1) * (1 + 1 / 5.01) ** 0.5).logpdf(v)
        for t, v in zip(trains, y, strict=True)
    ]
    result = stanmagic.Model(code).sample({"y": y}, seed=1).kfold(6)
    assert result.pointwise.values == approx(exact + np.log(y.std(ddof=1)), abs=0.15)


def test_a_large_loo_goes_through_the_rows_in_pieces(monkeypatch):
    rows = pd.DataFrame({"y": np.random.default_rng(0).normal(size=25)})
    whole, large = (stanmagic.Model(MEAN).sample(rows, seed=1) for _ in range(2))
    exact = whole.loo()
    monkeypatch.setattr("stanmagic.criticism.pointwise.PIECE_NUMBERS", 40_000)
    assert large.loo().pointwise.values == approx(exact.pointwise.values, abs=1e-3)
    assert "log_likelihood" not in large.tree.children
