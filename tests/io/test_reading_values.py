"""What a column's cells become: numbers, dates, booleans or text."""

import io
import re

import pandas as pd
import pytest

from glassfit.errors import GlassfitError
from glassfit.io.tables.layout import HEAD_ROWS
from tests.io.files import read_with_remarks


def read(cells, beside="1", separator=";", **options):
    """Read cells as column x of a file. Return them, with None if missing, and the remarks."""
    lines = [f"y{separator}x", *(f"{beside}{separator}{cell}" for cell in cells)]
    table, remarks = read_with_remarks(io.StringIO("\n".join(lines)), **options)
    return [None if pd.isna(value) else value for value in table["x"]], " ".join(remarks)


@pytest.mark.parametrize(
    ("cells", "values", "remark"),
    [
        (["1.200", "0.455"], [1.2, 0.455], ""),
        (["1.200", "3,5"], [1200, 3.5], ""),
        (["1,234,567", "1,200"], [1234567, 1200], ""),
        (["1 234,5", "2\xa0000", "3\u202f000"], [1234.5, 2000, 3000], ""),
        (["1'234.5", "12,34,567"], [1234.5, 1234567], ""),
        (["−2", "3-", "+4", "１２", ".5", "1E3"], [-2, -3, 4, 12, 0.5, 1000], ""),
        (["1", "-inf"], [1, float("-inf")], ""),
        (["007.5", "05"], [7.5, 5], ""),
        (["9007199254740993", "1"], [9007199254740993, 1], ""),
        (["7.1%", "100 %"], [0.071, 1], "percentages as fractions"),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4], "the unit '$'"),
        (["3,5 €", "4 €"], [3.5, 4], "the unit '€'"),
        (["12 kg", "3.5 kg"], [12, 3.5], "the unit 'kg'"),
        (["(12.5)", "3"], [-12.5, 3], "brackets as negative"),
        (["1", "-", "#DIV/0!"], [1, None, None], "2 cells without a number"),
        (["", "NA"], [None, None], ""),
        (["TRUE", "false", ""], [True, False, None], ""),
    ],
)
def test_numbers_and_booleans(cells, values, remark):
    found, remarks = read(cells)
    assert found == values
    assert remark in remarks if remark else not remarks


@pytest.mark.parametrize(
    "cells",
    [
        ["01234", "10"],
        ["123456789012345678901", "1"],
        ["1 good", "2 misty", "1 good"],
        ["10²", "10³"],
        ["1.2.10", "1.3.11"],
        ["2011-12", "2012-13"],
        ["Yes", "No", "None"],
        ["NA", "US", "DE"],
        ["=1+1", "@x"],
    ],
)
def test_what_stays_text(cells):
    assert read(cells)[0] == cells


def test_long_identifiers_survive_a_missing_value():
    assert read(["9007199254740993", ""])[0] == ["9007199254740993", None]


def test_na_in_text_is_a_missing_value_where_the_files_numbers_use_it():
    text = "mass,sex,land\n1,MALE,NA\nNA,NA,US\n3,FEMALE,DE\n"
    table, _ = read_with_remarks(io.StringIO(text))
    assert table["sex"].isna().tolist() == [False, True, False]
    assert table["land"].tolist() == ["NA", "US", "DE"]


def test_levels_that_differ_in_case_are_merged():
    cells = ["gentoo ", "Gentoo", "Adelie", "Gentoo"]
    values, remarks = read(cells)
    assert values == ["Gentoo", "Gentoo", "Adelie", "Gentoo"]
    assert "'gentoo' as 'Gentoo'" in remarks
    assert read(cells, types={"x": "text"}) == (["gentoo", "Gentoo", "Adelie", "Gentoo"], "")


@pytest.mark.parametrize(
    ("cell", "options", "value"),
    [
        ("1.200", {"separator": ","}, 1.2),
        ('"1,200"', {"separator": ","}, 1200),
        ("1.200", {"beside": "0.5"}, 1.2),
        ("1.200", {"beside": "0,5"}, 1200),
        ("1,200", {"beside": "0,5"}, 1.2),
        ("1.200", {"decimal": "."}, 1.2),
        ("1.200", {"decimal": ","}, 1200),
        ("03/04/2024", {"beside": "31/01/2024"}, pd.Timestamp("2024-04-03")),
        ("03/04/2024", {"beside": "01/31/2024"}, pd.Timestamp("2024-03-04")),
        ("03/04/2024", {"date_order": "mdy"}, pd.Timestamp("2024-03-04")),
        ("03-04-05", {"date_order": "ymd"}, pd.Timestamp("2003-04-05")),
    ],
)
def test_the_rest_of_the_file_or_an_option_resolves_an_ambiguity(cell, options, value):
    assert read([cell], **options)[0] == [value]


@pytest.mark.parametrize(
    ("cell", "iso", "remark"),
    [
        ("2024/1/31", "2024-01-31", ""),
        ("31.01.2024", "2024-01-31", ""),
        ("05/05/2024", "2024-05-05", ""),
        ("Wed, 31 Jan 2024", "2024-01-31", ""),
        ("January 31st, 2024", "2024-01-31", ""),
        ("2024-01", "2024-01-01", ""),
        ("1/31/2024 1:05 PM", "2024-01-31 13:05", ""),
        ("1/31/2024 12:05:09 am", "2024-01-31 00:05:09", ""),
        ("2024-01-31T10:00:00.25", "2024-01-31 10:00:00.25", ""),
        ("03.04.2024", "2024-04-03", "day first"),
        ("31-Jan-99", "1999-01-31", "two-digit years"),
        ("31/01/24", "2024-01-31", "two-digit years"),
        ("2024-01-31T01:00+02:00", "2024-01-30 23:00", "to UTC"),
    ],
)
def test_dates(cell, iso, remark):
    values, remarks = read([cell, "NA"])
    assert values == [pd.Timestamp(iso), None]
    assert remark in remarks if remark else not remarks


def test_a_column_of_timestamps():
    cells = ["2024-01-31 05:06:07", "", "2024-02-01 23:00:00"]
    assert read(cells) == ([pd.Timestamp(cells[0]), None, pd.Timestamp(cells[2])], "")
    with pytest.raises(GlassfitError, match="'now' on line 5"):
        read([*cells, "now"])


def test_a_time_zone_does_not_spread_to_the_next_cell():
    values, _ = read(["2024-01-31T05:00+02:00", "2024-01-31T05:00"])
    assert [value.hour for value in values] == [3, 5]


@pytest.mark.parametrize(
    ("cells", "options", "message", "option"),
    [
        (["5", "1.200"], {}, "'1.200' on line 3 could have", "decimal"),
        (["03/04/2024"], {}, "date_order='dmy' for day first", "date_order"),
        (["1", "heavy", "3"], {}, "'heavy' on line 3", "types"),
        (["1.5", "2.5", "3,5"], {}, "'3,5' on line 4", "types"),
        (["1.200", "2.5"], {"decimal": ","}, "'2.5' on line 3", "types"),
        (["5%", "6%", "7"], {}, "'7' on line 4", "types"),
        (["$5", "$6", "€7"], {}, "'€7' on line 4", "types"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], {}, "'2024-02-30' on line 3", "types"),
        (["13/01/2024", "01/14/2024"], {}, "'01/14/2024' on line 3", "types"),
        (["heavy"], {"hints": {"x": "number"}}, "types={'x': 'number'}", "types"),
        (["maybe"], {"hints": {"x": "boolean"}}, "'maybe' on line 2", "types"),
    ],
)
def test_ambiguous_values_are_refused(cells, options, message, option):
    with pytest.raises(GlassfitError, match=re.escape(message)) as caught:
        read(cells, **options)
    assert caught.value.option == option


@pytest.mark.parametrize("option", ["types", "hints"])
@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("text", ["10", "1.50", ""], ["10", "1.50", None]),
        ("number", ["01234"], [1234]),
        ("boolean", ["yes", "0"], [True, False]),
        ("date", ["20240131", "45322"], [pd.Timestamp("2024-01-31")] * 2),
        *((kind, [""], [None]) for kind in ("text", "number", "boolean", "date")),
    ],
)
def test_a_type_that_is_asked_for(option, kind, cells, values):
    assert read(cells, **{option: {"x": kind}}) == (values, "")


def test_a_forced_number_turns_words_into_missing_values():
    values, remarks = read(["1", "heavy", "3"], types={"x": "number"}, hints={"x": "number"})
    assert values == [1, None, 3]
    assert "'heavy' on line 3" in remarks


@pytest.mark.parametrize(
    ("late", "separator", "value"),
    [
        ("01234", ",", "01234"),
        ('"01234"', ",", "01234"),
        (" 01234", ";", "01234"),
        ("123456789012345678901", ",", "123456789012345678901"),
        ("18446744073709551615", ",", "18446744073709551615"),
        ("2,5", ";", 2.5),
        ("−3", ",", -3),
    ],
)
def test_a_cell_far_down_gets_the_same_care(late, separator, value):
    assert read(["7"] * 2 * HEAD_ROWS + [late], separator=separator)[0][-1] == value


@pytest.mark.parametrize("late", ["1.200", "heavy", "1;2"])
def test_an_ambiguity_far_down_is_still_found(late):
    with pytest.raises(GlassfitError, match=f"ine {2 * HEAD_ROWS + 2}"):
        read(["7"] * 2 * HEAD_ROWS + [late] + ["7"] * HEAD_ROWS)


def test_a_long_column_of_identifiers_keeps_its_missing_values_and_loses_its_spaces():
    cells = [f"K{i}" for i in range(120_000)]
    for odd, expected in (("N/A", None), (" K7 ", "K7")):
        text = "\n".join(f"{cell},1" for cell in ["id", *cells[:-2], odd, cells[-1]])
        found = read_with_remarks(io.StringIO(text.replace("id,1", "id,n", 1)))[0]["id"]
        assert found.dropna().tolist() == [*cells[:-2], *filter(None, [expected]), cells[-1]]
