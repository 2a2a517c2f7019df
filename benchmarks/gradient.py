"""Time for a gradient: our build against the stock flags, and each rewrite against none."""

import os
import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import peers
import stanio

import stanmagic

MODELS = {
    "scalar loop": """data { int N; array[N] real y; }
        parameters { real mu; real log_tau; array[N] real z; }
        model { mu ~ normal(0, 10); log_tau ~ normal(2, 1); z ~ normal(0, 1);
          for (n in 1:N) y[n] ~ normal(mu + exp(log_tau) * z[n], 10); }""",
    "varying intercepts": """data { int N; int J; array[N] int g; vector[N] x; vector[N] y; }
        parameters { real a; real b; real<lower=0> tau; real<lower=0> sigma; vector[J] z; }
        transformed parameters { vector[J] alpha = a + tau * z; }
        model { a ~ normal(0, 5); b ~ normal(0, 5); tau ~ normal(0, 1); sigma ~ normal(0, 1);
          z ~ std_normal(); y ~ normal(alpha[g] + b * x, sigma); }""",
    "multivariate normal": """data { vector[60] u; vector[60] v; }
        parameters { vector[2] mu; vector<lower=0>[2] s; corr_matrix[2] R; }
        model { matrix[2, 2] S = quad_form_diag(R, s);
          mu ~ normal(5, 5); s ~ normal(0, 10); R ~ lkj_corr(2);
          for (n in 1:60) [u[n], v[n]]' ~ multi_normal(mu, S); }""",
}
REWRITTEN = """data { int N, J, K; array[N] int g, h, yes, count, trials; vector[N] x, z, y;
      matrix[N, K] X; }
    parameters { real a, b, c; real<lower=0> sigma; vector[J] u, v; vector[K] w; }
    model { sigma ~ exponential(1); u ~ std_normal(); %s }"""
REWRITES = {
    "QR, a mean": "y ~ normal(a, sigma);",
    "QR, a sum of slopes": "y ~ normal(a + b * x + c * z, sigma);",
    "QR, a design matrix": "y ~ normal(a + X * w, sigma);",
    "QR, a loop over lags": """for (n in K + 1:N) { real mu = a;
        for (k in 1:K) mu += w[k] * y[n - k]; y[n] ~ normal(mu, sigma); }""",
    "QR, by group": "y ~ normal(u[g] + v[g] .* x + b * z, sigma);",
    "glm, logistic": "yes ~ bernoulli_logit(a + b * x + c * z);",
    "glm, binomial": "count ~ binomial_logit(trials, a + b * x + c * z);",
    "glm, Poisson by group": "count ~ poisson(exp(u[g] + X * w));",
    "glm, known errors": "y ~ normal(a + b * x + c * z, exp(x));",
    "one call, logistic": "for (n in 1:N) yes[n] ~ bernoulli_logit(u[g[n]] - v[h[n]]);",
    "one call, Poisson": "for (n in 1:N) count[n] ~ poisson_log(u[g[n]] + b * x[n]);",
    "one call, a curve": "for (n in 1:N) y[n] ~ normal(a * exp(b * x[n]), sigma);",
}
# The same 10,000 leapfrog steps for both builds, so their times compare gradients.
FIXED_WORK = (
    "sample num_warmup=0 num_samples=50 thin=50 adapt engaged=0 algorithm=hmc engine=static "
    "int_time=0.02 stepsize=0.0001 random seed=1 data file=data.json"
)


def seconds(executable: Path, folder: Path, *options: str) -> float:
    command = [executable, *FIXED_WORK.split(), *options]
    said = subprocess.check_output(command, cwd=folder, text=True)
    return float(re.findall(r"([\d.]+) seconds \(Sampling", said)[0])


def rewrites() -> None:
    """Print, for each kind of rewrite, the time for a gradient with it over that without."""
    rng = np.random.default_rng(1)
    data = {"N": 2000, "J": 50, "K": 5, "X": rng.normal(size=(2000, 5)), "trials": [30] * 2000}
    data |= {name: rng.normal(size=2000) for name in ("x", "z", "y")}
    data |= {name: rng.integers(1, 51, 2000) for name in ("g", "h")}
    data |= {"yes": rng.integers(0, 2, 2000), "count": rng.poisson(3, 2000)}
    for name, statement in REWRITES.items():
        model = stanmagic.Model(REWRITTEN % statement)
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            values = data | model.build_text.hidden_data
            stanio.write_stan_json(os.fspath(folder / "data.json"), values)
            pair = (model.build(), model.as_written().build())
            times = [[seconds(path, folder, "init=0.1") for path in pair] for _ in range(3)]
        ours, written = np.min(times, axis=0) * 100
        print(f"{name}: {ours:.1f} µs, as written {written:.1f} µs; ratio {ours / written:.2f}")


def main() -> None:
    rewrites()
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(2, 900))
    data = {
        "N": 900,
        "J": 85,
        "g": np.arange(900) % 85 + 1,
        "x": x,
        "y": y,
        "u": x[:60],
        "v": y[:60],
    }
    env = peers.environment(precompiled=True)
    for name, code in MODELS.items():
        model = stanmagic.Model(code).as_written()
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            (folder / "stock.stan").write_text(code)
            stanio.write_stan_json(
                os.fspath(folder / "data.json"), data | model.build_text.hidden_data
            )
            make = ["make", "-C", env["CMDSTAN"], folder / "stock"]
            subprocess.run(make, env=env, check=True, capture_output=True)
            pair = (model.build(), folder / "stock")
            ours, stock = np.min(
                [[seconds(each, folder) for each in pair] for _ in range(15)], axis=0
            )
        print(f"{name}: {ours * 100:.1f} µs, stock {stock * 100:.1f} µs; ratio {ours / stock:.2f}")


if __name__ == "__main__":
    main()
