import dataclasses

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.core.summary import Grid, Note, Summary
from glassfit.tables.formatting import format_number, format_together

ROWS = ["first", "second"]


@pytest.fixture
def explanation():
    return gf.Explanation(
        output=np.array([12.0, 7.5]),
        base=np.array([10.0, 10.0]),
        contributions=pd.DataFrame({"a": [1.0, 0], "b": [-2.0, -3], "c": [3.0, 0.5]}, ROWS),
        contributions_std=pd.DataFrame({"a": [1.0, 0], "b": [2.0, 1], "c": [0.5, 1]}, ROWS),
        values=pd.DataFrame({"a": [5, 4], "b": ["<b>", None], "c": [0.25, np.nan]}, ROWS),
        reference=pd.Series({"a": 4, "b": "x", "c": 0.0}),
        target="price",
        scale="target",
        method="made up",
        notes=pd.Series(["", "c is missing"], ROWS),
    )


def test_the_long_table(explanation):
    long = explanation.to_frame(level=0.9)
    assert list(long) == ["row", "column", "value", "contribution", "lower", "upper"]
    assert long.iloc[1, :4].tolist() == ["first", "b", "<b>", -2]
    assert_allclose(long.loc[1, ["lower", "upper"]].tolist(), [-2 - 3.2897, -2 + 3.2897], atol=1e-4)
    with_t = dataclasses.replace(explanation, degrees_of_freedom=4).to_frame()
    assert with_t["upper"][0] == pytest.approx(1 + 2.776445)
    assert dataclasses.replace(explanation, contributions_std=None).to_frame()["lower"].isna().all()


def test_the_largest_keep_the_sum(explanation):
    table = explanation.largest(0, top=1)
    assert table["column"].tolist() == ["c", "2 other columns"]
    assert table["contribution"].tolist() == [3, -1]
    assert explanation.largest(-1)["value"].tolist() == ["missing", "missing", "4"]


def test_bad_arguments(explanation):
    with pytest.raises(gf.GlassfitError, match="no row 2 among 2 rows"):
        explanation.plot(row=2)
    with pytest.raises(gf.GlassfitError, match="between 0 and 1"):
        explanation.to_frame(level=95)
    with pytest.raises(dataclasses.FrozenInstanceError):
        explanation.base = 0


def test_the_plot_shows_the_numbers(explanation):
    axes = explanation.plot(row=0).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == [
        "c = 0.25",
        "b = <b>",
        "a = 5",
    ]
    assert [bar.get_width() for bar in axes.patches] == [3, -2, 1]
    error_bars = np.array(axes.collections[0].get_segments())[:, :, 0]
    assert_allclose(error_bars, [[2.02, 3.98], [-5.92, 1.92], [-0.96, 2.96]], atol=1e-3)
    boxes = explanation.plot_effects(row=1).axes[0]
    assert [label.get_text() for label in boxes.get_yticklabels()] == ["b", "c", "a"]


def test_it_prints_and_renders_with_text_as_text(explanation):
    assert "Row second: price is 7.5, from a base of 10" in repr(explanation)
    assert "&lt;b&gt;" in explanation._repr_html_()
    summary = Summary("<t>", (Note("<n>"), Grid("<g>", ("<h>", "n"), (("日本", 1.5), ("a", 10)))))
    assert not any(tag in summary._repr_html_() for tag in ("<t>", "<n>", "<g>", "<h>"))
    assert str(summary).splitlines()[-2:] == ["  日本  1.5", "  a      10"]


def test_numbers_as_text():
    cases = {1234567.8: "1,234,568", 0.00012344: "0.0001234", 2.5: "2.5", 1e-9: "1e-09", 100: "100"}
    assert {number: format_number(number) for number in cases} == cases
    assert format_together([12.34, -0.01, 0], signed=True) == ["+12.3", "+0.0", "0.0"]
