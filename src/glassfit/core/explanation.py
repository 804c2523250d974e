"""The type in which every model returns its explanations."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from glassfit.core.options import check_count, check_level
from glassfit.core.reasons import reason_table
from glassfit.core.summary import Block, Grid, Note, Summarised, Summary
from glassfit.errors import GlassfitError, counted
from glassfit.numerics.arrays import Floats
from glassfit.numerics.critical_values import critical_t
from glassfit.tables.columns import distinct_levels, read_numeric
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import (
    blank_missing,
    format_exp,
    format_multiplier,
    format_number,
    format_percent,
    format_value,
    shown_label,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Scale: TypeAlias = Literal["target", "log-odds", "probit", "log", "probability", "score"]


def interval_factor(level: float, degrees_of_freedom: float = np.inf) -> float:
    """Return the half-width of an interval at this level, in standard errors."""
    check_level(level)
    return critical_t(level, degrees_of_freedom)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Summarised):
    """Predictions split into a base value and one contribution for each column.

    Every model's `explain` method returns one. For each row,
    `base + contributions.sum(axis=1) == output`.

    Attributes
    ----------
    output : ndarray of shape (n_rows,)
        The quantity that is explained: the prediction, on the scale that `scale` names.
    base : ndarray of shape (n_rows,)
        The value to which the contributions are added.
    contributions : DataFrame
        One row for each explained row, and one column for each of your columns. All the levels of a
        categorical column count as one column, as do a number and its missing-value indicator.
    contributions_std : DataFrame or None
        The standard errors of the contributions. `None` if the model gives no standard errors, or
        with `explain(uncertainty=False)`. After a conversion from the link's scale, they leave out
        the uncertainty of the conversion factor, unless they are of Shapley values.
    contributions_covariance : ndarray of shape (n_rows, n_columns, n_columns) or None
        Each row's covariance matrix of the contributions, with `explain(covariance=True)`.
    weights : DataFrame or None
        The change in the output per unit of each numeric column (per day for dates), so that
        `contribution = weight × (value − reference)`. It is NaN where the value is missing, and
        `None` if the model has no weights.
    weights_std : DataFrame or None
        The standard errors of the weights.
    weights_covariance : ndarray of shape (n_rows, n_numeric, n_numeric) or None
        Each row's covariance matrix of the weights, with `explain(covariance=True)`.
    values : DataFrame
        The input values of the explained rows. A group of columns has its values as one text.
    reference : Series
        The reference row, from which contributions are measured. Its own contributions are zero.
        For a table of references, it shows each number's mean and each category's commonest level.
    reference_rows : int
        The number of reference rows. `base` and the contributions are averages over them.
    target : str
        The name of the target.
    scale : {"target", "log-odds", "probit", "log", "probability", "score"}
        The scale of `output`. On the "target" scale, `output` equals the result of `predict`. On
        the "log" scale, exp(contribution) multiplies the prediction. `explain(scale="link")` gives
        "log", "log-odds", "probit" or "score", or "target" if the link is the identity.
    method : str
        How the contributions were computed, and whether they are part of the model itself or were
        derived from it afterwards (post hoc).
    evidence : Series or None
        For each row, a tuple of dictionaries: the rules that applied, the path through the tree or
        the nearest neighbours. `None` for other models. A rule's effect is always on the link's
        scale.
    target_class : Series or None
        For a classifier, the class that each row's `output` refers to.
    probability : ndarray of shape (n_rows,) or None
        For a classifier, the predicted probability of that class.
    notes : Series of str
        For each row, any missing values, unseen levels and values outside the training range.
    degrees_of_freedom : float
        The degrees of freedom of the t distribution that turns standard errors into intervals.
        It is infinite if the normal distribution is used.

    See Also
    --------
    glassfit.Summary : A description of the model as a whole.

    Examples
    --------
    >>> import glassfit as gf
    >>> import pandas as pd
    >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
    >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
    >>> explanation = model.explain(X)
    >>> explanation.contributions.head(2).round(1)
       area  garden
    0 -75.0     0.0
    1 -45.0    20.0
    >>> print(explanation.base[:2].round(1), explanation.output[:2].round(1))
    [225. 225.] [150. 200.]
    """

    output: Floats
    base: Floats
    contributions: pd.DataFrame
    contributions_std: pd.DataFrame | None = None
    contributions_covariance: Floats | None = None
    weights: pd.DataFrame | None = None
    weights_std: pd.DataFrame | None = None
    weights_covariance: Floats | None = None
    values: pd.DataFrame
    reference: "pd.Series[Any]"
    target: str
    scale: Scale
    method: str
    evidence: "pd.Series[Any] | None" = None
    target_class: "pd.Series[Any] | None" = None
    probability: Floats | None = None
    notes: "pd.Series[str]"
    degrees_of_freedom: float = np.inf
    reference_rows: int = 1

    def __len__(self) -> int:
        return len(self.output)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return the contributions in long format, with one line for each row and column.

        Parameters
        ----------
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        DataFrame
            The columns are `row` (the label in the index of `X`), `column`, `value`,
            `contribution`, `lower` and `upper`. The bounds are NaN if there are no standard errors.

        See Also
        --------
        largest : One row's contributions, sorted by size.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> explanation = model.explain(X)
        >>> explanation.to_frame().tail(2).round(1)
            row  column value  contribution  lower  upper
        10    5    area   100          75.0   68.7   81.3
        11    5  garden  True          20.0   11.4   28.6
        """
        return self._long(slice(None), level)

    def _long(self, rows: slice, level: float) -> pd.DataFrame:
        part = self.contributions.iloc[rows]
        contribution = part.to_numpy().ravel()
        std = np.nan if self.contributions_std is None else self.contributions_std.to_numpy()[rows]
        half_width = interval_factor(level, self.degrees_of_freedom) * np.ravel(std)
        return pd.DataFrame(
            {
                "row": part.index.to_flat_index().repeat(part.shape[1]),
                "column": np.tile(part.columns.to_numpy(), len(part)),
                "value": self.values.iloc[rows].to_numpy().ravel(),
                "contribution": contribution,
                "lower": contribution - half_width,
                "upper": contribution + half_width,
            }
        )

    def _position(self, row: int) -> int:
        if not isinstance(row, int | np.integer) or not -len(self) <= row < len(self):
            raise GlassfitError(
                f"There is no row {row!r} among {counted(len(self), 'row')}, counted from 0.", "row"
            )
        return row % len(self)

    def subject(self, row: int = 0) -> str:
        """Describe what a row's `output` measures, such as "log-odds of sex = female".

        Parameters
        ----------
        row : int, default=0
            The position of the row, counted from 0.

        Returns
        -------
        str
            The target's name, with the scale and the class where they apply.

        See Also
        --------
        largest : The contributions to that output.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> passed = pd.Series(["no", "no", "yes", "no", "yes", "yes"], name="passed")
        >>> X = pd.DataFrame({"hours": [1, 2, 3, 4, 5, 6]})
        >>> gf.NaiveBayesClassifier().fit(X, passed).explain(X).subject()
        'log-odds of passed = yes'
        """
        what = self.target
        if self.target_class is not None:
            what += f" = {shown_label(self.target_class.iloc[self._position(row)])}"
        return what if self.scale == "target" else f"{self.scale} of {what}"

    def _evidence_blocks(self, row: int, most: int = 12) -> list[Block]:
        lines = () if self.evidence is None else self.evidence.iloc[row]
        if not lines:
            return []
        cells = tuple(
            tuple(c if isinstance(c, float) else format_value(c) for c in line.values())
            for line in lines[:most]
        )
        title = "Evidence" + f", the first {most} of {len(lines):,}" * (len(lines) > most)
        return [Grid(title, tuple(map(str, lines[0])), cells)]

    def largest(self, row: int = 0, *, top: int | None = None, level: float = 0.95) -> pd.DataFrame:
        """Return one row's contributions, sorted from the largest absolute value to the smallest.

        Parameters
        ----------
        row : int, default=0
            The position of the row, counted from 0.
        top : int, default=None
            The number of columns to list. The others are added up in a last line, which has no
            interval. The default lists every column.
        level : float, default=0.95
            The confidence level of the intervals.

        Returns
        -------
        DataFrame
            The columns are `column`, `value` and `reference`, which are text, and `contribution`,
            `lower` and `upper`.

        See Also
        --------
        plot : Draw the same table.
        to_frame : The contributions of all rows.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> explanation = model.explain(X)
        >>> explanation.largest(row=5, top=1).round(1)
                   column value reference  contribution  lower  upper
        0            area   100        75          75.0   68.7   81.3
        1  1 other column                          20.0    NaN    NaN
        """
        row = self._position(row)
        table = self._long(slice(row, row + 1), level).drop(columns="row")
        table.insert(
            2, "reference", [format_value(self.reference[name]) for name in table["column"]]
        )
        table["value"] = [
            format_value(value) for value in self.values.iloc[row : row + 1].to_numpy(object)[0]
        ]
        table["column"] = table["column"].map(str)
        table = table.sort_values("contribution", key=abs, ascending=False, kind="stable")
        if top is not None:
            check_count("top", top)
        if top is None or len(table) <= top:
            return table.reset_index(drop=True)
        rest = table["contribution"].iloc[top:]
        table = table.iloc[:top].reset_index(drop=True)
        table.loc[top] = [counted(len(rest), "other column"), "", "", rest.sum(), np.nan, np.nan]
        return table

    def reasons(self, top: int = 4, *, direction: Literal["up", "down"] = "up") -> pd.DataFrame:
        """Return the columns that pushed each row's output up, or down, the strongest first.

        A column that pushed the other way is never listed, so a row can have fewer than `top`
        reasons, or none. For a classifier, "up" is toward the explained class.

        Parameters
        ----------
        top : int, default=4
            The largest number of reasons for one row.
        direction : {"up", "down"}, default="up"
            Whether to list the positive contributions or the negative ones.

        Returns
        -------
        DataFrame
            The columns are `row` (the label in the index of `X`), `rank` (from 1), `column`,
            `value`, `contribution`, `sure` and `reason`, which is a sentence. `sure` is whether the
            contribution's 95% interval excludes zero. It is false if there is no interval.

        See Also
        --------
        largest : One row's contributions in both directions.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> model.explain(X.head(2)).reasons()["reason"].tolist()
        ['garden is True (reference: False), which raises y by 20.']
        """
        return reason_table(self, top, direction)

    def plot(self, row: int = 0, *, top: int | None = 12, level: float = 0.95) -> "Figure":
        """Draw one row's contributions as bars, with error bars if there are standard errors.

        On the "log" scale, the bars and the axis are labelled with multipliers.

        Parameters
        ----------
        row : int, default=0
            The position of the row, counted from 0.
        top : int or None, default=12
            The number of columns to draw. The others are added up in a last bar. `None` draws all.
        level : float, default=0.95
            The confidence level of the error bars.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. Save it with its `savefig` method.

        See Also
        --------
        largest : The same numbers as a table.
        plot_effects : The contributions of all rows.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> explanation = model.explain(X)
        >>> figure = explanation.plot(row=5)
        >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
        ['area = 100', 'garden = True']
        """
        from glassfit.display.contribution_plots import plot_contributions

        return plot_contributions(self, row, top, level)

    def plot_effects(self, row: int | None = None, *, top: int = 15) -> "Figure":
        """Draw the distribution of each column's contributions over all rows, as box plots.

        Parameters
        ----------
        row : int, default=None
            The position of a row to mark, counted from 0. By default no row is marked.
        top : int, default=15
            The number of columns to draw, starting from the most important.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. Save it with its `savefig` method.

        See Also
        --------
        plot : The contributions of one row.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> explanation = model.explain(X)
        >>> figure = explanation.plot_effects(row=5)
        >>> [label.get_text() for label in figure.axes[0].get_yticklabels()]
        ['area', 'garden']
        """
        from glassfit.display.effect_plots import plot_effects

        check_count("top", top)
        self._position(0 if row is None else row)
        return plot_effects(self, row, top)

    def plot_weights(self, column: Name, *, level: float = 0.95) -> "Figure":
        """Draw a numeric column's weight against its value for all rows, with a confidence band.

        This shows how a GPX model's local slope changes. The explanation must have `weights`.

        Parameters
        ----------
        column : str or int
            The name of a numeric column.
        level : float, default=0.95
            The confidence level of the band.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. Save it with its `savefig` method.

        See Also
        --------
        plot_effects : The contributions of all columns.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> explanation = model.explain(X)
        >>> explanation.plot_weights("area").axes[0].get_xlabel()
        'area (the reference is 75)'
        """
        from glassfit.display.weight_plots import plot_weights

        return plot_weights(self, column, level)

    def plot_image(self, row: int = 0, shape: tuple[int, int] | None = None) -> "Figure":
        """Draw one row's values, weights and contributions as images, when the columns are pixels.

        Parameters
        ----------
        row : int, default=0
            The position of the row, counted from 0.
        shape : tuple of (int, int), default=None
            The height and width of the image. The default is a square.

        Returns
        -------
        matplotlib.figure.Figure
            The figure. Save it with its `savefig` method.

        See Also
        --------
        plot : The same contributions as bars.

        Examples
        --------
        >>> import glassfit as gf
        >>> import numpy as np
        >>> random = np.random.default_rng(0)
        >>> pixels = random.random((100, 6))
        >>> y = pixels[:, 0] + random.normal(0, 0.1, 100)
        >>> explanation = gf.LinearRegression().fit(pixels, y).explain(pixels)
        >>> explanation.plot_image(row=0, shape=(2, 3)).axes[0].images[0].get_array().shape
        (2, 3)
        """
        from glassfit.display.weight_plots import plot_image

        return plot_image(self, self._position(row), shape)

    def to_shap(self) -> Any:
        """Convert to a `shap.Explanation`, for use with shap's plots. shap must be installed.

        The numbers do not change. For Shapley values, use `explain(X, method="shapley")` first.

        Returns
        -------
        shap.Explanation
            The contributions, the base values and the input values.

        See Also
        --------
        to_frame : The contributions as a pandas frame.

        Examples
        --------
        >>> import glassfit as gf
        >>> import pandas as pd
        >>> X = pd.DataFrame({"area": [50, 60, 70, 80, 90, 100], "garden": [False, True] * 3})
        >>> model = gf.LinearRegression().fit(X, [151, 198, 208, 264, 271, 318])
        >>> explanation = model.explain(X)
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore"):  # importing shap can warn
        ...     converted = explanation.to_shap()
        >>> converted.feature_names
        ['area', 'garden']
        """
        try:
            import shap
        except ImportError as error:
            raise ImportError("to_shap() needs the shap package: pip install shap") from error
        return shap.Explanation(
            values=self.contributions.to_numpy(copy=True),
            base_values=self.base.copy(),
            data=np.column_stack([_as_numbers(column) for _, column in self.values.items()]),
            display_data=self.values.to_numpy(object),
            feature_names=[str(name) for name in self.contributions.columns],
        )

    def _summary(self, rows: int = 3, top: int = 8, level: float = 0.95) -> Summary:
        blocks: list[Block] = []
        for row in range(min(rows, len(self))):
            table = blank_missing(self.largest(row, top=top, level=level))
            header = (*table.columns[:4], f"{format_percent(level)} from", "to")
            title = (
                f"Row {self.contributions.index[row]}: {self.subject(row)} is "
                f"{format_number(self.output[row])}, from a base of {format_number(self.base[row])}"
            )
            if self.scale == "log":
                table["multiplier"] = table["contribution"].map(format_multiplier)
                header = (*header, "multiplier")
                title += (
                    f"; {self.target} is {format_exp(self.base[row])} × the multipliers = "
                    f"{format_exp(self.output[row])}"
                )
            blocks.append(Grid(title, header, tuple(table.itertuples(index=False))))
            blocks += self._evidence_blocks(row)
            if self.notes.iloc[row]:
                blocks.append(Note(self.notes.iloc[row], caution=True))
        if len(self) > rows:
            blocks.append(
                Note(f"Use to_frame() to see the other {counted(len(self) - rows, 'row')}.")
            )
        return Summary(
            f"Explanation of {self.target} for {counted(len(self), 'row')}", tuple(blocks)
        )


def _as_numbers(column: "pd.Series[Any]") -> Floats:
    """Return a column as the numbers by which shap colours its points."""
    if measure := read_numeric(column):
        return measure[1].astype(float)
    positions, _ = distinct_levels(column)
    return np.where(positions < 0, np.nan, positions)
