"""The maximum-likelihood fit, which handles separation, and the linear predictors that it gives.

The terms are orthonormal under the rows' weights. So the information is as well conditioned as the
likelihood allows, whatever the columns' units, and its Cholesky factor is accurate enough.
"""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glassfit.models.glm.separation import Family, Marker, find_separation
from glassfit.numerics import irls
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.irls import Iterate, Objective, Quadratic, Rows, RowSource, Step
from glassfit.numerics.least_squares.qr import lengths
from glassfit.numerics.likelihoods import Binomial, Likelihood, Multinomial, Tweedie
from glassfit.numerics.parts import Parts

# Under separation, this ridge penalty keeps the estimates finite in the free directions.
_SEPARATION_RIDGE = 1e-6
_ROUNDING = 1e-7
# With a canonical link, the observed information equals the expected.
_CANONICAL = (Tweedie(1.0), Binomial("logit"))


def undetermined(movement: Floats, std: Floats) -> Bools:
    """Mark the quantities whose `movement` along the free directions is more than rounding."""
    return movement > _ROUNDING * std


@dataclass(frozen=True)
class Predictor:
    """The coefficients (…, q) of some linear predictors. An aliased term has zero.

    `root` (…, q, a) is a square root of their covariance. `free` (…, q, b) spans the directions in
    which separation leaves no finite estimate. Each is about as long as the smallest standard
    error.
    """

    saved_name = "Predictor"

    solution: Floats
    root: Floats
    free: Floats

    def __post_init__(self) -> None:
        if not self.solution.shape == self.root.shape[:-1] == self.free.shape[:-1]:
            raise ValueError("the coefficients do not match their covariance")

    def along(self, contrast: Floats) -> "Predictor":
        """Return the single predictor that is a linear combination of these."""
        parts = (self.solution, self.root, self.free)
        return Predictor(*(np.tensordot(contrast, part, 1) for part in parts))

    def with_dispersion(self, dispersion: float) -> "Predictor":
        """Scale the covariance. If the dispersion is NaN, so is every standard error."""
        size = np.sqrt(dispersion)
        return replace(self, root=self.root * size, free=self.free * np.nan_to_num(size, nan=1))

    def unbounded(self, combinations: Floats) -> Bools:
        """Mark the combinations (n, q) of one predictor's coefficients with no finite estimate."""
        if not self.free.size:
            return np.zeros(len(combinations), dtype=bool)
        std = np.nan_to_num(lengths((combinations @ self.root).T))
        return undetermined(lengths((combinations @ self.free).T), std)

    def std(self, combinations: Floats) -> Floats:
        """Return the standard errors of such combinations, with NaN for the unbounded ones."""
        return np.where(self.unbounded(combinations), np.nan, lengths((combinations @ self.root).T))


class Solution(NamedTuple):
    """The flat parameters of the orthonormal terms, with `root` and `free` as in `Predictor`.

    Under separation, `ruled_out` marks the outcomes that the fit makes impossible, the deviance is
    its limit, and `root` covers only the directions that are not free.
    """

    parameters: Floats
    root: Floats
    free: Floats
    ruled_out: Marker | None
    deviance: float
    converged: bool

    def predictors(self, contrasts: Floats, to_terms: Floats) -> Predictor:
        """Return one predictor for each row of `contrasts`, in the terms that the model reports.

        `to_terms` (q, r) converts coefficients of the orthonormal terms into those.
        """

        def convert(matrix: Floats) -> Floats:
            blocks = matrix.reshape(contrasts.shape[1], to_terms.shape[1], matrix.shape[1])
            return to_terms @ np.tensordot(contrasts, blocks, 1)

        solution = convert(self.parameters[:, None])[..., 0]
        return Predictor(solution, convert(self.root), convert(self.free))


def fit_maximum_likelihood(
    likelihood: Family,
    sources: Parts[RowSource],
    start: Floats,
    total_weight: float,
    row_weight: float,
) -> Solution:
    """Maximise the likelihood, until a step's gain is negligible even for a row of `row_weight`."""
    objective, size = irls.deviance_objective(likelihood, sources), len(start)
    at = Iterate(start, objective(start))
    curvature = float(np.trace(at.quadratic.information)) / size
    newton = _Newton(curvature, total_weight)
    at = newton.minimise(objective, at, 1e-11 * curvature * row_weight)
    ruled_out, free, fixed = None, np.zeros((size, 0)), np.eye(size)
    root = irls.inverse_root(at.quadratic.information)
    # Under separation, the information in some direction vanishes together with the gain.
    if not at.converged or lengths(root.ravel()) > 1e2 / np.sqrt(curvature):
        ruled_out, free, fixed = find_separation(likelihood, sources, at.parameters, curvature)
        # Where there is little information, a small gain does not mean that the fit has converged.
        if fixed.size:
            at = newton.minimise_along(objective, at.parameters, fixed, 0.0)
    information = at.quadratic.information
    if not (isinstance(likelihood, Multinomial) or likelihood in _CANONICAL):
        # By convention, standard errors come from the expected information and not the observed.
        expected = partial(_expected_information, likelihood, at.parameters)
        information = irls.fold_rows(sources, expected, operator.add)
    root = fixed @ irls.inverse_root(fixed.T @ information @ fixed) if fixed.size else fixed
    parameters, converged = at.parameters, at.converged
    if free.size:
        # A small ridge sets the estimates in the free directions, so that they do not depend on
        # when the iterations stopped.
        anchor = start + fixed @ ((parameters - start) @ fixed)
        ridge = _SEPARATION_RIDGE * min(curvature, 1.0)
        parameters = newton.minimise_along(objective, anchor, free, ridge).parameters
        converged = converged or not fixed.size
    deviance = max(2 * at.quadratic.loss, 0.0)
    return Solution(parameters, root, free / np.sqrt(curvature), ruled_out, deviance, converged)


class _Newton(NamedTuple):
    """Newton's method, with tolerances set by a typical row's curvature and the rows' weight."""

    curvature: float
    total_weight: float

    def minimise(self, objective: Objective, at: Iterate, min_gain: float = 0.0) -> Iterate:
        """Iterate until the predictors stop changing, or a step's gain is below `min_gain`."""

        def rule(at: Iterate) -> Step:
            _, score, information = at.quadratic
            root = irls.inverse_root(information, 1e-15 * information.max())
            change = root @ (score @ root)
            # Since the terms are orthonormal, this is the root mean square change in η.
            size = float(np.linalg.norm(change) / np.sqrt(self.total_weight))
            gain = float(change @ score)
            return Step(change, negligible=size < 1e-10, last=gain < min_gain or size < 1e-8)

        rounding = 1e-14 * self.curvature * self.total_weight
        return irls.minimise(objective, at, rule, rounding, irls.MAX_STEPS)

    def minimise_along(
        self, objective: Objective, anchor: Floats, directions: Floats, ridge: float
    ) -> Iterate:
        """Move only along orthonormal `directions`, with a ridge penalty on leaving the anchor."""

        def restricted(shift: Floats) -> Quadratic:
            loss, score, information = objective(anchor + directions @ shift)
            with np.errstate(all="ignore"):  # a step that overflows is halved
                return Quadratic(
                    loss + ridge * float(shift @ shift) / 2,
                    score @ directions - ridge * shift,
                    directions.T @ information @ directions + ridge * np.eye(len(shift)),
                )

        zeros = np.zeros(directions.shape[1])
        best = self.minimise(restricted, Iterate(zeros, restricted(zeros)))
        parameters = anchor + directions @ best.parameters
        return Iterate(parameters, objective(parameters), best.converged)


def expected_curvature(likelihood: Likelihood, eta: Floats) -> Floats:
    """Return each row's expected information. The curvature is linear in y, so put y = μ."""
    with np.errstate(all="ignore"):  # the deviance, which is not used, may be undefined
        return likelihood.expand(likelihood.mean(eta), eta).curvature


def _expected_information(likelihood: Family, parameters: Floats, rows: Rows) -> Floats:
    eta = irls.linear_predictor(likelihood, parameters, rows)
    return irls.gram(rows.terms, rows.weights * expected_curvature(likelihood, eta))
