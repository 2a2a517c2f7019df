"""The intercepts and slopes that vary by one grouping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.data.formula_record import PriorChoice
from stanmagic.data.readings import Label
from stanmagic.data.sources.supplied import Supplied
from stanmagic.formula import scaling
from stanmagic.formula.design import DesignReader
from stanmagic.formula.prior_choices import PriorVariable
from stanmagic.formula.prior_code import PriorForms
from stanmagic.formula.stan_parts import StanParts
from stanmagic.formula.terms.effect_set import EffectDraws, EffectSet, NormalEffects
from stanmagic.formula.terms.term import Columns, PriorInputs, Values


@dataclass(frozen=True)
class VaryingEffects(NormalEffects):
    """All the brackets for one grouping. Its source is a Varying."""

    word: str  # The grouping, as a word for Stan.
    by: tuple[str, ...]  # Its columns.
    is_intercept_only: bool = True
    is_all_correlated: bool = False
    # Otherwise, the places among its terms of each bracket that has correlations of its own.
    correlated: tuple[tuple[int, int], ...] = ()
    brackets: tuple[tuple[int, int], ...] = ()  # The places of every bracket's terms.

    def name(self, letter: str) -> str:
        """Return the name of one of its results or helpers, such as `r_g` for "r"."""
        return self.owner.result(f"{letter}_{self.word}")

    @property
    def index(self) -> str:
        return f"{self.word}_id"

    @property
    def design(self) -> str:
        return "" if self.is_intercept_only else self.owner.data(f"Z_{self.word}")

    @property
    def group_count(self) -> str:
        return f"J_{self.word}"

    @property
    def sd(self) -> PriorVariable:
        usual, size = PriorChoice("exponential", (1,)), self.owner.data(f"M_{self.word}")
        return self.owner.prior_variable(PriorVariable(f"sd_{self.word}", "positive", usual, size))

    @property
    def correlations(self) -> list[tuple[PriorVariable, str]]:
        """Each correlation matrix, with the name of its size."""
        count = 1 if self.is_all_correlated else len(self.correlated)
        matrices = []
        for at in range(count):
            word = f"{self.word}_{at + 1}" if at else self.word
            root, usual = self.owner.result(f"L_{word}"), PriorChoice("lkj", (2,))
            variable = PriorVariable(f"corr_{word}", "correlation", usual, subject=root)
            size = self.sd.size if self.is_all_correlated else self.owner.data(f"n_corr_{word}")
            matrices.append((self.owner.prior_variable(variable), size))
        return matrices

    def correlated_terms(self, count: int) -> list[range]:
        return [range(count)] if self.is_all_correlated else [range(*s) for s in self.correlated]

    def prior_variables(self) -> list[PriorVariable]:
        return [self.sd, *(variable for variable, _ in self.correlations)]

    def helpers(self, forms: PriorForms) -> list[str]:
        return [self.name("z"), *(variable.subject for variable, _ in self.correlations)]

    def write(self, parts: StanParts, forms: PriorForms) -> None:
        groups, terms, prior = self.group_count, self.sd.size, forms.vector(self.sd)
        sd, z, r = self.sd.name, self.name("z"), self.name("r")
        parts.data += [
            f"int<lower=1> {groups};  // groups",
            f"array[N] int<lower=1, upper={groups}> {self.index};",
        ]
        if self.is_intercept_only:
            parts.data.append(f"int<lower=1, upper=1> {terms};  // only the intercept varies")
        else:
            parts.data += [
                f"int<lower=1> {terms};  // terms that vary by group",
                f"matrix[N, {terms}] {self.design};",
            ]
        prior.write(parts)
        parts.parameters.append(f"vector{prior.write_bounds(parts)}[{terms}] {sd};")
        for variable, size in self.correlations:
            root, (shape,) = variable.subject, forms.single(variable).numbers
            parts.data += [] if size == terms else [f"int<lower=2> {size};"]
            parts.parameters.append(f"cholesky_factor_corr[{size}] {root};")
            parts.priors.append(f"{root} ~ lkj_corr_cholesky({shape});")
            parts.generated_quantities.append(
                f"matrix[{size}, {size}] {variable.name} = {root} * {root}';"
            )
        table = f"matrix[{groups}, {terms}]"
        kind = f"vector[{groups}]" if self.is_intercept_only else table
        parts.parameters.append(f"{kind} {z};  // the groups' effects, standardised")
        parts.priors.append(f"{z if self.is_intercept_only else f'to_vector({z})'} ~ std_normal();")
        if self.is_intercept_only:
            line = f"{table} {r} = {z} * {sd}';"
        elif self.is_all_correlated:
            line = f"{table} {r} = {z} * diag_pre_multiply({sd}, {self.name('L')})';"
        else:
            line = f"{table} {r} = diag_post_multiply({z}, {sd});"
        parts.transformed_parameters.append(line)
        for (start, stop), (variable, _) in zip(self.correlated, self.correlations, strict=False):
            some = f"{start + 1}:{stop}"
            parts.transformed_parameters.append(
                f"{r}[:, {some}] = {z}[:, {some}] * diag_pre_multiply({sd}[{some}], "
                f"{variable.subject})';"
            )

    def summands(self) -> list[str]:
        if self.is_intercept_only:
            return [f"{self.name('r')}[{self.index}, 1]"]
        return [f"rows_dot_product({self.design}, {self.name('r')}[{self.index}])"]

    def read(self, reader: DesignReader) -> dict[str, Supplied]:
        index = {self.index: reader.groups(self.by)}
        return index | ({self.design: reader.varying_matrix(self.source)[0]} if self.design else {})

    def labels(self, columns: Columns) -> dict[str, list[Label]]:
        terms: list[Label] = list(columns[self.design].stacked) if self.design else ["Intercept"]
        places = zip(self.correlations, self.correlated_terms(len(terms)), strict=True)
        return {self.sd.size: terms} | {size: [terms[at] for at in s] for (_, size), s in places}

    def default_priors(self, inputs: PriorInputs) -> tuple[dict[str, PriorChoice], list[str]]:
        name, unit = self.sd.name, inputs.scales.unit
        if not self.design:
            return {f"{name}[Intercept]": scaling.sd_prior(unit)}, []
        # Each bracket is judged alone, as one may hold the intercept and another every label.
        matrix, priors, notes = inputs.columns[self.design], dict[str, PriorChoice](), list[str]()
        for places in self.brackets:
            spreads, more = scaling.spreads(
                name, matrix, False, inputs.chosen, range(*places), inputs.weights
            )
            priors |= {result: scaling.sd_prior(unit / s) for result, s in spreads.items()}
            notes += more
        return priors, notes

    def other_data(
        self, inputs: PriorInputs, forms: PriorForms, priors: Mapping[str, list[PriorChoice]]
    ) -> dict[str, Any]:
        return forms.vector(self.sd).to_data(priors[self.sd.name])

    def effect_sets(self, values: Values, forms: PriorForms) -> list[EffectSet]:
        groups = np.asarray(values[self.index]) - 1
        columns = np.asarray(values[self.design]) if self.design else np.ones((len(groups), 1))
        shapes = [forms.single(variable).arguments[0] for variable, _ in self.correlations]
        correlated = list(zip(self.correlated_terms(columns.shape[1]), shapes, strict=True))
        priors = forms.vector(self.sd).from_data(values)
        return [EffectSet(values[self.group_count], columns, groups, priors, correlated)]

    def variables_from(self, draws: Sequence[EffectDraws]) -> dict[str, Floats]:
        (own,) = draws
        z = own.standardised[..., 0] if self.is_intercept_only else own.standardised
        arrays = {self.sd.name: own.sd, self.name("z"): z, self.name("r"): own.effects}
        places = self.correlated_terms(own.sd.shape[-1])
        for (variable, _), at in zip(self.correlations, places, strict=True):
            root = own.correlation_root[..., at.start : at.stop, at.start : at.stop]
            matrix = root @ root.swapaxes(-1, -2)
            matrix[..., range(len(at)), range(len(at))] = 1  # Exactly, so that it is a constant.
            arrays |= {variable.subject: root, variable.name: matrix}
        return arrays

    def renamed(self, words: Mapping[str, str]) -> Self:
        return replace(super().renamed(words), word=words[self.word])

    @property
    def users_words(self) -> list[str]:
        return [*super().users_words, self.word]
