"""Times the equations and diagram of posteriordb's programs, and reads the equations back.

    python benchmarks/equations.py PATH_TO_A_CHECKOUT [PROGRAM ...]

The LaTeX is read by tests/equations/latex_reader.py, which works out its log density with SciPy at
three draws of a very short chain. That must differ from Stan's by a constant.
"""

import runpy
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from posteriordb import SHORT, smallest_data

import stanmagic

READER = runpy.run_path(str(Path(__file__).parent.parent / "tests/equations/latex_reader.py"))
TOLERANCE = 1e-6  # As a share of the gap's size, if that is over 1.
PATIENCE = 90  # Seconds, to build, sample and read one program.


def give_up(*_: object) -> None:
    raise READER["Unsupported"]("it takes too long")


def seconds(path: Path) -> float:
    model = stanmagic.Model.from_file(path)
    start = time.perf_counter()
    assert model.equations()._repr_html_() and model.diagram().svg
    return time.perf_counter() - start


def verdict(root: Path, path: Path) -> tuple[str, str]:
    model = stanmagic.Model.from_file(path)
    latex = model.equations().latex
    sys.setrecursionlimit(100_000)  # The reader follows a series back to its start.
    if (data := smallest_data(root, path.stem)) is None:
        return "no data", ""
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    try:
        READER["Reading"](latex, {}, model.program.scopes.symbols)  # Before the wait for a build.
        gaps = READER["density_gaps"](model.sample(data, quiet=True, **SHORT), latex)
    except READER["Unsupported"] as error:
        return "not read", str(error)
    except stanmagic.StanError as error:
        return "not sampled", str(error).splitlines()[0]
    except Exception as error:
        return "READER FAILED", repr(error)[:200]
    finally:
        signal.alarm(0)
    is_constant = np.ptp(gaps) < TOLERANCE * max(1, *np.abs(gaps))
    return "same density" if is_constant else "WRONG", f"{np.ptp(gaps):.1g}"


def main() -> None:
    root = Path(sys.argv[1]) / "posterior_database"
    paths = sorted((root / "models/stan").glob("*.stan"))
    paths = [path for path in paths if path.stem in sys.argv[2:] or len(sys.argv) == 2]
    first = seconds(paths[0])
    times = {path.stem: seconds(path) for path in paths}
    slowest = max(times, key=times.__getitem__)
    print(f"First, with imports: {first:.3f} s. Median: {np.median([*times.values()]):.3f} s.")
    print(f"Slowest: {times[slowest]:.3f} s, for {slowest}.", flush=True)
    counts: Counter[str] = Counter()
    with ProcessPoolExecutor(2) as pool:
        results = pool.map(partial(verdict, root), paths)
        for path, (word, detail) in zip(paths, results, strict=True):
            counts[word] += 1
            print(f"{path.stem:45} {word} {detail}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
