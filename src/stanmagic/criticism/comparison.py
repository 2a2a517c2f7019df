"""Compares fits by how well they predict."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.arrays import Floats
from stanmagic.criticism.comparable import require_same_observations
from stanmagic.criticism.loo import Loo, loo, standard_error
from stanmagic.docstrings import with_parameters
from stanmagic.draws.foreign import as_samples
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.presentation import Displayed
from stanmagic.stats.stacking import stacking_weights

# Under this, a difference is too small to matter and its error is itself unreliable: Sivula,
# Magnusson, Matamoros and Vehtari (2020), "Uncertainty in Bayesian leave-one-out cross-validation
# based model comparison".
SMALL_DIFFERENCE = 4


class Comparison(Displayed, pd.DataFrame):
    """A DataFrame, best first, that also says in `verdict` what can be concluded from it."""

    @property
    def verdict(self) -> str:
        return str(self.attrs["verdict"])

    def __repr__(self) -> str:
        return f"{super().__repr__()}\n\n{self.verdict}"


@with_parameters(
    fits="Two or more fits, or results of `loo` or `kfold`, by the name to show for each.",
    var_name="The outcome or log-likelihood to compare them on, if there are several.",
)
def compare(fits: Mapping[str, Any], var_name: str | None = None) -> Comparison:
    """Rank fits of the same observations by how well they predict, by cross-validation.

    Returns
    -------
    DataFrame
        A row for each fit, best first: `elpd` and its `se`, `elpd_diff` (elpd less the best one)
        and its standard error `dse`, `p`, `n_influential` and `weight`, which is its share of
        the mixture that predicts best (stacking). Its `.verdict` says what can be concluded.

    Examples
    --------
    >>> stanmagic.compare({"fuller": fit, "simple": other_fit})
    """
    require_several(fits)
    results = {name: _loo(name, fit, var_name) for name, fit in fits.items()}
    require_same_observations(results)
    best = max(results.values(), key=lambda result: result.elpd)
    rows = {
        name: {
            "elpd": result.elpd,
            "se": result.se,
            "elpd_diff": result.elpd - best.elpd,
            "dse": standard_error(
                result.pointwise.to_numpy() - best.pointwise.to_numpy(), best.left_out, best.counts
            ),
            "p": result.p,
            "n_influential": len(result.influential),
        }
        for name, result in results.items()
    }
    ordered = pd.DataFrame.from_dict(rows, orient="index")
    ordered["weight"] = _weights(list(results.values()))
    table = Comparison(ordered.sort_values("elpd", ascending=False, kind="stable"))
    failed = [name for name, result in results.items() if result.status == "fail"]
    method = (
        "LOO" if all(result.method == "LOO" for result in results.values()) else "Cross-validation"
    )
    cautions = [
        f"In {name}, {result.disagreement}"
        for name, result in results.items()
        if result.disagreement
    ]
    cautions.append(best.caution)
    table.attrs["verdict"] = " ".join(
        [_verdict(table, failed, method, results), *cautions]
    ).rstrip()
    return table


def _weights(results: list[Loo]) -> Floats:
    pointwise, first = np.column_stack([result.pointwise for result in results]), results[0]
    counts = np.ones(len(pointwise)) if first.counts is None else first.counts
    return stacking_weights(pointwise / counts[:, None], counts)


def require_several(fits: object) -> None:
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise StanError(
            'A comparison needs at least two fits: %stan_compare a b, or {"a": fit_a, "b": fit_b}.'
        )


def _loo(name: str, fit: Any, var_name: str | None) -> Loo:
    if isinstance(fit, Loo):
        return fit
    try:
        return loo(as_samples(fit), var_name, fit.checks if isinstance(fit, FitRecord) else None)
    except StanError as error:
        raise StanError(f"{name}: {error}") from None


def _verdict(
    table: pd.DataFrame, failed: list[str], method: str, results: Mapping[str, Loo]
) -> str:
    best, second = table.index[:2]
    gap, error = -table["elpd_diff"].iloc[1], table["dse"].iloc[1]
    figures = f"{gap:z.1f}, with a standard error of {error:.1f}"
    if gap <= 2 * error:
        words = (
            f"{method} cannot tell {best} from {second}: the difference, {figures}, is within "
            "its error"
        )
    elif results[best].folds > results[second].folds:
        words = (
            f"{best} leads {second} by {figures}, but that is no fair test: {second} was fitted "
            f"to fewer rows, by {results[second].method}. Give both the same number of folds"
        )
    elif gap < SMALL_DIFFERENCE:
        words = f"{best} leads {second} by {figures}: beyond its error, but too little to matter"
    else:
        words = (
            f"{best} predicts better than {second}: the difference, {gap:z.1f}, is more than twice "
            f"its standard error of {error:.1f}"
        )
    doubts = [f"{name} failed its sampling checks" for name in failed] + [
        f"{name} has {f'{count} rows' if count > 1 else 'a row'} with "
        + ("a high Pareto k" if results[str(name)].refit_error is None else "an imprecise refit")
        for name, count in table["n_influential"].items()
        if count
    ]
    return f"{words}; be wary, as {' and '.join(doubts)}." if doubts else f"{words}."
