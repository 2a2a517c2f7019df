"""What the plots say, against known answers."""

import numpy as np
import pytest
from scipy import signal, stats

from stanmagic import StanError, colours, plots
from stanmagic.plots.plot import NothingToPlot

OF_ELEMENTS = ["trace", "rank", "autocorr", "density", "intervals", "corner", "parcoord"]


def marks(plot, kind, **wanted):
    found = [mark for panel in plot.panels for mark in panel.marks if mark.kind == kind]
    return [m for m in found if all(getattr(m, key) == value for key, value in wanted.items())]


def titles(plot):
    return [panel.title for panel in plot.panels if panel.title]


def test_names_choose_the_elements(funnel_fit):
    plot = funnel_fit.plot.density
    assert titles(plot(var_names=["tau", "mu"])) == ["tau", "mu"]
    assert titles(plot(parameters="theta[2]")) == ["theta[2]"]
    assert titles(plot(omit="theta*")) == ["mu", "tau"]
    with pytest.raises(StanError, match="Did you mean tau"):
        plot(var_names="tua")


def test_what_a_fit_omits_is_not_plotted_unless_named(model, schools):
    fit = model("groups_centred").sample(schools, seed=1, omit="theta")
    assert titles(fit.plot.trace()) == ["mu", "tau"]
    assert len(titles(fit.plot.trace("theta"))) == 8


def test_the_default_includes_the_worst_element(tree, rng):
    draws = rng.normal(size=(4, 300, 200))
    draws[0, :, 137] += 3
    plot = plots.trace(tree(a=draws, last=rng.normal(size=(4, 300))))
    assert {"a[138]", "last"} <= set(titles(plot))
    assert "Showing 6 of 201" in repr(plot)


def test_the_default_finds_a_funnel_among_many(tree, rng):
    scales = np.exp(rng.normal(size=(4, 500, 12)))
    effects = rng.normal(size=(4, 500, 12)) * scales
    diverging = scales[..., 9] < 0.15
    plot = plots.corner(tree({"diverging": diverging}, effect=effects, scale=scales))
    axes = {panel.x.label: panel.x for panel in plot.panels}
    assert axes["scale[10]"].log and not axes["effect[10]"].log


def test_thinning_keeps_every_divergence_and_spike(tree, rng):
    draws = rng.normal(size=(2, 50_000, 2))
    draws[1, 31_234, 0] = 40
    diverging = rng.random((2, 50_000)) < 0.03
    x = tree({"diverging": diverging}, a=draws)
    corner, trace = plots.corner(x), plots.trace(x, parameters="a[1]")
    ordinary, divergent = marks(corner, "dots")
    assert len(ordinary.data["x"]) == 2000 and divergent.colour == colours.ORANGE
    np.testing.assert_array_equal(divergent.data["y"], draws[diverging][:, 1])
    np.testing.assert_array_equal(marks(trace, "dots")[0].data["y"], draws[diverging][:, 0])
    second = marks(trace, "line", label="chain 2")[0].data
    assert len(second["x"]) <= 2000 and second["x"][second["y"].argmax()] == 31_235
    on_top = marks(plots.parcoord(x, scaling=None), "lines")[-1]
    np.testing.assert_array_equal(on_top.data["y"], draws[diverging])


@pytest.mark.parametrize("truth", [stats.norm(3, 2), stats.uniform(0, 1), stats.gamma(4)])
def test_a_density_is_near_the_truth(tree, rng, truth):
    (band,) = marks(plots.density(tree(a=truth.rvs((4, 20_000), random_state=rng))), "band")
    expected = truth.pdf(band.data["x"])
    assert np.abs(band.data["y1"] - expected).max() < 0.06 * expected.max()


def test_whole_numbers_are_not_smoothed(tree):
    (band,) = marks(plots.density(tree(k=np.tile([0, 0, 0, 2], (2, 50)))), "band")
    assert band.data["x"].tolist() == [-0.5, -0.5, 0.5, 0.5, 1.5, 1.5, 2.5, 2.5]
    assert band.data["y1"].tolist() == [0, 0.75, 0.75, 0, 0, 0.25, 0.25, 0]


def test_intervals_are_the_summary_s_and_carry_labels(healthy_fit):
    plot, table = healthy_fit.plot.intervals("alpha"), healthy_fit.summary("alpha")
    assert list(plot.panels[0].y.categories) == list(table.index)
    outer = marks(plot, "segments")[0].data
    np.testing.assert_allclose([outer["x0"], outer["x1"]], table[["q5", "q95"]].T)


def test_autocorrelation_of_an_ar1_process(tree, rng):
    draws = signal.lfilter([1], [1, -0.8], rng.normal(size=(1, 100_000)))
    (line,) = marks(plots.autocorr(tree(a=draws), max_lag=10), "line")
    np.testing.assert_allclose(line.data["y"], 0.8 ** np.arange(11), atol=0.02)


def test_ranks_show_chains_that_keep_apart(tree, rng):
    plot = plots.rank(tree(a=rng.normal(size=(2, 500)) + np.array([[0], [100]])))
    low, high = (bar.data["y0"] > bar.data["y1"] for bar in marks(plot, "bars"))
    assert low.tolist() == [True] * 10 + [False] * 10 and (high == ~low).all()


def test_contours_hold_their_share_of_a_correlated_normal(tree, rng):
    covariance = np.array([[1, 9.9], [9.9, 100]])
    draws = rng.multivariate_normal([5, -5], covariance, (4, 5000))
    (line,) = marks(plots.corner(tree(a=draws), contours=True, log_scales=False), "line")
    points = np.column_stack([line.data["x"] - 5, line.data["y"] + 5])
    masses = stats.chi2(2).cdf((points @ np.linalg.inv(covariance) * points).sum(axis=1))
    assert np.nanmedian(masses[masses < 0.7]) == pytest.approx(0.5, abs=0.03)
    assert np.nanmedian(masses[masses > 0.7]) == pytest.approx(0.9, abs=0.02)


def test_the_ecdf_and_the_scalings(tree):
    x = tree(a=np.array([[1.0, 2, 2, 9]]), b=np.array([[4.0, 3, 2, 1]]))
    (steps,) = marks(plots.corner(x, "a", diagonal="ecdf"), "line")
    assert set(zip(*steps.data.values(), strict=True)) >= {(1, 0), (1, 0.25), (2, 0.75), (9, 1)}
    for scaling, expected in {"minmax": [0, 1, 1, 8], "rank": [1, 4, 4, 7]}.items():
        (lines,) = marks(plots.parcoord(x, scaling=scaling), "lines")
        assert (8 * lines.data["y"][:, 0]).tolist() == expected
    with pytest.raises(StanError, match="'minmax', 'rank'"):
        plots.parcoord(x, scaling="standard")


def test_convergence_counts_each_element_once(funnel_fit):
    table = funnel_fit.summary()
    misses = [table.ess_bulk < 400, table.ess_tail < 400, table.r_hat > 1.01]
    for panel, missed in zip(funnel_fit.plot.convergence().panels, misses, strict=True):
        _, good, bad = panel.marks
        assert (good.data["y1"].sum(), bad.data["y1"].sum()) == ((~missed).sum(), missed.sum())


def test_energy_gives_each_chain_s_ebfmi(tree, rng):
    energy = signal.lfilter([1], [1, -0.9], rng.normal(size=(1, 100_000)))
    (title,) = titles(plots.energy(tree({"energy": energy}, a=energy)))
    assert float(title.removeprefix("chain 1: E-BFMI ")) == pytest.approx(2 * (1 - 0.9), abs=0.015)
    with pytest.raises(NothingToPlot, match="record energy"):
        plots.energy(tree(a=energy))


@pytest.mark.parametrize("name", [*OF_ELEMENTS, "convergence"])
def test_awkward_draws_are_plotted(tree, rng, name):
    normal = rng.normal(size=(2, 60))
    awkward = {
        "constant": np.full((2, 60), 7.0),
        "zero": np.zeros((2, 60), dtype=int),
        "gaps": np.where(normal > 1, np.nan, np.where(normal < -1, np.inf, normal)),
        "never": np.full((2, 60), np.nan),
        "stuck": np.repeat([[1.0], [2.0]], 60, axis=1),
        "flag": normal > 0,
        "huge": np.exp(100 * normal),
        "tiny": 1e-200 * normal,
        "offset": 1e9 + 1e-3 * normal,
        "ulp": 1 + 2e-16 * (normal > 0),
        "empty": np.empty((2, 60, 0)),
    }
    x = tree({"diverging": normal > 1.5}, **awkward)
    plot = getattr(plots, name)(x, var_names=list(awkward))
    assert "nan" not in plot.svg and plot.figure.children
    if name == "corner":
        assert "nan" not in plots.corner(x, list(awkward), diagonal="ecdf", contours=True).svg
    if name in OF_ELEMENTS:
        assert "NaN or infinite are not shown" in repr(plot)
    with pytest.raises(NothingToPlot):
        getattr(plots, name)(x, var_names="empty")


def test_an_element_is_taken_wherever_a_variable_is(healthy_fit):
    assert titles(healthy_fit.plot.trace("alpha[north]")) == ["alpha[north]"]
    mixed = healthy_fit.summary(["alpha[south]", "alpha"])
    assert list(mixed.index[:1]) == ["alpha[south]"] and len(mixed) == 3
    assert list(healthy_fit.report("alpha[north]").picked) == ["alpha[north]"]
    with pytest.raises(StanError, match=r"Did you mean alpha\[north\]"):
        healthy_fit.plot.density("alpha[nort]")
