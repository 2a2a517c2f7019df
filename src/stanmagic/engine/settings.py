"""How to run a program: the run options of `options.py`, with their defaults filled in."""

import math
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any

from stanmagic import options
from stanmagic.errors import StanError

METHODS = {
    "nuts": "NUTS",
    "hmc": "fixed-length HMC",
    "advi": "ADVI",
    "pathfinder": "Pathfinder",
    "laplace": "Laplace approximation",
    "optimize": "optimisation",
}
SIMULATE = "simulate"  # Not a choice: it is what a program with no parameters gets.


@dataclass(frozen=True)
class Settings:
    """The options of one run. Saved fits and checkpoints hold the fields by name."""

    seed: int
    method: str = "nuts"
    preset: str | None = None
    chains: int = 4
    iter_warmup: int = 1000
    iter_sampling: int = 1000
    thin: int = 1
    adapt_delta: float = 0.8
    max_treedepth: int = 10
    metric: str = "auto"
    step_size: float | None = None
    inits: Any = None  # A radius, "pathfinder", or a dict of starting values for each chain.
    threads_per_chain: int = 1
    parallel_chains: int | None = None
    # Stan's own 2 pi brings a well-tuned trajectory back to where it began.
    int_time: float = 1.5
    algorithm: str = "meanfield"
    draws: int = 4000
    iter: int | None = None
    jacobian: bool = False

    @property
    def has_chains(self) -> bool:
        """Whether the method is a sampler, and not an approximation or an optimiser."""
        return self.method in ("nuts", "hmc", SIMULATE)

    @property
    def stans_metric(self) -> str:
        """The metric as Stan names it. Where its own warmup is needed, `auto` is diagonal."""
        return "diag_e" if self.metric == "auto" else self.metric.removesuffix("_e") + "_e"

    @property
    def n_runs(self) -> int:
        """The number of chains in the result, which is one for a method that has none."""
        return self.chains if self.has_chains else 1

    @property
    def draws_per_run(self) -> int:
        if self.has_chains:
            return math.ceil(self.iter_sampling / self.thin)
        return 1 if self.method == "optimize" else self.draws


_INTEGER_FIELDS = [field.name for field in fields(Settings) if field.type in (int, int | None)]


def given_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the run options among `values`, in the order in which advice writes them."""
    chosen = options.given_options(options.RUN, values)
    return {field.name: chosen[field.name] for field in fields(Settings) if field.name in chosen}


def make_settings(values: Mapping[str, Any]) -> Settings:
    """Check the options and fill in the rest, from the preset and then from the defaults."""
    chosen = {name: value for name, value in values.items() if value is not None}
    options.require_valid(options.RUN, chosen)
    if problems := list(_options_of_other_methods(chosen)):
        raise StanError("\n".join(problems))
    for name, value in chosen.items():
        if name in _INTEGER_FIELDS:  # It may have been typed as 1e4.
            chosen[name] = int(value.item() if hasattr(value, "item") else value)
        elif name != "inits" and hasattr(value, "item"):  # JSON cannot hold NumPy's numbers.
            chosen[name] = value.item()
    preset = options.PRESETS.get(chosen.get("preset", ""), {})
    all_options: dict[str, Any] = {"seed": secrets.randbelow(1_000_000), **preset, **chosen}
    return Settings(**all_options)


def _options_of_other_methods(chosen: Mapping[str, Any]) -> Iterator[str]:
    """Yield a complaint for each option that the chosen method does not take."""
    method = chosen.get("method", "nuts")
    for name, option in options.RUN.items():
        methods = option.only_for
        if methods and chosen.get(name) and method not in methods:
            is_length = name in ("draws", "iter") and method in ("nuts", "hmc")
            hint = " For the draws in each chain, use iter_sampling." if is_length else ""
            yield f"{name} is an option of {', '.join(methods)}, and the method is {method}.{hint}"
