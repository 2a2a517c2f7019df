"""Plots saved as PNG and PDF, read back by other libraries."""

import errno
import os

import matplotlib
import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from stanmagic import StanError, plots
from stanmagic.plots import marks
from stanmagic.plots.marks import Axis, Panel


@pytest.fixture
def square():
    """On axes from 0 to 10: a red bar over the lower left, and a green dot at (8, 9)."""
    drawn = [marks.bars(0, 5, 0, 8, colour="#ff0000"), marks.dots(8, 9, colour="#00ff00", size=6)]
    return plots.Plot("Square", "", [[Panel(drawn, Axis(low=0, high=10), Axis(low=0, high=10))]])


def test_a_png_is_sharp_white_and_true_whatever_the_user_s_theme(square, tmp_path):
    with matplotlib.rc_context({"savefig.facecolor": "black", "text.usetex": True}):
        path = square.save(tmp_path / "a.PNG")
        assert matplotlib.rcParams["savefig.facecolor"] == "black"
    with Image.open(path) as image:
        assert image.info["dpi"] == pytest.approx((300, 300), abs=0.1) and image.width > 2000
        pixels = np.asarray(image.convert("RGBA"))
    assert all((edge == 255).all() for edge in (pixels[[0, -1]], pixels[:, [0, -1]]))
    red, green = (np.argwhere((pixels[..., :3] == c).all(-1)) for c in ([255, 0, 0], [0, 255, 0]))
    (top, left), (bottom, right), (y, x) = red.min(0), red.max(0), green.mean(0)
    assert 5 * (x - left) / (right - left) == pytest.approx(8, abs=0.05)
    assert 8 * (bottom - y) / (bottom - top) == pytest.approx(9, abs=0.1)


def test_a_pdf_has_real_text_and_no_bitmap(tree, rng, tmp_path):
    names = ["σ_Zürich", "$5 to $6"]
    x = tree(**{name: rng.normal(size=(2, 50)) for name in names})
    (page,) = PdfReader(plots.density(x).save(tmp_path / "a.pdf")).pages
    assert all(words in page.extract_text() for words in [*names, "Density", "chain 2"])
    assert not page.images
    assert {font.get_object()["/Subtype"] for font in page["/Resources"]["/Font"].values()} == {
        "/Type0"
    }


def test_a_file_says_its_interval_s_width_and_what_was_left_out(tree, rng, tmp_path):
    draws = rng.normal(size=(2, 50))
    draws[0, 0] = np.nan
    plot = plots.intervals(tree(a=draws), prob=0.95)
    text = PdfReader(plot.save(tmp_path / "a.pdf")).pages[0].extract_text()
    assert "50% and 95% intervals" in text and "are not shown" in text
    assert "50% and 95% intervals" in plot.save(tmp_path / "a.svg").read_text(encoding="utf-8")


def test_every_kind_of_mark_is_painted_despite_gaps(tmp_path):
    x, y = np.arange(4), np.array([1, 2, np.nan, 3])
    drawn = [
        marks.line([0, 1, 2, 3], y, colour="#100000", size=4),
        marks.lines(x, [y + 1, y + 2], colour="#200000", size=4),
        marks.dots(x, y + 3, colour="#300000", size=4),
        marks.band(x, y + 4, y + 5, colour="#400000"),
        marks.bars(x, x + 0.5, -2, y - 4, colour="#500000"),
        marks.segments(x, x + 0.5, y + 7, y + 7, colour="#600000", size=4),
        marks.hline(12, colour="#700000", size=4),
        marks.vline(5, colour="#800000", size=4),
    ]
    with Image.open(plots.Plot("", "", [[Panel(drawn)]]).save(tmp_path / "a.png")) as image:
        painted = {colour for _, colour in image.convert("RGB").getcolors(10**6)}
    assert {(red, 0, 0) for red in range(16, 144, 16)} <= painted


def test_a_letter_that_no_font_has_is_reported(square, tmp_path):
    with pytest.warns(UserWarning, match="No font on this computer has") as caught:
        plots.Plot("\U00012000\U000187f0", "", square.grid).save(tmp_path / "a.pdf")
    assert [each.filename for each in caught] == [__file__]


def test_a_missing_folder_is_named(square, tmp_path):
    with pytest.raises(StanError, match=r"Make the folder .*figures first"):
        square.save(tmp_path / "figures" / "a.pdf")


@pytest.mark.parametrize("name", ["a.pdf", "a.svg"])
def test_a_full_disk_costs_no_earlier_file(square, tmp_path, monkeypatch, name):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    earlier = square.save(tmp_path / name).read_bytes() + b"earlier"
    (tmp_path / name).write_bytes(earlier)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StanError, match=r"No space left on device\. Free some"):
        square.save(tmp_path / name)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == {name: earlier}
