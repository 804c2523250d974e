"""Recognising a file's format from its first bytes, since extensions are often wrong."""

import io
import re
import zipfile

from glassfit.errors import GlassfitError, listing

PARQUET = b"PAR1\x15"
# A zip archive (xlsx, ods) or a compound document (xls).
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

_COMPRESSED = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9]1AY&SY",
    "xz": rb"\xfd7zXZ",
    "zstd": rb"\x28\xb5\x2f\xfd",
}
_PARTS_OF_WORKBOOKS = ("xl/", "xl\\", "content.xml")


def refuse_compressed(start: bytes) -> None:
    """Refuse a compressed file, and name the program that unpacks it."""
    for program, signature in _COMPRESSED.items():
        if re.match(signature, start):
            raise GlassfitError(
                f"The file is compressed with {program}. Unpack it, or pipe it in: "
                f"{program} -dc FILE | glassfit COMMAND ... -"
            )


def refuse_other_archives(data: bytes) -> None:
    """Refuse a zip archive that is not a workbook, and say what it holds."""
    try:
        names = zipfile.ZipFile(io.BytesIO(data)).namelist()
    except Exception:  # an xls file, or a damaged one, which the workbook reader will report
        return
    if not any(name.lower().startswith(_PARTS_OF_WORKBOOKS) for name in names):
        raise GlassfitError(
            "The file is a saved model, where a table was expected."
            if "model.json" in names
            else f"The file is a zip archive of {listing(names, 3)}, not a workbook. Unpack it."
        )
