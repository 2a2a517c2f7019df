"""Runs the experiments that a new fit's draws call for. Most fits call for none."""

from dataclasses import replace

from stanmagic.diagnostics.mode_mass import find_stuck_chains
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.symmetries import find_symmetry
from stanmagic.fitting.wider_priors import try_wider_priors
from stanmagic.runtime import progress


def with_experiments(fit: FitRecord) -> FitRecord:
    """Return the fit with any symmetry of its density, and the result of trying wider priors."""
    with progress.silenced():
        symmetry = find_symmetry(fit)
    # Draws from a place with no mass, or from no mode at all, say nothing about the priors.
    missed_mode = fit.settings.method in ("optimize", "laplace") and not fit.log.converged
    can_judge_priors = not (fit.samples.is_prior or missed_mode or find_stuck_chains(fit.samples))
    wider_priors = try_wider_priors(fit) if can_judge_priors else None
    return replace(fit, run=replace(fit.run, symmetry=symmetry, wider_priors=wider_priors))
