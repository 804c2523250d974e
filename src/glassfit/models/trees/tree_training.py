"""The training rows as prepared for trees and RuleFit, and their cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glassfit.core.folds import Folds, Split
from glassfit.core.row_intervals import RowIntervals, fit_intervals
from glassfit.errors import counted
from glassfit.models.trees.rules import Shares
from glassfit.models.trees.tree_growing import ordering_count
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import Categorical, Column
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_order import (
    canonical_order,
    distinct_ids,
    observation_ids,
    without_duplicates,
)
from glassfit.tables.target import Classes
from glassfit.tables.training import Training

_FOLDS = 5


@dataclass(frozen=True)
class PreparedRows:
    """Coded rows in canonical order, with targets that do not depend on units or class labels.

    A numeric target is `mean + std × targets[:, 0]`. The indicator of class k is
    `targets[:, output_order[k]]`.
    """

    columns: tuple[Column, ...]
    values: Floats
    y: Floats
    targets: Floats
    mean: float
    std: float
    output_order: Ints
    folds: Folds
    shares: Shares
    informative: Bools  # for each column, whether it is neither constant nor a duplicate
    groups: Ints | None

    @property
    def has_classes(self) -> bool:
        """Whether the targets are class indicators."""
        return len(self.output_order) > 1

    def splits(self) -> Iterator[Split]:
        """Yield the training rows and the held-out rows of each fold, and report progress."""
        for number, split in enumerate(self.folds, 1):
            report_progress(f"cross-validating, fold {number} of {len(self.folds)}")
            yield split

    def intervals(self, predictions: list[Floats]) -> RowIntervals:
        """Learn prediction intervals from each fold's standardised held-out predictions."""
        held_out = np.full(len(self.y), np.nan)
        held_out[self.folds.test_rows] = np.vstack([np.empty((0, 1)), *predictions])[:, 0]
        # Each fold's tree has leaf means of its own. If the widths were learned in the same folds,
        # they would be judged only at predictions that they had never seen.
        prediction = self.mean + self.std * held_out
        return fit_intervals(
            self.columns, self.values, self.y, prediction, groups=self.groups, seed=1
        )


def prepare_rows(
    training: Training, *, keep_duplicates: bool = False, extra_width: int = 0
) -> PreparedRows:
    """Sort the rows, drop duplicate rows unless they arise by chance, and assign the folds.

    `extra_width` is how many numbers the fit will hold for each row apart from its columns. It
    counts towards the size limit.
    """
    y, columns = training.y, training.table.schema.columns
    shares = tuple(c.shares if isinstance(c, Categorical) else () for c in columns)
    width = sum(ordering_count(len(s), c.gaps > 0) for s, c in zip(shares, columns, strict=True))
    values = training.values(width + extra_width)
    informative = informative_columns(training, values)
    classes, order = isinstance(training.target, Classes), np.zeros(1, dtype=np.int64)
    if classes:
        order = _class_order(values, y)
        y = order[y.astype(np.int64)].astype(float)
    kept = canonical_order(values, y) if keep_duplicates else without_duplicates(values, y)
    if dropped := len(y) - len(kept):
        training.remark(f"The fit and its counts leave out {counted(dropped, 'duplicate row')}.")
    values, y, ids = np.asfortranarray(values[kept]), y[kept], observation_ids(values, y)[kept]
    if classes:
        mean, std, targets = 0.0, 1.0, np.eye(len(order))[y.astype(np.int64)]
    else:
        mean, std = training.standardisation(y)
        targets = (y[:, None] - mean) / std if std else np.zeros((len(y), 1))
    if training.groups is None:
        groups, folds = None, Folds.random(ids[:, None].astype(float), y, _FOLDS, stratify=classes)
    else:
        groups = training.groups[kept]
        folds = Folds.by_group(groups, _FOLDS)
    return PreparedRows(
        columns, values, y, targets, mean, std, order, folds, shares, informative, groups
    )


def best_setting(losses: list[Floats]) -> int:
    """Return the setting with the lowest total of folds × settings, or the middle one of a tie.

    Without any folds, return the first setting.
    """
    totals = np.sum(losses, axis=0)
    tied = np.flatnonzero(totals <= totals.min() * (1 + 1e-9))
    return int(tied[len(tied) // 2])


def nested_settings(losses: list[Floats]) -> list[int]:
    """Return for each fold the setting that the other folds choose.

    A fold's error at a setting that it helped to choose would be optimistic.
    """
    return [best_setting(losses[:fold] + losses[fold + 1 :]) for fold in range(len(losses))]


def _class_order(values: Floats, y: Floats) -> Ints:
    """Number the classes by the rows that they contain, so that their labels never break a tie."""
    ids = distinct_ids(values)
    rows = [np.sort(ids[y == k]).tolist() for k in range(int(y.max()) + 1)]
    return np.argsort(sorted(range(len(rows)), key=rows.__getitem__))
