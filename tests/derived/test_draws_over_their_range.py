"""Each distribution's draws, over its arguments' whole range and under bounds, against SciPy."""

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

import stanmagic
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.lang import read_program
from stanmagic.lang.distributions import DISTRIBUTIONS, density_name
from stanmagic.transforms.prior_programs import forward

pytestmark = pytest.mark.once
CASES, DRAWS = 40, 400


def ordered(cdf):
    def chances(eta, cuts):
        return categories(np.diff(cdf(np.array(cuts) - eta), prepend=0, append=1))

    return chances


def categories(chances):
    return stats.rv_discrete(values=(np.arange(1, len(chances) + 1), chances))


# For each distribution, the kind of each argument, and the same in SciPy.
LAWS = {
    "bernoulli": ("unit", stats.bernoulli),
    "bernoulli_logit": ("log", lambda eta: stats.bernoulli(special.expit(eta))),
    "beta": ("shape shape", stats.beta),
    "beta_binomial": ("count shape shape", stats.betabinom),
    "beta_neg_binomial": ("whole steep shape", stats.betanbinom),
    "beta_proportion": ("middle steep", lambda mu, k: stats.beta(mu * k, (1 - mu) * k)),
    "binomial": ("count unit", stats.binom),
    "binomial_logit": ("count log", lambda n, eta: stats.binom(n, special.expit(eta))),
    "categorical": ("simplex", categories),
    "categorical_logit": ("rising", lambda eta: categories(special.softmax(eta))),
    "cauchy": ("free scale", stats.cauchy),
    "chi_square": ("shape", stats.chi2),
    "discrete_range": ("negative count", lambda low, high: stats.randint(low, high + 1)),
    "double_exponential": ("free scale", stats.laplace),
    "exp_mod_normal": ("free middle whole", lambda m, s, r: stats.exponnorm(1 / (s * r), m, s)),
    "exponential": ("scale", lambda rate: stats.expon(scale=1 / rate)),
    "frechet": ("shape scale", lambda a, s: stats.invweibull(a, scale=s)),
    "gamma": ("shape scale", lambda a, rate: stats.gamma(a, scale=1 / rate)),
    "gumbel": ("free scale", stats.gumbel_r),
    "inv_chi_square": ("shape", lambda nu: stats.invgamma(nu / 2, scale=0.5)),
    "inv_gamma": ("shape scale", lambda a, s: stats.invgamma(a, scale=s)),
    "logistic": ("free scale", stats.logistic),
    "loglogistic": ("scale shape", lambda s, c: stats.fisk(c, scale=s)),
    "lognormal": ("log middle", lambda mu, s: stats.lognorm(s, scale=np.exp(mu))),
    "neg_binomial": ("shape shape", lambda a, b: stats.nbinom(a, b / (1 + b))),
    "neg_binomial_2": ("scale shape", lambda mu, phi: stats.nbinom(phi, phi / (phi + mu))),
    "neg_binomial_2_log": ("log shape", lambda e, phi: stats.nbinom(phi, phi / (phi + np.exp(e)))),
    "normal": ("free scale", stats.norm),
    "ordered_logistic": ("log rising", ordered(special.expit)),
    "ordered_probit": ("log rising", ordered(special.ndtr)),
    "pareto": ("scale shape", lambda least, a: stats.pareto(a, scale=least)),
    "pareto_type_2": ("free scale shape", lambda mu, s, a: stats.lomax(a, mu, s)),
    "poisson": ("scale", stats.poisson),
    "poisson_log": ("log", lambda eta: stats.poisson(np.exp(eta))),
    "rayleigh": ("scale", lambda s: stats.rayleigh(scale=s)),
    "scaled_inv_chi_square": (
        "shape scale",
        lambda n, s: stats.invgamma(n / 2, scale=n * s**2 / 2),
    ),
    "skew_double_exponential": (
        "free scale middle",
        lambda mu, s, tau: stats.laplace_asymmetric(
            np.sqrt(tau / (1 - tau)), mu, s / 2 / np.sqrt(tau * (1 - tau))
        ),
    ),
    "skew_normal": ("free scale log", lambda xi, omega, a: stats.skewnorm(a, xi, omega)),
    "std_normal": ("", stats.norm),
    "student_t": ("shape free scale", stats.t),
    "uniform": ("below scale", lambda low, high: stats.uniform(low, high - low)),
    "von_mises": ("free scale", lambda mu, kappa: stats.vonmises(kappa, mu)),
    "weibull": ("shape scale", lambda a, s: stats.weibull_min(a, scale=s)),
    "yule_simon": ("steep", stats.yulesimon),
}
KINDS = {
    "free": lambda rng: rng.choice([-1, 1]) * 10 ** rng.uniform(-2, 3),
    "below": lambda rng: -(10 ** rng.uniform(-2, 3)),
    "log": lambda rng: rng.uniform(-8, 8),
    "scale": lambda rng: 10 ** rng.uniform(-3, 4),
    "shape": lambda rng: 10 ** rng.uniform(-0.3, 3),
    "steep": lambda rng: 10 ** rng.uniform(0.6, 2),
    "unit": lambda rng: special.expit(rng.uniform(-8, 8)),
    "middle": lambda rng: rng.uniform(0.1, 0.9),
    "count": lambda rng: int(10 ** rng.uniform(-0.3, 3)),
    "whole": lambda rng: int(rng.integers(1, 30)),
    "negative": lambda rng: -int(rng.integers(0, 50)),
    "simplex": lambda rng: rng.dirichlet([0.5] * 3),
    "rising": lambda rng: np.sort(rng.uniform(-8, 8, 3)),
}
CONTINUOUS = sorted(name for name in LAWS if not DISTRIBUTIONS[name].is_discrete)


def test_no_distribution_is_left_out():
    assert LAWS.keys() == {
        name for name, each in DISTRIBUTIONS.items() if each.draw and not each.rank
    }


def arguments_of(name):
    rng = np.random.default_rng([0, *name.encode()])
    return [[KINDS[kind](rng) for kind in LAWS[name][0].split()] for _ in range(CASES)]


def as_data(names):
    """The declarations and values of every argument, and each one's text in case `c`."""
    declared, values, texts = [], {}, {}
    for name in names:
        texts[name] = {}
        for (word, kind, _), column in zip(
            DISTRIBUTIONS[name].parameters, zip(*arguments_of(name), strict=True), strict=True
        ):
            declared.append(
                f"array[{CASES}] {kind.replace('vector', 'vector[3]')} {name}__{word}_;"
            )
            values[f"{name}__{word}_"], texts[name][word] = np.array(column), f"{name}__{word}_[c]"
    return " ".join(declared), values, texts


def is_uniform(shares):
    """Each case alone, and then all together, which shows a smaller error."""
    each = stats.kstest(shares, "uniform", axis=0).pvalue.min()
    return each > 1e-7 and stats.kstest(shares.ravel(), "uniform").pvalue > 1e-5


@pytest.fixture(scope="module")
def unbounded():
    declared, values, texts = as_data(LAWS)
    outputs = " ".join(f"array[{CASES}] real {name}_drawn, {name}_density;" for name in LAWS)
    lines = []
    for name, given in texts.items():
        kind = "int" if DISTRIBUTIONS[name].is_discrete else "real"
        rest = f" | {', '.join(given.values())}" if given else ""
        lines.append(
            f"{{ {kind} y = {DISTRIBUTIONS[name].draw.format(**given)}; {name}_drawn[c] = y; "
            f"{name}_density[c] = {density_name(name)}(y{rest}); }}"
        )
    code = f"""data {{ {declared} }}
    generated quantities {{ {outputs} for (c in 1:{CASES}) {{ {" ".join(lines)} }} }}"""
    return stanmagic.Model(code).sample(values, chains=1, iter_sampling=DRAWS, seed=1, quiet=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", LAWS)
def test_draws_follow_the_density(unbounded, name):
    drawn, rng, shares = unbounded[f"{name}_drawn"].values[0], np.random.default_rng(0), []
    for case, arguments in enumerate(arguments_of(name)):
        law, y = LAWS[name][1](*arguments), drawn[:, case]
        is_discrete = DISTRIBUTIONS[name].is_discrete
        density = law.logpmf(y) if is_discrete else law.logpdf(y)
        # This ties SciPy's distribution to Stan's.
        assert np.median(abs(unbounded[f"{name}_density"].values[0, :, case] - density)) < 1e-4
        values, places = np.unique(y, return_inverse=True)
        high = law.cdf(values)[places]
        shares.append(high - rng.random(DRAWS) * np.exp(density) if is_discrete else high)
    assert is_uniform(np.column_stack(shares))


def bounds_of(name):
    """For each case: a lower bound, an upper one, or both, which leave a tenth or more."""
    rng, pairs = np.random.default_rng(1), []
    for case, arguments in enumerate(arguments_of(name)):
        if name == "von_mises":  # Anywhere, from a little under one turn to three.
            low = rng.uniform(-10, 10)
            pairs.append((low, low + [2 * np.pi, rng.uniform(6.29, 20)][case % 2]))
            continue
        start = rng.uniform(0.01, 0.85)
        low, high = LAWS[name][1](*arguments).ppf([start, rng.uniform(start + 0.1, 0.99)])
        pairs.append([(low, np.inf), (-np.inf, high), (low, high)][case % 3])
    return np.array(pairs).T


@pytest.fixture(scope="module")
def bounded():
    """Drawn by the program that `--prior-only` runs, for one case at a time."""
    declared, values, texts = as_data(CONTINUOUS)
    parameters, priors = [], []
    for name, given in texts.items():
        declared += f" vector[{CASES}] {name}_low, {name}_high;"
        values[f"{name}_low"], values[f"{name}_high"] = bounds_of(name)
        parameters.append(f"real<lower={name}_low[c], upper={name}_high[c]> {name}_drawn;")
        priors.append(f"{name}_drawn ~ {name}({', '.join(given.values())});")
    code = f"""data {{ int c; {declared} }} parameters {{ {" ".join(parameters)} }}
    model {{ {" ".join(priors)} }}"""
    program = forward(factors_of(graph_of(read_program(code))))
    model = stanmagic.Model.unchecked(program, derives=False)
    options = {"chains": 1, "iter_sampling": DRAWS, "quiet": True, "allow_nonfinite": list(values)}
    return [model.sample(values, {"c": c}, seed=c, **options) for c in range(1, 13)]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", CONTINUOUS)
def test_draws_follow_the_density_within_bounds(bounded, name):
    shares = []
    for fit, arguments, bounds in zip(bounded, arguments_of(name), bounds_of(name).T, strict=False):
        law = LAWS[name][1](*arguments)
        low, high = law.cdf(bounds)  # SciPy's von Mises gains 1 with every turn.
        shares.append((law.cdf(fit[f"{name}_drawn"].values[0]) - low) / (high - low))
    assert is_uniform(np.column_stack(shares))


ANGLES = """data { int N; vector<lower=-pi(), upper=pi()>[N] signed;
  vector[N] positive, plain, degrees, mixed; }
parameters { real<lower=-pi(), upper=pi()> mu; real<lower=0> kappa; }
model { mu ~ von_mises(-1, 2); kappa ~ normal(2, 0.1);
  signed ~ von_mises(mu, kappa); positive ~ von_mises(mu, kappa); plain ~ von_mises(mu, kappa);
  degrees * pi() / 180 ~ von_mises(mu, kappa);
  for (n in 1:N) target += log_mix(0.5, von_mises_lpdf(mixed[n] | mu, kappa),
    von_mises_lpdf(mixed[n] | mu, kappa)); }"""


def test_angles_are_replicated_in_the_range_of_the_data():
    y = np.random.default_rng(0).vonmises(-2.5, 2, 60)
    data = dict.fromkeys(["signed", "plain", "mixed"], y)
    data |= {"positive": y % (2 * np.pi), "degrees": np.degrees(y) % 360}
    short = {"chains": 1, "iter_warmup": 200, "iter_sampling": 200, "seed": 1, "quiet": True}
    fit = stanmagic.Model(ANGLES).sample(data, inits={"mu": -2.5}, **short)
    law = stats.vonmises(fit["kappa"].values[..., None], fit["mu"].values[..., None])
    for name in data:
        start = 0 if name in ("positive", "degrees") else -np.pi
        drawn = fit[f"{name}_rep"].values * (np.pi / 180 if name == "degrees" else 1)
        assert start <= drawn.min() and drawn.max() <= start + 2 * np.pi
        assert stats.kstest((law.cdf(drawn) - law.cdf(start)).ravel(), "uniform").pvalue > 1e-4
    prior = stanmagic.Model(ANGLES).sample(data, prior_only=True, seed=1, quiet=True)
    assert stats.circmean(prior["mu"].values.ravel(), np.pi, -np.pi) == approx(-1, abs=0.06)
