"""The methods of a fit that turn its draws into answers: predictions, effects and hypotheses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd
import xarray as xr

from stanmagic.docstrings import with_parameters
from stanmagic.errors import StanError
from stanmagic.fit_record import FitRecord
from stanmagic.result_table import returns_table
from stanmagic.runtime.stopping import stoppable

if TYPE_CHECKING:
    from stanmagic.effects.effect_results import Contrast, Effect
    from stanmagic.prediction.expectation_result import Expectation
    from stanmagic.prediction.forecast_result import Forecast
    from stanmagic.prediction.hypotheses import Hypotheses
    from stanmagic.prediction.prediction_result import Prediction

_NEW_ROWS = {
    "sources": "The new rows: a dataframe with the columns that the fit used. With none, the "
    "fitted rows.",
    "rows": "The same, by keyword.",
    "columns": "The column for a Stan variable, where the new rows name it differently: "
    '{"x": "dose"}.',
    "new_groups": "Draw effects for labels that the fit never saw, and any parameter that each "
    "row has to itself.",
    "varying": "With False, a formula's group effects are set to zero.",
    "seed": "With none, each call has noise of its own, which a seeded fit repeats when "
    "it is run again.",
    "var_name": "The outcome, if there are several.",
}
_EFFECTS = {
    "by": "A column, or its name. The rows of each of its groups get a result of their own.",
    "var_name": "The outcome, if there are several.",
    "seed": "With many rows, this chooses the sample of them that speeds up the average.",
}
_FEATURES = {
    "of": 'What to compute: "mean", "median", "sd", "probability" for a binomial\'s chance in one '
    'trial, or "score" for the mean of ordered categories.',
    "above": "Compute the chance that the outcome exceeds this value. For survival times, that is "
    "the survival at this time.",
    "varying": _NEW_ROWS["varying"],
}


class AnswerMethods(FitRecord):
    """A part of `Fit`."""

    @stoppable()
    @with_parameters(_NEW_ROWS)
    def predict(
        self,
        *sources: object,
        rows: object = None,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        new_groups: bool = False,
        varying: bool = True,
        seed: int | None = None,
    ) -> Prediction:
        """Draw new observations, for new rows or for the fitted ones.

        Returns
        -------
        Prediction
            Draws from the posterior predictive distribution. `.to_frame()` gives a mean and an
            interval for each row.

        Examples
        --------
        >>> fit.predict(df.head())
        """
        from stanmagic.prediction.predicting import predict

        return predict(
            self, _without_none([*sources, rows]), columns or {}, new_groups, varying, seed
        )

    @stoppable()
    @with_parameters(_NEW_ROWS, _FEATURES)
    def expected(
        self,
        *sources: object,
        rows: object = None,
        columns: Mapping[str, str | Sequence[str]] | None = None,
        new_groups: bool = False,
        varying: bool = True,
        var_name: str | None = None,
        seed: int | None = None,
        of: str = "mean",
        above: Any = None,
    ) -> Expectation:
        """Compute the outcome's mean, or each category's probability, for each row and draw.

        Unlike `predict`, it leaves out the noise of a single observation.

        Returns
        -------
        Expectation
            `.draws` has the values, and `.to_frame()` gives a mean and an interval for each row.

        Examples
        --------
        >>> fit.expected(df.head())
        >>> fit.expected(df.head(), above=1)
        """
        from stanmagic.prediction.expectation import expected

        return expected(
            self,
            _without_none([*sources, rows]),
            columns or {},
            var_name,
            new_groups,
            varying,
            seed,
            of,
            above,
        )

    @stoppable()
    @with_parameters(
        _NEW_ROWS,
        ahead="The number of steps. If the model has predictors, a dataframe with their values at "
        "each step.",
    )
    def forecast(
        self, ahead: object, *, var_name: str | None = None, seed: int | None = None
    ) -> Forecast:
        """Carry a series forward, each step on the steps that were drawn before it.

        Returns
        -------
        Forecast
            A notebook shows its fan chart, and `.to_frame()` gives the numbers.

        Examples
        --------
        >>> series.forecast(5)
        """
        from stanmagic.prediction.forecasting import forecast

        return forecast(self, ahead, var_name, seed)

    @stoppable()
    @with_parameters(
        _EFFECTS,
        _FEATURES,
        column="The name of the column that is varied.",
        at='Values at which other columns are fixed, such as {"age": 40}, or the values '
        "to give this column.",
    )
    def effect(
        self,
        column: str,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        *,
        var_name: str | None = None,
        seed: int | None = None,
        prob: float | None = None,
        of: str = "mean",
        above: Any = None,
        varying: bool = True,
    ) -> Effect:
        """Compute the expected outcome along a column, averaged over the fitted rows.

        This is the marginal effect of that column.

        Returns
        -------
        Effect
            A notebook shows its plot, and `.to_frame()` gives the numbers.

        Examples
        --------
        >>> fit.effect("x", by="g")
        """
        from stanmagic.effects.marginal import EffectOptions, effect

        return effect(self, column, EffectOptions(by, at, var_name, seed, prob, of, above, varying))

    @stoppable()
    @with_parameters(
        _EFFECTS,
        _FEATURES,
        changes="The name of a column of labels, to compare every pair of them. Or a dict, for a "
        'column whose name cannot be a keyword: {"body mass": (3, 4)}.',
        compare='How the two averages are compared: "difference", "ratio" or "odds_ratio".',
        at='Values at which other columns are fixed, such as {"age": 40}.',
        columns="A column, with the value that it changes from and the one that it changes to.",
    )
    def contrast(
        self,
        changes: Mapping[str, Any] | str | None = None,
        /,
        *,
        by: Any = None,
        at: Mapping[str, Any] | None = None,
        var_name: str | None = None,
        seed: int | None = None,
        prob: float | None = None,
        of: str = "mean",
        above: Any = None,
        varying: bool = True,
        compare: str = "difference",
        **columns: Any,
    ) -> Contrast:
        """Compute the average change in the expected outcome between two values of a column.

        Returns
        -------
        Contrast
            `.draws` has the change in each draw, and `.to_frame()` gives its mean and interval.

        Examples
        --------
        >>> fit.contrast(x=(0, 2))
        >>> fit.contrast("g", above=1, compare="ratio")
        """
        from stanmagic.effects.marginal import EffectOptions, contrast

        # No option takes two values, so a pair under its name is for a column of that name.
        given: dict[str, Any] = {"prob": prob, "of": of, "above": above, "varying": varying}
        given["compare"] = compare
        for name in [name for name, value in given.items() if isinstance(value, tuple | list)]:
            if name in {column for r in self.data.encoder.recipes for column in r.reading.columns}:
                columns[name] = given.pop(name)
        way = given.pop("compare", "difference")
        options = EffectOptions(by, at, var_name, seed, **given)
        if isinstance(changes, str):
            if columns:
                raise StanError(f"Every pair of {changes} is compared alone. Fix others with at=.")
            return contrast(self, changes, options, way)
        pairs = columns if changes is None else {}
        if isinstance(changes, Mapping):
            pairs = {**changes, **columns}
        return contrast(self, pairs, options, way)

    @with_parameters(
        statements="Each compares two sums of results with > or <. They may use + - * / ^, abs, "
        "exp, log, sqrt, logit and inv_logit."
    )
    def hypothesis(self, *statements: str, prob: float | None = None) -> Hypotheses:
        """Give the posterior probability of statements about the results.

        Returns
        -------
        DataFrame
            A row for each statement: its `probability`, and the `mean`, `sd`, `lower` and `upper`
            of its left side minus its right.

        Examples
        --------
        >>> fit.hypothesis("b[x] > 0", "sigma < 2 * b[x]")
        """
        from stanmagic.prediction.hypotheses import hypotheses

        return hypotheses(self, statements, prob)

    @with_parameters(grouping='What stands after a | in the formula, such as "county" or "a:b".')
    @returns_table
    def coef(self, grouping: str, prob: float | None = None) -> pd.DataFrame:
        """Give each group's own coefficients: its effects plus the common ones.

        As in brms, the effects of any grouping that it is nested in are not added.

        Returns
        -------
        DataFrame
            `mean`, `sd`, `lower` and `upper`, for each label and each term that varies.

        Examples
        --------
        >>> stanmagic.glm("y ~ x + (1 | g)", df, seed=1).coef("g")
        """
        from stanmagic.prediction.own_coefficients import own_coefficients

        return own_coefficients(self, grouping, prob)

    @stoppable()
    @with_parameters(var_name="The outcome, if there are several.")
    def r2(self, var_name: str | None = None) -> xr.DataArray:
        """Compute Bayesian R²: the share of the outcome's variance that its mean accounts for.

        Returns
        -------
        DataArray
            A value for each chain and draw.

        Examples
        --------
        >>> fit.r2().mean()
        """
        from stanmagic.criticism.r_squared import r_squared

        return r_squared(self, var_name)


def _without_none(rows: Sequence[object]) -> list[object]:
    return [source for source in rows if source is not None]
