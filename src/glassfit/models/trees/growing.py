"""Grow trees with scikit-learn, and read their splits back as conditions on the coded columns.

scikit-learn compares in float32 and settles near ties by rounding error. It is therefore given
ranks and a rounded target, which are the same in any units.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import config_context

from glassfit.models.trees.rules import Condition, Shares
from glassfit.numerics.arrays import Bools, Floats, Ints

_GRAIN = 2.0**-20
_ROUNDING = 16 * float(np.finfo(float).eps)
_MOST_LEVELS_SINGLED_OUT = 12
_PRIOR_ROWS_A_LEVEL = 5


def rounded(targets: Floats) -> Floats:
    """Round standardised targets so that their sums are exact, and equal splits tie exactly."""
    return np.round(targets / _GRAIN) * _GRAIN


@dataclass(frozen=True)
class Branch:
    """A node below the root: its parent's number, the way from there, and the rows that take it."""

    parent: int
    condition: Condition
    rows: Ints


class Grower:
    """Training rows as orderings, any of which a tree may cut in two.

    A number has its ranks; if it has gaps, once with those first and once with them last. A
    category has its levels in the order of their mean targets and, if they are few, each level
    against the rest.
    """

    def __init__(self, values: Floats, targets: Floats, shares: Shares, useful: Bools) -> None:
        self.values = values
        self.sources: list[tuple[int, Floats | None]] = []
        self.slacks = np.zeros(len(shares))
        orderings: list[Any] = []
        for j in np.flatnonzero(useful).tolist():
            if shares[j]:
                codes = values[:, j].astype(np.int64)
                for places in _level_orders(codes, len(shares[j]), targets):
                    self.sources.append((j, places))
                    orderings.append(places.astype(np.float32)[codes])
            else:
                orders, self.slacks[j] = _number_orders(values[:, j])
                self.sources += [(j, None)] * len(orders)
                orderings += orders
        self.ranks = np.array(orderings or [np.zeros(len(values))], dtype=np.float32).T

    def grow(self, learner: Any, y: Floats, sample: Ints | slice = slice(None)) -> list[Branch]:
        """Fit a scikit-learn tree to a sample, and send all rows down it, depth first.

        The root is node 0, and the branch at position i is node i + 1.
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
                left, right = self._split(len(branches), rows, features[node], thresholds[node])
                pending += [(rights[node], right), (lefts[node], left)]
            if not pending:
                return branches
            node, branch = pending.pop()
            branches.append(branch)
            rows = branch.rows

    def _split(self, node: int, rows: Ints, feature: int, cut: float) -> tuple[Branch, Branch]:
        column, places = self.sources[feature]
        goes_left = self.ranks[rows, feature] <= cut
        left, right = rows[goes_left], rows[~goes_left]
        if places is None:
            cells, slack = self.values[:, column], float(self.slacks[column])
            first, second = _cut_number(column, cells[left], cells[right], slack)
        else:
            first = Condition(column, levels=tuple((places <= cut).tolist()))
            second = Condition(column, levels=tuple((places > cut).tolist()))
        return Branch(node, first, left), Branch(node, second, right)


def _cut_number(
    column: int, left: Floats, right: Floats, slack: float
) -> tuple[Condition, Condition]:
    """Cut midway between two sides' values. If neither has gaps, they will go with the larger."""
    below, above = float(np.fmax.reduce(left)), float(np.fmin.reduce(right))
    if np.isnan(below):
        return Condition(column, low=np.inf, gaps=True), Condition(column)
    if np.isnan(above):
        return Condition(column), Condition(column, low=np.inf, gaps=True)
    gaps_left = bool(np.isnan(left).any() or (len(left) > len(right) and not np.isnan(right).any()))
    middle = min(below / 2 + above / 2, float(np.nextafter(above, below)))
    return (
        Condition(column, high=middle, gaps=gaps_left, slack=slack),
        Condition(column, low=middle, gaps=not gaps_left, slack=slack),
    )


def ordering_count(levels: int, gaps: bool) -> int:
    """Return how many orderings a column has; a number has no `levels`."""
    return 1 + levels * (2 < levels <= _MOST_LEVELS_SINGLED_OUT) if levels else 1 + gaps


def _number_orders(cells: Floats) -> tuple[list[Any], float]:
    """Return a number's orderings, and the slack of its thresholds."""
    gaps = np.isnan(cells)
    distinct, positions = np.unique(cells[~gaps], return_inverse=True)
    steps, rounding = np.diff(distinct), _ROUNDING * np.abs(distinct[1:])
    # Values that differ only by rounding are one value, unless the column holds little else.
    unshown = 1e-6 * steps.sum()  # less than a threshold's printed digits show
    apart = steps > np.minimum(rounding, unshown)
    slack = 0.0
    if apart.any():
        # A new 2.35 is on the threshold between 2.3 and 2.4, in any units and in single precision.
        least = steps[apart].min()
        slack = min(max(min(least / 1000, unshown), rounding.max() / 4), least / 4)
    ranks = np.zeros(len(cells), dtype=np.float32)
    ranks[~gaps] = np.append(0, np.cumsum(apart))[positions]
    if not gaps.any():
        return [ranks], slack
    # So far out that a cut between the gaps and any value leaves all values on one side.
    return [np.where(gaps, end * len(distinct), ranks) for end in (-2, 3)], slack


def _level_orders(codes: Ints, levels: int, targets: Floats) -> Iterator[Floats]:
    """Yield places for the levels. Several targets are reduced to their main direction."""
    counts = np.bincount(codes, minlength=levels)[:, None]
    sums = np.column_stack([np.bincount(codes, t, levels) for t in targets.T])
    means = (sums - counts * targets.mean(axis=0)) / (counts + _PRIOR_ROWS_A_LEVEL)
    direction = np.linalg.eigh(means.T @ (counts * means))[1][:, -1]
    yield np.argsort(means @ direction, kind="stable").argsort().astype(float)
    if 2 < levels <= _MOST_LEVELS_SINGLED_OUT:
        yield from np.eye(levels)
