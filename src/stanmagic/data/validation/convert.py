"""Converts supplied values to the numbers and the axes that a declaration takes."""

from dataclasses import replace

import numpy as np

from stanmagic.data.labels import NUMBER, Array
from stanmagic.data.sources.supplied import LabelledAxis, Supplied
from stanmagic.data.variables import Variable
from stanmagic.data.wording import in_expression, option, shape_words, shown
from stanmagic.errors import DataError

STAN_INT = np.iinfo(np.int32)


def convert(variable: Variable, supplied: Supplied) -> Array:
    """Return a new array of the declared element type. Integers with blanks stay floats."""
    if not supplied.is_numeric:
        raise DataError(_not_numbers(variable, supplied))
    data, wanted = supplied.data, variable.type.scalar
    if data.dtype.kind == "O":
        try:
            data = np.where(supplied.blank, np.nan, data).astype(float)
        except OverflowError:
            raise DataError(f"{supplied.origin} holds a number too large for Stan.") from None
    if wanted == "complex":
        return np.array(data, np.complex128, order="C")
    if data.dtype.kind == "c":
        raise DataError(f"{supplied.origin} holds complex numbers, and `{variable.text}` does not.")
    if wanted == "real":
        return np.array(data, np.float64, order="C")
    finite = np.isfinite(data)
    if data.dtype.kind == "f" and (broken := finite & (data != np.round(data))).any():
        raise DataError(
            f"`{variable.text}` takes whole numbers, but {supplied.origin} has "
            f"{supplied.describe_first(broken)}. Correct the data, or declare it real."
        )
    if (huge := finite & ((data < STAN_INT.min) | (data > STAN_INT.max))).any():
        labels = f" If they are labels, add {option('groups', supplied.column or variable.name)}."
        raise DataError(
            f"{supplied.origin} has {supplied.describe_first(huge)}, and Stan's integers stop at "
            f"{STAN_INT.max:,}. Declare it real.{labels if variable.rank else ''}"
        )
    return np.array(data, np.int64 if finite.all() else np.float64, order="C")


def _not_numbers(variable: Variable, supplied: Supplied) -> str:
    """Return the message for values that are not numbers, with an example of them."""
    start = f"`{variable.text}` takes numbers, but"
    if supplied.data.dtype.kind in "Mm":
        return (
            f"{start} {supplied.origin} holds dates or times. Convert them to a number in the unit "
            "you want, such as (date-date.min()).dt.days."
        )
    is_odd = np.frompyfunc(lambda value: not _is_number(value), 1, 1)
    odd = np.asarray(is_odd(supplied.data), bool) & ~supplied.blank
    culprits = odd if odd.any() else _is_text(supplied.data) & ~supplied.blank
    if not culprits.any():
        culprits = ~supplied.blank
    first = np.zeros(culprits.shape, bool)
    first.flat[np.argmax(culprits)] = True
    value, origin = supplied.data[first][0], supplied.origin
    column = supplied.stacked[np.argwhere(first)[0][1]] if supplied.stacked else supplied.column
    if supplied.stacked:
        origin = f'"{column}" in {origin}'
    if not isinstance(value, str):
        return (
            f"{start} {origin} holds a value of type {type(value).__name__}{supplied.where(first)}."
        )
    kind = "categorical text" if supplied.categories else "text (type str)"
    remedy = _remedy(value, supplied, column or "COLUMN")
    return f"{start} {origin} holds {kind}, such as {shown(value)}{supplied.where(first)}. {remedy}"


def _is_number(value: object) -> bool:
    if isinstance(value, str):
        return bool(NUMBER.fullmatch(value.strip()))
    return isinstance(value, int | float | np.number)


def _is_text(data: Array) -> Array:
    return np.asarray(np.frompyfunc(lambda value: isinstance(value, str), 1, 1)(data), bool)


def _remedy(value: str, supplied: Supplied, column: str) -> str:
    if _is_number(value):
        return "Convert it to numbers first, for example with pd.to_numeric."
    if "," in value and _is_number(value.replace(".", "").replace(",", "")):
        return 'Read the file again with decimal="," or thousands=",", whichever the comma means.'
    if not supplied.stacked and any(_is_number(label) for label in supplied.distinct[1]):
        return f"Correct it, or if it marks a blank, read the file with na_values=[{shown(value)}]."
    comparison = f"({in_expression(column)}=={shown(value.strip())})"
    return f"For a 0/1 indicator, compare it with one label: {comparison}."


def with_declared_rank(variable: Variable, supplied: Supplied) -> Supplied:
    """Return the values with as many axes as are declared, or raise."""
    data, rank = supplied.data, variable.rank
    is_pairs = data.shape[rank:] == (2,) and data.dtype.kind in "if"
    if variable.type.scalar == "complex" and is_pairs:
        pairs = np.ascontiguousarray(data, float)  # Stan's JSON writes [real, imaginary].
        return replace(supplied, data=pairs.view(complex)[..., 0], later_axes=())
    if data.ndim == rank:
        return supplied
    if rank == 0 and supplied.table is not None and data.ndim == 1:
        if supplied.is_constant:
            return replace(supplied, data=data[:1].reshape(()), index=None, table=None)
        raise DataError(
            f"`{variable.text}` is a single value, but {supplied.origin} does not hold one value "
            f"throughout. Declare a vector or an array, or give the value: {variable.name}=..."
        )
    if rank == 2 and data.ndim == 1 and supplied.table is not None:
        name = supplied.column or supplied.expression
        return replace(
            supplied,
            data=data[:, None],
            later_axes=(LabelledAxis((name,), "typed"),) if name else (),
        )
    if rank == 1 and len(supplied.stacked) == 1:
        return replace(supplied, data=data[:, 0], later_axes=())
    if data.size == 0 and data.ndim < rank:
        return supplied  # JSON's [] cannot show its later axes; the sizes will.
    wanted = shape_words([axis.text or axis.value for axis in variable.type.shape])
    has = "has" if data.ndim else "is"
    value = f" ({shown(data.item())})" if not data.ndim else ""
    raise DataError(
        f"`{variable.text}` needs {wanted}, but {supplied.origin} {has} "
        f"{shape_words(data.shape)}{value}."
    )
