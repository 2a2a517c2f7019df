"""What every kind of term in a linear predictor has to give."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.data.formula_record import PriorChoice
from stanmagic.data.readings import Label
from stanmagic.data.sources.supplied import Supplied
from stanmagic.formula.design import DesignReader
from stanmagic.formula.prior_choices import PriorVariable
from stanmagic.formula.prior_code import PriorForms
from stanmagic.formula.scaling import Scales
from stanmagic.formula.stan_parts import StanParts

Columns = Mapping[str, Supplied]  # The data that go by row, by their names in Stan.
Values = Mapping[str, Any]  # All of a program's data.


@dataclass(frozen=True)
class Owner:
    """Whose linear predictor a term is in. With neither field, that is the mean's."""

    parameter: str = ""  # One of the family's own, such as "sigma".
    category: str = ""  # One of a categorical outcome's, as a word for Stan.

    def result(self, name: str) -> str:
        """Return a result's name here, such as `b_sigma` for `b`."""
        return "_".join(filter(None, [name, self.parameter, self.category]))

    def data(self, name: str) -> str:
        """Return the name here of data by row. The categories all share theirs."""
        return "_".join(filter(None, [name, self.parameter]))

    def prior_variable(self, variable: PriorVariable) -> PriorVariable:
        shared = variable.name if self.category else ""
        return replace(variable, name=self.result(variable.name), shared_name=shared)


@dataclass(frozen=True)
class PriorInputs:
    """What the numbers of a term's default priors, and its other data, are worked out from."""

    columns: Columns
    scales: Scales
    chosen: Collection[str]  # The results that the user gave a prior other than a flat one.
    is_prior_only: bool

    @property
    def weights(self) -> Floats:
        """How much each row counts."""
        if "weights" in self.columns:
            return np.asarray(self.columns["weights"].data, float)
        return np.ones(len(self.columns["X"].data))


@dataclass(frozen=True)
class ModelTerm:
    """One part of a linear predictor. All its fields but `source` are saved with a fit."""

    owner: Owner
    source: Any = field(default=None, compare=False, repr=False, kw_only=True)  # As it was parsed.

    def prior_variables(self) -> list[PriorVariable]:
        return []

    def helpers(self, forms: PriorForms) -> list[str]:
        """Return its variables that only lead to the results, and that summaries leave out."""
        return []

    def write(self, parts: StanParts, forms: PriorForms) -> None:
        """Add its declarations and priors to the program."""
        raise NotImplementedError

    def summands(self) -> list[str]:
        """Return the Stan that it adds to the linear predictor."""
        raise NotImplementedError

    def read(self, reader: DesignReader) -> dict[str, Supplied]:
        """Return its data that go by row, each with the reading that gives it for new rows."""
        raise NotImplementedError

    def labels(self, columns: Columns) -> dict[str, list[Label]]:
        """Return the labels of its sizes."""
        return {}

    def default_priors(self, inputs: PriorInputs) -> tuple[dict[str, PriorChoice], list[str]]:
        """Return the defaults that depend on the data, by result, and notes on them."""
        return {}, []

    def other_data(
        self, inputs: PriorInputs, forms: PriorForms, priors: Mapping[str, list[PriorChoice]]
    ) -> dict[str, Any]:
        """Return the rest of its data. `priors` has those of each variable's elements."""
        return {}

    def renamed(self, words: Mapping[str, str]) -> Self:
        """Return the term with other words in place of the user's, in its variables' names."""
        return replace(self, owner=replace(self.owner, category=words[self.owner.category]))

    @property
    def users_words(self) -> list[str]:
        return [self.owner.category]
