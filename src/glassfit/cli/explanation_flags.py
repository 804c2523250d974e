"""The flags that `explain`, `difference` and `drift` share, and the tables that they compare."""

from typing import TYPE_CHECKING, Any

import click

from glassfit.cli import flags
from glassfit.cli.console import remark
from glassfit.cli.inputs import STANDARD_STREAM, read_chunks
from glassfit.errors import GlassfitError

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.core.fitted_model import FittedModel


def _parse_groups(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    groups: dict[str, str] = {}
    for text in given:
        name, equals, columns = text.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write it as NAME=COLUMN,COLUMN, not {text!r}.")
        if name in groups:
            raise click.BadParameter(f"the group {name!r} is given twice.")
        groups[name] = columns
    return groups


group = click.option(
    "--group",
    "groups",
    multiple=True,
    metavar="NAME=COLUMNS",
    callback=_parse_groups,
    help="Treat some columns as one, such as size=area,rooms. Can be repeated.",
)
scale = flags.scale(
    "What the contributions add up to: the prediction (target), a class's probability, or the "
    "model's own sum (link), such as the log-odds.",
)


def groups_of(given: dict[str, str], model: "FittedModel") -> dict[Any, list[Any]]:
    """Return the `groups` that --group asks for. Commas separate names, unless part of one."""
    names, groups = {str(name): name for name in model.schema.names}, {}
    for group_name, text in given.items():
        parts, columns = text.split(",") if text else [], []
        while parts:
            joined = [",".join(parts[:count]).strip() for count in range(1, len(parts) + 1)]
            last = max((i for i, name in enumerate(joined) if name in names), default=0)
            columns.append(names.get(joined[last], joined[last]))
            del parts[: last + 1]
        groups[group_name] = columns
    return groups


def read_tables(
    paths: list[str], reading: dict[str, Any], model: "FittedModel"
) -> "list[pd.DataFrame]":
    """Read whole tables. Each remark and error names its file."""
    if paths.count(STANDARD_STREAM) > 1:
        raise GlassfitError("Only one table can come from standard input.")
    tables = []
    for path in paths:
        try:
            ((table, remarks, _),) = read_chunks(path, reading, model, whole=True)
            model.schema.code(table.head(0), model.model_class.name)
        except GlassfitError as error:
            raise GlassfitError(f"{path}: {error}", error.option) from error
        remark(*(f"{path}: {text}" for text in remarks))
        tables.append(table)
    return tables
