"""The rows of a fit, and the weighted least-squares problem that each step of the fit solves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from glassfit.models.gam.reml import ClusterMeans, CrossProducts
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.likelihoods import Bernoulli, StudentT, Tweedie, Univariate
from glassfit.tables.schema import batches

_CHUNK_CELLS = 2_000_000
_MIN_INFORMATION = 1e-12


class Working(NamedTuple):
    """A Gaussian observation of each row's sum of terms, with variance φ / `precision`.

    With `factors`, it is an observation of the sum of terms times the row's factor. A cluster's
    random intercept is added after that.
    """

    target: Floats
    precision: Floats
    factors: Floats | None = None

    def terms(self, design: Floats, rows: slice | Ints) -> Floats:
        """Return the terms that these rows observe."""
        return design if self.factors is None else design * self.factors[rows, None]


@dataclass(frozen=True)
class Sample:
    """The rows of a fit, without their target.

    `design` returns the `size` terms of some rows, so the whole matrix need not be held. `weights`
    multiply the rows' log likelihoods. `clusters` numbers each row's group from 0, if the groups
    have random intercepts. The coefficients must make each row of `constraints` non-negative.
    """

    design: Callable[[slice | Ints], Floats]
    size: int
    weights: Floats
    offset: Floats
    clusters: Ints | None = None
    constraints: Floats | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def chunk_rows(self) -> int:
        return _CHUNK_CELLS // self.size

    def chunks(self) -> Iterator[tuple[slice, Floats]]:
        """Yield the design matrix a few rows at a time."""
        return ((rows, self.design(rows)) for rows in batches(len(self), self.chunk_rows))

    def times(self, coefficients: Floats) -> Floats:
        """Return each row's sum of terms, without the offset."""
        return np.concatenate([design @ coefficients for _, design in self.chunks()])

    def linearise(self, likelihood: Univariate, y: Floats, fitted: Floats, own: Floats) -> Working:
        """Return the working observations of Fisher scoring, about the sums of terms `fitted`.

        `own` is each row's random intercept, which decides what is an outlier under Student's t.
        The other likelihoods are expanded at a random intercept of zero. So their fit describes the
        mean over all groups (a marginal model), which is what a new group needs.
        """
        if isinstance(likelihood, StudentT):
            fitted = fitted + own
        each = likelihood.expand(y, fitted + self.offset)
        information = each.curvature
        if isinstance(likelihood, Tweedie):
            information = np.maximum(each.mean ** (2 - likelihood.power), _MIN_INFORMATION)
        elif isinstance(likelihood, StudentT):
            # The EM weights average 1. With this factor they average the Fisher information.
            information = information * likelihood.information
        else:
            information = np.maximum(information, _MIN_INFORMATION)
        target = fitted + each.score / information
        if self.clusters is None or not isinstance(likelihood, Bernoulli):
            return Working(target, self.weights * information)
        # On the log-odds, an intercept would make a cluster's rows nearly independent wherever the
        # model is confident, and so confirm that confidence. On the scale of Pearson residuals, it
        # gives the same correlation at every probability.
        typical = np.average(y, weights=self.weights) * np.average(1 - y, weights=self.weights)
        factors = np.sqrt(information / typical)
        return Working(target * factors, self.weights * typical, factors)

    def cross_products(self, working: Working) -> CrossProducts:
        """Add up the weighted cross-products. With clusters, they are about the clusters' means."""
        means, clusters = self._cluster_means(working), self.clusters
        gram, cross, square = np.zeros((self.size, self.size)), np.zeros(self.size), 0.0
        for rows, terms in self.chunks():
            design, target = working.terms(terms, rows), working.target[rows]
            root = np.sqrt(working.precision[rows])
            if means is not None and clusters is not None:
                design = design - means.terms[clusters[rows]]
                target = target - means.target[clusters[rows]]
            design, target = design * root[:, None], target * root
            gram += design.T @ design
            cross += target @ design
            square += float(target @ target)
        return CrossProducts(
            gram, cross, square, len(self), clusters=means, constraints=self.constraints
        )

    def _cluster_means(self, working: Working) -> ClusterMeans | None:
        if self.clusters is None:
            return None
        totals = np.bincount(self.clusters, working.precision).astype(float)
        shares = working.precision / totals[self.clusters]
        terms = np.zeros((len(totals), self.size))
        for rows, design in self.chunks():
            present, members = np.unique(self.clusters[rows], return_inverse=True)
            averaging = sparse.csr_array((shares[rows], (members, np.arange(len(members)))))
            terms[present] += averaging @ working.terms(design, rows)
        target = np.bincount(self.clusters, shares * working.target).astype(float)
        return ClusterMeans(terms, target, totals)
