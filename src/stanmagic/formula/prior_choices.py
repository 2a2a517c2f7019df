"""The distributions that a prior can have, and the ones that the user chose."""

import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from stanmagic.errors import StanError, did_you_mean

# The arguments of each. Those called mean or location may be any number, and the rest are positive.
ARGUMENTS = {
    "normal": ("mean", "sd"),
    "student_t": ("df", "location", "scale"),
    "cauchy": ("location", "scale"),
    "logistic": ("location", "scale"),
    "exponential": ("rate",),
    "gamma": ("shape", "rate"),
    "inv_gamma": ("shape", "scale"),
    "lognormal": ("location", "scale"),
}
POSITIVE = ("exponential", "gamma", "inv_gamma", "lognormal")
_LKJ = ("lkj", "lkj_corr", "lkj_corr_cholesky")
# The variables that cannot have all of those: what they can have, and how to say so.
_RESTRICTED: dict[str, tuple[Mapping[str, tuple[str, ...]], str]] = {
    "corr": (
        dict.fromkeys(_LKJ, ("shape",)),
        "Write lkj(shape) with a positive shape, such as lkj(2).",
    ),
    "zi": (
        {"beta": ("a", "b")},
        "It is a probability, so write beta(a, b) with positive numbers, such as beta(2, 5).",
    ),
    "cutpoints": (
        {name: roles for name, roles in ARGUMENTS.items() if name not in POSITIVE},
        "Write a normal, student_t, cauchy or logistic with a positive scale, as in normal(0, 3).",
    ),
}
_LABEL = re.compile(r"\[.*?\](?=:|$)")


@dataclass(frozen=True)
class PriorChoice:
    distribution: str
    arguments: tuple[float, ...]

    @property
    def numbers(self) -> str:
        # Stan would take 3000000000 for an integer, and one too large.
        return ", ".join(f"{x:.12g}" if abs(x) < 2**31 else repr(float(x)) for x in self.arguments)

    def __str__(self) -> str:
        return f"{self.distribution}({self.numbers})"


def read_choices(chosen: Mapping[str, Any], variables: Collection[str]) -> dict[str, PriorChoice]:
    """Return the user's priors, checked.

    `variables` are the model's, apart from b. Any other key is for some elements of b.
    """
    if not isinstance(chosen, Mapping):
        raise StanError('priors is a dict, such as {"x": "normal(0, 1)"}.')
    choices = {}
    for key, value in chosen.items():
        name = str(key).strip()
        if name.startswith("L_") and f"corr_{name[2:]}" in variables:
            name = f"corr_{name[2:]}"
        choices[name] = _prior(name, value, variable_of(name, variables))
    return choices


def variable_of(key: str, variables: Collection[str]) -> str:
    name = key.partition("[")[0]
    return name if name in variables else "b"


def by_result(choices: Mapping[str, PriorChoice], results: list[str]) -> dict[str, PriorChoice]:
    """Return the chosen prior of each result that has one.

    A key is a result (`b[x]`, `sigma`), a term (`x`) or a whole variable (`b`).
    """
    meant = {key: _meant_by(key, results) for key in choices}
    variables = {name.partition("[")[0] for name in results}
    # The widest first, so that a prior for one term outranks the one for them all.
    keys = sorted(
        choices,
        key=lambda key: (key.removesuffix("[]") not in variables, -len(meant[key]), "[" in key),
    )
    return {name: choices[key] for key in keys for name in meant[key]}


def _meant_by(key: str, results: list[str]) -> list[str]:
    """Return the results that a key names. A categorical term or a spline names several."""
    whole = key.removesuffix("[]")
    if matches := [name for name in results if whole in (name, name.partition("[")[0])]:
        column_b = [name for name in matches if _LABEL.sub("", name[2:-1]) == key == "b"]
        if column_b and column_b != matches:
            raise StanError(
                "A prior for b could be for the column b, or for every coefficient. Write b[b] for "
                "the column, or b[] for them all."
            )
        if key != "b" and any(_LABEL.sub("", n[2:-1]) == key for n in results if n[:2] == "b["):
            raise StanError(
                f"A prior for {key} could be for the column {key}, or for the model's own {key}. "
                f"Write b[{key}] for the column, or {key}[] for the model's own."
            )
        return matches
    variable, _, inside = key.partition("[")
    if not any(name.startswith(f"{variable}[") for name in results):
        variable, inside = "b", f"{key}]"
    start, wanted = f"{variable}[", _plain(inside[:-1])
    terms = {name: name[len(start) : -1] for name in results if name.startswith(start)}
    matches = [
        n for n, term in terms.items() if wanted in (_plain(term), _plain(_LABEL.sub("", term)))
    ]
    if not matches:
        raise StanError(
            f"There is no {key} to set a prior on.{did_you_mean(key, results)} "
            f"This model has: {', '.join(results[:40])}."
        )
    return matches


def _plain(term: str) -> list[str]:
    """Return a key that is the same for `z:x` as for `x:z`, however it is spaced and quoted."""
    return sorted(re.sub(r"[\s`]", "", term).replace('"', "'").split(":"))


def _prior(name: str, value: Any, variable: str) -> PriorChoice:
    """Read one prior. Only a known distribution's name and its numbers can reach the program."""
    forms = ", ".join(
        f"{distribution}({', '.join(roles)})" for distribution, roles in ARGUMENTS.items()
    )
    usual_advice = (
        f"Write one of {forms}, with numbers and a positive scale. On a positive result, "
        "normal, student_t and cauchy are the half forms."
    )
    allowed, advice = _RESTRICTED.get(variable.partition("_")[0], (ARGUMENTS, usual_advice))
    is_pair = isinstance(value, tuple | list)
    text = f"normal({', '.join(map(str, value))})" if is_pair else str(value)
    match = re.fullmatch(r"\s*(\w+)\s*\((.*)\)\s*", text)
    distribution = match[1].lower() if match else ""
    try:
        numbers = tuple(map(float, match[2].split(","))) if match else ()
    except ValueError:
        numbers = ()
    roles = allowed.get(distribution, ())
    is_valid = len(roles) == len(numbers) > 0 and all(
        math.isfinite(x) and (role in ("mean", "location") or x > 0)
        for role, x in zip(roles, numbers, strict=True)
    )
    if is_valid:
        return PriorChoice("lkj" if distribution in _LKJ else distribution, numbers)
    raise StanError(
        f"The prior for {name} is {text}. {advice} For any other, paste fit.model.code into a "
        "%%stan cell and edit it."
    )
