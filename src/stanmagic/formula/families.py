"""The families that a formula can have: each one's support, links and own parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from stanmagic.data.formula_record import PriorChoice
from stanmagic.errors import StanError, did_you_mean
from stanmagic.formula import hurdles
from stanmagic.formula.prior_choices import PriorVariable

Support = Literal[
    "real",
    "positive",
    "positive or zero",
    "fraction",
    "binary",
    "successes",
    "count",
    "ordered",
    "unordered",
]


@dataclass(frozen=True)
class Parameter:
    """A parameter of a family other than its mean, such as sigma."""

    variable: PriorVariable
    inverse_link: str  # Stan that makes it from the linear predictor of its own formula.
    typical: float  # On the scale of that predictor.

    @property
    def name(self) -> str:
        return self.variable.name


@dataclass(frozen=True)
class OutcomeDensity:
    """The distribution of the outcome, under one link.

    In its Stan, {eta} is the linear predictor, {sigma} and the like are the family's parameters,
    and {times} multiplies by one of those.
    """

    name: str
    arguments: str
    vectors: tuple[tuple[str, str], ...] = ()  # Each is worked out first: its name, and the Stan.
    glm: str = ""  # A call of its quicker _glm form. {alpha} is all of eta but X * b.
    with_tails: "OutcomeDensity | None" = None  # The same, in a form that has an _lcdf.
    functions: str = ""  # That define it, if Stan does not.
    has_sure_zeros: bool = False


@dataclass(frozen=True)
class Family:
    name: str
    support: Support
    links: Mapping[str, OutcomeDensity]  # The default comes first.
    parameters: tuple[Parameter, ...] = ()
    can_be_cut: bool = False  # Whether it can be censored or truncated.
    chosen_link: str | None = None

    @property
    def link(self) -> str:
        return self.chosen_link or next(iter(self.links))

    @property
    def density(self) -> OutcomeDensity:
        return self.links[self.link]

    @property
    def is_continuous(self) -> bool:
        return self.support in ("real", "positive", "positive or zero", "fraction")

    @property
    def has_cutpoints(self) -> bool:
        """Whether it has cutpoints, which take the intercept's place."""
        return self.support == "ordered"

    @property
    def has_hurdle(self) -> bool:
        """Whether its linear predictor describes only the values above 0."""
        return _HU in self.parameters

    def parameter(self, name: str) -> Parameter | None:
        return next((parameter for parameter in self.parameters if parameter.name == name), None)


def _positive(name: str, typical: float, distribution: str, *numbers: float) -> Parameter:
    variable = PriorVariable(name, "positive", PriorChoice(distribution, numbers))
    return Parameter(variable, "exp({})", typical)


def _probability(name: str) -> Parameter:
    variable = PriorVariable(name, "probability", PriorChoice("beta", (1, 1)))
    return Parameter(variable, "inv_logit({})", 0)


SIGMA = _positive("sigma", 0, "exponential", 1)  # Both are then scaled to the data.
_NU = Parameter(
    PriorVariable("nu", "positive", PriorChoice("gamma", (2, 0.1)), lowest=1), "1 + exp({})", 2.5
)
_PHI = _positive("phi", 1.5, "exponential", 0.1)
# These have no units, and may be anything from a fraction to many thousands.
_SHAPE, _KAPPA, _PRECISION = (_positive(n, 2, "lognormal", 2, 3) for n in ("shape", "kappa", "phi"))
_WEIBULL_SHAPE = _positive("shape", 0.5, "lognormal", 0.5, 1.5)
_ZI, _HU = map(_probability, ("zi", "hu"))


def _yes_or_no(name: str, trials: str = "", glm: str = "") -> dict[str, OutcomeDensity]:
    """Return the density for each link of a yes-or-no outcome.

    It takes log odds, which stay exact where a probability would round to 1.
    """
    probit = (
        ";  // of Phi(eta), without rounding it to 0 or 1\n"
        "for (n in 1:N) log_odds[n] = std_normal_lcdf(eta[n]) - std_normal_lcdf(-eta[n]);"
    )
    cloglog = " = exp(eta) + log1m_exp(-exp(eta));  // of inv_cloglog(eta), without rounding"
    return {
        "logit": OutcomeDensity(name, trials + "{eta}", glm=glm),
        "probit": OutcomeDensity(name, trials + "{log_odds}", (("log_odds", probit),)),
        "cloglog": OutcomeDensity(name, trials + "{log_odds}", (("log_odds", cloglog),)),
    }


def _beta(name: str, trials: str, precision: str) -> dict[str, OutcomeDensity]:
    form = f"{trials}{{{precision}}} {{times}} F({{eta}}), {{{precision}}} {{times}} F(-{{eta}})"
    inverses = {"logit": "inv_logit", "probit": "Phi"}
    return {
        link: OutcomeDensity(name, form.replace("F", inverse)) for link, inverse in inverses.items()
    }


def _log(density: OutcomeDensity) -> dict[str, OutcomeDensity]:
    return {"log": density}


_POISSON = OutcomeDensity("poisson_log", "{eta}")
_NEGATIVE_BINOMIAL = OutcomeDensity("neg_binomial_2_log", "{eta}, {phi}")
_WEIBULL_SCALE = " = exp(eta - lgamma(1 + inv(shape)));  // so that the mean is exp(eta)"
FAMILIES = {
    family.name: family
    for family in [
        Family(
            "gaussian",
            "real",
            {
                "identity": OutcomeDensity(
                    "normal", "{eta}, {sigma}", glm="normal_id_glm(X, {alpha}, b, {sigma})"
                )
            },
            (SIGMA,),
            can_be_cut=True,
        ),
        Family(
            "student_t",
            "real",
            {"identity": OutcomeDensity("student_t", "{nu}, {eta}, {sigma}")},
            (SIGMA, _NU),
            can_be_cut=True,
        ),
        Family(
            "lognormal",
            "positive",
            _log(OutcomeDensity("lognormal", "{eta}, {sigma}")),
            (SIGMA,),
            can_be_cut=True,
        ),
        Family(
            "gamma",
            "positive",
            _log(OutcomeDensity("gamma", "{shape}, {shape} {times} exp(-{eta})")),
            (_SHAPE,),
            can_be_cut=True,
        ),
        Family(
            "weibull",
            "positive",
            _log(OutcomeDensity("weibull", "{shape}, {scale}", (("scale", _WEIBULL_SCALE),))),
            (_WEIBULL_SHAPE,),
            can_be_cut=True,
        ),
        Family("beta", "fraction", _beta("beta", "", "kappa"), (_KAPPA,), can_be_cut=True),
        Family(
            "bernoulli",
            "binary",
            _yes_or_no("bernoulli_logit", glm="bernoulli_logit_glm(X, {alpha}, b)"),
        ),
        # Not binomial_logit_glm: with no predictors, Stan 2.39's ignores the data.
        Family("binomial", "successes", _yes_or_no("binomial_logit", "{trials}, ")),
        Family(
            "beta_binomial", "successes", _beta("beta_binomial", "{trials}, ", "phi"), (_PRECISION,)
        ),
        Family(
            "ordinal",
            "ordered",
            {
                "logit": OutcomeDensity(
                    "ordered_logistic",
                    "{eta}, cutpoints",
                    glm="ordered_logistic_glm(X, b, cutpoints)",
                ),
                "probit": OutcomeDensity("ordered_probit", "{eta}, cutpoints"),
            },
        ),
        Family("categorical", "unordered", {"logit": OutcomeDensity("categorical_logit", "{eta}")}),
        Family(
            "poisson",
            "count",
            _log(
                replace(
                    _POISSON,
                    glm="poisson_log_glm(X, {alpha}, b)",
                    with_tails=OutcomeDensity("poisson", "exp({eta})"),
                )
            ),
            can_be_cut=True,
        ),
        Family(
            "negative_binomial",
            "count",
            _log(
                replace(
                    _NEGATIVE_BINOMIAL,
                    glm="neg_binomial_2_log_glm(X, {alpha}, b, {phi})",
                    with_tails=OutcomeDensity("neg_binomial_2", "exp({eta}), {phi}"),
                )
            ),
            (_PHI,),
            can_be_cut=True,
        ),
        Family(
            "zero_inflated_poisson", "count", _log(replace(_POISSON, has_sure_zeros=True)), (_ZI,)
        ),
        Family(
            "zero_inflated_negative_binomial",
            "count",
            _log(replace(_NEGATIVE_BINOMIAL, has_sure_zeros=True)),
            (_PHI, _ZI),
        ),
        Family(
            "hurdle_poisson",
            "count",
            _log(OutcomeDensity("hurdle_poisson", "{eta}, {hu}", functions=hurdles.POISSON)),
            (_HU,),
        ),
        Family(
            "hurdle_negative_binomial",
            "count",
            _log(
                OutcomeDensity(
                    "hurdle_neg_binomial", "{eta}, {phi}, {hu}", functions=hurdles.NEGATIVE_BINOMIAL
                )
            ),
            (_PHI, _HU),
        ),
        Family(
            "hurdle_lognormal",
            "positive or zero",
            _log(
                OutcomeDensity(
                    "hurdle_lognormal", "{eta}, {sigma}, {hu}", functions=hurdles.LOGNORMAL
                )
            ),
            (SIGMA, _HU),
        ),
    ]
}
_BRMS_NAMES = {
    "student": "student_t",
    "Beta": "beta",
    "cumulative": "ordinal",
    "negbinomial": "negative_binomial",
    "zero_inflated_negbinomial": "zero_inflated_negative_binomial",
    "hurdle_negbinomial": "hurdle_negative_binomial",
}
_ALSO_CALLED = {
    "normal": "gaussian",
    "logistic": "bernoulli",
    "multinomial": "categorical",
    "zip": "zero_inflated_poisson",
    "zinb": "zero_inflated_negative_binomial",
}


def family_named(name: str, link: str | None = None) -> Family:
    if not isinstance(name, str) or name not in FAMILIES | _BRMS_NAMES:
        hint = did_you_mean(_ALSO_CALLED.get(str(name).lower(), str(name)), FAMILIES)
        if name in ("logit", "probit", "cloglog"):
            hint = f" That is a link: write --family bernoulli --link {name}."
        raise StanError(f"The family is one of {', '.join(FAMILIES)}, and not {name}.{hint}")
    family = FAMILIES[_BRMS_NAMES.get(name, name)]
    if link is not None and (not isinstance(link, str) or link not in family.links):
        raise StanError(_wrong_link(family, str(link)))
    return replace(family, chosen_link=link)


def _wrong_link(family: Family, link: str) -> str:
    others = [name for name, other in FAMILIES.items() if link in other.links]
    hint = f" The families with that link are: {', '.join(others)}."
    hint = hint if others else did_you_mean(link, family.links)
    return f"The {family.name} family's link is {' or '.join(family.links)}, and not {link}.{hint}"
