"""What a term of the model block can be."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from stanmagic.analysis.densities import DistributionCall
from stanmagic.analysis.graph import Graph
from stanmagic.analysis.places import Place
from stanmagic.lang import Expression, Location, Statement
from stanmagic.lang.statements import AddToTarget, Tilde


class NotUnderstood(Exception):
    """A form that we cannot read or write. Any arguments are why, as a clause, and advice."""


@dataclass(frozen=True)
class TransformStep:
    """One thing done to each value of an outcome: a function, or arithmetic with one number."""

    operation: str  # "log", "+", ..., and "from" for the number less the value.
    operand: Expression | None = None


@dataclass(frozen=True)
class Censoring:
    """How a likelihood's observations are censored."""

    side: Literal["right", "left", "interval"]
    value: Expression  # The term: a log tail, or the difference of two.
    bound: Expression | None = None  # Where, if that is not the observation itself.
    count: Expression | None = None  # How many there are, if the data give only their number.


class Obstacle(NamedTuple):
    """A reason why nothing can be derived from a model block."""

    reason: str  # A sentence, without its full stop.
    location: Location | None = None  # Of the statement that is in the way, if one is.
    advice: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Factor:
    """One term that the model block adds to the log density."""

    statement: Statement
    around: tuple[Statement, ...] = ()  # The loops and ifs that it is in, outermost first.


@dataclass(frozen=True, eq=False, kw_only=True)
class Prior(Factor):
    """A term that is about parameters alone."""

    name: str  # Of the variables that it is about.
    value: Expression  # What it adds to the log density, apart from any truncation.
    subject: Expression | None = None  # With `distribution`, if it is just a distribution.
    distribution: DistributionCall | None = None
    missing_from: str = ""  # The outcome, if this is its own distribution at a missing value.


@dataclass(frozen=True, eq=False, kw_only=True)
class Constant(Factor):
    """A term with no parameter. If it reads an outcome, it must be that outcome's log Jacobian."""

    value: Expression
    outcome: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Opaque(Factor):
    """A term that was not shown to be anything else. One is enough to stop all deriving."""

    reason: str
    advice: str = ""  # How to write the statement so that it is understood.


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood(Factor):
    """A term that gives data a distribution. Each form that it can take is a subclass."""

    place: Place  # The observations.
    inputs: tuple[Expression, ...]  # All that it reads besides them.
    is_discrete: bool
    distribution: DistributionCall | None = None  # None where it is not one named distribution.
    censoring: Censoring | None = None
    steps: tuple[TransformStep, ...] = ()  # Done to the observations on their way to the density.
    weight: Expression | None = None
    joint_axes: int = 0  # How many of the place's last axes make up one observation.


@dataclass(frozen=True, eq=False, kw_only=True)
class PlainLikelihood(Likelihood):
    """A distribution for each element, or for each row if it is multivariate."""

    distribution: DistributionCall = field()
    subject: Expression  # The observations, as they are written.
    shift: Expression | None = None  # The mu of `y - mu ~ normal(0, sigma)`.
    normaliser: Statement | None = None  # The one with its `- normal_lccdf(0 | ...)`, if any.


@dataclass(frozen=True, eq=False, kw_only=True)
class SlicedLikelihood(Likelihood):
    """A user's density of a whole array, which the replay calls on one element at a time."""

    distribution: DistributionCall = field()
    subject: Expression  # The array, as it is written.
    is_reduce_sum: bool = False  # The density also takes the first and last positions of a slice.


@dataclass(frozen=True, eq=False, kw_only=True)
class MixtureLikelihood(Likelihood):
    """log_mix or log_sum_exp, over densities of one observation."""

    value: Expression


@dataclass(frozen=True, eq=False, kw_only=True)
class EnumeratedLikelihood(Likelihood):
    """Any statements about one integer, as in a hurdle model. Its values are tried in turn."""


class PointMass(NamedTuple):
    """A value that a continuous outcome takes exactly, such as the 0 of a hurdle model."""

    value: Expression
    log_chance: Expression


@dataclass(frozen=True, eq=False, kw_only=True)
class HurdleLikelihood(Likelihood):
    """An `if` that gives some exact values a chance, and all other values a density."""

    points: tuple[PointMass, ...]
    log_chance: Expression  # Of any other value.
    otherwise: DistributionCall  # The distribution of those.
    is_past_hurdle: Expression  # Whether the observation is one of those.


@dataclass(frozen=True, eq=False, kw_only=True)
class UnnamedLikelihood(Likelihood):
    """A log density for each observation, with no distribution that could be drawn from."""

    is_by_hand: bool  # Then it may leave out constants that Stan's own densities have.


@dataclass(frozen=True, eq=False, kw_only=True)
class RowLikelihood(UnnamedLikelihood):
    """All that one pass of the loop `statement` adds, apart from the priors in it."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MarkovLikelihood(UnnamedLikelihood):
    """A hidden Markov model of one sequence. Each value has its density given the earlier ones."""

    # A call of hmm_marginal, or the array of a forward pass that is written by hand.
    forward: Expression


@dataclass(frozen=True, eq=False)
class Outcome:
    """A variable of observations, with the terms that give it a distribution."""

    name: str  # A variable of data or transformed data.
    shape: tuple[Expression, ...]
    likelihoods: tuple[Likelihood, ...]
    source: str = ""  # The data that `steps` turn into the values that have the density.
    steps: tuple[TransformStep, ...] = ()
    parameters: frozenset[str] = frozenset()  # Those that its distribution depends on.

    @property
    def is_discrete(self) -> bool:
        return all(likelihood.is_discrete for likelihood in self.likelihoods)

    @property
    def has_categories(self) -> bool:
        stated = [likelihood.distribution for likelihood in self.likelihoods]
        return all(d and not d.is_user_defined and d.traits.has_categories for d in stated)

    @property
    def is_censored(self) -> bool:
        return any(likelihood.censoring for likelihood in self.likelihoods)

    @property
    def is_only_counted(self) -> bool:
        """Whether only its size is known, as in `N_cens * normal_lccdf(U | mu, sigma)`.

        Then `name` is that count.
        """
        censoring = self.likelihoods[0].censoring
        return bool(censoring and censoring.count)

    @property
    def is_by_hand(self) -> bool:
        return any(isinstance(f, UnnamedLikelihood) and f.is_by_hand for f in self.likelihoods)

    @property
    def is_weighted(self) -> bool:
        return any(likelihood.weight for likelihood in self.likelihoods)


@dataclass(frozen=True, eq=False)
class Factors:
    """A model block, read term by term."""

    graph: Graph
    every: tuple[Factor, ...]  # In the order of the program.
    outcomes: tuple[Outcome, ...]

    @cached_property
    def priors(self) -> list[Prior]:
        return [factor for factor in self.every if isinstance(factor, Prior)]

    @cached_property
    def stated_priors(self) -> list[Prior]:
        """The priors, less the distributions of missing values, which are the likelihood's own."""
        return [prior for prior in self.priors if not prior.missing_from]

    @cached_property
    def opaque(self) -> list[Opaque]:
        return [factor for factor in self.every if isinstance(factor, Opaque)]

    @cached_property
    def jacobians(self) -> list[Constant]:
        return [factor for factor in self.every if isinstance(factor, Constant) and factor.outcome]

    @property
    def is_understood(self) -> bool:
        """Whether every term was shown to be a prior, a likelihood or a constant."""
        return not self.opaque

    @property
    def can_derive(self) -> bool:
        """Whether there is no `obstacle`, and there are parameters to derive quantities from."""
        return not self.obstacle() and bool(self.graph.program.declared("parameters"))

    def obstacle(self) -> Obstacle | None:
        """Return why the model block yields no log-likelihood, replicate or mean, or None.

        A distribution may still have no known draw or mean, which `Replay.lacking` records.
        """
        if self.opaque:
            first = self.opaque[0]
            reason = f"A statement is not understood, as {first.reason}"
            return Obstacle(reason, first.statement.location, first.advice)
        if not self.outcomes:
            return Obstacle("The model block gives no data a distribution")
        return None

    def of(self, statement: Statement) -> list[Factor]:
        """Return the terms that one statement adds."""
        return self._by_statement.get(id(statement), [])

    def only_adds(self, statement: Statement) -> bool:
        """Return whether a statement can be left out by a program that needs no density."""
        has_terms = any(not isinstance(factor, RowLikelihood) for factor in self.of(statement))
        return has_terms or isinstance(statement, Tilde | AddToTarget)

    @cached_property
    def _by_statement(self) -> dict[int, list[Factor]]:
        grouped: dict[int, list[Factor]] = {}
        for factor in self.every:
            grouped.setdefault(id(factor.statement), []).append(factor)
        return grouped
