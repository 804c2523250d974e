"""Exhaustive best-subset search by branch and bound, vectorised over batches of nodes.

Each level of the tree includes or excludes one group of terms, the strongest group first. A node
holds the vectors of the undecided groups and the target, with its included groups projected out.
So all the nodes at one depth have the same shape.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.models.linear.selection.rss_bounds import rss_ratio_bound, triangularise
from glassfit.models.linear.selection.standardise import gram_schmidt_step
from glassfit.models.linear.selection.stepwise import TIE, Candidates, Subset, backward, forward
from glassfit.numerics.arrays import Bools, Floats, Ints

# Work is the total size of the arrays in the visited nodes, so it is the same on every machine.
BUDGET = 50_000_000
_BATCH = 400_000  # the total size of the arrays in one batch of nodes
_ENUMERATE = 2**16  # up to this much work, every subset is visited


class SearchTooLargeError(GlassfitError):
    """An exhaustive search would exceed its work budget."""


def check_feasible(pool: Candidates, budget: float) -> None:
    """Refuse a search before it starts, if the budget would not cover 25 descents of the tree."""
    _check_budget(pool, 25 * _descent_work(pool), budget)


def _check_budget(pool: Candidates, work: float, budget: float) -> None:
    if work > budget:
        raise SearchTooLargeError(
            f"An exhaustive search over {len(pool.bases):,} columns would take too long. Set "
            "method='forward' or method='backward' for a stepwise search, or use the lasso.",
            "method",
        )


def _descent_work(pool: Candidates) -> int:
    """Return the work needed to go once from the root of the tree to a leaf."""
    return len(pool.bases) * int(pool.widths.sum()) ** 2 // 3 + 1


@dataclass(frozen=True)
class _Nodes:
    """N nodes at the same depth of the tree."""

    vectors: Floats  # (N, undecided + 1, m)
    rounding: Floats  # (N, undecided + 1)
    chosen: Bools  # (N, G) the included groups, in the order of the search
    terms: Ints  # (N,)

    @property
    def rss(self) -> Floats:
        return (self.vectors[:, -1] ** 2).sum(axis=1)

    def __len__(self) -> int:
        return len(self.terms)

    def __getitem__(self, rows: Bools | Ints | slice) -> "_Nodes":
        return _Nodes(self.vectors[rows], self.rounding[rows], self.chosen[rows], self.terms[rows])


class BranchAndBound:
    """A search for the subsets with the least log RSS + cost[terms].

    The stepwise paths supply the first subsets to beat (`seeds`) and the order of the groups.
    `floor` is the RSS below which a fit is exact. `budget` limits the work in each call of `best`.
    `proven` becomes false once a call has stopped early.
    """

    def __init__(self, pool: Candidates, floor: float, budget: float) -> None:
        self.pool, self.floor, self.budget, self.proven = pool, floor, budget, True
        count, total = len(pool.bases), int(pool.widths.sum())
        # For a small problem, visiting every subset is faster than computing bounds.
        self.small = 2**count * int(pool.widths.max(initial=0)) * len(pool.target) <= _ENUMERATE
        self.probe_nodes = int(np.clip(budget / (80 * _descent_work(pool)), 4, 64))
        self.seeds = [] if self.small else list(forward(pool, pool.limit_cost))
        order = list(
            dict.fromkeys([*(self.seeds[-1].members if self.seeds else ()), *range(count)])
        )
        rank_deficiency = total
        if not self.small and not pool.saturated:
            path = list(backward(pool, pool.limit_cost, order, floor))
            ranked = [g for subset in reversed(path) for g in subset.members]
            order, rank_deficiency = list(dict.fromkeys(ranked + order)), total - path[0].terms
            self.seeds += path
        self.order = np.array(order, dtype=np.int64)
        self.widths = pool.widths[self.order]
        self.min_terms = np.maximum(self.widths - rank_deficiency, 1)
        # A tiny cost for each group, which grows with its position, breaks ties.
        self.tie_break = TIE * (1 + self.order / max(count, 1))
        vectors, rounding = pool.stack(order)
        nothing = np.zeros((1, count), bool)
        self.root = _Nodes(vectors[None], rounding[None], nothing, np.zeros(1, int))

    def best(
        self, cost: Floats, goal: int | Literal["each", "overall"], may_stop_early: bool
    ) -> list[Subset]:
        """Return the best subset found of each size, in ascending order, up to an exact fit.

        `goal` says which of them must be optimal: that of one size, that of each size, or only the
        best overall. With `may_stop_early`, a search that exceeds its budget returns what it has
        found instead of raising an error.
        """
        count = len(self.order)
        self.cost, self.goal, self.work = cost, goal, 0.0
        self.scores = np.full(count + 1, np.inf)
        self.found: dict[int, Subset] = {}
        for seed in self.seeds:
            chosen = np.isin(self.order, seed.members)[None]
            self._record(chosen, np.array([seed.terms]), np.array([seed.rss]))
        try:
            if self.small:
                self._record_nodes(reduce(self._branch, range(count), self.root))
            elif not self._probe(sample=False):
                self._probe(sample=True)
                self._search_all(self.root, 0)
        except SearchTooLargeError:
            if not may_stop_early:
                raise
            self.proven = False
        return [self.found[size] for size in sorted(self.found) if size <= self._last_size()]

    def _probe(self, sample: bool) -> bool:
        """Descend the tree with a few nodes at each depth. Return whether no node was skipped.

        By default the nodes with the lowest bounds are kept, which finds good subsets early (beam
        search). With `sample`, evenly spaced nodes are kept, to estimate the total work.
        """
        nodes, weight, estimate = self.root, 1.0, 0.0
        for depth in range(len(self.order)):
            estimate += weight * nodes.vectors.size
            if sample:
                # Subsets found later will prune more nodes, so the estimate is too high.
                _check_budget(self.pool, estimate / 2, self.budget)
            nodes = self._prune(self._branch(nodes, depth), depth + 1)
            if len(nodes) > self.probe_nodes:
                weight *= len(nodes) / self.probe_nodes
                spaced = np.linspace(0, len(nodes) - 1, self.probe_nodes).astype(np.int64)
                nodes = nodes[spaced if sample else slice(self.probe_nodes)]
            if not len(nodes):
                break
        return weight == 1

    def _search_all(self, nodes: _Nodes, depth: int) -> None:
        """Search the whole tree below these nodes, depth first and in batches."""
        nodes = self._branch(nodes, depth)
        if depth + 1 < len(self.order):
            nodes = self._prune(nodes, depth + 1)
            step = max(_BATCH // (nodes.vectors.shape[1] * nodes.vectors.shape[2]), 1)
            for start in range(0, len(nodes), step):
                self._search_all(nodes[start : start + step], depth + 1)

    def _branch(self, nodes: _Nodes, depth: int) -> _Nodes:
        """Return the children without the next group, and those with it if it adds to the rank."""
        if not self.small:
            self.work += nodes.vectors.size
            _check_budget(self.pool, self.work, self.budget)
        width = self.widths[depth]
        vectors, rounding, terms = nodes.vectors, nodes.rounding, nodes.terms
        for _ in range(width):
            vectors, rounding, nonzero = gram_schmidt_step(vectors, rounding)
            terms = terms + nonzero
        chosen = nodes.chosen.copy()
        chosen[:, depth] = True
        grown = _Nodes(vectors, rounding, chosen, terms)
        if not (useful := (terms > nodes.terms) & (terms <= self.pool.max_terms)).all():
            grown = grown[useful]
        if not self.small:
            self._record_nodes(grown)
        return _Nodes(
            np.concatenate([nodes.vectors[:, width:], grown.vectors]),
            np.concatenate([nodes.rounding[:, width:], grown.rounding]),
            np.concatenate([nodes.chosen, grown.chosen]),
            np.concatenate([nodes.terms, grown.terms]),
        )

    def _record_nodes(self, nodes: _Nodes) -> None:
        self._record(nodes.chosen, nodes.terms, nodes.rss)

    def _record(self, chosen: Bools, terms: Ints, rss: Floats) -> None:
        """Keep each subset that beats the best one found so far of its size."""
        scores = np.log(np.maximum(rss, self.floor)) + self.cost[terms] + chosen @ self.tie_break
        sizes = chosen.sum(axis=1)
        better = np.flatnonzero(scores < self.scores[sizes])
        np.minimum.at(self.scores, sizes[better], scores[better])
        for i in better[scores[better] == self.scores[sizes[better]]]:
            members = tuple(sorted(self.order[chosen[i]].tolist()))
            self.found[len(members)] = Subset(members, int(terms[i]), float(rss[i]))

    def _last_size(self) -> int:
        """Return the largest size that still has to be searched."""
        if self.goal == "overall":
            return len(self.order)
        exact = [size for size, subset in self.found.items() if subset.rss <= self.floor]
        return min([*exact, len(self.order) if self.goal == "each" else self.goal])

    def _prune(self, nodes: _Nodes, depth: int) -> _Nodes:
        """Return the nodes that might still lead to a better subset, the most promising first."""
        if depth == len(self.order):
            return nodes[:0]
        to_beat = np.minimum(self.scores, self.scores.min() if self.goal == "overall" else np.inf)
        to_beat[self._last_size() + 1 :] = -np.inf
        # Column k is for the descendants with k + 1 more groups.
        sizes = nodes.chosen.sum(axis=1)[:, None] + np.arange(1, len(self.order) - depth + 1)
        terms = nodes.terms[:, None] + np.cumsum(np.sort(self.min_terms[depth:]))
        ties = (nodes.chosen @ self.tie_break)[:, None] + np.cumsum(np.sort(self.tie_break[depth:]))
        # The RSS that such a descendant would have to beat; zero if it is not wanted.
        cost = self.cost[terms] + ties
        log_needed = np.full_like(cost, -np.inf)
        needed = np.exp(np.subtract(to_beat[sizes], cost, out=log_needed, where=cost < np.inf))
        needed[needed <= self.floor] = 0.0
        wanted = needed.any(axis=1)
        nodes = nodes[wanted]
        if self.pool.saturated:
            # The undecided groups can usually fit any target, so bounds would prune nothing.
            return nodes[np.argsort(nodes.rss, kind="stable")]
        vectors = triangularise(nodes.vectors)
        bound = rss_ratio_bound(vectors, self.widths[depth:], needed[wanted])
        order = np.argsort(bound, kind="stable")[: np.count_nonzero(bound < 1)]
        return replace(nodes, vectors=vectors)[order]
