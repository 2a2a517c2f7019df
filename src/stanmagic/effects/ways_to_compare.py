"""How a contrast compares two averages: by their difference, their ratio or their odds ratio."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.errors import StanError, did_you_mean


@dataclass(frozen=True)
class WayToCompare:
    title: str  # It comes before the name of what is compared.
    of: Callable[[Floats, Floats], Floats]  # Of the average before, and the one after.
    no_change: int
    note: str = ""


def _ratio(before: Floats, after: Floats) -> Floats:
    if (before <= 0).any() or (after < 0).any():
        raise StanError(
            "A ratio needs averages above 0, and in some draws these are not. Leave out compare= "
            "to get their difference."
        )
    return after / before


def _odds_ratio(before: Floats, after: Floats) -> Floats:
    if not all(((chances > 0) & (chances < 1)).all() for chances in (before, after)):
        raise StanError(
            "In some draws a chance is 0 or 1, and so has no odds. Leave out compare= to get the "
            "difference."
        )
    return np.asarray(after / (1 - after) * (1 - before) / before)


_WAYS = {
    "difference": WayToCompare("Change in", lambda before, after: after - before, 0),
    "ratio": WayToCompare(
        "Ratio of", _ratio, 1, "It is the average at the second value over that at the first."
    ),
    "odds_ratio": WayToCompare(
        "Odds ratio of",
        _odds_ratio,
        1,
        "It is the odds of the average chance at the second value over those at the first. That "
        "is not the odds ratio within one row, which a logistic regression's coefficient gives.",
    ),
}


def way_to_compare(name: object, is_chance: bool) -> WayToCompare:
    """Return the way that `compare=` names, or raise if it makes no sense for these averages."""
    if not isinstance(name, str) or name not in _WAYS:
        raise StanError(
            f"compare={name!r} is not known.{did_you_mean(str(name), _WAYS)} It takes "
            f"{', '.join(map(repr, _WAYS))}."
        )
    if name == "odds_ratio" and not is_chance:
        raise StanError(
            'An odds ratio compares two chances. For a binomial, add of="probability". For the '
            "chance that the outcome exceeds a value, add above=."
        )
    return _WAYS[name]
