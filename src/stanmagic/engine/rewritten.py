"""A build whose model block we rewrote. It is used only on data for which it passes a check."""

import hashlib
import pickle
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stanmagic.arrays import Floats
from stanmagic.engine import commands, stan_csv
from stanmagic.engine.compiled import Compiled, Data
from stanmagic.engine.executable import Executable
from stanmagic.engine.settings import Settings
from stanmagic.engine.stan_process import StanProcess
from stanmagic.engine.workspace import open_workspace
from stanmagic.lang.build_text import CHECK_BASE, CHECK_DIGITS, RewriteMode

# A short chain from a random start, which passes through densities of every size on its way in.
_ITERATIONS, _THIN = 30, 3
_CHAIN = (
    f"sample num_warmup={_ITERATIONS} num_samples=0 save_warmup=1 thin={_THIN} adapt init_buffer=0 "
    f"window=0 term_buffer={_ITERATIONS} algorithm=hmc engine=nuts max_depth=3"
)
_RADIUS = 0.1  # Further out, the program as written may overflow where the rewritten one does not.
_FEWEST_POINTS = 3
_passed: deque[bytes] = deque(maxlen=64)  # Digests of the latest builds and data that did.


@dataclass(frozen=True, eq=False, kw_only=True)
class RewrittenBuild(Compiled):
    """A build with a cheaper gradient, and the way to the build of the program as written."""

    as_written: Callable[[], Compiled]

    def for_data(self, data: Data, settings: Settings) -> Executable:
        """Return this build if it has the density of the model block as written, or else that one.

        So an error that the data cause is always reported by the user's own statement.
        """
        switch, hidden = self.text.rewrite_switch, self.text.hidden_data
        if hidden[switch] != RewriteMode.RUN:
            return self
        inputs = self.path, hidden, dict(data), settings.seed
        digest = hashlib.sha256(pickle.dumps(inputs)).digest()
        if digest in _passed:
            return self
        if self._passes_check(data, settings):
            _passed.append(digest)
            return self
        return self.as_written().with_hidden_data(hidden)

    def generate(self, *arguments: Any, **keywords: Any) -> Any:
        """Return what `Compiled.generate` does. It computes no density, so none is prepared."""
        return Compiled.generate(self._in_mode(RewriteMode.IDLE), *arguments, **keywords)

    def _in_mode(self, mode: RewriteMode) -> Compiled:
        return self.with_hidden_data({self.text.rewrite_switch: mode.value})

    def _passes_check(self, data: Data, settings: Settings) -> bool:
        """Return whether the two log densities differ by a constant along a short chain."""
        with open_workspace(self._in_mode(RewriteMode.CHECK), data, settings, True) as workspace:
            for inits in (_RADIUS, settings.inits):
                start = replace(settings, inits=inits, threads_per_chain=1)
                arguments = commands.precise(start, _CHAIN.split())
                chain = workspace.process(commands.PROBE_FILE, arguments)
                workspace.attempt([chain])
                if not chain.console.failed_to_start:
                    break
            if chain.exit_code:
                return False
            ours = stan_csv.read([chain.output])[stan_csv.LOG_DENSITY].ravel()
        return _differ_by_a_constant(ours, self._printed_densities(chain))

    def _printed_densities(self, chain: StanProcess) -> Floats:
        """Return the log density that the copy of the model block printed at each draw."""
        lines = (line.partition(" ") for line in chain.console.printed)
        numbers = [float(rest) for word, _, rest in lines if word == self.text.rewrite_switch]
        if len(numbers) % (1 + CHECK_DIGITS):  # The user's own printing left no room.
            return np.empty(0)
        table = np.reshape(numbers, (-1, 1 + CHECK_DIGITS))
        fractions = table[:, 1:] @ float(CHECK_BASE) ** -np.arange(1, 1 + CHECK_DIGITS)
        return np.asarray(np.ldexp(fractions, table[:, 0].astype(int)))


def _differ_by_a_constant(ours: Floats, written: Floats) -> bool:
    is_whole = len(written) == len(ours) and np.isfinite(written).all()
    if not is_whole or len(set(ours)) < _FEWEST_POINTS:
        return False
    sizes, gaps = abs(ours) + abs(written), ours - written
    return bool(np.all(abs(gaps - gaps[sizes.argmin()]) <= 1e-7 + 1e-10 * sizes))
