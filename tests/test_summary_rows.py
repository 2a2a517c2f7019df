"""Which rows a summary has, and in what order."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import stanmagic
from stanmagic.data import BoundData
from stanmagic.diagnostics.results import select_results
from stanmagic.draws.labelling import known_shape, leaves, to_tree
from stanmagic.draws.roles import find_roles
from stanmagic.draws.samples import Samples
from stanmagic.engine import RunResult
from stanmagic.lang import read_program

SAVED = Path(__file__).parent / "saved"
MULTILEVEL = """
data { int N; int J; int K; array[N] int%s g; matrix[N, K] X; vector[N] y; }
parameters { vector[J] a; vector[K] b; real<lower=0> tau; }
transformed parameters { vector[N] mu = a[g] + X * b; }
model { a ~ normal(0, tau); y ~ normal(mu, 1); }
generated quantities {
  real y_mean = mean(y);
  real p_positive = step(b[1]);
  vector[K] is_large = floor(b);
  vector[K] from_first = b - b[1];
}
"""
VALUES = {"N": 3, "J": 2, "K": 2, "g": [1, 2, 1], "X": np.ones((3, 2)), "y": np.zeros(3)}


def made_up(bounds="<lower=1, upper=J>", labels=None, **fixed):
    program, rng = read_program(MULTILEVEL % bounds), np.random.default_rng(1)
    blocks = ("parameters", "transformed parameters", "generated quantities")
    arrays = {
        leaf.name: rng.normal(size=(2, 20, *known_shape(leaf, VALUES)))
        for leaf in leaves(program, *blocks)
    }
    for name, change in fixed.items():
        arrays[name] = change(arrays[name])
    data = BoundData(VALUES, labels or {})
    return Samples(to_tree(RunResult(arrays), program, data, find_roles(program)), program, data)


def variables(names):
    return list(dict.fromkeys(name.partition("[")[0] for name in names))


@pytest.mark.parametrize("file", ["formula-1.nc", "formula-2.nc"])
def test_a_formula_s_top_level_comes_first_with_no_diagonal(file):
    fit = stanmagic.load(SAVED / file)
    rows = list(fit.summary().index)
    top = ["Intercept", "b", "sigma", "sd_site", "sd_site_kind", "corr_site"]
    assert variables(rows) == [*top, "r_site", "r_site_kind"]
    assert "corr_site[Intercept,z]" in rows and "corr_site[z,z]" not in rows
    assert fit.summary("corr_site").loc["corr_site[z,z]", "mean"] == pytest.approx(1)
    assert "corr_site[z,z]" in fit.to_dataframe()
    assert list(fit.report().elements) == rows


@pytest.mark.parametrize(
    ("bounds", "labels"), [("<upper=J>", {}), ("", {"J": ["n", "s"], "K": ["age", "dose"]})]
)
def test_groups_are_known_by_an_index_or_by_labels(bounds, labels):
    order = variables(made_up(bounds, labels).select().names)
    assert order[:2] == ["b", "tau"] and order[-2:] == ["a", "mu"]


def test_names_keep_the_order_that_they_were_given_in():
    assert variables(select_results(made_up(), ["mu", "a", "tau"], None, ()).names) == [
        "mu",
        "a",
        "tau",
    ]


def test_only_what_is_constant_by_construction_is_left_out():
    samples = made_up(
        tau=np.ones_like,
        y_mean=np.zeros_like,
        p_positive=np.ones_like,
        is_large=lambda x: (x > [9, 0]).astype(float),
        from_first=lambda x: x * [0, 1],
    )
    listed = select_results(samples, None, None, ())
    assert set(samples.select().names) - set(listed.names) == {"y_mean", "from_first[1]"}
    assert samples.summary(listed).loc["from_first[2]", "sd"] > 0


def test_a_constant_is_shown_by_name_and_is_not_blamed_on_omit(healthy_fit):
    assert "zero" not in healthy_fit.summary().index
    assert healthy_fit.summary("zero").loc["zero", "mean"] == 0
    assert "Constant by construction: zero" in repr(healthy_fit)
    assert "--omit left 1 of" in repr(replace(healthy_fit, omit="alpha[north]"))
