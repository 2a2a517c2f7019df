"""Programs of the prior alone: one that draws it forward, and one for when that cannot be done.

Both yield the parameters and the transformed parameters, under their own names.
"""

from graphlib import CycleError

from stanmagic.analysis.factors import Factors, Prior
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.lang import Program, Statement
from stanmagic.lang.printing import to_stan
from stanmagic.lang.statements import AddToTarget, Tilde
from stanmagic.transforms.forward import ForwardWriter
from stanmagic.transforms.stan_writer import StanWriter, assembled, write_statements


def without_likelihood(factors: Factors) -> Program:
    """For NUTS. A `reject` in the model block stays, as it may be part of the prior."""
    graph, out = factors.graph, StanWriter(factors.graph)

    def write_own(statement: Statement) -> bool:
        for prior in (each for each in factors.of(statement) if isinstance(each, Prior)):
            law = prior.distribution
            if law and law.is_truncated and prior.subject:
                bounds = ", ".join(to_stan(each) if each else "" for each in (law.lower, law.upper))
                arguments = ", ".join(map(to_stan, law.arguments))
                out.add(f"{to_stan(prior.subject)} ~ {law.family}({arguments}) T[{bounds}];")
            else:
                out.add(f"target += {to_stan(prior.value)};")
        return bool(factors.of(statement)) or isinstance(statement, Tilde | AddToTarget)

    write_statements(out, graph.statements("model"), write_own)
    return assembled(graph.program, {"model": out.tokens(), "generated quantities": []})


def forward(factors: Factors) -> Program | None:
    """Each parameter is drawn after those that it depends on. None if the priors do not allow it.

    When run, it may still find that it cannot go on, and then it rejects.
    """
    out = StanWriter(factors.graph)
    try:
        tokens = ForwardWriter(out, factors).lines().tokens()
    except (NotUnderstood, CycleError):
        return None
    program = factors.graph.program
    tokens += program.block_tokens("transformed parameters")
    return assembled(
        program,
        {
            "functions": out.functions().before_users("functions"),
            "parameters": [],
            "transformed parameters": [],
            "model": [],
            "generated quantities": tokens,
        },
    )
