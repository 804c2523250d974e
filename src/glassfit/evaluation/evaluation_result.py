"""`Evaluation`, the result of `evaluate`, and how it prints."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from glassfit.core.summary import Block, Grid, Note, Summarised, Summary
from glassfit.errors import counted
from glassfit.evaluation.binned_tables import calibration_table, lift_table
from glassfit.evaluation.predictions import Predictions
from glassfit.evaluation.thresholds import Costs
from glassfit.tables.formatting import blank_missing, format_value

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_SEGMENTS_SHOWN = 30
_SEGMENT_COLUMNS = ["rows", "mean_prediction", "mean_actual", "predicted_rate", "actual_rate"]
_SEGMENT_COLUMNS += ["selection_rate", "log_loss"]
_SEGMENT_COLUMNS += ["accuracy", "auc", "rmse", "median_absolute_error", "coverage"]
_MEANINGS = {
    "rmse": "root mean squared error",
    "coverage": "share of values inside their 95% intervals",
    "median_absolute_error": "half of the errors are smaller",
    "mae": "mean absolute error",
    "deviance": "mean deviance of the model's family",
    "interval_score": "width of the intervals, plus 40 × any miss",
    "log_loss": "error of the probabilities",
    "accuracy": "share of rows classified correctly",
    "auc": "area under the ROC curve; 1 is best",
    "ks": "Kolmogorov-Smirnov distance; 1 is best",
    "average_precision": "area under the precision-recall curve",
    "brier": "mean squared error of the probabilities",
    "calibration_error": "distance of probabilities from frequencies",
    "faithfulness": "agreement with the effect of removing columns; 1 is best",
    "sufficiency_gap": "what the largest contributions leave out; 0 is best",
    "instability": "change in contributions between similar rows; 0 is best",
    "weight_instability": "change in weights between similar rows; 0 is best",
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Summarised):
    """The result of `evaluate`. It prints as a table of the scores.

    Attributes
    ----------
    scores : dict of str to float
        For a numeric target: `rmse`, `coverage`, `median_absolute_error`, `mae`, `deviance` and
        `interval_score`. For classes: `log_loss`, `accuracy`, `auc`, `ks`, `average_precision`,
        `brier` and `calibration_error`. Then `faithfulness`, `sufficiency_gap`, `instability` and,
        if the model's explanations have weights, `weight_instability`.
    baselines : dict of str to float
        The scores of predictions that ignore the columns, and those of shuffled explanations.
        `coverage` and `interval_score` have no baseline.
    rows : DataFrame
        Each test row's actual value, prediction, interval or probability, and explanation scores.
        A score is NaN where it is undefined, or where the row was not in the sample.
    sufficiency : DataFrame
        The sufficiency `gap` and its `baseline`, for each number k of contributions kept.
    rows_explained : int
        The number of rows that the explanation scores are based on.
    intervals : DataFrame
        Each accuracy score's `estimate`, and the `lower` and `upper` ends of its 95% interval.
    threshold : float or None
        The `threshold` that was given or, with `costs`, the one that costs least on these rows. A
        row is positive if its probability of the positive class is at least this.
    confusion : DataFrame or None
        For two classes, the count of each outcome, the selection rate, the precision, the recall
        and any `cost`. Its rows are `chosen`, at `threshold`, and `default`, at 0.5.
    segments : DataFrame or None
        With `by`, one row for each level: its `rows`, `mean_prediction`, `mean_actual`, accuracy
        scores and, for classes, `selection_rate`. A model with an exposure adds the total
        `exposure`, and the `predicted_rate` and `actual_rate` for each unit of it.
    weak_segments : DataFrame or None
        Without `by`, the segments of any column in which the model does clearly worse than in the
        other rows. `p_value` allows for the number of segments that were tried.

    See Also
    --------
    evaluate : Computes this result.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> result = gf.evaluate(gf.LinearRegression().fit(X[:400], y[:400]), X[400:], y[400:])
    >>> result.rows[["actual", "prediction"]].head(2).round()
         actual  prediction
    400   175.0       185.0
    401    93.0        90.0
    >>> result.rows_explained
    42
    """

    scores: dict[str, float]
    baselines: dict[str, float]
    rows: pd.DataFrame
    sufficiency: pd.DataFrame
    rows_explained: int
    intervals: pd.DataFrame
    threshold: float | None
    confusion: pd.DataFrame | None
    segments: pd.DataFrame | None
    weak_segments: pd.DataFrame | None
    _costs: Costs | None
    _target: str
    _held_out: Predictions
    _notes: tuple[Note, ...]

    @property
    def lift(self) -> pd.DataFrame:
        """The rows in ten bins, from the highest predictions to the lowest.

        `lift` is a bin's `mean_actual` over that of all the rows. `cumulative_gain` is the share of
        the positive rows, or of the target's total, in the `cumulative_share` of rows so far.
        """
        return lift_table(self._held_out)

    @property
    def calibration(self) -> pd.DataFrame:
        """The rows in ten bins, from the lowest predictions to the highest.

        Each has its `mean_prediction`, and its `mean_actual` with a 95% interval.
        """
        return calibration_table(self._held_out)

    def plot(self, name: str | None = None) -> "Figure":
        """Draw an overview of the scores, or one of the tables.

        Parameters
        ----------
        name : {"lift", "calibration", "roc", "threshold", "segments"}, default=None
            The plot to draw. "roc" needs classes, "threshold" needs `costs`, and "segments" needs
            `by`. The default is the overview.

        Returns
        -------
        matplotlib.figure.Figure
            The overview has four panels: accuracy (calibration, for classes), faithfulness,
            sufficiency and instability. Each explanation score is drawn beside its baseline.

        See Also
        --------
        report : A whole page about the model, for readers who do not use Python.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> model = gf.LinearRegression().fit(X[:400], y[:400])
        >>> len(gf.evaluate(model, X[400:], y[400:]).plot().axes)
        4
        """
        from glassfit.display.score_plots import plot_evaluation
        from glassfit.display.validation_plots import plot_named

        if name is not None:
            return plot_named(name, self, self._held_out, self._target, self._costs)
        return plot_evaluation(self, self._held_out, self._target)

    def _summary(self) -> Summary:
        title = f"Evaluation of {self._target} on {counted(len(self.rows), 'row')}"
        return Summary(title, (*self._grids(), *self._notes))

    def _grids(self) -> Iterator[Block]:
        table = self.intervals.assign(baseline=pd.Series(self.baselines))
        rows = ((*row, _MEANINGS[row[0]]) for row in blank_missing(table).itertuples(name=None))
        yield Grid("Scores", ("", "model", "95% from", "to", "baseline", ""), tuple(rows))
        others = [name for name in self.scores if name not in table.index]
        scores = tuple((k, self.scores[k], self.baselines[k], _MEANINGS[k]) for k in others)
        yield Grid("Explanations", ("", "model", "baseline", ""), scores)
        if self.confusion is not None:
            counts = tuple(blank_missing(self.confusion.T).itertuples(name=None))
            yield Grid("Decisions", ("", *self.confusion.index), counts)
        if self.segments is not None:
            shown = self.segments.filter(_SEGMENT_COLUMNS)
            largest = shown["rows"].rank(method="first", ascending=False) <= _MAX_SEGMENTS_SHOWN
            cells = blank_missing(shown[largest]).itertuples(name=None)
            names = ", ".join(str(name) for name in shown.index.names if name is not None)
            title = "Segments" if largest.all() else f"The {largest.sum()} largest segments"
            yield Grid(title, (names, *shown), tuple((level_text(k), *row) for k, *row in cells))


def level_text(level: object) -> str:
    """Return a segment's label as text. That of crossed columns is a tuple."""
    return ", ".join(map(format_value, level if isinstance(level, tuple) else (level,)))
