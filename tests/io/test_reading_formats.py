"""What workbooks, Parquet, Stata, SAS and SPSS store beyond plain numbers and text."""

import datetime
import io
import sys
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pandas.testing import assert_frame_equal

import glassfit as gf
from glassfit.io.tables.sheet_errors import NO_RESULT, cells_without_values
from glassfit.tables.partitions.parquet_folder import ParquetFolder
from tests.io.files import read_with_remarks, zipped

SURVEY = pd.DataFrame(
    {"sex": [1, 2, 2, 1], "age": [0, 99, 41, 57], "pay": [2.5, np.nan, 0, -7], "town": list("ab a")}
).replace(" ", "")
LABELS = {"sex": {1: "man", 2: "woman"}, "age": {99: "refused"}}


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_times_errors_and_formulas_in_a_workbook():
    data = workbook(
        ["took", "start", "rate", "twice"],
        [datetime.timedelta(hours=26.5), datetime.time(0, 0), 1.5, "=2*C2"],
        [None, datetime.time(9, 15, 30), "#REF!", "=2*C3"],
        [datetime.timedelta(seconds=45), datetime.time(23, 0), 3, "=2*C4"],
    )
    table, remarks = read_with_remarks(io.BytesIO(data))
    np.testing.assert_array_equal(table["took"].dt.total_seconds(), [95_400, np.nan, 45])
    assert table["start"].dt.total_seconds().tolist() == [0, 33_330, 82_800]
    assert "'rate', read 1 cell as missing, starting with the error '#REF!' on row 3" in remarks[0]
    assert f"'twice', read 3 cells as missing, starting with {NO_RESULT} on row 2" in remarks[1]


@pytest.mark.parametrize(("results", "lost"), [((b"0", b"0"), 2), ((b"0", b"4"), 0)])
def test_zeros_that_stand_in_for_the_results_of_formulas(results, lost):
    with zipfile.ZipFile(io.BytesIO(workbook(["=1-1", "=2+2"]))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    sheet = members["xl/worksheets/sheet1.xml"].replace(b"<v />", b"<v></v>")
    members["xl/worksheets/sheet1.xml"] = sheet.replace(b"<v></v>", b"<v>%s</v>") % results
    assert len(cells_without_values(zipped(members), "Sheet")) == lost


def test_durations_in_text_are_read_on_request():
    text = "t,n\n26:30,1\n-0:01:30.5,1\n1 days 02:00:00,1\n12:15 am,1\n"
    table, _ = read_with_remarks(io.StringIO(text), types={"t": "duration"})
    assert table["t"].dt.total_seconds().tolist() == [95_400, -90.5, 93_600, 900]


@pytest.mark.parametrize("form", ["stata 114", "stata 118", "spss"])
def test_value_labels_make_a_category_only_if_every_code_has_one(form, tmp_path):
    path = tmp_path / "survey"
    if form == "spss":
        pytest.importorskip("pyreadstat").write_sav(SURVEY, path, variable_value_labels=LABELS)
    else:
        SURVEY.to_stata(path, write_index=False, version=int(form[-3:]), value_labels=LABELS)
    expected = SURVEY.assign(sex=SURVEY["sex"].map(LABELS["sex"]).astype("category"))
    expected["town"] = expected["town"].mask(expected["town"] == "")
    for source in (path, io.BytesIO(path.read_bytes())):
        table, (remark,) = read_with_remarks(source)
        assert_frame_equal(table, expected, check_dtype=False, check_categorical=False)
        assert "'age', kept the codes, because only some have a label: '99 = refused'" in remark
    with pytest.raises(gf.GlassfitError, match="file is damaged"):
        gf.read_table(io.BytesIO(path.read_bytes()[:150]))


def test_a_sas_transport_file_keeps_its_zeros(tmp_path):
    numbers = SURVEY.drop(columns="town")
    pytest.importorskip("pyreadstat").write_xport(numbers, tmp_path / "a", file_format_version=5)
    assert_frame_equal(gf.read_table(tmp_path / "a"), numbers.astype(float), check_exact=True)


def test_spss_without_pyreadstat(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(gf.GlassfitError, match=r"SPSS.*glassfit\[spss\]"):
        gf.read_table(io.BytesIO(b"$FL2@(#) SPSS DATA FILE" + bytes(200)))


def test_decimals_and_categories_of_numbers_in_a_file_and_a_folder(tmp_path):
    cents = [Decimal("0.07"), None, Decimal("1234.56"), Decimal("-3.00")]
    saved = pd.DataFrame({"fee": cents, "zone": pd.Categorical([7, 3, None, 7])})
    saved.to_parquet(tmp_path / "part.parquet")
    folder = ParquetFolder(tmp_path).frame(["fee", "zone"]).compute(scheduler="sync")
    for table in (gf.read_table(tmp_path / "part.parquet"), gf.read_table(tmp_path), folder):
        np.testing.assert_array_equal(table["fee"].to_numpy(), [0.07, np.nan, 1234.56, -3])
        assert table["zone"].cat.categories.tolist() == [3, 7]


def test_a_long_identifier_stored_as_a_decimal_keeps_its_digits():
    pq.write_table(pa.table({"id": [Decimal(10**20 + 1)]}), file := io.BytesIO())
    assert gf.read_table(io.BytesIO(file.getvalue()))["id"].tolist() == [10**20 + 1]


def test_a_model_takes_arrow_decimals_with_a_null():
    floats = pd.DataFrame({"fee": [0.25, np.nan, 1.5, 4, 2.75, 9]})
    X, y = floats.astype(pd.ArrowDtype(pa.decimal128(6, 2))), np.array([1, 3, 2, 5, 4, 9])
    found, expected = (gf.LinearRegression().fit(each, y).predict(each) for each in (X, floats))
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        (["0.5", "2", "-1.25", "1e-05"], [-1.25, 1e-5, 0.5, 2]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["0.5", "high"], ["0.5", "high"]),
    ],
)
def test_fractions_in_the_names_of_subfolders(keys, values, tmp_path):
    for key in keys:
        (tmp_path / f"dose={key}").mkdir()
        pq.write_table(pa.table({"x": [1]}), tmp_path / f"dose={key}" / "part.parquet")
    folder = ParquetFolder(tmp_path).frame(["dose"]).compute(scheduler="sync")
    assert sorted(gf.read_table(tmp_path)["dose"]) == sorted(folder["dose"]) == values
