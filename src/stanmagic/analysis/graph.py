"""A program's variables and statements, with each name meaning one variable."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, count

from stanmagic.analysis import flow
from stanmagic.lang import BlockName, Expression, Program, Statement
from stanmagic.lang.scopes import Symbol, as_typed
from stanmagic.lang.statements import BLOCK_NAMES, FunctionDefinition
from stanmagic.lang.type_inference import INT, REAL, Type, infer


@dataclass(frozen=True, eq=False)
class Graph:
    """What the analyses ask of a program. Top-level variables have the names that were typed."""

    program: Program

    @property
    def symbols(self) -> Mapping[str, Symbol]:
        return self.program.scopes.symbols

    def statements(self, *names: BlockName) -> tuple[Statement, ...]:
        """Return the top-level statements of these blocks."""
        blocks = self.program.scopes.blocks
        return tuple(s for name in names for b in blocks if b.name == name for s in b.body)

    def steps(self, *blocks: BlockName) -> list[flow.Assignment]:
        """Return the assignments in these blocks, however deeply nested."""
        return [step for block in blocks for step in self._steps.get(block, ())]

    def declared(self, *blocks: BlockName) -> set[str]:
        """Return the top-level variables of these blocks. The model block has none."""
        return {name for name, s in self.symbols.items() if s.block in blocks and not s.is_local}

    def assignments_to(self, name: str) -> list[flow.Assignment]:
        """Return the assignments to a variable that the model block can read."""
        return self._steps_by_target.get(name, [])

    def functions(self, name: str) -> Sequence[FunctionDefinition]:
        """Return the user's functions of this name."""
        return self.program.scopes.functions.get(name, ())

    def type_of(self, node: Expression) -> Type | None:
        """Return an expression's type, or None if it is not certain."""
        inferred = infer(self.program.scopes, node)
        return inferred if isinstance(inferred, Type) else None

    def is_scalar(self, node: Expression) -> bool:
        return self.type_of(node) in (INT, REAL)

    def unused_name(self, wanted: str) -> str:
        """Return `wanted`, with a number after it if the program has that name already."""
        stem = wanted.removesuffix("_rng")  # Stan needs that ending to stay at the end.
        names = chain([wanted], (f"{stem}_{n}{wanted[len(stem) :]}" for n in count(2)))
        return next(name for name in names if name not in self._taken_names)

    @cached_property
    def _steps(self) -> dict[BlockName, list[flow.Assignment]]:
        return {block: flow.assignments(self.statements(block)) for block in BLOCK_NAMES}

    @cached_property
    def _steps_by_target(self) -> dict[str, list[flow.Assignment]]:
        by_target = defaultdict(list)
        for step in self.steps("transformed data", "transformed parameters", "model"):
            by_target[step.target].append(step)
        return dict(by_target)

    @cached_property
    def _taken_names(self) -> frozenset[str]:
        # A variable may share its name with one of Stan's functions, though not with a user's.
        return frozenset({*self.program.scopes.functions, *map(as_typed, self.symbols)})


@lru_cache(maxsize=32)
def graph_of(program: Program) -> Graph:
    return Graph(program)
