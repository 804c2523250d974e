"""Greedy paths through the subsets of groups of columns, and what all subset searches share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from glassfit.models.linear.selection.standardise import (
    Problem,
    absorb,
    independent,
    is_saturated,
    repeats,
)
from glassfit.numerics.arrays import Bools, Floats, Ints

# Subsets whose log RSS differ by less than this are tied, and the earlier columns win.
TIE = 1e-10


@dataclass(frozen=True)
class Candidates:
    """The groups that a search may use, as vectors in the reduced problem."""

    labels: Ints  # (G,) the caller's group numbers
    blocks: list[Floats]  # G arrays (width, m), each an orthonormal basis of its group
    noise: list[Floats]  # G arrays (width,)
    target: Floats  # (m,)
    target_noise: float
    max_terms: int
    saturated: bool

    def stack(self, members: list[int] | tuple[int, ...]) -> tuple[Floats, Floats]:
        """The vectors of these groups and then the target (k + 1, m), and their noise (k + 1,)."""
        vectors = np.vstack([*(self.blocks[g] for g in members), self.target])
        return vectors, np.concatenate([*(self.noise[g] for g in members), [self.target_noise]])

    @cached_property
    def plain_cost(self) -> Floats:
        """By number of terms, the cost that leaves a search to go by RSS alone."""
        return np.where(np.arange(self.widths.sum() + 1) <= self.max_terms, 0.0, np.inf)

    @cached_property
    def widths(self) -> Ints:
        return np.array([len(block) for block in self.blocks], dtype=np.int64)


@dataclass(frozen=True)
class Subset:
    members: tuple[int, ...]  # positions among the candidates
    terms: int  # the rank of their columns
    rss: float  # as a share of the total sum of squares
    floor: float = 0.0  # an RSS this small is rounding error


def candidates(problem: Problem, groups: Ints) -> Candidates:
    """Gather the groups (p,), without constants and without columns that repeat a lone column.

    When the columns could fit any target, every criterion would run on to that exact fit. Subsets
    are then held to half as many terms as rows, beyond which an exact fit need not be unique.
    """
    design, noise, usable = problem.design, problem.noise[:-1], problem.varies[:-1].copy()
    lone = usable & (np.bincount(groups, weights=usable)[groups] == 1)
    usable[lone] = ~repeats(design[:, lone], noise[lone])
    labels, blocks, errors = np.unique(groups[usable]), [], []
    for label in labels:
        columns = np.flatnonzero(usable & (groups == label))
        block, error = design.T[columns], noise[columns]
        if len(columns) > 1:
            kept = independent(block.T, error)
            basis, triangle = np.linalg.qr(block[kept].T)
            block, error = basis.T, np.sqrt(error[kept] ** 2 @ np.linalg.inv(triangle) ** 2)
        blocks.append(block)
        errors.append(error)
    saturated = is_saturated(problem)
    most = (problem.distinct - 1) // 2 if saturated else problem.n - 2
    return Candidates(labels, blocks, errors, problem.target, problem.noise[-1], most, saturated)


def forward(pool: Candidates, cost: Floats) -> Iterator[Subset]:
    """From no groups, add the one that gives the least log RSS + cost[terms], until none can help.

    ``cost`` is infinite beyond ``pool.max_terms``. The path ends at an exact fit.
    """
    widths = pool.widths
    starts = np.cumsum(widths) - widths
    batches = [np.flatnonzero(widths == width) for width in np.unique(widths)]
    # For the groups of each width: the positions of their vectors, and then the target's.
    places = [
        np.column_stack(
            [starts[batch, None] + np.arange(widths[batch[0]]), np.full(len(batch), -1)]
        )
        for batch in batches
    ]
    vectors, noise = pool.stack(list(range(len(widths))))
    current = Subset((), 0, float(pool.target @ pool.target), pool.target_noise**2)
    yield current
    while len(current.members) < len(widths) and current.rss > current.floor:
        rss, floor, gain = np.zeros(len(widths)), np.zeros(len(widths)), np.zeros_like(widths)
        for batch, place in zip(batches, places, strict=True):
            rest, error = vectors[place], noise[place]
            while rest.shape[1] > 1:
                rest, error, real = absorb(rest, error)
                gain[batch] += real
            rss[batch], floor[batch] = (rest[:, 0] ** 2).sum(axis=1), error[:, 0] ** 2
        score = np.log(np.maximum(rss, current.floor)) + cost[current.terms + gain]
        score[gain == 0] = np.inf
        if np.isinf(score.min()):
            return
        if (exact := (rss <= floor) & np.isfinite(score)).any():
            score = np.where(exact, gain, np.inf)
        g = int(np.argmax(score <= score.min() + TIE))
        for row in range(starts[g], starts[g] + widths[g]):
            order = np.arange(-1, len(vectors))
            order[0] = row
            vectors, noise, _ = absorb(vectors[order], noise[order])
        current = Subset((*current.members, g), current.terms + int(gain[g]), rss[g], floor[g])
        yield current


def backward(pool: Candidates, cost: Floats, start: list[int], floor: float) -> Iterator[Subset]:
    """From ``start``, drop the group that leaves the least log RSS + cost[terms], down to none.

    As in R's ``step``, a group that adds nothing to the rank goes before any other, the last first.
    """
    members, aliased = sorted(start), True
    while members:
        vectors, noise = pool.stack(members)
        owner = np.repeat(np.arange(len(members)), pool.widths[members])
        kept = independent(vectors[:-1].T, noise[:-1]) if aliased else np.ones(len(owner), bool)
        aliased, terms = not kept.all(), int(kept.sum())
        rss, rise, loss = _drops(vectors, noise, owner, kept)
        score = np.log(np.maximum(rss + rise, floor)) + cost[terms - loss]
        if loss.all():
            yield Subset(tuple(members), terms, rss)
        else:
            score = loss.astype(np.float64)
        members.pop(np.flatnonzero(score <= score.min() + TIE)[-1])
    yield Subset((), 0, float(pool.target @ pool.target))


def _drops(vectors: Floats, noise: Floats, owner: Ints, kept: Bools) -> tuple[float, Floats, Ints]:
    """The RSS of a model, and the rise in RSS and loss of rank without each of its groups.

    Row j of R⁻¹ is orthogonal to every column of R but the j-th. A group's rows therefore span
    what the model loses with it, less whatever the aliased columns of other groups can restore.
    """
    basis, triangle = np.linalg.qr(vectors[:-1][kept].T)
    along = vectors[-1] @ basis
    duals = np.linalg.inv(triangle.T).T
    loss = np.bincount(owner[kept], minlength=owner[-1] + 1)
    rise = np.zeros(len(loss))
    rise[owner[kept]] = (duals @ along) ** 2 / (duals**2).sum(axis=1)
    spare = vectors[:-1][~kept] @ basis
    blur = np.sqrt(noise[:-1][~kept] ** 2 + (spare @ duals.T) ** 2 @ noise[:-1][kept] ** 2)
    for g in np.flatnonzero(loss > (0 if len(spare) else 1)):
        lost = np.linalg.qr(duals[owner[kept] == g].T)[0]
        others = owner[~kept] != g
        rest, error = np.vstack([spare[others], along]) @ lost, np.append(blur[others], 0.0)
        while len(rest) > 1:
            rest, error, real = absorb(rest, error)
            loss[g] -= real
        rise[g] = (rest**2).sum()
    return float(((vectors[-1] - basis @ along) ** 2).sum()), rise, loss
