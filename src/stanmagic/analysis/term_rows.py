"""Which rows of the data each statement that adds to the density depends on."""

from functools import lru_cache

from stanmagic.analysis.graph import Graph
from stanmagic.analysis.row_dependence import RowDependence, RowKind, joined
from stanmagic.analysis.rows import RowAnalysis
from stanmagic.lang import Statement
from stanmagic.lang.statements import AddToTarget, Tilde


class TermRows(RowAnalysis):
    """A row analysis that remembers what each `~` and `target +=` depended on."""

    def __init__(self, graph: Graph, size: str) -> None:
        super().__init__(graph, size)
        self._by_statement: dict[int, RowDependence] = {}

    def reads_one_row(self, statement: Statement, loop: Statement) -> bool:
        """Return whether a statement reads no row but the one that the loop is at."""
        dependence = self._by_statement[id(statement)]
        return dependence.kind is RowKind.ROW and dependence.loop == loop.value

    def _run(self, statement: Statement) -> None:
        if isinstance(statement, Tilde | AddToTarget):
            parts = [*map(self._operand, statement.all_expressions()), *self._guards]
            self._by_statement[id(statement)] = joined(parts, statement.expressions[0])
        super()._run(statement)


@lru_cache(maxsize=32)
def term_rows(graph: Graph, size: str) -> TermRows:
    rows = TermRows(graph, size)
    rows.follow("transformed data", "transformed parameters", "model")
    return rows
