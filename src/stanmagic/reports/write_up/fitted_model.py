"""A fit's model as its equations and diagram show it, with what its data and options add."""

from dataclasses import replace

from stanmagic.equations.equations_result import Remark
from stanmagic.equations.formula_equations import formula_as_meant
from stanmagic.equations.shown_model import ShownModel
from stanmagic.fit_record import FitRecord


def shown_model(fit: FitRecord) -> ShownModel:
    regression, formula = fit.model.regression, fit.data.encoder.formula
    if regression and formula:
        shown = formula_as_meant(regression, formula, fit.data)
    else:
        shown = ShownModel(fit.model.program.as_written, fit.data)
    remarks = list(shown.remarks)
    if imputed := [gaps.name for gaps in fit.data.encoder.gaps if fit.data.values[gaps.count]]:
        remarks.append(
            Remark("This fit treats as parameters the missing values of", tuple(imputed))
        )
    if fit.samples.is_prior:
        remarks.append(
            Remark("This fit draws from the prior alone, and leaves out the likelihood.")
        )
    return replace(shown, remarks=remarks)
