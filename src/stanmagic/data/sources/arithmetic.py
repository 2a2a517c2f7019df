"""The arithmetic of expressions and formulas: that of numbers, whatever type holds them.

NumPy's integers wrap around, and its booleans add as "or" and negate as "not". So an operation on
either is also done in floats, and those win where the two disagree.
"""

from __future__ import annotations

import ast
import math
import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data.sources.frames import LARGEST_EXACT_FLOAT, common_form, is_column
from stanmagic.errors import DataError

_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "Pow": operator.pow,
    "MatMult": operator.matmul,
    "USub": operator.neg,
}
_LOGIC: dict[str, Callable[..., Any]] = {
    "BitAnd": operator.and_,
    "BitOr": operator.or_,
    "Invert": operator.invert,
}
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "Eq": operator.eq,
    "NotEq": operator.ne,
    "Lt": operator.lt,
    "LtE": operator.le,
    "Gt": operator.gt,
    "GtE": operator.ge,
}
_BRACKETS = "Put each comparison in brackets: (a>0)&(b>0)."
# With a space, so that no variable of the user's has these names.
_OPERATE, _CALL = "apply operator", "apply function"
_NUMPY_OR_PANDAS = (np.ndarray, np.generic, pd.Series, pd.DataFrame)


def check_operators(tree: ast.expr, typed: str) -> None:
    """Refuse what Python would read otherwise than a statistician does."""
    for node in ast.walk(tree):
        match node:
            case ast.BinOp(op=ast.BitXor()):
                raise DataError(f"in {typed}, ^ is not a power in Python. Write **, as in x**2.")
            case ast.BinOp(op=ast.LShift() | ast.RShift()):
                raise DataError(f"in {typed}, << and >> are not comparisons. Write < or >.")
            case ast.Compare(left, _, [*_, right]) if (
                _is_logic(left) and left.col_offset == node.col_offset
            ) or (_is_logic(right) and right.end_col_offset == node.end_col_offset):
                raise DataError(f"in {typed}, & and | come before a comparison. {_BRACKETS}")


def _is_logic(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)


def evaluate(tree: ast.expr, scope: Mapping[str, Any], rows: Sequence[pd.Index[Any]]) -> Any:
    """Return the value of an expression, by this module's arithmetic.

    `rows` are the indexes of the dataframes, in whose order a plain array is taken to be.
    """
    routes = {_OPERATE: _operate, _CALL: partial(_call, rows)}
    return evaluate_in_numpy(_Route().visit(deepcopy(tree)), {**scope, **routes})


def evaluate_in_numpy(tree: ast.expr, scope: dict[str, Any]) -> Any:
    """Return the value of an expression as Python and NumPy compute it."""
    code = compile(ast.fix_missing_locations(ast.Expression(tree)), "<expression>", "eval")
    # log(0) is reported by row afterwards, which says more than NumPy's warning.
    with np.errstate(all="ignore"):
        return eval(code, scope)


class _Route(ast.NodeTransformer):
    """Rewrites operators and calls to go through `_operate` and `_call`."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        return self._operation(node.op, node.left, node.right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.USub | ast.Invert):
            return self._operation(node.op, node.operand)
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) > 1 or type(node.ops[0]).__name__ not in _COMPARISONS:
            return self.generic_visit(node)
        return self._operation(node.ops[0], node.left, node.comparators[0])

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return ast.Call(ast.Name(_CALL, ast.Load()), [node.func, *node.args], node.keywords)

    def _operation(self, sign: ast.AST, *operands: ast.expr) -> ast.expr:
        arguments = [ast.Constant(type(sign).__name__), *map(self.visit, operands)]
        return ast.Call(ast.Name(_OPERATE, ast.Load()), arguments, [])


def _operate(name: str, *operands: Any) -> Any:
    """Apply the operator that has this name in `ast`."""
    if name in _COMPARISONS:
        left, right = operands
        return _COMPARISONS[name](
            _with_float32_restored(left, right), _with_float32_restored(right, left)
        )
    operands = tuple(map(_to_numpy, operands))
    if name in _LOGIC:
        are_numbers = all(
            _kind(operand) in "biuf" or isinstance(operand, int) for operand in operands
        )
        return _LOGIC[name](*(map(_as_truth, operands) if are_numbers else operands))
    function = _ARITHMETIC[name]
    if name == "Pow" and all(isinstance(operand, int) for operand in operands):
        float(operands[0]) ** operands[1]  # 9**9**9 overflows here, and does not take an hour.
    if not any(map(_is_whole, operands)):
        return function(*operands)
    return _exact_or_in_floats(
        lambda: function(*operands),
        lambda: function(*(float(x) if isinstance(x, int) else _in_floats(x) for x in operands)),
        operands,
    )


def _with_float32_restored(column: Any, number: Any) -> Any:
    """Return a column in which a 32-bit rounding of `number` is replaced by the number.

    0.2 from a 32-bit column is a little over 0.2 in 64 bits, and must still equal it.
    """
    if not isinstance(column, pd.Series) or _kind(column) != "f" or type(number) is not float:
        return column
    return column.mask(column == float(np.float32(number)), number)


def _call(rows: Sequence[pd.Index[Any]], function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Call a function, and raise if it loses the index of a Series that is in another order."""
    if isinstance(function, np.ufunc) and len(arguments) > function.nin:
        # NumPy would write the result into the extra one.
        hint = " For another base, divide: np.log(x)/np.log(2)." if function is np.log else ""
        wanted = "one argument" if function.nin == 1 else f"{function.nin} arguments"
        raise DataError(f"{function.__name__} takes {wanted}.{hint}")
    labelled = [value for value in _flat(arguments) if _has_own_labels(value, rows)]
    if labelled and function is np.where and len(arguments) == 3 and labelled[0].ndim == 1:
        return _where_by_label(arguments)
    result = _call_on_numbers(function, arguments, keywords)
    keeps_labels = isinstance(result, pd.Series | pd.DataFrame) or not hasattr(result, "shape")
    is_lost = not keeps_labels and any(result.shape[:1] == value.shape[:1] for value in labelled)
    if is_lost and function not in (np.array, np.asarray):
        raise DataError(
            f"{getattr(function, '__name__', 'a function')} drops the index of a Series that is "
            "not in the dataframe's order. Make the Series a column of the dataframe, or to go by "
            "position, pass its .to_numpy()."
        )
    return result


def _call_on_numbers(function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Call a function, and if it is given integers or booleans, call it on floats too.

    Only functions of Python, NumPy and pandas are run twice: others may have side effects.
    """
    owner = getattr(function, "__self__", None)
    is_method = isinstance(owner, _NUMPY_OR_PANDAS)
    is_numpy = isinstance(function, np.ufunc) or getattr(function, "__module__", "") == "numpy"
    operands = [owner, *_flat(arguments)]
    if not (is_method or is_numpy or function in (pow, sum, math.prod)) or not any(
        map(_is_whole, operands)
    ):
        return function(*arguments, **keywords)

    def in_floats() -> Any:
        same = getattr(_in_floats(owner), function.__name__) if is_method else function
        return same(*map(_in_floats, arguments), **keywords)

    return _exact_or_in_floats(lambda: function(*arguments, **keywords), in_floats, operands)


def _exact_or_in_floats(
    exactly: Callable[[], Any], in_floats: Callable[[], Any], operands: Any
) -> Any:
    """Return the exact result, or the one in floats where the exact one fails or disagrees."""
    try:
        exact = exactly()
    except (TypeError, ValueError, OverflowError, NotImplementedError):
        if (rough := _floats_or_none(in_floats)) is None:
            raise
        return rough
    is_wide_float = _kind(exact) == "f" and np.asarray(exact).itemsize >= 8
    if is_wide_float or _kind(exact) not in "biufO":
        return exact
    rough = _floats_or_none(in_floats)
    if rough is None or np.shape(rough) != np.shape(exact):
        return exact
    if _kind(exact) in "fO" or _largest(rough) >= 2**63:
        return rough
    # Long identifiers are exact as integers only.
    if any(_largest(operand) > LARGEST_EXACT_FLOAT for operand in operands if _is_whole(operand)):
        return exact
    agree = np.isclose(np.asarray(_in_floats(exact)), rough, rtol=1e-9, atol=0, equal_nan=True)
    return exact if agree.all() else rough


def _floats_or_none(compute: Callable[[], Any]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            result = compute()
    except (TypeError, ValueError, IndexError, KeyError, AttributeError):
        return None
    return result + 0.0 if _kind(result) == "f" else None  # -0.0 + 0.0 is 0.0.


def _kind(value: Any) -> str:
    """Return NumPy's letter for the elements' type, or "?" for what is not NumPy's or pandas'."""
    if isinstance(value, pd.DataFrame):
        return min((dtype.kind for dtype in value.dtypes), key="biuf".find, default="?")
    return str(value.dtype.kind) if isinstance(value, _NUMPY_OR_PANDAS) else "?"


def _is_whole(value: Any) -> bool:
    return _kind(value) in "biu"


def _in_floats(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_in_floats, value))
    return value.astype(float) if _is_whole(value) else value


def _largest(value: Any) -> float:
    return float(np.fmax.reduce(np.abs(np.asarray(_in_floats(value))), axis=None, initial=0))


def _to_numpy(value: Any) -> Any:
    """Return another library's column of integers or booleans as an array. Leave all else."""
    is_foreign = _kind(value) == "?" and not isinstance(value, int | float) and is_column(value)
    if is_foreign and (column := common_form(value)).dtype.kind in "biu":
        return column.to_numpy()
    return value


def _as_truth(value: Any) -> Any:
    if _kind(value) == "b":
        return value
    numbers = np.asarray(_in_floats(value), float)
    if not np.isin(numbers[~np.isnan(numbers)], (0, 1)).all():
        raise DataError(f"&, | and ~ are for true and false, or 1 and 0. {_BRACKETS}")
    return np.bool_(value) if isinstance(value, int) else value == 1


def _flat(arguments: Sequence[Any]) -> Iterator[Any]:
    for value in arguments:
        yield from value if isinstance(value, list | tuple) else [value]


def _has_own_labels(value: Any, rows: Sequence[pd.Index[Any]]) -> bool:
    """Return whether a pandas value has an index that is none of the dataframes'."""
    if not isinstance(value, pd.Series | pd.DataFrame):
        return False
    return not any(map(value.index.equals, rows or [pd.RangeIndex(len(value))]))


def _where_by_label(arguments: Sequence[Any]) -> pd.Series[Any]:
    """Return `np.where` of Series that are aligned by their index."""
    series = [value for value in arguments if isinstance(value, pd.Series)]
    index = series[0].index
    for other in (value.index for value in series if not value.index.equals(index)):
        if not (other.is_unique and index.isin(other).all()):
            raise DataError(
                "np.where is given Series whose indexes differ. Put them in one dataframe."
            )
    parts = [value.reindex(index) if isinstance(value, pd.Series) else value for value in arguments]
    return pd.Series(np.where(*parts), index)
