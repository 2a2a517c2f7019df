"""Says which of a fit's transformed parameters still hold when its data or draws are changed."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis import Graph, flow
from stanmagic.arrays import Floats
from stanmagic.engine import Arrays


@dataclass(frozen=True, eq=False)
class FittedDraws:
    """The transformed parameters that the sampler wrote, with what they were computed from."""

    values: Mapping[str, Any]
    parameters: Arrays
    transformed: Arrays  # At all the draws, as they may be large. The parameters are at `draws`.
    draws: NDArray[Any] | None = None  # None for all.

    def at(self, draws: NDArray[Any] | slice) -> "FittedDraws":
        parameters = {name: array[draws] for name, array in self.parameters.items()}
        places = np.arange(len(next(iter(self.parameters.values()))))
        places = places if self.draws is None else self.draws
        return replace(self, parameters=parameters, draws=places[draws])

    def draws_of(self, name: str) -> Floats:
        """Return a transformed parameter as (draw, ...)."""
        return self.transformed[name] if self.draws is None else self.transformed[name][self.draws]

    def unaffected(self, graph: Graph, values: Mapping[str, Any], parameters: Arrays) -> set[str]:
        """Return the transformed parameters that are the same with these data and parameters."""
        before = {**self.values, **self.parameters}
        changed = [
            name
            for name, value in {**values, **parameters}.items()
            if not is_same_value(value, before.get(name, ()))
        ]
        steps = graph.steps("transformed data", "transformed parameters")
        return self.transformed.keys() - flow.downstream(changed, steps)


def is_same_value(first: Any, other: Any) -> bool:
    return first is other or (
        isinstance(first, np.ndarray | int | float) and np.array_equal(first, other, equal_nan=True)
    )
