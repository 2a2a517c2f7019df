"""Carries out Stan's statements on lazy arrays, so that no element is computed until it is read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce

import numpy as np

from stanmagic.analysis import Graph, flow
from stanmagic.analysis.densities import distribution_call, is_density, is_tail
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.places import loop_counter
from stanmagic.derived.in_numpy import lazy_arrays as lazy
from stanmagic.derived.in_numpy import observations
from stanmagic.derived.in_numpy.array_functions import (
    FUNCTIONS,
    indexed,
    product,
    span,
    stacked,
    transposed,
)
from stanmagic.derived.in_numpy.lazy_arrays import Lazy
from stanmagic.lang import Expression, Statement, walk
from stanmagic.lang import expressions as ex
from stanmagic.lang import statements as st
from stanmagic.lang.distributions import normalised_name
from stanmagic.lang.type_inference import Type, infer_nodes

_MOST_ROUNDS = 100  # Of a loop whose rounds depend on each other, and so are taken one by one.


class Interpreter:
    """The state of a program as its statements run. It raises at whatever it does not know."""

    def __init__(self, graph: Graph, variables: dict[str, Lazy]) -> None:
        self.graph, self.variables = graph, variables
        self.loops: dict[str, range] = {}  # The open loops whose rounds are all taken at once.
        self._depths: dict[str, int] = {}  # How many of them lie around each variable.
        self._guards: list[Lazy] = []

    def value(self, root: Expression) -> Lazy:
        types = infer_nodes(self.graph.program.scopes, root)

        def type_of(node: Expression) -> Type:
            if not isinstance(node_type := types[id(node)], Type):
                raise NotUnderstood
            return node_type

        def combine(node: Expression, parts: list[Lazy]) -> Lazy:
            match node:
                case ex.Number():
                    return lazy.constant(float(node.value))
                case ex.Name():
                    return self.variables[node.value]
                case ex.Omitted():
                    return lazy.constant(np.inf)
                case ex.Range():
                    return stacked(parts)
                case ex.Index():
                    axes = zip(node.parts[1:], parts[1:], parts[0].shape, strict=False)
                    return indexed(parts[0], *(_index(*axis) for axis in axes))
                case ex.Transpose():
                    return transposed(*parts)
                case ex.Conditional():
                    return lazy.select(*parts)
                case ex.RowLiteral() | ex.ArrayLiteral():
                    return stacked(parts)
                case ex.Prefix("+" | "-"):
                    return FUNCTIONS[node.value](lazy.constant(0), *parts)
                case ex.Binary("*"):
                    return product(parts[0], parts[1], type_of(node).rank)
                case ex.Binary("/") if not parts[1].shape:
                    return FUNCTIONS["%/%" if type_of(node).is_integer else "./"](*parts)
                case ex.Call() if self.graph.functions(normalised_name(node.value)):
                    return self._call(normalised_name(node.value), parts)
                case ex.Call() if is_density(node) or is_tail(node):
                    family, ending = distribution_call(self.graph, node).family, node.value
                    arguments = observations.arguments_at(family, parts[1:], [])
                    ending = ending.removeprefix(f"{family}_")
                    return observations.log_probability(family, ending, parts[0], arguments)
                case ex.Call("rep_matrix") if type_of(node.parts[0]).base == "vector":
                    return transposed(FUNCTIONS[node.value](*parts))
                case ex.Call("to_matrix", [vector]) if type_of(vector) == Type("vector"):
                    return transposed(stacked(parts))
                case ex.Call() | ex.Operation():
                    return FUNCTIONS[node.value](*parts)
            raise NotUnderstood

        return root.fold(combine)

    def run(self, statements: Sequence[Statement]) -> None:
        for statement in statements:
            self.run_one(statement)

    def run_one(self, statement: Statement) -> None:
        match statement:
            case st.Declare(value=name, expressions=[initial]):
                self.declare(name, self.value(initial))
            case st.Declare(value=name):
                sizes = [self.value(size).integer() for size in statement.type.shape]
                self.declare(name, lazy.unknown(sizes))
            case st.Assign(value="=", expressions=[left, right]):
                self.assign(left, self.value(right))
            case st.Assign(value=operator, expressions=[left, right]):
                self.assign(left, self.value(ex.binary(left, operator[:-1], right)))
            case st.Block():
                self.run(statement.body)
            case st.If():
                self._branch(statement.expressions, statement.body)
            case st.For() if not any(isinstance(inner, st.Jump) for inner in walk(statement.body)):
                self._loop(statement)
            case _:
                raise NotUnderstood

    def declare(self, name: str, value: Lazy) -> None:
        self.variables[name], self._depths[name] = value, len(self.loops)

    def assign(self, left: Expression, new: Lazy) -> None:
        """Give a variable, or some of its elements, a value wherever the open conditions hold."""
        name = ex.indexed_variable(left)
        old, loops = self.variables[name], dict([*self.loops.items()][self._depths[name] :])
        guard = reduce(FUNCTIONS["&&"], self._guards) if self._guards else None
        if guard is not None:
            new = lazy.select(guard, new, self.value(left))
        if loops or not isinstance(left, ex.Name):
            self.variables[name] = lazy.positions(old.shape)
            new = lazy.assigned(old, self.value(left), new, loops, guard)
        self.variables[name] = new

    @contextmanager
    def all_rounds(self, name: str, rounds: range) -> Iterator[Lazy]:
        """Open a loop whose rounds are all taken at once, and yield its counter."""
        self.loops[name], self.variables[name] = rounds, lazy.counter(name)
        yield self.variables[name]
        del self.loops[name]

    @contextmanager
    def only_if(self, condition: Lazy) -> Iterator[None]:
        self._guards.append(condition)
        yield
        self._guards.pop()

    def _branch(self, conditions: Sequence[Expression], branches: Sequence[Statement]) -> None:
        if not conditions:
            return self.run(branches)
        condition = self.value(conditions[0])
        rest = partial(self._branch, conditions[1:], branches[1:])
        if condition.is_constant:
            return self.run(branches[:1]) if condition.integer() else rest()
        with self.only_if(condition):
            self.run(branches[:1])
        with self.only_if(FUNCTIONS["!"](condition)):
            return rest()

    def _loop(self, loop: st.For) -> None:
        parts = [self.value(node) for node in loop.expressions]
        first, last = (1, parts[0].shape[0]) if loop.container else (p.integer() for p in parts)
        name = loop_counter(self.graph, loop.value) if loop.container else loop.value

        def one_round(counter: Lazy) -> None:
            self.variables[name] = counter
            self.variables[loop.value] = indexed(parts[0], counter) if loop.container else counter
            self.run(loop.body)

        rounds, shared = range(first, last + 1), _shared_by_rounds(loop) & self._depths.keys()
        if not rounds or (shared and len(rounds) <= _MOST_ROUNDS):
            for at in rounds:
                one_round(lazy.constant(at))
            return
        # A variable that the rounds share is right only if each sets it before reading it.
        depths = {variable: self._depths[variable] for variable in shared}
        blanks = {variable: lazy.unknown(self.variables[variable].shape) for variable in shared}
        with self.all_rounds(name, rounds) as counter:
            for variable, blank in blanks.items():
                self.declare(variable, blank)
            one_round(counter)
        self._depths |= depths
        self.variables |= blanks

    def _call(self, name: str, arguments: Sequence[Lazy]) -> Lazy:
        """Return the value of a user's function that has one definition and ends in its return."""
        (function,) = (definition for definition in self.graph.functions(name) if definition.body)
        *steps, last = function.body[0].body
        if not isinstance(last, st.Return):
            raise NotUnderstood
        names = [argument.value for argument in function.arguments]
        inner = Interpreter(self.graph, dict(zip(names, arguments, strict=True)))
        inner.run(steps)
        return inner.value(last.expressions[0])


def _index(node: Expression, value: Lazy, size: int) -> Lazy | None:
    """Return an index as `indexed` takes it. A range comes as its two ends."""
    if not isinstance(node, ex.Range):
        return value
    is_open = [isinstance(end, ex.Omitted) for end in node.parts]
    first, last = (
        default if is_open[at] else lazy.element(value, lazy.constant(at + 1)).integer()
        for at, default in enumerate((1, size))
    )
    return None if all(is_open) else span(first, last)


def _shared_by_rounds(loop: st.For) -> set[str]:
    """Return the outer variables that a loop changes, unless each round keeps to its own part."""
    inside = list(walk(loop.body))
    changed = {step.target for step in flow.assignments(loop.body)}
    changed -= {
        statement.value for statement in inside if isinstance(statement, st.Declare | st.For)
    }
    own_axes: dict[str, set[int]] = {}
    pending = [root for statement in inside for root in statement.all_expressions()]
    while pending:
        root, indexes = ex.split_indexes(pending.pop())
        pending += [*root.parts, *indexes]
        if isinstance(root, ex.Name) and root.value in changed:
            axes = {at for at, index in enumerate(indexes) if index == ex.Name(loop.value)}
            own_axes[root.value] = own_axes.get(root.value, axes) & axes
    return {name for name, axes in own_axes.items() if not axes}
