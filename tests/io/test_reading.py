"""Whole files: sources, formats, and the same table however it was saved."""

import datetime
import io
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from glassfit.errors import GlassfitError, GlassfitWarning
from glassfit.io.reading import read_table
from tests.io.files import read_with_remarks, zipped

TEXT = """\
town,price,rooms,sold,new,zip
Zürich,1250.5,3,2024-01-31,true,01234
Oslo,,4,2024-02-01,false,10
Genève,-0.125,12,2024-03-04,true,99501
"""
TABLE = pd.DataFrame(
    {
        "town": ["Zürich", "Oslo", "Genève"],
        "price": [1250.5, np.nan, -0.125],
        "rooms": [3, 4, 12],
        "sold": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-03-04"]).as_unit("us"),
        "new": [True, False, True],
        "zip": ["01234", "10", "99501"],
    }
)
QUOTED = "".join(f'"{line}"\n'.replace(",", '","') for line in TEXT.splitlines())


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    stream = io.BytesIO()
    book.save(stream)
    return io.BytesIO(stream.getvalue())


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        QUOTED,
        QUOTED.replace(",", ", "),
        TEXT.replace(",", ";"),
        TEXT.replace(",", "\t"),
        TEXT.replace(",", "|"),
        TEXT.replace(",", " , "),
        TEXT.replace(",", ";").replace(".", ","),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", ",\n"),
        TEXT.rstrip(),
        "\n" + TEXT + ",,,,,\n\n  \n",
        "sep=;\n" + TEXT.replace(",", ";"),
        TEXT.replace("1250.5", '"1,250.5"'),
        TEXT.replace("-0.125", "−0.125"),
        TEXT.replace("ü", "u\u0308").replace("Oslo", "Oslo\xa0"),
        *(TEXT.replace(",,", f",{gap},") for gap in ["NA", "N/A", "null", "?", "#N/A", " na "]),
    ],
)
def test_the_same_table_however_it_is_written(text):
    assert_frame_equal(read_table(io.StringIO(text, newline="")), TABLE, check_exact=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_usual_encodings_need_no_option(tmp_path, encoding):
    path = tmp_path / "table.csv"
    path.write_bytes(TEXT.encode(encoding))
    assert_frame_equal(read_table(path), TABLE)


def test_a_named_encoding():
    table = read_table(io.BytesIO("市,n\n東京,1\n".encode("shift_jis")), encoding="shift_jis")
    assert table.to_dict("list") == {"市": ["東京"], "n": [1]}


@pytest.mark.parametrize("write", ["to_excel", "to_parquet"])
def test_the_format_is_told_from_the_content(write):
    stream = io.BytesIO()
    getattr(TABLE, write)(stream, index=False)
    assert_frame_equal(read_table(io.BytesIO(stream.getvalue())), TABLE, check_exact=True)


@settings(max_examples=25, deadline=None, database=None, derandomize=True)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20))
def test_floats_are_correctly_rounded_by_either_route(values):
    # The plus sign keeps the second column from pandas' parser.
    text = "plain,signed\n" + "".join(f"{value!r},{value:+}\n" for value in values)
    table, _ = read_with_remarks(io.StringIO(text))
    assert table["plain"].tolist() == table["signed"].tolist() == values


def test_remarks_become_warnings():
    with pytest.warns(GlassfitWarning, match="Skipped 1 line above the table"):
        assert_frame_equal(read_table(io.StringIO("House sales\n\n" + TEXT)), TABLE)


@pytest.mark.parametrize(
    ("content", "options", "message", "option"),
    [
        (b"", {}, "empty", None),
        (b"a,b\n", {}, "no rows", None),
        (bytes(range(256)) * 4, {}, "not a workbook", "encoding"),
        (b"PK\x03\x04 and no more", {}, "damaged", None),
        (b"PAR1\x15 and no more", {}, "damaged", None),
        (b"a\n1\n", {"encoding": "klingon"}, "not a known encoding", "encoding"),
        (b"a\n\xe9\n", {"encoding": "utf-8"}, "not written in encoding='utf-8'", "encoding"),
        (b"a\n1\n", {"separator": "::"}, "one character", "separator"),
        (b"a\n1\n", {"decimal": ";"}, "not one of", "decimal"),
        (b"a\n1\n", {"header": 0}, "not one of", "header"),
        (b"a\n1\n", {"types": {"a": "numbr"}}, "Did you mean 'number'", "types"),
        (b"price\n1\n", {"types": {"prize": "text"}}, "Did you mean 'price'", "types"),
    ],
)
def test_unusable_input_is_named(content, options, message, option):
    with pytest.raises(GlassfitError, match=message) as caught:
        read_table(io.BytesIO(content), **options)
    assert caught.value.option == option


def test_a_missing_file_and_a_folder(tmp_path):
    with pytest.raises(GlassfitError, match="There is no file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(GlassfitError, match="is a folder"):
        read_table(tmp_path)


@pytest.mark.parametrize(
    ("sheet", "names"),
    [(None, ["a", "b"]), ("Old", ["c", "d"]), (2, ["c", "d"]), ("2", ["c", "d"])],
)
def test_choosing_a_sheet(sheet, names):
    book = workbook(Notes=[["Read me"]], New=[["a", "b"], [1, 2]], Old=[["c", "d"], [3, 4]])
    table, remarks = read_with_remarks(saved(book), sheet=sheet)
    assert list(table) == names
    assert any("not 'Notes', 'Old'" in remark for remark in remarks) == (sheet is None)


def test_a_mistyped_or_empty_sheet():
    book = workbook(Sales=[["a"], [1]], Spare=[])
    with pytest.raises(GlassfitError, match="Did you mean 'Sales'"):
        read_table(saved(book), sheet="sale")
    with pytest.raises(GlassfitError, match="'Spare' is empty"):
        read_table(saved(book), sheet="Spare")


def test_a_sheet_laid_out_for_people():
    book = workbook(
        Sales=[
            ["Sales by region"],
            [],
            [None, "region", "net\nprice", "day"],
            [None, "North", 1.234, datetime.date(2024, 1, 2)],
            [None, None, "2,5", "31/01/2024"],
            [None, "South", "#DIV/0!", datetime.datetime(2024, 1, 3, 12)],
            [None, "Total", 3.734],
        ]
    )
    book.active.merge_cells("B4:B5")
    table, remarks = read_with_remarks(saved(book))
    assert table["region"].tolist() == ["North", "North", "South"]
    np.testing.assert_array_equal(table["net price"], [1.234, 2.5, np.nan])
    assert table["day"].tolist() == [
        pd.Timestamp(day) for day in ("2024-01-02", "2024-01-31", "2024-01-03 12:00")
    ]
    assert len(remarks) == 3
    assert "'#DIV/0!' on row 6" in remarks[1]


def test_a_workbook_error_names_the_sheets_row():
    with pytest.raises(GlassfitError, match="'heavy' on row 4"):
        read_table(saved(workbook(Data=[[], ["kg"], [1], ["heavy"], [3]])))


def test_parquet_keeps_its_types_unless_told_otherwise():
    table = pd.DataFrame(
        {"x": np.float32([0.1, 2]), "level": pd.Categorical(["b", "a"]), "code": [10, 20]},
        index=pd.Index(["p", "q"], name="id"),
    )
    assert_frame_equal(read_table(io.BytesIO(table.to_parquet())), table.reset_index())
    forced = read_table(io.BytesIO(table.to_parquet()), types={"code": "text"})
    assert forced["code"].tolist() == ["10", "20"]


def test_parquet_without_pyarrow(monkeypatch):
    stream = io.BytesIO(TABLE.to_parquet())
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(GlassfitError, match=r"glassfit\[parquet\]"):
        read_table(stream)


def test_the_clean_public_tables_agree_with_pandas(data_folder):
    for path in sorted((data_folder / "tables").glob("*.csv")):
        assert_frame_equal(read_table(path), pd.read_csv(path))


@pytest.mark.parametrize(
    ("name", "options", "shape", "numeric", "gaps"),
    [
        ("Concrete_Data.xls", {}, (1030, 9), 9, 0),
        ("ENB2012_data.xlsx", {}, (768, 10), 10, 0),
        ("airfoil_self_noise.dat", {"header": False}, (1503, 6), 6, 0),
        ("hour.csv", {}, (17379, 17), 16, 0),
        ("housing.csv", {}, (20640, 10), 9, 207),
        ("penguins_raw.csv", {}, (344, 17), 7, 336),
        ("risk_factors_cervical_cancer.csv", {}, (858, 36), 36, 3622),
        ("winequality-red.csv", {}, (1599, 12), 12, 0),
    ],
)
def test_files_as_published(data_folder, name, options, shape, numeric, gaps):
    table = read_table(data_folder / "as-published" / name, **options)
    assert table.shape == shape
    assert table.select_dtypes("number").shape[1] == numeric
    assert table.isna().sum().sum() == gaps


def test_an_open_document_spreadsheet():
    word = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    number = '<table:table-cell office:value-type="float" office:value="1.5"/>'
    rows = [word.format("town") + word.format("x"), word.format("Oslo") + number]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    parts = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest/>",
        "content.xml": f'<table:table table:name="s">{body}</table:table>',
    }
    assert read_table(io.BytesIO(zipped(parts))).to_dict("list") == {"town": ["Oslo"], "x": [1.5]}


def test_a_code_in_a_folders_paths_stays_text(tmp_path):
    codes = ["01234", "1234"]
    pd.DataFrame({"x": 1.0, "zip": codes, "year": 2024}).to_parquet(
        tmp_path, partition_cols=["zip", "year"]
    )
    table = read_table(tmp_path)
    assert (sorted(table["zip"]), table["year"].tolist()) == (codes, [2024, 2024])
