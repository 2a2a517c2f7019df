"""From running a program that is in no cache to a checked fit, beside an older checkout (Linux).

    python benchmarks/new_program.py [--rounds 3] [--old PATH_TO_A_CHECKOUT] [CASE ...]

Each side has a real kernel, whose first fit builds the header and is not timed. The older checkout
borrows our toolchain, and our widgets' bundles if it has none, and has a cache of its own.
"""

import argparse
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import edit_loop
import formulas
import peers

import stanmagic
from stanmagic.toolchain import install

RADON = """%%stan m
data {{ int<lower=1> N, J; array[N] int<lower=1, upper=J> county; vector[N] upstairs, y; }}
parameters {{ real a, b; real<lower=0> tau, sigma; vector[J] {name}; }}
transformed parameters {{ vector[J] alpha = a + tau * {name}; }}
model {{
  a ~ normal(0, 5); b ~ normal(0, 5); tau ~ normal(0, 1); sigma ~ normal(0, 1);
  {name} ~ std_normal();
  y ~ normal(alpha[county] + b * upstairs, sigma);
}}"""
# The cells for a name that no cache has seen.
CASES: dict[str, Callable[[str], list[str]]] = {
    "schools": lambda name: [edit_loop.cell(name, 10), edit_loop.OUR_FIT],
    "radon": lambda name: [RADON.format(name=name), "fit = %stan_sample m radon --seed 1"],
    "logistic": lambda name: [
        f"rows['{name}'] = rows['g']",
        f"fit = %stan_glm y ~ x0 + x1 + (1 | {name}) --data rows --family bernoulli --seed 1",
    ],
}


def setup() -> list[str]:
    houses = formulas.radon()
    radon = {
        "N": len(houses),
        "J": houses["county"].nunique(),
        "county": (houses["county"] + 1).tolist(),
        "upstairs": houses["floor"].tolist(),
        "y": houses["y"].tolist(),
    }
    rows = formulas.simulated(1000, 2, 40, is_binary=True).to_dict("list")
    return [
        f"%load_ext stanmagic\n{edit_loop.DATA}\nradon = {radon}",
        f"import pandas as pd\nrows = pd.DataFrame({rows})",
    ]


def environment_of(checkout: Path) -> dict[str, str]:
    source = checkout.resolve() / "src"
    if not (bundles := source / "stanmagic/widgets/bundles").exists():
        shutil.copytree(Path(stanmagic.__file__).parent / "reports/bundles", bundles)
    home, prefix = peers.HOME / "older-home", install.install()
    home.mkdir(parents=True, exist_ok=True)
    (home / prefix.name).unlink(missing_ok=True)
    (home / prefix.name).symlink_to(prefix)
    own = {"PYTHONPATH": str(source), "STANMAGIC_HOME": str(home), "STANMAGIC_AUTO_INSTALL": "0"}
    return os.environ | own


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--old", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args(arguments)
    if unknown := set(asked.cases) - CASES.keys():
        parser.error(f"there is no {', '.join(sorted(unknown))}")
    if asked.old and not (asked.old / "src/stanmagic").is_dir():
        parser.error(f"{asked.old} has no src/stanmagic")
    environments = [os.environ, *([environment_of(asked.old)] if asked.old else [])]
    with ExitStack() as stack:
        kernels = [stack.enter_context(peers.notebook(sys.executable, e)) for e in environments]
        for kernel in kernels:
            kernel.run(*setup(), *CASES["schools"](f"z_{secrets.token_hex(4)}"))
            kernel.run("import stanmagic\nprint(stanmagic.__path__[0])")
            print(f"Running {kernel.printed.strip()}", flush=True)
        for case in asked.cases or CASES:
            names = [f"z_{secrets.token_hex(4)}" for _ in range(asked.rounds)]
            rounds = [[kernel.run(*CASES[case](name)) for kernel in kernels] for name in names]
            ours, *older = map(median, zip(*rounds, strict=True))
            beside = "".join(f"; older {each:.1f} s; {each / ours:.1f}x faster" for each in older)
            print(f"{case}: {ours:.1f} s{beside}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
