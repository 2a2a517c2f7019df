"""Puts the cheaper forms in a build's text, with the copy that they are checked against."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from stanmagic.analysis import flow
from stanmagic.analysis.graph import Graph, graph_of
from stanmagic.lang import BuildText, Program, Statement
from stanmagic.lang import statements as st
from stanmagic.lang.build_text import RewriteMode, build_text
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.edits import Edits, extent
from stanmagic.lang.expressions import names_in
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.spans import Span
from stanmagic.lang.statement_parser import parse
from stanmagic.lang.tokens import Token, scan, tokens_at
from stanmagic.transforms.faster.cheaper_forms import cheaper_form
from stanmagic.transforms.faster.row_algebra import NotRewritable, RowAlgebra
from stanmagic.transforms.faster.row_densities import RowReader
from stanmagic.transforms.faster.row_table import RowTable
from stanmagic.transforms.faster.written_copy import written_copy
from stanmagic.transforms.stan_writer import StanWriter


def with_cheaper_gradient(program: Program, text: BuildText) -> BuildText | None:
    """Return the text of a program's build, rewritten, or None if nothing in it would gain.

    Its numbers are hidden data by now, so editing one of them still needs no build.
    """
    if not _can_be_checked(program) or not _ModelRewrite(graph_of(program)).tables:
        return None
    tokens = [t._replace(location=text.locate(t.location.line)) for t in scan(text.text).tokens]
    tree = parse(tokens)
    built = replace(program, tokens=tokens, blocks=tree.blocks, scopes=tree.scopes)
    rewrite = _ModelRewrite(Graph(built))
    if not tree.understood or not rewrite.tables:
        return None
    return replace(
        build_text(rewrite.tokens()),
        hidden_data=text.hidden_data | {rewrite.switch: RewriteMode.RUN.value},
        number_locations=text.number_locations,
        rewrite_switch=rewrite.switch,
        skip_switch=text.skip_switch,
    )


def _can_be_checked(program: Program) -> bool:
    """Return whether generated quantities can compute just what the model block does."""
    # With a gradient, a solver takes other steps. Its cost would hide any gain, too.
    functions = (built_in(token.text) for token in program.tokens)
    if any(function.result or function.is_variadic for function in functions):
        return False
    statements = list(st.walk(program.statements("model")))
    calls = [c.value for s in statements for root in s.all_expressions() for c in root.calls()]
    reads_target = any(name == "target" or name.endswith("_lp") for name in calls)
    return bool(program.declared("parameters")) and not reads_target


class _ModelRewrite:
    """The cheaper forms of a program's densities, and the edits that put them in its text."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._functions = graph, StanWriter(graph)
        self.switch = graph.unused_name("stanmagic_rewrite")
        algebra = RowAlgebra(graph)
        self._reader = RowReader(algebra)
        self.tables: list[RowTable] = []
        for density in self._reader.densities:
            with suppress(NotRewritable):
                self.tables.append(cheaper_form(algebra, density, self.switch, self._functions))
        self._places = {id(t.density.loop or t.density.statement) for t in self.tables}

    def tokens(self) -> list[Token]:
        """Return the rewritten program."""
        program = self._graph.program
        edits, blocks = Edits(program.tokens), {b.name: b for b in program.scopes.blocks}
        self._remove(edits, blocks["model"].body, self._unneeded())
        by_place: dict[Span, list[Token]] = {}
        for table in self.tables:
            place = extent(program.tokens, table.density.loop or table.density.statement)
            by_place.setdefault(place, []).extend(table.model.tokens())
        for place, code in by_place.items():
            edits.extend(place.stop - 1, code)
            edits.wrap(place, "{", "}")
        copy = written_copy(self._graph, blocks["model"], self.switch, edits)
        prepared = [token for table in self.tables for token in table.prepared.tokens()]
        start = program.tokens[0].location
        # The copy comes first, as its locals may share names with the user's quantities.
        before = {"functions": self._functions.functions().tokens(), "generated quantities": copy}
        after = {"data": tokens_at(f"int {self.switch};", start), "transformed data": prepared}
        tokens: list[Token] = []
        for name in st.BLOCK_NAMES:
            span = blocks[name].inside if name in blocks else Span()
            users = edits.copy(range(span.start, span.stop))
            if inside := [*before.get(name, ()), *users, *after.get(name, ())]:
                tokens += [*tokens_at(f"{name} {{", start), *inside, *tokens_at("}", start)]
        return [*tokens, program.tokens[-1]]

    def _unneeded(self) -> set[int]:
        """Return the ids of the replaced densities, and of assignments that only they needed."""
        replaced = {id(table.density.statement) for table in self.tables}
        statements = [s for s in st.walk(self._graph.statements("model")) if id(s) not in replaced]
        starts = [s.span.start for s in statements if isinstance(s, st.Declare)]
        owners = {
            id(s): s.value if isinstance(s, st.Declare) else min(flow.containers(s.expressions[0]))
            for s in statements
            if id(s) in self._reader.understood and starts.count(s.span.start) < 2  # `real a, b;`
        }
        words = {token.text for table in self.tables for token in table.model.tokens()}
        needed = {name for name in owners.values() if as_typed(name) in words}
        unneeded = replaced | set(owners)
        while True:
            unneeded -= {key for key, name in owners.items() if name in needed}
            remaining = [s for s in statements if not self._is_gone(s, unneeded)]
            read = names_in(root for s in remaining for root in s.all_expressions())
            read |= {s.value for s in remaining if isinstance(s, st.Declare)}
            if read <= needed:
                return unneeded
            needed |= read

    def _remove(self, edits: Edits, statements: Sequence[Statement], unneeded: set[int]) -> None:
        for statement in statements:
            if self._is_gone(statement, unneeded):
                edits.replace_span(extent(edits.tokens, statement), "{}")
            else:
                self._remove(edits, statement.body, unneeded)

    def _is_gone(self, statement: Statement, unneeded: set[int]) -> bool:
        """Return whether a statement is not needed, or holds only such and none of the new code."""
        if not statement.body:
            return id(statement) in unneeded
        return all(self._is_gone(s, unneeded) and id(s) not in self._places for s in statement.body)
