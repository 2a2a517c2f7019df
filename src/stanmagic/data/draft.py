"""A binding in progress. Each step reads it and adds to it, so that all problems come at once."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from stanmagic.analysis import Graph
from stanmagic.data.encoder import FittedColumn, Ragged
from stanmagic.data.labels import Path
from stanmagic.data.readings import Label
from stanmagic.data.sources.supplied import Supplied
from stanmagic.data.stan_arithmetic import names_in, plain_name
from stanmagic.data.user_rows import UserRows
from stanmagic.data.variables import Variable
from stanmagic.errors import DataError
from stanmagic.lang.distributions import Support
from stanmagic.transforms.imputing.imputable import Gaps

MOST_PROBLEMS = 30


@dataclass
class BindingDraft:
    """The state of a binding, with the problems and notes so far. Most dicts are by variable."""

    variables: dict[str, Variable]
    outcomes: Mapping[str, Support]  # The support of each variable with a discrete distribution.
    graph: Graph | None = None
    is_for_new_rows: bool = False  # Then the program and the binding's options are the fit's.
    supplied: dict[str, Supplied] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)  # Already reported, or depends on one that is.
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    # Set by the steps that deal with groups.
    levels: list[str] = field(default_factory=list)  # Stand-in variables for the level columns.
    labelled: set[str] = field(default_factory=set)  # Integer arrays whose values are labels.
    # By size, the keys that name its groups. A key is one index variable, or one for each level.
    group_keys: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    paths: dict[str, list[Path]] = field(default_factory=dict)  # What a variable's codes stand for.
    per_group: dict[str, str] = field(default_factory=dict)  # Each group-level variable's size.
    counts: dict[str, tuple[int, str]] = field(default_factory=dict)  # By size: count, and reason.

    labels: dict[str, list[Label]] = field(default_factory=dict)
    rows: dict[str, list[Label]] = field(default_factory=dict)
    indexes: dict[str, Any] = field(default_factory=dict)  # See BoundData.
    spot_checks: dict[str, Any] = field(default_factory=dict)
    n_dropped: dict[str, int] = field(default_factory=dict)
    is_row_kept: dict[str, Any] = field(default_factory=dict)  # See BoundData.
    inputs: dict[tuple[str, str], FittedColumn] = field(default_factory=dict)  # By size and name.
    origins: dict[str, str] = field(default_factory=dict)  # For values that were inferred.
    codings: dict[str, list[str]] = field(default_factory=dict)

    # Set by the steps that deal with long tables, ragged groups and missing values.
    keys: dict[str, tuple[str, ...]] = field(default_factory=dict)  # See Recipe.
    user_rows: list[UserRows] = field(default_factory=list)
    ragged: Ragged | None = None
    gaps: dict[str, Gaps] = field(default_factory=dict)
    impute_advice: dict[str, str] = field(default_factory=dict)  # For a variable's missing values.

    def supplied_variables(self) -> list[tuple[Variable, Supplied]]:
        """Return each variable that has supplied values, with them, in the order declared."""
        return [(self.variables[n], self.supplied[n]) for n in self.variables if n in self.supplied]

    def supplied_along(self, size: str | None) -> list[tuple[Variable, Supplied]]:
        """Return those of `supplied_variables` whose first axis has this size."""
        return [pair for pair in self.supplied_variables() if pair[0].leading == size]

    def is_size(self, name: str | None) -> bool:
        """Return whether `name` is a single declared integer, which could be counted."""
        variable = self.variables.get(name or "")
        return variable is not None and variable.type.scalar == "int" and not variable.rank

    def shaped_by(self, size: str) -> list[Variable]:
        """Return the variables that have this size in their shape."""
        return [
            variable
            for variable in self.variables.values()
            if any(size in names_in(axis) for axis in variable.type.shape)
        ]

    def bounded_by(self, size: str) -> list[Variable]:
        """Return the integer arrays that have this size as their upper bound."""
        return [
            variable
            for variable in self.variables.values()
            if variable.is_int_array and plain_name(variable.type.upper) == size
        ]

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def add_coding(self, name: str, coding: str) -> None:
        """Add to what the table below the cell says of how a variable was coded."""
        self.codings.setdefault(name, []).append(coding)

    def report(self, name: str, problem: str) -> None:
        self.problems.append(f"{name}: {problem}")

    def discard(self, name: str) -> None:
        """Mark a variable as failed, so that later steps skip it."""
        self.failed.add(name)
        self.supplied.pop(name, None)

    @contextmanager
    def working_on(self, name: str) -> Iterator[None]:
        """Report a DataError from this block as the variable's problem, and discard it."""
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
