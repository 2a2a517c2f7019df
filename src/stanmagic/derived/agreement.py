"""Sets a program's own log-likelihood beside the one that its model block implies."""

from collections.abc import Mapping

import numpy as np

from stanmagic.analysis.factors import Outcome
from stanmagic.arrays import Floats
from stanmagic.derived.verification import Agreement, AgreementKind, Coverage


def agreement(
    own: Floats,
    derived: Mapping[str, Floats],
    coverage: Mapping[str, Coverage],
    jacobians: Mapping[str, Floats],
    outcomes: tuple[Outcome, ...],
    tolerance: float,
) -> Agreement:
    """Every array of densities is (draw, ...). `own` may be of one outcome, or of all."""
    own, every = own.reshape(len(own), -1), tuple(each.name for each in outcomes)
    found = []
    for names in dict.fromkeys([every, *((name,) for name in every)]):
        masks = [coverage[name].has_density for name in names]
        ours = np.hstack(
            [
                derived[name][:, mask].reshape(len(own), -1)
                for name, mask in zip(names, masks, strict=True)
            ]
        )
        jacobian = np.hstack(
            [jacobians[name][mask] for name, mask in zip(names, masks, strict=True)]
        )
        is_used = np.hstack([mask.ravel() for mask in masks])
        # One that has a place for every row holds zero, or nothing, for those that are not used.
        is_padded = len(is_used) == own.shape[1] and not np.nan_to_num(own[:, ~is_used]).any()
        kind, example = _kind(own[:, is_used] if is_padded else own, ours, jacobian, tolerance)
        found.append(Agreement(kind, names, example))
    order = ["equal", "source", "shifted", "regrouped", "different"]
    return min(found, key=lambda each: order.index(each.kind))


def _kind(
    own: Floats, ours: Floats, jacobian: Floats, tolerance: float
) -> tuple[AgreementKind, str]:
    def is_close(one: Floats, other: Floats) -> bool:
        return bool(np.allclose(one, other, rtol=tolerance, atol=tolerance))

    if own.shape == ours.shape:
        if is_close(own, ours):
            return "equal", ""
        if is_close(own, ours + jacobian):
            return "source", ""
        at = np.unravel_index(np.nan_to_num(abs(own - ours), nan=np.inf).argmax(), own.shape)
        example = f"in one draw, element {at[1] + 1} is {own[at]:.4g} and not {ours[at]:.4g}"
        if is_close(own, ours + (own - ours)[0]):
            return "shifted", example
    else:
        example = (
            f"it has {own.shape[1]:,} values for {ours.shape[1]:,} observations, with another sum"
        )
    totals = own.sum(axis=1), ours.sum(axis=1)
    is_regrouped = is_close(*totals) or is_close(totals[0], totals[1] + jacobian.sum())
    return ("regrouped", "") if is_regrouped else ("different", example)
