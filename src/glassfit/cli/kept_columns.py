"""The flag `--keep`, which copies identifiers from a table to the results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from glassfit.errors import GlassfitError

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.fitted_model import FittedModel

keep_flag = click.option(
    "--keep",
    multiple=True,
    metavar="COLUMN",
    help="Copy this column of DATA, such as an identifier, to the output. Can be repeated.",
)


class KeptColumns:
    """The columns to copy. Those that the model does not use are read as text, as written."""

    def __init__(self, names: Sequence[str], model: "FittedModel") -> None:
        in_model = {str(name): name for name in model.schema.names}
        self._names = {name: in_model.get(name, name) for name in names}
        self._text = [name for name, own in self._names.items() if own not in model.schema.used]

    @contextmanager
    def reading(self, options: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Add these columns to the reader's options, and name the flag if one is absent."""
        try:
            yield options | {"types": dict.fromkeys(self._text, "text") | options["types"]}
        except GlassfitError as error:
            for name in self._text:
                absent = f"There is no column {name!r} to "
                if str(error).startswith(absent):
                    several = " To keep several, repeat --keep." * ("," in name)
                    text = str(error).replace(
                        f"{absent}set the type of.", f"{absent}keep.{several}"
                    )
                    raise GlassfitError(text) from error
            raise

    def of(self, rows: "pd.DataFrame") -> "pd.DataFrame":
        """Return the kept columns of some rows."""
        return rows[list(self._names.values())].set_axis(list(self._names), axis=1)


def with_kept(
    result: "pd.DataFrame", kept: "pd.DataFrame", on: str | None = None
) -> "pd.DataFrame":
    """Put the kept columns first. The result's column `on`, or else its index, names the rows."""
    if kept.columns.empty:
        return result
    for name in kept.columns.intersection(result.columns):
        raise GlassfitError(f"--keep {name} clashes with the output's own column of that name.")
    return result.join(kept, on=on)[[*kept.columns, *result.columns]]
