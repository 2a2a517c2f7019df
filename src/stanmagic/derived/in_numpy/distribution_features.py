"""A median, an sd or a chance, from the arguments of one observation's distribution."""

from dataclasses import dataclass
from typing import Any, Literal

from scipy.special import expit

from stanmagic.arrays import Floats

CHANCE_IN_ONE_TRIAL = {
    "bernoulli": lambda p: p,
    "bernoulli_logit": expit,
    "binomial": lambda _, p: p,
    "binomial_logit": lambda _, eta: expit(eta),
    "beta_binomial": lambda _, a, b: a / (a + b),
}


@dataclass(frozen=True)
class DistributionFeature:
    """What is computed in place of the mean. Stan has no function for most of these."""

    name: Literal["median", "sd", "probability", "above"]
    threshold: float = 0  # For "above", on the scale that is modelled.

    @property
    def mixes(self) -> bool:
        """Whether a mixture's is the weighted sum of its parts', as a mean is."""
        return self.name == "above"

    def of(self, family: str, shift: Floats, *arguments: Floats) -> Any:
        """Return it for an outcome that is `shift` plus a draw from the family."""
        if self.name == "probability":
            return CHANCE_IN_ONE_TRIAL[family](*arguments)
        from stanmagic.stats.scipy_forms import SCIPY_FORMS

        form = SCIPY_FORMS[family](*arguments)
        if self.name == "above":
            return form.chance_above(self.threshold - shift)
        return shift + form.median() if self.name == "median" else form.sd()
