"""The intercept or cutpoints, and the coefficients that all rows share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.data.formula_record import PriorChoice
from stanmagic.data.readings import Label
from stanmagic.data.sources.supplied import Supplied
from stanmagic.errors import StanError
from stanmagic.formula import scaling
from stanmagic.formula.design import DesignReader
from stanmagic.formula.prior_choices import HORSESHOE, PriorVariable, place_and_width
from stanmagic.formula.prior_code import PriorForms, declared_limits, statement
from stanmagic.formula.response import cutpoint_labels
from stanmagic.formula.stan_parts import StanParts
from stanmagic.formula.terms.term import Columns, ModelTerm, PriorInputs

_NORMAL = PriorChoice("normal", (0, 1))


@dataclass(frozen=True)
class CommonEffects(ModelTerm):
    """`Intercept + X * b`. Its source is the formula's right side."""

    level: Literal["Intercept", "cutpoints", ""]
    has_one_sigma: bool = False  # Whether the outcome's noise has a single sd, for a horseshoe.

    @property
    def design(self) -> str:
        return self.owner.data("X")

    @property
    def intercept(self) -> str:
        """The intercept's name, or "" if there is none."""
        return self.owner.result("Intercept") if self.level == "Intercept" else ""

    @property
    def level_variable(self) -> PriorVariable:
        domain: Literal["ordered", "real"] = "ordered" if self.level == "cutpoints" else "real"
        subject = f"{self.owner.result(self.level)}_centred"
        variable = PriorVariable(self.level, domain, _NORMAL, subject=subject, is_at_means=True)
        return self.owner.prior_variable(variable)

    @property
    def slopes(self) -> PriorVariable:
        variable = PriorVariable("b", "slopes", _NORMAL, self.owner.data("K"))
        return self.owner.prior_variable(variable)

    def prior_variables(self) -> list[PriorVariable]:
        return [self.level_variable, self.slopes] if self.level else [self.slopes]

    def is_horseshoe(self, forms: PriorForms) -> bool:
        return HORSESHOE in forms.vector(self.slopes).kinds

    def is_level_free(self, forms: PriorForms) -> bool:
        """Return whether there is an intercept or cutpoints that can move by any amount."""
        variable = self.level_variable
        return bool(self.level) and not declared_limits(variable, forms.single(variable))

    def are_slopes_free(self, forms: PriorForms) -> bool:
        """Return whether b is a fixed linear function of b_raw, which has no bounds."""
        return not (self.is_horseshoe(forms) or forms.vector(self.slopes).has_own_bounds)

    def helpers(self, forms: PriorForms) -> list[str]:
        parts = ["raw", *(["local", "global", "slab"] if self.is_horseshoe(forms) else [])]
        level = [self.level_variable.subject] if self.level else []
        return [*level, *(f"{self.slopes.name}_{part}" for part in parts)]

    def summands(self) -> list[str]:
        """Return the intercept. `product` is kept apart, as a `_glm` density works it out."""
        return [self.intercept] if self.intercept else []

    @property
    def product(self) -> str:
        return f"{self.design} * {self.slopes.name}"

    def write(self, parts: StanParts, forms: PriorForms, swept: str = "") -> None:
        """Add its declarations and priors to the program.

        With `swept`, the sampler moves the free coefficients with those group effects added in.
        """
        b, count = self.slopes.name, self.slopes.size
        parts.data += [
            f"int<lower=0> {count};  // predictors",
            f"matrix[N, {count}] {self.design};",
        ]
        first_prior = len(parts.priors)
        if self.is_horseshoe(forms):
            self._write_horseshoe(parts)
        else:
            self._write_slopes(parts, forms, swept if self.are_slopes_free(forms) else "")
        if self.level:
            variable = self.level_variable
            parts.priors.insert(first_prior, statement(variable.subject, forms.single(variable)))
            parts.data.append(f"row_vector[{count}] {self.design}_mean;")
            self._write_level(parts, forms, swept if self.is_level_free(forms) else "")
            sign = "+" if self.level == "cutpoints" else "-"
            kind = "vector[n_cutpoints]" if self.level == "cutpoints" else "real"
            parts.transformed_parameters.append(
                f"{kind} {variable.name} = {variable.subject} {sign} {self.design}_mean * {b};"
            )

    def _write_slopes(self, parts: StanParts, forms: PriorForms, swept: str) -> None:
        b, count, prior = self.slopes.name, self.slopes.size, forms.vector(self.slopes)
        prior.write(parts)
        parts.data.append(
            f"matrix[{count}, {count}] {b}_basis;  // undoes the predictors' units and correlation"
        )
        if swept:
            parts.data.append(f"matrix[{count}, n_{swept}] {b}_sweep;")
            parts.parameters.append(f"vector[{count}] {b}_swept;")
            parts.transformed_parameters.append(
                f"vector[{count}] {b}_raw = {b}_swept - {b}_sweep * {swept};"
            )
        else:
            bounds = prior.write_bounds(parts, f"{b}_basis[k, k]")
            parts.parameters.append(
                f"vector{bounds}[{count}] {b}_raw;  // only helps the sampler; {b} is the result"
            )
        parts.transformed_parameters.append(f"vector[{count}] {b} = {b}_basis * {b}_raw;")

    def _write_horseshoe(self, parts: StanParts) -> None:
        """Add the regularised horseshoe of Piironen and Vehtari (2017)."""
        b, count = self.slopes.name, self.slopes.size
        noise = " * sigma" if self.has_one_sigma else ""
        parts.data += [
            f"vector<lower=0, upper={count}>[1] {b}_prior_large;  // about how many are not near 0",
            f"real<lower=0> {b}_error;  // a coefficient's standard error{noise and ', per sigma'}",
            f"real<lower=0> {b}_slab_scale;  // about how large the others are",
            f"matrix[{count}, {count}] {b}_basis;  // undoes the predictors' units",
        ]
        parts.parameters += [
            f"vector[{count}] {b}_raw;",
            f"vector<lower=0>[{count}] {b}_local;",
            f"real<lower=0> {b}_global;",
            f"real<lower=0> {b}_slab;",
        ]
        share = f"{b}_prior_large[1] / ({count} - {b}_prior_large[1])"
        parts.transformed_parameters += [
            f"vector[{count}] {b};",
            "{  // A regularised horseshoe: each has its own scale, which the slab caps.",
            f"  real tau = {b}_global * {b}_error{noise} * {share};",
            f"  real cap_squared = {b}_slab * square({b}_slab_scale);",
            f"  vector[{count}] scale = inv_sqrt(inv_square(tau * {b}_local) + 1 / cap_squared);",
            f"  {b} = {b}_basis * ({b}_raw .* scale);",
            "}",
        ]
        parts.priors += [
            f"{b}_raw ~ std_normal();",
            f"{b}_local ~ cauchy(0, 1);",
            f"{b}_global ~ cauchy(0, 1);",
            f"{b}_slab ~ inv_gamma(2, 2);",
        ]

    def _write_level(self, parts: StanParts, forms: PriorForms, swept: str) -> None:
        variable = self.level_variable
        if self.level == "cutpoints":
            parts.data.append("int<lower=n_categories - 1, upper=n_categories - 1> n_cutpoints;")
            kind, declared, sign = "vector[n_cutpoints]", "ordered[n_cutpoints]", "+"
        else:
            centre, unit = self.owner.result("mu_centre"), self.owner.result("mu_unit")
            parts.data += [f"real {centre};", f"real<lower=0> {unit};"]
            limits = declared_limits(variable, forms.single(variable))
            kind, sign = "real", "-"
            declared = f"real<{limits or f'offset={centre}, multiplier={unit}'}>"
        if not swept:
            parts.parameters.append(f"{declared} {variable.subject};  // at the average predictors")
            return
        name = variable.name
        parts.data.append(f"row_vector[n_{swept}] {name}_sweep;")
        parts.parameters.append(f"{declared} {name}_swept;")
        parts.transformed_parameters.append(
            f"{kind} {variable.subject} = {name}_swept {sign} {name}_sweep * {swept};"
        )

    def read(self, reader: DesignReader) -> dict[str, Supplied]:
        return {self.design: reader.common_matrix(self.source)}

    def labels(self, columns: Columns) -> dict[str, list[Label]]:
        labels = {self.slopes.size: list(columns[self.design].stacked)}
        if self.level == "cutpoints":
            labels["n_cutpoints"] = cutpoint_labels(columns["y"])
        return labels

    def default_priors(self, inputs: PriorInputs) -> tuple[dict[str, PriorChoice], list[str]]:
        matrix, variable = inputs.columns[self.design], self.level_variable
        places = range(len(matrix.stacked))
        spreads, notes = scaling.spreads(
            self.slopes.name, matrix, bool(self.level), inputs.chosen, places, inputs.weights
        )
        priors = {name: scaling.slope_prior(inputs.scales, s) for name, s in spreads.items()}
        if not self.level:
            return priors, notes
        means = inputs.weights @ matrix.data / inputs.weights.sum()
        if variable.name in inputs.chosen and (abs(means) > 1e-8 * matrix.data.std(axis=0)).any():
            notes.append(
                f"Your prior for {variable.name} applies at the predictors' means, which is "
                f"{variable.subject} in the fit. The summary's {variable.name} is at predictors of "
                "0, and depends on the slopes too."
            )
        return priors | {variable.name: scaling.level_prior(inputs.scales)}, notes

    def other_data(
        self, inputs: PriorInputs, forms: PriorForms, priors: Mapping[str, list[PriorChoice]]
    ) -> dict[str, Any]:
        b, matrix, scales = self.slopes.name, inputs.columns[self.design].data, inputs.scales
        values: dict[str, Any] = {}
        if self.level:
            values[f"{self.design}_mean"] = means = inputs.weights @ matrix / inputs.weights.sum()
            matrix = matrix - means
        matrix = matrix * np.sqrt(inputs.weights / inputs.weights.mean())[:, None]
        if self.intercept:
            values[self.owner.result("mu_centre")] = scales.centre
            values[self.owner.result("mu_unit")] = scales.unit
        if self.is_horseshoe(forms):
            return values | self._horseshoe_data(matrix, scales, priors[b])
        widths = np.array([place_and_width(prior)[1] for prior in priors[b]])
        if inputs.is_prior_only or not priors[b]:
            basis = np.diag(widths)
        else:
            basis = _sampling_basis(matrix / scales.unit, widths, self.are_slopes_free(forms))
        return values | forms.vector(self.slopes).to_data(priors[b]) | {f"{b}_basis": basis}

    def _horseshoe_data(
        self, centred: Floats, scales: scaling.Scales, priors: list[PriorChoice]
    ) -> dict[str, Any]:
        b, (rows, count) = self.slopes.name, centred.shape
        if len(set(priors)) > 1:
            raise StanError(
                f"A horseshoe is one prior for all of {b}, so none of them can have another."
            )
        (large,) = priors[0].arguments
        if not large < count:
            raise StanError(
                f"{priors[0]} expects about {large:g} large coefficients, and {b} has only "
                f"{count}. Give a smaller number."
            )
        sizes = np.sqrt(np.mean(centred**2, axis=0))
        noise = 1.0 if self.has_one_sigma else scales.noise
        return {
            f"{b}_prior_large": np.array([large]),
            f"{b}_error": noise / math.sqrt(scales.rows or rows),
            f"{b}_slab_scale": 2 * scales.slope_unit,
            f"{b}_basis": np.diag(1 / np.where(sizes > 0, sizes, 1)),
        }


def _sampling_basis(centred: Floats, prior_widths: Floats, may_mix: bool) -> Floats:
    """Return a matrix T such that, with b = T z, the elements of z are alike and uncorrelated."""
    information = np.vstack([centred, np.diag(1 / prior_widths)]) / math.sqrt(len(centred))
    lengths = np.linalg.norm(information, axis=0)
    if not may_mix:  # Bounds on b have to be bounds on z.
        return np.diag(1 / lengths)
    return np.asarray(np.linalg.inv(np.linalg.qr(information / lengths, "r")) / lengths[:, None])
