"""Shallow boosted trees on GPX's local features, for effects with sharp thresholds.

Smooth weights cannot follow a step in two columns at once, but trees can, and the average of the
two models is often better than either. The trees are oblivious: every node of a level has the same
split. Each split asks whether a feature is further from the reference row than some threshold, so
a tree is a sum of products of splits that are all zero at the reference row. Such a product is
shared equally among its columns, which gives the exact Shapley values from that row.

The trees are grown on binned features. In predictions a split rises linearly between the medians
of its two bins, so that predictions and weights are continuous.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np
from scipy import sparse

from glassfit.core.folds import Folds
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.likelihoods import Expansion
from glassfit.numerics.progress import report_progress

DEPTH, _BINS, _MOST_ROUNDS, _PATIENCE = 4, 64, 250, 15
_LEARNING_RATE, _ROW_SHARE, _COLUMN_SHARE = 0.2, 0.7, 0.5
_FINAL_TREES, _MOST_REFINEMENT = 600, 6
# The ridge penalty on a leaf, in rows of average curvature, and the largest step in one leaf.
_PENALTY_ROWS, _LARGEST_STEP = 5.0, 4.0
# Row m marks the levels of a tree at which leaf m lies beyond the split.
_SUBSETS = np.array(list(product([False, True], repeat=DEPTH)))


@dataclass(frozen=True)
class Trees:
    """A sum of trees, as `intercept` + Σ coefficient × product of splits.

    Split s rises from 0 to 1 as `feature[s]` goes from `start[s]` to `end[s]`, and belongs to
    `column[s]`. Each row of `terms` lists the splits of one product, padded with −1.
    """

    saved_name = "BoostedTrees"

    feature: Ints
    column: Ints
    start: Floats
    end: Floats
    terms: Ints
    coefficients: Floats
    intercept: float

    def __post_init__(self) -> None:
        splits = {each.shape for each in (self.feature, self.column, self.start, self.end)}
        if len(splits) > 1 or self.terms.shape != (len(self.coefficients), DEPTH):
            raise ValueError("the trees do not match their splits")

    def scaled(self, factor: float) -> Self:
        """Return the trees multiplied by a factor."""
        return replace(
            self, coefficients=factor * self.coefficients, intercept=factor * self.intercept
        )

    def predict(self, features: Floats) -> Floats:
        """Return the sum of the trees for each row of local features."""
        return self.intercept + np.einsum("t,tr->r", self.coefficients, self._products(features))

    def contributions(self, features: Floats, columns: int) -> Floats:
        """Return each column's Shapley value, with shape (rows, columns)."""
        found = (self._shares @ self._products(features)).T
        return np.pad(found, ((0, 0), (0, columns - found.shape[1])))

    def _products(self, features: Floats) -> Floats:
        risen = np.clip((features[:, self.feature] - self.start) / (self.end - self.start), 0, 1)
        splits = np.vstack([risen.T, np.ones(len(features))])
        result = splits[self.terms[:, 0]]
        for level in self.terms.T[1:]:
            result *= splits[level]
        return result

    @cached_property
    def _shares(self) -> sparse.csr_array:
        """Each column's part of each coefficient, with shape (columns, terms)."""
        term, level = np.nonzero(self.terms >= 0)
        column, term = np.unique([self.column[self.terms[term, level]], term], axis=1)
        parts = self.coefficients[term] / np.bincount(term)[term]
        shape = (self.column.max(initial=0) + 1, len(self.terms))
        return sparse.csr_array((parts, (column, term)), shape)


class _Splits:
    """The candidate splits, and the bin of every cell that is not at the reference value.

    Each side of a feature's reference value has its own run of bins, the outermost first. So a
    cumulative sum along a run gives the totals beyond each split, and an indicator costs only the
    rows in which it is set.
    """

    def __init__(self, features: Floats, owner: Ints) -> None:
        self.rows, runs, cells = len(features), [], []
        first = 0
        for j, sign in product(range(features.shape[1]), (1, -1)):
            rows = np.flatnonzero(sign * features[:, j] > 0)
            if not len(rows):
                continue
            distance = sign * features[rows, j]
            edges = np.unique(distance)
            if len(edges) > (count := max(4, _BINS * len(rows) // self.rows)):
                edges = np.unique(np.quantile(distance, np.arange(count) / count, method="lower"))
            bins = len(edges) - np.searchsorted(edges, distance, side="right")
            sizes = np.bincount(bins)
            medians = sign * np.sort(distance)[::-1][sizes.cumsum() - (sizes + 1) // 2]
            ones = np.ones(len(edges))
            runs.append([j * ones, first * ones, np.append(medians[1:], 0), medians])
            cells.append([rows, first + bins])
            first += len(edges)
        feature, run_start, self.start, self.end = np.hstack(runs)
        self.feature, self.run_start = feature.astype(np.int64), run_start.astype(np.int64)
        self.column = owner[self.feature]
        row, slot = np.hstack(cells)
        by_slot = np.argsort(slot, kind="stable")
        self.cell_row, self.cell_slot = row[by_slot], slot[by_slot]
        self.first_cell = np.searchsorted(self.cell_slot, np.arange(first + 1))
        self.columns = np.unique(self.column)

    def grow(
        self,
        score: Floats,
        curvature: Floats,
        rows: Bools,
        penalty: float,
        rng: np.random.Generator,
    ) -> tuple[list[int], Ints]:
        """Choose a tree's splits on a sample of these rows. Return them and every row's leaf."""
        count = max(3, int(_COLUMN_SHARE * len(self.columns)))
        wanted = np.isin(self.column, rng.permutation(self.columns)[:count])
        rows = rows & (rng.random(self.rows) < _ROW_SHARE)
        cells = np.flatnonzero(wanted[self.cell_slot] & rows[self.cell_row])
        slots, renumbered = np.flatnonzero(wanted), wanted.cumsum() - 1
        row, slot, width = self.cell_row[cells], renumbered[self.cell_slot[cells]], len(slots)
        run_start, both = renumbered[self.run_start[slots]], np.array([score, curvature]) * rows
        chosen, leaf, weights = [], np.zeros(self.rows, dtype=np.int64), both[:, row]
        for level in range(DEPTH):
            place = slot + width * leaf[row]
            sums = np.array([np.bincount(place, w, width << level) for w in weights])
            sums = sums.reshape(2, -1, width)
            running = sums.cumsum(axis=2)
            beyond = running - (running - sums)[:, :, run_start]
            within = np.array([np.bincount(leaf, w, 1 << level) for w in both])[:, :, None] - beyond
            gains = np.sum([g**2 / (h + penalty) for g, h in (beyond, within)], axis=(0, 1))
            # Take the first of equally good splits, whatever the rounding error.
            best = int(slots[np.argmax(gains >= (1 - 1e-7) * gains.max())])
            chosen.append(best)
            leaf *= 2
            first, last = self.first_cell[[self.run_start[best], best + 1]]
            leaf[self.cell_row[first:last]] += 1
        return chosen, leaf

    def as_products(self, trees: list[tuple[list[int], Floats]]) -> Trees:
        """Rewrite trees as products of splits, by inclusion and exclusion over their leaves."""
        contains = (_SUBSETS[:, None] >= _SUBSETS).all(axis=2)
        signs = contains * (-1.0) ** (_SUBSETS[:, None] != _SUBSETS).sum(axis=2)
        totals: dict[frozenset[int], float] = defaultdict(float)
        for splits, leaves in trees:
            for subset, coefficient in zip(_SUBSETS, signs @ leaves, strict=True):
                totals[self._binding(np.array(splits)[subset])] += coefficient
        intercept = totals.pop(frozenset(), 0.0)
        used = np.array(sorted(set().union(*totals)), dtype=np.int64)
        terms = np.full((len(totals), DEPTH), -1)
        for term, splits_of_term in zip(terms, totals, strict=True):
            term[: len(splits_of_term)] = np.searchsorted(used, sorted(splits_of_term))
        parts = self.feature[used], self.column[used], self.start[used], self.end[used]
        return Trees(*parts, terms, np.array([*totals.values()]), float(intercept))

    def _binding(self, splits: Ints) -> frozenset[int]:
        """Keep only the outermost split of each run, which implies the others."""
        ordered = sorted(splits.tolist(), reverse=True)
        return frozenset({self.run_start[split]: split for split in ordered}.values())


def fit_trees(
    features: Floats,
    owner: Ints,
    expand: Callable[[Floats], Expansion],
    weights: Floats,
    functions: int,
    folds: Folds,
) -> tuple[Callable[[], list[Trees]], Floats]:
    """Boost by Newton steps until the cross-validated deviance stops falling.

    Return a function that grows each latent function's trees on all the rows, and the held-out
    values, with shape (functions, rows).
    """
    splits, rng, rows = _Splits(features, owner), np.random.default_rng(0), np.arange(len(weights))
    fold_of = np.empty(len(rows), dtype=np.int64)
    for fold, (_, test) in enumerate(folds):
        fold_of[test] = fold

    def add_trees(latent: Floats, training: Bools, rate: float) -> list[tuple[list[int], Floats]]:
        _, _, scores, curvatures = expand(latent)
        trees = []
        for values, score, curvature in zip(latent, scores, curvatures, strict=True):
            score, curvature = (weights * training * each for each in (score, curvature))
            penalty = _PENALTY_ROWS * start_curvature
            chosen, leaf = splits.grow(score, curvature, training, penalty, rng)
            total, information = (np.bincount(leaf, w, 1 << DEPTH) for w in (score, curvature))
            step = np.clip(total / (information + penalty), -_LARGEST_STEP, _LARGEST_STEP)
            values += rate * step[leaf]
            trees.append((chosen, rate * step))
        return trees

    latents = np.zeros((len(folds), functions, len(rows)))
    start_curvature = float(np.mean(weights * expand(latents[0]).curvature))
    least_loss, rounds, best = np.inf, 0, latents[0].copy()
    for done in range(_MOST_ROUNDS + 1):
        held_out = latents[fold_of, :, rows].T
        if (loss := np.sum(weights * expand(held_out).deviance)) < least_loss:
            least_loss, rounds, best = loss, done, held_out
        if done == min(rounds + _PATIENCE, _MOST_ROUNDS):
            break
        report_progress(f"boosting, round {done + 1}")
        for fold, latent in enumerate(latents):
            add_trees(latent, fold_of != fold, _LEARNING_RATE)

    def grow_on_all_rows() -> list[Trees]:
        latent, everything = np.zeros_like(best), np.ones(len(rows), dtype=bool)
        # More and smaller steps go as far, and average out the randomness of the samples.
        finer = int(np.clip(_FINAL_TREES // max(1, rounds * functions), 1, _MOST_REFINEMENT))
        rate = _LEARNING_RATE / finer
        grown = [add_trees(latent, everything, rate) for _ in range(finer * rounds)]
        return [splits.as_products([each[k] for each in grown]) for k in range(functions)]

    return grow_on_all_rows, best
