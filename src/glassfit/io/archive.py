"""The zip archive of a saved model: its members, their checksums and the limits on their size."""

import hashlib
import io
import math
import zipfile
from collections.abc import Mapping
from functools import cached_property
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from glassfit.errors import GlassfitError

MAX_UNPACKED_BYTES = 4 * 2**30
MAX_TEXT_BYTES = 64 * 2**20
MANIFEST, CHECKSUMS = "model.json", "SHA256SUMS"

_MAX_ARRAY_OVERHEAD_BYTES = 256  # its header, and its line among the checksums


def write_archive(file: IO[bytes], manifest: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Write the manifest, each array under its name, and the checksums of them all."""
    stored = sum(array.nbytes + _MAX_ARRAY_OVERHEAD_BYTES for array in arrays.values())
    _check_size(len(manifest) + stored, len(manifest))
    lines = []
    with zipfile.ZipFile(file, "w") as archive:

        def write(name: str, data: bytes) -> None:
            # ZipInfo's fixed date makes equal models equal files.
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
            lines.append(_checksum_line(name, data))

        write(MANIFEST, manifest.encode())
        for name, array in arrays.items():
            buffer = io.BytesIO()
            np.lib.format.write_array(buffer, array, version=(1, 0), allow_pickle=False)
            write(name, buffer.getvalue())
        write(CHECKSUMS, b"".join(lines))


class Archive:
    """Reads members within the limits. Damage of any kind is a `zipfile.BadZipFile`."""

    def __init__(self, file: IO[bytes]) -> None:
        try:
            self._zip = zipfile.ZipFile(file)
        except Exception as error:  # zipfile has no one error for a damaged file
            raise zipfile.BadZipFile(error) from error
        members = self._zip.infolist()
        texts = [each.file_size for each in members if each.filename in (MANIFEST, CHECKSUMS)]
        self._unpacked = sum(each.file_size for each in members)
        _check_size(self._unpacked, max(texts, default=0))
        self._arrays: dict[str, NDArray[Any]] = {}

    def read(self, name: str) -> bytes:
        """Return a member, without verifying its checksum."""
        try:
            member = self._zip.getinfo(name)
            # zipfile stops at the declared size only for these methods, and only if it is given.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{name} is packed in an unknown way")
            with self._zip.open(member) as file:
                return file.read(member.file_size)
        except KeyError:
            raise zipfile.BadZipFile(f"it has no {name}") from None
        except MemoryError:
            raise
        except Exception as error:
            raise zipfile.BadZipFile(error) from error

    def verify(self, name: str, data: bytes) -> None:
        """Refuse a member that has changed. The zip's own CRC does not detect a manual edit."""
        if _checksum_line(name, data) not in self._checksums:
            raise zipfile.BadZipFile(f"{name} has changed since it was saved")

    def array(self, name: str, dtype: type | None) -> NDArray[Any]:
        """Return an array, of the given type if there is one, and unpack it only once."""
        if name not in self._arrays:
            self.verify(name, data := self.read(name))
            self._arrays[name] = _parse_array(data)
        array = self._arrays[name]
        wanted = np.dtype(dtype or array.dtype)
        self._unpacked += array.size * wanted.itemsize - array.nbytes  # a wider copy counts too
        _check_size(self._unpacked, 0)
        self._arrays[name] = array.astype(wanted, casting="safe", copy=False)
        return self._arrays[name]

    @cached_property
    def _checksums(self) -> set[bytes]:
        return set(io.BytesIO(self.read(CHECKSUMS)))


def _checksum_line(name: str, data: bytes) -> bytes:
    return f"{hashlib.sha256(data).hexdigest()}  {name}\n".encode()


def _check_size(unpacked: int, text: int) -> None:
    if unpacked > MAX_UNPACKED_BYTES or text > MAX_TEXT_BYTES:
        raise GlassfitError(
            f"The model unpacks to {unpacked / 2**20:,.0f} MB, and the limit is "
            f"{MAX_UNPACKED_BYTES >> 20:,} MB, {MAX_TEXT_BYTES >> 20} MB of it JSON."
        )


def _parse_array(data: bytes) -> NDArray[Any]:
    buffer = io.BytesIO(data)
    np.lib.format.read_magic(buffer)
    shape, _, dtype = np.lib.format.read_array_header_1_0(buffer)
    if dtype.kind not in "biuf" or math.prod(shape) * dtype.itemsize != len(data) - buffer.tell():
        raise ValueError("an array's header does not match its contents")
    buffer.seek(0)
    return np.lib.format.read_array(buffer, allow_pickle=False)
