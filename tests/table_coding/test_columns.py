"""How columns are understood at fitting and matched at prediction."""

import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from glassfit import GlassfitError, GlassfitWarning
from glassfit.tables.columns import UNSEEN
from glassfit.tables.conversion import as_frame, as_target, as_weights
from glassfit.tables.formulas.design import PlainTerms
from glassfit.tables.schema_inference import infer_table


def infer(X, y=None):
    frame, named = as_frame(pd.DataFrame(X) if isinstance(X, dict) else X)
    y = np.arange(len(frame), dtype=float) if y is None else y
    return infer_table(frame, named, list(frame), y, None)


def recode(fitted, new):
    return infer({"c": fitted})[0].schema.code(pd.DataFrame({"c": new}), "M").values()[:, 0]


DAYS = ["1970-01-02", "1970-01-11", None]


@pytest.mark.parametrize(
    "column",
    [
        DAYS,
        pd.to_datetime(DAYS),
        pd.to_datetime(DAYS).as_unit("ns"),
        pd.to_datetime(DAYS).tz_localize("UTC").tz_convert("Asia/Tokyo"),
        pd.PeriodIndex(DAYS, freq="D"),
        [datetime.date(1970, 1, 2), datetime.date(1970, 1, 11), None],
        pd.to_timedelta([1, 10, None], "D"),
        [decimal.Decimal(1), decimal.Decimal(10), None],
        pd.array([1, 10, None], dtype="Int8"),
    ],
)
def test_dates_and_numbers_of_every_type_become_days_and_floats(column):
    table, _ = infer({"c": column})
    assert_array_equal(table.values()[:, 0], [1, 10, np.nan])
    schema = table.schema
    assert schema.code(schema.decode(schema.centre).to_frame().T, "M").values() == 5.5


def test_polars_types():
    day = datetime.datetime(1970, 1, 3, tzinfo=datetime.UTC)
    frame = pl.DataFrame(
        {
            "date": [day.date(), None],
            "zoned": pl.Series([day, None]).dt.convert_time_zone("Asia/Tokyo"),
            "flag": [True, None],
            "size": pl.Series(["small", "big"], dtype=pl.Enum(["small", "big"])),
            "count": [3, None],
        }
    )
    assert_array_equal(infer(frame)[0].values(), [[2, 2, 0, 0, 3], [np.nan, np.nan, 1, 1, np.nan]])


def test_a_date_is_not_taken_for_a_number_or_for_one_in_another_zone():
    dates = pd.to_datetime(DAYS)
    with pytest.raises(
        GlassfitError, match="held dates without a time zone in fitting, but row 0 has '5'"
    ):
        recode(dates, [5])
    with pytest.raises(GlassfitError, match="without a time zone"):
        recode(dates, dates.tz_localize("Asia/Tokyo"))
    with pytest.raises(GlassfitError, match="held numbers"):
        recode([1.0, 2.0], dates)


def test_a_time_without_a_zone_among_zoned_ones_is_not_taken_for_utc():
    zoned = pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")
    assert_allclose(recode(zoned, ["1970-01-02T06:00+06:00", "1970-01-02T00:00Z"]), 1)
    texts = ["1970-01-02T06:00+06:00", "1970-01-02T06:00"]
    for mixed in (texts, texts[::-1], [datetime.datetime.fromisoformat(t) for t in texts]):
        with pytest.raises(GlassfitError, match="lacks a time zone"):
            recode(zoned, mixed)


def test_dates_match_in_another_resolution_or_as_a_category():
    dates = pd.Series(pd.to_datetime(DAYS))
    for kind in ("datetime64[s]", "datetime64[ns]", "category"):
        assert_array_equal(recode(dates, dates.astype(kind)), [1, 10, np.nan])


def test_the_mean_of_short_durations_is_not_rounded_away():
    column = infer({"c": pd.to_timedelta([10, 20, 60], "ms")})[0].schema.columns[0]
    assert column.decode(column.mean) == pd.Timedelta(30, "ms")


def test_the_widest_numbers():
    wide = pl.DataFrame({"c": pl.Series([2**100, None, 0], dtype=pl.Int128)})
    assert_array_equal(infer(wide)[0].values()[:, 0], [2.0**100, np.nan, 0])
    with pytest.raises(GlassfitError, match="'c' holds a number over 1e"):
        infer({"b": [1, 2, 3], "c": [-1.79e308, -1.79e308, 0]})


def test_numbers_may_come_as_text_but_a_word_is_located():
    assert_array_equal(recode([1.0, 2.0], ["3.5", None]), [3.5, np.nan])
    with pytest.raises(GlassfitError, match="row 1 has 'high'"):
        recode([1.0, 2.0], ["3.5", "high"])


def test_levels_match_in_another_case_or_type_unless_that_is_ambiguous():
    assert_array_equal(recode(["Gentoo", "Adelie"] * 2, ["gentoo ", "ADELIE", "x"]), [1, 0, UNSEEN])
    assert_array_equal(recode(pd.Categorical([4, 6]), ["6", 4.0, "06"]), [1, 0, UNSEEN])
    assert_array_equal(recode([True, False], ["TRUE", 0, 1]), [1, 0, 1])
    assert_array_equal(recode(["ab", "AB"] * 2, ["ab", "Ab"]), [1, UNSEEN])


def test_terms_and_their_design():
    table, _ = infer(
        {
            "age": [10, np.nan, 40, 10],
            "race": ["white", "black", None, "white"],
            "size": pd.Categorical(["s", "l", "s", "s"], categories=["xs", "s", "l"]),
        }
    )
    terms = PlainTerms(table.schema.columns)
    assert terms.names == ["age", "age[missing]", "race[white]", "race[missing]", "size[l]"]
    assert_array_equal(terms.design(table.values())[1:3], [[20, 1, 0, 0, 1], [40, 0, 0, 1, 0]])
    assert_allclose(terms.design(np.array([[5.0, UNSEEN, 0]])), [[5, 0, 0.5, 0.25, 0]])


@pytest.mark.parametrize("copies", [1, 2])
def test_identifiers_are_left_out_but_numbers_and_paired_subjects_are_not(copies):
    n = 60
    frame = pd.DataFrame(
        {
            "id": [f"A{i}" for i in range(n)],
            "number": range(n),
            "subject": [f"S{i // 2}" for i in range(n)],
            "empty": np.nan,
        }
    )
    table, remarks = infer(pd.concat([frame] * copies), np.tile(np.arange(n, dtype=float), copies))
    assert table.schema.used == ["number", "subject"]
    assert [remark.split("'")[1] for remark in remarks] == ["id", "empty"]


def test_too_many_levels_and_numbers_as_text_are_remarked():
    many = pd.Categorical([f"z{i % 1001}" for i in range(9000)])
    text = [str(i % 40) if i % 9 else "?" for i in range(9000)]
    table, remarks = infer({"zip": many, "power": text})
    assert table.schema.used == ["power"]
    assert "at most 1,000" in remarks[0]
    assert "numbers as text, among words such as '?'" in remarks[1]


def test_a_table_of_floats_is_not_copied():
    array = np.random.default_rng(0).normal(size=(50, 3))
    for X in (array, pd.DataFrame(array, copy=False)):
        assert all(np.shares_memory(cells, array) for cells in infer(X)[0].cells)


def test_matching_by_position_and_by_name():
    named, unnamed = infer({"a": [1, 2], "b": [3, 4]})[0].schema, infer([[1, 3], [2, 4]])[0].schema
    with pytest.warns(GlassfitWarning, match="no column names"):
        assert_array_equal(named.code([[5, 6]], "M").values(), [[5, 6]])
    assert_array_equal(unnamed.code(pd.DataFrame({"x1": [6], "x0": [5]}), "M").values(), [[5, 6]])
    with pytest.raises(GlassfitError, match="X has 3 features, but M is expecting 2"):
        unnamed.code([[1, 2, 3]], "M")
    with pytest.raises(GlassfitError, match="More than one column is called 'a'"):
        as_frame(pd.DataFrame([[1, 2]], columns=["a", "a"]))


def test_lists_keep_numbers_beside_words_and_masks_become_gaps():
    assert_array_equal(infer([[1.5, "red"], [2.5, "red"]])[0].values(), [[1.5, 0], [2.5, 0]])
    masked = np.ma.masked_equal([[1], [-999], [3]], -999)
    assert_array_equal(infer(masked)[0].values()[:, 0], [1, np.nan, 3])


def test_targets_and_weights():
    index = pd.Index([10, 11, 12])
    with pytest.warns(GlassfitWarning, match="another order"):
        as_target(pd.Series([1, 2, 3], index=[12, 11, 10]), index)
    for target, message in [
        ([1, 2], "has 2 rows, but X has 3"),
        ([1, np.inf, 2], "row 11 has 'inf'"),
        (["1", "b", "c"], "row 11 has 'b'"),
        (pd.Series(pd.date_range("2020", periods=3)), "must hold real numbers"),
    ]:
        with pytest.raises(GlassfitError, match=message):
            as_target(target, index)
    with pytest.raises(GlassfitError, match="negative in row 12"):
        as_weights([1, 0, -1], index)
