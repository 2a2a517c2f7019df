"""How textbooks write Stan's distributions, and what their arguments are."""

from dataclasses import replace

from stanmagic.analysis.densities import DistributionCall
from stanmagic.lang.expressions import ONE, ZERO, call

# For each, the distribution that it is once this function is applied to its argument `eta`.
_LINKED = {
    "bernoulli_logit": ("bernoulli", "inv_logit"),
    "binomial_logit": ("binomial", "inv_logit"),
    "categorical_logit": ("categorical", "softmax"),
    "multinomial_logit": ("multinomial", "softmax"),
    "neg_binomial_2_log": ("neg_binomial_2", "exp"),
    "poisson_log": ("poisson", "exp"),
}
_TITLES = {
    "double_exponential": "Laplace",
    "lkj_corr": "LKJ",
    "lkj_corr_cholesky": "LKJCholesky",
    "lognormal": "LogNormal",
}
_ARGUMENTS = {
    "beta_proportion": "mean, precision",
    "binomial": "trials, probability",
    "cauchy": "location, scale",
    "discrete_range": "first value, last value",
    "double_exponential": "location, scale",
    "exponential": "rate",
    "frechet": "shape, scale",
    "gamma": "shape, rate",
    "gumbel": "location, scale",
    "inv_gamma": "shape, scale",
    "inv_wishart": "degrees of freedom, scale matrix",
    "logistic": "location, scale",
    "loglogistic": "scale, shape",
    "lognormal": "mean of the log, sd of the log",
    "multi_normal": "mean, covariance matrix",
    "multi_normal_cholesky": "mean, Cholesky factor of the covariance matrix",
    "multi_normal_prec": "mean, precision matrix",
    "multi_student_t": "degrees of freedom, location, scale matrix",
    "neg_binomial": "shape, rate",
    "neg_binomial_2": "mean, inverse overdispersion",
    "normal": "mean, sd",
    "ordered_logistic": "predictor, cutpoints",
    "ordered_probit": "predictor, cutpoints",
    "pareto": "minimum, shape",
    "skew_normal": "location, scale, shape",
    "student_t": "degrees of freedom, location, scale",
    "von_mises": "location, concentration",
    "weibull": "shape, scale",
    "wishart": "degrees of freedom, scale matrix",
}


def textbook_form(stated: DistributionCall) -> DistributionCall:
    """Return the same distribution, with std_normal's numbers and any link written out."""
    if stated.is_user_defined:
        return stated
    if stated.family == "std_normal":
        return replace(stated, family="normal", arguments=(ZERO, ONE))
    if stated.family not in _LINKED:
        return stated
    family, inverse = _LINKED[stated.family]
    pairs = zip(stated.traits.parameters, stated.arguments, strict=True)
    arguments = tuple(call(inverse, node) if own.name == "eta" else node for own, node in pairs)
    return replace(stated, family=family, arguments=arguments)


def title(family: str) -> str:
    return _TITLES.get(family) or family.title().replace("_", "")


def with_argument_names(family: str) -> str:
    """Return "Normal(mean, sd)", or "" if books do not differ over the arguments."""
    return f"{title(family)}({_ARGUMENTS[family]})" if family in _ARGUMENTS else ""
