"""Groups that were numbered before, by an earlier binding or a formula."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stanmagic.data.labels import Path, nest, path_labels, recode
from stanmagic.data.sources.apply_reading import places_among
from stanmagic.data.sources.supplied import Supplied
from stanmagic.data.wording import shown_all
from stanmagic.errors import DataError

_NEW_GROUP = " If it is a new group, pass new_groups=True."


class UnseenNesting(DataError):
    """Each label of some nested groups was fitted, but not these together."""


def coded_as(
    paths: tuple[Path, ...], supplied: Supplied, levels: Sequence[Supplied] = ()
) -> Supplied:
    """Return labels as codes for `paths`. Nested groups may be named by a column for each level."""
    for part in levels or [supplied]:
        if part.blank.any():
            raise DataError(f"{part.origin} is missing{part.where(part.blank)}.")
    if len(levels) < 2:
        is_nested = any(len(path) > 1 for path in paths[:1])
        known = path_labels(paths) if is_nested else [path[0] for path in paths]
        places = places_among(supplied, known, _NEW_GROUP)
    else:
        codes, row_paths = np.zeros(len(supplied.data), int), list[Path]([()])
        for depth, level in enumerate(levels):
            labels = list(dict.fromkeys(path[depth] for path in paths))
            codes, row_paths, _ = nest(
                codes, row_paths, places_among(level, labels, _NEW_GROUP), labels
            )
        places = recode(codes, row_paths, paths)
        if unseen := path_labels(sorted(set(row_paths) - set(paths), key=str)):
            raise UnseenNesting(
                f"{supplied.origin} have {shown_all(unseen)}{supplied.where(places < 0)}, which "
                f"the fit never saw.{_NEW_GROUP}"
            )
    return replace(supplied, data=places + 1, paths=paths, categories=None, later_axes=())


def decoded(supplied: Supplied) -> tuple[Supplied, ...]:
    """Return the labels that the codes stand for, one level at a time."""
    if not supplied.paths:
        return (supplied,)
    levels = list(zip(*supplied.paths, strict=True))
    has_columns = len(supplied.columns) == len(levels)
    return tuple(
        replace(
            supplied,
            data=np.array(labels, object)[supplied.data - 1],
            paths=None,
            columns=supplied.columns[depth : depth + 1] if has_columns else (),
        )
        for depth, labels in enumerate(levels)
    )
