"""Finds an old program's own density, where Stan now has a distribution of that name."""

from stanmagic.errors import CompileError
from stanmagic.lang import library
from stanmagic.lang.program import Program
from stanmagic.lang.syntax import walk


def refuse_shadowed_densities(program: Program) -> None:
    """Refuse `y ~ foo(...)` beside an uncalled `foo_log`, which Stan would silently pass over."""
    statements = list(walk(program.blocks))
    nodes = (node for each in statements for root in each.expressions for node in root.walk())
    called = {node.value for node in nodes if node.kind == "call"}
    functions = [
        each for block in program.blocks if block.value == "functions" for each in block.body
    ]
    uncalled = {each.value for each in functions} - called
    for tilde in (each for each in statements if each.kind == "tilde"):
        name = tilde.value
        if name in library.DISTRIBUTIONS and f"{name}_log" in uncalled:
            raise CompileError.at(
                tilde.location,
                f"this uses Stan's own {name}, and not your function {name}_log. To use yours, "
                f"call it my_{name}_log, and write ~ my_{name}(...). To use Stan's, delete yours.",
            )
