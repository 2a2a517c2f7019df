"""Makes each plot function a method of `fit.plot`."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec

from stanmagic import plots
from stanmagic.draws.samples import Patterns
from stanmagic.plots.plot import Plot

P = ParamSpec("P")


def _method(
    function: Callable[Concatenate[Any, P], Plot],
) -> Callable[Concatenate["FitPlots", P], Plot]:
    """Return a method that calls the plot function on the fit, leaving out what the fit omits."""
    takes_omit = "omit" in inspect.signature(function).parameters

    @functools.wraps(function)
    def method(self: "FitPlots", /, *args: P.args, **kwargs: P.kwargs) -> Plot:
        if takes_omit and not args and not kwargs.keys() & {"var_names", "parameters", "omit"}:
            kwargs["omit"] = self._omit
        return function(self._fit, *args, **kwargs)

    return method


@dataclass(frozen=True, repr=False)
class FitPlots:
    """The plots of one fit, such as `fit.plot.trace()`."""

    _fit: Any
    _omit: Patterns = ()

    trace = _method(plots.trace)
    rank = _method(plots.rank)
    autocorr = _method(plots.autocorr)
    density = _method(plots.density)
    intervals = _method(plots.intervals)
    corner = _method(plots.corner)
    parcoord = _method(plots.parcoord)
    energy = _method(plots.energy)
    convergence = _method(plots.convergence)
    ppc = _method(plots.ppc)
    ppc_bars = _method(plots.ppc_bars)
    ppc_calibration = _method(plots.ppc_calibration)
    ppc_density = _method(plots.ppc_density)
    ppc_ecdf = _method(plots.ppc_ecdf)
    ppc_regression = _method(plots.ppc_regression)
    ppc_rootogram = _method(plots.ppc_rootogram)
    ppc_stat = _method(plots.ppc_stat)
    ppc_survival = _method(plots.ppc_survival)
    residuals = _method(plots.residuals)
    loo_pit = _method(plots.loo_pit)
    pareto_k = _method(plots.pareto_k)

    def __repr__(self) -> str:
        return "Plots: " + ", ".join(f".{name}()" for name in dir(self) if name[0] != "_")
