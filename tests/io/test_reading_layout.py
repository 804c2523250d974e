"""Finding the table in a file: its cells, its header, and what lies round it."""

import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glassfit.errors import GlassfitError
from glassfit.io.tables.row_index import RowIndex
from tests.io.files import read_with_remarks

BODY = "name,x,y\nAl,1,2.5\nBo,3,4.5\n"
COLUMNS = {"name": ["Al", "Bo"], "x": [1, 3], "y": [2.5, 4.5]}


def read(text, **options):
    table, remarks = read_with_remarks(io.StringIO(text), **options)
    return table.to_dict("list"), " ".join(remarks)


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        ("Survey\n" + BODY, "1 line above the table, from 'Survey' on line 1"),
        ("Survey,,\n,,\n" + BODY, "1 line above"),
        ("Survey, north, south, east\n\n" + BODY, "1 line above"),
        ("# made by: me\n# on: Monday\n" + BODY, "2 lines above"),
        ("Exported,2024-01-01\nRows,2\nBy,me\n\n" + BODY, "3 lines above"),
        ("Person,Scores,Scores\n" + BODY, "1 line above"),
        (BODY.replace("y\n", "y\n,kg,(m/s)\n"), "line 2, which holds units"),
        (BODY.replace("Bo", "\n,,\nBo"), "2 empty lines inside"),
        (BODY + "Total,4,7\n", "line 4, the 'Total' row"),
        (BODY + "Total sales,4,7\nAverage,2,3.5\n", "line 5, the 'Average' row"),
        (BODY + "\nFigures are rounded,,\n", "1 line below"),
        (BODY + "Source: this, that, the other\n", "1 line below"),
        (f"```csv\n{BODY}```\n", "1 line below"),
        (",name,x,y\n0,Al,1,2.5\n1,Bo,3,4.5\n", "Left out the first column"),
        ('"name" "x" "y"\n"1" "Al" 1 2.5\n"2" "Bo" 3 4.5\n', "Left out the first column"),
    ],
)
def test_what_surrounds_the_table_is_left_out_with_a_remark(text, remark):
    columns, remarks = read(text)
    assert columns == COLUMNS
    assert remark in remarks


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("a   b\n 1  2.5\n10 13.5\n", {"a": [1, 10], "b": [2.5, 13.5]}),
        ("m, kg;h, cm\n1,5;2,5\n3,5;4,5\n", {"m, kg": [1.5, 3.5], "h, cm": [2.5, 4.5]}),
        ("a,tags\n1,x;y\n2,z;w\n", {"a": [1, 2], "tags": ["x;y", "z;w"]}),
        ("a\n1,5\n2,5\n", {"a": [1.5, 2.5]}),
        ("full name\nRoom 1\nRoom 2\n", {"full name": ["Room 1", "Room 2"]}),
        ('a,b\n1,"x,\n""y"""\n2,z\n', {"a": [1, 2], "b": ['x,\n"y"', "z"]}),
        ('a,b\n1,5" nail\n2,6" nail\n', {"a": [1, 2], "b": ['5" nail', '6" nail']}),
        ("a,b\n1,'x, y'\n2,'z'\n", {"a": [1, 2], "b": ["x, y", "z"]}),
        ("a,b\n1,2,\n3,4,\n", {"a": [1, 3], "b": [2, 4]}),
        ("a,b,\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("land,2019,2020\nPeru,5,7\n", {"land": ["Peru"], "2019": [5], "2020": [7]}),
        ("a,b\nx,y\n", {"a": ["x"], "b": ["y"]}),
    ],
)
def test_files_that_need_no_remark(text, columns):
    assert read(text) == (columns, "")


@pytest.mark.parametrize(
    ("text", "message", "option"),
    [
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "Line 3 has 2 cells where the table has 3", "separator"),
        ('a,b\n1,"x\ny"\n\n2,z,w\n3,v\n', "Line 5 has 3 cells", "separator"),
        ("id,price\n1,2,5\n2,3,5\n", "Line 2 has 3 cells", "separator"),
        ("name\nSmith, J\nDoe, A\n", "Line 2 has 2 cells", "separator"),
        ('a,b\n1,"x\n2,y\n3,z\n', "quotation mark on line 2", None),
        ('a,b\n1,"x\n2,y\n3,"z"\n', "quotation mark on line 2", None),
        ("1,2\n3,4\n", "Line 1 looks like data", "header"),
        ("Al,1\nBo,3\n", "header=False", "header"),
        ("red,big\nred,small\nblue,big\n", "header=False", "header"),
        ("a,b,a\n1,2,3\n", "Column 3 has the name 'a'", "header"),
    ],
)
def test_ambiguous_shapes_are_refused(text, message, option):
    with pytest.raises(GlassfitError, match=re.escape(message)) as caught:
        read(text)
    assert caught.value.option == option


@pytest.mark.parametrize(
    ("text", "options", "columns"),
    [
        ("1,2\n3,4\n", {"header": False}, {"column_1": [1, 3], "column_2": [2, 4]}),
        ("5,2\n3,4\n", {"header": True}, {"5": [3], "2": [4]}),
        ("5,2\n3,4\n", {"hints": {"5": "number", "absent": "text"}}, {"5": [3], "2": [4]}),
        ("a,a\n1,2\n", {"header": True}, {"a": [1], "a_2": [2]}),
        ("a:b\n1:2\n", {"separator": ":"}, {"a": [1], "b": [2]}),
        ("name\nSmith, J\nDoe, A\n", {"separator": "\\t"}, {"name": ["Smith, J", "Doe, A"]}),
    ],
)
def test_the_option_resolves_it(text, options, columns):
    assert read(text, **options)[0] == columns


def test_a_last_row_with_only_a_name_is_data():
    assert read(BODY + "Cy,,\n")[0]["name"] == ["Al", "Bo", "Cy"]


def test_a_blank_line_and_a_missing_value_in_one_column():
    columns, _ = read('a\n1\n""\n\n2\n""\n')
    assert str(columns["a"]) == "[1.0, nan, 2.0, nan]"


def test_an_unnamed_column_of_data_is_kept():
    columns, remarks = read(",x\n7,1\n3,2\n")
    assert columns == {"column_1": [7, 3], "x": [1, 2]}
    assert "Column 1 has no name" in remarks


@pytest.mark.parametrize(
    "text", ["firm,x\nBP,1\nShell,2\nEni,2\nTotal,9\n", "x,y\n1,2\n2,3\n4,5\n7,10\n"]
)
def test_a_row_that_only_may_hold_totals_is_kept_with_a_remark(text):
    columns, remarks = read(text)
    assert len(columns["x"]) == 4
    assert "Line 5 may hold totals" in remarks


@settings(max_examples=60, deadline=None, database=None, derandomize=True)
@given(st.lists(st.lists(st.text('01a,"\n', max_size=5), min_size=1, max_size=4), min_size=1))
def test_the_index_agrees_with_the_csv_module(rows):
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(rows)
    index = RowIndex(stream.getvalue().encode(), ",")
    assert index.sizes.tolist() == [len(row) for row in rows]
    assert [index.row(at).cells for at in range(len(rows))] == [
        [cell.strip() for cell in row] for row in rows
    ]
    reader = csv.reader(io.StringIO(stream.getvalue()))
    assert index.lines.tolist() == [1, *(reader.line_num + 1 for _ in reader)][:-1]
    assert index.blank.tolist() == [not "".join(row).strip(',"\n') for row in rows]
    for position, row in enumerate(rows):
        for at, cell in enumerate(row):
            expected = bool(re.match(r'"*0\d', cell))
            assert index.has_leading_zero(np.array([position]), at) == expected


def test_a_cell_longer_than_the_csv_modules_limit():
    limit = csv.field_size_limit()
    assert read(f"a,b\n{'x' * 2 * limit},1\n")[0] == {"a": ["x" * 2 * limit], "b": [1]}
    assert csv.field_size_limit() == limit


def test_a_file_read_in_parts_is_read_as_a_whole():
    rows = 60_000
    late = {"gap": "", "code": "007", "note": '"two\nlines, and a comma"'}
    lines = [f"{i},{i},n" for i in range(rows - 1)] + [",".join(late.values())]
    table, _ = read_with_remarks(io.StringIO("\n".join([",".join(late), *lines])))
    assert table["gap"][:-1].tolist() == list(range(rows - 1))
    assert table["code"].tolist() == [*map(str, range(rows - 1)), "007"]
    assert table["note"].iloc[-1] == "two\nlines, and a comma"


@pytest.mark.parametrize(("line", "remark"), [("-,-,-", "only dashes"), (",,", "1 empty line")])
def test_a_row_without_values_below_the_header_is_left_out_with_a_remark(line, remark):
    table, said = read(BODY.replace("\n", f"\n{line}\n", 1))
    assert table == COLUMNS
    assert remark in said
