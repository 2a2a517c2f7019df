"""Peak memory of a formula with 100,000 rows, 10 columns and two crossed groupings (Linux).

    python benchmarks/large_formula.py [ROWS]

It is the most that the Python process and its Stan processes held together, sampled every 20 ms.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import psutil
from formulas import simulated

import stanmagic


def in_use() -> int:
    me = psutil.Process()
    total = me.memory_info().rss
    for child in me.children(recursive=True):
        with suppress(psutil.Error):  # It may have ended.
            if child.exe() != me.exe():  # Between fork and exec, it would count our pages again.
                total += child.memory_info().rss
    return total


@contextmanager
def measured(label: str) -> Iterator[None]:
    peaks, done, started = [in_use()], threading.Event(), time.perf_counter()

    def watch() -> None:
        while not done.wait(0.02):
            peaks.append(in_use())

    threading.Thread(target=watch, daemon=True).start()
    yield
    done.set()
    print(
        f"{label}: {max(peaks) / 1e9:.2f} GB, in {time.perf_counter() - started:.0f} s", flush=True
    )


def main(rows: int = 100_000) -> None:
    frame = simulated(rows, 10)
    formula = f"y ~ {' + '.join(frame.columns.drop('y'))} + (1 | student) + (1 | teacher)"
    rng = np.random.default_rng(2)
    for name, count in {"student": 1000, "teacher": 100}.items():
        frame[name] = rng.integers(count, size=rows)
        frame["y"] += rng.normal(0, 0.5, count)[frame[name]]
    # The builds are not counted.
    stanmagic.glm(formula, frame[:500], preset="quick", quiet=True).model.build()
    with measured("The fit"):
        fit = stanmagic.glm(formula, frame, seed=1, quiet=True)
    with measured("Its report"):
        fit.report().content()
    with measured("LOO"):
        fit.loo()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
