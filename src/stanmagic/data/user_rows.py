"""Where the rows of the user's table lie in Stan's arrays, if that is not in the table's order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class UserRows:
    """A long table that fills a grid, or one whose rows were sorted by group."""

    sizes: tuple[str, ...]  # The size of each axis, as it is written.
    shape: tuple[int, ...]
    index: "pd.Index[Any]"  # The table's own, in its order.
    places: NDArray[np.intp]  # Each row's place in a flat copy of the array.

    def rows_by_place(self) -> NDArray[np.intp]:
        """Return the row at each place of a flat copy of the array, or -1 where it has none."""
        rows = np.full(int(np.prod(self.shape)), -1)
        rows[self.places] = np.arange(len(self.places))
        return rows
