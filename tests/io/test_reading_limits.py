"""Text that cannot be a table is refused after a bounded part of it has been read."""

import io
import zipfile

import pytest

from glassfit.errors import GlassfitError
from glassfit.io import reading
from glassfit.io.tables import read_limits
from glassfit.io.tables.read_options import Options


class Endless:
    """A stream that repeats `filler` after `start`, and fails if much of it is read."""

    def __init__(self, start, filler):
        self._data = io.BytesIO(start + filler * (16 * 2**20 // len(filler)))

    def read(self, size=-1):
        data = self._data.read(size)
        assert size > 0
        assert data, "the reader did not stop"
        return data


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    ("start", "filler", "message"),
    [
        (b"a,b\n1,2\n", b"x", "Line 3 is longer than the limit of 8 MB"),
        (b'a,b\n1,2\n3,"x\n', b"4,5\n", "line 3 opens a cell that is never closed"),
        (b'a,b\n1,"x\n', b'4,"y"\n', "line 2 opens a cell that is never closed"),
        (b"a,b\n1,2\n", b"\n", "limit is 20,000 more blank lines"),
        (b"a,b\n1,2\n", b",\r\n", "limit is 20,000 more blank lines"),
        (b"", b"1," * 200_000 + b"1\n", "200,001 columns"),
        (b"\x1f\x8b", b"x", "compressed"),
    ],
    ids=["line", "quote", "quotes", "blank", "empty cells", "wide", "gzip"],
)
def test_the_rest_is_never_read(start, filler, message, whole, monkeypatch):
    monkeypatch.setattr(read_limits, "MAX_EXTRA_BLANK_LINES", 20_000)
    with pytest.raises(GlassfitError, match=message):
        list(reading.read_table_chunks(Endless(start, filler), Options(), whole=whole))


def test_a_blank_line_after_every_row_has_no_limit(monkeypatch):
    monkeypatch.setattr(read_limits, "MAX_EXTRA_BLANK_LINES", 5)
    with pytest.warns(UserWarning, match="99 empty lines"):
        assert len(reading.read_table(io.StringIO("a,b\n" + "1,2\n\n" * 100))) == 100


def test_checking_the_start_does_not_take_its_end_for_the_files(monkeypatch):
    monkeypatch.setattr(reading, "_BLOCK_BYTES", 1000)
    text = b"a,b\n" + b"1,2\n" * 60_000 + b'1,"' + b"x\n" * 9000
    reading.check_start(io.BytesIO(text + b'"\n'), Options(), 250_000)
    with pytest.raises(GlassfitError, match="never closed"):
        reading.check_start(io.BytesIO(text), Options(), 300_000)


def test_a_workbook_that_unpacks_to_far_more_than_its_size(monkeypatch):
    monkeypatch.setattr(read_limits, "WORKBOOK_UNPACKED_BYTES", (2**20, 250))
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"a" * 2**22)
    with pytest.raises(GlassfitError, match="unpacks to 4 MB"):
        reading.read_table(io.BytesIO(file.getvalue()))
