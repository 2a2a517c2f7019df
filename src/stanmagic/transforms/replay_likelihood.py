"""Replays one likelihood, observation by observation."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from stanmagic.analysis.factors import (
    EnumeratedLikelihood,
    Factors,
    HurdleLikelihood,
    Likelihood,
    MarkovLikelihood,
    MixtureLikelihood,
    Outcome,
    PlainLikelihood,
    RowLikelihood,
    SlicedLikelihood,
    outcome_transforms,
)
from stanmagic.analysis.places import place_of
from stanmagic.lang import Expression, Statement
from stanmagic.lang.expressions import Call, Verbatim
from stanmagic.lang.printing import to_operand, to_stan
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import AddToTarget, Tilde
from stanmagic.transforms import distribution_code
from stanmagic.transforms.distribution_code import DistributionCode, hold, term_text
from stanmagic.transforms.replay_mixtures import COMBINED, MixtureWriter
from stanmagic.transforms.replay_outputs import Layer, Outputs, Quantity, reject_total_mass
from stanmagic.transforms.stan_writer import StanWriter, with_constants, write_statements

MOST_VALUES = 10_000  # Tried for one observation, where probabilities are added up.
# The log density of each value of a hidden Markov model, given the values before it.
HMM_STEPS = (
    "vector {name}(matrix log_omega, matrix Gamma, vector rho) {",
    "  vector[cols(log_omega)] steps;",
    "  vector[rows(rho)] state = rho;",
    "  for (t in 1:cols(log_omega)) {",
    "    vector[rows(rho)] joint = log(state) + log_omega[:, t];",
    "    steps[t] = log_sum_exp(joint);",
    "    state = Gamma' * exp(joint - steps[t]);",
    "  }",
    "  return steps;",
    "}",
)
_DENSITIES = (Quantity.LOG_LIK, Quantity.CHECK)


class ObservationWriter:
    """The writer of each observation's log density, replicate and mean."""

    def __init__(self, out: StanWriter, factors: Factors, outputs: Outputs) -> None:
        self._out, self._graph, self._outputs = out, factors.graph, outputs
        self._outcomes = {outcome.name: outcome for outcome in factors.outcomes}
        self.mixtures = MixtureWriter(out, factors, outputs)
        self.lacking: dict[tuple[str, Quantity], Likelihood] = {}  # As in Replay.lacking.

    def write(self, likelihood: Likelihood) -> None:
        self._likelihood = likelihood
        self._outcome: Outcome = self._outcomes[likelihood.place.variable]
        weight = likelihood.weight
        with self._out.block(f"if ({to_operand(weight)} != 0)" if weight else ""):
            match likelihood:
                case PlainLikelihood():
                    self._plain(likelihood)
                case MixtureLikelihood():
                    self._mixture(likelihood)
                case EnumeratedLikelihood():
                    self._enumerated(likelihood)
                case SlicedLikelihood():
                    self._sliced(likelihood)
                case HurdleLikelihood():
                    self._hurdle(likelihood)
                case MarkovLikelihood():
                    self._markov(likelihood)

    def write_pass(
        self, likelihood: RowLikelihood, write_prior: Callable[[Statement], bool]
    ) -> None:
        """Write a loop that adds up each row's terms. `write_prior` takes the priors in it."""
        out, loop, total = self._out, likelihood.statement, self._out.name("row_lp")

        def write_own(statement: Statement) -> bool:
            is_term = isinstance(statement, Tilde | AddToTarget)
            if is_term and not write_prior(statement):
                out.add(f"{total} += {term_text(out, statement, lambda _: None)};")
            return is_term

        with out.block(f"for ({as_typed(loop.value)} in 1:{to_operand(loop.expressions[1])})"):
            out.declare(f"real {total} = 0;")
            write_statements(out, loop.body, write_own)
            out.location = loop.location
            self._likelihood, self._outcome = likelihood, self._outcomes[likelihood.place.variable]
            self._density([], total, self._value([]))
        self._lack_draw_and_mean()

    # The forms

    def _plain(self, likelihood: PlainLikelihood) -> None:
        out, censoring = self._out, likelihood.censoring
        stated, count = likelihood.distribution, len(likelihood.place.sizes) - likelihood.joint_axes
        code_at = distribution_code.hold_distribution(out, stated, is_for_one=not count)
        shift = hold(out, likelihood.shift, "shift") if likelihood.shift else None
        with out.each(likelihood.place.sizes[:count]) as counters, self._if_due(counters):
            code = code_at(counters)
            value, plus_shift = self._value(counters), f"{shift.at(counters)} + " if shift else ""
            modelled = to_stan(censoring.bound) if censoring and censoring.bound else value
            density = code.log_density(f"{value} - {shift.at(counters)}" if shift else value)
            if censoring and censoring.side == "interval":
                density = to_stan(censoring.value)
            elif censoring:
                density = code.function("lccdf" if censoring.side == "right" else "lcdf", modelled)
            # In a simulation, the density is that of the value just drawn.
            self._draw_and_mean(counters, code, value, plus_shift)
            self._density(counters, density, modelled)

    def _draw_and_mean(
        self, counters: Sequence[str], code: DistributionCode, value: str, plus_shift: str
    ) -> None:
        stated, out = code.distribution, self._out
        draw, mean = code.draw(value), code.mean(value)
        if self._outcome.has_categories:  # Categories have no mean, so give each one's probability.
            mean = f"exp({code.log_density(value)})"
        if stated.needs_adding_up(self._graph) and not self._likelihood.joint_axes:
            self._add_up(
                counters, lambda k, lp: out.add(f"{lp} += {code.log_density(k)};"), code, draw
            )
            return
        with self._writing(Quantity.REPLICATE, bool(draw)) as is_written:
            if is_written and stated.is_truncated:
                exact = code.exact_truncated_draw()
                draw = code.turned_towards(draw, code.lower, code.upper)
                draw = exact or distribution_code.write_redraws(
                    out, draw, [code.lower], [code.upper]
                )
            elif is_written and self._outputs.is_hidden:
                draw = code.unbounded_draw(value)
            if is_written:
                self._store(Quantity.REPLICATE, counters, plus_shift + draw)
        with self._writing(Quantity.MEAN, bool(mean)) as is_written:
            if is_written:
                self._store(Quantity.MEAN, counters, plus_shift + mean)

    def _mixture(self, likelihood: MixtureLikelihood) -> None:
        with self._if_due([]):
            for quantity in (Quantity.REPLICATE, Quantity.MEAN):
                text = "" if likelihood.joint_axes else self.mixtures.reduced(likelihood, quantity)
                with self._writing(quantity, bool(text)) as is_written:
                    if is_written:
                        self._store(quantity, [], text)
            self._density([], to_stan(with_constants(likelihood.value)), self._value([]))
        self._require_total_of_one(f"exp({self.mixtures.log_weight(likelihood)})")

    def _require_total_of_one(self, total: str) -> None:
        out = self._out
        if self._outputs.is_hidden:
            with out.block(self._outputs.when(Quantity.LAST_VALUE)):
                mass = out.name("mass")
                out.declare(f"real {mass} = {total};")
                out.add(f"if (!(abs({mass} - 1) < 1e-6)) {reject_total_mass(mass)}")

    def _hurdle(self, likelihood: HurdleLikelihood) -> None:
        out, points, value = self._out, likelihood.points, self._value([])
        code = distribution_code.hold_distribution(out, likelihood.otherwise, is_for_one=True)([])
        logs = [*(point.log_chance for point in points), likelihood.log_chance]
        name, values = out.name("log_chances"), [to_operand(point.value) for point in points]
        listed = ", ".join(to_stan(with_constants(node)) for node in logs)
        out.declare(f"vector[{len(logs)}] {name} = [{listed}]';")
        draw = code.exact_truncated_draw() if code.distribution.is_truncated else code.draw()
        with self._if_due([]):
            for quantity, other in ((Quantity.REPLICATE, draw), (Quantity.MEAN, code.mean())):
                parts, chances = f"[{', '.join([*values, other])}]", f"softmax({name})"
                with self._writing(quantity, bool(other)) as is_written:
                    if is_written:
                        text = COMBINED[quantity].format(values=parts, chances=chances)
                        self._store(quantity, [], text)
            exact = [f"{value} == {point} ? {name}[{at}] : " for at, point in enumerate(values, 1)]
            density = (
                f"{to_operand(likelihood.is_past_hurdle)} ? {name}[{len(logs)}] + "
                f"{code.log_density(value)} : {''.join(exact[:-1])}{name}[{len(points)}]"
            )
            self._density([], density, value)
        self._require_total_of_one(f"sum(exp({name}))")

    def _markov(self, likelihood: MarkovLikelihood) -> None:
        out, forward, size = self._out, likelihood.forward, likelihood.place.sizes[0]
        if isinstance(forward, Call):
            function, steps = out.function("hmm_steps", HMM_STEPS), out.name("steps")
            arguments = ", ".join(map(to_stan, forward.parts))
            out.declare(f"vector[{to_stan(size)}] {steps} = {function}({arguments});")
        with out.each([size]) as (n,):
            so_far = f"log_sum_exp({to_stan(forward)}"
            density = f"{so_far}[{n}]) - ({n} > 1 ? {so_far}[{n} - 1]) : 0)"
            density = f"{steps}[{n}]" if isinstance(forward, Call) else density
            self._density([n], density, self._value([n]))
        self._lack_draw_and_mean()

    def _lack_draw_and_mean(self) -> None:
        for quantity in (Quantity.REPLICATE, Quantity.MEAN):
            self.lacking.setdefault((self._outcome.name, quantity), self._likelihood)

    def _enumerated(self, likelihood: EnumeratedLikelihood) -> None:
        out = self._out

        def add_terms(value: str, total: str) -> None:
            def swap(node: Expression) -> Expression | None:
                place = place_of(self._graph, node)
                return Verbatim(value) if place and place.key == likelihood.place.key else None

            def write_own(statement: Statement) -> bool:
                if isinstance(statement, Tilde | AddToTarget):
                    out.add(f"{total} += {term_text(out, statement, swap)};")
                return isinstance(statement, Tilde | AddToTarget)

            write_statements(out, [likelihood.statement], write_own, swap)
            out.location = likelihood.statement.location

        with self._if_due([]):
            self._add_up([], add_terms)
            if self._outputs.wants(self._outcome, Quantity.LOG_LIK):
                with out.block(self._outputs.when(*_DENSITIES)):
                    total = out.name("own_lp")
                    out.declare(f"real {total} = 0;")
                    add_terms(likelihood.place.element(), total)
                    self._density([], total, likelihood.place.element())

    def _sliced(self, likelihood: SlicedLikelihood) -> None:
        out, is_summed = self._out, likelihood.is_reduce_sum
        whole = hold(out, likelihood.subject, "outcome_values", None).name
        variables = [
            argument.name
            for argument in distribution_code.hold_arguments(
                out, likelihood.distribution, is_for_one=False
            )
        ]
        size = likelihood.place.sizes[0]
        with out.each([size]) as (n,):
            arguments = [n, n, *variables]
            if not is_summed:
                pairs = zip(variables, likelihood.distribution.arguments, strict=True)
                arguments = [self._part(name, node, size, n) for name, node in pairs]
            density = DistributionCode(out, likelihood.distribution, arguments).log_density(
                f"{whole}[{n}:{n}]"
            )
            self._density([n], density, self._value([n]))
        draw = (
            ""
            if is_summed or likelihood.joint_axes
            else DistributionCode(out, likelihood.distribution, variables).draw()
        )
        with self._writing(Quantity.REPLICATE, bool(draw)) as is_written:
            if is_written:
                values = out.name("values")
                out.declare(f"array[{to_stan(size)}] real {values} = to_array_1d({draw});")
                with out.each([size]) as (n,):
                    self._store(Quantity.REPLICATE, [n], f"{values}[{n}]")
        self.lacking.setdefault((self._outcome.name, Quantity.MEAN), likelihood)

    def _part(self, name: str, node: Expression, size: Expression, n: str) -> str:
        """Return one observation's part of an argument that is as long as the outcome."""
        node_type = self._graph.type_of(node)
        if node_type is None or not node_type.rank:
            return name
        length = (
            f"{'rows' if node_type.base == 'matrix' and not node_type.depth else 'size'}({name})"
        )
        return f"{length} == {to_operand(size)} ? {name}[{n}:{n}] : {name}"

    def _add_up(
        self,
        counters: Sequence[str],
        add_terms: Callable[[str, str], None],
        code: DistributionCode | None = None,
        own_draw: str = "",
    ) -> None:
        """Write a draw or the mean of an integer, from the probability of each value in turn."""
        out, outputs, outcome = self._out, self._outputs, self._outcome
        has_own_draw = bool(own_draw and code and not code.distribution.is_truncated)
        if has_own_draw:
            with self._writing(Quantity.REPLICATE, True) as is_written:
                if is_written:
                    self._store(Quantity.REPLICATE, counters, own_draw)
        wanted = [Quantity.MEAN] if has_own_draw else [Quantity.REPLICATE, Quantity.MEAN]
        wanted = [quantity for quantity in wanted if outputs.wants(outcome, quantity)]
        wanted += [Quantity.LAST_VALUE] if outputs.is_hidden else []
        first, last = self._range(code)
        k, lp, mass, mean, goal = map(out.name, ("k", "k_lp", "mass", "k_mean", "goal"))
        for group in [wanted] if outputs.is_hidden else [[quantity] for quantity in wanted]:
            goals = dict.fromkeys(Quantity, "1 - 1e-7") | {
                Quantity.REPLICATE: "uniform_rng(0, 1 - 1e-7)"
            }
            either = (
                f"{outputs.switch} == {group[0].value} ? {goals[group[0]]} : {goals[group[-1]]}"
            )
            with out.block(outputs.when(*group) or ""):
                out.declare(
                    f"real {goal} = {either if group[1:] else goals[group[0]]};",
                    f"real {mass} = 0;",
                    f"real {mean} = 0;",
                    f"int {k} = {first} - 1;  // one under the lowest value",
                )
                with out.block(f"while ({mass} <= {goal} && {k} < {last})"):
                    out.declare(f"real {lp} = 0;")
                    out.add(f"{k} += 1;")
                    add_terms(k, lp)
                    out.add(f"{mass} += exp({lp});", f"{mean} += {k} * exp({lp});")
                is_wrong = f"!({mass} > {goal} && {mass} < 1 + 1e-6)"
                out.add(f"if ({is_wrong}) {reject_total_mass(mass)}")
                for quantity in group:
                    with out.block(outputs.when(quantity)):
                        self._store(quantity, counters, mean if quantity is Quantity.MEAN else k)

    def _range(self, code: DistributionCode | None) -> tuple[str, str]:
        """Return the first and last values to try."""
        declared = self._graph.symbols[self._outcome.name].type
        assert declared
        low, high = (
            to_operand(variable) if variable and self._graph.is_scalar(variable) else None
            for variable in (declared.lower, declared.upper)
        )
        # A built-in distribution's support is surer than the data's declared bounds.
        if code and not code.distribution.is_user_defined:
            low, high = "0", None
        first = (code and code.lower) or low or self._outputs.lowest
        return first, (code and code.upper) or high or f"{first} + {MOST_VALUES}".removeprefix(
            "0 + "
        )

    # What all forms write

    def _if_due(self, counters: Sequence[str]) -> AbstractContextManager[None]:
        likelihood = self._likelihood
        indexes = likelihood.place.at(*counters, *["1"] * likelihood.joint_axes)
        return self._out.block(self._outputs.if_due(self._outcome, indexes))

    def _value(self, counters: Sequence[str]) -> str:
        likelihood = self._likelihood
        if not likelihood.joint_axes or isinstance(likelihood, SlicedLikelihood):
            element = likelihood.place.element(*counters, *["1"] * likelihood.joint_axes)
            declared = self._graph.symbols[likelihood.place.variable].type
            return outcome_transforms.applied(
                likelihood.steps, element, bool(declared and declared.scalar == "int")
            )
        if not isinstance(likelihood, PlainLikelihood):
            return ""
        return to_operand(likelihood.subject) + (f"[{counters[0]}]" if counters else "")

    def _density(self, counters: Sequence[str], density: str, modelled: str) -> None:
        """Write an observation's log density, and what the density check needs to know about it."""
        likelihood, out, outputs, outcome = (
            self._likelihood,
            self._out,
            self._outputs,
            self._outcome,
        )
        if outputs.wants(outcome, Quantity.LOG_LIK):
            first = likelihood.place.at(*counters, *["1"] * likelihood.joint_axes)
            weighted = (
                f"{to_operand(likelihood.weight)} * ({density})" if likelihood.weight else density
            )
            with out.block(outputs.when(*_DENSITIES)):
                out.add(f"{outputs.slot(outcome, Quantity.LOG_LIK, first)} = {weighted};")
        if not outputs.is_hidden:
            return
        number = outcome.likelihoods.index(likelihood) + 1
        with out.block(outputs.when(Quantity.CHECK)), self._each_element(counters) as inner:
            indexes = likelihood.place.at(*counters, *inner)
            use, value_slot, weight = (
                outputs.slot(outcome, Quantity.CHECK, indexes, at) for at in Layer
            )
            out.add(f"{use} = is_nan({use}) ? {number} : -{number};")
            value = likelihood.place.element(*counters, *inner) if inner else modelled
            out.add(f"{value_slot} = {value};")
            if likelihood.weight:
                out.add(f"{weight} = {to_stan(likelihood.weight)};")

    @contextmanager
    def _each_element(self, counters: Sequence[str]) -> Iterator[list[str]]:
        """Loop over the elements of an observation that has several, and yield the counters."""
        out, sizes = self._out, self._likelihood.place.sizes[len(counters) :]
        with out.each(sizes, first=len(counters)) as inner:
            yield inner

    @contextmanager
    def _writing(self, quantity: Quantity, is_possible: bool) -> Iterator[bool]:
        """Open the block for a quantity and yield whether to write it.

        Note one that is impossible.
        """
        if not is_possible:
            self.lacking.setdefault((self._outcome.name, quantity), self._likelihood)
        is_written = is_possible and self._outputs.wants(self._outcome, quantity)
        with self._out.block(self._outputs.when(quantity) if is_written else None):
            yield is_written

    def _store(self, quantity: Quantity, counters: Sequence[str], text: str) -> None:
        likelihood, out = self._likelihood, self._out
        sizes = likelihood.place.sizes[len(counters) :]
        if sizes:
            values, listed = (
                out.name(f"{quantity.name.lower()}_values"),
                ", ".join(map(to_stan, sizes)),
            )
            if len(sizes) == 1:
                out.declare(f"array[{listed}] real {values} = to_array_1d({text});")
            else:
                out.declare(f"matrix[{listed}] {values} = to_matrix({text});")
        with self._each_element(counters) as inner:
            value = f"{values}[{', '.join(inner)}]" if inner else text
            self._outputs.store(
                self._outcome, quantity, likelihood.place.at(*counters, *inner), value
            )
