"""Evaluates sizes and bounds such as `K - 1` and `max(y)`. Harder ones are left to Stan."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from stanmagic.lang import Expression
from stanmagic.lang.expressions import (
    Binary,
    Call,
    Conditional,
    Index,
    IntLiteral,
    Name,
    Number,
    Prefix,
)


def _divide(left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        return int(left / right)  # Stan rounds towards zero.
    return left / right


def _needs_a_scalar(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return an operator that refuses two arrays, on which Stan's differs from NumPy's."""

    def apply(*operands: Any) -> Any:
        if all(map(np.ndim, operands)):
            raise TypeError
        return function(*operands)

    return apply


BINARY: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": _needs_a_scalar(operator.mul),
    "/": _needs_a_scalar(_divide),
    "%/%": _divide,
    "%": lambda left, right: int(math.fmod(left, right)),
    "^": math.pow,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}
PREFIX: dict[str, Callable[..., Any]] = {"-": operator.neg, "+": operator.pos, "!": operator.not_}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "max": lambda *values: np.max(values),
    "min": lambda *values: np.min(values),
    "sum": np.sum,
    "prod": np.prod,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "square": np.square,
    "mean": np.mean,
    "sd": lambda values: np.std(values, ddof=1),
    "variance": lambda values: np.var(values, ddof=1),
    "num_elements": np.size,
    "choose": math.comb,
    "pi": lambda: math.pi,
    "positive_infinity": lambda: math.inf,
    "negative_infinity": lambda: -math.inf,
}


def evaluate(expression: Expression | None, values: Mapping[str, Any]) -> Any:
    """Return the expression's number or array, or None if `values` cannot give it."""
    if expression is None:
        return None
    try:
        with np.errstate(all="raise"):
            return _value(expression, values)
    except (LookupError, TypeError, ValueError, ArithmeticError, RecursionError):
        return None


def _value(node: Expression, values: Mapping[str, Any]) -> Any:
    if isinstance(node, Number):
        return int(node.value) if isinstance(node, IntLiteral) else float(node.value)
    if isinstance(node, Name):
        return values[node.value]
    parts = [_value(part, values) for part in node.parts]
    if isinstance(node, Conditional):
        chosen = parts[1] if parts[0] else parts[2]
        return chosen * 1.0 if any(isinstance(branch, float) for branch in parts[1:]) else chosen
    if isinstance(node, Index) and all(isinstance(at, int) and at > 0 for at in parts[1:]):
        result = parts[0][tuple(at - 1 for at in parts[1:])]
    else:
        table = {Binary: BINARY, Prefix: PREFIX, Call: FUNCTIONS}[type(node)]
        result = table[node.value](*parts)
    result = result.item() if isinstance(result, np.generic) else result
    return int(result) if isinstance(result, bool) else result


def names_in(expression: Expression | None) -> set[str]:
    if expression is None:
        return set()
    if isinstance(expression, Name):
        return {expression.value}
    return set().union(*map(names_in, expression.parts))


def plain_name(expression: Expression | None) -> str | None:
    """Return the name, if the expression is nothing but a name, and otherwise None."""
    return expression.value if expression is not None and isinstance(expression, Name) else None


def solve(expression: Expression, name: str, target: int, values: Mapping[str, Any]) -> int | None:
    """Return the one value of `name` that makes a size such as `2 * K - 1` equal `target`."""
    if not _is_linear(expression, name):
        return None
    start, after = (evaluate(expression, {**values, name: trial}) for trial in (0, 1))
    if not isinstance(start, int) or not isinstance(after, int) or start == after:
        return None
    answer, rest = divmod(target - start, after - start)
    return None if rest or answer < 0 else answer


def _is_linear(node: Expression, name: str) -> bool:
    holders = [part for part in node.parts if name in names_in(part)]
    allowed = node.value in ("+", "-") or (node.value == "*" and len(holders) == 1)
    return not holders or (allowed and all(_is_linear(part, name) for part in holders))
