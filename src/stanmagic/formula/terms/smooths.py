"""The curved parts of penalised smooths. Their straight parts are common effects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.data.formula_record import PriorChoice
from stanmagic.data.readings import Label, Terms
from stanmagic.data.sources.apply_reading import column_names, read
from stanmagic.data.sources.supplied import Supplied
from stanmagic.formula import scaling
from stanmagic.formula.design import DesignReader
from stanmagic.formula.prior_choices import PriorVariable
from stanmagic.formula.prior_code import PriorForms
from stanmagic.formula.stan_parts import StanParts
from stanmagic.formula.terms.effect_set import EffectDraws, EffectSet, NormalEffects
from stanmagic.formula.terms.term import Columns, PriorInputs, Values

# A curve that bends several times needs an sd some times its own size.
_ROOM_TO_BEND = 2.5


@dataclass(frozen=True)
class SmoothEffects(NormalEffects):
    """All the calls of `s()` in one formula, which are its source."""

    @property
    def sd(self) -> PriorVariable:
        usual, size = PriorChoice("exponential", (1,)), self.owner.data("n_smooths")
        return self.owner.prior_variable(PriorVariable("sds", "positive", usual, size))

    @property
    def _design(self) -> str:
        return self.owner.data("curves")

    @property
    def _smooth_of(self) -> str:
        return self.owner.data("smooth_of")

    def prior_variables(self) -> list[PriorVariable]:
        return [self.sd]

    def helpers(self, forms: PriorForms) -> list[str]:
        return [self.owner.result("s_raw"), self.owner.result("s")]

    def write(self, parts: StanParts, forms: PriorForms) -> None:
        count, (raw, s) = self.owner.data("n_curves"), self.helpers(forms)
        prior = forms.vector(self.sd)
        parts.data += [
            f"int<lower=1> {self.sd.size};",
            f"int<lower=1> {count};",
            f"matrix[N, {count}] {self._design};  // the bends that the smooths are made of",
            f"array[{count}] int {self._smooth_of};",
        ]
        prior.write(parts)
        bounds = prior.write_bounds(parts)
        parts.parameters += [
            f"vector{bounds}[{self.sd.size}] {self.sd.name};  // how much each bends",
            f"vector[{count}] {raw};",
        ]
        parts.transformed_parameters.append(
            f"vector[{count}] {s} = {raw} .* {self.sd.name}[{self._smooth_of}];"
        )
        parts.priors.append(f"{raw} ~ std_normal();")

    def summands(self) -> list[str]:
        return [f"{self._design} * {self.owner.result('s')}"]

    def read(self, reader: DesignReader) -> dict[str, Supplied]:
        blocks = tuple(reader.smooth(call).curved for call in self.source)
        return {self._design: read(Terms(blocks), reader.table)}

    def _smooth_names(self, columns: Columns) -> list[str]:
        """Return the name of the smooth that each column belongs to."""
        terms = columns[self._design].reading
        assert isinstance(terms, Terms)
        names = []
        for *by, curves in terms.blocks:
            parts = column_names(tuple(by)) if by else [""]
            smooths = [":".join(filter(None, [part, curves.name])) for part in parts]
            names += [name for name in smooths for _ in column_names((curves,))]
        return names

    def labels(self, columns: Columns) -> dict[str, list[Label]]:
        return {self.sd.size: list(dict.fromkeys(self._smooth_names(columns)))}

    def _numbers(self, columns: Columns) -> Any:
        """Return the number of each column's smooth, from 1."""
        runs = [len(list(run)) for _, run in groupby(self._smooth_names(columns))]
        return np.repeat(np.arange(len(runs)) + 1, runs)

    def default_priors(self, inputs: PriorInputs) -> tuple[dict[str, PriorChoice], list[str]]:
        matrix, numbers = inputs.columns[self._design].data, self._numbers(inputs.columns)
        priors = {}
        for number, name in enumerate(self.labels(inputs.columns)[self.sd.size], 1):
            squares = np.sum(matrix[:, numbers == number] ** 2, axis=1)
            weights = inputs.weights * (squares > 0)
            size = np.sqrt(np.average(squares, weights=weights)) if weights.any() else 1
            width = _ROOM_TO_BEND * inputs.scales.slope_unit / size
            priors[f"{self.sd.name}[{name}]"] = scaling.sd_prior(width)
        return priors, []

    def other_data(
        self, inputs: PriorInputs, forms: PriorForms, priors: Mapping[str, list[PriorChoice]]
    ) -> dict[str, Any]:
        numbers = {self._smooth_of: self._numbers(inputs.columns)}
        return numbers | forms.vector(self.sd).to_data(priors[self.sd.name])

    def effect_sets(self, values: Values, forms: PriorForms) -> list[EffectSet]:
        matrix, numbers = np.asarray(values[self._design]), np.asarray(values[self._smooth_of])
        return [
            EffectSet(int(np.sum(numbers == number)), matrix[:, numbers == number], None, [prior])
            for number, prior in enumerate(forms.vector(self.sd).from_data(values), 1)
        ]

    def variables_from(self, draws: Sequence[EffectDraws]) -> dict[str, Floats]:
        return {
            self.sd.name: np.concatenate([own.sd for own in draws], axis=-1),
            self.owner.result("s_raw"): np.concatenate([d.standardised[..., 0] for d in draws], -1),
            self.owner.result("s"): np.concatenate([own.effects[..., 0] for own in draws], -1),
        }
