"""Makes the model of a parsed formula, choosing the kind of each term."""

import ast
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, pairwise, permutations
from typing import Any, Literal

from stanmagic.data.formula_record import PriorChoice
from stanmagic.data.readings import Label
from stanmagic.data.sources.rowwise import columns_in
from stanmagic.errors import StanError, did_you_mean
from stanmagic.formula.additions import response_of
from stanmagic.formula.families import SIGMA, Family, family_named
from stanmagic.formula.parsing import MEAN, ParsedFormula, RightSide, Varying, stan_name, stan_word
from stanmagic.formula.prior_choices import read_choices
from stanmagic.formula.prior_code import PriorForms
from stanmagic.formula.regression_model import LinearPredictor, Regression
from stanmagic.formula.terms.common_effects import CommonEffects
from stanmagic.formula.terms.monotonic import MonotonicEffect
from stanmagic.formula.terms.offset import OffsetTerm
from stanmagic.formula.terms.smooths import SmoothEffects
from stanmagic.formula.terms.term import ModelTerm, Owner
from stanmagic.formula.terms.varying_effects import VaryingEffects

BracketPlaces = Callable[[Varying], Sequence[range]]  # Where each bracket's columns lie.
_IN_BRMS = {"shape": "phi", "phi": "kappa"}  # What we call a parameter that it calls otherwise.


def family_for(parsed: ParsedFormula, name: str, link: str | None) -> Family:
    """Return the family. As in R, a binomial with no trials is for an outcome of 0s and 1s."""
    family = family_named(name, link)
    is_one_trial = family.name == "binomial" and not parsed.left.trials
    return family_named("bernoulli", link) if is_one_trial else family


def one_column_a_term(varying: Varying) -> list[range]:
    """Return where each bracket's columns would lie, if no term were a factor."""
    widths = [bracket.side.has_intercept + len(bracket.side.terms) for bracket in varying.brackets]
    return [range(*ends) for ends in pairwise(accumulate(widths, initial=0))]


def assemble(
    formula: str,
    parsed: ParsedFormula,
    family: Family,
    priors: Mapping[str, Any],
    categories: Sequence[Label] = (),
    places_of: BracketPlaces = one_column_a_term,
) -> tuple[Regression, dict[str, PriorChoice]]:
    """Return the model, and the user's priors by key. No default is scaled to any data yet."""
    response = response_of(parsed.left, family)
    for parameter in (name for name in parsed.rights if name != MEAN):
        _require_parameter(parameter, family, response.has_se and not response.has_sigma_beside_se)
    owners = [Owner(category=word) for word in category_words(categories)] or [Owner()]
    owners += [Owner(parameter) for parameter in parsed.rights if parameter != MEAN]
    has_one_sigma = SIGMA in family.parameters and not (response.has_se or "sigma" in parsed.rights)
    predictors = []
    for owner in owners:
        right = parsed.rights[owner.parameter]
        level: Literal["Intercept", "cutpoints", ""] = ""
        if family.has_cutpoints:  # They stand for an intercept, so the terms are coded beside one.
            common = replace(right.common, has_intercept=True)
            level, right = "cutpoints", replace(right, common=common, has_intercept_as_slope=False)
        elif right.common.has_intercept:
            level = "Intercept"
        first = CommonEffects(owner, level, has_one_sigma and not owner.parameter, source=right)
        predictors.append(LinearPredictor(first, tuple(_other_terms(owner, right, places_of))))
    regression = Regression(
        formula, response, family.name, family.link, tuple(predictors), PriorForms((), ())
    )
    variables = regression.prior_variables()
    for name, count in Counter(variable.name for variable in variables).items():
        if count > 1:
            raise StanError(f"Two results would both be called {name}. Rename a column or a label.")
    choices = read_choices(priors, variables)
    return replace(regression, forms=PriorForms.of(variables, choices)), choices


def _require_parameter(name: str, family: Family, lacks_sigma: bool) -> None:
    if name == SIGMA.name and lacks_sigma:
        raise StanError("With se() there is no sigma. To have both, write se(s, sigma=True).")
    if family.parameter(name):
        return
    own = [parameter.name for parameter in family.parameters]
    hint = did_you_mean(_IN_BRMS.get(name, name), own)
    raise StanError(
        f"A second formula is for one of the family's own parameters, and {family.name} has "
        f"{' and '.join(own) or 'none'}, not {name}.{hint} For a second outcome, make a second fit."
    )


def category_words(categories: Sequence[Label]) -> list[str]:
    """Return a word for Stan for each category but the first, which the rest are set against.

    Labels serve only if Stan can spell them all, since A- as `A` would read as another category.
    """
    words = [str(label).replace(" ", "_") for label in categories[1:]]
    # Helpers end in such words as _raw, so that `fish` and `fish raw` would share a variable.
    may_collide = any(b.startswith(f"{a}_") or a == b for a, b in permutations(words, 2))
    if not may_collide and all(word and word == stan_word(word) for word in words):
        return words
    return [f"category{number}" for number in range(2, len(categories) + 1)]


def _other_terms(owner: Owner, right: RightSide, places_of: BracketPlaces) -> list[ModelTerm]:
    terms: list[ModelTerm] = [
        MonotonicEffect(owner, stan_name(sorted(_columns_of_first(call.tree))), source=call)
        for call in right.monotonic
    ]
    terms += [SmoothEffects(owner, source=right.smooths)] if right.smooths else []
    for word, varying in right.varying.items():
        places = places_of(varying)
        pairs = zip(varying.brackets, places, strict=True)
        correlated = [at for bracket, at in pairs if bracket.is_correlated and len(at) > 1]
        is_all = [len(at) for at in correlated] == [places[-1].stop]
        effects = VaryingEffects(
            owner,
            word,
            varying.by,
            varying.is_intercept_only,
            is_all_correlated=is_all,
            correlated=() if is_all else tuple((at.start, at.stop) for at in correlated),
            brackets=tuple((at.start, at.stop) for at in places if at),
            source=varying,
        )
        terms.append(effects)
    return terms + ([OffsetTerm(owner, source=right.offsets)] if right.offsets else [])


def _columns_of_first(call: ast.expr) -> set[str]:
    return columns_in(call.args[0]) if isinstance(call, ast.Call) and call.args else set()
