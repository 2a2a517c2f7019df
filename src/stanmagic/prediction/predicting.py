"""New observations, and the program's own generated quantities, for new rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.outcomes import read_by_model
from stanmagic.data import BoundData
from stanmagic.data.encoding import NewRows
from stanmagic.data.labels import path_labels
from stanmagic.data.readings import Label
from stanmagic.derived import shaping, stand_ins
from stanmagic.derived.derivable import DerivedVariable
from stanmagic.derived.replay_runs import NotDerived
from stanmagic.derived.row_labels import element_names
from stanmagic.derived.row_order import is_in_row_order, label_source, require_rows_in_place
from stanmagic.diagnostics.verdicts import few
from stanmagic.draws import labelling
from stanmagic.draws.intervals import summarise
from stanmagic.draws.roles import Roles
from stanmagic.draws.samples import Names, Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.engine import RunLog, RunResult
from stanmagic.errors import DataError, StanError
from stanmagic.fit_record import FitRecord
from stanmagic.lang import BlockName, Program
from stanmagic.prediction.expectation import as_the_user_wrote_it, cautions
from stanmagic.prediction.group_effects import basis_for
from stanmagic.prediction.mediators import Mediation, mediation_for
from stanmagic.prediction.new_rows import Basis, Prepared, encoded, prepared, seed_for
from stanmagic.prediction.tables import frame_by_row
from stanmagic.presentation import HasHtml
from stanmagic.transforms.replay_outputs import Quantity

_NOTHING = "There is nothing to predict: the model block gives no data a distribution."


class PredictionError(StanError):
    """Stan could not compute a prediction."""


@dataclass(frozen=True, eq=False, repr=False)
class Prediction(HasHtml):
    """Generated quantities for new data: one draw for each of the fit's."""

    idata: xr.DataTree
    data: BoundData
    messages: str
    replicates: tuple[str, ...] = ()  # One for each outcome.
    title: str = ""  # What a single replicate is of, as the user wrote it.

    @property
    def samples(self) -> Samples:
        tree = {"posterior": self.idata["predictions"].to_dataset()}
        return Samples(xr.DataTree.from_dict(tree))

    def __getitem__(self, name: str) -> xr.DataArray:
        return self.samples.element(name) if "[" in name else self.samples.variable(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self.samples.variables)

    def summary(
        self, var_names: Names = None, *, prob: float | None = None, hdi: bool = False
    ) -> pd.DataFrame:
        samples = self.samples
        table = summarise(samples, samples.select(var_names), prob, hdi)
        return table.drop(columns=["mcse_mean", "ess_bulk", "ess_tail", "r_hat"])

    def to_frame(self, prob: float | None = None, var_name: str | None = None) -> pd.DataFrame:
        """`mean`, `sd`, `lower` and `upper` of the new observations, under the rows' index."""
        if var_name is None and len(self.replicates) != 1:
            raise StanError(f"Say which variable is meant, with var_name=: {', '.join(self)}.")
        draws = self[var_name or self.replicates[0]]
        labels = _categories(draws, self.data)
        if labels and not any(isinstance(each, str) for each in labels):  # Ratings from 0, say.
            draws = draws.copy(data=np.array(labels)[draws.values - 1])
        return frame_by_row(draws, self.data, prob)

    @property
    def is_one_column(self) -> bool:
        """Whether there is one outcome with a number in each row, which `to_frame` then shows."""
        if len(self.replicates) != 1:
            return False
        draws = self[self.replicates[0]]
        return draws.ndim == 3 and not any(
            isinstance(e, str) for e in _categories(draws, self.data)
        )

    @property
    def notes(self) -> list[str]:
        """The messages, and what the table of a single outcome leaves out."""
        others = [name for name in self if name not in self.replicates]
        return [
            *self.messages.splitlines(),
            *([f"To see {few(others)} too, use .summary()."] if others else []),
        ]

    def __repr__(self) -> str:
        if not self.is_one_column:
            return f"{self.summary()!r}\n{self.messages}".rstrip()
        return "\n".join([f"Predicted {self.title}:", repr(self.to_frame()), *self.notes])


def predict(
    fit: FitRecord,
    sources: Sequence[object],
    columns: Mapping[str, str | Sequence[str]],
    new_groups: bool = False,
    varying: bool = True,
    seed: int | None = None,
) -> Prediction:
    if not fit.model.program.declared("parameters"):
        raise StanError("Prediction needs parameters. To simulate other rows, sample with them.")
    basis = basis_for(fit, sources, columns, new_groups, varying, seed)
    encode = partial(encoded, fit, basis, sources, columns)
    try:
        return _generate(fit, basis, encode(), seed)
    except (DataError, PredictionError) as error:
        # The outcome's column may be a placeholder, or left over from rows with more trials.
        prediction = _generate(fit, basis, encode(read_outcomes=False), seed)
        note = f"The outcome in these rows was left out, with all that needs it. {error}"
        return replace(prediction, messages=f"{note}\n{prediction.messages}".strip())


def _generate(fit: FitRecord, basis: Basis, new: NewRows, seed: int | None) -> Prediction:
    derived = fit.samples.derived
    offers, refusals = ([], []) if _is_for_other_data(basis, new) else _derivable(fit)
    if _changed_inputs(basis, new):
        for offer in offers:
            require_rows_in_place(derived, offer.outcome)
    keys = {(each.outcome.name, each.quantity) for each in offers}
    ready = prepared(basis, new, keys, with_own=True)
    plan, mediation = ready.plan, mediation_for(derived, basis, new, offers)
    drawn_first = {each.name for each in mediation.outcomes} if mediation else set()
    refusals += [
        error
        for key, error in plan.why_not.items()
        if key and key[1] is Quantity.REPLICATE and key[0] not in drawn_first
    ]
    offers = [
        each
        for each in offers
        if (each.outcome.name, each.quantity) in plan.derived
        or (mediation and mediation.draws(each))
    ]
    own, drawn = plan.own, _drawn(fit.model.program)
    has_replicate = any(each.quantity is Quantity.REPLICATE for each in offers)
    if not has_replicate and not (own & drawn if refusals else own):
        raise next(iter([*refusals, *plan.why_not.values()]), StanError(_NOTHING))
    notes = [*([mediation.note] if mediation else []), *_left_out(fit, new, own, offers, refusals)]
    if fit.settings.method == "optimize":
        own, offers, notes = _without_noise(fit, own, offers)
    seed = seed_for(fit, "predict", new.data, seed)
    arrays, data, log = _computed(fit, ready, mediation, own, offers, seed)
    complaints = [f"{each.count:,} x {each}" for each in log.complaints]
    notes += _gaps(fit, arrays, complaints)
    for name, array in arrays.items():
        labels = _categories(array, new.data)
        if labels != list(range(1, len(labels) + 1)):
            codes = few([f"{at} is {label}" for at, label in enumerate(labels, 1)], 10)
            notes.append(f"In the draws of {name}, {codes}.")
    firsts = {o.outcome.name: o.name for o in reversed(offers) if o.quantity is Quantity.REPLICATE}
    by_row = [str(n) for n, array in arrays.items() if n in drawn and n in own and array.ndim > 2]
    own_replicates = [n for n in by_row if n in fit.samples.group("posterior_predictive")] or by_row
    replicates = (*firsts.values(), *own_replicates)
    titles = {name: _title(fit, name, arrays[name]) for name in replicates}
    notes += _about_replicates(fit, titles, offers)
    messages = "\n".join([*cautions(fit), log.printed, *complaints, *basis.notes, *notes])
    tree = xr.DataTree.from_dict({"predictions": arrays})
    lines = "\n".join(filter(None, messages.splitlines()))
    return Prediction(tree, data, lines, replicates, next(iter(titles.values()), ""))


def _title(fit: FitRecord, name: str, draws: xr.DataArray) -> str:
    own = fit.samples.group("posterior_predictive").get(name, draws)
    imitated = role_of(draws).imitates or role_of(own).imitates
    return as_the_user_wrote_it(fit, imitated) if imitated else name


def _about_replicates(
    fit: FitRecord, titles: Mapping[str, str], offers: Sequence[DerivedVariable]
) -> Iterator[str]:
    """Yield a sentence for each replicate that is not simply a column of the data."""
    for name, title in titles.items():
        if not title.isidentifier() and not any(
            each.name == title for each in fit.data.encoder.columns
        ):
            yield f"{name} holds {title}."
    derived = fit.samples.derived
    for offer in (each for each in offers if each.name in titles):
        if derived.coverage(offer.outcome).censoring.any():
            yield f"{offer.name} is drawn with no censoring."
        if derived.is_from_own_past(offer):
            yield f"Each draw of {offer.name} is a whole series, drawn from its own past."


def _left_out(
    fit: FitRecord,
    new: NewRows,
    own: set[str],
    offers: Sequence[DerivedVariable],
    refusals: Sequence[StanError],
) -> list[str]:
    """Return a sentence on each outcome that gets no prediction, though others do."""
    derived = fit.samples.derived
    had = {each.outcome.name for each in offers if each.quantity is Quantity.REPLICATE}
    missing = [
        e.name for e in derived.variables_of(Quantity.REPLICATE) if e.outcome.name not in had
    ]
    notes = [f"Left out: {few(missing)}. {refusals[0]}"] if missing and refusals else []
    declared = {each.name for each in fit.model.program.declared("generated quantities")}
    lacking = sorted((declared & fit.samples.group("posterior_predictive").keys()) - own)
    if lacking and new.stand_ins:
        needed = stand_ins.depending_on(fit.model.program, new.stand_ins)
        if names := [name for name in lacking if name in needed]:
            absent = few(sorted(new.stand_ins))
            notes.append(f"Left out: {few(names)}, as the rows do not have {absent}.")
    return notes


def _categories(draws: xr.DataArray, data: BoundData) -> list[Label]:
    """What 1, 2, ... stand for in a replicate, if its outcome had labels."""
    recipe = data.encoder.recipe(role_of(draws).imitates)
    is_coded = recipe and recipe.groups and draws.dtype.kind == "i"
    return path_labels(recipe.groups or ()) if recipe and is_coded else []


def _derivable(fit: FitRecord) -> tuple[list[DerivedVariable], list[StanError]]:
    """What can be derived, and why a replicate cannot."""
    derived, offers, refusals = fit.samples.derived, [], list[StanError]()
    try:
        if not derived.factors.is_understood and not fit.samples.group("posterior_predictive"):
            derived.density_check()
    except NotDerived as error:
        return [], [error] * (not fit.model.program.declared("generated quantities"))
    for offer in (each for each in derived.variables.values() if not each.is_one_step):
        try:
            if offer.quantity is Quantity.REPLICATE:
                derived.require(offer.outcome, offer.quantity, offer.is_transformed_back)
            derived.density_check()
            offers.append(offer)
        except NotDerived as error:
            refusals.append(error)
    return offers, refusals


def _is_for_other_data(basis: Basis, new: NewRows) -> bool:
    """Whether all that is new is read by generated quantities alone, as an x_new is."""
    old = basis.data.values
    is_changed = any(not _is_same(value, old[name]) for name, value in new.data.values.items())
    return is_changed and not _changed_inputs(basis, new)


def _changed_inputs(basis: Basis, new: NewRows) -> set[str]:
    """Return the data that the model block reads and that have new values."""
    old, read = basis.data.values, read_by_model(graph_of(basis.replayer.model.program))
    return {
        name for name, value in new.data.values.items() if not _is_same(value, old[name])
    } & read


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (
        isinstance(one, np.ndarray | int | float) and np.array_equal(one, other, equal_nan=True)
    )


def _drawn(program: Program) -> set[str]:
    steps = graph_of(program).steps("generated quantities")
    return flow.downstream(flow.drawn(steps), steps)


def _computed(
    fit: FitRecord,
    ready: Prepared,
    mediation: Mediation | None,
    own: set[str],
    offers: Sequence[DerivedVariable],
    seed: int,
) -> tuple[xr.Dataset, BoundData, RunLog]:
    """Return the draws, and the data with the labels of any outcome that has its own."""
    program, derived, shape = fit.model.program, fit.samples.derived, fit.samples.shape
    copied = own & {each.name for each in program.declared("transformed parameters")}
    simulated = {
        each.name: derived.replay(each, ready.replayer, seed)
        for each in offers
        if derived.is_from_own_past(each)
    }
    if mediation and (in_turn := [each.name for each in offers if mediation.draws(each)]):
        simulated |= dict.fromkeys(in_turn, mediation.simulator.run(seed))
    quantities: list[Quantity | None] = [
        *dict.fromkeys(each.quantity for each in offers if each.name not in simulated)
    ]
    quantities += [Quantity.BY_ROW] if copied else []
    runs = {each: ready.replayer.run(each, seed) for each in quantities or ([None] if own else [])}
    arrays, data = {}, ready.data
    for offer in offers:
        replayed = simulated.get(offer.name) or runs[offer.quantity]
        values = derived.to_variable_scale(replayed, offer, ready.data.values)
        values = values.reshape(*shape, *values.shape[1:])
        outcome, data = label_source(derived, offer.outcome, data)
        if offer.quantity is Quantity.REPLICATE:
            arrays[offer.name] = shaping.replicate(values, replace(offer, outcome=outcome), data)
        else:
            has_density = np.asarray(~np.isnan(values).all(axis=(0, 1)))
            has_density |= not has_density.any()  # So that a failure is seen.
            arrays[offer.name] = shaping.log_likelihood(values, has_density, outcome, data)
    if own:
        written = {**runs[next(reversed(runs))].own, **runs[next(iter(runs))].own}
        shaped = {name: a.reshape(*shape, *a.shape[1:]) for name, a in written.items()}
        unwanted = {each.name for each in program.declarations} - own
        blocks: tuple[BlockName, ...] = ("transformed parameters", "generated quantities")
        result = RunResult(
            shaped, {"lp": np.zeros(shape)}
        )  # It has a shape even with no variables.
        tree = labelling.to_tree(result, program, ready.data, Roles({}, (), ()), blocks, unwanted)
        for name, array in tree["posterior"].to_dataset().items():
            if not is_in_row_order(derived, str(name)):
                dim = f"{name}_dim_0"
                labels = element_names(str(name), np.arange(array.shape[2]))
                array = array.rename({array.dims[2]: dim})
                data = replace(data, indexes=data.indexes | {dim: labels})
            arrays[str(name)] = array
    logs = [each.log for each in (*runs.values(), *simulated.values())]
    complaints = {each.kind: each for log in logs for each in log.complaints}
    return xr.Dataset(arrays), data, replace(logs[0], complaints=tuple(complaints.values()))


def _without_noise(
    fit: FitRecord, own: set[str], offers: Sequence[DerivedVariable]
) -> tuple[set[str], list[DerivedVariable], list[str]]:
    """An optimised fit has one point, where a random quantity would be one draw and no estimate."""
    program, exact = (
        fit.model.program,
        [each for each in offers if each.quantity is Quantity.LOG_LIK],
    )
    random = own & _drawn(program) | {each.name for each in offers if each not in exact}
    if not random:
        return own, exact, []
    problem = (
        f"An optimised fit would give one random draw of {', '.join(sorted(random))}, and that is "
        'no prediction. Fit with --method laplace (in Python, method="laplace"), which is as quick.'
    )
    steps = graph_of(program).steps("generated quantities")
    if not own - random - flow.downstream(fit.samples.group("observed_data"), steps):
        raise StanError(problem)
    return own - random, exact, [problem]


def _gaps(fit: FitRecord, predicted: xr.Dataset, complaints: Sequence[str]) -> list[str]:
    """NaN is an error, unless the program gave it for the fitted rows too."""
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
