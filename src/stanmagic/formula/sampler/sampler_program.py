"""Writes the program that samples a formula, and its data.

It has the posterior of the program that users read. Its common effects, priors and likelihood come
from the same code, and it differs in how it moves the effects of groups and smooths.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from stanmagic.formula.prior_choices import ARGUMENTS
from stanmagic.formula.prior_code import VectorPrior
from stanmagic.formula.regression_model import Regression
from stanmagic.formula.sampler.effects_code import EFFECTS, SD, write_effects
from stanmagic.formula.sampler.effects_data import (
    EffectLayout,
    PredictorPilot,
    effects_data,
    fit_pilots,
)
from stanmagic.formula.sampler.fast_likelihood import fast_likelihood
from stanmagic.formula.sampler.working_model import on_the_link
from stanmagic.formula.stan_parts import StanParts
from stanmagic.formula.terms.effect_set import NormalEffects
from stanmagic.formula.terms.term import Values


@dataclass(frozen=True)
class SamplerProgram:
    regression: Regression

    @property
    def _sd_prior(self) -> VectorPrior:
        """One prior for the sds of all the sets, with every kind that any of them has."""
        terms = [term for p in self.regression.predictors for term in p.normal_effects]
        kinds = {kind for term in terms for kind in self.regression.forms.vector(term.sd).kinds}
        usual = SD.usual.distribution
        return VectorPrior(SD, (usual, *(kind for kind in ARGUMENTS if kind in kinds - {usual})))

    @cached_property
    def code(self) -> str:
        regression, likelihood = self.regression, fast_likelihood(self.regression)
        parts, swept = StanParts(data=likelihood.outcome_declarations()), ""
        regression.write_family(parts, "sigma_unit")
        if regression.has_normal_effects:
            write_effects(parts, self._sd_prior, regression.has_one_sigma)
            swept = EFFECTS
        for predictor in regression.predictors:
            predictor.common.write(parts, regression.forms, swept)
            for term in predictor.others:
                if not isinstance(term, NormalEffects):
                    term.write(parts, regression.forms)
        likelihood.write(parts)
        return parts.text("The same posterior as the formula's program, in a faster form.")

    def data(self, values: Values, layout: EffectLayout) -> dict[str, Any]:
        """Return its data, given those of the program that users read. It needs only some."""
        regression, data, pilots = self.regression, dict(values), []
        if regression.has_normal_effects:
            pilots = fit_pilots(regression, values, layout)
            data |= effects_data(regression, layout, pilots, self._sd_prior)
        data["sigma_unit"] = _sigma_unit(regression, values, pilots)
        return data | fast_likelihood(regression).data(values, layout, pilots)


def _sigma_unit(regression: Regression, values: Values, pilots: list[PredictorPilot]) -> float:
    """Return about where sigma should start. Stan's tail probabilities fail if that is too low."""
    if not regression.family.is_continuous:
        return 1.0
    if pilots and pilots[0].fit and regression.has_one_sigma and not regression.response.is_cut:
        return pilots[0].fit.noise
    return 3 * float(on_the_link(regression, values).std()) or 1.0
