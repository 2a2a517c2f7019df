"""Says what can be seen about the rows for which LOO's estimate is not reliable."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.outcomes import indexed_sizes
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.derived.quantities import Derived
from stanmagic.derived.row_parameters.row_parameter import RowParameter
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.errors import StanError

_FAR_BELOW = 5  # In log density. For a normal, that is a value over 3.3 sds from its mean.


def explanation(
    derived: Derived | None,
    pointwise: "pd.Series[float]",
    is_flagged: NDArray[np.bool_],
    integrated: RowParameter | None,
) -> str:
    """Return sentences about the flagged rows, each of which has been checked, or ""."""
    names, is_alone = _own_parameters(derived, len(pointwise), integrated)
    sentences = []
    if (is_flagged & is_alone).any():
        rows = (
            "Each row" if is_alone.all() else f"Each of {_listed(pointwise, is_flagged & is_alone)}"
        )
        sentences.append(
            f"{rows} has an element of {' and '.join(names)} to itself, and leaving the row out "
            "leaves that element with no data."
        )
    return " ".join([*sentences, far_worse_rows(pointwise, is_flagged)]).strip()


def far_worse_rows(pointwise: "pd.Series[float]", is_flagged: NDArray[np.bool_]) -> str:
    """Return a sentence on the flagged rows that are predicted far worse than most, or "".

    Where `pointwise` is in error it must be too high, so that the sentence holds anyway.
    """
    typical = float(pointwise.median())
    is_far = is_flagged & (pointwise.to_numpy() < typical - _FAR_BELOW)
    if not is_far.any():
        return ""
    rows = _listed(pointwise, is_far)
    return f"The model predicts {rows} far worse than most. Check the data there."


def _listed(pointwise: "pd.Series[float]", chosen: NDArray[np.bool_]) -> str:
    labels = [str(row) for row in pointwise.index[chosen]]
    return f"{'rows' if len(labels) > 1 else 'row'} {brief_list(labels)}"


def _own_parameters(
    derived: Derived | None, count: int, integrated: RowParameter | None
) -> tuple[list[str], NDArray[np.bool_]]:
    """Return the parameters with an element for one observation alone, and those observations."""
    names, is_alone = [], np.zeros(count, bool)
    outcomes = derived.factors.outcomes if derived else ()
    if derived is None or len(outcomes) != 1 or len(outcomes[0].shape) != 1:
        return [], is_alone
    try:
        has_density = derived.coverage(outcomes[0]).has_density
        is_moved = derived.moved_rows(outcomes[0])
    except StanError:
        return [], is_alone
    if is_moved or has_density.sum() != count:
        return [], is_alone
    for parameter in derived.model.program.declared("parameters"):
        if parameter.name in outcomes[0].parameters - {integrated.name if integrated else ""}:
            for size in parameter.type.shape:
                has_own_element = _rows_alone(derived, outcomes[0], plain_name(size), has_density)
                names += [parameter.name] if has_own_element.any() else []
                is_alone |= has_own_element
    return list(dict.fromkeys(names)), is_alone


def _rows_alone(
    derived: Derived, outcome: Outcome, size: str | None, has_density: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return which observations share their place along `size` with no other."""
    graph, is_alone = derived.factors.graph, np.zeros(int(has_density.sum()), bool)
    if size is not None and size == plain_name(outcome.shape[0]):
        return ~is_alone
    for index in graph.program.declared("data"):
        indexed = plain_name(index.type.upper), plain_name(indexed_sizes(graph).get(index.name))
        is_by_row = index.type.shape == outcome.shape
        if size and size in indexed and is_by_row and index.name != outcome.source:
            groups: Any = np.asarray(derived.data.values[index.name])[has_density]
            _, places, counts = np.unique(groups, return_inverse=True, return_counts=True)
            is_alone |= counts[places] == 1
    return is_alone
