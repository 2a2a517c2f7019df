"""Rewrites a VAR=EXPR so that it treats new rows exactly as it treated the fitted ones.

`x - x.mean()` becomes `x - 3.2`. What is left holds only columns, numbers and operations on one
row at a time, which also makes it safe to evaluate when it comes from a saved file.
"""

import ast
import math
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import pandas as pd

from stanmagic.data.readings import Computed, Input
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied, from_column
from stanmagic.errors import DataError

COLUMN_PREFIX = "column "
_METHODS = {"abs", "astype", "between", "clip", "eq", "fillna", "isin", "isna", "map", "notna"}
_METHODS |= {"lower", "replace", "round", "startswith", "strip", "to_numpy", "upper"}
_ATTRIBUTES = {"day", "dayofweek", "dayofyear", "dt", "hour", "month", "str", "values", "year"}
_ATTRIBUTES |= {"days"}
_FUNCTIONS: dict[str, object] = {
    "np.where": np.where,
    "np.clip": np.clip,
    "pd.Categorical": pd.Categorical,
}
_FUNCTIONS |= {"abs": abs, "np.round": np.round, "round": round, "pd.Timestamp": pd.Timestamp}
# Only these are run a second time, since anything else might have side effects.
SUMMARIES = {"len", "max", "mean", "median", "min", "quantile", "std", "sum", "var"}
SUMMARIES |= {"float", "log", "nanmean", "nanstd", "sqrt"}


class _NotRowwise(Exception):
    """Some part of an expression may depend on other rows, or cannot be written down."""


def column_node(name: str) -> ast.Name:
    """Return the node that stands for a column. No variable of the user's can have its name."""
    return ast.Name(COLUMN_PREFIX + name, ast.Load())


def columns_in(tree: ast.AST) -> set[str]:
    names = (node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {name.removeprefix(COLUMN_PREFIX) for name in names if name.startswith(COLUMN_PREFIX)}


def freeze(
    tree: ast.expr, typed: str, table: Table, run: Callable[[ast.expr], object] | None = None
) -> Computed | None:
    """Return the expression as a reading for any rows, or None if it is not row by row.

    `run` evaluates its summaries, such as `x.mean()`. With no `run`, nothing is evaluated.
    """
    freezer = _Freezer(run)
    try:
        text = ast.unparse(freezer.rows(tree))
    except (_NotRowwise, DataError, RecursionError):
        return None
    # Text that is taken apart, as by .str.startswith, may be anything. Other text is a label.
    is_parsed = any(getattr(node, "attr", "") == "str" for node in ast.walk(tree))
    inputs = (_input(name, from_column(table, name), is_parsed) for name in freezer.columns)
    return Computed(text, tuple(inputs), typed)


def _input(name: str, column: Supplied, is_parsed: bool) -> Input:
    kind = kind_of_values(column)
    is_exact = kind == "text" or (column.data.dtype.kind == "i" and column.ordered)
    if column.categories is not None and is_exact and not is_parsed:
        return Input(name, "categories", column.categories, column.ordered)
    return Input(name, kind, tuple(column.distinct[1]) if kind == "text" and not is_parsed else ())


def kind_of_values(column: Supplied) -> Literal["numbers", "times", "text", "any"]:
    if column.is_numeric:
        return "numbers"
    if column.data.dtype.kind in "Mm":
        return "times"
    inferred = pd.api.types.infer_dtype(column.data.ravel())
    if inferred == "string":
        return "text"
    return "times" if inferred.startswith(("date", "time", "period")) else "any"


class _Freezer:
    """Rewrites a tree with `_0`, `_1`, ... for its columns and literals for all else."""

    def __init__(self, run: Callable[[ast.expr], object] | None) -> None:
        self._run = run
        self.columns: dict[str, str] = {}

    def rows(self, node: ast.expr) -> ast.expr:
        """Rewrite a node that may have a value for each row."""
        match node:
            case ast.Name(name) if name.startswith(COLUMN_PREFIX):
                column = name.removeprefix(COLUMN_PREFIX)
                return ast.Name(self.columns.setdefault(column, f"_{len(self.columns)}"))
            case ast.BinOp(left, operator, right) if not isinstance(operator, ast.MatMult):
                return ast.BinOp(self.rows(left), operator, self.rows(right))
            case ast.UnaryOp(sign, operand):
                return ast.UnaryOp(sign, self.rows(operand))
            case ast.Compare(left, tests, others):
                return ast.Compare(self.rows(left), tests, [*map(self.rows, others)])
            case ast.Tuple(items) | ast.List(items):
                return ast.Tuple([*map(self.rows, items)])
            case ast.Attribute(owner, name) if name in _ATTRIBUTES and columns_in(owner):
                return ast.Attribute(self.rows(owner), name)
            case ast.Call(ast.Attribute(owner, name), arguments, keywords) if (
                name in _METHODS and columns_in(owner)
            ):
                method = ast.Attribute(self.rows(owner), name)
                return ast.Call(method, [*map(self._fixed, arguments)], self._keywords(keywords))
            case ast.Call(function, arguments, keywords) if named := self._function(function):
                parts = (
                    [*map(self.rows, arguments)]
                    if named != "pd.Categorical"
                    else self._categorical_arguments(arguments)
                )
                return ast.Call(ast.Name(named), parts, self._keywords(keywords))
        return literal(self._value(node))

    def _categorical_arguments(self, arguments: list[ast.expr]) -> list[ast.expr]:
        return [*map(self.rows, arguments[:1]), *map(self._fixed, arguments[1:])]

    def _keywords(self, keywords: list[ast.keyword]) -> list[ast.keyword]:
        return [ast.keyword(keyword.arg, self._fixed(keyword.value)) for keyword in keywords]

    def _fixed(self, node: ast.expr) -> ast.expr:
        """Rewrite a node that must be the same for all rows, as a literal."""
        if isinstance(node, ast.Name) and node.id in ("int", "float", "bool", "str"):
            return ast.Constant(node.id)
        return literal(self._value(node), lists=True)

    def _function(self, node: ast.expr) -> str | None:
        """Return the usual name of a function that works row by row, or None for any other."""
        text = ast.unparse(node)
        if not all(part.isidentifier() for part in text.split(".")):
            return None
        if self._run is None:
            is_numpy = text.startswith("np.")
            function = _FUNCTIONS.get(text, getattr(np, text[3:], None) if is_numpy else None)
        else:
            function = self._run(node)
        if isinstance(function, np.ufunc) and function.signature is None:
            name = function.__name__
            return f"np.{name}" if getattr(np, name, None) is function else None
        return next((name for name, known in _FUNCTIONS.items() if function is known), None)

    def _value(self, node: ast.expr) -> object:
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            called = [part.func for part in ast.walk(node) if isinstance(part, ast.Call)]
            names = {ast.unparse(function).rpartition(".")[2] for function in called}
            if self._run is None or not names <= SUMMARIES:
                raise _NotRowwise from None
            return self._run(node)


def literal(value: Any, lists: bool = False) -> ast.expr:
    """Return a node for a number, text or time, or with `lists`, for a list or dict of them."""
    if isinstance(value, pd.Timestamp):
        return ast.Call(ast.Name("pd.Timestamp"), [ast.Constant(value.isoformat())], [])
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        return ast.Constant(value)
    if isinstance(value, int | float) and math.isfinite(value):
        # Written as a sign, so that (-2) ** x keeps its brackets.
        return ast.UnaryOp(ast.USub(), ast.Constant(-value)) if value < 0 else ast.Constant(value)
    if lists and isinstance(value, dict):
        pairs = [(literal(k), literal(v)) for k, v in value.items()]
        return ast.Dict([key for key, _ in pairs], [item for _, item in pairs])
    if lists and isinstance(value, list | tuple | set):
        return ast.List([literal(item) for item in value])
    raise _NotRowwise
