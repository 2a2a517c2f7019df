"""What `of=` and `above=` ask for: the outcome's mean, or another feature of its distribution."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from stanmagic.analysis.factors import Factors, Outcome, PlainLikelihood
from stanmagic.arrays import Floats
from stanmagic.data.labels import to_label
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.derived import stand_ins
from stanmagic.derived.in_numpy.distribution_features import (
    CHANCE_IN_ONE_TRIAL,
    DistributionFeature,
)
from stanmagic.derived.outcome_scale import Scale
from stanmagic.errors import StanError, did_you_mean
from stanmagic.lang.expressions import Index, names_in

_TITLES = {
    "mean": "Expected {}",
    "median": "Median {}",
    "sd": "Standard deviation of {}",
    "probability": "Chance in one trial of {}",
    "score": "Mean category of {}",
}


@dataclass(frozen=True)
class Feature:
    """A feature of one outcome's distribution, on the scale of the data."""

    name: str = "mean"  # A key of _TITLES, or "above".
    threshold: float = 0  # For "above". With categories, the number of one.
    threshold_label: str = ""

    @property
    def is_chance(self) -> bool:
        return self.name in ("probability", "above")

    @property
    def follows_any_transform(self) -> bool:
        """Whether it can be taken back through a log, which a mean or an sd cannot."""
        return self.name in ("median", "above")

    def title(self, outcome: str) -> str:
        if self.name == "above":
            return f"Chance that {outcome} exceeds {self.threshold_label}"
        return _TITLES[self.name].format(outcome)

    def on_model_scale(self, scale: Scale | None) -> DistributionFeature:
        threshold = self.threshold
        if scale and self.name == "above":
            threshold = float(scale.forward(np.array(threshold))[0])
            if math.isnan(threshold):
                raise StanError(
                    f"above={self.threshold_label} is outside the values that the outcome can have."
                )
        name: Any = self.name
        return DistributionFeature(name, threshold)

    def on_data_scale(self, values: Floats, scale: Scale | None) -> Floats:
        if scale is None:
            return values
        low, high = scale.back(np.array([0.0, 1.0]))
        if self.name == "above":
            return values if high > low else 1 - values
        return np.asarray(values * abs(high - low)) if self.name == "sd" else scale.back(values)

    def from_categories(self, chances: Floats) -> Floats:
        """Return it from the probabilities of ordered categories, which lie along the last axis."""
        numbers = np.arange(1, chances.shape[-1] + 1)
        return np.asarray(chances @ (numbers > self.threshold if self.name == "above" else numbers))


def feature_for(outcome: Outcome, labels: list[Any], of: object, above: object) -> Feature:
    """Return the feature that the user's options name, or raise if it makes no sense here."""
    if not isinstance(of, str) or of not in _TITLES:
        hint = did_you_mean(str(of), _TITLES)
        raise StanError(f"of={of!r} is not known.{hint} It takes {', '.join(map(repr, _TITLES))}.")
    if above is not None and of != "mean":
        raise StanError(f"above= asks for a chance, and of={of!r} for something else. Give one.")
    if outcome.has_categories:
        return _for_categories(outcome, labels, of, above)
    if of == "score":
        raise StanError(f'of="score" is for ordered categories, and {outcome.name} has none.')
    if of == "probability" and not set(_families(outcome)) <= CHANCE_IN_ONE_TRIAL.keys():
        raise StanError(
            f'of="probability" is the chance in one trial of a binomial, which {outcome.name} is '
            "not. For the chance that it exceeds a value, use above=."
        )
    if above is None:
        return Feature(of)
    if isinstance(above, bool) or not isinstance(above, Real) or not math.isfinite(above):
        raise StanError(f"above= takes one finite number, and was given {above!r}.")
    return Feature("above", float(above), f"{float(above):.12g}")


def _for_categories(outcome: Outcome, labels: list[Any], of: str, above: object) -> Feature:
    if above is None and of in ("mean", "probability"):
        return Feature()
    stated = [likelihood.distribution for likelihood in outcome.likelihoods]
    if not all(call and call.traits.support == "ordinal" for call in stated):
        raise StanError(
            f"The categories of {outcome.name} have no order. Leave out of= and above= to get the "
            "probability of each."
        )
    if above is None:
        if of != "score":
            raise StanError(f'{outcome.name} has categories. Use of="score", or above= with one.')
        return Feature(of)
    names = [str(label) for label in labels]
    if (name := str(to_label(above))) not in names:
        raise StanError(f"above= takes one of the outcome's categories: {', '.join(names)}.")
    return Feature("above", names.index(name) + 1, name)


def _families(outcome: Outcome) -> list[str]:
    return [
        term.distribution.family
        if isinstance(term, PlainLikelihood) and not term.distribution.is_truncated
        else ""
        for term in outcome.likelihoods
    ]


def counts_successes(outcome: Outcome) -> bool:
    """Return whether the outcome is a binomial, with a number of trials as its first argument."""
    return all("binomial" in name and name in CHANCE_IN_ONE_TRIAL for name in _families(outcome))


def trials_of(factors: Factors, outcome: Outcome) -> str | None:
    """Return the data variable that holds a binomial's trials, unless its chance reads that too."""
    if not counts_successes(outcome):
        return None
    calls = [term.distribution for term in outcome.likelihoods if term.distribution]
    given = [call.arguments[0] for call in calls]
    names = {plain_name(node.parts[0] if isinstance(node, Index) else node) for node in given}
    name = names.pop() if len(names) == 1 else None
    if name is None or name not in factors.graph.declared("data"):
        return None
    others = names_in(node for call in calls for node in call.arguments[1:])
    return None if others & stand_ins.depending_on(factors.graph.program, [name]) else name
