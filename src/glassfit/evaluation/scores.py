"""`evaluate`: the accuracy of a fitted model, and the quality of its explanations, on test rows."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.explanation import Explanation
from glassfit.core.fitted_model import FittedModel, is_glassfit_model
from glassfit.core.options import check_count
from glassfit.core.summary import Note
from glassfit.errors import GlassfitError, GlassfitWarning, counted, warn
from glassfit.evaluation import thresholds
from glassfit.evaluation.evaluation_notes import accuracy_notes, threshold_notes, weakness_notes
from glassfit.evaluation.evaluation_result import Evaluation
from glassfit.evaluation.explanation_scores import (
    Score,
    faithfulness,
    local_lipschitz,
    sufficiency_gap,
)
from glassfit.evaluation.held_out import (
    final_input,
    final_step,
    overlap_warnings,
    predict_test_rows,
    with_exposures,
)
from glassfit.evaluation.metrics import baseline_values, score_table
from glassfit.evaluation.predictions import ClassPredictions
from glassfit.evaluation.scored_rows import scored_rows
from glassfit.evaluation.segments import read_segments, segment_table
from glassfit.evaluation.splitting import Splitting
from glassfit.evaluation.weak_segments import find_weak_segments
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.sampling import random_rows
from glassfit.tables.conversion import as_frame, as_weights
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes

# Faithfulness predicts each row once for each column, so fewer rows of a wide table are scored.
_MAX_CELLS_SCORED = 100_000


def evaluate(
    model: Any,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    by: Any = None,
    costs: Mapping[str, float] | None = None,
    threshold: float | None = None,
    groups: Any = None,
    max_rows: int = 2_000,
    neighbours: int = 5,
    radius: float | None = None,
) -> Evaluation:
    """Score a fitted model's predictions, intervals and explanations on test rows.

    It warns if more than 5% of the test rows appear to be training rows.

    Parameters
    ----------
    model : glassfit estimator, or a scikit-learn Pipeline that ends in one
        A fitted model. A pipeline's explanations are in terms of its transformed columns.
    X : DataFrame or array of shape (rows, columns)
        Test rows, which the model was not fitted on. Accuracy and coverage use all of them.
    y : array of shape (rows,)
        The actual target of those rows.
    sample_weight : array of shape (rows,), default=None
        Weights for the accuracy scores and all the tables. The explanation scores are not weighted.
    by : column name, list of column names, or array of shape (rows,), default=None
        The segments to score separately. The column need not be a feature. Numbers or dates with
        more than 10 distinct values are cut into five bands. Without `by`, every column is searched
        for segments in which the model does clearly worse.
    costs : mapping of str to float, default=None
        For two classes, the cost of a "false_positive" and of a "false_negative", from which the
        best threshold is found. "true_positive" and "true_negative" cost 0 unless they are given.
    threshold : float, default=None
        For two classes, a threshold to assess instead, on the probability of the positive class.
    groups : column name, or array of shape (rows,), default=None
        Each row's group, if the rows are not independent. It widens the intervals of the scores.
        The default is the model's `cluster`, or any groups of rows that share most of their values.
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
        The scores with their intervals and baselines, the tables, and the results for each row.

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
    if not is_glassfit_model(final_step(model)[0]):
        raise GlassfitError(
            "evaluate takes a glassfit model, or a pipeline that ends in one. For any other model, "
            "pass its predict function and its attributions to faithfulness, sufficiency_gap and "
            "instability."
        )
    check_count("max_rows", max_rows)
    last = final_step(model)[0]
    X, y, sample_weight, by, groups = scored_rows([last], X, y, sample_weight, by, groups)
    fitted, frame = FittedModel(last), as_frame(X)[0]
    if costs is not None or threshold is not None:
        thresholds.check_two_classes(fitted.target, "threshold" if costs is None else "costs")
    prices = None if costs is None else thresholds.Costs.read(costs)
    cut = None if threshold is None else thresholds.checked_threshold(threshold)
    weights, inputs = as_weights(sample_weight, frame.index), final_input(model, X)
    if inputs is not X and isinstance(y, pd.Series):  # a transformer may have replaced the index
        y = y.set_axis(as_frame(inputs)[0].index) if len(y) == len(frame) else y
    held_out = predict_test_rows(fitted, inputs, y, weights)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GlassfitWarning)  # predicting has just given the same ones
        table = fitted.code(inputs)
        chosen = sample_rows(table, held_out.actual, rows_to_score(len(table.cells), max_rows))
        sample = table.frame.iloc[chosen]
        explanation = fitted.estimator.explain(sample, uncertainty=False)
        scores = score_explanation(fitted, sample, explanation, neighbours, radius)
    frame = table.frame if inputs is X else frame
    labelled, clusters = replace(table, frame=frame), fitted.row_groups(table)
    splitting = Splitting.read(labelled, fitted.target, held_out.actual, groups, None, clusters)
    held_out = replace(held_out, groups=splitting.groups)
    held_out = with_exposures(held_out, fitted, table, slice(None))

    cautions = overlap_warnings(fitted.share_trained_on(table, y))
    for text in cautions:
        warn(text)
    notes = [Note(text) for text in cautions] + list(accuracy_notes(fitted, held_out, splitting))
    confusion = segments = weak = None
    if isinstance(held_out, ClassPredictions) and fitted.positive_class is not None:
        if prices is not None and cut is None:
            cut = thresholds.best_threshold(held_out, prices)
        cuts = ({} if cut is None else {"chosen": cut}) | {"default": 0.5}
        confusion = thresholds.confusion_table(held_out, cuts, prices)
        notes += threshold_notes(held_out, prices if threshold is None else None)
    if by is None:
        weak, tried = find_weak_segments(held_out, frame, fitted.schema, fitted.target.name)
        notes += weakness_notes(weak, tried)
    else:
        segments = segment_table(held_out, read_segments(by, frame, fitted.schema), cut)

    intervals, rows = score_table(held_out), held_out.to_frame()
    baselines = baseline_values(held_out, tuple(intervals.index))
    for name, score in scores.items():
        rows[name] = pd.Series(score.per_row, chosen)
    return Evaluation(
        scores={str(name): float(value) for name, value in intervals["estimate"].items()}
        | {name: score.value for name, score in scores.items()},
        baselines={k: v for k, v in baselines.items() if k not in ("coverage", "interval_score")}
        | {name: score.baseline for name, score in scores.items()},
        rows=rows.set_axis(frame.index),
        sufficiency=pd.DataFrame(scores["sufficiency_gap"].curve),
        rows_explained=len(chosen),
        intervals=intervals,
        threshold=cut,
        confusion=confusion,
        segments=segments,
        weak_segments=weak,
        _costs=prices,
        _target=fitted.target.name,
        _held_out=held_out,
        _notes=(*notes, *map(Note, _explanation_notes(scores, len(chosen), len(table)))),
    )


def sample_rows(table: Table, y: Floats, count: int) -> Ints:
    """Return the positions of a random sample, which is the same whatever the order of the rows."""
    ranks = np.zeros(len(y), dtype=np.int64)
    for cells in (*table.cells, y):  # the canonical order, without sorting by columns in vain
        values, own = np.unique(cells, return_inverse=True)
        distinct, ranks = np.unique(ranks * len(values) + own, return_inverse=True)
        if len(distinct) == len(y):
            break
    chosen = np.sort(random_rows(len(y), count))
    return np.argsort(ranks, kind="stable")[chosen]


def _explanation_notes(scores: dict[str, Score], sampled: int, rows: int) -> Iterator[str]:
    yield (
        f"The explanation scores cover {'all' if sampled == rows else 'a random'} "
        f"{counted(sampled, 'row')}. Their baselines are the scores of shuffled explanations."
    )
    for name, score in scores.items():
        if score.skipped:
            yield f"{name} leaves out {counted(score.skipped, 'row')} where it is undefined."
    if scores["faithfulness"].by_construction:
        yield (
            "Each contribution is exactly the effect of removing its column, so faithfulness is "
            "perfect by construction. It does not show how good the model is."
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
