"""Reads a dataframe for a formula: its model, its priors, and all the data of its program."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.data.encoder import FittedColumn
from stanmagic.data.formula_record import FormulaRecord
from stanmagic.data.labels import look_alikes, path_labels, recode
from stanmagic.data.readings import Label, Numbers
from stanmagic.data.sources.frames import Table
from stanmagic.data.sources.rowwise import columns_in
from stanmagic.data.sources.supplied import Supplied, any_in_row, from_column
from stanmagic.data.validation.suspect_rows import suspect_rows
from stanmagic.data.wording import counted, shown, shown_all
from stanmagic.errors import DataError, StanError
from stanmagic.formula.additions import read_additions, response_of
from stanmagic.formula.assembly import assemble, category_words, family_for
from stanmagic.formula.design import DesignReader
from stanmagic.formula.factors import columns_of, labels_in_order
from stanmagic.formula.families import Family
from stanmagic.formula.parsing import MEAN, ParsedFormula, parse
from stanmagic.formula.regression_model import PRIOR_SWITCH, Regression
from stanmagic.formula.response import constant_outcome_error, read_outcome
from stanmagic.formula.result_priors import choose_priors
from stanmagic.formula.terms.varying_effects import VaryingEffects

_ONLY_OUTCOMES = (
    " A formula gives its predictors no distribution, so only its outcome can be imputed. For a "
    "predictor, write the model in Stan, with a line such as x ~ normal(mu_x, sd_x)."
)


@dataclass(frozen=True)
class FormulaData:
    """A formula's model, with the values for its data block."""

    regression: Regression
    record: FormulaRecord
    by_row: Mapping[str, Supplied]  # Each has the reading that gives it for new rows.
    others: Mapping[str, Any]
    labels: Mapping[str, list[Label]]
    columns: tuple[FittedColumn, ...]
    notes: tuple[str, ...]
    to_predict: pd.DataFrame | None = None  # The rows that lack only the outcome, for --impute.
    n_dropped: int = 0  # The rows that are not fitted, counting any that are predicted.


def read_formula_data(
    formula: str,
    table: Table,
    family_name: str = "gaussian",
    link: str | None = None,
    priors: Mapping[str, Any] | None = None,
    is_prior_only: bool = False,
    drop_missing: bool = False,
    imputes: bool = False,
) -> FormulaData:
    """Return all that Stan needs. For the prior alone, the table may lack the outcome."""
    parsed = parse(formula, table.names)
    family, left = family_for(parsed, family_name, link), parsed.left
    response_of(left, family)
    if not (outcome_columns := columns_in(left.value.tree)):
        raise StanError(f"The outcome {left.name} uses no column. Put backticks around its name.")
    has_outcome = not is_prior_only or any(name in table for name in outcome_columns)
    if not has_outcome and family.support in ("ordered", "unordered"):
        raise DataError(
            f"The {family.name} family needs the column {left.name} even for the prior alone, to "
            "know its categories. Any values will do, if each category is among them."
        )
    atoms = [left.value] if has_outcome else []
    atoms += [*left.additions(), *(a for right in parsed.rights.values() for a in right.atoms())]
    names = list(dict.fromkeys(name for atom in atoms for name in columns_of(atom, table)))
    outcome_names = columns_of(left.value, table) if has_outcome else []
    n_given = len(table)
    table, to_predict = _without_outcome(table, names, outcome_names) if imputes else (table, None)
    table, notes = _complete_rows(table, names, outcome_names, drop_missing, imputes)
    y, about_outcome = _outcome(parsed, family, family_name, table) if has_outcome else (None, [])
    by_row = ({"y": y} if y else {}) | read_additions(left, family, table, y)

    reader = DesignReader(table)
    categories = path_labels(y.paths or ()) if y and family.support == "unordered" else ()
    regression, choices = assemble(
        formula, parsed, family, priors or {}, categories, lambda v: reader.varying_matrix(v)[1]
    )
    labels: dict[str, list[Label]] = {}
    for term in regression.terms():
        by_row |= term.read(reader)
        labels |= term.labels(by_row)
    _require_effects_apart_from_noise(regression, by_row)
    if not is_prior_only:
        _require_some_noise(regression, by_row)
    chosen = choose_priors(regression, choices, by_row, labels, is_prior_only)
    others = {"N": len(table), PRIOR_SWITCH: int(is_prior_only), **chosen.data}
    others |= {size: len(own) for size, own in labels.items()}
    record = FormulaRecord(
        formula,
        left.name,
        chosen.priors,
        regression.group_variables(),
        values_for_prior=((PRIOR_SWITCH, 1),),
        only_for_densities=tuple((n, x) for n, x in [("weights", 1), ("cens", 0)] if n in by_row),
        only_for_noise=(("se", 1),) if "se" in by_row and not regression.response.is_cut else (),
    )
    supplied = [from_column(table, name) for name in names]
    columns = tuple(map(_fitted_column, supplied))
    notes += [*about_outcome, *_notes_on_categories(categories)]
    notes += [*_notes_on_terms(parsed, family, reader), *suspect_rows(supplied)]
    notes += [*_notes_on_labels(columns), *chosen.notes]
    if is_prior_only:
        record.require_proper_priors()
        role = "only set its scale" if has_outcome else "is not in the data, and not needed"
        notes.append(f"These are draws from the prior alone. The outcome {role}.")
    regression = replace(regression, forms=chosen.forms)
    return FormulaData(
        regression,
        record,
        by_row,
        others,
        labels,
        columns,
        tuple(notes),
        to_predict,
        n_given - len(table),
    )


def _outcome(
    parsed: ParsedFormula, family: Family, asked_for: str, table: Table
) -> tuple[Supplied, list[str]]:
    try:
        return read_outcome(parsed.left, family, table)
    except DataError as error:
        if (asked_for, family.name) != ("binomial", "bernoulli"):
            raise
        raise DataError(
            "With no trials, the binomial family is the bernoulli family. For counts out of a "
            f"total write successes | trials(total), or cbind(successes, failures). {error}"
        ) from None


def _without_outcome(
    table: Table, names: Sequence[str], outcome: Sequence[str]
) -> tuple[Table, pd.DataFrame | None]:
    """Set aside the rows that lack only their outcome. Return the others, and then those."""
    others = [name for name in names if name not in outcome]

    def is_blank(columns: Sequence[str]) -> Any:
        blanks = (any_in_row(from_column(table, name).blank) for name in columns)
        return np.logical_or.reduce([np.zeros(len(table), bool), *blanks])

    is_aside = is_blank(outcome) & ~is_blank(others)
    if not is_aside.any():
        return table, None
    aside = table.take(np.flatnonzero(is_aside))
    rows = pd.DataFrame({name: aside.column(name) for name in others}, aside.index)
    return table.take(np.flatnonzero(~is_aside)), rows


def _complete_rows(
    table: Table, names: list[str], outcome: Sequence[str], drop_missing: bool, imputes: bool
) -> tuple[Table, list[str]]:
    """Return the table without its incomplete rows, if asked, and a note on those."""
    columns = [from_column(table, name) for name in names]
    gaps = [f"{g.origin} is missing{g.where(g.blank)}" for g in columns if g.blank.any()]
    if gaps and not drop_missing:
        imputing = _ONLY_OUTCOMES if imputes else ""
        if all(column.column in outcome for column in columns if column.blank.any()):
            imputing = " To predict them from the fit, add --impute (in Python, impute=True)."
        raise DataError(
            f"{'; '.join(gaps)}. Fill them in, or leave those rows out: --drop-missing (in Python, "
            f"drop_missing=True).{imputing}"
        )
    blank = np.logical_or.reduce(
        [np.zeros(len(table), bool), *(any_in_row(g.blank) for g in columns)]
    )
    if blank.all():
        raise DataError("The dataframe has no complete row in the columns that the formula uses.")
    if not gaps:
        return table, []
    note = f"Dropped {counted(int(blank.sum()), 'row')} of {len(table):,}: {'; '.join(gaps)}."
    return table.take(np.flatnonzero(~blank)), [note]


def _require_effects_apart_from_noise(
    regression: Regression, by_row: Mapping[str, Supplied]
) -> None:
    """Refuse an effect for each row, if the family has a spread of its own to estimate too."""
    response = regression.response
    has_known_noise = response.has_se and not response.has_sigma_beside_se
    if not regression.family.is_continuous or has_known_noise:
        return
    for term in regression.predictors[0].others:
        if isinstance(term, VaryingEffects):
            index = by_row[term.index]
            has_repeats = response.has_weights and (by_row["weights"].data > 1).any()
            if len(index.paths or ()) == len(index.data) and not has_repeats:
                raise DataError(
                    f"Each group of {':'.join(term.by)} has one row, so its effect cannot be told "
                    "from the noise. The groups go after the |, as in (x | group)."
                )


def _require_some_noise(regression: Regression, by_row: Mapping[str, Supplied]) -> None:
    """Refuse a constant outcome, if its spread is to be estimated: that has no posterior."""
    y = by_row["y"].data
    has_other_spread = by_row.keys() & {"se", "cens", "row_offset"}
    if regression.family.is_continuous and not has_other_spread and len(y) > 1 and not np.ptp(y):
        raise constant_outcome_error(regression.response.name, f"{y[0]:g}")


def _notes_on_terms(parsed: ParsedFormula, family: Family, reader: DesignReader) -> list[str]:
    notes = []
    if family.has_cutpoints and not parsed.rights[MEAN].common.has_intercept:
        notes.append("The cutpoints take the intercept's place, so taking it out changes nothing.")
    nestings = {key for right in parsed.rights.values() for key in right.nestings}
    for key in sorted(nestings & reader.factors.keys()):
        if isinstance(factor := reader.factors[key], Numbers):
            notes.append(
                f"The / after {factor.name} makes an interaction, as in R, and does not divide. To "
                f"divide, write I({factor.name} / ...)."
            )
    return notes


def _notes_on_categories(categories: Sequence[Label]) -> list[str]:
    pairs = zip(category_words(categories), categories[1:], strict=True)
    renamed = [f"{word} is {shown(label)}" for word, label in pairs if word != str(label)]
    return [f"In the results' names, {', '.join(renamed)}."] if renamed else []


def _notes_on_labels(columns: Sequence[FittedColumn]) -> list[str]:
    return [
        f'In column "{column.name}", {shown_all(alike)} look alike but are kept apart.'
        for column in columns
        for alike in look_alikes(column.labels or ())
    ]


def _fitted_column(column: Supplied) -> FittedColumn:
    if column.is_numeric and column.categories is None:
        return FittedColumn(column.columns[0], tuple((column.data * 1).tolist()))
    labels = labels_in_order(column)
    return FittedColumn(column.columns[0], tuple(recode(*column.distinct, labels).tolist()), labels)
