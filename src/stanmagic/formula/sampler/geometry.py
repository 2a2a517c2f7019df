"""Chooses the coordinates in which the sampler moves each set of effects.

Given their sds, effects have a posterior that is close to normal. The sampler moves standard
normal numbers, which the program turns into that posterior. So one form suits groups with many
rows and groups with few. This module works out the fixed numbers of that change:

- A set is moved after the sets that it is nested in, and makes up for what they add.
- Its information leaves room for the sets nested in it, and for the common effects.
- Its members are rotated, so that what the common effects can stand in for, such as the groups'
  average, is a coordinate of its own. The prior is the same under any rotation.

Whatever these numbers are, the posterior is the same.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from stanmagic.arrays import Floats
from stanmagic.formula.sampler.pilot_fit import EvenSet, PilotFit
from stanmagic.formula.terms.effect_set import EffectSet

MOST_TERMS = 10  # With more, the change costs more than it gains, and the set is non-centred.
_FULLY_ROTATED = 40  # Members. A larger set has only some directions turned.
_MOST_DIRECTIONS = 12
_CONFOUNDED = 0.5  # The share of a common column that a set's effects can stand in for.


@dataclass(frozen=True, eq=False)
class Rotation:
    """The orthogonal matrix I + left right', whose columns are directions among the members."""

    left: Floats
    right: Floats

    def to_directions(self, by_member: Floats) -> Floats:
        along = np.tensordot(self.left.T, by_member, 1)
        return np.asarray(by_member + np.tensordot(self.right, along, 1))


@dataclass(frozen=True, eq=False)
class SetGeometry:
    """The normal approximation to one set's likelihood, by direction and for its own terms."""

    information: Floats  # As (direction, term, term).
    pull: Floats  # As (direction, term): the gradient where it and its parents have no effects.
    rotation: Rotation
    sd: Floats  # Roughly, by term.
    parents: Sequence[int] = ()  # The sets that it is nested in.
    is_innermost: bool = True

    @classmethod
    def non_centred(cls, effects: EffectSet, sd: Floats) -> "SetGeometry":
        members, terms, nothing = effects.members, effects.terms, np.empty((effects.members, 0))
        rotation = Rotation(nothing, nothing)
        return cls(np.zeros((members, terms, terms)), np.zeros((members, terms)), rotation, sd)


def parent_of_each(child: EffectSet, parent: EffectSet) -> np.ndarray | None:
    """Return the parent's member that each of the child's lies in, or None if it is not nested."""
    if child.groups is None or parent.groups is None:
        return None
    places = np.zeros(child.members, np.intp)
    places[child.groups] = parent.groups
    return places if np.array_equal(places[child.groups], parent.groups) else None


def shared_terms(child: EffectSet, parent: EffectSet) -> list[tuple[int, int]]:
    """Return the pairs of a child's term and a parent's that have the same column."""
    return [
        (own, other)
        for own in range(child.terms)
        for other in range(parent.terms)
        if np.array_equal(child.columns[:, own], parent.columns[:, other])
    ]


def geometries(
    sets: Sequence[EvenSet], pilot: PilotFit, free: Floats, prior_precision: Floats
) -> list[SetGeometry]:
    """Return each set's geometry. The sets go from fewest members to most.

    `free` are the columns of the common effects that move with them, which have that precision.
    """
    plain = [even.effects for even in sets]
    parents = [
        [at for at in range(number) if parent_of_each(child, plain[at]) is not None]
        for number, child in enumerate(plain)
    ]
    result = []
    for number, even in enumerate(sets):
        unmixing = np.linalg.inv(even.mixing)
        sd = np.sqrt(unmixing**2 @ pilot.variances[number])
        if even.effects.terms > MOST_TERMS:
            result.append(SetGeometry.non_centred(even.effects, sd))
            continue
        children: list[int] = []
        for at in (at for at, own in enumerate(parents) if number in own):
            # Two children that cross each other would make the sums below dense.
            children += [at] if set(children) <= set(parents[at]) else []
        inner = [(sets[at], pilot.variances[at]) for at in children]
        information, rotation = _information(even, inner, pilot.precisions, free, prior_precision)
        total = pilot.effects[number].copy()
        for at in parents[number]:
            theirs = pilot.effects[at] @ np.linalg.inv(sets[at].mixing).T
            inherited, places = np.zeros_like(total), parent_of_each(plain[number], plain[at])
            for own, other in shared_terms(plain[number], plain[at]):
                inherited[:, own] += theirs[places, other]
            total += inherited @ even.mixing.T
        pull = rotation.to_directions(pilot.effects[number] / pilot.variances[number])
        pull += np.einsum("jmn,jn->jm", information, rotation.to_directions(total))
        information = even.mixing.T @ information @ even.mixing
        result.append(
            SetGeometry(
                information, pull @ even.mixing, rotation, sd, parents[number], not children
            )
        )
    return result


def _information(
    even: EvenSet,
    children: Sequence[tuple[EvenSet, Floats]],
    precisions: Floats,
    free: Floats,
    prior_precision: Floats,
) -> tuple[Floats, Rotation]:
    """Return the rows' information on each direction, and the rotation that gives those."""
    members, terms = even.effects.members, even.effects.terms
    width = even.columns.shape[1]
    weighted = _weighted(np.c_[even.columns, free], children, precisions)
    # The information is that of the members apart, less `lost` times its transpose.
    of_common = free.T @ weighted[:, width:] + prior_precision
    shared = even.design.T @ weighted[:, width:]
    lost = (shared @ inverse_root(of_common)).reshape(terms, members, -1).swapaxes(0, 1)
    apart = even.design.T @ weighted[:, :width]
    if even.effects.groups is None:
        values, vectors = np.linalg.eigh(apart - lost[:, 0] @ lost[:, 0].T)
        return values.clip(0)[:, None, None], Rotation(vectors - np.eye(members), np.eye(members))
    apart = apart.reshape(terms, members, terms).swapaxes(0, 1)
    rotation = _rotation(np.einsum("jmm->jm", apart), lost)
    left, right, lost = rotation.left, rotation.right, rotation.to_directions(lost)
    spread = np.einsum("ja,jmn,jb->abmn", left, apart, left, optimize=True)
    information = apart * (1 + 2 * np.sum(left * right, axis=1))[:, None, None]
    information += np.einsum("ja,abmn,jb->jmn", right, spread, right, optimize=True)
    values, vectors = np.linalg.eigh(information - lost @ lost.swapaxes(1, 2))
    return (vectors * values.clip(0)[:, None]) @ vectors.swapaxes(1, 2), rotation


def inverse_root(precision: Floats) -> Floats:
    """Return R such that R R' is the inverse, leaving out any direction that has no precision."""
    scales = 1 / np.sqrt(np.diagonal(precision).clip(1e-300))
    values, vectors = np.linalg.eigh(precision * scales * scales[:, None])
    is_known = values > 1e-13
    return np.asarray(scales[:, None] * vectors[:, is_known] / np.sqrt(values[is_known]))


def _weighted(
    columns: Floats, children: Sequence[tuple[EvenSet, Floats]], precisions: Floats
) -> Floats:
    """Return the columns times the rows' precision matrix, with the children's effects as noise."""
    weighted = precisions[:, None] * columns
    if not children:
        return weighted
    design = sparse.hstack([child.design for child, _ in children], "csr")
    variances = np.concatenate([np.repeat(v, child.effects.members) for child, v in children])
    gram = design.T @ design.multiply(precisions[:, None]) + sparse.diags_array(1 / variances)
    taken_up = design @ linalg.splu(gram.tocsc()).solve(design.T @ weighted)
    return np.asarray(weighted - precisions[:, None] * taken_up)


def _rotation(apart: Floats, lost: Floats) -> Rotation:
    """Return a rotation under which the information is close to diagonal.

    `apart` is each member's own, as (member, term), and `lost` is as (member, term, common effect).
    """
    members, terms = apart.shape

    def among(directions: Floats) -> Floats:
        """Return the directions mixed so that the first term's information is diagonal."""
        total = np.zeros((directions.shape[1],) * 2)
        for term in range(terms):  # The later ones only break ties.
            projected = directions.T @ lost[:, term]
            total += 1e-3**term * (directions.T * apart[:, term] @ directions)
            total -= 1e-3**term * (projected @ projected.T)
        return np.asarray(directions @ np.linalg.eigh(total)[1])

    if members <= _FULLY_ROTATED:
        return Rotation(among(np.eye(members)) - np.eye(members), np.eye(members))
    candidates = [np.ones((members, 1))]
    for term in range(terms):
        stand_ins = lost[:, term] / np.where(apart[:, [term]] > 0, apart[:, [term]], np.inf)
        shares, mixtures = np.linalg.eigh(lost[:, term].T @ stand_ins)
        candidates.append(stand_ins @ mixtures[:, shares > _CONFOUNDED][:, ::-1])
    stacked = np.hstack(candidates)
    vectors, lengths, _ = np.linalg.svd(stacked / np.linalg.norm(stacked, axis=0), False)
    directions = among(vectors[:, lengths > 1e-6][:, :_MOST_DIRECTIONS])
    # Each direction trades places with one member, so that had better be a typical one.
    typical = np.argsort(np.abs(apart[:, 0] - apart[:, 0].mean()), kind="stable")
    left = right = np.empty((members, 0))
    for direction, member in zip(directions.T, typical, strict=False):
        mirror = Rotation(left, right).to_directions(direction)  # A Householder reflection.
        mirror[member] += np.copysign(1, mirror[member])
        mirror *= np.sqrt(2) / np.linalg.norm(mirror)
        left, right = np.c_[left, -mirror - left @ (right.T @ mirror)], np.c_[right, mirror]
    return Rotation(left, right)
