"""From a file to the columns and the target of a fit, with an account of what was inferred."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click

from glassfit.cli.console import remark
from glassfit.cli.inputs import read_data, reading_options
from glassfit.errors import GlassfitError, counted, did_you_mean, listing, warn
from glassfit.models import registry

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.tables.target import Task

_KINDS = {
    "i": "numbers",
    "u": "numbers",
    "f": "numbers",
    "b": "booleans",
    "M": "dates",
    "m": "durations",
}


@dataclass(frozen=True)
class Problem:
    """What to predict from what, and the remarks made on the way, which a report repeats."""

    X: "pd.DataFrame"
    y: "pd.Series[Any]"
    task: "Task"
    remarks: list[str]


def problem_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options that `read_problem` takes, as keyword arguments."""
    command = reading_options(command)
    for option in (
        click.option(
            "--drop",
            multiple=True,
            metavar="COLUMN",
            help="Leave these out. Repeatable, or several with commas.",
        ),
        click.option(
            "--columns",
            multiple=True,
            metavar="COLUMN",
            help="Use only these. Repeatable, or several with commas.",
        ),
        click.option(
            "--task",
            type=click.Choice(["regression", "classification"]),
            help="Whether the target is an amount or a class; words or two values are classes.",
        ),
        click.option("--target", required=True, metavar="COLUMN", help="The column to predict."),
    ):
        command = option(command)
    return command


def read_problem(
    data: str,
    models: Sequence[str],
    target: str,
    task: "Task | None",
    columns: Sequence[str],
    drop: Sequence[str],
    **reading: Any,
) -> Problem:
    """Read a table for the named models, or for any if none is named."""
    possible = possible_tasks(models)
    table, remarks = read_data(data, reading)
    already_said = len(remarks)
    remarks.append(f"Read {counted(len(table), 'row')} and {counted(table.shape[1], 'column')}.")
    target = find_column(target, table)
    if unused := unused_columns(table, target, columns, drop):
        remarks.append(f"Left out as asked: {listing(unused)}.")
    X, y = with_target(table.drop(columns=unused), target, remarks)
    remarks += _account(X)
    if task is None:
        task = infer_task(y, possible)
        if task in possible and task == "classification":
            other_way = "; --task regression takes them as amounts" * (y.dtype.kind in "iuf")
            remarks.append(f"Took the {y.nunique():,} values of {target!r} as classes{other_way}.")
    for text in remarks[already_said:]:
        remark(text)
    return Problem(X, y, task, remarks)


def possible_tasks(models: Sequence[str]) -> set[str]:
    """Return what all the named models can do."""
    return {"regression", "classification"}.intersection(*map(registry.tasks_of, models))


def unused_columns(
    table: "pd.DataFrame", target: str, columns: Sequence[str], drop: Sequence[str]
) -> list[str]:
    """Return the columns that --columns and --drop leave out."""
    chosen, dropped = _find_all(columns, table) or list(table.columns), _find_all(drop, table)
    if target in dropped:
        raise GlassfitError(f"The target {target!r} cannot be dropped.")
    return [
        name for name in table.columns if name != target and (name in dropped or name not in chosen)
    ]


def with_target(
    table: "pd.DataFrame", target: str, remarks: list[str]
) -> "tuple[pd.DataFrame, pd.Series[Any]]":
    """Part the columns from the target, leaving out the rows where that is missing."""
    if table[target].isna().all():
        raise GlassfitError(f"The target {target!r} is missing in every row.")
    if gaps := int(table[target].isna().sum()):
        remarks.append(f"Left out {counted(gaps, 'row')} where {target!r} is missing.")
        table = table[table[target].notna()]
    y = table[target]
    if gaps and y.dtype.kind == "f" and (y % 1 == 0).all() and y.abs().max() < 2**53:
        y = y.astype("int64")  # only the gaps made the class 1 into 1.0
    return table.drop(columns=target), y


def find_column(name: str, table: "pd.DataFrame") -> str:
    """Return the column that the user means, whatever the spaces in its name."""
    if name in table.columns:
        return name
    for column in table.columns:
        if str(column).split() == name.split():
            return column
    raise GlassfitError(f"The table has no column {name!r}. {did_you_mean(name, table.columns)}")


def _find_all(given: Sequence[str], table: "pd.DataFrame") -> list[str]:
    lists = ([text] if text in table.columns else text.split(",") for text in given)
    return [find_column(name, table) for names in lists for name in names]


def kinds_of_column(X: "pd.DataFrame") -> list[str]:
    """Say which columns are numbers, dates and so on."""
    by_kind: dict[str, list[str]] = {}
    for name, dtype in X.dtypes.items():
        by_kind.setdefault(_KINDS.get(dtype.kind, "text"), []).append(str(name))
    return [f"As {kind}: {listing(names, 6)}." for kind, names in by_kind.items()]


def _account(X: "pd.DataFrame") -> list[str]:
    lines = kinds_of_column(X)
    if gappy := list(X.columns[X.isna().any()]):
        lines.append(f"Gaps, which are kept, in {listing(gappy, 6)}.")
    counters = [
        name
        for name, cells in X.items()
        if cells.dtype.kind in "iu" and len(X) > 20 and (cells.diff().iloc[1:] == 1).all()
    ]
    if counters:
        lines.append(
            f"{listing(counters)} just counts the rows; leave it out unless it stands for time."
        )
    return lines


def infer_task(y: "pd.Series[Any]", possible: set[str]) -> "Task":
    """Take words or two values as classes and other numbers as amounts, if the models can."""
    if y.dtype.kind in "mM":
        raise GlassfitError(f"The target {y.name!r} holds dates; predict a number of days instead.")
    if y.dtype.kind not in "iuf" or possible == {"classification"}:
        return "classification"
    two_classes = y.nunique() == 2 and (y % 1 == 0).all() and "classification" in possible
    return "classification" if two_classes else "regression"


def warn_of_leaks(problem: Problem) -> None:
    """Warn, before any long work, if a column all but gives the target away."""
    from glassfit.evaluation.leakage import leak_warnings
    from glassfit.tables.schema_inference import infer_table
    from glassfit.tables.target import Amount, Classes

    kind = Classes if problem.task == "classification" else Amount
    target, y = kind.learn(problem.y, problem.X.index, None)
    table, _ = infer_table(problem.X, True, list(problem.X.columns), y, None)
    for text in leak_warnings(table, target, y):
        warn(text)
