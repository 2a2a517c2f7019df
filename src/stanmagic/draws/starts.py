"""Turns draws into starting values for another run."""

from typing import Any

from stanmagic.draws.samples import Samples


def draw_as_inits(samples: Samples, chain: int, draw: int) -> dict[str, Any]:
    """Return one draw of the real parameters. Stan starts a tuple or a complex one at random."""
    return {
        declared.name: array.values[chain, draw].tolist()
        for declared in (samples.program.declared("parameters") if samples.program else ())
        if declared.type.scalar == "real"
        if (array := samples.variables.get(declared.name)) is not None and array.size
    }
