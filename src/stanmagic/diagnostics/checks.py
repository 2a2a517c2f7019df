"""Runs every check on a fit's draws, and gathers the verdicts."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from stanmagic.diagnostics import approximation, thresholds
from stanmagic.diagnostics.constants import UnmovingElements, find_unmoving
from stanmagic.diagnostics.cures import next_step
from stanmagic.diagnostics.findings import find_causes
from stanmagic.diagnostics.prior_check import check_priors
from stanmagic.diagnostics.rerun import with_more_draws, with_rerun_advice
from stanmagic.diagnostics.verdicts import SAMPLER_CHECKS, Check, Checks, Status, brief_list
from stanmagic.docstrings import with_parameters
from stanmagic.draws.foreign import as_samples
from stanmagic.draws.samples import MARKOV_METHODS, Patterns, Samples
from stanmagic.draws.variable_role import role_of
from stanmagic.engine import METHODS, SIMULATE
from stanmagic.stats import convergence

_MOST_NAMED = 5  # Elements that a message names.


@with_parameters(
    ess_per_chain="Warn if an element has fewer effective draws than this for each chain.",
    rhat="Warn if an element's R-hat is over this.",
    ebfmi="Warn if a chain's E-BFMI is under this.",
)
def check(
    x: Any,
    omit: Patterns = (),
    ess_per_chain: float = thresholds.ESS_PER_CHAIN,
    rhat: float = thresholds.RHAT,
    ebfmi: float = thresholds.EBFMI,
) -> Checks:
    """Check whether the draws of any sampler can be trusted.

    Returns
    -------
    Checks
        The result of each check by name, the likely causes of any trouble, and the next step.

    Examples
    --------
    >>> checks = stanmagic.check(fit, omit="z_*")
    >>> checks.ok, checks["rhat"].message
    """
    samples = as_samples(x)
    selection = samples.select(samples.posterior_names, omit=omit)
    unmoving = find_unmoving(samples, selection)
    if samples.method in MARKOV_METHODS:
        table = samples.summary(selection)
        results = [
            _divergences(samples),
            _rhat(samples, table, unmoving, rhat),
            _ess(samples, table[~unmoving.constant], ess_per_chain),
            _treedepth(samples),
            _ebfmi(samples, ebfmi),
        ]
    else:
        why = "Nothing was sampled."
        if samples.method != SIMULATE:
            why = f"Does not apply to {METHODS[samples.method]}."
        skipped = [Check(name, "skipped", why) for name in SAMPLER_CHECKS]
        results = [*approximation.checks(samples, selection), *skipped]
    if samples.run.planned:
        results.append(_unfinished(samples, *samples.run.planned))
    results += [_finite(samples, omit), check_priors(samples, selection)]
    constants = tuple(
        name
        for name, is_constant in zip(selection.names, unmoving.constant, strict=True)
        if is_constant
    )
    is_forward = samples.method == SIMULATE and samples.run.origin.prior_only
    checks = Checks(tuple(results), "prior" if is_forward else samples.method, constants)
    checks = replace(checks, findings=find_causes(samples, selection, checks))
    if any(finding.kind == "stuck" for finding in checks.findings):
        unjudged = Check(
            "prior", "skipped", "Some chains are stuck, so these draws cannot judge them."
        )
        checks = replace(checks, results=tuple({**checks, "prior": unjudged}.values()))
    return replace(checks, next=next_step(checks, samples))


def _unfinished(samples: Samples, chains: int, draws: int) -> Check:
    kept_chains, kept_draws = samples.shape
    message = f"It has {kept_draws:,} of the {draws:,} draws asked for in each chain."
    if kept_chains < chains:
        message += f" Only {kept_chains} of its {chains} chains have that many, and are shown."
    trouble = Check("finished", "warn", message)
    if samples.shape == (chains, draws):
        trouble = replace(trouble, message="It has all its draws, but not all its checks.")
        return with_rerun_advice(trouble, samples, "If the run has ended, fit it again.")
    return with_more_draws(
        trouble, samples, "If the run has ended, get the full number of draws.", draws
    )


def _divergences(samples: Samples) -> Check:
    if samples.stat("diverging") is None:
        return Check("divergences", "skipped", "The sampler did not record divergences.")
    per_chain, total = samples.diverging.sum(axis=1), samples.diverging.size
    if not per_chain.any():
        thin = samples.run.thin or 1
        thinned = f" Only 1 draw in {thin} was kept, so the rest were not seen." if thin > 1 else ""
        return Check("divergences", "pass", f"None in {total:,} draws.{thinned}")
    count = int(per_chain.sum())
    percent = float(f"{100 * count / total:.2g}")
    trouble = Check(
        "divergences",
        "fail",
        f"{count:,} of {total:,} draws diverged ({percent:g}%; by chain: "
        f"{brief_list([str(n) for n in per_chain], 8)}). The sampler met a region that it could "
        "not explore, so the results may be biased.",
    )
    delta = samples.run.adapt_delta or 0.8
    if delta >= 0.99:
        advice = (
            "The steps are already small. See where the divergences gather, and if those values "
            "are implausible, give that parameter a prior that keeps it from them."
        )
        return replace(trouble, advice=advice)
    advice = "Try smaller steps (a higher adapt_delta)."
    return with_rerun_advice(trouble, samples, advice, adapt_delta=0.95 if delta < 0.95 else 0.99)


def _rhat(samples: Samples, table: pd.DataFrame, unmoving: UnmovingElements, limit: float) -> Check:
    if stuck := list(table.index[unmoving.stuck]):
        message = f"{brief_list(stuck)} never moved in at least one chain."
        trouble = Check("rhat", "fail", message, elements=tuple(stuck[:_MOST_NAMED]))
        advice = "Allow a longer warmup, in which the sampler can find a step that it can take."
        return with_rerun_advice(trouble, samples, advice, **_longer_warmup(samples))
    if samples.shape[0] < 2:
        why = "R-hat compares chains, and these draws are one chain, or chains flattened into one."
        return Check("rhat", "skipped", why, "Run at least 2 chains, and keep them apart.")
    values = table["r_hat"][~unmoving.constant].dropna().sort_values(ascending=False)
    high = values[values > limit]
    if not high.empty:
        status: Status = "fail" if high.iloc[0] > thresholds.RHAT_FAILS else "warn"
        listed = brief_list([f"{name} ({value:.3f})" for name, value in high.items()], _MOST_NAMED)
        message = f"R-hat is over {limit} for {len(high):,} of {len(values):,}: {listed}."
        advice = "The chains do not yet agree. Run them for longer."
        trouble = Check("rhat", status, message, elements=tuple(high.index[:_MOST_NAMED]))
        draws, run = max(1000, 2 * samples.shape[1]), samples.run
        if status == "warn" and run.warmup and run.warmup.is_ours:  # It went on until they agreed.
            return with_more_draws(trouble, samples, advice, draws)
        iterations = max(1000, 2 * (run.iter_sampling or 1000))
        return with_rerun_advice(
            trouble, samples, advice, **_longer_warmup(samples), iter_sampling=iterations
        )
    if unexplained := list(table.index[unmoving.unexplained]):
        advice = "If it is fixed on purpose, leave it out with omit=. If not, the sampler is stuck."
        return Check(
            "rhat", "warn", f"{brief_list(unexplained)} never moved.", advice, tuple(unexplained)
        )
    if reason := _why_not_computed(samples, table["r_hat"][~unmoving.constant]):
        return Check("rhat", "skipped", reason)
    return Check("rhat", "pass", f"The highest is {values.iloc[0]:.3f}, for {values.index[0]}.")


def _longer_warmup(samples: Samples) -> dict[str, Any]:
    """Return options for a longer warmup by Stan. Ours would stop just as early."""
    run = samples.run
    changes: dict[str, Any] = {
        "iter_warmup": max(1000, 2 * (1000 if run.iter_warmup is None else run.iter_warmup))
    }
    if run.warmup and run.warmup.is_ours:
        changes["metric"] = "diag_e" if run.warmup.form == "diagonal" else "dense_e"
    return changes


def _ess(samples: Samples, table: pd.DataFrame, per_chain: float) -> Check:
    if not samples.is_markov:
        return Check("ess", "skipped", "The draws were flattened, so their order is not known.")
    needed = per_chain * samples.shape[0]
    least = table[["ess_bulk", "ess_tail"]].min(axis=1)
    values = least.dropna().sort_values()
    low = values[values < needed]
    if low.empty:
        if reason := _why_not_computed(samples, least):
            return Check("ess", "skipped", reason)
        return Check(
            "ess", "pass", f"The lowest is {int(values.iloc[0]):,}, for {values.index[0]}."
        )
    listed = [
        f"{name} (bulk {int(bulk):,}, tail {int(tail):,})"
        for name, bulk, tail in table.loc[low.index, ["ess_bulk", "ess_tail"]].itertuples()
    ]
    trouble = Check(
        "ess",
        "fail" if low.iloc[0] < needed / 4 else "warn",
        f"Under {needed:,.0f} effective draws for {len(low):,} of {len(values):,}: "
        f"{brief_list(listed, _MOST_NAMED)}.",
        elements=tuple(low.index[:_MOST_NAMED]),
    )
    factor = min(10, math.ceil(1.5 * needed / low.iloc[0]))
    advice = "Successive draws are too alike for steady estimates. Take more of them."
    return with_more_draws(trouble, samples, advice, max(1000, factor * samples.shape[1]))


def _why_not_computed(samples: Samples, values: "pd.Series[float]") -> str | None:
    """Return why a statistic is missing for some element, or None if it is there for all."""
    if samples.shape[1] < convergence.MIN_DRAWS:
        return f"It needs at least {convergence.MIN_DRAWS} draws in each chain."
    if values.empty:
        return "There is nothing that varies to check."
    if missing := list(values.index[values.isna()]):
        return f"It could not be computed for {brief_list(missing)}."
    return None


def _treedepth(samples: Samples) -> Check:
    depth = samples.stat("tree_depth", "depth")
    reached = samples.stat("reached_max_treedepth", "reached_max_tree_depth", "maxdepth_reached")
    limit = samples.run.max_treedepth
    if depth is not None and limit is not None:
        reached = depth >= limit
    if reached is None:
        what = "tree depth" if depth is None else "its limit on tree depth"
        return Check("treedepth", "skipped", f"The sampler did not record {what}.")
    the_limit = f"the limit of {limit}" if limit else "the limit"
    if not reached.any():
        return Check("treedepth", "pass", f"No draw reached {the_limit}.")
    message = f"{int(reached.sum()):,} of {reached.size:,} draws reached {the_limit}."
    advice = "Paths that are cut short make the sampler slow. Raise max_treedepth."
    deeper = max(10, (limit or 10) + 2)
    return with_rerun_advice(
        Check("treedepth", "warn", message), samples, advice, max_treedepth=deeper
    )


def _ebfmi(samples: Samples, limit: float) -> Check:
    energy = samples.stat("energy")
    if energy is None:
        return Check("ebfmi", "skipped", "The sampler did not record energy.")
    enough = energy.shape[1] >= convergence.MIN_DRAWS
    values = convergence.ebfmi(energy) if enough else np.array([np.nan])
    low = [f"chain {at + 1} ({values[at]:.2f})" for at in np.argsort(values) if values[at] < limit]
    if low:
        return Check(
            "ebfmi",
            "warn",
            f"Under {limit} in {brief_list(low)}.",
            "The sampler moves slowly between the centre of the posterior and its tails. Look for "
            "a scale that the data say little about, and give it a narrower prior.",
        )
    if not np.isfinite(values).all():
        return Check(
            "ebfmi", "skipped", "The energy is constant, not finite, or has too few draws."
        )
    return Check("ebfmi", "pass", f"The lowest is {values.min():.2f}.")


def _finite(samples: Samples, omit: Patterns) -> Check:
    counts: dict[str, tuple[int, str, str]] = {}
    for name, array in samples.variables.items():
        if role_of(array).is_derived:  # It is NaN for what the model block leaves out.
            continue
        values = samples.flat(name)
        # Chain by chain, so that a large variable needs no mask of its own size.
        bad = sum((~np.isfinite(chain)).sum(axis=0) for chain in values)
        if np.any(bad) and (selected := samples.select(name, omit=omit)).names:
            at = selected.positions[name]
            if (bad := np.asarray(bad)[at]).any():
                draws = sum(int((~np.isfinite(chain[:, at])).any(axis=1).sum()) for chain in values)
                total = values.shape[0] * values.shape[1]
                words = f"{name} ({draws:,} of {total:,} draws)"
                counts[name] = (-draws, words, selected.names[int(bad.argmax())])
    if not counts:
        return Check("finite", "pass", "No NaN or infinity.")
    worst = sorted(counts.values())
    cause = samples.run.output_error
    return Check(
        "finite",
        "fail",
        f"NaN or infinity in {brief_list([words for _, words, _ in worst], 10)}."
        + (f" Stan said: {cause}" if cause else ""),
        "Those draws are kept, so their summaries are not numbers either. Look for an overflow "
        "(exp of a large value), a log of zero, or an element that is never assigned. Tighter "
        "priors often cure an overflow.",
        tuple(element for _, _, element in worst[:_MOST_NAMED]),
    )
