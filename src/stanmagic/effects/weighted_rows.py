"""Some of the fitted rows with their weights, and samples that stand for them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stanmagic.arrays import Floats
from stanmagic.stats.weighted import systematic_sample

Places = NDArray[np.intp]
_STRATUM_RATIO = 3  # Between the largest and the smallest influence in one stratum.
_STRATUM_STEP = 8  # Strata are sampled in multiples of this, which Stan can add up as blocks.


@dataclass(frozen=True, eq=False)
class WeightedRows:
    """Some of the fitted rows, and how many observations each stands for."""

    places: Places  # Among the fitted rows.
    weights: Floats
    influence: Floats | None = None  # How much each row's mean varies over the draws, if known.

    def __len__(self) -> int:
        return len(self.places)

    def sample(self, count: int) -> "WeightedRows":
        """Return about `count` rows that stand for these, or all if there are no more.

        Rows of like influence form a stratum, whose share of the sample is its share of the
        influence (Neyman allocation). So a few rows that sway the average are all taken.
        """
        if len(self) <= count:
            return self
        if self.influence is None:
            return self._evenly(np.arange(len(self)), count)
        typical = np.average(self.influence, weights=self.weights) or 1
        relative = np.maximum(self.influence / typical, 1)
        strata = np.floor(np.log(relative) / np.log(_STRATUM_RATIO))
        shares = self.weights * relative / (self.weights @ relative)
        parts = []
        for stratum in np.unique(strata):
            members = np.flatnonzero(strata == stratum)
            n_steps = int(np.ceil(count * shares[members].sum() / _STRATUM_STEP))
            parts.append(self._evenly(members, n_steps * _STRATUM_STEP))
        return WeightedRows(
            np.concatenate([part.places for part in parts]),
            np.concatenate([part.weights for part in parts]),
        )

    def _evenly(self, members: Places, count: int) -> "WeightedRows":
        """Return a sample of `members` with equal weights, chosen in proportion to their own."""
        places, weights = self.places[members], self.weights[members]
        if len(members) <= count:
            return WeightedRows(places, weights)
        chosen = systematic_sample(weights, count)
        return WeightedRows(places[chosen], np.full(count, weights.sum() / count))

    def in_blocks(self) -> list[tuple[Places, Floats]]:
        """Split the rows into blocks of one size and one weight each, and the rows left over.

        Each part is its places, as (block, row), and the weight of a row in each block.
        """
        order = np.argsort(self.weights, kind="stable")
        places, weights = self.places[order], self.weights[order]
        _, starts, counts = np.unique(weights, return_index=True, return_counts=True)
        sizes = np.union1d(counts, 2 ** np.arange(12)).tolist()
        size = min(sizes, key=lambda length: (counts // length + counts % length).sum())
        ranks = np.arange(len(places)) - np.repeat(starts, counts)
        is_in_block = ranks < np.repeat(counts - counts % size, counts)
        parts = [
            (places[is_in_block].reshape(-1, size), weights[is_in_block][::size]),
            (places[~is_in_block].reshape(-1, 1), weights[~is_in_block]),
        ]
        return [part for part in parts if part[0].size]
