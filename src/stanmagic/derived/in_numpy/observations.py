"""One observation's log density, mean or draw, from the lazy arguments of its distribution."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from stanmagic.analysis.factors.kinds import NotUnderstood
from stanmagic.arrays import Floats
from stanmagic.derived.in_numpy.array_distributions import ARRAY_DISTRIBUTIONS
from stanmagic.derived.in_numpy.array_functions import indexed
from stanmagic.derived.in_numpy.distribution_features import DistributionFeature
from stanmagic.derived.in_numpy.lazy_arrays import Lazy, elementwise, reduced
from stanmagic.lang.distributions import DISTRIBUTIONS, POSITIVE, UNIT
from stanmagic.lang.type_inference import AXES


def arguments_at(family: str, arguments: Sequence[Lazy], at: Sequence[Lazy]) -> list[Lazy]:
    """Return one observation's part of each argument. `at` is empty, or holds its index."""
    pairs = zip(arguments, DISTRIBUTIONS[family].parameters, strict=True)
    parts = []
    for argument, parameter in pairs:
        rank = AXES.get(parameter.kind, 0)
        parts.append(indexed(argument, *at) if len(argument.shape) > rank else argument)
        if len(parts[-1].shape) != rank:
            raise NotUnderstood
    return parts


def log_probability(family: str, ending: str, value: Lazy, arguments: Sequence[Lazy]) -> Lazy:
    """Return what Stan's function with this ending gives, such as "lpmf" or "lccdf"."""
    row = ARRAY_DISTRIBUTIONS[family]
    function = {"lcdf": row.lcdf, "lccdf": row.lccdf}.get(ending, row.lpdf)
    if value.shape:
        raise NotUnderstood
    return reduced(_validated(family, function), value, *arguments)


def mean(family: str, value: Lazy, arguments: Sequence[Lazy]) -> Lazy:
    """Return the mean, or for categories, which have none, the probability of `value`."""
    if DISTRIBUTIONS[family].has_categories:
        return elementwise(np.exp, log_probability(family, "lpmf", value, arguments))
    return reduced(_validated(family, ARRAY_DISTRIBUTIONS[family].mean), *arguments)


def feature(
    family: str, wanted: DistributionFeature, shift: Lazy, arguments: Sequence[Lazy]
) -> Lazy:
    return reduced(_validated(family, partial(wanted.of, family)), shift, *arguments)


def draw(family: str, arguments: Sequence[Lazy], like: Lazy, n_draws: int) -> Lazy:
    """Return independent draws for every round of the loops that `like` depends on."""
    rng = _validated(family, ARRAY_DISTRIBUTIONS[family].rng)

    def sample(generator: np.random.Generator, rows: Floats, *values: Floats) -> Any:
        return rng(generator, (*rows.shape[:-1], n_draws), *values)

    return reduced(sample, like, *arguments, is_random=True)


def _validated(family: str, function: Callable[..., Any] | None) -> Callable[..., Any]:
    """Return the function, which now raises for arguments that Stan might reject."""
    parameters = DISTRIBUTIONS[family].parameters
    if function is None:
        raise NotUnderstood

    def validated(*values: Any) -> Any:
        for value, parameter in zip(values[::-1], parameters[::-1], strict=False):
            least, most = value.min(), value.max()
            is_valid = np.isfinite(most - least) and (parameter.limits != POSITIVE or least > 0)
            if not is_valid or (parameter.limits == UNIT and (least < 0 or most > 1)):
                raise NotUnderstood
            if parameter.name == "cuts" and (np.diff(value, axis=0) <= 0).any():
                raise NotUnderstood
            is_simplex = parameter.name == "theta" and parameter.kind == "vector"
            if is_simplex and (least < 0 or abs(value.sum(axis=0) - 1).max() > 1e-8):
                raise NotUnderstood
        return function(*values)

    return validated
