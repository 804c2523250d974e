"""`Comparison`, the result of `compare`, and how it prints."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from glassfit.core.summary import Grid, Note, Summarised, Summary
from glassfit.evaluation import metrics
from glassfit.numerics.paired_test import ALWAYS_TIES, NEVER_TIES
from glassfit.tables.formatting import blank_missing

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Summarised):
    """The result of `compare`. It prints as a verdict and a table.

    Attributes
    ----------
    table : DataFrame
        One row for each model and one for a baseline that ignores the columns, best first. The
        scores are `rmse`, `coverage` and `median_absolute_error`, or `log_loss` and `accuracy`. The
        `metric` that ranks the models comes first. `difference` is that score minus the best
        model's, and `lower` and `upper` are its 95% confidence interval. `ties` is whether the
        model does about as well as the best. `seconds` is the time per fold.
    best : str
        The name of the model with the best score.
    simplest : str
        The name of the simplest model that ties with the best.
    predictions : DataFrame
        Each model's prediction for each row, made while that row was held out.
    failures : dict of str to str
        The error message of each model that could not be fitted.

    See Also
    --------
    compare : Computes this result.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> result = gf.compare({"linear": gf.LinearRegression()}, X, y, cv=3)
    >>> result.table["ties"].to_dict()
    {'linear': True, 'guess the mean': False}
    >>> result.predictions.shape
    (442, 1)
    """

    table: pd.DataFrame
    best: str
    simplest: str
    predictions: pd.DataFrame
    failures: dict[str, str]
    _title: str
    _warnings: tuple[str, ...]
    _notes: tuple[str, ...] = ()

    def plot(self) -> "Figure":
        """Draw each model's error, with the confidence interval of its difference from the best.

        Returns
        -------
        matplotlib.figure.Figure
            A bar for each model. Those that tie with the best are blue.

        See Also
        --------
        Evaluation.plot : The scores of one model in more detail.

        Examples
        --------
        >>> import glassfit as gf
        >>> from sklearn.datasets import load_diabetes
        >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
        >>> figure = gf.compare({"linear": gf.LinearRegression()}, X, y, cv=3).plot()
        >>> figure.get_suptitle()
        'Blue models tie with the best. The simplest of them is linear.'
        """
        from glassfit.display.score_plots import plot_comparison

        return plot_comparison(self)

    def _summary(self) -> Summary:
        ties = np.where(self.table["ties"], "yes", "no")
        after_scores = ["difference", "lower", "upper", "ties", "seconds"]
        shown = self.table[[*self.table.columns.drop(after_scores), *after_scores]]
        cells = blank_missing(shown.round({"seconds": 2}).assign(ties=ties))
        metric = str(self.table.columns[0])
        higher = metric in metrics.HIGHER_IS_BETTER
        verdict = f"{self.best} has the {f'highest {metric}' if higher else 'least error'}."
        error = f"1 − {metric}" if higher else "error"
        if self.simplest != self.best:
            verdict += f" {self.simplest} ties with it, and is simpler to explain."
        scores = self.table[metric] * (-1 if higher else 1)
        if scores.min() < scores[self.best] - 1e-12 * abs(scores[self.best]):
            verdict = f"Guessing scores better than every model. Of the models, {verdict}"
        title = "Held-out scores" if higher else "Held-out error"
        grid = Grid(title, ("model", *cells), tuple(cells.itertuples(name=None)))
        legend = Note(
            "lower and upper are the 95% confidence interval of the difference from the best. A "
            f"model ties with the best if its {error} is within {ALWAYS_TIES:.0%} of the best, or "
            f"if it is within {NEVER_TIES:.0%} and that interval includes zero."
        )
        cautions = (Note(text, caution=True) for text in self._warnings)
        notes = map(Note, self._notes)
        return Summary(self._title, (Note(verdict), grid, legend, *notes, *cautions))
