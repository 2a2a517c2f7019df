"""Programs of the prior alone: one that draws it forward, and one for when that cannot be done.

Both yield the parameters and the transformed parameters, under their own names.
"""

from graphlib import CycleError

from stanmagic.analysis.factors import Factors, Prior
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.lang import Program, Statement
from stanmagic.lang.printing import to_stan
from stanmagic.transforms.forward import ForwardWriter
from stanmagic.transforms.stan_writer import StanWriter, assembled, write_statements


def without_likelihood(factors: Factors) -> Program:
    """Return the program without its likelihood, for NUTS.

    A `reject` in the model block stays, as it may be part of the prior.
    """
    graph, out = factors.graph, StanWriter(factors.graph)

    def write_own(statement: Statement) -> bool:
        for prior in (factor for factor in factors.of(statement) if isinstance(factor, Prior)):
            stated = prior.distribution
            if stated and stated.is_truncated and prior.subject:
                bounds = ", ".join(
                    to_stan(bound) if bound else "" for bound in (stated.lower, stated.upper)
                )
                arguments = ", ".join(map(to_stan, stated.arguments))
                out.add(f"{to_stan(prior.subject)} ~ {stated.family}({arguments}) T[{bounds}];")
            else:
                out.add(f"target += {to_stan(prior.value)};")
        return factors.only_adds(statement)

    write_statements(out, graph.statements("model"), write_own)
    return assembled(graph.program, {"model": out.tokens(), "generated quantities": []})


def forward(factors: Factors) -> Program | None:
    """Return a program that draws each parameter in turn, or None if the priors do not allow it.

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
