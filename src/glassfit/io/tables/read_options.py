"""The options of the table reader, checked once."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from glassfit.errors import GlassfitError, did_you_mean, listing

KINDS = ("number", "text", "date", "boolean")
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

    def kind_of(self, name: str) -> str | None:
        """Return the type that a column is forced or expected to have."""
        return self.types.get(name, self.hints.get(name))

    def check_names(self, names: list[str]) -> None:
        """Refuse a forced type for a column that the table lacks."""
        for name in self.types:
            if name not in names:
                message = f"There is no column {name!r} to set the type of."
                raise GlassfitError(f"{message} {did_you_mean(name, names)}", option="types")
