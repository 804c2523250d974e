"""A file read in tiny chunks gives what it gives whole, or an error that names the remedy."""

import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from glassfit.errors import GlassfitError
from glassfit.io import reading
from glassfit.io.reading import read_table, read_table_chunks
from glassfit.io.tables import chunking
from glassfit.io.tables.read_options import Options

ROWS = 600
NUMBER, DATE, TEXT = ({"hints": {"x": kind}} for kind in ("number", "date", "text"))


@pytest.fixture(autouse=True)
def tiny_chunks(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_CELLS", 1100)
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 14)


def file_of(early, late=None, first=None, above="", below=""):
    """Column x holds `early`, and `late` in the last third. Row r is on line r + 2."""
    cells = [early if late is None or row < 400 else late for row in range(ROWS)]
    cells[0] = first or early
    return above + "n;x\n" + "".join(f"{n % 7};{x}\n" for n, x in enumerate(cells)) + below


def read(data, needed=None, whole=False, **options):
    source = io.BytesIO(data.encode() if isinstance(data, str) else data)
    chunks = list(read_table_chunks(source, Options(**options), needed, whole))
    assert whole or len(chunks) > 2
    assert [chunk.is_last for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
    return pd.concat([chunk.table for chunk in chunks]), {r for p in chunks for r in p.remarks}


def assert_same(data, **options):
    (found, said), (expected, expected_said) = (
        read(data, whole=whole, **options) for whole in (False, True)
    )
    assert len(found) >= ROWS
    assert_frame_equal(found, expected, check_exact=True)
    return said, expected_said


@pytest.mark.parametrize("block", [14, 1 << 20])
@pytest.mark.parametrize(("first", "second"), [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_files_in_two_encodings_that_were_joined(first, second, block, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_BYTES", block)
    rows = "1;Zürich\n2;Genève\n" + "3;Basel\n" * 200
    table, said = read(f"n;x\n{rows}".encode(first) + rows.encode(second), whole=True)
    assert table["x"].tolist() == ["Zürich", "Genève", *["Basel"] * 200] * 2
    assert len(said) == 1
    assert "Windows-1252" in said.pop()


def test_windows_1252_that_resembles_utf8_is_left_alone():
    table, said = read("n;x\n1;«IRMÃ»\n2;„Fuß“\n3;café\n".encode("cp1252"), whole=True)
    assert (table["x"].tolist(), said) == (["«IRMÃ»", "„Fuß“", "café"], set())


@pytest.mark.parametrize(
    ("encoding", "end"),
    [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-16", "\r\n"), ("cp1252", "\r")],
)
def test_borders_inside_characters_line_ends_and_quoted_cells(encoding, end):
    wide = "" if encoding == "cp1252" else "😀"
    text = file_of('"a \n""b"";\n\n c"', f'"Zürich\ncafé {wide}"')
    assert_same(text.replace("\n", end).encode(encoding))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (file_of("1,200", first="0,5"), NUMBER),
        (file_of("1,5", "1.200"), NUMBER),
        (file_of("7", "1.200", first="$7"), NUMBER | {"decimal": ","}),
        (file_of("7", ""), NUMBER),
        (file_of("03/04/2024", first="03/13/2024"), DATE),
        (file_of("03.04.2024", "13.04.2024"), DATE),
        (file_of("01234", "1234"), TEXT),
        (file_of("Oslo", "oslo"), {}),
        (file_of('"a \n b"', '5" pipe'), {}),
        (file_of("'a;\nb'"), {}),
        (file_of("a").replace(";", "   "), {"separator": "space"}),
        (file_of("é").encode("utf-16-be"), {"encoding": "utf-16-be"}),
        ("x\n" + '1\n""\n' * 600, {}),
        (file_of("1").removeprefix("n;x\n") + "\x1a", {"header": False}),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_a_decision_is_carried(text, options):
    assert_same(text, **options)


@pytest.mark.parametrize(
    "text",
    [
        file_of("a", above="sep=;\nSales by region\n\n", below="\nSource: a survey\n"),
        file_of("a", below="1795;Total\n"),
        file_of("a", below="17;Total\n"),
        file_of("2", below="1795;1200\n"),
        ";x\n" + "".join(f"{row};a\n" for row in range(ROWS)),
    ],
    ids=["titles", "total", "false total", "bare total", "row count"],
)
def test_what_surrounds_the_table_is_judged_on_the_whole_file(text):
    said, expected = assert_same(text)
    assert said == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (file_of("1.200", "2,5", first="0.5"), NUMBER | {"types": {"x": "number"}}, "decimal="),
        (file_of("1,200", "2,5"), NUMBER, "decimal="),
        (file_of("5%", "5"), NUMBER, "one unit"),
        (file_of("$5", "5 €"), NUMBER | {"types": {"x": "number"}}, "one currency"),
        (file_of("03.04.2024", "04.13.2024"), DATE, "date_order="),
        (file_of("04/13/2024", below="1;13/04/2024\n"), {"types": {"x": "date"}}, "date_order="),
        (file_of("NA", "DE"), {}, "taken to be 'missing values'"),
        (file_of("1234", "01234"), {}, "types={'x': 'text'}"),
        (file_of("oslo", below="1;Oslo\n" * 900), {}, "spelling was taken to be 'oslo'"),
        ("n;x\nNA;NA\n" + "1;DE\n" * 400 + "1;Peru\n1;Chad\n" * 99, TEXT, "meaning of NA"),
        ("x;y\n" + "03.04.2024;\n" * 400 + ";04.13.2024\n" * 200, {}, "column 'x', the date"),
        (file_of("é").encode() + b"1;caf\x81\n", {}, "at byte 3,009. Name its encoding"),
        (file_of("é").encode() + b"1;\xc3", {}, "encoding="),
        (file_of("1", below="1;oops\n"), NUMBER, "'oops' on line 602"),
        (file_of('"a\nb"', below="1;2;3\n4;a\n"), {}, "Line 1202 has 3 cells"),
        (file_of("a", below='1;"open\n2;a\n'), {}, "on line 602 opens a cell"),
    ],
    ids=lambda value: str(value)[-16:],
)
def test_a_late_contradiction_or_mistake_is_refused(text, options, message):
    with pytest.raises(GlassfitError, match=message):
        read(text, **options)


def test_a_column_that_is_not_needed_may_change():
    table, _ = read(file_of("1234", "01234"), needed={"n"})
    assert table["n"].tolist() == [row % 7 for row in range(ROWS)]


STORED = pd.DataFrame({"x": np.arange(ROWS) / 4, "city": ["Oslo", "Rome"] * (ROWS // 2)})


def test_parquet_from_a_pipe_keeps_a_named_index():
    table = STORED.rename_axis("id")
    assert_frame_equal(read(table.to_parquet())[0], table.reset_index())


def test_a_folder_of_parquet_files_is_read_in_the_order_of_their_numbers(tmp_path):
    for part in range(12):
        (tmp_path / f"year={part}").mkdir()
        STORED[50 * part : 50 * part + 50].to_parquet(tmp_path / f"year={part}" / "part.parquet")
    (tmp_path / "_SUCCESS").touch()
    expected = STORED.assign(year=STORED.index // 50)
    chunks = [chunk.table for chunk in read_table_chunks(tmp_path, Options())]
    assert 2 < len(chunks) < 12
    assert_frame_equal(pd.concat(chunks), expected)
    assert_frame_equal(read_table(tmp_path), expected)

    STORED[["x"]].to_parquet(tmp_path / "year=11" / "part.parquet")
    with pytest.raises(GlassfitError, match="has the column 'city'"):
        read_table(tmp_path)
    (tmp_path / "notes.txt").write_text("Hello")
    with pytest.raises(GlassfitError, match=r"notes\.txt is not one"):
        read_table(tmp_path)
