"""`sbc()`: plans a calibration, runs its trials, and keeps each as it ends."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stanmagic import options
from stanmagic.calibration import checkpoint as checkpoints
from stanmagic.calibration.identity import identity
from stanmagic.calibration.planning import plan
from stanmagic.calibration.result import CalibrationRecord
from stanmagic.calibration.study import Generator, Quantities, Study
from stanmagic.calibration.trial import TrialJob
from stanmagic.calibration.trial_results import (
    HOPELESS,
    Failure,
    RankedTrial,
    TrialResult,
    with_shared_names,
)
from stanmagic.checked_model import Names
from stanmagic.draws.samples import Patterns
from stanmagic.engine import Placement, Wording, WorkerDied, run_tasks
from stanmagic.errors import SamplingError, StanError
from stanmagic.model import Model
from stanmagic.presentation import Displayed
from stanmagic.runtime import progress
from stanmagic.runtime.stopping import Stopped, stoppable

if TYPE_CHECKING:
    from stanmagic.plots.calibration_plots import CalibrationPlots
    from stanmagic.reports.report import Report

_WORDING = Wording("Calibrating", "trial", users_code="The generator or a quantity")
_REACH = "are in the error's .finished, which in a notebook is sys.last_value.finished"


class Calibration(CalibrationRecord, Displayed):
    """The result of `sbc`: its table, its test of each quantity, its verdict and its plots.

    Attributes
    ----------
    verdict : str
        What the trials show.
    ok : bool
        Whether every trial was ranked, and no quantity fails.
    miscalibrated : list of str
        The quantities that fail.
    directions : dict
        Those quantities, by whether the posterior is too high, too low, too narrow or too wide.
    table : DataFrame
        A row for each trial and quantity.
    fits : DataFrame
        A row for each fit, with its diagnostics.
    warnings : dict
        How many fits had each warning.
    failures : list
        The trials that did not finish, each with `.trial` and `.reason`.
    constants : list of str
        The quantities that always equal their true value, and so are left out.
    plot
        The plots, as in `calibration.plot.ecdf()`.
    """

    @property
    def plot(self) -> "CalibrationPlots":
        """The plots: `calibration.plot.ecdf()`, `calibration.plot.coverage()`, and so on."""
        from stanmagic.plots.calibration_plots import CalibrationPlots

        return CalibrationPlots(self)

    def report(self) -> "Report":
        """Make the report of this calibration.

        Returns
        -------
        Report
            A notebook shows it, and `.save("sbc.html")` writes it as one offline page.

        Examples
        --------
        >>> calibration.report()
        """
        from stanmagic.reports.calibration_report import calibration_report

        return calibration_report(self)

    def _repr_html_(self) -> str:
        return self.report().saved_html()


class CalibrationStopped(Stopped):
    """Stop was pressed. `finished` is the Calibration of the trials that had ended."""

    def __init__(self, finished: Calibration, checkpoint: Path | None = None) -> None:
        resume = (
            f"To resume, run the same line again: they are kept in {checkpoint}."
            if checkpoint
            else "This run cannot be resumed. For one that can, add --checkpoint study.jsonl (in "
            'Python, checkpoint="study.jsonl"), and after Stop run the same line again.'
        )
        super().__init__(f"Stopped. The {finished.n_ranked:,} finished trials {_REACH}.\n{resume}")
        self.finished = finished


class CalibrationError(StanError):
    """The run could not go on. `finished` is the Calibration of the trials that had ended."""

    def __init__(self, cause: StanError, finished: Calibration) -> None:
        super().__init__(f"{cause}\nThe {finished.n_ranked:,} finished trials {_REACH}.")
        self.finished = finished


@options.takes(
    options.SBC,
    subject="sbc has",
    model="The Model to test.",
    generator="A Model with no parameters, or a function of a NumPy Generator that returns "
    "a dict. It gives true values and data under the model's names. With none, "
    "both are drawn from the model's own priors and likelihood, and `data` gives "
    "the rest.",
    sources="The data that the generator does not give: dataframes, dicts or JSON files.",
)
def sbc(
    model: Model,
    generator: Generator | None = None,
    *sources: object,
    n_sims: int = 1000,
    quantities: Quantities | None = None,
    thin_ranks: int | None = None,
    timeout: float | None = None,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    data: object = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    levels: Names = None,
    groups: Names = None,
    drop_missing: bool = False,
    allow_nonfinite: Names = (),
    expressions: Mapping[str, str] | None = None,
    namespace: Mapping[str, object] | None = None,
    chains: int | None = None,
    iter_warmup: int | None = None,
    iter_sampling: int | None = None,
    adapt_delta: float | None = None,
    max_treedepth: int | None = None,
    seed: int | None = None,
    thin: int | None = None,
    inits: Any = None,
    metric: str | None = None,
    step_size: float | None = None,
    threads_per_chain: int | None = None,
    parallel_chains: int | None = None,
    preset: str | None = None,
    method: str | None = None,
    algorithm: str | None = None,
    draws: int | None = None,
    iter: int | None = None,
    int_time: float | None = None,
    jacobian: bool | None = None,
    omit: Patterns = (),
    quiet: bool = False,
) -> Calibration:
    """Test a program by fitting it to many simulated data sets whose true values are known.

    This is simulation-based calibration (SBC).

    Returns
    -------
    Calibration
        The verdict, a test of each quantity, a table of the trials, and plots.

    Examples
    --------
    >>> stanmagic.sbc(model, data=df, n_sims=20, chains=2, checkpoint="study.jsonl")
    """
    chosen = options.given_options(options.SBC, locals())
    options.require_valid(options.SBC, chosen | {"n_sims": n_sims})
    n_sims, placement = int(n_sims), Placement(workers, executor)
    with stoppable(), checkpoints.opened(checkpoint) as store, progress.silenced(quiet):
        stored = store.stored if store else None
        seed = stored.seed if stored and seed is None else seed
        if stored and metric is None:  # A study that began under another default goes on with it.
            chosen["metric"] = stored.metric
        study, notes = plan(model, generator, sources, quantities, chosen | {"seed": seed})
        if store:
            store.begin(identity(study), notes)
        ended = (
            {n: outcome for n, outcome in stored.outcomes.items() if n < n_sims} if stored else {}
        )
        trials = [n for n in range(n_sims) if _is_due(ended.get(n), study.timeout)]

        def result() -> Calibration:
            outcomes = tuple(ended[trial] for trial in sorted(ended))
            return Calibration(outcomes, n_sims, study.settings.seed, notes)

        if store and (trials or not (stored and stored.is_finished)):
            store.plan(n_sims)
        try:
            _run_trials(study, trials, ended, n_sims, store, placement, quiet)
        except KeyboardInterrupt:
            if not ended:
                raise
            raise CalibrationStopped(result(), store.path if store else None) from None
        except StanError as error:
            if not result().n_ranked:
                raise
            raise CalibrationError(error, result()) from None
        return result()


def _is_due(earlier: TrialResult | None, timeout: float | None) -> bool:
    """Return whether a trial has to be run.

    A failure may have been the machine's, so it is tried again, unless time would run out again.
    """
    if isinstance(earlier, Failure):
        return earlier.timeout is None or timeout is None or timeout > earlier.timeout
    return earlier is None


def _run_trials(
    study: Study,
    trials: Sequence[int],
    ended: dict[int, TrialResult],
    n_sims: int,
    store: checkpoints.Checkpoint | None,
    placement: Placement,
    quiet: bool,
) -> None:
    """Run the trials.

    Each outcome goes into `ended` and the checkpoint at once, so Stop loses none.
    """
    any_worked = any(isinstance(outcome, RankedTrial) for outcome in ended.values())
    first = range(min(HOPELESS, n_sims))

    def keep(trial: int, result: TrialResult | WorkerDied) -> None:
        nonlocal any_worked
        outcome = Failure(trial, result.reason) if isinstance(result, WorkerDied) else result
        ended[trial] = with_shared_names(outcome)
        if store:
            store.add(outcome)
        any_worked = any_worked or isinstance(outcome, RankedTrial)
        # By number, not by order of ending: among many workers, failures end first.
        if not any_worked and all(number in ended for number in first):
            raise _hopeless([ended[number] for number in first])

    run_tasks(
        TrialJob(study),
        trials,
        keep,
        placement,
        _WORDING,
        is_failure=lambda outcome: isinstance(outcome, Failure),
        n_earlier=n_sims - len(trials),
        cores_per_task=study.settings.threads_per_chain,
        quiet=quiet,
    )


def _hopeless(outcomes: Sequence[TrialResult]) -> SamplingError:
    failures = [outcome for outcome in outcomes if isinstance(outcome, Failure)]
    advice = "\nRaise the timeout, or leave it out." if failures[0].timeout else ""
    which = f"Each of the first {len(failures)} trials" if failures[1:] else "The trial"
    return SamplingError(
        f"{which} failed, so the run was stopped. The first cause:\n{failures[0].reason}{advice}"
    )
