"""Reads each term of the model block as a prior, a likelihood, a constant, or opaque."""

from stanmagic.analysis.factors.kinds import (
    Constant,
    Factors,
    Law,
    Likelihood,
    Opaque,
    Outcome,
    Prior,
    Step,
)
from stanmagic.analysis.factors.reading import factors_of

__all__ = [
    "Constant",
    "Factors",
    "Law",
    "Likelihood",
    "Opaque",
    "Outcome",
    "Prior",
    "Step",
    "factors_of",
]
