"""The checklist as saved HTML: the verdict, what went wrong, and the rest folded away."""

from collections import Counter

from markupsafe import Markup

from stanmagic.diagnostics.verdicts import Check, Checks, Finding, Step, brief_list
from stanmagic.reports import markup


def checklist_html(checks: Checks) -> Markup:
    return markup.panel(checklist(checks))


def checklist(checks: Checks, about: str = "") -> Markup:
    others = [check for check in checks.results if not check.is_trouble]
    folded = [check_line(check) for check in others]
    if checks.constants:
        folded.append(constants_line(checks))
    parts = [markup.banner(checks.status, checks.verdict, about)]
    parts += [next_step_line(checks.next)] if checks.next else []
    for check in troubles(checks):
        parts.append(check_line(check))
        parts += [cause_line(finding) for finding in checks.findings if finding.check == check.name]
    if folded:
        parts.append(markup.fold(_tally(others), *folded))
    return markup.joined(parts)


def troubles(checks: Checks) -> list[Check]:
    """Return the checks that did not pass, with failures before warnings."""
    return sorted((c for c in checks.results if c.is_trouble), key=lambda c: c.status != "fail")


def constants_line(checks: Checks) -> Markup:
    listed = brief_list(checks.constants, 20)
    return markup.quiet(f"Constant by construction: {listed}.") if listed else Markup()


def check_line(check: Check) -> Markup:
    text = Markup("{} <b>{}.</b> {}").format(markup.mark(check.status), check.title, check.message)
    return markup.line(text)


def cause_line(finding: Finding) -> Markup:
    return markup.line(Markup("<i>Likely cause:</i> {}").format(finding.message), indent=1.1)


def next_step_line(action: Step) -> Markup:
    words = Markup("<b>Next:</b> {}").format(action.words)
    return markup.line(words + (markup.code(action.code) if action.code else ""))


def _tally(checks: list[Check]) -> str:
    counts = Counter(check.status for check in checks)
    words = {"pass": "passed", "skipped": "skipped"}
    return "Checks: " + ", ".join(f"{n} {words[status]}" for status, n in sorted(counts.items()))
