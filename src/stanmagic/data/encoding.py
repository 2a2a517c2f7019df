"""Reads new rows for a fit, and binds them as the fitted ones were."""

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.outcomes import indexed_sizes
from stanmagic.data.bound import BoundData
from stanmagic.data.encoder import Recipe
from stanmagic.data.gaps import with_new_gaps
from stanmagic.data.labels import Array
from stanmagic.data.readings import Columns, Terms, Unrepeatable
from stanmagic.data.rebinding import FittedCoding, bind_again, fixed_sizes
from stanmagic.data.reshaping.reshaped_rows import grid_for_rows, key_columns, sorted_into_groups
from stanmagic.data.sources.apply_reading import read
from stanmagic.data.sources.collection import read_sources
from stanmagic.data.sources.earlier import EarlierBinding
from stanmagic.data.sources.frames import Table, is_column, is_frame, table_of
from stanmagic.data.sources.matching import is_same, named_columns
from stanmagic.data.sources.supplied import Supplied, from_column, from_value
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.wording import shown, shown_all
from stanmagic.errors import DataError, did_you_mean
from stanmagic.lang import Program


@dataclass(frozen=True)
class NewRows:
    """The bound data of new rows."""

    data: BoundData
    stand_ins: frozenset[str]  # Outcomes that were not given, and hold values that mean nothing.


def encode_rows(
    program: Program,
    fitted: BoundData,
    sources: Sequence[object],
    columns: Mapping[str, str | Sequence[str]],
    outcomes: Collection[str],
    read_outcomes: bool = True,
    unused: Collection[str] = (),
) -> NewRows:
    """Return the fit's data with new rows in place of the fitted ones.

    A dict or `columns` gives variables outright, and the rest are read from a dataframe. `outcomes`
    may be absent. `unused` are variables that will have no effect, and so are not read.
    """
    if (table := long_table_in(fitted, sources)) is not None:
        if columns:
            raise DataError(
                "After a fit to a long table, rename the columns in the dataframe itself."
            )
        data, absent = grid_for_rows(program, fitted, table, outcomes, read_outcomes)
        return NewRows(data, frozenset(absent))
    gaps = fitted.encoder.gaps
    unused = {*unused, *(name for own in gaps for name in (own.slots, own.is_missing))}
    rows = NewRowReader(program, fitted, {*outcomes, *unused})
    collected = read_sources([rows.as_source(source) for source in sources], None)
    entries = {name: value for source in collected.entries for name, value in source.values.items()}
    for name in [*entries, *columns]:
        if name not in rows.declared:
            raise DataError(
                f"The data block declares no {name}.{did_you_mean(name, rows.declared)} A dict "
                "gives Stan's variables; to give columns, pass a dataframe."
            )
    for earlier in collected.earlier:
        rows.new |= {
            name: earlier.supplied(name) for name in rows.by_row if name in earlier.bound.values
        }
    rows.new |= {name: from_value(value, f'dict entry "{name}"') for name, value in entries.items()}
    rows.new |= {name: named_columns(names, collected)[0] for name, names in columns.items()}
    tables = sorted(collected.tables, key=rows.sort_key)
    for name in [name for name in [*rows.by_row, *rows.constants] if name not in rows.new]:
        if name not in unused and (read_outcomes or name not in outcomes):
            rows.read(name, tables)
    of_rows = {supplied.table for supplied in rows.new.values()}
    for name in [name for name in rows.by_group if name not in rows.new]:
        rows.read(name, [table for table in tables if table not in of_rows])
    new = rows.to_new_rows(tables)
    data, ragged = new.data, fitted.encoder.ragged
    if ragged and ragged.counts not in rows.new:
        if not tables:
            raise DataError(
                f'New rows for this fit are a dataframe with the column "{ragged.column}".'
            )
        data = sorted_into_groups(program, data, ragged, tables[0])
    return NewRows(with_new_gaps(data, fitted), new.stand_ins.difference(unused))


def long_table_in(fitted: BoundData, sources: Sequence[object]) -> Table | None:
    """Return the new rows as a table, if the fit's grids came from a long one and these are too."""
    keys, source = key_columns(fitted).values(), next(iter(sources), None)
    is_columns = isinstance(source, Mapping) and source.keys() >= set(keys)
    is_long = keys and len(sources) == 1 and (is_columns or is_frame(source))
    return table_of(source) if is_long else None


class NewRowReader:
    """Collects new values for a fit's variables, and checks them in words about new rows."""

    def __init__(self, program: Program, fitted: BoundData, outcomes: Collection[str]) -> None:
        self._program, self._fitted, self._outcomes = program, fitted, outcomes
        self._fixed = fixed_sizes(program, fitted)
        self._recipes = {recipe.name: recipe for recipe in fitted.encoder.recipes}
        self._earlier = EarlierBinding(fitted)
        self._coding = FittedCoding(program, fitted, outcomes)
        self.declared = {variable.name: variable for variable in program.declared("data")}
        self.by_row = [n for n in self.declared if self._size(n) not in (None, *self._fixed)]
        sizes = {n for d in self.declared.values() for size in d.type.shape for n in size.names()}
        # Single values that were a column, the same in every row.
        self.constants = [
            name
            for name, recipe in self._recipes.items()
            if not recipe.sizes and isinstance(recipe.reading, Columns)
            if name not in sizes and name not in self._fixed
        ]
        self.by_group = [name for name, recipe in self._recipes.items() if recipe.per]
        self.new: dict[str, Supplied] = {}

    def as_source(self, source: object) -> object:
        """Return a dict of columns as a dataframe, and any other source as it is."""
        if is_column(source):
            raise DataError(
                "New rows are a dataframe. For one row write df.iloc[[0]], and for one column "
                'df[["x"]].'
            )
        has_terms = any(isinstance(recipe.reading, Terms) for recipe in self._recipes.values())
        if not isinstance(source, Mapping):
            return source
        if not has_terms:
            return table_of(source).native if self._holds_columns(source.keys()) else source
        # After a formula the user never saw Stan's variables.
        is_stans = self._fitted.encoder.formula is None and source.keys() <= self.declared.keys()
        return source if is_stans else table_of(source).native

    def _holds_columns(self, names: Set[str]) -> bool:
        """Return whether a dict's entries are the user's columns, and not Stan's variables."""
        recipes = [self._coding.recipe(name) for name in (*self.by_row, *self.constants)]
        changed = {
            column
            for recipe in recipes
            if recipe.reading != Columns((recipe.name,))
            for column in recipe.reading.columns
        }
        columns = {column for recipe in recipes for column in recipe.reading.columns}
        if names & changed and names <= columns - set(self.by_group):
            return True
        for name in sorted(filter(self._is_also_a_column, names)):
            raise DataError(
                f"{name} names both a column and a variable that was made from other values, so "
                "a dict could hold either. Give the column in a dataframe."
            )
        return False

    def _is_also_a_column(self, name: str) -> bool:
        """Return whether a name has two meanings, as `age` has after `age=age/10`."""
        is_read = any(name in recipe.reading.columns for recipe in self._recipes.values())
        own_recipe = self._recipes.get(name)
        is_as_it_was = own_recipe is None or (
            isinstance(own_recipe.reading, Columns) and own_recipe.reading.columns[-1:] == (name,)
        )
        return is_read and not is_as_it_was

    def sort_key(self, table: Table) -> tuple[int, int]:
        """Return a sort key that puts the dataframe of the rows before that of their groups."""
        by_row, by_group = (
            sum(
                column in table
                for name in names
                for column in self._coding.recipe(name).reading.columns
            )
            for names in (self.by_row, self.by_group)
        )
        return -by_row, by_group

    def read(self, name: str, tables: Sequence[Table]) -> None:
        """Add a variable to `new`, from the first table that has its columns, if one does."""
        recipe, is_optional = self._coding.recipe(name), name in self._outcomes
        reading = recipe.reading
        needed = reading.columns or ([name] if isinstance(reading, Unrepeatable) else [])
        with_columns = [table for table in tables if all(column in table for column in needed)]
        if not with_columns:
            return
        if isinstance(reading, Unrepeatable):
            as_it_is = from_column(with_columns[0], needed[0])
            was = self._earlier.supplied(name)
            if not reading.columns and is_same(replace(was, index=None), as_it_is):
                self.new[name] = as_it_is
            elif name in self.by_group:
                raise DataError(self._why_missing(name, tables))
            return
        gaps = [from_column(with_columns[0], column) for column in needed]
        gaps = [column for column in gaps if column.blank.any()]
        try:
            supplied = read(reading, with_columns[0])
        except DataError:
            if not gaps:
                raise
            supplied = gaps[0]
        is_imputed = any(g.name == name and not g.is_predicted for g in self._fitted.encoder.gaps)
        if is_optional and (supplied.blank.all() if is_imputed else supplied.blank.any()):
            return
        if gaps and supplied.blank.any():
            self._coding.require_finite(name, gaps[0])
        self.new[name] = supplied

    def to_new_rows(self, tables: Sequence[Table]) -> NewRows:
        """Code and bind the new values, with stand-ins for any outcomes that are absent."""
        new = {name: self._coding.coded(name, supplied) for name, supplied in self.new.items()}
        self._require_same_parameters(new)
        sizes = {
            size: len(supplied.data)
            for name, supplied in new.items()
            if name in self.by_row and supplied.data.ndim and (size := self._size(name))
        }
        absent = [name for name in self.by_row if self._size(name) in sizes and name not in new]
        if tables and not sizes:
            absent = self.by_row
        if lacking := [name for name in absent if name not in self._outcomes]:
            raise DataError("\n".join(dict.fromkeys(self._why_missing(n, tables) for n in lacking)))
        if not new and not absent:
            tied = [size for size in map(self._size, self.declared) if size in self._fixed]
            raise DataError(
                "The new data supply no variable that can be given new rows. "
                + (
                    self._why_fixed(tied[0] or "")
                    if tied and not self.by_row
                    else "They need the columns that the fit used."
                )
            )
        if tables and not sizes:  # The outcome is all that goes by row.
            sizes = {self._size(name) or "": len(tables[0]) for name in absent}
        new |= {name: self._stand_in(name, sizes[self._size(name) or ""]) for name in absent}
        sizes = {size: count for size, count in sizes.items() if size in self.declared}
        data = bind_again(self._program, self._fitted, new, sizes)
        if tables and len(sizes) == 1 and all(supplied.index is None for supplied in new.values()):
            (size,) = sizes  # No column was read, but the rows are still the dataframe's.
            data = replace(
                data, indexes={size: tables[0].index} if len(tables[0]) == sizes[size] else {}
            )
        for name in self.new:
            self._require_same_group_values(name, data.values[name])
        return NewRows(data, frozenset(absent))

    def _size(self, name: str) -> str | None:
        shape = self.declared[name].type.shape
        return plain_name(shape[0]) if shape else None

    def _require_same_parameters(self, new: Mapping[str, Supplied]) -> None:
        """Raise if the new values would change a size that is tied to parameters or groups."""
        for name, supplied in new.items():
            size = name if name in self._fixed else self._size(name) or ""
            count = len(supplied.data) if supplied.data.ndim else supplied.data.item()
            is_by_label = supplied.index is not None and size in self._fitted.labels
            if size in self._fixed and count != self._fitted.values[size] and not is_by_label:
                raise DataError(
                    f"{name} would change {size} from {self._fitted.values[size]} to {count}. "
                    + self._why_fixed(size)
                )

    def _why_fixed(self, size: str) -> str:
        reason = f"{size} is tied to {self._fixed[size]}, and the fit has no draws for new ones."
        if any(self._size(name) == size for name in self._outcomes if name in self.declared):
            return (
                f"{reason} To draw them for new rows, pass new_groups=True. To carry a series "
                "forward, use fit.forecast."
            )
        indexed = indexed_sizes(graph_of(self._program))
        if not any(
            size in (plain_name(self.declared[name].type.upper), plain_name(indexed.get(name)))
            for name in self.declared
            if self.declared[name].type.shape and name not in self._outcomes
        ) and not size.startswith("J_"):
            return reason  # It counts no groups, as the number of predictors does not.
        return f"{reason} To predict for a new group, name it in the rows and pass new_groups=True."

    def _why_missing(self, name: str, tables: Sequence[Table]) -> str:
        reading = self._coding.recipe(name).reading
        if isinstance(reading, Unrepeatable) and self._fitted.encoder.formula:
            return f"The formula cannot be repeated on new rows: {reading.reason}."
        if isinstance(reading, Unrepeatable):
            as_dict = (
                "" if self._is_also_a_column(name) else f'give them as {{"{name}": values}}, or '
            )
            return (
                f"{name} cannot be repeated on new rows: {reading.reason}. Make its new values in "
                f'the same way, and {as_dict}name their column: columns={{"{name}": "my_column"}}.'
            )
        present = [column for table in tables for column in table.names]
        absent = [column for column in reading.columns if column not in present]
        if not absent:
            return f"The new rows need {shown_all(reading.columns)} in one dataframe."
        hint = did_you_mean(absent[0], set(present) - set(reading.columns))
        what = f"column {shown(absent[0])}" if len(absent) == 1 else f"columns {shown_all(absent)}"
        return f"The new rows need the {what}, which the fit used.{hint}"

    def _stand_in(self, name: str, count: int) -> Supplied:
        """Return placeholder values for an absent outcome: the least that the fit had.

        A count gets 0, for which no number of trials is too few.
        """
        fitted, declared = self._fitted.values[name], self.declared[name].type
        row = fitted[:1]
        if np.isnan(row).any() and not np.isnan(fitted).all():
            row = np.where(np.isnan(row), np.nanmin(fitted), row)
        if declared.scalar == "int" and fitted.size:
            is_count = self._coding.recipe(name).groups is None and (
                declared.lower is None or declared.lower.value == "0"
            )
            outcomes = factors_of(graph_of(self._program)).outcomes
            is_category = any(
                outcome.has_categories for outcome in outcomes if outcome.name == name
            )
            is_category |= declared.lower is None and declared.upper is not None
            row = np.full_like(row, 0 if is_count and not is_category else fitted.min())
        paths = self._coding.recipe(name).groups
        return Supplied(np.repeat(row, count, axis=0), "a stand-in", paths=paths)

    def _require_same_group_values(self, index: str, codes: Array) -> None:
        """Raise if a new row has another group-level value than the fit has for its group.

        The row could not change that value, and must not seem to.
        """
        size, table = plain_name(self.declared[index].type.upper), self.new[index].table
        if size is None and index.startswith("index_"):
            size = index.replace("index_", "J_")
        if size is None or table is None or np.ndim(codes) != 1:
            return
        for recipe in self._recipes.values():
            if recipe.per == size and recipe.name not in self.new:
                self._require_same_for_group(recipe, codes, table)

    def _require_same_for_group(self, recipe: Recipe, codes: Array, table: Table) -> None:
        reading = recipe.reading
        if isinstance(reading, Unrepeatable) or not all(name in table for name in reading.columns):
            return
        supplied = read(reading, table)
        if supplied.blank.any() or (isinstance(reading, Columns) and not reading.columns):
            return
        now = self._coding.coded(recipe.name, supplied).data.astype(float)
        in_fit = self._fitted.values[recipe.name][codes - 1]
        if (
            in_fit.size == now.size
            and (differs := ~np.isclose(now.reshape(in_fit.shape), in_fit)).any()
        ):
            how = f'a dict: {{"{recipe.name}": ...}}'
            if self._is_also_a_column(recipe.name):
                how = "a second dataframe, indexed by the groups' labels"
            raise DataError(
                f"{recipe.name} has one value for each group, and {supplied.origin} has "
                f"{supplied.describe_first(differs.reshape(supplied.data.shape))}, which is not "
                "what the fit has for that group. Leave the column out, or change it for all "
                f"groups with {how}."
            )
