"""The sentences of a methods paragraph on the data, the model and its priors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.factors import Factor, Factors, Likelihood, Prior, factors_of
from stanmagic.analysis.priors import without_prior
from stanmagic.data.formula_record import FormulaRecord
from stanmagic.data.readings import Computed
from stanmagic.data.wording import counted, joined
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.lang import Statement
from stanmagic.lang.expressions import names_in
from stanmagic.lang.scopes import as_typed
from stanmagic.lang.statements import PLAIN_TYPES, AddToTarget, Declare, Tilde, ifs_in, walk
from stanmagic.markdown_text import code
from stanmagic.prediction.expectation import as_the_user_wrote_it

_MOST_QUOTED = 20  # Statements of a program.
_SEE_THE_PROGRAM = "The program gives its likelihood and priors."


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
    details = _formula_priors(formula) if formula else _program_statements(fit)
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
    if n_dropped := sum((data.n_dropped or {}).values()):
        yield f"We left out {counted(n_dropped, 'other row')} with missing values."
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


def _program_statements(fit: FitRecord) -> Iterator[str]:
    """Quote the program, unless a statement would mislead without the code around it."""
    written = fit.model.program.as_written
    factors = factors_of(graph_of(written))
    likelihoods = [factor for factor in factors.every if isinstance(factor, Likelihood)]
    priors = [factor for factor in factors.every if isinstance(factor, Prior)]
    definitions = _definitions(factors)
    is_simple = all(not f.statement.body and not ifs_in(f.around) for f in factors.every)
    # Each statement that adds to the density is then just one prior or one likelihood.
    adding = [
        s for s in walk(factors.graph.statements("model")) if isinstance(s, Tilde | AddToTarget)
    ]
    is_sorted = len(likelihoods) + len(priors) == len(factors.every) == len(adding)
    is_sorted &= len({id(factor.statement) for factor in factors.every}) == len(adding)
    is_short = definitions is not None and len([*factors.every, *definitions]) <= _MOST_QUOTED
    if not (likelihoods and is_simple and is_sorted and is_short):
        yield _SEE_THE_PROGRAM
        return
    yield f"The likelihood was {_quoted(likelihoods)}."
    if priors:
        yield f"The priors were {_quoted(priors)}."
    statements = [*(factor.statement for factor in factors.every), *(definitions or ())]
    if meanings := [
        *map(_definition, definitions or ()),
        *_data_meanings(fit, factors, statements),
    ]:
        yield f"Here {joined(meanings)}."
    limited = [
        code(declared.text)
        for declared in written.declared("parameters")
        if declared.type.lower or declared.type.upper or declared.type.base not in PLAIN_TYPES
    ]
    if limited:
        yield f"The constrained parameters were {joined(limited)}."
    if flat := without_prior(factors.graph):
        yield f"The prior of {joined([*map(code, flat)])} was flat."


def _quoted(factors: Sequence[Factor]) -> str:
    return joined([*dict.fromkeys(code(f.statement.text.rstrip("; ")) for f in factors)])


def _definitions(factors: Factors) -> list[Statement] | None:
    """Return the statements that compute what the factors read, or None if one has several."""
    graph = factors.graph
    read = names_in(node for factor in factors.every for node in factor.statement.all_expressions())
    names = flow.closure(
        read, lambda new: (n for name in new for s in graph.assignments_to(name) for n in s.reads())
    )
    steps = [graph.assignments_to(name) for name in names if graph.assignments_to(name)]
    if any(own[1:] or ifs_in(own[0].around) for own in steps):
        return None
    return sorted((own[0].statement for own in steps), key=lambda s: s.span.start)


def _definition(statement: Statement) -> str:
    if isinstance(statement, Declare):
        return code(f"{as_typed(statement.value)} = {statement.expressions[0].text}")
    return code(statement.text.rstrip("; "))


def _data_meanings(
    fit: FitRecord, factors: Factors, statements: Sequence[Statement]
) -> Iterator[str]:
    """Yield each single number among the data, and each variable that is not just its column."""
    read = names_in(node for statement in statements for node in statement.all_expressions())
    for declared in factors.graph.program.declared("data"):
        name, recipe = declared.name, fit.data.encoder.recipe(declared.name)
        if name not in read or name not in fit.data.values:
            continue
        if not declared.type.shape and declared.type.scalar in ("int", "real"):
            yield code(f"{name} = {fit.data.values[name]:.12g}")
        elif recipe and isinstance(recipe.reading, Computed):
            yield f"the data {code(name)} were given as {code(recipe.reading.typed)}"
        elif recipe and recipe.reading.columns not in ((), (name,)):
            yield f"{code(name)} came from {joined([*map(code, recipe.reading.columns)])}"
