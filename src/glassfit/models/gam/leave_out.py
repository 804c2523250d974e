"""Predict each row as if it, or its whole cluster, had been left out of the fit.

The penalties and the working observations are held fixed. So the result is exact for a Gaussian fit
with known penalties, and is one step of Fisher scoring for any other likelihood.
"""

from collections.abc import Iterator

import numpy as np

from glassfit.models.gam.penalised_fit import Solution
from glassfit.models.gam.reml import Ridge
from glassfit.models.gam.working_model import Sample
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.schema import batches

# Nearer to 1, the rounding and the fit's tolerance would decide the result.
_MAX_LEVERAGE = 1 - 1e-6
_MAX_TUNED_SHARE = 0.2
# Up to the first factor, a 95% band still covers about 94%. From the second, it is widened in full.
_NOTABLE_FACTORS = (1.03, 1.06)


def leave_out(sample: Sample, solution: Solution) -> tuple[Floats, Floats]:
    """Return each row's held-out sum of terms, and its posterior variance."""
    fit, (target, precision, factors) = solution.fit, solution.working
    result, variance = np.empty((2, len(sample)))
    if sample.clusters is None:
        for rows, design in sample.chunks():
            fitted, squares = design @ fit.coefficients, (fit.whiten(design) ** 2).sum(axis=1)
            leverage = np.minimum(precision[rows] * squares, _MAX_LEVERAGE)
            result[rows] = fitted - leverage / (1 - leverage) * (target[rows] - fitted)
            variance[rows] = squares / (1 - leverage)
        return result, fit.variance * variance
    for members in _clusters_of_equal_size(sample.clusters, sample.chunk_rows):
        design = sample.design(members.ravel())
        fitted = (design @ fit.coefficients).reshape(members.shape)
        terms = fit.whiten(design).reshape(*members.shape, -1)
        own = np.ones(members.shape) if factors is None else factors[members]
        both = np.dstack([own[..., None] * terms, target[members] - own * fitted])
        both = _decorrelate(both, precision[members], fit.cluster_penalty)
        # In the axes of this decomposition, removing a cluster is like removing unrelated rows.
        left, singular, right = np.linalg.svd(both[..., :-1], full_matrices=False)
        leverage = np.minimum(singular**2, _MAX_LEVERAGE)
        pull = np.einsum("cik,ci->ck", left, both[..., -1]) * singular / (1 - leverage)
        along = terms @ right.transpose(0, 2, 1)
        result[members] = fitted - np.einsum("cik,ck->ci", along, pull)
        lost = np.einsum("cik,ck->ci", along**2, leverage / (1 - leverage))
        variance[members] = (terms**2).sum(axis=2) + lost
    return result, fit.variance * variance


def optimism(sample: Sample, solution: Solution) -> float:
    """Return the factor by which new errors exceed these, since all the rows chose the penalties.

    It is that of Akaike's final prediction error, with a parameter for each penalty that is below
    its upper bound. They are chosen from the residual degrees of freedom.
    """
    return _final_prediction_error(solution.fit, solution.fit.residual_df(len(sample)))


def _final_prediction_error(fit: Ridge, freedom: float) -> float:
    share = min(np.count_nonzero(fit.logs < fit.penalties.upper) / freedom, _MAX_TUNED_SHARE)
    return float(np.sqrt((1 + share) / (1 - share)))


def understatement(sample: Sample, solution: Solution) -> tuple[float, float]:
    """Return the factors by which the noise and the standard errors are too small, if that is much.

    With many columns for the rows, some curves follow the noise. That hides some of it, as in
    `optimism`, and those curves are also wrong by more than their bands allow. And the bound on the
    shrinkage of linear terms makes REML put some of the noise down to them. The residual variance
    on its degrees of freedom does not have that bias.
    """
    fit = solution.fit
    freedom = max(1.0, len(sample) - fit.total_df)
    noise = tuning = _final_prediction_error(fit, freedom)
    if fit.products.rows is not None and sample.clusters is None:
        penalty = fit.ridge @ fit.coefficients**2 / fit.variance
        noise *= np.sqrt(max(1.0, float(len(sample) - 1 - penalty) / freedom))
    share = np.interp(noise, _NOTABLE_FACTORS, (0, 1))
    # The square root was chosen by simulation, so that intervals of the mean reach their level.
    return float(noise**share), float((noise * np.sqrt(tuning)) ** share)


def _decorrelate(array: Floats, precision: Floats, penalty: float) -> Floats:
    """Transform (clusters, rows, columns) so that each cluster's rows have independent noise."""
    totals = precision.sum(axis=1, keepdims=True)
    means = np.einsum("ci,cij->cj", precision / totals, array)
    removed = (1 - np.sqrt(penalty / (totals + penalty))) * means
    return np.sqrt(precision)[..., None] * (array - removed[:, None, :])


def _clusters_of_equal_size(clusters: Ints, most_rows: int) -> Iterator[Ints]:
    """Yield the positions of the rows of some clusters, as (clusters, rows in each)."""
    sizes, order = np.bincount(clusters), np.argsort(clusters, kind="stable")
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes).tolist():
        alike = starts[sizes == size]
        for some in batches(len(alike), max(1, most_rows // size)):
            yield order[alike[some, None] + np.arange(size)]
