"""Whether the rows that a model now scores are like earlier ones, and what any change did."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glassfit.core.options import check_count
from glassfit.core.summary import Block, Grid, Note, Summarised, Summary
from glassfit.errors import counted, listing
from glassfit.evaluation.distribution_tests import level_movement, number_movement
from glassfit.explanation.mean_difference import fitted_view, split_difference
from glassfit.numerics.arrays import Ints
from glassfit.tables.columns import UNSEEN, Categorical
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import format_together, format_value
from glassfit.tables.schema import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# The chance of any false alarm. It is below the promised 5%, since the tests are approximate.
_FALSE_ALARMS = 0.02
# With very many rows, any change is significant. This index is that of a shift by 0.1 standard
# deviations.
_SMALLEST_INDEX = 0.01
_MOST_COLUMNS_PRINTED, _FEW_ROWS = 20, 100


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Drift(Summarised):
    """How each column moved between two tables, and its part in the change of the predictions.

    Attributes
    ----------
    table : DataFrame
        A line for each column of the model. `psi` is the population stability index, and `p_value`
        tests for no change in that column. `drifted` says whether it clearly moved. `new_levels`
        lists the levels that only the later table has, and `new_share` is their share of its rows.
        `missing_before` and `missing_now` are the shares of missing values. `contribution` is the
        column's part of the change in the mean prediction.
    drifted : list
        The columns that clearly moved, the largest index first.
    mean_before, mean_now : float
        The mean predictions. For a classifier they are mean probabilities.
    rows : tuple of int
        The numbers of rows before and now.
    subject : str
        What was averaged, such as "probability of default = yes".

    See Also
    --------
    glassfit.drift : The function that returns it.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> result = gf.drift(gf.LinearRegression().fit(X, y), X, X.assign(bmi=X["bmi"] + 0.05))
    >>> round(result.mean_now - result.mean_before, 1)
    26.0
    """

    table: pd.DataFrame
    drifted: list[Name]
    mean_before: float
    mean_now: float
    rows: tuple[int, int]
    subject: str

    def plot(self, *, top: int = 15) -> "Figure":
        """Draw each column's stability index beside its part of the change in the mean prediction.

        Parameters
        ----------
        top : int, default=15
            The number of columns to draw. Those that drifted come first.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. Save it with its `savefig` method.

        See Also
        --------
        glassfit.difference : The same contributions with intervals.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> result = gf.drift(gf.LinearRegression().fit(X, y), X, X.assign(bmi=X["bmi"] + 0.05))
        >>> result.plot().axes[0].get_yticklabels()[0].get_text()
        'bmi'
        """
        from glassfit.display.difference_plots import plot_drift

        check_count("top", top)
        return plot_drift(self, _most_moved(self.table).head(top))

    def _summary(self) -> Summary:
        table, parts = _most_moved(self.table), self.table["contribution"]
        shown = table.head(_MOST_COLUMNS_PRINTED)
        cells = {
            "column": [str(name) for name in shown.index],
            "PSI": shown["psi"].round(3),
            "drifted": np.where(shown["drifted"], "yes", "no"),
            "contribution": shown["contribution"],
        }
        for when in ("before", "now"):
            if table[["missing_before", "missing_now"]].to_numpy().any():
                cells[f"missing {when}"] = [f"{share:.1%}" for share in shown[f"missing_{when}"]]
        before, now = format_together([self.mean_before, self.mean_now], parts)
        title = f"The mean {self.subject} went from {before} to {now}"
        verdict = f"These columns clearly moved: {listing(self.drifted, 20)}."
        blocks: list[Block] = [
            Note(verdict, caution=True) if self.drifted else Note("No column clearly moved."),
            Grid(title, tuple(cells), tuple(zip(*cells.values(), strict=True))),
        ]
        if len(table) > len(shown):
            blocks.append(Note(f"The table has {counted(len(table) - len(shown), 'more column')}."))
        for name, line in table[table["new_share"] > 0].iterrows():
            share, levels = f"{100 * line['new_share']:.2g}%", listing(line["new_levels"], 5)
            blocks.append(Note(f"{name} has new levels in {share} of the rows: {levels}."))
        if min(self.rows) < _FEW_ROWS:
            text = f"With only {counted(min(self.rows), 'row')}, even a large change can be missed."
            blocks.append(Note(text, caution=True))
        sizes = [counted(count, "row") for count in self.rows]
        return Summary(f"Drift from {sizes[0]} before to {sizes[1]} now", tuple(blocks))


def _most_moved(table: pd.DataFrame) -> pd.DataFrame:
    return table.sort_values(["drifted", "psi"], ascending=False, kind="stable")


def drift(model: Any, X_before: Any, X_now: Any, *, target_class: Any = None) -> Drift:
    """Find the columns whose distribution has moved, and what that did to the mean prediction.

    A column has clearly moved if the change is statistically significant, allowing for the number
    of columns, and its population stability index is at least 0.01. Two samples of independent rows
    from one population give no such column at least 95% of the time.

    Parameters
    ----------
    model : estimator
        A fitted glassfit model. The columns that it uses are compared.
    X_before : DataFrame or array
        The earlier rows, such as the training table. No target is needed.
    X_now : DataFrame or array
        The later rows.
    target_class : str, int or bool, default=None
        The class whose mean probability is followed. The default is the positive class of two, and
        otherwise the class whose mean probability changed most.

    Returns
    -------
    Drift
        Its `table` has a line for each column, and `drifted` lists those that clearly moved.

    See Also
    --------
    glassfit.difference : Split the change in the mean prediction, with intervals.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = gf.LinearRegression().fit(X, y)
    >>> gf.drift(model, X, X.assign(bmi=X["bmi"] + 0.05)).drifted
    ['bmi']
    """
    fitted = fitted_view(model, "drift")
    # The table reports new levels and missing values, so `predict`'s warnings are left out.
    before, now = (fitted.schema.code(X, fitted.model_class.name) for X in (X_before, X_now))
    change = split_difference(
        fitted, {"X_now": now, "X_before": before}, target_class=target_class, uncertainty=False
    )
    lines = [_compare(j, before, now) for j in range(len(fitted.schema.columns))]
    table = pd.DataFrame(lines, change.table.index).join(change.table["contribution"])
    moved = (table["p_value"] <= _FALSE_ALARMS / len(table)) & (table["psi"] >= _SMALLEST_INDEX)
    table.insert(2, "drifted", moved)
    return Drift(
        table=table,
        drifted=_most_moved(table).index[: moved.sum()].tolist(),
        mean_before=change.means[1],
        mean_now=change.means[0],
        rows=(len(before), len(now)),
        subject=change.subject,
    )


def _compare(j: int, before: Table, now: Table) -> dict[str, Any]:
    """Return one column's line of the table, without its contribution."""
    column, sizes = before.schema.columns[j], np.array([len(before), len(now)])
    if isinstance(column, Categorical):
        table = pd.concat([_level_counts(column, j, each) for each in (before, now)], axis=1)
        table = table.fillna(0).astype(int).sort_index()
        counts, kind = table.to_numpy().T, table.index.get_level_values("kind")
        missing, unseen = (counts[:, kind == each].sum(axis=1) for each in ("missing", "unseen"))
        # If the earlier rows are the training rows, the model has seen all their levels. But a row
        # that is alone in its level would be unseen in another sample (the Good-Turing estimate).
        rarest = np.array(column.shares) == min(column.shares)
        alone = np.sum(rarest & (_known_counts(column, j, before) == 1))
        unseen[0] += np.clip(unseen[1] * sizes[0] // sizes[1] - unseen[0], 0, alone)
        movement = level_movement(counts, [missing, unseen])
        new = (counts[0] == 0) & (counts[1] > 0) & (kind != "missing")
        commonest = np.argsort(-counts[1, new], kind="stable")
        levels = table.index.get_level_values("level")[new][commonest].tolist()
        new_rows = counts[1, new].sum()
    else:
        cells = [np.asarray(each.cells[j], dtype=float) for each in (before, now)]
        missing = np.array([np.isnan(each).sum() for each in cells])
        movement, levels, new_rows = number_movement(*cells), [], 0
    return {
        **movement._asdict(),
        "new_levels": levels,
        "new_share": new_rows / len(now),
        "missing_before": missing[0] / sizes[0],
        "missing_now": missing[1] / sizes[1],
    }


def _known_counts(column: Categorical, j: int, table: Table) -> Ints:
    codes = table.cells[j].astype(np.int64)
    return np.bincount(codes[codes != UNSEEN], minlength=len(column.levels))


def _level_counts(column: Categorical, j: int, table: Table) -> "pd.Series[int]":
    """Count a category's rows by level, and by whether the model knows the level."""
    known = _known_counts(column, j, table)
    others = table.frame[column.name][table.cells[j] == UNSEEN].astype(object)
    counts = {("missing", ""): int(others.isna().sum())}
    found: list[Any] = [("unseen", *each) for each in others.value_counts().items()]
    found += [("known", *each) for each in zip(column.levels, known, strict=True)]
    for kind, level, count in found:
        key = ("missing", "") if level is None else (kind, format_value(level, 15))
        counts[key] = counts.get(key, 0) + count
    return pd.Series(counts).rename_axis(["kind", "level"])
