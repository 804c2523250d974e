"""Writing results as JSON, or as CSV in which a spreadsheet will find no formula to run."""

import dataclasses
import json
import math
import re
from collections.abc import Iterable, Mapping
from typing import IO, Any

import numpy as np
import pandas as pd

_NUMPY = (np.generic, np.ndarray)
_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# Where the decimal mark is a comma, a spreadsheet splits a line at semicolons. It then ignores the
# quotes, because they are not at the start of one of its cells.
_AFTER_SPLIT = re.compile(r"""[;\t\r\n](?=[ "]*[=+\-@])""")
_INNER_FORMULA = re.compile(rf"""{_AFTER_SPLIT.pattern}(?! *{_NUMBER.pattern} *(?:[;\t\r\n]|$))""")
_NEEDS_QUOTES = re.compile(rf'[,"\r\n]|{_AFTER_SPLIT.pattern}')


def write_csv(table: pd.DataFrame, file: IO[bytes], header: bool = True) -> None:
    """Write a table in UTF-8, with an apostrophe before any text that looks like a formula."""
    # to_csv formats every repeated value again, and takes longer than most models do to predict.
    rows: Iterable[Iterable[str]] = zip(
        *(_fields(cells) for _, cells in table.items()), strict=True
    )
    if header:
        rows = [map(_field, table.columns), *rows]
    file.write("".join([(",".join(row) or '""') + "\n" for row in rows]).encode())


def _fields(cells: "pd.Series[Any]") -> list[str]:
    """Return a column's cells as CSV fields. Each distinct value is formatted once."""
    if cells.dtype == np.float64:
        # Compare their bits, to keep -0.0 and 0.0 apart.
        codes, bits = pd.factorize(cells.to_numpy().view(np.int64))
        texts = list(map(repr, bits.view(np.float64).tolist()))
        codes[cells.isna().to_numpy()] = -1
    elif cells.dtype == object and pd.api.types.infer_dtype(cells) != "string":
        return list(map(_field, cells.mask(cells.isna(), "").tolist()))  # 1, 1.0 and True are equal
    else:
        codes, distinct = pd.factorize(cells)
        if cells.dtype.kind in "iuf":
            texts = distinct.to_numpy().astype(str).tolist()
        elif cells.dtype.kind in "mM":
            texts = distinct.astype(str).tolist()
        else:
            texts = list(map(_field, distinct))
    return np.array([*texts, ""], dtype=object)[codes].tolist()


def _field(cell: object) -> str:
    if isinstance(cell, float | int):
        return str(cell)
    text = str(cell)
    if isinstance(cell, str) and _FORMULA_START.match(text) and not _NUMBER.fullmatch(text):
        text = f"'{text}"
    if not _NEEDS_QUOTES.search(text):
        return text
    return '"' + _INNER_FORMULA.sub(r"\g<0>'", text).replace('"', '""') + '"'


def write_json(result: Any, file: IO[bytes]) -> None:
    """Write standard JSON: a table as a list of records, and missing or infinite values as null."""
    file.write(_dumps(_plain(result)) + b"\n")


def write_json_array(slices: Iterable[list[dict[str, Any]]], file: IO[bytes]) -> None:
    """Write lists from `as_records` as one array. An error leaves it unclosed, and so invalid."""
    opening = b"["
    for records in filter(None, slices):
        file.write(opening + _dumps(records)[1:-1])
        opening = b", "
    file.write(b"[]\n" if opening == b"[" else b"]\n")


def as_records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table's rows as dictionaries of values that JSON can hold."""
    names = list(map(str, table.columns))
    columns = [
        np.where(np.isfinite(cells), cells.to_numpy(object), np.array(None)).tolist()
        if cells.dtype == np.float64
        else list(map(_plain, cells.tolist()))
        for _, cells in table.items()
    ]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _dumps(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, allow_nan=False).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, _NUMPY):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int):
        return value
    if isinstance(value, pd.DataFrame):
        return as_records(value)
    if dataclasses.is_dataclass(value):
        value = {"type": type(value).__name__.lower(), **vars(value)}
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if pd.isna(value) else str(value)
