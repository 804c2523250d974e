"""The fitted state of k-NN, and the choice of k by leave-one-out cross-validation."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glassfit.core.folds import Folds
from glassfit.core.options import check_count
from glassfit.core.row_intervals import RowIntervals, fit_intervals
from glassfit.errors import GlassfitError
from glassfit.models.neighbours.distances import BATCH_CELLS, StoredRows
from glassfit.models.neighbours.neighbour_search import row_weights
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.conformal import Errors
from glassfit.numerics.progress import report_progress
from glassfit.numerics.sampling import random_rows
from glassfit.tables.row_order import canonical_order, duplicate_groups, without_duplicates
from glassfit.tables.target import MAX_CLASSES
from glassfit.tables.training import Training

_K_GRID = np.unique(np.geomspace(1, 128, 29).round().astype(np.int64))
_MAX_HELD_OUT = 5_000
_FOLDS = 10


@dataclass(frozen=True)
class KNNState:
    """The training rows, k, and the leave-one-out score of each k that was tried."""

    rows: StoredRows
    k: int
    ks_tried: Ints
    scores: Floats
    rows_left_out: int

    def __post_init__(self) -> None:
        known = self.k in self.ks_tried and self.ks_tried.shape == self.scores.shape
        if not (known and 1 <= self.k <= len(self.rows.y)):
            raise ValueError("k does not suit the training rows")

    def _targets(self) -> Floats:
        return self.rows.y[:, None]

    @cached_property
    def _mean_and_sums(self) -> tuple[Floats, Floats]:
        """The mean of the targets, and the sum of the centred targets at each distinct point."""
        targets = self._targets()
        mean = targets.mean(axis=0)
        return mean, np.add.reduceat(targets - mean, self.rows.starts)

    def predict(self, values: Floats) -> Floats:
        """Return the mean of the neighbours' targets, as coded rows × outputs."""
        mean, sums = self._mean_and_sums
        # Ties can make every training row a neighbour, but a row usually has k weights.
        chunks = np.array_split(values, len(values) * self.k // BATCH_CELLS + 1)
        return mean + np.vstack([self.rows.weights(chunk, self.k) @ sums for chunk in chunks])


@dataclass(frozen=True)
class KNNRegressorState(KNNState):
    """Adds the prediction intervals."""

    saved_name = "KNNRegressorState"

    errors: Errors | None  # only in models saved by version 0.1
    intervals: RowIntervals | None = None

    def predict(self, values: Floats) -> Floats:
        """Return the neighbours' mean. Rounding error must not make a mean of zeros negative."""
        means = super().predict(values)
        return means.clip(0) if self.intervals and self.intervals.never_negative else means


@dataclass(frozen=True)
class KNNClassifierState(KNNState):
    """Adds the number of extra neighbours that have the overall class proportions."""

    saved_name = "KNNClassifierState"

    prior_rows: float

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.prior_rows < np.inf and np.isin(self.rows.y, range(MAX_CLASSES)).all()):
            raise ValueError("the classes or their smoothing are impossible")

    def _targets(self) -> Floats:
        """Return class indicators shrunk towards their mean, which smooths any average of them."""
        indicators = _indicators(self.rows.y)
        prior_weight = self.prior_rows / (self.k + self.prior_rows)
        return (1 - prior_weight) * indicators + prior_weight * indicators.mean(axis=0)

    def predict(self, values: Floats) -> Floats:
        """Return the smoothed class proportions among the neighbours."""
        return super().predict(values).clip(0, 1)


def fit_regressor(training: Training, k: int | None) -> KNNRegressorState:
    """Store the rows, choose k if it is `None`, and measure the held-out errors."""
    rows = StoredRows.learn(training)
    mean, std = training.standardisation(rows.y)
    groups = _stored_groups(training)
    tried = _leave_one_out(rows, (rows.y[:, None] - mean) / (std or 1), k, 0.0, groups)
    losses, held_out = tried.losses, np.full(len(rows.y), np.nan)
    # A row's error would be optimistic at a k that it helped to choose, so other rows choose it.
    units = np.arange(len(losses)) if groups is None else groups[tried.rows]
    for train, test in Folds.round_robin(units, _FOLDS):
        held_out[tried.rows[test]] = mean + std * tried.predictions[test, _best(losses[train])]
    intervals = fit_intervals(rows.columns, rows.values, rows.y, held_out, groups=groups)
    best, rmse = int(tried.ks[_best(losses)]), std * np.sqrt(losses.mean(axis=0))
    return KNNRegressorState(rows, best, tried.ks, rmse, len(losses), None, intervals)


def fit_classifier(training: Training, k: int | None, smoothing: float) -> KNNClassifierState:
    """Store the rows, and choose k by the Brier score if it is `None`."""
    rows = StoredRows.learn(training)
    targets = _indicators(rows.y)
    groups = _stored_groups(training)
    tried = _leave_one_out(rows, targets - targets.mean(axis=0), k, smoothing, groups)
    best, brier = int(tried.ks[_best(tried.losses)]), tried.losses.mean(axis=0)
    return KNNClassifierState(rows, best, tried.ks, brier, len(tried.rows), tried.prior_rows)


def _stored_groups(training: Training) -> Ints | None:
    """Return the groups of related rows, if there are any, in the order of the stored rows."""
    if training.groups is None:
        return None
    return training.groups[canonical_order(training.table.values(), training.y)]


@dataclass(frozen=True)
class _LeftOut:
    """The results of leaving out some `rows`, with the smoothing `prior_rows`.

    `losses` (squared errors) and `predictions` (of the first output) are `rows` × `ks`.
    """

    rows: Ints
    ks: Ints
    losses: Floats
    predictions: Floats
    prior_rows: float


def _leave_one_out(
    rows: StoredRows, targets: Floats, k: int | None, smoothing: float, related: Ints | None
) -> _LeftOut:
    """Predict a sample of the training rows, each without its duplicates and its `related` group.

    `targets` is rows × outputs, with mean zero. If the whole table is repeated g times, the
    smoothing and the default values of k are multiplied by g.
    """
    groups = duplicate_groups(np.column_stack([rows.values, rows.y]))
    separate = without_duplicates(rows.values, rows.y)
    copies = np.bincount(groups) // np.bincount(groups[separate])
    repeats = int(np.gcd.reduce(copies))
    ks, prior_rows = _candidates(k, len(rows.y), repeats), smoothing * repeats
    held_out = random_rows(separate, _MAX_HELD_OUT)
    own, copies, actual = rows.point_of[held_out], copies[groups[held_out]], targets[held_out]
    if related is not None:
        copies, group_of_point = np.bincount(related)[related[held_out]], related[rows.starts]

    report_progress("finding neighbours")
    search, sums = rows.search, np.add.reduceat(targets, rows.starts)
    (losses, predictions), done = np.empty((2, len(held_out), len(ks))), 0
    for batch, distances, found in search.nearest(search.points[own], int(ks.max()), copies):
        if related is None:
            removed = (found == own[batch, None]) * copies[batch, None]
            counts, usable = search.counts[found] - removed, np.True_
        else:
            usable = group_of_point[found] != group_of_point[own[batch], None]
            counts, removed = search.counts[found] * usable, np.zeros_like(found)
        for position, size in enumerate(ks.tolist()):
            weights = row_weights(distances, counts, size) * usable
            own_part = (weights * removed).sum(axis=1, keepdims=True) * actual[batch]
            means = search.as_matrix(weights, found) @ sums - own_part
            predicted = size / (size + prior_rows) * means
            losses[batch, position] = np.sum((actual[batch] - predicted) ** 2, axis=1)
            predictions[batch, position] = predicted[:, 0]
        done += len(batch)
        report_progress(f"leaving out row {done:,} of {len(held_out):,}")
    return _LeftOut(held_out, ks, losses, predictions, prior_rows)


def _candidates(k: int | None, rows: int, repeats: int) -> Ints:
    """Return the values of k to try."""
    if k is None:
        return _K_GRID[: np.searchsorted(_K_GRID, max(2, rows // repeats))] * repeats
    check_count("k", k)
    if k > rows:
        raise GlassfitError(f"k is {k:,}, but the table has only {rows:,} rows.", "k")
    return np.array([k], dtype=np.int64)


def _best(losses: Floats) -> int:
    """Return the column with the lowest total. If several tie up to rounding, return the first."""
    totals = losses.sum(axis=0)
    return int(np.argmax(totals <= totals.min() * (1 + 1e-7) + 1e-20))


def _indicators(classes: Floats) -> Floats:
    return (classes[:, None] == np.arange(classes.max() + 1)).astype(float)
