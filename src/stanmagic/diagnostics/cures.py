"""Chooses a cure that leaves a troubled fit's posterior unchanged, and the step to take next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmagic.diagnostics.approximation import WITH_NUTS
from stanmagic.diagnostics.mode_mass import find_stuck_chains
from stanmagic.diagnostics.rerun import rerun_line
from stanmagic.diagnostics.verdicts import Check, Checks, Finding, Step
from stanmagic.draws.run_info import RunInfo
from stanmagic.draws.samples import Samples
from stanmagic.transforms.rewrites.editing import Rewrite

_SMALL_STEPS = 0.95
_LONGEST_CHAIN, _DEEPEST_TREE = 8000, 12
# Each is mended before those after it, which it often causes.
_MENDING_ORDER = (
    "finite",
    "convergence",
    "pareto_k",
    "reweighting",
    "divergences",
    "treedepth",
    "finished",
    "rhat",
)
_FAULTS_OF_THE_MODEL = ("multimodal", "improper")
_OPTION_CLAUSES = {
    "adapt_delta": "takes smaller steps (adapt_delta {})",
    "iter_warmup": "warms up for longer ({:,} steps)",
    "iter_sampling": "runs longer chains ({:,} draws)",
    "max_treedepth": "allows longer paths (max_treedepth {})",
    "metric": "uses Stan's own warmup (metric {})",
    "method": "samples with NUTS",
    "inits": "starts the stuck chains where the posterior has its mass",
}
_METRIC_CLAUSES = {"dense_e": "lets the sampler learn the correlations (metric {})"}


@dataclass(frozen=True)
class Cure:
    """A rewrite of the program, changes to the run's options, or both."""

    rewrite: Rewrite | None
    options: Mapping[str, Any]  # None removes an option. `inits` are (chain, draw) pairs.
    is_for_a_funnel: bool = False

    @property
    def clauses(self) -> list[str]:
        """What the cure does, as clauses such as "samples with NUTS", for a message."""
        changes = [
            _METRIC_CLAUSES.get(str(value), _OPTION_CLAUSES[n]).format(value)
            for n, value in self.options.items()
            if n in _OPTION_CLAUSES
        ]
        return [self.rewrite.words, *changes] if self.rewrite else changes


def cure_for(checks: Checks, samples: Samples) -> Cure | None:
    """Return what `mend` should try next, or None if nothing is both safe and likely to help."""
    troubles, run = _failed_checks(checks), samples.run
    if not troubles or samples.program is None or troubles[0].name == "finite":
        return None
    kinds = [finding.kind for finding in checks.findings]
    if kinds == ["stuck"]:
        return Cure(None, {"inits": _restarts(samples)})
    # Tiny steps leave each chain near its start, which looks like modes.
    is_in_the_model = kinds[:1] != ["scale"] and any(kind in _FAULTS_OF_THE_MODEL for kind in kinds)
    if is_in_the_model or (checks["prior"].is_trouble and kinds[:1] != ["bounds"]):
        return None
    if samples.method != "nuts":
        return Cure(None, WITH_NUTS) if samples.method != "optimize" else None
    for finding in _untried_findings(checks, samples):
        if finding.rewrite:
            is_funnel = finding.kind == "funnel"
            needs_smaller_steps = is_funnel and (run.adapt_delta or 0) < _SMALL_STEPS
            return Cure(
                finding.rewrite,
                {"adapt_delta": _SMALL_STEPS} if needs_smaller_steps else {},
                is_funnel,
            )
        if finding.kind in ("funnel", "bounds", *_FAULTS_OF_THE_MODEL):
            return None  # Smaller steps could hide the divergences and leave the bias.
        if finding.kind == "collinear" and not _learnt_correlations(run):
            return Cure(None, {"metric": "dense_e"})
    for check in troubles:
        changes = check.changes
        is_affordable = (
            max(changes.get(n, 0) for n in ("iter_sampling", "iter_warmup")) <= _LONGEST_CHAIN
        )
        if changes and is_affordable and changes.get("max_treedepth", 0) <= _DEEPEST_TREE:
            return Cure(None, changes)
    return None


def _learnt_correlations(run: RunInfo) -> bool:
    if run.warmup:
        return run.warmup.form in ("low-rank", "dense")
    return (run.metric or "").startswith("dense")


def next_step(checks: Checks, samples: Samples) -> Step | None:
    """Return the one action that is most likely to work, or None if there is no trouble."""
    troubles, first = _failed_checks(checks), checks.findings[0] if checks.findings else None
    if checks["prior"].is_trouble and not (first and first.kind == "bounds"):
        return _step_for_check(checks["prior"], can_mend=False)
    if not troubles:
        return None
    cure = cure_for(checks, samples)
    if first and first.needs_another_model:
        return _step_for_finding(first)
    if cure and first and (cure.rewrite or {"metric", "inits"} & set(cure.options)):
        words = f"Let mend() fit it again. It {' and '.join(cure.clauses)}, which leaves the "
        words += "posterior as it is."
        if first.kind == "collinear":
            words += f" Or mend the model: {first.advice[0].lower()}{first.advice[1:]}"
        return Step(words, _mend_line(samples), can_mend=True)
    if not cure and (untried := _untried_findings(checks, samples)):
        return _step_for_finding(untried[0])
    check = next(
        (trouble for trouble in troubles if cure and trouble.changes == cure.options), troubles[0]
    )
    return _step_for_check(check, can_mend=cure is not None)


def _step_for_check(check: Check, can_mend: bool) -> Step:
    return Step(check.advice.removesuffix(check.rerun).strip(), check.rerun, can_mend)


def _restarts(samples: Samples) -> list[tuple[int, int]]:
    """Return the chain and draw to start each new chain from.

    A chain that is not stuck goes on from its own draws, so that no mode is lost.
    """
    split, (chains, draws) = find_stuck_chains(samples), samples.shape
    assert split is not None
    sources = [chain if chain in split.sound else split.sound[0] for chain in range(chains)]
    # Draws far apart in one chain, so that the new chains are independent.
    places = np.linspace(draws - 1, draws // 2, chains).astype(int)
    return list(zip(sources, places.tolist(), strict=True))


def _untried_findings(checks: Checks, samples: Samples) -> list[Finding]:
    """Return the findings, but for funnels in variables that were already rewritten for one."""
    rewritten = set(samples.run.origin.rewritten)
    return [f for f in checks.findings if f.kind != "funnel" or not rewritten & set(f.variables)]


def _step_for_finding(finding: Finding) -> Step:
    return Step(finding.advice.removesuffix(finding.code).strip(), finding.code)


def _failed_checks(checks: Checks) -> list[Check]:
    """Return the checks that warn or fail, other than the prior's, in the order to mend them."""
    troubles = [check for check in checks.results if check.is_trouble and check.name != "prior"]
    return sorted(
        troubles,
        key=lambda c: (
            _MENDING_ORDER.index(c.name) if c.name in _MENDING_ORDER else len(_MENDING_ORDER)
        ),
    )


def _mend_line(samples: Samples) -> str:
    origin = samples.run.origin
    if origin.fit_name or not origin.command:
        return f"mended = {origin.fit_name or 'fit'}.mend()"
    return f"fit = {rerun_line(samples, {})}\nmended = fit.mend()"
