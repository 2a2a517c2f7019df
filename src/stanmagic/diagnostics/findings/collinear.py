"""Finds parameters that the data identify only in combination, so the posterior is a ridge."""

import numpy as np

from stanmagic.analysis import flow, graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.hierarchy import is_local_scale, is_standardised
from stanmagic.arrays import Floats
from stanmagic.diagnostics.findings.evidence import Evidence, variable_of
from stanmagic.diagnostics.verdicts import Finding, brief_list
from stanmagic.lang import Expression, walk
from stanmagic.lang.expressions import Index

# How many times wider a parameter's variance is than it would be were the others known. An
# intercept beside an uncentred predictor, which Stan copes with, is commonly at 50.
_INFLATION = 150
_CURVED = 3  # How much thinner a ridge is in logs, if it is that of a product.
# The elements of these are tied together by their type.
_TIED_TYPES = (
    "simplex",
    "sum_to_zero",
    "corr_",
    "cov_",
    "cholesky_factor_corr",
    "unit_",
    "row_s",
    "column_s",
)


def find(evidence: Evidence) -> Finding | None:
    names = [name for name in evidence.draws if not _is_tied(evidence, name)]
    names = names[: evidence.samples.shape[0] * evidence.samples.shape[1] // 20]
    if len(names) < 2:
        return None
    x = np.stack([evidence.draws[name] for name in names])
    # Logs straighten the ridge of a product.
    logs = np.where((x > 0).all(axis=(1, 2), keepdims=True), np.log(np.abs(x)), x)
    straight, *curved = map(_inflation, (x, logs, np.log(np.abs(x))))
    inflation, correlation = max([straight, *curved], key=lambda candidate: candidate[0].max())
    is_straight = inflation.max() < _CURVED * straight[0].max()
    involved = [
        at
        for at in np.argsort(-inflation)
        if inflation[at] > max(_INFLATION, inflation.max() / 100)
    ]
    members = [names[at] for at in involved]
    if len(members) < 2 or not (
        evidence.fails("treedepth") or any(map(evidence.mixes_badly, members))
    ):
        return None
    partner = max(involved[1:], key=lambda at: abs(correlation[involved[0], at]))
    pair = (members[0], names[partner])
    variables = set(map(variable_of, members))
    scales = _local_scales(evidence, variables)
    return Finding(
        "collinear",
        tuple(members),
        f"The data identify {brief_list(members)} only in combination: given the others, {pair[0]} "
        f"is {np.sqrt(inflation.max()):,.0f} times narrower than on its own (its correlation with "
        f"{pair[1]} is {correlation[involved[0], partner]:.4f}).",
        _advice_for_local_scales(scales) if scales else _advice(evidence, variables, is_straight),
        evidence.first_failed("treedepth", "ess", "rhat"),
        tuple(dict.fromkeys([*pair, *members[:4]])),
        needs_another_model=bool(scales),
    )


def _is_tied(evidence: Evidence, element: str) -> bool:
    declared = evidence.declaration(element)
    return declared is not None and (
        declared.type.base.startswith(_TIED_TYPES) or bool(declared.type.offset)
    )


def _inflation(x: Floats) -> tuple[Floats, Floats]:
    """Return each element's variance inflation factor, and the correlation matrix.

    Both are taken within the chains, so that chains in different modes do not look like a ridge.
    """
    x = x / np.abs(x).max(axis=(1, 2), keepdims=True)
    centred = (x - x.mean(axis=2, keepdims=True)).reshape(len(x), -1)
    correlation = np.nan_to_num(np.corrcoef(centred))
    np.fill_diagonal(correlation, 1 + 1e-12)
    return np.diag(np.linalg.inv(correlation)), correlation


def _local_scales(evidence: Evidence, variables: set[str]) -> list[str]:
    """Return the effects' own scales, if both they and the effects are in the ridge."""
    if evidence.program is None:
        return []
    factors = factors_of(graph_of(evidence.program))
    priors = [prior for prior in factors.priors if prior.name in variables]
    if not any(is_standardised(factors.graph, prior) for prior in priors):
        return []
    return [prior.name for prior in priors if is_local_scale(factors, prior)]


def _advice_for_local_scales(scales: list[str]) -> str:
    return (
        f"The data fix each effect, but not how it splits into {brief_list(scales)} and the rest. "
        "Make the effects themselves the parameters, with a heavy-tailed prior such as a "
        f"student_t in place of {brief_list(scales)}."
    )


def _advice(evidence: Evidence, variables: set[str], is_straight: bool) -> str:
    """Return advice, which names predictors or groups only if these parameters go with some."""
    options = []
    if evidence.program is not None and is_straight:
        graph = graph_of(evidence.program)
        dependence = Dependence(graph)
        statements = walk(graph.statements("transformed parameters", "model"))
        nodes = [
            node
            for statement in statements
            for root in statement.expressions
            for node in root.walk()
        ]

        def is_data(node: Expression) -> bool:
            return any(map(dependence.is_array, flow.containers(node) & dependence.fixed))

        def combines_with_data(node: Expression) -> bool:
            free = [part for part in node.parts if dependence.parameters_in([part]) & variables]
            return bool(free) and any(is_data(part) for part in node.parts if part not in free)

        products = [n for n in nodes if n.value in ("*", ".*") or "_glm" in n.value]
        has_glm = any(density.family.endswith("_glm") for density in evidence.densities)
        if has_glm or any(map(combines_with_data, products)):
            options.append("centre the predictors, or drop one that repeats the others")
        indexed = [
            n.parts[0].value for n in nodes if isinstance(n, Index) and combines_with_data(n)
        ]
        if effects := sorted(variables.intersection(indexed)):
            options.append(f"declare {brief_list(effects)} as a sum_to_zero_vector")
    words = ", or ".join(options) or (
        "if the model uses them only as a sum or a product, put one parameter in their place"
    )
    return f"{words[0].upper()}{words[1:]}."
