"""Writes the Parameters section of a public function's docstring, which Shift+Tab shows."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
_WIDTH = 76  # So that a line fits in JupyterLab's tooltip.

# Parameters that mean the same in every public function that has them.
COMMON_PARAMETERS = {
    "x": "A stanmagic fit, a cmdstanpy fit or an ArviZ DataTree.",
    "var_names": 'The variables to include, such as ["mu", "theta"].',
    "parameters": 'Single elements to include, such as ["theta[1]", "alpha[north]"].',
    "omit": 'Variables or elements to leave out. * and ? are wildcards, as in "z_*".',
    "prob": "The probability that each interval holds. The usual one is 0.9.",
    "sources": "The data: dataframes, dicts or JSON files.",
    "workers": "How many processes run the fits on this computer.",
    "executor": "A Dask Client that runs the fits, in place of this computer's processes.",
    "quiet": "Show no progress.",
}


def with_parameters(*tables: Mapping[str, str], **own: str) -> Callable[[Function], Function]:
    """Return a decorator that describes each of a function's parameters, before its Returns.

    A description is taken from `own`, or else from `tables`, or else from COMMON_PARAMETERS.
    """
    descriptions = COMMON_PARAMETERS | {name: t[name] for t in tables for name in t} | own

    def decorate(function: Function) -> Function:
        entries = [
            f"{name}\n{textwrap.indent(textwrap.fill(descriptions[name], _WIDTH), '    ')}"
            for name in inspect.signature(function).parameters
            if name in descriptions  # tests/test_docstrings.py fails if one is missing.
        ]
        if not entries:
            return function
        section = "\n".join(["Parameters", "----------", *entries])
        summary, heading, rest = (inspect.getdoc(function) or "").partition("\n\nReturns\n")
        function.__doc__ = f"{summary}\n\n{section}{heading}{rest}"
        return function

    return decorate
