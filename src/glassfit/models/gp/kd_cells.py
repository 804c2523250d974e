"""Divide the kernel's input space among local experts, and weight each expert at any point.

Each expert has a centre cⱼ. The *margin* of a point a for that expert is ‖a − cⱼ‖² − minᵢ ‖a −
cᵢ‖², in lengthscale units. It is zero where that centre is the nearest, and rises with the distance
from the border of its cell. An expert is fitted to the rows with the smallest margins: its own cell
and a band around it. Its share of a prediction is proportional to (1 − margin / reach)², where
`reach` is the margin at the outer edge of that band. The share is continuous everywhere, and zero
wherever the expert has seen no rows.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from glassfit.models.gp.kernels import distance_factors
from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats, Ints

# Looking only among so many nearby cells keeps the work linear in the rows.
_NEARBY_CELLS = 64
_DISTANCES_AT_ONCE = 250_000
# The smallest reach, as a share of the squared distance to the next centre. It applies to an expert
# whose own cell has all the rows that it can take.
_LEAST_REACH = 0.1
_GRID = 2.0**-12


@dataclass(frozen=True)
class Cells:
    """The unit of each kernel input, and each expert's centre and reach in those units."""

    saved_name = "Cells"

    units: Floats
    centres: Floats
    reach: Floats

    def __post_init__(self) -> None:
        if self.centres.shape != (len(self.reach), len(self.units)) or not len(self.reach):
            raise ValueError("the experts' centres do not match their reaches")
        if not ((self.reach > 0).all() and (self.units > 0).all()):
            raise ValueError("an expert has no reach")

    def shares(self, kernel_inputs: Floats) -> sparse.csr_array:
        """Return the shares, with shape (rows, experts). They add up to 1 in each row."""
        points, blocks = kernel_inputs / self.units, []
        at_once = max(1, _DISTANCES_AT_ONCE // len(self.reach))
        for start in range(0, max(1, len(points)), at_once):
            # The point's own norm cancels in a margin, and for a remote point it would cost digits.
            margins = dense.product(points[start : start + at_once], -2 * self.centres.T)
            margins += np.sum(self.centres**2, axis=1)
            margins -= margins.min(axis=1, keepdims=True)
            rows, experts = np.nonzero(margins < self.reach)
            shares = _share(margins[rows, experts], self.reach[experts])
            shares /= np.bincount(rows, shares)[rows]
            blocks.append(sparse.csr_array((shares, (rows, experts)), margins.shape))
        return blocks[0] if len(blocks) == 1 else sparse.vstack(blocks, format="csr")


def _share(margins: Floats, reach: Floats) -> Floats:
    return np.maximum(1 - margins / reach, 0) ** 2


def snap(kernel_inputs: Floats, lengthscales: Floats) -> tuple[Floats, Floats]:
    """Return units near the lengthscales, and the rows in those units on a fine grid.

    The rounding makes ties exact, so that a change in the last digits divides the rows as before.
    """
    units = 2 ** (np.round(4 * np.log2(lengthscales)) / 4)
    return units, _on_grid(kernel_inputs / units)


def _on_grid(points: Floats) -> Floats:
    return np.round(points / _GRID) * _GRID


def divide(points: Floats, size: int) -> list[Ints]:
    """Cut the rows into compact groups of about `size`, never between equal points."""
    done, waiting = [], [np.arange(len(points))]
    while waiting:
        rows = waiting.pop()
        pieces = round(len(rows) / size)
        halves = _halve(points[rows], (pieces // 2) / pieces) if pieces > 1 else None
        if halves is None:
            done.append(rows)
        else:
            waiting += [rows[halves], rows[~halves]]
    return done


def _halve(points: Floats, share: float) -> np.ndarray | None:
    """Mark about that share of the points, those on one side of their longest axis."""
    if (points == points[0]).all():
        return None
    points -= _on_grid(points.mean(axis=0))
    # A few steps of the power method, from the longest column, which also fixes the sign.
    axis = np.eye(1, points.shape[1], np.einsum("ij,ij->j", points, points).argmax())[0]
    for _ in range(4):
        axis = np.einsum("i,ij->j", np.einsum("ij,j->i", points, axis), points)
        axis = _on_grid(axis / np.abs(axis).max())
    along = np.einsum("ij,j->i", points, axis)
    cut = np.quantile(along, share, method="lower")
    sides = [side for side in (along <= cut, along < cut) if side.any() and not side.all()]
    return min(sides, key=lambda side: abs(side.mean() - share), default=None)


def place_experts(
    units: Floats, points: Floats, groups: list[Ints], size: int
) -> tuple[Cells, Ints, Floats]:
    """Centre an expert on each group of rows.

    Return the cells, the `size` sorted row positions of each expert, and each of those rows' share
    before it is normalised. Among tied rows the earlier ones are taken.
    """
    centres = _on_grid(np.array([points[rows].mean(axis=0) for rows in groups]))
    size, sizes = min(size, len(points)), np.array([len(rows) for rows in groups])
    nearby, spacing, nearest = [], np.ones(len(groups)), np.empty(len(points))
    left, right = distance_factors(centres)
    for j, rows in enumerate(groups):
        apart = np.einsum("ij,j->i", right, left[j])
        order = np.argsort(apart, kind="stable")
        enough = np.searchsorted(sizes[order].cumsum(), 2 * size) + 1
        nearby.append(order[: max(_NEARBY_CELLS, enough)].copy())
        spacing[j] = apart[apart > 0].min(initial=np.inf) if apart.any() else 1
        nearest[rows] = dense.product(distance_factors(points[rows])[0], right[nearby[j]].T).min(1)

    # Storing the rows group by group keeps an expert's candidate rows contiguous in memory.
    lifted = [distance_factors(points[rows])[0] for rows in groups]
    for block, rows in zip(lifted, groups, strict=True):
        block[:, -2] -= nearest[rows]
    members, margins = np.empty((len(groups), size), dtype=np.int64), np.empty((len(groups), size))
    for j, near in enumerate(nearby):
        rows = np.concatenate([groups[i][:size] for i in near])
        found = np.einsum("ij,j->i", np.vstack([lifted[i][:size] for i in near]), right[j])
        found = np.maximum(found, 0)
        close = np.flatnonzero(found <= np.partition(found, size - 1)[size - 1])
        best = close[np.lexsort((rows[close], found[close]))[:size]]
        best = best[rows[best].argsort()]
        members[j], margins[j] = rows[best], found[best]
    reach = np.maximum(margins.max(axis=1), _LEAST_REACH * spacing)
    return Cells(units, centres, reach), members, _share(margins, reach[:, None])
