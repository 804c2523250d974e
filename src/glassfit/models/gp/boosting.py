"""Grow boosted trees on GPX's local features, for effects with sharp thresholds.

Smooth weights cannot follow a step in two columns at once, but trees can, and the average of the
two models is often better than either. One sequence of trees is grown for each fold, on binned
features, and the result is the average of those sequences. A split's ramp lies between the medians
of its two bins.

Under monotone constraints every tree obeys the signs, and so does any interpolation of its leaves.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from glassfit.core.folds import Folds
from glassfit.models.gp.many_classes import FEWEST_CLASSES
from glassfit.models.gp.oblivious_trees import DEPTH, Trees
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.likelihoods import Expansion
from glassfit.numerics.order_constraints import isotonic
from glassfit.numerics.progress import report_progress

# Beyond this many rows, the bins and the most rounds grow in proportion, up to these factors.
_SMALL_TABLE, _MORE_BINS, _MORE_ROUNDS = 4_000, 4, 2
_BINS, _FEWEST_BINS = 64, 24
# A tree's splits are chosen on this share of the rows, but its leaves come from all of them.
_ROW_SHARE, _MOST_ROWS_TO_SPLIT = 0.7, 12_000
# To save time, a tree chooses among this many random columns, or among this share if that is more.
_COLUMNS, _COLUMN_SHARE = 24, 0.35
# The first trees are shallow. Only a strong signal outlasts them, and that can afford deep trees
# and longer steps.
_SHALLOW_DEPTH, _SHALLOW_RATE, _DEEP_RATE = 4, 0.1, 0.15
_SHALLOW_ROUNDS, _ROUNDS_TO_JUDGE, _MOST_ROUNDS, _PATIENCE = 80, 105, 300, 25
# The ridge penalty on a leaf, in rows of average curvature, and the largest step in one leaf.
_PENALTY_ROWS, _LARGEST_STEP = 1.0, 4.0


class Boosted(NamedTuple):
    """The trees of each latent function, and their held-out values of shape (functions, rows)."""

    trees: list[Trees]
    held_out: Floats


class _Splits:
    """The candidate splits, and the bins (slots) of each row's cells.

    Each side of a feature's reference value has its own run of slots, the outermost first. So a
    cumulative sum along a run gives the totals beyond each split. A cell at the reference value is
    in no slot, so a category needs only two entries in each row of `slots`, whatever its levels.
    """

    def __init__(self, features: Floats, owner: Ints, signs: Ints | None = None) -> None:
        self.rows, runs, cells = len(features), [], []
        first, most_bins = 0, _grown(_BINS, self.rows, _MORE_BINS)
        for j, sign in product(range(features.shape[1]), (1, -1)):
            rows = np.flatnonzero(sign * features[:, j] > 0)
            if not len(rows):
                continue
            distance = sign * features[rows, j]
            edges = np.unique(distance)
            if len(edges) > (count := max(_FEWEST_BINS, most_bins * len(rows) // self.rows)):
                edges = np.unique(np.quantile(distance, np.arange(count) / count, method="lower"))
            bins = len(edges) - np.searchsorted(edges, distance, side="right")
            sizes = np.bincount(bins)
            medians = sign * np.sort(distance)[::-1][sizes.cumsum() - (sizes + 1) // 2]
            ones = np.ones(len(edges))
            runs.append([j * ones, first * ones, np.append(medians[1:], 0), medians])
            by_bin = np.argsort(bins, kind="stable")
            cells.append((rows[by_bin], first + bins[by_bin]))
            first += len(edges)
        feature, run_start, self.start, self.end = np.hstack(runs)
        self.feature, self.run_start = feature.astype(np.int64), run_start.astype(np.int64)
        self.column = owner[self.feature]
        # 1 if the output must not fall beyond a split, and −1 if it must not rise.
        self.direction = np.sign(self.end) * (0 if signs is None else signs[self.feature])
        self._cell_row, cell_slot = np.hstack(cells)
        self._first_cell = np.searchsorted(cell_slot, np.arange(first + 1))
        self.columns = np.unique(self.column)
        self._slots, self._slot_column = self._slot_table(cell_slot)

    def _slot_table(self, cell_slot: Ints) -> tuple[Ints, Ints]:
        """Return each row's slots, with −1 as padding, and the column of each entry."""
        tables = []
        for column in self.columns:
            cells = np.flatnonzero(self.column[cell_slot] == column)
            cells = cells[np.argsort(self._cell_row[cells], kind="stable")]
            rows = self._cell_row[cells]
            place = np.arange(len(rows)) - np.searchsorted(rows, rows)
            tables.append(np.full((self.rows, place.max() + 1), -1))
            tables[-1][rows, place] = cell_slot[cells]
        return np.hstack(tables), np.repeat(self.columns, [each.shape[1] for each in tables])

    def _draw_columns(self, rng: np.random.Generator) -> tuple[Ints, Callable[[Ints], Ints]]:
        """Return the slots of some columns, and a function for rows' positions among those."""
        count = max(_COLUMNS, int(_COLUMN_SHARE * len(self.columns)))
        drawn = np.zeros(self.columns[-1] + 1, dtype=bool)
        drawn[rng.permutation(self.columns)[:count]] = True
        wanted, entries = drawn[self.column], np.flatnonzero(drawn[self._slot_column])
        renumbered = np.append(wanted.cumsum() - 1, wanted.sum())

        def positions(rows: Ints) -> Ints:
            table = self._slots.take(rows, axis=0)
            return renumbered.take(table if wanted.all() else table.take(entries, axis=1))

        return np.flatnonzero(wanted), positions

    def grow(
        self,
        score: Floats,
        curvature: Floats,
        rows: Bools,
        penalty: float,
        depth: int,
        rng: np.random.Generator,
    ) -> tuple[list[int], Ints]:
        """Choose a tree's splits on a sample of these rows. Return them and every row's leaf."""
        slots, positions = self._draw_columns(rng)
        share = min(_ROW_SHARE, _MOST_ROWS_TO_SPLIT / self.rows)
        sample = np.flatnonzero(rows & (rng.random(self.rows) < share))
        table, width = positions(sample), len(slots)
        starts, signed = np.flatnonzero(self.run_start[slots] == slots), self.direction[slots]
        # As the two parts of one number, scores and curvatures are added up in the same pass.
        both = score[sample] + 1j * curvature[sample]

        def totals(some: Ints | slice, leaves: Ints, count: int) -> Floats:
            """Return the totals beyond each split, and last of all, as (2, leaves, splits + 1)."""
            sums = np.zeros((count, width + 1), complex)
            place = table[some] + (width + 1) * leaves[:, None]
            np.add.at(sums.ravel(), place.ravel(), both[some].repeat(table.shape[1]))
            # Each run starts by cancelling the one before it, so one cumulative sum serves for all.
            sums[:, starts[1:]] -= np.add.reduceat(sums, starts, axis=1)[:, :-1]
            sums.cumsum(axis=1, out=sums)
            sums[:, -1] = 0
            np.add.at(sums[:, -1], leaves, both[some])
            return np.array([sums.real, sums.imag])

        chosen, leaf = [], np.zeros(self.rows, dtype=np.int64)
        found = np.empty((2, 1 << depth - 1, width + 1))
        found[:, :1] = totals(slice(None), leaf[sample], 1)
        for level in range(depth):
            count = 1 << level
            sides = found[:, :count], found[:, :count, -1:] - found[:, :count]
            gains = _gains(*sides, penalty, signed)
            # Take the first of equally good splits, whatever the rounding error.
            best = int(slots[np.argmax(gains >= (1 - 1e-7) * gains.max())])
            chosen.append(best)
            first, last = self._first_cell[[self.run_start[best], best + 1]]
            leaf[self._cell_row[first:last]] += count
            if level < depth - 1:
                # Only the rows beyond the split are added up. The others get what remains.
                leaves = leaf[sample]
                some = np.flatnonzero(leaves >= count)
                found[:, count : 2 * count] = totals(some, leaves[some] - count, count)
                found[:, :count] -= found[:, count : 2 * count]
        return chosen[::-1], leaf

    def ordered(self, chosen: list[int], leaves: Floats, information: Floats) -> Floats:
        """Return a tree's leaves, pooled where they go against the signs."""
        pairs = [
            (leaf, leaf | 1 << bit) if direction > 0 else (leaf | 1 << bit, leaf)
            for bit, direction in enumerate(self.direction[chosen[::-1]].tolist())
            for leaf in range(len(leaves) if direction else 0)
            if not leaf >> bit & 1
        ]
        return isotonic(leaves, information, pairs) if pairs else leaves

    def collect(self, grown: list[tuple[list[int], Floats]]) -> Trees:
        """Return these trees, each given by its splits and its leaves, with the splits in use."""
        used = np.unique(np.array([s for chosen, _ in grown for s in chosen], dtype=np.int64))
        splits, leaves = np.full((len(grown), DEPTH), -1), np.zeros((len(grown), 1 << DEPTH))
        for t, (chosen, values) in enumerate(grown):
            splits[t, -len(chosen) :], leaves[t, : len(values)] = (
                np.searchsorted(used, chosen),
                values,
            )
        parts = self.feature[used], self.column[used], self.start[used], self.end[used]
        return Trees(*parts, splits, leaves)


def _grown(count: int, rows: int, most: int) -> int:
    return int(count * np.clip(rows / _SMALL_TABLE, 1, most))


def _gains(beyond: Floats, within: Floats, penalty: float, direction: Floats) -> Floats:
    """Return each split's gain, after pooling the leaves that go against its direction."""
    first, second = beyond[1] + penalty, within[1] + penalty
    steps = beyond[0] / first, within[0] / second
    gains = np.einsum("ls,ls->s", steps[0], beyond[0]) + np.einsum("ls,ls->s", steps[1], within[0])
    if len(signed := np.flatnonzero(direction)):
        wrong = np.minimum(direction[signed] * (steps[0][:, signed] - steps[1][:, signed]), 0)
        gains[signed] -= np.sum(wrong**2 / (1 / first[:, signed] + 1 / second[:, signed]), axis=0)
    return gains[:-1]


def fit_trees(
    features: Floats,
    owner: Ints,
    expand: Callable[[Floats], Expansion],
    weights: Floats,
    functions: int,
    folds: Folds,
    is_hopeless: Callable[[Floats], bool],
    signs: Ints | None = None,
) -> Boosted | None:
    """Boost by Newton steps until the cross-validated deviance stops falling.

    Return None if the held-out values are still hopeless after some deep trees.
    """
    splits = _Splits(features, owner, signs)
    rng, rows = np.random.default_rng(0), np.arange(len(weights))
    fold_of = np.empty(len(rows), dtype=np.int64)
    for fold, (_, test) in enumerate(folds):
        fold_of[test] = fold
    latents = np.zeros((len(folds), functions, len(rows)))
    penalty = _PENALTY_ROWS * float(np.mean(weights * expand(latents[0]).curvature))
    grown: list[list[tuple[list[int], Floats]]] = [[] for _ in range(functions)]

    def add_trees(latent: Floats, training: Bools, depth: int, rate: float) -> None:
        scores, curvatures = (weights * training * each for each in expand(latent)[2:])
        shared = None
        if functions >= FEWEST_CLASSES:
            # The classes share the splits that best suit a random contrast among them.
            contrast = rng.choice([-1.0, 1.0], functions)
            sketch = np.einsum("k,ki->i", contrast, scores), curvatures.sum(axis=0)
            shared = splits.grow(*sketch, training, functions * penalty, depth, rng)
        for k, (score, curvature) in enumerate(zip(scores, curvatures, strict=True)):
            chosen, leaf = shared or splits.grow(score, curvature, training, penalty, depth, rng)
            total, information = (np.bincount(leaf, w, 1 << depth) for w in (score, curvature))
            step = np.clip(total / (information + penalty), -_LARGEST_STEP, _LARGEST_STEP)
            step = splits.ordered(chosen, step, np.add(information, 1e-6 * penalty, dtype=float))
            latent[k] += rate * step[leaf]
            grown[k].append((chosen, rate * step / len(folds)))

    least_loss, rounds, best = np.inf, 0, latents[0].copy()
    most_rounds = _grown(_MOST_ROUNDS, len(rows), _MORE_ROUNDS)
    for done in range(most_rounds + 1):
        held_out = latents[fold_of, :, rows].T
        if (loss := np.sum(weights * expand(held_out).deviance)) < least_loss:
            least_loss, rounds, best = loss, done, held_out
        if done == _ROUNDS_TO_JUDGE and is_hopeless(best):
            return None
        if done == min(rounds + _PATIENCE, most_rounds):
            break
        report_progress(f"boosting, round {done + 1}")
        shape = (_SHALLOW_DEPTH, _SHALLOW_RATE) if done < _SHALLOW_ROUNDS else (DEPTH, _DEEP_RATE)
        for fold, latent in enumerate(latents):
            add_trees(latent, fold_of != fold, *shape)
    return Boosted([splits.collect(each[: rounds * len(folds)]) for each in grown], best)
