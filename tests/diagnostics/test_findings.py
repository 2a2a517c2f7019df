"""Draws are simulated here, so each cause is certain. benchmarks/findings.py uses real fits."""

import re

import numpy as np
import pytest
import xarray as xr
from arviz_base import from_dict
from scipy import stats

import stanmagic
from stanmagic.draws.samples import Samples
from stanmagic.lang import read_program
from stanmagic.plots.findings import demonstration


@pytest.fixture
def noise():
    rng = np.random.default_rng(5)
    return lambda *shape: rng.normal(size=(4, 1000, *shape))


def findings(code, deep=False, **draws):
    def dataset(arrays):
        dims = {name: ("chain", "draw", f"{name}_dim_0")[: a.ndim] for name, a in arrays.items()}
        return xr.Dataset({name: (dims[name], a) for name, a in arrays.items()})

    stats = dataset({"reached_max_treedepth": np.full((4, 1000), deep)})
    tree = xr.DataTree.from_dict({"posterior": dataset(draws), "sample_stats": stats})
    samples = Samples(tree, code and read_program(code))
    found = stanmagic.check(samples).findings
    for each in found:  # Every cause comes with a picture of an element that it names.
        assert each.elements[0] in demonstration(samples, each).svg
    return found


def test_a_real_funnel_is_named_with_its_cure(funnel_fit, healthy_fit):
    (found,) = funnel_fit.checks.findings
    assert (found.kind, found.variables, found.check) == ("funnel", ("tau", "theta"), "divergences")
    assert "tau is small" in found.message and "theta = mu + tau * theta_raw;" in found.advice
    assert healthy_fit.checks.findings == ()


def test_with_no_density_to_ask_modes_are_only_described(noise):
    swapped = noise(2) + np.array([[-9, 9], [9, -9], [-9, 9], [-9, 9]])[:, None]
    (found,) = findings(None, mu=swapped, other=noise())
    assert found.kind == "multimodal" and set(found.variables) == {"mu[1]", "mu[2]"}
    for finding in (found, *findings(None, a=swapped[..., 0])):
        assert not re.search("label|sign|swap", finding.message + finding.advice)


def test_a_low_place_that_is_wide_enough_has_mass(noise):
    """Two normals in 40 dimensions, of which the fourth chain has the wider."""
    sd = np.array([1, 1, 1, 3])[:, None]
    x = (noise(40) + 20 * (sd > 1)[..., None]) * sd[..., None]
    own = stats.norm.logpdf(x, 60 * (sd > 1)[..., None], sd[..., None]).sum(axis=2)

    def kinds(log_weight):
        lp = own + log_weight * (sd > 1)
        tree = from_dict({"posterior": {"x": x}, "sample_stats": {"lp": lp}})
        return [finding.kind for finding in stanmagic.check(tree).findings]

    assert own[0].mean() - own[3].mean() > 40
    assert kinds(0) == ["multimodal"] and kinds(-60) == ["stuck"]


def test_chains_that_only_drift_are_not_modes(noise):
    assert findings(None, a=noise().cumsum(axis=1) + 100 * np.arange(4)[:, None]) == ()


def test_a_ridge_of_three_is_found_without_its_bystander(noise):
    a, b = 100 * noise(), 100 * noise()
    (found,) = findings(None, deep=True, a=a, b=b, c=noise() - a - b, bystander=noise())
    assert (found.kind, set(found.variables)) == ("collinear", {"a", "b", "c"})
    assert findings(None, a=a, b=noise() - a) == ()  # Nothing failed.


@pytest.mark.parametrize(
    ("model", "words"), [("", "has no prior"), ("a ~ cauchy(0, 1);", "too wide")]
)
def test_a_runaway_is_told_with_whether_it_has_a_prior(noise, model, words):
    code = f"parameters {{ real a; real b; }} model {{ b ~ normal(0, 1); {model} }}"
    (found,) = findings(code, a=1e9 * noise().cumsum(axis=1), b=noise())
    assert (found.kind, found.variables) == ("improper", ("a",)) and words in found.advice


def test_sizes_are_blamed_only_when_they_cost_depth(noise):
    draws = {"slope": 1e-7 * noise(), "level": noise()}
    (found,) = findings(None, deep=True, **draws)
    assert (found.kind, found.variables) == ("scale", ("slope", "level"))
    assert findings(None, **draws) == ()
    assert findings(None, deep=True, slope=noise(), level=noise()) == ()
