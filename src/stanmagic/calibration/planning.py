"""Turns the arguments of sbc() into a Study: what is simulated, fixed and checked."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from stanmagic.calibration import generating
from stanmagic.calibration.from_model import ModelGenerator, generator_of
from stanmagic.calibration.generating import Values, saved_declarations
from stanmagic.calibration.study import Generator, Quantities, Study
from stanmagic.calibration.trial_results import HOPELESS
from stanmagic.checked_model import CheckedModel
from stanmagic.data import BoundData, bind
from stanmagic.data.binder import name_list
from stanmagic.data.sources.collection import read_sources
from stanmagic.diagnostics.verdicts import brief_list
from stanmagic.draws.roles import find_roles
from stanmagic.draws.samples import compile_patterns
from stanmagic.engine import METHODS, SIMULATE, Settings, given_settings
from stanmagic.errors import DataError, StanError
from stanmagic.fitting.prior_sampling import bind_without_outcomes
from stanmagic.fitting.sampling import settings_for
from stanmagic.lang import Declaration
from stanmagic.options import BINDING, given_options

_THIN = 10


def plan(
    model: CheckedModel,
    generator: Generator | None,
    sources: Sequence[object],
    quantities: Quantities | None,
    options: Mapping[str, Any],
) -> tuple[Study, tuple[str, ...]]:
    """Return the study, and remarks for its report. `options` have been checked already."""
    _check_arguments(model, generator, quantities)
    model = model.current()
    generator = generator.current() if isinstance(generator, CheckedModel) else generator
    quantities, settings = dict(quantities or {}), _settings(model, options)
    used: Generator | ModelGenerator
    if generator is None:
        bound = bind_without_outcomes(model, sources, given_options(BINDING, options))
        used = generator_of(model, bound.values, settings.seed)
        yielded, remarks = used.yielded, used.remarks
    else:
        used, yielded, remarks = generator, _yielded_names(generator, settings.seed), []
        bound = _bind(model, generator, yielded, sources, options)
    allowed = name_list(options.get("allow_nonfinite"))
    data = [variable.name for variable in model.program.declared("data")]
    fixed = {n: bound.values[n] for n in data if n in bound.values and n not in yielded}
    thin = options.get("thin_ranks")
    if thin is None:
        thin = math.ceil(_THIN / settings.thin) if settings.has_chains else _THIN
    study = Study(
        model,
        used,
        quantities,
        settings,
        fixed,
        _generator_data(generator, bound.values, allowed),
        bound.labels,
        tuple(name for name in allowed if name in data),
        tuple(compile_patterns(options.get("omit"))),
        int(thin),
        float(options["timeout"]) if "timeout" in options else None,
    )
    return study, (*remarks, *_remarks(study, yielded), *bound.notes)


def _check_arguments(model: Any, generator: Any, quantities: Any) -> None:
    if not isinstance(model, CheckedModel):
        raise StanError(
            f"The model to calibrate comes first, and is a Model, not {_of_type(model)}."
        )
    if not model.program.declared("parameters"):
        raise StanError("The model has no parameters. The model comes first, then the generator.")
    if isinstance(generator, CheckedModel) and generator.program.declared("parameters"):
        raise StanError(
            "The generator has a parameters block. It must draw the true values and the data "
            "with _rng functions, in generated quantities."
        )
    if not isinstance(generator, CheckedModel | None) and not callable(generator):
        raise StanError(
            "The generator comes after the model. It is a Stan program with no parameters, or a "
            f"function(rng) that returns a dict, and this is {_of_type(generator)}. To simulate "
            "from the model itself, give no generator, and give the data as data=."
        )
    if quantities is None:
        return
    if not isinstance(quantities, Mapping) or not all(
        isinstance(name, str) and callable(function) for name, function in quantities.items()
    ):
        raise StanError('quantities maps names to functions: {"gap": lambda v: v["a"] - v["b"]}.')
    for variable in saved_declarations(model):
        if variable.name in quantities:
            raise StanError(
                f"The model has its own {variable.name}. Give the quantity another name."
            )


def _of_type(value: object) -> str:
    return f"of type {type(value).__name__}"


def _settings(model: CheckedModel, options: Mapping[str, Any]) -> Settings:
    settings = settings_for(model, given_settings(options))
    if settings.method in ("optimize", SIMULATE):
        raise StanError("Optimisation gives one point, and ranks need draws. Use another method.")
    return replace(settings, preset=None, parallel_chains=None)


def _yielded_names(generator: Generator, seed: int) -> list[str]:
    """Return the names that the generator gives values to.

    A function is called twice to find them, and is refused if the two results differ.
    """
    if isinstance(generator, CheckedModel):
        return [variable.name for variable in saved_declarations(generator)]
    errors = []
    for trial in range(HOPELESS):
        try:
            first, other = (generating.from_function(generator, seed, trial) for _ in range(2))
        except StanError as error:
            errors.append(error)
            continue
        if unsteady := [name for name in first if _differ(first[name], other.get(name))]:
            raise StanError(
                f"Given the same rng twice, the generator gave different values of "
                f"{brief_list(list(map(str, unsteady)))}. Draw with the rng that it is passed, as "
                "in rng.normal(): workers would each copy any other, and repeat each other's "
                "trials."
            )
        return list(map(str, first))
    raise StanError(f"{errors[0]}\nIt failed on each of its first {HOPELESS} calls.")


def _differ(first: Any, other: Any) -> bool:
    try:
        return not np.array_equal(np.asarray(first, complex), np.asarray(other, complex), True)
    except (TypeError, ValueError):  # Not numbers.
        return False


def _bind(
    model: CheckedModel,
    generator: Generator,
    yielded: Collection[str],
    sources: Sequence[object],
    options: Mapping[str, Any],
) -> BoundData:
    """Bind the sources once for both programs, so that they code groups alike."""
    binding = given_options(BINDING, options)
    if "data" in binding:
        sources = (*sources, binding.pop("data"))
    declared = {variable.name: variable for variable in model.program.declared("data")}
    needed = generator.program.declared("data") if isinstance(generator, CheckedModel) else ()
    declared |= {variable.name: variable for variable in needed if variable.name not in declared}
    collected = read_sources(sources, binding.get("namespace"))
    supplied = {name for entries in collected.entries for name in entries.values}
    supplied |= {name for earlier in collected.earlier for name in earlier.bound.values}
    supplied |= {*binding.get("columns", ()), *binding.get("expressions", ())}
    per_trial = {name for name in declared if name in yielded}
    per_trial |= (
        _sizes_of(per_trial, declared.values()) - supplied - {variable.name for variable in needed}
    )

    def bind_without(names: Collection[str]) -> BoundData:
        chosen = dict(binding)
        for option in ("columns", "expressions"):
            if isinstance(chosen.get(option), Mapping):
                chosen[option] = {k: v for k, v in chosen[option].items() if k not in names}
        allowed = name_list(chosen.get("allow_nonfinite"))
        chosen["allow_nonfinite"] = [name for name in allowed if name not in names]
        declarations = [variable for name, variable in declared.items() if name not in names]
        return bind(declarations, *sources, program=model.program, **chosen)

    try:
        return bind_without(per_trial)
    except DataError as error:
        try:  # Real outcomes in the sources may be what tells a size.
            return bind_without(())
        except DataError:
            yields = (
                f"The generator yields {brief_list(list(yielded), 20)}; sources must give the rest."
            )
            raise DataError(f"{error}\n{yields}") from None


def _sizes_of(simulated: Collection[str], declared: Collection[Declaration]) -> set[str]:
    """Return the sizes that only simulated variables have, and so are counted in each trial."""

    def used(by_simulated: bool) -> set[str]:
        types = [
            variable.type for variable in declared if (variable.name in simulated) == by_simulated
        ]
        return {
            name for stan_type in types for part in stan_type.expressions() for name in part.names()
        }

    counts = {
        variable.name
        for variable in declared
        if variable.type.base == "int" and not variable.type.shape
    }
    return counts & used(True) - used(False)


def _generator_data(generator: Generator | None, values: Values, allowed: Sequence[str]) -> Values:
    if not isinstance(generator, CheckedModel):
        return {}
    data = {variable.name: values[variable.name] for variable in generator.program.declared("data")}
    return generator.bind(data, allow_nonfinite=[name for name in allowed if name in data]).values


def _remarks(study: Study, yielded: Collection[str]) -> list[str]:
    """Return remarks on the study, or raise if it could show nothing, or only a false alarm."""
    program = study.model.program
    results = [variable.name for variable in saved_declarations(study.model)]
    data = [variable.name for variable in program.declared("data")]
    spare = [name for name in yielded if name not in (*results, *data)]
    yields = f"It yields {brief_list(list(yielded), 20) or 'nothing'}."
    if not any(name in yielded for name in results):
        raise StanError(
            f"The generator yields no true value for any of the model's {brief_list(results, 20)}. "
            f"{yields} The names must be the same in both."
        )
    unsimulated = [
        name
        for name in find_roles(program).observed
        if name in study.fixed and not _is_empty(study.fixed[name])
    ]
    if np.array_equal(study.fixed.get("prior_only", 0), 1):
        unsimulated = []
    if unsimulated and not any(name in yielded for name in data):
        raise StanError(
            f"The generator does not simulate {brief_list(unsimulated)}, so every trial would fit "
            f"the same data. {yields} Name its simulated data as the model's data block does."
        )
    unranked = [
        variable.name for variable in program.declared("parameters") if variable.name not in yielded
    ]
    remarks = {
        "Not ranked, as the generator yields no true value": unranked,
        "Yielded, but not declared by the model, and so unused": spare,
        "Taken from the sources in every trial, though the program treats it as an outcome. "
        "Make the generator simulate it": unsimulated,
    }
    sentences = [f"{words}: {brief_list(names, 20)}." for words, names in remarks.items() if names]
    if not study.settings.has_chains:
        sentences.append(
            f"The fits are by {METHODS[study.settings.method]}, so a right program can fail, and "
            "the sampler's warnings do not apply. Use NUTS to test the program alone."
        )
    return sentences


def _is_empty(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.size == 0
