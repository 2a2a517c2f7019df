"""What a declaration says of a variable's values, as conditions beside an equation."""

from stanmagic.analysis.densities import DistributionCall
from stanmagic.equations.expression_writer import ExpressionWriter
from stanmagic.equations.maths import AT_LEAST, AT_MOST, Maths, text
from stanmagic.equations.value_shapes import At
from stanmagic.lang import Expression, StanType
from stanmagic.lang.expressions import Index, literal_value, split_indexes
from stanmagic.lang.statements import PLAIN_TYPES

_CONSTRAINTS = {
    "cholesky_factor_corr": "the Cholesky factor of a correlation matrix",
    "cholesky_factor_cov": "the Cholesky factor of a covariance matrix",
    "column_stochastic_matrix": "positive, with columns that sum to 1",
    "corr_matrix": "a correlation matrix",
    "cov_matrix": "a covariance matrix",
    "ordered": "in rising order",
    "positive_ordered": "positive, in rising order",
    "row_stochastic_matrix": "positive, with rows that sum to 1",
    "simplex": "positive, summing to 1",
    "sum_to_zero_matrix": "summing to 0 along each row and column",
    "sum_to_zero_vector": "summing to 0",
    "unit_vector": "of length 1",
}


def is_positive_half(declared: StanType, stated: DistributionCall) -> bool:
    """Return whether the bounds keep just the upper half of a distribution that centres on 0."""
    if stated.is_user_defined or stated.is_truncated or stated.traits.centre is None:
        return False
    centre = stated.arguments[stated.traits.centre]
    return literal_value(centre) == literal_value(declared.lower) == 0 and not declared.upper


def limits_of(
    writer: ExpressionWriter,
    declared: StanType,
    subject: Expression,
    at: At,
    stated: DistributionCall | None = None,
) -> list[Maths]:
    """Return the bounds and constraints on `subject`, less those that `stated` implies."""
    ends = [declared.lower, declared.upper]
    is_stans = stated is not None and not stated.is_user_defined
    if stated and is_stans:
        names = [parameter.name for parameter in stated.traits.parameters]
        arguments = dict(zip(names, stated.arguments, strict=False))
        for side, limit in enumerate(stated.traits.limits):
            is_same_number = limit.isdigit() and literal_value(ends[side]) == float(limit)
            if is_same_number or ends[side] == arguments.get(limit):
                ends[side] = None
    variable, indexes = split_indexes(subject)
    low, high = (
        writer.write(Index(parts=(end, *indexes)) if indexes and writer.rank(end) else end, at)
        if end
        else None
        for end in ends
    )
    value, conditions = writer.write(subject, at), []
    if low and high:
        conditions.append(AT_MOST.join([low, value, high]))
    elif end := low or high:
        conditions.append(value + (AT_LEAST if low else AT_MOST) + end)
    is_implied = stated and is_stans and stated.traits.constraint == declared.base
    if declared.base not in (*PLAIN_TYPES, "int") and not is_implied:
        words = _CONSTRAINTS.get(declared.base, declared.base)
        if len(indexes) > len(declared.array_sizes):  # The line is about only a part of it.
            conditions.append(writer.write(variable) + text(f" is {words}"))
        else:
            conditions.append(text(words))
    return conditions
