"""A quick fit of one linear predictor, by penalised quasi-likelihood (Schall 1991).

It says roughly where the effects lie and how much the rows tell of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from stanmagic.arrays import Floats
from stanmagic.formula.sampler.working_model import WorkingModel
from stanmagic.formula.terms.effect_set import EffectSet

_ROUNDS, _MOST_STEPS = 8, 200
_RIDGE = 1e-6  # Of a column's length. It keeps terms that repeat one another apart.


@dataclass(frozen=True, eq=False)
class EvenSet:
    """An effect set, with its terms mixed so that their columns are alike and uncorrelated."""

    effects: EffectSet

    @cached_property
    def mixing(self) -> Floats:
        """The upper triangle that turns a member's effects into the mixed terms' effects."""
        columns = self.effects.columns
        if self.effects.groups is None:
            return np.ones((1, 1))
        lengths = np.linalg.norm(columns, axis=0)
        padded = np.vstack([columns, np.diag(_RIDGE * np.where(lengths > 0, lengths, 1))])
        return np.asarray(np.linalg.qr(padded / np.sqrt(max(len(columns), 1)), "r"))

    @cached_property
    def columns(self) -> Floats:
        if self.effects.groups is None:
            return self.effects.columns
        return np.asarray(self.effects.columns @ np.linalg.inv(self.mixing))

    @cached_property
    def design(self) -> sparse.csr_array:
        return design_of(self.effects, self.columns)


def design_of(effects: EffectSet, columns: Floats) -> sparse.csr_array:
    """Return the sparse matrix with a column for each effect, term by term."""
    if effects.groups is None:
        return sparse.csr_array(columns)
    rows, terms = columns.shape
    places = effects.groups[:, None] + effects.members * np.arange(terms)
    entries = columns.ravel(), places.ravel(), np.arange(0, columns.size + 1, terms)
    matrix = sparse.csr_array(entries, shape=(rows, terms * effects.members), copy=True)
    matrix.eliminate_zeros()
    return matrix


@dataclass(frozen=True, eq=False)
class CommonDesign:
    """The columns of the common effects, with a normal approximation to their prior."""

    columns: Floats  # As (row, coefficient).
    offset: Floats
    prior_precision: Floats
    prior_pull: Floats  # The precision times the prior's mean.


@dataclass(frozen=True, eq=False)
class PilotFit:
    """Where the quick fit ended. Its effects and variances are those of the mixed terms."""

    eta: Floats
    precisions: Floats  # Of each row.
    noise: float  # The sd that they are already divided by, or 1.
    coefficients: Floats
    effects: list[Floats]  # For each set, as (member, term).
    variances: list[Floats]  # For each set, by term.


def pilot_fit(model: WorkingModel, common: CommonDesign, sets: Sequence[EvenSet]) -> PilotFit:
    """Alternate between the effects' mode and their variances, for a fixed number of rounds."""
    design = sparse.hstack([sparse.csr_array(common.columns), *(s.design for s in sets)], "csr")
    first = common.columns.shape[1]
    members = np.array([s.effects.members for s in sets for _ in range(s.effects.terms)], int)
    term_of = np.repeat(np.arange(len(members)), members)
    rows = model.near(None)
    weights = rows.precisions + 1e-300
    spread = float(np.cov(rows.targets - common.offset, aweights=weights, ddof=0)) or 1.0
    noise = spread / 2 if model.has_unknown_noise else 1.0
    variances, x, eta = np.full(len(members), spread / 2), np.zeros(design.shape[1]), common.offset
    for number in range(_ROUNDS):
        if not number or not model.is_linear:
            rows = model.near(eta) if number else rows
            gram = (design.T @ design.multiply(rows.precisions[:, None])).tocsr()
        shrinkage = sparse.diags_array(1 / variances[term_of])
        prior = sparse.block_diag([sparse.csr_array(common.prior_precision), shrinkage], "csr")
        pull = design.T @ (rows.precisions * (rows.targets - eta)) / noise - prior @ x
        pull[:first] += common.prior_pull
        x = x + _solved(gram / noise + prior, pull)
        eta = common.offset + design @ x

        told = gram.diagonal()[first:] / noise
        freedom = np.bincount(term_of, told / (told + 1 / variances[term_of]))
        # One more member, of a size that the data could just detect, keeps a variance off 0.
        detectable = np.minimum(members / (np.bincount(term_of, told) + 1e-300), spread)
        variances = (np.bincount(term_of, x[first:] ** 2) + detectable) / (freedom + 1)
        if model.has_unknown_noise:
            count = rows.precisions.sum()
            left = max(count - first - freedom.sum(), count / 10)
            noise = max(rows.precisions @ (rows.targets - eta) ** 2 / left, 1e-14 * spread)
    term_ends = np.cumsum([s.effects.terms for s in sets])[:-1]
    by_set = np.split(x[first:], np.cumsum([s.design.shape[1] for s in sets])[:-1])
    return PilotFit(
        eta,
        rows.precisions / noise,
        float(np.sqrt(noise)),
        x[:first],
        [flat.reshape(s.effects.terms, -1).T for flat, s in zip(by_set, sets, strict=False)],
        np.split(variances, term_ends),
    )


def _solved(matrix: sparse.csr_array, right: Floats) -> Floats:
    """Solve by conjugate gradients, whose cost stays low for large crossed groupings."""
    scales = 1 / np.sqrt(matrix.diagonal() + 1e-300)
    scaled = matrix.multiply(scales).multiply(scales[:, None]).tocsr()
    return np.asarray(scales * linalg.cg(scaled, scales * right, rtol=1e-7, maxiter=_MOST_STEPS)[0])
