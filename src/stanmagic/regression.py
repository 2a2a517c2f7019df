"""`glm()`: writes a formula's program and data, then fits them like any other."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from stanmagic import options
from stanmagic.command import Command
from stanmagic.data import Binding, BoundData
from stanmagic.data.encoder import FormulaRecord
from stanmagic.data.readings import Label
from stanmagic.data.sources.frames import table_of
from stanmagic.draws.samples import Patterns
from stanmagic.draws.variable_role import VariableRole, with_role
from stanmagic.errors import StanError
from stanmagic.fit import Fit
from stanmagic.formula import centring, scaling, writing
from stanmagic.formula.design import Design, make_design
from stanmagic.formula.families import Family, family_named
from stanmagic.formula.parsing import ParsedFormula, parse
from stanmagic.formula.prior_choices import PriorChoice, by_result, read_choices
from stanmagic.formula.response import cutpoint_labels
from stanmagic.model import Model, sample_model
from stanmagic.runs import Run

_DEFAULT_CORRELATION = PriorChoice("lkj", (2,))
# For each term that varies. With fewer groups their sd is poorly known, and Stan's usual steps
# often diverge.
_MANY_GROUPS = 30
_NO_POINT = (
    "A formula with groups cannot be optimised. Its most probable point depends on how the groups "
    "are written in Stan, and puts their sd far from its posterior. For a quick fit, use "
    '--method laplace (in Python, method="laplace").'
)
_FOR_SAMPLE = options.RUN | options.REPORTING | options.ONE_FIT


@options.takes(options.GLM, formula='The model, such as "y ~ x + (1 | county)".')
def glm(
    formula: str,
    data: object,
    family: str = "gaussian",
    priors: Mapping[str, Any] | None = None,
    prior_only: bool = False,
    drop_missing: bool = False,
    *,
    link: str | None = None,
    chains: int | None = None,
    iter_warmup: int | None = None,
    iter_sampling: int | None = None,
    adapt_delta: float | None = None,
    max_treedepth: int | None = None,
    seed: int | None = None,
    thin: int | None = None,
    inits: Any = None,
    metric: str | None = None,
    step_size: float | None = None,
    threads_per_chain: int | None = None,
    parallel_chains: int | None = None,
    preset: str | None = None,
    method: str | None = None,
    algorithm: str | None = None,
    draws: int | None = None,
    iter: int | None = None,
    int_time: float | None = None,
    jacobian: bool | None = None,
    cache: bool = False,
    background: bool = False,
    command: str | Command | None = None,
    omit: Patterns = (),
    quiet: bool = False,
) -> Fit | Run:
    """Fit a regression, given as a formula, to a dataframe.

    With few groups or loose slopes, adapt_delta is 0.95. `fit.model.code` is the Stan program.

    Returns
    -------
    Fit
        The draws, with their checks. A notebook shows its report. With `background`, the result is
        a Run, whose `wait()` gives the fit.

    Examples
    --------
    >>> stanmagic.glm("y ~ x + (1 | g)", df, priors={"x": "normal(0, 1)"}, seed=1)
    """
    chosen = options.given_options(_FOR_SAMPLE, locals())
    model, bound = prepare(formula, data, family, priors, prior_only, drop_missing, link)
    groups = [name[2:] for name in bound.values if name.startswith("M_") and name in bound.labels]
    if groups and chosen.get("method") == "optimize":
        raise StanError(_NO_POINT)
    if any(_needs_short_steps(bound.values, group) for group in groups):
        chosen.setdefault("adapt_delta", 0.95)

    def arrange(fit: Fit) -> Fit:
        notes = bound.notes + tuple(note for note in fit.data.notes if note not in bound.notes)
        return replace(
            fit.with_posterior(_results_first(fit, groups)), data=replace(bound, notes=notes)
        )

    return sample_model(model, [bound], chosen, arrange)


def _needs_short_steps(values: Mapping[str, Any], group: str) -> bool:
    terms = values[f"M_{group}"]
    has_loose_slopes = terms > 1 and not values[f"precision_{group}"].any()
    return bool(has_loose_slopes or values[f"J_{group}"] < _MANY_GROUPS * terms)


def _results_first(fit: Fit, groups: list[str]) -> xr.Dataset:
    """Return the posterior with the main results first, and the sampler's helpers marked."""
    helpers = {"b_raw", "Intercept_centred", "cutpoints_centred"}
    helpers |= {f"{part}_{group}" for part in "zLC" for group in groups}
    helpers |= {f"corr_{group}" for group in groups if fit.data.values[f"M_{group}"] == 1}
    posterior = fit.tree["posterior"].to_dataset()
    results = {"Intercept", "b", "cutpoints"}
    marked = {
        name: with_role(
            array, VariableRole(is_auxiliary=name in helpers, is_primary=name in results)
        )
        for name, array in posterior.items()
    }
    order = sorted(
        posterior, key=lambda name: (name != "Intercept", name != "b", name != "cutpoints")
    )
    return posterior.assign(marked)[order]


def prepare(
    formula: str,
    data: object,
    family: str = "gaussian",
    priors: Mapping[str, Any] | None = None,
    prior_only: bool = False,
    drop_missing: bool = False,
    link: str | None = None,
) -> tuple[Model, BoundData]:
    """Return the formula's model and its bound data. This needs no C++ build."""
    kind, table = family_named(family, link), table_of(data)
    parsed, about_formula = _parsed_for(kind, formula)
    design = make_design(parsed, kind, table, drop_missing)
    choices = read_choices(priors or {}, writing.variables(kind, parsed))
    scales = scaling.measure_scales(kind, design.variables, parsed.common.has_intercept)
    used, notes = _priors(kind, parsed, design, scales, choices)
    model = Model(writing.program(formula, kind, parsed, used, choices))
    fixed = _fixed_values(kind, parsed, design, scales, used, choices, prior_only)
    labels = _labels_with_no_column(kind, parsed, design)
    sizes = {size: len(names) for size, names in labels.items()}
    declared = {declaration.name for declaration in model.program.declared("data")}
    variables = {name: value for name, value in design.variables.items() if name in declared}
    bound = model.bind({**variables, **fixed, **sizes})
    if prior_only:
        notes.append("These are draws from the prior alone. The outcome only set its scale.")
    single = {f"corr_{group}" for group in parsed.varying if bound.values[f"M_{group}"] == 1}
    shown = tuple((name, str(prior)) for name, prior in used.items() if name not in single)
    record = FormulaRecord(formula, parsed.outcome.name, shown)
    return model, replace(
        bound,
        labels=bound.labels | labels,
        bindings=tuple(
            _described(binding, sizes) if binding.name in fixed | sizes else binding
            for binding in bound.bindings
        ),
        notes=(*about_formula, *design.notes, *notes),
        encoder=replace(bound.encoder, formula=record, columns=design.columns),
    )


def model_without_data(
    formula: str,
    family: str = "gaussian",
    priors: Mapping[str, Any] | None = None,
    link: str | None = None,
) -> Model:
    """Return a model that shares its build with every fit of this formula."""
    kind = family_named(family, link)
    parsed, _ = _parsed_for(kind, formula)
    choices = read_choices(priors or {}, writing.variables(kind, parsed))
    scalars = _scalar_priors(kind, parsed, scaling.Scales(0, 1, 1))
    scalars |= {key.removesuffix("[]"): prior for key, prior in choices.items()}
    return Model(writing.program(formula, kind, parsed, scalars, choices))


def _parsed_for(family: Family, formula: str) -> tuple[ParsedFormula, list[str]]:
    """Return the parsed formula, and notes on it.

    Cutpoints stand for an intercept, so with them the terms are always coded as beside one.
    """
    parsed = parse(formula)
    if parsed.common.has_intercept or not family.has_cutpoints:
        return parsed, []
    note = "The cutpoints take the intercept's place, so taking it out changes nothing."
    return replace(parsed, common=replace(parsed.common, has_intercept=True)), [note]


def _labels_with_no_column(
    family: Family, parsed: ParsedFormula, design: Design
) -> dict[str, list[Label]]:
    """Return the labels of the sizes that no column gives labels to, by size."""
    labels: dict[str, list[Label]] = {
        f"M_{group}": ["Intercept"]
        for group, varying in parsed.varying.items()
        if varying.is_intercept_only
    }
    if family.has_cutpoints:
        labels["n_cutpoints"] = cutpoint_labels(design.variables["y"])
    return labels


def _scalar_priors(
    family: Family, parsed: ParsedFormula, scales: scaling.Scales
) -> dict[str, PriorChoice]:
    priors = {name: scaling.level_prior(scales) for name in writing.levels(family, parsed)}
    correlated = [group for group, varying in parsed.varying.items() if varying.has_correlations]
    priors |= scaling.family_priors(family, scales.unit)
    return priors | {f"corr_{group}": _DEFAULT_CORRELATION for group in correlated}


def _priors(
    family: Family,
    parsed: ParsedFormula,
    design: Design,
    scales: scaling.Scales,
    choices: Mapping[str, PriorChoice],
) -> tuple[dict[str, PriorChoice], list[str]]:
    """Return the prior of each result, in the order of the summary, and notes on them."""
    defaults = _scalar_priors(family, parsed, scales)
    results = [f"b[{name}]" for name in design.variables["X"].stacked]
    results = (
        writing.levels(family, parsed)
        + results
        + [parameter.name for parameter in family.parameters]
    )
    for group in parsed.varying:
        results += [f"sd_{group}[{name}]" for name in design.variables[f"Z_{group}"].stacked]
        results += [f"corr_{group}"] if parsed.varying[group].has_correlations else []
    chosen = by_result(choices, results)
    slopes, notes = scaling.slope_priors(
        design.variables["X"], scales, parsed.common.has_intercept, chosen
    )
    defaults |= slopes
    for group in parsed.varying:
        sds, more = scaling.sd_priors(group, design.variables[f"Z_{group}"], scales, chosen)
        defaults, notes = defaults | sds, notes + more
    notes += _about_centred_priors(chosen, design)
    return {name: chosen.get(name) or defaults[name] for name in results}, notes


def _about_centred_priors(chosen: Collection[str], design: Design) -> list[str]:
    """Return a note if a chosen prior is on the centred intercept, and not on the summary's."""
    matrix = design.variables["X"].data
    if not len(matrix) or not (np.abs(matrix.mean(axis=0)) > 1e-8 * matrix.std(axis=0)).any():
        return []
    return [
        f"Your prior for {name} applies at the predictors' means, which is {name}_centred in the "
        f"fit. The summary's {name} is at predictors of 0, and depends on the slopes too."
        for name in ("Intercept", "cutpoints")
        if name in chosen
    ]


def _fixed_values(
    family: Family,
    parsed: ParsedFormula,
    design: Design,
    scales: scaling.Scales,
    priors: Mapping[str, PriorChoice],
    choices: Mapping[str, PriorChoice],
    prior_only: bool,
) -> dict[str, Any]:
    """Return the program's data that do not go by row: its priors' numbers and its scaling."""

    def of(variable: str) -> list[PriorChoice]:
        return [prior for name, prior in priors.items() if name.startswith(f"{variable}[")]

    values: dict[str, Any] = {"prior_only": int(prior_only)}
    for variable in ["b", *(f"sd_{group}" for group in parsed.varying)]:
        kinds = writing.distributions(variable, choices, writing.variables(family, parsed))
        values |= writing.prior_data(variable, kinds, of(variable))
    matrix, unit = design.variables["X"].data, scales.unit
    if parsed.common.has_intercept:
        values["X_mean"] = matrix.mean(axis=0)
        matrix = matrix - values["X_mean"]
    if parsed.varying or "Intercept" in writing.levels(family, parsed):
        values |= {"mu_centre": scales.centre, "mu_unit": unit}
    basis = values["b_basis"] = scaling.sampling_basis(matrix, of("b"), unit, prior_only)
    if parsed.varying:
        values |= centring.centring_data(
            family, parsed.varying, design.variables, matrix @ basis, unit, prior_only
        )
    return values


def _described(binding: Binding, sizes: Mapping[str, int]) -> Binding:
    """Return the binding with the origin that users see for a value that we supplied."""
    origin = "the priors" if "_prior" in binding.name else "the data's centre and spread"
    origin = "the --prior-only option" if binding.name == "prior_only" else origin
    origin = "the formula" if binding.name in sizes else origin
    return replace(binding, origin=origin, coding="")
