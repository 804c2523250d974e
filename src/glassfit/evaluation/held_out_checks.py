"""Checks of what every model assumes, run on held-out rows and worded for the report."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from glassfit.errors import counted
from glassfit.evaluation.binned_tables import Bins
from glassfit.evaluation.predictions import LEVEL, ClassPredictions, NumericPredictions, Predictions
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.formatting import format_number

# A check fails only if its statistic is this many standard errors from the expected value, and the
# difference is also large enough to matter.
_CRITICAL_Z = 2.5
_MIN_ROWS, _MIN_ROWS_PER_CLASS = 30, 30
# An error in a probability matters from this size on or, for a rare class, from this share of it.
_PROBABILITY_ERROR, _RELATIVE_ERROR = 0.03, 0.2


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
        return [skill, calibration_check(held_out), _class_size(held_out), _independence(errors)]
    return [skill, *_coverage(held_out), _bias(held_out), _independence(held_out.errors)]


def _skill(held_out: Predictions) -> Check:
    passed = held_out.mean(held_out.losses) < 0.96 * held_out.mean(held_out.baseline.losses)
    answer = (
        "The model does better than guessing."
        if passed
        else "The model is hardly better than guessing, or worse, so its explanations say little."
    )
    return Check("Does the model beat guessing?", passed, answer)


def _coverage(held_out: NumericPredictions) -> list[Check]:
    has_interval = ~np.isnan(held_out.lower) & (held_out.shares > 0)
    if has_interval.sum() < _MIN_ROWS:
        return []
    rows, inflation = (
        np.flatnonzero(has_interval),
        _inflation(held_out, held_out.covered.astype(float)),
    )

    def coverage(rows: Ints) -> float:
        return float(np.average(held_out.covered[rows], weights=held_out.shares[rows]))

    def high_enough(rows: Ints, tolerance: float) -> bool:
        shares = held_out.shares[rows] / held_out.shares[rows].sum()
        chance = _CRITICAL_Z * np.sqrt(LEVEL * (1 - LEVEL) * inflation * (shares @ shares))
        return bool(coverage(rows) >= LEVEL - max(tolerance, chance))

    low, _, high = np.array_split(rows[np.argsort(held_out.prediction[rows], kind="stable")], 3)
    wide, even = high_enough(rows, 0.03), high_enough(low, 0.05) and high_enough(high, 0.05)
    overall = (
        f"The intervals{'' if wide else ' are too narrow. They'} contained {coverage(rows):.1%} of "
        "the actual values, and are meant to contain 95%."
    )
    if without := int(np.sum(np.isnan(held_out.lower) & (held_out.shares > 0))):
        overall += f" This leaves out {counted(without, 'row')} without an interval."
    by_third = (
        f"The 95% intervals contained {coverage(low):.0%} of the actual values for the lowest "
        f"third of the predictions, and {coverage(high):.0%} for the highest third."
    )
    return [
        Check("Are the intervals wide enough (coverage)?", wide, overall),
        Check("Do the intervals suit both low and high predictions?", even or not wide, by_third),
    ]


def _bias(held_out: NumericPredictions) -> Check:
    mean = held_out.mean(held_out.errors)
    centred = held_out.errors - mean
    chance = _CRITICAL_Z * held_out.std_error(held_out.shares * centred)
    passed = abs(mean) <= max(0.2 * held_out.mean(centred**2) ** 0.5, chance)
    answer = (
        f"On average, the predictions are too {'low' if mean > 0 else 'high'} by "
        f"{format_number(abs(mean), 2)}." + " That is negligible, or may be due to chance." * passed
    )
    shift = held_out.mean(held_out.baseline.errors)
    if not passed and shift / mean > 0.5:
        answer += (
            f" The actual average of the rows tested is {format_number(abs(shift), 2)} "
            f"{'above' if shift > 0 else 'below'} what the training rows suggest."
        )
        # Rows that happen to lack the long tail understate both the mean and its standard error.
        if -np.sign(mean) * held_out.mean((centred / np.sqrt(held_out.mean(centred**2))) ** 3) > 4:
            answer += " The target has a few extreme values, so that can also happen by chance."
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


def _inflation(held_out: Predictions, values: Floats) -> float:
    return held_out.design_effect(held_out.shares * (values - held_out.mean(values)))


def calibration_check(held_out: ClassPredictions) -> Check:
    """Check each class's probability on average and in bins, and that of the predicted class."""
    question, classes = "Are the predicted probabilities accurate (calibration)?", held_out.classes
    scored, top = held_out.scored_classes, held_out.probabilities.max(axis=1)
    p_value = 2 * special.ndtr(-_CRITICAL_Z) / (2 * len(scored))
    faults = [fault for k in scored if (fault := _fault_on_average(held_out, k, p_value))]
    errors = top - (held_out.prediction == held_out.actual)
    excess = held_out.mean(errors)
    chance = _CRITICAL_Z * held_out.std_error(held_out.shares * (errors - excess))
    confidence = (
        f"gave its predicted classes a probability of {held_out.mean(top):.0%} on average, and "
        f"{held_out.scores['accuracy']:.0%} of them were right."
    )
    if not faults and excess > max(_PROBABILITY_ERROR, chance):
        return Check(question, False, f"The model is overconfident. It {confidence}")
    faults = faults or [fault for k in scored if (fault := _fault_in_bins(held_out, k, p_value))]
    if faults:
        return Check(question, False, f"The probabilities are not accurate. {max(faults)[1]}")
    if len(scored) > 1:
        return Check(question, True, f"The model {confidence}")
    predicted, occurred = map(held_out.mean, held_out.one_class(classes.positive))
    answer = (
        f"The model gave “{classes.shown[classes.positive]}” a probability of {predicted:.1%} on "
        f"average, and it occurred in {occurred:.1%} of the rows."
    )
    return Check(question, True, answer)


def _tolerance(share: float) -> float:
    return min(_PROBABILITY_ERROR, _RELATIVE_ERROR * min(share, 1 - share))


def _gaps(held_out: ClassPredictions, k: int, bins: Bins) -> tuple[Floats, Floats]:
    """Return each bin's part of the mean error of class k's probability, and its variance."""
    predicted, occurred = held_out.one_class(k)
    errors = occurred - predicted
    # Where few rows are expected to have the class, one that does must not decide the test.
    variances = (
        bins.sums(held_out.shares * each) for each in (predicted * (1 - predicted), errors**2)
    )
    return bins.sums(errors), np.maximum(*variances).clip(1e-300) * _inflation(held_out, errors)


def _fault_on_average(
    held_out: ClassPredictions, k: int, p_value: float
) -> tuple[float, str] | None:
    """Return the size of the error and a sentence, if class k's mean probability is wrong."""
    predicted, occurred = map(held_out.mean, held_out.one_class(k))
    (gap,), (variance,) = _gaps(held_out, k, Bins(np.zeros(len(held_out)), held_out.shares))
    if abs(gap) <= _tolerance(predicted) or special.chdtrc(1, gap**2 / variance) >= p_value:
        return None
    text = (
        f"The model gave “{held_out.classes.shown[k]}” a probability of {predicted:.1%} on "
        f"average, but it occurred in {occurred:.1%} of the rows."
    )
    if held_out.mix_changed:
        before = held_out.mean(held_out.training_shares[:, k])
        text += (
            f" Its share of the training rows was {before:.1%}, so the model learned from a "
            "different mix of classes."
        )
    return abs(gap), text


def _fault_in_bins(held_out: ClassPredictions, k: int, p_value: float) -> tuple[float, str] | None:
    """Return the same for the Hosmer-Lemeshow test, and describe the worst bin."""
    predicted, occurred = held_out.one_class(k)
    bins = Bins(predicted, held_out.shares)
    gaps, variances = _gaps(held_out, k, bins)
    size, terms = float(np.abs(gaps).sum()), gaps**2 / variances
    mean = held_out.mean(predicted)
    if size <= _tolerance(mean) or special.chdtrc(len(gaps), terms.sum()) >= p_value:
        return None
    worst = int(terms.argmax())
    return size, (
        f"Where the model gave “{held_out.classes.shown[k]}” a probability of about "
        f"{bins.means(predicted)[worst]:.1%}, it occurred in {bins.means(occurred)[worst]:.1%} of "
        "the rows."
    )


def _class_size(held_out: ClassPredictions) -> Check:
    rarest = min(held_out.by_class(), key=lambda scores: scores.rows)
    passed = rarest.rows >= _MIN_ROWS_PER_CLASS
    answer = (
        f"The rarest class, “{rarest.label}”, has {rarest.rows:,} of the {len(held_out.actual):,} "
        f"rows tested{'' if passed else ', so the figures for that class are rough'}."
    )
    return Check("Does every class have enough rows?", passed, answer)
