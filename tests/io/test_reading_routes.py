"""Parsing whole columns with pandas gives the same table as parsing each cell does."""

import io

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from glassfit.errors import GlassfitError
from glassfit.io.tables import cells, column_types, delimited
from glassfit.io.tables.layout import HEAD_ROWS
from tests.io.files import read_with_remarks

ROWS = 2 * HEAD_ROWS
STARTS = {
    "identifiers": [f"K{row}" for row in range(ROWS)],
    "levels": ["Oslo", "New York"] * (ROWS // 2),
    "days": ["2024-01-31", "2024-02-01"] * (ROWS // 2),
    "times": [f"2024-01-31 05:{row // 60:02}:{row % 60:02}" for row in range(ROWS)],
    "whole": [str(row) for row in range(ROWS)],
}
ODD_TEXT = [
    *["", "N/A", "NA", "nan", "inf", "01234", "1.50", "TRUE", "123456789012345678901", "oslo"],
    *[" K7", "K7 ", "K7\t", "K7\x1f", "K7\xa0", "Zu\u0308rich", '"K7\n"', '"a,""b"""', "Total"],
]
ODD_TIMES = [
    *["", "NaT", "now", "today", "2024", "20240131", "2024-01-31", "2024-01-31 05"],
    *["2024-01-31T05:06:07", "2024-01-31 05:06", "2024-01-31 05:06:07.123456789"],
    *["2024-01-31 05:06+02", "2024-01-31 05+02:00", "2024-01-31 05:06:07Z", " 2024-01-31 05:06  "],
    *["2023-02-29 05:06:07", "2024-01-31 24:00:00", "2024-01-31 05:60:00"],
    *["0000-01-01 00:00:00", "0001-01-01 00:00:00", "9999-12-31 23:59:59", "01/02/2024 05:06:07"],
]


def outcome(text):
    try:
        return read_with_remarks(io.StringIO(text))
    except GlassfitError as error:
        return pd.DataFrame(), str(error)


def every_column_as_text(index, body, width, *_):
    frame = index.read_csv(body, usecols=range(width), dtype=object)
    return [frame[at].to_numpy() for at in frame]


def assert_routes_agree(values, monkeypatch):
    text = "n,x\n" + "".join(f"{row % 7},{value}\n" for row, value in enumerate(values))
    with monkeypatch.context() as patch:
        patch.setattr(cells, "_SAMPLE_CELLS", 10)  # treat the file as a large one
        found, said = outcome(text)
    monkeypatch.setattr(delimited, "_parse_columns", every_column_as_text)
    monkeypatch.setattr(column_types, "parse_timestamps", lambda column: column)
    expected, expected_said = outcome(text)
    assert said == expected_said
    assert_frame_equal(found, expected, check_exact=True)


@pytest.mark.parametrize("start", ["identifiers", "levels"])
@pytest.mark.parametrize("last", ODD_TEXT)
def test_an_odd_last_cell_of_text(start, last, monkeypatch):
    assert_routes_agree([*STARTS[start], last], monkeypatch)


@pytest.mark.parametrize("last", ODD_TIMES)
def test_an_odd_last_time(last, monkeypatch):
    assert_routes_agree([*STARTS["times"], last], monkeypatch)


def test_a_leap_second_among_times_is_the_start_of_the_next_minute():
    table, said = outcome("time\n2024-01-31 05:06:07\n2024-01-31 23:59:60\n")
    assert (table["time"][1], said) == (pd.Timestamp("2024-02-01"), [])


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("rest", ["01234", "1.50", "TRUE", "", "word", "03/04/2024 05:06:07"])
def test_a_part_of_the_file_that_pandas_would_give_another_type(start, rest, monkeypatch):
    assert_routes_agree([*STARTS[start], *[rest] * ROWS], monkeypatch)


@pytest.mark.parametrize("first", ["7", "word"])
@pytest.mark.parametrize("rest", ["01234", "TRUE"])
def test_a_file_so_long_that_pandas_infers_types_in_parts(first, rest, monkeypatch):
    # For two columns, pandas infers a type for each 2**18 rows.
    assert_routes_agree([first] * 2**18 + [rest] * 10, monkeypatch)


@pytest.mark.parametrize("clock", ["T05:06", " 05:06:07", " 05:06:07.25", "T05:06:07.123456789"])
def test_each_precision_of_time(clock, monkeypatch):
    assert_routes_agree([f"{year}-02-28{clock}" for year in range(1900, 2100)], monkeypatch)


@pytest.mark.parametrize("time", ["2024-01-31 05:06", "2024-01-31"])
@pytest.mark.parametrize("last", ["2024-02-01 07:08", ""])
def test_the_table_can_be_changed_in_place(time, last):
    table, _ = outcome(f"name,time\nAda,{time}\nBo,{last}\n")
    table.iloc[0] = table.iloc[1]
    assert table.duplicated().tolist() == [False, True]
