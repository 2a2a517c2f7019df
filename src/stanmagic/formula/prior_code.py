"""Writes priors as Stan. A single result's numbers go in the text, and a vector's in the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmagic.data.formula_record import FLAT, DataEntry, PriorChoice
from stanmagic.formula.prior_choices import ARGUMENTS, POSITIVE, PriorVariable, variables_of
from stanmagic.formula.stan_parts import StanParts

_MOST_ARGUMENTS = 3


@dataclass(frozen=True)
class PriorForms:
    """As much of a formula's priors as its program's text depends on."""

    singles: tuple[tuple[str, PriorChoice], ...]  # By the name of the variable.
    kinds: tuple[tuple[str, tuple[str, ...]], ...]  # The distributions in each vector's priors.

    @classmethod
    def of(
        cls, variables: Sequence[PriorVariable], choices: Mapping[str, PriorChoice]
    ) -> "PriorForms":
        """Return the forms for the user's choices, with the usual priors for the rest."""
        singles, kinds = {}, {}
        for variable in variables:
            # A key for all the categories comes first, so that one for a single category wins.
            keys = sorted(choices, key=lambda key: key.partition("[")[0] == variable.name)
            chosen = [choices[key] for key in keys if variable in variables_of(key, variables)]
            if variable.size:
                usual, others = variable.usual.distribution, {p.distribution for p in chosen}
                kinds[variable.name] = (usual, *(n for n in ARGUMENTS if n in others - {usual}))
            else:
                singles[variable.name] = [variable.usual, *chosen][-1]
        return cls(tuple(singles.items()), tuple(kinds.items()))

    def single(self, variable: PriorVariable) -> PriorChoice:
        return dict(self.singles)[variable.name]

    def vector(self, variable: PriorVariable) -> "VectorPrior":
        return VectorPrior(variable, dict(self.kinds)[variable.name])

    def with_singles(self, priors: Mapping[str, PriorChoice]) -> "PriorForms":
        """Return the forms with any of these in place of a single result's prior."""
        return PriorForms(tuple((n, priors.get(n, old)) for n, old in self.singles), self.kinds)

    def renamed(self, names: Mapping[str, str]) -> "PriorForms":
        singles = tuple((names[name], prior) for name, prior in self.singles)
        return PriorForms(singles, tuple((names[name], kinds) for name, kinds in self.kinds))


def declared_limits(variable: PriorVariable, prior: PriorChoice, after: str = "") -> str:
    """Return the bounds to declare for a single result, such as `lower=0`, each with `after`."""
    limits = zip(("lower", "upper"), variable.limits(prior), strict=True)
    return ", ".join(
        f"{end}={PriorChoice('', (x,)).numbers[0]}{after}" for end, x in limits if math.isfinite(x)
    )


def statement(subject: str, prior: PriorChoice) -> str:
    if prior.distribution == FLAT:
        return f"// {subject} has a flat prior."
    return f"{subject} ~ {prior};"


@dataclass(frozen=True)
class VectorPrior:
    """The priors of a vector's elements, each of one of some kinds of distribution."""

    variable: PriorVariable
    kinds: tuple[str, ...]

    @property
    def has_own_bounds(self) -> bool:
        """Whether a kind allows less than the variable's domain does."""
        bounded = {"uniform"} if self.variable.domain == "positive" else {"uniform", *POSITIVE}
        return bool(bounded & set(self.kinds))

    def write(self, parts: StanParts) -> None:
        """Declare the priors' numbers, and add their statements."""
        name, size = self.variable.name, self.variable.size
        if len(self.kinds) == 1:
            columns = [f"{name}_prior_{role}" for role in ARGUMENTS[self.kinds[0]]]
            parts.data += [f"vector[{size}] {column};" for column in columns]
            parts.priors.append(f"{name} ~ {self.kinds[0]}({', '.join(columns)});")
            return
        parts.data += [
            f"array[{size}] int {name}_prior_kind;",
            f"matrix[{size}, {_MOST_ARGUMENTS}] {name}_prior;  // each row is one prior's numbers",
        ]
        parts.priors.append(f"for (k in 1:{size}) {{")
        for number, kind in enumerate(self.kinds, 1):
            arguments = [f"{name}_prior[k, {at + 1}]" for at in range(len(ARGUMENTS[kind]))]
            if kind == FLAT:
                parts.priors.append(f"  // Kind {number} is a flat prior.")
            else:
                parts.priors += [
                    f"  if ({name}_prior_kind[k] == {number})",
                    f"    {name}[k] ~ {kind}({', '.join(arguments)});",
                ]
        parts.priors.append("}")

    def write_bounds(self, parts: StanParts, per: str = "") -> str:
        """Work out each element's bounds, divided by `per`, and return them for a declaration."""
        name, size = self.variable.name, self.variable.size
        is_positive = self.variable.domain == "positive"
        if not self.has_own_bounds:
            return "<lower=0>" if is_positive else ""

        def is_one_of(names: Any) -> str:
            numbers = [at for at, kind in enumerate(self.kinds, 1) if kind in names]
            return " || ".join(f"{name}_prior_kind[k] == {number}" for number in numbers)

        lowest = "0" if is_positive else "negative_infinity()"
        parts.transformed_data += [
            f"vector[{size}] {name}_lower = rep_vector({lowest}, {size});",
            f"vector[{size}] {name}_upper = rep_vector(positive_infinity(), {size});",
            f"for (k in 1:{size}) {{",
        ]
        if not is_positive and (positive := is_one_of(POSITIVE)):
            parts.transformed_data.append(f"  if ({positive}) {name}_lower[k] = 0;")
        if uniform := is_one_of(["uniform"]):
            divided = f" / {per}" if per else ""
            parts.transformed_data += [
                f"  if ({uniform}) {{",
                f"    {name}_lower[k] = fmax({name}_lower[k], {name}_prior[k, 1]{divided});",
                f"    {name}_upper[k] = {name}_prior[k, 2]{divided};",
                "  }",
            ]
        parts.transformed_data.append("}")
        return f"<lower={name}_lower, upper={name}_upper>"

    def entries(self, position: int, prior: PriorChoice) -> tuple[DataEntry, ...]:
        """Return where the data hold the numbers of one element's prior."""
        name, roles = self.variable.name, ARGUMENTS[prior.distribution]
        if len(self.kinds) == 1:
            return tuple((f"{name}_prior_{role}", (position,)) for role in roles)
        return tuple((f"{name}_prior", (position, at)) for at in range(len(roles)))

    def to_data(self, priors: Sequence[PriorChoice]) -> dict[str, Any]:
        """Return the data that `write` declares."""
        name, table = self.variable.name, np.zeros((len(priors), _MOST_ARGUMENTS))
        for row, prior in zip(table, priors, strict=True):
            row[: len(prior.arguments)] = prior.arguments
        if len(self.kinds) == 1:
            roles = enumerate(ARGUMENTS[self.kinds[0]])
            return {f"{name}_prior_{role}": table[:, at] for at, role in roles}
        numbers = np.array([self.kinds.index(prior.distribution) + 1 for prior in priors], int)
        return {f"{name}_prior_kind": numbers, f"{name}_prior": table}

    def from_data(self, values: Mapping[str, Any]) -> list[PriorChoice]:
        """Return the priors that these data state."""
        count = values[self.variable.size]
        numbers = values.get(f"{self.variable.name}_prior_kind", [1] * count)
        priors = []
        for position, number in enumerate(numbers):
            kind = self.kinds[number - 1]
            entries = self.entries(position, PriorChoice(kind))
            priors.append(PriorChoice(kind, tuple(float(values[n][at]) for n, at in entries)))
        return priors
