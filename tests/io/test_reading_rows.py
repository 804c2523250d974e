"""`header_row`, `skip_rows`, and the rows around a table's data that are not data."""

import io
import re

import numpy as np
import openpyxl
import pandas as pd
import pytest

from glassfit.errors import GlassfitError
from glassfit.io import reading
from glassfit.io.tables import chunking
from glassfit.io.tables.read_options import Options
from tests.io.files import read_with_remarks

NAMES, BODY = "well,depth,flow\n", "W1,4.5,10\nW2,6.5,20\nW3,9.5,40\n"
ROWS = [["W1", 4.5, 10], ["W2", 6.5, 20], ["W3", 9.5, 40]]
QUESTIONS = "Which well?,How deep is it?,How much flows?\n"


def read(text, **options):
    table, remarks = read_with_remarks(io.StringIO(text), **options)
    return table, " ".join(remarks)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (NAMES + QUESTIONS + BODY, {"skip_rows": [2]}),
        (NAMES + '"Which\nwell?",How deep?,"How, much"\n' + BODY, {"skip_rows": (2,)}),
        (NAMES + BODY.replace("W2", "page 2\nW2") + "x,1,2\n", {"skip_rows": np.array([3, 6])}),
        ("a;b;c;d\n" * 70 + NAMES + BODY, {"skip_rows": range(1, 71)}),
        ('a;"b\n\n1,2,3\n' + NAMES + BODY, {"header_row": 4}),
        ("sep=,\nq,r,s\n" + NAMES + QUESTIONS + BODY, {"header_row": 3, "skip_rows": {4}}),
    ],
)
def test_the_chosen_rows_are_left_out_without_a_remark(text, options):
    table, remarks = read(text, **options)
    assert (list(table), table.to_numpy().tolist(), remarks) == (NAMES[:-1].split(","), ROWS, "")


def test_rows_are_chosen_in_every_chunk(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_CELLS", 1100)
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 100)
    text = "junk\n" * 400 + "n,x\n" + "".join(f"{line},1\n" for line in range(402, 1500))
    skipped = {*range(402, 700), 1000, 1499}
    options = Options(header_row=401, skip_rows=skipped)
    chunks = [chunk.table for chunk in reading.read_table_chunks(io.StringIO(text), options)]
    assert len(chunks) > 2
    assert pd.concat(chunks)["n"].tolist() == sorted(set(range(402, 1500)) - skipped)


def test_a_workbook_counts_rows_as_the_sheet_does():
    book = openpyxl.Workbook()
    for row in [[], ["a", "b", "c", "d"], ["well", 2019, 2020], ["?", "why", "#N/A"], *ROWS]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    table, remarks = read_with_remarks(io.BytesIO(file.getvalue()), header_row=3, skip_rows=[4])
    assert (list(table), table.to_numpy().tolist(), remarks) == (["well", "2019", "2020"], ROWS, [])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (NAMES + QUESTIONS + BODY, {}, "skip_rows=[2]"),
        (NAMES + QUESTIONS * 2 + BODY * 3, {}, "skip_rows=[2,3]"),
        (NAMES + "W0,ND,ND\n" + BODY, {}, "'ND' on line 2"),
        (NAMES + "Main,ND,<LOD\n" + BODY, {}, "'ND' on line 2"),
        (NAMES + BODY + "W4,1\n" + BODY, {}, "skip_rows=[5]"),
        (NAMES + BODY, {"skip_rows": 2}, "must be a list"),
        (NAMES + BODY, {"skip_rows": [0]}, "The first row is 1"),
        (NAMES + BODY, {"header_row": 0}, "The first row is 1"),
        (NAMES + BODY, {"header_row": 9}, "no names at header_row=9"),
        ("\n" + NAMES + BODY, {"header_row": 1}, "no names at header_row=1"),
        (NAMES + BODY, {"header_row": 1, "header": False}, "not both"),
    ],
)
def test_the_refusal_names_the_remedy(text, options, message):
    with pytest.raises(GlassfitError, match=re.escape(message)):
        read(text, **options)


def test_parquet_does_not_silently_ignore_the_options():
    with pytest.raises(GlassfitError, match="not to Parquet files"):
        read_with_remarks(io.BytesIO(read(NAMES + BODY)[0].to_parquet()), skip_rows=[2])


@pytest.mark.parametrize(
    ("text", "remark"),
    [
        (NAMES + "id,m,l/s\n" + BODY, "holds units"),
        (NAMES + "name,m,m\n" + BODY, "holds units"),
        (NAMES + BODY + "Measured in,,\n,the dry,season\n,,only\n", "3 lines below"),
        ("Export\nProbe,3,east,ok\n" + NAMES + BODY.replace("\n", ",\n"), "2 lines above"),
    ],
)
def test_rows_that_are_clearly_not_data(text, remark):
    table, remarks = read(text)
    assert (list(table), table.to_numpy().tolist()) == (NAMES[:-1].split(","), ROWS)
    assert remark in remarks


def test_a_row_of_years_is_pointed_out_unless_the_columns_hold_years():
    assert "skip_rows=[2]" in read(NAMES + ",2023,2022\n" + BODY)[1]
    assert not read("well,dug,lined\nW1,1990,2001\nW2,1995,2004\nW3,1971,1980\n")[1]


def test_a_tab_among_aligned_spaces():
    table, _ = read('1.5   20\t"old well"\n?     31\t"new\twell"\n2.5   7\t"x"\n', header=False)
    assert table["column_2"].tolist() == [20, 31, 7]
    assert table["column_3"].tolist() == ["old well", "new\twell", "x"]


def test_values_that_only_look_like_numbers_dates_or_misspellings():
    table, remarks = read('gene,season,ticked\nRr,2003-04,"1,3"\nRR,2004-05,2\nrr,2003-04,"2,4"\n')
    assert table["gene"].tolist() == ["Rr", "RR", "rr"]
    assert table["season"].tolist() == ["2003-04", "2004-05", "2003-04"]
    assert "types={'ticked': 'text'} if it is a list of choices" in remarks
    assert read("month,n\n2003-04,1\n2003-05,2\n")[0]["month"].dtype.kind == "M"
