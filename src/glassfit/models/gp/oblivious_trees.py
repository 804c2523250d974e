"""A sum of oblivious trees: its values, and its exact Shapley values from the reference row.

In an oblivious tree every node of a level has the same split. Here each split asks whether a
feature is further from the reference row than some threshold, so the reference row is in the first
leaf. A split rises linearly over a short ramp, so predictions and weights are continuous.

A tree is then a sum of products of splits that are all zero at the reference row. Sharing each
product equally among its columns gives the Shapley values.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from scipy import sparse

from glassfit.numerics.arrays import Floats, Ints

DEPTH = 6
# Row m marks the levels of a tree at which leaf m lies beyond the split.
_BEYOND = np.array(list(product([False, True], repeat=DEPTH)))


@dataclass(frozen=True)
class Trees:
    """A sum of trees, each with a row of `splits` and a row of `leaves`.

    Split s rises from 0 to 1 as `feature[s]` goes from `start[s]` to `end[s]`, and belongs to
    `column[s]`. A shallower tree has −1, a split that no row passes, at its first levels.
    """

    saved_name = "BoostedTrees"

    feature: Ints
    column: Ints
    start: Floats
    end: Floats
    splits: Ints
    leaves: Floats

    def __post_init__(self) -> None:
        shapes = {each.shape for each in (self.feature, self.column, self.start, self.end)}
        valid = len(shapes) == 1 and self.splits.shape == (len(self.leaves), DEPTH)
        valid = valid and self.leaves.shape[1:] == (1 << DEPTH,)
        if not (valid and ((self.splits >= -1) & (self.splits < len(self.feature))).all()):
            raise ValueError("the trees do not match their splits")

    @property
    def intercept(self) -> float:
        """The sum of the trees at the reference row."""
        return float(self.leaves[:, 0].sum())

    def scaled(self, factor: float, shift: float = 0.0) -> Self:
        """Return the trees with a shift added to their sum, and then multiplied by a factor."""
        return replace(self, leaves=factor * (self.leaves + shift / max(1, len(self.leaves))))

    def predict(self, features: Floats) -> Floats:
        """Return the sum of the trees for each row of local features."""
        return self._look_up(self.leaves[:, :, None], features)[:, :, 0].sum(axis=0)

    def contributions(self, features: Floats, columns: int) -> Floats:
        """Return each column's Shapley value, with shape (rows, columns)."""
        parts = self._look_up(self._shares, features).transpose(0, 2, 1)
        cells, owner = np.flatnonzero(self.splits >= 0), self.column[self.splits[self.splits >= 0]]
        add_up = sparse.csr_array(
            (np.ones(len(cells)), (owner, cells)), (columns, self.splits.size)
        )
        return (add_up @ parts.reshape(self.splits.size, len(features))).T

    def _look_up(self, table: Floats, features: Floats) -> Floats:
        """Return each row's entry of a table of (trees, leaves, k), with shape (trees, rows, k).

        The few rows that lie on one of a tree's ramps are interpolated between its leaves.
        """
        risen = np.zeros((len(self.feature) + 1, len(features)))
        risen[:-1] = np.clip(
            (features[:, self.feature] - self.start) / (self.end - self.start), 0, 1
        ).T
        passed, on_ramp = (risen == 1).view(np.uint8), (risen > 0) & (risen < 1)
        leaf = np.zeros((len(table), len(features)), np.uint8)
        between = np.zeros(leaf.shape, bool)
        for level in self.splits.T:
            leaf += leaf + passed[level]
            between |= on_ramp[level]
        entries = table.reshape(-1, table.shape[2])
        first = np.arange(len(table)) << DEPTH
        result = entries[first[:, None] + leaf]

        # Each ramp sends a part of the row to the leaf beyond it.
        tree, row = np.nonzero(between)
        place, mass = first[tree] + leaf[tree, row], np.ones(len(tree))
        pair = np.arange(len(tree))
        for level, splits in enumerate(self.splits.T):
            share = risen[splits[tree], row][pair]
            some = np.flatnonzero((share > 0) & (share < 1))
            moved = mass[some] * share[some]
            mass[some] -= moved
            place = np.append(place, place[some] + (1 << DEPTH - 1 - level))
            mass, pair = np.append(mass, moved), np.append(pair, pair[some])
        result[tree, row] = (
            sparse.coo_array((mass, (pair, place)), (len(tree), len(entries))) @ entries
        )
        return result

    @cached_property
    def _shares(self) -> Floats:
        """Each level's part of each leaf's Shapley values, with shape (trees, leaves, levels)."""
        contains = (_BEYOND[:, None] >= _BEYOND).all(axis=2)
        signs = contains * (-1.0) ** (_BEYOND[:, None] != _BEYOND).sum(axis=2)
        coefficients = self.leaves @ signs.T  # of the products, by inclusion and exclusion
        column = np.append(self.column, -1)[self.splits]
        repeats = _BEYOND @ (column[:, :, None] == column[:, None, :]).astype(float)
        parts = _BEYOND / np.maximum(repeats, 1)
        parts /= np.maximum(parts.sum(axis=2, keepdims=True), 1)
        return contains.astype(float) @ (coefficients[:, :, None] * parts)
