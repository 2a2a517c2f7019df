"""The sentences of a methods paragraph on the data, the model and its priors."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from stanmagic.data.formula_record import FormulaRecord
from stanmagic.data.wording import counted, joined
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.markdown_text import code
from stanmagic.prediction.expectation import as_the_user_wrote_it
from stanmagic.prediction.missing_outcomes import count_predicted
from stanmagic.reports.write_up.quoted_program import quoted_program


def model_sentences(fit: FitRecord) -> list[str]:
    regression, formula = fit.model.regression, fit.data.encoder.formula
    what = "a Bayesian model, written in Stan,"
    if formula:
        what = f"the Bayesian regression {code(formula.text)}"
        if regression:
            what += f", with the {code(regression.family.name)} family"
            what += f" and the {regression.family.link} link,"
    if fit.samples.is_prior:
        opening = f"We drew from the prior alone of {what.rstrip(',')}."
    else:
        opening = f"We fitted {what} to {_observations(fit)}."
    details = _formula_priors(formula) if formula else quoted_program(fit)
    return [opening, *_groups(fit), *_missing_values(fit), *details]


def _observations(fit: FitRecord) -> str:
    derived, parts = fit.samples.derived, []
    try:
        coverages = [(outcome, derived.coverage(outcome)) for outcome in derived.factors.outcomes]
    except StanError:
        coverages = []
    for outcome, coverage in coverages:
        name = code(as_the_user_wrote_it(fit, outcome.source or outcome.name))
        words = f"{counted(int(coverage.is_used.sum()), 'value')} of {name}"
        remarks = ["weighted"] if coverage.weights is not None else []
        if n_censored := np.count_nonzero(coverage.censoring[coverage.is_used]):
            remarks.append(f"{n_censored:,} of them censored")
        parts.append(f"{words} ({', '.join(remarks)})" if remarks else words)
    rows = [counted(len(names), "row") for names in fit.data.rows.values()]
    return joined(parts) or (f"data with {joined(rows)}" if rows else "the data")


def _groups(fit: FitRecord) -> Iterator[str]:
    formula, counts = fit.data.encoder.formula, {}
    for grouping in formula.groupings if formula else ():
        counts[":".join(grouping.by)] = len(np.unique(fit.data.values[grouping.index]))
    if counts:
        groups = [f"{counted(count, 'group')} of {code(by)}" for by, count in counts.items()]
        yield f"The rows were in {joined(groups)}."


def _missing_values(fit: FitRecord) -> Iterator[str]:
    data = fit.data
    if data.n_dropped is None and data.notes:
        yield "(This saved fit has no count of dropped rows. Check `fit.data.notes` for any.)"
    n_predicted = count_predicted(fit)
    if (n_dropped := sum((data.n_dropped or {}).values()) - n_predicted) > 0:
        yield f"We left out {counted(n_dropped, 'other row')} with missing values."
    if n_predicted:
        yield (
            f"We predicted the outcome from the fit in {counted(n_predicted, 'other row')} where "
            "it was missing, assuming it missing at random."
        )
    weights = data.values.get("weights", ()) if data.encoder.formula else ()
    if n_unweighted := int(np.equal(weights, 0).sum()):
        yield f"We gave {counted(n_unweighted, 'other row')} a weight of 0."
    counts = {gaps.name: int(data.values[gaps.count]) for gaps in data.encoder.gaps}
    imputed = [f"{counted(n, 'missing value')} of {code(name)}" for name, n in counts.items() if n]
    if imputed:
        yield f"We imputed {joined(imputed)} within the model, assuming them missing at random."


def _formula_priors(formula: FormulaRecord) -> list[str]:
    results = defaultdict(list)
    for own in formula.priors:
        where = " (at the predictors' means)" if own.is_at_means else ""
        results[str(own.prior)].append(code(own.result) + where)
    priors = [f"{code(prior)} for {joined(names)}" for prior, names in results.items()]
    sentences = [f"The priors, each cut off at its parameter's bounds, were {'; '.join(priors)}."]
    if n_defaults := sum(own.is_default for own in formula.priors):
        which = "They" if n_defaults == len(formula.priors) else f"Of those, {n_defaults:,}"
        sentences.append(f"{which} came from stanmagic's defaults, which can depend on the data.")
    return sentences
