"""Chooses the elements that a plot shows: those asked for, or else the few that tell the most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.arrays import Floats
from stanmagic.diagnostics.results import select_results
from stanmagic.diagnostics.thresholds import ESS_PER_CHAIN, RHAT
from stanmagic.draws.foreign import as_samples
from stanmagic.draws.samples import Names, Patterns, Samples, Selection
from stanmagic.draws.variable_role import role_of
from stanmagic.plots.plot import NothingToPlot
from stanmagic.plots.smoothing import finite, ranks
from stanmagic.plots.thinning import evenly

_SEARCHED = 150  # Elements searched for the place where divergences gather.


@dataclass(frozen=True, eq=False)
class Element:
    """The draws of one number, such as `theta[2]`."""

    name: str
    variable: str
    draws: Floats  # (chain, draw), with NaN for whatever is not finite.
    is_whole: bool  # Its values are integers.
    is_scale: bool  # It is positive, as a standard deviation is.

    @property
    def values(self) -> Floats:
        """The finite draws of all chains together."""
        return finite(self.draws)

    @property
    def varies(self) -> bool:
        values = self.values
        return len(values) > 0 and bool(np.ptp(values) > 1e-12 * np.abs(values).max())

    @property
    def title(self) -> str:
        if self.varies:
            return self.name
        values = self.values
        return f"{self.name} = {values[0]:.10g}" if len(values) else f"{self.name} (never finite)"


@dataclass(frozen=True)
class ChosenElements:
    samples: Samples
    elements: list[Element]
    notes: list[str]


def choose(
    x: Any, var_names: Names, parameters: Names, omit: Patterns, usual: int, most: int
) -> ChosenElements:
    """Return the elements that were named, up to `most` of them, or else the `usual` number."""
    samples = as_samples(x)
    selection = select_results(samples, var_names, parameters, omit)
    if not selection.names:
        raise NothingToPlot("There is nothing to plot: no variable with any elements is left.")
    named = var_names is not None or parameters is not None
    total, notes = len(selection.names), []
    if not named or total > most:
        shown = elements_to_show(samples, selection, most if named else usual)
        selection = samples.select(parameters=shown)
        if total > len(shown):
            notes.append(f"Showing {len(shown)} of {total:,} elements; parameters= picks others.")
    elements = _elements(samples, selection)
    if gaps := [element.name for element in elements if np.isnan(element.draws).any()]:
        more = f" and {len(gaps) - 1} more" if len(gaps) > 1 else ""
        notes.append(f"Draws of {gaps[0]}{more} that are NaN or infinite are not shown.")
    return ChosenElements(samples, elements, notes)


def require_draws(samples: Samples) -> None:
    if samples.shape[0] * samples.shape[1] < 2:
        raise NothingToPlot("This fit is a single point, so it has no distribution to plot.")


def _elements(samples: Samples, selection: Selection) -> list[Element]:
    names, elements = iter(selection.names), []
    for variable, positions in selection.positions.items():
        array, flat = samples.variable(variable), samples.flat(variable)
        whole = array.dtype.kind != "f" or role_of(array).stan_type == "int"
        # Draws from elsewhere come with no declarations, so their values must tell.
        may_be_scale = not whole and (role_of(array).is_positive or not role_of(array).block)
        for at in positions:
            draws = flat[:, :, at].astype(float)
            draws[~np.isfinite(draws)] = np.nan
            is_scale = may_be_scale and not (draws <= 0).any()
            elements.append(Element(next(names), variable, draws, whole, is_scale))
    return elements


def elements_to_show(
    samples: Samples, selection: Selection, count: int, first: Sequence[str] = ()
) -> list[str]:
    """Return up to `count` elements, in the program's order.

    Those in `first` are chosen first, then the worst-behaved, then the model's main ones.
    """
    if not selection.names:
        return []
    table = _in_order_of_interest(samples, selection)
    moving = table[table["sd"] != 0]
    # Increasing functions of one another, such as a scale and its square, have one bulk ESS.
    twins = moving["ess_bulk"].round(9).duplicated() & moving["ess_bulk"].notna()
    distinct = moving[~twins]
    needed = ESS_PER_CHAIN * samples.shape[0]
    least_ess = distinct[["ess_bulk", "ess_tail"]].min(axis=1)
    ranked = [
        *(name for name in first if name in table.index),
        *_funnel(samples, list(distinct.index[distinct["sampled"]][:_SEARCHED]))[
            : 1 if first else 2
        ],
        *distinct["r_hat"][distinct["r_hat"] > RHAT].nlargest(1).index,
        *least_ess[least_ess < needed].nsmallest(1).index,
        *table.index[~np.isfinite(table["mean"])][:1],
        *distinct.index[:count],
        *moving.index[:count],
        *(table.index[:count] if moving.empty else ()),
    ]
    shown = set(list(dict.fromkeys(ranked))[:count])
    return [name for name in selection.names if name in shown]


def _in_order_of_interest(samples: Samples, selection: Selection) -> pd.DataFrame:
    """Return the summary with parameters before other variables, and small variables first."""
    sizes = [len(at) for at in selection.positions.values()]
    roles = [role_of(samples.variable(name)) for name in selection.positions]
    size, place = np.repeat(sizes, sizes), np.concatenate([np.arange(n) for n in sizes])
    sampled = np.repeat([role.is_primary or role.may_be_parameter for role in roles], sizes)
    table = samples.summary(selection).assign(sampled=sampled)
    is_large = size > 4
    return table.iloc[np.lexsort((is_large, place, is_large & (place > 0), ~sampled))]


def _funnel(samples: Samples, names: list[str]) -> list[str]:
    """Return the two elements that look most like a funnel, or none if no draw diverged.

    The divergences gather at one end of the first, and the spread of the second follows it.
    """
    diverging = samples.diverging.ravel()
    if not names or not diverging.any() or diverging.all():
        return []
    rows = np.union1d(evenly(len(diverging), 1000), np.flatnonzero(diverging)[:1000])
    elements = _elements(samples, samples.select(parameters=names))
    ranked = np.nan_to_num([ranks(e.draws.ravel()[rows]) for e in elements], nan=0.5) - 0.5
    favour = np.array([1.5 if element.is_scale else 1 for element in elements])
    neck = int((favour * np.abs(ranked[:, diverging[rows]].mean(axis=1))).argmax())
    widening = np.abs((np.abs(ranked) - 0.25) @ ranked[neck])
    widening[neck] = -1
    return [elements[neck].name, elements[int(widening.argmax())].name]
