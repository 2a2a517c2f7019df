"""Lets a result be displayed without its knowing how it looks.

Results are computed in the lower layers, and HTML and plots are made in the upper ones. So a result
only calls a `Presenter`. The package's `__init__` installs the real one, from `presenter.py`.
"""

from os import PathLike
from pathlib import Path
from typing import Any, Protocol


class Presenter(Protocol):
    def to_html(self, result: object) -> str: ...

    def to_bundle(self, html: str) -> dict[str, Any]: ...

    def for_export(self, html: str) -> str: ...

    def to_plot(self, result: object, prob: float | None) -> Any: ...

    def save(self, result: object, path: str | PathLike[str]) -> Path: ...

    def display(self, result: object) -> None: ...

    def follow(self, run: Any, command: Any) -> None: ...


_presenter: Presenter | None = None


def install(presenter: Presenter) -> None:
    global _presenter
    _presenter = presenter


def presenter() -> Presenter:
    assert _presenter is not None
    return _presenter


class HasHtml:
    """A result that a notebook shows as one piece of HTML."""

    def _repr_html_(self) -> str:
        return presenter().to_html(self)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return presenter().to_bundle(self._repr_html_())


class Displayed:
    """A result that a notebook shows as several outputs, which may include a live widget."""

    def _ipython_display_(self) -> None:
        presenter().display(self)
