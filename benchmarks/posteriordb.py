"""How many of posteriordb's programs get LOO and a predictive check with nothing added.

    python benchmarks/posteriordb.py PATH_TO_A_CHECKOUT [PROGRAM ...]

Each program gets its smallest data and a very short chain: the derived terms are checked against
Stan's density at those draws, which need not be from the posterior. A longer chain, if it ends in
time, is for counting the alarms of the prior check: `held` where a far wider prior moves the
posterior, and `warn` where it only lies far out in its prior.
"""

import json
import sys
import zipfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import stanmagic
from stanmagic.analysis import graph_of
from stanmagic.analysis.factors import factors_of
from stanmagic.analysis.series import reads_itself
from stanmagic.derived.density_check import require_understood
from stanmagic.runtime import processes
from stanmagic.runtime.cancellation import Cancelled, CancelToken
from stanmagic.transforms.replay_outputs import Quantity

SHORT = {"chains": 1, "iter_warmup": 40, "iter_sampling": 100, "max_treedepth": 3, "seed": 1}
LONGER = {"chains": 1, "iter_warmup": 300, "iter_sampling": 200, "seed": 1}
PATIENCE = 10  # Seconds, for the fit and any trial of wider priors, which may need a build.


def smallest_data(root: Path, program: str) -> dict | None:
    posteriors = [json.loads(path.read_text()) for path in (root / "posteriors").glob("*.json")]
    names = [each["data_name"] for each in posteriors if each["model_name"] == program]
    paths = [path for name in names if (path := root / f"data/data/{name}.json.zip").exists()]
    if not paths:
        return None
    with zipfile.ZipFile(min(paths, key=lambda path: path.stat().st_size)) as archive:
        return json.loads(archive.read(archive.namelist()[0]))


def replicates_match_density(fit: stanmagic.Fit) -> bool:
    """Replicates of one draw, scored by that draw, must be likelier than under any other's.

    The check against Stan's density covers log_lik. This ties the replicates to it.
    """
    derived = fit.samples.derived
    outcomes = derived.factors.outcomes
    if any(
        reads_itself(derived.factors, each) or each.steps or each.source != each.name
        for each in outcomes
    ):
        return True
    own, scores = derived.replayer.at([0, -1]), []
    for seed in range(5):
        drawn = own.run(Quantity.REPLICATE, seed).outcomes
        values = dict(own.values)
        for each in outcomes:
            old, new = np.asarray(values[each.name]), drawn[each.name][0, 0]
            values[each.name] = np.where(np.isnan(new), old, new).astype(old.dtype)
        scored = type(own)(own.model, values, own.settings, own.parameters)
        try:
            totals = scored.run(Quantity.LOG_LIK).outcomes.values()
        except stanmagic.StanError:  # The replicate breaks a bound that the data declare.
            return True
        scores.append(sum(np.nansum(each.reshape(2, -1), axis=1) for each in totals))
    gaps = np.array([first - other for first, other in scores])
    return bool(gaps.mean() > -4 * gaps.std() - 1e-6)


def verdict(root: Path, path: Path) -> tuple[str, str]:
    model = stanmagic.Model.from_file(path)
    try:
        require_understood(factors_of(graph_of(model.program)))
    except stanmagic.StanError as error:
        return "refused", str(error)
    if (data := smallest_data(root, path.stem)) is None:
        return "no data", ""
    try:
        fit = model.sample(data, quiet=True, **SHORT)
    except stanmagic.StanError as error:
        return "not sampled", str(error)
    try:
        result = fit.loo()
    except stanmagic.StanError as error:
        return "refused", str(error)
    try:
        fit.plot.ppc()
    except stanmagic.StanError as error:
        return "LOO alone", str(error)
    if not replicates_match_density(fit):
        return "WRONG", "Its replicates do not suit its density."
    return "derived", result.disagreement


def prior_alarm(root: Path, path: Path) -> tuple[str, str]:
    model, data = stanmagic.Model.from_file(path), smallest_data(root, path.stem)
    model.build()
    try:
        with CancelToken(timeout=PATIENCE).applied():
            fit = model.sample(data or {}, quiet=True, **LONGER)
    except (Cancelled, stanmagic.StanError):
        return "not sampled", ""
    check, trial = fit.checks["prior"], fit.run.wider_priors
    if trial and trial.failure and not check.is_trouble:
        return "not tried wider", check.message
    status = "held" if trial and trial.held and check.is_trouble else check.status
    return status, check.message if check.is_trouble else ""


def both(root: Path, path: Path) -> tuple[str, ...]:
    return *verdict(root, path), *prior_alarm(root, path)


def main(checkout: str, *programs: str) -> None:
    root = Path(checkout) / "posterior_database"
    every = sorted((root / "models/stan").glob("*.stan"))
    paths = [path for path in every if not programs or path.stem in programs]
    derived, priors = Counter[str](), Counter[str]()
    with ProcessPoolExecutor(processes.cores()) as pool:
        for path, row in zip(paths, pool.map(partial(both, root), paths), strict=True):
            kind, why, status, alarm = row
            derived[kind] += 1
            priors[status] += 1
            print(
                f"{path.stem}: {kind}. {why.partition(chr(10))[0]} Prior: {status}. {alarm}",
                flush=True,
            )
    for title, tally in {"Derived quantities": derived, "The prior check": priors}.items():
        print(f"{title}, of {len(paths)}: {', '.join(f'{n} {kind}' for kind, n in tally.items())}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
