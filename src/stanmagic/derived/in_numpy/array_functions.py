"""Stan's operators, indexing and commonest functions, on lazy arrays."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.arrays import Floats
from stanmagic.derived.in_numpy.lazy_arrays import (
    Lazy,
    constant,
    element,
    elementwise,
    reduced,
    select,
    tabulate,
)

_FEWEST_FOR_BLAS = 12  # Terms in a sum. With fewer, its threads cost more than they save.


def log1p_exp(x: Floats) -> Floats:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


def log1m_exp(x: Floats) -> Floats:
    return np.where(x > -math.log(2), np.log(-np.expm1(x)), np.log1p(-np.exp(x)))


def log_sum_exp(values: Floats) -> Floats:
    """Return the log of the sum of exp(values) along the first axis."""
    top = np.nan_to_num(values.max(axis=0), nan=np.nan, neginf=0)
    return np.asarray(top + np.log(np.exp(values - top).sum(axis=0)))


def _test(compare: Callable[..., Any]) -> Callable[..., Floats]:
    """Return a comparison that gives NaN where it is given one."""
    return lambda *values: np.where(np.isnan(reduce(np.maximum, values)), np.nan, compare(*values))


# fmt: off
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "+": np.add, "-": np.subtract, ".*": np.multiply, "./": np.divide, "^": np.power,
    ".^": np.power, "%": np.fmod, "%/%": lambda a, b: np.trunc(a / b),
    "<": _test(np.less), "<=": _test(np.less_equal), ">": _test(np.greater),
    ">=": _test(np.greater_equal), "==": _test(np.equal), "!=": _test(np.not_equal),
    "&&": _test(np.logical_and), "||": _test(np.logical_or), "!": _test(np.logical_not),
    "abs": np.abs, "sqrt": np.sqrt, "cbrt": np.cbrt, "square": np.square, "pow": np.power,
    "inv": np.reciprocal, "inv_sqrt": lambda x: 1 / np.sqrt(x), "inv_square": lambda x: 1 / (x * x),
    "exp": np.exp, "expm1": np.expm1, "log": np.log, "log2": np.log2, "log10": np.log10,
    "log1p": np.log1p, "log1m": lambda x: np.log1p(-x), "lgamma": special.gammaln,
    "sin": np.sin, "cos": np.cos, "tan": np.tan, "tanh": np.tanh, "atan": np.arctan,
    "floor": np.floor, "ceil": np.ceil, "fmin": np.minimum, "fmax": np.maximum,
    "fma": lambda a, b, c: a * b + c, "step": _test(lambda x: x >= 0),
    "logit": special.logit, "inv_logit": special.expit, "Phi": special.ndtr,
    "Phi_approx": lambda x: special.expit((0.07056 * x * x + 1.5976) * x),
    "inv_cloglog": lambda x: -np.expm1(-np.exp(x)),
    "log1p_exp": log1p_exp, "log1m_exp": log1m_exp,
    "log_inv_logit": lambda x: -log1p_exp(-x), "log1m_inv_logit": lambda x: -log1p_exp(x),
    "log_diff_exp": lambda a, b: a + log1m_exp(b - a),
    "log_mix": lambda w, a, b: np.logaddexp(np.log(w) + a, np.log1p(-w) + b),
}
# fmt: on


def _dot(left: Floats, right: Floats) -> Any:
    """Return the sum of products along the first axis."""
    for data, draws in ((left, right), (right, left)):
        is_matrix_product = data.shape[-1] == 1 and math.prod(draws.shape[1:-1]) == 1
        if is_matrix_product and len(data) >= _FEWEST_FOR_BLAS:
            return np.tensordot(data[..., 0], draws.reshape(len(draws), -1), (0, 0))
    return np.einsum("k...,k...->...", left, right)


def span(first: int, last: int) -> Lazy:
    return constant(np.arange(first, last + 1))


def indexed(array: Lazy, *indexes: Lazy | None) -> Lazy:
    """Return `array[indexes]`. Each is a scalar, a vector, or None for the whole axis."""
    padded = [*indexes, *[None] * (len(array.shape) - len(indexes))]
    shape = [
        size if index is None else index.shape[0]
        for index, size in zip(padded, array.shape, strict=True)
        if index is None or index.shape
    ]

    def element_at(*counters: Lazy) -> Lazy:
        left = iter(counters)
        at = [next(left) if i is None else element(i, next(left)) if i.shape else i for i in padded]
        return element(array, *at)

    return tabulate(shape, element_at)


def product(left: Lazy, right: Lazy, rank: int) -> Lazy:
    """Return `left * right`, which Stan's types show to have `rank` axes."""
    dot = partial(reduced, _dot)
    match left.shape, right.shape:
        case ((), _) | (_, ()):
            return elementwise(np.multiply, left, right)
        case (n,), (m,) if rank:
            return tabulate(
                (n, m), lambda i, j: elementwise(np.multiply, element(left, i), element(right, j))
            )
        case (n, _), (_,):
            return tabulate((n,), lambda i: dot(indexed(left, i), right))
        case (_,), (_, m):
            return tabulate((m,), lambda j: dot(left, indexed(right, None, j)))
        case (n, _), (_, m):
            return tabulate((n, m), lambda i, j: dot(indexed(left, i), indexed(right, None, j)))
    return dot(left, right)


def transposed(array: Lazy) -> Lazy:
    is_matrix = len(array.shape) == 2
    return tabulate(array.shape[::-1], lambda i, j: element(array, j, i)) if is_matrix else array


def stacked(items: Sequence[Lazy]) -> Lazy:
    """Return the literal `[a, b]` or `{a, b}`."""
    return reduce(_appended, [_repeated(item, constant(1)) for item in items])


def _appended(first: Lazy, second: Lazy) -> Lazy:
    first, second = (part if part.shape else stacked([part]) for part in (first, second))
    count = first.shape[0]

    def element_at(index: Lazy, *rest: Lazy) -> Lazy:
        beyond = elementwise(lambda at: at - count, index)
        is_first = elementwise(lambda at: at <= count, index)
        return select(is_first, element(first, index, *rest), element(second, beyond, *rest))

    return tabulate((count + second.shape[0], *first.shape[1:]), element_at)


def _repeated(item: Lazy, *counts: Lazy) -> Lazy:
    shape = (*(count.integer() for count in counts), *item.shape)
    return tabulate(shape, lambda *at: element(item, *at[len(counts) :]))


def _reduction(function: Callable[..., Any], of_two: Any = None) -> Callable[..., Lazy]:
    """Return a function of one vector, which with two arguments is `of_two` of each element."""
    return lambda *parts: elementwise(of_two, *parts) if parts[1:] else reduced(function, *parts)


def _of_rank(rank: int) -> Callable[[Lazy], Lazy]:
    """Return a conversion that changes nothing, and raises for an array of any other rank."""
    return lambda array: {len(array.shape): array}[rank]


def _log_softmax(vector: Lazy) -> Lazy:
    return elementwise(np.subtract, vector, reduced(log_sum_exp, vector))


def _is_nan(value: Lazy) -> Lazy:
    if value.n_draws > 1:  # Only in data does NaN mean a missing value, and not an unknown one.
        raise NotUnderstood
    return elementwise(np.isnan, value)


FUNCTIONS: dict[str, Callable[..., Lazy]] = {
    **{name: partial(elementwise, function) for name, function in ELEMENTWISE.items()},
    **dict.fromkeys(("to_vector", "to_row_vector", "to_array_1d"), _of_rank(1)),
    **dict.fromkeys(("rep_vector", "rep_row_vector", "rep_array", "rep_matrix"), _repeated),
    "to_matrix": _of_rank(2),
    "transpose": transposed,
    "append_row": _appended,
    "row": indexed,
    "col": lambda matrix, at: indexed(matrix, None, at),
    "head": lambda x, n: indexed(x, span(1, n.integer())),
    "tail": lambda x, n: indexed(x, span(x.shape[0] - n.integer() + 1, x.shape[0])),
    "segment": lambda x, at, n: indexed(x, span(at.integer(), at.integer() + n.integer() - 1)),
    "size": lambda x: constant(x.shape[0]),
    "rows": lambda x: constant(x.shape[0]),
    "cols": lambda x: constant(x.shape[-1]),
    "num_elements": lambda x: constant(math.prod(x.shape)),
    "is_nan": _is_nan,
    "pi": lambda: constant(math.pi),
    "sum": _reduction(partial(np.sum, axis=0)),
    "mean": _reduction(partial(np.mean, axis=0)),
    "sd": _reduction(partial(np.std, axis=0, ddof=1)),
    "min": _reduction(partial(np.min, axis=0), np.minimum),
    "max": _reduction(partial(np.max, axis=0), np.maximum),
    "log_sum_exp": _reduction(log_sum_exp, np.logaddexp),
    "log_softmax": _log_softmax,
    "softmax": lambda vector: elementwise(np.exp, _log_softmax(vector)),
    "dot_product": partial(reduced, _dot),
    "rows_dot_product": lambda left, right: tabulate(
        left.shape[:1], lambda i: reduced(_dot, indexed(left, i), indexed(right, i))
    ),
}
