"""Writes the Stan program. Predictors and their priors are data, so they never change it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stanmagic.formula.centring import SPAN
from stanmagic.formula.families import Family, Support
from stanmagic.formula.parsing import ParsedFormula, Varying
from stanmagic.formula.prior_choices import ARGUMENTS, POSITIVE, PriorChoice, variable_of

Blocks = dict[str, list[str]]
_COUNTS = "array[N] int<lower=0> y;"
_OUTCOMES: dict[Support, list[str]] = {
    "real": ["vector[N] y;"],
    "positive": ["vector<lower=0>[N] y;"],
    "fraction": ["vector<lower=0, upper=1>[N] y;"],
    "binary": ["array[N] int<lower=0, upper=1> y;"],
    "successes": ["array[N] int<lower=0> trials;", _COUNTS],
    "count": [_COUNTS],
    "ordered": ["int<lower=2> n_categories;", "array[N] int<lower=1, upper=n_categories> y;"],
}
_MOST_ARGUMENTS = 3
_LIGHT_TAILED = ("exponential", "gamma", "normal", "logistic")


def levels(family: Family, parsed: ParsedFormula) -> list[str]:
    """Return the variable that carries the outcome's level: the intercept, cutpoints or none."""
    return (
        ["cutpoints"]
        if family.has_cutpoints
        else (["Intercept"] if parsed.common.has_intercept else [])
    )


def variables(family: Family, parsed: ParsedFormula) -> list[str]:
    """Return the variables that take a prior, apart from b."""
    names = [*levels(family, parsed), *(parameter.name for parameter in family.parameters)]
    for group, varying in parsed.varying.items():
        names += [f"sd_{group}", *([f"corr_{group}"] if varying.has_correlations else [])]
    return names


def distributions(
    variable: str, choices: Mapping[str, PriorChoice], known: Sequence[str]
) -> list[str]:
    """Return the distributions that a vector's elements may have as priors, the default first."""
    default = "normal" if variable == "b" else "exponential"
    chosen = {p.distribution for key, p in choices.items() if variable_of(key, known) == variable}
    return [default, *(name for name in ARGUMENTS if name in chosen - {default})]


def prior_data(
    variable: str, kinds: Sequence[str], priors: Sequence[PriorChoice]
) -> dict[str, Any]:
    """Return the data that `_add_vector_prior` declares."""
    table = np.zeros((len(priors), _MOST_ARGUMENTS))
    for row, prior in zip(table, priors, strict=True):
        row[: len(prior.arguments)] = prior.arguments
    if len(kinds) == 1:
        roles = enumerate(ARGUMENTS[kinds[0]])
        return {f"{variable}_prior_{role}": table[:, at] for at, role in roles}
    numbers = np.array([kinds.index(prior.distribution) + 1 for prior in priors], int)
    return {f"{variable}_prior_kind": numbers, f"{variable}_prior": table}


def program(
    formula: str,
    family: Family,
    parsed: ParsedFormula,
    scalars: Mapping[str, PriorChoice],
    choices: Mapping[str, PriorChoice],
) -> str:
    """Return the program. `scalars` has the prior of each single result and correlation matrix."""
    known = variables(family, parsed)
    offset = ["row_offset"] if parsed.offsets else []
    blocks: Blocks = {
        "data": [
            "int<lower=0> N;  // rows",
            *_OUTCOMES[family.support],
            "int<lower=0> K;  // predictors",
            "matrix[N, K] X;",
            *(f"vector[N] {name};" for name in offset),
        ],
        "transformed data": [],
        "parameters": [],
        "transformed parameters": [],
        "model": [],
        "generated quantities": [],
    }
    _add_slopes(blocks, distributions("b", choices, known))
    level = ""  # How far the linear predictor is above where it is expected.
    if family.has_cutpoints:
        _add_cutpoints(blocks, scalars["cutpoints"])
        level = "mu_centre - mean(cutpoints_centred)"
    elif parsed.common.has_intercept:
        _add_intercept(blocks, scalars["Intercept"])
        level = "Intercept_centred - mu_centre"
    if parsed.varying or "Intercept" in known:
        blocks["data"] += ["real mu_centre;", "real<lower=0> mu_unit;"]
    for parameter in family.parameters:
        blocks["parameters"].append(f"real<{parameter.bounds}> {parameter.name};")
        blocks["model"].append(f"{parameter.name} ~ {scalars[parameter.name]};")
    for group, varying in parsed.varying.items():
        _add_grouping(blocks, group, varying, distributions(f"sd_{group}", choices, known))
        if varying.is_intercept_only:
            _add_varying_intercepts(blocks, group, level)
        else:
            _add_varying_slopes(blocks, group, level, scalars.get(f"corr_{group}"))
    _add_likelihood(blocks, family, parsed, _is_glm_safe(family, scalars))
    texts = [_block(name, lines) for name, lines in blocks.items() if lines]
    comment = "".join(c if c.isprintable() else " " for c in " ".join(formula.split()))
    return "\n".join([f"// {comment}", *texts, ""])


def _add_slopes(blocks: Blocks, kinds: Sequence[str]) -> None:
    _add_vector_prior(blocks, "b", "K", kinds)
    blocks["data"].append("matrix[K, K] b_basis;  // undoes the predictors' units and correlation")
    positive = [f"b_prior_kind[k] == {at}" for at, kind in enumerate(kinds, 1) if kind in POSITIVE]
    if positive:
        blocks["transformed data"] += [
            "vector[K] b_lower;",
            f"for (k in 1:K) b_lower[k] = {' || '.join(positive)} ? 0 : negative_infinity();",
        ]
    bound = "<lower=b_lower>" if positive else ""
    blocks["parameters"].append(
        f"vector{bound}[K] b_raw;  // only helps the sampler; b is the result"
    )
    blocks["transformed parameters"].append("vector[K] b = b_basis * b_raw;")


def _add_vector_prior(blocks: Blocks, name: str, size: str, kinds: Sequence[str]) -> None:
    if len(kinds) == 1:
        arguments = [f"{name}_prior_{role}" for role in ARGUMENTS[kinds[0]]]
        blocks["data"] += [f"vector[{size}] {argument};" for argument in arguments]
        blocks["model"].append(f"{name} ~ {kinds[0]}({', '.join(arguments)});")
        return
    blocks["data"] += [
        f"array[{size}] int {name}_prior_kind;",
        f"matrix[{size}, {_MOST_ARGUMENTS}] {name}_prior;  // each row is one prior's numbers",
    ]
    blocks["model"].append(f"for (k in 1:{size}) {{")
    for number, kind in enumerate(kinds, 1):
        arguments = [f"{name}_prior[k, {at + 1}]" for at in range(len(ARGUMENTS[kind]))]
        blocks["model"] += [
            f"  if ({name}_prior_kind[k] == {number})",
            f"    {name}[k] ~ {kind}({', '.join(arguments)});",
        ]
    blocks["model"].append("}")


def _add_intercept(blocks: Blocks, prior: PriorChoice) -> None:
    blocks["data"].append("row_vector[K] X_mean;")
    limits = "lower=0" if prior.distribution in POSITIVE else "offset=mu_centre, multiplier=mu_unit"
    blocks["parameters"].append(f"real<{limits}> Intercept_centred;  // at the average predictors")
    blocks["transformed parameters"].append("real Intercept = Intercept_centred - X_mean * b;")
    blocks["model"].insert(0, f"Intercept_centred ~ {prior};")


def _add_cutpoints(blocks: Blocks, prior: PriorChoice) -> None:
    blocks["data"] += [
        "int<lower=n_categories - 1, upper=n_categories - 1> n_cutpoints;",
        "row_vector[K] X_mean;",
    ]
    blocks["parameters"].append(
        "ordered[n_cutpoints] cutpoints_centred;  // at the average predictors"
    )
    blocks["transformed parameters"].append(
        "vector[n_cutpoints] cutpoints = cutpoints_centred + X_mean * b;"
    )
    blocks["model"].insert(0, f"cutpoints_centred ~ {prior};")


def _add_grouping(blocks: Blocks, g: str, varying: Varying, kinds: Sequence[str]) -> None:
    blocks["data"] += [
        f"int<lower=1> J_{g};  // groups",
        f"array[N] int<lower=1, upper=J_{g}> {g}_id;",
    ]
    if varying.is_intercept_only:
        blocks["data"].append(f"int<lower=1, upper=1> M_{g};  // only the intercept varies")
    else:
        blocks["data"] += [
            f"int<lower=1> M_{g};  // terms that vary by group",
            f"matrix[N, M_{g}] Z_{g};",
        ]
    blocks["parameters"].append(f"vector<lower=0>[M_{g}] sd_{g};")
    _add_vector_prior(blocks, f"sd_{g}", f"M_{g}", kinds)


def _add_varying_intercepts(blocks: Blocks, g: str, level: str) -> None:
    """Add the effects, declared so that z shifts and narrows as its posterior does."""
    precision, sd = f"precision_{g}", f"sd_{g}[1]"
    blocks["data"].append(f"real<lower=0> row_{precision};  // roughly what one row tells")
    blocks["transformed data"] += [
        f"vector[J_{g}] {precision} = rep_vector(0, J_{g});  // and each group's rows",
        f"if (!prior_only) for (n in 1:N) {precision}[{g}_id[n]] += row_{precision};",
        f"vector[J_{g}] stretch_{g} = sqrt(1 + {precision} * square({SPAN} * mu_unit));",
    ]
    narrowing = f"1 + {precision} * square({sd})"
    offset = f"offset=-({level}) * {sd} * {precision}\n{' ' * 16}./ ({narrowing}),\n{' ' * 9}"
    offset = offset if level else ""
    blocks["parameters"] += [
        "// Standardised effects. What is in <> only helps the sampler, which moves a group",
        "// with few rows in the non-centred form, and one with many in the centred form.",
        f"vector<{offset}multiplier=stretch_{g} ./ sqrt({narrowing})>[J_{g}] z_{g};",
    ]
    blocks["transformed parameters"].append(f"matrix[J_{g}, M_{g}] r_{g} = z_{g} * sd_{g}';")
    blocks["model"].append(f"z_{g} ~ std_normal();")


def _add_varying_slopes(
    blocks: Blocks, g: str, level: str, correlation: PriorChoice | None
) -> None:
    """Add the effects, scaled by a matrix.

    A declaration's scaling would leave their correlation.
    """
    square = f"matrix[M_{g}, M_{g}]"
    blocks["data"] += [
        "// These three only help the sampler. With zeros and 1, it has the non-centred form.",
        f"{square} precision_{g};  // a root of roughly what a group's rows tell",
        f"matrix[K + 1, M_{g}] overlap_{g};  // of the common effects with a group's",
        f"real<lower=0> stretch_{g};",
    ]
    factor = f"diag_matrix(sd_{g})"
    if correlation:
        factor = f"diag_pre_multiply(sd_{g}, L_{g})"
        blocks["parameters"].append(f"cholesky_factor_corr[M_{g}] L_{g};")
        blocks["model"].append(f"L_{g} ~ lkj_corr_cholesky({correlation.numbers});")
        blocks["generated quantities"].append(f"{square} corr_{g} = L_{g} * L_{g}';")
    blocks["parameters"] += [
        f"array[J_{g}] row_vector<",
        f"    offset=rep_array(-append_row({level or 0}, b_raw)' * overlap_{g}, J_{g}),",
        f"    multiplier=stretch_{g}>[M_{g}] z_{g};",
    ]
    blocks["transformed parameters"] += [
        f"// Whatever C_{g} is, z_{g} / C_{g}' is standard normal. With this one, effects that",
        "// their rows pin down are sampled in the centred form, and the others non-centred.",
        f"{square} C_{g} = mdivide_left_tri_low(cholesky_decompose(inverse_spd(",
        f"    add_diag(crossprod(precision_{g} * {factor}), 1))), identity_matrix(M_{g}));",
        f"matrix[J_{g}, M_{g}] r_{g} = to_matrix(z_{g}) * ({factor} / C_{g})';",
    ]
    blocks["model"].append(f"z_{g} ~ multi_normal_cholesky(rep_row_vector(0, M_{g}), C_{g});")


def _level_terms(family: Family, parsed: ParsedFormula) -> list[str]:
    """Return the terms of the linear predictor that no column multiplies."""
    common = ["Intercept"] if "Intercept" in levels(family, parsed) else []
    groups = [g for g, varying in parsed.varying.items() if varying.side.has_intercept]
    terms = [*common, *(f"r_{g}[{g}_id, 1]" for g in groups)]
    if common and groups:  # One sum for each group is quicker than one for each row.
        terms[:2] = [f"(Intercept + r_{groups[0]}[:, 1])[{groups[0]}_id]"]
    return terms + (["row_offset"] if parsed.offsets else [])


def _slope_lines(parsed: ParsedFormula, total: str) -> list[str]:
    """Return lines that add the varying slopes column by column, which beats rows_dot_product."""
    lines = []
    for g, varying in parsed.varying.items():
        if not varying.is_intercept_only:
            lines += [
                f"for (m in {1 + varying.side.has_intercept}:M_{g})  // fma(a, b, c) is a .* b + c",
                f"  {total} = fma(Z_{g}[:, m], r_{g}[{g}_id, m], {total});",
            ]
    return lines


def _is_glm_safe(family: Family, scalars: Mapping[str, PriorChoice]) -> bool:
    """Return whether the family's quicker `_glm` density can be used with these priors.

    For a huge phi, neg_binomial_2_log_glm is all rounding error, whose peaks trap a chain. That
    error grows about as phi does, so the log prior has to fall at least as fast.
    """
    return family.name != "negative_binomial" or scalars["phi"].distribution in _LIGHT_TAILED


def _add_likelihood(
    blocks: Blocks, family: Family, parsed: ParsedFormula, is_glm_safe: bool
) -> None:
    likelihood, terms = family.likelihood, _level_terms(family, parsed)
    has_no_place = (terms or parsed.varying) and "{alpha}" not in likelihood.glm
    if has_no_place or not (likelihood.glm and is_glm_safe):
        lines = [f"vector[N] eta = {_sum([*terms, 'X * b'])};", *_slope_lines(parsed, "eta")]
        lines += likelihood.lines
    elif not (parsed.varying or parsed.offsets):
        lines = [likelihood.glm.format(alpha="Intercept" if terms else "0")]
    else:
        if terms in ([], ["Intercept"]):
            terms = [f"rep_vector({'Intercept' if terms else 0}, N)"]
        lines = [
            f"vector[N] alpha = {_sum(terms)};",
            *_slope_lines(parsed, "alpha"),
            likelihood.glm.format(alpha="alpha") + "  // adds X * b to alpha",
        ]
    blocks["data"].append("int<lower=0, upper=1> prior_only;")
    blocks["model"] += ["if (!prior_only) {", *(f"  {line}" for line in lines), "}"]


def _sum(terms: list[str]) -> str:
    return (" + " if len(" + ".join(terms)) < 75 else "\n      + ").join(terms)


def _block(name: str, lines: list[str]) -> str:
    return "\n".join([f"{name} {{", *(f"  {line}" for line in lines), "}"])
