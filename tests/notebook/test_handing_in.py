"""The course's first notebook through each export that a student hands in."""

import html
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from pypdf import PdfReader

pytestmark = pytest.mark.once
FIRST = Path(__file__).parents[2] / "example_notebooks" / "01_a_first_fit.ipynb"
# A label that would be LaTeX, Markdown, HTML, a citation and a Quarto code, if it were not text.
LABEL = r"\input{x} $a$ | *b* \(c\) <cite data-cite='k'>d</cite> @e {{< env PWD >}} -- Łódź"
MORE = [
    "fit.summary().round(2)",
    f"penguins['species'] = penguins.species.replace('Gentoo', {LABEL!r})\n"
    "odd = %stan_sample by_species penguins mass=body_mass_g/1000 --drop-missing --seed 1",
]
WORDS = ["No sign of sampling trouble", "mu[Chinstrap]", "Dropped 2 of 344", "We fitted", "r_hat"]


def nbconvert(*arguments):
    subprocess.run([sys.executable, "-m", "nbconvert", *map(str, arguments)], check=True)


@pytest.fixture(scope="module")
def executed(tmp_path_factory):
    path = tmp_path_factory.mktemp("handing_in") / "first.ipynb"
    notebook = nbformat.read(FIRST, 4)
    notebook.cells += map(nbformat.v4.new_code_cell, MORE)
    nbformat.write(notebook, path)
    nbconvert("--to=notebook", "--execute", "--inplace", path)
    return path


@pytest.fixture(scope="module")
def n_pictures(executed):
    outputs = [o for cell in nbformat.read(executed, 4).cells for o in cell.get("outputs", ())]
    count = sum("image/svg+xml" in output.get("data", ()) for output in outputs)
    assert count >= 5
    return count


@pytest.fixture
def quarto():
    return shutil.which("quarto") or pytest.skip("Quarto is not installed")


def text_of(markup):
    return " ".join(html.unescape(re.sub("<[^>]*>", "", markup)).split())


def test_jupyterlabs_default_html(executed, n_pictures):
    # The sanitiser garbles Markdown cells and pandas' own tables, which are not ours.
    notebook = nbformat.read(executed, 4)
    notebook.cells = [
        c for c in notebook.cells if c.cell_type == "code" and "head()" not in c.source
    ]
    nbformat.write(notebook, ours := executed.with_stem("ours"))
    nbconvert("--to=html", "--sanitize-html", "--no-input", ours)
    page = ours.with_suffix(".html").read_text(encoding="utf-8").partition("<body")[2]
    assert [words for words in [*WORDS, LABEL] if words not in text_of(page)] == []
    assert set(re.findall(r"&lt;/?(\w+)", page)) <= {"cite", "lower"}
    assert page.count("<img") == n_pictures


def test_latex(executed, n_pictures):
    if shutil.which("pandoc") is None:
        pytest.skip("Pandoc is not installed")
    nbconvert("--to=latex", "--no-input", executed)
    latex = (
        executed.with_suffix(".tex").read_text(encoding="utf-8").partition("\\begin{document}")[2]
    )
    assert "No sign of sampling trouble" in " ".join(latex.split()) and "longtable" in latex
    assert "\\input{" not in latex and "\\cite" not in latex
    pictures = re.findall(r"\{(first_files/[^{}]*)\}", latex)
    texts = [PdfReader(executed.parent / name).pages[0].extract_text() for name in pictures]
    assert len(texts) == n_pictures and all(texts) and any("mu[Gentoo]" in t for t in texts)


def test_quarto_to_html(executed, n_pictures, quarto):
    subprocess.run([quarto, "render", executed, "--to", "html"], check=True)
    page = executed.with_suffix(".html").read_text(encoding="utf-8").partition("<body")[2]
    assert [words for words in WORDS if words not in text_of(page)] == []
    assert page.count("<img") == n_pictures


def test_quarto_to_word(executed, n_pictures, quarto):
    subprocess.run([quarto, "render", executed, "--to", "docx"], check=True)
    with zipfile.ZipFile(executed.with_suffix(".docx")) as document:
        body = document.read("word/document.xml").decode()
    assert [words for words in [*WORDS, f"mu[{LABEL}]"] if words not in text_of(body)] == []
    assert body.count("<w:drawing>") == n_pictures and body.count("<w:tbl>") >= 5
