"""The one type in which every model breaks its predictions down."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from glassfit.core.options import check_count, check_level
from glassfit.core.shap_export import to_shap
from glassfit.core.summary import Block, Grid, Note, Summarised, Summary
from glassfit.errors import GlassfitError, counted
from glassfit.numerics.arrays import Floats
from glassfit.numerics.critical_values import critical_t
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import blank_gaps, format_number, format_percent, format_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Scale: TypeAlias = Literal["target", "log-odds", "log", "probability", "score"]


def interval_factor(level: float, degrees_of_freedom: float = np.inf) -> float:
    """Return how many standard deviations to each side make an interval of this level."""
    check_level(level)
    return critical_t(level, degrees_of_freedom)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Explanation(Summarised):
    """Predictions broken down by column: ``base + contributions.sum(axis=1) == output``.

    Attributes
    ----------
    output, base : ndarray
        One value a row: what is explained, and where the contributions start from.
    contributions : DataFrame
        Rows × the user's columns. A categorical, or a number with its gap flag, is one column.
    contributions_std : DataFrame or None
        Their standard deviations, where the model has an honest figure and it was asked for.
    weights, weights_std : DataFrame or None
        Output units per unit of each numeric column (per day for dates), so that
        ``contribution = weight × (value − reference)``. NaN where the value is missing.
    contributions_covariance, weights_covariance : ndarray or None
        Rows × columns × columns, in the order of those frames; only on request.
    values : DataFrame
        The cells that were explained.
    reference : Series
        The row from which contributions are measured. All its own contributions are zero.
    target : str
        The name of what is predicted.
    scale : str
        What `output` is: "target" (it equals `predict`), "log-odds", "log", "probability" or
        "score".
    method : str
        How the breakdown arises, and whether it is the model itself or computed after the fact.
    evidence : Series or None
        For each row, a tuple of dictionaries: the rules that fired, the tree path, the neighbours.
    target_class, probability : Series and ndarray, or None
        For a classifier, the class that each row's `output` is about, and its probability.
    notes : Series of str
        For each row: an unseen category, a filled gap, a value outside the training range.
    degrees_of_freedom : float
        Of the Student's t that turns standard deviations into intervals; infinite for the normal.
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

    def __len__(self) -> int:
        return len(self.output)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """Return the long table: row, column, value, contribution, lower, upper.

        `row` is the label in the frame's index. The bounds are NaN without standard deviations.
        """
        return self._long(slice(None), level)

    def _long(self, rows: slice, level: float) -> pd.DataFrame:
        part = self.contributions.iloc[rows]
        contribution = part.to_numpy().ravel()
        std = np.nan if self.contributions_std is None else self.contributions_std.to_numpy()[rows]
        reach = interval_factor(level, self.degrees_of_freedom) * np.ravel(std)
        return pd.DataFrame(
            {
                "row": part.index.to_flat_index().repeat(part.shape[1]),
                "column": np.tile(part.columns.to_numpy(), len(part)),
                "value": self.values.iloc[rows].to_numpy().ravel(),
                "contribution": contribution,
                "lower": contribution - reach,
                "upper": contribution + reach,
            }
        )

    def _position(self, row: int) -> int:
        if not isinstance(row, int | np.integer) or not -len(self) <= row < len(self):
            raise GlassfitError(
                f"There is no row {row!r} among {counted(len(self), 'row')}, counted from 0.", "row"
            )
        return row % len(self)

    def subject(self, row: int = 0) -> str:
        """Say in words what one row's `output` is, such as "log-odds of sex = female"."""
        what = self.target
        if self.target_class is not None:
            what += f" = {self.target_class.iloc[self._position(row)]}"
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
        """Return one row's contributions, largest first, with all past the `top` added up last.

        Parameters
        ----------
        row : int
            The row's position, from 0.
        top : int, optional
            How many columns to show singly; all by default. The remainder has no interval.
        level : float
            Of the intervals.

        Returns
        -------
        DataFrame
            With column, value, reference, contribution, lower and upper. The first three are text.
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

    def plot(self, row: int = 0, *, top: int | None = 12, level: float = 0.95) -> "Figure":
        """Draw one row's contributions with error bars. The arguments are as for `largest`."""
        from glassfit.display.contribution_plots import plot_contributions

        return plot_contributions(self, row, top, level)

    def plot_effects(self, row: int | None = None, *, top: int = 15) -> "Figure":
        """Draw the spread of the `top` columns' contributions over all rows, and mark one `row`."""
        from glassfit.display.effect_plots import plot_effects

        check_count("top", top)
        self._position(0 if row is None else row)
        return plot_effects(self, row, top)

    def plot_weights(self, column: Name, *, level: float = 0.95) -> "Figure":
        """Draw one numeric column's weight against its value over all rows, with a band."""
        from glassfit.display.weight_plots import plot_weights

        return plot_weights(self, column, level)

    def plot_image(self, row: int = 0, shape: tuple[int, int] | None = None) -> "Figure":
        """Draw one row's values, weights and contributions as images, square by default."""
        from glassfit.display.weight_plots import plot_image

        return plot_image(self, self._position(row), shape)

    def to_shap(self) -> Any:
        """Return a `shap.Explanation`, so that shap's plots work. It needs the shap package.

        The numbers stay this model's contributions; they do not become Shapley values.
        """
        return to_shap(self)

    def _summary(self, rows: int = 3, top: int = 8, level: float = 0.95) -> Summary:
        blocks: list[Block] = []
        for row in range(min(rows, len(self))):
            table = blank_gaps(self.largest(row, top=top, level=level))
            header = (*table.columns[:4], f"{format_percent(level)} from", "to")
            title = (
                f"Row {self.contributions.index[row]}: {self.subject(row)} is "
                f"{format_number(self.output[row])}, from a base of {format_number(self.base[row])}"
            )
            blocks.append(Grid(title, header, tuple(table.itertuples(index=False))))
            blocks += self._evidence_blocks(row)
            if self.notes.iloc[row]:
                blocks.append(Note(self.notes.iloc[row], caution=True))
        if len(self) > rows:
            blocks.append(
                Note(f"to_frame() has these and {counted(len(self) - rows, 'more row')}.")
            )
        return Summary(
            f"Explanation of {self.target} for {counted(len(self), 'row')}", tuple(blocks)
        )
