"""From the bytes of a text file to UTF-8 with plain line ends, a block at a time."""

import codecs
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import charset_normalizer

from glassfit.errors import GlassfitError

_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c\x1d]")
_HIGH_SURROGATES = range(0xD8, 0xDC)


def read_blocks(file: IO[bytes], size: int) -> Iterator[bytes]:
    """Read about `size` bytes, an even number, at a time; end where UTF-8 and UTF-16 both may."""
    while block := bytearray(file.read(size)):
        while (block[-1] > 0x7F or block[-2:][0] in _HIGH_SURROGATES) and len(
            block
        ) < 2 * size + 64:
            if not (more := file.read(2)):
                break
            block += more
        yield bytes(block)


def as_utf8(blocks: Iterable[Any], encoding: str | None) -> Iterator[bytes]:
    """Turn blocks of bytes, or of text, into UTF-8 in which every line ends with a line feed."""
    decoder = _Decoder(encoding)
    is_first, after_return = True, False
    for block in blocks:
        data = block.encode(errors="replace") if isinstance(block, str) else decoder.decode(block)
        if is_first:
            start = data[:4096]
            if len(_CONTROL.findall(start)) > 2 + len(start) // 20:
                raise _not_text()
            is_first = False
        if b"\xef" in data:
            data = data.replace(codecs.BOM_UTF8, b"")  # files that were joined have several
        if b"\0" in data:
            data = data.replace(b"\0", b"")
        if after_return:
            data = data.removeprefix(b"\n")
        after_return = data.endswith(b"\r")
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield data
    decoder.finish()


class _Decoder:
    """Keeps to the encoding that was named, or else to that of the first block beyond ASCII."""

    def __init__(self, encoding: str | None) -> None:
        self._named, self._encoding, self._offset = encoding is not None, encoding, 0
        self._decoder: codecs.IncrementalDecoder | None = None
        if encoding is not None:
            try:
                "a".encode(encoding)  # unlike the next line, this refuses codecs such as base64
                self._decoder = codecs.getincrementaldecoder(encoding)()
            except (LookupError, ValueError):
                raise GlassfitError(
                    f"encoding={encoding!r} is not a known encoding, as 'utf-8' and 'cp1252' are.",
                    option="encoding",
                ) from None

    def decode(self, block: bytes, final: bool = False) -> bytes:
        self._offset += len(block)
        if self._decoder is None:
            if block.isascii():
                return block
            usual = ["utf_8", "utf_16", "cp1252"]
            best = charset_normalizer.from_bytes(block, cp_isolation=usual).best()
            if best is None:
                raise _not_text()
            self._encoding = best.encoding
            self._decoder = codecs.getincrementaldecoder(best.encoding)()
        try:
            return self._decoder.decode(block, final).encode(errors="replace")
        except UnicodeError as error:
            reason = str(error)
            if isinstance(error, UnicodeDecodeError):
                reason = (
                    f"{error.reason} at byte {self._offset - len(error.object) + error.start:,}"
                )
            message = (
                f"The file is not written in encoding={self._encoding!r}: {reason}."
                if self._named
                else f"The file starts in {self._encoding} but does not keep to it: {reason}. "
                "Name its encoding, as in encoding='cp1252'."
            )
            raise GlassfitError(message, option="encoding") from None

    def finish(self) -> None:
        """Refuse a file that ends in the middle of a character."""
        self.decode(b"", final=True)


def _not_text() -> GlassfitError:
    return GlassfitError(
        "The file is not a workbook, a Parquet file, or text in UTF-8, UTF-16 or Windows-1252. "
        "If it is text, name its encoding, as in encoding='shift_jis'.",
        option="encoding",
    )
