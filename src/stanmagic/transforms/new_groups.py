"""A program that draws the effects of groups that a fit never saw, given each of its draws."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError

from stanmagic.analysis import flow, priors
from stanmagic.analysis.densities import DistributionCall
from stanmagic.analysis.factors import Factors, Prior
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.places import Place
from stanmagic.analysis.rows import RowAnalysis
from stanmagic.errors import StanError
from stanmagic.lang import BlockName, Declaration, Expression, Location, Program
from stanmagic.lang.expressions import Index, Name
from stanmagic.lang.printing import array_of, local_type, subscript, to_stan
from stanmagic.lang.tokens import Token
from stanmagic.transforms.forward import ForwardWriter
from stanmagic.transforms.stan_writer import StanWriter, assembled

_FREE = ("real", "vector", "row_vector", "matrix")


@dataclass(frozen=True)
class NewGroups:
    """A program that takes the fit's parameters, and yields them with new groups filled in."""

    program: Program
    given_as: Mapping[str, str]  # The name under which each that has groups is handed in.
    counts: Mapping[str, str]  # By size: the data that say how many of its groups were fitted.


def new_groups(
    factors: Factors, sizes: Collection[str], advice: str = "", are_states: bool = False
) -> NewGroups:
    """Return the program. Raise with `advice` if it is not known how a group is drawn.

    With `are_states`, the new elements follow the fitted ones in time, and may depend on them.
    """
    what, members = ("the next state", "states") if are_states else ("a new group", "groups")
    graph, out = factors.graph, StanWriter(factors.graph)
    declared = graph.program.declared("parameters")
    grouped = [d for d in declared if any(size.names() & set(sizes) for size in d.type.shape)]
    given_as = {variable.name: out.name(f"fitted_{variable.name}") for variable in grouped}
    counts = {size: out.name(f"fitted_{size}") for size in sizes}
    for size in () if are_states else sizes:
        if place := _counts_on_order(factors, size):
            raise _unknown(
                graph.program, what, f"The groups of {size} are in an order", place, advice
            )
    if flat := [variable for variable in grouped if variable.name in priors.without_prior(graph)]:
        reason = f"{flat[0].name} has no prior"
        raise _unknown(graph.program, what, reason, flat[0].location, "Give it one, and fit again.")
    try:
        tokens = _Extension(out, factors, given_as, counts, are_states).lines().tokens()
    except (NotUnderstood, CycleError):
        reason = f"The {members} are not each given a distribution of their own here"
        raise _unknown(graph.program, what, reason, out.location, advice) from None
    data, parameters = StanWriter(graph), StanWriter(graph)
    data.declare(*(f"int {name};" for name in counts.values()))
    parameters.declare(*(f"{local_type(d.type)} {given_as.get(d.name, d.name)};" for d in declared))
    contents: dict[BlockName, Sequence[Token]] = {
        "functions": out.functions().before_users("functions"),
        "data": data.before_users("data"),
        "parameters": parameters.tokens(),
        "transformed parameters": [],
        "model": [],
        "generated quantities": tokens,
    }
    return NewGroups(assembled(graph.program, contents), given_as, counts)


def _unknown(program: Program, what: str, reason: str, place: Location, advice: str) -> StanError:
    return StanError(
        f"{reason}, so it is not known how {what} is drawn ({place}):\n"
        f"{program.excerpt(place)}\n{advice}".rstrip()
    )


def _counts_on_order(factors: Factors, size: str) -> Location | None:
    """Return where the model relies on the groups' order, as a random walk does, or None.

    Looking a group up by its index in the data does not count.
    """
    graph = factors.graph
    arrays = {n for n in graph.declared("data") if (t := graph.symbols[n].type) and t.shape}
    rows = RowAnalysis(graph, size).follow("transformed data", "transformed parameters", "model")
    for node in rows.order_dependent:
        indexes = node.parts[1:] if isinstance(node, Index) else ()
        read = flow.upstream(set().union(*map(flow.containers, indexes)), graph.steps("model"))
        if not read & arrays:
            return node.location or graph.program.tokens[0].location
    return None


class _Extension(ForwardWriter):
    """The writer of draws for new groups, which leaves the fitted groups' values as they are."""

    def __init__(
        self,
        out: StanWriter,
        factors: Factors,
        given_as: Mapping[str, str],
        counts: Mapping[str, str],
        are_states: bool,
    ) -> None:
        super().__init__(out, factors, given_as)
        self._given_as, self._counts = given_as, counts
        if are_states:
            steps = " + ".join(f"{size} - {count}" for size, count in counts.items())
            self.repeat = f"for ({out.name('step')} in 1:({steps}))"

    def _require_extendable(self, declared: Declaration) -> None:
        shape, outer = declared.type.shape, len(declared.type.array_sizes)
        axes = [at for at, size in enumerate(shape) if size.names() & self._counts.keys()]
        is_free = declared.type.base in _FREE or axes[-1] < outer
        if not is_free or any(not (self.repeat or isinstance(shape[at], Name)) for at in axes):
            raise NotUnderstood

    def _is_fitted(self, declared: Declaration, counters: Sequence[str]) -> str:
        fitted_sizes: dict[Expression, Expression] = {
            Name(size): Name(count) for size, count in self._counts.items()
        }
        return " && ".join(
            f"{n} <= {to_stan(size.substitute(fitted_sizes.get))}"
            for n, size in zip(counters, declared.type.shape, strict=True)
            if size.names() & self._counts.keys()
        )

    def _start(self, declared: Declaration, counters: Sequence[str]) -> str:
        self._require_extendable(declared)
        fitted = f"{self._given_as[declared.name]}[{', '.join(counters)}]"
        return f"{self._is_fitted(declared, counters)} ? {fitted} : not_a_number()"

    def _write_parameter(self, declared: Declaration, needed: set[str]) -> None:
        if not self._priors[declared.name][1:]:
            return super()._write_parameter(declared, needed)
        # A new element is drawn by the first prior that reaches it, so a second must be noticed.
        out, drawn_by = self.out, self.out.name("drawn_by")
        with out.block():
            out.declare(f"{array_of(map(to_stan, declared.type.shape), 'int')} {drawn_by};")
            with out.each(declared.type.shape) as counters:
                is_fitted = self._is_fitted(declared, counters)
                out.add(f"{drawn_by}{subscript(counters)} = {is_fitted} ? -1 : 0;")
            return super()._write_parameter(declared, needed)

    def _before_drawing(self, declared: Declaration, prior: Prior, place: Place) -> None:
        its_priors = [each for each, _ in self._priors[declared.name]]
        if not its_priors[1:]:
            return
        out, number = self.out, its_priors.index(prior) + 1
        reason = f"A new element of {declared.name} has two priors. Give each element just one."
        with out.each(place.sizes) as counters:
            drawn_by = out.name("drawn_by") + subscript(place.at(*counters))
            out.add(f"if ({drawn_by} == 0) {drawn_by} = {number};")
            out.add(f'if ({drawn_by} > 0 && {drawn_by} != {number}) reject("{reason}");')

    def _if_due(self, element: str) -> str | None:
        return f"if (is_nan({element}))"

    def _may_redraw(self, declared: Declaration, stated: DistributionCall) -> bool:
        return True  # The other parameters are given.

    def _write_draw(self, declared: Declaration, prior: Prior, place: Place) -> None:
        assert prior.distribution
        joint = place.sizes[len(place.sizes) - prior.distribution.traits.rank :]
        is_joint = not prior.distribution.is_user_defined and any(
            size.names() & self._counts.keys() for size in joint
        )
        reads_itself = any(declared.name in e.names() for e in prior.distribution.expressions)
        if is_joint or (reads_itself and not self.repeat):
            raise NotUnderstood
        super()._write_draw(declared, prior, place)
