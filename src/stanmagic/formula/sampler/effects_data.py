"""Works out the data that `effects_code.py` declares, and reads the draws that it writes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from scipy import sparse

from stanmagic.arrays import Floats
from stanmagic.formula.prior_choices import place_and_width
from stanmagic.formula.prior_code import PriorForms, VectorPrior
from stanmagic.formula.regression_model import LinearPredictor, Regression
from stanmagic.formula.sampler import working_model
from stanmagic.formula.sampler.effects_code import SD
from stanmagic.formula.sampler.geometry import (
    SetGeometry,
    geometries,
    inverse_root,
    parent_of_each,
    shared_terms,
)
from stanmagic.formula.sampler.pilot_fit import (
    CommonDesign,
    EvenSet,
    PilotFit,
    design_of,
    pilot_fit,
)
from stanmagic.formula.terms.effect_set import EffectDraws, EffectSet, NormalEffects
from stanmagic.formula.terms.offset import OffsetTerm
from stanmagic.formula.terms.term import Values


@dataclass(frozen=True, eq=False)
class PlacedSet:
    """An effect set, with its place among all of the program's."""

    effects: EffectSet
    term: NormalEffects
    number: int  # Among its term's sets.
    start: int  # Of its effects.

    @property
    def places(self) -> slice:
        return slice(self.start, self.start + self.effects.members * self.effects.terms)


class EffectLayout:
    """All the effect sets of a formula's data, in the order in which the program makes them."""

    def __init__(self, regression: Regression, values: Values) -> None:
        self._regression, self._values = regression, values
        self.by_predictor: list[list[PlacedSet]] = []
        self.count = 0  # Of all the effects.
        for predictor in regression.predictors:
            unplaced = [
                PlacedSet(effects, term, number, 0)
                for term in predictor.normal_effects
                for number, effects in enumerate(term.effect_sets(values, regression.forms))
            ]
            self.by_predictor.append([])
            for one in sorted(unplaced, key=lambda one: one.effects.members):  # Parents go first.
                self.by_predictor[-1].append(placed := replace(one, start=self.count))
                self.count = placed.places.stop
        self.sets = [placed for own in self.by_predictor for placed in own]

    def design(self, predictor: int) -> sparse.csr_array:
        """Return the matrix that turns all the effects into their part of one linear predictor."""
        own, rows = self.by_predictor[predictor], self._values["N"]
        blocks = [
            design_of(placed.effects, placed.effects.columns)
            if placed in own
            else sparse.csr_array((rows, placed.places.stop - placed.start))
            for placed in self.sets
        ]
        return sparse.hstack(blocks, "csr")

    def variables_from(self, draws: Mapping[str, Floats]) -> dict[str, Floats]:
        """Return the draws of the sets' variables, as the program that users read has them."""
        by_term: dict[NormalEffects, dict[int, EffectDraws]] = {}
        first_term = pair = 0
        for placed in self.sets:
            effects, own = placed.effects, slice(first_term, first_term + placed.effects.terms)
            root = draws["root_diagonal"][..., own, None] * np.eye(effects.terms)
            for row, column, _ in _pairs(effects):
                root[..., row, column], pair = draws["root_below"][..., pair], pair + 1
            table = draws["effects"][..., placed.places].reshape(*root.shape[:-1], effects.members)
            by_term.setdefault(placed.term, {})[placed.number] = EffectDraws(
                np.ascontiguousarray(table.swapaxes(-1, -2)), draws[SD.name][..., own].copy(), root
            )
            first_term = own.stop
        return {
            name: array
            for term, sets in by_term.items()
            for name, array in term.variables_from([sets[at] for at in sorted(sets)]).items()
        }


def _pairs(effects: EffectSet) -> list[tuple[int, int, float]]:
    """Return each partial correlation's two terms, and the shape of its beta distribution."""
    return [
        (row, column, shape + (terms.stop - column - 2) / 2)
        for terms, shape in effects.correlated
        for row in terms
        for column in range(terms.start, row)
    ]


@dataclass(frozen=True, eq=False)
class PredictorPilot:
    """One linear predictor's quick fit, with what it was fitted to."""

    common: CommonDesign
    sets: list[EvenSet]
    fit: PilotFit | None  # None where there is no working model.


def fit_pilots(
    regression: Regression, values: Values, layout: EffectLayout
) -> list[PredictorPilot]:
    pilots: list[PredictorPilot] = []
    for number, predictor in enumerate(regression.predictors):
        common = _common_design(predictor, regression.forms, values)
        sets = [EvenSet(placed.effects) for placed in layout.by_predictor[number]]
        if parameter := predictor.owner.parameter:
            assert pilots[0].fit
            is_continuous = regression.family.is_continuous
            seen = working_model.on_the_link(regression, values) if is_continuous else 0
            residuals = seen - pilots[0].fit.eta
            model = working_model.model_of_parameter(regression, values, parameter, residuals)
        else:
            category = number + 2 if predictor.owner.category else 0
            model = working_model.model_of_mean(regression, values, category)
        fit = pilot_fit(model, common, sets) if model else None
        pilots.append(PredictorPilot(common, sets, fit))
        if fit and parameter == "sigma":  # Now the mean's rows can be weighted as they should be.
            model = working_model.model_of_mean(regression, values, sigma=np.exp(fit.eta))
            pilots[0] = replace(pilots[0], fit=pilot_fit(model, pilots[0].common, pilots[0].sets))
    return pilots


def _common_design(predictor: LinearPredictor, forms: PriorForms, values: Values) -> CommonDesign:
    """Return the columns that go with the centred intercept, if there is one, and with b_raw."""
    term, rows = predictor.common, values["N"]
    basis, matrix = values[f"{term.slopes.name}_basis"], np.asarray(values[term.design])
    priors = [] if term.is_horseshoe(forms) else forms.vector(term.slopes).from_data(values)
    places, widths = np.reshape([place_and_width(prior) for prior in priors], (-1, 2)).T
    if term.is_horseshoe(forms):
        places, widths = (
            0 * np.diagonal(basis),
            values[f"{term.slopes.name}_slab_scale"] * np.diagonal(basis),
        )
    root, pull = basis / widths[:, None], places / widths
    columns = (matrix - values.get(f"{term.design}_mean", 0)) @ basis
    if term.level:
        place, width = place_and_width(forms.single(term.level_variable))
        columns, pull = (
            np.c_[np.ones(rows), columns],
            np.r_[place / width * bool(term.intercept), pull],
        )
        root = np.pad(root, (1, 0))
        root[0, 0] = 1 / width
    offsets = [values[other.name] for other in predictor.others if isinstance(other, OffsetTerm)]
    return CommonDesign(columns, sum(offsets, np.zeros(rows)), root.T @ root, root.T @ pull)


def effects_data(
    regression: Regression, layout: EffectLayout, pilots: Sequence[PredictorPilot], sd: VectorPrior
) -> dict[str, Any]:
    """Return the data of `effects_code.py`, and each predictor's sweeps."""
    data: dict[str, Any] = {}
    shapes: list[SetGeometry] = []
    inherited, follows_sigma = [np.empty(0, int)], []
    for number, (predictor, pilot) in enumerate(zip(regression.predictors, pilots, strict=True)):
        term, placed = predictor.common, layout.by_predictor[number]
        is_free = np.full(pilot.common.columns.shape[1], term.are_slopes_free(regression.forms))
        is_free[: bool(term.level)] = term.is_level_free(regression.forms)
        free = pilot.common.columns[:, is_free]
        precision = pilot.common.prior_precision[np.ix_(is_free, is_free)]
        sweep = np.zeros((len(is_free), layout.count))
        if pilot.fit:
            own = geometries(pilot.sets, pilot.fit, free, precision)
            weighted = pilot.fit.precisions[:, None] * free
            root = inverse_root(free.T @ weighted + precision)
            sweep[is_free] = root @ ((layout.design(number).T @ weighted) @ root).T
        else:
            own = [SetGeometry.non_centred(s.effects, _prior_widths(s.effects)) for s in placed]
        data[f"{term.slopes.name}_sweep"] = sweep[bool(term.level) :]
        data |= {f"{term.level_variable.name}_sweep": sweep[0]} if term.level else {}
        for one, shape in zip(placed, own, strict=True):
            inherited += [_inherited(one, placed[at]) for at in shape.parents]
            follows_sigma.append(
                int(not number and regression.has_one_sigma and shape.is_innermost)
            )
        shapes += own
    sets = [placed.effects for placed in layout.sets]
    informed = [shape for shape in shapes if _is_informed(shape)]
    information = _joined([x for s in informed for x in (s.information.T, np.ones(len(s.pull)))])
    firsts = accumulate((effects.terms for effects in sets), initial=1)
    pairs = [
        (at + i, at + j, shape)
        for s, at in zip(sets, firsts, strict=False)
        for i, j, shape in _pairs(s)
    ]
    return (
        data
        | _sd_data(sets, shapes, sd)
        | {
            "n_sets": len(sets),
            "n_effects": layout.count,
            "members": [effects.members for effects in sets],
            "terms": [effects.terms for effects in sets],
            "is_informed": [int(_is_informed(shape)) for shape in shapes],
            "follows_sigma": follows_sigma,
            "sigma_guess": pilots[0].fit.noise if pilots[0].fit else 1.0,
            "pulls": _joined([shape.pull.T for shape in shapes]),
            "n_information": len(information),
            "information": information,
            "turns": [shape.rotation.left.shape[1] for shape in shapes],
            "n_turned": sum(shape.rotation.left.size for shape in shapes),
            "turn_left": _joined([shape.rotation.left.T for shape in shapes]),
            "turn_right": _joined([shape.rotation.right.T for shape in shapes]),
            "parents": [len(shape.parents) for shape in shapes],
            "n_inherited": sum(map(len, inherited)),
            "inherited": np.concatenate(inherited),
            "n_pairs": len(pairs),
            "pair_row": [row for row, _, _ in pairs],
            "pair_column": [column for _, column, _ in pairs],
            "pair_shape": [shape for _, _, shape in pairs],
        }
    )


def _is_informed(shape: SetGeometry) -> bool:
    return bool(shape.information.any() or shape.parents)


def _joined(arrays: Sequence[Floats]) -> Floats:
    return np.concatenate([np.empty(0), *(array.ravel() for array in arrays)])


def _prior_widths(effects: EffectSet) -> Floats:
    widths = np.array([place_and_width(prior)[1] for prior in effects.sd_priors])
    return np.where(np.isfinite(widths), widths, 1)


def _inherited(child: PlacedSet, parent: PlacedSet) -> np.ndarray:
    """Return, term by term, Stan's place for the parent's effect that each of the child's has."""
    places = np.full((child.effects.terms, child.effects.members), child.start)
    members = parent_of_each(child.effects, parent.effects)
    for own, other in shared_terms(child.effects, parent.effects):
        places[own] = parent.start + other * parent.effects.members + np.asarray(members)
    return np.asarray(places.ravel() + 1)


def _sd_data(
    sets: Sequence[EffectSet], shapes: Sequence[SetGeometry], sd: VectorPrior
) -> dict[str, Any]:
    """Return the priors of the sds, and the scale on which the sampler moves each."""
    priors = [prior for effects in sets for prior in effects.sd_priors]
    least, most = np.transpose([SD.limits(prior) for prior in priors])
    widths = np.array([place_and_width(prior)[1] for prior in priors])
    told = _joined([np.einsum("jmm->m", s.information) / len(s.information) for s in shapes])
    guesses = np.minimum(_joined([shape.sd for shape in shapes]), widths)
    units = np.minimum(1 / np.sqrt(told + 1e-300), np.where(np.isfinite(widths), widths, guesses))
    paces = _joined([np.full(s.terms, min(1, (2 / s.members) ** 0.25)) for s in sets])
    softened = np.arcsinh(guesses / units).clip(1e-3) / paces
    return sd.to_data(priors) | {
        "n_terms": len(priors),
        "sd_unit": units,
        "sd_pace": paces,
        "sd_start": softened + np.log(-np.expm1(-softened)),  # Where a coordinate of 0 lies.
        "sd_least": least,
        "sd_inverse_range": 1 / (most - least),
    }
