"""Asks the model whether a prior holds the posterior back, by fitting it with that prior far wider.

Each step costs more than the last, and most fits leave at the first:

1. The draws clear most priors.
2. The optimiser climbs from a draw. It covers any distance, so it finds the data in any units.
3. A short chain shows whether the old posterior lies outside the new one.
4. Longer chains confirm that, and give the figures that the check reports.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.hierarchy import is_group_level
from stanmagic.arrays import Floats
from stanmagic.diagnostics import thresholds
from stanmagic.diagnostics.prior_check import is_far_out
from stanmagic.diagnostics.prior_suspects import Suspect, find_suspects, without_shrinkage_priors
from stanmagic.draws.experiment_results import WiderPriors
from stanmagic.draws.samples import Samples
from stanmagic.draws.stated_priors import StatedPrior, priors_to_check
from stanmagic.draws.variable_role import role_of
from stanmagic.engine import Climb, Settings
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.posterior_shifts import held_back, moved_elements, old_draws
from stanmagic.fitting.starts import draw_as_inits
from stanmagic.fitting.widening import Widener, can_widen, with_adjustable_priors
from stanmagic.side_programs import side_model
from stanmagic.stats.prior_families import PRIOR_FAMILIES

_ALL_BUT_FLAT = 1e12  # Times as wide, for the optimiser.
_LEAST_WIDER = 100  # For the chains, which need a proper posterior.
_ROOM = 10  # The wider prior reaches this many times as far as the optimiser went.
_LEAST_GAIN = 3  # In log density. A likelihood three sds away offers 4.5.
_WORTH_CONFIRMING = 0.6  # Of the limit, since a short chain is rough.
_MOST_FOR_NEWTON, _MOST_FOR_NEWTON_IF_EXTREME = 40, 300  # Elements.
_EXTREME = 1e7  # For data this many times larger or smaller than 1, L-BFGS stalls.
_MOST_SINGLED_OUT = 8  # Priors.
_LEAST_DEPTH = 8  # A wider prior can leave parameters far more correlated.
_CERTAIN_GAIN = 20  # In log density, plus 1 for each element: twice what chance gives.
_COLLAPSED = 1e-4  # The share of its starting value under which a scale has collapsed.
_SHORT: dict[str, Any] = {"chains": 1, "iter_warmup": 100, "iter_sampling": 60, "max_treedepth": 7}
_LONGER: dict[str, Any] = {"chains": 2, "iter_warmup": 500, "iter_sampling": 400}


def try_wider_priors(fit: FitRecord) -> WiderPriors | None:
    """Return what wider priors do, or None if the draws leave no prior in doubt."""
    samples, factors = fit.samples, factors_of(graph_of(fit.model.program))
    if not (factors.outcomes or factors.opaque):  # There are only priors.
        return None
    priors = [prior for prior in priors_to_check(samples) if prior.positions.size]
    result = _try_widening(fit, [prior for prior in priors if can_widen(prior)])
    if result and (result.held or result.failure):
        return result
    # This family has no wider member, and unlike a uniform it can hold a posterior inside it.
    if suspects := _suspects(samples, [prior for prior in priors if prior.family == "chi_square"]):
        advice = "Write chi_square(n) as gamma(n / 2.0, 0.5), which is the same and can be widened"
        return WiderPriors(_variables_of(suspects), failure=advice)
    return result


def _suspects(samples: Samples, priors: list[StatedPrior]) -> list[Suspect]:
    return find_suspects(samples, without_shrinkage_priors(samples, priors)) if priors else []


def _variables_of(suspects: list[Suspect]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(suspect.prior.variable for suspect in suspects))


def _try_widening(fit: FitRecord, priors: list[StatedPrior]) -> WiderPriors | None:
    suspects = _without_defaults(fit, _suspects(fit.samples, priors))
    if not (suspects := _with_those_far_out(fit.samples, priors, suspects)):
        return None
    compiled = fit.model.compiled(fit.model.start_build(fit.settings.threads_per_chain > 1))
    names, widener = _variables_of(suspects), Widener(fit.samples, compiled)
    try:
        if not all(widener.can_widen_in_build(suspect.prior) for suspect in suspects):
            widener, suspects = _with_new_build(fit, widener, suspects)
        return _WiderPriorExperiment(fit, widener, suspects).run(names)
    except StanError as error:
        return WiderPriors(names, failure=str(error).partition("\n")[0].rstrip(":."))


def _without_defaults(fit: FitRecord, suspects: list[Suspect]) -> list[Suspect]:
    """Return the suspects but for a formula's default priors, which were scaled to these data."""
    if (formula := fit.data.encoder.formula) is None:
        return suspects
    remaining = []
    for suspect in suspects:
        is_users = np.zeros_like(suspect.elements)
        for own in formula.priors:
            if own.subject == suspect.prior.variable and not own.is_default:
                is_users |= own.position is None or suspect.prior.positions == own.position
        if (elements := suspect.elements & is_users).any():
            remaining.append(Suspect(suspect.prior, elements))
    return remaining


def _with_those_far_out(
    samples: Samples, priors: list[StatedPrior], suspects: list[Suspect]
) -> list[Suspect]:
    """Return the suspects, with the elements added that lie far out in their priors.

    The check warns of those in any case, and the experiment tells how wide the priors have to be.
    """
    masks = {suspect.prior: suspect.elements for suspect in suspects}
    for prior in priors:
        draws = samples.flat(prior.variable)[:, ::4, prior.positions]
        if (is_far := is_far_out(prior, np.median(draws, axis=(0, 1)))).any():
            masks[prior] = is_far | masks.get(prior, False)
    wanted = without_shrinkage_priors(samples, list(masks)) if masks else []
    return [Suspect(prior, masks[prior]) for prior in wanted]


def _with_new_build(
    fit: FitRecord, widener: Widener, suspects: list[Suspect]
) -> tuple[Widener, list[Suspect]]:
    """Return a widener and suspects for a new build, in which each suspect has a number to change.

    A prior such as `std_normal()` has none in the fit's own build.
    """
    fixed = [suspect.prior for suspect in suspects if not widener.can_widen_in_build(suspect.prior)]
    program = with_adjustable_priors(widener, fixed)
    samples = Samples(fit.tree, program, fit.data, fit.run)
    widener = Widener(samples, side_model(program, fit.model.threads).compiled())
    counterparts = {
        (prior.variable, prior.positions.tobytes()): prior for prior in priors_to_check(samples)
    }
    rewritten = []
    for suspect in suspects:
        counterpart = counterparts.get((suspect.prior.variable, suspect.prior.positions.tobytes()))
        if counterpart is None or not widener.can_widen_in_build(counterpart):
            raise StanError(
                f"The numbers in the prior of {suspect.prior.variable} cannot be varied"
            )
        rewritten.append(Suspect(counterpart, suspect.elements))
    return widener, rewritten


@dataclass(frozen=True, eq=False)
class _WiderPriorExperiment:
    """The experiment of fitting again with the suspects' priors far wider."""

    fit: FitRecord
    widener: Widener
    suspects: list[Suspect]

    def run(self, names: tuple[str, ...]) -> WiderPriors:
        start = self._high_draw()
        climb = self._climb(start)
        if self._needs_singling_out(climb):
            experiment, climb = self._singled_out(start, climb)
            return experiment._confirm_by_sampling(names, start, climb)
        return self._confirm_by_sampling(names, start, climb)

    def _climb(self, start: Mapping[str, Any]) -> Climb:
        """Run the optimiser from `start`, with the suspects' priors all but flat."""
        flat = {s.prior: np.where(s.elements, _ALL_BUT_FLAT, 1) for s in self.suspects}
        # The Jacobian keeps a group's sd off zero. But under a flat prior it also draws any
        # positive parameter towards infinity, whatever the data say.
        settings = self._settings(start, 1, method="optimize", jacobian=self._is_hierarchical)
        compiled, values = self.widener.widened(flat)
        return compiled.climb(values, settings, self._suits_newton(start))

    def _suits_newton(self, start: Mapping[str, Any]) -> bool:
        most = _MOST_FOR_NEWTON_IF_EXTREME if self._has_extreme_units() else _MOST_FOR_NEWTON
        return sum(map(np.size, start.values())) <= most

    def _needs_singling_out(self, climb: Climb) -> bool:
        """Return whether the optimiser may have ended on a plateau, as a curve's rate can."""
        if self._is_hierarchical or not 1 < len(self.suspects) <= _MOST_SINGLED_OUT:
            return False
        return any(self._has_run_off(suspect, climb.top) for suspect in self.suspects)

    def _has_run_off(self, suspect: Suspect, top: Mapping[str, Any]) -> bool:
        prior = suspect.prior
        there = np.ravel(top[prior.variable])[prior.positions]
        return bool((np.abs(there - prior.centre) > _ROOM * prior.width)[suspect.elements].any())

    def _singled_out(
        self, start: Mapping[str, Any], together: Climb
    ) -> tuple["_WiderPriorExperiment", Climb]:
        """Return the experiment to go on with, and its climb.

        One prior is freed at a time, and the others as well only if that gains more.
        """
        singles = [replace(self, suspects=[suspect]) for suspect in self.suspects]
        experiment, alone = max(
            ((t, t._climb(start)) for t in singles), key=lambda pair: pair[1].gain
        )
        with suppress(StanError):  # Stan cannot start from a top that lies on a bound.
            further = self._climb({name: alone.top[name].tolist() for name in start})
            if alone.gain + further.gain > together.gain - _LEAST_GAIN:
                together = Climb(further.top, alone.gain + further.gain)
        return (self, together) if together.gain > alone.gain + _LEAST_GAIN else (experiment, alone)

    def _confirm_by_sampling(
        self, names: tuple[str, ...], start: dict[str, Any], climb: Climb
    ) -> WiderPriors:
        """Return the result, after sampling under wider priors if the climb calls for that."""
        top, gain, size = climb.top, climb.gain, sum(map(np.size, start.values()))
        scales = [suspect for suspect in self.suspects if self._may_be_a_groups_sd(suspect.prior)]
        others = [suspect for suspect in self.suspects if suspect not in scales]
        if not scales and not (
            gain > _LEAST_GAIN and any(self._has_left_posterior(s, top) for s in others)
        ):
            if self._has_extreme_units() and not self._suits_newton(start):
                raise StanError("The data's units are too far from 1 for the optimiser")
            return WiderPriors(names)
        is_spike = not self._is_hierarchical and self._has_collapsed(start, top)
        if is_spike:  # As with more slopes than rows. Such a point says nothing of the posterior.
            top = {
                name: values.values[0, -1] for name, values in self.fit.samples.variables.items()
            }
        times = {suspect.prior: self._widening_needed(suspect, top) for suspect in self.suspects}
        compiled, values = self.widener.widened(times)
        # In a hierarchy the top is far from the posterior, but for the locations that were freed.
        freed = (
            {suspect.prior.variable for suspect in others} if self._is_hierarchical else set(start)
        )
        start |= {name: top[name].tolist() for name in freed & start.keys() & top.keys()}
        short = compiled.start(values, self._chain_settings(start, _SHORT)).wait().draws
        if not held_back(self.fit.samples, self.suspects, short, _WORTH_CONFIRMING):
            return WiderPriors(names)
        longer = compiled.start(values, self._chain_settings(start, _LONGER)).wait().draws
        shifts = held_back(self.fit.samples, self.suspects, longer)
        # Chains that do not mix are too narrow, so they count only if the optimiser left no doubt.
        is_certain = not (self._is_hierarchical or is_spike) and gain > _CERTAIN_GAIN + size
        if not (confirmed := tuple(shift for shift in shifts if is_certain or shift.sd)):
            return WiderPriors(names, failure="Its chains did not mix" if shifts else "")
        return WiderPriors(names, confirmed, moved_elements(self.fit.samples, longer))

    def _has_collapsed(self, start: Mapping[str, Any], top: Mapping[str, Any]) -> bool:
        """Return whether the optimiser took a scale all but to zero."""
        variables = self.fit.samples.variables
        positive = [name for name in start if role_of(variables[name]).is_positive]
        return any((top[name] < _COLLAPSED * np.array(start[name])).any() for name in positive)

    def _settings(self, start: Mapping[str, Any], chains: int, **others: Any) -> Settings:
        # The fit's own seed, in case transformed data are drawn at random.
        return Settings(self.fit.seed, chains=chains, inits=[start] * chains, **others)

    def _chain_settings(self, start: Mapping[str, Any], lengths: Mapping[str, int]) -> Settings:
        """Return settings under which a draw costs little more than one of the fit's did."""
        depths = self.fit.samples.stat("tree_depth")
        usual = 0 if depths is None else int(np.median(depths))
        limit = min(self.fit.settings.max_treedepth, max(_LEAST_DEPTH, usual + 1))
        settings = self._settings(start, **lengths)
        return replace(settings, max_treedepth=min(settings.max_treedepth, limit))

    def _high_draw(self) -> dict[str, Any]:
        """Return a draw of high log density. The very highest may lie in the neck of a funnel."""
        samples, heights = self.fit.samples, self.fit.samples.stat("lp")
        order = [0] if heights is None else np.argsort(np.nan_to_num(heights, nan=-np.inf), None)
        chain, draw = np.unravel_index(order[int(0.9 * len(order))], samples.shape)
        return draw_as_inits(samples, int(chain), int(draw))

    def _has_extreme_units(self) -> bool:
        sizes = [*self._largest_values("observed_data"), *self._largest_values("constant_data")]
        return any(size and not 1 / _EXTREME < size < _EXTREME for size in sizes)

    def _largest_values(self, group: str) -> list[float]:
        arrays = [np.abs(array.values) for array in self.fit.samples.group(group).values()]
        return [float(x[np.isfinite(x)].max(initial=0)) for x in arrays]

    @property
    def _is_hierarchical(self) -> bool:
        factors = factors_of(graph_of(self.fit.model.program))
        return any(is_group_level(factors, prior) for prior in factors.priors)

    def _may_be_a_groups_sd(self, prior: StatedPrior) -> bool:
        """Return whether the prior may be on the sd of a hierarchy's groups.

        The optimiser takes such an sd to zero or to infinity, whatever the data say.
        """
        return self._is_hierarchical and bool((prior.low == 0).all())

    def _has_left_posterior(self, suspect: Suspect, top: Mapping[str, Any]) -> bool:
        """Return whether the optimiser took some element well out of the old posterior."""
        prior, old = suspect.prior, old_draws(self.fit.samples, suspect.prior)
        gap = np.abs(np.ravel(top[prior.variable])[prior.positions] - old.mean(axis=0))
        return bool((gap > thresholds.PRIOR_HOLDS * old.std(axis=0))[suspect.elements].any())

    def _widening_needed(self, suspect: Suspect, top: Mapping[str, Any]) -> Floats:
        """Return how many times wider each element's prior has to be."""
        prior = suspect.prior
        middle = np.median(old_draws(self.fit.samples, prior), axis=0)
        there = np.ravel(top[prior.variable])[prior.positions]
        if self._may_be_a_groups_sd(prior):
            largest = max(self._largest_values("observed_data"), default=0)
            there = np.full(len(middle), largest / _ROOM)
        with np.errstate(all="ignore"):
            if PRIOR_FAMILIES[prior.family].widens_by_ratio:
                needed = np.maximum(there / middle, middle / there)
            else:
                needed = np.maximum(np.abs(there - prior.centre), np.abs(middle - prior.centre))
                needed = needed / prior.width
        times = np.nan_to_num(_ROOM * needed).clip(_LEAST_WIDER, _ALL_BUT_FLAT)
        return np.where(suspect.elements, times, 1)
