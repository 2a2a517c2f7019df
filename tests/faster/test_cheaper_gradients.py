"""A rewritten build has the density of the model block as written, or else it is not used."""

import subprocess

import numpy as np
import pandas as pd
import pytest
import stanio

import stanmagic
from stanmagic.engine import Settings
from stanmagic.errors import SamplingError
from stanmagic.transforms.faster import row_table


def made_up(n=120, groups=4, columns=2, lags=2, skip=0, origin=0.0):
    rng = np.random.default_rng(n)
    return {
        "N": n,
        "J": groups,
        "K": columns,
        "lags": lags,
        "skip": skip,
        **{name: rng.integers(1, groups + 1, n) for name in ("g", "h")},
        **{name: rng.normal(size=n) for name in ("x", "z")},
        "y": origin + rng.normal(size=n),
        "yes": rng.integers(0, 2, n),
        "count": rng.integers(0, 6, n),
        "trials": rng.integers(6, 9, n),
        "positive": rng.lognormal(size=n),
        "X": rng.normal(size=(n, columns)),
        "panel": rng.normal(size=(groups, columns)),
    }


def density_and_gradient(model, data, points, folder):
    """Ask the executable itself, so that no check can hand over to another."""
    compiled = model.compiled()
    stanio.write_stan_json(str(folder / "data.json"), data | compiled.text.hidden_data)
    stanio.write_stan_json(str(folder / "at.json"), {"params_r": points})
    words = "log_prob unconstrained_params=at.json data file=data.json output sig_figs=17"
    command = [compiled.path, *words.split()]
    subprocess.run(command, cwd=folder, env=compiled.env, check=True, capture_output=True)
    return pd.read_csv(folder / "output.csv", comment="#").to_numpy()


def points_for(data):
    size = 4 + data["K"] + data["lags"] + data["J"] * (2 + data["K"])
    points = np.random.default_rng(1).uniform(-1, 1, (5, size))
    points[:, 3] += 1.5  # sigma
    return points


DATA = {
    "ordinary": made_up(),
    "large groups": made_up(n=900, groups=2),
    "a row or none in each group": made_up(n=12, groups=15),
    "more columns than rows": made_up(n=3, columns=7),
    "one row": made_up(n=1),
    "no lags": made_up(lags=0),
    "switched off": made_up(skip=1),
    "timestamps": made_up(origin=1.7e9),
    "constant columns": made_up() | {"x": np.full(120, 3.0), "X": np.zeros((120, 2))},
}


@pytest.mark.parametrize("case", DATA)
def test_the_density_and_its_gradient_are_as_written(model, case, tmp_path):
    ours, data = model("rewritten"), DATA[case]
    fast, written = (
        density_and_gradient(version, data, points_for(data), tmp_path)
        for version in (ours, ours.as_written())
    )
    np.testing.assert_allclose(fast, written, rtol=1e-10, atol=1e-9)
    compiled = ours.compiled()
    assert compiled.for_data(data, Settings(seed=1)) is compiled


def test_every_likelihood_of_that_program_is_rewritten(model):
    text = model("rewritten").build_text.text
    words = text.partition("\nmodel\n")[2].partition("generated quantities")[0].split()
    assert words.count("~") == 5 and {"mu", "eta", "next", "panel"}.isdisjoint(words)


def test_a_scale_below_zero_is_still_rejected_at_the_users_line(model):
    with pytest.raises(SamplingError, match=r"Scale parameter is -1.*\n31 \|   y ~ normal\(a"):
        model("rewritten").sample(made_up(), inits={"sigma": -1}, chains=1, seed=1)


def test_an_index_out_of_range_is_reported_as_the_program_would(model):
    data, messages = made_up() | {"h": np.full(120, 9)}, []
    for version in (model("rewritten"), model("rewritten").as_written()):
        with pytest.raises(SamplingError, match=r"index 9 out of range") as caught:
            version.compiled().start(data, Settings(seed=1, chains=1)).wait()
        messages.append(str(caught.value))
    assert messages[0] == messages[1] and "39 |   for (n in 1:N) mu[n] +=" in messages[0]


def test_no_rows_leave_the_prior(model, tmp_path):
    data = {"N": 0, "J": 2, "group": [], "y": []}
    ours = model("group_means")
    result = density_and_gradient(ours, data, [[10.0, -20.0]], tmp_path)
    np.testing.assert_allclose(result, [[-2.5, -0.1, 0.2]])
    assert (compiled := ours.compiled()).for_data(data, Settings(seed=1)) is compiled


def test_a_wrong_rewrite_is_caught_and_the_posterior_is_right(program, monkeypatch):
    matrix = row_table.RowTable.matrix

    def with_outcome_twice(table, terms, width, last):
        return matrix(table, terms, width, [*last, *last])

    monkeypatch.setattr(row_table.RowTable, "matrix", with_outcome_twice)
    wrong = stanmagic.Model(program("group_means"))
    y = np.random.default_rng(1).normal(3, 1, 40)
    data = {"N": 40, "J": 1, "group": np.ones(40, int), "y": y}
    exact = y.sum() / (40 + 1 / 100)

    unchecked = wrong.compiled()
    monkeypatch.setattr(type(unchecked), "for_data", lambda self, *_: self)
    draws = unchecked.start(data, Settings(seed=1)).wait().draws
    assert draws["alpha"].mean() == pytest.approx(2 * exact, abs=0.03)
    monkeypatch.undo()

    for method in ("nuts", "optimize"):
        fit = wrong.sample(data, seed=1, method=method)
        assert float(fit["alpha"].mean()) == pytest.approx(exact, abs=0.03)
    fold = unchecked.start(data, Settings(seed=2), one_of_many=True).wait()
    assert fold.draws["alpha"].mean() == pytest.approx(exact, abs=0.03)
    at = {"alpha": np.array([[exact], [exact + 1]])}
    densities = unchecked.log_density(data, Settings(seed=1), at)
    assert densities[0] - densities[1] == pytest.approx((40 + 1 / 100) / 2)


@pytest.mark.parametrize("columns", [3, 320])
def test_timestamps_keep_their_precision_near_the_mode(columns, tmp_path):
    """Squaring these columns would lose every digit. With 320 columns, no rows are factored."""
    regression = stanmagic.Model("""data { int N, K; matrix[N, K] X; vector[N] y; }
        parameters { vector[K] b; real<lower=0> s; } model { y ~ normal(X * b, s); }""")
    rng = np.random.default_rng(1)
    X = np.c_[np.ones(500), 1.7e9 + rng.normal(0, 100, 500), rng.normal(size=(500, columns - 2))]
    b = np.r_[-1.7e7, 0.01, rng.normal(size=columns - 2)]
    y = X @ b + rng.normal(size=500)
    data = {"N": 500, "K": columns, "X": X, "y": y}
    density = density_and_gradient(regression, data, [[*b, 0.0]], tmp_path)[0, 0]
    assert regression.build_text.rewrite_switch
    assert density == pytest.approx(-0.5 * np.sum((y - X @ b) ** 2), abs=1e-4)


def test_a_rewrite_that_the_compiler_refuses_costs_neither_the_fit_nor_its_replicates(
    program, plots_of_land, refuse_next_build
):
    refuse_next_build()
    fit = stanmagic.Model(program("group_means")).sample(plots_of_land, seed=1)
    assert not fit.model.build_text.rewrite_switch and fit.model.replay and fit.checks.ok
