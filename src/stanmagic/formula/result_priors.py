"""Settles the prior of each of a formula's results: the user's, or a default for these data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stanmagic.data.formula_record import FLAT, PriorChoice, ResultPrior
from stanmagic.data.readings import Label
from stanmagic.errors import StanError
from stanmagic.formula import scaling
from stanmagic.formula.families import SIGMA
from stanmagic.formula.prior_choices import (
    HORSESHOE,
    PriorVariable,
    by_result,
    result_names,
)
from stanmagic.formula.prior_code import PriorForms
from stanmagic.formula.regression_model import LinearPredictor, Regression
from stanmagic.formula.scaling import Scales
from stanmagic.formula.terms.term import Columns, PriorInputs

Defaults = tuple[dict[str, PriorChoice], list[str]]  # By result, with notes on them.


@dataclass(frozen=True)
class ChosenPriors:
    priors: tuple[ResultPrior, ...]  # In the order of the summary.
    forms: PriorForms
    data: dict[str, Any]  # The program's data that do not go by row.
    notes: list[str]


def choose_priors(
    regression: Regression,
    choices: Mapping[str, PriorChoice],
    columns: Columns,
    labels: Mapping[str, list[Label]],
    is_prior_only: bool,
) -> ChosenPriors:
    """Return every result's prior, and the data that follow from them."""
    variables = regression.prior_variables()
    results = {v: [*map(str, labels[v.size])] if v.size else [] for v in variables}
    chosen = by_result(choices, results)
    proper = {result for result, prior in chosen.items() if prior.distribution != FLAT}

    def inputs_for(of_mean: Scales | None) -> list[PriorInputs]:
        scales = _scales(regression, columns, of_mean)
        return [PriorInputs(columns, own, proper, is_prior_only) for own in scales]

    inputs = inputs_for(None if "y" in columns else Scales(0, 1, 1))
    defaults, notes = _defaults(regression, inputs)
    if "y" not in columns:
        other_units = Scales(1, 2 if regression.family.is_continuous else 1, 2)
        others, _ = _defaults(regression, inputs_for(other_units))
        _require_chosen([n for n in defaults if defaults[n] != others[n] and n not in chosen])
    used = {
        variable.name: [
            chosen.get(name) or defaults.get(name, variable.usual)
            for name in result_names(variable, results)
        ]
        for variable in variables
    }
    forms = regression.forms.with_singles(
        {v.name: used[v.name][0] for v in variables if not v.size}
    )
    records = [
        record
        for variable in variables
        for record in _records(variable, result_names(variable, results), used, forms, chosen)
    ]
    if "y" not in columns and any(prior.distribution == HORSESHOE for prior in chosen.values()):
        raise StanError("A horseshoe is scaled to the outcome, so the data need its column.")
    data: dict[str, Any] = {}
    for predictor, own in zip(regression.predictors, inputs, strict=True):
        for term in predictor.terms:
            data |= term.other_data(own, forms, used)
    return ChosenPriors(tuple(records), forms, data, list(dict.fromkeys(notes)))


def _scales(regression: Regression, columns: Columns, assumed: Scales | None) -> list[Scales]:
    """Return the scales of each linear predictor, from the outcome unless some are `assumed`."""
    family, scales = regression.family, list[Scales]()
    for number, predictor in enumerate(regression.predictors, 2):
        has_level = bool(predictor.common.level)
        if parameter := family.parameter(predictor.owner.parameter):
            own = scaling.parameter_scales(parameter, scales[0])
            matrix = columns[predictor.common.design].data
            scales.append(own if has_level else scaling.without_intercept(own, matrix))
        else:
            category = number if predictor.owner.category else 0
            scales.append(assumed or scaling.measure_scales(family, columns, has_level, category))
    return scales


def _defaults(regression: Regression, inputs: list[PriorInputs]) -> Defaults:
    defaults, notes = dict[str, PriorChoice](), list[str]()
    if SIGMA.variable in regression.single_parameters:
        defaults[SIGMA.name] = scaling.sd_prior(inputs[0].scales.unit)
    pairs: list[tuple[LinearPredictor, PriorInputs]] = [
        *zip(regression.predictors, inputs, strict=True)
    ]
    for priors, more in (term.default_priors(own) for p, own in pairs for term in p.terms):
        defaults, notes = defaults | priors, notes + more
    return defaults, notes


def _records(
    variable: PriorVariable,
    names: list[str],
    used: Mapping[str, list[PriorChoice]],
    forms: PriorForms,
    chosen: Mapping[str, PriorChoice],
) -> list[ResultPrior]:
    priors, subject = used[variable.name], variable.subject or variable.name
    if not variable.size:
        is_default = variable.name not in chosen
        return [
            ResultPrior(names[0], priors[0], subject, None, (), variable.is_at_means, is_default)
        ]
    if priors and priors[0].distribution == HORSESHOE:
        entries = ((f"{variable.name}_prior_large", (0,)),)
        return [ResultPrior(variable.name, priors[0], subject, None, entries)]
    return [
        ResultPrior(
            name,
            prior,
            subject,
            at,
            forms.vector(variable).entries(at, prior),
            is_default=name not in chosen,
        )
        for at, (name, prior) in enumerate(zip(names, priors, strict=True))
    ]


def _require_chosen(results: list[str]) -> None:
    if results:
        raise StanError(
            f"The data have no outcome, and the default priors for {', '.join(results[:10])} are "
            f"scaled to it. Give those priors yourself, as in --prior {results[0]}=normal(0, 1), "
            "or add the outcome's column."
        )
