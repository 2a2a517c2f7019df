"""The DataFrame that public functions return, whose HTML survives a notebook's export."""

import functools
from collections.abc import Callable
from typing import ParamSpec

import pandas as pd

from stanmagic.presentation import presenter

P = ParamSpec("P")


class ResultTable(pd.DataFrame):
    """A DataFrame. JupyterLab's export prints the tags of a plain one as text, and shows this."""

    @property
    def _constructor(self) -> type["ResultTable"]:
        return ResultTable  # So that a rounded or filtered table is shown in the same way.

    def _repr_html_(self) -> str | None:
        # The export drops rowspan, so each row repeats its labels.
        with pd.option_context("display.multi_sparse", False):
            html = super()._repr_html_()  # type: ignore[misc]
        return html and presenter().for_export(html)


def returns_table(function: Callable[P, pd.DataFrame]) -> Callable[P, pd.DataFrame]:
    """Make a function's DataFrame a `ResultTable`."""

    @functools.wraps(function)
    def wrapped(*args: P.args, **kwargs: P.kwargs) -> pd.DataFrame:
        frame = function(*args, **kwargs)
        table = ResultTable(frame)
        table.attrs = frame.attrs
        return table

    return wrapped
