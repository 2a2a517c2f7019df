"""One trial: simulate, fit, and reduce the draws to ranks and diagnostics."""

import time
from dataclasses import replace

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.calibration import generating
from stanmagic.calibration.from_model import ModelGenerator
from stanmagic.calibration.generating import Stream, Values
from stanmagic.calibration.ranked_quantities import (
    derive,
    element_names,
    shaped_like_draws,
    true_values,
    variables,
)
from stanmagic.calibration.study import Study
from stanmagic.calibration.trial_results import Failure, RankedTrial, TrialResult
from stanmagic.checked_model import CheckedModel
from stanmagic.data import bind
from stanmagic.diagnostics import thresholds
from stanmagic.diagnostics.verdicts import BITS, brief_list
from stanmagic.engine import Arrays, RunResult, Settings
from stanmagic.errors import DataError, StanError
from stanmagic.runtime import cancellation
from stanmagic.samplers import Sampler, sampler_for
from stanmagic.stats import convergence, ranks

_SUMMARY_COLUMNS = [
    convergence.COLUMNS.index(name) for name in ("mean", "sd", "r_hat", "ess_bulk", "ess_tail")
]


class TrialJob:
    """A study as a job for `engine.many`, whose tasks are its trials."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self._variables = variables(study.model)
        self._parameters = {
            variable.name for variable in study.model.program.declared("parameters")
        }
        self._is_markov = study.settings.has_chains
        self._samplers: dict[CheckedModel, Sampler] = {}

    def prepare(self) -> None:
        study = self.study
        others = [study.generator] if isinstance(study.generator, CheckedModel) else []
        others += [study.generator.prior] if isinstance(study.generator, ModelGenerator) else []
        builds = {model: model.start_build() for model in others}
        sampler = sampler_for(study.model, study.fixed, study.settings)
        self._samplers = {model: model.compiled(build) for model, build in builds.items()}
        self._samplers[study.model] = sampler

    def run(self, trial: int) -> TrialResult:
        limit = self.study.timeout
        try:
            with cancellation.child_token(limit).applied(), np.errstate(all="ignore"):
                return self._attempt(trial)
        except cancellation.Cancelled:
            return Failure(trial, f"It was stopped at the timeout of {limit or 0:g} s.", limit)
        except StanError as error:
            return Failure(trial, str(error))

    def _execute(self, model: CheckedModel, data: Values, settings: Settings) -> RunResult:
        return self._samplers[model].start(data, settings, one_of_many=True).wait()

    def _attempt(self, trial: int) -> RankedTrial:
        """Simulate, fit and rank one trial, or raise."""
        study, seed = self.study, self.study.settings.seed
        yielded = self._generate(trial)
        data, truth = self._data(yielded), true_values(study.model, yielded)
        settings = replace(study.settings, seed=Stream.SAMPLER.seed(seed, trial))
        started = time.monotonic()
        result = self._execute(study.model, data, settings)
        seconds = time.monotonic() - started
        if settings.method == "pathfinder":
            # Imported here, so that other methods are spared xarray.
            from stanmagic.fitting.new_fit import apply_importance_weights

            result, _ = apply_importance_weights(result, settings)
        arrays = dict(result.draws)
        truth = {n: v[None, None] for n, v in shaped_like_draws(truth, arrays).items()}
        truth |= derive(study.quantities, self._variables, truth, data)
        arrays |= derive(study.quantities, self._variables, arrays, data)
        return self._summary(trial, truth, replace(result, draws=arrays), seconds)

    def _generate(self, trial: int) -> Values:
        generator, seed = self.study.generator, self.study.settings.seed
        if isinstance(generator, ModelGenerator):
            return generator.draw(Stream.GENERATOR.seed(seed, trial), self._execute)
        if not isinstance(generator, CheckedModel):
            return generating.from_function(generator, seed, trial)
        generator_seed = Stream.GENERATOR.seed(seed, trial)
        return generating.from_program(
            generator, self.study.generator_data, generator_seed, self._execute
        )

    def _data(self, yielded: Values) -> Values:
        """Return the model's data for a trial: those that are fixed, and those just simulated."""
        declared = self.study.model.program.declared("data")
        simulated = {
            variable.name: yielded[variable.name]
            for variable in declared
            if variable.name in yielded
        }
        allowed = self.study.allow_nonfinite
        try:
            return bind(declared, self.study.fixed | simulated, allow_nonfinite=allowed).values
        except DataError as error:
            raise StanError(f"The generator's data do not fit the model. {error}") from None

    def _summary(self, trial: int, truth: Arrays, result: RunResult, seconds: float) -> RankedTrial:
        """Reduce a fit to the rank of each true value, and its diagnostics."""
        arrays = result.draws
        names, true = self._elements(truth)
        if not names:
            raise StanError("There is nothing to rank: every true value is empty or omitted.")
        drawn_names, draws = self._elements({name: arrays[name] for name in truth})
        if drawn_names != names:
            raise StanError("A quantity has one shape for the truth and another for the draws.")
        _refuse_nan(names, true, "The true value")
        _refuse_nan(names, draws, "A draw")
        true = true[0, 0]
        constant = ranks.equal_to_truth(true, draws)
        draws[:, :, constant] = true[constant]
        thinned = ranks.thinned(draws, self.study.thin_ranks)
        rank = ranks.ranks(true, thinned, Stream.TIES.rng(self.study.settings.seed, trial))
        # The fit is also judged on the parameters that have no truth.
        free = {n: array for n, array in arrays.items() if n.partition(".")[0] in self._parameters}
        other_names, others = self._elements({n: free[n] for n in free if n not in truth})
        judged = np.concatenate([draws, others], axis=2) if other_names else draws
        everything = convergence.describe(judged, self._is_markov)[:, _SUMMARY_COLUMNS]
        described = everything[: len(names)]
        described[constant, 0], described[constant, 1] = true[constant], 0
        figures = np.column_stack([true, rank, described])
        counts = self._sampler_counts(result.stats)
        troubles = {**self._mixing_warnings(free, everything), **counts}
        code = sum(BITS[name] for name, amount in troubles.items() if amount)
        divergences, treedepth, ebfmi = counts.values()
        return RankedTrial(
            trial, tuple(names), figures, len(thinned), divergences, treedepth, ebfmi, code, seconds
        )

    def _elements(self, arrays: Arrays) -> tuple[list[str], Floats]:
        """Return the names that are not omitted, and their values as (chain, draw, element)."""
        names, columns, omit = [], [], self.study.omit
        for name, array in arrays.items():
            variable = self._variables.get(name)
            elements = element_names(name, array.shape[2:], variable, self.study.labels)
            is_included = [not any(p.match(e) or p.match(name) for p in omit) for e in elements]
            names += [element for element, keep in zip(elements, is_included, strict=True) if keep]
            columns.append(
                array.reshape(*array.shape[:2], len(elements))[:, :, np.array(is_included, bool)]
            )
        return names, np.concatenate(columns, axis=2) if columns else np.empty((1, 1, 0))

    def _mixing_warnings(self, free: Arrays, described: Floats) -> dict[str, bool]:
        """Return whether the fit fails on R-hat, and on ESS."""
        if not self._is_markov:
            return {}
        moves = [(a != a[:, :1]).reshape(len(a), -1).any(axis=1) for a in free.values()]
        stuck = bool(moves) and not np.any(moves, axis=0).all()
        needed = thresholds.ESS_PER_CHAIN * self.study.settings.chains
        return {
            "rhat": stuck or bool((described[:, 2] > thresholds.RHAT).any()),
            "ess": bool((described[:, 3:] < needed).any()),
        }

    def _sampler_counts(self, stats: Arrays) -> dict[str, int]:
        none = np.zeros((0, 0))
        energy = stats.get("energy", none)
        enough = energy.shape[1] >= convergence.MIN_DRAWS
        deepest = self.study.settings.max_treedepth
        return {
            "divergences": int(stats.get("diverging", none).sum()),
            "treedepth": int((stats.get("tree_depth", none) >= deepest).sum()),
            "ebfmi": int((convergence.ebfmi(energy) < thresholds.EBFMI).sum()) if enough else 0,
        }


def _refuse_nan(names: list[str], values: Floats, which: str) -> None:
    if bad := [names[at] for at in np.flatnonzero(np.isnan(values).any(axis=(0, 1)))]:
        raise StanError(
            f"{which} of {brief_list(bad)} is NaN, which has no rank. Mend it, or leave it out "
            "with omit=."
        )
