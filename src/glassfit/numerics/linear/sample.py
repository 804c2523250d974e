"""A table dealt into blocks, so that it can be refitted on parts of itself at little cost.

A linear fit sees its rows only through their cross-product, which the triangular factor of the
rows shares. Each tall block is therefore factored once, and a fold or a subsample is a stack of
those factors: at most 100 (p + 2) rows, however long the table is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.linear.precision import EPS, EPS32, read_digits, relative_rounding

_BLOCKS = 100


@dataclass(frozen=True)
class Sample:
    """Some of a table's blocks. This is working data, not a result to be saved."""

    X: Floats  # (n, p), the whole table
    y: Floats  # (n,)
    copies: Ints  # (n,) equal for exact repeats of a row
    block: Ints  # (n,) the block of each row
    origin: Floats  # (p + 1,) the whole table's means of [X, y]
    single: Bools  # (p + 1,) columns that were rounded to float32
    packed: Floats  # (r, p + 2) rows with the cross-product of [1, [X, y] - origin], by block
    packed_block: Ints  # (r,)
    counts: Ints  # (blocks, 2) rows, and distinct rows, in each block
    chosen: Bools  # (blocks,) the blocks in this sample
    solved: dict[Any, Any] = field(default_factory=dict)  # work that the table's parts share

    @property
    def n(self) -> int:
        return int(self.counts[self.chosen, 0].sum())

    @property
    def distinct(self) -> int:
        return int(self.counts[self.chosen, 1].sum())

    @property
    def rows(self) -> Ints:
        """The positions of this sample's rows in the table."""
        return np.flatnonzero(self.chosen[self.block])

    def stack(self) -> Floats:
        """The packed rows of this sample, in a new array."""
        return self.packed[self.chosen[self.packed_block]]

    def only(self, blocks: Ints) -> "Sample":
        chosen = np.zeros_like(self.chosen)
        chosen[blocks] = True
        return replace(self, chosen=chosen)

    def splits(self, folds: int) -> Iterator[tuple["Sample", "Sample"]]:
        """Training and test parts for each fold; none if every row is the same.

        A block is always in the same fold, so a training part splits into the remaining folds.
        """
        blocks = np.flatnonzero(self.chosen)
        fold = blocks % folds
        for k in np.unique(fold) if np.ptp(fold) else ():
            yield self.only(blocks[fold != k]), self.only(blocks[fold == k])


def make_sample(X: Floats, y: Floats, copies: Ints | None = None) -> Sample:
    """Deal the rows of X (n, p) and y (n,) into blocks at random, copies (n,) together."""
    n, p = X.shape
    copies = np.arange(n) if copies is None else np.unique(copies, return_inverse=True)[1]
    dealt = np.random.default_rng(0).permutation(int(copies.max()) + 1) % _BLOCKS
    block = dealt[copies]
    counts = np.column_stack([np.bincount(block), np.bincount(dealt)])
    origin = np.append(X.mean(axis=0), y.mean())
    pieces = []
    for rows in np.split(np.argsort(block, kind="stable"), np.cumsum(counts[:-1, 0])):
        piece = np.ones((len(rows), p + 2))
        piece[:, 1:-1], piece[:, -1] = X[rows] - origin[:-1], y[rows] - origin[-1]
        pieces.append(np.linalg.qr(piece, mode="r") if len(rows) > p + 2 else piece)
    return Sample(
        X=X,
        y=y,
        copies=copies,
        block=block,
        origin=origin,
        single=np.append(_rounded_to_single(X), _rounded_to_single(y[:, None])),
        packed=np.vstack(pieces),
        packed_block=np.repeat(np.arange(len(pieces)), [len(piece) for piece in pieces]),
        counts=counts,
        chosen=np.ones(len(pieces), dtype=bool),
    )


def _rounded_to_single(columns: Floats) -> Bools:
    digits = read_digits(columns, np.maximum(columns.max(axis=0), -columns.min(axis=0)))
    return relative_rounding(digits, np.full(columns.shape[1], EPS)) >= EPS32
