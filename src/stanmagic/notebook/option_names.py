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
    "prior_only": ("sample_prior", "prior_predictive"),
}


def meant_option(typed: str, known: Collection[str]) -> str | None:
    """Return the name, among `known`, of the option that `typed` is or most likely means."""
    name = typed.lstrip("-–—").lower().replace("-", "_").replace(".", "_")
    if name in known:
        return name
    others = [ours for ours, theirs in _ELSEWHERE.items() if name in theirs and ours in known]
    others = others or get_close_matches(name, known, n=1, cutoff=0.75)
    begun = [ours for ours in known if len(name) > 2 and ours.startswith(name)]
    return others[0] if others else begun[0] if len(begun) == 1 else None
