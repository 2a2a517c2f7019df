"""Converts starting values, from any form that cmdstanpy takes, to one plain form."""

import json
import reprlib
from collections.abc import Collection, Mapping
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

from stanmagic.errors import StanError, did_you_mean
from stanmagic.lang import Program, StanType

PATHFINDER = "pathfinder"


def plain_inits(inits: Any, parameters: Collection[str], chains: int) -> Any:
    """Check the user's inits, and return None, a radius, PATHFINDER or a dict for each chain."""
    if inits is None or (isinstance(inits, str) and inits == PATHFINDER):
        return inits
    if isinstance(inits, Real) and 0 <= float(inits) < float("inf"):
        return float(inits)
    by_chain = inits if isinstance(inits, list | tuple) else [inits] * chains
    if len(by_chain) != chains:
        raise StanError(
            f"inits has {len(by_chain)} entries for {chains} chains. Give one for each."
        )
    return [_starting_values(start, parameters) for start in by_chain]


def as_stan_values(program: Program, draw: Mapping[str, Any]) -> dict[str, Any]:
    """Return one draw of the parameters as Stan's JSON holds them, with tuples put together."""

    def value(name: str, declared: StanType, index: tuple[int, ...], depth: int) -> Any:
        if not declared.members:
            return draw[name][index].tolist() if name in draw else []
        if depth < len(declared.array_sizes):
            member = next((draw[leaf] for leaf in draw if leaf.startswith(f"{name}.")), None)
            count = 0 if member is None else member.shape[len(index)]
            return [value(name, declared, (*index, at), depth + 1) for at in range(count)]
        members = enumerate(declared.members, 1)
        return {str(at): value(f"{name}.{at}", member, index, 0) for at, member in members}

    drawn = {leaf.partition(".")[0] for leaf in draw}
    return {
        parameter.name: value(parameter.name, parameter.type, (), 0)
        for parameter in program.declared("parameters")
        if parameter.name in drawn
    }


def _starting_values(start: Any, parameters: Collection[str]) -> dict[str, Any]:
    import stanio

    if isinstance(start, str | PathLike):
        try:
            start = json.loads(Path(start).read_bytes())
        except (OSError, ValueError) as error:
            raise StanError(f"The inits file {start} cannot be read as JSON: {error}") from None
    if not isinstance(start, Mapping):
        raise StanError(
            f"inits is {reprlib.repr(start)}. Give a dict of starting values, a JSON file, a list "
            'with one of those for each chain, an earlier fit, "pathfinder", or a number x to '
            "start at random between -x and x."
        )
    for name in start:
        if name not in parameters:
            hint = did_you_mean(str(name), parameters)
            raise StanError(f"inits gives a value for {name}, which is not a parameter.{hint}")
    try:
        return dict(json.loads(stanio.dump_stan_json(start)))
    except TypeError as error:
        raise StanError(f"inits must hold numbers or arrays of numbers: {error}") from None
