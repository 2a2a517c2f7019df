"""Which variables an expression reads for their values."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from stanmagic.analysis import flow
from stanmagic.analysis.densities import is_density, is_tail
from stanmagic.analysis.graph import Graph
from stanmagic.diagrams.reaching_assignments import ReachingAssignments, Site
from stanmagic.equations.statement_order import BLOCKS, StatementOrder
from stanmagic.lang import expressions as ex
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import Expression
from stanmagic.lang.type_inference import INT

_Read = tuple[str, Site]


class Parents:
    """A variable stands for its last value. What reads an earlier one has that value's parents."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        order = ReachingAssignments(graph.statements("parameters", *BLOCKS))
        self.sites, self._last = order.in_order, order.at_the_end
        self._assignments: defaultdict[str, list[Site]] = defaultdict(list)
        for site in self.sites:
            for name in site.targets:
                self._assignments[name].append(site)
        self._set_once = StatementOrder(graph).set_once
        types = (symbol.type for symbol in graph.symbols.values() if symbol.type)
        self._sizes = {
            name
            for name in ex.names_in(size for kind in types for size in kind.shape)
            if graph.type_of(ex.Name(name)) == INT
        } & graph.declared("data", "transformed data")

    def last_assignments(self, name: str) -> list[Site]:
        """Return those that make up the variable's last value."""
        return [site for site in self._assignments[name] if site in self._last[name]]

    def assignments_read(self, name: str, site: Site) -> list[Site]:
        return [own for own in self._assignments[name] if own in site.reaching.get(name, ())]

    def reads_last_value(self, name: str, site: Site) -> bool:
        is_only_value = name in self._set_once or len(self._assignments[name]) < 2
        return is_only_value or site.reaching.get(name) == self._last[name]

    def is_set_once(self, name: str) -> bool:
        return name in self._set_once

    def of(
        self, roots: Iterable[Expression], site: Site, skipped: Collection[str] = ()
    ) -> set[str]:
        """Return the parents of expressions at a site. Those `skipped` give way to their own."""

        def passes_through(read: _Read) -> bool:
            return read[0] in skipped or not self.reads_last_value(*read)

        def behind(reads: set[_Read]) -> Iterator[_Read]:
            for read in filter(passes_through, reads):
                for source in self.assignments_read(*read):
                    yield from self._reads(value_and_indexes(source, read[0]), source)

        reads = flow.closure(self._reads(roots, site), behind)
        return {name for name, where in reads if not passes_through((name, where))}

    def without_loop_variables(self, root: Expression) -> Expression:
        """Return it with `y[v]` for the `v` of `for (v in y)`."""

        def element(node: Expression, parts: list[Expression]) -> Expression:
            symbol = self._graph.symbols.get(node.value) if isinstance(node, ex.Name) else None
            if symbol and symbol.container:
                return ex.Index(parts=(self.without_loop_variables(symbol.container), ex.ONE))
            return node.with_parts(parts)

        return root.fold(element)

    def _reads(self, roots: Iterable[Expression], site: Site) -> Iterator[_Read]:
        yield from ((name, site) for root in roots for name in self._names(root, False))
        for guard in site.guards:
            yield from ((n, guard.site) for n in self._names(guard.expression, guard.is_loop_end))

    def _names(self, root: Expression, is_a_place: bool) -> Iterator[str]:
        """Yield the variables that it reads. A size that only says where or how many is not one."""
        pending = [(self.without_loop_variables(root), is_a_place)]
        while pending:
            node, is_a_place = pending.pop()
            if isinstance(node, ex.Name):
                symbol = self._graph.symbols.get(node.value)
                if symbol and symbol.type and not (is_a_place and node.value in self._sizes):
                    yield node.value
            elif isinstance(node, ex.Index):
                pending += [(node.parts[0], is_a_place), *((i, True) for i in node.parts[1:])]
            else:
                pending += [
                    (part, is_a_place or self._is_size_of_result(node, part))
                    for part in flow.outside_sizes(node)
                ]

    def _is_size_of_result(self, node: Expression, part: Expression) -> bool:
        """Return whether it is such as the N of `rep_vector(0, N)` or `head(y, N)`."""
        if not isinstance(node, ex.Call) or self._graph.functions(node.value):
            return False
        if node.value.startswith("rep_") and part is node.parts[0]:
            return False
        is_of_values = is_density(node) or is_tail(node) or node.value.endswith("_rng")
        is_of_values |= built_in(node.value).is_elementwise or self._graph.is_scalar(node)
        return not is_of_values and self._graph.type_of(part) == INT


def value_and_indexes(site: Site, name: str) -> list[Expression]:
    """Return what an assignment reads for a variable: its value, and any indexes on its left."""
    *left, value = site.statement.expressions
    if left and isinstance(left[0], ex.TupleLiteral) and isinstance(value, ex.TupleLiteral):
        pairs = [*zip(left[0].parts, value.parts, strict=True)]
        own = [pair for pair in pairs if name in flow.containers(pair[0])]
        return [node for part, given in own for node in (given, *ex.split_indexes(part)[1])]
    return [value, *(index for node in left for index in ex.split_indexes(node)[1])]
