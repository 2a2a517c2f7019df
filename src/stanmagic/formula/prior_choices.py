"""The distributions that a prior can have, and the ones that the user chose."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from stanmagic.data.formula_record import FLAT, PriorChoice
from stanmagic.errors import StanError, did_you_mean

HORSESHOE = "horseshoe"
_CENTRED = {
    "normal": ("mean", "sd"),
    "student_t": ("df", "location", "scale"),
    "cauchy": ("location", "scale"),
    "logistic": ("location", "scale"),
    "double_exponential": ("location", "scale"),
}
POSITIVE = {
    "exponential": ("rate",),
    "gamma": ("shape", "rate"),
    "inv_gamma": ("shape", "scale"),
    "lognormal": ("location", "scale"),
}
_USUAL = _CENTRED | POSITIVE | {"uniform": ("lower", "upper"), FLAT: ()}
# The arguments of each distribution. Those in ANY_NUMBER may be that, and the rest are positive.
ARGUMENTS: dict[str, tuple[str, ...]] = _USUAL | {
    "beta": ("a", "b"),
    "lkj": ("shape",),
    "dirichlet": ("concentration",),
    HORSESHOE: ("large",),
}
ANY_NUMBER = ("mean", "location", "lower", "upper")
_OTHER_NAMES = {"lkj_corr": "lkj", "lkj_corr_cholesky": "lkj", "laplace": "double_exponential"}

Domain = Literal["real", "slopes", "positive", "probability", "ordered", "correlation", "simplex"]
_USUAL_ADVICE = (
    "Write one of "
    + ", ".join(f"{name}({', '.join(roles)})" for name, roles in _USUAL.items() if roles)
    + " or flat, with numbers and a positive scale. On a positive result, normal, student_t and "
    "cauchy are the half forms."
)
# The distributions that suit each domain, and how to say so.
_ALLOWED: dict[Domain, tuple[Sequence[str], str]] = {
    "real": ([*_USUAL], _USUAL_ADVICE),
    "positive": ([*_USUAL], _USUAL_ADVICE),
    "slopes": ([*_USUAL, HORSESHOE], f"{_USUAL_ADVICE} All of b together can have horseshoe(n)."),
    "probability": (
        ["beta", "uniform", FLAT],
        "It is a probability, so write beta(a, b) with positive numbers, such as beta(2, 5).",
    ),
    "ordered": (
        [*_CENTRED, FLAT],
        "Write a normal, student_t, cauchy or logistic with a positive scale, as in normal(0, 3).",
    ),
    "correlation": (["lkj"], "Write lkj(shape) with a positive shape, such as lkj(2)."),
    "simplex": (
        ["dirichlet"],
        "Write dirichlet(a) with one positive number. A larger one favours equal steps.",
    ),
}
_LABEL = re.compile(r"\[.*?\](?=:|$)")


@dataclass(frozen=True)
class PriorVariable:
    """A variable of the results that takes a prior, such as `sigma` or `b`."""

    name: str
    domain: Domain
    usual: PriorChoice  # The default's distribution, and its numbers if no data change them.
    size: str = ""  # If it has one, each element has a prior of its own, whose numbers are data.
    subject: str = ""  # The variable on the left of its ~, if that is another.
    is_at_means: bool = False  # Whether the prior holds at the predictors' means.
    lowest: float = 0  # For a positive one.
    shared_name: str = ""  # For a categorical outcome, its name without the category's.

    def limits(self, prior: PriorChoice) -> tuple[float, float]:
        """Return the least and the greatest value that it can have under this prior."""
        is_positive = self.domain in ("positive", "probability") or prior.distribution in POSITIVE
        lower = self.lowest if is_positive else -math.inf
        upper = 1 if self.domain == "probability" else math.inf
        if prior.distribution == "uniform":
            return max(lower, prior.arguments[0]), min(upper, prior.arguments[1])
        return lower, upper


def read_choices(
    chosen: Mapping[str, Any], variables: Sequence[PriorVariable]
) -> dict[str, PriorChoice]:
    """Return the user's priors, checked. A key that names no variable is for some of b."""
    if not isinstance(chosen, Mapping):
        raise StanError('priors is a dict, such as {"x": "normal(0, 1)"}.')
    correlations = {v.subject: v.name for v in variables if v.domain == "correlation"}
    choices = {}
    for key, value in chosen.items():
        name = correlations.get(str(key).strip(), str(key).strip())
        choices[name] = _prior(name, value, variables_of(name, variables)[0])
    return choices


def variables_of(key: str, variables: Sequence[PriorVariable]) -> list[PriorVariable]:
    """Return the variables that a key can be about.

    For a categorical outcome, a key such as `b` or `sd_g` is about that of every category.
    """
    name = key.partition("[")[0]
    exact = [variable for variable in variables if variable.name == name]
    return exact or _shared(name, variables) or _shared("b", variables)


def _shared(name: str, variables: Sequence[PriorVariable]) -> list[PriorVariable]:
    return [variable for variable in variables if name in (variable.name, variable.shared_name)]


Results = Mapping[PriorVariable, Sequence[str]]  # The labels of each vector's elements.


def result_names(variable: PriorVariable, results: Results) -> list[str]:
    """Return the names of a variable's results, each of which has a prior."""
    return (
        [f"{variable.name}[{x}]" for x in results[variable]] if variable.size else [variable.name]
    )


def by_result(choices: Mapping[str, PriorChoice], results: Results) -> dict[str, PriorChoice]:
    """Return the chosen prior of each result that has one.

    A key is a result (`b[x]`, `sigma`), a term (`x`) or a whole variable (`b`).
    """
    meant = {key: _meant_by(key, results) for key in choices}
    whole = {name for variable in results for name in (variable.name, variable.shared_name)}
    # The widest first, so that a prior for one term outranks the one for them all.
    keys = sorted(
        choices, key=lambda key: (key.removesuffix("[]") not in whole, -len(meant[key]), "[" in key)
    )
    return {name: choices[key] for key in keys for name in meant[key]}


def _meant_by(key: str, results: Results) -> list[str]:
    """Return the results that a key names. A categorical term or a spline names several."""
    variables = variables_of(key, list(results))
    name, bracket, inside = key.partition("[")
    is_named = any(name in (variable.name, variable.shared_name) for variable in variables)
    if is_named and inside in ("", "]"):
        matches = [result for variable in variables for result in result_names(variable, results)]
        columns = _elements(key, variables_of("b", list(results)), results)
        if columns and columns != matches:
            other = "every coefficient" if key == "b" else f"the model's own {key}"
            short = "them all" if key == "b" else "the model's own"
            raise StanError(
                f"A prior for {key} could be for the column {key}, or for {other}. Write b[{key}] "
                f"for the column, or {key}[] for {short}."
            )
    else:
        matches = _elements(inside[:-1] if is_named and bracket else key, variables, results)
    if not matches:
        known = [result for variable in results for result in result_names(variable, results)]
        raise StanError(
            f"There is no {key} to set a prior on.{did_you_mean(key, known)} "
            f"This model has: {', '.join(known[:40])}."
        )
    return matches


def _elements(term: str, variables: Sequence[PriorVariable], results: Results) -> list[str]:
    return [
        f"{variable.name}[{label}]"
        for variable in variables
        for label in results[variable]
        if _plain(term) in (_plain(label), _plain(_LABEL.sub("", label)))
    ]


def _plain(term: str) -> list[str]:
    """Return a key that is the same for `z:x` as for `x:z`, however it is spaced and quoted."""
    return sorted(re.sub(r"[\s`]", "", term).replace('"', "'").replace("**", "^").split(":"))


def _prior(name: str, value: Any, variable: PriorVariable) -> PriorChoice:
    """Read one prior. Only a known distribution's name and its numbers can reach the program."""
    allowed, advice = _ALLOWED[variable.domain]
    is_pair = isinstance(value, tuple | list)
    text = f"normal({', '.join(map(str, value))})" if is_pair else str(value)
    match = re.fullmatch(r"\s*(\w+)\s*(?:\((.*)\)\s*)?", text)
    distribution = _OTHER_NAMES.get(match[1].lower(), match[1].lower()) if match else ""
    try:
        numbers = tuple(map(float, match[2].split(","))) if match and match[2] else ()
    except ValueError:
        numbers = (math.nan,)
    prior = PriorChoice(distribution, numbers)
    if distribution not in allowed or not has_valid_numbers(prior):
        raise StanError(
            f"The prior for {name} is {text}. {advice} For any other, paste fit.model.code into a "
            "%%stan cell and edit it."
        )
    lower, upper = variable.limits(prior)
    if not lower < upper:
        raise StanError(f"The prior for {name} is {text}, which allows none of its values.")
    if distribution == HORSESHOE and name.removesuffix("[]") not in (
        variable.name,
        variable.shared_name,
    ):
        raise StanError(
            f"A horseshoe is one prior for all the coefficients, and cannot be for {name} alone. "
            f"Write {variable.name}={text}."
        )
    return prior


def has_valid_numbers(prior: PriorChoice) -> bool:
    roles, numbers = ARGUMENTS[prior.distribution], prior.arguments
    return (
        len(roles) == len(numbers)
        and all(map(math.isfinite, numbers))
        and all(x > 0 for role, x in zip(roles, numbers, strict=True) if role not in ANY_NUMBER)
        and (prior.distribution != "uniform" or numbers[0] < numbers[1])
    )


def place_and_width(prior: PriorChoice) -> tuple[float, float]:
    """Return roughly where a prior lies, and how wide it is. A flat one is infinitely wide."""
    match prior.distribution, prior.arguments:
        case name, (*_, location, scale) if name in _CENTRED:
            return location, scale
        case "uniform", (lower, upper):
            return (lower + upper) / 2, (upper - lower) / 2
        case "lognormal", (location, _):
            size = math.exp(min(max(location, -300), 300))
        case "exponential", (rate,):
            size = 1 / rate
        case "gamma", (shape, rate):
            size = shape / rate
        case "inv_gamma", (shape, scale):
            size = scale / shape
        case _:
            return 0, math.inf
    return size, size
