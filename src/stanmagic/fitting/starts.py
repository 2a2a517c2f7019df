"""Turns draws into starting values for another run."""

from typing import Any

from stanmagic.derived.valid_draws import within_constraints
from stanmagic.draws.samples import Samples


def draw_as_inits(samples: Samples, chain: int, draw: int) -> dict[str, Any]:
    """Return one draw of the real parameters. Stan starts a tuple or a complex one at random."""
    assert samples.program is not None and samples.data is not None
    inits = {}
    for declared in samples.program.declared("parameters"):
        array = samples.variables.get(declared.name)
        if declared.type.scalar == "real" and array is not None and array.size:
            values = array.values[chain, draw][None, None]
            values = within_constraints(declared.type, values, samples.data.values)
            inits[declared.name] = values[0, 0].tolist()
    return inits
