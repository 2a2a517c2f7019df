"""A program that draws outcomes in turn, each from the values that were drawn before it.

Each outcome becomes a local variable, and all that is computed from it is computed again in every
pass. A last pass checks the result: each value must have the density that it had when it was
drawn, which shows that nothing it depends on was drawn after it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from stanmagic.analysis import flow
from stanmagic.analysis.factors import (
    Factors,
    Likelihood,
    Outcome,
    TransformStep,
    outcome_transforms,
)
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.places import Place
from stanmagic.analysis.series import affected_by, made_from, values_read_by, with_row_wise_results
from stanmagic.lang import BlockName, Program, Statement, walk
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.edits import with_variables_renamed
from stanmagic.lang.expressions import Name
from stanmagic.lang.printing import array_of, local_type, to_operand, to_stan
from stanmagic.lang.statements import Assign, Declare
from stanmagic.lang.tokens import Token
from stanmagic.transforms.distribution_code import hold
from stanmagic.transforms.elements import for_one_element
from stanmagic.transforms.replay_likelihood import ObservationWriter
from stanmagic.transforms.replay_outputs import Quantity, ReadableOutputs
from stanmagic.transforms.stan_writer import StanWriter, assembled, write_statements


class Order(IntEnum):
    """What one pass draws, from the quickest way to the slowest."""

    EVERYTHING = 0
    ONE_OUTCOME = 1
    ONE_TIME_POINT = 2


@dataclass(frozen=True, eq=False)
class Simulation:
    """A program that simulates outcomes, and the names of its extra data and results."""

    program: Program
    observed_as: Mapping[str, str]  # The name under which a drawn variable's data are handed in.
    replicates: Mapping[str, str]  # By outcome: the variable that holds its draws.
    order: str  # The data variable that holds the Order.
    lowest: str  # The one that holds the lowest value of an integer with no bound.
    past: str  # The one that says how many time points are kept as they were observed.
    time_axis: str  # The one that says along which axis, from 1.
    mismatches: str  # The quantity that counts the values that failed the check.


class _Copy(NamedTuple):
    """A variable that holds an outcome's values too, and so has to get each new one."""

    place: Place  # From the outcome's indexes to its own.
    steps: tuple[TransformStep, ...]  # From its values to those that have the density.


def _copies(graph: Graph, outcome: Outcome) -> dict[str, _Copy]:
    """Return the outcome itself, and its source or the variable that it is a slice of."""
    steps, assignments = outcome.likelihoods[0].steps, graph.assignments_to(outcome.name)
    copies = {outcome.name: _Copy(Place(outcome.name, outcome.shape, list), steps)}
    if outcome.source:
        source = _Copy(Place(outcome.source, outcome.shape, list), outcome.steps)
        return {outcome.source: source} | copies
    is_once = len(assignments) == 1 and assignments[0].is_whole and not assignments[0].around
    if is_once and (sliced := outcome_transforms.peeled(Dependence(graph), assignments[0].value)):
        copies[sliced[0].variable] = _Copy(sliced[0], (*sliced[1], *steps))
    return copies


def variables_to_draw(graph: Graph, outcomes: Sequence[Outcome]) -> set[str]:
    """Return the outcomes' names, and the copies of them that the model reads as well."""
    names = {outcome.name for outcome in outcomes}
    copies = {name for outcome in outcomes for name in _copies(graph, outcome)}
    return names | _read_apart_from(graph, outcomes, names, copies)


def _read_apart_from(
    graph: Graph, outcomes: Sequence[Outcome], drawn: set[str], among: set[str]
) -> set[str]:
    """Return those of `among` that the outcomes' distributions read, and not through `drawn`."""
    read = set().union(*(values_read_by(graph, outcome) for outcome in outcomes))
    read -= with_row_wise_results(graph, drawn)
    return {name for name in among if read & with_row_wise_results(graph, [name])}


def left_as_observed(graph: Graph, outcomes: Sequence[Outcome]) -> set[str]:
    """Return what the outcomes are made from and depend on, but no draw is written back to."""
    origins = set().union(*(made_from(graph, outcome) for outcome in outcomes))
    return _read_apart_from(graph, outcomes, variables_to_draw(graph, outcomes), origins)


def simulation_of(factors: Factors, outcomes: Sequence[Outcome]) -> Simulation:
    """Write the program for `outcomes`, which are listed in the order to draw them."""
    return _SimulationWriter(factors, outcomes).simulation()


class _SimulationOutputs(ReadableOutputs):
    def __init__(self, out: StanWriter, factors: Factors, outcomes: Sequence[Outcome]) -> None:
        quantities = (Quantity.REPLICATE, Quantity.LOG_LIK)
        super().__init__(out, factors, {(o.name, q) for o in outcomes for q in quantities})
        self._outcomes, self.drawn = list(outcomes), variables_to_draw(factors.graph, outcomes)
        self.order, self.turn, self.is_checking = map(out.name, ("order", "turn", "is_checking"))
        self.past, self.time_axis = map(out.name, ("n_past", "time_axis"))

    @property
    def lowest(self) -> str:
        return self.first

    def densities(self, outcome: Outcome) -> str:
        return self._out.name(f"{outcome.name}_densities")

    def when(self, *quantities: Quantity) -> str | None:
        return f"if (!{self.is_checking})" if quantities == (Quantity.REPLICATE,) else None

    def if_due(self, outcome: Outcome, indexes: Sequence[str]) -> str | None:
        # With several axes, time runs along one of them, so their sum rises with it.
        time, rank = (
            " + ".join(f"({index})" for index in indexes) or "0",
            self._outcomes.index(outcome),
        )
        due = (
            f"({self.order} == {Order.ONE_TIME_POINT.value} ? {time} : 0) * {len(self._outcomes)}"
            f" + ({self.order} == {Order.EVERYTHING.value} ? 0 : {rank})"
        )
        places = ", ".join(indexes) or "1"
        along = (
            f"{{{places}}}[min({self.time_axis}, {len(indexes)})]" if indexes[1:] else f"({places})"
        )
        return f"if ({along} > {self.past} && ({self.is_checking} || {self.turn} == {due}))"

    def slot(
        self, outcome: Outcome, quantity: Quantity, indexes: Sequence[str], layer: int = 0
    ) -> str:
        if quantity is Quantity.LOG_LIK:
            return f"{self.densities(outcome)}[{', '.join([f'{self.is_checking} + 1', *indexes])}]"
        return super().slot(outcome, quantity, indexes)

    def store(
        self, outcome: Outcome, quantity: Quantity, indexes: Sequence[str], value: str
    ) -> None:
        super().store(outcome, quantity, indexes, value)
        drawn = self.slot(outcome, quantity, indexes)
        graph = self._factors.graph
        for name, copy in _copies(graph, outcome).items():
            if name in self.drawn:
                undone = outcome_transforms.undone(copy.steps, drawn)
                undone = f"to_int({undone})" if _is_integer(graph, outcome, name) else undone
                self._out.add(
                    f"{copy.place.element(*(f'({index})' for index in indexes))} = {undone};"
                )


def _is_integer(graph: Graph, outcome: Outcome, variable: str) -> bool:
    declared = graph.symbols[variable].type
    return bool(outcome.is_discrete and declared and declared.scalar == "int")


class _SimulationWriter:
    def __init__(self, factors: Factors, outcomes: Sequence[Outcome]) -> None:
        self._factors, self._graph, self._outcomes = factors, factors.graph, outcomes
        self._out = StanWriter(self._graph)
        self._outputs = _SimulationOutputs(self._out, factors, outcomes)
        self._observations = ObservationWriter(self._out, factors, self._outputs)
        self._drawn, self._declared = self._outputs.drawn, set[str]()
        row_wise = with_row_wise_results(self._graph, self._drawn)
        self._repeated = _statements_making(self._graph, row_wise - self._drawn, self._drawn)
        steps = self._graph.steps("transformed parameters", "model")
        self._changing = affected_by(row_wise, steps)

    def simulation(self) -> Simulation:
        graph, out, outputs = self._graph, self._out, self._outputs
        remade = {step.target for step in flow.assignments(self._repeated)}
        local = (self._drawn | remade) & graph.declared("data", "transformed data")
        observed_as = {name: out.name(f"observed_{name}") for name in sorted(local)}
        mismatches = out.name("mismatches")
        self._write_quantities(observed_as, mismatches)
        data, parameters = StanWriter(graph), StanWriter(graph)
        data.declare(f"int {outputs.order}, {outputs.lowest}, {outputs.past}, {outputs.time_axis};")
        parameters.declare(
            *(f"{local_type(d.type)} {d.name};" for d in graph.program.declared("parameters"))
        )
        before: dict[BlockName, list[Token]] = {
            "data": data.before_users("data"),
            "transformed data": graph.program.block_tokens("transformed data"),
            "parameters": parameters.tokens(),
        }
        contents: dict[BlockName, list[Token]] = {
            "functions": out.functions().before_users("functions"),
            **{
                block: with_variables_renamed(tokens, observed_as)
                for block, tokens in before.items()
            },
            "transformed parameters": [],
            "model": [],
            "generated quantities": out.tokens(),
        }
        return Simulation(
            program=_with_observed_summaries(assembled(graph.program, contents), observed_as),
            observed_as=observed_as,
            replicates={o.name: outputs.variable(o, Quantity.REPLICATE) for o in self._outcomes},
            order=outputs.order,
            lowest=outputs.lowest,
            past=outputs.past,
            time_axis=outputs.time_axis,
            mismatches=mismatches,
        )

    def _write_quantities(self, observed_as: Mapping[str, str], mismatches: str) -> None:
        graph, out, outputs = self._graph, self._out, self._outputs
        for outcome in self._outcomes:
            array = array_of(map(to_stan, outcome.shape), "real")
            out.declare(f"{array} {outputs.variable(outcome, Quantity.REPLICATE)};")
        out.declare(f"int {mismatches} = 0;")
        with out.block():
            for outcome in self._outcomes:
                self._declare_locals(outcome, observed_as)
            count, turns = len(self._outcomes), out.name("turns")
            longest = f"max({{{', '.join(_last_time(outcome) for outcome in self._outcomes)}}})"
            out.declare(
                f"int {turns} = {{1, {count}, ({longest} + 1) * {count}}}[{outputs.order} + 1];"
            )
            first = f"{{0, 0, {outputs.past} * {count}}}[{outputs.order} + 1]"
            with out.block(f"for ({outputs.turn} in {first}:{turns})"):
                out.declare(f"int {outputs.is_checking} = {outputs.turn} == {turns};")
                statements = [*self._repeated, *graph.statements("transformed parameters", "model")]
                write_statements(out, statements, self._write_own)
            for outcome in self._outcomes:
                self._count_mismatches(outcome, mismatches)

    def _declare_locals(self, outcome: Outcome, observed_as: Mapping[str, str]) -> None:
        graph, out = self._graph, self._out
        for name in sorted(_copies(graph, outcome).keys() & self._drawn - self._declared):
            declared = graph.symbols[name].type
            assert declared
            is_widened = declared.scalar == "int" and not _is_integer(graph, outcome, name)
            kind = local_type(declared, "real" if is_widened else None)
            out.declare(f"{kind} {name} = {observed_as[name]};")
            self._declared.add(name)
        sizes = ", ".join(["2", *map(to_stan, outcome.shape)])
        out.declare(f"array[{sizes}] real {self._outputs.densities(outcome)};")

    def _count_mismatches(self, outcome: Outcome, mismatches: str) -> None:
        out, densities = self._out, self._outputs.densities(outcome)
        with out.each(outcome.shape) as counters:
            first, last = (f"{densities}[{', '.join([layer, *counters])}]" for layer in "12")
            is_same = f"{first} == {last} || abs({first} - {last}) < 1e-6 * (1 + abs({last}))"
            out.add(f"{mismatches} += !({is_same} || (is_nan({first}) && is_nan({last})));")

    def _write_own(self, statement: Statement) -> bool:
        self._observations.mixtures.write_companions(statement)
        factors = self._factors.of(statement)
        for factor in factors:
            if isinstance(factor, Likelihood) and factor.place.variable in self._drawn:
                self._write_likelihood(factor)
        if isinstance(statement, Declare):
            return statement.value in self._drawn
        if isinstance(statement, Assign):
            return bool(flow.containers(statement.expressions[0]) & {"jacobian", *self._drawn})
        return self._factors.only_adds(statement)

    def _write_likelihood(self, likelihood: Likelihood) -> None:
        out, counter = self._out, self._out.name("n")
        single = for_one_element(self._graph, likelihood, counter, self._changing, self._drawn)
        if single is None:
            self._observations.write(likelihood)
            return
        # The last pass uses the statement as it was written, so it checks this rewriting too.
        with out.block(f"if ({self._outputs.is_checking})"):
            self._observations.write(likelihood)
        with out.block(is_else=True):
            for name, node in single[1].items():
                hold(out, node, name, None)
            with out.each(likelihood.place.sizes):
                self._observations.write(single[0])


def _last_time(outcome: Outcome) -> str:
    return " + ".join(map(to_operand, outcome.shape)) or "0"


def _statements_making(graph: Graph, names: set[str], drawn: set[str]) -> list[Statement]:
    """Return the statements of transformed data that make these, and all else that those set."""
    statements = graph.statements("transformed data")
    sets = [
        {*(step.target for step in flow.assignments([statement])), statement.value}
        & graph.symbols.keys()
        for statement in statements
    ]
    needed = set(names)
    while more := set().union(*(targets for targets in sets if targets & needed)) - needed - drawn:
        needed |= more
    return [
        statement for statement, targets in zip(statements, sets, strict=True) if targets & needed
    ]


def _with_observed_summaries(program: Program, observed_as: Mapping[str, str]) -> Program:
    """Turn `mean(y)` into the mean of the data, as the parameters were fitted with that."""
    tokens, statements = list(program.tokens), walk(program.statements("generated quantities"))
    roots = [root for statement in statements for root in statement.all_expressions()]
    summaries = [call for root in roots for call in root.calls() if built_in(call.value).is_summary]
    for argument in (part for call in summaries for part in call.parts[:1]):
        if isinstance(argument, Name) and argument.value in observed_as:
            at = argument.span.start
            tokens[at] = tokens[at]._replace(text=observed_as[argument.value])
    return program if tokens == list(program.tokens) else program.with_tokens(tokens)
