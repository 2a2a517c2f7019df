"""The Checks tab: each verdict, with links to the plots that show what went wrong."""

from contextlib import suppress

from markupsafe import Markup

from stanmagic.diagnostics.verdicts import Check, Checks, Finding
from stanmagic.draws.samples import Samples
from stanmagic.plots.findings import DISPLAYS, demonstration
from stanmagic.plots.plot import NothingToPlot
from stanmagic.reports import checklist, markup
from stanmagic.reports.report import Link
from stanmagic.reports.saved import Picture

MEND = "Mend it, and write the cells"
_ELEMENTS_LINKED = 5
_PICTURE_WIDTH = 440  # It can still be read when a narrow pane shrinks it.
_WHOLE_VIEWS = {
    "divergences": {"where they gather": "Corner", "their paths": "Parallel coordinates"},
    "treedepth": {"pairs": "Corner"},
    "ebfmi": {"energy": "Energy"},
    "rhat": {"all R-hats": "Convergence"},
    "ess": {"all ESS": "Convergence"},
}


def checks_html(
    checks: Checks, samples: Samples, prob: float, can_mend: bool
) -> tuple[Markup, list[Link]]:
    """Return the tab's HTML, and the links in it."""
    cards = [_next_card(checks, can_mend)] if checks.next else []
    links: list[Link] = []

    def see(named: dict[str, Link]) -> Markup:
        links.extend(named.values())
        buttons = markup.joined(link.button(text) for text, link in named.items())
        return (
            Markup('<div class="sm-see"><i>See:</i>{}</div>').format(buttons) if named else Markup()
        )

    for check in checklist.troubles(checks):
        parts = [checklist.check_line(check), see(_check_links(check, samples.is_markov))]
        for finding in checks.findings:
            if finding.check == check.name:
                parts += [
                    checklist.cause_line(finding),
                    _picture(samples, finding, prob),
                    see(_finding_links(finding)),
                ]
        cards.append(Markup('<div class="sm-card">{}</div>').format(markup.joined(parts)))
    tiles = markup.joined(_tile(check) for check in checks.results if not check.is_trouble)
    rest = Markup('<div class="sm-tiles">{}</div>').format(tiles)
    return markup.joined([*cards, rest, checklist.constants_line(checks)]), links


def _next_card(checks: Checks, can_mend: bool) -> Markup:
    assert checks.next
    parts = [checklist.next_step_line(checks.next)]
    rewrites = [finding.rewrite for finding in checks.findings if finding.rewrite]
    if rewrites and checks.next.can_mend:
        parts.append(markup.fold("What changes in the program", markup.code(rewrites[0].lines)))
    if can_mend:  # js/src/widgets/actions.ts puts the button here, while there is a kernel.
        parts.append(Markup('<div data-action="{}"></div>').format(MEND))
    return Markup('<div class="sm-card sm-next">{}</div>').format(markup.joined(parts))


def _picture(samples: Samples, finding: Finding, prob: float) -> Markup:
    with suppress(NothingToPlot, ArithmeticError, ValueError):  # Its link says why.
        picture = Picture.of(demonstration(samples, finding, prob), _PICTURE_WIDTH).html
        return Markup('<div class="sm-picture">{}</div>').format(picture)
    return Markup()


def _tile(check: Check) -> Markup:
    return Markup("<div>{} <b>{}</b>{}</div>").format(
        markup.mark(check.status), check.title, markup.quiet(check.message)
    )


def _check_links(check: Check, has_chains: bool) -> dict[str, Link]:
    view = "Trace" if has_chains else "Density"
    if check.name == "prior":
        return {"the priors": Link("Priors")}
    links = {name: Link(view, (name,)) for name in check.elements[:_ELEMENTS_LINKED]}
    return links | {text: Link(view) for text, view in _WHOLE_VIEWS.get(check.name, {}).items()}


def _finding_links(finding: Finding) -> dict[str, Link]:
    view = DISPLAYS[finding.kind].view
    choices = (1, 1) if view == "Intervals" else ()  # Only these elements, on one axis.
    elements = finding.elements[:_ELEMENTS_LINKED]
    return {", ".join(elements): Link(view, elements, choices)} if elements else {}
