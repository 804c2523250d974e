"""Recognising a file's format from its first bytes, since extensions are often wrong."""

import re
import zipfile
from typing import IO

from glassfit.errors import GlassfitError, listing
from glassfit.io.tables import read_limits

PARQUET = b"PAR1\x15"
# A zip archive (xlsx, ods) or a compound document (xls).
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
STATISTICAL = {
    "Stata": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\x00",
    "SAS": rb"\x00{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{3}",
    "SPSS": rb"\$FL[23]@\(#\)",
}

_COMPRESSED = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
_PARTS_OF_WORKBOOKS = ("xl/", "xl\\", "content.xml")


def statistical_kind(start: bytes) -> str | None:
    """Return the name of the format if a file is from Stata, SAS or SPSS."""
    return next((kind for kind, mark in STATISTICAL.items() if re.match(mark, start)), None)


def refuse_compressed(start: bytes) -> None:
    """Refuse a compressed file, and name the program that unpacks it."""
    for program, signature in _COMPRESSED.items():
        if re.match(signature, start):
            raise GlassfitError(
                f"The file is compressed with {program}. Unpack it, or pipe it in: "
                f"{program} -dc FILE | glassfit COMMAND ... -"
            )


def check_archive(file: IO[bytes]) -> None:
    """Refuse a zip archive that is not a workbook, or that unpacks to far too much."""
    try:
        members = zipfile.ZipFile(file).infolist()
    except Exception:  # an xls file, or a damaged one, which the workbook reader will report
        return
    names = [member.filename for member in members]
    if not any(name.lower().startswith(_PARTS_OF_WORKBOOKS) for name in names):
        raise GlassfitError(
            "The file is a saved model, where a table was expected."
            if "model.json" in names
            else f"The file is a zip archive of {listing(names, 3)}, not a workbook. Unpack it."
        )
    fixed, factor = read_limits.WORKBOOK_UNPACKED_BYTES
    limit = fixed + factor * sum(member.compress_size for member in members)
    if (unpacked := sum(member.file_size for member in members)) > limit:
        raise GlassfitError(
            f"The workbook unpacks to {unpacked >> 20:,} MB, and the limit for a file of its size "
            f"is {limit >> 20:,} MB. Delete any empty rows and very long cells, or save it as CSV."
        )
