"""Principal component regression on standardised columns."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from glassfit.models.linear.selection import cross_validation as cv
from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.models.linear.selection.standardise import (
    SVD,
    LinearFit,
    Standardised,
    standardise,
    truncated_svd,
)
from glassfit.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class ComponentFit(LinearFit):
    """A regression on the leading principal components of a design matrix of rank r."""

    saved_name = "ComponentFit"

    loadings: Floats  # (components, p) on z-scored columns; the largest in each row is positive
    explained_variance: Floats  # (r,) each component's share of the columns' variance
    explained_target: Floats  # (r,) each component's share of the target's variance
    cv_error: Floats  # (r + 1,) held-out mean squared error of 0 to r components; empty if untuned
    cv_std_error: Floats  # (r + 1,)

    @property
    def components(self) -> int:
        """The number of components in use."""
        return len(self.loadings)


def fit_components(
    sample: Sample, *, components: int | None = None, rule: cv.Rule = "min", folds: int = cv.FOLDS
) -> ComponentFit:
    """Regress on the given number of leading components, or else on a cross-validated number.

    The number is capped at the rank of the design matrix. Components of equal variance, as in a
    balanced experiment, are kept together, because only rounding error would decide their order.
    """
    data = standardise(sample)
    svd = truncated_svd(data)
    error = std_error = np.empty(0)
    if components is None:
        counts = np.arange(len(svd.values) + 1)
        candidates = partial(_coef, counts=counts)
        error, std_error = cv.cross_validate(sample, truncated_svd, candidates, len(counts), folds)
        components = cv.best_candidate(data, error, std_error if rule == "1se" else None)
    used = _round_up_ties(svd, np.array([components]))
    coef = _coef(data, svd, used)[0]
    return ComponentFit(
        intercept=float(data.intercepts(coef)),
        coef=coef,
        loadings=_fix_signs(svd.directions[: used[0]]),
        explained_variance=svd.values**2 / data.varies[:-1].sum(),
        explained_target=svd.target**2,
        cv_error=error,
        cv_std_error=std_error,
    )


def _coef(data: Standardised, svd: SVD, counts: Ints) -> Floats:
    """Return the coefficients (k, p) for each number of components (k,)."""
    steps = svd.directions * (svd.target / svd.values)[:, None]
    totals = np.cumsum(np.vstack([np.zeros(steps.shape[1]), steps]), axis=0)
    return data.unscale(totals[_round_up_ties(svd, counts)])


def _round_up_ties(svd: SVD, counts: Ints) -> Ints:
    """Cap each count at the rank, and raise it to the end of any run of equal singular values."""
    drops = np.flatnonzero(-np.diff(svd.values) > svd.rounding[:-1] + svd.rounding[1:])
    ends = np.concatenate([[0], drops + 1, [len(svd.values)]])
    return ends[np.searchsorted(ends, np.minimum(counts, ends[-1]))]


def _fix_signs(directions: Floats) -> Floats:
    """Flip each row so that its largest entry is positive. In a near tie, the first one counts."""
    size = np.abs(directions)
    leads = [row[np.argmax(s >= s.max() - 1e-6)] for row, s in zip(directions, size, strict=True)]
    return directions * np.sign(leads)[:, None]
