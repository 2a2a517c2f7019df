"""What appears below a model's cell: that it is valid, upgrades, warnings and equations."""

from collections import defaultdict

from markupsafe import Markup

from stanmagic.checked_model import CheckedModel
from stanmagic.equations.program_equations import program_equations
from stanmagic.equations.shown_model import ShownModel
from stanmagic.lang import Program
from stanmagic.reports import markup
from stanmagic.reports.write_up.equations_html import equations_html

_CHANGES_LISTED = 100


def model_html(model: CheckedModel, name: str = "", show_code: bool = False) -> Markup:
    program = model.program
    headline = Markup("{} <b>{}</b> is valid Stan.").format(markup.mark("pass"), name or "This")
    parts = [markup.line(headline), markup.quiet(_outline(program))]
    if program.changes:
        rows = [
            [str(change.location).replace(f", column {change.location.column}", ""), *texts]
            for change in program.changes[:_CHANGES_LISTED]
            for texts in [(_typed(change.old), _typed(change.new), change.reason)]
        ]
        changes = markup.table(["Where", "Was", "Now", "Why"], rows, text_columns=4)
        parts.append(markup.fold(_upgrade_headline(program), changes))
        parts.append(markup.fold("The upgraded program", listing(program), opened=True))
    elif show_code:
        parts.append(listing(program))
    for warning in model.warnings:
        parts.append(
            markup.line(markup.mark("warn") + " There is a warning:" + markup.code(warning))
        )
    equations = program_equations(ShownModel(program.as_written))
    if equations.sections:
        parts.append(markup.fold("Equations", equations_html(equations)))
    return markup.panel(*parts)


def model_text(model: CheckedModel, name: str = "", show_code: bool = False) -> str:
    program = model.program
    lines = [f"{name or 'This'} is valid Stan. {_outline(program)}"]
    if program.changes:
        lines.append(f"{_upgrade_headline(program)}:")
        lines += [
            f"  {c.location}: {c.old}  ->  {c.new}" for c in program.changes[:_CHANGES_LISTED]
        ]
    if program.changes or show_code:
        lines.append(program.code.rstrip())
    return "\n".join([*lines, *model.warnings])


def listing(program: Program) -> Markup:
    """Return the program with its upgraded lines shaded.

    It has no line numbers, so it can be copied.
    """
    changed = {change.location.line for change in program.changes if change.location.file is None}
    shaded = Markup('<span style="background-color:rgba(240,190,0,0.25)">{}</span>')
    lines = enumerate(program.code.rstrip().splitlines(), program.first_line)
    return markup.code(Markup("\n").join(shaded.format(t) if n in changed else t for n, t in lines))


def _typed(text: str) -> Markup:
    return Markup("<code>{}</code>").format(text)


def _outline(program: Program) -> str:
    names = defaultdict(list)
    for declaration in program.declarations:
        names[declaration.block].append(declaration.name)
    data, parameters = (", ".join(names[block]) or "none" for block in ("data", "parameters"))
    return f"Data: {data}. Parameters: {parameters}."


def _upgrade_headline(program: Program) -> str:
    count = len(program.changes)
    return f"Old syntax was upgraded in {count} place{'s' if count > 1 else ''}"
