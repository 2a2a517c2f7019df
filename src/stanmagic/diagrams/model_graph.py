"""A program's variables as nodes, with an arrow to each from those that it directly depends on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from stanmagic.analysis import flow
from stanmagic.analysis.densities import is_density, is_tail, model_densities
from stanmagic.analysis.graph import Graph
from stanmagic.diagrams.parents import Parents, value_and_indexes
from stanmagic.diagrams.reaching_assignments import Site
from stanmagic.equations.statement_equations import summands, terms_of
from stanmagic.lang import Expression, Statement, walk
from stanmagic.lang import expressions as ex
from stanmagic.lang.statements import (
    BLOCK_NAMES,
    AddToTarget,
    Assign,
    CallStatement,
    Declare,
    Tilde,
)

NodeKind = Literal["parameter", "observed", "data", "computed", "generated", "term"]
_DATA = ("data", "transformed data")


@dataclass(frozen=True)
class Node:
    kind: NodeKind
    statements: Sequence[Statement]  # Its declaration, and what gives it a value or a density.


@dataclass(frozen=True)
class ModelGraph:
    nodes: Mapping[str, Node]
    edges: Sequence[tuple[str, str]]  # From a parent to its child.


@dataclass(frozen=True)
class _DensityTerm:
    """Something that is added to the log density."""

    roots: Sequence[Expression]
    site: Site
    calls: Sequence[Expression] = ()  # The densities and tails that it is made of.


def model_graph(graph: Graph) -> ModelGraph:
    return _GraphBuilder(graph).built()


class _GraphBuilder:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._parents = graph, Parents(graph)
        self._arrows: defaultdict[str, set[str]] = defaultdict(set)  # To a child, from its parents.
        self._statements: defaultdict[str, dict[int, Statement]] = defaultdict(dict)
        steps = graph.steps("transformed parameters", "model")
        # Such as lprior, or a mixture's terms: they are parts of a density, and not its arguments.
        self._log_densities = flow.downstream(
            (step.target for step in steps if any(_densities_and_tails(step.value))), steps
        )
        arguments = (a for density in model_densities(graph) for a in density.arguments)
        self._log_densities -= flow.upstream(ex.names_in(arguments), steps)
        self._in_density = set(map(id, walk(graph.statements("transformed parameters", "model"))))
        self._terms = [term for site in self._parents.sites for term in self._terms_at(site)]
        self._with_density = {
            name for term in self._terms for name in self._subjects(filter(is_density, term.calls))
        }

    def built(self) -> ModelGraph:
        blocks = self._graph.statements(*BLOCK_NAMES[1:])
        declarations = {s.value: s for s in walk(blocks) if isinstance(s, Declare)}
        for name, declaration in declarations.items():
            self._add_variable(name, declaration)
        distributed = {self._add_term(term) for term in self._terms} - {""}
        results = self._graph.declared(
            "parameters", "transformed parameters", "generated quantities"
        )
        shown = flow.closure(
            results | distributed, lambda new: (p for child in new for p in self._arrows[child])
        )
        nodes = {
            name: Node(self._kind(name, name in distributed), list(statements.values()))
            for name, statements in self._statements.items()
            if name in shown
        }
        edges = [(p, child) for child in nodes for p in nodes if p in self._arrows[child]]
        return ModelGraph(nodes, edges)

    def _kind(self, name: str, has_density: bool) -> NodeKind:
        if name not in self._graph.symbols:
            return "term"
        block = self._graph.symbols[name].block
        if block in _DATA:
            return "observed" if has_density else "data"
        if block == "generated quantities":
            return "generated"
        return "parameter" if block == "parameters" else "computed"

    def _add(self, child: str, parents: set[str], statement: Statement) -> None:
        self._arrows[child] |= parents
        self._statements[child][id(statement)] = statement

    def _add_variable(self, name: str, declaration: Declare) -> None:
        bounds = []
        if self._graph.symbols[name].block in ("parameters", "transformed parameters"):
            bounds = list(filter(None, [declaration.type.lower, declaration.type.upper]))
        self._add(name, self._parents.of(bounds, Site(declaration)), declaration)
        for site in self._parents.last_assignments(name):
            *left, value = site.statement.expressions
            parents = self._parents.of(value_and_indexes(site, name), site)
            if not (left and _reads_other_elements(left[0], [value], name)):
                parents.discard(name)
            self._add(name, parents, site.statement)

    def _terms_at(self, site: Site) -> Iterator[_DensityTerm]:
        statement = site.statement
        if isinstance(statement, Tilde):
            (density,) = summands(self._graph, statement)
            yield _DensityTerm(statement.all_expressions(), site, [density])
        elif isinstance(statement, AddToTarget):
            yield from self._split(statement.expressions[0], site)
        elif id(statement) in self._in_density and self._changes_density(statement):
            is_reject = isinstance(statement, CallStatement) and statement.function == "reject"
            yield _DensityTerm(() if is_reject else statement.expressions, site)

    def _changes_density(self, statement: Statement) -> bool:
        if isinstance(statement, Assign) and statement.left == ex.Name("jacobian"):
            return "jacobian" not in self._graph.symbols
        functions = [node.value for root in statement.expressions for node in root.calls()]
        return any(name.endswith(("_lp", "_jacobian")) or name == "reject" for name in functions)

    def _split(
        self, whole: Expression, site: Site, may_unfold: bool = True
    ) -> Iterator[_DensityTerm]:
        for term in terms_of(self._graph, whole):
            total = term.parts[0] if isinstance(term, ex.Call) and term.value == "sum" else term
            if may_unfold and (parts := self._summed_in(total, site)):
                for part in parts:
                    yield from self._split(part.statement.expressions[-1], part, False)
                continue
            sources = flow.closure([(term, site)], self._log_densities_read)
            calls = [node for root, _ in sources for node in _densities_and_tails(root)]
            yield _DensityTerm([term], site, calls)

    def _summed_in(self, total: Expression, site: Site) -> list[Site]:
        """Return the assignments of a variable that only collects terms, as lprior does."""
        if not (isinstance(total, ex.Name) and total.value in self._log_densities) or site.guards:
            return []
        parts = self._parents.assignments_read(total.value, site)
        is_added = all(part.statement.value == "+=" for part in parts[1:])
        return parts if is_added or self._parents.is_set_once(total.value) else []

    def _log_densities_read(
        self, reads: set[tuple[Expression, Site]]
    ) -> Iterator[tuple[Expression, Site]]:
        for root, site in reads:
            for name in root.names() & self._log_densities:
                for source in self._parents.assignments_read(name, site):
                    yield source.statement.expressions[-1], source

    def _subjects(self, calls: Iterable[Expression]) -> set[str]:
        values = (self._parents.without_loop_variables(node.parts[0]) for node in calls)
        return {name for value in values for name in flow.containers(value)}

    def _child(self, term: _DensityTerm) -> str:
        """Return the one variable that a term is the density of, or "" if there is none."""
        subjects = self._subjects(term.calls)
        if term.calls and not subjects:  # Such as `if (y[n] == 0) 1 ~ bernoulli(p)`.
            subjects = self._parents.of([], term.site) & self._with_density
        if len(subjects) != 1:
            return ""
        (name,) = subjects
        symbol = self._graph.symbols[name]
        is_given = symbol.block in (*_DATA, "parameters") and symbol.type is not None
        is_censored = any(map(is_tail, term.roots[:1])) and symbol.block in _DATA
        return name if is_given and (name in self._with_density or is_censored) else ""

    def _add_term(self, term: _DensityTerm) -> str:
        """Add a term's arrows, and return the node that they lead to."""
        statement, child = term.site.statement, self._child(term)
        parents = self._parents.of(term.roots, term.site, self._log_densities)
        if not any(_reads_other_elements(c.parts[0], c.parts[1:], child) for c in term.calls):
            parents.discard(child)
        if not (child or parents):
            return ""
        child = child or f"line {statement.location.line}"
        self._add(child, parents, statement)
        return child


def _densities_and_tails(root: Expression) -> Iterator[Expression]:
    return (node for node in root.calls() if is_density(node) or is_tail(node))


def _reads_other_elements(own: Expression, roots: Sequence[Expression], name: str) -> bool:
    """Return whether `y[t]` depends on such as `y[t - 1]`."""
    if not isinstance(own, ex.Index):
        return False

    def outside_own(node: Expression) -> Sequence[Expression]:
        return () if node == own else flow.outside_sizes(node)

    return name in ex.names_in(roots, outside_own)
