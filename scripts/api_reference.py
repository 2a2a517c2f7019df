"""Writes docs/api.md from the docstrings of what tests/test_docstrings.py lists as public.

Run with `uv run python scripts/api_reference.py`.
"""

import inspect
import re
import runpy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import stanmagic
from stanmagic import lang, plots

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/api.md"
PUBLIC = runpy.run_path(str(ROOT / "tests/test_docstrings.py"))
OPENING = """# API

<!-- scripts/api_reference.py writes this page. To change it, change the docstrings. -->

Every public function and method, with the text that Shift+Tab and `help()` show. A default is in
brackets after its description. Functions are imported from `stanmagic`, and modules that are not
named here may change. In the examples, `df` is a dataframe with columns `y`, `x` and `g`, and `fit`
is a fit of `y ~ x + (1 | g)` to it.
"""
SECTION = re.compile(r"\n\n(\w+)\n-{4,}\n")
ENTRY = re.compile(r"^(\S.*)\n((?: .*\n?)*)", re.MULTILINE)
LONGEST_SIGNATURE = 12  # Parameters. The table below it has the rest.


def prose(text: str) -> str:
    """Return text as one line of Markdown, in which only backticks mark anything."""
    parts = " ".join(text.split()).split("`")
    parts[::2] = [re.sub(r"([*<~])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def entries(section: str) -> list[tuple[str, str]]:
    return [(name.split(" : ")[0], prose(text)) for name, text in ENTRY.findall(section)]


def table(heading: str, section: str) -> str:
    rows = [(f"`{name}`", text.replace("|", r"\|")) for name, text in entries(section)]
    return "\n".join(f"| {a} | {b} |" for a, b in [(heading, "Meaning"), ("---", "---"), *rows])


def described(documented: Any) -> Iterator[str]:
    """Yield the blocks of Markdown for a docstring in NumPy's style."""
    summary, *rest = SECTION.split(inspect.getdoc(documented) or "")
    yield from map(prose, summary.split("\n\n"))
    for heading, section in zip(rest[::2], rest[1::2], strict=True):
        match heading:
            case "Parameters" | "Attributes":
                yield table(heading.removesuffix("s"), section)
            case "Returns" | "Raises":
                yield from (f"{heading} `{kind}`. {text}" for kind, text in entries(section + "\n"))
            case "Examples":
                yield f"```pycon\n{section}\n```"
            case _:
                raise ValueError(f"{documented} has a section that is not known: {heading}")


def signature(name: str, function: Callable[..., Any]) -> str:
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    shown = str(inspect.Signature(bare[:LONGEST_SIGNATURE]))
    return f"`{name}{shown[:-1]}, ...)`" if bare[LONGEST_SIGNATURE:] else f"`{name}{shown}`"


def chapter(title: str, opening: list[str], functions: dict[str, Any]) -> list[str]:
    blocks = [f"## {title}", *opening]
    for name, function in functions.items():
        blocks += [f"### {name}", signature(name, function), *described(function)]
    return blocks


def functions_of(module: Any, prefix: str = "") -> dict[str, Any]:
    exported = {prefix + name: getattr(module, name) for name in module.__all__}
    return {name: each for name, each in exported.items() if each in PUBLIC["PUBLIC"]}


def reference() -> str:
    chapters = {
        "Functions": ([], functions_of(stanmagic) | {"lang.upgrade": lang.upgrade}),
        "Plots": (["Each is also a method of `fit.plot`."], functions_of(plots, "plots.")),
    }
    for owner, names in PUBLIC["METHODS"].items():
        methods = {f"{owner.__name__}.{name}": getattr(owner, name) for name in names.split()}
        made_by_users = [signature("Model", owner)] if owner is stanmagic.Model else []
        chapters[owner.__name__] = ([*made_by_users, *described(owner)], methods)
    classes = filter(inspect.isclass, PUBLIC["EXPORTED"])
    errors = [each for each in classes if issubclass(each, Exception)]
    chapters["Errors"] = (
        [
            "Each is a `StanError`.",
            *(f"**`{error.__name__}`.** {' '.join(described(error))}" for error in errors),
        ],
        {},
    )
    contents = " · ".join(f"[{title}](#{title.lower()})" for title in chapters)
    blocks = [block for title, parts in chapters.items() for block in chapter(title, *parts)]
    return "\n".join([OPENING, contents, "", "\n\n".join(map(str.rstrip, blocks)), ""])


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
