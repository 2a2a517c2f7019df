"""Holds the equations of a formula's fit to the density of its Stan program."""

from collections import defaultdict

import numpy as np

from .latex_reader import Reading


def formula_density_gaps(fit, count=3):
    """Return the equations' log density less Stan's, once both are for the same variables."""
    program, posterior, latex = fit.model.program, fit.idata.posterior, fit.equations().latex
    draws = {
        name: array.values[0, :: posterior.sizes["draw"] // count]
        for name, array in posterior.items()
    }
    parameters = {each.name: draws[each.name] for each in program.declared("parameters")}
    stans = fit.model.compiled().log_density(fit.data.values, fit.settings, parameters)
    columns, labels = _columns_and_labels(fit)
    names = {*program.scopes.symbols, *(name.replace("corr", "Sigma") for name in draws)}
    gaps = []
    for at, stan in enumerate(stans):
        draw = {name: values[at] for name, values in draws.items()}
        values = fit.data.values | columns | draw
        for name in (name for name in draw if name.startswith("z_")):
            values[f"r{name[1:]}"] = draw[f"r{name[1:]}"].reshape(draw[name].shape)
        gaps.append(
            Reading(latex, values, names, labels).log_density() + _log_jacobian(draw) - stan
        )
    return np.array(gaps)


def _columns_and_labels(fit):
    values, formula = fit.data.values, fit.data.encoder.formula
    weights = values.get("weights", np.ones(values["N"]))
    columns, labels = {formula.outcome: values["y"]}, defaultdict(dict)
    for declared in fit.model.program.declarations:
        name, last = declared.name, declared.type.shape[-1].text if declared.type.shape else ""
        for at, label in enumerate(fit.data.labels.get(last, ())):
            labels[label][name] = at + 1
            if (
                name in values
                and np.ndim(values[name]) == 2
                and name[0] in "XZ"
                and "_mean" not in name
            ):
                columns[label] = values[name][:, at]
                columns[f"mean of {label}"] = np.average(columns[label], weights=weights)
        if name.endswith("_id"):
            columns[name.removesuffix("_id")] = values[name]
    if "b_slab_scale" in values:
        columns["b_unit"] = 1 / np.sqrt(np.diag(np.cov(values["X"].T, aweights=weights, ddof=0)))
    return columns, labels


def _log_jacobian(draw):
    """From the variables that Stan samples to those that the equations have."""
    total = 0
    for name, value in draw.items():
        if name.startswith("z_"):
            total += len(value) * np.log(draw[f"sd{name[1:]}"]).sum()
        elif name.startswith("L_"):
            powers = len(draw[f"z{name[1:]}"]) + np.arange(len(value))[::-1]
            total += powers @ np.log(np.diag(value))
        elif name == "s_raw" or (name == "b_raw" and "b_local" in draw):
            total += np.log(np.abs(draw[name[0]] / value)).sum()
    return total
