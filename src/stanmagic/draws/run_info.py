"""How a set of draws was made: all that the checks and their advice need to know."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stanmagic.command import Command, MagicCall, PythonCall
from stanmagic.draws.experiment_results import Symmetry, WiderPriors
from stanmagic.engine import DensityShape


@dataclass(frozen=True)
class Origin:
    """What the user asked for. The default is for draws that no line of theirs made."""

    command: Command | None = None  # None too if its source could not be read.
    options: Mapping[str, str] | None = None  # The run options that were chosen, as text.
    prior_only: bool = False
    rewritten: tuple[str, ...] = ()  # The variables that `mend` reparameterised for a funnel.
    mended: str = ""  # What `mend` did, as a sentence.

    @property
    def fit_name(self) -> str:
        """What the user called the fit, or "" if that is not known."""
        return next(iter(self.command.names), "") if self.command else ""

    def command_with(self, changes: Mapping[str, Any]) -> Command | None:
        """Return the fitting command with these options changed. None takes an option away.

        Return None for draws that no line of the user's made.
        """
        if self.options is None:
            return None
        if isinstance(self.command, MagicCall):  # Its words leave out the run options.
            return self.command.with_options({**self.options, **changes})
        return (self.command or PythonCall.from_source("model.sample(...)")).with_options(changes)


@dataclass(frozen=True)
class RunInfo:
    """The settings and outcome of a run. What another sampler did not record is None."""

    method: str = "nuts"
    iter_warmup: int | None = None
    iter_sampling: int | None = None
    thin: int | None = None
    adapt_delta: float | None = None
    max_treedepth: int | None = None
    metric: str | None = None
    output_error: str | None = None  # Stan's first complaint about a generated quantity.
    converged: bool | None = None  # Only for a method with no chains.
    density_shape: DensityShape | None = None  # Around the point where the optimiser stopped.
    pareto_k: float | None = None  # Only for an approximation.
    symmetry: Symmetry | None = None  # One that Stan's density confirmed.
    wider_priors: WiderPriors | None = None  # None if no prior was tried wider.
    origin: Origin = Origin()
