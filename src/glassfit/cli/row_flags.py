"""The flags that say how rows are held out and decided: --groups, --time and --threshold."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.inputs import find_column
from glassfit.errors import GlassfitError

if TYPE_CHECKING:
    import pandas as pd

groups = click.option(
    "--groups",
    metavar="COLUMN",
    help="The column that labels related rows, which are held out together. It is not a feature.",
)
time = click.option(
    "--time",
    metavar="COLUMN",
    help="The column of dates or periods. Held-out rows are predicted from earlier rows only.",
)
threshold = click.option(
    "--threshold",
    type=click.FloatRange(0, 1),
    help="Predict the positive class where its probability is at least this.",
)


def role_column(
    name: str | None, flag: str, table: "pd.DataFrame", target: Any
) -> "pd.Series[Any] | None":
    """Return the column that a flag names, if it was given. The target is not in `table`."""
    if name is None:
        return None
    if name.split() == str(target).split():
        raise GlassfitError(f"The target {target!r} cannot also be given to --{flag}.")
    return table[find_column(name, table)]
