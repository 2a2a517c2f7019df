"""`glm()`: writes a formula's program and data, then fits them like any other."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from stanmagic import options
from stanmagic.command import Command
from stanmagic.data import Binding, BoundData, bind
from stanmagic.data.sources.frames import table_of
from stanmagic.data.wording import counted
from stanmagic.draws.samples import Patterns
from stanmagic.engine import given_settings, make_settings
from stanmagic.errors import StanError
from stanmagic.fit import Fit
from stanmagic.formula.assembly import assemble, family_for
from stanmagic.formula.formula_data import FormulaData, read_formula_data
from stanmagic.formula.parsing import parse
from stanmagic.formula.regression_model import PRIOR_SWITCH, Regression
from stanmagic.formula.terms.common_effects import CommonEffects
from stanmagic.formula.terms.effect_set import NormalEffects
from stanmagic.model import Model, sample_model
from stanmagic.prediction.missing_outcomes import IMPUTED, with_missing_outcomes
from stanmagic.runs import Run

# With so many effects, a draw takes 15 steps under Stan's usual adapt_delta. Shorter steps then
# cost no more, and mix the tails better.
_EFFECTS_FOR_SHORTER_STEPS = range(100, 700)
_NO_POINT = (
    "A formula with groups or smooths cannot be optimised. Its most probable point depends on how "
    "they are written in Stan, and puts their sd far from its posterior. For a quick fit, use "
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
    impute: bool = False,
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

    `fit.model.code` is the Stan program. Some models get a higher adapt_delta than Stan's usual.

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
    read = read_formula_data(
        formula, table_of(data), family, link, priors, prior_only, drop_missing, bool(impute)
    )
    model, bound = _bound(read)
    assert model.regression
    _refuse_optimising(model, read, chosen)
    if chosen.get("method", "nuts") == "nuts":
        chosen = _suitable_settings(model.regression, bound) | chosen
    if read.to_predict is None:
        return sample_model(model, bound, chosen)
    note = (
        f"{read.record.outcome} is missing in {counted(len(read.to_predict), 'row')}, which the "
        f"fit predicts as {IMPUTED}. That assumes that the reason for a gap does not depend on the "
        "value that is missing."
    )
    bound = replace(bound, notes=(*bound.notes, note))
    return sample_model(model, bound, chosen, partial(with_missing_outcomes, read.to_predict))


def check_glm(formula: str, chosen: Mapping[str, Any]) -> None:
    """Raise the error that `glm` would about the formula, the data or the options. Fit nothing."""
    kinds = chosen.get("family", "gaussian"), chosen.get("link"), chosen.get("priors")
    switches = (bool(chosen.get(name)) for name in ("prior_only", "drop_missing", "impute"))
    read = read_formula_data(formula, table_of(chosen["data"]), *kinds, *switches)
    _refuse_optimising(_bound(read)[0], read, chosen)
    make_settings(given_settings(chosen))


def _refuse_optimising(model: Model, read: FormulaData, chosen: Mapping[str, Any]) -> None:
    if chosen.get("method") != "optimize":
        return
    if model.regression and model.regression.has_normal_effects:
        raise StanError(_NO_POINT)
    if read.to_predict is not None:
        raise StanError("An optimised fit has one draw, which imputes nothing. Leave out --impute.")


def _suitable_settings(regression: Regression, bound: BoundData) -> dict[str, Any]:
    """Return the settings that the model needs, where Stan's usual ones would not do."""
    terms, forms = list(regression.terms()), regression.forms
    if any(isinstance(term, CommonEffects) and term.is_horseshoe(forms) for term in terms):
        return {"adapt_delta": 0.99, "max_treedepth": 12}
    effects = [term for term in terms if isinstance(term, NormalEffects)]
    sets = [own for term in effects for own in term.effect_sets(bound.values, forms)]
    count = sum(own.members * own.terms for own in sets)
    has_smooths = any(own.groups is None for own in sets)
    return {"adapt_delta": 0.9} if has_smooths or count in _EFFECTS_FOR_SHORTER_STEPS else {}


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
    read = read_formula_data(
        formula, table_of(data), family, link, priors, prior_only, drop_missing
    )
    return _bound(read)


def _bound(read: FormulaData) -> tuple[Model, BoundData]:
    model = Model.of_regression(read.regression)
    declared = [d for d in model.program.declared("data") if d.name != "y" or "y" in read.by_row]
    bound = bind(declared, {**read.by_row, **read.others}, program=model.program)
    return model, replace(
        bound,
        labels=bound.labels | {size: names for size, names in read.labels.items() if names},
        bindings=tuple(_described(binding, read) for binding in bound.bindings),
        notes=read.notes,
        n_dropped={"N": read.n_dropped},
        encoder=replace(bound.encoder, formula=read.record, columns=read.columns),
    )


def model_without_data(
    formula: str,
    family: str = "gaussian",
    priors: Mapping[str, Any] | None = None,
    link: str | None = None,
) -> Model:
    """Return a model that shares its builds with every fit of this formula."""
    parsed = parse(formula, ["x", "z"])
    kind = family_for(parsed, family, link)
    if kind.support == "unordered":
        raise StanError("A categorical outcome's program depends on its categories. Fit it once.")
    return Model.of_regression(assemble(formula, parsed, kind, priors or {})[0])


def _described(binding: Binding, read: FormulaData) -> Binding:
    """Return the binding with the origin that users see, if we supplied its value."""
    if binding.name not in read.others:
        return binding
    origins = {
        "the --prior-only option": binding.name == PRIOR_SWITCH,
        "the rows": binding.name == "N",
        "the priors": any(binding.name == n for p in read.record.priors for n, _ in p.entries),
        "the formula": binding.name in read.labels or "int" in binding.declared.split("<")[0],
        "the data's centre and spread": True,
    }
    return replace(binding, origin=next(o for o, is_it in origins.items() if is_it), coding="")
