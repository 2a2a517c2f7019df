"""What each variable is for: an outcome, its replicate, a log-likelihood, or a parameter."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from stanmagic.analysis import flow, graph_of, outcomes
from stanmagic.errors import StanError, did_you_mean
from stanmagic.lang import Program

_REPLICATE = re.compile(r"(.+?)(_rep|_ppc|_pred|_hat|rep)")
_SURELY_REPLICATE = re.compile(r".+_(rep|ppc)|yrep")
_LOG_LIKELIHOOD = re.compile(r"log_?lik")

Pairs = str | Iterable[str] | Mapping[str, str] | None


@dataclass(frozen=True)
class Roles:
    replicates: Mapping[str, str | None]  # Each with the data that it imitates, if known.
    log_likelihood: tuple[str, ...]
    observed: tuple[str, ...]

    def group(self, name: str) -> str:
        if name in self.replicates:
            return "posterior_predictive"
        return "log_likelihood" if name in self.log_likelihood else "posterior"


def group_by_name(name: str) -> str:
    """For draws that come without their program."""
    if _LOG_LIKELIHOOD.match(name):
        return "log_likelihood"
    return "posterior_predictive" if _SURELY_REPLICATE.fullmatch(name) else "posterior"


def find_roles(
    program: Program, posterior_predictive: Pairs = None, log_likelihood: Pairs = None
) -> Roles:
    data = [found.name for found in program.declared("data")]
    derived = [
        found.name
        for block in ("transformed parameters", "generated quantities")
        for found in program.declared(block)
    ]
    if posterior_predictive is None:
        replicates = _replicates(program, data)
    else:
        chosen = _named(posterior_predictive, derived, "posterior_predictive")
        replicates = {name: _stem(name, data) for name in chosen}
        if isinstance(posterior_predictive, Mapping):
            _named(posterior_predictive.values(), data, "posterior_predictive")
            replicates |= posterior_predictive
    if log_likelihood is None:
        likelihoods = [name for name in derived if _LOG_LIKELIHOOD.match(name)]
    else:
        likelihoods = _named(log_likelihood, derived, "log_likelihood")
    observed = {*replicates.values(), *outcomes.observed(graph_of(program))}
    return Roles(replicates, tuple(likelihoods), tuple(name for name in data if name in observed))


def _replicates(program: Program, data: list[str]) -> dict[str, str | None]:
    declared = [found.name for found in program.declarations]
    found: dict[str, str | None] = {}
    steps = graph_of(program).steps("generated quantities")
    drawn = flow.downstream(flow.drawn(steps), steps)
    for name in (each.name for each in program.declared("generated quantities")):
        if name not in drawn:  # A mean such as y_hat has no noise, and so imitates no data.
            continue
        if stem := _stem(name, data):
            found[name] = stem
        elif _SURELY_REPLICATE.fullmatch(name) and not _stem(name, declared):
            found[name] = None
    # Without data to imitate, what a simulation makes is its whole result.
    keep_all = bool(program.declared("parameters"))
    return {name: stem for name, stem in found.items() if stem or keep_all}


def _stem(name: str, candidates: list[str]) -> str | None:
    match = _REPLICATE.fullmatch(name)
    return match[1] if match and match[1] in candidates else None


def _named(given: str | Iterable[str], allowed: list[str], option: str) -> list[str]:
    names = [given] if isinstance(given, str) else list(given)
    for name in names:
        if name not in allowed:
            raise StanError(
                f"{option} names {name}, which is not one of: {', '.join(allowed)}."
                f"{did_you_mean(name, allowed)}"
            )
    return names
