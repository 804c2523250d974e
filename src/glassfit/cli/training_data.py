"""Choosing the columns, the target and the task of a fit, and telling the user what was chosen."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from glassfit.cli.console import remark
from glassfit.cli.inputs import find_column, find_listed, read_chunks, split_target
from glassfit.cli.report_flags import with_columns
from glassfit.cli.response_flags import ResponseFlags
from glassfit.cli.row_flags import role_column
from glassfit.errors import GlassfitError, counted, listing, warn
from glassfit.models import registry

if TYPE_CHECKING:
    import pandas as pd

    from glassfit.tables.target import Task

# By NumPy's letter for a kind of dtype. Everything else is text.
_TYPE_NAMES = dict.fromkeys("iuf", "numbers") | {"b": "booleans", "M": "dates", "m": "durations"}


@dataclass(frozen=True)
class TrainingData:
    """A table that is ready to fit, and the remarks on how it was read, which a report repeats."""

    X: "pd.DataFrame"
    y: "pd.Series[Any]"
    task: "Task"
    remarks: list[str]
    weights: "pd.Series[Any] | None" = None
    response: ResponseFlags = field(default_factory=ResponseFlags)
    # The errors of the columns that could be read only as text.
    unreadable: dict[str, GlassfitError] = field(default_factory=dict)
    groups: "pd.Series[Any] | None" = None
    time: "pd.Series[Any] | None" = None
    # The arguments of `report` that shape its page.
    report_contents: dict[str, Any] = field(default_factory=dict)

    @property
    def scoring(self) -> dict[str, Any]:
        """The options of `compare` and of a report that say how rows are held out and weighted."""
        return {"sample_weight": self.weights, "groups": self.groups, "time": self.time}

    def warn_of_leakage(self) -> None:
        """Warn, before any long computation, if a column predicts the target almost perfectly."""
        from glassfit.evaluation.leakage import leakage_warnings
        from glassfit.tables.column_statistics import MAX_SHRUNKEN_LEVELS
        from glassfit.tables.schema_inference import infer_table
        from glassfit.tables.target import Classes, NumericTarget

        target_type = Classes if self.task == "classification" else NumericTarget
        target, y = target_type.learn(self.y, self.X.index, None)
        features = [name for name in self.X.columns if name not in self.response.clusters]
        table, _ = infer_table(self.X, True, features, y, None, MAX_SHRUNKEN_LEVELS)
        for text in leakage_warnings(table, target, y):
            warn(text)


def read_training_data(
    data: str,
    models: Sequence[str],
    response: ResponseFlags,
    target: str,
    task: "Task | None",
    columns: Sequence[str],
    drop: Sequence[str],
    formula: bool = False,
    complete: bool = False,
    groups: str | None = None,
    time: str | None = None,
    report_contents: dict[str, Any] | None = None,
    **reading: Any,
) -> TrainingData:
    """Read a table for the named `models`, or for any model if none is named.

    A bad cell is refused only in a column that is used. If a `formula` will choose the columns, the
    caller must call `refuse_unreadable` for those. `complete` says that the model will leave out
    the rows with missing values.
    """
    supported = response.supported(supported_tasks(models))
    unreadable: dict[str, GlassfitError] = {}
    ((table, reading_remarks, _),) = read_chunks(data, reading, whole=True, unreadable=unreadable)
    remark(*reading_remarks)
    remarks = [f"Read {counted(len(table), 'row')} and {counted(table.shape[1], 'column')}."]
    target = find_column(target, table)
    response = response.matched(table, target)
    if unused := unused_columns(table, target, columns, drop, response):
        remarks.append(f"Left out as requested: {listing(unused)}.")
    roles = [role_column(groups, "groups", table, target), role_column(time, "time", table, target)]
    if roles[0] is not None and roles[0].name not in (*unused, *response.columns):
        unused.append(str(roles[0].name))
        remarks.append(f"{roles[0].name!r} labels the groups, and is not a feature.")
    contents = with_columns(report_contents, table, target) if report_contents else {}
    identifier = contents.get("identifier")
    if identifier is not None and identifier.name not in (*unused, *response.columns):
        unused.append(identifier.name)
        remarks.append(f"{identifier.name!r} identifies the rows, and is not a feature.")
    needed = [column.name for column in roles if column is not None]
    refuse_unreadable(unreadable, [target, *response.columns, *needed])
    if not formula:
        refuse_unreadable(unreadable, table.columns.drop(unused))
    X, y, target_remarks = split_target(table.drop(columns=unused), target)
    if complete and response.weights and (absent := X[response.weights].isna()).any():
        target_remarks += [
            f"Left out {counted(int(absent.sum()), 'row')} where {response.weights!r} is missing."
        ]
        X, y = X[~absent], y[~absent]
    X, y, weights, weight_remarks = response.split_weights(X, y)
    features = X.drop(columns=list(response.columns), errors="ignore")
    remarks += [
        *target_remarks,
        *weight_remarks,
        *column_type_remarks(X),
        *_value_remarks(features, complete),
    ]
    if task is None:
        task = infer_task(y, supported)
        if task in supported and task == "classification":
            hint = " To predict a number instead, use --task regression." * (y.dtype.kind in "iuf")
            remarks.append(f"Treated the {y.nunique():,} values of {target!r} as classes.{hint}")
    remark(*remarks)
    labels = (None if column is None else column.loc[X.index] for column in roles)
    contents |= {
        k: contents[k].loc[X.index] for k in ("identifier", "by") if contents.get(k) is not None
    }
    groups_of_rows, times = labels
    return TrainingData(
        X,
        y,
        task,
        reading_remarks + remarks,
        weights,
        response,
        unreadable,
        groups_of_rows,
        times,
        contents,
    )


def refuse_unreadable(unreadable: dict[str, GlassfitError], used: Iterable[Any]) -> None:
    """Raise the reader's error for the first of the `used` columns that has one."""
    for name in used:
        if name in unreadable:
            raise unreadable[name]


def supported_tasks(models: Sequence[str]) -> set[str]:
    """Return the tasks that all the named models can do."""
    return {"regression", "classification"}.intersection(*map(registry.tasks_of, models))


def infer_task(y: "pd.Series[Any]", supported: set[str]) -> "Task":
    """Choose classification for text or two whole numbers, and otherwise regression.

    Numbers go to the other task if the models support only that one.
    """
    if y.dtype.kind in "mM":
        raise GlassfitError(f"The target {y.name!r} holds dates. Predict a number of days instead.")
    if y.dtype.kind not in "iuf" or supported == {"classification"}:
        return "classification"
    two_classes = y.nunique() == 2 and (y % 1 == 0).all() and "classification" in supported
    return "classification" if two_classes else "regression"


def unused_columns(
    table: "pd.DataFrame",
    target: str,
    columns: Sequence[str],
    drop: Sequence[str],
    response: ResponseFlags,
) -> list[str]:
    """Return the columns that --columns and --drop leave out."""
    chosen, dropped = find_listed(columns, table) or list(table.columns), find_listed(drop, table)
    if target in dropped:
        raise GlassfitError(f"The target {target!r} cannot be dropped.")
    for name, flag in response.columns.items():
        if name in dropped:
            raise GlassfitError(f"The column {name!r} cannot be dropped, since --{flag} needs it.")
    used = {target, *response.columns, *chosen}.difference(dropped)
    return [name for name in table.columns if name not in used]


def column_type_remarks(X: "pd.DataFrame") -> list[str]:
    """Say which columns were read as numbers, as dates, and so on."""
    by_type: dict[str, list[str]] = {}
    for name, dtype in X.dtypes.items():
        by_type.setdefault(_TYPE_NAMES.get(dtype.kind, "text"), []).append(str(name))
    return [f"Read as {kind}: {listing(names, 6)}." for kind, names in by_type.items()]


def _value_remarks(X: "pd.DataFrame", complete: bool) -> list[str]:
    """Name the columns that have missing values, and those that look like row numbers."""
    remarks = []
    if not complete and (incomplete := list(X.columns[X.isna().any()])):
        remarks.append(f"Kept the rows with missing values in {listing(incomplete, 6)}.")
    row_numbers = [
        name
        for name, cells in X.items()
        if cells.dtype.kind in "iu" and len(X) > 20 and (cells.diff().iloc[1:] == 1).all()
    ]
    if row_numbers:
        remarks.append(
            f"{listing(row_numbers)} only numbers the rows. Leave it out unless it stands for time."
        )
    return remarks
