"""Contributions, row notes and the errors of combinations of rows, for fixed effects."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.surface import Points, Spread, SpreadOf, Surface, flat_weights
from glassfit.errors import listing
from glassfit.models.linear.absorbed.absorbed_effects import AbsorbedEffects, EffectErrors
from glassfit.models.linear.coefficients import Coefficients, linear_breakdown
from glassfit.numerics.arrays import Floats
from glassfit.numerics.least_squares.basis import Basis
from glassfit.tables.formulas.design import Design, Terms
from glassfit.tables.row_notes import RowNote

_ROUNDING = 1e-13
_CELLS_AT_ONCE = 250_000


def absorbed_breakdown(
    absorbed: AbsorbedEffects, model: Coefficients, base: float, values: Floats, request: Request
) -> Breakdown:
    """Explain coded rows, given the reference row's output `base`.

    An absorbed column contributes its level's effect minus that of the reference row's level.
    """
    reference, positions = request.reference[None, :], absorbed.positions
    result = linear_breakdown(model, base, values, request)
    changes = absorbed.effects(values) - absorbed.effects(reference)
    result.contributions[:, positions] += changes
    result = replace(result, output=result.output + changes.sum(axis=1))
    if result.contributions_std is None or model.root is None:
        return result
    for rows in absorbed.chunks(len(values), len(positions)):
        count, slots = rows.stop - rows.start, absorbed.slots(values[rows])
        start = np.repeat(absorbed.slots(reference), count, axis=0)
        errors = [
            absorbed.errors(absorbed.indicators(slots[:, [f]]) - absorbed.indicators(start[:, [f]]))
            for f in range(len(positions))
        ]
        # The contributions' errors that come from the slopes, with shape (rows, columns, rank).
        by_column = model.terms.changes(values[rows], request.reference)
        roots = np.stack([change @ model.root[terms] for change, terms in by_column], axis=1)
        for j, own in zip(positions, errors, strict=True):
            roots[:, j] -= own.terms @ model.root
            variances = np.einsum("ir,ir->i", roots[:, j], roots[:, j]) + own.variances
            result.contributions_std[rows, j] = np.sqrt(variances)
        if result.contributions_covariance is not None:
            result.contributions_covariance[rows] = _covariances(roots, positions, errors)
    return result


def absorbed_notes(
    absorbed: AbsorbedEffects, design: Design, basis: Basis, values: Floats
) -> Iterator[RowNote]:
    """Note the coded rows that need an effect or a term which has no estimate."""
    yield from absorbed.notes(design.columns, values)
    if len(aliased := basis.aliases.terms):
        broken = basis.broken_aliases(absorbed.within(values, design.design(values)))
        for row in np.flatnonzero(broken.any(axis=1) & absorbed.estimated(values)).tolist():
            names = listing((design.names[term] for term in aliased[broken[row]]), 3)
            text = f"this row's {names} is not what its levels and other terms had in fitting"
            yield row, f"{text}, and the effect of that has no estimate"


def _covariances(roots: Floats, positions: list[int], errors: list[EffectErrors]) -> Floats:
    covariances = roots @ roots.mT
    for j, first in zip(positions, errors, strict=True):
        for k, second in zip(positions, errors, strict=True):
            if j == k:
                covariances[:, j, j] += first.variances
            elif first.shared.size and second.shared.size:
                covariances[:, j, k] += np.einsum("ij,ij->i", first.shared, second.shared)
        covariances[first.lost, j] = covariances[first.lost, :, j] = np.nan
    return covariances


class AbsorbedSurface(Surface):
    """The linear predictor, with errors from the slopes' `root` and from the fixed effects."""

    has_errors = True

    def __init__(
        self,
        scores: Callable[[Floats], Floats],
        batch_rows: int,
        absorbed: AbsorbedEffects,
        terms: Terms,
        root: Floats,
    ) -> None:
        super().__init__(scores, batch_rows)
        self._absorbed, self._terms, self._root = absorbed, terms, root

    def at(self, points: Points, with_errors: bool) -> tuple[Floats, SpreadOf | None]:
        def spread(weights: Floats, slopes: Floats, full: bool) -> Spread:
            chunks = self._absorbed.chunks(points.shape[0], weights.shape[2])
            parts = [
                self._variances(points.take(some), weights[some], slopes[some, ..., 0], full)
                for some in chunks
            ]
            return Spread(np.concatenate(parts))

        return super().at(points, False)[0], spread

    def _variances(self, points: Points, weights: Floats, slopes: Floats, full: bool) -> Floats:
        blocks, count = points.shape[0], weights.shape[2]
        terms, mixtures = self._sums(points, weights, slopes)
        errors = self._absorbed.errors(mixtures)
        root = (terms - errors.terms) @ self._root
        if not full:
            return (np.einsum("cr,cr->c", root, root) + errors.variances).reshape(blocks, count)
        root = np.where(errors.lost[:, None], np.nan, np.hstack([root, errors.shared]))
        root = root.reshape(blocks, count, root.shape[1])
        own = (errors.own[b * count : (b + 1) * count] for b in range(blocks))
        return root @ root.mT + np.array([(each @ each.T).toarray() for each in own])

    def _sums(
        self, points: Points, weights: Floats, slopes: Floats
    ) -> tuple[Floats, sparse.csr_array]:
        """Return each combination's weighted sums of the terms and of the levels' indicators."""
        absorbed, count = self._absorbed, weights.shape[2]
        total, sums, sizes = points.shape[0] * count, 0, 0
        for blocks, draws in points.pieces(_CELLS_AT_ONCE // (self._terms.width + count) + 1):
            values = np.array(points.take(blocks, draws).rows(), order="F")
            flat = flat_weights(weights[blocks, draws], slopes[blocks, draws])
            block, combination, point = np.nonzero(flat)
            places = (blocks.start + block) * count + combination, block * flat.shape[2] + point
            combine = sparse.csr_array(
                (flat[block, combination, point], places), (total, len(values))
            )
            terms = sparse.csr_array(self._terms.design(values) - absorbed.origin)
            rows = sparse.hstack([terms, absorbed.indicators(absorbed.slots(values))], format="csr")
            sums, sizes = sums + combine @ rows, sizes + abs(combine) @ abs(rows)
        # What cancels must be exactly zero, or it would look like a combination of levels.
        kept = sparse.csr_array((abs(sums) - _ROUNDING * sizes > 0) * sums)
        return kept[:, : self._terms.width].toarray(), kept[:, self._terms.width :]
