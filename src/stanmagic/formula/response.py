"""Checks a formula's outcome, and codes it as its family needs.

It is checked here because the binder would speak of a program that the user has not seen.
"""

import math
from dataclasses import replace
from itertools import pairwise

from stanmagic.data.labels import recode
from stanmagic.data.readings import Columns, Label
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.supplied import Supplied
from stanmagic.data.wording import in_expression, shown, shown_all
from stanmagic.errors import DataError
from stanmagic.formula.factors import labels_in_order, numbers_of, refuse_numbers_as_text, values_of
from stanmagic.formula.families import Family
from stanmagic.formula.left_side import LeftSide

MOST_CATEGORIES, MOST_UNORDERED = 50, 20


def read_outcome(left: LeftSide, family: Family, table: Table) -> tuple[Supplied, list[str]]:
    """Return `y`, with notes for the user."""
    name = left.name
    supplied = values_of(left.value, table)
    if family.support == "ordered":
        return _categories(name, supplied)
    if family.support == "unordered":
        return _unordered_categories(name, supplied)
    if not supplied.is_numeric:
        refuse_numbers_as_text(supplied)
        raise DataError(_text_outcome(name, supplied, family))
    y = numbers_of(left.value, table)
    if family.support in ("positive", "positive or zero"):
        _require_positive(y, name, family)
    elif family.support == "fraction":
        _require_fractions(y, name)
    elif family.support != "real":
        require_counts(y, name, family.name, 1 if family.support == "binary" else math.inf)
    if family.has_hurdle and not y.data.any():
        raise DataError(f"{name} is 0 in every row, so there is nothing beyond the hurdle to fit.")
    return y, []


def constant_outcome_error(name: str, value: str) -> DataError:
    return DataError(f"{name} is {value} in every row, so there is nothing to fit.")


def cutpoint_labels(y: Supplied) -> list[Label]:
    """Return each cutpoint's label, which names the two categories that it separates."""
    return [f"{below}|{above}" for (below,), (above,) in pairwise(y.paths or ())]


def _as_operand(name: str, supplied: Supplied) -> str:
    """Return the outcome as it is written inside a longer expression."""
    return in_expression(name) if isinstance(supplied.reading, Columns) else f"({name})"


def _text_outcome(name: str, supplied: Supplied, family: Family) -> str:
    """Return the message for an outcome that holds text."""
    labels = labels_in_order(supplied)
    label = next(
        (label for label in labels if str(label).lower() in ("yes", "y", "true")), labels[-1]
    )
    choice = f"say which label is 1: ({_as_operand(name, supplied)} == {shown(label)}) ~ ..."
    if family.support == "binary":
        return f"The outcome {name} holds {shown_all(labels)}, so {choice}"
    return (
        f"The outcome {name} holds text or times, such as {shown(labels[0])}. If it is a "
        "measurement, convert it to numbers. If it is a rating, use the ordinal family, and for "
        f"categories with no order, the categorical family. If it is yes or no, use the bernoulli "
        f"family and {choice}"
    )


def require_counts(supplied: Supplied, name: str, family: str, most: float) -> None:
    values = supplied.data
    wrong = (values < 0) | (values != values.round()) | (values > min(most, 2**31 - 1))
    if wrong.any():
        raise DataError(
            f"The {family} family is for {'0s and 1s' if most == 1 else 'whole counts'}, but "
            f"{name} has {supplied.describe_first(wrong)}. Correct that, or change the family."
        )


def _require_positive(supplied: Supplied, name: str, family: Family) -> None:
    wrong = supplied.data < 0 if family.has_hurdle else supplied.data <= 0
    if not wrong.any():
        return
    advice = (
        "If a zero marks a missing value, leave its row out. If the zeros are real, use the "
        "hurdle_lognormal family. For counts, use poisson or negative_binomial."
    )
    if (supplied.data < 0).any():
        advice = "Correct that, or use the gaussian or student_t family."
    raise DataError(
        f"The {family.name} family is for {'0 and ' if family.has_hurdle else ''}numbers above 0, "
        f"but {name} has {supplied.describe_first(wrong)}. {advice}"
    )


def _require_fractions(supplied: Supplied, name: str) -> None:
    wrong = (supplied.data < 0) | (supplied.data > 1)
    advice = f"If it is a percentage, write {_as_operand(name, supplied)} / 100 ~ ..."
    if not wrong.any():
        wrong = (supplied.data == 0) | (supplied.data == 1)
        advice = (
            "If it is a share of a count, use the binomial family with successes | trials(total). "
            "If 0 and 1 come from rounding, move them inside by half of the rounding step. "
            "Otherwise fit those rows apart, with the bernoulli family."
        )
    if wrong.any():
        raise DataError(
            f"The beta family is for numbers strictly between 0 and 1, but {name} has "
            f"{supplied.describe_first(wrong)}. {advice}"
        )


def _unordered_categories(name: str, supplied: Supplied) -> tuple[Supplied, list[str]]:
    labels = labels_in_order(supplied)
    if len(labels) < 2:
        raise constant_outcome_error(name, shown_all(labels))
    if len(labels) > MOST_UNORDERED:
        raise DataError(
            f"{name} has {len(labels):,} different values, and the categorical family takes at "
            f"most {MOST_UNORDERED}. Merge some, or use a family for numbers or counts."
        )
    note = (
        f"Each category of {name} has coefficients of its own, for its log odds against "
        f"{shown(labels[0])}."
    )
    return _numbered(supplied, labels), [note]


def _numbered(supplied: Supplied, labels: tuple[Label, ...]) -> Supplied:
    codes, paths = recode(*supplied.distinct, labels) + 1, tuple((label,) for label in labels)
    return replace(supplied, data=codes, paths=paths, categories=None, ordered=False)


def _categories(name: str, supplied: Supplied) -> tuple[Supplied, list[str]]:
    seen = set(supplied.distinct[1])
    if supplied.ordered and supplied.categories:
        labels = supplied.categories
    else:
        _require_integers(name, supplied)
        labels = tuple(sorted(seen))
    if len(seen) < 2:
        raise constant_outcome_error(name, shown_all([*seen]))
    if len(labels) > MOST_CATEGORIES:
        raise DataError(
            f"{name} has {len(labels):,} categories, and the ordinal family takes at most "
            f"{MOST_CATEGORIES}. Merge some, or use a family for numbers or counts."
        )
    return _numbered(supplied, labels), _empty_category_notes(name, supplied, labels)


def _require_integers(name: str, supplied: Supplied) -> None:
    is_truth = set(supplied.distinct[1]) <= {"False", "True"}
    if is_truth or all(isinstance(label, int) for label in supplied.distinct[1]):
        return
    contents = "numbers that are not whole" if supplied.is_numeric else "text with no order"
    labels = labels_in_order(supplied)
    raise DataError(
        f"The ordinal family is for ordered categories or integers, but {name} holds {contents}: "
        f"{shown_all(labels)}. {_how_to_order(name, supplied)}"
    )


def _how_to_order(name: str, supplied: Supplied) -> str:
    column = f"df[{shown(supplied.column or name)}]"
    return (
        f"List its categories from lowest to highest: {column} = pd.Categorical({column}, "
        "[lowest, ..., highest], ordered=True). In polars, cast it to a pl.Enum."
    )


def _empty_category_notes(name: str, supplied: Supplied, labels: tuple[Label, ...]) -> list[str]:
    seen = set(supplied.distinct[1])
    if unused := [label for label in labels if label not in seen]:
        return [
            f"In {name}, no row has {shown_all(unused)}. An unused category is kept, with a small "
            "probability, and the prior has a large part in its cutpoints. To leave it out, use "
            ".cat.remove_unused_categories()."
        ]
    numbers = [label for label in labels if isinstance(label, int)]
    if supplied.ordered or all(above == below + 1 for below, above in pairwise(numbers)):
        return []
    return [
        f"The categories of {name} are the values that occur, in this order: {shown_all(labels)}. "
        "No value between them is ever predicted. If one is a code for no answer, leave its rows "
        "out."
    ]
