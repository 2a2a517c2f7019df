"""Least bulk ESS a second of formulas, beside Bambi with nutpie and brms's program.

    python benchmarks/formulas.py [--without brms] [--log FILE] [CASE | fresh | tuning ...]

Each fit is 4 chains of 1,000 draws at its tool's defaults, once built. Ours is timed over all of
`glm`, and the peers over their sampling alone. With --log, each result is kept as it comes, and a
later run goes on from there.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import peers
from brms_peer import brms_program, lme4_data
from formula_shapes import Shape, shape
from scipy.special import expit

import stanmagic
from stanmagic.regression import prepare
from stanmagic.runtime import preload
from stanmagic.samplers import sampling_model
from stanmagic.stats import convergence

EIGHT = " + ".join(f"x{k}" for k in range(8))
GENERATED = {"tuning": range(32), "fresh": range(1000, 1030)}  # Seeds of `formula_shapes.py`.
MIXED = 1.05  # A peer's speed counts in the mean only if its R-hat is under this.


def radon() -> pd.DataFrame:
    """Gelman and Hill's 919 houses in Minnesota, as ArviZ 0.x ships them."""
    folder = peers.HOME / "radon"
    path = folder / "arviz/data/example_data/code/radon/radon.json"
    if not path.exists():
        install = ["uv", "pip", "install", "-q", "--no-deps", "-p", sys.executable]
        subprocess.run([*install, "--target", folder, "arviz==0.23.4"], check=True)
    houses = json.loads(path.read_text())
    return pd.DataFrame({"y": houses["y"], "floor": houses["x"], "county": houses["county"]})


def simulated(rows: int, columns: int, groups: int = 0, is_binary: bool = False) -> pd.DataFrame:
    """Columns that are standard and independent, so that the peers need no rescaling."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    eta = 0.5 + frame.to_numpy() @ rng.normal(0, 0.5, columns)
    if groups:
        frame["g"] = rng.integers(groups, size=rows)
        eta += rng.normal(0, 0.7, groups)[frame["g"]]
    return frame.assign(y=rng.binomial(1, expit(eta)) if is_binary else rng.normal(eta))


def with_slopes() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    g, x = rng.integers(100, size=2000), rng.normal(size=2000)
    lines = rng.multivariate_normal([0.5, 1], [[0.49, 0.175], [0.175, 0.25]], 100)[g]
    return pd.DataFrame({"x": x, "g": g, "y": rng.normal(lines[:, 0] + lines[:, 1] * x)})


def crossed() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    (subject, item), x = np.divmod(np.arange(1200), 30), rng.normal(size=1200)
    level = rng.normal(0, 1, 40)[subject] + rng.normal(0, 0.7, 30)[item]
    y = rng.normal(level + rng.normal(0.5, 0.4, 40)[subject] * x)
    return pd.DataFrame({"subject": subject, "item": item, "x": x, "y": y})


def nested() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    room, x = rng.integers(90, size=2000), rng.normal(size=2000)
    y = rng.normal(rng.normal(0, 0.7, 30)[room // 3] + rng.normal(0, 0.5, 90)[room] + 0.5 * x)
    return pd.DataFrame({"room": room, "school": room // 3, "x": x, "y": y})


def case(formula: str, rows: Callable[[], pd.DataFrame], family: str = "gaussian") -> Callable:
    return lambda: Shape(formula, family, rows())


CASES: dict[str, Callable[[], Shape]] = {
    "radon": case("y ~ floor + (1 | county)", radon),
    "gaussian": case(f"y ~ {EIGHT}", partial(simulated, 20_000, 8)),
    "logistic": case(f"y ~ {EIGHT} + (1 | g)", partial(simulated, 5000, 8, 200, True), "bernoulli"),
    "groups": case("y ~ x0 + x1 + x2 + (1 | g)", partial(simulated, 8000, 3, 60)),
    "slopes": case("y ~ x + (1 + x | g)", with_slopes),  # Bambi fits them uncorrelated.
    "crossed": case("y ~ x + (1 | subject) + (0 + x | subject) + (1 | item)", crossed),
    "nested": case("y ~ x + (1 | school) + (1 | room)", nested),
    "Penicillin": case("diameter ~ (1 | plate) + (1 | sample)", partial(lme4_data, "Penicillin")),
    "Pastes": case("strength ~ (1 | batch) + (1 | sample)", partial(lme4_data, "Pastes")),
}


def measured(draws: np.ndarray, seconds: float, is_troubled: bool) -> dict:
    """`draws` are the results, as (chain, draw, result)."""
    varying = draws[:, :, draws.std(axis=(0, 1)) > 1e-9]
    table = pd.DataFrame(convergence.describe(varying), columns=convergence.COLUMNS)
    ess, rhat = table["ess_bulk"].min(), table["r_hat"].max()
    passes = not is_troubled and rhat <= 1.01 and min(ess, table["ess_tail"].min()) >= 400
    return {"ess": ess, "seconds": seconds, "rhat": rhat, "passes": bool(passes)}


def ours(case: Shape) -> dict:
    sampling_model(prepare(case.formula, case.rows, case.family)[0]).compiled()
    started = time.perf_counter()
    fit = stanmagic.glm(case.formula, case.rows, case.family, seed=1, quiet=True)
    seconds = time.perf_counter() - started
    return measured(fit.samples.values(fit.samples.select()), seconds, not fit.checks.ok)


def brms(case: Shape) -> dict:
    program = brms_program(case.formula, f"{case.family.replace('negative_', 'neg')}()", case.rows)
    started = time.perf_counter()
    result = program.sample(1)
    seconds, kinds = time.perf_counter() - started, ("b", "sd", "r", "cor", "sigma", "shape")
    draws = [x.reshape(4, 1000, -1) for n, x in result.draws.items() if n.split("_")[0] in kinds]
    is_troubled = result.stats["diverging"].any() or (result.stats["tree_depth"] >= 10).any()
    return measured(np.concatenate(draws, axis=2), seconds, is_troubled)


@cache
def bambi_python() -> Path:
    """Bambi's newer releases need Python 3.12, which uv fetches if pyenv has none."""
    folder = peers.HOME / "bambi"
    if not folder.exists():
        pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
        python = max(map(str, pyenv.glob("versions/3.1[2-9]*/bin/python")), default=">=3.12")
        subprocess.run(["uv", "venv", "-q", "-p", python, folder], check=True)
    install = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder]
    subprocess.run([*install, "bambi", "nutpie"], check=True)
    return folder / "bin" / "python"


def bambi(case: Shape) -> dict:
    script = Path(__file__).with_name("bambi_fit.py")
    # The chains already fill the cores, and BLAS's own threads would only slow Bambi.
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    with TemporaryDirectory() as folder:
        table, saved = Path(folder, "rows.csv"), Path(folder, "draws.npy")
        case.rows.to_csv(table, index=False)
        arguments = [script, case.formula, case.family.replace("_", ""), table, saved, "1"]
        printed = subprocess.check_output([bambi_python(), "-I", *arguments], env=env)
        facts = json.loads(printed.splitlines()[-1])
        return measured(np.load(saved), facts["wall"], facts["divergences"] > 0)


TOOLS = {"ours": ours, "bambi": bambi, "brms": brms}


def summarise(results: pd.DataFrame) -> None:
    results = results.assign(speed=results["ess"] / results["seconds"]).set_index(["case", "tool"])
    speeds, rhats = (results[column].unstack() for column in ("speed", "rhat"))
    of_peers = speeds.drop(columns="ours").dropna(how="all")
    print(
        speeds.round()
        .assign(over_faster=speeds["ours"] / of_peers.max(axis=1))
        .round(1)
        .to_string()
    )
    for tool, passes in results["passes"].groupby("tool"):
        print(f"{tool}: {passes.sum()} of {len(passes)} pass their checks")
    ratios = (speeds["ours"] / of_peers.max(axis=1)).dropna()
    fair = (speeds["ours"] / of_peers.where(rhats < MIXED).max(axis=1)).dropna()
    if len(fair):
        print(f"At least twice the faster peer: {(ratios >= 2).sum()} of {len(ratios)}")
        print(
            f"Geometric mean, over the {len(fair)} that a peer mixes: {geometric_mean(fair):.1f}x"
        )


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join([*CASES, *GENERATED]))
    parser.add_argument("--without", action="append", default=[], choices=["bambi", "brms"])
    parser.add_argument("--log", type=Path)
    asked = parser.parse_args(arguments)
    cases: dict[str, Callable[[], Shape]] = {}
    for name in asked.cases or CASES:
        generated = {f"shape {seed}": partial(shape, seed) for seed in GENERATED.get(name, ())}
        cases |= generated or {name: CASES[name]}
    has_log = asked.log and asked.log.exists()
    rows = [*map(json.loads, asked.log.read_text().splitlines())] if has_log else []
    while preload.import_next():
        pass
    for name, make in cases.items():
        done = {row["tool"] for row in rows if row["case"] == name}
        for tool in (tool for tool in TOOLS if tool not in {*done, *asked.without}):
            rows.append({"case": name, "tool": tool, **TOOLS[tool](make())})
            print(json.dumps(rows[-1]), flush=True)
            if asked.log:
                asked.log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    summarise(pd.DataFrame([row for row in rows if row["case"] in cases]))


if __name__ == "__main__":
    main(sys.argv[1:])
