"""Cross-validation by refitting: by folds, by groups, or for the rows that sway the posterior."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.arrays import Floats
from stanmagic.checked_model import CheckedModel
from stanmagic.criticism.influence import far_worse_rows
from stanmagic.criticism.loo import (
    LARGEST_REFIT_ERROR,
    REPEAT_THE_ROWS,
    Loo,
    fitted_density,
    in_order,
    kfold_call,
    psis_loo,
    standard_error,
)
from stanmagic.criticism.pointwise import pointwise_densities
from stanmagic.criticism.refit_layout import Places, RefitLayout, layout_of
from stanmagic.criticism.refitting import RefitJob, RefitScores, held_out_replayer
from stanmagic.data import variations
from stanmagic.data.fitted_columns import columns_of
from stanmagic.data.reshaping.reshaped_rows import key_columns
from stanmagic.derived.replicates import Replicates
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.draws.roles import find_roles
from stanmagic.engine import Placement, Wording, WorkerDied, make_settings, run_tasks
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.prediction import row_columns
from stanmagic.prediction.new_rows import basis_of, seed_for

MOST_REFITS = 1000
_WORTH_WORKERS = 30  # Seconds in all. Under that, starting them costs more than they save.


def kfold(
    fit: FitRecord,
    k: int,
    by: Any,
    var_name: str | None,
    seed: int | None,
    placement: Placement,
    quiet: bool,
) -> Loo:
    """Do the work of `Fit.kfold`."""
    densities = pointwise_densities(fit.samples, var_name)
    layout = layout_of(fit.samples, densities, var_name)
    counts = densities.counts
    if by is None and layout.has_shared_rows:  # A row of a grid is all of one key's observations.
        by = key_columns(fit.data).get(layout.size)
    if counts is not None and by is None:
        raise StanError(REPEAT_THE_ROWS)
    folds, left_out = _folds(fit, layout, k, by, seed)
    pointwise, errors, failed = _refit(fit, layout, folds, seed, placement, quiet)
    rows, fitted = densities.rows, np.hstack([*map(fitted_density, densities.pieces())])
    explanation = far_worse_rows(pd.Series(fitted, rows), errors > LARGEST_REFIT_ERROR)
    if counts is not None:
        pointwise, fitted = pointwise * counts, fitted * counts
    result = Loo(
        elpd=float(pointwise.sum()),
        se=standard_error(pointwise, left_out, counts),
        counts=counts,
        p=float((fitted - pointwise).sum()),
        pareto_k=pd.Series(np.nan, rows, name="pareto_k"),
        pointwise=pd.Series(pointwise, rows, name="elpd"),
        good_k=np.inf,
        name=densities.name,
        failed_refits=tuple(f"fold {number + 1} ({checks})" for number, checks in failed.items()),
        disagreement=densities.disagreement,
        notes=densities.notes,
        method=f"{k}-fold cross-validation"
        + (f" by {by if isinstance(by, str) else 'group'}" if by is not None else ""),
        folds=k if k < len(pointwise) else np.inf,
        left_out=left_out,
        samples=fit.samples,
        var_name=var_name,
        refit_error=pd.Series(errors, rows, name="refit_error"),
        explanation=explanation,
    )
    return in_order(result, densities.order)


def loo_with_refits(
    fit: FitRecord, var_name: str | None, seed: int | None, placement: Placement, quiet: bool
) -> Loo:
    """Return LOO, with each row that has a high Pareto k scored by a refit without it."""
    densities = pointwise_densities(fit.samples, var_name)
    rough = psis_loo(fit.samples, densities, var_name, fit.checks)
    doubtful = np.flatnonzero(rough.pareto_k.to_numpy() > rough.good_k)
    if not len(doubtful):
        return in_order(rough, densities.order)
    if rough.counts is not None:
        raise StanError(REPEAT_THE_ROWS)
    layout = layout_of(fit.samples, densities, var_name)
    if layout.has_shared_rows:
        raise StanError(
            "A row holds several observations, so one cannot be left out by itself. Use "
            f"{kfold_call(layout, var_name)}."
        )
    if len(doubtful) > MOST_REFITS:
        raise StanError(
            f"{len(doubtful):,} rows would each need a refit, past the limit of {MOST_REFITS:,}. "
            f"Use {kfold_call(layout, var_name)}."
        )
    exact, errors, failed = _refit(
        fit, layout, [layout.rows[[at]] for at in doubtful], seed, placement, quiet
    )
    is_refitted = np.isin(np.arange(len(exact)), doubtful)
    pointwise = pd.Series(
        np.where(is_refitted, exact, rough.pointwise), rough.pointwise.index, name="elpd"
    )
    is_imprecise = errors > LARGEST_REFIT_ERROR
    pareto_k = rough.pareto_k.mask(is_refitted & ~is_imprecise, 0)
    names = [str(row) for row in pointwise.index[doubtful]]
    result = replace(
        rough,
        elpd=float(pointwise.sum()),
        se=standard_error(pointwise),
        p=rough.p + rough.elpd - float(pointwise.sum()),
        pareto_k=pareto_k,
        pointwise=pointwise,
        refit_error=pd.Series(errors, pointwise.index, name="refit_error"),
        explanation=far_worse_rows(rough.pointwise, is_imprecise),
        failed_refits=tuple(f"row {names[number]} ({checks})" for number, checks in failed.items()),
        notes=(
            f"The model was fitted again without each of the rows {brief_list(names, 10)}.",
            *rough.notes,
        ),
    )
    return in_order(result, densities.order)


def _folds(
    fit: FitRecord, layout: RefitLayout, k: int, by: Any, seed: int | None
) -> tuple[list[Places], tuple[int, ...]]:
    """Return the rows of each fold, and if `by` is given, each observation's group."""
    if not isinstance(k, Integral) or isinstance(k, bool) or not 2 <= k <= MOST_REFITS:
        raise StanError(
            f"k is {k!r}, but must be a whole number from 2 to {MOST_REFITS:,}. For groups, "
            "write by=."
        )
    count, used = fit.data.values[layout.size], np.unique(layout.rows)
    units = np.arange(count)
    if by is not None:
        columns = columns_of(fit.data, layout.size)
        rows = Replicates("the fit", "", "", np.empty((0, count)), None, layout.size, False)
        column = (
            columns[by]
            if isinstance(by, str) and by in columns
            else row_columns.covariate(fit.samples, rows, by)
        )
        units = pd.factorize(column)[0]
    distinct, sizes = np.unique(units[used], return_counts=True)
    if k > len(distinct):
        what = "rows" if by is None else "groups"
        if len(distinct) < 2:
            raise StanError(f"Cross-validation needs two {what} or more, and there is only one.")
        raise StanError(
            f"There are {len(distinct):,} {what}, too few for {k} folds. Pass k={len(distinct)}, "
            "to leave out one at a time."
        )
    # With no seed, fits of the same rows get the same folds, which makes their difference sharper.
    order = np.random.default_rng(
        0 if seed is None else make_settings({"seed": seed}).seed
    ).permutation(len(distinct))
    fold_of, filled = np.full(count, -1), np.zeros(k, int)
    for at in order[np.argsort(-sizes[order], kind="stable")]:
        fold_of[distinct[at]] = emptiest = filled.argmin()
        filled[emptiest] += sizes[at]
    folds = [np.flatnonzero(fold_of[units] == fold) for fold in range(k)]
    return folds, () if by is None else tuple(units[layout.rows].tolist())


def _refit(
    fit: FitRecord,
    layout: RefitLayout,
    folds: Sequence[Places],
    seed: int | None,
    placement: Placement,
    quiet: bool,
) -> tuple[Floats, Floats, dict[int, str]]:
    """Return each left-out observation's elpd and Monte Carlo error, and any failed checks."""
    program, basis = fit.model.program, basis_of(fit.samples.derived)
    tried = variations.subset(program, basis.data, layout.size, folds[0])
    if variations.has_free_rows(program, fit.data, layout.size):
        held_out_replayer(basis, tried, layout.targets).model.build()
    if placement == Placement() and fit.log.seconds * len(folds) < _WORTH_WORKERS:
        placement = Placement(workers=1)
    model = CheckedModel.like(fit.model) if placement.workers != 1 else fit.model
    settings = replace(fit.settings, seed=seed_for(fit, "refit", fit.data, seed))
    job = RefitJob(
        model,
        fit.data,
        settings,
        find_roles(program),
        fit.omit,
        layout.size,
        folds,
        layout.targets,
        placement.workers == 1,
    )
    scores = {
        target.name: np.full((2, *mask.shape), np.nan)
        for target, mask in zip(layout.targets, layout.masks, strict=True)
    }
    failed = {}

    def keep(number: int, result: RefitScores | WorkerDied) -> None:
        if isinstance(result, WorkerDied) or result.error:
            reason = result.reason if isinstance(result, WorkerDied) else result.error
            raise StanError(
                f"Refit {number + 1} of {len(folds)} failed, so there is no estimate. {reason}"
            )
        for name, elpd in result.elpd.items():
            scores[name][:, folds[number]] = elpd
        if result.failed_checks:
            failed[number] = ", ".join(result.failed_checks)

    run_tasks(
        job,
        range(len(folds)),
        keep,
        placement,
        Wording("Refitting", "refit"),
        cores_per_task=settings.threads_per_chain,
        quiet=quiet,
    )
    pointwise, errors = np.hstack(
        [score[:, mask] for score, mask in zip(scores.values(), layout.masks, strict=True)]
    )
    if not np.isfinite(pointwise[np.isin(layout.rows, np.concatenate(folds))]).all():
        raise StanError(
            "A row that was left out has no density under any draw of its refit, so there is no "
            "estimate."
        )
    return pointwise, errors, dict(sorted(failed.items()))
