"""Whether the rows of a group have targets so alike that treating them as independent misleads."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.conversion import Name
from glassfit.tables.schema import Table

_MAX_ROWS, _MAX_QUERIES, _MAX_COLUMNS = 4_000, 1_000, 100
_CRITICAL_Z = 2.5
# Likeness matters if it is strong, or if the groups are so large that it raises the variance of a
# mean by this share.
_STRONG, _MIN_INFLATION = 0.4, 0.5


def targets_alike(
    table: Table, y: Floats, classes: bool, rows: Ints, groups: Ints, shared: Collection[Name]
) -> bool:
    """Test the `rows`, whose `groups` are numbered in random order and share the `shared` columns.

    What a linear fit leaves of the target must be correlated within the groups. A smooth effect
    that is not linear does that too, so a row must also resemble its own group more than it
    resembles the nearest row of another group.
    """
    sizes = np.bincount(groups)
    others = float(sizes @ (sizes - 1.0)) / len(groups)
    # Take the first groups, and only some rows of each if they are large.
    most = _MAX_ROWS // 40
    chosen = np.flatnonzero((np.cumsum(sizes.clip(max=most)) <= _MAX_ROWS)[groups])
    chosen = chosen[pd.Series(chosen).groupby(groups[chosen]).cumcount().to_numpy() < most]
    rows, groups = rows[chosen], groups[chosen]
    sizes = np.bincount(groups)
    values = pd.DataFrame(table.values(rows))
    points = ((values - values.mean()) / values.std()).fillna(0).to_numpy()
    # With few groups, the shared columns would fit each group's own level.
    enough = 5 * len(shared) <= len(sizes)
    design = points[:, [enough or name not in shared for name in table.schema.used]]
    residuals = _residuals(design[:, : min(_MAX_COLUMNS, len(rows) // 5)], y[rows], classes)
    pairs, squares = sizes @ (sizes - 1.0), np.sum(residuals**2, axis=1)
    if not (pairs and squares.any()):
        return False
    sums = np.column_stack([np.bincount(groups, each) for each in residuals.T])
    correlation = (np.sum(sums**2) - squares.sum()) / pairs / squares.mean()
    if correlation <= _CRITICAL_Z * np.sqrt(2 / pairs):
        return False

    asked = np.flatnonzero(sizes[groups] > 1)[:_MAX_QUERIES]
    distances = (np.sum(points**2, axis=1) - 2 * points[asked] @ points.T).round(6)
    distances[groups[asked, None] == groups] = np.inf
    between = np.sum((residuals[asked] - residuals[distances.argmin(axis=1)]) ** 2)
    own, count = groups[asked], sizes[groups[asked], None]
    deviations = residuals[asked] - sums[own] / count
    within = np.sum(2 * deviations**2 * count / (count - 1))
    likeness = 1 - within / between if between else 0
    return bool(likeness >= _STRONG or likeness * others >= _MIN_INFLATION)


def _residuals(design: Floats, y: Floats, classes: bool) -> Floats:
    """Return rows × outputs: the residuals of least squares, or zeros if it fits exactly."""
    targets = 1.0 * (y[:, None] == np.unique(y)) if classes else y[:, None]
    if not classes:  # so that one outlier does not decide
        low, high = np.quantile(y, [0.01, 0.99])
        targets = targets.clip(2 * low - high, 2 * high - low) if high > low else targets
    targets = targets - targets.mean(axis=0)
    residuals = targets - design @ np.linalg.lstsq(design, targets, rcond=1e-6)[0]
    return residuals * (np.sum(residuals**2) > 1e-12 * np.sum(targets**2))
