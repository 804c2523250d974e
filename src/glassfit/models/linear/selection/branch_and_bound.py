"""Exhaustive search over subsets of groups, by branch and bound on whole batches of nodes.

Groups are decided in a fixed order, the strongest first. A node holds the undecided vectors and
the target, with its chosen groups projected out, so all nodes at one depth have the same shape.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal

import numpy as np

from glassfit.models.linear.selection.rss_bounds import best_ratio, compress
from glassfit.models.linear.selection.standardise import absorb
from glassfit.models.linear.selection.stepwise import TIE, Candidates, Subset, backward, forward
from glassfit.numerics.arrays import Bools, Floats, Ints

# Work is counted in numbers held by the nodes visited, so that every machine agrees on it.
BUDGET = 50_000_000
_BATCH = 400_000
_ENUMERATE = 2**16


class SearchTooLargeError(Exception):
    """An exhaustive search would exceed its work budget."""

    def __init__(self, columns: int) -> None:
        super().__init__(f"an exhaustive search over {columns:,} columns is too large")


def refuse_if_hopeless(pool: Candidates, budget: float) -> None:
    """Raise, before any work is done, if the budget would not cover a few descents of the tree."""
    if 25 * _one_descent(pool) > budget:
        raise SearchTooLargeError(len(pool.blocks))


def _one_descent(pool: Candidates) -> int:
    return len(pool.blocks) * int(pool.widths.sum()) ** 2 // 3 + 1


@dataclass(frozen=True)
class _Nodes:
    vectors: Floats  # (N, undecided + 1, m)
    noise: Floats  # (N, undecided + 1)
    chosen: Bools  # (N, G) by depth
    terms: Ints  # (N,)

    @property
    def rss(self) -> Floats:
        return (self.vectors[:, -1] ** 2).sum(axis=1)

    def __len__(self) -> int:
        return len(self.terms)

    def __getitem__(self, index: Bools | Ints | slice) -> "_Nodes":
        return _Nodes(self.vectors[index], self.noise[index], self.chosen[index], self.terms[index])


class Search:
    """Finds the subsets with the least log RSS + cost[terms].

    The greedy paths supply the first subsets to beat, and the order. ``floor`` is the RSS below
    which a fit is exact. ``budget`` limits each call of `best`. ``proven`` turns false once a call
    has settled for less than a complete search.
    """

    def __init__(self, pool: Candidates, floor: float, budget: float) -> None:
        self.pool, self.floor, self.budget, self.proven = pool, floor, budget, True
        count, total = len(pool.blocks), int(pool.widths.sum())
        # Visiting every subset of a small problem is quicker than bounding any.
        self.small = 2**count * int(pool.widths.max(initial=0)) * len(pool.target) <= _ENUMERATE
        self.probe_nodes = int(np.clip(budget / (80 * _one_descent(pool)), 4, 64))
        self.seeds = [] if self.small else list(forward(pool, pool.plain_cost))
        order = list(
            dict.fromkeys([*(self.seeds[-1].members if self.seeds else ()), *range(count)])
        )
        shortfall = total
        if not self.small and not pool.saturated:
            descent = list(backward(pool, pool.plain_cost, order, floor))
            ranked = [g for subset in reversed(descent) for g in subset.members]
            order, shortfall = list(dict.fromkeys(ranked + order)), total - descent[0].terms
            self.seeds += descent
        self.order = np.array(order, dtype=np.int64)
        self.widths = pool.widths[self.order]
        self.least_terms = np.maximum(self.widths - shortfall, 1)
        # A slight charge for each group, rising with its position, settles ties.
        self.charge = TIE * (1 + self.order / max(count, 1))
        vectors, noise = pool.stack(order)
        self.root = _Nodes(vectors[None], noise[None], np.zeros((1, count), bool), np.zeros(1, int))

    def best(
        self, cost: Floats, goal: int | Literal["each", "overall"], settle: bool
    ) -> list[Subset]:
        """The best subset found of each size, ascending, of which those asked for are optimal.

        ``goal`` is one size, each size, or the overall optimum. Sizes stop at an exact fit. With
        ``settle``, a search that is over budget returns what it has found instead of raising.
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
                self._complete(self.root, 0)
        except SearchTooLargeError:
            if not settle:
                raise
            self.proven = False
        return [self.found[size] for size in sorted(self.found) if size <= self._last_size()]

    def _probe(self, sample: bool) -> bool:
        """Descend with few nodes, and say whether that happened to be all of them.

        Keeping the most promising nodes finds good subsets early. Keeping an even sample, each
        standing for those passed over, estimates the work of the whole search.
        """
        nodes, weight, estimate = self.root, 1.0, 0.0
        for depth in range(len(self.order)):
            estimate += weight * nodes.vectors.size
            if sample:
                # Later finds will prune more than the sample can, so the estimate runs high.
                self._afford(estimate / 2)
            nodes = self._prune(self._branch(nodes, depth), depth + 1)
            if len(nodes) > self.probe_nodes:
                weight *= len(nodes) / self.probe_nodes
                spaced = np.linspace(0, len(nodes) - 1, self.probe_nodes).astype(np.int64)
                nodes = nodes[spaced if sample else slice(self.probe_nodes)]
            if not len(nodes):
                break
        return weight == 1

    def _complete(self, nodes: _Nodes, depth: int) -> None:
        nodes = self._branch(nodes, depth)
        if depth + 1 < len(self.order):
            nodes = self._prune(nodes, depth + 1)
            step = max(_BATCH // (nodes.vectors.shape[1] * nodes.vectors.shape[2]), 1)
            for start in range(0, len(nodes), step):
                self._complete(nodes[start : start + step], depth + 1)

    def _afford(self, work: float) -> None:
        if work > self.budget:
            raise SearchTooLargeError(len(self.pool.blocks))

    def _branch(self, nodes: _Nodes, depth: int) -> _Nodes:
        """The children without the next group, and those with it where it adds to the rank."""
        if not self.small:
            self.work += nodes.vectors.size
            self._afford(self.work)
        width, vectors, noise, terms = self.widths[depth], nodes.vectors, nodes.noise, nodes.terms
        for _ in range(width):
            vectors, noise, real = absorb(vectors, noise)
            terms = terms + real
        chosen = nodes.chosen.copy()
        chosen[:, depth] = True
        grown = _Nodes(vectors, noise, chosen, terms)
        if not (useful := (terms > nodes.terms) & (terms <= self.pool.max_terms)).all():
            grown = grown[useful]
        if not self.small:
            self._record_nodes(grown)
        return _Nodes(
            np.concatenate([nodes.vectors[:, width:], grown.vectors]),
            np.concatenate([nodes.noise[:, width:], grown.noise]),
            np.concatenate([nodes.chosen, grown.chosen]),
            np.concatenate([nodes.terms, grown.terms]),
        )

    def _record_nodes(self, nodes: _Nodes) -> None:
        self._record(nodes.chosen, nodes.terms, nodes.rss)

    def _record(self, chosen: Bools, terms: Ints, rss: Floats) -> None:
        scores = np.log(np.maximum(rss, self.floor)) + self.cost[terms] + chosen @ self.charge
        sizes = chosen.sum(axis=1)
        better = np.flatnonzero(scores < self.scores[sizes])
        np.minimum.at(self.scores, sizes[better], scores[better])
        for i in better[scores[better] == self.scores[sizes[better]]]:
            members = tuple(sorted(self.order[chosen[i]].tolist()))
            self.found[len(members)] = Subset(members, int(terms[i]), float(rss[i]))

    def _last_size(self) -> int:
        """The largest size still of interest."""
        if self.goal == "overall":
            return len(self.order)
        exact = [size for size, subset in self.found.items() if subset.rss <= self.floor]
        return min([*exact, len(self.order) if self.goal == "each" else self.goal])

    def _prune(self, nodes: _Nodes, depth: int) -> _Nodes:
        """The nodes that might yet lead to a better subset, the most promising first."""
        if depth == len(self.order):
            return nodes[:0]
        bars = np.minimum(self.scores, self.scores.min() if self.goal == "overall" else np.inf)
        bars[self._last_size() + 1 :] = -np.inf
        # Column k is for the descendants with k + 1 more groups.
        sizes = nodes.chosen.sum(axis=1)[:, None] + np.arange(1, len(self.order) - depth + 1)
        terms = nodes.terms[:, None] + np.cumsum(np.sort(self.least_terms[depth:]))
        charge = (nodes.chosen @ self.charge)[:, None] + np.cumsum(np.sort(self.charge[depth:]))
        # The RSS that such a descendant would have to beat; zero if it is not wanted.
        fixed = self.cost[terms] + charge
        room = np.subtract(
            bars[sizes], fixed, out=np.full_like(fixed, -np.inf), where=fixed < np.inf
        )
        needed = np.exp(room)
        needed[needed <= self.floor] = 0.0
        wanted = needed.any(axis=1)
        nodes = nodes[wanted]
        if self.pool.saturated:
            # The undecided groups could mostly fit anything, so a bound would only cost time.
            return nodes[np.argsort(nodes.rss, kind="stable")]
        vectors = compress(nodes.vectors)
        promise = best_ratio(vectors, self.widths[depth:], needed[wanted])
        order = np.argsort(promise, kind="stable")[: np.count_nonzero(promise < 1)]
        return replace(nodes, vectors=vectors)[order]
