"""Which columns of an expression pass their blanks on to its result.

`sex == "F"` must not turn a blank into 0, but `age.fillna(0)` has said what a blank means.
"""

import ast
import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data.sources.rowwise import column_node, columns_in

_HANDLES_BLANKS = re.compile(
    r"(is|not|fill|drop)_?(na|nan|null)|isfinite|nan_to_num|[fb]fill|interpolate|combine_first"
    r"|fmax|fmin"
)
_UNDECIDED = "rows that are undecided"


def unguarded_columns(tree: ast.expr) -> set[str]:
    """Return the columns whose blanks the expression does not handle itself."""
    guarded: set[str] = set()
    for call in _calls(tree):
        if _handles_blanks(call):
            guarded |= columns_in(call)
        elif _name(call) in ("where", "mask") and call.args:
            condition, *branches = call.args
            if any(map(_handles_blanks, _calls(condition))):
                # A branch that is not taken may be blank. One that is, stays blank by itself.
                plain = [branch for branch in branches if not _compares(branch)]
                guarded = guarded.union(*map(columns_in, plain))
    return columns_in(tree) - guarded


def undecided_rows(tree: ast.expr, run: Callable[..., Any]) -> Iterator[Any]:
    """Yield masks of the rows where a comparison, as in `np.log(x) > 0`, meets a NaN that matters.

    `run` evaluates a tree, with any more columns as keywords.
    """
    for at, node in enumerate(ast.walk(tree)):
        if not isinstance(node, ast.Compare):
            continue
        sides = [side for side in (node.left, *node.comparators) if columns_in(side)]
        if len(sides) > 1 and isinstance(node.ops[0], ast.Eq | ast.NotEq):
            continue  # g != g.shift() marks where a run starts, as it should in the first row.
        for side in (run(operand) for operand in sides if not isinstance(operand, ast.Name)):
            if isinstance(side, pd.Series) and (gaps := side.isna()).any():
                true, false = (
                    np.asarray(run(_with_assumed_comparison(tree, at, sign), **{_UNDECIDED: marks}))
                    for sign, marks in ((ast.BitOr(), gaps), (ast.BitAnd(), ~gaps))
                )
                if true.shape == gaps.shape:
                    yield gaps.to_numpy() & (true != false)


def _with_assumed_comparison(tree: ast.expr, at: int, sign: ast.operator) -> ast.expr:
    """Return a copy in which one comparison is forced true or false in the undecided rows."""
    copy = deepcopy(tree)
    chosen = list(ast.walk(copy))[at]

    class Assume(ast.NodeTransformer):
        def visit_Compare(self, node: ast.Compare) -> ast.AST:
            if node is chosen:
                return ast.BinOp(node, sign, column_node(_UNDECIDED))
            return self.generic_visit(node)

    return Assume().visit(copy)  # type: ignore[no-any-return]


def _calls(tree: ast.expr) -> list[ast.Call]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call)]


def _name(call: ast.Call) -> str:
    return getattr(call.func, "attr", getattr(call.func, "id", ""))


def _handles_blanks(call: ast.Call) -> bool:
    return bool(_HANDLES_BLANKS.fullmatch(_name(call)))


def _compares(tree: ast.expr) -> bool:
    return any(isinstance(node, ast.Compare) for node in ast.walk(tree))
