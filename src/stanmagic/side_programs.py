"""Turns the Stan that we write for a fit into models that can be built and run.

A *side program* does one job, such as drawing from the prior or simulating a series. An *edited
program* is the user's own with a change, such as a cure or another number in a prior. Only an
edited program is built with a replay, so only its draws yield replicates and log-likelihoods.

The models are cached, so asking again for the same text runs neither our parser nor stanc.
"""

from functools import lru_cache

from stanmagic.checked_model import CheckedModel
from stanmagic.lang import Program, read_program
from stanmagic.toolchain import stanc


@lru_cache(maxsize=16)
def side_model(program: Program, threads: bool = False) -> CheckedModel:
    """Return the model of a side program. If stanc refuses the program, its build fails."""
    return CheckedModel.unchecked(program, threads, derives=False)


def side_model_if_valid(program: Program) -> CheckedModel | None:
    """Return the model of a side program, or None if stanc refuses it."""
    return side_model(program) if stanc.accepts(program.plain.text) else None


@lru_cache(maxsize=8)
def edited_model(code: str, threads: bool, first_line: int = 1, check: bool = True) -> CheckedModel:
    """Return the model of an edited program. With `check`, raise stanc's error if it has one."""
    program = read_program(code, first_line=first_line)
    if check:
        stanc.check(program)
    return CheckedModel.unchecked(program, threads)
