"""A rating table as users receive it, and its printed form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from glassfit.core.summary import Grid, Note, Summarised, Summary


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RatingTable(Summarised):
    """An additive model as points or multipliers for each level or band of each column.

    Attributes
    ----------
    table : DataFrame
        The lines of the table. `kind` is "base", "level", "band", "missing", "unseen" or
        "exposure", and `band` describes the line of its `column`. A band holds the values above
        `lower`, up to and including `upper`. Then come the `points` or the `multiplier`, and the
        largest `error` that banding adds to the line within the training range.
    unit : {"points", "multiplier"}
        The column of `table` that has the values. Points are added, and multipliers are multiplied.
        Errors are in points, or else are a share of the prediction.
    subject : str
        What the total is, such as "the log-odds of default = yes".
    base : float
        The total for a row whose lines all have 0 points, or a multiplier of 1.
    typical_error : float
        The root mean square of the difference between the table's total and the model's.
    largest_error : float
        The largest such difference for any row within the training range, or among those given.

    See Also
    --------
    glassfit.rating_table : The function that returns it.

    Examples
    --------
    >>> import glassfit as gf
    >>> X = [[1], [2], [3], [4]]
    >>> model = gf.LinearRegression().fit(X, [12.1, 13.9, 15.9, 18.1])
    >>> rating = gf.rating_table(model, X, bands=2)
    >>> rating.table[["band", "points", "error"]].round(1)
             band  points  error
    0      (base)    17.0    0.0
    1     up to 2    -4.0    1.0
    2  3 and over     0.0    1.0
    3   (missing)    -2.0    0.0
    """

    table: pd.DataFrame
    unit: str
    subject: str
    base: float
    typical_error: float
    largest_error: float
    _notes: tuple[Note, ...]
    _total: Callable[[Any], "pd.Series[float]"]

    def total(self, X: Any) -> "pd.Series[float]":
        """Rate some rows by looking them up in the table.

        Parameters
        ----------
        X : DataFrame or array of shape (n_rows, n_columns)
            The rows to rate.

        Returns
        -------
        Series
            The base plus each row's points, or the base times its multipliers and its exposure.

        See Also
        --------
        glassfit.to_sql : Score rows outside Python, without the error of banding.

        Examples
        --------
        >>> import glassfit as gf
        >>> X = [[1], [2], [3], [4]]
        >>> model = gf.LinearRegression().fit(X, [12.1, 13.9, 15.9, 18.1])
        >>> gf.rating_table(model, X, bands=2).total(X).round(1).tolist()
        [13.0, 13.0, 17.0, 17.0]
        """
        return self._total(X)

    def _summary(self) -> Summary:
        table, in_points = self.table, self.unit == "points"
        values = table[self.unit].astype(object).mask(table["kind"] == "exposure", "its value")
        errors = (table["error"] * (1 if in_points else 100)).map(lambda e: float(f"{e:.2g}") or "")
        names = table["column"].fillna("").astype(str)
        rows = zip(names.mask(names.duplicated(), ""), table["band"], values, errors, strict=True)
        header = ("column", "band", self.unit, "largest error" + " (%)" * (not in_points))
        rule = (
            "Add the points of one line for each column to the base"
            if in_points
            else "Multiply the base by one line for each column"
        )
        grid = Grid(rule, header, tuple(rows))
        return Summary(f"Rating table for {self.subject}", (grid, *self._notes))
