"""Everything that the report measures about a model. The layout is in `display`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.fitted_model import FittedModel, ModelClass
from glassfit.core.folds import Folds
from glassfit.errors import GlassfitError, GlassfitWarning, warn
from glassfit.evaluation.drivers import Drivers, find_drivers
from glassfit.evaluation.explanation_scores import Score
from glassfit.evaluation.held_out import cross_validate, predict_test_rows, with_exposures
from glassfit.evaluation.held_out_checks import Check, run_checks
from glassfit.evaluation.helpful_columns import helpful_columns
from glassfit.evaluation.leakage import leakage_warnings
from glassfit.evaluation.metrics import score_difference
from glassfit.evaluation.predictions import Predictions
from glassfit.evaluation.scores import rows_to_score, sample_rows, score_explanation
from glassfit.evaluation.splitting import FOLDS, Splitting
from glassfit.models import registry
from glassfit.models.glm.separation_messages import SEPARATION
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.paired_test import Difference
from glassfit.numerics.progress import stage
from glassfit.tables.conversion import Name, as_weights
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes

_MAX_ROWS_SCORED = 100
# The held-out rows on which columns are tested, for most models and for those that predict slowly.
_MAX_ROWS_SHUFFLED, _MAX_COSTLY_ROWS_SHUFFLED = 20_000, 1_500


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
    """A model's accuracy and explanations on some `rows`, whose coded target is `actual`.

    `held_out` has predictions for the rows at the positions `tested`. With a test set, the model
    made them itself and `folds` is 0. Otherwise it was fitted again in that many folds, and
    `splitting` is a sentence on how the rows were held out, unless that was at random.
    `scores` are those of the model's own explanations.
    """

    rows: pd.DataFrame
    actual: Floats
    folds: int
    splitting: str
    held_out: Predictions
    tested: Ints
    checks: list[Check]
    warnings: list[str]
    drivers: Drivers
    scores: dict[str, Score]
    linear_baseline: LinearBaseline | None


def assess(
    model: FittedModel,
    table: Table,
    y: Any,
    refit: bool,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Assessment:
    """Assess a model on test rows or, with `refit`, on its training rows by cross-validation.

    `sample_weight` counts in the scores, and in the refits of a model that was fitted with weights.
    `groups` and `time` say how rows are held out, as in `compare`.
    """
    rows, target = table.frame, model.target
    actual, weights = target.code(y, rows.index), as_weights(sample_weight, rows.index)
    if weights is None and refit:
        weights = model.training_weights(table, actual)
    splitting = Splitting.read(table, target, actual, groups, time, model.row_groups(table))
    folds = splitting.report_folds() if refit else None
    with warnings.catch_warnings():
        # Fitting the model and coding these rows have already given their warnings.
        warnings.simplefilter("ignore", GlassfitWarning)
        if folds is None:
            held_out, tested = predict_test_rows(model, rows, y, weights), np.arange(len(rows))
            fits = [(model.estimator, tested)]
        else:
            refits: list[Any] = []
            with stage("measuring accuracy"):
                held_out = cross_validate(
                    model.estimator,
                    rows,
                    target,
                    actual,
                    folds,
                    weights,
                    model.weighted or bool(getattr(target, "counts", None)),
                    refits.append,
                )
            tested = np.sort(folds.test_rows)
            tests = [np.searchsorted(tested, test) for _, test in folds]
            fits = list(zip(refits, tests, strict=True))
        held_out = replace(held_out, groups=splitting.units()[tested])
        held_out = with_exposures(held_out, model, table, tested)
        with stage("trying a linear model"):
            baseline = _linear_baseline(model, splitting, folds, held_out, weights)
        with stage("explaining"):
            helps = _column_test(model, fits, rows.iloc[tested], held_out)
            drivers = find_drivers(model, table, actual, weights, helps)
            count = rows_to_score(len(table.cells), _MAX_ROWS_SCORED)
            few = rows.iloc[sample_rows(table, actual, count)]
            scores = score_explanation(model, few, model.estimator.explain(few, uncertainty=False))
    texts = leakage_warnings(table, target, actual)
    if refit and len(rows) < 0.8 * model.training_rows:
        texts.append(
            f"Accuracy was measured by fitting the model again on part of only {len(rows):,} rows. "
            f"The model itself learned from {model.training_rows:,} rows, and probably does better."
        )
    to_warn = splitting.warnings(folds)
    if model.weighted and weights is None:
        to_warn.append(
            "The model was fitted with sample weights, but none were given for this report, so it "
            "gives every row the weight 1, including in its intervals."
            + " Accuracy was measured by fitting the model again without the weights."
            * refit
        )
    for text in to_warn:
        warn(text)
    return Assessment(
        rows=rows,
        actual=actual,
        folds=0 if folds is None else len(folds),
        splitting=splitting.describe() if refit else "",
        held_out=held_out,
        tested=tested,
        checks=run_checks(held_out),
        warnings=texts + to_warn,
        drivers=drivers,
        scores=scores,
        linear_baseline=baseline,
    )


def _column_test(
    model: FittedModel, fits: list[tuple[Any, Ints]], rows: pd.DataFrame, held_out: Predictions
) -> Callable[[list[list[Name]]], list[bool]]:
    """Return the function that says which columns help on these held-out rows."""
    costly = model.output(None, 0 if isinstance(model.target, Classes) else None).costly
    count = _MAX_COSTLY_ROWS_SHUFFLED if costly else _MAX_ROWS_SHUFFLED
    sample = sample_rows(model.code(rows), held_out.actual, count)
    return partial(helpful_columns, fits, rows, held_out, sample, columns=len(model.schema.used))


def _linear_baseline(
    model: FittedModel,
    splitting: Splitting,
    folds: Folds | None,
    held_out: Predictions,
    weights: Floats | None,
) -> LinearBaseline | None:
    """Cross-validate a linear model, unless the model is linear already or none can be fitted.

    It predicts exactly the rows that the model was tested on, so a report has one set of scores.
    """
    if model.model_class.traits.linear:
        return None
    task, table = model.model_class.task, splitting.table
    estimator = registry.by_name(registry.LINEAR[task], task)()
    columns, weighted = table.frame[table.schema.used], ModelClass.of(type(estimator)).takes_weights
    try:
        folds = folds or replace(splitting, times=None).folds(FOLDS)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", GlassfitWarning)
            linear = cross_validate(
                estimator, columns, model.target, splitting.y, folds, weights, weighted
            )
    except GlassfitError:  # too few rows, or too many columns
        return None
    linear = replace(linear, groups=held_out.groups)
    difference = score_difference(linear, held_out, folds)
    return LinearBaseline(
        linear,
        held_out,
        difference,
        wins=difference.upper < 0 and not score_difference(held_out, linear, folds).ties,
        separated=any(SEPARATION.match(str(each.message)) for each in caught),
        training_rows=len(folds.splits[0][0]),
    )
