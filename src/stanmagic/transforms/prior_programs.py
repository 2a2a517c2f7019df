"""Programs of the prior alone: one that draws it forward, and one for when that cannot be done.

Both yield the parameters and the transformed parameters, under their own names.
"""

from graphlib import CycleError

from stanmagic.analysis.factors import Factors, Prior
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.printing import written
from stanmagic.lang import Program, Statement
from stanmagic.transforms.forward import Forward
from stanmagic.transforms.text import Lines, assembled, block_tokens, write_statements


def without_likelihood(factors: Factors) -> Program:
    """For NUTS. A `reject` in the model block stays, as it may be part of the prior."""
    graph, out = factors.graph, Lines(factors.graph)

    def write_own(statement: Statement) -> bool:
        for prior in (each for each in factors.of(statement) if isinstance(each, Prior)):
            law = prior.law
            if law and law.is_truncated and prior.subject:
                bounds = ", ".join(written(each) if each else "" for each in (law.lower, law.upper))
                arguments = ", ".join(map(written, law.arguments))
                out.add(f"{written(prior.subject)} ~ {law.family}({arguments}) T[{bounds}];")
            else:
                out.add(f"target += {written(prior.value)};")
        return bool(factors.of(statement)) or statement.kind in ("tilde", "target")

    write_statements(out, graph.statements("model"), write_own)
    return assembled(graph.program, {"model": out.tokens(), "generated quantities": []})


def forward(factors: Factors) -> Program | None:
    """Each parameter is drawn after those that it depends on. None if the priors do not allow it.

    When run, it may still find that it cannot go on, and then it rejects.
    """
    out = Lines(factors.graph)
    try:
        tokens = Forward(out, factors).lines().tokens()
    except (NotUnderstood, CycleError):
        return None
    program = factors.graph.program
    tokens += block_tokens(program, "transformed parameters")
    emptied = dict.fromkeys(("parameters", "transformed parameters", "model"), ())
    written_blocks = {"functions": out.functions_block(), "generated quantities": tokens}
    return assembled(program, {**emptied, **written_blocks})
