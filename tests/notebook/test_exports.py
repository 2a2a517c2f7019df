"""What each kind of output leaves in an exported notebook. tests/browser looks at the page."""

import base64
import io
import pickle
import re

import nbformat
import pandas as pd
import pytest
from IPython.utils.capture import capture_output
from nbconvert import HTMLExporter
from nbconvert.preprocessors import SVG2PDFPreprocessor
from pypdf import PdfReader

OLD = "%%stan old\ndata { real y[2]; }"


@pytest.fixture
def executed(notebook, monkeypatch):
    # The cell of old syntax is there for its looks, and need not be built.
    monkeypatch.setattr(
        "stanmagic.notebook.models.Models.define", lambda _, name, make: (make(), None)
    )
    monkeypatch.setattr("stanmagic.notebook.cell_progress.follow_in_background", lambda build: None)

    def execute(cell, **variables):
        with capture_output() as captured:
            notebook("%load_ext stanmagic", cell, **variables)
        outputs = [nbformat.v4.new_output("display_data", each.data) for each in captured.outputs]
        return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=outputs)])

    return execute


@pytest.mark.parametrize(
    ("cell", "words", "pictures"),
    [
        ("fit", "<b>R-hat</b>", 2),
        ("fit.plot.intervals()", "The median", 1),
        ("display(fit.checks)", "Do not trust", 0),
        ("display(fit.loo())", "LOO", 0),
        ("display(fit.summary())", "<b>r_hat</b>", 0),
        ("display(fit.summary().round(1).head(2))", "<b>tau</b>", 0),
        ("display(fit.sensitivity())", "<b>diagnosis</b>", 0),
        ("display(fit.methods())", "We fitted", 0),
        ("%stan_compare fit, same", "<b>elpd_diff</b>", 1),
        ("%stan_hmc", "Run the cell", 1),
        (OLD, "array[2] real y", 0),
    ],
)
def test_the_sanitiser_prints_no_tag_and_drops_no_picture(
    executed, funnel_fit, cell, words, pictures
):
    saved = executed(cell, fit=funnel_fit, same=funnel_fit)
    page = HTMLExporter(sanitize_html=True).from_notebook_node(saved)[0].partition("<body")[2]
    assert re.findall(r"&lt;(?!lower=)/?\w+", page) == []
    assert words in page and page.count("<img") == pictures


def test_an_export_through_latex_has_the_plot_and_needs_no_inkscape(executed, healthy_fit):
    saved = executed("fit.plot.trace()", fit=healthy_fit)
    SVG2PDFPreprocessor(inkscape="not-installed").preprocess(saved, {})
    pdf = base64.b64decode(saved.cells[0].outputs[0].data["application/pdf"])
    (page,) = PdfReader(io.BytesIO(pdf)).pages
    assert 'alpha[<b>&"x"</b>]' in page.extract_text()


def test_a_table_is_a_dataframe_with_the_same_numbers(healthy_fit):
    table = healthy_fit.summary()
    assert table.loc["alpha[north]", "mean"] == pytest.approx(
        float(healthy_fit["alpha[north]"].mean())
    )
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(table)), table)
    stacked = pd.concat({"one": table, "two": table})._repr_html_()
    assert stacked.count("<b>one</b>") == len(table) and "&lt;b&gt;&amp;" in stacked
