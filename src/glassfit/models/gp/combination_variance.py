"""The variances of weighted sums of a process's outputs, in the solver's units.

The weights have shape (blocks, combinations, points), and the rows are the blocks' points in order.
The result has shape (blocks, combinations), or if `full` a covariance matrix for each block.
"""

from functools import partial

import numpy as np

from glassfit.core.breakdown import Uncertainty
from glassfit.models.gp.experts import Experts
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.kernels import KERNELS, distance_factors
from glassfit.models.gp.level_effects import level_codes
from glassfit.models.gp.level_errors import level_weights
from glassfit.models.gp.mixed_features import MixedFeatures, combined, each_product, stacked
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.prior import Inputs
from glassfit.models.gp.queries import Moments, Process
from glassfit.numerics import dense
from glassfit.numerics.arrays import Floats
from glassfit.numerics.blas_threads import share_out
from glassfit.tables.schema import batches

# A tile of the kernel that stays in the processor's cache.
_TILE_CELLS, _LEAST_TILE_ROWS = 24_000, 24
_CELLS_AT_ONCE, _MOST_THREADS = 4_000_000, 4


def squares(vectors: Floats, full: bool) -> Floats:
    """Return the squared lengths of each block's vectors, or if `full` all their dot products."""
    return _paired(vectors, vectors, full)


def local_covariances(
    posterior: Posterior, kernel: str, rows: Inputs, keep: bool
) -> tuple[Floats, Floats]:
    """Return K ∘ ZSZᵀ between some rows and the training rows if `keep`, and its product with α."""
    prior, backend, count = posterior.prior, posterior.prior.backend, len(posterior.alpha)
    cross, means = np.empty((len(rows) * keep, count)), np.empty(len(rows))
    scaled = backend.put(rows.local * prior.signal)
    left = backend.put(distance_factors(rows.kernel / prior.lengthscales)[0])
    right = backend.put(distance_factors(prior.points)[1].T.copy())
    local = backend.put(prior.inputs.local.T.copy())
    pulls = backend.put(prior.inputs.local * posterior.alpha[:, None])

    def fill(some: slice) -> None:
        tile = KERNELS[kernel](left[some] @ right, False, backend.xp)[0]
        if keep:
            np.multiply(backend.get(tile), backend.get(scaled[some] @ local), out=cross[some])
            means[some] = cross[some] @ posterior.alpha
        else:
            means[some] = backend.get(backend.xp.einsum("pl,pl->p", tile @ pulls, scaled[some]))

    if backend is dense:
        # Variances go on to large products, whose BLAS threads spin on the other cores meanwhile.
        size = max(_LEAST_TILE_ROWS, 2 * _TILE_CELLS // count)
        share_out(fill, list(batches(len(rows), size)), 1 if keep else _MOST_THREADS)
    else:
        fill(slice(None))
    return cross, means


def exact_variances(
    state: GPState, mixed: MixedFeatures, cross: Floats, weights: Floats, full: bool
) -> Floats:
    """Return the exact solver's variances, given the rows' `local_covariances`."""
    posterior, prior = state.posterior, state.posterior.prior
    shared, c = mixed.global_sums(weights, prior.global_variance, prior.inputs.shared)
    scaled, rows = shared * prior.global_variance, mixed.inputs
    c += stacked(combined(weights, cross))
    white = posterior.whiten(c).reshape(*weights.shape[:2], -1)
    before = _local_prior(posterior, state.structure.kernel, rows, weights, full)
    return _not_negative(before + _paired(scaled, shared, full) - squares(white, full))


def dropped_variances(posterior: Posterior, rows: Inputs, weights: Floats, full: bool) -> Floats:
    """Return the errors of leaving out the columns that the fit switched off.

    Such a column's effect is estimated as zero, but is not known to be. Each of its features gets
    the mean squared error of zero as its coefficient, were it added to the fit as a linear term.
    """
    off = posterior.prior.signal == 0
    features = posterior.prior.inputs.local[:, off].T
    variance = 1 / (1 + np.sum(posterior.whiten(features.copy()) ** 2, axis=1))
    estimate = variance * np.einsum("fi,i->f", features, posterior.alpha)
    return squares(combined(weights, rows.local[:, off] * np.sqrt(variance + estimate**2)), full)


def expert_variances(
    state: GPState, experts: Experts, values: Floats, weights: Floats, full: bool
) -> Floats:
    """Return the local solver's variances. Each expert answers for its share of each point.

    The global weights are common to all the experts, so their part is exact. The experts' own
    errors are taken as independent where they answer for different points, and as equal where they
    share a point. Dividing each one's variance by its mean share does both.
    """
    blocks, width, count = weights.shape
    features, trend = state.features, experts.trend
    shares = experts.shares(features, values).tocsc()
    result = np.zeros((blocks, width, width) if full else (blocks, width))
    left = np.zeros((blocks, width, len(trend.weights)))
    asked = np.flatnonzero(np.diff(shares.indptr))
    for j, expert in zip(
        asked, experts.each(state.process, state.observations, asked), strict=True
    ):
        share = shares[:, [j]].toarray().reshape(blocks, count)
        touched, most = np.flatnonzero(share.any(axis=1)), np.count_nonzero(share, axis=1).max()
        for some in batches(len(touched), _CELLS_AT_ONCE // (most * len(expert.alpha)) + 1):
            own = touched[some]
            kept = np.argsort(share[own] == 0, axis=1, kind="stable")[:, :most]
            part = np.take_along_axis(share[own], kept, axis=1)[:, None, :]
            a = np.take_along_axis(weights[own], kept[:, None, :], axis=2) * part
            rows = features.inputs(values[(own[:, None] * count + kept).ravel()])
            cross = local_covariances(expert, state.structure.kernel, rows, True)[0]
            white = expert.whiten(stacked(combined(a, cross)))
            local = _local_prior(expert, state.structure.kernel, rows, a, full)
            local -= squares(white.reshape(len(own), width, -1), full)
            left[own] += combined(a, rows.shared) - expert.compensation(white).reshape(
                len(own), width, -1
            )
            total, shared = np.abs(a).sum(axis=2), np.abs(a * part).sum(axis=2)
            factor = np.sqrt(experts.volatility[j] * total / np.where(shared > 0, shared, 1))
            result[own] += _not_negative(local) * squares(factor[:, :, None], full)
    return result + squares(dense.product(stacked(left), trend.root).reshape(left.shape), full)


def level_variances(state: GPState, values: Floats, weights: Floats, full: bool) -> Floats:
    """Return what the errors of large categories' effects add. Each level has its own error."""
    blocks, width, count = weights.shape
    result = np.zeros((blocks, width, width) if full else (blocks, width))
    for levels in state.features.levels:
        if not state.features.weighted[levels.column]:
            continue
        cells, query = values[:, levels.column], partial(_level_moments, levels.column)
        cuts = batches(len(values), state.batch_rows)
        slopes = np.vstack([state.query(query, values[rows]).means for rows in cuts])
        codes = level_codes(cells).reshape(blocks, count)
        same = (codes[:, :, None] == codes[:, None, :]).astype(float)
        for errors in (slopes * np.sqrt(levels.variance_of(cells))).T:
            a = weights * errors.reshape(blocks, 1, count)
            result += _paired(each_product(a, same), a, full)
    return _not_negative(result)


def _level_moments(
    column: int, process: Process, posterior: Posterior, values: Floats, _: Uncertainty
) -> Moments:
    rows = process.features.inputs(values)
    return Moments(level_weights(process.features, posterior, rows, column), None)


def _local_prior(
    posterior: Posterior, kernel: str, rows: Inputs, weights: Floats, full: bool
) -> Floats:
    """Return the prior variances without the global features."""
    prior, (blocks, width, count) = posterior.prior, weights.shape
    used = weights.any(axis=0)
    most = max(1, used.sum(axis=1).max())
    if not full and 4 * width * most**2 < count**2:
        # Each combination has few of the points, so make it a block of its own.
        kept = np.argsort(~used, axis=1, kind="stable")[:, :most]
        own = rows.without_globals().take((count * np.arange(blocks)[:, None, None] + kept).ravel())
        few = np.take_along_axis(weights, kept[None], axis=2).reshape(-1, 1, most)
        return _local_prior(posterior, kernel, own, few, False).reshape(blocks, width)
    factors = (*distance_factors(rows.kernel / prior.lengthscales), rows.local * prior.signal)
    left, right, scaled, local = (
        each.reshape(blocks, count, each.shape[1]) for each in (*factors, rows.local)
    )
    product = np.empty(weights.shape)
    for some in batches(blocks, _TILE_CELLS // count**2 + 1):
        for part in batches(count, max(_LEAST_TILE_ROWS, _TILE_CELLS // count)):
            tile = KERNELS[kernel](each_product(left[some, part], right[some].mT), False, np)[0]
            tile *= each_product(scaled[some, part], local[some].mT)
            product[some, :, part] = each_product(weights[some], tile.mT)
    return _paired(product, weights, full)


def _paired(a: Floats, b: Floats, full: bool) -> Floats:
    return each_product(a, b.mT) if full else np.einsum("bcp,bcp->bc", a, b)


def _not_negative(variances: Floats) -> Floats:
    diagonal = variances if variances.ndim == 2 else np.einsum("bcc->bc", variances)
    np.maximum(diagonal, 0, out=diagonal)
    return variances
