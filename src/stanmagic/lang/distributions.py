"""The table of Stan's distributions, and how the names of their functions are formed.

To add a distribution, give it a row. Tests hold the table to stanc's own list, and each draw and
mean to Stan's density.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Limits = tuple[str, str]  # The lower and the upper: a number, a parameter's name, or "" for none.
Support = Literal["continuous", "binary", "count", "category", "ordinal", "unknown"]
ParameterKind = Literal["real", "int", "vector", "matrix"]
FREE, POSITIVE, UNIT = ("", ""), ("0", ""), ("0", "1")

DENSITY_ENDINGS = ("_lpdf", "_lupdf", "_lpmf", "_lupmf")
UNNORMALISED_ENDINGS = ("_lupdf", "_lupmf")
TAIL_ENDINGS = ("_lcdf", "_lccdf")
CONDITIONAL_ENDINGS = (*DENSITY_ENDINGS, *TAIL_ENDINGS, "_cdf")  # `|` follows the first argument.


class DistributionParameter(NamedTuple):
    name: str
    kind: ParameterKind = "real"  # For one observation.
    limits: Limits = FREE


@dataclass(frozen=True)
class Distribution:
    """What is known of a distribution.

    `mean`, `draw` and `rate` are Stan with each parameter in braces, or "" where there is none.
    They may also use {size}, the outcome's length, and {total}, its sum.
    """

    name: str
    support: Support
    parameters: tuple[DistributionParameter, ...] = ()
    mean: str = ""
    other_draw: str | None = None  # Where Stan has no right _rng with the density's arguments.
    rate: str = ""  # For a count: a random Poisson rate, whose draws may pass Stan's integers.
    rng_count_at: int | None = (
        None  # Where its _rng takes a count that the density's outcome gives.
    )
    rank: int = 0  # Of one observation: 1 for a vector.
    is_vectorised: bool = False  # It is multivariate, and its _rng takes an array of rows.
    centre: int | None = None  # The position of the argument that it is symmetric about.
    scale: int | None = None  # The position of its scale among its arguments, after its location.
    matrix_power: int = 0  # A multivariate normal's matrix grows by this power of its width.
    limits: Limits = FREE  # Of a continuous outcome.
    constraint: str = ""  # The constrained type that its draws have, such as "simplex".
    is_periodic: bool = False  # Its density repeats every 2π, and `draw` covers one period.

    @property
    def draw(self) -> str:
        arguments = ", ".join(f"{{{parameter.name}}}" for parameter in self.parameters)
        return f"{self.name}_rng({arguments})" if self.other_draw is None else self.other_draw

    @property
    def is_discrete(self) -> bool:
        return self.support not in ("continuous", "unknown")

    @property
    def is_univariate(self) -> bool:
        return self.rank == 0 and self.support != "unknown"

    @property
    def has_categories(self) -> bool:
        """Whether its values are only labels, and so have no mean."""
        return self.support in ("category", "ordinal") and not self.mean

    @property
    def has_moving_limits(self) -> bool:
        """Whether an argument sets an end of its support, as a uniform's do."""
        return any(parameter.name in self.limits for parameter in self.parameters)


_DOMAINS: dict[str, tuple[ParameterKind, Limits]] = {
    "real": ("real", FREE),
    "positive": ("real", POSITIVE),
    "unit": ("real", UNIT),
    "int": ("int", FREE),
    "vector": ("vector", FREE),
    "matrix": ("matrix", FREE),
}


def _of(
    **domains: Literal["real", "positive", "unit", "int", "vector", "matrix"],
) -> tuple[DistributionParameter, ...]:
    """Return parameters from their names and domains. An underscore frees Python's `lambda`."""
    return tuple(
        DistributionParameter(name.removesuffix("_"), *_DOMAINS[domain])
        for name, domain in domains.items()
    )


def _if(condition: str, mean: str) -> str:
    return f"({condition} ? {mean} : not_a_number())"


# fmt: off
_ROWS = (
    Distribution("bernoulli", "binary", _of(theta="unit"), mean="{theta}"),
    Distribution("bernoulli_logit", "binary", _of(eta="real"), mean="inv_logit({eta})"),
    Distribution("bernoulli_logit_glm", "binary", _of(x="matrix", alpha="real", beta="vector"),
        other_draw=""),
    Distribution("beta", "continuous", _of(alpha="positive", beta="positive"),
        mean="{alpha} / ({alpha} + {beta})", limits=UNIT),
    Distribution("beta_binomial", "count", _of(trials="int", alpha="positive", beta="positive"),
        mean="{trials} * {alpha} / ({alpha} + {beta})"),
    Distribution("beta_neg_binomial", "count",
        _of(r="positive", alpha="positive", beta="positive"),
        mean=_if("{alpha} > 1", "{r} * {beta} / ({alpha} - 1)")),
    Distribution("beta_proportion", "continuous", _of(mu="unit", kappa="positive"), mean="{mu}",
        limits=UNIT),
    Distribution("binomial", "count", _of(trials="int", theta="unit"), mean="{trials} * {theta}"),
    Distribution("binomial_logit", "count", _of(trials="int", eta="real"),
        mean="{trials} * inv_logit({eta})", other_draw="binomial_rng({trials}, inv_logit({eta}))"),
    Distribution("binomial_logit_glm", "count",
        _of(trials="int", x="matrix", alpha="real", beta="vector"), other_draw=""),
    Distribution("categorical", "category", _of(theta="vector")),
    Distribution("categorical_logit", "category", _of(eta="vector")),
    Distribution("categorical_logit_glm", "category",
        _of(x="matrix", alpha="vector", beta="matrix"), other_draw=""),
    Distribution("cauchy", "continuous", _of(mu="real", sigma="positive"), centre=0, scale=1),
    Distribution("chi_square", "continuous", _of(nu="positive"), mean="{nu}", limits=POSITIVE),
    Distribution("dirichlet", "continuous", _of(alpha="vector"), mean="{alpha} / sum({alpha})",
        rank=1, constraint="simplex"),
    Distribution("dirichlet_multinomial", "count", _of(alpha="vector"),
        mean="{total} * {alpha} / sum({alpha})",
        other_draw="dirichlet_multinomial_rng({alpha}, {total})", rng_count_at=1, rank=1),
    Distribution("discrete_range", "category", _of(first="int", last="int"),
        mean="0.5 * ({first} + {last})"),
    Distribution("double_exponential", "continuous", _of(mu="real", sigma="positive"), mean="{mu}",
        centre=0, scale=1),
    Distribution("exp_mod_normal", "continuous",
        _of(mu="real", sigma="positive", lambda_="positive"), mean="{mu} + inv({lambda})"),
    Distribution("exponential", "continuous", _of(lambda_="positive"), mean="inv({lambda})",
        limits=POSITIVE),
    Distribution("frechet", "continuous", _of(alpha="positive", sigma="positive"),
        mean=_if("{alpha} > 1", "{sigma} * tgamma(1 - inv({alpha}))"), limits=POSITIVE),
    Distribution("gamma", "continuous", _of(alpha="positive", beta="positive"),
        mean="{alpha} / {beta}", limits=POSITIVE),
    Distribution("gaussian_dlm_obs", "continuous", other_draw="", rank=2),
    Distribution("gumbel", "continuous", _of(mu="real", beta="positive"),
        mean="{mu} + 0.5772156649015329 * {beta}"),
    # In CmdStan 2.39, hypergeometric_rng never gives 0.
    Distribution("hypergeometric", "count", _of(picks="int", a="int", b="int"),
        mean="1.0 * {picks} * {a} / ({a} + {b})", other_draw=""),
    Distribution("inv_chi_square", "continuous", _of(nu="positive"),
        mean=_if("{nu} > 2", "inv({nu} - 2)"), limits=POSITIVE),
    Distribution("inv_gamma", "continuous", _of(alpha="positive", beta="positive"),
        mean=_if("{alpha} > 1", "{beta} / ({alpha} - 1)"), limits=POSITIVE),
    Distribution("inv_wishart", "continuous", _of(nu="positive", Sigma="matrix"), rank=2,
        constraint="cov_matrix"),
    Distribution("inv_wishart_cholesky", "continuous", _of(nu="positive", L="matrix"), rank=2,
        constraint="cholesky_factor_cov"),
    Distribution("lkj_corr", "continuous", _of(eta="positive"),
        other_draw="lkj_corr_rng({size}, {eta})", rng_count_at=0, rank=2, constraint="corr_matrix"),
    Distribution("lkj_corr_cholesky", "continuous", _of(eta="positive"),
        other_draw="lkj_corr_cholesky_rng({size}, {eta})", rng_count_at=0, rank=2,
        constraint="cholesky_factor_corr"),
    Distribution("lkj_cov", "continuous", other_draw="", rank=2),
    Distribution("logistic", "continuous", _of(mu="real", sigma="positive"), mean="{mu}", centre=0,
        scale=1),
    Distribution("loglogistic", "continuous", _of(alpha="positive", beta="positive"),
        mean=_if("{beta} > 1", "{alpha} * pi() / {beta} / sin(pi() / {beta})"), limits=POSITIVE),
    Distribution("lognormal", "continuous", _of(mu="real", sigma="positive"),
        mean="exp({mu} + 0.5 * square({sigma}))", scale=1, limits=POSITIVE),
    Distribution("multi_gp", "continuous", other_draw="", rank=2),
    Distribution("multi_gp_cholesky", "continuous", other_draw="", rank=2),
    Distribution("multi_normal", "continuous", _of(mu="vector", Sigma="matrix"), mean="{mu}",
        rank=1, is_vectorised=True, scale=1, matrix_power=2),
    Distribution("multi_normal_cholesky", "continuous", _of(mu="vector", L="matrix"), mean="{mu}",
        rank=1, is_vectorised=True, scale=1, matrix_power=1),
    Distribution("multi_normal_prec", "continuous", _of(mu="vector", Omega="matrix"), mean="{mu}",
        other_draw="multi_normal_rng({mu}, symmetrize_from_lower_tri(inverse_spd({Omega})))",
        rank=1, is_vectorised=True, matrix_power=-2),
    Distribution("multi_student_t", "continuous", _of(nu="positive", mu="vector", Sigma="matrix"),
        mean=_if("{nu} > 1", "1") + " * {mu}", rank=1, is_vectorised=True),
    Distribution("multi_student_t_cholesky", "continuous",
        _of(nu="positive", mu="vector", L="matrix"), mean=_if("{nu} > 1", "1") + " * {mu}", rank=1,
        is_vectorised=True),
    Distribution("multinomial", "count", _of(theta="vector"), mean="{total} * {theta}",
        other_draw="multinomial_rng({theta}, {total})", rng_count_at=1, rank=1),
    Distribution("multinomial_logit", "count", _of(eta="vector"), mean="{total} * softmax({eta})",
        other_draw="multinomial_logit_rng({eta}, {total})", rng_count_at=1, rank=1),
    Distribution("neg_binomial", "count", _of(alpha="positive", beta="positive"),
        mean="{alpha} / {beta}", rate="gamma_rng({alpha}, {beta})"),
    Distribution("neg_binomial_2", "count", _of(mu="positive", phi="positive"), mean="{mu}",
        rate="{mu} * gamma_rng({phi}, {phi})"),
    Distribution("neg_binomial_2_log", "count", _of(eta="real", phi="positive"), mean="exp({eta})",
        rate="exp({eta} + log(gamma_rng({phi}, {phi})))"),
    Distribution("neg_binomial_2_log_glm", "count",
        _of(x="matrix", alpha="real", beta="vector", phi="positive"), other_draw=""),
    Distribution("normal", "continuous", _of(mu="real", sigma="positive"), mean="{mu}", centre=0,
        scale=1),
    Distribution("normal_id_glm", "continuous",
        _of(x="matrix", alpha="real", beta="vector", sigma="positive"), other_draw=""),
    Distribution("ordered_logistic", "ordinal", _of(eta="real", cuts="vector")),
    Distribution("ordered_logistic_glm", "ordinal", _of(x="matrix", beta="vector", cuts="vector"),
        other_draw=""),
    Distribution("ordered_probit", "ordinal", _of(eta="real", cuts="vector")),
    Distribution("pareto", "continuous", _of(least="positive", alpha="positive"),
        mean=_if("{alpha} > 1", "{alpha} * {least} / ({alpha} - 1)"), limits=("least", "")),
    Distribution("pareto_type_2", "continuous",
        _of(mu="real", lambda_="positive", alpha="positive"),
        mean=_if("{alpha} > 1", "{mu} + {lambda} / ({alpha} - 1)"), limits=("mu", "")),
    Distribution("poisson", "count", _of(lambda_="positive"), mean="{lambda}", rate="{lambda}"),
    Distribution("poisson_log", "count", _of(eta="real"), mean="exp({eta})", rate="exp({eta})"),
    Distribution("poisson_log_glm", "count", _of(x="matrix", alpha="real", beta="vector"),
        other_draw=""),
    Distribution("rayleigh", "continuous", _of(sigma="positive"), mean="{sigma} * sqrt(pi() / 2)",
        limits=POSITIVE),
    Distribution("scaled_inv_chi_square", "continuous", _of(nu="positive", s="positive"),
        mean=_if("{nu} > 2", "{nu} * square({s}) / ({nu} - 2)"), limits=POSITIVE),
    Distribution("skew_double_exponential", "continuous",
        _of(mu="real", sigma="positive", tau="unit"),
        mean="{mu} + {sigma} * (0.5 - {tau}) / ({tau} * (1 - {tau}))"),
    Distribution("skew_normal", "continuous", _of(xi="real", omega="positive", alpha="real"),
        mean="{xi} + {omega} * {alpha} * sqrt(2 / pi() / (1 + square({alpha})))"),
    Distribution("std_normal", "continuous", mean="0"),
    Distribution("student_t", "continuous", _of(nu="positive", mu="real", sigma="positive"),
        mean=_if("{nu} > 1", "{mu}"), centre=1, scale=2),
    Distribution("uniform", "continuous", _of(alpha="real", beta="real"),
        mean="0.5 * ({alpha} + {beta})", limits=("alpha", "beta")),
    # Stan's von_mises_rng moves mu into [0, 2π).
    Distribution("von_mises", "continuous", _of(mu="real", kappa="positive"),
        other_draw="({mu} + von_mises_rng(0, {kappa}))", is_periodic=True),
    Distribution("weibull", "continuous", _of(alpha="positive", sigma="positive"),
        mean="{sigma} * tgamma(1 + inv({alpha}))", limits=POSITIVE),
    Distribution("wiener", "continuous", other_draw=""),
    Distribution("wishart", "continuous", _of(nu="positive", Sigma="matrix"),
        mean="{nu} * {Sigma}", rank=2, constraint="cov_matrix"),
    Distribution("wishart_cholesky", "continuous", _of(nu="positive", L="matrix"), rank=2,
        constraint="cholesky_factor_cov"),
    Distribution("yule_simon", "count", _of(alpha="positive"),
        mean=_if("{alpha} > 1", "{alpha} / ({alpha} - 1)")),
)
# fmt: on
DISTRIBUTIONS = {row.name: row for row in _ROWS}


def distribution(name: str) -> Distribution:
    """Return a distribution's row, or for one of the user's, the little that its name suggests.

    A variant of one of Stan's discrete distributions, such as poisson_hurdle, has its support.
    """
    if name in DISTRIBUTIONS:
        return DISTRIBUTIONS[name]
    parents = [row for row in _ROWS if name.startswith(row.name) and row.is_discrete]
    support = max(parents, key=lambda row: len(row.name)).support if parents else "unknown"
    return Distribution(name, support, other_draw="", rank=1)


def distribution_name(function: str) -> str | None:
    """Return "normal" for `normal_lpdf` or `normal_rng`, and None if there is no such ending."""
    if function.endswith(CONDITIONAL_ENDINGS) or function.endswith("_rng"):
        return function.rpartition("_")[0]
    return None


def density_name(name: str) -> str:
    """Return the name of a built-in distribution's log density function."""
    is_discrete = name in DISTRIBUTIONS and DISTRIBUTIONS[name].is_discrete
    return f"{name}_lpmf" if is_discrete else f"{name}_lpdf"


def is_log_probability(function: str) -> bool:
    """Return whether a function's name ends as that of a log density or of a log tail does."""
    return function.endswith(DENSITY_ENDINGS) or function.endswith(TAIL_ENDINGS)


def normalised_name(function: str) -> str:
    """Return `normal_lpdf` for `normal_lupdf`, and likewise `_lpmf`. Leave other names alone."""
    is_unnormalised = function.endswith(UNNORMALISED_ENDINGS)
    return f"{function[:-5]}lp{function[-2:]}" if is_unnormalised else function
