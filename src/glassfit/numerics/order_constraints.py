"""Least squares under inequality constraints: a partial order, or any linear inequalities."""

import heapq
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import optimize

from glassfit.numerics.arrays import Floats

_RANK_TOLERANCE = 1e-9


def isotonic(values: Floats, weights: Floats, pairs: Iterable[tuple[int, int]]) -> Floats:
    """Pool values into weighted means until the first of each pair is at most the second.

    This is the generalised pool-adjacent-violators algorithm (GPAV), which takes the smallest
    available value first. The result always obeys the order, and is close to the least-squares
    solution. The weights must be positive, and the pairs must not form a cycle.
    """
    mean, mass, count = values.tolist(), weights.tolist(), len(values)
    below: list[set[int]] = [set() for _ in range(count)]
    above: list[list[int]] = [[] for _ in range(count)]
    for low, high in set(pairs):
        below[high].add(low)
        above[low].append(high)
    waiting, pool = [len(each) for each in below], list(range(count))

    def pool_of(k: int) -> int:
        while pool[k] != k:
            pool[k] = pool[pool[k]]
            k = pool[k]
        return k

    ready = sorted((mean[k], k) for k in range(count) if above[k] and not waiting[k])
    while ready:
        k = heapq.heappop(ready)[1]
        while lower := {pool_of(j) for j in below[k]} - {k}:
            j = max(sorted(lower), key=mean.__getitem__)
            if mean[j] <= mean[k]:
                break
            mass[k] += mass[j]
            mean[k] = min(mean[j], mean[k] + (mean[j] - mean[k]) * mass[j] / mass[k])
            pool[j], below[k] = k, lower | below[j]
        for high in above[k]:
            waiting[high] -= 1
            if not waiting[high]:
                heapq.heappush(ready, (mean[high], high))
    return np.array([mean[pool_of(k)] for k in range(count)])


class Move(NamedTuple):
    """A `step` z, and the `multipliers` λ ≥ 0 of the constraints G, for which z = Gᵀλ."""

    step: Floats
    multipliers: Floats


def shortest_move(constraints: Floats, needed: Floats) -> Move:
    """Return the shortest z for which `constraints` @ z ≥ `needed`. There must be such a z.

    This is Lawson and Hanson's least distance programming, by non-negative least squares.
    """
    lengths = np.linalg.norm(constraints, axis=1)
    usable, multipliers = lengths > 0, np.zeros(len(needed))
    distances = needed[usable] / lengths[usable]
    if (scale := distances.max(initial=0)) > 0:
        system = np.vstack([constraints[usable].T / lengths[usable], distances / scale])
        last = np.append(np.zeros(constraints.shape[1]), 1)
        solution, residual = optimize.nnls(system, last, maxiter=100 * len(needed))
        # The squared residual is 1 / (1 + ‖z / scale‖²).
        multipliers[usable] = scale * solution / lengths[usable] / max(residual**2, 1e-20)
    return Move(multipliers @ constraints, multipliers)


def row_space(rows: Floats) -> tuple[Floats, Floats]:
    """Return orthonormal rows Q that span these rows, and the matrix T for which Q = T @ rows."""
    lengths = np.maximum(np.linalg.norm(rows, axis=1), 1e-300)
    left, sizes, right = np.linalg.svd(rows / lengths[:, None], full_matrices=False)
    kept = sizes > _RANK_TOLERANCE
    return right[kept], (left[:, kept] / sizes[kept]).T / lengths
