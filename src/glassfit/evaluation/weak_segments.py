"""A search of every column for segments in which the model does clearly worse than elsewhere.

Each segment is tested against all the other rows, for a bias and for larger errors. For classes,
"larger" means larger than the probabilities imply, because a probability near a half is not a
fault. The p-values are multiplied by the number of tests (Bonferroni's correction), and a segment
is reported only if the difference is also large enough to matter.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glassfit.evaluation.predictions import ClassPredictions, Predictions
from glassfit.evaluation.segments import MAX_SEGMENTS, category_names, segments_of
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.formatting import format_number, format_value
from glassfit.tables.schema import Schema

_ALPHA, _MIN_ROWS = 0.05, 20
# What matters: a bias of this many standard deviations of the errors, or this share of a rate; a
# mean squared error this many times as large; and classes separated by only this share as much.
_BIAS, _RELATIVE_BIAS, _ERROR_RATIO, _SEPARATION = 0.25, 0.25, 1.35, 1 / 3
_COLUMNS = ["column", "level", "rows", "problem", "value", "expected", "p_value", "description"]


class _Means(NamedTuple):
    """Weighted means, their variances and numbers of rows, as (inside, outside) × segments."""

    mean: Floats
    variance: Floats
    rows: Floats


class _Tests(NamedTuple):
    """One test of every segment of a column. `z` is NaN where there are too few rows."""

    problem: str
    subject: str
    z: Floats
    matters: Any
    value: Floats
    expected: Floats


class _Quantity:
    """A number for each row, whose mean is compared between a segment and the other rows.

    `floor` is each row's variance if the model is right. A mean's variance is at least that, since
    a segment in which a rare event has not occurred shows no variance of its own.
    """

    def __init__(
        self, held_out: Predictions, values: Floats, floor: Any = 0, used: Any = 1
    ) -> None:
        self.shares = held_out.shares * used
        self.centre = float(self.shares @ values / (self.shares.sum() or 1))
        self.weighted = self.shares * (values - self.centre)
        self.inflation = held_out.design_effect(self.weighted)
        squares = self.shares**2
        self.terms = [self.shares, squares, self.weighted, self.shares * self.weighted]
        self.terms += [self.weighted**2, squares * floor]

    def means(self, numbers: Ints) -> _Means:
        inside = np.array([np.bincount(numbers, term) for term in self.terms])
        sums = np.stack([inside, inside.sum(axis=1, keepdims=True) - inside], axis=1)
        total, squares, first, cross, second, floor = sums
        mean = first / total
        variance = np.maximum(second - 2 * mean * cross + mean**2 * squares, floor) / total**2
        rows = total**2 / squares / self.inflation
        variance = np.where(rows > _MIN_ROWS - 0.5, variance * rows / (rows - 1), np.nan)
        return _Means(mean + self.centre, self.inflation * variance, rows)


def _z(means: _Means) -> Floats:
    """Return the normal score of Welch's test that the mean is larger inside than outside."""
    total = means.variance.sum(axis=0)
    freedom = total**2 / np.sum(means.variance**2 / (means.rows - 1), axis=0)
    t = (means.mean[0] - means.mean[1]) / np.sqrt(total)
    return -np.sign(t) * special.ndtri(special.stdtr(freedom, -np.abs(t)).clip(1e-300))


class _Search:
    """The quantities that are tested, computed once for all the columns."""

    def __init__(self, held_out: Predictions) -> None:
        self.held_out, self.is_rate, self.is_exact = held_out, True, False
        self.biases: list[tuple[str, _Quantity, Floats, float]] = []
        self.sides: list[_Quantity] = []
        if isinstance(held_out, ClassPredictions):
            for k in held_out.scored_classes:
                p, occurred = held_out.one_class(k)
                subject = f"the share of class {held_out.classes.shown[k]!r}"
                self._add_bias(subject, occurred - p, p, p * (1 - p))
            logs = np.log(held_out.probabilities.clip(1e-15))
            self.implied = -np.sum(held_out.probabilities * logs, axis=1)
            floor = np.sum(held_out.probabilities * logs**2, axis=1) - self.implied**2
            self.errors = _Quantity(held_out, held_out.losses - self.implied, floor)
            if logs.shape[1] == 2:
                score = logs[:, 1] - logs[:, 0]
                self.sides = [_Quantity(held_out, score, used=held_out.actual == k) for k in (0, 1)]
            return
        variances = held_out.family.variance(held_out.prediction).clip(1e-300)
        squares, self.is_rate = held_out.losses / variances, bool(np.ptp(variances))
        floor = variances * held_out.mean(held_out.losses) / held_out.mean(variances)
        self._add_bias("the mean", held_out.errors, held_out.prediction, floor)
        self.errors = _Quantity(held_out, squares, 2 * np.square(held_out.quantile(squares, 0.68)))
        self.is_exact = held_out.mean(held_out.losses) <= 1e-24 * held_out.mean(held_out.actual**2)

    def _add_bias(self, subject: str, errors: Floats, predicted: Floats, floor: Floats) -> None:
        held_out = self.held_out
        std = np.sqrt(held_out.mean(errors**2))
        self.biases.append((subject, _Quantity(held_out, errors, floor), predicted, std))

    def tests(self, numbers: Ints, banded: bool) -> Iterator[_Tests]:
        shares = self.held_out.shares
        totals = np.bincount(numbers, shares)

        def average(values: Floats) -> Floats:
            return np.bincount(numbers, shares * values) / totals

        for subject, quantity, predictions, std in self.biases:
            means, predicted = quantity.means(numbers), average(predictions)
            enough = np.full(len(totals), _BIAS * std)
            if self.is_rate:
                enough = np.minimum(enough, _RELATIVE_BIAS * predicted)
            sizes = np.abs(means.mean)
            matters = (sizes[0] > enough) & (sizes[0] > sizes[1])
            actual = predicted + means.mean[0]
            yield _Tests("bias", subject, np.abs(_z(means)), matters, actual, predicted)
        means = self.errors.means(numbers)
        if isinstance(self.held_out, ClassPredictions):
            implied = average(self.implied)
            loss = implied + means.mean[0]
            yield _Tests(
                "errors", "log loss", _z(means), loss > _ERROR_RATIO * implied, loss, implied
            )
        else:
            matters = means.mean[0] > _ERROR_RATIO * means.mean[1]
            subject = "Pearson residual" if self.is_rate else "RMSE"
            yield _Tests("errors", subject, _z(means), matters, *np.sqrt(means.mean.clip(0)))
        if self.sides and not banded:  # a band of a strong predictor naturally separates less
            low, high = (side.means(numbers) for side in self.sides)
            gaps = high.mean - low.mean
            z = _z(_Means(-gaps, low.variance + high.variance, np.minimum(low.rows, high.rows)))
            matters = (gaps[0] < _SEPARATION * gaps[1]) & (gaps[1] > 0.5)
            yield _Tests("ranking", "", z, matters, *gaps)


def find_weak_segments(
    held_out: Predictions, frame: pd.DataFrame, schema: Schema, target: str
) -> tuple[pd.DataFrame, int]:
    """Return the weak segments of any column, the clearest first, and how many were tried."""
    found, tails, tried, categories = [], 0, 0, category_names(schema)
    with np.errstate(all="ignore"):  # an empty side gives NaN, which fails every comparison
        search = _Search(held_out)
        for name in [] if search.is_exact else frame.columns:
            if str(name) == target and name not in schema.used:
                continue
            segments = segments_of(frame[name], name in categories)
            if not 1 < len(segments.levels) <= MAX_SEGMENTS:
                continue
            sizes = np.bincount(segments.numbers)
            tried += int(np.sum(np.minimum(sizes, len(frame) - sizes) >= _MIN_ROWS))
            for test in search.tests(segments.numbers, segments.banded):
                tails += (1 + (test.problem == "bias")) * int(np.sum(~np.isnan(test.z)))
                for at in np.flatnonzero(test.matters & (test.z > 1)).tolist():
                    level, value, expected = segments.levels[at], test.value[at], test.expected[at]
                    text = f"Where {name} is {format_value(level)} ({sizes[at]:,} rows), "
                    text += _describe(test, format_number(value, 3), format_number(expected, 3))
                    p = special.ndtr(-test.z[at])
                    found.append((name, level, sizes[at], test.problem, value, expected, p, text))
    table = pd.DataFrame(found, columns=_COLUMNS).astype({"p_value": float})
    table["p_value"] *= tails
    table = table[table["p_value"] < _ALPHA].sort_values("p_value", kind="stable")
    return table.drop_duplicates(["column", "level"]).reset_index(drop=True), tried


def _describe(test: _Tests, value: str, expected: str) -> str:
    if test.problem == "bias":
        return f"{test.subject} is actually {value}, but the model predicts {expected}."
    if test.problem == "ranking":
        return (
            f"the model hardly tells the classes apart: their mean log-odds differ by {value}, "
            f"against {expected} in the other rows."
        )
    if test.subject == "log loss":
        return f"the model is overconfident: its log loss is {value}, and should be {expected}."
    return f"the errors are larger: {test.subject} {value}, against {expected} in the other rows."
