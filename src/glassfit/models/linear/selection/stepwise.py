"""Forward and backward stepwise selection, and the types that all subset searches share.

A search minimises log RSS + cost[terms], where `cost` has one entry for each number of terms.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glassfit.models.linear.selection.standardise import (
    Standardised,
    duplicate_columns,
    gram_schmidt_step,
    independent_columns,
    is_saturated,
)
from glassfit.numerics.arrays import Bools, Floats, Ints

# Subsets whose log RSS differ by less than this are tied, and the earlier columns win.
TIE = 1e-10


@dataclass(frozen=True)
class Candidates:
    """The G groups of terms that a search may use, as vectors in the standardised data."""

    labels: Ints  # (G,) the caller's group numbers
    bases: list[Floats]  # G arrays (width, m), each an orthonormal basis of its group
    rounding: list[Floats]  # G arrays (width,)
    target: Floats  # (m,)
    target_rounding: float
    max_terms: int  # the most terms that a subset may have
    saturated: bool  # whether all the groups together could fit any target

    def stack(self, members: list[int]) -> tuple[Floats, Floats]:
        """Return the vectors of these groups and the target (k + 1, m), and their rounding."""
        vectors = np.vstack([*(self.bases[g] for g in members), self.target])
        return vectors, np.hstack([*(self.rounding[g] for g in members), self.target_rounding])

    @cached_property
    def limit_cost(self) -> Floats:
        """The cost for a search by RSS alone: 0 up to `max_terms` terms, and infinite beyond."""
        return np.where(np.arange(self.widths.sum() + 1) <= self.max_terms, 0.0, np.inf)

    @cached_property
    def widths(self) -> Ints:
        """The rank of each group."""
        return np.array([len(vectors) for vectors in self.bases], dtype=np.int64)


@dataclass(frozen=True)
class Subset:
    """One model that a search has visited."""

    members: tuple[int, ...]  # positions among the candidates
    terms: int  # the rank of their columns
    rss: float  # as a share of the total sum of squares
    floor: float = 0.0  # an RSS this small is rounding error


def make_candidates(data: Standardised, groups: Ints) -> Candidates:
    """Collect the groups (p,), leaving out constants and duplicates among the one-term groups.

    If the columns could fit any target, every criterion would prefer that exact fit. A subset is
    then limited to half as many terms as rows, beyond which an exact fit need not be unique.
    """
    design, rounding, usable = data.design, data.rounding[:-1], data.varies[:-1].copy()
    single = usable & (np.bincount(groups, weights=usable)[groups] == 1)
    usable[single] = ~duplicate_columns(design[:, single], rounding[single])
    labels, bases, errors = np.unique(groups[usable]), [], []
    for label in labels:
        columns = np.flatnonzero(usable & (groups == label))
        vectors, error = design.T[columns], rounding[columns]
        if len(columns) > 1:
            kept = independent_columns(vectors.T, error)
            basis, triangle = np.linalg.qr(vectors[kept].T)
            vectors, error = basis.T, np.sqrt(error[kept] ** 2 @ np.linalg.inv(triangle) ** 2)
        bases.append(vectors)
        errors.append(error)
    saturated = is_saturated(data)
    most = (data.distinct - 1) // 2 if saturated else data.n - 2
    return Candidates(labels, bases, errors, data.target, data.rounding[-1], most, saturated)


def forward(pool: Candidates, cost: Floats) -> Iterator[Subset]:
    """Start from the empty model, and at each step add the group that gives the best score.

    `cost` is infinite beyond `pool.max_terms`. The path ends at an exact fit, or when no group can
    add to the rank within that limit.
    """
    widths = pool.widths
    starts = np.cumsum(widths) - widths
    batches = [np.flatnonzero(widths == width) for width in np.unique(widths)]
    # For the groups of each width: the positions of their vectors, and then the target's.
    spans = [starts[batch, None] + np.arange(widths[batch[0]]) for batch in batches]
    positions = [np.column_stack([span, np.full(len(span), -1)]) for span in spans]
    vectors, rounding = pool.stack(list(range(len(widths))))
    current = Subset((), 0, float(pool.target @ pool.target), pool.target_rounding**2)
    yield current
    while len(current.members) < len(widths) and current.rss > current.floor:
        rss, floor, rank_gain = np.zeros(len(widths)), np.zeros(len(widths)), np.zeros_like(widths)
        for batch, position in zip(batches, positions, strict=True):
            rest, error = vectors[position], rounding[position]
            while rest.shape[1] > 1:
                rest, error, nonzero = gram_schmidt_step(rest, error)
                rank_gain[batch] += nonzero
            rss[batch], floor[batch] = (rest[:, 0] ** 2).sum(axis=1), error[:, 0] ** 2
        score = np.log(np.maximum(rss, current.floor)) + cost[current.terms + rank_gain]
        score[rank_gain == 0] = np.inf
        if np.isinf(score.min()):
            return
        if (exact := (rss <= floor) & np.isfinite(score)).any():
            score = np.where(exact, rank_gain, np.inf)
        g = int(np.argmax(score <= score.min() + TIE))
        for row in range(starts[g], starts[g] + widths[g]):
            order = np.arange(-1, len(vectors))
            order[0] = row
            vectors, rounding, _ = gram_schmidt_step(vectors[order], rounding[order])
        current = Subset((*current.members, g), current.terms + int(rank_gain[g]), rss[g], floor[g])
        yield current


def backward(pool: Candidates, cost: Floats, start: list[int], floor: float) -> Iterator[Subset]:
    """Start from `start`, and at each step drop the group that gives the best score, to the end.

    As in R's `step`, groups that add nothing to the rank are dropped first, from last to first.
    """
    members, aliased = sorted(start), True
    while members:
        vectors, rounding = pool.stack(members)
        owner = np.repeat(np.arange(len(members)), pool.widths[members])
        kept = np.ones(len(owner), dtype=bool)
        if aliased:
            kept = independent_columns(vectors[:-1].T, rounding[:-1])
        aliased, terms = not kept.all(), int(kept.sum())
        rss, increase, rank_loss = _drop_effects(vectors, rounding, owner, kept)
        score = np.log(np.maximum(rss + increase, floor)) + cost[terms - rank_loss]
        if rank_loss.all():
            yield Subset(tuple(members), terms, rss)
        else:
            score = rank_loss.astype(np.float64)
        members.pop(np.flatnonzero(score <= score.min() + TIE)[-1])
    yield Subset((), 0, float(pool.target @ pool.target))


def _drop_effects(
    vectors: Floats, rounding: Floats, owner: Ints, kept: Bools
) -> tuple[float, Floats, Ints]:
    """Return a model's RSS, and how dropping each group would raise it and lower the rank.

    Row j of R⁻¹ is orthogonal to every column of R but the j-th. A group's rows therefore span
    what the model loses without it, except for what aliased columns of other groups can restore.
    """
    basis, triangle = np.linalg.qr(vectors[:-1][kept].T)
    projection = vectors[-1] @ basis
    duals = np.linalg.inv(triangle.T).T
    rank_loss = np.bincount(owner[kept], minlength=owner[-1] + 1)
    increase = np.zeros(len(rank_loss))
    increase[owner[kept]] = (duals @ projection) ** 2 / (duals**2).sum(axis=1)
    aliased = vectors[:-1][~kept] @ basis
    propagated = np.sqrt(
        rounding[:-1][~kept] ** 2 + (aliased @ duals.T) ** 2 @ rounding[:-1][kept] ** 2
    )
    for g in np.flatnonzero(rank_loss > (0 if len(aliased) else 1)):
        lost = np.linalg.qr(duals[owner[kept] == g].T)[0]
        others = owner[~kept] != g
        rest = np.vstack([aliased[others], projection]) @ lost
        error = np.append(propagated[others], 0.0)
        while len(rest) > 1:
            rest, error, nonzero = gram_schmidt_step(rest, error)
            rank_loss[g] -= nonzero
        increase[g] = (rest**2).sum()
    return float(((vectors[-1] - basis @ projection) ** 2).sum()), increase, rank_loss
