"""What a term of the model block can be."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from stanmagic.analysis.distributions import Distribution, distribution
from stanmagic.analysis.places import Place
from stanmagic.analysis.symbols import Graph
from stanmagic.lang import Expression, Statement

Censoring = Literal["", "right", "left", "interval"]
# law:        a distribution for each element, or for each row if it is multivariate.
# mixture:    log_mix or log_sum_exp, over densities of one observation.
# counted:    any statements about one integer, whose values are tried in turn.
# sliced:     a user's density of a whole array, which is given one element at a time.
Form = Literal["law", "mixture", "counted", "sliced"]


class NotUnderstood(Exception):
    """The argument says why, as a clause."""


@dataclass(frozen=True)
class Law:
    """A distribution with its arguments. A `_glm` is given as the distribution that it is."""

    family: str
    arguments: tuple[Expression, ...]
    density: str  # The function, such as normal_lpdf.
    is_own: bool = False
    lower: Expression | None = None  # Truncation, with both ends included.
    upper: Expression | None = None

    @property
    def known(self) -> Distribution:
        return distribution(self.family)

    @property
    def is_discrete(self) -> bool:
        return self.density.endswith("_lpmf")

    @property
    def is_truncated(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def expressions(self) -> tuple[Expression, ...]:
        return (*self.arguments, *(bound for bound in (self.lower, self.upper) if bound))


@dataclass(frozen=True)
class Step:
    """One thing done to each value of an outcome: a function, or arithmetic with one number."""

    operation: str  # "log", "+", ..., and "from" for the number less the value.
    operand: Expression | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Factor:
    statement: Statement
    around: tuple[Statement, ...] = ()  # The loops and ifs that it is in, outermost first.


@dataclass(frozen=True, eq=False, kw_only=True)
class Prior(Factor):
    name: str  # Of the variables that it is about.
    value: Expression  # What it adds to the log density, apart from any truncation.
    subject: Expression | None = None  # With `law`, if it is just a distribution.
    law: Law | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Constant(Factor):
    """It has no parameter. If it reads an outcome, it has to be that outcome's log Jacobian."""

    value: Expression
    outcome: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Opaque(Factor):
    reason: str
    advice: str = ""  # How to write the statement so that it is understood.


@dataclass(frozen=True, eq=False, kw_only=True)
class Likelihood(Factor):
    form: Form
    place: Place  # The observations.
    inputs: tuple[Expression, ...]  # All that it reads besides them.
    is_discrete: bool
    law: Law | None = None
    value: Expression | None = None  # Of a mixture, or of a censored interval.
    steps: tuple[Step, ...] = ()  # Done to the observations on their way to the density.
    shift: Expression | None = None  # The mu of `y - mu ~ normal(0, sigma)`.
    weight: Expression | None = None
    censoring: Censoring = ""
    bound: Expression | None = None  # Where it is censored, if that is not the observation itself.
    joint_axes: int = 0  # How many of the place's last axes make up one observation.
    shape: tuple[Expression, ...] = ()  # Of observations that the data only count.


@dataclass(frozen=True, eq=False)
class Outcome:
    name: str  # A variable of data or transformed data.
    shape: tuple[Expression, ...]
    likelihoods: tuple[Likelihood, ...]
    source: str = ""  # The data that `steps` turn into the values that have the density.
    steps: tuple[Step, ...] = ()
    is_lagged: bool = False  # Its distribution depends on values of its own.
    parameters: frozenset[str] = frozenset()  # Those that its distribution depends on.

    @property
    def is_discrete(self) -> bool:
        return all(each.is_discrete for each in self.likelihoods)

    @property
    def has_categories(self) -> bool:
        laws = [each.law for each in self.likelihoods]
        return all(
            law and not law.is_own and law.family.startswith(("categ", "ordered")) for law in laws
        )

    @property
    def is_censored(self) -> bool:
        return any(each.censoring for each in self.likelihoods)

    @property
    def is_only_counted(self) -> bool:
        """As in `N_cens * normal_lccdf(U | mu, sigma)`, where `name` is the count."""
        return bool(self.likelihoods[0].shape)

    @property
    def is_weighted(self) -> bool:
        return any(each.weight for each in self.likelihoods)


@dataclass(frozen=True, eq=False)
class Factors:
    graph: Graph
    every: tuple[Factor, ...]  # In the order of the program.
    outcomes: tuple[Outcome, ...]

    @cached_property
    def priors(self) -> list[Prior]:
        return [each for each in self.every if isinstance(each, Prior)]

    @cached_property
    def opaque(self) -> list[Opaque]:
        return [each for each in self.every if isinstance(each, Opaque)]

    @cached_property
    def jacobians(self) -> list[Constant]:
        return [each for each in self.every if isinstance(each, Constant) and each.outcome]

    def of(self, statement: Statement) -> list[Factor]:
        return self._by_statement.get(id(statement), [])

    @cached_property
    def _by_statement(self) -> dict[int, list[Factor]]:
        grouped: dict[int, list[Factor]] = {}
        for factor in self.every:
            grouped.setdefault(id(factor.statement), []).append(factor)
        return grouped
