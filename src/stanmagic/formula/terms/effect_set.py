"""Terms whose effects are normal with an unknown sd, which the sampler has its own way to move."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.data.formula_record import PriorChoice
from stanmagic.formula.prior_choices import PriorVariable
from stanmagic.formula.prior_code import PriorForms
from stanmagic.formula.terms.term import ModelTerm, Values


@dataclass(frozen=True, eq=False)
class EffectSet:
    """A table of effects, as (member, term), whose rows all have one normal distribution.

    The members are groups, or else the curves of a smooth, which has one term.
    """

    members: int
    columns: Floats  # As (row, term), or for a smooth, (row, member).
    groups: NDArray[np.intp] | None  # Each row's member, from 0. None for a smooth.
    sd_priors: Sequence[PriorChoice]  # For each term.
    correlated: Sequence[tuple[range, float]] = ()  # Some terms, and the shape of their LKJ prior.

    @property
    def terms(self) -> int:
        return len(self.sd_priors)


@dataclass(frozen=True, eq=False)
class EffectDraws:
    """The draws for one EffectSet. Each array starts with (chain, draw)."""

    effects: Floats  # Then (member, term).
    sd: Floats  # Then (term).
    correlation_root: Floats  # Then (term, term): the Cholesky factor.

    @property
    def standardised(self) -> Floats:
        """The effects in the non-centred form, which are standard normal under the prior."""
        scaled = self.effects / self.sd[..., None, :]
        if scaled.shape[-1] == 1:
            return scaled
        return np.asarray(scaled @ np.linalg.inv(self.correlation_root).swapaxes(-1, -2))


@dataclass(frozen=True)
class NormalEffects(ModelTerm):
    """A term that is made of effect sets."""

    @property
    def sd(self) -> PriorVariable:
        raise NotImplementedError

    def effect_sets(self, values: Values, forms: PriorForms) -> list[EffectSet]:
        """Return its sets for these data."""
        raise NotImplementedError

    def variables_from(self, draws: Sequence[EffectDraws]) -> dict[str, Floats]:
        """Return the draws of every variable that `write` declares, given those of its sets."""
        raise NotImplementedError
