"""Whether five programs are calibrated under the default warmup and rewrites.

python benchmarks/calibrated_warmup.py [TRIALS]
"""

import sys

import numpy as np

import stanmagic

ROWS = 40
PROGRAM = """data { int N, J; vector[N] x; array[N] int<lower=1, upper=J> g; %s y; }
parameters { real a, b; %s }
model { a ~ normal(0, 1); b ~ normal(0, 0.5); %s }"""
SCALE, SCALE_PRIOR = "real<lower=0> sigma;", "sigma ~ lognormal(0, 0.4);"
# Each gives the outcome's type, any more parameters, and the rest of the model block.
CASES = {
    "normal": ("vector[N]", SCALE, f"{SCALE_PRIOR} y ~ normal(a + b * (x + 50), sigma);"),
    "Student t": ("vector[N]", SCALE, f"{SCALE_PRIOR} y ~ student_t(4, a + b * x, sigma);"),
    "logistic": ("array[N] int<lower=0, upper=1>", "", "y ~ bernoulli_logit(a + b * x);"),
    "Poisson": ("array[N] int<lower=0>", "", "for (n in 1:N) y[n] ~ poisson_log(a + b * x[n]);"),
    "hierarchical": (
        "vector[N]",
        f"{SCALE} real<lower=0> tau; vector[J] u;",
        f"""{SCALE_PRIOR} tau ~ lognormal(0, 0.3); u ~ normal(a, tau);
        y ~ normal(u[g] + b * x, sigma);""",
    ),
}


def main(trials: str = "200") -> None:
    data = {"x": np.random.default_rng(1).normal(size=ROWS), "g": np.arange(ROWS) % 5 + 1}
    for name, parts in CASES.items():
        model = stanmagic.Model(PROGRAM % parts)
        result = stanmagic.sbc(model, data=data, n_sims=int(trials), chains=2, seed=1, quiet=True)
        print(f"{name}: {result.verdict}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
