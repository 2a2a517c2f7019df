"""What is known of each of Stan's distributions. Tests hold each draw and mean to the density."""

from dataclasses import dataclass, replace
from typing import Literal

from stanmagic.lang import library

Limits = tuple[str, str]  # The lower and the upper: a number, a parameter's name, or "" for none.
Support = Literal["continuous", "binary", "count", "category", "ordinal", "unknown"]


@dataclass(frozen=True)
class Distribution:
    """`draw` and `mean` are Stan, with each parameter in braces, or "" where there is none.

    They may also use {size}, the outcome's length, and {total}, its sum.
    """

    support: Support
    parameters: tuple[tuple[str, str], ...] = ()  # The type of each for one observation, its name.
    draw: str = ""
    mean: str = ""
    rank: int = 0  # Of one observation: 1 for a vector.
    scale: int | None = None  # The place of its scale among its arguments, after its location.
    centre: int | None = None  # The place of the argument that it is symmetric about.
    rate: str = ""  # For a count: a random Poisson rate, whose draws may pass Stan's integers.

    limits: Limits = ("", "")  # Of a continuous outcome.
    argument_limits: tuple[Limits, ...] = ()
    is_periodic: bool = False  # Its density repeats every 2π, and `draw` covers one period.

    @property
    def is_univariate(self) -> bool:
        return self.rank == 0 and self.support != "unknown"


def _if(condition: str, mean: str) -> str:
    return f"({condition} ? {mean} : not_a_number())"


# Each has its parameters, which are real unless a type comes first, and its mean.
_ROWS = {
    "bernoulli": ("theta", "{theta}"),
    "bernoulli_logit": ("eta", "inv_logit({eta})"),
    "beta": ("alpha, beta", "{alpha} / ({alpha} + {beta})"),
    "beta_binomial": ("int trials, alpha, beta", "{trials} * {alpha} / ({alpha} + {beta})"),
    "beta_neg_binomial": ("r, alpha, beta", _if("{alpha} > 1", "{r} * {beta} / ({alpha} - 1)")),
    "beta_proportion": ("mu, kappa", "{mu}"),
    "binomial": ("int trials, theta", "{trials} * {theta}"),
    "binomial_logit": ("int trials, eta", "{trials} * inv_logit({eta})"),
    "categorical": ("vector theta", ""),
    "categorical_logit": ("vector eta", ""),
    "cauchy": ("mu, sigma", ""),
    "chi_square": ("nu", "{nu}"),
    "dirichlet": ("vector alpha", "{alpha} / sum({alpha})"),
    "dirichlet_multinomial": ("vector alpha", "{total} * {alpha} / sum({alpha})"),
    "discrete_range": ("int first, int last", "0.5 * ({first} + {last})"),
    "double_exponential": ("mu, sigma", "{mu}"),
    "exp_mod_normal": ("mu, sigma, lambda", "{mu} + inv({lambda})"),
    "exponential": ("lambda", "inv({lambda})"),
    "frechet": ("alpha, sigma", _if("{alpha} > 1", "{sigma} * tgamma(1 - inv({alpha}))")),
    "gamma": ("alpha, beta", "{alpha} / {beta}"),
    "gumbel": ("mu, beta", "{mu} + 0.5772156649015329 * {beta}"),
    "hypergeometric": ("int picks, int a, int b", "1.0 * {picks} * {a} / ({a} + {b})"),
    "inv_chi_square": ("nu", _if("{nu} > 2", "inv({nu} - 2)")),
    "inv_gamma": ("alpha, beta", _if("{alpha} > 1", "{beta} / ({alpha} - 1)")),
    "inv_wishart": ("nu, matrix Sigma", ""),
    "inv_wishart_cholesky": ("nu, matrix L", ""),
    "lkj_corr": ("eta", ""),
    "lkj_corr_cholesky": ("eta", ""),
    "logistic": ("mu, sigma", "{mu}"),
    "loglogistic": (
        "alpha, beta",
        _if("{beta} > 1", "{alpha} * pi() / {beta} / sin(pi() / {beta})"),
    ),
    "lognormal": ("mu, sigma", "exp({mu} + 0.5 * square({sigma}))"),
    "multi_normal": ("vector mu, matrix Sigma", "{mu}"),
    "multi_normal_cholesky": ("vector mu, matrix L", "{mu}"),
    "multi_normal_prec": ("vector mu, matrix Omega", "{mu}"),
    "multi_student_t": ("nu, vector mu, matrix Sigma", _if("{nu} > 1", "1") + " * {mu}"),
    "multi_student_t_cholesky": ("nu, vector mu, matrix L", _if("{nu} > 1", "1") + " * {mu}"),
    "multinomial": ("vector theta", "{total} * {theta}"),
    "multinomial_logit": ("vector eta", "{total} * softmax({eta})"),
    "neg_binomial": ("alpha, beta", "{alpha} / {beta}"),
    "neg_binomial_2": ("mu, phi", "{mu}"),
    "neg_binomial_2_log": ("eta, phi", "exp({eta})"),
    "normal": ("mu, sigma", "{mu}"),
    "ordered_logistic": ("eta, vector cuts", ""),
    "ordered_probit": ("eta, vector cuts", ""),
    "pareto": ("least, alpha", _if("{alpha} > 1", "{alpha} * {least} / ({alpha} - 1)")),
    "pareto_type_2": ("mu, lambda, alpha", _if("{alpha} > 1", "{mu} + {lambda} / ({alpha} - 1)")),
    "poisson": ("lambda", "{lambda}"),
    "poisson_log": ("eta", "exp({eta})"),
    "rayleigh": ("sigma", "{sigma} * sqrt(pi() / 2)"),
    "scaled_inv_chi_square": ("nu, s", _if("{nu} > 2", "{nu} * square({s}) / ({nu} - 2)")),
    "skew_double_exponential": (
        "mu, sigma, tau",
        "{mu} + {sigma} * (0.5 - {tau}) / ({tau} * (1 - {tau}))",
    ),
    "skew_normal": (
        "xi, omega, alpha",
        "{xi} + {omega} * {alpha} * sqrt(2 / pi() / (1 + square({alpha})))",
    ),
    "std_normal": ("", "0"),
    "student_t": ("nu, mu, sigma", _if("{nu} > 1", "{mu}")),
    "uniform": ("alpha, beta", "0.5 * ({alpha} + {beta})"),
    "von_mises": ("mu, kappa", ""),
    "weibull": ("alpha, sigma", "{sigma} * tgamma(1 + inv({alpha}))"),
    "wishart": ("nu, matrix Sigma", "{nu} * {Sigma}"),
    "wishart_cholesky": ("nu, matrix L", ""),
    "yule_simon": ("alpha", _if("{alpha} > 1", "{alpha} / ({alpha} - 1)")),
}
# Where Stan has no _rng with the density's own arguments.
_DRAWS = {
    "binomial_logit": "binomial_rng({trials}, inv_logit({eta}))",
    "dirichlet_multinomial": "dirichlet_multinomial_rng({alpha}, {total})",
    "hypergeometric": "",  # In CmdStan 2.39, hypergeometric_rng never gives 0.
    "lkj_corr": "lkj_corr_rng({size}, {eta})",
    "lkj_corr_cholesky": "lkj_corr_cholesky_rng({size}, {eta})",
    "multi_normal_prec": "multi_normal_rng({mu}, symmetrize_from_lower_tri(inverse_spd({Omega})))",
    "multinomial": "multinomial_rng({theta}, {total})",
    "multinomial_logit": "multinomial_logit_rng({eta}, {total})",
    "von_mises": "({mu} + von_mises_rng(0, {kappa}))",  # Stan's own moves mu into [0, 2π).
}
_RATES = {
    "poisson": "{lambda}",
    "poisson_log": "exp({eta})",
    "neg_binomial": "gamma_rng({alpha}, {beta})",
    "neg_binomial_2": "{mu} * gamma_rng({phi}, {phi})",
    "neg_binomial_2_log": "exp({eta} + log(gamma_rng({phi}, {phi})))",
}
_CENTRES = {
    **dict.fromkeys(("normal", "cauchy", "double_exponential", "logistic"), 0),
    "student_t": 1,
}
_SCALES = {
    **{name: centre + 1 for name, centre in _CENTRES.items()},
    **dict.fromkeys(("lognormal", "multi_normal", "multi_normal_cholesky"), 1),
}
_SUPPORTS: dict[str, Support] = {
    "bernoulli": "binary",
    "categorical": "category",
    "discrete_range": "category",
    "ordered": "ordinal",
}
_FREE, _POSITIVE, _UNIT = ("", ""), ("0", ""), ("0", "1")
_LIMITS = {
    **dict.fromkeys(("chi_square", "inv_chi_square", "scaled_inv_chi_square"), _POSITIVE),
    **dict.fromkeys(("exponential", "gamma", "inv_gamma", "lognormal", "loglogistic"), _POSITIVE),
    **dict.fromkeys(("frechet", "rayleigh", "weibull"), _POSITIVE),
    **dict.fromkeys(("beta", "beta_proportion"), _UNIT),
    "uniform": ("alpha", "beta"),
    "pareto": ("least", ""),
    "pareto_type_2": ("mu", ""),
}
# Any other real argument is positive, or if it has one of these names, free.
_FREE_NAMES = ("mu", "eta", "xi")
_ARGUMENT_LIMITS = {
    "bernoulli": (_UNIT,),
    "beta_proportion": (_UNIT, _POSITIVE),
    "binomial": (_FREE, _UNIT),
    "lkj_corr": (_POSITIVE,),
    "lkj_corr_cholesky": (_POSITIVE,),
    "neg_binomial_2": (_POSITIVE, _POSITIVE),
    "neg_binomial_2_log_glm": (_FREE, _FREE, _FREE, _POSITIVE),
    "normal_id_glm": (_FREE, _FREE, _FREE, _POSITIVE),
    "skew_double_exponential": (_FREE, _POSITIVE, _UNIT),
    "skew_normal": (_FREE, _POSITIVE, _FREE),
    "uniform": (_FREE, _FREE),
}
_OF_MATRICES = ("lkj", "wishart", "inv_wishart", "gaussian_dlm", "multi_gp")


def _described(name: str) -> Distribution:
    usual: Support = "count" if name in library.DISCRETE else "continuous"
    support = next((each for start, each in _SUPPORTS.items() if name.startswith(start)), usual)
    rank = 2 if name.startswith(_OF_MATRICES) else int(name.startswith(("multi", "dirichlet")))
    if name not in _ROWS:
        return Distribution(support, rank=rank, argument_limits=_ARGUMENT_LIMITS.get(name, ()))
    listed, mean = _ROWS[name]
    words = [f"real {each}".split() for each in listed.split(", ") if each]
    parameters = tuple((each[-2], each[-1]) for each in words)
    usual_draw = f"{name}_rng({', '.join('{' + each + '}' for _, each in parameters)})"
    draw, rate = _DRAWS.get(name, usual_draw), _RATES.get(name, "")
    scale, centre = _SCALES.get(name), _CENTRES.get(name)
    usual_limits = tuple(
        _FREE if kind != "real" or word in _FREE_NAMES else _POSITIVE for kind, word in parameters
    )
    limits = _LIMITS.get(name, _FREE), _ARGUMENT_LIMITS.get(name, usual_limits)
    known = Distribution(support, parameters, draw, mean, rank, scale, centre, rate, *limits)
    return replace(known, is_periodic=name == "von_mises")


TABLE = {name: _described(name) for name in library.DISTRIBUTIONS}


def distribution(name: str) -> Distribution:
    """A user's own is unknown, unless it is named as a variant of Stan's, like poisson_hurdle."""
    if name in TABLE:
        return TABLE[name]
    parent = max((each for each in library.DISCRETE if name.startswith(each)), key=len, default="")
    return Distribution(TABLE[parent].support if parent else "unknown", rank=1)
