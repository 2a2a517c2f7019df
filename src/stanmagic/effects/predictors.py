"""The columns that an effect can go by, and the values that they can be given."""

from collections.abc import Collection
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stanmagic.analysis import flow, priors
from stanmagic.analysis.censoring import censoring_data
from stanmagic.analysis.factors import Factors, MixtureLikelihood, Outcome
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.hierarchy import is_group_level
from stanmagic.analysis.outcomes import indexed_sizes, read_by_model
from stanmagic.arrays import Floats
from stanmagic.data.encoder import Recipe
from stanmagic.data.fitted_columns import NamedColumns, columns_of
from stanmagic.data.labels import find_labels, to_label
from stanmagic.data.readings import Unrepeatable
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.variations import recipes_reading
from stanmagic.data.wording import listing, shown_all
from stanmagic.derived.replay_runs import not_derived_error
from stanmagic.derived.row_parameters.finding import row_parameters
from stanmagic.derived.row_parameters.row_parameter import RowParameter, prior_as_outcome
from stanmagic.errors import StanError, did_you_mean
from stanmagic.fit_record import FitRecord
from stanmagic.prediction.given_columns import of_fitted_rows
from stanmagic.prediction.own_values import keeps_to_its_rows

AS_THEY_ARE = (
    "To compare the groups as they are, use fit.expected(), or give that column as by= for the "
    "effect of another."
)
_NON_CENTRED = "Write that as a transformed parameter (the non-centred form), and fit again."


class Predictors:
    """The user's columns that the model reads, for one outcome. Making one runs no Stan."""

    def __init__(
        self,
        fit: FitRecord,
        outcome: Outcome,
        unread: Collection[str] = (),
        reads_noise: bool = False,
    ) -> None:
        """`unread` are data that the answer does not depend on, although the model reads them."""
        self._unread = {*unread}
        self._fit, self._outcome, self._factors = fit, outcome, fit.samples.derived.factors
        self._integrated = ""
        self.size = (plain_name(outcome.shape[0]) if len(outcome.shape) == 1 else None) or ""
        if self.size not in fit.data.values:
            raise StanError(
                f"Effects need an outcome with one value in each row, unlike {outcome.name}."
            )
        read = read_by_model(self._factors.graph) - {outcome.name, outcome.source}
        read -= {name for gaps in fit.data.encoder.gaps for name in (gaps.slots, gaps.is_missing)}
        if formula := fit.data.encoder.formula:
            noise = () if reads_noise else formula.only_for_noise
            read -= dict(formula.only_for_densities + noise).keys()
        self._recipes = [
            recipe for recipe in fit.data.encoder.recipes if recipe.name in read and recipe.sizes
        ]
        self.sizes: dict[str, str] = {}  # By column: what counts its values.
        for recipe in sorted(self._recipes, key=lambda recipe: recipe.sizes[0] != self.size):
            if recipe.sizes[0] == self.size or recipe.per:
                self.sizes |= {
                    name: recipe.sizes[0]
                    for name in recipe.reading.columns
                    if name not in self.sizes
                }

    @cached_property
    def by_row(self) -> NamedColumns:
        """The columns that have a value for each row."""
        return columns_of(self._fit.data, self.size)

    @cached_property
    def rows(self) -> NDArray[np.intp]:
        """The places of the rows that the model gives a distribution."""
        return np.flatnonzero(self._fit.samples.derived.coverage(self._outcome).is_used)

    @cached_property
    def weights(self) -> Floats:
        """How many observations each row stands for."""
        coverage = self._fit.samples.derived.coverage(self._outcome)
        if coverage.weights is None:
            return np.ones(coverage.is_used.shape)
        if (coverage.weights[coverage.is_used] <= 0).any():
            raise StanError(f"{self._outcome.name} has negative weights, so it has no average.")
        return coverage.weights

    def column(self, name: Any) -> "pd.Series[Any]":
        """Return a predictor's fitted values, or raise if it cannot be given others."""
        if not isinstance(name, str):
            raise StanError(
                'Name one column, as in fit.effect("dose"). For a second, add by="sex".'
            )
        if name not in self.sizes:
            raise StanError(self._why_unknown(name))
        size = self.sizes[name]
        columns = self.by_row if size == self.size else columns_of(self._fit.data, size)
        if name not in columns:
            readings = [
                recipe.reading for recipe in recipes_reading(self._fit.data, size, {name: None})
            ]
            reasons = [reading.reason for reading in readings if isinstance(reading, Unrepeatable)]
            raise StanError(
                f"{name} cannot be given other values: {[*reasons, 'the fit did not keep it'][0]}."
            )
        return self._as_labels_if_index(name, columns[name])

    def _as_labels_if_index(self, name: str, column: "pd.Series[Any]") -> "pd.Series[Any]":
        """Return the column as labels, if Stan uses its numbers as an index."""
        is_index = any(
            r.reading.columns == (name,) and self._is_index(r.name) for r in self._recipes
        )
        return column.astype("category") if is_index else column

    def _is_index(self, variable: str) -> bool:
        return self._size_indexed_by(variable) in self._fit.data.labels

    def _size_indexed_by(self, variable: str) -> str | None:
        graph = self._factors.graph
        declared = graph.symbols[variable].type
        if not declared or declared.scalar != "int":
            return None
        return plain_name(declared.upper or indexed_sizes(graph).get(variable))

    def _why_unknown(self, name: str) -> str:
        recipe = self._fit.data.encoder.recipe(name)
        if recipe and recipe in self._recipes and isinstance(recipe.reading, Unrepeatable):
            return (
                f"{name} cannot be given other values: {recipe.reading.reason}. Fit from a "
                "dataframe."
            )
        known = (
            f"It has {shown_all(list(self.sizes))}."
            if self.sizes
            else "It read none from a dataframe."
        )
        return f"The fit has no predictor column {name}.{did_you_mean(name, self.sizes)} {known}"

    def values(self, name: str, chosen: Any) -> list[Any]:
        """Return one value or several as a list, each checked against the column."""
        column = self.column(name)
        listed = [chosen] if isinstance(chosen, str) or not np.iterable(chosen) else list(chosen)
        if column.dtype == "category":
            labels = column.cat.categories.tolist()
            places = find_labels([*map(to_label, listed)], [*map(to_label, labels)])
            for value in (item for item, place in zip(listed, places, strict=True) if place < 0):
                hint = did_you_mean(str(value), map(str, labels))
                raise StanError(f"{name} has no label {value!r}.{hint} It has {shown_all(labels)}.")
            listed = [labels[place] for place in places]
        elif wrong := [
            v for v in listed if not (isinstance(v, Real | np.bool_) and np.isfinite(float(v)))
        ]:
            raise StanError(f"{name} holds numbers, and {wrong[0]!r} is not a finite one.")
        if not listed:
            raise StanError(f"Give {name} at least one value.")
        return [value.item() if isinstance(value, np.generic) else value for value in listed]

    def by(self, choice: Any) -> "pd.Series[Any]":
        """Return the column for `by=`: one of the fit's by name, or any of its dataframe's."""
        if isinstance(choice, str) and choice in self.by_row:
            return self.by_row[choice]
        if (
            isinstance(choice, list | tuple)
            and all(isinstance(item, str) for item in choice)
            and len(choice) < 5
        ):
            if len(choice) != 1:
                raise StanError(
                    'by= takes one column. Give a second its values with at={"dose": [0, 1]}.'
                )
            return self.by(choice[0])
        return of_fitted_rows(self._fit, self._outcome, choice)

    def distinct(self, name: str) -> Floats:
        """Return the values that a column of numbers has in the rows that were fitted."""
        column = self.column(name)
        used = column.iloc[self.rows] if self.sizes[name] == self.size else column
        return np.unique(used.dropna().to_numpy(float))

    def acts_through(self, changed: Collection[str]) -> RowParameter | None:
        """Return a parameter by row whose distribution or measurement reads these columns.

        From then on, the data that it depends on count as read by the outcome.
        """
        factors, variables = self._factors, self._variables_of(changed)
        dependence = Dependence(factors.graph)
        for name in sorted(self._outcome.parameters):
            prior = prior_as_outcome(factors, name)
            others = [
                o for o in factors.outcomes if name in o.parameters and o is not self._outcome
            ]
            read = data_read_by(factors, prior).union(*(dependence.sources(o.name) for o in others))
            if prior.shape == self._outcome.shape and read & variables:
                found = [p for p in row_parameters(self._fit.samples.derived) if p.name == name]
                if found and keeps_to_its_rows(found[0]) and not self._outcome.has_categories:
                    self.data_read.update(read)
                    self._integrated = name
                    return found[0]
        return None

    def require_read(self, varied: Collection[str], fixed: Collection[str]) -> None:
        """Raise unless the outcome's distribution reads these columns, and no prior does."""
        changed = [*varied, *fixed]
        if counts := [name for name in changed if name in self._counts_in_trials]:
            raise StanError(
                f"{counts[0]} is part of the outcome, and not a predictor. To change the number of "
                "trials, fit with a column for it: successes | trials(total)."
            )
        for name in varied:
            if (own := self._variables_of([name])) and own <= self._unread:
                raise StanError(
                    f"This answer does not depend on {name}. Leave out varying=False or "
                    'of="probability" to see its effect.'
                )
        data, program = self._fit.data, self._fit.model.program
        variables, dependence = self._variables_of(changed), Dependence(self._factors.graph)
        for prior in self._factors.stated_priors:
            if (
                data.encoder.formula is None
                and prior.name != self._integrated
                and dependence.reads_values_of(priors.read_by(prior), variables)
            ):
                reason = (
                    f"{shown_all(changed)} acts through a prior, so its effect is already "
                    f"in the draws of {prior.name}"
                )
                advice = AS_THEY_ARE if self._is_nested(variables) else _NON_CENTRED
                raise not_derived_error(program, reason, prior.statement.location, advice)
        if not self._variables_of(varied) & self.data_read:
            outcome, mediators = self._outcome, self.mediators(varied)
            advice = ""
            if mediators:
                advice = (
                    f"It acts only through {listing(mediators)}. For its effect on that, pass "
                    f'var_name="{mediators[0]}".'
                )
            raise not_derived_error(
                program,
                f"The distribution of {outcome.name} does not read {shown_all(list(varied))}, "
                "so other values would change nothing in it",
                outcome.likelihoods[0].statement.location,
                advice,
            )

    @cached_property
    def _counts_in_trials(self) -> tuple[str, ...]:
        """The columns of a formula's cbind(successes, failures), whose sum is the trials."""
        encoder = self._fit.data.encoder
        trials, outcome = encoder.recipe("trials"), encoder.recipe(self._outcome.name)
        if not (encoder.formula and trials and outcome):
            return ()
        columns = trials.reading.columns
        return tuple(columns) if set(columns) & set(outcome.reading.columns) else ()

    def _is_nested(self, variables: Collection[str]) -> bool:
        """Return whether one of these variables numbers groups that lie within other groups."""
        recipes = (recipe for recipe in self._recipes if recipe.name in variables)
        return any(recipe.groups and len(recipe.groups[0]) > 1 for recipe in recipes)

    def _variables_of(self, columns: Collection[str]) -> set[str]:
        """Return Stan's variables that are made from any of these columns."""
        return {
            recipe.name for recipe in self._recipes if set(recipe.reading.columns) & set(columns)
        }

    @cached_property
    def data_read(self) -> set[str]:
        """The data that the outcome's distribution is computed from."""
        read = data_read_by(self._factors, self._outcome)
        return read - censoring_data(self._factors) - self._unread

    def columns_read(self, changed: Collection[str]) -> NamedColumns:
        """Return the columns that the outcome's distribution reads, with a value for each row.

        A variable that came from no column goes by its name in Stan. A group's own columns are
        left out if the rows change their group, as those then change with it.
        """
        columns: NamedColumns = {}
        for recipe in self._recipes:
            if recipe.name not in self.data_read:
                continue
            if recipe.sizes[0] != self.size:
                columns = self._of_each_rows_group(recipe, changed) | columns
                continue
            names, values = recipe.reading.columns, np.asarray(self._fit.data.values[recipe.name])
            if recipe.name == "trials" and self._counts_in_trials:
                names = ()
            columns |= {
                name: self._as_labels_if_index(name, self.by_row[name])
                for name in names
                if name in self.by_row
            }
            if not names and values.ndim < 3 and values.size:
                for at, column in enumerate(values.reshape(len(values), -1).T, 1):
                    name = recipe.name if values.ndim == 1 else f"column {at} of {recipe.name}"
                    is_index = self._is_index(recipe.name)
                    columns[name] = pd.Series(column, dtype="category" if is_index else float)
        return columns

    def _of_each_rows_group(self, recipe: Recipe, changed: Collection[str]) -> NamedColumns:
        """Return a group-level variable's columns, with each row's value taken from its group."""
        places = self._places_in(recipe.sizes[0], changed) if recipe.per else None
        if places is None or self._is_index(recipe.name):
            return {}
        columns = columns_of(self._fit.data, recipe.sizes[0])
        return {
            name: columns[name].iloc[places].reset_index(drop=True)
            for name in recipe.reading.columns
            if name in columns
        }

    def _places_in(self, size: str, changed: Collection[str]) -> NDArray[np.intp] | None:
        """Return each row's group among those of `size`, through any levels in between."""
        data = self._fit.data
        if size == self.size:
            return np.arange(data.values[size])
        for recipe in (candidate for candidate in self._recipes if len(candidate.sizes) == 1):
            is_index = self._size_indexed_by(recipe.name) == size and recipe.sizes[0] != size
            if is_index and not set(recipe.reading.columns) & set(changed):
                inner = self._places_in(recipe.sizes[0], changed)
                return None if inner is None else np.asarray(data.values[recipe.name][inner] - 1)
        return None

    def other_data_read(self, changed: Collection[str]) -> list[str]:
        """Return the columns that are read by row, but whose values the fit did not keep."""
        recipes = [r for r in self._recipes if r.sizes[0] == self.size and r.name in self.data_read]
        names = dict.fromkeys(name for recipe in recipes for name in recipe.reading.columns)
        return [name for name in names if name not in self.by_row and name not in changed]

    @cached_property
    def groupings(self) -> set[str]:
        """The columns whose labels are the groups of a hierarchy."""
        formula = self._fit.data.encoder.formula
        dependence = Dependence(self._factors.graph)
        sizes = {
            size
            for prior in self._factors.priors
            if prior.subject and is_group_level(self._factors, prior)
            for name in flow.containers(prior.subject)
            for size in dependence.size_names(name)
        }
        return {
            name
            for recipe in self._recipes
            if self._is_index(recipe.name)
            if formula or self._size_indexed_by(recipe.name) in sizes
            for name in recipe.reading.columns or (recipe.name,)
        }

    def mediators(self, varied: Collection[str]) -> list[str]:
        """Return the other outcomes that depend on these columns, and that this outcome reads."""
        others = [outcome for outcome in self._factors.outcomes if outcome is not self._outcome]
        dependence, affected = Dependence(self._factors.graph), self._variables_of(varied)
        changed, names = set(affected), []
        for outcome in others * len(others):  # One may act through another.
            if data_read_by(self._factors, outcome) & affected:
                sources = dependence.sources(outcome.name)
                affected |= sources
                names += (
                    [outcome.source or outcome.name] if sources & self.data_read - changed else []
                )
        return list(dict.fromkeys(names))


def data_read_by(factors: Factors, outcome: Outcome) -> set[str]:
    """Return the data that an outcome's distribution is computed from."""
    dependence = Dependence(factors.graph)
    roots = [
        node
        for likelihood in outcome.likelihoods
        # A mixture's inputs leave out its weights.
        for node in (
            *likelihood.inputs,
            *flow.guards(likelihood.around),
            isinstance(likelihood, MixtureLikelihood) and likelihood.value,
        )
        if node
    ]
    nodes = dependence.traced(roots, lambda node: node.parts, with_guards=True)
    return {source for name in dependence.fixed_names(nodes) for source in dependence.sources(name)}
