"""Converting records, which are frozen dataclasses of plain values and arrays, to JSON and back.

Decoding follows the type hints of the class that the caller expects. The file chooses only among
the classes that a hint allows, so it can never name code to run.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glassfit.errors import GlassfitError
from glassfit.tables.class_labels import label_type

# From NumPy 2.5 on, the origin of NDArray[float64] is the alias itself.
_ARRAYS = (np.ndarray, NDArray)
_hints_of = cache(get_type_hints)


def saved_name(record: type) -> str:
    """Return the name under which a record is saved.

    Each saved dataclass declares its own `saved_name`, so that the class can be renamed or moved
    without breaking old files. The names of its fields are saved too, and must not change.
    """
    if "saved_name" not in vars(record):
        raise GlassfitError(f"The model holds a {record.__name__}, which cannot be saved.")
    return vars(record)["saved_name"]


def encode(value: Any, store: Callable[[NDArray[Any]], str]) -> Any:
    """Return the JSON form of a value; `store` keeps an array and returns its name."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, bool | int | float | str | None):
        return value
    if dataclasses.is_dataclass(value):
        fields = {f.name: encode(getattr(value, f.name), store) for f in dataclasses.fields(value)}
        return {"type": saved_name(type(value)), "fields": fields}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return {"array": store(value)}
    if isinstance(value, Mapping):
        return {"mapping": [[encode(k, store), encode(v, store)] for k, v in value.items()]}
    if isinstance(value, tuple):
        return [encode(item, store) for item in value]
    if isinstance(value, Sequence | set | np.ndarray | pd.Index | pd.Series):
        return {"list": [encode(item, store) for item in value]}
    if label_type(value):  # a `positive_class` such as a date, which its text also names
        return str(value)
    raise GlassfitError(f"The model holds a {type(value).__name__}, which cannot be saved.")


@dataclasses.dataclass(frozen=True)
class Decoder:
    """Rebuilds values from JSON. A type variable in a hint stands for the class `state`.

    `fetch` returns a stored array, converted to a given type unless that is None. `replaced` has
    values that take the place of the saved ones, in every record that has a field of that name.
    """

    fetch: Callable[[str, type | None], NDArray[Any]]
    state: type
    replaced: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def decode(self, data: Any, hint: Any) -> Any:
        """Return the value of type `hint`, or raise `ValueError` if the data are not one."""
        hint = self.state if isinstance(hint, TypeVar) else hint
        origin, arguments = get_origin(hint), get_args(hint)
        if hint is Any:
            return self._untyped(data)
        if origin in (Union, UnionType):
            hint = next((option for option in arguments if _matches_hint(data, option)), None)
            return self.decode(data, hint)
        if not _matches_hint(data, hint):
            raise ValueError(f"{ascii(data)[:40]} is not of the expected type")
        if dataclasses.is_dataclass(hint) and isinstance(hint, type):
            hints = _hints_of(hint)
            if unknown := data["fields"].keys() - hints.keys():
                raise ValueError(f"a {hint.__name__} has no field {min(unknown)[:40]!r}")
            # A field that the file lacks takes its default, so a later release may add one.
            fields = {k: self.replaced.get(k, v) for k, v in data["fields"].items()}
            return hint(**{k: self.decode(v, hints[k]) for k, v in fields.items()})
        if origin is tuple:
            item_hints = arguments[:1] * len(data) if arguments[-1] is ... else arguments
            return tuple(self.decode(*pair) for pair in zip(data, item_hints, strict=True))
        if origin in _ARRAYS:
            scalar = get_args(arguments[1])[0] if origin is np.ndarray else arguments[0]
            return self.fetch(data["array"], scalar)
        return data

    def _untyped(self, data: Any) -> Any:
        match data:
            case {"array": name}:
                return self.fetch(name, None)
            case {"mapping": pairs}:
                return {self._untyped(key): self._untyped(value) for key, value in pairs}
            case {"list": items}:
                return [self._untyped(item) for item in items]
            case list():
                return tuple(self._untyped(item) for item in data)
            case dict():
                raise ValueError(f"{ascii(data)[:40]} is not a plain value")
        return data


def _matches_hint(data: Any, hint: Any) -> bool:
    origin = get_origin(hint)
    if origin is Literal:
        return data in get_args(hint)
    if origin is tuple:
        return isinstance(data, list)
    if origin in _ARRAYS:
        return isinstance(data, dict) and "array" in data
    if dataclasses.is_dataclass(hint) and isinstance(hint, type):
        return isinstance(data, dict) and data.get("type") == saved_name(hint)
    if hint is float:
        return type(data) in (float, int)
    return hint in (bool, int, str, NoneType) and type(data) is hint
