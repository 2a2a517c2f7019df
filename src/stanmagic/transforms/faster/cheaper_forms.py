"""Chooses the cheapest way to compute a density of many rows, and writes it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from stanmagic.lang import expressions as ex
from stanmagic.lang.distributions import distribution
from stanmagic.lang.expressions import Call, Expression, binary
from stanmagic.lang.printing import to_stan
from stanmagic.transforms.faster.least_squares import write_least_squares
from stanmagic.transforms.faster.row_algebra import (
    Counting,
    LinearTerm,
    NotRewritable,
    RowAlgebra,
    has_summation,
    times,
)
from stanmagic.transforms.faster.row_densities import RowDensity
from stanmagic.transforms.faster.row_table import RowTable
from stanmagic.transforms.stan_writer import StanWriter

# By family and inverse link, the family that takes the linear predictor.
_LINKED = {
    ("bernoulli", "inv_logit"): "bernoulli_logit",
    ("binomial", "inv_logit"): "binomial_logit",
    ("poisson", "exp"): "poisson_log",
}
_GLMS = {
    "normal": "normal_id_glm",
    "bernoulli_logit": "bernoulli_logit_glm",
    "binomial_logit": "binomial_logit_glm",
    "poisson_log": "poisson_log_glm",
}
# The precompiled header has these for vectors. Any other would lengthen the build by a third.
_VECTORISED = ("normal", "bernoulli_logit", "poisson_log")
_FEWEST_ROWS = 20  # A loop that is known to be shorter is left as it is.


def cheaper_form(
    algebra: RowAlgebra, density: RowDensity, switch: str, functions: StanWriter
) -> RowTable:
    """Return the code that replaces a density. Raise NotRewritable if nothing would be gained."""
    if _is_short(density) or all(map(algebra.is_data, density.arguments)):
        raise NotRewritable
    table = RowTable(algebra, _without_link(density), switch)
    # An empty loop checks no argument, but a density of empty vectors does.
    with table.model.block(f"if ({table.count})" if density.loop else ""):
        if regression := _regression(table):
            write_least_squares(table, *regression, functions)
        elif density.is_vectorised and (terms := _glm_terms(table)):
            _write_one_call(table, terms)
        elif not density.is_vectorised and table.density.family in _VECTORISED:
            _write_one_call(table)
        else:
            raise NotRewritable
    table.finish()
    return table


def _is_short(density: RowDensity) -> bool:
    rows = 1.0
    for loop in (step for step in density.nest if isinstance(step, Counting)):
        low, high = ex.literal_value(loop.low), ex.literal_value(loop.high)
        if low is None or high is None:
            return False
        rows *= high - low + 1
    return rows < _FEWEST_ROWS


def _predictor_position(family: str) -> int:
    return 2 if family.startswith("binomial") else 1


def _without_link(density: RowDensity) -> RowDensity:
    """Return `bernoulli(inv_logit(x))` as `bernoulli_logit(x)`, and the like."""
    at, arguments = _predictor_position(density.family), density.arguments
    match arguments[at:]:
        case [Call(link, [predictor]), *rest] if family := _LINKED.get((density.family, link)):
            return replace(density, family=family, arguments=(*arguments[:at], predictor, *rest))
    return density


def _regression(table: RowTable) -> tuple[list[LinearTerm], list[Expression]] | None:
    """Return the mean's terms and group indexes, if a few rows can stand for all."""
    algebra, density = table.algebra, table.density
    if density.family not in ("normal", "lognormal"):
        return None
    outcome, mean, scale = density.arguments
    if not algebra.is_data(outcome) or algebra.is_data(mean):
        return None
    if table.varies(scale) or has_summation(scale):
        return None
    terms, indexes = algebra.linear_terms(mean, density.rows, splits_groups=True), []
    for term in terms:
        own = algebra.group_indexes(term.coefficient, density.rows) if term.coefficient else []
        if own is None:
            return None
        indexes += own
    indexes = list(dict.fromkeys(indexes))
    if density.rows <= {index.value for index in indexes}:  # Each row has parameters of its own.
        return None
    # Crossed groups may have a single row in each cell, and then the rows stay as many.
    may_lose = len(indexes) > 1 and density.is_vectorised and not table.can_stay()
    return None if may_lose else (terms, indexes)


def _glm_terms(table: RowTable) -> list[LinearTerm] | None:
    """Return the terms of a vectorised statement's predictor, if a `_glm` would be faster."""
    algebra, density = table.algebra, table.density
    if density.family not in _GLMS or "_glm_" in density.written.value:
        return None
    if not all(algebra.is_quick_by_row(argument, density.rows) for argument in density.arguments):
        return None
    predictor = density.arguments[_predictor_position(density.family)]
    terms = algebra.linear_terms(predictor, density.rows)
    slopes = [term for term in table.shared(terms) if table.varies(term.predictor)]
    # Beside an intercept for each group, a single slope gains too little.
    fewest = 2 if any(table.varies(term.coefficient) for term in terms) else 1
    return terms if len(slopes) >= fewest or any(term.loops for term in slopes) else None


def _write_one_call(table: RowTable, glm_terms: Sequence[LinearTerm] = ()) -> None:
    """Write one call for all the rows, which with the terms of a linear predictor is a `_glm`."""
    algebra, density, texts = table.algebra, table.density, []
    if not any(map(table.varies, density.arguments)):
        raise NotRewritable
    traits = distribution(density.family)
    are_integers = [traits.is_discrete, *(p.kind == "int" for p in traits.parameters)]
    for at, (argument, is_integer) in enumerate(zip(density.arguments, are_integers, strict=True)):
        if glm_terms and at == _predictor_position(density.family):
            shared = table.shared(glm_terms)
            rest, width = [term for term in glm_terms if term not in shared], table.width(shared)
            intercept = _by_row(table, rest) if rest else "0.0"
            texts += [table.matrix(shared, width), intercept, table.coefficients(shared, width)]
        elif algebra.is_data(argument) and (table.varies(argument) or is_integer or not at):
            texts.append(table.values(argument if is_integer else algebra.as_real(argument)))
        elif has_summation(argument):
            texts.append(_by_row(table, algebra.linear_terms(argument, density.rows)))
        elif not table.varies(argument):
            texts.append(to_stan(argument))
        elif not is_integer:
            texts.append(_by_row(table, [LinearTerm(ex.ONE, argument)]))
        else:
            raise NotRewritable
    family = _GLMS[density.family] if glm_terms else density.family
    table.model.add(f"target += {table.call(family, texts)};")


def _by_row(table: RowTable, terms: Sequence[LinearTerm]) -> str:
    """Return the name of a vector that holds each row's sum of these terms."""
    algebra, out, row = table.algebra, table.model, table.row
    products = [(term.loops, times(term.predictor, term.coefficient or ex.ONE)) for term in terms]
    first, *others = [product for loops, product in products if not loops] or [ex.ZERO]
    total = reduce(lambda left, right: binary(left, "+", right), others, first)
    sums = [(loops, table.at_row(product, row)) for loops, product in products if loops]
    if algebra.is_data(total) and not sums:
        return table.values(algebra.as_real(total))
    name, start = algebra.new_name("argument"), table.at_row(total, row)
    out.declare(f"vector[{table.count}] {name};")
    with out.block(f"for ({row} in 1:{table.count})"):
        out.add(f"{name}[{row}] = {to_stan(start)};")
        for loops, product in sums:
            with table.nested(out, loops):
                out.add(f"{name}[{row}] += {to_stan(product)};")
    return name
