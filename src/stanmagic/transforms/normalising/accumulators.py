"""Adds each term to the target where it is computed, and not to a variable first."""

from collections.abc import Sequence
from itertools import combinations

from stanmagic.analysis import flow
from stanmagic.analysis.factors import Factors
from stanmagic.analysis.graph import Graph
from stanmagic.lang import Expression, Statement, walk
from stanmagic.lang.edits import extent
from stanmagic.lang.expressions import (
    Binary,
    Call,
    Name,
    indexed,
    literal_value,
    signed_terms,
    split_indexes,
)
from stanmagic.lang.printing import to_operand
from stanmagic.lang.spans import Span
from stanmagic.lang.statements import (
    AddToTarget,
    Assign,
    Declare,
    For,
    If,
    Jump,
    loops_in,
    walk_with_context,
)
from stanmagic.transforms.normalising.statement_edits import (
    StatementEdits,
    copy_into_model,
    in_the_way,
)

_Signed = tuple[bool, Expression]  # A term, after whether it is subtracted.


def unfold_accumulators(factors: Factors, edits: StatementEdits) -> None:
    """Unfold one accumulator, if there is any."""
    graph = factors.graph
    around = {id(s): outer for s, outer in walk_with_context(graph.statements("model"))}
    for use in (s for s in in_the_way(factors) if isinstance(s, AddToTarget)):
        terms = list(signed_terms(use.expressions[0]))
        if len(terms) > 1 and not graph.is_scalar(use.expressions[0]):
            continue
        for at, (is_negative, node) in enumerate(terms):
            name, weight = _total_in(graph, node)
            steps = graph.assignments_to(name)
            if not steps or not _is_only_added_up(graph, name, use, around[id(use)]):
                continue
            if weight and any(not _indexes(s) and _added_terms(s) for s in steps):
                continue
            if graph.symbols[name].block != "model":
                return copy_into_model(edits, name)
            for step in steps:
                _add_directly(edits, step, is_negative, weight)
            out = edits.writer(use)
            out.add(*map(_added, terms[:at] + terms[at + 1 :]))
            return edits.put(use, out)


def _total_in(graph: Graph, node: Expression) -> tuple[str, Expression | None]:
    """Return the variable of `v`, `sum(v)` or `dot_product(w, v)`, and any weights."""
    is_fixed = graph.declared("data", "transformed data").issuperset
    match node:
        case Call("sum", [part]):
            return _total_in(graph, part)
        case Call("dot_product", [Name() as a, Name() as b]) | Binary(
            ".*", [Name() as a, Name() as b]
        ):
            weight, total = (a, b) if is_fixed([a.value]) else (b, a)
            return (total.value, weight) if is_fixed([weight.value]) else ("", None)
        case Name(name) if not is_fixed([name]):
            return name, None
    return "", None


def _indexes(step: flow.Assignment) -> tuple[Expression, ...]:
    return split_indexes(step.statement.left)[1] if isinstance(step.statement, Assign) else ()


def _is_reset(step: flow.Assignment) -> bool:
    """Return whether it sets a value, and does not add to it."""
    if isinstance(step.statement, Declare):
        return True
    left = step.statement.expressions[0]
    return step.statement.value == "=" and (False, left) not in signed_terms(step.value)


def _added_terms(step: flow.Assignment) -> list[_Signed]:
    """Return what an assignment contributes to the total."""
    left = step.statement.expressions[0] if isinstance(step.statement, Assign) else None
    value, is_subtracted = step.value, step.statement.value == "-="
    if isinstance(value, Call) and value.value.startswith("rep_") and value.parts:
        value = value.parts[0] if literal_value(value.parts[0]) == 0 else value
    if literal_value(value) == 0 or value.value.startswith("zeros_"):
        return []
    terms = list(signed_terms(value))
    if left is not None and step.statement.value == "=" and (False, left) in terms:
        terms.remove((False, left))
    return [(is_negative != is_subtracted, term) for is_negative, term in terms]


def _is_only_added_up(graph: Graph, name: str, use: Statement, around: Sequence[Statement]) -> bool:
    """Return whether all that is put in the variable reaches the target once, and nothing else."""
    steps, is_local = graph.assignments_to(name), graph.symbols[name].block == "model"
    statements = list(walk(graph.statements("transformed parameters", "model")))
    assigning = {id(step.statement) for step in steps}
    roots = [r for s in statements if id(s) not in assigning for r in s.all_expressions()]
    roots += [node for step in steps for _, node in _added_terms(step)]
    roots += [index for step in steps for index in _indexes(step)]
    n_reads = sum(isinstance(n, Name) and n.value == name for root in roots for n in root.walk())
    depth = len(around) if is_local else 0
    if (
        n_reads != 1
        or any(isinstance(s, Jump) for s in walk(around[:1]))
        or (not is_local and loops_in(around))
        or not all(_is_plain(graph, step) and step.statement.span < use.span for step in steps)
        or any([*map(id, step.around[:depth])] != [*map(id, around[:depth])] for step in steps)
    ):
        return False
    # Each element is set at most once, before anything is added to it.
    resets = [step for step in steps if _is_reset(step)]
    filled = [step for step in resets if _added_terms(step)]
    for step in resets:
        counters = {Name(loop.value) for loop in loops_in(step.around[depth:])}
        if not counters <= set(_indexes(step)) or not steps.index(step) < len(resets):
            return False
        if step not in filled and any(steps.index(s) < steps.index(step) for s in filled):
            return False
    return bool(resets) and all(_are_alternatives(a, b) for a, b in combinations(filled, 2))


def _is_plain(graph: Graph, step: flow.Assignment) -> bool:
    """Return whether it sets or adds, and each of its terms counts once in a sum of the whole."""
    if isinstance(step.statement, For):
        return False
    is_sum = isinstance(step.statement, Declare) or step.statement.value in ("=", "+=", "-=")
    left = (
        Name(step.target) if isinstance(step.statement, Declare) else step.statement.expressions[0]
    )
    is_one = graph.is_scalar(left)
    return is_sum and all(graph.is_scalar(node) == is_one for _, node in _added_terms(step))


def _are_alternatives(first: flow.Assignment, second: flow.Assignment) -> bool:
    """Return whether two assignments are in different branches of one `if`."""
    for choice in (outer for outer in first.around if isinstance(outer, If)):
        branches = [set(map(id, walk([branch]))) for branch in choice.body]
        places = [[id(step.statement) in ids for ids in branches] for step in (first, second)]
        if any(places[1]) and places[0] != places[1]:
            return True
    return False


def _added(term: _Signed, multiplier: str = "") -> str:
    return f"target += {'-' if term[0] else ''}{multiplier}{to_operand(term[1])};"


def _add_directly(
    edits: StatementEdits, step: flow.Assignment, is_negative: bool, weight: Expression | None
) -> None:
    out, statement = edits.writer(step.statement), step.statement
    multiplier = f"{to_operand(indexed(weight, *_indexes(step)))} * " if weight else ""
    out.add(*(_added((sign != is_negative, node), multiplier) for sign, node in _added_terms(step)))
    if not isinstance(statement, Declare):
        return edits.put(statement, out)
    value = statement.expressions[0].span
    edits.cut(Span(value.start - 1, value.stop))
    edits.extend(extent(edits.tokens, statement).stop - 1, out.laid_out("  "))
