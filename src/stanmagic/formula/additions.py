"""Checks and codes what follows the outcome's |: trials, weights, errors, censoring and bounds."""

import ast
import math
from dataclasses import replace

import numpy as np

from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied
from stanmagic.errors import DataError, StanError
from stanmagic.formula.factors import numbers_of, values_of
from stanmagic.formula.families import FAMILIES, Family
from stanmagic.formula.lacking import PASTE_IT
from stanmagic.formula.left_side import LeftSide
from stanmagic.formula.lexer import Atom
from stanmagic.formula.outcome_code import Response
from stanmagic.formula.response import require_counts

_CENSORING = {"left": -1, "none": 0, "right": 1}


def response_of(left: LeftSide, family: Family) -> Response:
    """Return which additions the outcome has, or raise if its family cannot have them."""
    response = Response(
        left.name,
        has_weights=bool(left.weights),
        has_se=bool(left.se),
        has_sigma_beside_se=left.has_sigma_beside_se,
        is_censored=bool(left.censoring),
        has_lower="lb" in _bounds(left, family),
        has_upper="ub" in _bounds(left, family),
    )
    if bool(left.trials) != (family.support == "successes"):
        raise StanError(
            "Successes out of some trials go with the binomial or beta_binomial family (--family "
            "binomial), and are written successes | trials(total) or cbind(successes, failures). "
            f"The family here is {family.name}."
        )
    if response.has_se and family.support != "real":
        raise StanError(f"se() goes with the gaussian or student_t family, and not {family.name}.")
    if response.is_cut and not family.can_be_cut:
        names = ", ".join(name for name, other in FAMILIES.items() if other.can_be_cut)
        raise StanError(f"cens() and trunc() go with {names}, and not with {family.name}.")
    if (response.has_lower or response.has_upper) and (left.censoring or left.weights):
        raise StanError(
            f"trunc() cannot be joined with cens() or weights(). {PASTE_IT} Then take the log of "
            "the chance of lying within the bounds away from each row's term."
        )
    return response


def read_additions(
    left: LeftSide, family: Family, table: Table, y: Supplied | None
) -> dict[str, Supplied]:
    """Return their data by row. `y` is None if the data have no outcome."""
    columns = {}
    if left.trials:
        columns["trials"] = _trials(left, left.trials, family, table, y)
    if left.weights:
        columns["weights"] = weights = numbers_of(left.weights, table)
        _refuse(weights.data < 0, weights, f"A weight cannot be negative, but {left.weights.name}")
        if not weights.data.any():
            raise DataError(f"{left.weights.name} is 0 in every row, so no row would be fitted.")
    if left.se:
        columns["se"] = se = numbers_of(left.se, table)
        wrong = se.data < 0 if left.has_sigma_beside_se else se.data <= 0
        _refuse(wrong, se, f"A standard error is above 0, but {left.se.name}")
    if left.censoring:
        columns["cens"] = _censoring(left.censoring, table)
    bounds = _bounds(left, family)
    columns |= {name: _bound(name, end, family, table, y) for name, end in bounds.items()}
    if len(bounds) == 2 and (wrong := columns["lb"].data >= columns["ub"].data).any():
        raise DataError(f"In trunc(), lb is not under ub{columns['lb'].where(wrong)}.")
    return columns


def _bounds(left: LeftSide, family: Family) -> dict[str, Atom]:
    """Return the bounds of trunc(), without one that the family has anyway."""
    natural = {"positive": {"lb": 0}, "fraction": {"lb": 0, "ub": 1}}.get(family.support, {})
    return {
        name: end
        for name, end in [("lb", left.lower), ("ub", left.upper)]
        if end and not (isinstance(end.tree, ast.Constant) and end.tree.value == natural.get(name))
    }


def _refuse(wrong: np.ndarray, supplied: Supplied, start: str, advice: str = "") -> None:
    if wrong.any():
        advice = advice or "Correct that, or leave those rows out."
        raise DataError(f"{start} has {supplied.describe_first(wrong)}. {advice}")


def _trials(
    left: LeftSide, total: Atom, family: Family, table: Table, y: Supplied | None
) -> Supplied:
    if left.failures and y:
        require_counts(numbers_of(left.failures, table), left.failures.name, family.name, math.inf)
    trials = numbers_of(total, table)
    require_counts(trials, total.name, family.name, math.inf)
    if y and (over := y.data > trials.data).any():
        raise DataError(
            f"{left.name} is more than {total.name}{y.where(over)}. The trials are the total. If "
            "that column counts failures, write cbind(successes, failures)."
        )
    return trials


def _censoring(atom: Atom, table: Table) -> Supplied:
    """Return -1 for each row that is left-censored, 1 for right, and 0 for neither."""
    supplied = values_of(atom, table)
    start = (
        "In cens(), a row is right-censored if it is true or 1, and seen exactly if it is false or "
        f'0. The words "left", "none" and "right" will do too, and -1 for left. But {atom.name}'
    )
    advice = "For a column that marks the events, write a comparison such as cens(status == 0)."
    if supplied.is_numeric:
        codes = numbers_of(atom, table)
        _refuse(~np.isin(codes.data, [-1, 0, 1]), codes, start, advice)
        return codes
    places, labels = supplied.distinct
    is_known = np.array([label in _CENSORING for label in labels])
    _refuse(~is_known[places], supplied, start, advice)
    tree: ast.expr = ast.Constant(0)
    for label in labels:
        is_it = ast.Compare(atom.tree, [ast.Eq()], [ast.Constant(label)])
        code = ast.BinOp(is_it, ast.Mult(), ast.Constant(_CENSORING[str(label)]))
        tree = ast.BinOp(tree, ast.Add(), code)
    return replace(numbers_of(Atom(atom.name, tree), table), origin=supplied.origin)


def _bound(end: str, atom: Atom, family: Family, table: Table, y: Supplied | None) -> Supplied:
    bound = numbers_of(atom, table)
    start = f"In trunc(), {end} = {atom.name}"
    if not family.is_continuous:
        wrong = (bound.data != bound.data.round()) | (bound.data < 0)
        _refuse(wrong, bound, f"{start} bounds a count, but", "Give a whole number, from 0.")
    elif family.support != "real":
        outside = (bound.data <= 0) | (
            bound.data >= (1 if family.support == "fraction" else np.inf)
        )
        advice = f"The {family.name} family has no values beyond that, so leave {end} out."
        _refuse(outside, bound, start, advice)
    if y:
        wrong = y.data < bound.data if end == "lb" else y.data > bound.data
        side = "under" if end == "lb" else "over"
        advice = "If values were recorded at the bound in place of beyond it, use cens()."
        _refuse(wrong, y, f"{start} says that no value {side} it is seen, but the outcome", advice)
    return bound
