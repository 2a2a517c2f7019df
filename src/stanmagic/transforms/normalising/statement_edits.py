"""What the rules share: which statements to work on, and how to put others in their place."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from stanmagic.analysis import flow
from stanmagic.analysis.densities import DistributionCall, is_density, tilde_as_call
from stanmagic.analysis.factors import (
    Factor,
    Factors,
    Likelihood,
    Opaque,
    RowLikelihood,
    SlicedLikelihood,
)
from stanmagic.analysis.graph import Graph
from stanmagic.lang import BlockName, Expression, Statement, walk
from stanmagic.lang.edits import Edits, extent
from stanmagic.lang.expressions import Name
from stanmagic.lang.printing import local_type
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import BLOCK_NAMES, AddToTarget, Assign, Declare, Tilde
from stanmagic.lang.tokens import Token
from stanmagic.transforms.stan_writer import StanWriter, write_statements


class WrittenDensity(NamedTuple):
    """A statement that is one density and nothing else."""

    statement: Statement
    call: Expression
    lower: Expression | None = None
    upper: Expression | None = None

    @property
    def subject(self) -> Expression:
        return self.call.parts[0]


def written_density(graph: Graph, statement: Statement) -> WrittenDensity | None:
    if isinstance(statement, Tilde):
        return WrittenDensity(statement, tilde_as_call(graph, statement), *statement.bounds)
    is_one = isinstance(statement, AddToTarget) and is_density(statement.expressions[0])
    return WrittenDensity(statement, statement.expressions[0]) if is_one else None


def in_the_way(factors: Factors) -> list[Statement]:
    """Return the model block's statements that are not understood, or that give no replicates."""
    wanted = {
        id(statement)
        for factor in factors.every
        if isinstance(factor, Opaque | RowLikelihood) or _lacks_a_draw(factors.graph, factor)
        for statement in walk([factor.statement])
    }
    return [s for s in walk(factors.graph.statements("model")) if id(s) in wanted and not s.body]


def densities_in_the_way(factors: Factors) -> Iterator[WrittenDensity]:
    return filter(None, (written_density(factors.graph, s) for s in in_the_way(factors)))


def _lacks_a_draw(graph: Graph, factor: Factor) -> bool:
    stated: DistributionCall | None = (
        factor.distribution if isinstance(factor, Likelihood) else None
    )
    if stated is None or not stated.is_user_defined or stated.users_function(graph, "rng"):
        return False
    return not stated.is_discrete or isinstance(factor, SlicedLikelihood)


class StatementEdits(Edits):
    """Edits of whole statements. The rest of the program keeps its comments and layout."""

    def __init__(self, graph: Graph) -> None:
        super().__init__(graph.program.tokens)
        self.graph = graph

    def writer(self, statement: Statement) -> StanWriter:
        """Return a writer whose errors will point at this statement."""
        out = StanWriter(self.graph)
        out.location = statement.location
        return out

    def put(self, statement: Statement, lines: StanWriter, more: Sequence[Token] = ()) -> None:
        """Replace a statement by these lines, followed by `more` tokens."""
        span, indent = extent(self.tokens, statement), self._indent(statement)
        inside = [*lines.laid_out(f"{indent}  "), *more]
        self.replace_span(span, "{")
        self.extend(span.start, [*inside, *self.new_tokens(f"\n{indent}}}", span.start)])

    def put_before(self, statement: Statement, lines: StanWriter) -> None:
        """Put lines before a statement. Unless it declares, the two then share a pair of braces."""
        span, indent = extent(self.tokens, statement), self._indent(statement)
        self.space_inside(span.start)
        self.prepend(span.start, lines.laid_out(indent))
        if not isinstance(statement, Declare):
            self.wrap(span, "{ ", " }")

    def add_to(self, name: BlockName, lines: StanWriter, at_start: bool = False) -> None:
        """Put lines at the end or the start of a block, which is made if the program has none."""
        blocks = {block.name: block for block in self.graph.program.blocks}
        tokens = lines.laid_out("  ")
        if name in blocks:
            inside = blocks[name].inside
            self.extend(inside.start - 1 if at_start else inside.stop - 1, tokens)
        elif tokens:
            earlier = [blocks[n] for n in BLOCK_NAMES[: BLOCK_NAMES.index(name)] if n in blocks]
            at = earlier[-1].span.stop - 1 if earlier else 0
            block = [*self.new_tokens(f"\n{name} {{", at), *tokens, *self.new_tokens("\n}", at)]
            (self.extend if earlier else self.prepend)(at, block)

    def rename(self, statements: Sequence[Statement], names: Mapping[str, str]) -> None:
        """Give variables other names, wherever these statements use them."""
        for statement in walk(statements):
            for node in (node for root in statement.all_expressions() for node in root.walk()):
                if isinstance(node, Name) and node.value in names:
                    self.replace(node.span.head, names[node.value])

    def _indent(self, statement: Statement) -> str:
        return self.separator(statement.span.start).removeprefix("\n")


def write_making(
    out: StanWriter,
    statements: Sequence[Statement],
    made: Collection[str],
    names: Mapping[str, str],
) -> None:
    """Write just what gives the variables `made` their values. Those in `names` are renamed.

    The caller declares the renamed ones.
    """

    def is_needed(statement: Statement) -> bool:
        is_declared = isinstance(statement, Declare) and statement.value in made
        is_set = isinstance(statement, Assign) and bool(flow.containers(statement.left) & {*made})
        return is_declared or is_set or any(map(is_needed, statement.body))

    def swap(node: Expression) -> Expression | None:
        return Name(names[node.value]) if isinstance(node, Name) and node.value in names else None

    def write_own(statement: Statement) -> bool:
        if not isinstance(statement, Declare) or statement.value not in names:
            return not is_needed(statement)
        for value in statement.expressions:
            assigned = Assign(statement.location, "=", (Name(statement.value), value))
            write_statements(out, [assigned], lambda _: False, swap)
        return True

    write_statements(out, statements, write_own, swap)


def copy_into_model(edits: StatementEdits, name: str) -> None:
    """Let the model block compute a transformed parameter again, where its steps can be changed."""
    graph, model = edits.graph, edits.graph.statements("model")
    steps, out = graph.steps("transformed parameters"), edits.writer(model[0])
    first = min(step.statement.span.start for step in graph.assignments_to(name))
    # One that is still changing when `name` is first set may have had other values then.
    changing = {step.target for step in steps if step.statement.span.start >= first}
    changing |= {step.target for step in steps if graph.symbols[step.target].is_local}
    made = flow.closure(
        [name], lambda new: (n for s in steps if s.target in new for n in s.reads() & changing)
    )
    saved = [d for d in graph.program.declared("transformed parameters") if d.name in made]
    names = {declared.name: out.name(f"{as_typed(declared.name)}_again") for declared in saved}
    out.declare(*(f"{local_type(declared.type)} {names[declared.name]};" for declared in saved))
    with out.block():
        write_making(out, graph.statements("transformed parameters"), made, names)
    edits.rename(model, names)
    edits.add_to("model", out, at_start=True)
