"""A fitted model's accuracy, and how far its explanations can be trusted, on test rows."""

import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glassfit.core.breakdown import Request
from glassfit.core.estimator import Estimator
from glassfit.core.explanation import Explanation
from glassfit.core.options import check_count
from glassfit.core.summary import Block, Grid, Note, Summarised, Summary
from glassfit.errors import GlassfitError, GlassfitWarning, counted, warn
from glassfit.evaluation.explanation_scores import (
    Score,
    faithfulness,
    steepest_change,
    sufficiency_gap,
)
from glassfit.evaluation.held_out import on_test_rows, overlap_cautions, share_trained_on
from glassfit.evaluation.outcomes import HeldOut
from glassfit.tables.row_order import canonical_order
from glassfit.tables.schema import batches
from glassfit.tables.target import Classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Faithfulness predicts each row once for each column, so a wide table gets fewer rows.
_MOST_REMOVALS = 100_000
_MEANINGS = {
    "rmse": "typical error; the baseline guesses the average",
    "coverage": "share of actual values in their 95% intervals",
    "log_loss": "surprise at the actual class; the baseline guesses the shares",
    "accuracy": "share of rows whose class was predicted",
    "faithfulness": "contributions against removing columns; 1 is best",
    "sufficiency_gap": "what the largest contributions leave out; 0 is best",
    "instability": "change in contributions between close rows; 0 is best",
    "weight_instability": "the same for the weights",
}


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Summarised):
    """The result of `evaluate`.

    Attributes
    ----------
    scores : dict
        `rmse` and `coverage`, or `log_loss` and `accuracy`; `faithfulness`, `sufficiency_gap`,
        `instability` and, if the model has weights, `weight_instability`.
    baselines : dict
        The same for guessing the training average, and for shuffled explanations.
    rows : DataFrame
        Each test row's prediction, interval and explanation scores, NaN where it has none.
    sufficiency : DataFrame
        The `gap` and its `baseline` at each number k of columns kept.
    rows_explained : int
        How many rows the explanation scores cover.
    """

    scores: dict[str, float]
    baselines: dict[str, float]
    rows: pd.DataFrame
    sufficiency: pd.DataFrame
    rows_explained: int
    _target: str
    _held_out: HeldOut
    _notes: tuple[str, ...]

    def plot(self) -> "Figure":
        """Draw the predictions, and each explanation score beside its baseline."""
        from glassfit.display.score_plots import plot_evaluation

        return plot_evaluation(self)

    def _summary(self) -> Summary:
        rows = tuple(
            (k, v, self.baselines.get(k, ""), _MEANINGS[k]) for k, v in self.scores.items()
        )
        blocks: list[Block] = [
            Grid("Scores", ("", "model", "baseline", ""), rows),
            *map(Note, self._notes),
        ]
        return Summary(
            f"Evaluation of {self._target} on {counted(len(self.rows), 'row')}", tuple(blocks)
        )


def evaluate(
    model: Estimator[Any],
    X: Any,
    y: Any,
    *,
    max_rows: int = 2_000,
    neighbours: int = 5,
    radius: float | None = None,
) -> Evaluation:
    """Score a fitted model's predictions, intervals and explanations.

    Parameters
    ----------
    model : a fitted glassfit model
    X, y
        Test rows, which the model was not fitted on. Accuracy and coverage use them all.
    max_rows : int
        The explanation scores use every row up to this many, and a random sample beyond. With more
        than 50 columns the limit is also 100,000 cells.
    neighbours, radius
        As for `instability`.
    """
    if not isinstance(model, Estimator):
        raise GlassfitError(
            "evaluate takes a glassfit model. For any other, pass its predict function and its "
            "attributions to faithfulness, sufficiency_gap and instability."
        )
    check_count("max_rows", max_rows)
    held_out = on_test_rows(model, X, y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GlassfitWarning)  # just given, for all the rows
        table = model._code(X)
        most = most_rows_scored(len(table.cells), max_rows)
        order = canonical_order(table.values(), held_out.actual)
        chosen = order[np.sort(np.random.default_rng(0).permutation(len(order))[:most])]
        sample = table.frame.iloc[chosen]
        found = explanation_scores(
            model, sample, model.explain(sample, uncertainty=False), neighbours, radius
        )

    rows = held_out.to_frame()
    for name, score in found.items():
        rows[name] = pd.Series(score.per_row, chosen)
    notes = [
        f"The explanation scores cover {'all' if len(chosen) == len(table) else 'a random'} "
        f"{counted(len(chosen), 'row')}, and their baselines are those of shuffled explanations."
    ]
    notes += [
        f"{name} is undefined for {counted(score.skipped, 'row')}, which it leaves out."
        for name, score in found.items()
        if score.skipped
    ]
    if "lower" in rows and (without := int(rows["lower"].isna().sum())):
        notes.append(f"coverage leaves out {counted(without, 'row')} without an interval.")
    for caution in overlap_cautions(share_trained_on(model, table, y)):
        notes.insert(0, caution)
        warn(caution)
    if found["faithfulness"].by_construction:
        notes.append(
            "Each contribution is exactly the effect of removing its column, so faithfulness is "
            "perfect by construction and says nothing of how good the model is."
        )
    return Evaluation(
        held_out.scores | {name: score.value for name, score in found.items()},
        held_out.baselines | {name: score.baseline for name, score in found.items()},
        rows.set_axis(table.frame.index),
        pd.DataFrame(found["sufficiency_gap"].curve),
        len(chosen),
        model._fitted.target.name,
        held_out,
        tuple(notes),
    )


def most_rows_scored(columns: int, max_rows: int) -> int:
    """Return how many rows' explanations to score."""
    return max_rows if columns <= 50 else min(max_rows, max(10, _MOST_REMOVALS // columns))


def explanation_scores(
    model: Estimator[Any],
    frame: pd.DataFrame,
    explanation: Explanation,
    neighbours: int = 5,
    radius: float | None = None,
) -> dict[str, Score]:
    """Score a model's `explanation` of the rows in `frame`."""
    table = model._code(frame)
    names, amounts = table.schema.used, explanation.contributions
    # Removing a column from coded rows spares coding every other column again each time.
    coded, reference = pd.DataFrame(table.values(), columns=names), model._reference()
    spread = explanation.output.std() or np.nan

    target, classes = model._fitted.target, np.zeros(len(frame), dtype=np.int64)
    if isinstance(target, Classes):
        classes = target.code(explanation.target_class, frame.index).astype(np.int64)

    def output(rows: pd.DataFrame) -> Any:
        """A row with a column removed is still asked about the class that was explained."""
        values, asked, result = rows.to_numpy(), classes[rows.index], np.empty(len(rows))
        for position in np.unique(asked).tolist():
            among, request = np.flatnonzero(asked == position), Request(reference, "none", position)
            for batch in batches(len(among), model._batch_rows()):
                result[among[batch]] = model._explained_output(values[among[batch]], request)
        return result

    found = {
        "faithfulness": faithfulness(output, coded, amounts, reference),
        "sufficiency_gap": sufficiency_gap(
            lambda _: explanation.output, coded, amounts, explanation.base
        ),
        "instability": steepest_change(table, amounts.to_numpy() / spread, neighbours, radius),
    }
    if explanation.weights is not None and explanation.weights.shape[1]:
        weights = explanation.weights * coded[explanation.weights.columns].std(ddof=0)
        found["weight_instability"] = steepest_change(
            table, weights.to_numpy() / spread, neighbours, radius
        )
    return found
