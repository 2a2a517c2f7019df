"""Asks a model for its log density around the points where the optimiser stopped."""

import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import stanio

from stanmagic.arrays import Floats
from stanmagic.engine import commands, stan_csv
from stanmagic.engine.data_file import write_points
from stanmagic.engine.run_result import Arrays, Unconstrained
from stanmagic.engine.settings import Settings
from stanmagic.engine.stan_process import StanProcess
from stanmagic.engine.workspace import Workspace
from stanmagic.lang import StanType

_MOST_REJECTED = 10


@dataclass(frozen=True, eq=False)
class SearchEnd:
    """The point where one run of the optimiser stopped."""

    process: StanProcess
    height: float  # The log density.
    parameters: Arrays

    @property
    def elements(self) -> Floats:
        """The values of all the parameters, as one vector."""
        return np.concatenate([np.empty(0), *(value.ravel() for value in self.parameters.values())])


@dataclass(frozen=True)
class Probe:
    """The means to ask questions of the density that the optimiser climbs under `settings`."""

    workspace: Workspace
    settings: Settings

    @property
    def parameter_types(self) -> dict[str, StanType]:
        program = self.workspace.executable.program
        return {declared.name: declared.type for declared in program.declared("parameters")}

    def attempt(self, arguments_by_output: Mapping[str, list[str]]) -> list[StanProcess]:
        """Run the processes side by side, and return them. Some may have failed."""
        batch = [
            self.workspace.process(output, arguments, number)
            for number, (output, arguments) in enumerate(arguments_by_output.items(), 1)
        ]
        self.workspace.attempt(batch, "Search")
        return batch

    def end_of(self, process: StanProcess) -> SearchEnd:
        """Read the result of a run of the optimiser."""
        columns, types = stan_csv.read([process.output], 1), self.parameter_types
        parameters = {n: array[0, 0] for n, array in columns.items() if _declared_name(n) in types}
        height = float(columns[stan_csv.LOG_DENSITY].item())
        return SearchEnd(process, -np.inf if np.isnan(height) else height, parameters)

    def curvature(self, end: SearchEnd) -> tuple[Floats, Floats] | None:
        """Return the gradient and the Hessian, or None if the density nearby is not finite."""
        path = self.workspace.folder / commands.CURVATURE_FILE
        path.unlink(missing_ok=True)
        arguments = commands.curvature(self.settings, end.process.output.name)
        self.attempt({commands.PROBE_FILE: arguments})
        try:
            answer = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return np.array(answer["gradient"], float), np.array(answer["Hessian"], float)

    def positions(self, ends: list[SearchEnd]) -> list[Unconstrained | None]:
        """Return each end's unconstrained point, or None where Stan cannot start, as on a bound."""
        folder, arguments_by_output = self.workspace.folder, {}
        answers = [folder / f"position-{at}.csv" for at in range(len(ends))]
        for at, end in enumerate(ends):
            start, output = folder / f"end-{at}.json", f"stay-{at}.csv"
            start.write_text(stanio.dump_stan_json(self._as_inits(end)))
            arguments_by_output[output] = commands.unconstrain(
                self.settings, start.name, output, answers[at].name
            )
        return [
            None if process.exit_code else stan_csv.read_unconstrained(answer)
            for process, answer in zip(self.attempt(arguments_by_output), answers, strict=True)
        ]

    def heights(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log density and its gradient at each row. It is -inf where Stan rejects."""
        table = np.full((len(points), 1 + points.shape[1]), -np.inf)
        done, output = 0, self.workspace.folder / commands.PROBE_FILE
        for _ in range(_MOST_REJECTED):  # Stan stops at the first point that it rejects.
            if done >= len(points):
                break
            output.unlink(missing_ok=True)
            write_points(self.workspace.folder / commands.POINTS_FILE, points[done:])
            self.attempt({output.name: commands.objective(self.settings)})
            for row in stan_csv.read_rows(output)[1] if output.exists() else []:
                table[done], done = row, done + 1
            done += 1
        return np.where(np.isnan(table[:, 0]), -np.inf, table[:, 0]), table[:, 1:]

    def _as_inits(self, end: SearchEnd) -> dict[str, object]:
        inits: dict[str, object] = {}
        for name in self.parameter_types:
            members = {n: value for n, value in end.parameters.items() if _declared_name(n) == name}
            if name in members:
                inits[name] = members[name]
            elif members:  # A tuple. Stan refuses one that is nested otherwise.
                inits[name] = {n.partition(".")[2]: value for n, value in members.items()}
        return inits


def _declared_name(variable: str) -> str:
    """Return the name of the tuple, if `variable` is a member of one."""
    return variable.partition(".")[0]
