"""The sentences of a methods paragraph that quote a Stan program."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.factors import Factor, Factors, Likelihood, Prior, factors_of
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.priors import without_prior
from stanmagic.data.readings import Computed
from stanmagic.data.wording import joined
from stanmagic.equations.single_assignment import Elements, Target
from stanmagic.fit_record import FitRecord
from stanmagic.lang import Statement
from stanmagic.lang.expressions import Call, indexed_variable, names_in
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import (
    PLAIN_TYPES,
    AddToTarget,
    Assign,
    Block,
    Declare,
    For,
    Tilde,
    nodes_in,
    walk,
)
from stanmagic.markdown_text import code

_MOST_QUOTED = 20  # Statements of a program.
_SEE_THE_PROGRAM = "The program gives its likelihood and priors."


def quoted_program(fit: FitRecord) -> Iterator[str]:
    """Quote the program, unless a statement would mislead without the code around it."""
    written = fit.model.program.as_written
    factors = factors_of(graph_of(written))
    likelihoods = [factor for factor in factors.every if isinstance(factor, Likelihood)]
    priors = [factor for factor in factors.every if isinstance(factor, Prior)]
    definitions = _definitions(factors)
    is_simple = all(not f.statement.body for f in factors.every) and _is_straight(factors.graph)
    # Each statement that adds to the density is then just one prior or one likelihood.
    adding = [
        s for s in walk(factors.graph.statements("model")) if isinstance(s, Tilde | AddToTarget)
    ]
    is_sorted = len(likelihoods) + len(priors) == len(factors.every) == len(adding)
    is_sorted &= len({id(factor.statement) for factor in factors.every}) == len(adding)
    is_short = definitions is not None and len([*factors.every, *definitions]) <= _MOST_QUOTED
    if not (likelihoods and is_simple and is_sorted and is_short):
        yield _SEE_THE_PROGRAM
        return
    yield f"The likelihood was {_quoted(likelihoods)}."
    if priors:
        yield f"The priors were {_quoted(priors)}."
    statements = [each.statement for each in (*factors.every, *(definitions or ()))]
    if meanings := [
        *map(_definition, definitions or ()),
        *_data_meanings(fit, factors, statements),
    ]:
        yield f"Here {joined(meanings)}."
    limited = [
        code(declared.text)
        for block in ("parameters", "transformed parameters")
        for declared in written.declared(block)
        if declared.type.lower or declared.type.upper or declared.type.base not in PLAIN_TYPES
    ]
    if limited:
        yield f"The constrained parameters were {joined(limited)}."
    if flat := without_prior(factors.graph):
        yield f"The prior of {joined([*map(code, flat)])} was flat."
    if partly := _partly_covered(factors.graph, priors):
        yield f"Any element of {joined([*map(code, partly)])} not named there had a flat prior."


def _is_straight(graph: Graph) -> bool:
    """Return whether the density comes from assignments and terms alone, in plain loops."""
    statements = [*walk(graph.statements("transformed parameters", "model"))]
    functions = {
        node.value
        for node in nodes_in(graph.statements("functions", "transformed parameters", "model"))
        if isinstance(node, Call)
    }
    if any(name == "reject" or name.endswith(("_lp", "_jacobian")) for name in functions):
        return False
    return all(
        isinstance(s, Declare | Tilde | AddToTarget | For | Block)
        or (isinstance(s, Assign) and indexed_variable(s.left) in graph.symbols)
        for s in statements
    )


def _partly_covered(graph: Graph, priors: Sequence[Prior]) -> list[str]:
    """Return the parameters that have priors on elements, and may have none on others."""
    targets = defaultdict(list)
    for prior in priors:
        if prior.subject and (name := indexed_variable(prior.subject)) in graph.declared(
            "parameters"
        ):
            loops = tuple(outer for outer in prior.around if isinstance(outer, For))
            targets[name].append(Target(prior.subject, loops))
    return [
        name
        for name, own in targets.items()
        if all(target.indexes for target in own) and not Elements(graph, name).are_all_named(own)
    ]


def _quoted(factors: Sequence[Factor]) -> str:
    return joined([_in_loops(f.statement.text, f.around) for f in factors])


def _in_loops(text: str, loops: Sequence[Statement]) -> str:
    return code(" ".join([*(loop.text for loop in loops), text.rstrip("; ")]))


def _definitions(factors: Factors) -> list[flow.Assignment] | None:
    """Return the statements that compute what the factors read, or None if one has several."""
    graph = factors.graph
    read = names_in(node for factor in factors.every for node in factor.statement.all_expressions())
    names = flow.closure(
        read, lambda new: (n for name in new for s in graph.assignments_to(name) for n in s.reads())
    )
    steps = [graph.assignments_to(name) for name in names if graph.assignments_to(name)]
    if any(own[1:] or not all(isinstance(o, For) for o in own[0].around) for own in steps):
        return None
    return sorted((own[0] for own in steps), key=lambda step: step.statement.span.start)


def _definition(step: flow.Assignment) -> str:
    text = step.statement.text
    if isinstance(step.statement, Declare):
        text = f"{as_typed(step.target)} = {step.value.text}"
    return _in_loops(text, step.around)


def _data_meanings(
    fit: FitRecord, factors: Factors, statements: Sequence[Statement]
) -> Iterator[str]:
    """Yield each single number among the data, and each variable that is not just its column."""
    read = names_in(node for statement in statements for node in statement.all_expressions())
    for declared in factors.graph.program.declared("data"):
        name, recipe = declared.name, fit.data.encoder.recipe(declared.name)
        if name not in read or name not in fit.data.values:
            continue
        if not declared.type.shape and declared.type.scalar in ("int", "real"):
            yield code(f"{name} = {fit.data.values[name]:.12g}")
        elif recipe and isinstance(recipe.reading, Computed):
            yield f"the data {code(name)} were given as {code(recipe.reading.typed)}"
        elif recipe and recipe.reading.columns not in ((), (name,)):
            yield f"{code(name)} came from {joined([*map(code, recipe.reading.columns)])}"
