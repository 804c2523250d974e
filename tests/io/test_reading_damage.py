"""Files that are damaged, packed or too large get a message, and never take the process down."""

import bz2
import contextlib
import gzip
import io
import random

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from glassfit.errors import GlassfitError
from glassfit.io import reading
from glassfit.io.tables import chunking, read_limits
from glassfit.io.tables.read_options import Options
from tests.io.files import read_with_remarks, zipped

TEXT = b"town,price,sold\n" + b'"Oslo, N",1250.5,2024-01-31\nBern,3,2024-02-01\n' * 4
SCRAPS = [
    *(bytes([code]) for code in b"\"',;\t\n\r \\\0\xff-%(|"),
    *(b"\xef\xbb\xbf", b"\xc2\xa0", b"NA", b"1e999", b"9" * 30, b"Total", b"1.200", b"\n,,\n"),
]


def read(data, **options):
    return read_with_remarks(io.BytesIO(data), **options)[0]


@pytest.mark.parametrize("form", ["text", "parquet"])
def test_random_damage_gives_a_table_or_a_message(form, monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 64)
    whole = TEXT if form == "text" else read(TEXT).to_parquet(compression=None)
    rng, tables = random.Random(0), 0
    for _ in range(100):
        at, scrap = rng.randrange(len(whole)), rng.choice(SCRAPS)
        source = io.BytesIO(whole[:at] + scrap + whole[at + len(scrap) :])
        with contextlib.suppress(GlassfitError):
            tables += len(
                list(reading.read_table_chunks(source, Options(), whole=rng.random() < 0.5))
            )
    assert 10 < tables < 90


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (gzip.compress(TEXT), "compressed with gzip"),
        (bz2.compress(TEXT), "compressed with bzip2"),
        (zipped({"sales.csv": TEXT}), "zip archive of 'sales.csv', not a workbook"),
        (zipped({"model.json": "{}"}), "saved model"),
        (b"a," * read_limits.MAX_COLUMNS + b"a\n", "100,001 columns, and the limit"),
    ],
    ids=["gzip", "bzip2", "zip", "model", "wide"],
)
def test_the_cause_is_named(data, message):
    with pytest.raises(GlassfitError, match=message):
        read(data)


def test_long_cells_and_joined_files():
    cells = ["ACGT" * 10_000, "it's", "1" + " " * 40_000 + "x", "1e" + "9" * 5_000 + "%"]
    text = "a,b\n" + "".join(f"{cell},1\n" for cell in cells)
    assert read(text.encode())["a"].tolist() == cells
    assert read("a\n\ufeff\nx\n\ufeffy\n".encode())["a"].tolist() == ["x", "y"]


@pytest.mark.parametrize("stray", ["XFD1048576", "XFD5000"])
def test_a_stray_cell_far_from_the_table(stray):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active[stray] = "x"
    book.save(buffer := io.BytesIO())
    with pytest.raises(GlassfitError, match=r"too large|stray cells"):
        read(buffer.getvalue())


def test_a_small_parquet_file_of_enormous_text():
    cells = pa.DictionaryArray.from_arrays(pa.repeat(0, 100_000), ["x" * 2**20])
    pq.write_table(pa.table({"a": cells}), buffer := io.BytesIO(), store_schema=False)
    with pytest.raises(GlassfitError, match="unpacks to about 98 GB"):
        read(buffer.getvalue())


def test_long_text_makes_the_chunks_of_a_parquet_file_short(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_CELLS", 40_000)
    data = pd.DataFrame({"a": ["x" * 100_000] * 50}).to_parquet()
    sizes = [len(chunk.table) for chunk in reading.read_table_chunks(io.BytesIO(data), Options())]
    assert (sum(sizes), max(sizes)) == (50, 10)
