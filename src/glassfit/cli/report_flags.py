"""The flags that shape a report, which `fit` and `report` share."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from glassfit.cli import flags, row_flags

if TYPE_CHECKING:
    import pandas as pd

NAMES = ("examples", "identifier", "by", "costs", "threshold")

_identifier = click.option(
    "--identifier",
    metavar="COLUMN",
    help="The column by which the report names its rows, and by which a reader searches them.",
)


def declare(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags in `NAMES` to a command."""
    for flag in (row_flags.threshold, row_flags.costs, row_flags.by, _identifier, flags.examples):
        command = flag(command)
    return command


def with_columns(given: dict[str, Any], table: "pd.DataFrame", target: Any) -> dict[str, Any]:
    """Return the flags as arguments of `report`, with the table's columns in place of names."""
    import pandas as pd

    by = [row_flags.role_column(name, "by", table, target) for name in dict.fromkeys(given["by"])]
    return given | {
        "identifier": row_flags.role_column(given["identifier"], "identifier", table, target),
        "by": pd.concat(by, axis=1) if by else None,
    }
