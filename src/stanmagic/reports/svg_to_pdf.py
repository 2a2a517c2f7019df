"""Converts one of our SVG pictures to PDF, which is what an export through LaTeX can include.

Every picture that a notebook shows is converted, and Typst does that far sooner than Matplotlib can
paint the same plot.
"""

import re
from functools import cache

import typst

_DOCUMENT = b"""
#set page(width: auto, height: auto, margin: 2pt, fill: none)
#set document(date: none)
#image(bytes(sys.inputs.svg), format: "svg")
"""
# It comes with Typst, has Greek and Cyrillic, and adds less to each picture than DejaVu does.
_FONT = "Libertinus Serif"
_OTHER_SCRIPTS = re.compile("[\u0590-\u1cff\u2e80-\U0010ffff]")


def pdf_of(svg: str) -> bytes:
    fonts = _fonts(with_installed=_OTHER_SCRIPTS.search(svg) is not None)
    inputs = {"svg": svg.replace("system-ui,sans-serif", _FONT, 1)}
    return typst.compile(_DOCUMENT, font_paths=fonts, sys_inputs=inputs, pdf_tags=False)


@cache
def _fonts(with_installed: bool) -> typst.Fonts:
    """Return Typst's own fonts. Finding those that are installed is slow, and seldom needed."""
    return typst.Fonts(include_system_fonts=with_installed)
