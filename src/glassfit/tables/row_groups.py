"""Finding groups of rows that share most of their values, as rows do after a join.

Such rows are not independent. If some are held out while the others are fitted, a flexible model
recognises the group, and its accuracy looks far better than it will be for a new group.

Equal values alone prove nothing, because discrete columns agree by chance. Rows are in groups if:

1. they agree in more than half of the columns, the *shared* columns;
2. they do so far more often than the frequencies of the values would explain;
3. near misses are rare: rows that agree in all shared columns but one agree in that one too, which
   is not so in a factorial design or among correlated discrete columns;
4. their targets are more alike than a linear fit and the nearest rows of other groups explain.

Only the ranks of the values are compared, so the order of the rows and the units do not matter.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import isqrt

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from glassfit.errors import listing
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.column_ranks import Hashes, RankedColumn, rank_columns
from glassfit.tables.conversion import Name
from glassfit.tables.group_likeness import targets_alike
from glassfit.tables.schema import Table
from glassfit.tables.target import Classes
from glassfit.tables.training import Training

# How every warning of such groups begins.
NOT_INDEPENDENT = "The rows are not independent"
_MIN_ROWS, _MIN_SHARE_IN_GROUPS = 24, 0.1
# There must be many groups, or else a few that are small. A few large ones are merely levels.
_MANY_GROUPS, _FEW_GROUPS = 20, 10
# The largest share of the matches between rows that chance may explain, and of those that are used
# to join two groups that differ in one cell.
_CHANCE, _CHANCE_TO_JOIN = 0.05, 1e-4
# Of the rows that agree in all other shared columns, the share that must agree in the last.
_MIN_AGREEMENT, _FULL_AGREEMENT = 0.75, 0.97
_SEARCHES, _PAIRS_PER_SEARCH, _MAX_DROPS = 40, 500, 3


@dataclass(frozen=True)
class RowGroups:
    """Each row's group, numbered from 0, and the `columns` whose values a group's rows share.

    A row that resembles no other is a group of its own.
    """

    numbers: Ints
    columns: tuple[Name, ...]

    @property
    def description(self) -> str:
        """A sentence that says what was found."""
        sizes = np.bincount(self.numbers)
        return (
            f"{NOT_INDEPENDENT}: {sizes[sizes > 1].sum():,} of the {sizes.sum():,} rows "
            f"fall into {np.sum(sizes > 1):,} groups that share the values of "
            f"{listing(self.columns, 6)} and have similar targets, as happens after a join."
        )


def with_row_groups(training: Training) -> Training:
    """Return the training rows with any groups that they fall into, and warn of those."""
    found = find_row_groups(training.table, training.y, isinstance(training.target, Classes))
    if found is None:
        return training
    training.caution(
        f"{found.description} Any cross-validation in the fit keeps each group together, but "
        "standard errors that count every row separately are too small, and the model may learn "
        "the groups instead of the effects. Test it on rows of other groups. If a column "
        "identifies the groups, give it to a model that takes cluster."
    )
    return replace(training, groups=found.numbers)


def find_row_groups(table: Table, y: Floats, classes: bool) -> RowGroups | None:
    """Return the groups of rows that share most of their values, or None if there are none."""
    count = len(table)
    if count < _MIN_ROWS:
        return None
    # A sample of this size holds about 800 pairs, even if the groups have only two rows each.
    size = max(5_000, 40 * isqrt(count))
    picked = slice(None) if count <= size else np.random.default_rng(0).choice(count, size, False)
    if _mostly_distinct(table, picked):
        return None
    rows = _Rows(rank_columns(table, picked), y[picked])
    match = rows.best_match(rows.likely_shared())
    if match is not None and count > size:
        firsts = {rows.columns[j].names[0] for j in match.shared}
        rows = _Rows(rank_columns(table, slice(None)), y)
        match = rows.best_match([j for j, c in enumerate(rows.columns) if c.names[0] in firsts])
    if match is None or not match.is_common():
        return None
    shared = {name for j in match.shared for name in rows.columns[j].names}
    names, kept = tuple(name for name in table.schema.used if name in shared), rows.kept
    kept = kept[np.argsort(rows.whole[kept])]  # an order that does not depend on the table's
    alike = targets_alike(table, y, classes, kept, match.numbers[kept], names)
    return RowGroups(match.numbers, names) if alike else None


def _mostly_distinct(table: Table, rows: slice | Ints) -> bool:
    """Return whether half of the columns repeat almost no value, which rules out groups quickly."""
    distinct = varying = 0
    for cells in table.cells:
        ordered = np.sort(cells[rows])
        ties = int(np.count_nonzero(ordered[1:] == ordered[:-1]))
        distinct, varying = distinct + (ties < _FEW_GROUPS), varying + (ties < len(ordered) - 1)
        if 2 * distinct >= len(table.cells):
            break
    return 2 * distinct >= varying


def _others_alike(hashes: Hashes) -> Ints:
    """Return for each row the number of other rows with the same hash."""
    numbers = pd.factorize(hashes)[0]
    return np.bincount(numbers)[numbers] - 1


class _Rows:
    """A table's ranked columns. The rows at `kept` are those that remain without duplicates."""

    def __init__(self, columns: list[RankedColumn], y: Floats) -> None:
        self.columns, self.needed = columns, max(2, len(columns) // 2 + 1)
        self.whole = sum((column.hashes() for column in columns), np.zeros(len(y), np.uint64))
        with_target = self.whole + pd.util.hash_array(y + 0.0)
        self.kept = np.flatnonzero(~pd.Series(with_target).duplicated().to_numpy())
        self.counts = [np.bincount(column.ranks[self.kept]) for column in columns]

    def hashes(self, columns: list[int]) -> Hashes:
        """Return a number for each row that is equal where the rows agree in these columns."""
        return sum((self.columns[j].hashes() for j in columns), np.zeros_like(self.whole))

    def chance(self, j: int) -> Floats:
        """Return each row's probability of sharing its value in column j with another row.

        It is 1 for a missing value and for a majority's value, which are no evidence of a group.
        """
        shares = (self.counts[j] - 1) / max(1, len(self.kept) - 1)
        shares[shares > 0.6] = 1
        shares[self.columns[j].missing :] = 1
        return shares.clip(1e-12)[self.columns[j].ranks]

    def likely_shared(self) -> list[int]:
        """Return the commonest set of columns in which two rows agree against the odds."""
        count, rng = len(self.kept), np.random.default_rng(0)
        match_rates = np.array([n @ (n - 1.0) / count**2 for n in self.counts])
        tied = [j for j in np.argsort(match_rates, kind="stable").tolist() if match_rates[j]]
        if len(tied) < self.needed:
            return []
        # Sort the rows by a few columns at a time, enough to tell rows apart, and pair neighbours.
        hashes, found = {j: self.columns[j].hashes()[self.kept] for j in tied}, set[int]()
        tie_break, tried = self.whole[self.kept] >> 40, set[frozenset[int]]()
        for search in range(_SEARCHES):
            order = tied[search:] if search < min(8, len(tied)) else rng.permutation(tied).tolist()
            enough = np.sum(np.cumsum(np.log(match_rates[order])) > -np.log(count)) + 1
            if (chosen := frozenset(order[: min(enough, self.needed)])) in tried:
                continue
            tried.add(chosen)
            keys = sum((hashes[j] for j in chosen), np.zeros(count, np.uint64)) >> 24
            rows = np.argsort(keys << 24 | tie_break)
            at = np.flatnonzero(keys[rows[1:]] == keys[rows[:-1]])[:_PAIRS_PER_SEARCH]
            found.update((rows[at] * count + rows[at + 1]).tolist())
        first, second = (self.kept[each] for each in np.divmod(np.fromiter(found, int), count))
        agree = np.column_stack([c.ranks[first] == c.ranks[second] for c in self.columns])
        chance = np.ones(len(first))
        for j in tied:
            chance *= np.where(agree[:, j], self.chance(j)[first], 1)
        patterns = agree[(agree.sum(axis=1) >= self.needed) & (count * chance < 1)]
        if len(patterns) < _FEW_GROUPS:
            return []
        packed = np.packbits(patterns, axis=1)
        _, example, counts = np.unique(
            packed.view(f"V{packed.shape[1]}"), return_index=True, return_counts=True
        )
        return np.flatnonzero(patterns[example[counts.argmax()]]).tolist()

    def best_match(self, shared: list[int]) -> "_Match | None":
        """Test these shared columns, and try without any that only often agree within a group."""
        best = None
        for _ in range(_MAX_DROPS + 1):
            if len(shared) < self.needed:
                break
            match = _Match(self, shared)
            weakest, agreement = match.weakest
            if match.is_sound() and (best is None or agreement > best.weakest[1]):
                best = match
            if agreement >= _FULL_AGREEMENT:
                break
            shared = [j for j in shared if j != weakest]
        return best


class _Match:
    """The rows that agree in all the `shared` columns.

    `chance` is each row's probability of agreeing with a given other row, if the columns were
    independent. A row is `telling` if that is small even once its rarest value is known.
    """

    def __init__(self, rows: _Rows, shared: list[int]) -> None:
        self.rows, self.shared, self.hashes = rows, shared, rows.hashes(shared)
        self.chance, rarest = np.ones((2, len(self.hashes)))
        for each in map(rows.chance, shared):
            self.chance, rarest = self.chance * each, np.minimum(rarest, each)
        self.telling = self.chance <= _CHANCE * rarest
        self.tested = rows.kept[self.telling[rows.kept]]
        self.others = _others_alike(self.hashes[self.tested])

    def _without(self, j: int) -> Hashes:
        return self.hashes - self.rows.columns[j].hashes()

    @cached_property
    def agreements(self) -> Floats:
        """For each shared column, how often rows agree in it if they agree in all the others."""
        shares = []
        for j in self.shared:
            near = _others_alike(self._without(j)[self.tested])
            shares.append(np.sum(self.others / near.clip(1)) / max(1, np.count_nonzero(near)))
        return np.array(shares)

    @cached_property
    def weakest(self) -> tuple[int, float]:
        """The column that agrees least, and its agreement.

        One continuous column is excused, since it may be all that tells the groups apart.
        """
        first, second = np.argsort(self.agreements, kind="stable")[:2]
        at = second if self.rows.columns[self.shared[first]].continuous else first
        return self.shared[at], float(self.agreements[at])

    def is_sound(self) -> bool:
        """Return whether neither chance nor the design of an experiment explains the matches."""
        columns = [self.rows.columns[j] for j in self.shared]
        expected = len(self.rows.kept) * np.sum(self.chance[self.tested] / self.others.clip(1))
        counts = [self.rows.counts[j] for j in self.shared]
        return bool(
            self.weakest[1] >= _MIN_AGREEMENT
            and expected <= _CHANCE * np.count_nonzero(self.others)
            # Two columns on a grid are more likely one measure and a function of it.
            and (len(columns) > 2 or all(column.continuous for column in columns))
            and not all(len(n) <= _FEW_GROUPS and not np.ptp(n) for n in counts)
        )

    def is_common(self) -> bool:
        """Return whether there are enough groups, with enough of the rows, to matter."""
        others = self.others[self.others > 0]
        groups = round(np.sum(1 / (others + 1)))
        many = groups >= _MANY_GROUPS or groups >= max(_FEW_GROUPS, len(others) / max(1, groups))
        return many and len(others) >= _MIN_SHARE_IN_GROUPS * len(self.rows.kept)

    @cached_property
    def numbers(self) -> Ints:
        """Each row's group. A row that differs from a group in one shared cell joins it."""
        keys = np.where(self.telling, self.hashes, self.rows.whole)
        _, first, numbers = np.unique(keys, return_index=True, return_inverse=True)
        links: list[NDArray[np.int64]] = [np.empty((2, 0), dtype=np.int64)]
        for j, agreement in zip(self.shared, self.agreements, strict=True):
            if agreement < 1:
                chance = len(self.rows.kept) * (self.chance / self.rows.chance(j))[first]
                near = np.flatnonzero(chance < _CHANCE_TO_JOIN)
                _, lead, own = np.unique(
                    self._without(j)[first[near]], return_index=True, return_inverse=True
                )
                links.append(np.array([near, near[lead[own]]]))
        ends = np.hstack(links)
        graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(first),) * 2)
        return connected_components(graph, directed=False)[1].astype(np.int64)[numbers]
