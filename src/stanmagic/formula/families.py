"""The families that a formula can have: each one's support, links and own parameters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from stanmagic.errors import StanError, did_you_mean
from stanmagic.formula.prior_choices import PriorChoice

Support = Literal["real", "positive", "fraction", "binary", "successes", "count", "ordered"]


@dataclass(frozen=True)
class Parameter:
    """A parameter of a family other than its mean, such as sigma."""

    name: str
    bounds: str
    default: Callable[
        [float], PriorChoice
    ]  # Of the outcome's spread, on the linear predictor's scale.


@dataclass(frozen=True)
class LikelihoodLines:
    """The lines of Stan for one link."""

    lines: tuple[str, ...]  # With eta for the linear predictor.
    glm: str = ""  # The same but quicker. {alpha} is all of the linear predictor but X * b.


@dataclass(frozen=True)
class Family:
    name: str
    support: Support
    links: Mapping[str, LikelihoodLines]  # The default comes first.
    parameters: tuple[Parameter, ...] = ()
    chosen_link: str | None = None

    @property
    def link(self) -> str:
        return self.chosen_link or next(iter(self.links))

    @property
    def likelihood(self) -> LikelihoodLines:
        return self.links[self.link]

    @property
    def is_continuous(self) -> bool:
        return self.support in ("real", "positive", "fraction")

    @property
    def has_cutpoints(self) -> bool:
        """Whether it has cutpoints, which take the intercept's place."""
        return self.support == "ordered"


_SIGMA = Parameter(
    "sigma", "lower=0", lambda unit: PriorChoice("exponential", (float(f"{1 / unit:.3g}"),))
)
_NU = Parameter("nu", "lower=1", lambda _: PriorChoice("gamma", (2, 0.1)))
_PHI = Parameter("phi", "lower=0", lambda _: PriorChoice("exponential", (0.1,)))
_ZI = Parameter("zi", "lower=0, upper=1", lambda _: PriorChoice("beta", (1, 1)))
# These have no units, and may be anything from a fraction to many thousands.
_SHAPE = Parameter("shape", "lower=0", lambda _: PriorChoice("lognormal", (2, 3)))
_KAPPA = replace(_SHAPE, name="kappa")


def _tilde(distribution: str, glm: str = "") -> LikelihoodLines:
    return LikelihoodLines((f"y ~ {distribution};",), glm and f"y ~ {glm};")


def _yes_or_no(distribution: str, glm: str = "") -> dict[str, LikelihoodLines]:
    """Return the likelihood for each link of a yes-or-no outcome.

    `distribution` takes log odds, which stay exact where a probability would round to 1.
    """
    last = f"y ~ {distribution.format('log_odds')};"
    probit = (
        "vector[N] log_odds;  // of Phi(eta), without rounding it to 0 or 1",
        "for (n in 1:N) log_odds[n] = std_normal_lcdf(eta[n]) - std_normal_lcdf(-eta[n]);",
    )
    cloglog = (
        "// Of inv_cloglog(eta), without rounding it to 0 or 1.",
        "vector[N] log_odds = exp(eta) + log1m_exp(-exp(eta));",
    )
    return {
        "logit": _tilde(distribution.format("eta"), glm),
        "probit": LikelihoodLines((*probit, last)),
        "cloglog": LikelihoodLines((*cloglog, last)),
    }


def _zero_inflated(density: str) -> LikelihoodLines:
    return LikelihoodLines(
        (
            "for (n in 1:N) {",
            "  // With chance zi the count is a sure zero, and otherwise it is drawn as usual.",
            "  target += log_mix(zi, discrete_range_lpmf(y[n] | 0, 0),",
            f"                    {density});",
            "}",
        )
    )


FAMILIES = {
    family.name: family
    for family in [
        Family(
            "gaussian",
            "real",
            {"identity": _tilde("normal(eta, sigma)", "normal_id_glm(X, {alpha}, b, sigma)")},
            (_SIGMA,),
        ),
        Family(
            "student_t", "real", {"identity": _tilde("student_t(nu, eta, sigma)")}, (_SIGMA, _NU)
        ),
        Family("lognormal", "positive", {"log": _tilde("lognormal(eta, sigma)")}, (_SIGMA,)),
        Family("gamma", "positive", {"log": _tilde("gamma(shape, shape * exp(-eta))")}, (_SHAPE,)),
        Family(
            "beta",
            "fraction",
            {
                "logit": _tilde("beta(kappa * inv_logit(eta), kappa * inv_logit(-eta))"),
                "probit": _tilde("beta(kappa * Phi(eta), kappa * Phi(-eta))"),
            },
            (_KAPPA,),
        ),
        Family(
            "bernoulli",
            "binary",
            _yes_or_no("bernoulli_logit({})", "bernoulli_logit_glm(X, {alpha}, b)"),
        ),
        # Not binomial_logit_glm: with no predictors, Stan 2.39's ignores the data.
        Family("binomial", "successes", _yes_or_no("binomial_logit(trials, {})")),
        Family(
            "ordinal",
            "ordered",
            {
                "logit": _tilde(
                    "ordered_logistic(eta, cutpoints)", "ordered_logistic_glm(X, b, cutpoints)"
                ),
                "probit": _tilde("ordered_probit(eta, cutpoints)"),
            },
        ),
        Family(
            "poisson",
            "count",
            {"log": _tilde("poisson_log(eta)", "poisson_log_glm(X, {alpha}, b)")},
        ),
        Family(
            "negative_binomial",
            "count",
            {
                "log": _tilde(
                    "neg_binomial_2_log(eta, phi)", "neg_binomial_2_log_glm(X, {alpha}, b, phi)"
                )
            },
            (_PHI,),
        ),
        Family(
            "zero_inflated_poisson",
            "count",
            {"log": _zero_inflated("poisson_log_lpmf(y[n] | eta[n])")},
            (_ZI,),
        ),
        Family(
            "zero_inflated_negative_binomial",
            "count",
            {"log": _zero_inflated("neg_binomial_2_log_lpmf(y[n] | eta[n], phi)")},
            (_PHI, _ZI),
        ),
    ]
}
_ALSO_CALLED = {
    "normal": "gaussian",
    "logistic": "bernoulli",
    "negbinomial": "negative_binomial",
    "cumulative": "ordinal",
    "zip": "zero_inflated_poisson",
    "zinb": "zero_inflated_negative_binomial",
}


def family_named(name: str, link: str | None = None) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        hint = did_you_mean(_ALSO_CALLED.get(str(name).lower(), str(name)), FAMILIES)
        if name in ("logit", "probit", "cloglog"):
            hint = f" That is a link: write --family bernoulli --link {name}."
        raise StanError(f"The family is one of {', '.join(FAMILIES)}, and not {name}.{hint}")
    family = FAMILIES[name]
    if link is not None and (not isinstance(link, str) or link not in family.links):
        raise StanError(_wrong_link(family, str(link)))
    return replace(family, chosen_link=link)


def _wrong_link(family: Family, link: str) -> str:
    others = [name for name, other in FAMILIES.items() if link in other.links]
    hint = f" The families with that link are: {', '.join(others)}."
    hint = hint if others else did_you_mean(link, family.links)
    return f"The {family.name} family's link is {' or '.join(family.links)}, and not {link}.{hint}"
