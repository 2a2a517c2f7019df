"""Guesses how one mode maps onto another, and keeps a guess only if Stan's density confirms it."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, product

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.derived.replay_runs import parameter_draws
from stanmagic.diagnostics.findings.multimodal import two_modes
from stanmagic.draws.experiment_results import Symmetry
from stanmagic.draws.labelling import stored_name
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.lang import StanType
from stanmagic.lang.statements import PLAIN_TYPES

# By parameter, as (draw, ...). `here` and `there` are always the draws of the two modes.
Draws = dict[str, Floats]
_DRAWS_COMPARED = 6
_SAME_DENSITY = 0.01
_CHAINS_DIFFER = 0.1  # The sd of their means, in sds of all the draws. R-hat is then about 1.005.
_APART = 3  # The sds between an element's two means, for its sign to be flipped.
_MOST_LABELS, _MOST_GUESSES = 20, 24


def find_symmetry(fit: FitRecord) -> Symmetry | None:
    """Return a change of signs or labels that leads between modes and keeps the log density."""
    samples = fit.samples
    declared = {
        variable.name: variable.type for variable in fit.model.program.declared("parameters")
    }
    if not samples.is_markov or not all(stored_name(n) in samples.variables for n in declared):
        return None
    values = {name: samples.variable(stored_name(name)).values for name in declared}
    with np.errstate(all="ignore"):
        if not any(map(_differs_by_chain, values.values())):
            return None
        if (modes := two_modes(samples, fit.checks)) is None:
            return None
        here, there = ({name: x[mask] for name, x in values.items()} for mask in modes)
        guesses = chain(_sign_flips(here, there, declared), _relabellings(here, there, declared))
        try:
            before = _log_density(fit, here)
            for symmetry, changed in islice(guesses, _MOST_GUESSES):
                # The identity keeps the density too, so it has to arrive at the other mode.
                if _distance(changed, there) < _distance(here, there) / 2:
                    after = _log_density(fit, changed)
                    if np.allclose(after, before, rtol=1e-9, atol=_SAME_DENSITY):
                        return symmetry
        except StanError:  # Stan cannot be handed these draws, so nothing is claimed.
            pass
    return None


def _differs_by_chain(x: Floats) -> bool:
    return bool((x.mean(axis=1).std(axis=0) > _CHAINS_DIFFER * x.std(axis=(0, 1))).any())


def _log_density(fit: FitRecord, draws: Draws) -> Floats:
    count = len(next(iter(draws.values())))
    chosen = np.linspace(0, count - 1, _DRAWS_COMPARED).astype(int)
    arrays = {name: x[None, chosen] for name, x in draws.items()}
    parameters = parameter_draws(fit.model.program, arrays, fit.data.values)
    return replace(fit.samples.derived.unchecked_replayer, parameters=parameters).log_density()


def _gaps(first: Floats, second: Floats) -> Floats:
    """Return the distance between two sets of draws, in sds, for each element."""
    spread = np.hypot(first.std(axis=0), second.std(axis=0)) / np.sqrt(2)
    return np.asarray(np.nan_to_num(np.abs(first.mean(axis=0) - second.mean(axis=0)) / spread))


def _distance(first: Draws, second: Draws) -> float:
    return max(float(_gaps(x, second[name]).max(initial=0)) for name, x in first.items())


def _sign_flips(
    here: Draws, there: Draws, declared: dict[str, StanType]
) -> Iterator[tuple[Symmetry, Draws]]:
    """Yield the flip of whole variables, of their columns or rows, and of single elements."""
    free = [
        name for name, kind in declared.items() if kind.base in (*PLAIN_TYPES, "sum_to_zero_vector")
    ]
    gains = {n: _gaps(here[n], there[n]) ** 2 - _gaps(-here[n], there[n]) ** 2 for n in free}
    summed_over = (
        lambda ndim: tuple(range(ndim)),
        lambda ndim: tuple(range(ndim - 1)),
        lambda ndim: tuple(range(1, ndim)),
        lambda ndim: (),
    )
    for axes in summed_over:
        flips = {n: g.sum(axes(g.ndim), keepdims=True) > _APART**2 for n, g in gains.items()}
        changed = {n: np.where(flip, -here[n], here[n]) for n, flip in flips.items() if flip.any()}
        if changed:
            yield Symmetry("sign", tuple(changed)), here | changed


def _relabellings(
    here: Draws, there: Draws, declared: dict[str, StanType]
) -> Iterator[tuple[Symmetry, Draws]]:
    """Yield reorderings of the components, whether they lie along an axis or are single numbers."""
    # A share w of one component of two becomes 1 - w.
    shares = [n for n, x in here.items() if declared[n].upper and ((x > 0) & (x < 1)).all()]
    complements = [{name: 1 - here[name] for name in shares}, {}] if shares else [{}]
    swapped = _swapped_scalars({n: x for n, x in here.items() if n not in shares}, there, declared)
    farthest = sorted(here, key=lambda name: -_gaps(here[name], there[name]).max(initial=0))
    reorderings = [*_reorderings(here, there, farthest[0]), swapped]
    reorderings += [changed | swapped for changed in reorderings[:-1] if swapped]
    reorderings.append(_swapped_by_name(here, declared))
    for changed, complement in product(filter(None, reorderings), complements):
        names = tuple(name for name in farthest if name in changed)
        yield Symmetry("labels", names), here | changed | complement


def _reorderings(here: Draws, there: Draws, leader: str) -> Iterator[Draws]:
    """Yield the leader's components matched between the modes, with all else of their number."""
    for axis, size in enumerate(here[leader].shape):
        if axis == 0 or not 1 < size <= _MOST_LABELS:
            continue
        order = _matching(*(list(np.moveaxis(mode[leader], axis, 0)) for mode in (here, there)))
        alike = {n: x for n, x in here.items() if size in x.shape[1:]}
        every_axis = {}
        for name, x in alike.items():
            for at in (at for at, length in enumerate(x.shape) if at and length == size):
                x = x.take(order, at)
            every_axis[name] = x
        yield every_axis
        if any(x.shape[1:].count(size) > 1 for x in alike.values()):
            yield {n: x.take(order, x.shape.index(size, 1)) for n, x in alike.items()}
        if len(alike) > 1:
            yield {leader: here[leader].take(order, axis)}


def _swapped_scalars(here: Draws, there: Draws, declared: dict[str, StanType]) -> Draws:
    """Return the variables of one type that trade places, such as `a1` and `a2`."""
    kinds: dict[StanType, list[str]] = {}
    for name in here:
        kinds.setdefault(declared[name], []).append(name)
    changed: Draws = {}
    for names in (names for names in kinds.values() if 1 < len(names) <= _MOST_LABELS):
        order = _matching([here[name] for name in names], [there[name] for name in names])
        changed |= {
            n: here[names[at]] for n, at in zip(names, order, strict=True) if names[at] != n
        }
    return changed


def _swapped_by_name(here: Draws, declared: dict[str, StanType]) -> Draws:
    """Return `a1` and `a2` swapped, and so on. Their values may not tell which is whose partner."""
    partners = {name: name.translate(str.maketrans("12", "21")) for name in here}
    return {
        name: here[partner]
        for name, partner in partners.items()
        if partner != name and declared.get(partner) == declared[name]
    }


def _matching(here: list[Floats], there: list[Floats]) -> list[int]:
    """Return, for each component there, the one here that is most like it."""
    from scipy.optimize import linear_sum_assignment

    costs = [[float((_gaps(source, target) ** 2).sum()) for source in here] for target in there]
    return list(linear_sum_assignment(np.nan_to_num(costs, posinf=1e300))[1])
