"""Look in the residuals for steps and sharp turns that a fitted curve has smoothed away.

Each column's residuals are averaged in narrow bins, and a step and a kink are tried at every bin.
A score test shows whether the rows support one, allowing for what the spline can already fit. The
largest change that a supported one would make to the curve is the curve's misfit at that place.
"""

import numpy as np
from scipy import ndimage

from glassfit.models.gam.gam_problem import Problem
from glassfit.models.gam.gam_state import NumberTerms
from glassfit.models.gam.misfit import Misfit
from glassfit.models.gam.penalised_fit import Solution
from glassfit.numerics.arrays import Floats, Ints

_MOST_BINS, _ROWS_PER_BIN = 128, 4
# The misfit is kept at this many of each column's bins, and at no more than the second in all.
_NODES, _MOST_NODES = 43, 1_000
# A step or a kink counts for nothing up to the first z statistic, and in full from the second.
_EVIDENCE = (2.25, 3.5)
# Missing one at the reference value costs most. So within this share of the rows from there, z
# gains up to 1, over this range of the curve's effective degrees of freedom.
_NEAR_REFERENCE, _TURNING = 0.03, (2, 5)
# The spline fits a shape already if less than this share of its sum of squares is left.
_ALREADY_FITTED = 1e-7


def measure_misfit(problem: Problem, solution: Solution) -> Misfit:
    """Return the misfit of each column's curve. A column without a spline has none."""
    layout, sample, fit = problem.layout, problem.sample, solution.fit
    target, precision, factors = solution.working
    factors = np.ones(len(target)) if factors is None else factors
    residuals = target - factors * sample.times(fit.coefficients)
    if sample.clusters is not None:
        residuals -= fit.intercepts[sample.clusters]
    scores, information = precision * factors * residuals, precision * factors**2
    cells, std = np.zeros((2, len(layout.columns), _NODES))
    for j, (terms, own) in enumerate(zip(layout.columns, layout.slices, strict=True)):
        if not (isinstance(terms, NumberTerms) and terms.spline):
            continue
        column, (low, high) = problem.values[:, j], terms.spline.knots[[0, -1]]
        rows = np.flatnonzero((column >= low) & (column <= high))
        centres, bins = _bins(column[rows])
        if len(centres) > 2:
            sums = np.bincount(bins, scores[rows]), np.bincount(bins, information[rows])
            basis, reference = (
                terms.basis(centres),
                int(bins[column[rows] <= terms.centre].max(initial=0)),
            )
            found = _largest_changes(basis, fit.ridge[own], *sums, fit.variance, reference)
            nodes = np.unique(np.linspace(0, len(centres) - 1, _NODES).round().astype(np.int64))
            cells[j] = centres[np.pad(nodes, (0, _NODES - len(nodes)), "edge")]
            std[j, : len(nodes)] = found[nodes]
    std.flat[np.argsort(-std, axis=None, kind="stable")[_MOST_NODES:]] = 0
    return Misfit(cells, std)


def _bins(cells: Floats) -> tuple[Floats, Ints]:
    """Return the middle value of each bin, and each row's bin. Equal values share a bin."""
    ordered, count = np.sort(cells), 2 * min(_MOST_BINS // 2, len(cells) // (2 * _ROWS_PER_BIN))
    tops = np.unique(ordered[np.arange(1, count + 1) * len(cells) // max(count, 1) - 1])
    stops = np.searchsorted(ordered, tops, "right")
    return ordered[(stops + np.r_[0, stops][:-1] - 1) // 2], np.searchsorted(tops, cells)


def _largest_changes(
    basis: Floats,
    ridge: Floats,
    scores: Floats,
    information: Floats,
    variance: float,
    reference: int,
) -> Floats:
    """Return the misfit in each bin, given the bins' terms, their penalties and the bins' sums.

    `reference` is the bin of the reference value.
    """
    count, root = len(basis), np.sqrt(information)[:, None]
    distances = np.subtract.outer(np.arange(count), np.arange(count))
    shapes = np.hstack([distances[:, :-1] > 0, np.abs(distances[:, 1:-1])]).astype(float)
    shapes -= np.average(shapes, axis=0, weights=information)
    design = root * np.column_stack([np.ones(count), basis])
    smoother = np.linalg.qr(np.vstack([design, np.diag(np.sqrt(np.r_[0, ridge]))[1:]]))[0][:count]
    # What is left of each shape once the penalised spline has fitted it.
    left = shapes - smoother @ (smoother.T @ (root * shapes)) / root
    squares = np.maximum(information @ (shapes * left), _ALREADY_FITTED * information @ shapes**2)
    sizes, errors = scores @ shapes / squares, np.sqrt(variance / squares)
    places = np.r_[np.arange(count - 1) + 0.5, np.arange(1, count - 1)]
    near = np.abs(places - reference) <= max(0.5, _NEAR_REFERENCE * count)
    gain = near * np.interp(np.sum(smoother**2) - 1, _TURNING, (0, 1))
    support = np.interp(np.abs(sizes) / errors + gain, _EVIDENCE, (0, 1))
    changes = np.abs(left * (support * sizes)).max(axis=1)
    # The misfit is largest at the step itself, which may lie anywhere between two nodes.
    return ndimage.maximum_filter1d(changes, 5 if count > 2 * _NODES else 3)
