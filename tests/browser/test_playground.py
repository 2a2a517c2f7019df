"""The playground's samplers run in Chromium, against moments that are known exactly."""

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect
from pytest import approx
from scipy import special

import stanmagic
from stanmagic import doctor
from stanmagic.landscapes import BUILT_IN
from stanmagic.reports import page

LOAD = """async (source) => {
  window.lib = await import(URL.createObjectURL(new Blob([source], {type: "text/javascript"})));
}"""
RUN = """([target, name, work, stepSize]) => {
  const setup = { density: lib.densityOf(target), scale: target.scale, pathLength: 2,
                  stepSize: stepSize ?? target.stepSize, random: lib.samplers.seeded(1) };
  const chain = new lib.Chain(lib.samplers[name], setup, target.start);
  while (chain.work < work) chain.finishMove();
  const mean = (f) => chain.draws.reduce((sum, draw) => sum + f(...draw), 0) / chain.draws.length;
  const terms = [(x) => x, (x, y) => y, (x) => x * x, (x, y) => y * y, (x, y) => x * y];
  return { moments: terms.map(mean), divergences: chain.divergences.map((at) => at[1]) };
}"""


@pytest.fixture(scope="module")
def blank(browser):
    tab = browser.new_page()
    tab.evaluate(LOAD, page.bundle("playground"))
    yield tab
    tab.close()


def run(blank, landscape, sampler, work=1_000_000, step_size=None):
    return blank.evaluate(RUN, [landscape.as_json(), sampler, work, step_size])


@pytest.mark.parametrize("sampler", ["metropolis", "hmc", "nuts"])
@pytest.mark.parametrize(
    ("target", "moments"), [("normal", [0, 0, 1, 1, 0.95]), ("banana", [0, 0, 1, 0.59, 0])]
)
def test_each_sampler_recovers_known_moments(blank, sampler, target, moments):
    tolerance = 0.08 if sampler == "metropolis" else 0.03
    assert run(blank, BUILT_IN[target], sampler)["moments"] == approx(moments, abs=tolerance)


@pytest.mark.parametrize("sampler", ["hmc", "nuts"])
def test_steps_that_are_too_large_are_corrected_for(blank, sampler):
    x2, y2, xy = run(blank, BUILT_IN["normal"], sampler, step_size=0.42)["moments"][2:]
    assert (x2 + y2) / 2 - xy == approx(0.05, rel=0.04)  # The variance across the ridge.


def test_the_funnel_diverges_in_its_neck_and_the_normal_does_not(blank):
    where = run(blank, BUILT_IN["funnel"], "nuts", 50_000)["divergences"]
    assert len(where) > 10 and np.median(where) < -1
    assert run(blank, BUILT_IN["normal"], "nuts", 50_000)["divergences"] == []


def test_effective_draws_are_those_of_an_autoregression(blank):
    rng, values = np.random.default_rng(0), [0.0]
    for noise in rng.normal(size=50_000):
        values.append(0.8 * values[-1] + noise)
    assert blank.evaluate("(x) => lib.autocorrelationTime(x)", values) == approx(9, rel=0.1)


@pytest.mark.parametrize("landscape", BUILT_IN.values(), ids=BUILT_IN)
def test_the_still_and_the_animation_have_one_density(blank, landscape):
    height, slope = blank.evaluate("(t) => lib.densityOf(t)([0.7, -0.4])", landscape.as_json())
    f, d = landscape.log_density, 1e-6
    assert height == approx(f(0.7, -0.4))
    assert slope == approx([(f(0.7 + d, -0.4) - height) / d, (f(0.7, d - 0.4) - height) / d], 1e-4)


def test_a_users_model_is_sampled_on_stans_own_density(blank, model, calm):
    data = {"group": ["a"] * 4 + ["b"], "y": [100, 101, 102, 103, -5]}
    landscape = stanmagic.playground(model("group_means"), data).landscapes[0]
    x, y, x2, y2, _ = run(blank, landscape, "nuts", 300_000)["moments"]
    assert landscape.labels == ("alpha[1]", "alpha[2]")
    assert [x, y, x2 - x * x, y2 - y * y] == approx(
        [406 / 4.01, -5 / 1.01, 1 / 4.01, 1 / 1.01], abs=0.02
    )

    # With a bound, against the same density integrated here: log sigma is normal a priori.
    landscape = stanmagic.playground(model("troubles"), calm).landscapes[0]
    mu, log_sigma = np.meshgrid(np.linspace(-6, 6, 400), np.linspace(-2, 2, 400))
    z = (np.log(calm["y"]) - mu) / np.exp(log_sigma)
    weights = special.softmax(-(mu**2 + (log_sigma / 0.3) ** 2 + z**2) / 2 - log_sigma)
    exact = [(weights * each).sum() for each in (mu, log_sigma, mu**2, log_sigma**2)]
    assert landscape.labels == ("mu", "log sigma")
    assert run(blank, landscape, "hmc", 300_000)["moments"][:4] == approx(exact, abs=0.015)


def test_one_step_is_not_plural(blank):
    move = {"outcome": "accepted", "uTurn": True, "path": [[0, 0], [1, 1]]}
    assert blank.evaluate("(move) => lib.describe(move)", move) == "U-turn after 1 step"


def test_other_models_and_targets_are_refused():
    with pytest.raises(stanmagic.StanError, match="two free parameters, and this has 1"):
        stanmagic.playground(stanmagic.Model(doctor.COIN), {"heads": [1]})
    with pytest.raises(stanmagic.StanError, match="Did you mean funnel"):
        stanmagic.playground(target="funel")


def test_it_runs_while_the_kernel_is_busy_and_leaves_a_still(lab):
    name = lab.write(
        "%load_ext stanmagic", "%stan_hmc --target funnel", "import time; time.sleep(99)"
    )
    lab.open(name).run_all(wait=False)
    cell = lab.cell(1)

    def figure(sampler, label):
        lane = cell.get_by_role("region", name=sampler, exact=True)
        return lane.locator(f"dt:text-is('{label}') + dd")

    for count in "12":
        cell.get_by_role("button", name="Step").click()
        expect(figure("NUTS", "Draws")).to_have_text(count)
    expect(cell.locator("img")).to_be_hidden()
    cell.get_by_label("Speed").last.select_option("fast")
    cell.get_by_role("button", name="Play").click()
    expect(figure("NUTS", "Divergences")).not_to_have_text("0")
    cell.get_by_role("button", name="Pause").click()
    paused = figure("HMC", "Evaluations").inner_text()
    lab.page.wait_for_timeout(300)
    expect(figure("HMC", "Evaluations")).to_have_text(paused)
    cell.get_by_role("slider", name="Step size").fill("-1")
    cell.get_by_role("button", name="Step").click()
    expect(figure("HMC", "Evaluations")).to_have_text("20")  # A path of 2, in steps of 0.1.
    lab.command("docmanager:save")
    saved = nbformat.read(lab.server.root / name, 4)
    assert str(saved.cells[1].outputs).count("<svg class") == 1
    assert (lab.errors, lab.blocked) == ([], [])
