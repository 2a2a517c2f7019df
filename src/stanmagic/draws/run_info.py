"""How a set of draws was made: all that the checks and their advice need to know."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from stanmagic.command import Command, MagicCall, PythonCall
from stanmagic.draws.experiment_results import Symmetry, WiderPriors
from stanmagic.engine import DensityShape, Warmup


@dataclass(frozen=True)
class Origin:
    """What the user asked for. The default is for draws that no line of theirs made."""

    command: Command | None = None  # None too if its source could not be read.
    options: Mapping[str, str] | None = None  # The run options that were chosen, as text.
    prior_only: bool = False
    rewritten: tuple[str, ...] = ()  # The variables that `mend` reparameterised for a funnel.
    mended: str = ""  # What `mend` did, as a sentence.
    held_as: str = ""  # How the user gets the fit, if the command does not return it: `run.wait()`.

    @property
    def fit_name(self) -> str:
        """What the user called the fit, or "" if that is not known."""
        return self.held_as or self.assigned_name

    @property
    def assigned_name(self) -> str:
        """The name to which the command assigns its result, or "" if there is none."""
        return next(iter(self.command.names), "") if self.command else ""

    def in_foreground(self) -> Self:
        """Return the origin of a background run's fit. Its advice gives a fit, and not a run."""
        if self.command is None:
            return self
        command = replace(self.command.with_options({"background": None}), targets=())
        run = self.assigned_name
        return replace(self, command=command, held_as=run and f"{run}.wait()")

    def renamed(self, name: str, **changes: Any) -> Self:
        """Return the origin of a fit called `name`, which differs from this one in some options."""
        command = self.command
        if isinstance(command, PythonCall):
            command = command.with_options(changes)
        if command:
            command = replace(command, targets=(name,) if name else ())
        options = {**(self.options or {}), **{key: str(value) for key, value in changes.items()}}
        return replace(self, command=command, options=options, held_as="")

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
    warmup: Warmup | None = None  # What it took and chose.
    # The chains, and the draws in each, that were asked for. None unless the run is unfinished.
    planned: tuple[int, int] | None = None
    cmdstan_version: str | None = None
    stanmagic_version: str | None = None
    origin: Origin = Origin()
