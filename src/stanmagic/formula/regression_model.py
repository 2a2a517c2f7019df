"""The model that a formula states: a response, a family, and a predictor for each parameter."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from stanmagic.data.formula_record import GroupVariables, PriorChoice
from stanmagic.draws.variable_role import VariableRole
from stanmagic.formula.families import SIGMA, Family, family_named
from stanmagic.formula.outcome_code import LikelihoodWriter, Response
from stanmagic.formula.prior_choices import PriorVariable
from stanmagic.formula.prior_code import PriorForms, declared_limits, statement
from stanmagic.formula.stan_parts import StanParts, block, total
from stanmagic.formula.terms.common_effects import CommonEffects
from stanmagic.formula.terms.effect_set import NormalEffects
from stanmagic.formula.terms.term import ModelTerm, Owner
from stanmagic.formula.terms.varying_effects import VaryingEffects
from stanmagic.lang.tokens import scan

PRIOR_SWITCH = "prior_only"
_LIGHT_TAILED = ("exponential", "gamma", "normal", "logistic", "double_exponential")


@dataclass(frozen=True)
class LinearPredictor:
    """The terms that add up to the mean, or to another of the family's parameters, on its link."""

    common: CommonEffects
    others: tuple[ModelTerm, ...] = ()

    @property
    def owner(self) -> Owner:
        return self.common.owner

    @property
    def terms(self) -> tuple[ModelTerm, ...]:
        return self.common, *self.others

    @property
    def normal_effects(self) -> list[NormalEffects]:
        return [term for term in self.others if isinstance(term, NormalEffects)]


@dataclass(frozen=True)
class Regression:
    """A formula's model. It is all that the text of the program depends on."""

    formula: str
    response: Response
    family_name: str
    link: str
    predictors: tuple[LinearPredictor, ...]  # The mean's come first.
    forms: PriorForms

    @property
    def family(self) -> Family:
        return family_named(self.family_name, self.link)

    def terms(self) -> Iterator[ModelTerm]:
        return (term for predictor in self.predictors for term in predictor.terms)

    @property
    def single_parameters(self) -> list[PriorVariable]:
        """The family's own parameters that have one value for all rows."""
        absent = {predictor.owner.parameter for predictor in self.predictors}
        if self.response.has_se and not self.response.has_sigma_beside_se:
            absent.add(SIGMA.name)
        return [p.variable for p in self.family.parameters if p.name not in absent]

    @property
    def has_one_sigma(self) -> bool:
        """Whether one parameter is the sd of every row's noise."""
        return SIGMA.variable in self.single_parameters and not self.response.has_se

    @property
    def has_normal_effects(self) -> bool:
        """Whether it has groups or smooths."""
        return any(predictor.normal_effects for predictor in self.predictors)

    @property
    def has_faster_form(self) -> bool:
        """Whether a second program, from `sampler/`, is worth a build of its own."""
        has_normal_tails = self.family.name == "gaussian" and self.response.is_cut
        return self.has_normal_effects or has_normal_tails or self.family.support == "unordered"

    def prior_variables(self) -> list[PriorVariable]:
        """Return the variables that take a prior, in the order of the summary."""
        common = [v for predictor in self.predictors for v in predictor.common.prior_variables()]
        others = [v for p in self.predictors for term in p.others for v in term.prior_variables()]
        return [*common, *self.single_parameters, *others]

    def with_single_priors(self, priors: Mapping[str, PriorChoice]) -> "Regression":
        return replace(self, forms=self.forms.with_singles(priors))

    def roles(self) -> dict[str, VariableRole]:
        """Return the roles of the main results, in the order of the summary, and of the helpers."""
        main = [v for predictor in self.predictors for v in predictor.common.prior_variables()]
        main.sort(key=lambda variable: variable.domain == "ordered")
        helpers = [name for term in self.terms() for name in term.helpers(self.forms)]
        roles = dict.fromkeys((variable.name for variable in main), VariableRole(is_primary=True))
        return roles | dict.fromkeys(helpers, VariableRole(is_auxiliary=True))

    def group_variables(self) -> tuple[GroupVariables, ...]:
        return tuple(
            GroupVariables(
                by=term.by,
                parameter=term.owner.parameter or term.owner.category,
                effects=term.name("r"),
                standardised=term.name("z"),
                index=term.index,
                design=term.design,
                intercept=predictor.common.intercept,
                slopes=predictor.common.slopes.name,
                common_design=predictor.common.design,
            )
            for predictor in self.predictors
            for term in predictor.others
            if isinstance(term, VaryingEffects)
        )

    @cached_property
    def code(self) -> str:
        """The program that users read, and from which everything after the fit is derived."""
        parts = StanParts(data=self.response.declarations(self.family))
        for predictor in self.predictors:
            predictor.common.write(parts, self.forms)
        self.write_family(parts)
        for term in (term for predictor in self.predictors for term in predictor.others):
            term.write(parts, self.forms)
        summands = [[s for term in p.terms for s in term.summands()] for p in self.predictors]
        parts.data.append(f"int<lower=0, upper=1> {PRIOR_SWITCH};")
        # If another program does the sampling, this one may as well be plain, and quick to build.
        lines = self.likelihood(summands, is_for_sampling=not self.has_faster_form)
        parts.likelihood = block(f"if (!{PRIOR_SWITCH})", lines)
        return parts.text(self.formula)

    def write_family(self, parts: StanParts, sigma_unit: str = "") -> None:
        """Add the family's functions, and its single parameters with their priors.

        With `sigma_unit`, the sampler moves sigma in units of that datum, and so starts near it.
        """
        parts.functions += filter(None, [self.family.density.functions])
        for variable in self.single_parameters:
            name, prior = variable.name, self.forms.single(variable)
            parts.priors.append(statement(name, prior))
            if variable is SIGMA.variable and sigma_unit:
                limits = declared_limits(variable, prior, f" / {sigma_unit}")
                parts.data.append(f"real {sigma_unit};")
                parts.parameters.append(f"real<{limits}> sigma_scaled;")
                parts.transformed_parameters.append(f"real sigma = {sigma_unit} * sigma_scaled;")
            else:
                parts.parameters.append(f"real<{declared_limits(variable, prior)}> {name};")

    def likelihood(self, summands: list[list[str]], is_for_sampling: bool = True) -> list[str]:
        """Return the statements for y. `summands` are all of each predictor's but its X * b."""
        by_row = [p.owner.parameter for p in self.predictors if p.owner.parameter]
        means = [p.owner.result("eta") for p in self.predictors if not p.owner.parameter]
        writer = LikelihoodWriter(self.response, self.family, by_row, means, is_for_sampling)
        if not (is_for_sampling and self._suits_glm(writer, summands[0])):
            return [*self.predictor_lines(summands), *writer.lines()]
        lines = self.predictor_lines(summands)[1:]
        if summands[0] == self.predictors[0].common.summands():
            return [*lines, writer.glm(total(summands[0]) or "0")]
        lines.append(f"vector[N] alpha = {total(summands[0])};")
        return [*lines, writer.glm("alpha") + "  // adds X * b to alpha"]

    def predictor_lines(self, summands: list[list[str]]) -> list[str]:
        """Return the declaration of each linear predictor, or of the parameter that it gives."""
        lines = []
        for predictor, others in zip(self.predictors, summands, strict=True):
            place = others.count(predictor.common.intercept)
            value = total([*others[:place], predictor.common.product, *others[place:]])
            name = predictor.owner.result("eta")
            if parameter := self.family.parameter(predictor.owner.parameter):
                name, value = parameter.name, parameter.inverse_link.format(value)
            lines.append(f"vector[N] {name} = {value};")
        return lines

    def _suits_glm(self, writer: LikelihoodWriter, summands: list[str]) -> bool:
        """Return whether the family's quicker `_glm` density can be used."""
        glm, singles = self.family.density.glm, dict(self.forms.singles)
        if not glm or writer.needs_loop or (summands and "{alpha}" not in glm):
            return False
        # For a huge phi, neg_binomial_2_log_glm is all rounding error, whose peaks trap a chain.
        # That error grows about as phi does, so the log prior has to fall at least as fast.
        is_light = "phi" in singles and singles["phi"].distribution in _LIGHT_TAILED
        return self.family.name != "negative_binomial" or is_light

    @cached_property
    def anonymous(self) -> "Regression":
        """The same model, with plain words in place of the user's in its variables' names."""
        users = dict.fromkeys(word for term in self.terms() for word in term.users_words if word)
        words = {"": "", **{word: f"name{at}" for at, word in enumerate(users, 1)}}
        predictors = tuple(
            LinearPredictor(p.common.renamed(words), tuple(t.renamed(words) for t in p.others))
            for p in self.predictors
        )
        other = replace(self, predictors=predictors)
        pairs = zip(self.prior_variables(), other.prior_variables(), strict=True)
        return replace(other, forms=self.forms.renamed({old.name: new.name for old, new in pairs}))


def aliases(code: str, anonymous_code: str) -> dict[str, str]:
    """Return the name that each variable has in the second of two programs, where that differs."""
    if code == anonymous_code:
        return {}
    pairs = zip(scan(code).tokens, scan(anonymous_code).tokens, strict=True)
    return {own.text: plain.text for own, plain in pairs if own.text != plain.text}
