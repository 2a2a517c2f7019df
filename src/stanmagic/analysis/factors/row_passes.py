"""The rule for a loop over rows: all that one pass adds is that row's log-likelihood.

It holds however the terms are written, if the pass reads no other row and holds no prior that we
cannot pick out. It gives LOO, and no replicates.
"""

from collections.abc import Iterator, Sequence

from stanmagic.analysis import flow
from stanmagic.analysis.densities import is_density
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import Factor, Likelihood, Opaque, Prior, RowLikelihood
from stanmagic.analysis.factors.terms import Term
from stanmagic.analysis.places import Place, place_of
from stanmagic.analysis.term_rows import term_rows
from stanmagic.lang import Expression, Statement, walk
from stanmagic.lang.built_ins import built_in
from stanmagic.lang.expressions import ONE, Call, Index, Name, indexed_variable
from stanmagic.lang.statements import For, Jump, loops_in


def with_row_passes(
    dependence: Dependence, terms: Sequence[Term], factors: Sequence[Factor]
) -> list[Factor]:
    """Return the factors, with one likelihood for each loop over rows that has an opaque term."""
    reader = _PassReader(dependence, terms, factors)
    found: dict[int, RowLikelihood] = {}
    for factor in (factor for factor in factors if isinstance(factor, Opaque)):
        depths = [at for at, outer in enumerate(factor.around) if isinstance(outer, For)]
        tried = (reader.read(factor.around[at], factor.around[:at]) for at in reversed(depths))
        if likelihood := next(filter(None, tried), None):
            found[id(likelihood.statement)] = likelihood

    def is_inside(factor: Factor) -> bool:
        return any(id(outer) in found for outer in factor.around)

    passes = [likelihood for likelihood in found.values() if not is_inside(likelihood)]
    others = [f for f in factors if not is_inside(f) or reader.is_rows_own_prior(f)]
    # Beside another likelihood, a loop with no density of data may be a prior, as a spatial one is.
    count = len(passes) + sum(isinstance(factor, Likelihood) for factor in others)
    if count > 1 and not all(map(reader.names_an_outcome, passes)):
        return list(factors)
    return [*passes, *others]


class _PassReader:
    def __init__(
        self, dependence: Dependence, terms: Sequence[Term], factors: Sequence[Factor]
    ) -> None:
        self._dependence, self._graph = dependence, dependence.graph
        self._terms, self._factors = terms, factors

    def is_rows_own_prior(self, factor: Factor) -> bool:
        """Return whether it is like `z[n] ~ normal(0, 1)`, in a statement of its own."""
        if not isinstance(factor, Prior) or factor.subject is None:
            return False
        counters = {loop.value for loop in loops_in(factor.around)}
        is_alone = sum(term.statement is factor.statement for term in self._terms) == 1
        return is_alone and bool(factor.subject.names() & counters)

    def names_an_outcome(self, likelihood: RowLikelihood) -> bool:
        """Return whether the pass has one of Stan's densities with data in its subject."""
        nodes = self._nodes(self._terms_in(likelihood.statement))
        return any(is_density(n) and self._dependence.data_mixed_into(n.parts[0]) for n in nodes)

    def read(self, loop: Statement, around: tuple[Statement, ...]) -> RowLikelihood | None:
        loops, terms = [*loops_in(around), loop], self._terms_in(loop)
        sizes = [size for outer in loops if (size := self._size(outer))]
        if len(sizes) < len(loops) or any(isinstance(s, Jump) for s in walk(loops[:1])):
            return None
        for outer, size in zip(loops, sizes, strict=True):
            rows = term_rows(self._graph, size.value)
            if not all(rows.reads_one_row(term.statement, outer) for term in terms):
                return None
        nodes = self._nodes(terms)
        densities = [node for node in nodes if is_density(node) and node.parts[0].names()]
        if any(map(self._is_refused_alone, terms)) or self._may_hold_a_prior(nodes, loop):
            return None
        name = self._outcome(nodes, densities, tuple(sizes))
        if name is None or any(self._may_be_a_prior(t, terms, name, sizes) for t in terms):
            return None
        counters, shape = [Name(outer.value) for outer in loops], self._dependence.shape(name)
        declared = self._graph.symbols[name].type
        return RowLikelihood(
            statement=loop,
            around=around,
            place=Place(name, shape[len(loops) :], lambda at: [*counters, *at]),
            inputs=tuple(_apart_from(name, [*(term.value for term in terms)])),
            is_discrete=bool(declared and declared.scalar == "int"),
            joint_axes=len(shape) - len(loops),
            is_by_hand=not all(any(map(is_density, self._nodes([term]))) for term in terms)
            or not densities
            or any(self._is_mixed(node.parts[0]) for node in densities),
        )

    def _terms_in(self, loop: Statement) -> list[Term]:
        priors = {id(f.statement) for f in self._factors if self.is_rows_own_prior(f)}
        return [
            term
            for term in self._terms
            if any(outer is loop for outer in term.around) and id(term.statement) not in priors
        ]

    def _nodes(self, terms: Sequence[Term]) -> list[Expression]:
        roots = [node for term in terms for node in (term.value, *flow.guards(term.around))]
        return list(self._dependence.traced(roots, lambda node: node.parts, with_guards=True))

    def _size(self, loop: Statement) -> Expression | None:
        """Return the size of the data that a loop goes through from start to end, or None."""
        if not isinstance(loop, For) or loop.expressions[:-1] != (ONE,):
            return None
        high = loop.expressions[-1]
        if isinstance(high, Call) and built_in(high.value).counts_rows:
            counted = place_of(self._graph, high.parts[0])
            high = counted.sizes[0] if counted and counted.sizes else high
        return high if isinstance(high, Name) and high.value in self._dependence.sizes else None

    def _is_mixed(self, subject: Expression) -> bool:
        return place_of(self._graph, subject) is None or self._dependence.is_unknown(subject)

    def _is_refused_alone(self, term: Term) -> bool:
        """Return whether it is a plain density of data that was refused, for a better reason."""
        is_opaque = any(
            isinstance(factor, Opaque) and factor.statement is term.statement
            for factor in self._factors
        )
        is_alone = sum(other.statement is term.statement for other in self._terms) == 1
        if not (is_opaque and is_alone and is_density(term.expression)):
            return False
        return not self._is_mixed(term.expression.parts[0])

    def _may_hold_a_prior(self, nodes: Sequence[Expression], loop: Statement) -> bool:
        """Return whether the pass has a density of parameters, or an own one with no prior."""
        dependence = self._dependence
        if any(is_density(n) and dependence.is_about_parameters(n.parts[0]) for n in nodes):
            return True
        own = [n for n in nodes if isinstance(n, Index) and Name(loop.value) in n.parts[1:]]
        priors = [f.subject for f in self._factors if isinstance(f, Prior) and f.subject]
        size = self._size(loop)
        lacking = dependence.parameters_in(own) - dependence.parameters_in(priors)
        return any(size in dependence.shape(name) for name in lacking)

    def _may_be_a_prior(
        self, term: Term, terms: Sequence[Term], outcome: str, sizes: Sequence[Expression]
    ) -> bool:
        """Return whether a term that is the same whatever the row's outcome may be no likelihood.

        It may finish a density that is written by hand, as -log(sigma) does. One of Stan's own
        needs no finishing, and a term about the row's own parameter may be its prior or a Jacobian.
        """
        dependence, nodes = self._dependence, self._nodes([term])
        read = set().union(*map(dependence.sources, dependence.fixed_names(nodes)))
        is_about_data = any(is_density(n) and dependence.data_mixed_into(n.parts[0]) for n in nodes)
        if is_about_data or read & dependence.sources(outcome):
            return False
        if not dependence.is_unknown(term.value):
            return False
        has_whole_density = any(
            is_density(other.expression) and not self._is_mixed(other.expression.parts[0])
            for other in terms
        )
        shapes = map(dependence.shape, dependence.parameters_in([term.value]))
        is_own = any(size in shape for shape in shapes for size in sizes)
        is_shared_out = any(node in sizes for node in term.value.walk())
        return has_whole_density or is_own or is_shared_out

    def _outcome(
        self,
        nodes: Sequence[Expression],
        densities: Sequence[Expression],
        sizes: tuple[Expression, ...],
    ) -> str | None:
        """Return the data that stand for the rows: the subject of a density, if there is one."""
        dependence = self._dependence
        read = dependence.fixed_names(nodes)
        subjects = set().union(*(dependence.data_mixed_into(node.parts[0]) for node in densities))
        candidates = [
            name
            for name in self._graph.symbols
            if name in read and dependence.sources(name)
            if dependence.shape(name)[: len(sizes)] == sizes
        ]
        return min(candidates, key=lambda n: (n not in subjects, n.lower() != "y"), default=None)


def _apart_from(outcome: str, roots: Sequence[Expression]) -> Iterator[Expression]:
    """Yield the variables that the expressions read, other than the outcome."""
    for node in (node for root in roots for node in root.walk()):
        if isinstance(node, Name) and indexed_variable(node) != outcome:
            yield node
