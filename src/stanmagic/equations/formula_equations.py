"""A formula's model as it was meant: its columns, its priors' numbers, and no sampler's helpers.

It is first written as a plain Stan program that is never built, with a variable for each column.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.data import BoundData
from stanmagic.data.formula_record import FormulaRecord, PriorChoice
from stanmagic.equations.equations_result import Remark
from stanmagic.equations.shown_model import ShownModel
from stanmagic.equations.symbols import MathSymbol
from stanmagic.formula.families import Family, OutcomeDensity
from stanmagic.formula.outcome_code import LikelihoodWriter
from stanmagic.formula.prior_choices import PriorVariable
from stanmagic.formula.prior_code import declared_limits, statement
from stanmagic.formula.regression_model import LinearPredictor, Regression
from stanmagic.formula.stan_parts import StanParts
from stanmagic.formula.terms.common_effects import CommonEffects
from stanmagic.formula.terms.monotonic import MonotonicEffect
from stanmagic.formula.terms.offset import OffsetTerm
from stanmagic.formula.terms.smooths import SmoothEffects
from stanmagic.formula.terms.term import ModelTerm
from stanmagic.formula.terms.varying_effects import VaryingEffects
from stanmagic.lang import read_program

_MOST_COLUMNS = 20  # Of a design matrix, for them to be written out one by one.
_INVERSE_LINKS = {"probit": "Phi({eta})", "cloglog": "1 - exp(-exp({eta}))"}
_ADDITIONS = {
    "trials": "The number of trials",
    "weights": "A row's weight",
    "se": "The known standard error",
    "cens": "The censoring, with 1 for right and -1 for left,",
    "lb": "The lower bound",
    "ub": "The upper bound",
}


def formula_as_meant(regression: Regression, formula: FormulaRecord, data: BoundData) -> ShownModel:
    plain = _PlainProgram(regression, formula, data)
    remarks = list(dict.fromkeys(plain.remarks))
    return ShownModel(plain.program, data, plain.symbols, plain.element_labels, remarks)


class _PlainProgram:
    def __init__(self, regression: Regression, formula: FormulaRecord, data: BoundData) -> None:
        self._regression, self._formula, self._data = regression, formula, data
        self._parts = parts = StanParts(data=regression.response.declarations(regression.family))
        self.symbols = {"y": MathSymbol(regression.response.name, is_column=True)}
        self._columns: dict[str, dict[str, Floats]] = {}  # By label, and then by our name.
        self._groupings: dict[str, str] = {}  # The user's name for each index of groups.
        self.element_labels: dict[str, list[str]] = {}
        self.remarks = [Remark(f"There are N = {data.values['N']:,} rows."), *self._outcome()]
        for predictor in regression.predictors:
            self._write_predictor(predictor)
        regression.write_family(parts)
        by_row = [p.owner.parameter for p in regression.predictors if p.owner.parameter]
        means = [p.owner.result("eta") for p in regression.predictors if not p.owner.parameter]
        family = _with_plain_link(regression.family)
        parts.likelihood += LikelihoodWriter(regression.response, family, by_row, means).lines()
        self.program = read_program(parts.text(""))
        # A column that is called "shape" must not be taken for the parameter.
        ours = self.program.scopes.symbols.keys() - self.symbols.keys()
        for name, symbol in self.symbols.items():
            if symbol.stem in ours:
                self.symbols[name] = symbol = replace(symbol, stem=f'"{symbol.stem}"')
            if name in self._groupings and self._groupings[name] in self._columns:
                self.symbols[name] = replace(symbol, stem=f"group of {symbol.stem}")
        self.symbols["n"] = MathSymbol("i")

    def _outcome(self) -> Iterator[Remark]:
        for binding in self._data.bindings:
            if binding.name == "y" and binding.coding:
                yield Remark("The outcome is coded as", (binding.coding,))
            elif binding.name in _ADDITIONS:
                sentence = f"{_ADDITIONS[binding.name]} is written {binding.name}, and comes from"
                yield Remark(sentence, (binding.origin,))

    def _write_predictor(self, predictor: LinearPredictor) -> None:
        steps = [term for term in predictor.others if isinstance(term, MonotonicEffect)]
        summands = self._common(predictor.common, steps)
        summands += [summand for term in predictor.others for summand in self._other(term)]
        name, value = predictor.owner.result("eta"), " + ".join(summands) or "rep_vector(0, N)"
        if parameter := self._regression.family.parameter(predictor.owner.parameter):
            name, value = parameter.name, parameter.inverse_link.format(value)
        self._parts.likelihood.append(f"vector[N] {name} = {value};")

    def _labels(self, size: str) -> list[str]:
        return [str(label) for label in self._data.labels.get(size, ())]

    def _column(self, design: str, number: int, label: str) -> str:
        """Declare one column of a matrix, under the user's name for it, unless another has it."""
        name, values = f"{design}_{number}", self._data.values[design][:, number - 1]
        same_label = self._columns.setdefault(label, {})
        for other, its_values in same_label.items():
            if np.array_equal(values, its_values):
                return other
        label = f"{label} in {design}" if same_label else label
        same_label[name] = values
        self._parts.data.append(f"vector[N] {name};")
        self.symbols[name] = MathSymbol(label, is_column=True)
        return name

    def _vector(self, variable: PriorVariable, has_priors: bool = True) -> list[str]:
        """Declare a vector of results with a prior for each element, and return their labels."""
        name, labels = variable.name, self._labels(variable.size)
        bound = "<lower=0>" if variable.domain == "positive" else ""
        self._parts.parameters.append(f"vector{bound}[{len(labels)}] {name};")
        self.element_labels[name] = labels
        for own in self._formula.priors if has_priors else ():
            if own.subject == name and own.position is not None:
                self._parts.priors.append(statement(f"{name}[{own.position + 1}]", own.prior))
        return labels

    def _common(self, term: CommonEffects, monotonic: list[MonotonicEffect]) -> list[str]:
        parts, forms, b = self._parts, self._regression.forms, term.slopes.name
        first_prior = len(parts.priors)
        labels = self._labels(term.slopes.size)
        if labels:
            self._vector(term.slopes, has_priors=not term.is_horseshoe(forms))
        if term.is_horseshoe(forms):
            self._horseshoe(term, len(labels))
        slopes, at_means = [], []
        if len(labels) > _MOST_COLUMNS and not monotonic:
            parts.data += [
                f"matrix[N, {len(labels)}] {term.design};",
                f"row_vector[{len(labels)}] {term.design}_mean;",
            ]
            slopes, at_means = [term.product], [f"{term.design}_mean * {b}"]
            self.remarks.append(Remark("The columns of the matrix are", (term.design, *labels)))
            labels = []
        ranks = {self._data.values[own.data_name("column")]: own for own in monotonic}
        for number, label in enumerate(labels, 1):
            column = self._column(term.design, number, label)
            if f"{column}_mean" not in self.symbols:
                parts.data.append(f"real {column}_mean;")
                self.symbols[f"{column}_mean"] = replace(self.symbols[column], is_mean=True)
            at_means.append(f"{b}[{number}] * {column}_mean")
            if steps := ranks.get(number):
                count, shares = self._data.values[steps.data_name("n_steps")], steps.shares.name
                column = f"{count} * ({steps.data_name('steps')} * {shares})"
            slopes.append(f"{b}[{number}] * {column}")
        if term.level:
            self._level(term, at_means, first_prior)
        return [*term.summands(), *slopes]

    def _level(self, term: CommonEffects, at_means: list[str], place: int) -> None:
        """Declare the intercept or cutpoints, whose prior holds at the predictors' means."""
        variable, parts = term.level_variable, self._parts
        prior = self._regression.forms.single(variable)
        limits = declared_limits(variable, prior)
        kind, declared, sign = "real", f"real<{limits}>" if limits else "real", " - "
        if term.level == "cutpoints":
            count = self._data.values["n_cutpoints"]
            kind, declared, sign = f"vector[{count}]", f"ordered[{count}]", " + "
        subject = variable.subject if at_means else variable.name
        parts.parameters.append(f"{declared} {subject};")
        parts.priors.insert(place, statement(subject, prior))
        if not at_means:
            return
        value = sign.join([subject, *at_means])
        parts.transformed_parameters.append(f"{kind} {variable.name} = {value};")
        mean = "weighted mean" if "weights" in self._data.values else "mean"
        self.remarks.append(Remark(f"A bar over a column stands for its {mean}."))

    def _horseshoe(self, term: CommonEffects, count: int) -> None:
        b, values, parts = term.slopes.name, self._data.values, self._parts
        (large,) = values[f"{b}_prior_large"]
        error, slab = _numbers(
            values[f"{b}_error"] * large / (count - large), values[f"{b}_slab_scale"]
        )
        noise = " * sigma" if term.has_one_sigma else ""
        parts.data.append(f"vector[{count}] {b}_unit;")
        parts.parameters += [
            f"vector<lower=0>[{count}] {b}_local;",
            f"real<lower=0> {b}_global, {b}_slab;",
        ]
        width = f"inv_square({error}{noise} * {b}_global * {b}_local) + 1 / ({slab} ^ 2 * {b}_slab)"
        parts.priors += [
            f"{b} ~ normal(0, {b}_unit .* inv_sqrt({width}));",
            f"{b}_local ~ cauchy(0, 1);",
            f"{b}_global ~ cauchy(0, 1);",
            f"{b}_slab ~ inv_gamma(2, 2);",
        ]
        sentence = (
            "The horseshoe is regularised. One over each column's root mean square, about its mean "
            "if there is an intercept or cutpoints, is in"
        )
        self.remarks.append(Remark(sentence, (f"{b}_unit",)))

    def _other(self, term: ModelTerm) -> list[str]:
        parts = self._parts
        match term:
            case VaryingEffects():
                return self._varying(term)
            case SmoothEffects():
                return self._smooths(term)
            case MonotonicEffect():
                count, steps = self._data.values[term.data_name("n_steps")], term.data_name("steps")
                (number,) = self._regression.forms.single(term.shares).numbers
                parts.data.append(f"matrix[N, {count}] {steps};")
                parts.parameters.append(f"simplex[{count}] {term.shares.name};")
                parts.priors.append(
                    f"{term.shares.name} ~ dirichlet([{', '.join([number] * count)}]');"
                )
                sentence = "Each step that a row is above is a 1, and any other a 0, in its row of"
                self.remarks.append(Remark(sentence, (steps,)))
                self.remarks.append(Remark("The number of those steps is", (term.source.name,)))
                return []
            case OffsetTerm():
                parts.data.append(f"vector[N] {term.name};")
                self.remarks.append(Remark("The formula's offset is written", (term.name,)))
                return term.summands()
        raise TypeError(f"A {type(term).__name__} has no equations.")

    def _smooths(self, term: SmoothEffects) -> list[str]:
        owner, parts = term.owner, self._parts
        design, weights = owner.data("curves"), owner.result("s")
        numbers = [int(number) for number in self._data.values[owner.data("smooth_of")]]
        parts.data.append(f"matrix[N, {len(numbers)}] {design};")
        parts.parameters.append(f"vector[{len(numbers)}] {weights};")
        for number in range(1, len(self._vector(term.sd)) + 1):
            first = numbers.index(number) + 1
            some = f"{first}:{first + numbers.count(number) - 1}"
            parts.priors.append(f"{weights}[{some}] ~ normal(0, {term.sd.name}[{number}]);")
        sentence = (
            "The smooths' straight parts have slopes of their own. Their bends are the columns of"
        )
        self.remarks.append(Remark(sentence, (design,)))
        return term.summands()

    def _varying(self, term: VaryingEffects) -> list[str]:
        parts, r, sd, groups = self._parts, term.name("r"), term.sd.name, term.group_count
        labels = self._vector(term.sd)
        parts.data += [f"int {groups};", f"array[N] int {term.index};"]
        self._groupings[term.index] = by = ":".join(term.by)
        self.symbols[term.index] = MathSymbol(by, is_column=True)
        count = self._data.values[groups]
        self.remarks.append(Remark(f"There are {count:,} groups of", (by,)))
        if term.is_intercept_only:
            parts.parameters.append(f"vector[{groups}] {r};")
            parts.priors.append(f"{r} ~ normal(0, {sd}[1]);")
            return [f"{r}[{term.index}]"]
        parts.parameters.append(f"array[{groups}] vector[{len(labels)}] {r};")
        self.element_labels[r] = labels
        alone = set(range(1, len(labels) + 1))
        pairs = zip(term.correlations, term.correlated_terms(len(labels)), strict=True)
        for (variable, _), places in pairs:
            numbers, (shape,) = (
                [at + 1 for at in places],
                self._regression.forms.single(variable).numbers,
            )
            alone -= set(numbers)
            spread = f"diag_matrix([{', '.join(f'{sd}[{number}]' for number in numbers)}]')"
            spread = f"diag_matrix({sd})" if len(numbers) == len(labels) else spread
            zeros = ", ".join("0" * len(numbers))
            parts.parameters.append(f"corr_matrix[{len(numbers)}] {variable.name};")
            parts.priors.append(f"{variable.name} ~ lkj_corr({shape});")
            covariance = variable.name.replace("corr", "Sigma", 1)
            parts.transformed_parameters.append(
                f"matrix[{len(numbers)}, {len(numbers)}] {covariance} = "
                f"{spread} * {variable.name} * {spread};"
            )
            some = (
                f"{r}[j]" if len(numbers) == len(labels) else f"{r}[j, {numbers[0]}:{numbers[-1]}]"
            )
            parts.priors.append(
                f"for (j in 1:{groups}) {some} ~ multi_normal([{zeros}]', {covariance});"
            )
        for number in sorted(alone):
            parts.priors.append(f"{r}[:, {number}] ~ normal(0, {sd}[{number}]);")
        summands = []
        for number, label in enumerate(labels, 1):
            effects = f"to_vector({r}[{term.index}, {number}])"
            is_constant = bool((self._data.values[term.design][:, number - 1] == 1).all())
            column = "" if is_constant else f" .* {self._column(term.design, number, label)}"
            summands.append(effects + column)
        return summands


def _numbers(*values: float) -> list[str]:
    return PriorChoice("", tuple(float(f"{value:.4g}") for value in values)).numbers


def _with_plain_link(family: Family) -> Family:
    """Return the family with a probability where, for accuracy, its program has log odds."""
    if family.name not in ("bernoulli", "binomial") or family.link not in _INVERSE_LINKS:
        return family
    trials = "{trials}, " if family.name == "binomial" else ""
    density = OutcomeDensity(family.name, trials + _INVERSE_LINKS[family.link])
    return replace(family, links={family.link: density})
