import cmdstanpy
import numpy as np
import pytest
import xarray as xr
from arviz_base import from_dict
from scipy import signal

import stanmagic
from stanmagic import check
from stanmagic.toolchain import discovery


@pytest.fixture
def noise():
    rng = np.random.default_rng(3)
    return lambda *shape: rng.normal(size=(4, 1000, *shape))


def tree(stats=None, **posterior):
    return from_dict({"posterior": posterior} | ({"sample_stats": stats} if stats else {}))


def statuses(checks):
    return {name: each.status for name, each in checks.items()}


def test_what_was_not_recorded_is_skipped_and_never_passed(noise):
    checks = check(tree({"tree_depth": np.full((4, 1000), 10)}, a=noise()))
    assert statuses(checks) == {
        "prior": "skipped",
        **dict.fromkeys(["rhat", "ess", "finite"], "pass"),
        **dict.fromkeys(["divergences", "treedepth", "ebfmi"], "skipped"),
    }
    assert checks.ok and checks.code == 0


def test_rhat_warns_then_fails_and_names_the_worst_first_counting_from_1(noise):
    b = noise(3)
    b[0, :, 0] += 0.5
    assert check(tree(b=b))["rhat"].status == "warn"
    b[0, :, 2] += 3
    checks = check(tree(b=b))
    assert checks["rhat"].status == "fail" and checks.code & 2
    assert checks["rhat"].elements == ("b[3]", "b[1]")
    assert check(tree(b=b), omit=["b[3]", "b[1]"]).ok
    assert check(tree(b=b), rhat=2)["rhat"].status == "pass"


def test_ess_is_judged_for_each_chain(noise):
    sticky = tree(a=signal.lfilter([1], [1, -0.9], noise(), axis=1))
    assert check(sticky)["ess"].status == "warn" and check(sticky).code & 1
    assert check(sticky, ess_per_chain=20)["ess"].status == "pass"


def test_divergences_depth_and_energy_set_their_bits(noise):
    diverging = np.zeros((4, 1000), bool)
    diverging[2, 5] = True
    energy = noise()
    energy[1] = np.cumsum(energy[1])
    stats = {"diverging": diverging, "reached_max_treedepth": diverging, "energy": energy}
    checks = check(tree(stats, a=noise()))
    assert stanmagic.parse_warning_code(checks.code) == ["divergences", "treedepth", "ebfmi"]
    assert (checks["divergences"].status, checks["treedepth"].status) == ("fail", "warn")
    assert "1 of 4,000" in checks["divergences"].message and "chain 2" in checks["ebfmi"].message
    assert not checks and checks.verdict.startswith("Do not trust")


def test_flattened_chains_skip_rhat_with_the_reason(noise):
    whole = tree(a=noise() + np.arange(4)[:, None])
    stacked = whole["posterior"].to_dataset().stack(sample=["chain", "draw"])
    for flat in (tree(a=whole["posterior"]["a"].values.reshape(1, -1)), stacked):
        assert check(flat)["rhat"].status == "skipped"
        assert "flattened" in check(flat)["rhat"].message
    assert check(stacked)["ess"].status == "skipped"


def with_type(values, **attrs):
    dims = ("chain", "draw", "row", "column")[: values.ndim]
    return xr.DataArray(values, dims=dims, attrs=attrs)


def test_constants_are_listed_but_a_stuck_parameter_fails(noise):
    omega = noise(2, 2)
    omega[..., 0, 0] = omega[..., 1, 1] = 1
    fine = xr.Dataset({"Omega": with_type(omega, block="parameters", stan_type="corr_matrix")})
    assert check(fine).ok and check(fine).constants == ("Omega[1,1]", "Omega[2,2]")
    assert check(tree(Omega=omega)).ok
    one_chain_still = noise()
    one_chain_still[2] = 0.1
    for values in (np.ones((4, 1000)), one_chain_still):
        stuck = check(fine.assign(a=with_type(values, block="parameters", stan_type="real")))
        assert stuck["rhat"].status == "fail" and "a never moved" in stuck["rhat"].message


def test_draws_of_unknown_origin_that_never_move_do_not_pass(noise):
    assert check(tree(a=np.ones((4, 1000))))["rhat"].status == "fail"
    assert check(tree(a=np.ones((4, 1000)), b=noise()))["rhat"].status == "warn"
    assert check(tree(a=np.ones((4, 1000)) * np.arange(4)[:, None]))["rhat"].status == "fail"


def test_a_nan_fails_and_leaves_rhat_unpassed(noise):
    a = noise(2)
    a[0, :3, 1] = [np.nan, np.inf, -np.inf]
    checks = check(tree(a=a))
    assert "a (3 of 4,000 draws)" in checks["finite"].message
    assert (checks["finite"].status, checks["rhat"].status) == ("fail", "skipped")
    assert checks.code == 0 and not checks.ok
    assert check(tree(a=a), omit="a[2]").ok


def test_advice_gives_the_next_line(funnel_fit):
    assert funnel_fit.checks["divergences"].advice.endswith("(schools, seed=1, adapt_delta=0.95)")


def test_a_cmdstanpy_fit_is_checked_against_its_own_depth(model, schools, monkeypatch):
    centred = model("groups_centred")
    data = {"J": 8, **schools, **centred.build_text.hidden_data}
    ours = centred.sample(schools, seed=1, max_treedepth=4, metric="diag_e")
    executable = centred.build()
    monkeypatch.setenv("CMDSTAN", str(discovery.require().cmdstan))
    theirs = cmdstanpy.CmdStanModel(exe_file=executable).sample(
        data, seed=1, max_treedepth=4, show_progress=False
    )
    assert check(theirs)["treedepth"].status == "warn"
    for name in ("treedepth", "divergences", "ebfmi"):
        assert check(theirs)[name].message == ours.checks[name].message
    assert check(theirs)["ess"].elements == ours.checks["ess"].elements


def test_other_things_are_refused():
    with pytest.raises(stanmagic.StanError, match="got a dict"):
        check({"a": [1, 2]})
    assert stanmagic.parse_warning_code(12) == ["divergences", "treedepth"]
