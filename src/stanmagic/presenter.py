"""Hands each result to the code that shows it.

That code is imported on first use, since it is slow to import and most results are never shown.
"""

import sys
from os import PathLike
from pathlib import Path
from typing import Any


class NotebookPresenter:
    """The implementation of `presentation.Presenter`."""

    def to_html(self, result: object) -> str:
        from stanmagic.reports.result_forms import html_of

        return html_of(result)

    def to_bundle(self, html: str) -> dict[str, Any]:
        from stanmagic.notebook.outputs import with_markdown

        return with_markdown({"text/html": html})

    def for_export(self, html: str) -> str:
        from stanmagic.reports.exportable_html import with_kept_tags

        return with_kept_tags(html)

    def to_plot(self, result: object, prob: float | None) -> Any:
        from stanmagic.reports.result_forms import plot_for

        return plot_for(result, prob)

    def save(self, result: object, path: str | PathLike[str]) -> Path:
        from stanmagic.reports.result_forms import save_file

        return save_file(result, path)

    def display(self, result: object) -> None:
        from stanmagic.notebook.display import show_result

        show_result(result)

    def follow(self, run: Any, command: Any) -> None:
        """Show a background run below the cell that started it, if there is a notebook."""
        if "ipykernel" in sys.modules:
            from stanmagic.notebook.following import follow

            follow(run, command)
