"""Text that is fitted to its room."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stanmagic import plots
from stanmagic.lettering import HEADING, TICK, fit

LONG = "alpha[Northern General Hospital, {} wing, long-term care of patients, ward {}]"


def test_what_tells_labels_apart_is_kept():
    ends = [("east", 1), ("west", 1), ("west", 12)]
    fitted = fit([LONG.format(*each) for each in ends], TICK, 170)
    for side, ward in ends:
        short = fitted[LONG.format(side, ward)]
        assert short.startswith("alp") and side in short and short.endswith(f" {ward}]")


@settings(deadline=None)
@given(
    st.sets(st.text("aW_ 7.é漢", min_size=1, max_size=60), max_size=12),
    st.integers(70, 250),
    st.integers(1, 3),
)
def test_any_labels_fit_and_stay_distinct(labels, room, lines):
    fitted = fit([f"a[{label}]" for label in labels], HEADING, room, lines).values()
    assert len(set(fitted)) == len(labels)
    assert all(HEADING.width(each) <= room and each.count("\n") < lines for each in fitted)


@pytest.mark.parametrize("lines", [1, 3])
def test_a_number_is_whole_or_absent(lines):
    for room in range(60, 200, 3):
        (fitted,) = fit(["chain 12: E-BFMI -0.88 in 1,400"], HEADING, room, lines).values()
        assert set(re.findall(r"-?\d[\d.,]*", fitted)) <= {"12", "-0.88", "1,400"}


@pytest.mark.parametrize(("width", "columns"), [(780, 4), (570, 2), (270, 1)])
def test_panels_are_rearranged_before_their_titles_are_touched(tree, rng, width, columns):
    draws = rng.normal(size=(4, 100))
    layout = plots.energy(tree({"energy": draws}, a=draws)).layout_at(width)
    assert max(cell.column for cell in layout.cells) + 1 == columns
    assert [cell.title for cell in layout.cells] == [cell.panel.title for cell in layout.cells]
    assert np.isclose(layout.width, width, atol=10)


def test_a_narrow_corner_plot_breaks_no_word_and_stands_long_numbers_on_end(tree, rng):
    names = [f"mu[{species}]" for species in ("Adelie", "Chinstrap", "Gentoo")]
    draws = rng.normal(80_000, 5_000, (4, 100, 3))
    labelled = tree(mu=draws)["posterior"].to_dataset().assign_coords(mu_0=[n[3:-1] for n in names])
    bottom = plots.corner(labelled).layout_at(270).cells[-3:]
    assert "Chinstrap]" in bottom[1].across.name.splitlines()
    assert all(cell.across.upright and len(cell.across.ticks) > 1 for cell in bottom)
    assert not plots.corner(labelled / 10_000).layout.cells[-1].across.upright
