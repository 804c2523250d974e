"""Everything that the report measures about a model. The layout is in `display`."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.explanation import Explanation
from glassfit.core.fitted_model import FittedModel, ModelClass
from glassfit.errors import GlassfitError, GlassfitWarning, warn
from glassfit.evaluation.explanation_scores import Score
from glassfit.evaluation.held_out import (
    cross_validate,
    error_difference,
    predict_test_rows,
    report_folds,
)
from glassfit.evaluation.held_out_checks import Check, run_checks
from glassfit.evaluation.leakage import leakage_warnings
from glassfit.evaluation.predictions import Predictions
from glassfit.evaluation.scores import rows_to_score, score_explanation
from glassfit.explanation.importance import Importance, column_importances
from glassfit.models import registry
from glassfit.models.glm.separation_messages import SEPARATION
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.paired_test import Difference
from glassfit.numerics.progress import stage
from glassfit.tables.conversion import as_weights
from glassfit.tables.row_order import observation_ids
from glassfit.tables.schema import Table

_MAX_COLUMNS, _MAX_ROWS_EXPLAINED = 12, 400


@dataclass(frozen=True)
class LinearBaseline:
    """The predictions of a `linear` model and of the assessed `model` for the same held-out rows.

    `difference` is the linear model's error minus the other's, tested as in `compare`. `wins` is
    whether the linear model does clearly better, and `separated` whether its fit had separation in
    any fold. `training_rows` is what it learned from.
    """

    linear: Predictions
    model: Predictions
    difference: Difference
    wins: bool
    separated: bool
    training_rows: int


@dataclass(frozen=True)
class Assessment:
    """A model's accuracy and explanations on some `rows`.

    `held_out` has predictions for the rows at the positions `tested`. With a test set, the model
    made them itself and `folds` is 0. Otherwise it was fitted again in that many folds.
    `explanation`, `importances` and `scores` come from a random sample of the rows.
    """

    rows: pd.DataFrame
    folds: int
    held_out: Predictions
    tested: Ints
    checks: list[Check]
    warnings: list[str]
    explanation: Explanation
    importances: list[Importance]
    scores: dict[str, Score]
    linear_baseline: LinearBaseline | None


def assess(
    model: FittedModel, table: Table, y: Any, refit: bool, sample_weight: Any = None
) -> Assessment:
    """Assess a model on test rows or, with `refit`, on its training rows by cross-validation.

    `sample_weight` is for the refits. The scores give every row the same weight.
    """
    rows, target = table.frame, model.target
    weights = as_weights(sample_weight, rows.index)
    actual = target.code(y, rows.index)
    with warnings.catch_warnings():
        # Fitting the model and coding these rows have already given their warnings.
        warnings.simplefilter("ignore", GlassfitWarning)
        if refit:
            folds = report_folds(model, table, actual)
            with stage("measuring accuracy"):
                held_out = cross_validate(model.estimator, rows, target, actual, folds, weights)
            tested = np.sort(folds.test_rows)
        else:
            held_out, tested = predict_test_rows(model, rows, y), np.arange(len(rows))
        with stage("trying a linear model"):
            baseline = _linear_baseline(model, table, actual, held_out, tested, weights)
        with stage("explaining"):
            count = rows_to_score(len(table.cells), _MAX_ROWS_EXPLAINED)
            sample = rows.iloc[np.random.default_rng(0).permutation(len(rows))[:count]]
            explanation = model.estimator.explain(sample)
            importances = column_importances(model, sample, explanation, _MAX_COLUMNS)
            scores = score_explanation(model, sample, explanation)
    texts = leakage_warnings(table, target, actual)
    if refit and len(rows) < 0.8 * model.training_rows:
        texts.append(
            f"Accuracy was measured by fitting the model again on part of only {len(rows):,} rows. "
            f"The model itself learned from {model.training_rows:,} rows, and probably does better."
        )
    if model.weighted:
        how = "without" if weights is None else "with"
        texts.append(
            "The model was fitted with sample weights, but this report gives every row the weight "
            "1, including in its intervals."
            + f" Accuracy was measured by fitting the model again {how} the weights."
            * refit
        )
        warn(texts[-1])
    return Assessment(
        rows=rows,
        folds=len(folds) if refit else 0,
        held_out=held_out,
        tested=tested,
        checks=run_checks(held_out),
        warnings=texts,
        explanation=explanation,
        importances=importances,
        scores=scores,
        linear_baseline=baseline,
    )


def _linear_baseline(
    model: FittedModel,
    table: Table,
    y: Floats,
    held_out: Predictions,
    tested: Ints,
    weights: Floats | None,
) -> LinearBaseline | None:
    """Cross-validate a linear model, unless the model is linear already or none can be fitted."""
    if model.model_class.traits.linear:
        return None
    task = model.model_class.task
    estimator = registry.by_name(registry.LINEAR[task], task)()
    columns = table.frame[table.schema.used]
    weights = weights if ModelClass.of(type(estimator)).takes_weights else None
    try:
        folds = report_folds(model, table, y)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", GlassfitWarning)
            linear = cross_validate(estimator, columns, model.target, y, folds, weights)
    except GlassfitError:  # too few rows, or too many columns
        return None
    rows, groups = np.sort(folds.test_rows), model.row_groups(table)
    groups = (observation_ids(table.values(), y) if groups is None else groups)[rows]
    held_out = held_out.take(np.searchsorted(tested, rows))
    difference = error_difference(linear, held_out, folds, groups)
    return LinearBaseline(
        linear,
        held_out,
        difference,
        wins=difference.upper < 0 and not error_difference(held_out, linear, folds, groups).ties,
        separated=any(SEPARATION.match(str(each.message)) for each in caught),
        training_rows=len(folds.splits[0][0]),
    )
