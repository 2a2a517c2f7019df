"""Plots of a Fit, a cmdstanpy fit or any ArviZ DataTree."""

from stanmagic.plots.chains import autocorr, rank, trace
from stanmagic.plots.comparison_plots import loo_pit, pareto_k
from stanmagic.plots.joint import corner, parcoord
from stanmagic.plots.marginals import density, intervals
from stanmagic.plots.plot import Plot
from stanmagic.plots.predictive_checks import (
    ppc,
    ppc_bars,
    ppc_calibration,
    ppc_density,
    ppc_ecdf,
    ppc_regression,
    ppc_rootogram,
    ppc_stat,
    ppc_survival,
)
from stanmagic.plots.residual_plots import residuals
from stanmagic.plots.sampler import convergence, energy

__all__ = [
    "Plot",
    "autocorr",
    "convergence",
    "corner",
    "density",
    "energy",
    "intervals",
    "loo_pit",
    "parcoord",
    "pareto_k",
    "ppc",
    "ppc_bars",
    "ppc_calibration",
    "ppc_density",
    "ppc_ecdf",
    "ppc_regression",
    "ppc_rootogram",
    "ppc_stat",
    "ppc_survival",
    "rank",
    "residuals",
    "trace",
]
