import io
import string

import matplotlib.image
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from somsweep.render.charts import Axis, heat_map, histogram
from somsweep.render.colours import nth_colour
from somsweep.render.drawing import Drawing, Figure, Inset, Letter, Text
from somsweep.render.figure_files import figure_file
from somsweep.render.sequence_figures import aligned_logos, letter_heights, logo, small_logo


@pytest.mark.parametrize(
    ("format", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF"), ("png", b"\x89PNG")]
)
def test_figures_are_signed_and_take_names_as_text(format, start):
    figure = Figure([logo(np.eye(4), title="$\\nonsense$ \u4e2d")], {"_$\\x$": "#0072b2"})
    content = figure_file(figure, format)
    assert content.startswith(start)
    assert b"Made by somsweep" in content


def test_a_logos_letters_are_as_tall_as_their_information():
    matrix = [[8, 0, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1], [0, 0, 0, 0]]
    np.testing.assert_allclose(
        letter_heights(matrix), [[2, 0, 0, 0], [0.5, 0.5, 0, 0], [0] * 4, [0] * 4]
    )
    drawn = [(item.letter, item.y, item.height) for item in small_logo(matrix, height=40).items]
    assert drawn == [("A", 0, 40), ("A", 30, 10), ("C", 20, 10)]


def test_every_letter_fills_the_height_of_its_box_and_looks_like_no_other():
    letters = [
        Letter(x, 30 * n, 0, 25, 40, "#000000") for n, x in enumerate(string.ascii_uppercase)
    ]
    png = figure_file(Figure([Drawing(30 * 26, 40, letters)]), "png")
    ink = matplotlib.image.imread(io.BytesIO(png))[32:112, 32 : 32 + 60 * 26, 0] < 0.5
    boxes = np.split(ink, 26, axis=1)
    assert all(box.any(axis=1).mean() > 0.97 for box in boxes)
    assert len({box.tobytes() for box in boxes}) == 26


def test_aligned_logos_line_up():
    known = np.eye(4)[[0, 0, 0, 1, 2, 3]]
    drawing = aligned_logos([("ours", known[3:], 0), ("theirs", known, -3)])
    ours, theirs = (
        {letter.letter: inset.x + letter.x for letter in inset.drawing.items}
        for inset in drawing.items
        if isinstance(inset, Inset)
    )
    assert ours == pytest.approx({letter: theirs[letter] for letter in "CGT"})


@given(st.floats(-1e12, 1e12), st.floats(1e-6, 1e3))
def test_ticks_lie_on_their_axis_and_say_their_values(start, relative_length):
    length = relative_length * max(abs(start), 1e-9)
    axis = Axis.of_numbers("", start, start + length)
    assert 2 <= len(axis.ticks) <= 6
    for value, label in axis.ticks:
        assert start - length / 100 <= value <= start + 1.01 * length
        assert float(label.replace(",", "")) == pytest.approx(value, abs=length / 100)


def test_a_histogram_counts_values_beyond_its_ends():
    chart = histogram([-9, 0.5, 9, 9, 9, 9, 9], 3, Axis.of_numbers("", 0, 1), "")
    assert "5" in [getattr(item, "text", "") for item in chart.items]


def test_many_series_have_different_colours():
    assert len({nth_colour(number) for number in range(200)}) == 200


@pytest.mark.parametrize("name", ["S", "a set with a long name "])
def test_a_heat_map_labels_every_column(name):
    across = Axis.of_labels("", [f"{name}{number}" for number in range(40)])
    levels = np.full((2, 40), 0.5)
    chart = heat_map(levels, across, Axis.of_labels("", "ab"), texts=levels.astype(str))
    written = {item.text for item in chart.items if isinstance(item, Text)}
    assert written >= {label for _, label in across.ticks}
