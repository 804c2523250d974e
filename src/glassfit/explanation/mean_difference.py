"""Why the mean prediction of one table differs from that of another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glassfit.core.column_groups import ColumnGroups
from glassfit.core.explanation import Scale, interval_factor
from glassfit.core.fitted_model import FittedModel, is_glassfit_model
from glassfit.core.options import check_count, check_level
from glassfit.core.references import as_rows
from glassfit.core.scales import ScaleOption
from glassfit.core.summary import Block, Grid, Note, Summarised, Summary
from glassfit.errors import GlassfitError, counted
from glassfit.explanation.column_values import class_position
from glassfit.explanation.table_shift import Side, TableShift
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import blank_missing, format_percent, format_together
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Difference(Summarised):
    """The difference between two tables' mean predictions, split among the columns.

    Attributes
    ----------
    table : DataFrame
        A line for each column, with its `contribution` and the interval from `lower` to `upper`.
        The contributions add up to `total`. The bounds are NaN if the model has no covariance.
    means : tuple of float
        The mean outputs of `A` and of `B`.
    rows : tuple of int
        Their numbers of rows.
    subject : str
        What was averaged, such as "probability of default = yes".
    scale : str
        Its scale, as in `Explanation.scale`.
    level : float
        The confidence level of the intervals.

    See Also
    --------
    glassfit.difference : The function that returns it.

    Examples
    --------
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
    >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
    >>> round(gf.difference(model, X.tail(3), X.head(3)).total, 1)
    96.7
    """

    table: pd.DataFrame
    means: tuple[float, float]
    rows: tuple[int, int]
    subject: str
    scale: Scale
    level: float

    @property
    def total(self) -> float:
        """The mean output of `A` minus that of `B`."""
        return self.means[0] - self.means[1]

    def plot(self, *, top: int | None = 12) -> "Figure":
        """Draw the contributions as bars, with error bars if there are intervals.

        Parameters
        ----------
        top : int or None, default=12
            The number of columns to draw. The others are added up in a last bar. `None` draws all.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. Save it with its `savefig` method.

        See Also
        --------
        glassfit.Explanation.plot : The same picture for one row.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> figure = gf.difference(model, X.tail(3), X.head(3)).plot()
        >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
        ['area', 'garden']
        """
        from glassfit.display.difference_plots import plot_difference

        return plot_difference(self, largest_first(self.table, top))

    def _summary(self) -> Summary:
        table = largest_first(self.table, 20)
        known = bool(table["lower"].notna().any())
        header = ("column", "contribution", f"{format_percent(self.level)} from", "to")
        lines = blank_missing(table).itertuples(name=None)
        width = 4 if known else 2
        a, b = format_together(self.means, table["contribution"])
        (total,) = format_together([self.total], table["contribution"], signed=True)
        title = f"The mean {self.subject} is {a} in A and {b} in B, a difference of {total}"
        blocks: list[Block] = [Grid(title, header[:width], tuple(line[:width] for line in lines))]
        if known:
            text = (
                "The intervals cover the uncertainty of the fitted model, for these rows. They do "
                "not say whether other samples of rows would differ in the same way."
            )
            blocks.append(Note(text))
        sizes = [counted(count, "row") for count in self.rows]
        return Summary(f"Difference between A ({sizes[0]}) and B ({sizes[1]})", tuple(blocks))


def largest_first(table: pd.DataFrame, top: int | None) -> pd.DataFrame:
    """Sort a table by the size of its `contribution`, and add up all but the `top` lines."""
    table = table.sort_values("contribution", key=abs, ascending=False, kind="stable")
    table = table.rename(index=str)
    if top is not None:
        check_count("top", top)
    if top is None or len(table) <= top:
        return table
    rest = table["contribution"].iloc[top:]
    last = pd.DataFrame({"contribution": rest.sum()}, [counted(len(rest), "other column")])
    return pd.concat([table.iloc[:top], last])


def difference(
    model: Any,
    A: Any,
    B: Any,
    *,
    groups: Mapping[Name, Sequence[Name]] | None = None,
    target_class: Any = None,
    scale: ScaleOption | None = None,
    level: float = 0.95,
) -> Difference:
    """Split the mean prediction of `A` minus that of `B` into a contribution for each column.

    Similar rows of the two tables are paired, and a column's contribution is its mean Shapley value
    over the pairs. A column whose distribution is the same in both tables gets about zero. For a
    linear model, the contribution is the coefficient times the difference of the column's means.

    The intervals cover the uncertainty of the fitted model, with the two tables taken as given.
    Where pairs or orders are sampled, they also cover the error of that sampling.

    Parameters
    ----------
    model : estimator
        A fitted glassfit model.
    A, B : DataFrame, array, Series or dict
        Two tables, such as this month's rows and last month's, or two single rows. They may have
        different numbers of rows, and the order of the rows does not matter.
    groups : dict, default=None
        Columns to treat as one, such as `{"size": ["area", "rooms"]}`.
    target_class : str, int or bool, default=None
        The class whose probability is explained. The default is the positive class of two, and
        otherwise the class whose mean probability differs most.
    scale : {"link", "target", "probability"}, default=None
        The scale on which predictions are averaged, as in `explain`. The default is that of
        `predict` for a regressor, and of `predict_proba` for a classifier.
    level : float, default=0.95
        The confidence level of the intervals.

    Returns
    -------
    Difference
        Its `table` has the contributions and their intervals, and its `plot` method draws them.

    See Also
    --------
    glassfit.drift : Test which columns' distributions have moved.

    Examples
    --------
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
    >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
    >>> gf.difference(model, X.tail(3), X.head(3)).table.round(1)
            contribution  lower  upper
    column
    area            90.0   82.5   97.5
    garden           6.7    3.8    9.5
    """
    check_level(level)
    fitted = fitted_view(model, "difference")
    tables = {name: fitted.code(as_rows(rows)) for name, rows in (("A", A), ("B", B))}
    return split_difference(fitted, tables, groups, target_class, scale, level)


def fitted_view(model: Any, function: str) -> FittedModel:
    """Return the view of a fitted model, or refuse a model from another library."""
    if not is_glassfit_model(model):
        raise GlassfitError(f"{function} needs a glassfit model, not a {type(model).__name__}.")
    return FittedModel(model)


def split_difference(
    model: FittedModel,
    tables: dict[str, Table],
    groups: Any = None,
    target_class: Any = None,
    scale: ScaleOption | None = None,
    level: float = 0.95,
    uncertainty: bool = True,
) -> Difference:
    """Split the first table's mean output minus the second's. Errors use the tables' keys."""
    for name, table in tables.items():
        if not len(table):
            raise GlassfitError(f"The table {name} is empty.", name)
    grouped, (first, second) = ColumnGroups.of(groups, model.schema), tables.values()
    output = model.output(scale, _class_position(model, target_class, first, second))
    with np.errstate(invalid="ignore", divide="ignore"):
        sides = {name: Side.of(output, table.cells) for name, table in tables.items()}
        for name, side in sides.items():
            if not np.isfinite(side.mean):
                raise GlassfitError(
                    f"The table {name} has no mean prediction, because the model's output is not "
                    f"finite for some of its rows. Find them with model.notes({name}).",
                    name,
                )
        new, old = sides.values()
        splitter = TableShift(output, model.schema.columns, grouped, model.reference_row())
        shift = splitter.between(new, old, uncertainty)
    if not np.isfinite(shift.means).all():
        raise GlassfitError(
            "The model's output is not finite for some rows that mix values from the two tables. "
            "Use groups to keep together the columns that one term of the formula combines.",
            "groups",
        )
    std = np.nan if shift.std is None else shift.std
    margin = interval_factor(level, output.degrees_of_freedom) * std
    subject = model.target.name
    if isinstance(model.target, Classes) and output.target_class is not None:
        subject += f" = {model.target.shown[output.target_class]}"
    parts = {"contribution": shift.means, "lower": shift.means - margin}
    return Difference(
        table=pd.DataFrame(
            parts | {"upper": shift.means + margin}, pd.Index(grouped.names, name="column")
        ),
        means=(new.mean, old.mean),
        rows=(len(first), len(second)),
        subject=subject if output.scale == "target" else f"{output.scale} of {subject}",
        scale=output.scale,
        level=level,
    )


def _class_position(model: FittedModel, label: Any, first: Table, second: Table) -> int | None:
    """Return the class in question. Of many, the default is the one whose mean differs most."""
    if (
        label is not None
        or not isinstance(model.target, Classes)
        or model.positive_class is not None
    ):
        return class_position(model, label)
    a, b = (model.probabilities(table).mean(axis=0) for table in (first, second))
    return int(np.abs(a - b).round(12).argmax())
