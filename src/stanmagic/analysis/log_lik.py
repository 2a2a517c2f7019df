"""What a program's log_lik is the density of. LOO means nothing unless that is the data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final

from stanmagic.analysis import flow
from stanmagic.analysis.densities import Density, densities_in, is_density, model_densities
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.places import place_of
from stanmagic.analysis.row_dependence import RowKind
from stanmagic.analysis.rows import RowAnalysis
from stanmagic.errors import StanError
from stanmagic.lang import Expression, walk
from stanmagic.lang.built_ins import REPACKING
from stanmagic.lang.expressions import Binary, Call, Index, Name, Number, signed_terms
from stanmagic.lang.printing import to_stan
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import FunctionDefinition, Return

LOG_LIK_NAME = re.compile(r"log_?lik")  # How the name of a program's own one starts.
_SCALING = ("*=", "/=", ".*=", "./=")
_BLOCKS: Final = ("transformed data", "transformed parameters", "generated quantities")


@dataclass(frozen=True)
class Observed:
    """The data that a user's own log-likelihood is the density of."""

    outcomes: frozenset[frozenset[str]]  # For each density, the data that it is evaluated at.
    transforms: frozenset[str]  # What is done to them on the way, and not made good.
    # Whether it is a probability and not a density, if that is known. For each, if they differ.
    is_discrete: bool | tuple[bool, ...] | None


def observed_by(graph: Graph, name: str) -> Observed:
    """Return what `name` is the density of. Raise if that is simulated values, or all the rows."""
    all_steps, data = graph.steps(*_BLOCKS), graph.declared("data")
    feeding = flow.upstream([name], all_steps)
    steps = [step for step in all_steps if step.target in feeding]
    evaluated = [
        (step, density) for step in steps for density in densities_in(graph, [step.statement])
    ]
    places = [(step, density.outcome) for step, density in evaluated]
    _refuse_simulated(graph, name, places or [(s, s.value) for s in steps if s.target == name])

    _refuse_whole_outcome(graph, name, evaluated)

    def data_in(density: Density) -> frozenset[str]:
        return frozenset(flow.upstream(flow.containers(density.outcome), all_steps) & data)

    densities = [density for _, density in evaluated if data_in(density)]
    names = flow.upstream(set().union(*(flow.containers(d.outcome) for d in densities)), all_steps)
    unknown = flow.downstream(graph.declared("parameters"), all_steps)
    on_the_way = [step for step in all_steps if step.target in names - unknown]
    transforms = set().union(
        *(
            _transforms(density, unknown)
            for density in [*(d.outcome for d in densities), *(s.value for s in on_the_way)]
        ),
        (
            f"{s.statement.value[0]} {s.value.text}"
            for s in on_the_way
            if s.statement.value in _SCALING
        ),
        _transforms_in_functions(graph, steps),
    )
    added = [(sign, term) for step in steps if step.target == name for sign, term in _terms(step)]
    terms = [
        (sign, term)
        for sign, term in added
        if flow.containers(term) & names and not _uses_density(graph, term, steps)
    ]
    if _is_log_jacobian(terms, densities, all_steps):
        transforms = set()
    else:
        suspects = [(s, t) for s, t in terms if transforms or not t.names() & unknown]
        transforms |= {f"{sign} {term.text}" for sign, term in suspects}
    transforms |= {
        f"times {weight}" for _, term in added if (weight := _weight(graph, term, steps))
    }
    kinds = tuple(d.is_discrete for d in densities or filter(data_in, model_densities(graph)))
    discrete = kinds if len(set(kinds)) > 1 else next(iter(kinds), None)
    outcomes = frozenset(map(data_in, densities))
    return Observed(outcomes, frozenset(transforms), discrete)


def keeps_row_order(graph: Graph, name: str) -> bool:
    """Return False if element n of a log-likelihood may be the density of another row than n."""
    declared, steps = graph.symbols[name].type, graph.steps(*_BLOCKS)
    if declared is None or not declared.shape:
        return True
    size, feeding = declared.shape[0], flow.upstream([name], steps)
    rows = (
        RowAnalysis(graph, size.value).follow("transformed data")
        if isinstance(size, Name)
        else None
    )
    for step in (candidate for candidate in steps if candidate.target in feeding):
        left = step.statement.expressions[0]
        for density in densities_in(graph, [step.statement]):
            place = place_of(graph, density.outcome)
            symbol = graph.symbols[place.variable] if place else None
            if not place or not symbol or not symbol.type or symbol.type.shape[:1] != (size,):
                continue
            is_made = symbol.block == "transformed data"
            if (
                is_made
                and rows
                and rows.order_dependent
                and rows.of(place.variable).kind is not RowKind.ROWS
            ):
                return False
            is_element = step.target == name and isinstance(left, Index) and not place.sizes
            if is_element and place.at()[0] != to_stan(left.parts[1]):
                return False
    return True


def _weight(graph: Graph, term: Expression, steps: list[flow.Assignment]) -> str:
    """Return the 0.5 of `0.5 * normal_lpdf(...)`, or "" if the term has no such number."""
    if (
        not isinstance(term, Binary)
        or term.value not in ("*", "/")
        or not _uses_density(graph, term, steps)
    ):
        return ""
    return next((part.text for part in term.parts if isinstance(part, Number)), "")


def _transforms_in_functions(graph: Graph, steps: list[flow.Assignment]) -> Iterator[str]:
    """Yield what the user's functions do to their first argument before taking its density."""
    called = {call.value for step in steps for call in step.value.calls()}
    for function in graph.statements("functions"):
        if (
            not isinstance(function, FunctionDefinition)
            or function.value not in called
            or not function.arguments
        ):
            continue
        outcome, inside = function.arguments[0].value, flow.assignments(function.body)
        for statement in (
            statement for statement in walk(function.body) if isinstance(statement, Return)
        ):
            step = flow.Assignment("", statement.expressions[0], statement, ())
            densities = [
                d for d in densities_in(graph, [statement]) if outcome in d.outcome.names()
            ]
            terms = [(sign, t) for sign, t in _terms(step) if not _uses_density(graph, t, [])]
            terms = [(sign, term) for sign, term in terms if outcome in term.names()]
            if not _is_log_jacobian(terms, densities, inside):
                others = {argument.value for argument in function.arguments[1:]}
                yield from (word for d in densities for word in _transforms(d.outcome, others))


def _transforms(expression: Expression, unknown: set[str]) -> set[str]:
    operations, pending = set(), [expression]
    while pending:
        node = pending.pop()
        if isinstance(node, Binary) and node.value in ("+", "-"):
            # A shift, as in y - b * x, leaves a density as it is.
            pending.extend([p for p in node.parts if not p.names() & unknown] or node.parts)
            continue
        if isinstance(node, Binary):
            numbers = [part.text for part in node.parts if not part.names()]
            operations.add(" ".join([node.value, *numbers]))
        elif isinstance(node, Call) and not node.value.startswith(REPACKING):
            operations.add(node.value)
        pending.extend(flow.outside_indexes(node))
    return operations


def _terms(step: flow.Assignment) -> Iterator[tuple[str, Expression]]:
    """Yield what a step adds up, each after its sign."""
    for is_negative, term in signed_terms(step.value):
        yield "-" if is_negative != (step.statement.value == "-=") else "+", term


def _uses_density(graph: Graph, term: Expression, steps: list[flow.Assignment]) -> bool:
    return any(map(is_density, term.walk())) or any(
        densities_in(graph, [step.statement])
        for step in steps
        if step.target in flow.containers(term)
    )


def _is_log_jacobian(
    terms: list[tuple[str, Expression]], densities: list[Density], steps: list[flow.Assignment]
) -> bool:
    """Return whether the density is of log(u), and log(u) itself is then taken away once."""
    logged = {_outline(density.outcome, steps) for density in densities}
    if len(terms) != 1 or terms[0][0] != "-" or logged != {_outline(terms[0][1], steps)}:
        return False
    function, *inside = logged.pop()
    is_shift = all(word in ("+", "-") or word.startswith(":") for word in inside)
    return function in ("log", "log1p") and is_shift


def _outline(root: Expression, steps: list[flow.Assignment]) -> tuple[str, ...]:
    """Return its functions and operators, and after a colon its values, traced back to the data."""
    words: list[str] = []
    pending, followed = [root], set()
    while pending:
        node = pending.pop()
        values = [step.value for step in steps if step.target == node.value]
        if isinstance(node, Name) and len(values) == 1 and node.value not in followed:
            followed.add(node.value)
            pending.append(values[0])
        elif isinstance(node, Index) or (isinstance(node, Call) and node.value.startswith("to_")):
            pending.append(node.parts[0])
        else:
            words.append(node.value if node.parts or values else f":{node.value}")
            pending.extend(reversed(node.parts))
    return tuple(words)


def _refuse_whole_outcome(
    graph: Graph, name: str, evaluated: list[tuple[flow.Assignment, Density]]
) -> None:
    """Refuse `log_lik[n] = normal_lpdf(y | ...)`, which gives every row the density of them all."""
    for step, density in evaluated:
        outcome, place = density.outcome, step.statement.location
        symbol = graph.symbols.get(outcome.value) if isinstance(outcome, Name) else None
        declared = graph.symbols[name].type
        is_whole = (
            symbol
            and symbol.type
            and declared
            and symbol.type.shape[:1] == declared.shape[:1] != ()
        )
        if is_whole and symbol and not symbol.is_local and step.target == name and step.around:
            raise StanError(
                f"LOO needs the density of each observation, but {name} has that of all of "
                f"{outcome.text} in every element ({place}):\n{graph.program.excerpt(place)}\n"
                f"Write {outcome.text}[{as_typed(step.around[-1].value or 'n')}], and sample again."
            )


def _refuse_simulated(
    graph: Graph, name: str, places: list[tuple[flow.Assignment, Expression]]
) -> None:
    generated = graph.steps("generated quantities")
    drawn = flow.drawn(generated)
    simulated = {s.target for s in generated if flow.upstream([s.target], generated) & drawn}
    for step, outcome in places:
        culprits = sorted(map(as_typed, flow.containers(outcome) & simulated))
        if culprits or flow.is_random(outcome):
            culprit, place = (*culprits, outcome.text)[0], step.statement.location
            raise StanError(
                f"LOO needs the density of the observed data, but {name} is evaluated at "
                f"{culprit}, which is simulated ({place}):\n{graph.program.excerpt(place)}\n"
                f"Put the observed value in place of {culprit}, and sample again. The fit itself "
                "is fine."
            )
