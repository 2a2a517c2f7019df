"""The type of the arrays that draws and statistics are held in."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
