"""Finds the priors whose numbers are all known before the fit, element by element."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stanmagic.analysis import Graph, graph_of
from stanmagic.analysis.densities import DistributionCall
from stanmagic.analysis.factors import Prior, factors_of
from stanmagic.analysis.factors.dependence import Dependence
from stanmagic.analysis.hierarchy import noise_parameters
from stanmagic.analysis.places import Place, place_of
from stanmagic.analysis.priors import shaped_by, with_sums_unfolded
from stanmagic.analysis.whole_variables import may_be_skipped, only_value, unflattened
from stanmagic.arrays import Floats
from stanmagic.data.stan_arithmetic import evaluate
from stanmagic.draws.samples import Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.lang import Expression, Location, Statement, walk
from stanmagic.lang.distributions import distribution
from stanmagic.lang.expressions import Name, RowLiteral, number
from stanmagic.lang.statements import For, If, Tilde
from stanmagic.stats.prior_families import PRIOR_FAMILIES, Tails

_MOST_ELEMENTS = 2000  # Elements that are gone through one by one, for one statement.
Values = Mapping[str, Any]
_ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "row": lambda *parts: np.array(parts, float),
    "'": np.transpose,
    "*": np.multiply,
    "rep_vector": lambda value, count: np.full(count, value, float),
    "zeros_vector": np.zeros,
    "identity_matrix": np.eye,
    "diag_matrix": np.diag,
}


@dataclass(frozen=True, eq=False)
class StatedPrior:
    """One statement's prior on some elements of a variable, with its arguments as numbers.

    Each array has a value for each of `positions`, which count in the variable's flattened shape.
    """

    variable: str
    positions: NDArray[np.intp]
    family: str
    arguments: tuple[Floats, ...]
    low: Floats  # From its bounds and any truncation.
    high: Floats
    source: Prior

    @property
    def location(self) -> Location:
        return self.source.statement.location

    @property
    def centre(self) -> Floats:
        """The location of a symmetric family, and 0 for any other."""
        place = distribution(self.family).centre
        return np.zeros(len(self.positions)) if place is None else self.arguments[place]

    @property
    def width(self) -> Floats:
        """Roughly how far from its centre the prior expects a value."""
        with np.errstate(all="ignore"):
            width = PRIOR_FAMILIES[self.family].width(*self.arguments)
        return np.full(len(self.positions), width, float)

    @property
    def is_highest_at_its_start(self) -> NDArray[np.bool_]:
        """For each element, whether the density only falls, as a half-normal's does."""
        is_symmetric = self.family == "std_normal" or distribution(self.family).centre is not None
        only_falls = PRIOR_FAMILIES[self.family].only_falls(*self.arguments)
        return np.asarray((is_symmetric & (self.centre <= self.low)) | only_falls)

    def text(self, at: int) -> str:
        """Return one element's prior as Stan would write it, such as `normal(0, 2.5)`."""
        return f"{self.family}({', '.join(f'{values[at]:.4g}' for values in self.arguments)})"

    def tails(self, x: Any, at: Any = slice(None)) -> Tails:
        """Return the probabilities below and above x, before any bounds or truncation."""
        with np.errstate(all="ignore"):
            return PRIOR_FAMILIES[self.family].tails(x, *(values[at] for values in self.arguments))

    def mass(self, low: Any, high: Any, at: Any = slice(None)) -> Any:
        """Return the probability between two values, from whichever tail keeps more figures."""
        (below_low, above_low), (below_high, above_high) = (self.tails(x, at) for x in (low, high))
        return np.where(below_low < 0.5, below_high - below_low, above_low - above_high)

    def density(self, edges: Floats, at: int) -> Floats:
        """Return one element's mean density between each pair of neighbouring edges."""
        inside = np.clip(edges, self.low[at], self.high[at])
        whole = self.mass(self.low[at], self.high[at], at)
        return np.asarray(self.mass(inside[:-1], inside[1:], at) / whole / np.diff(edges))


def stated_priors(samples: Samples) -> list[StatedPrior]:
    """Return the priors whose arguments follow from the data alone.

    A parameter with two bounds and no prior is given the uniform that it has in effect.
    """
    if samples.program is None or samples.data is None:
        return []
    graph = graph_of(samples.program)
    values, factors = _known_values(graph, samples.data.values), factors_of(graph)
    stated = [_with_numbers(samples, graph, prior, values) for prior in with_sums_unfolded(graph)]
    mentioned = shaped_by(graph, factors.priors)
    for variable in samples.program.declared("parameters") if factors.is_understood else ():
        lower, upper = variable.type.lower, variable.type.upper
        if lower and upper and variable.name not in mentioned:
            flat = Prior(
                statement=Tilde(variable.location),
                name=variable.name,
                value=Name(variable.name),
                subject=Name(variable.name),
                distribution=DistributionCall("uniform", (lower, upper), "uniform_lpdf"),
            )
            stated.append(_with_numbers(samples, graph, flat, values))
    return [prior for prior in stated if prior]


def priors_to_check(samples: Samples) -> list[StatedPrior]:
    """Return the stated priors, and those such as `b ~ normal(0, 10 * sigma)` at sigma's median."""
    stated = stated_priors(samples)
    if samples.program is None or samples.data is None:
        return stated
    graph = graph_of(samples.program)
    factors, dependence = factors_of(graph), Dependence(graph)
    drawn = noise_parameters(factors) & samples.variables.keys()
    noise = {name for name in drawn if not dependence.is_array(name)}
    scaled = [
        prior
        for prior in factors.stated_priors
        if prior.distribution and prior.subject and (at := prior.distribution.traits.scale)
        if (read := dependence.parameters_in(prior.distribution.arguments[at:])) and read <= noise
        if not dependence.parameters_in(prior.distribution.arguments[:at])
        # A positive one is a scale itself, such as a horseshoe's, whose shrinkage is meant.
        if not any(role_of(a).is_positive for a in _variables(samples, prior.subject))
    ]
    if not scaled:
        return stated
    medians = {name: float(samples.variable(name).median()) for name in noise}
    values = _known_values(graph, samples.data.values) | medians
    return [
        *stated,
        *filter(None, (_with_numbers(samples, graph, prior, values) for prior in scaled)),
    ]


def _variables(samples: Samples, node: Expression) -> list[Any]:
    return [samples.variables[name] for name in node.names() if name in samples.variables]


def _known_values(graph: Graph, data: Values) -> dict[str, Any]:
    """Return the data, with those transformed data that we can work out from them."""
    values = dict(data)
    for declared in graph.program.declared("transformed data"):
        value = evaluate(only_value(graph, declared.name), values)
        if value is not None:
            is_real = declared.type.scalar == "real" and isinstance(value, int)
            values[declared.name] = float(value) if is_real else value
    return values


def _with_numbers(
    samples: Samples, graph: Graph, prior: Prior, values: Values
) -> StatedPrior | None:
    """Return a prior with its arguments as numbers, or None if they cannot be worked out."""
    call, place = prior.distribution, prior.subject and place_of(graph, prior.subject)
    if call and place and not call.is_user_defined and call.traits.matrix_power:
        return _marginals(samples, graph, prior, values)
    if not call or not place or call.is_user_defined or call.family not in PRIOR_FAMILIES:
        return None
    dependence, read = (
        Dependence(graph),
        {name for argument in call.arguments for name in argument.names()},
    )
    sources = {source for name in read & dependence.fixed for source in dependence.sources(name)}
    # An end such as max(y) is the likelihood's, and no belief.
    is_from_data = call.family == "uniform" and any(map(dependence.is_array, sources))
    if is_from_data or may_be_skipped(prior.around):
        return None
    declared = graph.symbols[place.variable].type
    if place.variable not in samples.variables or declared is None:
        return None
    shape = samples.variable(place.variable).shape[2:]
    is_positive = declared.base in ("positive_ordered", "simplex")
    lower = number("0") if is_positive else declared.lower
    # A bound that rests on a parameter is left out, which only makes the prior seem wider.
    limits = [evaluate(node, values) for node in (lower, declared.upper)]
    cuts = [call.lower or number("-inf"), call.upper or number("inf")]
    try:
        parts = list(_evaluate_by_element(prior, place, shape, [*call.arguments, *cuts], values))
        positions, *arguments, low, high = map(np.concatenate, zip(*parts, strict=True))
        for limit, cut, tighter in zip(limits, (low, high), (np.maximum, np.minimum), strict=True):
            if limit is not None:
                tighter(cut, np.broadcast_to(limit, shape).ravel()[positions], out=cut)
    except (TypeError, ValueError):  # Something in it could not be worked out.
        return None
    return StatedPrior(place.variable, positions, call.family, tuple(arguments), low, high, prior)


def _marginals(samples: Samples, graph: Graph, prior: Prior, values: Values) -> StatedPrior | None:
    """Return the normal of each element, for a multivariate normal on a whole, unbounded vector."""
    call, name = prior.distribution, prior.subject.value if prior.subject else ""
    declared = graph.symbols[name].type if name in samples.variables else None
    if not call or not declared or prior.around or declared.lower or declared.upper:
        return None
    mean, matrix = (_array_value(graph, argument, values) for argument in call.arguments)
    if declared.base != "vector" or declared.array_sizes or mean is None or matrix is None:
        return None
    power = call.traits.matrix_power
    covariance = matrix @ matrix.T if power == 1 else np.linalg.inv(matrix) if power < 0 else matrix
    sd, ends = np.sqrt(np.diag(covariance)), np.full(len(mean), np.inf)
    return StatedPrior(name, np.arange(len(mean)), "normal", (mean, sd), -ends, ends, prior)


def _array_value(graph: Graph, node: Expression, values: Values) -> Any:
    """Return the value of a vector or matrix, as priors usually write one, or None."""
    if (known := evaluate(node, values)) is not None:
        return known
    if isinstance(node, Name):
        value = only_value(graph, node.value)
        return value and _array_value(graph, value, values)
    parts = [_array_value(graph, part, values) for part in node.parts]
    key = "row" if isinstance(node, RowLiteral) else node.value
    is_product = key == "*" and all(map(np.ndim, parts))
    if key not in _ARRAY_FUNCTIONS or is_product or any(part is None for part in parts):
        return None
    return _ARRAY_FUNCTIONS[key](*parts)


def values_by_element(
    samples: Samples, prior: StatedPrior, node: Expression, changed_data: Values
) -> Floats:
    """Return a part of an argument at each of the prior's positions, with some data replaced."""
    assert samples.program and samples.data and prior.source.subject
    graph = graph_of(samples.program)
    values = {**_known_values(graph, samples.data.values), **changed_data}
    place, shape = place_of(graph, prior.source.subject), samples.variable(prior.variable).shape[2:]
    assert place
    return np.concatenate(
        [e for _, e in _evaluate_by_element(prior.source, place, shape, [node], values)]
    )


def _evaluate_by_element(
    prior: Prior, place: Place, shape: tuple[int, ...], nodes: Sequence[Expression], values: Values
) -> Iterator[list[Any]]:
    """Yield, each time that the statement runs, its positions and each node's value at them.

    Raise ValueError if a value cannot be worked out.
    """
    budget = _MOST_ELEMENTS
    for scope in _executions([*prior.around, prior.statement], values):
        known = [evaluate(node, scope) for node in nodes]
        if any(value is None for value in known):
            raise ValueError
        is_whole = prior.subject is not None and isinstance(unflattened(prior.subject), Name)
        if is_whole and prior.subject and unflattened(prior.subject).value == place.variable:
            if len(shape) > 1 and any(map(np.ndim, known)):
                raise ValueError
            positions = np.arange(int(np.prod(shape)))
        else:
            sizes = [evaluate(size, scope) for size in place.sizes]
            positions = np.array(
                [_position(place, at, shape, scope) for at in _first_indexes(sizes)], int
            )
        yield [positions, *(np.broadcast_to(e, positions.shape).astype(float) for e in known)]
        if (budget := budget - max(1, len(positions))) <= 0:
            return


def _first_indexes(sizes: Sequence[int]) -> Iterator[tuple[int, ...]]:
    return islice(np.ndindex(*sizes), _MOST_ELEMENTS)


def _position(place: Place, at: Sequence[int], shape: tuple[int, ...], scope: Values) -> int:
    indexes = place.indexes([number(str(index + 1)) for index in at])
    from_zero = [evaluate(index, scope) - 1 for index in indexes]
    return int(np.ravel_multi_index(from_zero, shape)) if shape else 0


def _executions(path: Sequence[Statement], scope: Values) -> Iterator[Values]:
    """Yield the data and loop counters, each time that the last statement of `path` is reached.

    Each statement of `path` encloses the next. Raise ValueError if one cannot be followed.
    """
    outer, *inner = path
    if not inner:
        yield scope
    elif isinstance(outer, If):
        holds = [evaluate(condition, scope) for condition in outer.expressions]
        if None in holds:
            raise ValueError
        taken = outer.body[[*map(bool, holds), True].index(True) :][:1]
        if any(statement is inner[0] for statement in walk(taken)):
            yield from _executions(inner, scope)
    elif isinstance(outer, For):
        low, high = (evaluate(end, scope) for end in outer.expressions)
        for counter in range(low, high + 1):
            yield from _executions(inner, {**scope, outer.value: counter})
    else:
        raise ValueError
