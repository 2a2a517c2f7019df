"""Converts one of our SVG pictures to PDF, which is what an export through LaTeX can include.

Every picture that a notebook shows is converted, and Typst does that far sooner than Matplotlib can
paint the same plot.
"""

import re
from functools import cache

import typst

from stanmagic.colours import INK, PRINT_INK

_DOCUMENT = b"""
#set page(width: auto, height: auto, margin: 2pt, fill: none)
#set document(date: none)
#image(bytes(sys.inputs.svg), format: "svg")
"""
_FOR_PAPER = {
    # It comes with Typst, and has Greek and Cyrillic. Its letters are small for their size.
    "system-ui,sans-serif": "Libertinus Serif",
    'font-size="11"': 'font-size="13"',
    # A second weight of the font would make each picture in the saved notebook larger.
    'font-size="12" font-weight="600"': 'font-size="15"',
    f'fill="{INK}"': f'fill="{PRINT_INK}"',
}
_OTHER_SCRIPTS = re.compile("[\u0590-\u1cff\u2e80-\U0010ffff]")


def pdf_of(svg: str) -> bytes:
    fonts = _fonts(with_installed=_OTHER_SCRIPTS.search(svg) is not None)
    inputs = {"svg": re.sub("<[^>]*>", _for_paper, svg)}
    return typst.compile(_DOCUMENT, font_paths=fonts, sys_inputs=inputs, pdf_tags=False)


def _for_paper(tag: re.Match[str]) -> str:
    text = tag[0]
    for on_screen, on_paper in _FOR_PAPER.items():
        text = text.replace(on_screen, on_paper)
    return text


@cache
def _fonts(with_installed: bool) -> typst.Fonts:
    """Return Typst's own fonts. Finding those that are installed is slow, and seldom needed."""
    return typst.Fonts(include_system_fonts=with_installed)
