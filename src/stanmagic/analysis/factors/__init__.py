"""Reads each term of the model block as a prior, a likelihood, a constant, or opaque."""

from stanmagic.analysis.factors.kinds import (
    Constant,
    EnumeratedLikelihood,
    Factor,
    Factors,
    Likelihood,
    MixtureLikelihood,
    Opaque,
    Outcome,
    PlainLikelihood,
    Prior,
    SlicedLikelihood,
    TransformStep,
)
from stanmagic.analysis.factors.reading import factors_of

__all__ = [
    "Constant",
    "EnumeratedLikelihood",
    "Factor",
    "Factors",
    "Likelihood",
    "MixtureLikelihood",
    "Opaque",
    "Outcome",
    "PlainLikelihood",
    "Prior",
    "SlicedLikelihood",
    "TransformStep",
    "factors_of",
]
