"""Measures how much of each column of a design the other columns leave unexplained."""

from collections.abc import Sequence

import numpy as np

from stanmagic.data.labels import Array
from stanmagic.data.wording import listing
from stanmagic.errors import DataError

# A share of a column's length. Rounding leaves far less, and years cubed, beside years squared,
# far more.
_NOTHING_LEFT = 1e-11


class Aliased(DataError):
    """The data cannot tell a column's effect from the others'."""

    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(f"{cause} {advice}".rstrip())
        self.cause, self.advice = cause, advice


def residual_spreads(
    matrix: Array, names: Sequence[str], has_intercept: bool, weights: Array
) -> Array:
    """Return each column's root mean square residual, after regression on all the others.

    Raise Aliased if nothing is left of a column, since its effect could then be anything.
    """
    if has_intercept:
        matrix, names = np.c_[np.ones(len(matrix)), matrix], ["the intercept", *names]
    matrix = (matrix * np.sqrt(weights)[:, None])[weights > 0]
    rows = len(matrix)
    lengths = np.linalg.norm(matrix, axis=0)
    triangle = np.asarray(np.linalg.qr(matrix / np.where(lengths > 0, lengths, 1), mode="r"))
    left = np.pad(np.abs(np.diagonal(triangle)), (0, max(0, len(names) - rows)))
    if (left < _NOTHING_LEFT).any():
        error = _explained(triangle, names, int(np.argmax(left < _NOTHING_LEFT)), rows)
        if weights.all():
            raise error
        raise Aliased(f"Rows of weight 0 do not count. {error.cause}", error.advice)
    spreads = lengths / np.linalg.norm(np.linalg.inv(triangle), axis=1) / np.sqrt(weights.sum())
    return np.asarray(spreads[int(has_intercept) :])


def _explained(triangle: Array, names: Sequence[str], at: int, rows: int) -> Aliased:
    """Return the error that says which columns the one at `at` follows from."""
    name = names[at]
    weights = np.linalg.solve(triangle[:at, :at], triangle[:at, at])
    others = [other for other, weight in zip(names, weights, strict=False) if abs(weight) > 1e-8]
    cells = "Leave out the interaction, or let the effect vary by group: (1 | a:b)."
    if not others and ":" in name:
        cause = f"No row has the combination {name}, so its effect cannot be estimated."
        return Aliased(cause, cells)
    if others in ([], ["the intercept"]):
        return Aliased(f"{name} is the same in every row, so it has no effect to estimate.")
    if len(names) > rows:
        return Aliased(
            f"There are {len(names):,} coefficients and only {rows:,} rows, so the data cannot "
            f"tell {name} from the others.",
            "Use fewer terms, or give them priors of your own.",
        )
    advice = "Leave one of them out, or give it a prior of your own."
    if ":" in name and "[" in name:
        advice = f"A term may be there twice, or a combination of labels has too few rows. {cells}"
    return Aliased(
        f"{name} is aliased: it follows exactly from {listing(others)}, so the data cannot tell "
        "their effects apart.",
        advice,
    )
