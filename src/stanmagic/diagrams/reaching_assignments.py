"""For each statement, the assignments whose values it may be reading."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from stanmagic.analysis import flow
from stanmagic.lang import Expression, Statement
from stanmagic.lang.statements import (
    Assign,
    Block,
    Declare,
    For,
    If,
    Jump,
    Loop,
    walk_with_context,
)

Reaching = Mapping[str, frozenset["Site"]]  # For each variable, where it may have been set.


@dataclass(frozen=True)
class Guard:
    """A condition or a loop's end, which decides whether a statement runs."""

    expression: Expression
    site: "Site"
    is_loop_end: bool = False


@dataclass(eq=False)
class Site:
    """A statement, with what holds when it runs."""

    statement: Statement
    reaching: Reaching = field(default_factory=dict)
    guards: tuple[Guard, ...] = ()

    @property
    def targets(self) -> set[str]:
        match self.statement:
            case Assign():
                return flow.containers(self.statement.left)
            case Declare(expressions=[_]):
                return {self.statement.value}
        return set()


class ReachingAssignments:
    """Follows statements in the order in which they run."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self._sites: dict[int, Site] = {}
        self.in_order: list[Site] = []
        self.at_the_end = self._after_all(statements, {}, ())

    def _site(self, statement: Statement) -> Site:
        return self._sites.setdefault(id(statement), Site(statement))

    def _after_all(
        self, statements: Iterable[Statement], reaching: Reaching, guards: tuple[Guard, ...]
    ) -> Reaching:
        for statement in statements:
            reaching = self._after(statement, reaching, guards)
        return reaching

    def _after(self, statement: Statement, before: Reaching, guards: tuple[Guard, ...]) -> Reaching:
        site = self._site(statement)
        site.reaching, site.guards = before, guards
        if isinstance(statement, Loop):
            return self._after_loop(site)
        if isinstance(statement, Block):
            return self._after_all(statement.body, before, guards)
        if isinstance(statement, If):
            tests = [Guard(test, site) for test in statement.expressions]
            branches = enumerate(statement.body, 1)
            ends = [self._after(branch, before, (*guards, *tests[:n])) for n, branch in branches]
            return _either(*ends, {} if statement.has_else else before)
        self.in_order.append(site)
        if isinstance(statement, Declare):
            return {**before, statement.value: frozenset([site] if site.targets else [])}
        own = {name: frozenset([site]) for name in site.targets}
        is_whole = any(step.is_whole for step in flow.assignments([statement]))
        return {**before, **own} if is_whole else _either(before, own)

    def _after_loop(self, site: Site) -> Reaching:
        loop, before = site.statement, site.reaching
        inside = list(walk_with_context(loop.body))
        sites = [self._site(statement) for statement, _ in inside]
        top = _either(before, *({name: frozenset([s])} for s in sites for name in s.targets))
        is_for = isinstance(loop, For)
        site.reaching = before if is_for else top
        ends = [] if isinstance(loop, For) and loop.container else loop.expressions
        jumps = [around for statement, around in inside if isinstance(statement, Jump)]
        guards = [Guard(end, site, is_for) for end in ends] + [
            Guard(test, self._site(outer))
            for around in jumps
            for outer in around
            if isinstance(outer, If)
            for test in outer.expressions
        ]
        bottom = self._after_all(loop.body, top, (*site.guards, *guards))
        return _either(before, top if jumps else bottom)


def _either(first: Reaching, *others: Reaching) -> Reaching:
    merged = dict(first)
    for other in others:
        for name, sites in other.items():
            merged[name] = merged.get(name, frozenset()) | sites
    return merged
