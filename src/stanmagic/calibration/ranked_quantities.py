"""What a trial ranks: the model's variables that have a true value, and the user's quantities."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.calibration.generating import Values, saved_declarations
from stanmagic.calibration.study import Quantities
from stanmagic.calibration.trial_results import error_from_user_code
from stanmagic.checked_model import CheckedModel
from stanmagic.data.readings import Label
from stanmagic.data.stan_arithmetic import plain_name
from stanmagic.data.variables import Variable, flatten, split
from stanmagic.engine import DIGITS, Arrays
from stanmagic.errors import StanError, did_you_mean


def variables(model: CheckedModel) -> dict[str, Variable]:
    """Return the variables that the model saves, by name, with tuples taken apart."""
    return {
        v.name: v
        for declared in saved_declarations(model)
        for v in flatten(declared.name, declared.type, "")
    }


def true_values(model: CheckedModel, yielded: Values) -> Arrays:
    """Return the generator's true values, rounded as Stan rounds its draws so that they can tie."""
    values: dict[str, object] = {}
    for declared in saved_declarations(model):
        if declared.name in yielded:
            values |= split(declared.name, declared.type, yielded[declared.name])
    known = variables(model)
    return {name: _rounded(_numbers(known[name], value)) for name, value in values.items()}


def _numbers(variable: Variable, value: Any) -> NDArray[np.float64]:
    try:
        array = np.asarray(value)
        if array.dtype.kind == "c" or (
            variable.type.scalar == "complex" and array.ndim == variable.rank
        ):
            array = np.stack([array.real, array.imag], axis=-1)
        return array.astype(float)
    except (TypeError, ValueError):
        raise StanError(f"The generator's {variable.name} is not an array of numbers.") from None


def _rounded(array: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.array([float(f"{x:.{DIGITS}g}") for x in array.flat]).reshape(array.shape)


def shaped_like_draws(truth: Arrays, arrays: Arrays) -> Arrays:
    """Return the true values in the shape of one draw, or raise if their shapes differ.

    An axis of length one may be there or not: rng.normal(size=1) is a fine scalar.
    """
    shaped = {}
    for name, value in truth.items():
        shape = arrays[name].shape[2:] if name in arrays else (0,)
        if value.size == 0 and name not in arrays:
            continue
        if value.squeeze().shape != tuple(n for n in shape if n != 1):
            raise StanError(
                f"The generator's {name} has the shape {value.shape}, and the model's has {shape}."
            )
        shaped[name] = value.reshape(shape)
    return shaped


def derive(
    quantities: Quantities, known: Mapping[str, Variable], arrays: Arrays, data: Values
) -> Arrays:
    """Return each quantity for each draw of `arrays`. Both are (chain, draw, ...)."""
    if not quantities:
        return {}
    runs = next((array.shape[:2] for array in arrays.values()), (1, 1))
    columns = {n: _by_draw(known[n], array) for n, array in arrays.items() if n in known}
    data = {name: _read_only(value) for name, value in data.items()}
    draws = [data.copy() for _ in range(runs[0] * runs[1])]
    for name, column in columns.items():
        for values, value in zip(draws, column, strict=True):
            values[name] = value
    derived = {}
    for name, function in quantities.items():
        try:
            results = np.array(list(map(function, draws)), dtype=float)
        except KeyError as error:
            raise _unknown_name_error(name, error, known, draws[0]) from None
        except Exception as error:
            raise error_from_user_code(error, f"The quantity {name}") from None
        derived[name] = results.reshape(*runs, *results.shape[1:])
    return derived


def _by_draw(variable: Variable, array: NDArray[Any]) -> Any:
    """Return the draws along one axis, in the variable's own type."""
    array = array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
    if variable.type.scalar == "int" and np.isfinite(array).all():
        array = array.astype(np.int64)
    if variable.type.scalar == "complex":
        array = array[..., 0] + 1j * array[..., 1]
    return _read_only(array)


def _read_only(value: Any) -> Any:
    """Return an array as a read-only view, so that a user's function cannot change the draws."""
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def _unknown_name_error(
    name: str, error: KeyError, known: Iterable[str], values: Values
) -> StanError:
    key = str(error.args[0]) if error.args else ""
    if key in known:
        return StanError(
            f"The quantity {name} reads {key}, and the generator yields no true value for it. "
            f"Have the generator yield {key}."
        )
    hint = did_you_mean(key, values) or f" It can read {', '.join(values)}."
    return StanError(f"The quantity {name} reads {key}, which the model does not declare.{hint}")


def element_names(
    name: str,
    shape: Sequence[int],
    variable: Variable | None,
    labels: Mapping[str, Sequence[Label]],
) -> list[str]:
    """Name the elements as a fit does: by label where the size has labels, or else from 1."""
    axes: list[Sequence[Label]] = [range(1, count + 1) for count in shape]
    for at, size in enumerate(variable.type.shape if variable else ()):
        if len(size_labels := labels.get(plain_name(size) or "", ())) == shape[at]:
            axes[at] = size_labels
    if variable and variable.type.scalar == "complex":
        axes[-1] = ("real", "imag")
    indexes = (",".join(map(str, index)) for index in itertools.product(*axes))
    return [f"{name}[{index}]" for index in indexes] if shape else [name]
