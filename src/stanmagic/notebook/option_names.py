"""The option that a mistyped name, or another tool's name, most likely means."""

from collections.abc import Collection
from difflib import get_close_matches

# By each of ours, what pandas, R, rstan, brms, PyMC and CmdStan call it.
_ELSEWHERE = {
    "drop_missing": ("dropna", "drop_na", "na_rm", "na_omit", "omit_na", "skipna"),
    "iter_sampling": ("iter", "iters", "iterations", "draws", "samples", "num_samples", "n_iter"),
    "iter_warmup": ("warmup", "num_warmup", "tune", "burnin", "burn_in", "n_burnin"),
    "seed": ("random_seed", "random_state"),
    "adapt_delta": ("target_accept", "delta"),
    "max_treedepth": ("max_depth", "treedepth"),
    "chains": ("n_chains", "num_chains", "nchains"),
    "parallel_chains": ("cores",),
    "quiet": ("silent",),
}


def meant_option(typed: str, known: Collection[str], allows_typos: bool = True) -> str | None:
    """Return the name, among `known`, of the option that `typed` is or most likely means."""
    name = typed.lstrip("-–—").lower().replace("-", "_").replace(".", "_")
    meant = [ours for ours in known if name in (ours, ours.removesuffix("s"))]
    meant += [ours for ours, theirs in _ELSEWHERE.items() if name in theirs and ours in known]
    if allows_typos:
        # A looser match would take --keep-missing, or --noprior-only, for its opposite.
        alike = [ours for ours in known if abs(len(ours) - len(name)) <= 1]
        meant += get_close_matches(name, alike, n=1, cutoff=0.8)
        meant += [ours for ours in alike if sorted(ours) == sorted(name)]
    return next(iter(meant), None)
