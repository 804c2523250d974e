"""Grow trees with scikit-learn, and read their splits back as conditions on the coded columns.

scikit-learn compares values in single precision, and rounding error decides between splits that
are almost equally good. It is therefore given ranks instead of values, and a rounded target. Both
are the same whatever the units of the data.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context

from glassfit.models.trees.rules import Condition, Shares
from glassfit.numerics.arrays import Bools, Floats, Ints

_TARGET_RESOLUTION = 2.0**-20
_RELATIVE_ROUNDING = 16 * float(np.finfo(float).eps)
_MAX_LEVELS_ONE_VS_REST = 12
# A level's mean target is shrunk towards the overall mean by this many extra rows.
_PRIOR_ROWS_PER_LEVEL = 5


def round_targets(targets: Floats) -> Floats:
    """Round standardised targets so that their sums are exact and equal splits tie exactly."""
    return np.round(targets / _TARGET_RESOLUTION) * _TARGET_RESOLUTION


@dataclass(frozen=True)
class Branch:
    """A node other than the root: its parent, the condition that leads to it, and its rows."""

    parent: int
    condition: Condition
    rows: Ints


class Grower:
    """Grows trees on orderings of the training rows. A split cuts one ordering in two.

    A numeric column is ordered by its ranks. If it has missing values, it has two orderings, with
    those first and with those last. A categorical column is ordered by the mean target of each
    level. If it has few levels, it also has an ordering for each level against the rest.
    """

    def __init__(self, values: Floats, targets: Floats, shares: Shares, usable: Bools) -> None:
        self.values = values
        # For each ordering, its column and, if that is categorical, the rank of each level.
        self.sources: list[tuple[int, Floats | None]] = []
        self.slacks = np.zeros(len(shares))
        orderings: list[Any] = []
        for j in np.flatnonzero(usable).tolist():
            if shares[j]:
                codes = values[:, j].astype(np.int64)
                for level_ranks in _level_ranks(codes, len(shares[j]), targets):
                    self.sources.append((j, level_ranks))
                    orderings.append(level_ranks.astype(np.float32)[codes])
            else:
                ranks, self.slacks[j] = _number_ranks(values[:, j])
                self.sources += [(j, None)] * len(ranks)
                orderings += ranks
        self.ranks = np.array(orderings or [np.zeros(len(values))], dtype=np.float32).T

    def grow(self, learner: Any, y: Floats, sample: Ints | slice = slice(None)) -> list[Branch]:
        """Fit a scikit-learn tree to a sample of the rows, then send all the rows down it.

        The branches are in depth-first order. The root is node 0, and branch i is node i + 1.
        """
        with config_context(skip_parameter_validation=True):
            tree = learner.fit(self.ranks[sample], y[sample], check_input=False).tree_
        lefts, rights = tree.children_left, tree.children_right
        features, thresholds = tree.feature, tree.threshold
        branches: list[Branch] = []
        pending: list[tuple[int, Branch]] = []
        node, rows = 0, np.arange(len(y))
        while True:
            if lefts[node] >= 0:
                left, right = self.split(len(branches), rows, features[node], thresholds[node])
                pending += [(rights[node], right), (lefts[node], left)]
            if not pending:
                return branches
            node, branch = pending.pop()
            branches.append(branch)
            rows = branch.rows

    def split(self, node: int, rows: Ints, ordering: int, cut: float) -> tuple[Branch, Branch]:
        """Return the two branches below a node, the first with the ranks up to `cut`."""
        column, level_ranks = self.sources[ordering]
        goes_left = self.ranks[rows, ordering] <= cut
        left, right = rows[goes_left], rows[~goes_left]
        if level_ranks is None:
            cells, slack = self.values[:, column], float(self.slacks[column])
            first, second = _numeric_split(column, cells[left], cells[right], slack)
        else:
            first = Condition(column, levels=tuple((level_ranks <= cut).tolist()))
            second = Condition(column, levels=tuple((level_ranks > cut).tolist()))
        return Branch(node, first, left), Branch(node, second, right)


def _numeric_split(
    column: int, left: Floats, right: Floats, slack: float
) -> tuple[Condition, Condition]:
    """Return the conditions for the two sides of a split, with the threshold midway between them.

    If neither side has missing values, future missing values go to the side with more rows.
    """
    below, above = float(np.fmax.reduce(left)), float(np.fmin.reduce(right))
    if np.isnan(below):
        return Condition(column, low=np.inf, gaps=True), Condition(column)
    if np.isnan(above):
        return Condition(column), Condition(column, low=np.inf, gaps=True)
    missing_left = np.isnan(left).any() or (len(left) > len(right) and not np.isnan(right).any())
    middle = min(below / 2 + above / 2, float(np.nextafter(above, below)))
    return (
        Condition(column, high=middle, gaps=bool(missing_left), slack=slack),
        Condition(column, low=middle, gaps=not missing_left, slack=slack),
    )


def ordering_count(levels: int, has_missing: bool) -> int:
    """Return the number of orderings of a column. A numeric column has zero `levels`."""
    return 1 + levels * (2 < levels <= _MAX_LEVELS_ONE_VS_REST) if levels else 1 + has_missing


def _number_ranks(cells: Floats) -> tuple[list[Any], float]:
    """Return a numeric column's orderings, and the `slack` for conditions on it."""
    missing = np.isnan(cells)
    distinct, positions = np.unique(cells[~missing], return_inverse=True)
    steps, rounding = np.diff(distinct), _RELATIVE_ROUNDING * np.abs(distinct[1:])
    negligible = 1e-6 * steps.sum()  # too small to show in the printed digits of a threshold
    # Values that differ only by rounding error get the same rank, unless the column's whole range
    # is not much larger than that error.
    differs = steps > np.minimum(rounding, negligible)
    slack = 0.0
    if differs.any():
        # A new value of 2.35 must count as equal to the threshold between 2.3 and 2.4, in any
        # units and also in single precision.
        smallest = steps[differs].min()
        slack = min(max(min(smallest / 1000, negligible), rounding.max() / 4), smallest / 4)
    ranks = np.zeros(len(cells), dtype=np.float32)
    ranks[~missing] = np.append(0, np.cumsum(differs))[positions]
    if not missing.any():
        return [ranks], slack
    # Missing values are ranked so far away that a cut midway between them and any known value
    # leaves all the known values on one side.
    return [np.where(missing, end * len(distinct), ranks) for end in (-2, 3)], slack


def _level_ranks(codes: Ints, levels: int, targets: Floats) -> Iterator[Floats]:
    """Yield the ranks of a categorical column's levels in each of its orderings.

    With several targets, the levels are ranked along the first principal component of their means.
    """
    counts = np.bincount(codes, minlength=levels)[:, None]
    sums = np.column_stack([np.bincount(codes, t, levels) for t in targets.T])
    means = (sums - counts * targets.mean(axis=0)) / (counts + _PRIOR_ROWS_PER_LEVEL)
    direction = np.linalg.eigh(means.T @ (counts * means))[1][:, -1]
    yield np.argsort(means @ direction, kind="stable").argsort().astype(float)
    if 2 < levels <= _MAX_LEVELS_ONE_VS_REST:
        yield from np.eye(levels)
