"""Checks of what every model assumes, run on held-out rows and worded for the report."""

from dataclasses import dataclass

import numpy as np

from glassfit.errors import counted
from glassfit.evaluation.predictions import LEVEL, ClassPredictions, NumericPredictions, Predictions
from glassfit.numerics.arrays import Bools, Floats
from glassfit.tables.formatting import format_number

# A check fails only if its statistic is this many standard errors from the expected value, and the
# difference is also large enough to matter.
_CRITICAL_Z = 2.5
_MIN_ROWS, _MIN_ROWS_PER_CLASS = 30, 30


@dataclass(frozen=True)
class Check:
    """A question, whether the check passed, and an answer that can be read without the question."""

    question: str
    passed: bool
    answer: str


def run_checks(held_out: Predictions) -> list[Check]:
    """Run the checks that suit the target. The rows must be in the table's order."""
    skill, rows = _skill(held_out), len(held_out.actual)
    if rows < _MIN_ROWS:
        answer = f"With only {counted(rows, 'row')} to test on, the accuracy figures are rough."
        return [skill, Check("Are there enough rows?", False, answer)]
    if isinstance(held_out, ClassPredictions):
        # The probability of the predicted class, minus 1 where that class was correct.
        errors = held_out.probabilities.max(axis=1) - (held_out.prediction == held_out.actual)
        return [skill, _calibration(held_out, errors), _class_size(held_out), _independence(errors)]
    return [skill, *_coverage(held_out), _bias(held_out.errors), _independence(held_out.errors)]


def _skill(held_out: Predictions) -> Check:
    passed = bool(held_out.losses.mean() < 0.96 * held_out.baseline.losses.mean())
    answer = (
        "The model does better than guessing."
        if passed
        else "The model is hardly better than guessing, or worse, so its explanations say little."
    )
    return Check("Does the model beat guessing?", passed, answer)


def _coverage(held_out: NumericPredictions) -> list[Check]:
    has_interval = ~np.isnan(held_out.lower)
    if has_interval.sum() < _MIN_ROWS:
        return []
    covered = held_out.covered[has_interval]

    def high_enough(covered: Bools, tolerance: float) -> bool:
        chance = _CRITICAL_Z * np.sqrt(LEVEL * (1 - LEVEL) / len(covered))
        return bool(covered.mean() >= LEVEL - max(tolerance, chance))

    order = np.argsort(held_out.prediction[has_interval], kind="stable")
    low, _, high = np.array_split(covered[order], 3)
    wide, even = high_enough(covered, 0.03), high_enough(low, 0.05) and high_enough(high, 0.05)
    overall = (
        f"The intervals{'' if wide else ' are too narrow. They'} contained {covered.mean():.1%} of "
        "the actual values, and are meant to contain 95%."
    )
    if without := int(np.sum(~has_interval)):
        overall += f" This leaves out {counted(without, 'row')} without an interval."
    by_third = (
        f"The 95% intervals contained {low.mean():.0%} of the actual values for the lowest third "
        f"of the predictions, and {high.mean():.0%} for the highest third."
    )
    return [
        Check("Are the intervals wide enough (coverage)?", wide, overall),
        Check("Do the intervals suit both low and high predictions?", even or not wide, by_third),
    ]


def _bias(errors: Floats) -> Check:
    mean = float(errors.mean())
    passed = bool(abs(mean) <= errors.std() * max(0.2, _CRITICAL_Z / np.sqrt(len(errors))))
    answer = (
        f"On average, the predictions are too {'low' if mean > 0 else 'high'} by "
        f"{format_number(abs(mean), 2)}." + " That is negligible, or may be due to chance." * passed
    )
    return Check("Are the predictions right on average (bias)?", passed, answer)


def _independence(errors: Floats) -> Check:
    centred = errors - errors.mean()
    correlation = float(centred[1:] @ centred[:-1] / (centred @ centred)) if centred.any() else 0.0
    passed = bool(correlation <= max(0.25, _CRITICAL_Z / np.sqrt(len(errors))))
    answer = (
        "There is no clear sign that rows next to each other in the table have similar errors."
        if passed
        else "Rows next to each other in the table have similar errors (autocorrelation: "
        f"{correlation:.2f}). If the table is sorted by time, place or group, expect larger errors "
        "for a new period, place or group."
    )
    return Check("Are the rows independent?", passed, answer)


def _calibration(held_out: ClassPredictions, errors: Floats) -> Check:
    passed = bool(errors.mean() <= max(0.03, _CRITICAL_Z * errors.std() / np.sqrt(len(errors))))
    answer = (
        f"The model{'' if passed else ' is overconfident. It'} gave its predicted classes a "
        f"probability of {held_out.probabilities.max(axis=1).mean():.0%} on average, and "
        f"{held_out.scores['accuracy']:.0%} of them were right."
    )
    return Check("Are the predicted probabilities accurate (calibration)?", passed, answer)


def _class_size(held_out: ClassPredictions) -> Check:
    rarest = min(held_out.by_class(), key=lambda scores: scores.rows)
    passed = rarest.rows >= _MIN_ROWS_PER_CLASS
    answer = (
        f"The rarest class, “{rarest.label}”, has {rarest.rows:,} of the {len(held_out.actual):,} "
        f"rows tested{'' if passed else ', so the figures for that class are rough'}."
    )
    return Check("Does every class have enough rows?", passed, answer)
