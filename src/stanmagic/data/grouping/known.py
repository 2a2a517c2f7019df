"""Groups that were numbered before, by an earlier binding or a formula."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stanmagic.data.labels import Path, nest, path_labels, recode
from stanmagic.data.sources.apply_reading import places_among
from stanmagic.data.sources.given import Given
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError

_NEW_GROUP = " If it is a new group, pass new_groups=True."


class UnseenNesting(DataError):
    """Each label of some nested groups was fitted, but not these together."""


def coded_as(paths: tuple[Path, ...], given: Given, levels: Sequence[Given] = ()) -> Given:
    """`given` as codes for `paths`. Nested groups may be named by a column for each level."""
    for part in levels or [given]:
        if part.blank.any():
            raise DataError(f"{part.origin} is missing{part.where(part.blank)}.")
    if len(levels) < 2:
        is_nested = any(len(path) > 1 for path in paths[:1])
        known = path_labels(paths) if is_nested else [path[0] for path in paths]
        places = places_among(given, known, _NEW_GROUP)
    else:
        codes, found = np.zeros(len(given.data), int), list[Path]([()])
        for depth, level in enumerate(levels):
            labels = list(dict.fromkeys(path[depth] for path in paths))
            codes, found, _ = nest(codes, found, places_among(level, labels, _NEW_GROUP), labels)
        places = recode(codes, found, paths)
        if unseen := path_labels(sorted(set(found) - set(paths), key=str)):
            raise UnseenNesting(
                f"{given.origin} have {shown_all(unseen)}{given.where(places < 0)}, which the fit "
                f"never saw.{_NEW_GROUP}"
            )
    return replace(given, data=places + 1, paths=paths, categories=None, later_axes=())


def decoded(given: Given) -> tuple[Given, ...]:
    """The labels that its codes stand for, one level at a time."""
    if not given.paths:
        return (given,)
    levels = list(zip(*given.paths, strict=True))
    has_columns = len(given.columns) == len(levels)
    return tuple(
        replace(
            given,
            data=np.array(labels, object)[given.data - 1],
            paths=None,
            columns=given.columns[depth : depth + 1] if has_columns else (),
        )
        for depth, labels in enumerate(levels)
    )
