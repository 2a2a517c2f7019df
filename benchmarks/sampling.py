"""Effective draws a second on posteriordb, over stock CmdStan's on the program as written.

    python benchmarks/sampling.py PATH_TO_A_CHECKOUT [--set ten] [--seeds 1 2 3] [--log FILE]

Both take 4 chains of 1,000 draws, and the figure is the parameters' least bulk ESS by ArviZ. Ours
is timed over all of `sample`. Stock is timed over its processes and the reading of their files.
With --log, each result is kept as it comes, and a later run goes on from there.
"""

import argparse
import json
import time
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import stanmagic
from stanmagic.engine import Settings
from stanmagic.runtime import preload
from stanmagic.runtime.cancellation import Cancelled, CancelToken

TEN = [
    "kidiq-kidscore_interaction",
    "earnings-logearn_height_male",
    "nes2000-nes",
    "arK-arK",
    "garch-garch11",
    "radon_mn-radon_variable_intercept_slope_noncentered",
    "irt_2pl-irt_2pl",
    "seeds_data-seeds_model",
    "hmm_example-hmm_example",
    "low_dim_gauss_mix-low_dim_gauss_mix",
]
PATIENCE = 60  # Seconds. A posterior is left out if stock takes longer with the first seed.
# It is given up sooner if, after so many seconds, it has done less than this share of its work.
HOPELESS = {4: 0.005, 8: 0.03, 16: 0.12, 32: 0.4}
DIFFERS = 4.5  # Monte Carlo errors. Thousands of numbers are compared with the references.


def read_zipped(path: Path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(archive.namelist()[0]))


def posteriors(root: Path) -> pd.DataFrame:
    """Return each posterior with its half. Only the ten and the rest of theirs were tuned on."""
    paths = sorted((root / "posteriors").glob("*.json"))
    table = pd.DataFrame([json.loads(path.read_text()) for path in paths], [p.stem for p in paths])
    programs, tuned = set(table["model_name"]), set(table.loc[TEN, "model_name"])
    others = sorted(programs - tuned, key=lambda name: zlib.crc32(name.encode()))
    tuned |= set(others[: len(programs) // 2 - len(tuned)])
    table["half"] = np.where(table["model_name"].isin(tuned), "tuning", "held-out")
    return table[[(root / f"data/data/{name}.json.zip").exists() for name in table["data_name"]]]


def run_stock(model: stanmagic.Model, data: dict, seed: int, may_give_up: bool):
    compiled, values = model.as_written().compiled(), model.bind(data).values
    began = time.perf_counter()
    run, looks = compiled.start(values, Settings(seed, metric="diag_e")), HOPELESS | {PATIENCE: 1}
    for seconds, share in looks.items() if may_give_up else ():
        while not run.done and time.perf_counter() - began < seconds:
            time.sleep(0.002)
        if not run.done and np.mean([task.fraction or 0 for task in run.progress()]) < share:
            run.cancel()
    result = run.wait()
    return time.perf_counter() - began, result.draws, result.stats, "stock"


def run_ours(model: stanmagic.Model, data: dict, seed: int, _may_give_up: bool):
    model.build()
    began = time.perf_counter()
    with CancelToken(timeout=4 * PATIENCE).applied():
        fit = model.sample(data, seed=seed, quiet=True)
    seconds, warmup = time.perf_counter() - began, fit.run.warmup
    draws = {name: array.values for name, array in fit.samples.variables.items()}
    stats = {name: array.values for name, array in fit.samples.group("sample_stats").items()}
    return seconds, draws, stats, f"{warmup.form if warmup.is_ours else 'Stan'}/{warmup.iterations}"


def measure(run, model: stanmagic.Model, data: dict, seed: int, may_give_up: bool, reference):
    try:
        seconds, draws, stats, how = run(model, data, seed, may_give_up)
    except (Cancelled, stanmagic.StanError) as error:
        return {"error": str(error).partition("\n")[0] or "too slow"}
    names = [each.name for each in model.program.declared("parameters") if each.name in draws]
    x = np.concatenate([draws[name].reshape(4, 1000, -1) for name in names], 2).transpose(2, 0, 1)
    x = x[x.std(axis=(1, 2)) > 0]
    ess, rhat = array_stats.ess(x).min(), array_stats.rhat(x).max()
    saturates = (stats["tree_depth"] >= 10).any()
    passes = not (stats["diverging"].any() or saturates) and ess >= 400 and rhat <= 1.01
    row = {"seconds": seconds, "ess": float(ess), "passes": bool(passes), "how": how}
    return row | {"gap": gap(draws, reference) if reference else None}


def gap(draws: dict, reference: list[dict]) -> float:
    """Return the largest difference in a mean, sd, or 5% or 95% quantile, in Monte Carlo errors."""
    gaps = []
    for element in reference[0]:
        name, _, index = element.removesuffix("]").partition("[")
        ours = draws[name][(..., *(int(at) - 1 for at in index.split(",") if at))]
        theirs = np.array([chain[element] for chain in reference])
        for statistic, options in [
            (np.mean, {"method": "mean"}),
            (np.std, {"method": "sd"}),
            (lambda x: np.quantile(x, 0.05), {"method": "quantile", "prob": 0.05}),
            (lambda x: np.quantile(x, 0.95), {"method": "quantile", "prob": 0.95}),
        ]:
            error = np.hypot(*(array_stats.mcse(x, **options) for x in (ours, theirs)))
            gaps.append(abs(statistic(ours) - statistic(theirs)) / error)
    return float(np.nanmax(gaps))


def compare(root: Path, posterior: pd.Series, seed: int, may_give_up: bool) -> dict:
    row = {"posterior": posterior.name, "half": posterior["half"], "seed": seed}
    data = read_zipped(root / f"data/data/{posterior['data_name']}.json.zip")
    path = root / f"reference_posteriors/draws/draws/{posterior.name}.json.zip"
    reference = read_zipped(path) if path.exists() else None
    model = stanmagic.Model.from_file(root / f"models/stan/{posterior['model_name']}.stan")
    row["stock"] = measure(run_stock, model, data, seed, may_give_up, reference)
    if "error" not in row["stock"]:
        row["ours"] = measure(run_ours, model, data, seed, may_give_up, reference)
    return row


def summarise(rows: list[dict]) -> None:
    table = pd.json_normalize([row for row in rows if "ours" in row]).set_index("posterior")
    speeds = {side: table[f"{side}.ess"] / table[f"{side}.seconds"] for side in ("ours", "stock")}
    logs = np.log(speeds["ours"] / speeds["stock"]).groupby("posterior")
    ratios, halves = np.exp(logs.mean()), table["half"].groupby("posterior").first()
    print(ratios.reindex(TEN).dropna().round(1).to_string())
    parts = {"ten": ratios.index.isin(TEN), **{h: halves == h for h in halves.unique()}}
    for title, chosen in {**parts, "all": slice(None)}.items():
        some = ratios[chosen]
        mean, low = np.exp(np.log(some).mean()), some[some < 0.7].round(2).to_dict()
        print(
            f"{title}: {len(some)} posteriors, {mean:.1f}x in the geometric mean; under 0.7: {low}"
        )
    print(f"Posteriors by their number of seeds: {logs.size().value_counts().to_dict()}")
    print(f"Of {len(table)} fits, ours ends in an error in {table['ours.seconds'].isna().sum()}.")
    for side in speeds:
        gaps = table[f"{side}.gap"].dropna()
        print(
            f"{side}: {table[f'{side}.passes'].eq(False).sum()} fail a check. Of {len(gaps)} "
            f"with a reference, these differ from it: {gaps[gaps > DIFFERS].round(1).to_dict()}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--set", default="all", choices=["ten", "tuning", "held-out", "all"])
    parser.add_argument("--seeds", type=int, nargs="*", default=[1, 2, 3])
    parser.add_argument("--log", type=Path)
    options = parser.parse_args()
    root, log = options.checkout / "posterior_database", options.log
    table = posteriors(root)
    table = table.loc[TEN] if options.set == "ten" else table
    table = table[table["half"] == options.set] if options.set in set(table["half"]) else table
    rows = [*map(json.loads, log.read_text().splitlines())] if log and log.exists() else []
    while preload.import_next():
        pass
    for seed in options.seeds:
        first = {row["posterior"]: row["stock"].get("seconds") for row in reversed(rows)}
        done = {row["posterior"] for row in rows if row["seed"] == seed}
        # The quick ones come first, so that a run that is cut short has as many as it can.
        for name in sorted(table.index.difference(done), key=lambda name: first.get(name) or 0):
            if first.get(name, 0) is None:
                continue
            rows.append(compare(root, table.loc[name], seed, may_give_up=name not in first))
            print(json.dumps(rows[-1]), flush=True)
            if log:
                log.write_text("".join(json.dumps(row) + "\n" for row in rows))
    summarise(rows)


if __name__ == "__main__":
    main()
