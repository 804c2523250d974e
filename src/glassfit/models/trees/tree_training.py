"""The training rows as trees and rule ensembles take them, and their cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from glassfit.errors import counted
from glassfit.models.trees.growing import ordering_count
from glassfit.models.trees.rules import Shares
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.conformal import Errors, summarise_errors
from glassfit.numerics.progress import report_progress
from glassfit.tables.columns import Categorical
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.row_order import (
    assign_folds,
    canonical_order,
    copy_ids,
    distinct_ids,
    without_copies,
)
from glassfit.tables.target import Classes
from glassfit.tables.training import Training

_FOLDS = 5


@dataclass(frozen=True)
class Rows:
    """Rows in canonical order, with targets that are free of units and of the classes' names.

    A number is `offset + spread × targets[:, 0]`. Class k's indicator is `targets[:, order[k]]`.
    """

    values: Floats
    targets: Floats
    offset: float
    spread: float
    order: Ints
    folds: Ints
    distinct: int
    shares: Shares
    useful: Bools

    def splits(self) -> Iterator[tuple[Bools, Bools]]:
        """Yield the rows to fit on and those held out, unless there is only one different row."""
        count = int(self.folds.max()) + 1
        for fold in range(count if count > 1 else 0):
            report_progress(f"cross-validating, fold {fold + 1} of {count}")
            yield self.folds != fold, self.folds == fold

    def errors(self, predictions: list[Floats]) -> Errors:
        """Summarise the errors, in the user's units, of each fold's held-out predictions."""
        targets = (self.targets[self.folds == fold] for fold in range(len(predictions)))
        residuals = [(y - p)[:, 0] for y, p in zip(targets, predictions, strict=True)]
        return summarise_errors(self.spread * np.concatenate([[], *residuals]), self.distinct)


def prepare_rows(training: Training, *, keep_copies: bool = False, extra_width: int = 0) -> Rows:
    """Order the rows, count copies once unless they arise by chance, and deal them into folds.

    `extra_width` is how many numbers the model will hold for each row beside its columns.
    """
    y, columns = training.y, training.table.schema.columns
    shares = tuple(c.shares if isinstance(c, Categorical) else () for c in columns)
    width = sum(ordering_count(len(s), c.gaps > 0) for s, c in zip(shares, columns, strict=True))
    values = training.values(width + extra_width)
    useful = informative_columns(training, values)
    classes, order = isinstance(training.target, Classes), np.zeros(1, dtype=np.int64)
    if classes:
        order = _class_order(values, y)
        y = order[y.astype(np.int64)].astype(float)
    ids, kept = copy_ids(values, y), without_copies(values, y)
    if keep_copies:
        kept = canonical_order(values, y)
    elif len(kept) < len(y):
        training.remark(
            f"The fit and its counts leave out {counted(len(y) - len(kept), 'repeated row')}."
        )
    values, y, ids = values[kept], y[kept], ids[kept]
    offset, spread = (0.0, 1.0) if classes else training.standardisation(y)
    targets = (
        y[:, None] == np.arange(len(order)) if classes else (y[:, None] - offset) / (spread or 1)
    )
    return Rows(
        np.asfortranarray(values),
        targets * float(spread > 0),
        offset,
        spread,
        order,
        assign_folds(ids[:, None].astype(float), y, _FOLDS, by_class=classes),
        int(ids.max()) + 1,
        shares,
        useful,
    )


def best_step(losses: Floats) -> int:
    """Given folds × settings of losses, return the best setting, or the middle one of a tie."""
    if not len(losses):
        return 0
    totals = losses.sum(axis=0)
    tied = np.flatnonzero(totals <= totals.min() * (1 + 1e-9))
    return int(tied[len(tied) // 2])


def steps_without_each(losses: Floats) -> list[int]:
    """Return for each fold the setting that the others choose, so as not to flatter it."""
    return [best_step(np.delete(losses, fold, axis=0)) for fold in range(len(losses))]


def _class_order(values: Floats, y: Floats) -> Ints:
    """Number the classes by the rows that they have, so that their names settle no tie."""
    ids = distinct_ids(values)
    rows = [np.sort(ids[y == k]).tolist() for k in range(int(y.max()) + 1)]
    return np.argsort(sorted(range(len(rows)), key=rows.__getitem__))
