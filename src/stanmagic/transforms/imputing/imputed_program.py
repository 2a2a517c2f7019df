"""Writes the program that imputes.

A variable that the model reads is replaced by a copy with parameters in its gaps. An outcome that
nothing else reads has its missing values skipped, and drawn in generated quantities.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from stanmagic.analysis import flow
from stanmagic.analysis.factors import Factors, Outcome, factors_of, outcome_transforms
from stanmagic.analysis.graph import Graph, graph_of
from stanmagic.analysis.places import Place, place_of
from stanmagic.lang import BlockName, Expression, Program, StanType, walk
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.edits import extent
from stanmagic.lang.expressions import Name, call, number
from stanmagic.lang.printing import array_of, constrained_type, local_type, subscript, to_stan
from stanmagic.lang.spans import Span
from stanmagic.transforms.imputing.imputable import Gaps, statements_of
from stanmagic.transforms.normalising.by_element import each_observation, write_missing_apart
from stanmagic.transforms.normalising.statement_edits import (
    StatementEdits,
    write_making,
    written_density,
)
from stanmagic.transforms.replay import write_replay
from stanmagic.transforms.replay_outputs import Quantity, ReadableOutputs
from stanmagic.transforms.stan_writer import StanWriter

_LATER: tuple[BlockName, ...] = ("transformed parameters", "model", "generated quantities")


@lru_cache(maxsize=16)
def imputed_program(program: Program, every: tuple[Gaps, ...]) -> Program:
    """Return the rewritten program. Its `as_sampled` is the form to show."""
    factors = factors_of(graph_of(program))
    predicted = [gaps for gaps in every if gaps.is_predicted]
    estimated = [gaps for gaps in every if not gaps.is_predicted]
    written = program.with_tokens(_skip_and_predict(factors, predicted).result())
    written = written.with_tokens(_fill(graph_of(written), factors, every).result())
    parted = _part_densities(graph_of(written), estimated)
    analysed = written.read_as(parted.result())
    return replace(analysed, code=program.code, before_imputing=program)


def _outcome(factors: Factors, gaps: Gaps) -> Outcome:
    return next(o for o in factors.outcomes if gaps.name in (o.name, o.source))


def _declared(graph: Graph, gaps: Gaps) -> StanType:
    declared = graph.symbols[gaps.name].type
    assert declared
    return declared


def _declare_numbering(out: StanWriter, gaps: Gaps, *names: str) -> None:
    integers = array_of(map(to_stan, _declared(out.graph, gaps).shape), "int")
    out.declare(*(f"{integers} {name};" for name in names))


class _PredictedValues(ReadableOutputs):
    """A replay's outputs in which only the missing values of one outcome are drawn."""

    def __init__(self, out: StanWriter, factors: Factors, gaps: Gaps) -> None:
        super().__init__(out, factors, {(_outcome(factors, gaps).name, Quantity.REPLICATE)})
        self._gaps = gaps

    def if_due(self, outcome: Outcome, indexes: Sequence[str]) -> str | None:
        is_wanted = self.wants(outcome, Quantity.REPLICATE)
        return f"if ({self._gaps.slots}{subscript(indexes)})" if is_wanted else None

    def store(
        self, outcome: Outcome, quantity: Quantity, indexes: Sequence[str], value: str
    ) -> None:
        gaps, value = self._gaps, outcome_transforms.undone(outcome.steps, f"({value})")
        is_integer = _declared(self._out.graph, gaps).scalar == "int"
        value = f"to_int{value}" if is_integer and not outcome.steps else value
        self._out.add(f"{gaps.imputed}[{gaps.slots}{subscript(indexes)}] = {value};")


def _skip_and_predict(factors: Factors, predicted: Sequence[Gaps]) -> StatementEdits:
    graph, edits = factors.graph, StatementEdits(factors.graph)
    data, quantities = StanWriter(graph), StanWriter(graph)
    later = graph.statements("generated quantities")
    for gaps in predicted:
        declared, outcome = _declared(graph, gaps), _outcome(factors, gaps)
        _skip_missing(edits, outcome, gaps)
        data.declare(f"int {gaps.count};")
        _declare_numbering(data, gaps, gaps.slots, gaps.is_missing)
        scalar = "int" if declared.scalar == "int" and not outcome.steps else "real"
        quantities.declare(f"array[{gaps.count}] {scalar} {gaps.imputed};")
        write_replay(quantities, factors, _PredictedValues(quantities, factors, gaps))
        if any(gaps.name in flow.value_names(e) for s in walk(later) for e in s.expressions):
            _write_filled(quantities, gaps, gaps.slots + "{}")
            edits.rename(later, dict(gaps.filled[:1]))
    edits.add_to("data", data)
    edits.add_to("generated quantities", quantities, at_start=True)
    edits.add_to("functions", quantities.functions(), at_start=True)
    return edits


def _skip_missing(edits: StatementEdits, outcome: Outcome, gaps: Gaps) -> None:
    """Let each of the outcome's likelihoods leave out the missing values."""
    for likelihood in {id(term.statement): term for term in outcome.likelihoods}.values():
        statement, place = likelihood.statement, likelihood.place
        if not place.sizes:
            guard = f"{{ if (!{gaps.is_missing}{subscript(place.at())}) {{"
            edits.space_inside(statement.span.start)
            last = extent(edits.tokens, statements_of(likelihood)[-1])
            edits.wrap(Span(statement.span.start, last.stop), guard, " } }")
            continue
        out, density = edits.writer(statement), written_density(edits.graph, statement)
        assert density
        with each_observation(out, density, place) as one:
            out.add(f"if (!{one.of(gaps.is_missing)}) {one.statement(one.of(outcome.name))}")
        edits.put(statement, out)


def _write_filled(out: StanWriter, gaps: Gaps, is_gap: str) -> None:
    """Write the copy with its gaps filled. `is_gap` has a place for an element's indexes."""
    declared, filled = _declared(out.graph, gaps), gaps.filled[0][1]
    out.declare(f"{local_type(declared)} {filled} = {gaps.name};")
    with out.each(declared.shape) as counters:
        at = subscript(counters)
        out.add(f"if ({is_gap.format(at)}) {filled}{at} = {gaps.imputed}[{gaps.slots}{at}];")


def _fill(graph: Graph, original: Factors, every: Sequence[Gaps]) -> StatementEdits:
    """Give the estimated values their parameters, and let the program read the filled copies."""
    edits, program = StatementEdits(graph), graph.program
    data, parameters, copies = StanWriter(graph), StanWriter(graph), StanWriter(graph)
    estimated = [gaps for gaps in every if not gaps.is_predicted]
    unbounded: dict[str, StanType] = {}
    for gaps in estimated:
        declared = _declared(graph, gaps)
        data.declare(f"int {gaps.count};")
        _declare_numbering(data, gaps, gaps.slots)
        lower, upper = _bounds(declared, original, _outcome(original, gaps))
        vector = StanType("vector", sizes=(Name(gaps.count),), lower=lower, upper=upper)
        parameters.declare(f"{constrained_type(vector)} {gaps.imputed};")
        _write_filled(copies, gaps, f"is_nan({gaps.name}{{}})")
        unbounded |= {gaps.name: declared} if declared.lower or declared.upper else {}
    names = dict(pair for gaps in every for pair in gaps.filled[gaps.is_predicted :])
    again = [d for d in program.declared("transformed data") if d.name in names]
    copies.declare(*(f"{local_type(d.type)} {names[d.name]};" for d in again))
    made = flow.closure(
        (variable.name for variable in again),
        lambda new: (
            name
            for step in graph.steps("transformed data")
            if step.target in new
            for name in step.reads()
            if name in graph.symbols and graph.symbols[name].is_local
        ),
    )
    with copies.block():
        write_making(copies, graph.statements("transformed data"), made, names)
    _drop_bounds(edits, unbounded)
    copied = {*(gaps.name for gaps in estimated), *(variable.name for variable in again)}
    readers = {block for block in _LATER if _rename_in(edits, block, names) & copied}
    edits.add_to("data", data)
    edits.add_to("parameters", parameters)
    edits.add_to("model" if readers == {"model"} else "transformed parameters", copies, True)
    return edits


def _drop_bounds(edits: StatementEdits, names: dict[str, StanType]) -> None:
    """Declare these data with no bounds, since Stan holds NaN to be outside them all."""
    statements = edits.graph.statements("data")
    for start in {s.span.start for s in statements if s.value in names}:
        tokens = edits.tokens
        opening = next(at for at in range(start, len(tokens)) if tokens[at].text == "<")
        declared = next(
            names[s.value] for s in statements if s.span.start == start and s.value in names
        )
        last = max(bound.span.stop for bound in (declared.lower, declared.upper) if bound)
        edits.cut(Span(opening, last + 1))


def _rename_in(edits: StatementEdits, block: BlockName, names: dict[str, str]) -> set[str]:
    """Rename variables wherever a block uses more than their size. Return those that it does."""
    spans = [b.inside for b in edits.graph.program.blocks if b.name == block]
    tokens, used = edits.tokens, set()
    for at in (at for span in spans for at in range(span.start, span.stop)):
        is_size = tokens[at - 1].text == "(" and built_in(tokens[at - 2].text).reads_only_size
        if tokens[at].text in names and tokens[at + 1].text != "(" and not is_size:
            edits.replace(at, names[tokens[at].text])
            used.add(tokens[at].text)
    return used


def _bounds(
    declared: StanType, factors: Factors, outcome: Outcome
) -> tuple[Expression | None, Expression | None]:
    """Return the declared bounds, within any limits that all the variable's distributions have."""
    graph, ends = factors.graph, []
    fixed = graph.declared("data", "transformed data")
    for side, (own, function) in enumerate([(declared.lower, "fmax"), (declared.upper, "fmin")]):
        limits = set()
        for stated in (term.distribution for term in outcome.likelihoods if term.distribution):
            cut, limit = (stated.lower, stated.upper)[side], stated.traits.limits[side]
            is_known = cut is not None and graph.is_scalar(cut) and cut.names() <= fixed
            limits.add(cut if is_known else number(limit) if limit.isdigit() else None)
        shared = limits.pop() if len(limits) == 1 else None
        ends.append(
            call(function, own, shared) if own and shared and own != shared else own or shared
        )
    return ends[0], ends[1]


def _part_densities(graph: Graph, estimated: Sequence[Gaps]) -> StatementEdits:
    """Give the missing and the observed values statements of their own, for the analysis."""
    edits, data = StatementEdits(graph), StanWriter(graph)
    by_copy = {gaps.filled[0][1]: gaps for gaps in estimated}
    for gaps in estimated:
        _declare_numbering(data, gaps, gaps.is_missing)
    for statement in walk(graph.statements("model")):
        density = written_density(graph, statement)
        place: Place | None = density and place_of(graph, density.subject, with_locals=True)
        if density is None or place is None or place.variable not in by_copy:
            continue
        out, gaps = edits.writer(statement), by_copy[place.variable]
        with each_observation(out, density, place) as one:
            is_missing, missing = one.of(gaps.is_missing), f"{gaps.imputed}[{one.of(gaps.slots)}]"
            if ":" in one.indexes:
                is_missing, missing = f"max({is_missing})", one.of(place.variable)
            write_missing_apart(out, one, is_missing, missing, one.of(gaps.name))
        edits.put(statement, out)
    edits.add_to("data", data)
    return edits
