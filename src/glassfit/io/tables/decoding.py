"""Decoding a text file, one block at a time."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO, Any

import charset_normalizer

from glassfit.errors import GlassfitError

_USUAL_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x19\x1c\x1d]")
_HIGH_SURROGATES = range(0xD8, 0xDC)
# A small accented letter in UTF-8. In Windows-1252 it would be Ã and a symbol, as in "ZÃ¼rich".
_UTF8_LETTER = re.compile(rb"\xc3[\x9f-\xbf]")
_MIXED = (
    "Some lines of the file are in UTF-8 and others are not. Those were read as Windows-1252. If "
    "their text looks wrong, save the file in one encoding, or name it with the encoding option."
)


def read_blocks(file: IO[Any], size: int) -> Iterator[Any]:
    """Read blocks of text, or of about `size` bytes, which must be an even number.

    A block ends on a whole character of UTF-8 or UTF-16, so that its encoding can be detected.
    """
    while block := _read(file, size):
        if not isinstance(block, str):
            block = bytearray(block)
            for _ in range(size // 2 + 32):
                if block[-1] < 0x80 and block[-2:][0] not in _HIGH_SURROGATES:
                    break
                block += file.read(2)
        yield block if isinstance(block, str) else bytes(block)


def _read(file: IO[Any], size: int) -> Any:
    try:
        return file.read(size)
    except UnicodeError as error:
        message = f"The file was opened in the wrong encoding ({error}). Open it as binary."
        raise GlassfitError(message) from None


def to_utf8(
    blocks: Iterable[bytes | str], encoding: str | None, remarks: list[str]
) -> Iterator[bytes]:
    """Convert blocks of bytes, or of text, to UTF-8 in which each line ends with a line feed."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for position, text in enumerate(_decode(blocks, encoding, remarks)):
        start = text[:4096] if position == 0 else ""
        if len(_CONTROL_CHARACTER.findall(start)) > 2 + len(start) // 20:
            raise _not_text()
        for invisible in "\ufeff\0":  # files that were joined have several byte-order marks
            if invisible in text:
                text = text.replace(invisible, "")
        yield newlines.decode(text).encode(errors="replace")
    yield newlines.decode("", final=True).encode()


def _decode(blocks: Iterable[bytes | str], named: str | None, remarks: list[str]) -> Iterator[str]:
    """Decode with the `named` encoding, or else with that of the first block that is not ASCII."""
    encoding, offset = named, 0
    decoder = _decoder_for("ascii" if named is None else named)
    try:
        for block in blocks:
            offset += len(block)
            if isinstance(block, bytes) and encoding is None and not block.isascii():
                match = charset_normalizer.from_bytes(block, cp_isolation=_USUAL_ENCODINGS).best()
                if match is None:
                    raise _not_text()
                encoding = match.encoding
                usual = encoding in ("utf_8", "cp1252")
                decoder = _JoinedDecoder(encoding, remarks) if usual else _decoder_for(encoding)
            yield block if isinstance(block, str) else decoder.decode(block)
        decoder.decode(b"", final=True)  # raises if the file ends inside a character
    except UnicodeError as error:
        reason = str(error)
        if isinstance(error, UnicodeDecodeError):
            reason = f"{error.reason} at byte {offset - len(error.object) + error.start:,}"
        message = (
            f"The file is not written in encoding={named!r}: {reason}."
            if named
            else f"The file starts in {encoding} but continues in another encoding: {reason}. "
            "Name its encoding, as in encoding='cp1252'."
        )
        raise GlassfitError(message, option="encoding") from None


class _JoinedDecoder(codecs.IncrementalDecoder):
    """Decodes UTF-8 or Windows-1252, and any lines in the other, as when two files were joined."""

    def __init__(self, encoding: str, remarks: list[str]) -> None:
        super().__init__()
        self._usual, self._is_utf8 = _decoder_for(encoding), encoding == "utf_8"
        self._remarks, self._is_mixed = remarks, False

    def decode(self, input: Any, final: bool = False) -> str:
        if final or not (self._is_utf8 or _UTF8_LETTER.search(input)):
            return self._usual.decode(input, final)
        if self._is_utf8:
            with suppress(UnicodeDecodeError):
                return self._usual.decode(input)
        try:
            return "".join(map(self._line, input.splitlines(keepends=True)))
        except UnicodeDecodeError:
            return self._usual.decode(input)  # raises, with the byte's position in the block

    def _line(self, line: bytes) -> str:
        text = None
        if self._is_utf8 or _UTF8_LETTER.search(line):
            with suppress(UnicodeDecodeError):
                text = line.decode()
        if (text is None) == self._is_utf8 and not self._is_mixed:
            self._is_mixed = True
            self._remarks.append(_MIXED)
        return line.decode("cp1252") if text is None else text


def _decoder_for(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)  # unlike the next line, this refuses codecs such as base64
        return codecs.getincrementaldecoder(encoding)()
    except (LookupError, ValueError):
        message = f"encoding={encoding!r} is not a known encoding, such as 'utf-8' or 'cp1252'."
        raise GlassfitError(message, option="encoding") from None


def _not_text() -> GlassfitError:
    return GlassfitError(
        "The file is not a workbook, a Parquet file, or text in UTF-8, UTF-16 or Windows-1252. "
        "If it is text, name its encoding, as in encoding='shift_jis'.",
        option="encoding",
    )
