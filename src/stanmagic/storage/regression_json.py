"""Converts a formula's model to and from JSON."""

from stanmagic.checked_model import CheckedModel
from stanmagic.data.formula_record import PriorChoice
from stanmagic.formula.outcome_code import Response
from stanmagic.formula.prior_code import PriorForms
from stanmagic.formula.regression_model import LinearPredictor, Regression
from stanmagic.formula.terms.common_effects import CommonEffects
from stanmagic.formula.terms.monotonic import MonotonicEffect
from stanmagic.formula.terms.offset import OffsetTerm
from stanmagic.formula.terms.smooths import SmoothEffects
from stanmagic.formula.terms.term import Owner
from stanmagic.formula.terms.varying_effects import VaryingEffects
from stanmagic.storage.tagged_json import TaggedRecords

RECORDS = TaggedRecords(
    {
        "regression": Regression,
        "response": Response,
        "linear predictor": LinearPredictor,
        "owner": Owner,
        "common effects": CommonEffects,
        "varying effects": VaryingEffects,
        "smooths": SmoothEffects,
        "monotonic effect": MonotonicEffect,
        "offset": OffsetTerm,
        "prior forms": PriorForms,
        "prior": PriorChoice,
    }
)


def with_saved_regression(model: CheckedModel, packed: object) -> CheckedModel:
    """Return the model as its formula's, if that still writes the very program that was saved.

    Otherwise the saved program alone says what the model is, and it is sampled as it stands.
    """
    regression: Regression = RECORDS.unpack(packed)
    return model.with_regression(regression) if regression.code == model.code else model
