"""What any model assumes of its rows, checked on the held-out ones and put in plain words."""

from dataclasses import dataclass

import numpy as np

from glassfit.errors import counted
from glassfit.evaluation.outcomes import LEVEL, Amounts, Choices, HeldOut
from glassfit.numerics.arrays import Floats
from glassfit.tables.formatting import format_number

# A check fails only if its figure is both this many standard errors out and large enough to matter.
_BEYOND_CHANCE = 2.5
_FEWEST_ROWS, _FEWEST_OF_A_CLASS = 30, 30


@dataclass(frozen=True)
class Check:
    """A question, whether all is well, and the answer as a sentence that can stand alone."""

    question: str
    passed: bool
    answer: str


def check_outcomes(held_out: HeldOut) -> list[Check]:
    """Run the checks that suit the target. The rows must be in the table's order."""
    useful = held_out.losses.mean() < 0.96 * held_out.guessed.losses.mean()
    count = len(held_out.actual)
    checks = [
        Check(
            "Does it beat guessing?",
            bool(useful),
            "The model does better than guessing."
            if useful
            else "The model does hardly better than guessing, or worse, so its explanations say "
            "little.",
        )
    ]
    if count < _FEWEST_ROWS:
        rough = f"With only {counted(count, 'row')} to check on, the accuracy figures are rough."
        return [*checks, Check("Are there enough rows?", False, rough)]
    if isinstance(held_out, Choices):
        misses = held_out.probabilities.argmax(axis=1) != held_out.actual
        surprise = misses - (1 - held_out.probabilities.max(axis=1))
        return [
            *checks,
            _confidence(held_out, surprise),
            _rarest(held_out),
            _independence(surprise),
        ]
    errors = held_out.actual - held_out.prediction
    return [*checks, *_intervals(held_out), _bias(errors), _independence(errors)]


def _intervals(held_out: Amounts) -> list[Check]:
    if np.sum(~np.isnan(held_out.lower)) < _FEWEST_ROWS:
        return []
    without = int(np.isnan(held_out.lower).sum())
    held_out = held_out.take(np.flatnonzero(~np.isnan(held_out.lower)))
    covered = (held_out.lower <= held_out.actual) & (held_out.actual <= held_out.upper)

    def holds(part: Floats, allowed: float) -> bool:
        chance = _BEYOND_CHANCE * np.sqrt(LEVEL * (1 - LEVEL) / len(part))
        return bool(part.mean() >= LEVEL - max(allowed, chance))

    low, _, high = np.array_split(
        covered[np.argsort(held_out.prediction, kind="stable")].astype(float), 3
    )
    wide, even = holds(covered.astype(float), 0.03), holds(low, 0.05) and holds(high, 0.05)
    lead = "The intervals" + ("" if wide else " are too narrow: they")
    return [
        Check(
            "Are the intervals wide enough?",
            wide,
            f"{lead} held {covered.mean():.1%} of the actual values, and aim at 95%."
            + f" Rows without an interval: {without:,}." * bool(without),
        ),
        Check(
            "For high and low predictions alike?",
            even or not wide,
            f"The intervals held {low.mean():.0%} of the actual values for the lowest third of "
            f"predictions, and {high.mean():.0%} for the highest third.",
        ),
    ]


def _bias(errors: Floats) -> Check:
    mean, spread = float(errors.mean()), float(errors.std())
    level = abs(mean) <= spread * max(0.2, _BEYOND_CHANCE / np.sqrt(len(errors)))
    answer = (
        f"The predictions are too {'low' if mean > 0 else 'high'} by {format_number(abs(mean), 2)} "
        "on average"
    )
    return Check(
        "Is it right on average?",
        bool(level),
        answer + (", which is negligible or may be chance." if level else "."),
    )


def _independence(errors: Floats) -> Check:
    centred = errors - errors.mean()
    likeness = float(centred[1:] @ centred[:-1] / (centred @ centred)) if centred.any() else 0.0
    apart = likeness <= max(0.25, _BEYOND_CHANCE / np.sqrt(len(errors)))
    answer = (
        "Rows that are neighbours in the table do not have much the same errors."
        if apart
        else "Rows that are neighbours in the table have similar errors (correlation "
        f"{likeness:.2f}). If they are ordered by time, place or group, expect larger errors on "
        "a new one."
    )
    return Check("Are the rows independent?", bool(apart), answer)


def _confidence(held_out: Choices, surprise: Floats) -> Check:
    chance = _BEYOND_CHANCE * surprise.std() / np.sqrt(len(surprise))
    sound = bool(surprise.mean() <= max(0.03, chance))
    lead = "The model" + ("" if sound else " is too sure of itself: it")
    stated = held_out.probabilities.max(axis=1).mean()
    answer = (
        f"{lead} gave its answers a probability of {stated:.0%} on average, and "
        f"{held_out.accuracy:.0%} were right."
    )
    return Check("Can the probabilities be taken at their word?", sound, answer)


def _rarest(held_out: Choices) -> Check:
    counts = np.bincount(held_out.actual.astype(int), minlength=len(held_out.classes.labels))
    label, count = held_out.classes.labels[counts.argmin()], int(counts.min())
    enough = count >= _FEWEST_OF_A_CLASS
    answer = f"The rarest class, {label}, is {count:,} of the {counts.sum():,} rows checked"
    return Check(
        "Is every class common enough to judge?",
        enough,
        answer + ("." if enough else ", so its figures are rough."),
    )
