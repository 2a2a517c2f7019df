"""Reads each term of the model block as a prior, a likelihood, a constant, or opaque."""

from stanmagic.analysis.factors.kinds import (
    Constant,
    EnumeratedLikelihood,
    Factor,
    Factors,
    HurdleLikelihood,
    Likelihood,
    MarkovLikelihood,
    MixtureLikelihood,
    Opaque,
    Outcome,
    PlainLikelihood,
    Prior,
    RowLikelihood,
    SlicedLikelihood,
    TransformStep,
    UnnamedLikelihood,
)
from stanmagic.analysis.factors.reading import factors_of

__all__ = [
    "Constant",
    "EnumeratedLikelihood",
    "Factor",
    "Factors",
    "HurdleLikelihood",
    "Likelihood",
    "MarkovLikelihood",
    "MixtureLikelihood",
    "Opaque",
    "Outcome",
    "PlainLikelihood",
    "Prior",
    "RowLikelihood",
    "SlicedLikelihood",
    "TransformStep",
    "UnnamedLikelihood",
    "factors_of",
]
