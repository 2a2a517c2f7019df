"""What the equations and the diagram of a model are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from stanmagic.data import BoundData
from stanmagic.equations.equations_result import Remark
from stanmagic.equations.symbols import MathSymbol, symbols_for
from stanmagic.lang import Program


@dataclass(frozen=True, eq=False)
class ShownModel:
    program: Program
    data: BoundData | None = None  # For the sizes and labels of plates.
    chosen_symbols: Mapping[str, MathSymbol] = field(default_factory=dict)
    # Words that stand for the numbers 1, 2, ... on a variable's last axis.
    element_labels: Mapping[str, Sequence[str]] = field(default_factory=dict)
    remarks: Sequence[Remark] = ()

    @cached_property
    def symbols(self) -> Mapping[str, MathSymbol]:
        variables = {
            name: symbol.type
            for name, symbol in self.program.scopes.symbols.items()
            if symbol.block != "functions"
        }
        return {**symbols_for(variables), **self.chosen_symbols}
