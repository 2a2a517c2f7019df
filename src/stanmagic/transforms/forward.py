"""Stan that draws parameters from their priors, each after those that it depends on."""

from collections.abc import Collection, Sequence
from graphlib import TopologicalSorter

from stanmagic.analysis import flow, priors
from stanmagic.analysis.densities import DistributionCall, is_for_one
from stanmagic.analysis.factors import Factors, Prior
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.analysis.places import Place, place_of
from stanmagic.lang import Declaration, Expression, Statement, walk
from stanmagic.lang.distributions import DISTRIBUTIONS
from stanmagic.lang.expressions import number
from stanmagic.lang.printing import local_type, subscript, to_operand, to_stan
from stanmagic.lang.statements import Assign, CallStatement, Declare, Jump
from stanmagic.lang.type_inference import AXES
from stanmagic.transforms import distribution_code
from stanmagic.transforms.stan_writer import StanWriter, write_statements

NO_PRIOR = "There is no prior on "
_MOST_ATTEMPTS = 1000
# The types that some distribution's draws have. Any other's would be cut by the constraint.
_CONSTRAINED = {row.constraint for row in DISTRIBUTIONS.values()} - {""}
_FREE = ("real", "vector", "row_vector", "matrix", "ordered", "positive_ordered")
_FLAT = {"simplex": "dirichlet_rng(rep_vector(1, {}))", "corr_matrix": "lkj_corr_rng({}, 1)"}


class ForwardWriter:
    """The writer of draws from the priors.

    Where it cannot go on it raises NotUnderstood, with `out.location` at the cause.
    """

    # The header of a loop that repeats a parameter's priors, for one that depends on its own past.
    repeat: str | None = None

    def __init__(
        self, out: StanWriter, factors: Factors, only: Collection[str] | None = None
    ) -> None:
        """Gather each parameter's priors. With `only`, the other parameters are taken as known."""
        self.out, self._graph, self._dependence = out, factors.graph, Dependence(factors.graph)
        parameters = self._graph.program.declared("parameters")
        self._declared = {
            variable.name: variable
            for variable in parameters
            if only is None or variable.name in only
        }
        self._statements = self._graph.statements("transformed parameters", "model")
        self._priors: dict[str, list[tuple[Prior, Place]]] = {name: [] for name in self._declared}
        reached = flow.downstream(
            self._declared, self._graph.steps("transformed parameters", "model")
        )
        for prior in factors.priors:
            if only is not None and not (prior.subject or prior.value).names() & reached:
                continue
            out.location = prior.statement.location
            place = place_of(self._graph, prior.subject) if prior.subject else None
            is_guarded = any(map(self._dependence.is_unknown, flow.guards(prior.around)))
            if place is None or place.variable not in self._declared or is_guarded:
                raise NotUnderstood
            self._priors[place.variable].append((prior, place))
        for statement in walk(self._graph.statements("model")):
            out.location = statement.location
            called = statement.function if isinstance(statement, CallStatement) else "print"
            if isinstance(statement, Jump) or called != "print":
                raise NotUnderstood

    def lines(self) -> StanWriter:
        out = self.out
        needed = {name: self._needed_for(name) for name in self._declared}
        before = {
            name: sorted(names & self._declared.keys() - {name}) for name, names in needed.items()
        }
        order = list(TopologicalSorter(before).static_order())
        for variable in self._declared.values():
            out.location = variable.location
            out.declare(f"{local_type(variable.type)} {variable.name};")
        attempts, is_inside = out.name("attempts"), out.name("is_inside")
        with out.block():
            out.declare(f"int {attempts} = 0;", f"int {is_inside} = 0;")
            # A declared bound has no normalising term, so a draw outside it undoes the whole draw.
            with out.block(f"while (!{is_inside})"):
                out.add(
                    f'if ({attempts} == {_MOST_ATTEMPTS}) reject("The bounds leave too little.");'
                )
                out.add(f"{attempts} += 1;", f"{is_inside} = 1;")
                for name in order:
                    self._write_parameter(self._declared[name], needed[name])
                    out.add(f"if (!{is_inside}) continue;")
        return out

    def _needed_for(self, name: str) -> set[str]:
        """Return the variables that a parameter's bounds and priors read, directly or not."""
        its_priors = [prior for prior, _ in self._priors[name]]
        self.out.location = (
            its_priors[0].statement.location if its_priors else self._declared[name].location
        )
        roots = [node for prior in its_priors for node in priors.read_by(prior)]
        pending = {
            n for node in [*roots, *self._declared[name].type.expressions()] for n in node.names()
        }
        needed: set[str] = set()
        while pending := pending - needed - self._dependence.fixed:
            needed |= pending
            steps = [step for name in pending for step in self._graph.assignments_to(name)]
            read = set().union(*(step.reads() for step in steps))
            if name in read:
                raise NotUnderstood  # That would be computed from it before it is drawn.
            pending = read.union(
                *map(self._dependence.size_names, pending & self._graph.symbols.keys())
            )
        return needed

    def _write_parameter(self, declared: Declaration, needed: set[str]) -> None:
        out, its_priors = self.out, self._priors[declared.name]
        base, whole = declared.type.base, Place(declared.name, declared.type.shape, list)
        bounds = self._bounds(declared)
        if base not in (*_FREE, *_CONSTRAINED) or not all(
            self._graph.is_scalar(b) for b in bounds if b
        ):
            raise NotUnderstood
        out.location = declared.location
        with out.each(whole.sizes) as counters:
            out.add(f"{whole.element(*counters)} = {self._start(declared, counters)};")

        def is_needed(statement: Statement) -> bool:
            is_own = any(statement is prior.statement for prior, _ in its_priors)
            is_declared = isinstance(statement, Declare) and statement.value in needed
            assignments = flow.assignments([statement]) if isinstance(statement, Assign) else []
            is_made = any(step.target in needed for step in assignments)
            return is_own or is_declared or is_made or any(map(is_needed, statement.body))

        def write_own(statement: Statement) -> bool:
            drawn = [(prior, place) for prior, place in its_priors if prior.statement is statement]
            for prior, place in drawn:
                with out.block():
                    self._write_draw(declared, prior, place)
            return bool(drawn) or not is_needed(statement)

        with out.block():
            with out.block(self.repeat):
                write_statements(out, self._statements, write_own)
            out.location = declared.location
            self._write_checks(declared, whole)

    def _start(self, declared: Declaration, counters: Sequence[str]) -> str:
        """Return what an element holds before its prior is reached."""
        return "not_a_number()"

    def _if_due(self, element: str) -> str | None:
        """Return the header of any `if` that the draw of an element goes in."""
        return None

    def _before_drawing(self, declared: Declaration, prior: Prior, place: Place) -> None:
        """Write any check of the elements that a prior is about."""

    def _bounds(self, declared: Declaration) -> tuple[Expression | None, Expression | None]:
        is_positive = declared.type.base == "positive_ordered"
        return number("0") if is_positive else declared.type.lower, declared.type.upper

    def _write_draw(self, declared: Declaration, prior: Prior, place: Place) -> None:
        out, stated, subject = self.out, prior.distribution, prior.subject
        assert stated and subject
        rank, base = 0 if stated.is_user_defined else stated.traits.rank, declared.type.base
        is_suited = stated.traits.constraint == (base if base in _CONSTRAINED else "")
        types = [self._graph.type_of(node) for node in stated.expressions]
        if not is_suited or None in types or (stated.is_user_defined and place.sizes):
            raise NotUnderstood
        count = len(place.sizes) - rank
        reads_itself = any(declared.name in node.names() for node in stated.expressions)
        if count and reads_itself and not self.repeat:
            raise NotUnderstood
        if not count and not is_for_one(self._graph, stated):
            raise NotUnderstood
        code_at = distribution_code.hold_distribution(out, stated, is_for_one=not count)
        self._before_drawing(declared, prior, place)
        with (
            out.each(place.sizes[:count]) as counters,
            out.block(self._if_due(place.element(*counters, *["1"] * rank))),
            out.block(_if_known(code_at(counters)) if count and reads_itself else None),
        ):
            code = code_at(counters)
            draw = code.draw(to_operand(subject) + "".join(f"[{counter}]" for counter in counters))
            redrawn = self._bounds(declared) if self._may_redraw(declared, stated) else (None, None)
            low, high = (to_operand(bound) if bound else None for bound in redrawn)
            lows, highs = [code.lower, low], [code.upper, high]
            if not draw:
                raise NotUnderstood
            if stated.traits.is_periodic:
                draw = self._turned(declared, code, draw)
            if rank:
                container = "vector" if rank == 1 else "matrix"
                sizes = ", ".join(map(to_stan, place.sizes[count:]))
                out.declare(f"{container}[{sizes}] {out.name('drawn')} = {draw};")
                draw = out.name("drawn")
            elif any([*lows, *highs]):
                draw = distribution_code.write_redraws(out, draw, lows, highs)
            with out.each(place.sizes[count:], first=count) as inner:
                element = place.element(*counters, *inner)
                out.add(f'if (!is_nan({element})) reject("It has two priors.");')
                out.add(f"{element} = {draw}{subscript(inner)};")

    def _turned(
        self, declared: Declaration, code: distribution_code.DistributionCode, draw: str
    ) -> str:
        """Return a draw of an angle that covers the declared range, and not just one period."""
        bounds = self._bounds(declared)
        if any(self._dependence.is_unknown(bound) for bound in bounds if bound):
            raise NotUnderstood
        lower, upper = (to_operand(bound) if bound else None for bound in bounds)
        return code.turned_towards(draw, code.lower or lower, code.upper or upper)

    def _may_redraw(self, declared: Declaration, stated: DistributionCall) -> bool:
        """Return whether the bounds cut off the same share, whatever the other parameters are."""
        is_unknown, (lower, upper) = self._dependence.is_unknown, self._bounds(declared)
        if any(is_unknown(bound) for bound in (lower, upper) if bound):
            return False
        centre = (
            None
            if stated.is_user_defined or stated.traits.centre is None
            else stated.arguments[stated.traits.centre]
        )
        is_half = (
            centre is not None and not stated.is_truncated and {lower, upper} == {centre, None}
        )
        return is_half or not any(map(is_unknown, stated.expressions))

    def _write_checks(self, declared: Declaration, whole: Place) -> None:
        """Write draws for what is flat within bounds, and checks for what lies outside them."""
        out, name, base = self.out, declared.name, declared.type.base
        its_priors, is_inside = self._priors[name], out.name("is_inside")
        lower, upper = self._bounds(declared)
        if base in _CONSTRAINED and not its_priors:
            if base not in _FLAT:
                raise NotUnderstood
            with out.each(declared.type.array_sizes) as counters:
                out.add(
                    f"{whole.element(*counters)} = {_FLAT[base].format(to_stan(whole.sizes[-1]))};"
                )
        with out.each(whole.sizes) as counters:
            element = whole.element(*counters)
            label = '[", ' + ', ",", '.join(counters) + ', "]' if counters else ""
            missing = f'reject("{NO_PRIOR}{name}{label}.")'
            if lower and upper and not any(map(self._dependence.is_unknown, (lower, upper))):
                missing = f"{element} = uniform_rng({to_stan(lower)}, {to_stan(upper)})"
            elif priors.is_bounded(declared.type):
                missing = 'reject("It is flat, but not by itself.")'
            out.add(f"if (is_nan({element})) {missing};")
            outside = [
                f"{element} {sign} {to_operand(b)}" for sign, b in (("<", lower), (">", upper)) if b
            ]
            if outside:
                out.add(f"if ({' || '.join(outside)}) {is_inside} = 0;")
        if base.endswith("ordered"):
            self._write_order(declared, whole)

    def _write_order(self, declared: Declaration, whole: Place) -> None:
        out, its_priors = self.out, self._priors[declared.name]
        is_exchangeable = len(its_priors) == 1 and all(
            place.key == whole.key
            and prior.distribution
            and all(self._graph.is_scalar(node) for node in prior.distribution.expressions)
            for prior, place in its_priors
        )
        with out.each(declared.type.array_sizes) as counters:
            vector = whole.element(*counters)
            if is_exchangeable:
                out.add(f"{vector} = sort_asc({vector});")
            else:
                is_unsorted = f"squared_distance({vector}, sort_asc({vector})) > 0"
                out.add(f"if ({is_unsorted}) {out.name('is_inside')} = 0;")


def _if_known(code: distribution_code.DistributionCode) -> str:
    """Return the header of an `if` that waits until all that the arguments read has been drawn."""
    kinds = [parameter.kind for parameter in code.distribution.traits.parameters]
    pairs = zip(code.arguments, kinds, strict=True)
    total = " + ".join(f"sum({text})" if kind in AXES else text for text, kind in pairs)
    return f"if (!is_nan({total}))"
