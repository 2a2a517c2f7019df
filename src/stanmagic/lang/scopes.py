"""Works out which variable each name means. This is the one pass over a program's scopes.

A name that the user declares several times is numbered, so that afterwards each name means one
variable and a single table describes them all. Every node keeps its text and its tokens.
"""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from stanmagic.lang.expressions import Expression, Name, names_in
from stanmagic.lang.statements import (
    BlockName,
    Declare,
    For,
    FunctionDefinition,
    ProgramBlock,
    StanType,
    Statement,
    Tilde,
    walk,
)

_NUMBERED = "#"  # A later `mu` becomes mu#2, which no name in Stan can be.
_Visible = ChainMap[str, str]  # From each name in scope, as typed, to its unique name.
_AnyStatement = TypeVar("_AnyStatement", bound=Statement)


@dataclass(frozen=True)
class Symbol:
    """What is known of one variable."""

    type: StanType | None  # None for a loop's variable.
    block: BlockName | None
    is_local: bool  # Every variable of the model block is.
    container: Expression | None = None  # The `y` of `for (v in y)`.


@dataclass(frozen=True, eq=False)
class Scopes:
    """A program in which each name means one variable. Top-level variables keep their names."""

    blocks: tuple[ProgramBlock, ...]
    symbols: Mapping[str, Symbol]
    functions: Mapping[str, Sequence[FunctionDefinition]]  # The user's, by name.

    def overloads(self, name: str, count: int) -> list[FunctionDefinition]:
        """Return the user's functions of this name that take `count` arguments."""
        functions = self.functions.get(name, ())
        return [function for function in functions if len(function.arguments) == count]


def as_typed(name: str) -> str:
    """Return a variable's name as the user typed it, without the number that makes it unique."""
    return name.partition(_NUMBERED)[0]


def resolve_scopes(blocks: Sequence[ProgramBlock]) -> Scopes:
    resolver, functions = _Resolver(blocks), defaultdict(list)
    resolved = tuple(map(resolver.block, blocks))
    for statement in (statement for block in resolved for statement in block.body):
        if isinstance(statement, FunctionDefinition):
            functions[statement.value].append(statement)
    return Scopes(resolved, resolver.symbols, dict(functions))


class _Resolver:
    def __init__(self, blocks: Sequence[ProgramBlock]) -> None:
        self.symbols: dict[str, Symbol] = {}
        self._globals: _Visible = ChainMap()
        self._block: BlockName | None = None
        top_level = (s for block in blocks if block.name != "model" for s in block.body)
        self._uses = Counter({s.value for s in top_level if isinstance(s, Declare)})
        self._declared: set[str] = set()  # In any scope.
        for statement in walk(blocks):
            if isinstance(statement, Declare | For):
                self._declared.add(statement.value)
            elif isinstance(statement, FunctionDefinition):
                self._declared.update(argument.value for argument in statement.arguments)

    def block(self, block: ProgramBlock) -> ProgramBlock:
        self._block = block.name
        visible = self._globals.new_child() if block.name == "model" else self._globals
        return replace(block, body=self._statements(block.body, visible))

    def _statements(
        self, statements: Iterable[_AnyStatement], visible: _Visible
    ) -> tuple[_AnyStatement, ...]:
        return tuple(self._statement(statement, visible) for statement in statements)

    def _statement(self, old: _AnyStatement, visible: _Visible) -> _AnyStatement:
        changes: dict[str, Any] = {}
        inner = visible.new_child() if old.body or isinstance(old, FunctionDefinition) else visible
        if isinstance(old, Declare):
            changes["type"] = declared = self._type(old.type, visible)
            symbol = Symbol(declared, self._block, is_local=visible is not self._globals)
            changes["value"] = self._declare(old.value, symbol, visible)
        changes["expressions"] = expressions = self._expressions(old.expressions, visible)
        if isinstance(old, For):
            container = expressions[0] if old.container else None
            symbol = Symbol(None, self._block, is_local=True, container=container)
            changes["value"] = self._declare(old.value, symbol, inner)
        elif isinstance(old, Tilde):
            changes["truncation"] = self._expressions(old.truncation, visible)
        elif isinstance(old, FunctionDefinition):
            changes["arguments"] = self._statements(old.arguments, inner)
        if old.body:
            changes["body"] = self._statements(old.body, inner)
        is_same = all(new is getattr(old, field) for field, new in changes.items())
        return old if is_same else replace(old, **changes)

    def _declare(self, typed: str, symbol: Symbol, visible: _Visible) -> str:
        name = typed
        if symbol.is_local or typed in self.symbols:
            self._uses[typed] += 1
            name = typed if self._uses[typed] == 1 else f"{typed}{_NUMBERED}{self._uses[typed]}"
        visible[typed], self.symbols[name] = name, symbol
        return name

    def _unique(self, typed: str, visible: _Visible) -> str:
        for scope in visible.maps:
            if typed in scope:
                return scope[typed]
        # Out of scope, a name must not be taken for a variable that is declared elsewhere.
        return f"{typed}{_NUMBERED}0" if typed in self._declared else typed

    def _keeps_names(self, roots: Iterable[Expression], visible: _Visible) -> bool:
        return all(self._unique(name, visible) == name for name in names_in(roots))

    def _type(self, old: StanType, visible: _Visible) -> StanType:
        def resolved(node: Expression | None) -> Expression | None:
            return node and self._expressions((node,), visible)[0]

        if self._keeps_names(old.expressions(), visible):
            return old
        return StanType(
            old.base,
            self._expressions(old.array_sizes, visible),
            self._expressions(old.sizes, visible),
            resolved(old.lower),
            resolved(old.upper),
            tuple(self._type(member, visible) for member in old.members),
            resolved(old.offset),
            resolved(old.multiplier),
        )

    def _expressions(
        self, roots: tuple[Expression, ...], visible: _Visible
    ) -> tuple[Expression, ...]:
        def renamed(node: Expression) -> Expression | None:
            if not isinstance(node, Name):
                return None
            return Name(self._unique(node.value, visible), (), node.text, node.location, node.span)

        if self._keeps_names(roots, visible):
            return roots
        return tuple(root.substitute(renamed) for root in roots)
