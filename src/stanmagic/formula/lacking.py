"""The terms of brms and R that formulas here do not have, each with what to write instead."""

from itertools import pairwise

from stanmagic.errors import StanError
from stanmagic.formula.lexer import FormulaTokens

PASTE_IT = "Fit the formula without it, and paste fit.model.code into a %%stan cell."
_SURFACE = "a smooth of several columns", "For one smooth of each, write s(x) + s(z)."
_SERIES = (
    "errors that follow from earlier ones",
    f"{PASTE_IT} Then add rho * (y[n - 1] - eta[n - 1]) to the mean of each later row n.",
)
_SPATIAL = (
    "effects that are alike in neighbouring places",
    f"{PASTE_IT} Then add a vector phi of those effects, with "
    "target += -0.5 * dot_self(phi[left] - phi[right]) for the pairs of neighbours.",
)
_CORRELATED = (
    "correlated errors",
    f"{PASTE_IT} Then give each group's outcomes one multi_normal_cholesky distribution.",
)
_MEMBERSHIP = (
    "rows that belong to several groups",
    f"{PASTE_IT} Then add 0.5 * (r[first_id] + r[second_id]) to the linear predictor.",
)
_OWN_FAMILY = "extra data for a family of your own", f"{PASTE_IT} Then declare those data there."
# By function: what it is for, and how to get that.
_OF_BRMS = {
    "gp": (
        "a Gaussian process",
        f"For a smooth curve, s(x) is much like it. For the process itself: {PASTE_IT} Then add "
        "cholesky_decompose(add_diag(gp_exp_quad_cov(x, alpha, rho), 1e-9)) * z to the linear "
        "predictor, with z ~ std_normal().",
    ),
    "mi": (
        "missing values",
        f"To leave those rows out, use --drop-missing. To impute the outcome, use --impute. To "
        f"impute a predictor: {PASTE_IT} Then declare that column as a vector of its own, give it "
        "a distribution, and fit with --impute.",
    ),
    "me": (
        "a predictor that is measured with error",
        f"{PASTE_IT} Then declare a parameter x_true for each row, give it a prior, use it as the "
        "predictor, and add x ~ normal(x_true, x_error).",
    ),
    "cs": (
        "an effect that differs between the categories of an ordinal outcome",
        "The categorical family has such effects, and ignores the order.",
    ),
    "mvbind": (
        "several outcomes at once",
        "Fit each outcome with a formula of its own. To correlate them, write "
        "y ~ multi_normal_cholesky(mu, L) in a %%stan cell.",
    ),
    "gr": (
        "a grouping with options",
        f"For plain groups, write the column alone. Otherwise: {PASTE_IT} Then change the "
        "distribution of the groups' effects.",
    ),
    "rate": ("an exposure", "Write offset(log(exposure)) after the ~."),
    "subset": ("fitting some of the rows", "Filter the dataframe instead."),
    "thres": (
        "an ordinal outcome's number of thresholds",
        "Make the outcome an ordered pd.Categorical that lists all its categories.",
    ),
    **dict.fromkeys(("t2", "te", "ti"), _SURFACE),
    **dict.fromkeys(("ar", "ma", "arma"), _SERIES),
    **dict.fromkeys(("car", "sar"), _SPATIAL),
    **dict.fromkeys(("cosy", "unstr", "fcor"), _CORRELATED),
    **dict.fromkeys(("mm", "mmc"), _MEMBERSHIP),
    **dict.fromkeys(("vint", "vreal"), _OWN_FAMILY),
}
_OF_R = {
    "lag": 'Make the earlier value a column: df["before"] = df["x"].shift().',
    "Surv": "For survival times write time | cens(1 - event) ~ ..., with the weibull family.",
}


def not_here(typed: str, purpose: str, advice: str) -> StanError:
    """Return the error for something that brms has and formulas here do not."""
    return StanError(
        f"{typed} is how brms writes {purpose}, which stanmagic's formulas do not have. {advice}"
    )


def refuse_lacking_terms(tokens: FormulaTokens) -> None:
    """Raise if the formula calls one of them."""
    for word, following in pairwise(tokens):
        if word.kind != "name" or not following.is_sign("("):
            continue
        if word.text in _OF_BRMS:
            raise not_here(f"{word}()", *_OF_BRMS[word.text])
        if word.text in _OF_R:
            raise StanError(f"{word}() is not a function that formulas have. {_OF_R[word.text]}")
