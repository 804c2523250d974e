"""The options of the table reader, checked once."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import islice
from numbers import Integral

from glassfit.errors import GlassfitError, did_you_mean, listing

KINDS = ("number", "text", "date", "boolean", "duration")
MAX_SKIPPED_ROWS = 2_000_000
_CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy", "ymd"), "header": (True, False)}


@dataclass(frozen=True)
class Options:
    """The arguments of `read_table`, and what a fitted model expects. None means "infer it".

    `hints` are the column types that a fitted model expects. They differ from `types` in three
    ways: a name that the file lacks is ignored, a cell of another type is an error, and the row
    that has these names is the header. `levels` are the levels that the model knows in each of
    its columns of text.
    """

    sheet: str | int | None = None
    separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header: bool | None = None
    types: Mapping[str, str] = field(default_factory=dict)
    header_row: int | None = None
    skip_rows: Collection[int] = ()
    hints: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, Collection[str]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for option, choices in _CHOICES.items():
            value = getattr(self, option)
            # 0 == False, but pandas' header=0 means the opposite of header=False.
            if value is not None and (value not in choices or type(value) is not type(choices[0])):
                message = f"{option}={value!r} is not one of {listing(choices)}."
                raise GlassfitError(message, option=option)
        for kind in (*self.types.values(), *self.hints.values()):
            if kind not in KINDS:
                message = f"{kind!r} is not a column type. {did_you_mean(kind, KINDS)}"
                raise GlassfitError(message, option="types")
        object.__setattr__(self, "skip_rows", _row_numbers(self.skip_rows))
        if (row := self.header_row) is None:
            return
        if not _is_row_number(row):
            message = f"header_row={row!r} must be a whole number. The first row is 1."
            raise GlassfitError(message, option="header_row")
        if self.header is False or row in self.skip_rows:
            other = "header=False" if self.header is False else f"skip_rows=[{row}]"
            raise GlassfitError(f"Pass header_row={row} or {other}, not both.", option="header_row")

    def refuse_rows(self, kind: str) -> None:
        """Refuse the options that choose rows, for a `kind` of file that stores its own names."""
        for option in ("header_row", "skip_rows"):
            if getattr(self, option):
                message = f"{option} applies to text files and workbooks, and not to {kind} files."
                raise GlassfitError(message, option=option)

    def kind_of(self, name: str) -> str | None:
        """Return the type that a column is forced or expected to have."""
        return self.types.get(name, self.hints.get(name))

    def check_names(self, names: list[str]) -> None:
        """Refuse a forced type for a column that the table lacks."""
        for name in self.types:
            if name not in names:
                message = f"There is no column {name!r} to set the type of."
                raise GlassfitError(f"{message} {did_you_mean(name, names)}", option="types")


def _is_row_number(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and 1 <= int(value) < 2**62


def _row_numbers(given: object) -> frozenset[int]:
    if given is None:
        return frozenset()
    # A single number is refused, because to pandas it means that many rows and not that row.
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        rows = list(islice(given, MAX_SKIPPED_ROWS + 1))
        if len(rows) > MAX_SKIPPED_ROWS:
            message = f"skip_rows takes at most {MAX_SKIPPED_ROWS:,} rows."
            raise GlassfitError(message, option="skip_rows")
        if all(map(_is_row_number, rows)):
            return frozenset(map(int, rows))
    raise GlassfitError(
        "skip_rows must be a list of row numbers, as in skip_rows=[2,3]. The first row is 1.",
        option="skip_rows",
    )
