"""Which rows of the data each statement that adds to the density depends on."""

from collections.abc import Collection
from functools import lru_cache

from stanmagic.analysis.densities import is_density
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.row_dependence import RowDependence, RowKind, joined
from stanmagic.analysis.rows import RowAnalysis
from stanmagic.lang import Expression, Statement
from stanmagic.lang.expressions import Index, Omitted, Range, indexed
from stanmagic.lang.statements import AddToTarget, Tilde

_ALL = Range(parts=(Omitted(), Omitted()))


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


class _SegmentRows(RowAnalysis):
    """A row analysis in which the rows that one group picks out are taken as all the rows."""

    def __init__(self, graph: Graph, size: str, counts: str, picks: Collection[int]) -> None:
        super().__init__(graph, size)
        self._picks, self.is_each_apart = picks, True
        # A term may not use the number of rows in its group, or a place among them.
        self._by_name[counts] = RowDependence(RowKind.MIXED)

    def _of(self, root: Expression) -> RowDependence:
        def whole(node: Expression) -> Expression | None:
            if id(node) not in self._picks:
                return None
            rest = node.parts[2:] if isinstance(node, Index) else ()
            return indexed(node.parts[0], _ALL, *rest) if rest else node.parts[0]

        return super()._of(root.substitute(whole))

    def _run(self, statement: Statement) -> None:
        if isinstance(statement, Tilde | AddToTarget):
            roots = statement.all_expressions()
            nodes = [n for root in roots for n in (root.parts if is_density(root) else [root])]
            kinds = {self._operand(node).kind for node in nodes}
            self.is_each_apart &= kinds <= {RowKind.FIXED, RowKind.ROW, RowKind.ROWS}
        super()._run(statement)


@lru_cache(maxsize=32)
def are_rows_apart(graph: Graph, size: str, counts: str) -> bool:
    """Return whether a program of ragged groups gives each row a density that reads it alone.

    Every variable must be picked in the same way, as by `segment(y, start, n[j])`.
    """
    picks = term_rows(graph, size).order_dependent
    ways = {node.parts[1:] if node.value == "segment" else node.parts[1:2] for node in picks}
    if len(ways) > 1 or not all(isinstance(n, Index) or n.value == "segment" for n in picks):
        return False
    rows = _SegmentRows(graph, size, counts, set(map(id, picks)))
    rows.follow("transformed data", "transformed parameters", "model")
    has_summaries = rows.training_tokens or rows.summaries_after
    return rows.is_each_apart and not rows.order_dependent and not has_summaries
