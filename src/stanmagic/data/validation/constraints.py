"""Bounds and constrained types, checked here so that the message can name column and row."""

from collections.abc import Callable

import numpy as np

from stanmagic.data.draft import BindingDraft
from stanmagic.data.grouping.indexes import group_size
from stanmagic.data.labels import Array
from stanmagic.data.sources.supplied import Supplied
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.data.variables import Variable
from stanmagic.data.wording import option, shown

TOLERANCE = 1e-8  # Stan's CONSTRAINT_TOLERANCE.
Rule = tuple[str, Callable[[Array], Array]]  # The function marks what breaks the rule.


def _is_off(values: Array, target: float) -> Array:
    return np.asarray(np.abs(values - target) > TOLERANCE)


def _diagonal(matrices: Array) -> Array:
    return np.diagonal(matrices, axis1=-2, axis2=-1)


def _is_not_positive_definite(matrices: Array) -> Array:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.eigvalsh(matrices) <= 0)
    return np.zeros(matrices.shape, bool)


NOT_NEGATIVE: Rule = ("have no negative values", lambda x: x < 0)
INCREASING: Rule = ("be strictly increasing", lambda x: np.diff(x) <= 0)
SYMMETRIC: Rule = ("be symmetric", lambda x: _is_off(x - np.swapaxes(x, -1, -2), 0))
DEFINITE: Rule = ("be positive definite", _is_not_positive_definite)
TRIANGULAR: Rule = ("have only zeros above the diagonal", lambda x: np.triu(x, 1) != 0)
POSITIVE_DIAGONAL: Rule = ("have a positive diagonal", lambda x: _diagonal(x) <= 0)
RULES: dict[str, list[Rule]] = {
    "simplex": [NOT_NEGATIVE, ("sum to 1", lambda x: _is_off(x.sum(-1), 1))],
    "unit_vector": [("have length 1", lambda x: _is_off((x**2).sum(-1), 1))],
    "sum_to_zero_vector": [("sum to 0", lambda x: _is_off(x.sum(-1), 0))],
    "sum_to_zero_matrix": [
        ("have rows that sum to 0", lambda x: _is_off(x.sum(-1), 0)),
        ("have columns that sum to 0", lambda x: _is_off(x.sum(-2), 0)),
    ],
    "ordered": [INCREASING],
    "positive_ordered": [NOT_NEGATIVE, INCREASING],
    "cov_matrix": [SYMMETRIC, DEFINITE],
    "corr_matrix": [
        SYMMETRIC,
        ("have ones on the diagonal", lambda x: _is_off(_diagonal(x), 1)),
        DEFINITE,
    ],
    "cholesky_factor_cov": [TRIANGULAR, POSITIVE_DIAGONAL],
    "cholesky_factor_corr": [
        TRIANGULAR,
        POSITIVE_DIAGONAL,
        ("have rows of length 1", lambda x: _is_off((x**2).sum(-1), 1)),
    ],
    "row_stochastic_matrix": [
        NOT_NEGATIVE,
        ("have rows that sum to 1", lambda x: _is_off(x.sum(-1), 1)),
    ],
    "column_stochastic_matrix": [
        NOT_NEGATIVE,
        ("have columns that sum to 1", lambda x: _is_off(x.sum(-2), 1)),
    ],
}


def check_constraints(draft: BindingDraft, variable: Variable, nan_is_allowed: bool) -> None:
    """Report values that break the variable's bounds, or the rules of its type."""
    values = np.asarray(draft.values[variable.name])
    if variable.type.scalar == "complex" or not values.size:
        return
    supplied = draft.supplied.get(variable.name) or Supplied(values, draft.origins[variable.name])
    for side in ("lower", "upper"):
        _check_bound(draft, variable, supplied, values, side, nan_is_allowed)
    is_square = variable.type.base[:3] != "cov" or values.shape[-1] == values.shape[-2]
    if not np.isfinite(values).all() or not is_square:
        return
    for rule, marks in RULES.get(variable.type.base, []):
        if (broken := np.asarray(marks(values))).any():
            place = np.argwhere(broken)[0][: len(variable.type.array_sizes)] + 1
            part = f"element [{','.join(map(str, place))}] of " if len(place) else ""
            sums = ""
            if rule == "sum to 1":
                sums = f": it sums to {values[tuple(place - 1)].sum():.10g}. Divide it by its sum"
            problem = f"`{variable.text}` must {rule}, and {part}{supplied.origin} does not{sums}."
            draft.report(variable.name, problem)
            return


def _check_bound(
    draft: BindingDraft,
    variable: Variable,
    supplied: Supplied,
    values: Array,
    side: str,
    nan_is_allowed: bool,
) -> None:
    expression = getattr(variable.type, side)
    bound = evaluate(expression, draft.values)
    size = group_size(draft, variable)
    if expression is None and size:
        # An index has these limits whether or not the program declares them.
        bound = 1 if side == "lower" else draft.values.get(size)
    if bound is None or np.shape(bound) != values.shape[values.ndim - np.ndim(bound) :]:
        return
    if expression is None and side == "lower" and not variable.name.startswith("index_"):
        return
    outside = np.asarray(values < bound if side == "lower" else values > bound)
    outside = outside & (np.isfinite(values) | nan_is_allowed)
    if nan_is_allowed:
        outside = outside | np.isnan(values)  # Stan holds NaN to be outside every bound.
    if not outside.any():
        return
    limit = shown(np.broadcast_to(bound, values.shape)[outside][0])
    if expression is not None and expression.text and expression.text != limit:
        limit = f"{expression.text} ({limit})"
    advice = "Correct the data or the bound."
    if draft.is_for_new_rows:
        advice = "Correct the data."
    elif size and variable.name not in draft.paths:
        advice = f"If these are labels, add {option('groups', supplied.column or variable.name)}."
    offence = f"{supplied.origin} has {supplied.describe_first(outside)}"
    if variable.name not in draft.supplied:
        offence = f"it is {shown(values.item())} ({supplied.origin})"
    draft.report(
        variable.name,
        f"`{variable.text}` must be at {'least' if side == 'lower' else 'most'} {limit}, but "
        f"{offence}. {advice}",
    )
