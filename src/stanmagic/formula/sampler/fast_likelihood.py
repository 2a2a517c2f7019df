"""The forms of a formula's likelihood that have the cheapest gradients, each with its data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from stanmagic.formula.regression_model import Regression
from stanmagic.formula.sampler.effects_code import EFFECTS
from stanmagic.formula.sampler.effects_data import EffectLayout, PlacedSet, PredictorPilot
from stanmagic.formula.sampler.working_model import on_the_link, row_weights
from stanmagic.formula.stan_parts import StanParts, block, total
from stanmagic.formula.terms.effect_set import NormalEffects
from stanmagic.formula.terms.monotonic import MonotonicEffect
from stanmagic.formula.terms.offset import OffsetTerm
from stanmagic.formula.terms.term import Values

_WORTH_MERGING = 0.6  # The share of the rows that is left. A merged row costs more than another.


def fast_likelihood(regression: Regression) -> "RowByRowLikelihood":
    """Return the cheapest form that the model can have."""
    mean, *others = regression.predictors
    family, response = regression.family, regression.response
    if family.support == "unordered":
        return CategoryLikelihood(regression)
    is_linear = not any(isinstance(term, MonotonicEffect) for term in mean.others)
    if others or response.is_cut or response.has_sigma_beside_se or not is_linear:
        return RowByRowLikelihood(regression)
    if family.name in ("gaussian", "lognormal"):
        return SquaresLikelihood(regression)
    is_count = family.name in ("bernoulli", "binomial", "poisson", "negative_binomial")
    if is_count and family.link in ("logit", "log"):
        return CountLikelihood(regression)
    return RowByRowLikelihood(regression)


def _write_sparse(parts: StanParts, name: str, rows: str, columns: str, vector: str) -> str:
    """Declare a sparse matrix, and return the Stan that multiplies a vector by it."""
    parts.data += [
        f"int n_{name};",
        f"vector[n_{name}] {name}_values;",
        f"array[n_{name}] int {name}_columns;",
        f"array[{rows} + 1] int {name}_starts;",
    ]
    arguments = f"{rows}, {columns}, {name}_values, {name}_columns, {name}_starts, {vector}"
    return f"csr_matrix_times_vector({arguments})"


def _sparse_data(name: str, matrix: sparse.csr_array) -> dict[str, Any]:
    return {
        f"n_{name}": matrix.nnz,
        f"{name}_values": matrix.data.astype(float),
        f"{name}_columns": matrix.indices + 1,
        f"{name}_starts": matrix.indptr + 1,
    }


def _distinct_rows(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the first row of each distinct kind, and each row's kind, counted from 0."""
    table = pd.DataFrame(np.column_stack(columns))
    kinds = table.groupby(list(table.columns), sort=False).ngroup().to_numpy()
    return np.unique(kinds, return_index=True)[1], kinds


def _columns_of(sets: Sequence[PlacedSet]) -> list[np.ndarray]:
    arrays = (array for one in sets for array in (one.effects.columns, one.effects.groups))
    return [array for array in arrays if array is not None]


@dataclass(frozen=True)
class RowByRowLikelihood:
    """The family's own statements, with the intercept and all the effects as one sparse product.

    That is worked out once for each cell of rows that share it.
    """

    regression: Regression

    def outcome_declarations(self) -> list[str]:
        return self.regression.response.declarations(self.regression.family)

    def write(self, parts: StanParts) -> None:
        parts.likelihood = self.regression.likelihood(self._summands(parts))

    def _summands(self, parts: StanParts, shift: str = "") -> list[list[str]]:
        """Return each predictor's summands but X * b, with `shift` added to its intercept."""
        every = []
        for number, predictor in enumerate(self.regression.predictors):
            others = [term for term in predictor.others if not isinstance(term, NormalEffects)]
            first, name = predictor.common.summands(), f"cells{number}"
            if predictor.normal_effects:
                parts.data += [f"int n_{name}_rows;", f"array[N] int {name}_of_rows;"]
                vector = f"append_row({EFFECTS}, {total(first) or '0.0'}{shift})"
                product = _write_sparse(parts, name, f"n_{name}_rows", f"n_{EFFECTS} + 1", vector)
                first = [f"{product}[{name}_of_rows]"]
            every.append([*first, *(summand for term in others for summand in term.summands())])
        return every

    def data(
        self, values: Values, layout: EffectLayout, pilots: list[PredictorPilot]
    ) -> dict[str, Any]:
        """Return the data that it declares, and any of the program's own that it changes."""
        return self._cells(layout, slice(None))

    def _cells(self, layout: EffectLayout, rows: slice | np.ndarray) -> dict[str, Any]:
        data: dict[str, Any] = {}
        for number, sets in enumerate(layout.by_predictor):
            if not sets:
                continue
            firsts, cells = _distinct_rows([column[rows] for column in _columns_of(sets)])
            ones, name = sparse.csr_array(np.ones((len(firsts), 1))), f"cells{number}"
            design = sparse.hstack([layout.design(number)[rows][firsts], ones], "csr")
            data |= {f"n_{name}_rows": len(firsts), f"{name}_of_rows": cells + 1}
            data |= _sparse_data(name, design)
        return data


class CategoryLikelihood(RowByRowLikelihood):
    """A categorical outcome's density, a category at a time in place of a row at a time."""

    def write(self, parts: StanParts) -> None:
        names = [predictor.owner.result("eta") for predictor in self.regression.predictors]
        parts.data += ["vector[N] counted;", "array[n_categories] vector[N] seen;"]
        parts.likelihood = [
            *self.regression.predictor_lines(self._summands(parts)),
            f"vector[N] log_total = log1p_exp({names[0]});",
            *(f"log_total = log_sum_exp(log_total, {name});" for name in names[1:]),
            *(f"target += dot_product(seen[{at}], {name});" for at, name in enumerate(names, 2)),
            "target += -dot_product(counted, log_total);",
        ]

    def data(
        self, values: Values, layout: EffectLayout, pilots: list[PredictorPilot]
    ) -> dict[str, Any]:
        weights, categories = row_weights(values), np.arange(values["n_categories"])[:, None] + 1
        seen = weights * (values["y"] == categories)
        return super().data(values, layout, pilots) | {"counted": weights, "seen": seen}


class CountLikelihood(RowByRowLikelihood):
    """A logistic, Poisson or negative binomial regression, with equal rows merged."""

    def outcome_declarations(self) -> list[str]:
        return [
            "int N;",
            "int n_plain;  // N if each row is one observation, and 0 otherwise",
            "array[n_plain] int y;",
            "vector[N - n_plain] events;",
            "vector[N - n_plain] chances;  // the trials, or else the number of counts",
        ]

    def write(self, parts: StanParts) -> None:
        name = self.regression.family.name
        if name == "negative_binomial":
            self._write_negative_binomial(parts)
            return
        glm, cumulant = (
            ("poisson_log", "exp") if name == "poisson" else ("bernoulli_logit", "log1p_exp")
        )
        merged = [
            "vector[N] eta = alpha + X * b;",
            f"target += dot_product(events, eta) - dot_product(chances, {cumulant}(eta));",
        ]
        parts.likelihood = [
            f"vector[N] alpha = {total(self._summands(parts)[0])};",
            f"if (n_plain) y ~ {glm}_glm(X, alpha, b);",
            *block("else", merged),
        ]

    def _write_negative_binomial(self, parts: StanParts) -> None:
        """Write it in log odds, with the costly beta function once for each distinct count."""
        parts.data += ["int n_counts;", "vector[n_counts] counts;", "vector[n_counts] repeats;"]
        parts.likelihood = [
            f"vector[N] log_odds = {total([*self._summands(parts, ' - log(phi)')[0], 'X * b'])};",
            "vector[N] log_total = log1p_exp(log_odds);",
            "target += dot_product(events, log_odds) - dot_product(events, log_total)\n"
            "    - phi * dot_product(chances, log_total);",
            "for (c in 1:n_counts) target += -repeats[c] * lbeta(counts[c], phi);",
        ]

    def data(
        self, values: Values, layout: EffectLayout, pilots: list[PredictorPilot]
    ) -> dict[str, Any]:
        others = self.regression.predictors[0].others
        by_row = {term.name: values[term.name] for term in others if isinstance(term, OffsetTerm)}
        by_row["X"] = values["X"]
        firsts, kinds = _distinct_rows([*by_row.values(), *_columns_of(layout.sets)])
        weights, y = row_weights(values), np.asarray(values["y"])
        chances = weights * values.get("trials", 1)
        has_glm = (
            not self.regression.single_parameters and (weights == 1).all() and (chances == 1).all()
        )
        if has_glm and len(firsts) > _WORTH_MERGING * len(y):
            plain = {"n_plain": len(y), "y": y, "events": [], "chances": []}
            return plain | self._cells(layout, slice(None))
        counts, places = np.unique(y[y > 0], return_inverse=True)
        return {
            "N": len(firsts),
            "n_plain": 0,
            "y": [],
            "events": np.bincount(kinds, weights * y),
            "chances": np.bincount(kinds, chances),
            "n_counts": len(counts),
            "counts": counts,
            "repeats": np.bincount(places, weights[y > 0]),
            **{name: rows[firsts] for name, rows in by_row.items()},
            **self._cells(layout, firsts),
        }


class SquaresLikelihood(RowByRowLikelihood):
    """A normal likelihood from sums of squares and products, whose cost is not the rows'.

    They are taken about the pilot fit, so that no digits are lost.
    """

    def outcome_declarations(self) -> list[str]:
        return ["int N;  // 0, as no row is needed"]

    def write(self, parts: StanParts) -> None:
        common = self.regression.predictors[0].common
        parts.data += [
            "int n_common;",
            "int n_moved;",
            "matrix[n_common, K + 1] common_root;",
            "vector[n_moved] pilot;",
            "vector[n_moved] pilot_slope;",
            "real pilot_squares;",
            "real total_weight;",
        ]
        product = _write_sparse(parts, "products", "n_moved", "n_moved", "moved")
        coefficients = f"common_root * append_row({common.intercept or '0.0'}, b)"
        has_sigma = self.regression.has_one_sigma
        parts.likelihood = [
            f"vector[n_moved] moved = append_row({coefficients}, {EFFECTS}) - pilot;",
            f"real squares = pilot_squares + dot_product(pilot_slope, moved)\n"
            f"    + dot_product(moved, {product});",
            "target += -total_weight * log(sigma) - 0.5 * squares / square(sigma);"
            if has_sigma
            else "target += -0.5 * squares;",
        ]

    def data(
        self, values: Values, layout: EffectLayout, pilots: list[PredictorPilot]
    ) -> dict[str, Any]:
        (pilot,), term = pilots, self.regression.predictors[0].common
        assert pilot.fit
        weights = row_weights(values)
        scales = np.sqrt(weights) / values.get("se", 1)
        columns = np.c_[np.full(len(scales), bool(term.intercept)), values["X"]]
        directions, root = np.linalg.qr(scales[:, None] * columns)
        slopes = values["b_basis"] @ pilot.fit.coefficients[bool(term.intercept) :]
        level = pilot.fit.coefficients[0] - values["X_mean"] @ slopes if term.intercept else 0
        effects = [
            (np.linalg.inv(even.mixing) @ own.T).ravel()
            for even, own in zip(pilot.sets, pilot.fit.effects, strict=True)
        ]
        centre = np.concatenate([root @ np.r_[level, slopes], *effects])
        scaled = layout.design(0).multiply(scales[:, None])
        design = sparse.hstack([sparse.csr_array(directions), scaled], "csr")
        targets = scales * (on_the_link(self.regression, values) - pilot.common.offset)
        residuals, products = targets - design @ centre, design.T @ design
        offsets = self.regression.predictors[0].others
        return {
            "N": 0,
            "X": [],
            **{other.name: [] for other in offsets if isinstance(other, OffsetTerm)},
            "n_common": len(root),
            "n_moved": len(centre),
            "common_root": root,
            "pilot": centre,
            "pilot_slope": -2 * (design.T @ residuals),
            "pilot_squares": float(residuals @ residuals),
            "total_weight": float(weights.sum()),
            **_sparse_data("products", (sparse.triu(products) + sparse.triu(products, 1)).tocsr()),
        }
