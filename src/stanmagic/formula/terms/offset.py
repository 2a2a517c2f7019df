"""A term whose coefficient is 1."""

from dataclasses import dataclass

from stanmagic.data.sources.supplied import Supplied
from stanmagic.formula.design import DesignReader, sum_of
from stanmagic.formula.factors import numbers_of
from stanmagic.formula.prior_code import PriorForms
from stanmagic.formula.stan_parts import StanParts
from stanmagic.formula.terms.term import ModelTerm


@dataclass(frozen=True)
class OffsetTerm(ModelTerm):
    """The sum of a formula's offsets, which are its source."""

    @property
    def name(self) -> str:
        return self.owner.data("row_offset")

    def write(self, parts: StanParts, forms: PriorForms) -> None:
        parts.data.append(f"vector[N] {self.name};")

    def summands(self) -> list[str]:
        return [self.name]

    def read(self, reader: DesignReader) -> dict[str, Supplied]:
        return {self.name: numbers_of(sum_of(self.source), reader.table)}
