"""Parts the distribution of a vector that mixes data with parameters, as hand-made imputation does.

The merge is repeated in transformed data with no parameters, which leaves NaN at just their places.
"""

from contextlib import suppress

from stanmagic.analysis import flow
from stanmagic.analysis.factors import Factors
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.factors.missing_values import is_merged
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.places import place_of
from stanmagic.lang import Expression
from stanmagic.lang.expressions import Conditional, Name, indexed_variable, split_indexes
from stanmagic.lang.printing import local_type, to_operand
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import Declare
from stanmagic.transforms.distribution_code import hold
from stanmagic.transforms.normalising.by_element import each_observation, write_missing_apart
from stanmagic.transforms.normalising.statement_edits import (
    StatementEdits,
    WrittenDensity,
    densities_in_the_way,
    write_making,
)
from stanmagic.transforms.stan_writer import StanWriter


def separate_missing_values(factors: Factors, edits: StatementEdits) -> None:
    """Part all the densities of one merged variable, if there is any."""
    graph, dependence = factors.graph, Dependence(factors.graph)
    merged = [d for d in densities_in_the_way(factors) if is_merged(dependence, d.subject)]
    for density in merged:
        place = place_of(graph, density.subject, with_locals=True)
        if place is None:
            return _name_the_subject(edits, density)
        name, shadow = place.variable, edits.writer(density.statement)
        with suppress(NotUnderstood):
            observed = _write_observed(shadow, dependence, name)
            source = _data_in_place(graph, dependence, name) or observed
            own = [d for d in merged if name in flow.containers(d.subject)]
            parted = [_parted(edits, d, name, observed, source) for d in own]
            for other, out in zip(own, parted, strict=True):
                edits.put(other.statement, out)
            return edits.add_to("transformed data", shadow)


def _name_the_subject(edits: StatementEdits, density: WrittenDensity) -> None:
    """Give a subject such as `append_row(y_obs, y_mis)` a variable."""
    if edits.graph.type_of(density.subject) and not indexed_variable(density.subject):
        out = edits.writer(density.statement)
        edits.replace_span(density.subject.span, hold(out, density.subject, "merged", None).name)
        edits.put_before(density.statement, out)


def _parted(
    edits: StatementEdits, density: WrittenDensity, name: str, observed: str, source: str
) -> StanWriter:
    out = edits.writer(density.statement)
    place = place_of(edits.graph, density.subject, with_locals=True)
    if place is None:
        raise NotUnderstood
    with each_observation(out, density, place) as one:
        value = one.of(observed)
        is_missing = f"is_nan(sum({value}))" if ":" in one.indexes else f"is_nan({value})"
        write_missing_apart(out, one, is_missing, one.of(as_typed(name)), one.of(source))
    return out


def _write_observed(out: StanWriter, dependence: Dependence, name: str) -> str:
    """Write a copy of the variable that is NaN where it holds a parameter, and return its name."""
    graph, declared = dependence.graph, dependence.graph.symbols[name].type
    observed, parameters = out.name(f"{as_typed(name)}_observed"), graph.declared("parameters")
    steps = graph.steps("transformed parameters", "model")
    made = flow.closure(
        [name], lambda new: (n for s in steps if s.target in new for n in s.reads())
    )
    made -= dependence.fixed
    assert declared
    sizes = declared.shape
    if any(size.names() & dependence.unknown for size in sizes):
        if len(sizes) > 1 or not (lengths := _summed_lengths(graph, name)):
            raise NotUnderstood
        out.declare(f"{declared.base}[{lengths}] {observed};")
    elif any(size.names() - dependence.fixed for size in sizes):
        raise NotUnderstood
    else:
        out.declare(f"{local_type(declared)} {observed};")
    with out.block():
        unset = [d for d in graph.program.declared("parameters") if d.name in made]
        out.declare(*(f"{local_type(d.type)} {d.name};" for d in unset))
        statements = graph.statements("transformed parameters", "model")
        write_making(out, statements, made - parameters, {name: observed})
    return observed


def _summed_lengths(graph: Graph, name: str) -> str:
    """Return Stan for the length of a variable that is two vectors joined, or ""."""
    value = graph.assignments_to(name)[0].value
    places = [place_of(graph, part) for part in value.parts]
    sizes = [place.sizes[0] for place in places if place and len(place.sizes) == 1]
    is_joined = value.value == "append_row" and len(sizes) == 2
    return " + ".join(map(to_operand, sizes)) if is_joined else ""


def _data_in_place(graph: Graph, dependence: Dependence, name: str) -> str:
    """Return the data that every observed element is copied from, at its own place, or ""."""
    sources = set()
    for step in graph.assignments_to(name):
        is_declared = isinstance(step.statement, Declare)
        left = Name(name) if is_declared else step.statement.expressions[0]
        pending: list[Expression] = [step.value]
        while pending:
            node = pending.pop()
            root, indexes = split_indexes(node)
            if isinstance(node, Conditional):
                pending += node.parts[1:]
            elif root.value not in graph.declared("parameters"):
                is_in_place = root.value in dependence.fixed and indexes == split_indexes(left)[1]
                is_alike = is_in_place and dependence.shape(root.value) == dependence.shape(name)
                sources.add(root.value if is_alike else "")
    return sources.pop() if len(sources) == 1 else ""
