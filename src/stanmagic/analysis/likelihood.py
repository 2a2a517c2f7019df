"""What a program's log_lik is the density of. LOO means nothing unless that is the data."""

from collections.abc import Iterator
from dataclasses import dataclass

from stanmagic.analysis import flow
from stanmagic.analysis.distributions import distribution
from stanmagic.analysis.places import place_of
from stanmagic.analysis.printing import written
from stanmagic.analysis.reach import Kind
from stanmagic.analysis.rows import Rows
from stanmagic.analysis.symbols import Graph, as_typed
from stanmagic.errors import StanError
from stanmagic.lang import Expression, walk

# These rearrange values without changing them.
_REPACKING = ("to_", "append_", "rep_", "segment", "head", "tail", "row", "col", "transpose")
_SCALING = ("*=", "/=", ".*=", "./=")
_BLOCKS = ("transformed data", "transformed parameters", "generated quantities")


@dataclass(frozen=True)
class Observed:
    outcomes: frozenset[frozenset[str]]  # For each density, the data that it is evaluated at.
    transforms: frozenset[str]  # What is done to them on the way, and not made good.
    # Whether it is a probability and not a density, if that is known. For each, if they differ.
    is_discrete: bool | tuple[bool, ...] | None


def observed_by(graph: Graph, name: str) -> Observed:
    """Raises if `name` is evaluated at simulated values."""
    every, data = graph.steps(*_BLOCKS), graph.declared("data")
    feeding = flow.upstream([name], every)
    steps = [step for step in every if step.target in feeding]
    found = [(step, density) for step in steps for density in flow.densities([step.statement])]
    places = [(step, density.outcome) for step, density in found]
    _refuse_simulated(graph, name, places or [(s, s.value) for s in steps if s.target == name])

    _refuse_whole_outcome(graph, name, found)

    def data_in(density: flow.Density) -> frozenset[str]:
        return frozenset(flow.upstream(flow.containers(density.outcome), every) & data)

    densities = [density for _, density in found if data_in(density)]
    names = flow.upstream(set().union(*(flow.containers(d.outcome) for d in densities)), every)
    unknown = flow.downstream(graph.declared("parameters"), every)
    made = [step for step in every if step.target in names - unknown]
    transforms = set().union(
        *(
            _transforms(each, unknown)
            for each in [*(d.outcome for d in densities), *(s.value for s in made)]
        ),
        (f"{s.statement.value[0]} {s.value.text}" for s in made if s.statement.value in _SCALING),
        _transforms_in_functions(graph, steps),
    )
    own = [(sign, term) for step in steps if step.target == name for sign, term in _terms(step)]
    terms = [
        (sign, term)
        for sign, term in own
        if flow.containers(term) & names and not _is_density(term, steps)
    ]
    if _is_log_jacobian(terms, densities, every):
        transforms = set()
    else:
        kept = [(s, t) for s, t in terms if transforms or not t.names() & unknown]
        transforms |= {f"{sign} {term.text}" for sign, term in kept}
    transforms |= {f"times {weight}" for _, term in own if (weight := _weight(term, steps))}
    kinds = tuple(_is_discrete(d, graph) for d in densities or filter(data_in, graph.densities))
    discrete = kinds if len(set(kinds)) > 1 else next(iter(kinds), None)
    outcomes = frozenset(map(data_in, densities))
    return Observed(outcomes, frozenset(transforms), discrete)


def keeps_row_order(graph: Graph, name: str) -> bool:
    """Return False if element n of a log-likelihood may be the density of another row than n."""
    declared, steps = graph.symbols[name].type, graph.steps(*_BLOCKS)
    if declared is None or not declared.shape:
        return True
    size, feeding = declared.shape[0], flow.upstream([name], steps)
    rows = Rows(graph, size.value).follow("transformed data") if size.kind == "name" else None
    for step in (each for each in steps if each.target in feeding):
        left = step.statement.expressions[0]
        for density in flow.densities([step.statement]):
            place = place_of(graph, density.outcome)
            held = graph.symbols[place.variable] if place else None
            if not place or not held or not held.type or held.type.shape[:1] != (size,):
                continue
            is_made = held.block == "transformed data"
            if is_made and rows and rows.by_place and rows.of(place.variable).kind is not Kind.ROWS:
                return False
            is_element = step.target == name and left.kind == "index" and not place.sizes
            if is_element and place.at()[0] != written(left.parts[1]):
                return False
    return True


def _is_discrete(density: flow.Density, graph: Graph) -> bool:
    if (support := distribution(density.family).support) != "unknown":
        return support != "continuous"
    return any(each.value == f"{density.family}_lpmf" for each in graph.statements("functions"))


def _weight(term: Expression, steps: list[flow.Assignment]) -> str:
    """The 0.5 of `0.5 * normal_lpdf(...)`."""
    if term.kind != "binary" or term.value not in ("*", "/") or not _is_density(term, steps):
        return ""
    return next((part.text for part in term.parts if part.kind in ("int", "real")), "")


def _transforms_in_functions(graph: Graph, steps: list[flow.Assignment]) -> Iterator[str]:
    """Of a user's function that returns the density of its first argument, transformed."""
    called = {call.value for step in steps for call in flow.calls(step.value)}
    for function in graph.statements("functions"):
        if function.value not in called or not function.arguments:
            continue
        outcome, inside = function.arguments[0].value, flow.assignments(function.body)
        for statement in (each for each in walk(function.body) if each.kind == "return"):
            step = flow.Assignment("", statement.expressions[0], statement, ())
            densities = [d for d in flow.densities([statement]) if outcome in d.outcome.names()]
            terms = [(sign, t) for sign, t in _terms(step) if not _is_density(t, [])]
            terms = [(sign, term) for sign, term in terms if outcome in term.names()]
            if not _is_log_jacobian(terms, densities, inside):
                others = {each.value for each in function.arguments[1:]}
                yield from (word for d in densities for word in _transforms(d.outcome, others))


def _transforms(expression: Expression, unknown: set[str]) -> set[str]:
    found, pending = set(), [expression]
    while pending:
        node = pending.pop()
        if node.kind == "binary" and node.value in ("+", "-"):
            # A shift, as in y - b * x, leaves a density as it is.
            pending.extend([p for p in node.parts if not p.names() & unknown] or node.parts)
            continue
        if node.kind == "binary":
            numbers = [part.text for part in node.parts if not part.names()]
            found.add(" ".join([node.value, *numbers]))
        elif node.kind == "call" and not node.value.startswith(_REPACKING):
            found.add(node.value)
        pending.extend(node.parts[:1] if node.kind == "index" else node.parts)
    return found


def _terms(step: flow.Assignment) -> Iterator[tuple[str, Expression]]:
    """What the step adds up, each with its sign."""
    pending = [(step.statement.value == "-=", step.value)]
    while pending:
        is_negative, node = pending.pop()
        if node.kind in ("binary", "prefix") and node.value in ("+", "-"):
            *first, last = node.parts
            pending += [(is_negative, part) for part in first]
            pending.append((is_negative != (node.value == "-"), last))
        else:
            yield "-" if is_negative else "+", node


def _is_density(term: Expression, steps: list[flow.Assignment]) -> bool:
    return any(flow.DENSITY.fullmatch(call.value) for call in flow.calls(term)) or any(
        flow.densities([step.statement]) for step in steps if step.target in flow.containers(term)
    )


def _is_log_jacobian(
    terms: list[tuple[str, Expression]], densities: list[flow.Density], steps: list[flow.Assignment]
) -> bool:
    """Whether the density is of log(u), and log(u) itself is then taken away once."""
    logged = {_outline(density.outcome, steps) for density in densities}
    if len(terms) != 1 or terms[0][0] != "-" or logged != {_outline(terms[0][1], steps)}:
        return False
    function, *inside = logged.pop()
    is_shift = all(word in ("+", "-") or word.startswith(":") for word in inside)
    return function in ("log", "log1p") and is_shift


def _outline(root: Expression, steps: list[flow.Assignment]) -> tuple[str, ...]:
    """Its functions and operators, and after a colon its values, traced back to the data."""
    words: list[str] = []
    pending, followed = [root], set()
    while pending:
        node = pending.pop()
        made = [step.value for step in steps if step.target == node.value]
        if node.kind == "name" and len(made) == 1 and node.value not in followed:
            followed.add(node.value)
            pending.append(made[0])
        elif node.kind == "index" or (node.kind == "call" and node.value.startswith("to_")):
            pending.append(node.parts[0])
        else:
            words.append(node.value if node.parts or made else f":{node.value}")
            pending.extend(reversed(node.parts))
    return tuple(words)


def _refuse_whole_outcome(
    graph: Graph, name: str, found: list[tuple[flow.Assignment, flow.Density]]
) -> None:
    """`log_lik[n] = normal_lpdf(y | ...)` gives every row the density of them all."""
    for step, density in found:
        outcome, place = density.outcome, step.statement.location
        held = graph.symbols.get(outcome.value) if outcome.kind == "name" else None
        own = graph.symbols[name].type
        is_whole = held and held.type and own and held.type.shape[:1] == own.shape[:1] != ()
        if is_whole and held and not held.is_local and step.target == name and step.around:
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
