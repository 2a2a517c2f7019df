"""New observations, and the program's own generated quantities, for new rows."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.factors import Outcome
from stanmagic.analysis.outcomes import read_by_model
from stanmagic.data import BoundData
from stanmagic.data.encoding import NewRows
from stanmagic.derived import shaping, stand_ins
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.fitted_draws import is_same_value
from stanmagic.derived.in_numpy import against_stan
from stanmagic.derived.replay_runs import NotDerived, ReplayOutput
from stanmagic.derived.row_labels import element_names
from stanmagic.derived.row_order import is_in_row_order, label_source, require_rows_in_place
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.draws import labelling
from stanmagic.draws.roles import Roles
from stanmagic.draws.variable_role import role_of
from stanmagic.engine import RunLog, RunResult
from stanmagic.errors import DataError, StanError
from stanmagic.fit_record import FitRecord
from stanmagic.lang import BlockName, Program
from stanmagic.prediction.expectation import as_the_user_wrote_it, cautions
from stanmagic.prediction.group_effects import basis_for
from stanmagic.prediction.mediators import Mediation, mediation_for
from stanmagic.prediction.new_rows import (
    PredictionBasis,
    PreparedRun,
    encode_new_rows,
    prepare_run,
    seed_for,
)
from stanmagic.prediction.own_values import with_own_values
from stanmagic.prediction.prediction_result import Prediction, replicate_labels
from stanmagic.transforms.replay_outputs import Quantity

_NOTHING = "There is nothing to predict: the model block gives no data a distribution."


class PredictionError(StanError):
    """Stan could not compute a prediction."""


def predict(
    fit: FitRecord,
    sources: Sequence[object],
    columns: Mapping[str, str | Sequence[str]],
    new_groups: bool = False,
    varying: bool = True,
    seed: int | None = None,
) -> Prediction:
    """Do the work of `Fit.predict`."""
    if not fit.model.program.declared("parameters"):
        raise StanError("Prediction needs parameters. To simulate other rows, sample with them.")
    basis = basis_for(fit, sources, columns, new_groups, varying, seed)
    basis = with_own_values(fit, basis, bool(sources) and new_groups, seed)
    encode = partial(encode_new_rows, fit, basis, sources, columns)
    try:
        return _generate(fit, basis, encode(), seed)
    except (DataError, PredictionError) as error:
        # The outcome's column may be a placeholder, or left over from rows with more trials.
        prediction = _generate(fit, basis, encode(read_outcomes=False), seed)
        note = f"The outcome in these rows was left out, with all that needs it. {error}"
        return replace(prediction, messages=f"{note}\n{prediction.messages}".strip())


def _generate(fit: FitRecord, basis: PredictionBasis, new: NewRows, seed: int | None) -> Prediction:
    """Compute all that can be predicted for the rows, with notes on what cannot."""
    derived = fit.samples.derived
    variables, refusals = ([], []) if _is_for_other_data(basis, new) else _derivable(fit)
    if _changed_inputs(basis, new):
        for variable in variables:
            require_rows_in_place(derived, variable.outcome)
    keys = {(variable.outcome.name, variable.quantity) for variable in variables}
    run = prepare_run(basis, new, keys, with_own=True)
    plan, mediation = run.plan, mediation_for(derived, basis, new, variables)
    drawn_first = {outcome.name for outcome in mediation.outcomes} if mediation else set()
    refusals += [
        error
        for key, error in plan.why_not.items()
        if key and key[1] is Quantity.REPLICATE and key[0] not in drawn_first
    ]
    variables = [
        variable
        for variable in variables
        if (variable.outcome.name, variable.quantity) in plan.derived
        or (mediation and mediation.includes(variable))
    ]
    added = {n for g in fit.data.encoder.gaps for n in (g.imputed, *dict(g.filled).values())}
    own_outputs, drawn = plan.own - added, _random_quantities(fit.model.program)
    has_replicate = any(variable.quantity is Quantity.REPLICATE for variable in variables)
    if not has_replicate and not (own_outputs & drawn if refusals else own_outputs):
        raise next(iter([*refusals, *plan.why_not.values()]), StanError(_NOTHING))
    notes = [
        *([mediation.note] if mediation else []),
        *_left_out(fit, new, own_outputs, variables, refusals),
    ]
    if fit.settings.method == "optimize":
        own_outputs, variables, notes = _without_noise(fit, own_outputs, variables)
    seed = seed_for(fit, "predict", new.data, seed)
    arrays, data, log = _run_stan(fit, run, mediation, own_outputs, variables, seed)
    complaints = [f"{complaint.count:,} x {complaint}" for complaint in log.complaints]
    notes += _nan_notes(fit, arrays, complaints)
    for name, array in arrays.items():
        labels = replicate_labels(array, new.data)
        if labels != list(range(1, len(labels) + 1)):
            codes = brief_list([f"{at} is {label}" for at, label in enumerate(labels, 1)], 10)
            notes.append(f"In the draws of {name}, {codes}.")
    firsts = {
        o.outcome.name: o.name for o in reversed(variables) if o.quantity is Quantity.REPLICATE
    }
    by_row = [
        str(n) for n, array in arrays.items() if n in drawn and n in own_outputs and array.ndim > 2
    ]
    own_replicates = [n for n in by_row if n in fit.samples.group("posterior_predictive")] or by_row
    replicates = (*firsts.values(), *own_replicates)
    titles = {name: _title(fit, name, arrays[name]) for name in replicates}
    notes += _about_replicates(fit, titles, variables)
    messages = "\n".join(
        [*cautions(fit), log.printed, *complaints, *basis.notes, *run.notes, *notes]
    )
    tree = xr.DataTree.from_dict(
        {"predictions": arrays.map(labelling.in_users_order, True, [data])}
    )
    lines = "\n".join(filter(None, messages.splitlines()))
    return Prediction(tree, data, lines, replicates, next(iter(titles.values()), ""))


def _title(fit: FitRecord, name: str, draws: xr.DataArray) -> str:
    """Return what a replicate is of, as the user wrote it."""
    fitted = fit.samples.group("posterior_predictive").get(name, draws)
    imitated = role_of(draws).imitates or role_of(fitted).imitates
    return as_the_user_wrote_it(fit, imitated) if imitated else name


def _about_replicates(
    fit: FitRecord, titles: Mapping[str, str], variables: Sequence[DerivedVariable]
) -> Iterator[str]:
    """Yield a sentence for each replicate that is not simply a column of the data."""
    for name, title in titles.items():
        if not title.isidentifier() and not any(
            column.name == title for column in fit.data.encoder.columns
        ):
            yield f"{name} holds {title}."
    derived = fit.samples.derived
    for variable in (candidate for candidate in variables if candidate.name in titles):
        if derived.coverage(variable.outcome).censoring.any():
            yield f"{variable.name} is drawn with no censoring."
        if derived.is_from_own_past(variable):
            yield f"Each draw of {variable.name} is a whole series, drawn from its own past."


def _left_out(
    fit: FitRecord,
    new: NewRows,
    own_outputs: set[str],
    variables: Sequence[DerivedVariable],
    refusals: Sequence[StanError],
) -> list[str]:
    """Return a sentence on each outcome that gets no prediction, though others do."""
    derived = fit.samples.derived
    predicted = {
        variable.outcome.name for variable in variables if variable.quantity is Quantity.REPLICATE
    }
    missing = [
        e.name for e in derived.variables_of(Quantity.REPLICATE) if e.outcome.name not in predicted
    ]
    notes = [f"Left out: {brief_list(missing)}. {refusals[0]}"] if missing and refusals else []
    declared = {d.name for d in fit.model.program.declared("generated quantities")}
    lacking = sorted((declared & fit.samples.group("posterior_predictive").keys()) - own_outputs)
    if lacking and new.stand_ins:
        needed = stand_ins.depending_on(fit.model.program, new.stand_ins)
        if names := [name for name in lacking if name in needed]:
            absent = brief_list(sorted(new.stand_ins))
            notes.append(f"Left out: {brief_list(names)}, as the rows do not have {absent}.")
    return notes


def _derivable(fit: FitRecord) -> tuple[list[DerivedVariable], list[StanError]]:
    """Return the variables that can be derived, and the reasons why any others cannot."""
    derived, variables, refusals = fit.samples.derived, [], list[StanError]()
    try:
        if not derived.factors.is_understood and not fit.samples.group("posterior_predictive"):
            derived.density_check()
    except NotDerived as error:
        return [], [] if fit.model.program.declared("generated quantities") else [error]
    for variable in derived.variables.values():
        if variable.is_one_step:
            continue
        try:
            if variable.quantity is Quantity.REPLICATE:
                derived.require(variable.outcome, variable.quantity, variable.is_transformed_back)
            derived.density_check()
            variables.append(variable)
        except NotDerived as error:
            refusals.append(error)
    return variables, refusals


def _is_for_other_data(basis: PredictionBasis, new: NewRows) -> bool:
    """Return whether all that is new is read by generated quantities alone, as an x_new is."""
    old = basis.data.values
    is_changed = any(not is_same_value(value, old[name]) for name, value in new.data.values.items())
    return is_changed and not _changed_inputs(basis, new)


def _changed_inputs(basis: PredictionBasis, new: NewRows) -> set[str]:
    """Return the data that the model block reads and that have new values."""
    old, read = basis.data.values, read_by_model(graph_of(basis.replayer.model.program))
    return {
        name for name, value in new.data.values.items() if not is_same_value(value, old[name])
    } & read


def _random_quantities(program: Program) -> set[str]:
    """Return the generated quantities that are random."""
    steps = graph_of(program).steps("generated quantities")
    return flow.downstream(flow.drawn(steps), steps)


def _run_stan(
    fit: FitRecord,
    run: PreparedRun,
    mediation: Mediation | None,
    own_outputs: set[str],
    variables: Sequence[DerivedVariable],
    seed: int,
) -> tuple[xr.Dataset, BoundData, RunLog]:
    """Return the draws, and the data with the labels of any outcome that has its own."""
    program, derived, shape = fit.model.program, fit.samples.derived, fit.samples.shape
    copied = own_outputs & {d.name for d in program.declared("transformed parameters")}
    simulated = {
        variable.name: derived.replay(variable, run.replayer, seed)
        for variable in variables
        if derived.is_from_own_past(variable)
    }
    if mediation and (
        in_turn := [variable.name for variable in variables if mediation.includes(variable)]
    ):
        simulated |= dict.fromkeys(in_turn, mediation.simulator.run(seed))
    outcomes: dict[Quantity, dict[Outcome, None]] = {}
    for variable in (variable for variable in variables if variable.name not in simulated):
        outcomes.setdefault(variable.quantity, {})[variable.outcome] = None
    replayers = {Quantity.REPLICATE: derived.with_gaps_observed(run.replayer)}
    runs: dict[Quantity | None, ReplayOutput] = {
        quantity: against_stan.replay(
            replayers.get(quantity, run.replayer), [*wanted], quantity, seed
        )
        for quantity, wanted in outcomes.items()
    }
    if copied or (own_outputs and not any(result.generated for result in runs.values())):
        own = Quantity.BY_ROW if copied else None
        runs[own] = run.replayer.run(own, seed)
    arrays, data = {}, run.data
    for variable in variables:
        replayed = simulated.get(variable.name) or runs[variable.quantity]
        values = derived.to_variable_scale(replayed, variable, run.data.values)
        values = values.reshape(*shape, *values.shape[1:])
        outcome, data = label_source(derived, variable.outcome, data)
        if variable.quantity is Quantity.REPLICATE:
            arrays[variable.name] = shaping.replicate_array(
                values, replace(variable, outcome=outcome), data
            )
        else:
            has_density = np.asarray(~np.isnan(values).all(axis=(0, 1)))
            has_density |= not has_density.any()  # So that a failure is seen.
            arrays[variable.name] = shaping.log_likelihood_array(values, has_density, outcome, data)
    if own_outputs:
        outputs = ChainMap(*(result.generated for result in runs.values()))
        shaped = {name: a.reshape(*shape, *a.shape[1:]) for name, a in outputs.items()}
        unwanted = {d.name for d in program.declarations} - own_outputs
        blocks: tuple[BlockName, ...] = ("transformed parameters", "generated quantities")
        # lp gives the result a shape, even with no variables.
        result = RunResult(shaped, {"lp": np.zeros(shape)})
        tree = labelling.to_tree(result, program, run.data, Roles({}, (), ()), blocks, unwanted)
        for name, array in tree["posterior"].to_dataset().items():
            if not is_in_row_order(derived, str(name)):
                dim = f"{name}_dim_0"
                labels = element_names(str(name), np.arange(array.shape[2]))
                array = array.rename({array.dims[2]: dim})
                data = replace(data, indexes=data.indexes | {dim: labels})
            arrays[str(name)] = array
    logs = [result.log for result in (*runs.values(), *simulated.values())]
    complaints = {complaint.kind: complaint for log in logs for complaint in log.complaints}
    return xr.Dataset(arrays), data, replace(logs[0], complaints=tuple(complaints.values()))


def _without_noise(
    fit: FitRecord, own_outputs: set[str], variables: Sequence[DerivedVariable]
) -> tuple[set[str], list[DerivedVariable], list[str]]:
    """Leave out what is random, with a note, or raise if nothing of use is left.

    An optimised fit has one point, where a random quantity would be one draw and no estimate.
    """
    program = fit.model.program
    exact = [variable for variable in variables if variable.quantity is Quantity.LOG_LIK]
    random = own_outputs & _random_quantities(program) | {
        variable.name for variable in variables if variable not in exact
    }
    if not random:
        return own_outputs, exact, []
    problem = (
        f"An optimised fit would give one random draw of {', '.join(sorted(random))}, and that is "
        'no prediction. Fit with --method laplace (in Python, method="laplace"), which is as quick.'
    )
    steps = graph_of(program).steps("generated quantities")
    if not own_outputs - random - flow.downstream(fit.samples.group("observed_data"), steps):
        raise StanError(problem)
    return own_outputs - random, exact, [problem]


def _nan_notes(fit: FitRecord, predicted: xr.Dataset, complaints: Sequence[str]) -> list[str]:
    """Return notes on NaNs. Raise for one, unless the program gave NaN for the fitted rows too."""
    notes = []
    for name, array in predicted.items():
        if not (share := float(array.isnull().mean()) if array.size else 0):
            continue
        notes.append(f"{name} is NaN in {share:.1%} of its values.")
        if role_of(array).is_derived and not complaints:
            notes.append("The model block gives those rows no distribution.")
        elif not fit.samples.is_prior and (
            role_of(array).is_derived or not fit[str(name)].isnull().any()
        ):
            cause = f"Stan said: {complaints[0]}\n" if complaints else ""
            raise PredictionError(
                f"For these rows, {notes[-1]} {cause}Check that they lie in the range that the "
                "model is for."
            )
    return notes
