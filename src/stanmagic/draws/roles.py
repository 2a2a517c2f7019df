"""Finds what each variable is for: an outcome, its replicate, a log-likelihood or a parameter."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from stanmagic.analysis import flow, graph_of, outcomes
from stanmagic.analysis.log_lik import LOG_LIK_NAME
from stanmagic.errors import StanError, did_you_mean
from stanmagic.lang import Program

_REPLICATE = re.compile(r"(.+?)(_rep|_ppc|_pred|_hat|rep)")
_SURELY_REPLICATE = re.compile(r".+_(rep|ppc)|yrep")

Pairs = str | Iterable[str] | Mapping[str, str] | None


@dataclass(frozen=True)
class Roles:
    """The names of a program's own replicates and log-likelihoods, and of its observed data."""

    replicates: Mapping[str, str | None]  # Each with the data that it imitates, if known.
    log_likelihood: tuple[str, ...]
    observed: tuple[str, ...]

    def group(self, name: str) -> str:
        """Return the ArviZ group that a variable's draws belong in."""
        if name in self.replicates:
            return "posterior_predictive"
        return "log_likelihood" if name in self.log_likelihood else "posterior"


def group_by_name(name: str) -> str:
    """Guess a variable's ArviZ group from its name, for draws that come without their program."""
    if LOG_LIK_NAME.match(name):
        return "log_likelihood"
    return "posterior_predictive" if _SURELY_REPLICATE.fullmatch(name) else "posterior"


def find_roles(
    program: Program, posterior_predictive: Pairs = None, log_likelihood: Pairs = None
) -> Roles:
    """Return the roles that the user's options name, or else those that the program implies."""
    data = [variable.name for variable in program.declared("data")]
    derived = [
        variable.name
        for block in ("transformed parameters", "generated quantities")
        for variable in program.declared(block)
    ]
    if posterior_predictive is None:
        replicates = _find_replicates(program, data)
    else:
        chosen = _checked_names(posterior_predictive, derived, "posterior_predictive")
        replicates = {name: _stem(name, data) for name in chosen}
        if isinstance(posterior_predictive, Mapping):
            _checked_names(posterior_predictive.values(), data, "posterior_predictive")
            replicates |= posterior_predictive
    if log_likelihood is None:
        likelihoods = [name for name in derived if LOG_LIK_NAME.match(name)]
    else:
        likelihoods = _checked_names(log_likelihood, derived, "log_likelihood")
    observed = {*replicates.values(), *outcomes.observed(graph_of(program))}
    return Roles(replicates, tuple(likelihoods), tuple(name for name in data if name in observed))


def _find_replicates(program: Program, data: list[str]) -> dict[str, str | None]:
    """Return the generated quantities that are replicates, each with the data that it imitates."""
    declared = [variable.name for variable in program.declarations]
    replicates: dict[str, str | None] = {}
    steps = graph_of(program).steps("generated quantities")
    drawn = flow.downstream(flow.drawn(steps), steps)
    for name in (variable.name for variable in program.declared("generated quantities")):
        if name not in drawn:  # A mean such as y_hat has no noise, and so imitates no data.
            continue
        if stem := _stem(name, data):
            replicates[name] = stem
        elif _SURELY_REPLICATE.fullmatch(name) and not _stem(name, declared):
            replicates[name] = None
    # Without data to imitate, what a simulation makes is its whole result.
    keep_all = bool(program.declared("parameters"))
    return {name: stem for name, stem in replicates.items() if stem or keep_all}


def _stem(name: str, candidates: list[str]) -> str | None:
    """Return `y` for a name such as `y_rep`, if `y` is among the candidates."""
    match = _REPLICATE.fullmatch(name)
    return match[1] if match and match[1] in candidates else None


def _checked_names(value: str | Iterable[str], allowed: list[str], option: str) -> list[str]:
    """Return an option's value as a list of names. Raise if one is not allowed."""
    names = [value] if isinstance(value, str) else list(value)
    for name in names:
        if name not in allowed:
            raise StanError(
                f"{option} names {name}, which is not one of: {', '.join(allowed)}."
                f"{did_you_mean(name, allowed)}"
            )
    return names
