"""Leave-one-out cross-validation by Pareto-smoothed importance sampling.

Vehtari, Gelman and Gabry (2017), "Practical Bayesian model evaluation using leave-one-out
cross-validation and WAIC".
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import logsumexp

from stanmagic.arrays import Floats
from stanmagic.criticism.influence import explanation
from stanmagic.criticism.integrated_densities import integrated_densities
from stanmagic.criticism.pointwise import Densities, pointwise_densities
from stanmagic.criticism.refit_layout import RefitLayout, layout_of
from stanmagic.derived.fit_samples import FitSamples, derived_of
from stanmagic.diagnostics.checks import check
from stanmagic.diagnostics.verdicts import Checks, Status, brief_list
from stanmagic.draws.samples import Samples
from stanmagic.errors import StanError
from stanmagic.presentation import HasHtml
from stanmagic.stats import convergence, psis
from stanmagic.stats.row_draws import RowDraws

# Sivula, Magnusson, Matamoros and Vehtari (2020) found the standard error too small under this.
FEW_ROWS = 100
_MOST_REFITS_ADVISED = 10
REPEAT_THE_ROWS = (
    "A refit cannot leave out part of a weighted row. To refit, give each observation a row of its "
    'own, with a weight of 1: df.loc[df.index.repeat(df["w"])].assign(w=1).'
)
# Past this error in a refitted row's elpd, under 16 effective draws carry the whole estimate.
LARGEST_REFIT_ERROR = 0.25
# By the log-likelihood's name, so that `loo`, `compare`, the plot and the tab do the work once.
_estimates: WeakKeyDictionary[Samples, dict[str, Floats]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False, repr=False)
class Loo(HasHtml):
    """How well a fit predicts rows that it has not seen, as `Fit.loo` and `Fit.kfold` return it.

    Attributes
    ----------
    elpd, se : float
        The expected log predictive density (higher is better), and its standard error.
    p : float
        The effective number of parameters.
    pointwise, pareto_k : Series
        Each row's elpd and Pareto k, under the dataframe's index.
    influential : Index
        The rows whose estimate cannot be trusted, worst first.
    refit_error : Series or None
        The Monte Carlo error of each refitted row's elpd.
    verdict : str
        Whether the estimate is reliable, and what to do if it is not.
    """

    elpd: float
    se: float
    p: float
    pareto_k: "pd.Series[float]"
    pointwise: "pd.Series[float]"
    good_k: float  # The highest Pareto k that can be trusted.
    name: str  # The log-likelihood's.
    failed_checks: tuple[str, ...] = ()  # The checks that the fit itself failed.
    disagreement: str = ""  # How the program's own log_lik differs from its model block.
    notes: tuple[str, ...] = ()
    failed_refits: tuple[str, ...] = ()
    method: str = "LOO"
    folds: float = np.inf
    left_out: tuple[int, ...] = ()  # Each observation's group, if whole groups were left out.
    samples: Samples | None = None  # With `var_name`, this tells `compare` what was scored.
    var_name: str | None = None
    refit_error: "pd.Series[float] | None" = None  # Each row's Monte Carlo error, if refitted.
    explanation: str = ""  # What was seen about the rows that are not reliable.
    way_to_refit: str = ""  # Empty where refitting would be refused.
    is_in_row_order: bool = True  # False if the program may have reordered the data's rows.
    counts: Floats | None = None  # How many observations each row stands for.

    @property
    def n_observations(self) -> int:
        return len(self.pointwise) if self.counts is None else int(self.counts.sum())

    @property
    def influential(self) -> "pd.Index[Any]":
        """The labels of the rows whose estimate cannot be trusted, worst first."""
        return self._flagged.index

    @property
    def _flagged(self) -> "pd.Series[float]":
        is_flagged = (self.pareto_k > self.good_k).to_numpy() | self._is_imprecise
        return self.pareto_k[is_flagged].sort_values(ascending=False)

    @property
    def _is_imprecise(self) -> NDArray[np.bool_]:
        if self.refit_error is None:
            return np.zeros(len(self.pointwise), bool)
        return np.asarray(self.refit_error > LARGEST_REFIT_ERROR)

    @property
    def status(self) -> Status:
        if self.failed_checks or self.failed_refits:
            return "fail"
        return "pass" if self.influential.empty and not self.disagreement else "warn"

    @property
    def headline(self) -> str:
        failures = {
            "The fit failed its checks, so do not trust this: ": self.failed_checks,
            "A refit failed its checks, so do not trust this: ": self.failed_refits,
            f"{self.name} disagrees with the model block: ": self.disagreement,
        }
        # A group that was never seen is predicted badly for other reasons than overfitting.
        parameters = "" if self.left_out else f"; {self.p:.1f} effective parameters"
        failure = next((words for words, applies in failures.items() if applies), "")
        return (
            f"{failure}elpd {self.elpd:.1f} ± {self.se:.1f}, over {self.n_observations:,} "
            f"observations{parameters}."
        )

    @property
    def verdict(self) -> str:
        if self.failed_checks:
            return (
                f"The fit failed its checks ({', '.join(self.failed_checks)}), and LOO is only as "
                "good as its draws. Follow the advice in fit.checks first."
            )
        if self.failed_refits:
            return (
                f"These refits failed their checks: {brief_list(self.failed_refits, 10)}. Each is "
                "run as the fit was, so sample again with more iterations, and ask again."
            )
        if self.disagreement:
            return self.disagreement
        return " ".join([self._influence, *self.notes, self.caution]).rstrip()

    @property
    def _influence(self) -> str:
        if self._is_imprecise.any():
            rows = brief_list([str(row) for row in self.pointwise.index[self._is_imprecise]], 10)
            return (
                f"The estimate is not reliable for these rows, and is probably too low: {rows}. "
                "When they are left out, only a few of the refit's draws come close to predicting "
                f"them. {self.explanation}"
            ).rstrip()
        if self.method != "LOO":
            return "Every refit passed its checks, and had enough draws to score its rows."
        if self.influential.empty and self.refit_error is not None:
            return (
                "Every row now has a low Pareto k or a precise refit, so the estimate is reliable."
            )
        if self.influential.empty:
            return f"Every Pareto k is under {self.good_k:.2g}, so the estimate is reliable."
        rows = brief_list([f"{row} (k = {k:.2f})" for row, k in self._flagged.items()], 10)
        words = [
            f"The estimate may be too hopeful where a row sways the posterior by itself: {rows}.",
            self.explanation,
            self.way_to_refit,
        ]
        return " ".join(filter(None, words))

    @property
    def caution(self) -> str:
        what, count = "groups" if self.left_out else "observations", len(set(self.left_out))
        words = f"With under {FEW_ROWS} {what}, the standard error may be too small."
        return words if (count or self.n_observations) < FEW_ROWS else ""

    def __repr__(self) -> str:
        return f"{self.method}: {self.headline}\n{self.verdict}"


def loo(samples: Samples, var_name: str | None = None, checks: Checks | None = None) -> Loo:
    """Estimate each row's leave-one-out density from the fit's own draws, with no refit."""
    densities = pointwise_densities(samples, var_name)
    return in_order(psis_loo(samples, densities, var_name, checks), densities.order)


def in_order(result: Loo, order: NDArray[np.intp] | None) -> Loo:
    """Return the result with its rows in this order. None leaves them as they are."""
    if order is None:
        return result
    return replace(
        result,
        pareto_k=result.pareto_k.iloc[order],
        pointwise=result.pointwise.iloc[order],
        refit_error=None if result.refit_error is None else result.refit_error.iloc[order],
        counts=None if result.counts is None else result.counts[order],
        left_out=tuple(np.take(result.left_out, order).tolist()) if result.left_out else (),
    )


def psis_loo(
    samples: Samples, densities: Densities, var_name: str | None, checks: Checks | None
) -> Loo:
    """Return what `loo` does, with the rows in the order in which Stan has them."""
    name, rows, integrated = densities.name, densities.rows, integrated_densities(samples, var_name)
    if name not in (estimates := _estimates.setdefault(samples, {})):
        pieces = [RowDraws.of(integrated.values)] if integrated else densities.pieces()
        estimates[name] = np.hstack([_psis_estimates(piece, samples.shape[0]) for piece in pieces])
    pointwise, k, penalty = estimates[name].copy()
    if (bad := np.isnan(pointwise)).any():
        raise StanError(
            f"{name} is NaN or infinite for the rows {brief_list([*map(str, rows[bad])])}. "
            "Check that every element is assigned, and that generated quantities do not fail."
        )
    single, counts = pd.Series(pointwise, rows), densities.counts
    if counts is not None:
        pointwise, penalty = pointwise * counts, penalty * counts
    n_draws = len(integrated.values) if integrated else np.prod(samples.shape)
    p, good_k = float(penalty.sum()), min(psis.GOOD_K, 1 - 1 / np.log10(n_draws))
    checks = check(samples) if checks is None else checks
    derived, is_flagged = derived_of(samples), k > good_k
    return Loo(
        elpd=float(pointwise.sum()),
        se=standard_error(pointwise, counts=counts),
        counts=counts,
        p=p,
        pareto_k=pd.Series(k, rows, name="pareto_k"),
        pointwise=pd.Series(pointwise, rows, name="elpd"),
        good_k=float(good_k),
        name=name,
        disagreement=densities.disagreement,
        notes=(
            *densities.left_out_notes,
            *(integrated.notes if integrated else ()),
            *densities.notes,
        ),
        samples=samples,
        var_name=var_name,
        failed_checks=tuple(result.title for result in checks.results if result.status == "fail"),
        explanation=explanation(
            derived, single, is_flagged, integrated.parameter if integrated else None
        )
        if is_flagged.any()
        else "",
        way_to_refit=_way_to_refit(samples, densities, var_name, int(is_flagged.sum())),
        is_in_row_order=densities.is_in_row_order,
    )


def _way_to_refit(samples: Samples, densities: Densities, var_name: str | None, count: int) -> str:
    """Return the call that estimates the flagged rows again, if there is one that would run."""
    if not count or not isinstance(samples, FitSamples):
        return ""
    try:
        layout = layout_of(samples, densities, var_name)
    except StanError:
        return ""
    if densities.counts is not None:
        return REPEAT_THE_ROWS
    if layout.has_shared_rows or count > _MOST_REFITS_ADVISED:
        call = kfold_call(layout, var_name)
        return f"{call} avoids this, by fitting the model {_usual_folds(layout)} times."
    return f"fit.loo(refit=True{_var_name_argument(var_name)}) fits the model again without each."


def kfold_call(layout: RefitLayout, var_name: str | None) -> str:
    """Return the call that cross-validates these same observations."""
    return f"fit.kfold({_usual_folds(layout)}{_var_name_argument(var_name)})"


def _usual_folds(layout: RefitLayout) -> int:
    return min(10, len(np.unique(layout.rows)))


def _var_name_argument(var_name: str | None) -> str:
    return f', var_name="{var_name}"' if var_name else ""


def _psis_estimates(log_lik: RowDraws, n_chains: int) -> Floats:
    """Return each observation's elpd (NaN unless finite), Pareto k and effective parameters."""
    efficiency = _relative_efficiency(log_lik, n_chains)
    return np.hstack([*log_lik.map(lambda _, block: psis.leave_one_out(block, efficiency), "LOO")])


def fitted_density(log_lik: RowDraws) -> Floats:
    """Return the log of each observation's mean density, over the draws of a fit that saw it."""
    totals = log_lik.map(lambda _, block: logsumexp(block, axis=1))
    return np.asarray(np.hstack([*totals]) - np.log(log_lik.n_draws))


def standard_error(
    pointwise: ArrayLike, groups: Sequence[int] = (), counts: Floats | None = None
) -> float:
    """Return the standard error of the sum. Each row is the total of its `counts` observations.

    Rows that were left out together succeed or fail together, so a group counts as one.
    """
    values = np.asarray(pointwise, float)
    counts = np.ones(len(values)) if counts is None else counts
    deviations = values - counts * values.sum() / counts.sum()
    if groups:
        deviations = np.bincount(np.unique(groups, return_inverse=True)[1], deviations)
        counts = np.ones(len(deviations))
    total = counts.sum()
    return float(np.sqrt(total / (total - 1) * (deviations**2 / counts).sum()))


def _relative_efficiency(log_lik: RowDraws, n_chains: int) -> float:
    """Return the ESS as a share of the draws.

    It only sets how much of the tail is smoothed, so about 50 rows are enough.
    """
    rows = np.arange(0, log_lik.n_rows, max(1, log_lik.n_rows // 50))
    some = log_lik.read(rows).T.reshape(n_chains, log_lik.n_draws // n_chains, len(rows))
    ess = convergence.describe(some)[:, convergence.COLUMNS.index("ess_bulk")]
    ess = ess[np.isfinite(ess)]
    return float(ess.mean() / log_lik.n_draws) if len(ess) else 1.0
