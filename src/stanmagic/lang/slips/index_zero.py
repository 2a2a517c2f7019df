"""Refuses an index of 0 that is sure to be reached. stanc accepts it, but no chain can run."""

from collections.abc import Iterator, Sequence

from stanmagic.errors import CompileError
from stanmagic.lang import expressions as ex
from stanmagic.lang import statements as st
from stanmagic.lang.program import Program

_FROM_ONE = "Stan counts from 1, so {} has no element 0."


def refuse_index_zero(program: Program) -> None:
    for block in program.scopes.blocks:
        if block.name != "functions":
            _refuse_in(block.body, {}, program)


def _refuse_in(
    statements: Sequence[st.Statement], from_zero: dict[str, st.For], program: Program
) -> None:
    """Go through the statements that always run. `from_zero` has the loops that start at 0."""
    for statement in statements:
        for container, index in _indexes(statement):
            is_counter = isinstance(index, ex.Name) and index.value in from_zero
            if not (is_counter or index == ex.ZERO) or not index.location:
                continue
            reason, location = _FROM_ONE.format(container.text), index.location
            if is_counter:
                location = from_zero[index.value].location
                reason += f" A loop over N values is written for ({index.text} in 1:N)."
            raise CompileError.at(location, reason, program.excerpt(location))
        if isinstance(statement, st.For):
            starts_at_zero = statement.container is None and statement.expressions[0] == ex.ZERO
            more = {statement.value: statement} if starts_at_zero else {}
            # A range that changes from pass to pass may be empty while a counter is 0.
            read = map(program.scopes.symbols.get, ex.names_in(statement.expressions))
            carried = {} if any(symbol and symbol.is_local for symbol in read) else from_zero
            _refuse_in(statement.body, carried | more, program)
        elif isinstance(statement, st.Block):
            _refuse_in(statement.body, from_zero, program)
        if any(isinstance(inner, st.Jump) for inner in st.walk([statement])):
            return


def _indexes(statement: st.Statement) -> Iterator[tuple[ex.Expression, ex.Expression]]:
    """Yield each container and index that the statement is sure to evaluate."""
    roots = statement.expressions[:1] if isinstance(statement, st.If) else statement.expressions
    for root in roots:
        for node in root.walk(_always_evaluated):
            if isinstance(node, ex.Index):
                yield from ((node.parts[0], index) for index in node.parts[1:])


def _always_evaluated(node: ex.Expression) -> Sequence[ex.Expression]:
    is_lazy = isinstance(node, ex.Conditional) or node.value in ("&&", "||")
    return node.parts[:1] if is_lazy else node.parts
