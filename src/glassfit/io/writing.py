"""Write results as JSON, or as CSV that a spreadsheet will show and not run."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
import pandas as pd

_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def write_csv(table: pd.DataFrame, file: IO[bytes]) -> None:
    """Write a table in UTF-8, with an apostrophe before any text that looks like a formula."""
    safe = table.rename(columns=_as_text)
    for name in safe.select_dtypes(exclude="number"):
        safe[name] = safe[name].map(_as_text)
    safe.to_csv(file, index=False, encoding="utf-8", lineterminator="\n")


def _as_text(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA_START.match(cell) and not _NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def write_json(result: Any, file: IO[bytes]) -> None:
    """Write standard JSON: a table as a list of records, and a gap or an infinity as null."""
    file.write(json.dumps(_plain(result), ensure_ascii=False, allow_nan=False).encode() + b"\n")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    elif dataclasses.is_dataclass(value):
        value = {"type": type(value).__name__.lower(), **vars(value)}
    if isinstance(value, Mapping | pd.Series):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int):
        return value
    return None if pd.isna(value) else str(value)
