"""Every public call on a fit, beside the fit's own time and an older checkout (Linux).

    python benchmarks/after_fit.py [--rows 300,20000] [--cases formula] [--calls 'loo,tab *']
                                   [--old PATH_TO_A_CHECKOUT]

The calls that fit again, `kfold` and `mend`, are left out.
`--calls` takes patterns, and `--list` shows the names. Each side has a real kernel. Each call gets
a copy of the fit from which nothing has been derived, and is the first of its kind for that size.
The peak is the kernel's memory above what it held before the call. Stan's processes are not in it.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from pathlib import Path

import peers

import stanmagic

SETUP = """%load_ext stanmagic
import cloudpickle, gc, pickle, numpy as np, pandas as pd, psutil, stanmagic
from pathlib import Path

def simulate(count):
    rng = np.random.default_rng(0)
    g, (x, z) = rng.integers(30, size=count), rng.normal(size=(2, count))
    eta = 1 + x - z / 2 + rng.normal(size=30)[g]
    df = pd.DataFrame({"x": x, "z": z, "g": [f"g{at}" for at in g], "y": rng.normal(eta)})
    return df.assign(yes=(rng.logistic(eta) > 0) * 1, events=rng.poisson(np.exp(eta / 2)))

def open_tab(fit, title):
    report = fit.report()
    for view in [view for tab in report.tabs if tab.title == title for view in tab.views]:
        choices = [0] * len(view.options)
        report.answer({"view": view.title, "choices": choices, "elements": report.picked})"""
PROGRAM = """%%stan m
data {
  int N, J;
  array[N] int<lower=1, upper=J> g;
  vector[N] x, z;
  array[N] int<lower=0, upper=1> yes;
}
parameters { real a, b, c; real<lower=0> tau; vector[J] alpha; }
model {
  a ~ normal(0, 3); b ~ normal(0, 3); c ~ normal(0, 3); tau ~ normal(0, 2);
  alpha ~ normal(a, tau);
  for (n in 1:N) yes[n] ~ bernoulli_logit(alpha[g[n]] + b * x[n] + c * z[n]);
}"""
GLM = "fit = %stan_glm {} ~ x + z + (1 | g) --data df --seed 1"
CASES = {
    "formula": [GLM.format("y")],
    "program": [PROGRAM, "fit = %stan_sample m df --seed 1"],
    "counts": [GLM.format("events") + " --family poisson"],
}
PLOTS = ["trace", "rank", "autocorr", "density", "intervals", "corner", "parcoord", "energy"]
PLOTS += ["convergence", "ppc", "ppc_density", "ppc_ecdf", "ppc_stat", "loo_pit", "pareto_k"]
TABS = ["Trace", "Posterior", "Pairs", "Sampler", "Priors", "Predictive", "LOO", "Effects"]
CALLS = {
    "summary": "fit.summary()",
    "to_dataframe": "fit.to_dataframe()",
    "derive": "fit.derive(double=lambda p: 2 * p[next(iter(p))])",
    "loo": "fit.loo()",
    "r2": "fit.r2()",
    "expected": "fit.expected().to_frame()",
    "expected new": "fit.expected(df.head(100)).to_frame()",
    "predict": "fit.predict().to_frame()",
    "predict new": "fit.predict(df.head(100)).to_frame()",
    "effect": "fit.effect('x').plot().svg",
    "contrast": "fit.contrast(x=(0, 1)).to_frame()",
    "sensitivity": "fit.sensitivity()",
    "compare": "stanmagic.compare({'first': fit, 'second': other})",
    "%stan_compare": "%stan_compare fit other",
    "%stan_compare --posterior": "%stan_compare fit other --posterior",
    "idata": "fit.idata",
    "to_arviz": "fit.to_arviz()",
    "save": "fit.save('fit.nc')",
    "load": "stanmagic.load('fit.nc')",
    "report": "fit.report().content()",
    "report.save": "fit.report().save('report.html')",
    **{f"plot.{name}": f"fit.plot.{name}().svg" for name in PLOTS},
    "plot.ppc_regression": "fit.plot.ppc_regression(against='x').svg",
    **{f"tab {title}": f"open_tab(fit, {title!r})" for title in TABS},
}
BEFORE = """fit, other, result = pickle.loads(fresh), pickle.loads(fresh), None
gc.collect()
Path("/proc/self/clear_refs").write_text("5")
before = psutil.Process().memory_info().rss"""
PEAK = """peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(int(peak) * 1024 - before)"""


def environment_of(checkout: Path) -> dict[str, str]:
    """An older checkout shares our cache of builds, and borrows our widgets if it has none."""
    source = checkout.resolve() / "src"
    if not (bundles := source / "stanmagic/reports/bundles").exists():
        shutil.copytree(Path(stanmagic.__file__).parent / "reports/bundles", bundles)
    paths = filter(None, [str(source), os.environ.get("PYTHONPATH")])
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


def measure(kernel: peers.Notebook, name: str) -> tuple[float, float] | str:
    """Return a call's seconds and peak megabytes, or the error with which it was refused."""
    try:
        if name == "load":
            kernel.run("Path('fit.nc').exists() or pickle.loads(fresh).save('fit.nc');")
        kernel.run(BEFORE)
        seconds = kernel.run(f"result = {CALLS[name]}")
    except RuntimeError as error:
        return str(error).splitlines()[0]
    kernel.run(PEAK)
    return seconds, max(0, float(kernel.printed) / 1e6)


def line(
    fit_seconds: float, ours: tuple[float, float] | str, *older: tuple[float, float] | str
) -> str:
    if isinstance(ours, str):
        return f"refused: {ours}"
    text = f"{ours[0]:6.2f} s, {ours[0] / fit_seconds:5.2f}x the fit, {ours[1]:5.0f} MB"
    for old in older:
        if isinstance(old, str):
            return f"{text}; older refused: {old}"
        text += f"; older {old[0]:6.2f} s, {old[1]:5.0f} MB; {old[0] / ours[0]:.1f}x faster"
    return text


def main(arguments: Sequence[str] = ()) -> None:
    def listed(text: str) -> list[str]:
        return text.split(",")

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=listed, default="300,20000,100000")
    parser.add_argument("--cases", type=listed, default="formula,program", help=", ".join(CASES))
    parser.add_argument("--calls", type=listed, default="*")
    parser.add_argument("--old", type=Path)
    parser.add_argument("--list", action="store_true")
    asked = parser.parse_args(arguments)
    names = [name for name in CALLS if any(fnmatchcase(name, wanted) for wanted in asked.calls)]
    if not names or set(asked.cases) - CASES.keys():
        parser.error(f"the cases are {', '.join(CASES)}, and the calls are {', '.join(CALLS)}")
    if asked.old and not (asked.old / "src/stanmagic").is_dir():
        parser.error(f"{asked.old} has no src/stanmagic")
    if asked.list:
        return print(*names, sep="\n")
    environments = [os.environ, *([environment_of(asked.old)] if asked.old else [])]
    for case, count in ((case, int(count)) for case in asked.cases for count in asked.rows):
        with ExitStack() as stack:
            kernels = [stack.enter_context(peers.notebook(sys.executable, e)) for e in environments]
            fits = []
            for kernel in kernels:
                kernel.run(SETUP, "df = simulate(100)", *CASES[case], f"df = simulate({count})")
                fits.append(kernel.run(CASES[case][-1]))
                kernel.run("fresh = cloudpickle.dumps(fit)")
            older = "".join(f"; older {seconds:.2f} s" for seconds in fits[1:])
            print(f"{case}, {count:,} rows: the fit takes {fits[0]:.2f} s{older}", flush=True)
            for name in names:
                results = [measure(kernel, name) for kernel in kernels]
                print(f"  {name:26}{line(fits[0], *results)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
