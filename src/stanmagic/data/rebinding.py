"""Binds new values to a fit's variables, with the codes and the sizes of the fitted data."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from stanmagic.data.binder import bind
from stanmagic.data.bound import BoundData
from stanmagic.data.encoder import Recipe
from stanmagic.data.grouping.axes import take_along
from stanmagic.data.grouping.known import coded_as
from stanmagic.data.grouping.pairing import is_numbering, pairing
from stanmagic.data.labels import Path, is_one_to_n
from stanmagic.data.readings import Unrepeatable
from stanmagic.data.sources.earlier import EarlierBinding
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError
from stanmagic.lang import Program


def fixed_sizes(program: Program, fitted: BoundData) -> dict[str, str]:
    """Return each size that new data cannot change, with the groups or parameter that fix it."""
    tied = {
        s: name for s, name in sizes_of_parameters(program).items() if s not in fitted.free_sizes
    }
    return dict.fromkeys(fitted.labels, "its groups") | tied


def sizes_of_parameters(program: Program) -> dict[str, str]:
    """Return each name in the parameters' sizes, with a parameter that has it."""
    return {
        name: parameter.name
        for parameter in program.declared("parameters")
        for size in parameter.type.shape
        for name in size.names()
    }


def bind_again(
    program: Program, fitted: BoundData, new: Mapping[str, Supplied], sizes: Mapping[str, int]
) -> BoundData:
    """Return the fit's data with these values and sizes, checked against the data block."""
    allowed = EarlierBinding(fitted).nonfinite
    declared = program.declared("data")
    bound = bind(
        declared,
        fitted,
        {**sizes, **new},
        allow_nonfinite=allowed,
        program=program,
        is_for_new_rows=True,
    )
    encoder = replace(fitted.encoder, columns=())
    return replace(bound, labels=fitted.labels, encoder=encoder, free_sizes=fitted.free_sizes)


class FittedCoding:
    """Codes new values of a fit's variables as the fitted ones were coded."""

    def __init__(self, program: Program, fitted: BoundData, outcomes: Collection[str] = ()) -> None:
        self._fitted, self._outcomes = fitted, outcomes
        self._declared = {variable.name: variable for variable in program.declared("data")}
        self._allowed = EarlierBinding(fitted).nonfinite

    def recipe(self, name: str) -> Recipe:
        return self._fitted.encoder.recipe(name) or Recipe(
            name, Unrepeatable("it had no value in the fit")
        )

    def groups(self, name: str) -> tuple[Path, ...] | None:
        """Return the groups that a variable's codes stood for in the fit, or None.

        Integers that were used as they are count as groups too, so that no others are accepted.
        """
        declared = self._declared[name].type
        size = plain_name(declared.upper) if declared.scalar == "int" and declared.shape else None
        numbers = self._fitted.labels.get(size or "")
        if groups := self.recipe(name).groups:
            return groups
        if numbers is None or not is_one_to_n(numbers) or name in self._outcomes:
            return None
        return tuple((n,) for n in numbers)

    def coded(self, name: str, supplied: Supplied) -> Supplied:
        """Return new values of a variable with the codes and the order of columns of the fit."""
        if paths := self.groups(name):
            if supplied.paths is not None:
                raise DataError(
                    f"{supplied.origin} has codes of its own. Pass its dataframe instead."
                )
            table, names = supplied.table, supplied.columns
            if table is not None and len(names) == len(paths[0]) > 1:
                return coded_as(paths, supplied, [from_column(table, level) for level in names])
            return coded_as(paths, supplied)
        self.require_finite(name, supplied)
        if not supplied.is_numeric:
            raise DataError(
                f"{name} held numbers in the fit, but {supplied.origin} has "
                f"{supplied.describe_first(~supplied.blank)}. Code it as you did for the fit."
            )
        return self._in_fitted_order(name, replace(supplied, categories=None))

    def _in_fitted_order(self, name: str, supplied: Supplied) -> Supplied:
        wanted, names = self.recipe(name).stacked, supplied.stacked
        if (
            len(names) != len(wanted)
            or len(names) < 2
            or is_numbering(names)
            or is_numbering(wanted)
        ):
            return supplied
        places = pairing(names, wanted)
        is_typed = supplied.later_axes[0] and supplied.later_axes[0].source == "typed"
        if places is None and not is_typed:
            raise DataError(
                f"{name} had the columns {shown_all(wanted)} in the fit, but {supplied.origin} has "
                f"{shown_all(names)}. Name them alike, or if they are in that order, pass its "
                ".to_numpy()."
            )
        supplied = supplied if places is None else take_along(supplied, 1, places)
        axis = replace(supplied.later_axes[0], labels=wanted)  # type: ignore[type-var]
        return replace(supplied, later_axes=(axis, *supplied.later_axes[1:]))

    def require_finite(self, name: str, supplied: Supplied) -> None:
        if name in self._allowed:
            return
        infinite = np.isinf(supplied.data) if supplied.data.dtype.kind == "f" else supplied.blank
        for what, wrong in (("missing", supplied.blank), ("infinite", infinite)):
            if wrong.any():
                raise DataError(
                    f"{supplied.origin} is {what}{supplied.where(wrong)}. Correct the values, or "
                    "leave those rows out of the new data."
                )
