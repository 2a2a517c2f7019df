"""What would cure a troubled fit without changing its posterior, and so what to do next."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from stanmagic.diagnostics.approximation import WITH_NUTS
from stanmagic.diagnostics.mode_mass import weigh_chains
from stanmagic.diagnostics.rerun import rerun_line
from stanmagic.diagnostics.verdicts import Check, Checks, Finding, Step
from stanmagic.draws.samples import Samples
from stanmagic.transforms.rewrites.editing import Rewrite

_SMALL_STEPS = 0.95
_LONGEST_CHAIN, _DEEPEST_TREE = 8000, 12
# Each is mended before those after it, which it often causes.
_ORDER = ("finite", "convergence", "pareto_k", "reweighting", "divergences", "treedepth", "rhat")
_IN_THE_MODEL = ("multimodal", "improper")
_WORDS = {
    "adapt_delta": "takes smaller steps (adapt_delta {})",
    "iter_warmup": "warms up for longer ({:,} steps)",
    "iter_sampling": "runs longer chains ({:,} draws)",
    "max_treedepth": "allows longer paths (max_treedepth {})",
    "metric": "lets the sampler learn the correlations (metric {})",
    "method": "samples with NUTS",
    "inits": "starts the stuck chains where the posterior has its mass",
}


@dataclass(frozen=True)
class Cure:
    rewrite: Rewrite | None
    options: Mapping[str, Any]  # None takes one away. `inits` are the places of draws.
    is_for_a_funnel: bool = False

    @property
    def clauses(self) -> list[str]:
        changes = [_WORDS[n].format(value) for n, value in self.options.items() if n in _WORDS]
        return [self.rewrite.words, *changes] if self.rewrite else changes


def cure_for(checks: Checks, samples: Samples) -> Cure | None:
    troubles, run = _troubles(checks), samples.run
    if not troubles or samples.program is None or troubles[0].name == "finite":
        return None
    kinds = [each.kind for each in checks.findings]
    if kinds == ["stuck"]:
        return Cure(None, {"inits": _restarts(samples)})
    # Tiny steps leave each chain near its start, which looks like modes.
    is_in_the_model = kinds[:1] != ["scale"] and any(each in _IN_THE_MODEL for each in kinds)
    if is_in_the_model or (checks["prior"].is_trouble and kinds[:1] != ["bounds"]):
        return None
    if samples.method != "nuts":
        return Cure(None, WITH_NUTS) if samples.method != "optimize" else None
    for finding in _untried(checks, samples):
        if finding.rewrite:
            is_funnel = finding.kind == "funnel"
            is_hasty = is_funnel and (run.adapt_delta or 0) < _SMALL_STEPS
            return Cure(
                finding.rewrite, {"adapt_delta": _SMALL_STEPS} if is_hasty else {}, is_funnel
            )
        if finding.kind in ("funnel", "bounds", *_IN_THE_MODEL):
            return None  # Smaller steps could hide the divergences and leave the bias.
        if finding.kind == "collinear" and not (run.metric or "").startswith("dense"):
            return Cure(None, {"metric": "dense_e"})
    for check in troubles:
        changes = check.changes
        is_bearable = (
            max(changes.get(n, 0) for n in ("iter_sampling", "iter_warmup")) <= _LONGEST_CHAIN
        )
        if changes and is_bearable and changes.get("max_treedepth", 0) <= _DEEPEST_TREE:
            return Cure(None, changes)
    return None


def next_step(checks: Checks, samples: Samples) -> Step | None:
    """The one action that is most likely to work."""
    troubles, first = _troubles(checks), checks.findings[0] if checks.findings else None
    if checks["prior"].is_trouble and not (first and first.kind == "bounds"):
        return _step_of(checks["prior"], can_mend=False)
    if not troubles:
        return None
    cure = cure_for(checks, samples)
    if first and first.needs_another_model:
        return _step(first)
    if cure and first and (cure.rewrite or {"metric", "inits"} & set(cure.options)):
        words = f"Let mend() fit it again. It {' and '.join(cure.clauses)}, which leaves the "
        words += "posterior as it is."
        if first.kind == "collinear":
            words += f" Or mend the model: {first.advice[0].lower()}{first.advice[1:]}"
        return Step(words, _mend_line(samples), can_mend=True)
    if not cure and (fresh := _untried(checks, samples)):
        return _step(fresh[0])
    check = next((each for each in troubles if cure and each.changes == cure.options), troubles[0])
    return _step_of(check, can_mend=cure is not None)


def _step_of(check: Check, can_mend: bool) -> Step:
    return Step(check.advice.removesuffix(check.rerun).strip(), check.rerun, can_mend)


def _restarts(samples: Samples) -> list[tuple[int, int]]:
    """Return the chain and draw to start each chain from. Sound ones go on, so no mode is lost."""
    weighed, (chains, draws) = weigh_chains(samples), samples.shape
    assert weighed is not None
    sources = [chain if chain in weighed.sound else weighed.sound[0] for chain in range(chains)]
    # Draws far apart in one chain, so that the new chains are independent.
    places = np.linspace(draws - 1, draws // 2, chains).astype(int)
    return list(zip(sources, places.tolist(), strict=True))


def _untried(checks: Checks, samples: Samples) -> list[Finding]:
    """A variable that was rewritten for a funnel is not turned back."""
    rewritten = set(samples.run.origin.rewritten)
    return [f for f in checks.findings if f.kind != "funnel" or not rewritten & set(f.variables)]


def _step(finding: Finding) -> Step:
    return Step(finding.advice.removesuffix(finding.code).strip(), finding.code)


def _troubles(checks: Checks) -> list[Check]:
    troubles = [each for each in checks.results if each.is_trouble and each.name != "prior"]
    return sorted(troubles, key=lambda c: _ORDER.index(c.name) if c.name in _ORDER else len(_ORDER))


def _mend_line(samples: Samples) -> str:
    origin = samples.run.origin
    if origin.fit_name or not origin.command:
        return f"mended = {origin.fit_name or 'fit'}.mend()"
    return f"fit = {rerun_line(samples, {})}\nmended = fit.mend()"
