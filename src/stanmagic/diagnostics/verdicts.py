"""The result of checking a fit: one verdict for each check, and one for the whole."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from stanmagic.docstrings import with_parameters
from stanmagic.errors import StanError
from stanmagic.presentation import HasHtml
from stanmagic.transforms.rewrites.editing import Rewrite

Status = Literal["pass", "warn", "fail", "skipped"]
FindingKind = Literal["funnel", "collinear", "multimodal", "stuck", "improper", "bounds", "scale"]
# The checks that need Markov chains. Other methods list them as skipped.
SAMPLER_CHECKS = ("divergences", "rhat", "ess", "treedepth", "ebfmi")
BITS = {"ess": 1, "rhat": 2, "divergences": 4, "treedepth": 8, "ebfmi": 16}
TITLES = {
    "divergences": "Divergences",
    "rhat": "Agreement of chains (R-hat)",
    "ess": "Effective draws (ESS)",
    "treedepth": "Tree depth",
    "ebfmi": "Energy (E-BFMI)",
    "finished": "Length of the run",
    "finite": "Finite values",
    "prior": "Priors",
    "convergence": "Convergence of the search",
    "pareto_k": "Closeness to the posterior (Pareto k)",
    "reweighting": "Effect of reweighting",
}


@dataclass(frozen=True)
class Check:
    """The result of one diagnostic check, such as `checks["rhat"]`.

    Attributes
    ----------
    name : str
        Its key in `Checks`, such as "divergences", "rhat" or "ess".
    status : str
        "pass", "warn", "fail" or "skipped".
    message : str
        The evidence, with the worst elements first.
    advice : str
        What to do about it. It ends with a line to run, where there is one.
    """

    name: str
    status: Status
    message: str
    advice: str = ""
    elements: tuple[str, ...] = ()  # Those that the message names, worst first.
    rerun: str = ""  # The line to run next, which `advice` ends with.
    changes: Mapping[str, Any] = field(default_factory=dict, hash=False)  # To the run's options.
    # It was skipped although there was a reason to make it, so the verdict has to say so.
    leaves_doubt: bool = field(default=False, repr=False)

    @property
    def title(self) -> str:
        return TITLES[self.name]

    @property
    def is_trouble(self) -> bool:
        return self.status in ("warn", "fail")


@dataclass(frozen=True)
class Finding:
    """A likely cause of a failed check."""

    kind: FindingKind
    variables: tuple[str, ...]  # The program's variables that it is about, if any.
    message: str
    advice: str
    check: str  # The check that it explains.
    elements: tuple[str, ...] = ()  # Those to plot, to see it.
    code: str = ""  # Stan to try, which `advice` ends with.
    rewrite: Rewrite | None = field(default=None, repr=False)  # A cure that keeps the posterior.
    needs_another_model: bool = False  # The cures may improve the fit, but will not make it pass.


@dataclass(frozen=True)
class Step:
    """The one thing to do next."""

    words: str
    code: str = ""
    can_mend: bool = False

    def __str__(self) -> str:
        return f"{self.words}\n{self.code}".strip()


@dataclass(frozen=True, repr=False)
class Checks(Mapping[str, Check], HasHtml):
    """The diagnostic checks of a fit: a mapping from each check's name to its `Check`.

    It is true if `ok` is, so `if fit.checks:` tests the fit.

    Attributes
    ----------
    ok : bool
        Whether nothing warns or fails.
    verdict : str
        Whether the fit can be trusted, in words.
    next : Step or None
        The one step to take, with `words` and `code`. None if there is no trouble.
    findings : tuple of Finding
        The likely causes, likeliest first, each with `kind`, `variables`, `message` and `advice`.
    constants : tuple of str
        The elements that are fixed by construction, and so fail no check.
    code : int
        A bit for each of the sampler's checks that warns or fails. `parse_warning_code` reads it.
    """

    results: tuple[Check, ...]
    method: str = "nuts"
    constants: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    next: Step | None = None

    def __getitem__(self, name: str) -> Check:
        return {check.name: check for check in self.results}[name]

    def __iter__(self) -> Iterator[str]:
        return (check.name for check in self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __bool__(self) -> bool:
        return self.ok  # Or `if fit.checks:` would pass any fit.

    @property
    def ok(self) -> bool:
        return not any(check.is_trouble for check in self.results)

    @property
    def code(self) -> int:
        return sum(BITS.get(check.name, 0) for check in self.results if check.is_trouble)

    @property
    def status(self) -> Status:
        statuses = {check.status for check in self.results}
        is_unchecked = "skipped" in (self["rhat"].status, self["ess"].status)
        if self.ok and (is_unchecked or any(check.leaves_doubt for check in self.results)):
            return "skipped"
        return "fail" if "fail" in statuses else "warn" if "warn" in statuses else "pass"

    @property
    def verdict(self) -> str:
        """A sentence or two on whether the fit can be trusted, for a beginner."""
        if "finished" in self:
            return "This run is unfinished. Take the next step before you trust these numbers."
        if self.status == "fail":
            return "Do not trust these numbers yet. Take the next step below."
        if self.status == "warn":
            if self["prior"].is_trouble:
                return "Your priors and your data disagree. Settle that before you trust these."
            if [check.name for check in self.results if check.is_trouble] == ["treedepth"]:
                return "These draws are usable, but the sampler was slow."
            return "Treat these numbers as rough. Take the next step before you report them."
        doubts = [check.message for check in self.results if check.leaves_doubt]
        if verdict := _VERDICTS_BY_METHOD.get(self.method):
            return " ".join([verdict, *doubts])
        if "skipped" in (self["rhat"].status, self["ess"].status):
            return " ".join(
                ["No trouble was seen, but the main checks could not be made.", *doubts]
            )
        following = doubts or ["Next, check that the model describes your data."]
        return " ".join(["No sign of sampling trouble.", *following])

    def __repr__(self) -> str:
        lines = [self.verdict, *([f"Next: {self.next}"] if self.next else [])]
        for check in self.results:
            lines.append(f"[{check.status:^7}] {check.title}: {check.message}")
            causes = [finding for finding in self.findings if finding.check == check.name]
            lines += [f"{'':10}Likely cause: {finding.message}" for finding in causes]
        if self.constants:
            lines.append(f"Constant by construction: {brief_list(self.constants)}")
        return "\n".join(lines)


_APPROXIMATE = (
    "This is an approximation. Its checks pass, but confirm it with NUTS before you rely on it."
)
_VERDICTS_BY_METHOD = {
    "simulate": "The program has no parameters, so it was simulated. There is no sampler to check.",
    "prior": "These are independent draws from the prior alone. There is no sampler to check.",
    "optimize": "This is the most probable point found. It says nothing about uncertainty.",
    **dict.fromkeys(("advi", "pathfinder", "laplace"), _APPROXIMATE),
}


def brief_list(items: tuple[str, ...] | list[str], limit: int = 5, between: str = ", ") -> str:
    """Join the first `limit` items, and say how many more there are."""
    more = f"{between}and {len(items) - limit:,} more" if len(items) > limit else ""
    return between.join(items[:limit]) + more


@with_parameters(code="A whole number from 0 to 31, such as `fit.checks.code`.")
def parse_warning_code(code: int) -> list[str]:
    """Name the checks that a warning code stands for.

    Returns
    -------
    list of str
        Those of "ess" (1), "rhat" (2), "divergences" (4), "treedepth" (8) and "ebfmi" (16) whose
        numbers add up to the code.

    Examples
    --------
    >>> stanmagic.parse_warning_code(12)
    ['divergences', 'treedepth']
    """
    if code not in range(32):
        raise StanError(f"A warning code is a whole number from 0 to 31, and this is {code!r}.")
    return [name for name, bit in BITS.items() if int(code) & bit]
