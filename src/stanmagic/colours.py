"""Colours that read on a white page and on a dark one.

The first four chains take colours from Okabe and Ito's palette for colour-blind readers. Orange is
kept for trouble.
"""

INK = "#7d7d7d"  # Text and axes. A live plot swaps it for the page's own text colour.
PRINT_INK = "#1a1a1a"  # For a file, which will lie on white.
GREY = "#8c96a0"
BLUE = "#1f7fc4"
ORANGE = "#f07800"
_SERIES = (BLUE, "#009e73", "#cc79a7", "#56b4e9", "#8a6fdf", "#a8a232", GREY, "#a5715a")


def series(index: int) -> str:
    """Return the colour of the chain, fit or subgroup with this index."""
    return _SERIES[index % len(_SERIES)]
