"""The README and the manual run as printed, and show what they say that they will."""

import re
import runpy
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

import stanmagic

pytestmark = pytest.mark.once  # The manual is not in the wheel.
ROOT = Path(__file__).parent.parent
README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)

LOAD = "%load_ext stanmagic"
CONTINUES = "(../README.md#a-first-fit)"
# A fenced block, with the output or the picture that comes straight after it.
BLOCK = re.compile(
    r"^```(?P<language>\w*)\n(?P<code>.*?)\n```\n"
    r"(?:```text\n(?P<output>.*?)\n```\n|\n!\[[^\n]*\]\((?P<picture>.*?)\))?",
    re.MULTILINE | re.DOTALL,
)
NOT_CELLS = {"sh", "pycon"}  # test_docstrings.py runs the examples of the API page.
NUMBER = re.compile(r"-?\d+(?:[.,]\d+)*(?:e[-+]\d+)?")


@dataclass(frozen=True)
class Snippet:
    language: str
    code: str
    output: str | None
    picture: str | None

    @property
    def is_cell(self):
        return self.language == "python" or self.code.startswith("%%stan")


def snippets_of(page):
    """A page's own blocks, after those of the README if it says that it continues from there."""
    text = page.read_text("utf-8")
    own = [Snippet(**block.groupdict()) for block in BLOCK.finditer(text)]
    earlier = snippets_of(README) if CONTINUES in text else []
    return earlier + [snippet for snippet in own if snippet.language not in NOT_CELLS]


def words_of(text):
    """Draws differ between processors, so numbers and their alignment are left out."""
    return " ".join(NUMBER.sub("#", text).split())


def is_excerpt(excerpt, printed):
    pattern = ".*".join(re.escape(words_of(part)) for part in excerpt.split("..."))
    return re.fullmatch(pattern, words_of(printed).replace("Out[#]: ", "")) is not None


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^a-z0-9_ -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_snippets_run_and_print_what_it_shows(page, notebook, capsys):
    snippets = snippets_of(page)
    assert not snippets or snippets[0].code.startswith(LOAD)
    with pd.option_context("display.max_columns", 20, "display.width", 200):
        for snippet in snippets:
            assert snippet.language in {"python", "stan"}, snippet.code
            if snippet.is_cell:
                notebook(snippet.code.removeprefix(LOAD))  # The fixture has done that.
            else:
                stanmagic.Model(snippet.code)
            printed = capsys.readouterr().out
            assert snippet.output is None or is_excerpt(snippet.output, printed), printed


@each_page
def test_its_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https://)([^)\s]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_the_pages_that_are_tested():
    listed = set(re.findall(r"^\| \[.*?\]\((docs/.*?)\)", README.read_text("utf-8"), re.MULTILINE))
    assert listed and {ROOT / path for path in listed} == set(PAGES) - {README}


def test_the_api_page_is_current():
    script = runpy.run_path(str(ROOT / "scripts/api_reference.py"))
    assert script["PAGE"].read_text("utf-8") == script["reference"](), "Run that script again."
