"""`evaluate`: the accuracy of a fitted model, and the quality of its explanations, on test rows."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glassfit.core.estimator import Estimator
from glassfit.core.explanation import Explanation
from glassfit.core.fitted_model import FittedModel, is_glassfit_model
from glassfit.core.options import check_count
from glassfit.core.summary import Grid, Note, Summarised, Summary
from glassfit.errors import GlassfitError, GlassfitWarning, counted, warn
from glassfit.evaluation.explanation_scores import (
    Score,
    faithfulness,
    local_lipschitz,
    sufficiency_gap,
)
from glassfit.evaluation.held_out import overlap_warnings, predict_test_rows
from glassfit.evaluation.predictions import Predictions
from glassfit.numerics.arrays import Floats
from glassfit.tables.row_order import canonical_order
from glassfit.tables.target import Classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Faithfulness predicts each row once for each column, so fewer rows of a wide table are scored.
_MAX_CELLS_SCORED = 100_000
_MEANINGS = {
    "rmse": "root mean squared error; the baseline predicts the mean",
    "coverage": "share of actual values inside their 95% intervals",
    "log_loss": "error of the probabilities; the baseline uses class shares",
    "accuracy": "share of rows whose class was predicted correctly",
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
        `rmse` and `coverage` for a numeric target, or `log_loss` and `accuracy` for classes. Then
        `faithfulness`, `sufficiency_gap`, `instability` and, if the model's explanations have
        weights, `weight_instability`.
    baselines : dict of str to float
        The scores of always predicting the training mean (or the training shares of the classes),
        and those of shuffled explanations. `coverage` has no baseline.
    rows : DataFrame
        Each test row's actual value, prediction, interval or probability, and explanation scores.
        A score is NaN where it is undefined, or where the row was not in the sample.
    sufficiency : DataFrame
        The sufficiency `gap` and its `baseline`, for each number k of contributions kept.
    rows_explained : int
        The number of rows that the explanation scores are based on.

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
    _target: str
    _held_out: Predictions
    _notes: tuple[str, ...]

    def plot(self) -> "Figure":
        """Draw the predictions against the actual values, and each explanation score.

        Returns
        -------
        matplotlib.figure.Figure
            Four panels: accuracy (calibration, for classes), faithfulness, sufficiency and
            instability. Each explanation score is drawn beside its baseline.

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

        return plot_evaluation(self, self._held_out, self._target)

    def _summary(self) -> Summary:
        rows = ((k, v, self.baselines.get(k, ""), _MEANINGS[k]) for k, v in self.scores.items())
        grid = Grid("Scores", ("", "model", "baseline", ""), tuple(rows))
        title = f"Evaluation of {self._target} on {counted(len(self.rows), 'row')}"
        return Summary(title, (grid, *map(Note, self._notes)))


def evaluate(
    model: Estimator[Any],
    X: Any,
    y: Any,
    *,
    max_rows: int = 2_000,
    neighbours: int = 5,
    radius: float | None = None,
) -> Evaluation:
    """Score a fitted model's predictions, intervals and explanations on test rows.

    It warns if more than 5% of the test rows appear to be training rows.

    Parameters
    ----------
    model : glassfit estimator
        A fitted model.
    X : DataFrame or array of shape (rows, columns)
        Test rows, which the model was not fitted on. Accuracy and coverage use all of them.
    y : array of shape (rows,)
        The actual target of those rows.
    max_rows : int, default=2000
        The explanation scores use at most this many rows, chosen at random. With more than 50
        columns, they are also limited to 100,000 cells (rows × columns).
    neighbours : int, default=5
        The number of nearest rows that `instability` compares each row with.
    radius : float or None, default=None
        If given, `instability` uses all the rows within this distance instead.

    Returns
    -------
    Evaluation
        The scores, their baselines, and the results for each row.

    See Also
    --------
    compare : Cross-validate several models.
    report : Write these results and more as an HTML page.
    faithfulness : One of the explanation scores, for a model from any library.

    Examples
    --------
    >>> import glassfit as gf
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = gf.LinearRegression().fit(X[:300], y[:300])
    >>> result = gf.evaluate(model, X[300:], y[300:])
    >>> round(result.scores["rmse"]), round(result.baselines["rmse"])
    (53, 76)
    >>> round(result.scores["faithfulness"], 2)
    1.0
    """
    if not is_glassfit_model(model):
        raise GlassfitError(
            "evaluate takes a glassfit model. For any other model, pass its predict function and "
            "its attributions to faithfulness, sufficiency_gap and instability."
        )
    check_count("max_rows", max_rows)
    fitted = FittedModel(model)
    held_out = predict_test_rows(fitted, X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GlassfitWarning)  # predicting has just given the same ones
        table = fitted.code(X)
        count = rows_to_score(len(table.cells), max_rows)
        order = canonical_order(table.values(), held_out.actual)
        chosen = order[np.sort(np.random.default_rng(0).permutation(len(order))[:count])]
        sample = table.frame.iloc[chosen]
        explanation = model.explain(sample, uncertainty=False)
        scores = score_explanation(fitted, sample, explanation, neighbours, radius)

    rows, notes = held_out.to_frame(), overlap_warnings(fitted.share_trained_on(table, y))
    for text in notes:
        warn(text)
    notes.append(
        f"The explanation scores cover {'all' if len(chosen) == len(table) else 'a random'} "
        f"{counted(len(chosen), 'row')}. Their baselines are the scores of shuffled explanations."
    )
    for name, score in scores.items():
        rows[name] = pd.Series(score.per_row, chosen)
        if score.skipped:
            notes.append(
                f"{name} leaves out {counted(score.skipped, 'row')} where it is undefined."
            )
    if "lower" in rows and (without := int(rows["lower"].isna().sum())):
        notes.append(f"coverage leaves out {counted(without, 'row')} without an interval.")
    if scores["faithfulness"].by_construction:
        notes.append(
            "Each contribution is exactly the effect of removing its column, so faithfulness is "
            "perfect by construction. It does not show how good the model is."
        )
    return Evaluation(
        held_out.scores | {name: score.value for name, score in scores.items()},
        held_out.baseline_scores | {name: score.baseline for name, score in scores.items()},
        rows.set_axis(table.frame.index),
        pd.DataFrame(scores["sufficiency_gap"].curve),
        len(chosen),
        fitted.target.name,
        held_out,
        tuple(notes),
    )


def rows_to_score(columns: int, max_rows: int) -> int:
    """Return the largest number of rows whose explanations should be scored."""
    return max_rows if columns <= 50 else min(max_rows, max(10, _MAX_CELLS_SCORED // columns))


def score_explanation(
    model: FittedModel,
    frame: pd.DataFrame,
    explanation: Explanation,
    neighbours: int = 5,
    radius: float | None = None,
) -> dict[str, Score]:
    """Return the scores of a model's `explanation` of the rows in `frame`."""
    table, contributions = model.code(frame), explanation.contributions
    # Columns are removed from coded rows, so that the other columns are not coded again each time.
    coded = pd.DataFrame(table.values(), columns=table.schema.used)
    classes = np.zeros(len(frame), dtype=np.int64)
    if isinstance(model.target, Classes):
        classes = model.target.code(explanation.target_class, frame.index).astype(np.int64)

    def output(rows: pd.DataFrame) -> Floats:
        """Return the output for the class that was explained, even if it is no longer predicted."""
        values, explained, result = rows.to_numpy(), classes[rows.index], np.empty(len(rows))
        for k in np.unique(explained).tolist():
            result[explained == k] = model.explained_output(values[explained == k], k)
        return result

    def instability(effects: pd.DataFrame) -> Score:
        standardised = effects.to_numpy() / (explanation.output.std() or np.nan)
        return local_lipschitz(table, standardised, neighbours, radius)

    scores = {
        "faithfulness": faithfulness(output, coded, contributions, model.reference_row()),
        "sufficiency_gap": sufficiency_gap(
            lambda _: explanation.output, coded, contributions, explanation.base
        ),
        "instability": instability(contributions),
    }
    if (weights := explanation.weights) is not None and weights.shape[1]:
        scores["weight_instability"] = instability(weights * coded[weights.columns].std(ddof=0))
    return scores
