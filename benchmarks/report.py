"""How soon a report is on screen in JupyterLab and how much it sends, beside ArviZ's plots.

Run with `uv run python benchmarks/report.py`. Times run from the sampler's last write to its
output files until the element is in the page, in headless Chromium on the same machine.
"""

import io
import runpy
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
import xarray as xr

import stanmagic

ROOT = Path(__file__).parent.parent
PROGRAM = (ROOT / "tests/programs/groups_centred.stan").read_text(encoding="utf-8")
SCHOOLS = {"y": [28, 8, -3, 7, -1, 1, 18, 12], "sigma": [15, 10, 16, 11, 9, 11, 10, 18]}
RUNS = 6
SETUP = f"""%load_ext stanmagic
from pathlib import Path
from stanmagic.engine import stan_csv

def finish(reader, finish=stan_csv.Reader.finish):
    Path("ended").write_text(str(max(path.stat().st_mtime for path in reader._paths)))
    return finish(reader)

stan_csv.Reader.finish, data = finish, {SCHOOLS}"""
WATCH = """() => {
    window.seen = [];
    const known = new WeakSet();
    new MutationObserver(() => {
        for (const node of document.querySelectorAll(".stanmagic, .stanmagic-widget")) {
            if (known.has(node) || !node.textContent.includes("R-hat")) continue;
            known.add(node);
            seen.push([node.matches(".stanmagic-widget"), Date.now() / 1000]);
        }
    }).observe(document.body, { childList: true, subtree: true });
}"""


def delays():
    """For each run: seconds to the checklist, and to the whole live report."""
    tools, found = runpy.run_path(str(ROOT / "tests/browser/conftest.py")), []
    with tools["scratch_labs"]() as open_lab:
        lab = open_lab()
        lab.open(lab.write(SETUP, f"%%stan m\n{PROGRAM}", "fit = %stan_sample m data --seed 1"))
        lab.page.evaluate(WATCH)
        lab.run_all()
        for _ in range(RUNS):
            lab.page.wait_for_function("seen.some(([isWidget]) => isWidget)")
            seen = lab.page.evaluate("seen.splice(0)")
            ended = float((lab.server.root / "ended").read_text())
            found.append([min(at for kind, at in seen if kind == k) - ended for k in (False, True)])
            lab.command("notebook:run-cell")
        lab.close()
    return found


def arviz_seconds(fit):
    """ArviZ's summary, trace, pair and energy plots of the same elements, as PNG."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz as az
        from matplotlib import pyplot

        groups = {name: fit.idata[name].to_dataset() for name in ("posterior", "sample_stats")}
        groups["posterior"] = xr.Dataset(
            {name: fit[name].reset_coords(drop=True) for name in fit.report().picked}
        )
        is_old = az.__version__.startswith("0.")
        data = az.InferenceData(**groups) if is_old else xr.DataTree.from_dict(groups)
        started = time.perf_counter()
        az.summary(data)
        for draw in (az.plot_trace, az.plot_pair, az.plot_energy):
            draw(data, backend="matplotlib")
            pyplot.savefig(io.BytesIO())
            pyplot.close("all")
        return time.perf_counter() - started


def main():
    from stanmagic.reports.live import ReportWidget

    model = stanmagic.Model(PROGRAM)
    fit = model.sample(SCHOOLS, seed=1, quiet=True)
    first, *later = delays()
    for at, (what, target) in enumerate({"checklist": 0.3, "whole report": 1.5}.items()):
        median = statistics.median(run[at] for run in later)
        print(f"{what}: {median:.2f} s (first in a kernel {first[at]:.2f} s; target {target} s)")
    peer = min(arviz_seconds(fit) for _ in range(2))
    print(f"ArviZ's summary and three plots: {peer:.2f} s, {peer / median:.1f}x our whole report")

    many = {"y": np.random.default_rng(1).normal(0, 3, 5000), "sigma": np.ones(5000)}
    large = model.sample(many, seed=1, preset="balanced", quiet=True)
    for name, each in {"eight schools": fit, "5,002 elements": large}.items():
        assert each.checks.results  # Not the report's cost.
        started = time.perf_counter()
        report = each.report()
        saved, widget = report.saved_html(), ReportWidget(report, "saved")
        seconds = time.perf_counter() - started
        sent = len(saved) + len(report.text) + len(widget.content) + len(widget._esm)
        print(
            f"{name}: made in {seconds:.2f} s; sends {sent / 1e6:.2f} MB, and BokehJS "
            f"{len(widget.library.source) / 1e6:.2f} MB once; saves {len(saved) / 1e3:.0f} kB"
        )


if __name__ == "__main__":
    main()
