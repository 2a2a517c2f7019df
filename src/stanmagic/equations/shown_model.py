"""What the equations and the diagram of a model are made from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from stanmagic.equations.equations_result import Remark
from stanmagic.equations.symbols import MathSymbol, symbols_for
from stanmagic.lang import Program

if TYPE_CHECKING:  # It brings pandas, for which a model's cell should not wait.
    from stanmagic.data import BoundData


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
