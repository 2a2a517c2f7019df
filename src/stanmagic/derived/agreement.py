"""Compares a program's own log-likelihood with the one that its model block implies."""

from collections.abc import Mapping

import numpy as np

from stanmagic.analysis.factors import Outcome
from stanmagic.arrays import Floats
from stanmagic.derived.verification import Agreement, AgreementKind, Coverage


def compare_log_likelihood(
    program_log_lik: Floats,
    derived: Mapping[str, Floats],
    coverage: Mapping[str, Coverage],
    jacobians: Mapping[str, Floats],
    outcomes: tuple[Outcome, ...],
    tolerance: float,
) -> Agreement:
    """Return the closest match of the program's log-likelihood to one outcome's, or to all of them.

    Every array of densities is (draw, ...).
    """
    program_log_lik, all_names = (
        program_log_lik.reshape(len(program_log_lik), -1),
        tuple(outcome.name for outcome in outcomes),
    )
    agreements = []
    for names in dict.fromkeys([all_names, *((name,) for name in all_names)]):
        masks = [coverage[name].has_density for name in names]
        implied = np.hstack(
            [
                derived[name][:, mask].reshape(len(program_log_lik), -1)
                for name, mask in zip(names, masks, strict=True)
            ]
        )
        jacobian = np.hstack(
            [jacobians[name][mask] for name, mask in zip(names, masks, strict=True)]
        )
        is_used = np.hstack([mask.ravel() for mask in masks])
        # A log-likelihood with a place for every row holds 0 or NaN for those that are not used.
        is_padded = (
            len(is_used) == program_log_lik.shape[1]
            and not np.nan_to_num(program_log_lik[:, ~is_used]).any()
        )
        kind, example = _classify(
            program_log_lik[:, is_used] if is_padded else program_log_lik,
            implied,
            jacobian,
            tolerance,
        )
        agreements.append(Agreement(kind, names, example))
    order = ["equal", "source", "shifted", "regrouped", "different"]
    return min(agreements, key=lambda candidate: order.index(candidate.kind))


def _classify(
    stated: Floats, implied: Floats, jacobian: Floats, tolerance: float
) -> tuple[AgreementKind, str]:
    """Return how the two log-likelihoods are related, and an example of any difference."""

    def is_close(first: Floats, second: Floats) -> bool:
        return bool(np.allclose(first, second, rtol=tolerance, atol=tolerance))

    if stated.shape == implied.shape:
        if is_close(stated, implied):
            return "equal", ""
        if is_close(stated, implied + jacobian):
            return "source", ""
        at = np.unravel_index(
            np.nan_to_num(abs(stated - implied), nan=np.inf).argmax(), stated.shape
        )
        example = f"in one draw, element {at[1] + 1} is {stated[at]:.4g} and not {implied[at]:.4g}"
        if is_close(stated, implied + (stated - implied)[0]):
            return "shifted", example
    else:
        counts = f"{stated.shape[1]:,} values for {implied.shape[1]:,} observations"
        example = f"it has {counts}, with another sum"
    totals = stated.sum(axis=1), implied.sum(axis=1)
    is_regrouped = is_close(*totals) or is_close(totals[0], totals[1] + jacobian.sum())
    return ("regrouped", "") if is_regrouped else ("different", example)
