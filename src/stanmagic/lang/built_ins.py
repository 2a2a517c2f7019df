"""The table of Stan's built-in functions: what we need to know beyond their signatures.

To add a function, put its name in the row that describes it, or give it a row. One that is not
listed is taken to mix the rows of the data, so a gap costs a refusal and never a wrong prediction.
Tests hold the table to stanc's own list.
"""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True)
class BuiltIn:
    """What is known of a built-in function. Every default means "not known to"."""

    # The elements of its result. "as arguments" is integers just if the arguments are integers.
    elements: Literal["", "real", "int", "one int", "as arguments"] = ""
    result: str = ""  # Its type, where it takes a function and so is not in signatures.txt.
    is_variadic: bool = False  # stanc lists no signature, and lets no user's function share it.
    is_threaded: bool = False

    # How it takes integers.
    is_real_math: bool = False  # It has one argument, and treats an integer as the equal real.
    fills_with_reals: bool = False  # It treats an integer first argument as the equal real.
    is_wrong_for_integer_arrays: bool = False  # In Stan's math library: see promotions.py.
    wrong_for_integers_at: tuple[int, ...] = ()  # The positions where even one integer goes wrong.

    # What it does to an argument with an element for each row of the data. Those rows may run
    # "down" a matrix or "across" it. A function that reduces "one argument", such as max, is
    # elementwise when it has two.
    is_elementwise: bool = False
    keeps_rows: Literal["", "down", "across"] = ""
    reduces: Literal["", "always", "one argument", "down"] = ""
    uses_order: bool = False
    counts_rows: bool = False
    fills: bool = False  # It makes a container of the size that it is given.
    reshapes: bool = False
    flattens: bool = False  # It reshapes to one axis.
    solves_ode: bool = False

    reads_only_size: bool = False
    is_summary: bool = False  # Of data, such as a mean: it does not count as reading single values.
    is_positive: Literal["", "always", "if the first argument is"] = ""
    is_root_or_inverse: bool = False  # So if its result has to be positive, its argument has too.


_REAL_MATH = BuiltIn(
    "real", is_real_math=True, is_elementwise=True, is_wrong_for_integer_arrays=True
)
_ROWS = {
    """
    Phi Phi_approx acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp2 expm1 inv_Phi
    inv_cloglog inv_square lgamma log log10 log1m log1m_exp log1p log2 log_inv_logit logit sin
    sinh tan tanh tgamma
    """: _REAL_MATH,
    "exp inv_logit log1p_exp square": replace(_REAL_MATH, is_positive="always"),
    "inv inv_sqrt sqrt": replace(
        _REAL_MATH, is_positive="if the first argument is", is_root_or_inverse=True
    ),
    "add divide elt_divide elt_multiply minus subtract": BuiltIn(
        "as arguments", is_elementwise=True
    ),
    """
    atan2 digamma fabs fdim fma fmax fmin fmod hypot lbeta lchoose lmultiply log1m_inv_logit
    log_diff_exp trunc
    """: BuiltIn("real", is_elementwise=True),
    "to_int": BuiltIn("int", is_elementwise=True),
    "abs": BuiltIn("as arguments", is_elementwise=True, is_positive="always"),
    "pow": BuiltIn("real", is_elementwise=True, is_positive="if the first argument is"),
    "ceil floor round": BuiltIn("real", is_wrong_for_integer_arrays=True, is_elementwise=True),
    "num_elements rows size": BuiltIn(
        "one int", counts_rows=True, reads_only_size=True, is_summary=True
    ),
    "ones_array ones_vector zeros_array zeros_vector": BuiltIn("real", fills=True),
    "rep_array": BuiltIn("as arguments", fills=True),
    "rep_matrix rep_row_vector": BuiltIn("real", fills_with_reals=True, fills=True),
    "rep_vector": BuiltIn(
        "real", fills_with_reals=True, fills=True, is_positive="if the first argument is"
    ),
    "sd variance": BuiltIn(
        "real", is_wrong_for_integer_arrays=True, reduces="one argument", is_summary=True
    ),
    "col diag_post_multiply rows_dot_product rows_dot_self": BuiltIn("real", keeps_rows="down"),
    "diag_pre_multiply row": BuiltIn("real", keeps_rows="across"),
    "append_col": BuiltIn("real", keeps_rows="down", uses_order=True),
    "append_row": BuiltIn("real", keeps_rows="across", uses_order=True),
    "dims": BuiltIn("int", reads_only_size=True),
    "cols": BuiltIn("one int", reads_only_size=True, is_summary=True),
    "crossprod qr_thin_R": BuiltIn("real", reduces="down"),
    "distance dot_product squared_distance": BuiltIn("real", reduces="always"),
    "dot_self log_sum_exp norm1 norm2": BuiltIn("real", reduces="one argument"),
    "prod": BuiltIn("as arguments", reduces="one argument"),
    "max min sum": BuiltIn("as arguments", reduces="one argument", is_summary=True),
    "mean": BuiltIn("real", reduces="one argument", is_summary=True),
    "quantile": BuiltIn("real", reduces="always", is_summary=True),
    "columns_dot_product columns_dot_self": BuiltIn("real", reduces="down", keeps_rows="across"),
    "to_matrix": BuiltIn("real", reshapes=True),
    "to_array_1d": BuiltIn("as arguments", reshapes=True, flattens=True),
    "to_row_vector to_vector": BuiltIn(
        "real", reshapes=True, flattens=True, is_positive="if the first argument is"
    ),
    "algebra_solver algebra_solver_newton": BuiltIn("real", result="vector"),
    "integrate_1d": BuiltIn("real", result="real"),
    "map_rect": BuiltIn("real", result="vector", is_threaded=True),
    "dae dae_tol": BuiltIn("real", result="vector1", is_variadic=True),
    "solve_newton solve_newton_tol solve_powell solve_powell_tol": BuiltIn(
        "real", result="vector", is_variadic=True
    ),
    "reduce_sum reduce_sum_static": BuiltIn(
        "real", result="real", is_variadic=True, is_threaded=True
    ),
    """
    ode_adams ode_adams_tol ode_adjoint_tol_ctl ode_bdf ode_bdf_tol ode_ckrk ode_ckrk_tol
    ode_rk45 ode_rk45_tol
    """: BuiltIn("real", result="vector1", is_variadic=True, solves_ode=True),
    "integrate_ode integrate_ode_adams integrate_ode_bdf integrate_ode_rk45": BuiltIn(
        "real", result="real2", solves_ode=True
    ),
    "append_array cumulative_sum head reverse segment tail": BuiltIn(
        "as arguments", uses_order=True
    ),
    "block fft hmm_marginal sub_col": BuiltIn("real", uses_order=True),
    """
    bessel_first_kind bessel_second_kind binary_log_loss modified_bessel_second_kind
    """: BuiltIn("real", wrong_for_integers_at=(1,)),
    "step": BuiltIn("real", wrong_for_integers_at=(0,)),
    """
    add_diag arg beta binomial_coefficient_log chol2inv cholesky_decompose
    complex_schur_decompose complex_schur_decompose_t complex_schur_decompose_u conj
    csr_extract_w csr_matrix_times_vector csr_to_dense_matrix determinant diag_matrix diagonal e
    eigendecompose eigendecompose_sym eigenvalues eigenvalues_sym eigenvectors eigenvectors_sym
    fft2 gamma_p gamma_q generalized_inverse get_imag get_lp get_real gp_dot_prod_cov
    gp_exp_quad_cov gp_exponential_cov gp_matern32_cov gp_matern52_cov gp_periodic_cov
    hmm_hidden_state_prob hypergeometric_1F0 hypergeometric_2F1 hypergeometric_3F2
    hypergeometric_pFq identity_matrix inc_beta inv_erfc inv_fft inv_fft2 inv_inc_beta inverse
    inverse_spd lambert_w0 lambert_wm1 ldexp linspaced_array linspaced_row_vector
    linspaced_vector lmgamma log_determinant log_determinant_spd log_falling_factorial
    log_inv_logit_diff log_mix log_modified_bessel_first_kind log_rising_factorial log_softmax
    machine_precision matrix_exp matrix_exp_multiply matrix_power mdivide_left mdivide_left_spd
    mdivide_left_tri_low mdivide_right mdivide_right_spd mdivide_right_tri_low
    modified_bessel_first_kind multiply_log multiply_lower_tri_self_transpose negative_infinity
    norm not_a_number one_hot_array one_hot_row_vector one_hot_vector ones_row_vector owens_t pi
    polar positive_infinity proj qr qr_Q qr_R qr_thin qr_thin_Q quad_form quad_form_diag
    quad_form_sym scale_matrix_exp_multiply singular_values softmax sqrt2 std_normal_log_qf
    std_normal_qf sub_row svd svd_U svd_V symmetrize_from_lower_tri target tcrossprod
    to_array_2d to_complex trace trace_dot trace_gen_quad_form trace_quad_form transpose
    trigamma uniform_simplex wiener_lccdf_unnorm wiener_lcdf_unnorm zeros_row_vector
    """: BuiltIn("real"),
    """
    choose csr_extract_u csr_extract_v int_step is_inf is_nan linspaced_int_array logical_and
    logical_eq logical_gt logical_gte logical_lt logical_lte logical_negation logical_neq
    logical_or modulus one_hot_int_array ones_int_array rank sort_indices_asc sort_indices_desc
    zeros_int_array
    """: BuiltIn("int"),
    "falling_factorial multiply plus rising_factorial sort_asc sort_desc": BuiltIn("as arguments"),
    "gaussian_dlm_obs_lpdf": BuiltIn(uses_order=True),
    """
    laplace_latent_rng laplace_latent_tol_rng laplace_marginal laplace_marginal_tol
    """: BuiltIn(is_variadic=True),
    "loglogistic_rng": BuiltIn(wrong_for_integers_at=(0, 1)),
}
BUILT_INS = {name: row for names, row in _ROWS.items() for name in names.split()}
_NOT_LISTED = BuiltIn()

# Families of functions, by how their names begin.
# These pick out or fill elements, so their integer arguments are positions and sizes.
PICKING = ("segment", "head", "tail", "block", "sub_", "row", "col", "rep_", "zeros_", "ones_")
# These rearrange values without changing them.
REPACKING = ("to_", "append_", "rep_", "segment", "head", "tail", "row", "col", "transpose")
# The results of these grow in proportion to their arguments.
LINEAR = ("sum", "dot_product", "multiply", "elt_multiply", "fma", "rep_", "to_")


def built_in(name: str) -> BuiltIn:
    """Return what is known of a function, which is nothing if it is not in the table."""
    return BUILT_INS.get(name, _NOT_LISTED)
