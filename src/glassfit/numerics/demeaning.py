"""Weighted least squares on the indicators of several factors, without forming the indicators.

With the indicators D, the levels' effects θ solve D'WD θ = D'Wv. The factor with the most levels
has a diagonal block in D'WD, so it is eliminated exactly. That leaves the Schur complement S for
the m levels of the other factors, which is factorised if m is small and is otherwise solved by
conjugate gradients. S is singular. Both methods return the solution of least weighted norm, so the
largest factor gets whatever the factors could share.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, combinations, pairwise

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack
from scipy.sparse import csgraph

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.least_squares.qr import invert_triangle
from glassfit.numerics.progress import report_progress

MOST_FACTORISED = 2_000
MOST_ITERATIONS = 20_000
_ALWAYS_FACTORISED, _FEW_ITERATIONS = 200, 15
# Conjugate gradients stop when the residual is this short, relative to the column being fitted.
_TOLERANCE = 1e-12
# The scaled S has a diagonal of at most 1. A pivot below this is rounding error.
_ZERO_PIVOT = 1e-10
# A multiplication in a sparse matrix product takes as long as this many in a dense one.
_SPARSE_COST = 300
# The number of simulated fits that stand for the inverse of a large S, and how many are solved at
# once. A standard error that comes only from S then has a relative error of about 6%.
_SIMULATIONS, _AT_ONCE = 128, 16


def distinct_cells(codes: Sequence[Ints], sizes: Sequence[int]) -> tuple[Ints, Ints]:
    """Return the sorted combinations of levels that occur (factors, cells), and each row's cell."""
    # Sorting numbers is much quicker than argsort, so the row's position is the key's last digit.
    count = len(codes[0])
    keys, bound = np.zeros(count, dtype=np.int64), 1
    for digits, size in zip([*codes, np.arange(count)], [*sizes, count], strict=True):
        if bound * size >= 2**63:
            keys, bound = np.unique(keys, return_inverse=True)[1], count
        keys, bound = keys * size + digits, bound * size
    keys.sort()
    keys, order = np.divmod(keys, count)
    first, cell = np.append(True, keys[1:] != keys[:-1]), np.empty(count, dtype=np.int64)
    cell[order] = np.cumsum(first) - 1
    return np.array([levels[order[first]] for levels in codes], dtype=np.int64), cell


def uninformative_rows(
    codes: Sequence[Ints], live: Bools, single: Bools, positive: Bools | None = None
) -> tuple[Bools, Bools]:
    """Mark the singletons among the `live` rows, and the rows of levels with no `positive` row.

    The effects fit such rows perfectly. Removing some can leave others, so this repeats until none
    are found. A singleton is the only row of a level, and is `single`: it stands for one row.
    """
    singleton, zero = np.zeros((2, len(live)), dtype=bool)
    rows, found = np.flatnonzero(live), True
    while found:
        found = False
        for levels in codes:
            own = levels[rows] if len(rows) < len(live) else levels
            lone = (np.bincount(own) == 1)[own] & single[rows]
            if positive is not None:
                empty = (np.bincount(own, positive[rows]) == 0)[own]
                zero[rows[empty]] = True
                lone |= empty
            if lone.any():
                singleton[rows[lone]], rows, found = True, rows[~lone], True
    return singleton & ~zero, zero


def separated_zeros(codes: Sequence[Ints], positive: Bools) -> Bools:
    """Mark the rows, not `positive`, that the effects of some two factors can send to −∞.

    Such a change must keep a + b for each positive row's pair of effects, and may only lower it for
    the others. So a row is an arrow from a to b, both ways if it is positive, and it can fall
    unless it is on a cycle.
    """
    separated = np.zeros(len(positive), dtype=bool)
    for a, levels in combinations(codes, 2):
        b = levels + a.max() + 1
        ends, size = (np.append(a, b[positive]), np.append(b, a[positive])), b.max() + 1
        graph = sparse.csr_array((np.ones(len(ends[0])), ends), (size, size))
        sets = csgraph.connected_components(graph, connection="strong")[1]
        separated |= sets[a] != sets[b]
    return separated


class EffectSolver:
    """The normal equations for `cells` (factors, c) with the total `weights` (c,).

    `sizes` has each factor's number of levels. A level without weight gets an effect of zero.

    Attributes
    ----------
    totals
        For each factor, the weight of each level.
    largest
        The position of the factor that is eliminated.
    direct
        Whether S is small enough to factorise. If not, `root` is simulated.
    converged
        Whether every solution so far has converged.
    """

    def __init__(self, cells: Ints, weights: Floats, sizes: Sequence[int]) -> None:
        self.cells, self.weights, self.converged = cells, weights, True
        self.totals = [np.bincount(c, weights, size) for c, size in zip(cells, sizes, strict=True)]
        self.largest = int(np.argmax(sizes))
        others = [f for f in range(len(sizes)) if f != self.largest]
        ends = list(accumulate((sizes[f] for f in others), initial=0))
        self._places = {f: slice(*span) for f, span in zip(others, pairwise(ends), strict=True)}
        self.direct = ends[-1] <= MOST_FACTORISED

        # From here on, each level's indicator is scaled to unit length.
        self._scales = [
            np.divide(1, np.sqrt(t), np.zeros(len(t)), where=t > 0) for t in self.totals
        ]
        self._scale = np.concatenate([np.zeros(0), *(self._scales[f] for f in others)])
        blocks = [self._block(self.largest, f) for f in others]
        none = sparse.csr_array((sizes[self.largest], 0))
        self._cross = sparse.hstack(blocks, format="csr") if others else none
        self._gram = sparse.diags_array((self._scale > 0).astype(float), format="csr")
        if len(others) > 1:
            pairs = [[self._block(f, g) for g in others] for f in others]
            self._gram = sparse.block_array(pairs, format="csr")

    @property
    def precision(self) -> float:
        """A bound on the error of a fitted column, relative to the column's length."""
        return 1e-10 if self.direct else 1e-8

    def _solve(self, sums: Sequence[Floats], lengths: Floats, tolerance: float) -> list[Floats]:
        """Return each factor's effects (levels, k), from k columns' weighted sums and lengths."""
        scale = self._scales[self.largest][:, None]
        first = scale * sums[self.largest]
        rest = self._scale[:, None] * np.vstack([first[:0], *(sums[f] for f in self._places)])
        with one_blas_thread():
            reduced = rest - self._cross.T @ first
            solution = lengths * self._solve_reduced(
                reduced / np.where(lengths > 0, lengths, 1), tolerance
            )
        effects = {f: (self._scale[:, None] * solution)[at] for f, at in self._places.items()}
        effects[self.largest] = scale * (first - self._cross @ solution)
        return [effects[f] for f in range(len(sums))]

    def demean(
        self,
        codes: Sequence[Ints],
        weights: Floats | None,
        matrix: Floats,
        tolerance: float = _TOLERANCE,
    ) -> list[Floats]:
        """Subtract the fitted effects from the columns of `matrix` in place, and return them."""
        sums = [np.empty((len(totals), matrix.shape[1])) for totals in self.totals]
        lengths, roots = np.empty(matrix.shape[1]), None if weights is None else np.sqrt(weights)
        for k, column in enumerate(matrix.T):
            lengths[k] = blas.dnrm2(column if roots is None else column * roots)
            weighted = column if weights is None else column * weights
            for levels, own in zip(codes, sums, strict=True):
                own[:, k] = np.bincount(levels, weighted, len(own))
        effects, fitted = self._solve(sums, lengths, tolerance), np.empty(len(matrix))
        for k, column in enumerate(matrix.T):
            for levels, own in zip(codes, effects, strict=True):
                column -= own[:, k].copy().take(levels, out=fitted, mode="clip")
        return effects

    def redundant(self) -> int:
        """Count the directions in which effects can move without changing any fitted value.

        Connected factors have one for each factor after the first. If S is not factorised and there
        are three or more factors, the count is a lower bound.
        """
        if self.direct and len(self._places) > 1:
            return int(np.count_nonzero(self._scale)) - self._inverse_root.shape[1]
        count = 0
        for f, place in self._places.items():
            links = self._cross[:, place] if len(self._places) > 1 else self._cross
            rows, size = links.shape[0], sum(links.shape)
            starts = np.pad(links.indptr, (0, size - rows), "edge")
            graph = sparse.csr_array((links.data, links.indices + rows, starts), (size, size))
            unused = np.sum(self.totals[f] == 0) + np.sum(self.totals[self.largest] == 0)
            count += csgraph.connected_components(graph, directed=False)[0] - int(unused)
        return count

    @cached_property
    def tags(self) -> list[Floats]:
        """A random one of those directions. An estimable combination is orthogonal to it."""
        rng = np.random.default_rng(0)
        drawn = [rng.normal(size=len(totals)) * (totals > 0) for totals in self.totals]
        values = sum(own[levels] for own, levels in zip(drawn, self.cells, strict=True))
        fitted = self.demean(list(self.cells), self.weights, np.array(values)[:, None])
        return [own - found[:, 0] for own, found in zip(drawn, fitted, strict=True)]

    def loadings(self, mixtures: Sequence[sparse.csr_array]) -> Floats:
        """Return the shared part of a root of (D'WD)⁻¹, for some linear combinations of effects.

        `mixtures` has each factor's multipliers (combinations, levels). A level of the largest
        factor also has an independent error, whose variance is 1 over its total weight.
        """
        scaled = [
            own @ sparse.diags_array(s) for own, s in zip(mixtures, self._scales, strict=True)
        ]
        if not self._places:
            return np.zeros((scaled[0].shape[0], 0))
        rest = sparse.hstack([scaled[f] for f in self._places], format="csr")
        return (rest - scaled[self.largest] @ self._cross) @ self.root

    @cached_property
    def root(self) -> Floats:
        """A square root of the pseudo-inverse of the scaled S."""
        if self.direct:
            return self._inverse_root
        rng, draws = np.random.default_rng(0), []
        for _ in range(_SIMULATIONS // _AT_ONCE):
            noise = rng.normal(size=(_AT_ONCE, len(self.weights))) / np.sqrt(self.weights)
            effects = self.demean(list(self.cells), self.weights, noise.T, 1e-6)
            draws.append(
                np.vstack([effects[f] * np.sqrt(self.totals[f])[:, None] for f in self._places])
            )
        return np.hstack(draws) / np.sqrt(_SIMULATIONS)

    def _solve_reduced(self, targets: Floats, tolerance: float) -> Floats:
        if not self.direct:
            solution, converged = self._conjugate_gradients(targets, tolerance, MOST_ITERATIONS)
            self.converged &= converged
            return solution
        # Well-connected levels need so few iterations that these are quicker than forming S.
        if len(self._scale) > _ALWAYS_FACTORISED:
            solution, converged = self._conjugate_gradients(targets, tolerance, _FEW_ITERATIONS)
            if converged:
                return solution
        return self._inverse_root @ (self._inverse_root.T @ targets)

    def _block(self, f: int, g: int) -> sparse.csr_array:
        rows, columns = self.cells[f], self.cells[g]
        entries = self.weights * self._scales[f][rows] * self._scales[g][columns]
        shape = len(self.totals[f]), len(self.totals[g])
        return sparse.csr_array((entries, (rows.astype(np.int32), columns.astype(np.int32))), shape)

    def _schur_complement(self) -> Floats:
        """Return the scaled S. Only its upper triangle is valid."""
        cross, schur = self._cross, self._gram.toarray(order="F")
        count, size = cross.shape
        if _SPARSE_COST * np.sum(np.diff(cross.indptr).astype(float) ** 2) < count * size**2:
            return schur - (cross.T.tocsr() @ cross).toarray()
        step = 1_000_000 // size
        for start in range(0, count, step):
            block = cross[start : start + step].toarray().T
            schur = blas.dsyrk(-1.0, block, 1.0, schur, overwrite_c=True)
        return schur

    @cached_property
    def _inverse_root(self) -> Floats:
        """The root (m, rank) from a pivoted Cholesky factor, made orthogonal to the null space."""
        size = len(self._scale)
        with one_blas_thread():
            if not size or (schur := self._schur_complement()).diagonal().max() <= _ZERO_PIVOT:
                return np.zeros((size, 0))
            factor, pivots, rank, _ = lapack.dpstrf(schur, _ZERO_PIVOT)
            inverse = invert_triangle(np.triu(factor[:rank, :rank]))
            null = np.vstack([-inverse @ factor[:rank, rank:], np.eye(size - rank)])
            null, root = np.linalg.qr(null)[0], np.pad(inverse, ((0, size - rank), (0, 0)))
            root -= null @ (null.T @ root)
        return np.ascontiguousarray(root[np.argsort(pivots)])

    def _conjugate_gradients(
        self, targets: Floats, tolerance: float, most: int
    ) -> tuple[Floats, bool]:
        """Solve for all the columns together, and say whether all of them converged."""
        solution, live = np.zeros_like(targets), np.arange(targets.shape[1])
        found, residual, direction = solution.copy(), targets.copy(), targets.copy()
        squares = np.einsum("ij,ij->j", residual, residual)
        for iteration in range(most):
            if not (going := squares > tolerance**2).all():
                solution[:, live], live, squares = found, live[going], squares[going]
                found, residual, direction = (
                    a.compress(going, 1) for a in (found, residual, direction)
                )
            if not len(live):
                return solution, True
            report_progress(f"absorbing the fixed effects, iteration {iteration:,}")
            image = self._gram @ direction - self._cross.T @ (self._cross @ direction)
            step = squares / np.einsum("ij,ij->j", direction, image)
            found += step * direction
            residual -= step * image
            previous, squares = squares, np.einsum("ij,ij->j", residual, residual)
            direction = residual + squares / previous * direction
        solution[:, live] = found
        return solution, False
