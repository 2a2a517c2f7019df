"""Checks a long table's key along which the model goes step by step, as in `y[i, t - 1]`."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from stanmagic.analysis.series import what_goes_in_order
from stanmagic.data.draft import BindingDraft
from stanmagic.data.labels import DIGITS, NUMBER, natural_key
from stanmagic.data.readings import Label
from stanmagic.data.reshaping.long_tables import Grids
from stanmagic.data.sources.supplied import Supplied
from stanmagic.data.wording import shown, shown_all
from stanmagic.errors import DataError
from stanmagic.lang import Location

_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d([ T][\d:.+-]+)?)?")
_QUARTER = re.compile(r"[12]\d{3}Q[1-4]")


def refuse_unclear_steps(draft: BindingDraft, grids: Grids) -> None:
    """Report a key whose labels do not show their order, or that skips some steps."""
    seen = set()
    for name, stand_ins in grids.stand_ins.items():
        for key, size in zip(stand_ins, grids.declared[name].type.shape, strict=True):
            supplied = draft.supplied.get(key)
            if key in seen or supplied is None or draft.graph is None:
                continue
            seen.add(key)
            if cause := what_goes_in_order(draft.graph, size.text):
                with draft.working_on(name):
                    _require_steps(draft, supplied, size.text, cause.location)


def _require_steps(draft: BindingDraft, key: Supplied, size: str, place: Location | None) -> None:
    column = key.columns[0]
    if key.categories is not None or len(key.distinct[1]) < 2:
        return
    labels = sorted(key.distinct[1], key=natural_key)
    start = f'the model goes along "{column}" in order{f" ({place})" if place else ""}'
    as_listed = f"df[{column!r}] = pd.Categorical(df[{column!r}], [...])"
    if (times := _times(labels)) is None:
        raise DataError(
            f"{start}, and its labels would be sorted as text: {shown_all(labels)}. List them in "
            f"their order: {as_listed}."
        )
    # A program that is given the times themselves can allow for their spacing.
    is_given = any(
        column in values.columns and variable.rank == 1
        for variable, values in draft.supplied_along(size)
    )
    if not is_given and (at := _longest_of_uneven_steps(times)) is not None:
        raise DataError(
            f"{start}, but its values are not evenly spaced: {shown(labels[at + 1])} follows "
            f"{shown(labels[at])}. Add rows with blanks for the steps between, and use --impute. "
            f"If each value really is the next step, list them: {as_listed}."
        )


def _times(labels: list[Label]) -> "pd.Index[float] | pd.DatetimeIndex | None":
    """Return the labels as numbers or dates, where sorting them as labels keeps that order."""
    texts = [str(label) for label in labels]
    if all(map(NUMBER.fullmatch, texts)):
        return pd.Index([float(text) for text in texts])
    if all(map(_ISO_DATE.fullmatch, texts)):
        with suppress(ValueError):
            return pd.DatetimeIndex(pd.to_datetime([text[:19] for text in texts], format="ISO8601"))
    if all(map(_QUARTER.fullmatch, texts)):
        return pd.PeriodIndex(texts, freq="Q").to_timestamp()
    pieces = [DIGITS.split(text) for text in texts]  # As in week1, week2.
    is_numbered = len({(*piece[::2],) for piece in pieces}) == 1 and len(pieces[0]) == 3
    return pd.Index([float(piece[1]) for piece in pieces]) if is_numbered else None


def _longest_of_uneven_steps(times: "pd.Index[float] | pd.DatetimeIndex") -> int | None:
    if isinstance(times, pd.DatetimeIndex):
        months = np.diff(12 * times.year + times.month)
        is_monthly = months[0] > 0 and (months == months[0]).all()
        if is_monthly or pd.DatetimeIndex(times.tolist(), freq="infer").freq:
            return None
    steps = np.diff(times.to_numpy()).astype(float)
    return None if np.allclose(steps, steps[0], rtol=0.01, atol=0) else int(steps.argmax())
