"""What a calibration trial costs, how trials scale with workers, and the driver's memory."""

import json
import multiprocessing
import resource
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import peers
import psutil

import stanmagic
from stanmagic.toolchain import discovery

# Shares in rising order: the softmax of zero and some rising positive numbers.
MODEL = """
data {
  int<lower=2> K;
  vector<lower=0>[K] weight;
  array[K] int<lower=0> counts;
}
parameters {
  positive_ordered[K - 1] log_ratio;
}
transformed parameters {
  simplex[K] share = softmax(append_row(0, log_ratio));
}
model {
  target += sum(log(share));
  share ~ dirichlet(weight);
  counts ~ multinomial(share);
}
"""
GENERATOR = """
data {
  int<lower=2> K;
  vector<lower=0>[K] weight;
}
generated quantities {
  vector[K] share = sort_asc(dirichlet_rng(weight));
  array[K] int counts = multinomial_rng(share, 10);
}
"""
FIXED = {"K": 4, "weight": [3.0] * 4}
QUANTITIES = {
    "log_prior": lambda v: 2 * np.log(v["share"]).sum(),
    "log_lik": lambda v: np.dot(v["counts"], np.log(v["share"])),
}
BEBI103 = f"""
import sys
import bebi103, cmdstanpy
cmdstanpy.CmdStanModel(stan_file="model.stan")
table = bebi103.stan.sbc(
    "generator.stan", "model.stan", {FIXED}, {FIXED}, ["counts"], ["share"], dict(counts=int),
    sampling_kwargs=dict(chains=2), N=int(sys.argv[1]), df_package="pandas", overwrite=True,
)
assert table["rank_statistic"].notna().sum() == 4 * int(sys.argv[1]), table["error"]
"""
ROUNDS, BLOCK = 6, 25
ONE_DRAW = ("num_warmup=0", "num_samples=1", "adapt", "engaged=0", "algorithm=fixed_param")


def generate(rng: np.random.Generator) -> dict:
    share = np.sort(rng.dirichlet(FIXED["weight"]))
    return {"share": share, "counts": rng.multinomial(10, share)}


def cpu(work: Callable[[], object]) -> float:
    """Of this process, and of the children that it has waited for."""

    def used() -> float:
        whose = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        return sum(sum(resource.getrusage(each)[:2]) for each in whose)

    before = used()
    work()
    return used() - before


def bare(model: stanmagic.Model, seed: int, chains: int, *arguments: str) -> float:
    """The CPU of CmdStan's processes alone, on BLOCK data sets."""
    executable, env = model.build(), discovery.require().env
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    rng = np.random.default_rng(seed)
    with TemporaryDirectory() as folder:
        for _ in range(BLOCK):
            data = {**FIXED, **model.build_text.hidden_data, **generate(rng)}
            Path(folder, "data.json").write_text(json.dumps(data, default=np.ndarray.tolist))
            for _ in range(chains):
                command = [executable, "sample", *arguments, "data", "file=data.json"]
                subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def trial_costs() -> dict[str, float]:
    """Seconds of CPU a trial. The ways take turns, so that a busy spell falls on all alike."""
    model, prior = stanmagic.Model(MODEL), stanmagic.Model(GENERATOR)
    run = partial(stanmagic.sbc, model, chains=2, workers=1, quiet=True)
    ways = {
        "Python generator": partial(run, generate, FIXED),
        "with two quantities": partial(run, generate, FIXED, quantities=QUANTITIES),
        "Stan generator": partial(run, prior, FIXED),
    }
    run(prior, FIXED, n_sims=1)
    totals = dict.fromkeys(["bare CmdStan", "bare, Stan generator", *ways], 0.0)
    for seed in range(ROUNDS):
        fits = bare(model, seed, 2)
        totals["bare CmdStan"] += fits
        totals["bare, Stan generator"] += fits + bare(prior, seed, 1, *ONE_DRAW)
        for name, way in ways.items():
            totals[name] += cpu(partial(way, n_sims=BLOCK, seed=seed))
    return {name: total / (ROUNDS * BLOCK) for name, total in totals.items()}


def bebi103_cost() -> float:
    """The difference between a long run and a short one, which leaves out its start."""
    folder = peers.HOME / "calibration"
    folder.mkdir(exist_ok=True)
    for path, text in {folder / "model.stan": MODEL, folder / "generator.stan": GENERATOR}.items():
        if not path.exists() or path.read_text() != text:
            path.write_text(text)
    python, env = peers.python(), peers.environment(precompiled=True)

    def run(n: int) -> None:
        command = [python, "-c", BEBI103, str(n)]
        ended = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        if ended.returncode:
            raise RuntimeError(ended.stderr)

    run(1)
    short, long = (cpu(partial(run, n)) for n in (1, 101))
    return (long - short) / 100


def scaling() -> list[str]:
    """Run in a fresh process, whose memory holds nothing else."""
    run = partial(stanmagic.sbc, stanmagic.Model(MODEL), generate, FIXED, chains=2, quiet=True)
    run(n_sims=2, workers=1)
    lines, rates = [], []
    for workers, n_sims in [(1, 200), (2, 200), (1, 1000), (2, 1000), (2, 2000)]:
        started = time.perf_counter()
        result = run(n_sims=n_sims, workers=workers, seed=1)
        rates.append(result.n_ranked / (time.perf_counter() - started))
        lines.append(
            f"{n_sims:,} trials, {workers} worker(s): {rates[-1]:.1f} a second with start-up, "
            f"driver {psutil.Process().memory_info().rss >> 20} MiB"
        )
    gains = f"{rates[1] / rates[0]:.2f}x at 200 trials, {rates[3] / rates[2]:.2f}x at 1,000"
    return [*lines, f"Two workers against one: {gains}"]


def print_costs() -> None:
    costs = trial_costs() | {"bebi103 (Stan generator)": bebi103_cost()}
    for name, seconds in costs.items():
        ratio = (
            seconds / costs["bare, Stan generator" if "Stan generator" in name else "bare CmdStan"]
        )
        print(f"{name}: {1000 * seconds:.0f} ms of CPU a trial ({ratio:.2f}x)", flush=True)


def main() -> None:
    print_costs()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        print(*fresh.submit(scaling).result(), sep="\n")


if __name__ == "__main__":
    main()
