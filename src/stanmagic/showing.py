"""The only way up the layers: a result asks those above it how it looks.

They are imported when it asks, since most results are never shown.
"""

from os import PathLike
from pathlib import Path
from typing import Any


class HasHtml:
    def _repr_html_(self) -> str:
        from stanmagic.reports.forms import html_of

        return html_of(self)


class Displayed:
    """In a notebook it is several outputs, which may include a live widget."""

    def _ipython_display_(self) -> None:
        from stanmagic.notebook.display import show_result

        show_result(self)


def plot_of(result: object, prob: float | None) -> Any:
    from stanmagic.reports.forms import plot_for

    return plot_for(result, prob)


def save_shown(result: object, path: str | PathLike[str]) -> Path:
    from stanmagic.reports.forms import save_file

    return save_file(result, path)
