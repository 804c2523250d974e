"""A table divided at random into blocks of rows, so that it is cheap to refit on a subsample.

A linear fit depends on its rows only through their cross-product, and the R factor of their QR
decomposition has the same cross-product. So each block is factorised once, and a fold or a
subsample is a stack of those factors. It has at most 100 (p + 2) rows, however long the table is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from glassfit.core.folds import Folds
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.least_squares import precision
from glassfit.numerics.parts import Parts, Whole

BLOCKS = 100

# The factor of each block, the row counts of each block, and the precision of each column.
_Packed: TypeAlias = tuple[list[Floats], Ints, precision.Digits]


class Rows(NamedTuple):
    """The rows in one part of a table. Duplicate rows are in the same part and the same block."""

    X: Floats  # (m, p)
    y: Floats  # (m,)
    ids: Ints  # (m,) equal for duplicate rows
    block: Ints  # (m,) the block of each row
    keep_error: Bools  # (m,) the rows whose held-out errors are kept, to compute quantiles


@dataclass(frozen=True)
class Sample:
    """Some or all of a table's blocks. This is working data, and is never saved."""

    parts: Parts[Rows]  # the whole table
    origin: Floats  # (p + 1,) close to the means of [X, y] in the whole table
    is_float32: Bools  # (p + 1,) the columns that were once rounded to float32
    packed: Floats  # (r, p + 2) each block's factor of [1, [X, y] - origin], stacked
    packed_block: Ints  # (r,) the block of each row of `packed`
    counts: Ints  # (blocks, 2) the number of rows, and of distinct rows, in each block
    chosen: Bools  # (blocks,) the blocks in this sample
    cache: dict[Any, Any] = field(default_factory=dict)  # shared by all samples of the table
    groups: int = 0  # the number of groups of related rows in the table, if it has such groups

    @property
    def n(self) -> int:
        return int(self.counts[self.chosen, 0].sum())

    @property
    def distinct(self) -> int:
        return int(self.counts[self.chosen, 1].sum())

    @property
    def share(self) -> float:
        """The fraction of the table's rows that are in this sample."""
        return self.n / int(self.counts[:, 0].sum())

    def stack(self) -> Floats:
        """Return the factors of this sample's blocks, stacked in a new array."""
        return self.packed[self.chosen[self.packed_block]]

    def subsample(self, blocks: Ints) -> "Sample":
        """Return the sample that consists of these blocks."""
        chosen = np.zeros_like(self.chosen)
        chosen[blocks] = True
        return replace(self, chosen=chosen)

    def zero_columns(self, columns: Bools) -> "Sample":
        """Return the sample with the marked columns (p,) set to zero."""
        keep = np.append(~columns, True)
        return replace(
            self,
            parts=self.parts.map(lambda part: part._replace(X=part.X * keep[:-1])),
            origin=self.origin * keep,
            packed=self.packed * np.append(True, keep),
        )

    def splits(self, folds: int) -> Iterator[tuple["Sample", "Sample"]]:
        """Yield the training and test sample of each fold; nothing if all rows are identical.

        A block is always in the same fold, so a training sample splits into the remaining folds.
        """
        blocks = np.flatnonzero(self.chosen)
        for train, test in Folds.round_robin(blocks, folds):
            yield self.subsample(blocks[train]), self.subsample(blocks[test])


def make_sample(
    X: Floats, y: Floats, ids: Ints | None = None, groups: Ints | None = None
) -> Sample:
    """Assign the rows of X (n, p) and y to random blocks.

    Duplicate rows have equal `ids`. They stay together, and so do the rows of each of the `groups`.
    """
    ids = np.arange(len(y)) if ids is None else np.unique(ids, return_inverse=True)[1]
    units = ids if groups is None else groups
    blocks = np.random.default_rng(0).permutation(int(units.max()) + 1) % BLOCKS
    rows = Rows(X, y, ids, blocks[units], np.ones(len(y), dtype=bool))
    sample = pack_sample(Whole(rows), np.append(X.mean(axis=0), y.mean()))
    return sample if groups is None else replace(sample, groups=int(groups.max()) + 1)


def pack_sample(parts: Parts[Rows], origin: Floats) -> Sample:
    """Factorise each block, in one pass over the rows. Any empty blocks must be the last ones."""
    factors, counts, digits = parts.fold(partial(_pack, origin), _merge_packed)
    rounding = precision.relative_rounding(digits, np.full(len(origin), precision.EPS))
    blocks = np.count_nonzero(counts[:, 0])
    return Sample(
        parts=parts,
        origin=origin,
        is_float32=rounding >= precision.EPS32,
        packed=np.vstack(factors),
        packed_block=np.repeat(np.arange(BLOCKS), [len(factor) for factor in factors]),
        counts=counts[:blocks],
        chosen=np.ones(blocks, dtype=bool),
    )


def compress(matrix: Floats) -> Floats:
    """Return a matrix with the same cross-product and no more rows than columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r")) if len(matrix) > matrix.shape[1] else matrix


def _pack(origin: Floats, part: Rows) -> _Packed:
    distinct = part.block[np.unique(part.ids, return_index=True)[1]]
    counts = np.column_stack([np.bincount(b, minlength=BLOCKS) for b in (part.block, distinct)])
    factors, digits = [], []
    for rows in np.split(np.argsort(part.block, kind="stable"), np.cumsum(counts[:-1, 0])):
        block = np.ones((len(rows), len(origin) + 1))
        block[:, 1:-1], block[:, -1] = part.X[rows], part.y[rows]
        values = block[:, 1:]
        digits.append(precision.read_digits(values, np.abs(values).max(axis=0, initial=0.0)))
        values -= origin
        factors.append(compress(block))
    return factors, counts, precision.merge_digits(*digits)


def _merge_packed(a: _Packed, b: _Packed) -> _Packed:
    factors = [compress(np.vstack(pair)) for pair in zip(a[0], b[0], strict=True)]
    return factors, a[1] + b[1], precision.merge_digits(a[2], b[2])
