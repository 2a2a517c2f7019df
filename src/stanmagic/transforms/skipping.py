"""Adds a hidden switch that leaves a program's generated quantities out.

Our warmup has Stan write its earliest draws, which its own warmup never does. At such wild values
a loop that draws until it succeeds may never end.
"""

from stanmagic.analysis import graph_of
from stanmagic.lang import BlockName, Program
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.tokens import tokens_at
from stanmagic.transforms.stan_writer import assembled


def skip_switch(program: Program) -> str:
    """Return the switch's name, or "" if the block takes the same time at any parameters."""
    graph = graph_of(program)
    words = {token.text for token in program.block_tokens("generated quantities")}
    may_vary = any(
        word in ("while", "to_int")
        or word.endswith("_rng")
        or graph.functions(word)
        or built_in(word).result  # A solver.
        for word in words
    )
    return graph.unused_name("stanmagic_skip") if may_vary and graph.declared("parameters") else ""


def with_skip_switch(program: Program, switch: str) -> Program:
    """Return the program, whose generated quantities end at once if the datum `switch` is 1."""
    if not switch:
        return program
    start = program.tokens[0].location
    added: dict[BlockName, str] = {
        "data": f"int {switch};",
        "generated quantities": f'if ({switch}) reject("");',
    }
    return assembled(
        program,
        {
            block: tokens_at(code, start) + program.block_tokens(block)
            for block, code in added.items()
        },
    )
