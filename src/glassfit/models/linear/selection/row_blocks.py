"""A table dealt into blocks, so that it can be refitted on parts of itself at little cost.

A linear fit sees its rows only through their cross-product, which the triangular factor of the
rows shares. Each tall block is therefore factored once, and a fold or a subsample is a stack of
those factors: at most 100 (p + 2) rows, however long the table is.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.least_squares.precision import (
    EPS,
    EPS32,
    Digits,
    merge_digits,
    read_digits,
    relative_rounding,
)
from glassfit.numerics.parts import Parts, Whole

BLOCKS = 100


class Dealt(NamedTuple):
    """One part of a table. The copies of a row are in the same part and block."""

    X: Floats  # (m, p)
    y: Floats  # (m,)
    copies: Ints  # (m,) equal for exact repeats of a row
    block: Ints  # (m,) the block of each row
    watched: Bools  # (m,) the rows whose single errors are kept, for their quantiles


@dataclass(frozen=True)
class Sample:
    """Some of a table's blocks. This is working data, not a result to be saved."""

    parts: Parts[Dealt]  # the whole table
    origin: Floats  # (p + 1,) close to the whole table's means of [X, y]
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
    def share(self) -> float:
        """This sample's part of the table's rows."""
        return self.n / int(self.counts[:, 0].sum())

    def stack(self) -> Floats:
        """The packed rows of this sample, in a new array."""
        return self.packed[self.chosen[self.packed_block]]

    def only(self, blocks: Ints) -> "Sample":
        chosen = np.zeros_like(self.chosen)
        chosen[blocks] = True
        return replace(self, chosen=chosen)

    def blanking(self, columns: Bools) -> "Sample":
        """Return the sample with some columns (p,) set to zero."""
        keep = np.append(~columns, True)
        return replace(
            self,
            parts=self.parts.map(lambda part: part._replace(X=part.X * keep[:-1])),
            origin=self.origin * keep,
            packed=self.packed * np.append(True, keep),
        )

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
    copies = np.arange(len(y)) if copies is None else np.unique(copies, return_inverse=True)[1]
    dealt = np.random.default_rng(0).permutation(int(copies.max()) + 1) % BLOCKS
    whole = Dealt(X, y, copies, dealt[copies], np.ones(len(y), dtype=bool))
    return pack_sample(Whole(whole), np.append(X.mean(axis=0), y.mean()))


_Packed: TypeAlias = tuple[list[Floats], Ints, Digits]


def pack_sample(parts: Parts[Dealt], origin: Floats) -> Sample:
    """Factor each block, in one pass. The blocks that have rows must be the first ones."""
    pieces, counts, digits = parts.fold(partial(_pack, origin), _merge_packed)
    blocks = np.count_nonzero(counts[:, 0])
    return Sample(
        parts=parts,
        origin=origin,
        single=relative_rounding(digits, np.full(len(origin), EPS)) >= EPS32,
        packed=np.vstack(pieces),
        packed_block=np.repeat(np.arange(BLOCKS), [len(piece) for piece in pieces]),
        counts=counts[:blocks],
        chosen=np.ones(blocks, dtype=bool),
    )


def _pack(origin: Floats, part: Dealt) -> _Packed:
    distinct = part.block[np.unique(part.copies, return_index=True)[1]]
    counts = np.column_stack([np.bincount(b, minlength=BLOCKS) for b in (part.block, distinct)])
    pieces, digits = [], []
    for rows in np.split(np.argsort(part.block, kind="stable"), np.cumsum(counts[:-1, 0])):
        piece = np.ones((len(rows), len(origin) + 1))
        piece[:, 1:-1], piece[:, -1] = part.X[rows], part.y[rows]
        digits.append(read_digits(piece[:, 1:], np.abs(piece[:, 1:]).max(axis=0, initial=0.0)))
        piece[:, 1:] -= origin
        pieces.append(_shortened(piece))
    return pieces, counts, merge_digits(*digits)


def _merge_packed(a: _Packed, b: _Packed) -> _Packed:
    pieces = [_shortened(np.vstack(pair)) for pair in zip(a[0], b[0], strict=True)]
    return pieces, a[1] + b[1], merge_digits(a[2], b[2])


def _shortened(piece: Floats) -> Floats:
    return np.asarray(np.linalg.qr(piece, mode="r")) if len(piece) > piece.shape[1] else piece
