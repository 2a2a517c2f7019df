"""How a fit was made is a record, its draws never change, and threads can share it."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from stanmagic.command import MagicCall, PythonCall, PythonCode, read_command
from stanmagic.derived.derived_cache import DerivedCache
from stanmagic.draws.experiment_results import Symmetry, WidenedElement, WiderPriors
from stanmagic.draws.run_attributes import read_run_info, with_run_attributes
from stanmagic.draws.run_info import Origin, RunInfo
from stanmagic.draws.variable_role import VariableRole, role_of, with_role
from stanmagic.engine import Warmup

NO_DRAWS = xr.DataTree.from_dict({"sample_stats": xr.Dataset()})


@pytest.mark.parametrize(
    ("line", "kind", "name", "model"),
    [
        ("fit = m.sample(df, seed=1)", PythonCall, "fit", "m"),
        ("fits['a = b'] = models[0].sample(df)", PythonCall, "fits['a = b']", "models[0]"),
        ("fits[f(1)] = stanmagic.glm('y ~ x', df)", PythonCall, "", ""),
        ("a = b = %stan_sample radon df y=x  %  2", MagicCall, "a", "radon"),
        ("%stan_sample radon label='y = %s'", MagicCall, "", "radon"),
        ("fit = %stan_glm y ~ x --data df", MagicCall, "fit", ""),
    ],
)
def test_a_saved_command_is_read_back(line, kind, name, model):
    command = read_command(line)
    assert (type(command), Origin(command).fit_name, command.model) == (kind, name, model)
    assert str(command) == line


@pytest.mark.parametrize("line", ["", "fit", "fit = fit_all(df)[0]"])
def test_python_that_is_no_call_is_not_given_a_magics_flags(line):
    changed = Origin(read_command(line), {}).command_with({"seed": 1})
    assert str(changed) == "model.sample(..., seed=1)"


def test_a_changed_command_leaves_the_original_as_it_was():
    origin = Origin(read_command("fit = m.sample(df, thin=2, seed=1)"), {"thin": "2", "seed": "1"})
    changed = origin.command_with({"thin": None, "seed": np.int64(2), "inits": PythonCode("a.b")})
    assert str(changed) == "fit = m.sample(df, seed=2, inits=a.b)"
    assert str(origin.command) == "fit = m.sample(df, thin=2, seed=1)"
    magic = replace(origin, command=read_command("fit = %stan_sample m df"))
    assert str(magic.command_with({"thin": None})) == "fit = %stan_sample m df --seed 1"


def test_a_run_survives_its_attributes():
    element = WidenedElement("b", 1, 0.5, 2.0)
    origin = Origin(MagicCall(("f",), "%stan_sample", ("m",)), {"seed": "1"}, True, ("a",), "Done.")
    run = RunInfo("laplace", 0, 10, 2, 0.9, 12, "dense_e", "It failed.", False, None, 0.0)
    run = replace(run, symmetry=Symmetry("sign", ("a",)), origin=origin)
    run = replace(run, wider_priors=WiderPriors(("b",), (element,), (element,)))
    run = replace(run, warmup=Warmup(130, "low-rank", True), planned=(4, 1000))
    assert read_run_info(with_run_attributes(NO_DRAWS, run)) == run
    assert read_run_info(NO_DRAWS) == RunInfo()


def test_another_samplers_attributes_are_read_where_they_make_sense():
    tree = NO_DRAWS.copy()
    tree["sample_stats"].attrs.update(max_depth="12", thin=["1", "1"], command="./model sample")
    assert read_run_info(tree) == RunInfo(max_treedepth=12)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.builds(VariableRole, **dict.fromkeys(VariableRole.__annotations__, ...)))
def test_a_role_survives_its_attributes(role):
    assert role_of(with_role(xr.DataArray(0), role)) == role


@pytest.fixture
def fresh(model):
    """A fit whose program has no generated quantities, and from which nothing is derived yet."""
    rows = {"dose": [0, 1, 2, 3], "age": [1, 0, 0, 1], "site": list("abab"), "y": [0, 1, 0, 1]}
    return model("logistic").sample(rows, chains=2, iter_sampling=100, seed=1)


def test_deriving_leaves_the_draws_as_they_are(fresh):
    before = fresh.tree.copy(deep=True)
    assert {"log_likelihood", "log_prior"} <= set(fresh.idata.children)
    assert fresh.tree.identical(before)
    assert fresh.idata["sample_stats"].attrs["method"] == "nuts"


def test_what_a_user_adds_to_idata_stays_there(fresh):
    fresh.idata["mine"] = xr.Dataset({"a": 1})
    assert fresh.idata["mine"]["a"] == 1


def test_relabelling_a_derived_variable_leaves_the_fit_as_it_is(fresh):
    for _ in ("computed", "cached"):
        array = fresh["y_rep"]
        array.name, array["chain"] = "mine", [10, 11]
        for again in (fresh["y_rep"], fresh.idata["posterior_predictive"]["y_rep"]):
            assert (again.name, list(again["chain"])) == ("y_rep", [0, 1])


@pytest.mark.parametrize("name", ["b", "a[a]", "log_lik"])
def test_arithmetic_in_place_leaves_the_fit_as_it_is(fresh, name, monkeypatch):
    before, draws = fresh[name].values.copy(), fresh[name]
    draws *= 1000
    assert np.array_equal(fresh[name], before) and np.array_equal(draws, 1000 * before)
    monkeypatch.setattr("stanmagic.fit_record.MOST_BYTES_COPIED", 0)
    draws = fresh[name]
    with pytest.raises(ValueError, match="read-only"):
        draws *= 1000
    assert np.array_equal(fresh[name], before)


def test_threads_that_derive_at_once_get_the_same_draws(fresh):
    alone = replace(fresh, derived_cache=DerivedCache())
    names = ["y_rep", "log_lik"] * 3
    with ThreadPoolExecutor(len(names)) as pool:
        arrays = list(pool.map(fresh.samples.variable, names))
    for name, array in zip(names, arrays, strict=True):
        assert array.identical(alone[name])
        assert np.shares_memory(array.values, fresh.samples.variable(name).values)
    assert pickle.loads(pickle.dumps(fresh.derived_cache)).groups().keys() == {
        "posterior_predictive",
        "log_likelihood",
    }
