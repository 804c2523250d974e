"""The flags that say how rows are held out, divided into segments and decided."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.inputs import find_column
from glassfit.errors import GlassfitError

if TYPE_CHECKING:
    import pandas as pd


def _parse_costs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> Any:
    """Parse OUTCOME=COST pairs, which may be separated by commas. None means no costs."""
    pairs = [pair.partition("=") for text in given for pair in text.split(",")]
    try:
        return {name.strip().replace("-", "_"): float(cost) for name, _, cost in pairs} or None
    except ValueError as error:
        raise click.BadParameter("write it as false_positive=5,false_negative=1.") from error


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
by = click.option(
    "--by",
    multiple=True,
    metavar="COLUMN",
    help="Score each level or band of this column. Repeat the flag to cross several columns.",
)
costs = click.option(
    "--costs",
    multiple=True,
    metavar="OUTCOME=COST",
    callback=_parse_costs,
    help="Find the best threshold for costs such as false_positive=5,false_negative=1.",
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
