"""Lines of progress as HTML."""

from collections.abc import Sequence

from markupsafe import Markup

from stanmagic.reports import markup
from stanmagic.runtime.progress import Task


def progress_html(tasks: Sequence[Task]) -> Markup:
    return markup.panel(*map(_row, tasks), kind="stanmagic-progress")


def _row(task: Task) -> Markup:
    return Markup(
        '<div><b style="display:inline-block;min-width:4.5em;margin-right:0.6em">{}</b>{}{}</div>'
    ).format(task.label, "" if task.fraction is None else _bar(task.fraction), task.detail)


def _bar(fraction: float) -> Markup:
    return Markup(
        '<span style="display:inline-block;width:14em;max-width:40%;height:0.6em;'
        'margin-right:0.8em;background-color:rgba(128,128,128,0.25)">'
        '<span style="display:block;height:100%;width:{:.0%};'
        'background-color:#2f7fc1"></span></span>'
    ).format(min(fraction, 1))
