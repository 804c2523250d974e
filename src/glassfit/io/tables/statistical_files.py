"""The data files of Stata, SAS and SPSS."""

from typing import IO, Any

import numpy as np
import pandas as pd

from glassfit.errors import GlassfitError, listing
from glassfit.io.tables.read_limits import check_width
from glassfit.io.tables.read_state import ReadState
from glassfit.io.tables.stored_types import apply_types

# pandas reads the zero of a SAS transport file as the smallest number of that format.
_TRANSPORT_ZERO = 16.0**-65


def read_statistical(file: IO[bytes], kind: str, state: ReadState) -> pd.DataFrame:
    """Read a whole file. `kind` is its name in `formats.STATISTICAL`."""
    state.options.refuse_rows(kind)
    encoding = state.options.encoding
    try:
        if kind == "Stata":
            table = _read_stata(file, state)
        elif kind == "SPSS":
            table = _read_spss(file, state)
        else:
            table = _read_sas(file, kind == "SAS transport", encoding)
    except (GlassfitError, MemoryError):
        raise
    except UnicodeError as error:
        raise GlassfitError(
            f"The text in this {kind} file cannot be decoded ({error}). Name its encoding, as in "
            "encoding='cp1252'.",
            option="encoding",
        ) from None
    except Exception as error:  # the readers raise many kinds of error for a damaged file
        message = f"The {kind} file is damaged, or of a version that cannot be read ({error})."
        raise GlassfitError(message) from error
    check_width(table.shape[1])
    for name, column in table.items():
        if column.dtype.kind == "i":  # Stata's one-byte integers would overflow in arithmetic
            table[name] = column.astype(np.int64)
        elif pd.api.types.infer_dtype(column) == "string":
            table[name] = column.mask(column == "")  # these programs have no other missing text
        elif pd.api.types.infer_dtype(column) == "date":
            table[name] = pd.to_datetime(column)
    return apply_types(table, state)


def _read_stata(file: IO[bytes], state: ReadState) -> pd.DataFrame:
    table = pd.read_stata(file, convert_categoricals=False)
    file.seek(0)
    try:
        labelled = pd.read_stata(file)
    except ValueError:
        state.remarks.append("Left out the value labels, because two codes share a label.")
        return table
    for name in labelled.select_dtypes("category"):
        pairs = pd.DataFrame({"code": table[name], "label": labelled[name]}).drop_duplicates()
        labels = {code: label for code, label in pairs.to_numpy() if isinstance(label, str)}
        table[name] = _with_labels(table[name], labels, state)
    return table


def _read_spss(file: IO[bytes], state: ReadState) -> pd.DataFrame:
    try:
        import pyreadstat
    except ImportError:
        message = "Reading an SPSS file needs pyreadstat: pip install 'glassfit[spss]'."
        raise GlassfitError(message) from None
    table, about = pyreadstat.read_sav(file, encoding=state.options.encoding)
    for name, labels in about.variable_value_labels.items():
        table[name] = _with_labels(table[name], labels, state)
    return table


def _read_sas(file: IO[bytes], is_transport: bool, encoding: str | None) -> pd.DataFrame:
    if not is_transport:
        return pd.read_sas(file, format="sas7bdat", encoding=encoding or "infer")
    table = pd.read_sas(file, format="xport", encoding=encoding or "utf-8")
    for name in table.select_dtypes("float"):
        table[name] = table[name].mask(table[name].abs() <= _TRANSPORT_ZERO, 0.0)
    return table


def _with_labels(codes: pd.Series, labels: dict[Any, str], state: ReadState) -> pd.Series:
    """Return a category if every code has a label. Otherwise the column holds amounts."""
    name, present = str(codes.name), sorted(codes.dropna().unique())
    used = {code: labels[code] for code in present if code in labels}
    if not used or state.options.kind_of(name) in ("number", "boolean"):
        return codes
    if len(used) == len(present):
        return codes.map(used).astype(pd.CategoricalDtype(list(dict.fromkeys(used.values()))))
    pairs = [f"{str(code).removesuffix('.0')} = {label}" for code, label in used.items()]
    state.remarks.append(
        f"In column {name!r}, kept the codes, because only some have a label: {listing(pairs, 3)}. "
        "Replace any code that stands for a missing value."
    )
    return codes
