"""Lines of progress as HTML."""

from collections.abc import Sequence

from markupsafe import Markup

from stanmagic import colours
from stanmagic.reports import markup
from stanmagic.runtime.progress import Task

_HEIGHT = 100  # Of a trace, in its own units.


def progress_html(tasks: Sequence[Task]) -> Markup:
    return markup.panel(*map(_row, tasks), kind="stanmagic-progress")


def _row(task: Task) -> Markup:
    if task.traces:
        return Markup("<div>{} <b>{}</b> {}</div>").format(_traces(task), task.label, task.detail)
    return Markup(
        '<div><b style="display:inline-block;min-width:4.5em;margin-right:0.6em">{}</b>{}{}</div>'
    ).format(task.label, "" if task.fraction is None else _bar(task.fraction), task.detail)


def _traces(task: Task) -> Markup:
    """Return a small plot of each chain's draws so far, in the colours of the trace plot."""
    low, high = min(map(min, task.traces)), max(map(max, task.traces))
    scale = _HEIGHT / ((high - low) or 1)
    lines = [
        Markup('<polyline stroke="{}" vector-effect="non-scaling-stroke" points="{}"/>').format(
            colours.series(chain),
            " ".join(f"{at},{(high - value) * scale:.0f}" for at, value in enumerate(trace)),
        )
        for chain, trace in enumerate(task.traces)
    ]
    return Markup(
        '<svg role="img" aria-label="Trace of {}" viewBox="0 0 {} {}" preserveAspectRatio="none" '
        'fill="none" stroke-opacity="0.8" style="width:19.1em;max-width:55%;height:2.8em;'
        'margin:0.4em 0.5em 0 0;vertical-align:middle">{}</svg>'
    ).format(task.label, len(task.traces[0]) - 1, _HEIGHT, markup.joined(lines))


def _bar(fraction: float) -> Markup:
    return Markup(
        '<span style="display:inline-block;width:14em;max-width:40%;height:0.6em;'
        'margin-right:0.8em;background-color:rgba(128,128,128,0.25)">'
        '<span style="display:block;height:100%;width:{:.0%};'
        'background-color:#2f7fc1"></span></span>'
    ).format(min(fraction, 1))
