"""A binding in progress. Each step reads it and adds to it, so that all problems come at once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from stanmagic.analysis import Graph
from stanmagic.data.encoder import FittedColumn
from stanmagic.data.labels import Path
from stanmagic.data.readings import Label
from stanmagic.data.sources.given import Given
from stanmagic.data.stan_arithmetic import names_in, plain_name
from stanmagic.data.variables import Variable
from stanmagic.errors import DataError
from stanmagic.lang.distributions import Support

MOST_PROBLEMS = 30


@dataclass
class Draft:
    variables: dict[str, Variable]
    outcomes: Mapping[str, Support]  # Of the variables that have a discrete distribution.
    graph: Graph | None = None
    is_for_new_rows: bool = False  # Then the program and the binding's options are the fit's.
    given: dict[str, Given] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)  # Already reported, or depends on one that is.
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    # Set by the steps that deal with groups.
    levels: list[str] = field(default_factory=list)  # Stand-in variables for the level columns.
    labelled: set[str] = field(default_factory=set)  # Integer arrays whose values are labels.
    keys: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)  # What names J's groups.
    paths: dict[str, list[Path]] = field(default_factory=dict)  # What a variable's codes stand for.
    per: dict[str, str] = field(default_factory=dict)  # Variables with one value for each group.
    counts: dict[str, tuple[int, str]] = field(default_factory=dict)  # A size, and what says so.

    labels: dict[str, list[Label]] = field(default_factory=dict)
    rows: dict[str, list[Label]] = field(default_factory=dict)
    indexes: dict[str, Any] = field(default_factory=dict)  # See BoundData.
    spot_checks: dict[str, Any] = field(default_factory=dict)
    kept: dict[str, Any] = field(default_factory=dict)  # See BoundData.
    inputs: dict[tuple[str, str], FittedColumn] = field(default_factory=dict)  # By size and name.
    origins: dict[str, str] = field(default_factory=dict)  # Of values that nobody gave.
    codings: dict[str, list[str]] = field(default_factory=dict)

    def supplied(self) -> list[tuple[Variable, Given]]:
        return [(self.variables[n], self.given[n]) for n in self.variables if n in self.given]

    def is_size(self, name: str | None) -> bool:
        """Whether `name` is a single declared integer, which could be counted from the data."""
        variable = self.variables.get(name or "")
        return variable is not None and variable.type.scalar == "int" and not variable.rank

    def shaped_by(self, size: str) -> list[Variable]:
        return [
            variable
            for variable in self.variables.values()
            if any(size in names_in(axis) for axis in variable.type.shape)
        ]

    def bounded_by(self, size: str) -> list[Variable]:
        return [
            variable
            for variable in self.variables.values()
            if variable.is_int_array and plain_name(variable.type.upper) == size
        ]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def describe(self, name: str, coding: str) -> None:
        self.codings.setdefault(name, []).append(coding)

    def report(self, name: str, problem: str) -> None:
        self.problems.append(f"{name}: {problem}")

    def discard(self, name: str) -> None:
        self.failed.add(name)
        self.given.pop(name, None)

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        """A DataError in here is recorded, and later steps pass the variable by."""
        try:
            yield
        except DataError as error:
            self.report(name, str(error))
            self.discard(name)

    def raise_problems(self) -> None:
        problems = list(dict.fromkeys(self.problems))
        if len(problems) == 1:
            raise DataError(problems[0])
        if problems:
            lines = [f"  {at}. {text}" for at, text in enumerate(problems[:MOST_PROBLEMS], 1)]
            if len(problems) > MOST_PROBLEMS:
                lines.append(f"  ... and {len(problems) - MOST_PROBLEMS} more.")
            raise DataError("\n".join([f"The data have {len(problems)} problems:", *lines]))
