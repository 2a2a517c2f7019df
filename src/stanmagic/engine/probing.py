"""Asks a model for its log density around the points where the optimiser stopped."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import stanio
from numpy.typing import NDArray

from stanmagic.engine import commands, draws
from stanmagic.engine.chain import Chain
from stanmagic.engine.console import Console
from stanmagic.engine.settings import Settings
from stanmagic.lang import BuildText, Program

Floats = NDArray[np.float64]
Perform = Callable[[Mapping[Chain, list[str]]], None]
_MOST_REJECTED = 10


@dataclass(frozen=True, eq=False)
class End:
    """Where one run of the optimiser stopped."""

    run: Chain
    height: float  # The log density.
    values: dict[str, Floats]  # Of the parameters.

    @property
    def flat(self) -> Floats:
        return np.concatenate([np.empty(0), *(value.ravel() for value in self.values.values())])


@dataclass(frozen=True, eq=False)
class Position:
    """A point on the unconstrained scale that Stan searches."""

    names: list[str]  # CmdStan's, such as `b.1`.
    coordinates: Floats


@dataclass(frozen=True)
class Probe:
    folder: Path
    text: BuildText
    program: Program
    settings: Settings
    perform: Perform  # Runs the processes, and raises nothing if they fail.

    def run(self, arguments: Mapping[str, list[str]]) -> list[Chain]:
        """Run side by side. `arguments` are by the file that each run writes."""
        runs = {
            Chain(number, self.folder / name, Console(self.text)): words
            for number, (name, words) in enumerate(arguments.items(), 1)
        }
        self.perform(runs)
        return list(runs)

    def end_of(self, run: Chain) -> End:
        """Read the result of a run of the optimiser."""
        names = {declared.name for declared in self.program.declared("parameters")}
        arrays = draws.read([run.output], 1)
        values = {name: x[0, 0] for name, x in arrays.items() if name.partition(".")[0] in names}
        height = float(arrays["lp__"].item())
        return End(run, -np.inf if np.isnan(height) else height, values)

    def curvature(self, end: End) -> tuple[Floats, Floats] | None:
        """Return the gradient and the Hessian, or None if the density nearby is not finite."""
        path = self.folder / commands.CURVATURE_FILE
        path.unlink(missing_ok=True)
        arguments = commands.curvature_arguments(self.settings, end.run.output.name)
        self.run({commands.PROBE_FILE: arguments})
        try:
            local = json.loads(path.read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return np.array(local["gradient"], float), np.array(local["Hessian"], float)

    def positions(self, ends: list[End]) -> list[Position | None]:
        """Return each end's position, or None where Stan cannot start, as exactly on a bound."""
        arguments = {}
        for at, end in enumerate(ends):
            start = self.folder / f"end-{at}.json"
            start.write_text(stanio.dump_stan_json(self._as_inits(end)))
            arguments[f"stay-{at}.csv"] = commands.staying_arguments(
                self.settings, start.name, f"stay-{at}.csv", f"position-{at}.csv"
            )
        return [
            None if run.exit_code else self._position(self.folder / f"position-{at}.csv")
            for at, run in enumerate(self.run(arguments))
        ]

    def heights(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the log density and its gradient at each row. It is -inf where Stan rejects."""
        table = np.full((len(points), 1 + points.shape[1]), -np.inf)
        done, output = 0, self.folder / commands.PROBE_FILE
        for _ in range(_MOST_REJECTED):  # Stan stops at the first point that it rejects.
            if done >= len(points):
                break
            output.unlink(missing_ok=True)
            (self.folder / "points.json").write_text(
                json.dumps({"params_r": points[done:].tolist()})
            )
            self.run({output.name: commands.height_arguments(self.settings, "points.json")})
            rows = _rows(output)[1] if output.exists() else []
            for row in rows:
                table[done], done = row, done + 1
            done += 1
        return np.where(np.isnan(table[:, 0]), -np.inf, table[:, 0]), table[:, 1:]

    def _as_inits(self, end: End) -> dict[str, object]:
        inits: dict[str, object] = {}
        for declared in self.program.declared("parameters"):
            members = {n: x for n, x in end.values.items() if n.partition(".")[0] == declared.name}
            if declared.name in members:
                inits[declared.name] = members[declared.name]
            elif members:  # A tuple. Stan refuses one that is nested otherwise.
                inits[declared.name] = {n.partition(".")[2]: x for n, x in members.items()}
        return inits

    @staticmethod
    def _position(path: Path) -> Position:
        header, (row,) = _rows(path)
        # After the sampler's own columns come the positions, then as many momenta and gradients.
        own = sum(name.endswith("__") for name in header)
        kept = slice(own, own + (len(header) - own) // 3)
        return Position(header[kept], row[kept])


def _rows(path: Path) -> tuple[list[str], list[Floats]]:
    lines = [line for line in path.read_text().splitlines() if line and not line.startswith("#")]
    header = lines[0].split(",") if lines else []
    return header, [np.array(line.split(","), float) for line in lines[1:]]
