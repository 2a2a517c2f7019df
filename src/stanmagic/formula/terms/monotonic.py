"""A monotonic effect of an ordered predictor (Bürkner and Charpentier 2020)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from stanmagic.data.formula_record import PriorChoice
from stanmagic.data.readings import Label, Ranks, Terms
from stanmagic.data.sources.apply_reading import read
from stanmagic.data.sources.supplied import Supplied
from stanmagic.formula.design import DesignReader
from stanmagic.formula.prior_choices import PriorVariable
from stanmagic.formula.prior_code import PriorForms
from stanmagic.formula.stan_parts import StanParts
from stanmagic.formula.terms.term import Columns, ModelTerm, PriorInputs


@dataclass(frozen=True)
class MonotonicEffect(ModelTerm):
    """The sizes of the steps of `mo(x)`, which is its source.

    Their average is a common effect, whose column in X holds each row's rank.
    """

    word: str  # The column, as a word for Stan.

    @property
    def shares(self) -> PriorVariable:
        variable = PriorVariable(f"simo_{self.word}", "simplex", PriorChoice("dirichlet", (1,)))
        return self.owner.prior_variable(variable)

    def data_name(self, name: str) -> str:
        return self.owner.data(f"{name}_{self.word}")

    def prior_variables(self) -> list[PriorVariable]:
        return [self.shares]

    def write(self, parts: StanParts, forms: PriorForms) -> None:
        count, steps, shares = self.data_name("n_steps"), self.data_name("steps"), self.shares.name
        parts.data += [
            f"int<lower=1> {count};",
            f"matrix[N, {count}] {steps};  // 1 for each step that a row is above",
            f"int<lower=1> {self.data_name('column')};  // of X, which counts those steps as equal",
        ]
        parts.parameters.append(f"simplex[{count}] {shares};  // each step's share of the effect")
        (concentration,) = forms.single(self.shares).numbers
        parts.priors.append(f"{shares} ~ dirichlet(rep_vector({concentration}, {count}));")

    def summands(self) -> list[str]:
        average = f"{self.owner.result('b')}[{self.data_name('column')}]"
        unevenness = f"{self.data_name('n_steps')} * {self.shares.name} - 1"
        return [f"{self.data_name('steps')} * ({average} * ({unevenness}))"]

    def read(self, reader: DesignReader) -> dict[str, Supplied]:
        ranks = reader.factor(self.source)
        assert isinstance(ranks, Ranks)
        steps = Terms(((replace(ranks, is_by_step=True),),))
        return {self.data_name("steps"): read(steps, reader.table)}

    def labels(self, columns: Columns) -> dict[str, list[Label]]:
        return {self.data_name("n_steps"): list(columns[self.data_name("steps")].stacked)}

    def other_data(
        self, inputs: PriorInputs, forms: PriorForms, priors: Mapping[str, list[PriorChoice]]
    ) -> dict[str, Any]:
        names = inputs.columns[self.owner.data("X")].stacked
        return {self.data_name("column"): names.index(self.source.name) + 1}

    def renamed(self, words: Mapping[str, str]) -> Self:
        return replace(super().renamed(words), word=words[self.word])

    @property
    def users_words(self) -> list[str]:
        return [*super().users_words, self.word]
