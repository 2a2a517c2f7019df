"""Writes the Stan of a formula's outcome: its data, and the statements that give it a density."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stanmagic.formula.families import Family, OutcomeDensity, Support
from stanmagic.formula.stan_parts import block

_COUNTS = "array[N] int<lower=0> y;"
_CATEGORIES = ["int<lower=2> n_categories;", "array[N] int<lower=1, upper=n_categories> y;"]
_OUTCOMES: dict[Support, list[str]] = {
    "real": ["vector[N] y;"],
    "positive": ["vector<lower=0>[N] y;"],
    "positive or zero": ["vector<lower=0>[N] y;"],
    "fraction": ["vector<lower=0, upper=1>[N] y;"],
    "binary": ["array[N] int<lower=0, upper=1> y;"],
    "successes": ["array[N] int<lower=0> trials;", _COUNTS],
    "count": [_COUNTS],
    "ordered": _CATEGORIES,
    "unordered": _CATEGORIES,
}


@dataclass(frozen=True)
class Response:
    """A formula's outcome, and which additions it has."""

    name: str
    has_weights: bool = False
    has_se: bool = False
    has_sigma_beside_se: bool = False
    is_censored: bool = False
    has_lower: bool = False
    has_upper: bool = False

    @property
    def is_cut(self) -> bool:
        """Whether it is censored or truncated."""
        return self.is_censored or self.has_lower or self.has_upper

    def declarations(self, family: Family) -> list[str]:
        bound = "vector[N]" if family.is_continuous else "array[N] int"
        additions = {
            "vector<lower=0>[N] weights;  // how many observations each row is": self.has_weights,
            "vector<lower=0>[N] se;  // each row's known standard error": self.has_se,
            "array[N] int<lower=-1, upper=1> cens;  // 1 is right-censored, and -1 left": (
                self.is_censored
            ),
            f"{bound} lb;  // no value under this could be seen": self.has_lower,
            f"{bound} ub;  // no value over this could be seen": self.has_upper,
        }
        present = [line for line, is_present in additions.items() if is_present]
        return ["int<lower=0> N;  // rows", *_OUTCOMES[family.support], *present]


@dataclass(frozen=True)
class LikelihoodWriter:
    """The writer of the statements for y, once its linear predictors are worked out."""

    response: Response
    family: Family
    by_row: Collection[str]  # The family's parameters that have a formula, and so are vectors.
    predictors: Sequence[str]  # Such as "eta". A categorical outcome has several.
    is_for_sampling: bool = False  # Whether speed and accuracy count for more than plainness.

    @property
    def needs_loop(self) -> bool:
        density = self.family.density
        is_for_one = density.functions or density.has_sure_zeros
        response, is_categorical = self.response, self.family.support == "unordered"
        return bool(is_for_one or is_categorical or response.has_weights or response.is_cut)

    def glm(self, alpha: str) -> str:
        """Return the statement that adds X * b to `alpha` itself."""
        return f"y ~ {self._filled(self.family.density.glm, '', alpha=alpha)};"

    def lines(self) -> list[str]:
        density = self._density
        vectors = [f"vector[N] {name}{rest}" for name, rest in density.vectors]
        if not self.needs_loop:
            return [*vectors, f"y ~ {density.name}({self._filled(density.arguments, '')});"]
        return [*vectors, *block("for (n in 1:N)", self._one_row())]

    @property
    def _density(self) -> OutcomeDensity:
        density = self.family.density
        return density.with_tails if self.response.is_cut and density.with_tails else density

    def _filled(self, template: str, row: str, alpha: str = "") -> str:
        """Return the template for all rows, or with `row` as "[n]", for one."""
        own = [parameter.name for parameter in self.family.parameters]
        names = ["trials", *(name for name, _ in self._density.vectors), *self.by_row]
        words = {name: name for name in own} | {name: name + row for name in names}
        if self.response.has_se:
            both = f"sqrt(square(se{row}) + square({words['sigma']}))"
            words["sigma"] = both if self.response.has_sigma_beside_se else f"se{row}"
        eta = ", ".join(name + row for name in self.predictors)
        eta = f"[0, {eta}]'" if self.family.support == "unordered" else eta
        times = ".*" if self.by_row and not row else "*"
        return template.format(**words, eta=eta, times=times, alpha=alpha)

    def _one_row(self) -> list[str]:
        response, density = self.response, self._density
        arguments = self._filled(density.arguments, "[n]")
        add = "target += weights[n] * " if response.has_weights else "target += "

        def call(ending: str, value: str = "y[n]") -> str:
            return f"{density.name}_{ending}({value} | {arguments})"

        # Stan's normal_lccdf is minus infinity from 8.25 sds, which is a wall to the sampler.
        is_mirrored = self.is_for_sampling and density.name == "normal"

        def above(value: str) -> str:
            return f"normal_lcdf(-{value} | -{arguments})" if is_mirrored else call("lccdf", value)

        exact = call("lpdf" if self.family.is_continuous else "lpmf")
        if density.has_sure_zeros:
            chance = self._filled("{zi}", "[n]")
            return [
                "// With chance zi the count is a sure zero, and otherwise it is drawn as usual.",
                f"{add}log_mix({chance}, discrete_range_lpmf(y[n] | 0, 0),\n    {exact});",
            ]
        if response.is_censored:
            return [
                f"if (cens[n] == 0) {add}{exact};",
                f"else if (cens[n] == 1) {add}{above('y[n]')};",
                f"else {add}{call('lcdf')};",
            ]
        if response.has_weights:
            return [f"{add}{exact};"]
        if is_mirrored and response.has_lower:
            mass = above("lb[n]")
            if response.has_upper:
                upper_tail = f"log_diff_exp({mass}, {above('ub[n]')})"
                lower_tail = f"log_diff_exp({call('lcdf', 'ub[n]')}, {call('lcdf', 'lb[n]')})"
                mass = f"(lb[n] > eta[n] ? {upper_tail} : {lower_tail})"
            return [f"{add}{exact} - {mass};"]
        ends = f"{'lb[n]' if response.has_lower else ''}, {'ub[n]' if response.has_upper else ''}"
        return [f"y[n] ~ {density.name}({arguments}){f' T[{ends}]' if response.is_cut else ''};"]
