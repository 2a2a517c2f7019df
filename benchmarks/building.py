"""Time to build a new program: the quick way against the ordinary, and the replay's share."""

import resource
import time
import uuid

import numpy as np

import stanmagic
from stanmagic.regression import model_without_data
from stanmagic.toolchain.compiler import Compilation

PROGRAMS = {
    "regression": """data { int N; vector[N] x, y; } parameters { real a, b; real<lower=0> sigma; }
        model { a ~ normal(1, 2); b ~ normal(0, 1); sigma ~ normal(0, 3);
          y ~ normal(a + b * x, sigma); }""",
    "eight schools": """data { int<lower=0> J; array[J] real y; array[J] real<lower=0> sigma; }
        parameters { vector[J] z; real mu; real<lower=0> tau; }
        transformed parameters { vector[J] theta = z * tau + mu; }
        model { z ~ normal(0, 1); y ~ normal(theta, sigma);
          mu ~ normal(0, 5); tau ~ cauchy(0, 5); }""",
    "radon": """data { int<lower=1> N, J; array[N] int<lower=1, upper=J> county;
          vector[N] upstairs, y; vector[J] u; }
        parameters { real a, b_floor, b_uranium; real<lower=0> tau, sigma; vector[J] z; }
        transformed parameters { vector[J] alpha = a + b_uranium * u + tau * z; }
        model { a ~ normal(0, 5); b_floor ~ normal(0, 5); b_uranium ~ normal(0, 5);
          tau ~ normal(0, 1); sigma ~ normal(0, 1); z ~ std_normal();
          y ~ normal(alpha[county] + b_floor * upstairs, sigma); }""",
    "grouped logistic": model_without_data("y ~ x + (1|g)", "bernoulli").code,
}


def clocks() -> np.ndarray:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.monotonic(), used.ru_utime + used.ru_stime])


def seconds(text: str, quick: bool) -> np.ndarray:
    """On the wall and of CPU. The comment keeps the cache from answering."""
    compilation = Compilation(f"{text}// {uuid.uuid4()}\n", threads=False, quick=quick)
    before = clocks()
    compilation.run().unlink()
    return clocks() - before


def compared(first: np.ndarray, second: np.ndarray) -> str:
    return "; ".join(
        f"{clock} {a:.1f} s over {b:.1f} s = {a / b:.2f}"
        for clock, a, b in zip(("wall", "CPU"), first, second, strict=True)
    )


def main() -> None:
    for quick in (True, False):  # So that both precompiled headers are there.
        seconds("parameters { real a; }", quick)
    for name, code in PROGRAMS.items():
        model = stanmagic.Model(code)
        ordinary = seconds(model.build_text.text, quick=False)
        replayed = seconds(model.build_text.text, quick=True)
        bare = seconds(model.program.lifted.text, quick=True)
        print(f"{name}, ordinary over quick: {compared(ordinary, replayed)}")
        print(f"{name}, with the replay over without: {compared(replayed, bare)}", flush=True)


if __name__ == "__main__":
    main()
