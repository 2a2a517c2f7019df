"""Reads an outcome's log-likelihood, mean or replicate from the model block, as a lazy array."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack

import numpy as np

from stanmagic.analysis import flow
from stanmagic.analysis.densities import distribution_call, is_density, tilde_as_call
from stanmagic.analysis.factors import (
    EnumeratedLikelihood,
    Factors,
    Likelihood,
    MixtureLikelihood,
    Outcome,
    PlainLikelihood,
)
from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.derived.in_numpy import lazy_arrays as lazy
from stanmagic.derived.in_numpy import observations
from stanmagic.derived.in_numpy.array_functions import FUNCTIONS, indexed
from stanmagic.derived.in_numpy.distribution_features import DistributionFeature
from stanmagic.derived.in_numpy.interpreter import Interpreter
from stanmagic.derived.in_numpy.lazy_arrays import Lazy
from stanmagic.derived.replay_runs import Replayer
from stanmagic.lang import Expression, Statement, walk
from stanmagic.lang import expressions as ex
from stanmagic.lang import statements as st
from stanmagic.transforms.replay_outputs import Quantity

_BLOCKS: tuple[st.BlockName, ...] = ("transformed data", "transformed parameters", "model")


def lazy_quantity(
    replayer: Replayer, outcome: Outcome, quantity: Quantity | DistributionFeature
) -> Lazy:
    """Return the quantity in the outcome's shape, with NaN where it has no distribution.

    Raise NotUnderstood, or the error of a failed look-up or call, for anything that is not known.
    """
    factors, fitted, parameters = replayer.factors, replayer.fitted, replayer.parameters
    graph, values = factors.graph, replayer.values_with_likelihood
    sampled = fitted.unaffected(graph, values, parameters) if fitted else set()
    if _may_reject(factors, sampled):
        raise NotUnderstood
    needed = _needed(factors, outcome, sampled)
    variables = {name: lazy.constant(values[name]) for name in needed & graph.declared("data")}
    draws = {name: fitted.draws_of(name) for name in needed & sampled} if fitted else {}
    draws |= {name: parameters[name] for name in needed & parameters.keys()}
    variables |= {name: lazy.stored(np.moveaxis(array, 0, -1)) for name, array in draws.items()}
    for declared in graph.program.declared("parameters"):
        if declared.name in needed - variables.keys():  # It has no elements, and so no draws.
            sizes = [Interpreter(graph, variables).value(size) for size in declared.type.shape]
            variables[declared.name] = lazy.unknown([size.integer() for size in sizes])
    reader = _OutcomeReader(replayer, outcome, quantity, variables, needed - variables.keys())
    return reader.result()


def _may_reject(factors: Factors, sampled: Collection[str]) -> bool:
    """Return whether Stan makes a test of the program's own, which some draw may fail."""
    graph = factors.graph
    calls = [s for s in walk(graph.statements(*_BLOCKS[1:])) if isinstance(s, st.CallStatement)]
    return any(call.function != "print" for call in calls) or any(
        d.type.lower or d.type.upper or d.type.base not in st.PLAIN_TYPES
        for d in graph.program.declared("transformed parameters")
        if d.name not in sampled
    )


def _needed(factors: Factors, outcome: Outcome, sampled: Collection[str]) -> set[str]:
    """Return the variables that the outcome's likelihoods rest on, back to those with draws."""
    graph = factors.graph

    def read_for(names: set[str]) -> set[str]:
        names = names.difference(sampled)
        types = [symbol.type for name in names if (symbol := graph.symbols.get(name))]
        sizes = ex.names_in(size for declared in types if declared for size in declared.shape)
        return sizes.union(*(step.reads() for name in names for step in graph.assignments_to(name)))

    roots = [ex.Name(outcome.name), *outcome.shape]
    for likelihood in outcome.likelihoods:
        roots += flow.guards(likelihood.around)
        roots += [root for s in walk([likelihood.statement]) for root in s.all_expressions()]
    return flow.closure(ex.names_in(roots), read_for)


class _OutcomeReader(Interpreter):
    """Runs only the statements that one outcome needs, and assigns its likelihoods to a result."""

    def __init__(
        self,
        replayer: Replayer,
        outcome: Outcome,
        quantity: Quantity | DistributionFeature,
        variables: dict[str, Lazy],
        to_compute: set[str],
    ) -> None:
        super().__init__(replayer.factors.graph, variables)
        self._outcome, self._quantity, self._to_compute = outcome, quantity, to_compute
        self._n_draws = replayer.n_draws
        self._result = ex.Name(lazy.new_counter_name())
        self._total: Expression | None = None  # Of the terms in an enumerated likelihood.

    def result(self) -> Lazy:
        self.run(self.graph.statements(*_BLOCKS[:2]))
        sizes = [self.value(size).integer() for size in self._outcome.shape]
        self.declare(self._result.value, lazy.unknown(sizes))
        self.run(self.graph.statements("model"))
        return self.variables[self._result.value]

    def run_one(self, statement: Statement) -> None:
        if self._total is not None:
            self._run_enumerated(statement, self._total)
        elif likelihoods := self._likelihoods_in(statement):
            for likelihood in likelihoods:
                self._add(likelihood)
        elif any(map(self._matters, walk([statement]))):
            super().run_one(statement)

    def _likelihoods_in(self, statement: Statement) -> list[Likelihood]:
        return [term for term in self._outcome.likelihoods if term.statement is statement]

    def _matters(self, statement: Statement) -> bool:
        if isinstance(statement, st.Assign):
            return bool(flow.containers(statement.left) & self._to_compute)
        if isinstance(statement, st.Declare):
            return statement.value in self._to_compute
        return bool(self._likelihoods_in(statement))

    def _add(self, likelihood: Likelihood) -> None:
        if likelihood.joint_axes or len(likelihood.place.sizes) > 1:
            raise NotUnderstood
        with ExitStack() as stack:
            names = [lazy.new_counter_name() for _ in likelihood.place.sizes]
            at = [
                stack.enter_context(self.all_rounds(name, range(1, self.value(size).integer() + 1)))
                for name, size in zip(names, likelihood.place.sizes, strict=True)
            ]
            indexes = likelihood.place.indexes([ex.Name(name) for name in names])
            value = self._of_one(likelihood, at)
            if likelihood.weight:
                weight = self.value(likelihood.weight)
                stack.enter_context(self.only_if(FUNCTIONS["!="](weight, lazy.constant(0))))
                if self._quantity is Quantity.LOG_LIK:
                    value = FUNCTIONS[".*"](weight, value)
            self.assign(ex.indexed(self._result, *indexes), value)

    def _of_one(self, likelihood: Likelihood, at: Sequence[Lazy]) -> Lazy:
        """Return the quantity for the observation that the open loops are at."""
        is_density_wanted = self._quantity is Quantity.LOG_LIK
        match likelihood:
            case PlainLikelihood() if not likelihood.distribution.is_truncated:
                return self._plain(likelihood, at)
            case MixtureLikelihood():
                node = likelihood.value
                return self.value(node) if is_density_wanted else self._mixed(node)
            case EnumeratedLikelihood() if is_density_wanted:
                self._total = total = ex.Name(lazy.new_counter_name())
                self.declare(total.value, lazy.constant(0))
                self.run_one(likelihood.statement)
                self._total = None
                return self.value(total)
        raise NotUnderstood

    def _plain(self, likelihood: PlainLikelihood, at: Sequence[Lazy]) -> Lazy:
        stated, censoring = likelihood.distribution, likelihood.censoring
        is_density_wanted = self._quantity is Quantity.LOG_LIK
        if is_density_wanted and not at and (censoring or stated.is_user_defined):
            density = ex.call(stated.density, likelihood.subject, *stated.arguments)
            return self.value(censoring.value if censoring else density)
        if stated.is_user_defined:
            raise NotUnderstood

        def own_part(node: Expression) -> Lazy:
            return indexed(whole, *at) if (whole := self.value(node)).shape else whole

        family, value = stated.family, own_part(likelihood.subject)
        arguments = observations.arguments_at(family, [*map(self.value, stated.arguments)], at)
        if is_density_wanted:
            ending = {"right": "lccdf", "left": "lcdf"}[censoring.side] if censoring else "lpdf"
            return observations.log_probability(family, ending, value, arguments)
        if isinstance(self._quantity, DistributionFeature):
            shift = own_part(likelihood.shift) if likelihood.shift else lazy.constant(0)
            return observations.feature(family, self._quantity, shift, arguments)
        result = self._mean_or_draw(family, value, arguments)
        return FUNCTIONS["+"](own_part(likelihood.shift), result) if likelihood.shift else result

    def _mean_or_draw(self, family: str, value: Lazy, arguments: Sequence[Lazy]) -> Lazy:
        if self._quantity is Quantity.MEAN:
            return observations.mean(family, value, arguments)
        if isinstance(self._quantity, DistributionFeature):
            if not self._quantity.mixes:
                raise NotUnderstood
            return observations.feature(family, self._quantity, lazy.constant(0), arguments)
        innermost = lazy.counter([*self.loops][-1]) if self.loops else lazy.constant(1)
        return observations.draw(family, arguments, innermost, self._n_draws)

    def _mixed(self, node: Expression) -> Lazy:
        """Return the mean or a draw of `log_mix` of two densities."""
        match node:
            case ex.Call("log_mix", [weight, first, second]):
                # The mean of a coin is the weight, and a draw of it picks one of the two parts.
                is_feature = isinstance(self._quantity, DistributionFeature)
                of_coin = observations.mean if is_feature else self._mean_or_draw
                share = of_coin("bernoulli", lazy.unknown(()), [self.value(weight)])
                parts = share, self._mixed(first), self._mixed(second)
                return lazy.elementwise(lambda w, a, b: w * a + (1 - w) * b, *parts)
            case ex.Call() if is_density(node):
                stated = distribution_call(self.graph, node)
                if not stated.is_user_defined:
                    whole = [*map(self.value, stated.arguments)]
                    arguments = observations.arguments_at(stated.family, whole, [])
                    return self._mean_or_draw(stated.family, self.value(node.parts[0]), arguments)
        raise NotUnderstood

    def _run_enumerated(self, statement: Statement, total: Expression) -> None:
        if isinstance(statement, st.Tilde) and not statement.truncation:
            term: Expression = tilde_as_call(self.graph, statement)
        elif isinstance(statement, st.AddToTarget):
            term = statement.expressions[0]
        else:
            return super().run_one(statement)
        return self.assign(total, FUNCTIONS["+"](self.value(total), self.value(term)))
