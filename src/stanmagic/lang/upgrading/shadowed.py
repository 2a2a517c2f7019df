"""Finds an old program's own density, where Stan now has a distribution of that name."""

from stanmagic.errors import CompileError
from stanmagic.lang.distributions import DISTRIBUTIONS
from stanmagic.lang.expressions import Call
from stanmagic.lang.program import Program
from stanmagic.lang.statements import Tilde, nodes_in, walk


def refuse_shadowed_densities(program: Program) -> None:
    """Refuse `y ~ foo(...)` beside an uncalled `foo_log`, which Stan would silently pass over."""
    called = {node.value for node in nodes_in(program.blocks) if isinstance(node, Call)}
    uncalled = {function.value for function in program.statements("functions")} - called
    for statement in walk(program.blocks):
        name = statement.value
        if isinstance(statement, Tilde) and name in DISTRIBUTIONS and f"{name}_log" in uncalled:
            raise CompileError.at(
                statement.location,
                f"this uses Stan's own {name}, and not your function {name}_log. To use yours, "
                f"call it my_{name}_log, and write ~ my_{name}(...). To use Stan's, delete yours.",
            )
