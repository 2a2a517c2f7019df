"""Finds the statements whose meaning depends on the order in which they run."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stanmagic.analysis import flow
from stanmagic.analysis.graph import Graph
from stanmagic.equations.single_assignment import Context, Elements, Target, leaves, loops
from stanmagic.lang import Statement, walk
from stanmagic.lang.expressions import Name, indexed_variable, names_in
from stanmagic.lang.statements import Assign, BlockName, Declare, For

BLOCKS: tuple[BlockName, ...] = (
    "transformed data",
    "transformed parameters",
    "model",
    "generated quantities",
)


@dataclass(frozen=True, eq=False)
class TopStatement:
    """A statement at the top level of a block. It is shown wholly as equations or as code."""

    statement: Statement
    block: BlockName
    sets: frozenset[str]
    reads: frozenset[str]


def target_of(statement: Statement, context: Context) -> Target | None:
    """Return what an assignment or a declaration with a value sets."""
    if isinstance(statement, Assign):
        return Target(statement.left, context)
    if isinstance(statement, Declare) and statement.expressions:
        return Target(Name(statement.value), context)
    return None


class StatementOrder:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.steps = [_step(s, block) for block in BLOCKS for s in graph.statements(block)]
        self._leaves = [leaf for step in self.steps for leaf in leaves(step.statement)]
        self.passes: dict[str, list[str]] = {}  # As in `Notation`.
        self._overwritten: set[str] = set()
        targets = defaultdict(list)
        for statement, context in self._leaves:
            if isinstance(statement, Declare):
                self.passes[statement.value] = [loop.value for loop in loops(context)]
            if target := target_of(statement, context):
                targets[indexed_variable(target.left)].append(target)
        for name, own in targets.items():
            if name in graph.symbols and not self._is_set_once(name, own):
                self._overwritten.add(name)

    @property
    def set_once(self) -> set[str]:
        """The variables of which no element is ever given a second value."""
        unfollowed = flow.assignments(statement for statement, _ in self._leaves if statement.body)
        return set(self._graph.symbols) - self._overwritten - {step.target for step in unfollowed}

    def _is_set_once(self, name: str, targets: Sequence[Target]) -> bool:
        if Elements(self._graph, name, self.passes.get(name, ())).are_named_once(targets):
            return True
        around = loops(targets[0].context) if len(targets) == 1 else []
        for depth in range(len(self.passes.get(name, ())) + 1, len(around) + 1):
            counters = [loop.value for loop in around[:depth]]
            is_once = Elements(self._graph, name, counters).are_named_once(targets)
            if is_once and self._is_new_in_each_pass(name, targets[0], around[:depth]):
                self.passes[name] = counters
                return True
        return False

    def _is_new_in_each_pass(self, name: str, target: Target, outer: Sequence[For]) -> bool:
        """Return whether a local that was declared before these loops might as well be in them."""
        inner = target.context[len(outer) :]
        if not self._graph.symbols[name].is_local or list(target.context) != loops(target.context):
            return False
        own = Target(target.left, inner)
        if not Elements(self._graph, name).are_all_named([own]):
            return False
        # It must be read only in the same pass, after all of it has been set.
        inside = list(walk(outer[-1].body))
        setting = next(s for s in inside if isinstance(s, Assign) and s.left is target.left)
        last = loops(inner)[0] if inner else setting
        after = inside[[id(s) for s in inside].index(id(last)) + len(list(walk([last]))) :]
        readers = (s for s in walk(step.statement for step in self.steps) if name in _reads(s))
        allowed = set(map(id, after))
        return all(id(reader) in allowed for reader in readers)

    def needing_code(self, unwritable: Collection[TopStatement]) -> set[TopStatement]:
        """Return `unwritable`, and the steps that would mislead if set apart from them."""
        as_code = {*unwritable, *(step for step in self.steps if step.sets & self._overwritten)}
        while True:
            computed = {name for step in as_code for name in step.sets}
            set_later: set[str] = set()
            more = set()
            for step in reversed(self.steps):
                if step.sets & computed or step.reads & set_later:
                    more.add(step)
                set_later |= step.sets & computed
            if more <= as_code:
                return as_code
            as_code |= more


def _reads(statement: Statement) -> set[str]:
    if isinstance(statement, Assign) and statement.value == "=":
        indexes = Target(statement.left, ()).indexes
        return names_in([*indexes, statement.right])
    return names_in(statement.all_expressions())


def _step(statement: Statement, block: BlockName) -> TopStatement:
    sets = frozenset(assignment.target for assignment in flow.assignments([statement]))
    reads = frozenset(name for inner in walk([statement]) for name in _reads(inner))
    return TopStatement(statement, block, sets, reads)
