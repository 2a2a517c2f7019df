"""The magic's VAR=EXPR: Python over a dataframe's columns, then the notebook's variables."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data.grouping.same_rows import check_same_rows
from stanmagic.data.labels import Array, distinct, to_label
from stanmagic.data.sources.arithmetic import check_operators, evaluate, evaluate_in_numpy
from stanmagic.data.sources.blanks import undecided_rows, unguarded_columns
from stanmagic.data.sources.collection import Sources
from stanmagic.data.sources.frames import Table, is_column, is_frame
from stanmagic.data.sources.rowwise import COLUMN_PREFIX, SUMMARIES, column_node, freeze
from stanmagic.data.sources.supplied import (
    Supplied,
    any_in_row,
    from_column,
    from_columns,
    from_value,
    stack,
)
from stanmagic.data.wording import in_expression, listing, shown
from stanmagic.errors import DataError, did_you_mean

STRING_OR_BACKTICKS = re.compile(r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`([^`]*)`""")
# These depend on a row's neighbours or place, so they must see the rows that get dropped.
SEQUENTIAL = re.compile(
    r"shift|diff|pct_change|cum.*|roll.*|expanding|ewm|a?range|linspace|[fb]fill|interpolate"
)
PLAIN_FUNCTIONS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "sin", "cos", "floor", "ceil")
UNLABELLED = {"to_numpy", "values", "to_list", "tolist"}


class PythonExpression:
    """One parsed expression, and the tables whose columns it could mean."""

    def __init__(
        self, text: str, sources: Sources, note: Callable[[str], None], typed: str | None = None
    ) -> None:
        self.text = text.strip()
        self.typed = typed or self.text  # What the user wrote, if `text` was made from it.
        self._sources, self._note = sources, note
        self._variables = {"np": np, "pd": pd, **(sources.namespace or {})}
        self._quoted: dict[str, str] = {}
        self._tree = self._parse()
        check_operators(self._tree, self.typed)
        nodes = list(ast.walk(self._tree))
        self._called = {node.func for node in nodes if isinstance(node, ast.Call)}
        self._variables = _plain_functions(nodes, self._variables) | self._variables
        self._bare = self._bare_columns(nodes)
        self._dotted = {node: pair for node in nodes if (pair := self._dotted_column(node))}
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        self._methods = {node.attr for node in attributes}
        self._methods |= {node.id for node in self._called if isinstance(node, ast.Name)}
        if any(n.value in self._dotted and not hasattr(pd.Series, n.attr) for n in attributes):
            self._dotted = {}  # df["x"].log() is written for the frame's own library.

    def candidates(self) -> list[Supplied]:
        """Return the value, once for each table that has all the columns."""
        tables, columns = self._tables()
        return [self._value_on(table, columns) for table in tables]

    def is_rowwise(self) -> bool:
        """Return whether it holds only columns, numbers and operations on one row at a time."""
        return freeze(self._rewritten(self._bare), self.text, self._sources.tables[0]) is not None

    def value(self) -> object:
        """Return the value as Python gives it, for a Stan tuple."""
        tables, columns = self._tables()
        return self._run(self._rewritten(columns), self._read(tables[0], columns))

    def _parse(self) -> ast.expr:
        text = self.text
        if text in self._sources.column_names and not text.replace(".", "").isdigit():
            text = f"`{text}`"
        try:
            return ast.parse(STRING_OR_BACKTICKS.sub(self._unquote, text), mode="eval").body
        except (SyntaxError, ValueError, RecursionError) as error:
            raise DataError(
                f"{self.text} is not a Python expression ({error.args[0]}). Put backticks around "
                "a column name that has spaces or signs: `body mass`."
            ) from None

    def _unquote(self, match: re.Match[str]) -> str:
        if match[1]:
            return match[1]
        if match[2] not in self._sources.column_names:
            hint = did_you_mean(match[2], self._sources.column_names)
            raise DataError(f'there is no column "{match[2]}".{hint}')
        name = f"_quoted_{len(self._quoted)}_"
        self._quoted[name] = match[2]
        return name

    def _bare_columns(self, nodes: list[ast.AST]) -> dict[ast.AST, str]:
        """Return the column for each name that means one, with no dataframe written before it."""
        names = [node for node in nodes if isinstance(node, ast.Name)]
        local = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        local |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        columns = set(self._sources.column_names) - local
        return {
            node: column
            for node in names
            if (column := self._quoted.get(node.id, node.id)) in columns
            and node not in self._called
        }

    def _dotted_column(self, node: ast.AST) -> tuple[str, str] | None:
        """Return the frame's and the column's names, if the node is `df.x` or `df["x"]`."""
        match node:
            case ast.Attribute(value=ast.Name(id=name) as owner, attr=column):
                if hasattr(type(self._variables.get(name)), column):
                    return None
            case ast.Subscript(ast.Name(id=name) as owner, ast.Constant(str(column))):
                pass
            case _:
                return None
        frame = self._variables.get(name)
        if owner in self._bare or not is_frame(frame):
            return None
        table = self._sources.table_of(frame, name)
        if column not in table:
            raise DataError(f'{name} has no column "{column}".{did_you_mean(column, table.names)}')
        return name, column

    def _tables(self) -> tuple[list[Table | None], dict[ast.AST, str]]:
        """Return the tables that it could be evaluated on, and the column that each node means."""
        needed = list(dict.fromkeys(self._bare.values()))
        tables = [t for t in self._sources.tables if all(name in t for name in needed)]
        owners = {
            self._sources.table_of(self._variables[name], name) for name, _ in self._dotted.values()
        }
        if len(owners) == 1 and (not needed or owners <= set(tables)):
            dotted = {node: column for node, (_, column) in self._dotted.items()}
            return [*owners], self._bare | dotted
        if not needed:
            return [None], {}
        if not tables:
            raise DataError(
                f"{self.text} uses the columns {listing(needed)}, which are not in one dataframe. "
                "Merge the dataframes first."
            )
        return [*tables], self._bare

    def _value_on(self, table: Table | None, columns: dict[ast.AST, str]) -> Supplied:
        if table is not None and self._tree in columns:
            return from_column(table, columns[self._tree])
        parts = self._tree.elts if isinstance(self._tree, ast.Tuple | ast.List) else []
        if table is not None and parts and all(part in columns for part in parts):
            return from_columns(table, [columns[part] for part in parts])
        self._check_other_frames(table, columns)
        inputs, tree = self._read(table, columns), self._rewritten(columns)
        value = self._run(tree, inputs)
        origin = f"expression {self.typed}"
        if isinstance(value, tuple | list) and (
            any(map(is_column, value)) or (inputs and any(map(np.ndim, value)))
        ):
            names = [columns.get(part) or self._spelling(part) for part in parts]
            trees = getattr(tree, "elts", [])
            trees = trees if len(trees) == len(value) else [tree for _ in value]
            items = [
                self._with_blanks(from_value(item, origin), part, table, inputs)
                for item, part in zip(value, trees, strict=True)
            ]
            supplied = stack(items, names if len(names) == len(items) else [], origin)
        else:
            supplied = self._with_blanks(from_value(value, origin), tree, table, inputs)
        supplied = replace(supplied, expression=self.typed, columns=tuple(inputs))
        if "map" in self._methods and supplied.is_numeric:
            # Mapping a categorical keeps its old order, which would undo the numbers asked for.
            supplied = replace(supplied, categories=None, ordered=False)
        if table is None:
            return supplied
        if not any(map(SEQUENTIAL.fullmatch, self._methods)):
            supplied = replace(supplied, recompute=partial(self._recompute, table, columns))
        if not _runs_over(supplied, table):
            return supplied
        self._note_absent_labels(columns, inputs)
        frozen = freeze(tree, self.typed, table, partial(self._run, inputs=inputs))
        supplied = replace(supplied, reading=frozen)
        if supplied.index is None and self._dotted and self._methods & UNLABELLED:
            return supplied  # The user asked to go by position.
        return replace(supplied, table=table, index=table.index)

    def _with_blanks(
        self,
        supplied: Supplied,
        tree: ast.expr,
        table: Table | None,
        inputs: dict[str, pd.Series[Any]],
    ) -> Supplied:
        """Return the values, blank in each row that had a blank which the expression ignored."""
        if table is None or not _runs_over(supplied, table):
            return supplied
        blank = [any_in_row(from_column(table, name).blank) for name in unguarded_columns(tree)]
        blank += self._undecided_rows(tree, inputs)
        return supplied.blanked(np.logical_or.reduce(blank)) if blank else supplied

    def _undecided_rows(self, tree: ast.expr, inputs: dict[str, pd.Series[Any]]) -> list[Array]:
        return [*undecided_rows(tree, lambda node, **more: self._run(node, inputs | more))]

    def _evaluate(self, tree: ast.expr, scope: dict[str, Any], rows: list[pd.Index[Any]]) -> object:
        return evaluate(tree, scope, rows)

    def _check_other_frames(self, table: Table | None, columns: dict[ast.AST, str]) -> None:
        """Raise if a column of another dataframe would be paired with the wrong rows.

        pandas pairs the rows of two frames by index, whatever their other columns say.
        """
        methods = [node for node in self._called if isinstance(node, ast.Attribute)]
        summarised = {node.value for node in methods if node.attr in SUMMARIES}
        others = [
            pair for node, pair in self._dotted.items() if node not in {*columns, *summarised}
        ]
        used = (*columns.values(), *(column for _, column in others))
        for name, column in others:
            other = self._sources.table_of(self._variables[name], name)
            table = table or other
            if other is not table and (places := other.places_of(table.index)) is not None:
                supplied = from_column(other, column).take(places)
                supplied = replace(supplied, origin=f"{supplied.origin} of {name}", columns=used)
                check_same_rows(supplied, other, table, used)

    def _recompute(
        self, original: Table, columns: dict[ast.AST, str], table: Table, rows: Array
    ) -> Supplied | None:
        """Return the value for some rows of `table`, or None if it cannot be computed for them."""
        try:
            return self._value_on(table.take(rows), columns) if table is original else None
        except DataError:
            return None  # It also uses an array of the notebook's, which has all the rows.

    def _spelling(self, node: ast.expr) -> str:
        text = ast.unparse(node)
        for name, column in self._quoted.items():
            text = text.replace(name, in_expression(column))
        return text

    def _read(self, table: Table | None, columns: dict[ast.AST, str]) -> dict[str, pd.Series[Any]]:
        if table is None:
            return {}
        return {name: _trimmed(table.column(name)) for name in dict.fromkeys(columns.values())}

    def _rewritten(self, columns: dict[ast.AST, str]) -> ast.expr:
        """Return a copy of the tree with a `column_node` for each column."""

        def copy(node: Any) -> Any:
            if isinstance(node, list):
                return [copy(item) for item in node]
            if not isinstance(node, ast.AST):
                return node
            if node in columns:
                return column_node(columns[node])
            return type(node)(**{field: copy(child) for field, child in ast.iter_fields(node)})

        return copy(self._tree)  # type: ignore[no-any-return]

    def _run(self, tree: ast.expr, inputs: dict[str, pd.Series[Any]]) -> object:
        scope = self._variables | {COLUMN_PREFIX + name: series for name, series in inputs.items()}
        rows = [source.index for source in [*inputs.values()][:1] or self._sources.tables]
        try:
            return self._evaluate(tree, scope, rows)
        except DataError as error:
            raise DataError(f"in {self.typed}, {error}") from None
        except NameError as error:
            raise DataError(self._unknown_name(error.name or "")) from None
        except Exception as error:
            hint = ""
            if "truth value" in str(error):
                hint = " On columns, write (a>0)&(b>0), | and ~ in place of and, or and not."
            cause = f"{type(error).__name__}: {error}".rstrip(".")
            raise DataError(f"{self.typed} failed with {cause}.{hint}") from None

    def _unknown_name(self, name: str) -> str:
        known = [*map(in_expression, self._sources.column_names), *self._variables]
        is_called = any(isinstance(node, ast.Name) and node.id == name for node in self._called)
        hint = did_you_mean(name, [word for word in known if not word.startswith("_")])
        if is_called and hasattr(np, name):
            hint = f" Did you mean np.{name}?"
        return f"in {self.text}, {name} is neither a column nor a notebook variable.{hint}"

    def _note_absent_labels(
        self, columns: dict[ast.AST, str], inputs: dict[str, pd.Series[Any]]
    ) -> None:
        """Add a note for each comparison of a column with a label that no row has."""
        for node in ast.walk(self._tree):
            match node:
                case ast.Compare(left, [ast.Eq() | ast.NotEq()], [ast.Constant(label)]) if (
                    left in columns and not inputs[columns[left]].isin([label]).any()
                ):
                    labels = [*map(shown, from_value(inputs[columns[left]], self.text).distinct[1])]
                    self._note(
                        f'In {self.text}, no row of column "{columns[left]}" equals '
                        f"{shown(label)}. It holds {listing(sorted(labels)) or 'nothing'}."
                    )


class NumpyExpression(PythonExpression):
    """An expression as fits saved in format 1 computed it: by NumPy's rules, even for NaN > 0."""

    def _undecided_rows(self, tree: ast.expr, inputs: dict[str, pd.Series[Any]]) -> list[Array]:
        return []

    def _evaluate(self, tree: ast.expr, scope: dict[str, Any], rows: list[pd.Index[Any]]) -> object:
        return evaluate_in_numpy(tree, scope)


def _plain_functions(nodes: list[ast.AST], taken: Collection[str]) -> dict[str, Any]:
    """Return NumPy's functions that the expression calls with no `np.`, as R and Stan do."""
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    named = [(call.func.id, call) for call in calls if isinstance(call.func, ast.Name)]
    free = {*PLAIN_FUNCTIONS}.difference(taken)
    functions = {name: getattr(np, name) for name, _ in named if name in free}
    for name, call in named:
        # To NumPy, a second argument is where the result goes, and not the logarithm's base.
        if name in functions and (len(call.args) != 1 or call.keywords):
            advice = " For another base, use log10, log2 or log(x)/log(base)."
            raise DataError(f"{name} takes one argument.{advice if name == 'log' else ''}")
    return functions


def _runs_over(supplied: Supplied, table: Table) -> bool:
    """Return whether there is one value for each row of the table, in its order."""
    if supplied.index is None:
        return supplied.data.shape[:1] == (len(table),)
    return supplied.index.equals(table.index) and supplied.index.names == table.index.names


def _trimmed(series: pd.Series[Any]) -> pd.Series[Any]:
    """Return a copy with text trimmed as labels are, so `county == "AITKIN"` finds padded names."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        old = series.cat.categories
        new = [_trim(value) for value in old]
        kinds = pd.Index(new).dropna().unique()
        codes = np.append(kinds.get_indexer(pd.Index(new)), -1)[series.cat.codes.to_numpy()]
        values = pd.Categorical.from_codes(codes, kinds, ordered=series.cat.ordered)
        return pd.Series(values, series.index, name=series.name)
    if series.dtype != object:
        return series.copy()
    inferred = pd.api.types.infer_dtype(series)
    if inferred == "string":
        codes, labels = distinct(series.to_numpy())
        return pd.Series(np.array([*labels, None])[codes], series.index, object, series.name)
    if inferred == "boolean":
        return series.astype("boolean")  # On objects, ~True is -2.
    return pd.Series(map(_trim, series), series.index, dtype=object, name=series.name)


def _trim(value: object) -> object:
    return (to_label(value) or None) if isinstance(value, str) else value
