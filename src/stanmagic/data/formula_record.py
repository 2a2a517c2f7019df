"""What a fit keeps of its formula: each result's prior, and what its variables are for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from stanmagic.errors import StanError

FLAT = "flat"


@dataclass(frozen=True)
class PriorChoice:
    """A distribution with its numbers, such as normal(0, 1)."""

    distribution: str
    arguments: tuple[float, ...] = ()

    @property
    def numbers(self) -> list[str]:
        """The arguments as Stan reads them."""
        # Stan would take 3000000000 for an integer, and one too large.
        return [f"{x:.12g}" if abs(x) < 2**31 else repr(float(x)) for x in self.arguments]

    def __str__(self) -> str:
        if self.distribution == FLAT:
            return FLAT
        return f"{self.distribution}({', '.join(self.numbers)})"


DataEntry = tuple[str, tuple[int, ...]]  # A variable of the data block, and an index into it.


@dataclass(frozen=True)
class ResultPrior:
    """The prior of one result, such as `b[x]`, and where the program has it."""

    result: str
    prior: PriorChoice
    subject: str  # The variable on the left of its ~, such as Intercept_centred.
    position: int | None = None  # In that variable. None if the prior is for all of it.
    entries: tuple[DataEntry, ...] = ()  # Its numbers, unless the program's text has them.
    is_at_means: bool = False  # It holds at the predictors' means, and the result is at 0.
    is_default: bool = False


@dataclass(frozen=True)
class GroupVariables:
    """The names of the variables for one grouping in one predictor."""

    by: tuple[str, ...]  # The user's columns.
    parameter: str  # Such as "sigma". Empty for the mean.
    effects: str  # As (group, term).
    standardised: str  # The parameter that gives those.
    index: str
    design: str  # Empty if only the intercept varies.
    # The common effects of the same predictor.
    intercept: str  # Empty if there is none.
    slopes: str
    common_design: str


@dataclass(frozen=True)
class FormulaRecord:
    """The formula that a fit was made from."""

    text: str
    outcome: str
    priors: tuple[ResultPrior, ...]
    groupings: tuple[GroupVariables, ...] = ()
    # The data to fill with one number each, so that the program samples the prior alone.
    values_for_prior: tuple[tuple[str, float], ...] = ()
    # Data that new rows may lack, each with the number that then stands in for it. No replicate
    # depends on the first kind, and no mean on either.
    only_for_densities: tuple[tuple[str, float], ...] = ()
    only_for_noise: tuple[tuple[str, float], ...] = ()

    @property
    def at_the_means(self) -> dict[str, str]:
        """The variable that has each result's prior, where that is at the predictors' means."""
        return {prior.result: prior.subject for prior in self.priors if prior.is_at_means}

    def with_priors(self, chosen: Mapping[str, PriorChoice]) -> "FormulaRecord":
        """Return the record with these priors, by result, as the user's own."""
        priors = tuple(
            replace(own, prior=chosen[own.result], is_default=False)
            if own.result in chosen
            else own
            for own in self.priors
        )
        return replace(self, priors=priors)

    def require_proper_priors(self) -> None:
        """Raise unless every prior can be drawn from."""
        for own in self.priors:
            if own.prior.distribution == FLAT:
                raise StanError(
                    f"{own.result} has a flat prior, which cannot be drawn from.\nFor draws from "
                    "the prior alone, give it one such as normal(0, 10)."
                )
