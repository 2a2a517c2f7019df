"""One parameter for each row, and the densities that it reaches, at any values of it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from stanmagic.analysis.factors import Factors, Outcome, PlainLikelihood
from stanmagic.analysis.places import place_of
from stanmagic.arrays import Floats
from stanmagic.derived.in_numpy import against_stan
from stanmagic.derived.replay_runs import NotDerived, Replayer
from stanmagic.lang.distributions import POSITIVE, UNIT, Limits
from stanmagic.stats.quadrature import FIRST_POINTS, Quadrature, integrate
from stanmagic.transforms.replay_outputs import Quantity

_MOST_NUMBERS = 3_000_000  # At a time.


def prior_as_outcome(factors: Factors, name: str) -> Outcome:
    """Return a parameter's priors as likelihoods, so that each element gets its own density."""
    graph, likelihoods = factors.graph, []
    for prior in factors.priors:
        place = place_of(graph, prior.subject) if prior.subject else None
        if place and place.variable == name and prior.subject and prior.distribution:
            likelihoods.append(
                PlainLikelihood(
                    statement=prior.statement,
                    around=prior.around,
                    place=place,
                    inputs=prior.distribution.expressions,
                    is_discrete=False,
                    distribution=prior.distribution,
                    subject=prior.subject,
                )
            )
    declared = graph.symbols[name].type
    return Outcome(name, declared.shape if declared else (), tuple(likelihoods))


@dataclass(frozen=True, eq=False)
class RowParameter:
    """A parameter of which each element reaches at most one observation of each outcome."""

    name: str
    limits: Limits  # Of its distribution, which its declared bounds equal.
    is_in_numpy: bool  # Whether NumPy was shown to give the outcomes' densities as Stan does.
    # By outcome: for each of its elements, the one of ours that reaches it, or -1.
    elements: Mapping[str, NDArray[np.intp]]

    def constrained(self, free: Floats) -> Floats:
        if self.limits == UNIT:
            return np.asarray(expit(free.clip(-35, 35)))
        return np.exp(free.clip(-300, 300)) if self.limits == POSITIVE else free

    def unconstrained(self, values: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            if self.limits == UNIT:
                return np.asarray(logit(values).clip(-35, 35))
            return np.log(values).clip(-300, 300) if self.limits == POSITIVE else values

    def _log_jacobian(self, free: Floats) -> Floats:
        if self.limits == UNIT:
            return np.asarray(log_expit(free) + log_expit(-free))
        return np.minimum(free, 300) if self.limits == POSITIVE else np.zeros(1)

    def replayer_at(self, replayer: Replayer, free: Floats) -> Replayer:
        """Return a replayer with a draw for each of the (point, draw, element) values."""
        parameters = {
            name: np.tile(values, (len(free), *[1] * (values.ndim - 1)))
            for name, values in replayer.parameters.items()
            if name != self.name
        }
        shape = replayer.parameters[self.name].shape[1:]
        parameters[self.name] = self.constrained(free).reshape(-1, *shape)
        return replace(replayer, parameters=parameters, fitted=None)

    def of_outcome(self, replayer: Replayer, name: str, quantity: Quantity) -> Floats:
        """Return an outcome's log densities or means, as (draw, element)."""
        outcome = next(outcome for outcome in replayer.factors.outcomes if outcome.name == name)
        values = against_stan.unverified(replayer, outcome, quantity) if self.is_in_numpy else None
        if values is None:
            values = replayer.run(quantity).outcomes[name][:, 0].reshape(replayer.n_draws, -1)
        return values

    def of_prior(self, replayer: Replayer, quantity: Quantity, seed: int = 0) -> Floats:
        """Return each element's log density or a draw of it, as (draw, element)."""
        prior = prior_as_outcome(replayer.factors, self.name)
        values = against_stan.unverified(replayer, prior, quantity, seed)
        if values is None:
            raise NotDerived(f"The distribution of {self.name} cannot be computed for each row.")
        return values

    def quadrature(self, replayer: Replayer, outcomes: Collection[str]) -> Quadrature:
        """Integrate each element's density, times those of its observations of these outcomes."""

        def log_density(free: Floats) -> Floats:
            moved = self.replayer_at(replayer, free)
            total = np.array(self.of_prior(moved, Quantity.LOG_LIK))
            for name in outcomes:
                elements, densities = (
                    self.elements[name],
                    self.of_outcome(moved, name, Quantity.LOG_LIK),
                )
                total[:, elements[elements >= 0]] += densities[:, elements >= 0]
            return np.asarray(total.reshape(free.shape) + self._log_jacobian(free))

        start = self.unconstrained(replayer.parameters[self.name].reshape(replayer.n_draws, -1))
        spread = start.std(axis=0)
        return integrate(log_density, start, np.where(spread > 0, spread, 1))

    def in_parts(self, replayer: Replayer) -> Iterator[Replayer]:
        """Yield the replayer for some draws at a time, so that a quadrature fits in memory."""
        widest = sum(values[0].size for values in replayer.parameters.values())
        widest = max(widest, *map(len, self.elements.values()))
        count = max(2, _MOST_NUMBERS // (FIRST_POINTS * widest))
        n_parts = max(1, replayer.n_draws // count)
        return map(replayer.at, np.array_split(np.arange(replayer.n_draws), n_parts))
