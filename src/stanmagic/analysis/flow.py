"""Which variables are computed from which.

It ignores the order of statements, so it may see a dependence where there is none, but
misses none within the blocks that it is shown.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from stanmagic.lang import Expression, Statement
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import Call, Index, Name, call, names_in
from stanmagic.lang.statements import Assign, Declare, For, walk_with_context

_Item = TypeVar("_Item", bound=Hashable)


@dataclass(frozen=True)
class Assignment:
    """A value given to a variable: by an assignment, a declaration, or a loop over a container."""

    target: str
    value: Expression
    statement: Statement
    around: tuple[Statement, ...]  # The loops and ifs that it is in, outermost first.

    @property
    def is_whole(self) -> bool:
        """Whether it gives all of the variable a new value."""
        match self.statement:
            case Declare() | Assign(value="=", expressions=[Name(), _]):
                return True
        return False

    def reads(self, by_value: bool = False) -> set[str]:
        """Return the variables that it reads. `by_value` leaves out those read only for a size."""
        roots = [*self.statement.expressions, *guards(self.around)]
        return names_in(roots, outside_sizes if by_value else None)


def guards(around: Iterable[Statement]) -> list[Expression]:
    """Return what decides if a statement runs, and how often: size(y), for `for (v in y)`."""
    return [
        call("size", node) if isinstance(outer, For) and outer.container else node
        for outer in around
        for node in outer.expressions
    ]


def assignments(statements: Iterable[Statement]) -> list[Assignment]:
    steps = []
    for statement, around in walk_with_context(statements):
        match statement:
            case Assign(expressions=[left, value]):
                steps += [Assignment(name, value, statement, around) for name in containers(left)]
            case Declare(expressions=[value]) | For(expressions=[value]):
                steps.append(Assignment(statement.value, value, statement, around))
    return steps


def changed_by(loop: Statement) -> set[str]:
    """Return the variables that may differ from one round of a loop to the next."""
    return {loop.value, *(step.target for step in assignments(loop.body))}


def outside_indexes(node: Expression) -> Sequence[Expression]:
    """Return a node's parts, less any indexes."""
    return node.parts[:1] if isinstance(node, Index) else node.parts


def outside_sizes(node: Expression) -> Sequence[Expression]:
    """Return a node's parts, or none if it takes only their size."""
    return () if isinstance(node, Call) and built_in(node.value).reads_only_size else node.parts


def containers(expression: Expression) -> set[str]:
    """Return the variables whose values an expression uses, and not those that only index them."""
    return expression.names(outside_indexes)


def value_names(expression: Expression) -> set[str]:
    """Return the variables that an expression reads for more than their size."""
    return expression.names(outside_sizes)


def closure(start: Iterable[_Item], expand: Callable[[set[_Item]], Iterable[_Item]]) -> set[_Item]:
    """Return `start` and all that it leads to. `expand` is given the newest items, in rounds."""
    reached, newest = set(start), set[_Item]()
    newest |= reached
    while newest := set(expand(newest)) - reached:
        reached |= newest
    return reached


def upstream(names: Iterable[str], steps: Sequence[Assignment]) -> set[str]:
    """Return `names`, and every variable whose values flow into them."""
    return closure(
        names, lambda new: names_in((s.value for s in steps if s.target in new), outside_indexes)
    )


def downstream(
    names: Iterable[str], steps: Sequence[Assignment], by_value: bool = False
) -> set[str]:
    """Return `names`, and every variable that they affect, as values, indexes or conditions."""
    reads = [(step.target, step.reads(by_value)) for step in steps]
    return closure(names, lambda new: (target for target, read in reads if read & new))


def is_random(expression: Expression) -> bool:
    return any(node.value.endswith("_rng") for node in expression.calls())


def drawn(steps: Iterable[Assignment]) -> set[str]:
    """Return the variables that are assigned straight from an _rng call."""
    return {step.target for step in steps if is_random(step.value)}
