"""Look in the residuals for steps and sharp turns that a fitted curve has smoothed away.

Each column's residuals are averaged in narrow bins, and a step and a kink are tried at every bin.
Score tests, which allow for what the spline can already fit, give each its posterior probability.
So many are tried that noise always favours some, and the prior odds allow for that. If one is
likely, the change that it would make to the curve is an error of that curve, and the search is
repeated for another.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from glassfit.models.gam.gam_problem import Problem
from glassfit.models.gam.gam_state import NumberTerms
from glassfit.models.gam.misfit import Misfit
from glassfit.models.gam.penalised_fit import Solution
from glassfit.numerics.arrays import Floats, Ints

_MOST_BINS, _ROWS_PER_BIN = 128, 4
# A shape needs this many rows on each side. With fewer, a few outliers would pass for a step.
_ROWS_BESIDE = 20
# The noise is measured over this many bins, so that the bin of a step does not pass for noise.
_POOLED_BINS = 11
# The most steps and kinks in a column, the most errors that describe each, and the most in all.
_MOST_SHAPES, _ERRORS_PER_SHAPE, _MOST_ERRORS = 6, 5, 300
# The prior odds of a step or a kink anywhere, and the prior variance of its z statistic.
_PRIOR_ODDS, _PRIOR_VARIANCE = 0.1, 16
# Missing one at the reference value costs most. So there are further odds within about this share
# of the rows from there, which grow over this range of the curve's effective degrees of freedom.
_REFERENCE_ODDS, _NEAR_REFERENCE, _TURNING = 2, 0.02, (2, 5)
# The misfit counts for nothing up to the first posterior probability, and in full from the second.
_EVIDENCE = (0.4, 0.8)
# The spline fits a shape already if less than this share of its sum of squares is left.
_ALREADY_FITTED = 1e-7
# A shape is left out if its expected square is below this share of the largest.
_NEGLIGIBLE = 1e-3


class _Sums(NamedTuple):
    """Each bin's number of rows, their total score and information, and the score's variance."""

    counts: Ints
    scores: Floats
    information: Floats
    scatter: Floats

    @classmethod
    def of(cls, bins: Ints, scores: Floats, information: Floats) -> "_Sums":
        total, weight = (np.bincount(bins, each).astype(float) for each in (scores, information))
        weight = weight.clip(1e-300)
        counts, deviations = np.bincount(bins), scores - information * (total / weight)[bins]
        squares = np.bincount(bins, deviations**2) * counts / (counts - 1).clip(1)
        pooled = ndimage.uniform_filter1d(np.array([squares, weight]), _POOLED_BINS)
        return cls(counts, total, weight, weight * pooled[0] / pooled[1].clip(1e-300))


def measure_misfit(problem: Problem, solution: Solution) -> Misfit | None:
    """Return the misfit of the curves, or None if no column has a likely step or kink."""
    layout, sample, fit = problem.layout, problem.sample, solution.fit
    target, precision, factors = solution.working
    factors = np.ones(len(target)) if factors is None else factors
    residuals = target - factors * sample.times(fit.coefficients)
    if sample.clusters is not None:
        residuals -= fit.intercepts[sample.clusters]
    scores, information = precision * factors * residuals, precision * factors**2
    found: list[tuple[int, Floats, Floats]] = []
    for j, (terms, own) in enumerate(zip(layout.columns, layout.slices, strict=True)):
        if not (isinstance(terms, NumberTerms) and terms.spline):
            continue
        column, (low, high) = problem.values[:, j], terms.spline.knots[[0, -1]]
        rows = np.flatnonzero((column >= low) & (column <= high))
        centres, bins = _bins(column[rows])
        if len(centres) > 2:
            sums = _Sums.of(bins, scores[rows], information[rows])
            reference = int(bins[column[rows] <= terms.centre].max(initial=0))
            nodes = np.arange(_MOST_BINS).clip(max=len(centres) - 1)
            errors = _errors(terms.basis(centres), fit.ridge[own], sums, fit.variance, reference)
            found += [(j, centres[nodes], error[nodes]) for error in errors]
    found = sorted(found, key=lambda each: -np.abs(each[2]).max())[:_MOST_ERRORS]
    return Misfit(*map(np.array, zip(*found, strict=True))) if found else None


def _bins(cells: Floats) -> tuple[Floats, Ints]:
    """Return the middle value of each bin, and each row's bin. Equal values share a bin."""
    ordered, count = np.sort(cells), 2 * min(_MOST_BINS // 2, len(cells) // (2 * _ROWS_PER_BIN))
    tops = np.unique(ordered[np.arange(1, count + 1) * len(cells) // max(count, 1) - 1])
    stops = np.searchsorted(ordered, tops, "right")
    return ordered[(stops + np.r_[0, stops][:-1] - 1) // 2], np.searchsorted(tops, cells)


def _errors(
    basis: Floats, ridge: Floats, sums: _Sums, variance: float, reference: int
) -> Iterator[Floats]:
    """Yield a curve's independent errors in the bins, given the bins' terms and their penalties.

    `reference` is the bin of the reference value.
    """
    if not variance > 0:
        return
    counts, scores, information, scatter = sums
    count, root = len(basis), np.sqrt(information)[:, None]
    distances = np.subtract.outer(np.arange(count), np.arange(count))
    shapes = np.hstack([distances[:, :-1] > 0, np.abs(distances[:, 1:-1])]).astype(float)
    shapes -= np.average(shapes, axis=0, weights=information)
    design = root * np.column_stack([np.ones(count), basis])
    smoother = np.linalg.qr(np.vstack([design, np.diag(np.sqrt(np.r_[0, ridge]))[1:]]))[0][:count]
    log_odds = np.log(_prior_odds(count, reference, np.sum(smoother**2) - 1))
    # What is left of each shape once the penalised spline has fitted it.
    left = shapes - smoother @ (smoother.T @ (root * shapes)) / root
    least = _ALREADY_FITTED * information @ shapes**2
    below = np.cumsum(counts)[:-1]
    beside = np.minimum(below, counts.sum() - below)
    least[np.r_[beside, np.minimum(beside[:-1], beside[1:])] < _ROWS_BESIDE] = np.inf
    shrinkage = _PRIOR_VARIANCE / (1 + _PRIOR_VARIANCE)
    for _ in range(_MOST_SHAPES):
        squares = information @ (shapes * left)
        if not (new := squares > least).any():
            return
        squares = np.where(new, squares, np.inf)
        sizes = scores @ shapes / squares
        # Where the rows are noisier than the model assumes, their noise is no evidence of a step.
        noise = np.maximum(variance, scatter @ left**2 / (information @ left**2).clip(1e-300))
        z_squared = sizes * (scores @ shapes) / noise
        logs = np.where(
            new, log_odds + (shrinkage * z_squared + np.log(1 - shrinkage)) / 2, -np.inf
        )
        support = np.interp(special.expit(special.logsumexp(logs)), _EVIDENCE, (0, 1))
        if not support:
            return
        yield from _expected_changes(left, support * special.softmax(logs) * sizes**2)
        best = logs.argmax()
        scores = scores - sizes[best] * information * left[:, best]
        left = left - np.outer(left[:, best], information * left[:, best] @ shapes / squares[best])


def _expected_changes(left: Floats, moments: Floats) -> Iterator[Floats]:
    """Yield errors that sum up the shapes, given each one's probability times its squared size."""
    count = len(left)
    steps = ndimage.convolve1d(moments[: count - 1], [0.25, 0.5, 0.25])
    moments = np.r_[steps, moments[count - 1 :]]
    likely = moments >= _NEGLIGIBLE * moments.max()
    changes = left[:, likely] * np.sqrt(moments[likely])
    directions, lengths, _ = np.linalg.svd(changes, full_matrices=False)
    yield from (directions * lengths).T[:_ERRORS_PER_SHAPE]
    # The bins do not show exactly where a step is, and beside it the curve is off by half of it.
    yield np.sqrt(ndimage.maximum_filter1d(np.convolve(steps, [1, 1]), 3)) / 2


def _prior_odds(count: int, reference: int, freedom: float) -> Floats:
    """Return the odds of a step after each bin but the last, then of a kink in each inner bin."""
    places = np.r_[np.arange(count - 1) + 0.5, np.arange(1, count - 1)]
    near = np.exp(-(((places - reference) / max(0.5, _NEAR_REFERENCE * count)) ** 2) / 2)
    further = _REFERENCE_ODDS * np.interp(freedom, _TURNING, (0, 1))
    return _PRIOR_ODDS / len(places) + further * near / near.sum()
