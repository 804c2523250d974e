"""Cross-validation folds. Every model and every evaluation makes its folds here."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.row_order import observation_ids

Split: TypeAlias = tuple[Ints, Ints]


@dataclass(frozen=True)
class Folds:
    """The positions of the training rows and of the test rows in each fold.

    Iterating yields `(train, test)` pairs. `random` and `round_robin` never make a fold with an
    empty side, so a very small table gets fewer folds than were asked for, and a table with only
    one distinct row gets none. Check `len(folds)` where that matters.

    Examples
    --------
    >>> for train, test in Folds.round_robin(np.arange(5), 2):
    ...     print(train, test)
    [1 3] [0 2 4]
    [0 2 4] [1 3]
    """

    splits: tuple[Split, ...]

    @classmethod
    def random(cls, values: Floats, y: Floats, count: int, *, stratify: bool = False) -> Self:
        """Assign rows to `count` folds at random, keeping duplicate rows in the same fold.

        A row gets the same fold whatever the order of the rows and the units of the columns. With
        `stratify`, each class in `y` is divided evenly among the folds, whatever its label.
        """
        ids = observation_ids(values, y)
        rank = np.random.default_rng(0).permutation(ids.max() + 1)
        if stratify:
            _, first, classes = np.unique(
                y[np.unique(ids, return_index=True)[1]], return_index=True, return_inverse=True
            )
            rank = np.lexsort((rank, first[classes])).argsort()
        return cls.round_robin(rank[ids], count)

    @classmethod
    def round_robin(cls, numbers: Ints, count: int) -> Self:
        """Put row (or block) `i` in fold `numbers[i] % count`. The splits index `numbers`."""
        fold = numbers % count
        tests = [fold == k for k in np.flatnonzero(np.bincount(fold))]
        splits = tuple((np.flatnonzero(~test), np.flatnonzero(test)) for test in tests)
        return cls(splits if len(splits) > 1 else ())

    @classmethod
    def by_group(cls, groups: Ints, count: int) -> Self:
        """Keep each group in one fold, with at most `count` folds. Groups are numbered from 0."""
        splitter = GroupKFold(min(count, groups.max() + 1))
        return cls(tuple(splitter.split(groups, groups=groups)))

    @classmethod
    def by_time(cls, times: Ints, count: int) -> Self:
        """Cut the rows into `count + 1` periods, and test each on what was learned before it.

        `times` numbers the distinct times in order, from 0. Rows of one time are never divided, so
        there are fewer folds if there are few distinct times.
        """
        sizes = np.bincount(times)
        if len(sizes) > count + 1:
            middles = np.cumsum(sizes) - sizes / 2
            times = (middles * (count + 1) // len(times)).astype(np.int64)[times]
        periods = np.unique(times)[1:]
        return cls(tuple((np.flatnonzero(times < k), np.flatnonzero(times == k)) for k in periods))

    @classmethod
    def from_splitter(cls, cv: Any, X: Any, y: Floats, groups: Ints | None = None) -> Self:
        """Take the folds from a scikit-learn splitter or from `(train, test)` pairs."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")
            pairs = list(check_cv(cv).split(X, y, groups))
        return cls(tuple((np.asarray(train), np.asarray(test)) for train, test in pairs))

    def __iter__(self) -> Iterator[Split]:
        return iter(self.splits)

    def __len__(self) -> int:
        return len(self.splits)

    def first(self) -> Self:
        """Return the first fold alone: a single split into training rows and test rows."""
        return type(self)(self.splits[:1])

    @property
    def test_rows(self) -> Ints:
        """The positions of the test rows, fold after fold."""
        return np.concatenate([np.empty(0, dtype=np.int64), *(test for _, test in self.splits)])
