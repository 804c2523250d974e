"""Helpers for the tests of the reader."""

import io
import zipfile

from glassfit.io.reading import read_table_chunks
from glassfit.io.tables.read_options import Options


def read_with_remarks(source, **options):
    ((table, remarks, _),) = read_table_chunks(source, Options(**options), whole=True)
    return table, remarks


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()
