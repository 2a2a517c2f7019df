"""Each distribution's draw and mean in the table, against Stan's own density of it."""

import numpy as np
import pytest
from pytest import approx
from scipy import integrate

import stanmagic
from stanmagic.lang.distributions import DISTRIBUTIONS, density_name

pytestmark = pytest.mark.once
INTEGERS = {"trials": 7, "first": 2, "last": 6, "picks": 4, "a": 5, "b": 6}
REALS = {"theta": 0.3, "tau": 0.3, "mu": 0.6, "eta": 0.4, "alpha": 6.5, "beta": 8.5, "nu": 9.0}
CONTAINERS = {
    "theta": "[0.2, 0.3, 0.5]'",
    "cuts": "[-0.5, 1]'",
    "vector": "[1.5, 0.5, 2]'",
    "L": "[[1, 0, 0], [0.5, 1, 0], [0, 0.3, 2]]",
    "matrix": "[[1, 0.5, 0], [0.5, 2, 0.3], [0, 0.3, 1]]",
}
SUPPORTS = {
    "bernoulli": (0, 1),
    "binomial": (0, 7),
    "beta_binomial": (0, 7),
    "hypergeometric": (0, 4),
    "categorical": (1, 3),
    "ordered": (1, 3),
    "discrete_range": (2, 6),
    "yule_simon": (1, 300),
}
SINGLE = sorted(name for name, each in DISTRIBUTIONS.items() if each.draw and not each.rank)
VECTORS = sorted(name for name, each in DISTRIBUTIONS.items() if each.draw and each.rank == 1)
DRAWS, POINTS = 6000, 400


def arguments(name):
    def value(kind, word):
        if kind in ("real", "int"):
            return str(INTEGERS[word] if kind == "int" else REALS.get(word, 1.3))
        return CONTAINERS.get(word, CONTAINERS[kind])

    return {word: value(kind, word) for word, kind, _ in DISTRIBUTIONS[name].parameters}


def density(name, value):
    given = ", ".join(arguments(name).values())
    return f"{density_name(name)}({value}{' | ' * bool(given)}{given})"


@pytest.fixture(scope="module")
def simulate():
    lines = []
    for at, name in enumerate(SINGLE, 1):
        known, given = DISTRIBUTIONS[name], arguments(name)
        point = (
            f"to_int(points[{at}, n])" if DISTRIBUTIONS[name].is_discrete else f"points[{at}, n]"
        )
        lines += [
            f"drawn[{at}] = {known.draw.format(**given)};",
            f"rated[{at}] = poisson_rng({known.rate.format(**given)});" * bool(known.rate),
            f"means[{at}] = {known.mean.format(**given) or 'not_a_number()'};",
            f"for (n in 1:P) densities[{at}, n] = {density(name, point)};",
        ]
    for at, name in enumerate(VECTORS, 1):
        known, given = DISTRIBUTIONS[name], arguments(name) | {"total": "9"}
        kind = "array[3] int" if DISTRIBUTIONS[name].is_discrete else "vector[3]"
        lines += [
            f"{{ {kind} y = {known.draw.format(**given)}; vectors[{at}] = to_vector(y);",
            f"vector_means[{at}] = {known.mean.format(**given)};",
            f"vector_densities[{at}] = {density(name, 'y')}; }}",
        ]
    model = stanmagic.Model(f"""data {{ int P; array[{len(SINGLE)}, P] real points; }}
    generated quantities {{
      array[{len(SINGLE)}] real drawn, rated, means; array[{len(SINGLE)}, P] real densities;
      array[{len(VECTORS)}] vector[3] vectors, vector_means;
      array[{len(VECTORS)}] real vector_densities; {" ".join(lines)} }}""")
    return lambda points, draws: model.sample(
        {"points": points}, chains=1, iter_sampling=draws, seed=1
    )


@pytest.fixture(scope="module")
def draws(simulate):
    return simulate(np.empty((len(SINGLE), 0)), DRAWS)


@pytest.fixture(scope="module")
def curves(simulate, draws):
    """For each distribution, points over its support, and its density there."""
    points = []
    for name, drawn in zip(SINGLE, draws["drawn"].values[0].T, strict=True):
        if DISTRIBUTIONS[name].is_discrete:
            low, high = next(
                (s for start, s in SUPPORTS.items() if name.startswith(start)), (0, 300)
            )
            points.append(np.minimum(low + np.arange(POINTS), high))
        else:
            spread = np.linspace(*np.quantile(drawn, [0.002, 0.998]), POINTS // 2)
            points.append(
                np.sort(np.r_[spread, np.quantile(drawn, np.linspace(0, 1, POINTS // 2))])
            )
    return points, np.exp(simulate(np.array(points, float), 1)["densities"].values[0, 0])


@pytest.mark.parametrize("name", SINGLE)
def test_the_draw_and_the_mean_are_the_densitys(draws, curves, name):
    at = SINGLE.index(name)
    points, first = np.unique(curves[0][at], return_index=True)
    heights, mean = curves[1][at][first], draws["means"].values[0, 0, at]
    if DISTRIBUTIONS[name].is_discrete:
        below = np.cumsum(heights)
        assert not DISTRIBUTIONS[name].mean or mean == approx(points @ heights, rel=1e-4)
    else:
        points, heights = points[2:-2], heights[2:-2]  # A far tail has too few points.
        start = (draws["drawn"].values[0, :, at] <= points[0]).mean()
        below = start + integrate.cumulative_trapezoid(heights, points, initial=0)
    for way in ["drawn", *["rated"] * bool(DISTRIBUTIONS[name].rate)]:
        drawn = np.sort(draws[way].values[0, :, at])
        assert np.searchsorted(drawn, points, "right") / DRAWS == approx(below, abs=0.03)
        assert not DISTRIBUTIONS[name].mean or mean == approx(
            drawn.mean(), abs=4 * drawn.std() / DRAWS**0.5
        )


@pytest.mark.parametrize("name", VECTORS)
def test_a_vectors_draw_and_mean_are_the_densitys(draws, name):
    at = VECTORS.index(name)
    drawn, log_density = (
        draws["vectors"].values[0, :, at],
        draws["vector_densities"].values[0, :, at],
    )
    assert draws["vector_means"].values[0, 0, at] == approx(drawn.mean(axis=0), abs=0.12)
    # Over the density of draws, any other density on the same support averages 1.
    if DISTRIBUTIONS[name].is_discrete:
        kinds, first, counts = np.unique(drawn, axis=0, return_index=True, return_counts=True)
        assert counts / DRAWS == approx(np.exp(log_density[first]), abs=0.02) and len(kinds) > 9
    else:
        free = drawn[:, :2] if name == "dirichlet" else drawn
        half = (0.1 if name == "dirichlet" else 1) * np.ones(free.shape[1])
        is_near = (abs(free - free.mean(axis=0)) < half).all(axis=1)
        assert (is_near / np.exp(log_density)).mean() == approx(np.prod(2 * half), rel=0.15)
