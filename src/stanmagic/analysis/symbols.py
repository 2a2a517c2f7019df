"""A program in which each name means one variable, however often the user reused it."""

from collections import ChainMap, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain, count

from stanmagic.analysis import flow
from stanmagic.lang import Expression, Program, StanType, Statement

Scope = ChainMap[str, str]
_REUSED = "#"  # A later `mu` becomes mu#2, which no name in Stan can be.


@dataclass(frozen=True)
class Symbol:
    type: StanType | None  # None for a loop's counter.
    block: str
    is_local: bool


@dataclass(frozen=True, eq=False)
class Graph:
    """Top-level variables keep their names. Every node keeps its text and its place."""

    program: Program
    symbols: dict[str, Symbol]
    blocks: dict[str, tuple[Statement, ...]]

    def statements(self, *blocks: str) -> tuple[Statement, ...]:
        return tuple(each for block in blocks for each in self.blocks.get(block, ()))

    def steps(self, *blocks: str) -> list[flow.Assignment]:
        return flow.assignments(self.statements(*blocks))

    @property
    def densities(self) -> list[flow.Density]:
        """The distributions that the model block gives."""
        return flow.densities(self.statements("model"))

    def declared(self, *blocks: str) -> set[str]:
        return {n for n, each in self.symbols.items() if each.block in blocks and not each.is_local}

    def assignments_to(self, name: str) -> list[flow.Assignment]:
        """Of a variable that the model block can read."""
        return self._assignments.get(name, [])

    def functions(self, name: str) -> list[Statement]:
        return [each for each in self.statements("functions") if each.value == name]

    def unused_name(self, wanted: str) -> str:
        """`wanted`, with a number after it if the program has that word already."""
        names = chain([wanted], (f"{wanted}_{number}" for number in count(2)))
        return next(name for name in names if name not in self._words)

    @cached_property
    def _assignments(self) -> dict[str, list[flow.Assignment]]:
        by_target = defaultdict(list)
        for step in self.steps("transformed data", "transformed parameters", "model"):
            by_target[step.target].append(step)
        return dict(by_target)

    @cached_property
    def _words(self) -> frozenset[str]:
        """A variable may share its name with one of Stan's functions, though not with a user's."""
        own = {each.value for each in self.statements("functions")}
        return frozenset(own | set(map(as_typed, self.symbols)))


def as_typed(name: str) -> str:
    return name.partition(_REUSED)[0]


@lru_cache(maxsize=32)
def graph_of(program: Program) -> Graph:
    resolver = _Resolver(program)
    blocks = {
        block.value: resolver.statements(block.body, block.value, ChainMap(), is_top=True)
        for block in program.blocks
    }
    return Graph(program, resolver.symbols, blocks)


class _Resolver:
    def __init__(self, program: Program) -> None:
        self.symbols = {
            each.name: Symbol(each.type, each.block, is_local=False)
            for each in program.declarations
            if each.block != "model"
        }
        self._uses = dict.fromkeys(self.symbols, 1)

    def statements(
        self, statements: Iterable[Statement], block: str, scope: Scope, is_top: bool = False
    ) -> tuple[Statement, ...]:
        return tuple(self._statement(each, block, scope, is_top) for each in statements)

    def _statement(self, old: Statement, block: str, scope: Scope, is_top: bool) -> Statement:
        new = replace(
            old,
            type=old.type and _type(old.type, scope),
            expressions=tuple(_expression(each, scope) for each in old.expressions),
            truncation=tuple(_expression(each, scope) for each in old.truncation),
        )
        inner = scope.new_child()
        if old.kind == "for":
            new = replace(new, value=self._declare(old.value, Symbol(None, block, True), inner))
        elif old.kind == "declare" and (not is_top or block == "model"):
            new = replace(new, value=self._declare(old.value, Symbol(new.type, block, True), scope))
        arguments = self.statements(old.arguments, block, inner)
        return replace(new, arguments=arguments, body=self.statements(old.body, block, inner))

    def _declare(self, typed: str, symbol: Symbol, scope: Scope) -> str:
        uses = self._uses[typed] = self._uses.get(typed, 0) + 1
        name = scope[typed] = typed if uses == 1 else f"{typed}{_REUSED}{uses}"
        self.symbols[name] = symbol
        return name


def _type(old: StanType, scope: Scope) -> StanType:
    """Locals have sizes, and no bounds."""
    return replace(
        old,
        array_sizes=tuple(_expression(each, scope) for each in old.array_sizes),
        sizes=tuple(_expression(each, scope) for each in old.sizes),
    )


def _expression(root: Expression, scope: Scope) -> Expression:
    if all(scope.get(name, name) == name for name in root.names()):
        return root
    made: dict[int, Expression] = {}
    for node in reversed(list(root.walk())):  # A long sum is too deep to recurse into.
        value = scope.get(node.value, node.value) if node.kind == "name" else node.value
        made[id(node)] = replace(node, value=value, parts=tuple(made[id(p)] for p in node.parts))
    return made[id(root)]
