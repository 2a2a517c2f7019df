"""Completes the docstring of each public plot function, since they have so much in common."""

import inspect
from collections.abc import Callable

from stanmagic.docstrings import COMMON_PARAMETERS, Function, with_parameters

_PARAMETERS = {
    "x": f"{COMMON_PARAMETERS['x']} Leave it out in `fit.plot`.",
    "var_name": "The outcome or replicate to check, if there are several.",
    "by": "A column, or its name, that splits the rows into a panel for each group.",
}
_RETURNS = """Returns
-------
Plot
    A notebook shows it. `.save("plot.png")` writes a file, and `.figure` is the Bokeh object."""


def plot_help(example: str, **parameters: str) -> Callable[[Function], Function]:
    """Return a decorator that adds Parameters, Returns and this example to a docstring."""

    def decorate(function: Function) -> Function:
        examples = f"Examples\n--------\n>>> {example}"
        function.__doc__ = f"{inspect.getdoc(function)}\n\n{_RETURNS}\n\n{examples}"
        return with_parameters(_PARAMETERS, **parameters)(function)

    return decorate
