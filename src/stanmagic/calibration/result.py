"""The result of a calibration: its table, its test of each quantity, and its verdict."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from stanmagic.calibration import checkpoint
from stanmagic.calibration.trial_results import FIGURES, Failure, RankedTrial, TrialResult
from stanmagic.diagnostics.verdicts import BITS, Status, brief_list
from stanmagic.docstrings import with_parameters
from stanmagic.errors import StanError
from stanmagic.result_table import returns_table
from stanmagic.stats import uniformity

_OF_THE_FIT = ("n_divergences", "n_max_treedepth", "n_bad_ebfmi", "warning_code", "seconds")
COLUMNS = (
    *("trial", "parameter", "ground_truth", "rank_statistic", "L", "mean", "sd", "z_score"),
    *("shrinkage", "r_hat", "ess_bulk", "ess_tail", *_OF_THE_FIT),
)
_FEW_TRIALS = 100
_FEWEST_EFFECTIVE = 0.5  # A typical fit's ESS, as a share of the draws that it is ranked among.
_SLOW = "mixes too slowly"


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationRecord:
    """The results of the trials, and the tests of their ranks. `Calibration` adds the plots."""

    outcomes: tuple[TrialResult, ...]  # By trial number, which counts from 0.
    n_sims: int  # How many were asked for.
    seed: int
    notes: tuple[str, ...] = ()
    is_plan_known: bool = True  # An old checkpoint does not say how many were asked for.

    @classmethod
    @with_parameters(path="The file that `sbc` was given as its checkpoint.")
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a checkpoint, even while a run is adding to it. This needs no CmdStan.

        Returns
        -------
        Calibration
            The result of the trials that the file holds.

        Examples
        --------
        >>> stanmagic.sbc(model, data=df, n_sims=4, chains=2, checkpoint="study.jsonl")
        >>> stanmagic.Calibration.load("study.jsonl")
        """
        stored = checkpoint.read(Path(path).expanduser())
        outcomes = tuple(stored.outcomes[trial] for trial in sorted(stored.outcomes))
        n_sims = max(max(stored.outcomes, default=0) + 1, stored.planned or 0)
        notes = tuple(stored.header["notes"])
        return cls(outcomes, n_sims, stored.seed, notes, is_plan_known=stored.planned is not None)

    @property
    def _ranked(self) -> list[RankedTrial]:
        return [trial for trial in self.outcomes if isinstance(trial, RankedTrial)]

    @property
    def failures(self) -> list[Failure]:
        return [trial for trial in self.outcomes if isinstance(trial, Failure)]

    @property
    def n_attempted(self) -> int:
        return len(self.outcomes)

    @property
    def n_ranked(self) -> int:
        return len(self._ranked)

    @property
    def L(self) -> int:
        """The highest possible rank."""
        return next((trial.L for trial in self._ranked), 0)

    @cached_property
    def _rows(self) -> pd.DataFrame:
        ranked = self._ranked
        figures = np.concatenate(
            [np.empty((0, len(FIGURES))), *(trial.figures for trial in ranked)]
        )
        rows = pd.DataFrame(figures, columns=list(FIGURES)).astype({"rank_statistic": np.int64})
        rows["parameter"] = [name for trial in ranked for name in trial.names]
        lengths = np.array([len(trial.names) for trial in ranked], dtype=int)
        for name in ("trial", "L", *_OF_THE_FIT):
            rows[name] = np.repeat([getattr(trial, name) for trial in ranked], lengths)
        prior_sd = rows.groupby("parameter")["ground_truth"].transform("std")
        rows["z_score"] = (rows["mean"] - rows["ground_truth"]) / rows["sd"]
        rows["shrinkage"] = 1 - (rows["sd"] / prior_sd.where(prior_sd > 0)) ** 2
        return rows[list(COLUMNS)]

    @cached_property
    def constants(self) -> list[str]:
        """Quantities that equal their truth in every draw of every trial, and so test nothing."""
        rows = self._rows
        is_exact = (rows["sd"] == 0) & (rows["mean"] == rows["ground_truth"])
        always = is_exact.groupby(rows["parameter"], sort=False).all()
        return list(always.index[always.to_numpy(bool)])

    @property
    @returns_table
    def table(self) -> pd.DataFrame:
        """A row for each trial and quantity. It is a copy, free to change."""
        return self._rows[~self._rows["parameter"].isin(self.constants)].reset_index(drop=True)

    @cached_property
    def ranks(self) -> dict[str, uniformity.Integers]:
        """Each quantity's ranks, in the order of the trials."""
        groups = self.table.groupby("parameter", sort=False)["rank_statistic"]
        return {str(name): ranks.to_numpy() for name, ranks in groups}

    @property
    def alpha(self) -> float:
        """The significance level of each quantity's test (Bonferroni's, so any correlation is
        safe).
        """
        return uniformity.FALSE_ALARMS / max(1, len(self.ranks))

    @cached_property
    def _tests(self) -> pd.DataFrame:
        rows, top, alpha = [], self.L, self.alpha
        for name, ranks in self.ranks.items():
            log_gamma = uniformity.log_gamma(ranks, top)
            limit = uniformity.log_threshold(len(ranks), top, alpha)
            problem = uniformity.direction(ranks, top) if log_gamma < limit else ""
            # Ranks among draws that are not independent pile up at both ends in any program.
            if problem == "too narrow" and self._median_ess[name] < _FEWEST_EFFECTIVE * top:
                problem = _SLOW
            rows.append((len(ranks), log_gamma, limit, problem))
        columns = ["n", "log_gamma", "threshold", "problem"]
        return pd.DataFrame(rows, pd.Index(list(self.ranks), name="parameter"), columns)

    @cached_property
    def _median_ess(self) -> pd.Series[float]:
        return self._rows.groupby("parameter")["ess_bulk"].median()

    @property
    def _too_slow(self) -> list[str]:
        """The quantities whose chains mix too slowly for their failed test to mean anything."""
        return [str(name) for name, problem in self._tests["problem"].items() if problem == _SLOW]

    @returns_table
    def summary(self) -> pd.DataFrame:
        """Tabulate the test of whether each quantity's ranks are uniform.

        Returns
        -------
        DataFrame
            A row for each quantity, with its median z-score and shrinkage. It fails when
            `log_gamma` is under `threshold`, and `problem` then says how.

        Examples
        --------
        >>> calibration.summary()
        """
        return self._tests.join(self._medians.add_prefix("median_"))

    @cached_property
    def _medians(self) -> pd.DataFrame:
        return self._rows.groupby("parameter")[["z_score", "shrinkage"]].median()

    @property
    def directions(self) -> dict[str, list[str]]:
        """The quantities that fail, worst first, by what is wrong with their posterior."""
        names: dict[str, list[str]] = {}
        for name, problem in self._tests.sort_values("log_gamma")["problem"].items():
            if problem not in ("", _SLOW):
                names.setdefault(problem, []).append(str(name))
        return names

    @property
    def miscalibrated(self) -> list[str]:
        problems = self._tests["problem"].items()
        return [str(name) for name, problem in problems if problem not in ("", _SLOW)]

    @property
    @returns_table
    def fits(self) -> pd.DataFrame:
        """A row for each ranked trial: its diagnostics, and its lowest bulk ESS a second."""
        groups = self.table.groupby("trial")
        fits = self._rows.groupby("trial")[list(_OF_THE_FIT)].first()
        fits["ess_bulk"] = groups["ess_bulk"].min()
        return fits.assign(ess_per_second=fits["ess_bulk"] / fits["seconds"])

    @property
    def warnings(self) -> dict[str, int]:
        """How many fits had each warning."""
        codes = [trial.warning_code for trial in self._ranked]
        return {name: sum(bool(code & bit) for code in codes) for name, bit in BITS.items()}

    @property
    def status(self) -> Status:
        if self.miscalibrated:
            return "fail"
        is_finished = self.is_plan_known and self.n_ranked == self.n_sims
        return "pass" if self.ranks and is_finished and not self._too_slow else "warn"

    @property
    def ok(self) -> bool:
        """Whether every trial was ranked, and no quantity fails."""
        return self.status == "pass"

    @property
    def verdict(self) -> str:
        if self.miscalibrated:
            ways = (f"{way} for {brief_list(names)}" for way, names in self.directions.items())
            return f"Miscalibrated. The posterior is {'; '.join(ways)}."
        if slow := self._too_slow:
            factor = math.ceil(2 * self.L / self._median_ess[slow].min())
            return (
                f"No verdict: the chains mix too slowly to rank {brief_list(slow)}, whose "
                "posterior looks too narrow. Multiply both --iter-sampling and --thin-ranks by "
                f"{factor}."
            )
        if not self.ranks:
            return "No verdict: nothing that varies was ranked."
        if failed := len(self.failures):
            return (
                f"No clean verdict: {failed:,} trial{'s' if failed > 1 else ''} did not finish. "
                "The rest show no miscalibration, but a fault may lie just where the fits fail."
            )
        if not self.is_plan_known:
            return (
                "No clean verdict: this old checkpoint does not say whether its run finished. Its "
                "trials show no miscalibration. Run its line again to settle it."
            )
        if not self.ok:
            return "No clean verdict: the run is unfinished. Its trials show no miscalibration yet."
        if self.n_sims < _FEW_TRIALS:
            return "No sign of miscalibration. With so few trials, only a gross error would show."
        return "No sign of miscalibration."

    @property
    def tally(self) -> str:
        """The counts of the trials, such as "98 ranked of 100 attempted"."""
        planned = f" ({self.n_sims:,} planned)" if self.n_attempted < self.n_sims else ""
        return f"{self.n_ranked:,} ranked of {self.n_attempted:,} attempted{planned}"

    def __repr__(self) -> str:
        return f"{self.verdict} {self.tally}."


@with_parameters(runs="Results of `sbc`, by the name to show for each.")
@returns_table
def compare_calibrations(runs: Mapping[str, CalibrationRecord]) -> pd.DataFrame:
    """Set calibrations side by side, such as those of two ways to write one model.

    Returns
    -------
    DataFrame
        A row for each run: its numbers of ranked and failed trials and of miscalibrated
        quantities, its speed, and the share of its fits with each warning.

    Examples
    --------
    >>> stanmagic.compare_calibrations({"centred": calibration})
    """
    if not isinstance(runs, Mapping) or not all(
        isinstance(r, CalibrationRecord) for r in runs.values()
    ):
        raise StanError('Name each result of sbc: compare_calibrations({"a": one, "b": other}).')
    rows = {}
    for name, run in runs.items():
        fits, ranked = run.fits, run.n_ranked or np.nan
        rows[name] = {
            "ranked": run.n_ranked,
            "failed": len(run.failures),
            "miscalibrated": len(run.miscalibrated),
            "seconds": fits["seconds"].mean(),
            "ess_per_second": fits["ess_per_second"].mean(),
            **{warning: count / ranked for warning, count in run.warnings.items()},
            "any_warning": (fits["warning_code"] > 0).sum() / ranked,
        }
    return pd.DataFrame.from_dict(rows, orient="index")
