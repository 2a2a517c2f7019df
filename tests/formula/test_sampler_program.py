"""The faster program of a formula with groups has the posterior that the formula states.

The densities here are SciPy's, and share no code with either of our programs.
"""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import special, stats

import stanmagic
from stanmagic.engine import Settings
from stanmagic.formula.sampler.effects_data import EffectLayout
from stanmagic.regression import prepare
from stanmagic.samplers import sampler_for, sampling_model

pytestmark = pytest.mark.once
BRACKETS = [
    "(1 | a)",
    "(x | a)",
    "(1 | many)",
    "(x + z || many)",
    "(x + z | b)",
    "(1 | a:b)",
    "(x | a:b)",
    "(1 | b) + (0 + f | b)",
    "(0 + z | many)",
    "(1 | within)",
    "s(z, k=5)",
    "s(x, by=f, k=4)",
]
OUTCOMES = {
    "gaussian": ["y", "y | weights(w)"],
    "binomial": ["(k > 2)", "k | trials(n)", "k | trials(n) + weights(w)"],
    "poisson": ["k", "k | weights(w)"],
    "negative_binomial": ["k", "k | weights(w)"],
}


def frame(seed, count=150):
    rng = np.random.default_rng(seed)
    many = rng.permutation(np.arange(count) % 50)
    x = rng.choice([0, 1, 3, 4, 7], count) + 1990 * (seed % 2)
    df = pd.DataFrame({"x": x, "z": rng.normal(size=count), "f": rng.choice([*"pqr"], count)})
    df = df.assign(many=many, a=many % 4, within=many % 12, b=rng.integers(3, size=count))
    eta = rng.normal(size=50)[many] + rng.normal(size=3)[df.b] + 0.3 * df.z
    return df.assign(
        y=rng.normal(eta),
        n=6,
        k=rng.binomial(6, special.expit(eta)),
        w=rng.choice([0, 0.5, 1, 3], count),
        by_group=rng.normal(size=50)[many],
    )


def random_formula(seed, family):
    rng = np.random.default_rng(seed)
    groupings = {}
    for bracket in rng.permutation(BRACKETS)[: rng.integers(1, 5)]:
        groupings.setdefault(bracket.rpartition("|")[2].strip(), bracket)
    common = rng.choice(["x + by_group", "f", "0 + f + offset(z / 9)", "1", "0"])
    common = "f" if any("by=f" in bracket for bracket in groupings.values()) else common
    return f"{rng.choice(OUTCOMES[family])} ~ {common} + {' + '.join(groupings.values())}"


def log_prior_of(text, x):
    name, numbers = text[:-1].split("(")
    numbers = [float(number) for number in numbers.split(",")]
    return stats.norm.logpdf(x, *numbers) if name == "normal" else -numbers[0] * x


def log_likelihood_and_common_priors(fit, family):
    """With the Jacobian of the log of any sigma or phi, and the priors of the sds."""
    data, eta = fit.data.values, fit["b"].values[0] @ fit.data.values["X"].T
    eta += fit["Intercept"].values[0, :, None] if "Intercept" in fit else 0
    eta += data.get("row_offset", 0)
    eta += fit["s"].values[0] @ data["curves"].T if "s" in fit else 0
    for group in (name[2:] for name in fit if name.startswith("r_")):
        own = fit[f"r_{group}"].values[0][:, data[f"{group}_id"] - 1]
        eta += (own * data.get(f"Z_{group}", 1)).sum(axis=-1)
    extra = next((fit[name].values[0, :, None] for name in ("sigma", "phi") if name in fit), 1)
    laws = {
        "gaussian": lambda: stats.norm(eta, extra).logpdf,
        "binomial": lambda: stats.binom(data.get("trials", 1), special.expit(eta)).logpmf,
        "poisson": lambda: stats.poisson(np.exp(eta)).logpmf,
        "negative_binomial": lambda: stats.nbinom(extra, extra / (extra + np.exp(eta))).logpmf,
    }
    total = (data.get("weights", 1) * laws[family]()(data["y"]) + np.log(extra) / 150).sum(axis=1)
    for name, text in fit.priors.items():
        if not name.startswith("corr"):
            total += log_prior_of(
                text,
                fit[name.replace("Intercept", "Intercept_centred", name == "Intercept")].values[0],
            )
    return total


def raw_run(sampler, values, settings):
    """Return the faster program's own draws, and those of the formula's."""
    data, translate = sampler._prepared(values)
    raw = sampler.compiled.start(data, settings).wait()
    return raw, translate(raw)


@pytest.mark.parametrize("family", OUTCOMES)
@pytest.mark.parametrize("seed", range(6))
def test_its_density_is_the_likelihood_times_the_priors(family, seed):
    formula = random_formula(10 * seed + len(family), family)
    short = {"seed": 1, "chains": 1, "iter_warmup": 40, "iter_sampling": 8, "max_treedepth": 4}
    fit = stanmagic.glm(formula, frame(seed), family, quiet=True, **short)
    sampler = sampler_for(fit.model, fit.data.values, fit.settings)
    raw, _ = raw_run(sampler, fit.data.values, fit.settings)
    stans = (raw.stats["lp"] - raw.draws["effects_density"])[0]
    assert np.ptp(stans) > 0.1, formula
    assert np.ptp(stans - log_likelihood_and_common_priors(fit, family)) < 1e-4, formula


@pytest.mark.parametrize(
    "terms",
    [
        "(x + z | b) + (1 | a)",
        "(1 | b) + (0 + f | b) + s(z, k=4)",
        "(z | a) + (z || within)",
        "by_group + (1 | many) + (1 | a)",
    ],
)
def test_its_effects_have_their_prior_times_the_jacobian(terms):
    """The change of variables, by finite differences."""
    model, bound = prepare(
        f"y ~ {terms}", frame(0), priors={"corr_b": "lkj(1.7)"} if "| b" in terms else {}
    )
    sampler = sampler_for(model, bound.values, Settings(1))
    sets = [placed.effects for placed in EffectLayout(model.regression, bound.values).sets]
    sizes = {
        "sd_free": sum(own.terms for own in sets),
        "pair_free": sum(len(at) * (len(at) - 1) // 2 for own in sets for at, _ in own.correlated),
        "effect_free": sum(own.terms * own.members for own in sets),
    }
    count, step, gaps = sum(sizes.values()), 1e-5, []
    for seed in range(2):
        rng = np.random.default_rng(seed)
        points = rng.normal(size=count) + step * np.eye(count + 1, count, -1)
        fixed = {
            "sigma_scaled": rng.uniform(0.5, 2),
            "Intercept_swept": 0,
            "b_swept": np.zeros(bound.values["K"]).tolist(),
        }
        parts = np.split(points, np.cumsum(list(sizes.values()))[:-1], axis=1)
        inits = [
            fixed | {n: p[at].tolist() for n, p in zip(sizes, parts, strict=True)}
            for at in range(count + 1)
        ]
        still = Settings(
            1,
            chains=count + 1,
            iter_warmup=0,
            iter_sampling=1,
            step_size=1e-300,
            max_treedepth=1,
            inits=inits,
        )
        raw, own = raw_run(sampler, bound.values, still)
        columns, log_prior = [], 0
        for name, draws in own.draws.items():
            if name.startswith("corr"):
                shape = 1.7 if name == "corr_b" else 2
                log_prior += (shape - 1) * np.linalg.slogdet(draws[0, 0])[1]
                columns.append(draws[:, 0][:, *np.tril_indices(draws.shape[-1], -1)])
            elif name.startswith(("z_", "s_raw", "sd")):
                log_prior += 0 if name.startswith("sd") else stats.norm.logpdf(draws[0]).sum()
                columns.append(draws.reshape(count + 1, -1))
        mapped = np.hstack(columns)
        log_jacobian = np.linalg.slogdet((mapped[1:] - mapped[0]) / step)[1]
        gaps.append(raw.draws["effects_density"][0, 0] - log_prior - log_jacobian)
    assert gaps[0] == approx(gaps[1], abs=2e-3)


def test_crossed_groups_match_the_exact_posterior():
    """Six samples on 24 plates, as in Davies and Goldsmith's penicillin assay."""
    rng = np.random.default_rng(3)
    plate, sample = np.divmod(np.arange(144), 6)
    y = (
        23
        + rng.normal(0, 0.85, 24)[plate]
        + rng.normal(0, 1.9, 6)[sample]
        + rng.normal(0, 0.55, 144)
    )
    priors = {
        "Intercept": (20, 10),
        "sigma": "exponential(1)",
        "sd_plate": "exponential(0.5)",
        "sd_sample": "exponential(0.5)",
    }
    df = pd.DataFrame({"y": y, "plate": plate, "sample": sample})
    fit = stanmagic.glm("y ~ (1 | plate) + (1 | sample)", df, priors=priors, seed=1)
    assert fit.checks.ok and fit.samples.stat("n_steps").mean() < 16

    # A balanced table's likelihood is that of its analysis of variance.
    sigma, by_plate, by_sample = np.meshgrid(
        *(np.linspace(0.01, top, 130) for top in (1, 2.5, 16)), indexing="ij"
    )
    table = y.reshape(24, 6)
    rows, columns = table.mean(1, keepdims=True) - y.mean(), table.mean(0) - y.mean()
    of_mean = (sigma**2 + 6 * by_plate**2 + 24 * by_sample**2) / 144 + 100
    parts = [
        (115, np.sum((table - y.mean() - rows - columns) ** 2), sigma**2),
        (23, 6 * np.sum(rows**2), sigma**2 + 6 * by_plate**2),
        (5, 24 * np.sum(columns**2), sigma**2 + 24 * by_sample**2),
        (1, (y.mean() - 20) ** 2, of_mean),
    ]
    log_density = -sum(df * np.log(v) + squares / v for df, squares, v in parts) / 2
    weights = special.softmax(log_density - sigma - 0.5 * (by_plate + by_sample))
    exact = {"sigma": sigma, "sd_plate[Intercept]": by_plate, "sd_sample[Intercept]": by_sample}
    for name, grid in exact.items():
        mean = np.sum(weights * grid)
        sd = np.sqrt(np.sum(weights * (grid - mean) ** 2))
        assert [fit[name].mean(), fit[name].std()] == approx([mean, sd], abs=0.1 * sd)
    spread = np.sqrt(np.sum(weights * 100 * (of_mean - 100) / of_mean))
    assert float(fit["Intercept"].std()) == approx(spread, rel=0.08)


def test_one_build_samples_any_groupings_and_names_need_none():
    df = frame(0)
    models = [prepare(f"y ~ x + {bracket}", df)[0] for bracket in BRACKETS[:-1]]
    assert len({sampling_model(model).build_text.text for model in models}) == 1
    texts = {
        prepare(f"y ~ mo({o}) + (x | {g}) + (1 | {h}); sigma ~ (1 | {g})", df)[0].build_text.text
        for o, g, h in [("k", "a", "b"), ("b", "within", "a:f"), ("a", "b", "many")]
    }
    assert len(texts) == 1


def test_a_fit_goes_on_from_where_it_stopped_even_after_loading(tmp_path):
    df, options = frame(0), {"seed": 1, "iter_sampling": 50}
    fit = stanmagic.glm("y ~ x + (1 | a) + (1 | many)", df, **options)
    again = stanmagic.glm("y ~ x + (1 | a) + (1 | many)", df, parallel_chains=1, **options)
    assert fit["r_many"].equals(again["r_many"])
    loaded = stanmagic.load(
        stanmagic.storage.fit_file.write(fit, fit.export.current(), tmp_path / "f.nc")
    )
    longer = fit.extend(950)
    assert longer["r_many"].equals(loaded.extend(950)["r_many"])
    assert longer["r_many"][:, :50].equals(fit["r_many"]) and longer.checks.ok
    assert not longer.data.notes
