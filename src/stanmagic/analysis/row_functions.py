"""What Stan's functions do with an argument that has an element for each row.

One that is not listed is taken to mix the rows.
"""

from stanmagic.analysis.distributions import distribution
from stanmagic.lang import library

_ELEMENTWISE = library.REAL_MATH | {
    *(
        "abs",
        "add",
        "atan2",
        "ceil",
        "digamma",
        "divide",
    ),
    *(
        "elt_divide",
        "elt_multiply",
        "fabs",
        "fdim",
        "floor",
        "fma",
        "fmax",
        "fmin",
        "fmod",
        "hypot",
    ),
    *("lbeta", "lchoose", "lmultiply", "log1m_inv_logit", "log_diff_exp", "minus", "pow", "round"),
    *("subtract", "to_int", "trunc"),
}
# Of a single argument. With two, max and log_sum_exp go element by element.
_REDUCING = {"log_sum_exp", "max", "min", "norm1", "norm2", "prod", "sd", "variance", "dot_self"}
_REDUCING |= {"mean", "sum"}
_ALWAYS_REDUCING = {
    "quantile",
    "dot_product",
    "distance",
    "squared_distance",
}
# What these do depends on whether the rows run down a matrix or across it.
_KEEP_DOWN = {"append_col", "col", "diag_post_multiply", "rows_dot_product", "rows_dot_self"}
_KEEP_ACROSS = {"append_row", "row", "diag_pre_multiply", "columns_dot_product", "columns_dot_self"}
_REDUCE_DOWN = {"columns_dot_product", "columns_dot_self", "crossprod", "qr_thin_R"}
RESHAPING = {"to_array_1d", "to_row_vector", "to_vector", "to_matrix"}
COUNTING = {"size", "rows", "num_elements"}
FILLING = {"rep_vector", "rep_row_vector", "rep_array", "rep_matrix"}
FILLING |= {f"{fill}_{form}" for fill in ("zeros", "ones") for form in ("vector", "array")}
BY_PLACE = {
    "head",
    "tail",
    "segment",
    "block",
    "sub_col",
    "cumulative_sum",
    "reverse",
    "append_row",
}
BY_PLACE |= {"append_array", "hmm_marginal", "gaussian_dlm_obs_lpdf", "fft", "append_col"}


def reduces(function: str, arguments: int, is_across: bool) -> bool:
    if function in _REDUCE_DOWN:
        return not is_across
    return function in _ALWAYS_REDUCING or (function in _REDUCING and arguments == 1)


def keeps_rows(function: str, arguments: int, is_across: bool) -> bool:
    if function in (_KEEP_ACROSS if is_across else _KEEP_DOWN):
        return True
    if function.endswith("_rng"):
        name = function.removesuffix("_rng")
        found = distribution(name)
        # A categorical's argument is one row's chances, and multi_normal takes an array of rows.
        is_by_row = found.is_univariate and found.support != "category"
        return is_by_row or name.startswith(("multi_normal", "multi_student_t"))
    return function in _ELEMENTWISE or (function in _REDUCING and arguments == 2)


def solves_ode(function: str) -> bool:
    return function.startswith(("ode_", "integrate_ode"))


def takes_plain_numbers(function: str, arguments: int) -> bool:
    """Whether the number of rows, given to it, is a number like any other and not a size."""
    is_density = library.distribution_of(function) in library.DISTRIBUTIONS
    return is_density or function in _ELEMENTWISE or (function in _REDUCING and arguments == 2)
