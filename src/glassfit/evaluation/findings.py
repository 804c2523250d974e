"""All that a report says of a model, measured and not yet laid out."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.estimator import Estimator
from glassfit.core.explanation import Explanation
from glassfit.errors import GlassfitError, GlassfitWarning, warn
from glassfit.evaluation.explanation_scores import Score
from glassfit.evaluation.held_out import (
    by_refitting,
    cross_validate,
    on_test_rows,
    refit_splits,
    tested_rows,
)
from glassfit.evaluation.held_out_checks import Check, check_outcomes
from glassfit.evaluation.leakage import leak_warnings
from glassfit.evaluation.outcomes import HeldOut
from glassfit.evaluation.scores import explanation_scores, most_rows_scored
from glassfit.explanation.drivers import Driver, find_drivers
from glassfit.models import registry
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.paired_test import paired_difference
from glassfit.numerics.progress import stage
from glassfit.tables.schema import Table

MOST_DRIVERS = 12
_MOST_ROWS_EXPLAINED = 400


@dataclass(frozen=True)
class Rival:
    """A linear model and this one on the same held-out rows, and how many rows it learned from."""

    theirs: HeldOut
    ours: HeldOut
    ties: bool
    training_rows: int


@dataclass(frozen=True)
class Findings:
    """`held_out` is of the rows at `tested`; `explanation` and `scores` of those at `explained`.

    If `refitted`, the model has seen the rows, and copies of it that had not made the predictions.
    """

    rows: pd.DataFrame
    refitted: bool
    held_out: HeldOut
    tested: Ints
    checks: list[Check]
    cautions: list[str]
    explained: Ints
    explanation: Explanation
    drivers: list[Driver]
    scores: dict[str, Score]
    rival: Rival | None


def investigate(model: Estimator[Any], table: Table, y: Any, refit: bool) -> Findings:
    """Measure a fitted model on test rows or, with `refit`, on rows that it was fitted on."""
    rows, target = table.frame, model._fitted.target
    actual = target.code(y, rows.index)
    with warnings.catch_warnings():
        # The fit and the coding of these rows have said what there is to say of them.
        warnings.simplefilter("ignore", GlassfitWarning)
        held_out, tested = (
            by_refitting(model, table, actual)
            if refit
            else (on_test_rows(model, rows, y), np.arange(len(rows)))
        )
        with stage("trying a linear model"):
            rival = None if model._traits.linear else _rival(model, table, actual, held_out, tested)
        with stage("explaining"):
            most = most_rows_scored(len(table.cells), _MOST_ROWS_EXPLAINED)
            explained = np.random.default_rng(0).permutation(len(rows))[:most]
            sample = rows.iloc[explained]
            explanation = model.explain(sample)
            drivers = find_drivers(model, sample, explanation, MOST_DRIVERS)
            scores = explanation_scores(model, sample, explanation)
    checks, cautions = check_outcomes(held_out), leak_warnings(table, target, actual)
    if refit and len(rows) < 0.8 * model._fitted.rows:
        cautions.append(
            f"The accuracy is that of refits on part of just {len(rows):,} rows. The model itself "
            f"learned from {model._fitted.rows:,}, and probably does better."
        )
    if model._fitted.weighted:
        cautions.append(
            "The model was fitted with sample weights, but "
            + ("the accuracy is that of refits without them, and " * refit)
            + "this report gives every row the weight 1, in its intervals too."
        )
        warn(cautions[-1])
    return Findings(
        rows,
        refit,
        held_out,
        tested,
        checks,
        cautions,
        explained,
        explanation,
        drivers,
        scores,
        rival,
    )


def _rival(
    model: Estimator[Any], table: Table, y: Floats, ours: HeldOut, tested: Ints
) -> Rival | None:
    linear = registry.by_name(registry.LINEAR[model._task], model._task)()
    try:
        splits = refit_splits(model, table, y)
        theirs = cross_validate(
            linear, table.frame[table.schema.used], model._fitted.target, y, splits
        )
    except GlassfitError:  # too few rows, or too many columns
        return None
    ours = ours.take(np.searchsorted(tested, tested_rows(splits)))
    gap = paired_difference(theirs.losses, ours.losses, root=ours.root)
    return Rival(theirs, ours, gap.ties, len(splits[0][0]))
