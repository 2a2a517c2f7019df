"""Carries a series forward, each step on the steps that were drawn before it."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.series import outcomes_read_by, summaries_in_series, what_goes_in_order
from stanmagic.data import BoundData
from stanmagic.data.labels import row_names
from stanmagic.data.readings import Reading, Unrepeatable
from stanmagic.data.rebinding import FittedCoding
from stanmagic.data.sources.apply_reading import read
from stanmagic.data.sources.frames import Table, is_frame, table_of
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.variations import with_values
from stanmagic.data.wording import shown_all
from stanmagic.derived import shaping
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.replay_runs import Replayer, not_derived_error
from stanmagic.derived.row_order import require_rows_in_place
from stanmagic.derived.simulating import Past
from stanmagic.engine import require_memory
from stanmagic.errors import DataError, StanError
from stanmagic.fit_record import FitRecord
from stanmagic.prediction.expectation import as_the_user_wrote_it, cautions, outcome_named
from stanmagic.prediction.forecast_result import Forecast
from stanmagic.prediction.group_effects import (
    require_next_states,
    where_fitted_rows_change,
    with_members_drawn,
)
from stanmagic.prediction.new_rows import basis_of, seed_for
from stanmagic.prediction.time_points import fitted_times, future_times
from stanmagic.side_programs import edited_model
from stanmagic.transforms.replay_outputs import Quantity
from stanmagic.transforms.training_summaries import with_training_summaries

MOST_STEPS = 10_000
_BY_HAND = "Draw the forecast in generated quantities."


def forecast(fit: FitRecord, ahead: object, var_name: str | None, seed: int | None) -> Forecast:
    """Do the work of `Fit.forecast`."""
    derived, outcome = fit.samples.derived, outcome_named(fit, var_name)
    if fit.settings.method == "optimize":
        raise StanError("An optimised fit has one draw, which is no forecast. Fit with NUTS.")
    size, axis = _time_axis(fit, outcome)
    variable = _replicate_of(fit, outcome)
    table, steps = _rows_ahead(ahead)
    past = Past(fit.data.values[size], axis)
    index = future_times(fit.data, size, table, steps)
    data, unknown = _extended(fit, size, table, steps, outcome)
    require_next_states(fit, data)
    seed = seed_for(fit, "forecast", data, seed)
    replayer = with_members_drawn(
        _with_fitted_summaries(fit, data, size), fit.data.values, seed, True
    )
    require_memory(replayer.n_draws * np.size(data.values[outcome.source]), "That forecast")
    if place := where_fitted_rows_change(fit, replayer):
        reason = "Adding time points changes the densities of the fitted ones, so none can be added"
        raise not_derived_error(fit.model.program, reason, place, _BY_HAND)
    drawn = [other for other in derived.factors.outcomes if other.source in unknown]
    if any(set(outcomes_read_by(derived.factors, other)) & set(drawn) for other in drawn):
        replayed = derived.simulator(replayer, drawn, _BY_HAND, past).run(seed + 1)
    else:
        replayed = derived.with_gaps_observed(replayer).run(Quantity.REPLICATE, seed + 1)
    values = derived.to_variable_scale(replayed, variable, data.values)
    values = np.take(values, np.arange(past.length, past.length + steps), axis + 1)
    if not np.isfinite(values).all():
        cause = f" Stan said: {replayed.complaint.reason}" if replayed.complaint else ""
        raise StanError(
            f"{1 - np.isfinite(values).mean():.1%} of the forecast's values could not be drawn, or "
            f"grew without bound.{cause}"
        )
    return _result(fit, variable, values, size, axis, index)


def _time_axis(fit: FitRecord, outcome: Outcome) -> tuple[str, int]:
    """Return the size along which the model goes in order, and its axis in the outcome."""
    derived = fit.samples.derived
    require_rows_in_place(derived, outcome)
    if fit.data.encoder.ragged:
        raise StanError(f"Ragged groups cannot be carried forward. {_BY_HAND}")
    sizes = [(plain_name(size) or "", axis) for axis, size in enumerate(outcome.shape)]
    graph, sizes = derived.factors.graph, [pair for pair in sizes if pair[0] in fit.data.values]
    ordered = [pair for pair in sizes if what_goes_in_order(graph, pair[0])]
    if not ordered:
        name = as_the_user_wrote_it(fit, outcome.source or outcome.name)
        raise StanError(
            f"The model does not treat {name} as a series: no value depends on the ones before "
            "it. For later dates or times, give them as rows to fit.predict."
        )
    if len(ordered) > 1:
        names = " and ".join(size for size, _ in ordered)
        raise StanError(
            f"The model goes in order along {names}, so time could be either. {_BY_HAND}"
        )
    return ordered[0]


def _replicate_of(fit: FitRecord, outcome: Outcome) -> DerivedVariable:
    derived = fit.samples.derived
    if not outcome.source:
        reason = f"The way back from {outcome.name} to the data is not known"
        place = outcome.likelihoods[0].statement.location
        raise not_derived_error(fit.model.program, reason, place, _BY_HAND)
    derived.require(outcome, Quantity.REPLICATE, is_transformed_back=True)
    return DerivedVariable(f"{outcome.source}_rep", Quantity.REPLICATE, outcome, outcome.source)


def _rows_ahead(ahead: object) -> tuple[Table | None, int]:
    table = table_of(ahead) if is_frame(ahead) or isinstance(ahead, Mapping) else None
    steps = ahead if table is None else len(table)
    if (
        not isinstance(steps, Integral)
        or isinstance(steps, bool)
        or not 1 <= int(steps) <= MOST_STEPS
    ):
        raise StanError(
            f"forecast takes a number of steps from 1 to {MOST_STEPS:,}, or a dataframe with a row "
            f"for each step. It was given {steps!r}{'' if table is None else ' rows'}."
        )
    return table, int(steps)


def _extended(
    fit: FitRecord, size: str, table: Table | None, steps: int, wanted: Outcome
) -> tuple[BoundData, set[str]]:
    """Return the data with the steps added, and the outcomes that hold stand-ins there."""
    program, derived = fit.model.program, fit.samples.derived
    data = basis_of(derived).data
    coding, outcomes = FittedCoding(program, data), {o.source for o in derived.factors.outcomes}
    numbering = {name for gaps in data.encoder.gaps for name in (gaps.slots, gaps.is_missing)}
    changed, unknown = {size: np.array(data.values[size] + steps)}, set()
    for declared in program.declared("data"):
        name, axes = declared.name, [size in node.names() for node in declared.type.shape]
        if not any(axes):
            continue
        old, axis, reading = data.values[name], axes.index(True), coding.recipe(name).reading
        shape = (*old.shape[:axis], steps, *old.shape[axis + 1 :])
        is_readable = sum(axes) == 1 and not axis and not coding.recipe(name).keys
        is_there = table is not None and all(column in table for column in reading.columns)
        supplied = None
        if table and is_readable and is_there and not isinstance(reading, Unrepeatable):
            supplied = read(reading, table)
        if name in numbering:
            new = np.zeros(shape, int)
        elif name in outcomes and (name == wanted.source or not supplied or supplied.blank.any()):
            last = np.take(old, [-1], axis)  # It meets any bounds, and is drawn over.
            new = np.broadcast_to(np.nan_to_num(last, nan=np.nanmin(old)), shape)
            unknown.add(name)
        elif supplied is None:
            raise DataError(_why_lacking(name, reading, is_readable))
        else:
            new = coding.coded(name, supplied).data.reshape(shape)
        changed[name] = np.concatenate([old, new], axis)
    return with_values(program, data, changed), unknown


def _why_lacking(name: str, reading: Reading, is_readable: bool) -> str:
    columns = reading.columns
    if columns and isinstance(reading, Unrepeatable):
        return (
            f"A forecast needs the later values of {name}, which cannot be worked out as the "
            "fitted ones were. Make it a column of the fitted dataframe and of the future one, "
            "and fit again."
        )
    if not columns or not is_readable:
        return (
            f"A forecast needs the later values of {name}, which the fit did not read as a column "
            f"with a row for each step. Fit it from one. Or: {_BY_HAND}"
        )
    return (
        f"A forecast needs the later values of {shown_all(columns)}. Give them in a dataframe with "
        "a row for each step: fit.forecast(future)."
    )


def _with_fitted_summaries(fit: FitRecord, data: BoundData, size: str) -> Replayer:
    """Return a replayer for the longer data, in which mean(x) and the like stay as fitted."""
    fitted, program = fit.samples.derived.replayer, fit.model.program

    rows = summaries_in_series(fitted.factors.graph, size)
    if not rows.training_tokens and not rows.summaries_after:
        return replace(fitted, values=data.values)
    training = with_training_summaries(program, lambda _: [rows])
    values = data.values | {training.prefix + name: v for name, v in fitted.values.items()}
    return replace(fitted, model=edited_model(training.code, fit.model.threads), values=values)


def _result(
    fit: FitRecord,
    variable: DerivedVariable,
    values: Any,
    size: str,
    axis: int,
    index: "pd.Index[Any]",
) -> Forecast:
    name = variable.imitates
    labelled = replace(fit.data, labels=fit.data.labels | {size: row_names(index)})
    draws = shaping.replicate_array(
        values.reshape(*fit.samples.shape, *values.shape[1:]), variable, labelled
    )
    observed = fit.data.as_given(name) if name in fit.data.values else np.nan
    past = np.broadcast_to(observed, np.shape(fit.samples.derived.stan_data[name]))
    notes = [*cautions(fit), "Each step is drawn from the steps that were drawn before it."]
    return Forecast(
        draws.transpose("chain", "draw", draws.dims[2 + axis], ...).rename(
            as_the_user_wrote_it(fit, name)
        ),
        index,
        np.moveaxis(past, axis, 0).astype(float),
        fitted_times(fit.data, size),
        tuple(notes),
    )
