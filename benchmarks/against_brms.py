"""Each term and family of brms, fitted both ways under the same priors.

    python benchmarks/against_brms.py [CASE ...]

It gives the largest gap between the two posteriors' means or variances, in Monte Carlo errors.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from brms_peer import brms_program
from scipy import special, stats

import stanmagic

DIFFERS = 4
ROWS = 200


def simulated() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    x, g, o = rng.normal(size=ROWS), rng.integers(12, size=ROWS), rng.integers(1, 5, ROWS)
    df = pd.DataFrame({"x": x, "g": g, "o": o, "f": rng.choice([*"pq"], ROWS), "n": 12})
    eta, is_kept = (
        0.5 + 0.5 * x + rng.normal(0, 0.5, 12)[g],
        rng.random(ROWS) > special.expit(x - 1),
    )
    time, chance = np.exp(eta + 0.3 * (o > 2)) * rng.weibull(1.5, ROWS), special.expit(eta)
    noise = pd.DataFrame(rng.normal(size=(ROWS, 8))).add_prefix("v")
    return df.join((noise - noise.mean()) / noise.std(ddof=0)).assign(
        y=rng.normal(eta + (df.f == "q") * rng.normal(0, 0.7, 12)[g]),
        wavy=rng.normal(np.sin(2 * x), np.exp(-1 + 0.3 * x + rng.normal(0, 0.3, 12)[g])),
        sparse=rng.normal(noise.v0 - 0.5 * noise.v1),
        w=rng.uniform(0, 2, ROWS),
        s=rng.uniform(0.3, 1, ROWS),
        t=time.clip(0.3, 4),
        c=np.select([time > 4, time < 0.3], ["right", "left"], "none"),
        some=1 + rng.poisson(np.exp(eta)),
        k=stats.betabinom.rvs(12, 5 * chance, 5 * (1 - chance), random_state=rng),
        counts=is_kept * rng.negative_binomial(3, 3 / (3 + np.exp(eta + 1))),
        amount=is_kept * rng.lognormal(eta, 0.5),
        way=np.array([*"abc"])[np.argmax(np.c_[0 * x, eta, -x] + rng.gumbel(size=(ROWS, 3)), 1)],
    )


@dataclass(frozen=True)
class Case:
    formula: str
    family: str
    priors: list[tuple[str, str, str]]  # Our key, the prior, and brms's arguments for its place.
    names: dict[str, str]  # brms's variable for each of ours.
    settings: dict = field(default_factory=lambda: {"adapt_delta": 0.95})
    rescale: Callable[[dict], float] | None = None  # Our sds over brms's, from its data.


def usual(parameter: str = "") -> list[tuple[str, str, str]]:
    suffix, place = (f"_{parameter}", f", dpar = '{parameter}'") if parameter else ("", "")
    return [
        (f"Intercept{suffix}", "normal(0.3, 1)", f"class = 'Intercept'{place}"),
        (f"b{suffix}", "normal(0, 0.5)", f"class = 'b'{place}"),
    ]


def size_of_bends(data: dict) -> float:
    line = np.c_[np.ones(ROWS), data["Xs"]]
    left = data["Zs_1_1"] - line @ np.linalg.lstsq(line, data["Zs_1_1"])[0]
    return float(np.linalg.norm(left) / np.sqrt(ROWS))


def own(name: str, prior: str, theirs: str = "") -> tuple[str, str, str]:
    return name, prior, f"class = '{theirs or name}'"


LINE = {"Intercept": "b_Intercept", "b": "b"}
HURDLE = LINE | {"Intercept_hu": "b_hu_Intercept", "b_hu": "b_hu"}
SIGMA, SD, FLAT = (
    own("sigma", "exponential(1)"),
    own("sd_g", "exponential(2)", "sd"),
    own("Intercept", "flat"),
)
CASES = {
    "weights and brackets": Case(
        "y | weights(w) ~ x + I(x^2) + factor(o) + (1 | g) + (0 + f | g)",
        "gaussian",
        [FLAT, usual()[1], SIGMA, SD, own("corr_g", "lkj(2)", "cor")],
        LINE | {"sigma": "sigma", "sd_g": "sd_1 sd_2", "corr_g[f[p],f[q]]": "cor_2"},
    ),
    "se": Case(
        "y | se(s, sigma = TRUE) ~ x", "gaussian", [*usual(), SIGMA], LINE | {"sigma": "sigma"}
    ),
    "cens, mo and weibull": Case(
        "t | cens(c) ~ x + mo(o); shape ~ x",
        "weibull",
        [FLAT, usual()[1], *usual("shape")],
        {"Intercept": "b_Intercept", "b": "b bsp", "simo_o": "simo_1", "b_shape": "b_shape"},
    ),
    "trunc": Case("some | trunc(lb = 1) ~ x", "poisson", usual(), LINE),
    "smooth and sigma": Case(
        "wavy ~ s(x); sigma ~ x + (1 | g)",
        "gaussian",
        [
            FLAT,
            own("b", "flat"),
            own("sds", "exponential(0.3)"),
            *usual("sigma"),
            ("sd_g_sigma", "exponential(2)", "class = 'sd', dpar = 'sigma'"),
        ],
        {"sds": "sds_1", "b_sigma": "b_sigma", "sd_g_sigma": "sd_1", "r_g_sigma": "r_1_sigma_1"},
        {"adapt_delta": 0.99},
        size_of_bends,
    ),
    "categorical": Case(
        "way ~ x",
        "categorical",
        [(key.replace("_mu", "_"), *rest) for c in "bc" for key, *rest in usual(f"mu{c}")],
        {"Intercept_b": "b_mub_Intercept", "b_b": "b_mub", "b_c": "b_muc"},
    ),
    "beta_binomial": Case(
        "k | trials(n) ~ x",
        "beta_binomial",
        [
            FLAT,
            own("b", "double_exponential(0, 0.1)"),
            ("phi", "uniform(1, 5)", "class = 'phi', lb = 1, ub = 5"),
        ],
        LINE | {"phi": "phi"},
    ),
    "hurdle_poisson": Case("counts ~ x; hu ~ x", "hurdle_poisson", usual() + usual("hu"), HURDLE),
    "hurdle_negbinomial": Case(
        "counts ~ x; hu ~ x",
        "hurdle_negbinomial",
        [*usual(), *usual("hu"), own("phi", "exponential(0.1)", "shape")],
        HURDLE | {"phi": "shape"},
    ),
    "hurdle_lognormal": Case(
        "amount ~ x; hu ~ x",
        "hurdle_lognormal",
        [*usual(), *usual("hu"), SIGMA],
        HURDLE | {"sigma": "sigma"},
    ),
    "horseshoe": Case(
        f"sparse ~ {' + '.join(f'v{k}' for k in range(8))}",
        "gaussian",
        [usual()[0], own("b", "horseshoe(2)"), SIGMA],
        LINE | {"sigma": "sigma"},
        {"adapt_delta": 0.99},
    ),
}


def largest_gap(case: Case, rows: pd.DataFrame) -> tuple[float, int]:
    """Return the gap, and the number of results compared."""
    slab = 2 * rows["sparse"].std()
    in_brms = {"flat": "", "horseshoe(2)": f"horseshoe(par_ratio = 2 / 6, scale_slab = {slab})"}
    listed = [
        f"set_prior('{in_brms.get(prior, prior)}', {place})" for _, prior, place in case.priors
    ]
    program = brms_program(case.formula, f"{case.family}()", rows, f"c({', '.join(listed)})")
    theirs = program.sample(1, **case.settings).draws
    priors, scale = {key: prior for key, prior, _ in case.priors}, 1.0
    if case.rescale:
        scale = case.rescale(program.data)
        priors["sds"] = f"exponential({0.3 / scale})"
    fit, gaps = stanmagic.glm(case.formula, rows, case.family, priors, seed=1, quiet=True), []
    for name, their_names in case.names.items():
        ours = fit[name].values.reshape(4, 1000, -1) / (scale if name == "sds" else 1)
        other = np.concatenate([theirs[n].reshape(4, 1000, -1) for n in their_names.split()], 2)
        for pair in zip(ours.transpose(2, 0, 1), other.transpose(2, 0, 1), strict=True):
            # The variance is a mean of squares, which mix more slowly than the draws do.
            for x, y in (pair, [(own - own.mean()) ** 2 for own in pair]):
                error = np.hypot(*(array_stats.mcse(own, method="mean") for own in (x, y)))
                gaps.append(abs(x.mean() - y.mean()) / error)
    return max(gaps), len(gaps) // 2


def main(*names: str) -> None:
    rows, differs = simulated(), False
    for name in names or CASES:
        gap, count = largest_gap(CASES[name], rows)
        print(
            f"{name}: {gap:.1f} over {count} results{', and DIFFERS' if gap > DIFFERS else ''}",
            flush=True,
        )
        differs |= gap > DIFFERS
    if differs:
        sys.exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
