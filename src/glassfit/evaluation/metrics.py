"""The scores of held-out predictions, with their confidence intervals and paired differences.

Every score has an *influence* for each row: how much of the score's sampling error that row causes,
to first order. Standard errors come from the influences, so they allow for weights and for groups
of related rows, and need no resampling. For the AUC this is DeLong's method.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from sklearn.metrics import auc, average_precision_score, roc_curve

from glassfit.core.folds import Folds
from glassfit.evaluation.binned_tables import Bins
from glassfit.evaluation.predictions import LEVEL, ClassPredictions, NumericPredictions, Predictions
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.critical_values import critical_t
from glassfit.numerics.paired_test import Difference, paired_difference

NUMERIC_METRICS = ("rmse", "coverage", "median_absolute_error", "mae", "deviance", "interval_score")
RANKING_METRICS = ("auc", "ks", "average_precision")
CLASS_METRICS = ("log_loss", "accuracy", *RANKING_METRICS, "brier", "calibration_error")
HIGHER_IS_BETTER = ("accuracy", *RANKING_METRICS)


@dataclass(frozen=True)
class Estimate:
    """A score, and a function that computes each row's influence on it.

    `kind` sets the shape of the interval. A "root" is the square root of a mean loss, and its
    influences are those on the mean. `bias` is how much chance alone can raise a score that is a
    maximum or an absolute value. `cases` is the number of rows that a share rests on, if not all.
    """

    value: float
    influence: Callable[[], Floats]
    kind: Literal["loss", "root", "share", "distance"] = "loss"
    bias: float = 0.0
    cases: float = np.inf

    def interval(self, held_out: Predictions) -> tuple[float, float]:
        """Return the 95% confidence interval, or NaNs if the score is undefined."""
        value, count = self.value, held_out.effective_rows
        if not np.isfinite(value) or count < 2:
            return np.nan, np.nan
        influence = self.influence()
        error, t = held_out.std_error(influence), critical_t(LEVEL, count - 1)
        if self.kind == "distance":
            return max(0.0, value - t * error - self.bias), value + t * error
        if (
            self.kind == "share"
        ):  # Wilson's interval, with the number of rows that the error implies
            variance = value * (1 - value)
            rows = variance / error**2 if min(variance, error) > 1e-12 else min(count, self.cases)
            centre = (value + t**2 / (2 * rows)) / (1 + t**2 / rows)
            half = t * np.sqrt(max(variance, 0) / rows + (t / (2 * rows)) ** 2) / (1 + t**2 / rows)
            return max(0.0, min(value, centre - half - self.bias)), min(
                1, max(value, centre + half)
            )
        # A mean loss is skewed to the right, so its interval is made on the log scale. A sample
        # that lacks the rare large losses also understates the error, and Johnson's correction for
        # skewness raises the upper end.
        size = 2 * value**2 if self.kind == "root" else value
        factor = float(np.exp(min(50, t * error / size))) if size > 0 else 1.0
        stretch = 1 + max(0.0, held_out.skewness(influence)) * (2 * t**2 + 1) / (6 * t)
        return value / factor, value * factor ** min(stretch, 3)


def measure(held_out: Predictions, names: tuple[str, ...] | None = None) -> dict[str, Estimate]:
    """Return the named scores, or all that suit the target. An undefined score is NaN."""
    if isinstance(held_out, NumericPredictions):
        return {name: _numeric(held_out, name) for name in names or NUMERIC_METRICS}
    rankings = [Ranking(*held_out.one_class(k), held_out.shares) for k in held_out.scored_classes]
    return {name: _classes(held_out, name, rankings) for name in names or CLASS_METRICS}


def score_values(held_out: Predictions, names: tuple[str, ...] | None = None) -> dict[str, float]:
    """Return the scores as plain numbers."""
    return {name: estimate.value for name, estimate in measure(held_out, names).items()}


def score_table(held_out: Predictions) -> pd.DataFrame:
    """Return each score's `estimate`, with the `lower` and `upper` ends of its 95% interval."""
    rows = {name: (e.value, *e.interval(held_out)) for name, e in measure(held_out).items()}
    return pd.DataFrame(rows, ["estimate", "lower", "upper"], dtype=float).T


def baseline_of(held_out: Predictions, name: str) -> Predictions:
    """Return the predictions that ignore the columns, against which this score is judged."""
    if isinstance(held_out, ClassPredictions) and name in HIGHER_IS_BETTER:
        return held_out.constant
    return held_out.baseline


def baseline_values(held_out: Predictions, names: tuple[str, ...]) -> dict[str, float]:
    """Return the scores of predictions that ignore the columns."""
    ranked = tuple(name for name in names if name in HIGHER_IS_BETTER)
    values = score_values(held_out.baseline, tuple(name for name in names if name not in ranked))
    values |= score_values(baseline_of(held_out, ranked[0]), ranked) if ranked else {}
    return {name: values[name] for name in names}


def score_difference(
    first: Predictions, second: Predictions, folds: Folds, name: str | None = None
) -> Difference:
    """Test a score, by default the main one, of two models on the same held-out rows.

    The result is the first score minus the second. It `ties` if the first is about as good.
    """
    name = name or next(iter(first.scores))
    one, other = (measure(each, (name,))[name] for each in (first, second))
    if not np.isfinite([one.value, other.value]).all():
        return Difference(one.value - other.value, np.nan, np.nan, ties=False)
    root, higher = one.kind == "root", name in HIGHER_IS_BETTER

    def as_losses(estimate: Estimate) -> Floats:
        """Return pseudo-values: their mean is the score, and their spread gives its error."""
        influence = estimate.influence()
        values = estimate.value ** (1 + root) + len(influence) * (influence - influence.mean())
        return 1 - values if higher else values

    # The folds share most of their training rows, so their errors are correlated. This factor is
    # Nadeau and Bengio's correction of the variance.
    inflation = 1 + sum(len(test) / len(train) for train, test in folds)
    gap = paired_difference(
        as_losses(one), as_losses(other), root=root, groups=first.groups, inflation=inflation
    )
    return Difference(0 - gap.estimate, 0 - gap.upper, 0 - gap.lower, gap.ties) if higher else gap


def _mean(held_out: Predictions, values: Floats | Bools, used: Bools | None = None) -> Estimate:
    """Return the weighted mean over the rows that are `used`."""
    shares = held_out.shares if used is None else held_out.shares * used
    numbers, total = np.where(shares > 0, values, 0.0), shares.sum()
    weights = np.sign(shares) if held_out.weights is None else shares  # a plain count is exact
    value = float(np.average(numbers, weights=weights)) if total else np.nan
    if values.dtype == bool:
        return Estimate(min(value, 1), lambda: shares * (numbers - value) / total, "share")
    return Estimate(value, lambda: shares * (numbers - value) / total)


def _numeric(held_out: NumericPredictions, name: str) -> Estimate:
    sizes, has_interval = np.abs(held_out.errors), ~np.isnan(held_out.lower)
    if name == "rmse":
        squares = _mean(held_out, held_out.losses)
        return replace(squares, value=squares.value**0.5, kind="root")
    if name == "coverage":
        return _mean(held_out, held_out.covered, has_interval)
    if name == "interval_score":  # Winkler's score
        lower, upper, actual = held_out.lower, held_out.upper, held_out.actual
        miss = np.maximum(np.maximum(lower - actual, actual - upper), 0)
        return _mean(held_out, upper - lower + 2 / (1 - LEVEL) * miss, has_interval)
    if name != "median_absolute_error":
        return _mean(held_out, held_out.deviances if name == "deviance" else sizes)
    median = held_out.median_absolute_error

    def influence() -> Floats:  # the slope of the quantile function is measured as by Woodruff
        step = min(0.45, 1 / np.sqrt(held_out.effective_rows))
        low, high = (held_out.quantile(sizes, 0.5 + side * step) for side in (-1, 1))
        return held_out.shares * np.sign(sizes - median) / 2 * (high - low) / (2 * step)

    return Estimate(median, influence)


def _classes(held_out: ClassPredictions, name: str, rankings: "list[Ranking]") -> Estimate:
    if name == "log_loss":
        return _mean(held_out, held_out.losses)
    if name == "accuracy":
        return _mean(held_out, held_out.prediction == held_out.actual)
    if name == "brier":
        return _mean(held_out, np.sum([(r.predicted - r.occurred) ** 2 for r in rankings], axis=0))
    if name == "calibration_error":
        return max((_calibration(held_out, r) for r in rankings), key=lambda each: each.value)
    each: list[Estimate] = [getattr(r, name)() for r in rankings if r.has_both]
    if not each:
        return Estimate(np.nan, lambda: np.nan * held_out.shares)
    return Estimate(
        float(np.mean([e.value for e in each])),
        lambda: np.mean([e.influence() for e in each], axis=0),
        "share",
        float(np.mean([e.bias for e in each])),
        min(e.cases for e in each),
    )


def _calibration(held_out: ClassPredictions, ranking: "Ranking") -> Estimate:
    """Return the mean distance between a class's probability and its frequency, in ten bins."""
    bins, errors = Bins(ranking.predicted, held_out.shares), ranking.occurred - ranking.predicted
    gaps = bins.sums(errors)
    value = float(np.abs(gaps).sum())
    noise = np.sqrt(2 / np.pi * bins.sums(held_out.shares * errors**2)).sum()
    signs = np.sign(gaps)[bins.numbers]
    return Estimate(value, lambda: held_out.shares * (signs * errors - value), "distance", noise)


class Ranking:
    """How well the `predicted` probabilities of one class rank the rows in which it `occurred`."""

    def __init__(self, predicted: Floats, occurred: Floats, shares: Floats) -> None:
        self.predicted, self.occurred, self.shares = predicted, occurred, shares
        self.has_both = bool(shares @ occurred and shares @ (1 - occurred))

    @cached_property
    def curve(self) -> tuple[Floats, Floats, Floats]:
        """The ROC curve: false positive rates, true positive rates and thresholds."""
        return roc_curve(self.occurred, self.predicted, sample_weight=self.shares)

    @cached_property
    def _sides(self) -> tuple[Floats, Floats]:
        """Each row's share of the positive rows, and its share of the negative rows."""
        positive, negative = self.shares * self.occurred, self.shares * (1 - self.occurred)
        return positive / positive.sum(), negative / negative.sum()

    @cached_property
    def _ranks(self) -> Ints:
        return np.unique(self.predicted, return_inverse=True)[1]

    def _below(self, amounts: Floats, ties: float) -> Floats:
        """Return for each row the total of the rows ranked below it, and part of those tied."""
        totals = np.bincount(self._ranks, amounts)
        return (np.cumsum(totals) - (1 - ties) * totals)[self._ranks]

    def _estimate(self, value: float, influence: Callable[[], Floats]) -> Estimate:
        cases = 1 / max(float(side @ side) for side in self._sides)
        return Estimate(min(float(value), 1), influence, "share", cases=cases)

    def auc(self) -> Estimate:
        """Return the area under the ROC curve."""
        value, (positive, negative) = auc(*self.curve[:2]), self._sides
        return self._estimate(
            value,
            lambda: (
                positive * (self._below(negative, 0.5) - value)
                + negative * (1 - self._below(positive, 0.5) - value)
            ),
        )

    def ks(self) -> Estimate:
        """Return the Kolmogorov-Smirnov distance between the two sides' probabilities."""
        (false, true, thresholds), (positive, negative) = self.curve, self._sides
        gaps = np.abs(true - false)
        at = int(np.argmax(gaps >= gaps.max() - 1e-12))
        above, sign = self.predicted >= thresholds[at], np.sign(true[at] - false[at])
        estimate = self._estimate(
            gaps[at],
            lambda: sign * (positive * (above - true[at]) - negative * (above - false[at])),
        )
        # Kolmogorov's critical value exceeds that of one fixed threshold by this much.
        return replace(
            estimate, bias=0.38 * float(positive @ positive + negative @ negative) ** 0.5
        )

    def average_precision(self) -> Estimate:
        """Return the mean, over the positive rows, of the precision at their own probability."""
        value = average_precision_score(self.occurred, self.predicted, sample_weight=self.shares)

        def influence() -> Floats:
            positive, shares, hits = self._sides[0], self.shares, self.shares * self.occurred
            selected = np.maximum(1 - self._below(shares, 0), shares).clip(1e-300)
            precision = ((hits.sum() - self._below(hits, 0)) / selected).clip(0, 1)
            reach = self._below(positive / selected, 1)
            dilution = self._below(positive * precision / selected, 1)
            return positive * (precision - value) + shares * (self.occurred * reach - dilution)

        return self._estimate(value, influence)
