"""Puts to the model the questions that a new fit's draws raise, and stores the answers."""

from stanmagic.diagnostics import experiment_results
from stanmagic.diagnostics.mode_mass import weigh_chains
from stanmagic.engine.run import Executable
from stanmagic.fit_record import FitRecord
from stanmagic.fitting.symmetries import find_symmetry
from stanmagic.fitting.wider_priors import try_wider_priors
from stanmagic.runtime import progress


def run_experiments(fit: FitRecord, executable: Executable) -> dict[str, str]:
    """Return the attributes to add to `sample_stats`. Most fits raise no question."""
    answers = {}
    with progress.silenced():
        if symmetry := find_symmetry(fit):
            answers[experiment_results.SYMMETRY] = experiment_results.to_json(symmetry)
    # Draws from a place with no mass, or from no mode at all, say nothing about the priors.
    is_lost = fit.settings.method in ("optimize", "laplace") and not fit.log.converged
    is_fit_to_judge = not (fit.samples.is_prior or is_lost or weigh_chains(fit.samples))
    if is_fit_to_judge and (trial := try_wider_priors(fit, executable)):
        answers[experiment_results.WIDER_PRIORS] = experiment_results.to_json(trial)
    return answers
