"""The central interval of each prior that has sliders, in words."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from stanmagic.priors.prior_numbers import PriorNumber
from stanmagic.stats.scipy_forms import SCIPY_FORMS
from stanmagic.stats.width import percent


def prior_intervals(
    numbers: Sequence[PriorNumber], changes: Mapping[PriorNumber, float], prob: float
) -> dict[int, str]:
    """Return a phrase for each statement whose distribution is known from its numbers alone."""
    by_statement = defaultdict(list)
    for number in numbers:
        by_statement[number.statement].append(number)
    phrases = {}
    for statement, own in by_statement.items():
        family, limits = own[0].family, own[0].limits
        if limits is None or family not in SCIPY_FORMS:
            continue
        form = SCIPY_FORMS[family](*(changes.get(number, number.value) for number in own))
        with np.errstate(all="ignore"):
            ends = form.central_interval(prob, *limits)
        if limits[0] <= ends[0] < ends[1] <= limits[1] and np.isfinite(ends).all():
            phrases[statement] = "{} is between {} and {}".format(percent(prob), *_rounded(*ends))
    return phrases


def _rounded(low: float, high: float) -> list[str]:
    """Return both with three digits, or with as many more as show the distance between them."""
    digits = 3 + int(np.log10(max(1, max(abs(low), abs(high)) / (high - low))))
    return [f"{float(f'{end:.{digits}g}'):,.{max(digits, 7)}g}" for end in (low, high)]
