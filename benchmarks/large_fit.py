"""4,000 draws of up to 20,000 columns: from the sampler's end to the checklist."""

import os
import sys

import peers

MODEL = """%%stan m
data { int N; int J; array[N] int<lower=1, upper=J> g; vector[N] x; vector[N] y; }
parameters { real a; real b; real<lower=0> tau; real<lower=0> sigma; vector[J] alpha; }
model {
  a ~ normal(0, 5); b ~ normal(0, 5); tau ~ normal(0, 1); sigma ~ normal(0, 1);
  alpha ~ normal(a, tau);
  y ~ normal(alpha[g] + b * x, sigma);
}
generated quantities {
  array[N] real y_rep = normal_rng(alpha[g] + b * x, sigma);
  vector[N] log_lik;
  for (n in 1:N) log_lik[n] = normal_lpdf(y[n] | alpha[g[n]] + b * x[n], sigma);
}"""
DATA = """import numpy as np, os, psutil, time
from pathlib import Path
def simulate(n):
    rng = np.random.default_rng(1)
    g, x = np.arange(n) % 85 + 1, rng.normal(size=n)
    return dict(N=n, J=85, g=g, x=x, y=rng.normal(size=86)[g] + x + rng.normal(size=n))"""
# For both, the chains end with their last write to a CSV file.
OUR_SETUP = """%load_ext stanmagic
from stanmagic.engine.stan_csv import Reader
def timed_finish(reader, finish=Reader.finish):
    global ended
    ended = max(map(os.path.getmtime, reader._paths))
    return finish(reader)
Reader.finish = timed_finish"""
OURS = "fit = m.sample(simulate({rows}), seed=1)\nfit._repr_html_()"
PEER = """fit = m.sample(simulate({rows}), seed=1, show_progress=False, parallel_chains=4)
ended = max(map(os.path.getmtime, fit.runset.csv_files))
az.summary(az.from_cmdstanpy(fit, posterior_predictive="y_rep", log_likelihood="log_lik"))"""
# getrusage would report the peak of the process that started the kernel, if that was higher.
BEFORE = """Path("/proc/self/clear_refs").write_text("5")
before = psutil.Process().memory_info().rss"""
AFTER = """peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(time.time() - ended, int(peak) * 1024 - before)"""


def measure(ours: bool, rows: int) -> tuple[float, float, float]:
    """Seconds since the chains' end and in all, and peak bytes beyond what a small fit left."""
    python = sys.executable if ours else peers.python()
    env = os.environ if ours else peers.environment(precompiled=True)
    setup = OUR_SETUP if ours else "%load_ext cmdstanjupyter\nimport arviz as az"
    fit = OURS if ours else PEER
    with peers.notebook(python, env) as notebook:
        notebook.run(setup, DATA, MODEL, fit.format(rows=85), BEFORE)
        in_all = notebook.run(f"{fit.format(rows=rows)}\n{AFTER}")
        seconds, peak = map(float, notebook.printed.split()[-2:])
    return seconds, in_all, peak


def main() -> None:
    for columns in (2_000, 20_000):
        rows, arrays = (columns - 96) // 2, 4000 * columns * 8
        seconds, in_all, peak = measure(True, rows)
        their_seconds, their_all, their_peak = measure(False, rows)
        print(
            f"{columns:,} columns: {seconds:.2f} s, peer {their_seconds:.1f} s; "
            f"{their_seconds / seconds:.1f}x faster. With sampling {in_all:.1f} s, peer "
            f"{their_all:.1f} s. Peak memory {peak / arrays:.2f}x the arrays, "
            f"peer {their_peak / arrays:.2f}x"
        )


if __name__ == "__main__":
    main()
