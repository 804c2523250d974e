"""A whole maximum-likelihood fit, and the linear predictors with uncertainty that it gives."""

import operator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from glassfit.models.glm.separation import Marker, find_separation
from glassfit.numerics import irls
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.least_squares.qr import lengths
from glassfit.numerics.likelihoods import (
    Family,
    Local,
    LogLink,
    Rows,
    RowSource,
    Softmax,
    fold_rows,
    gram,
)
from glassfit.numerics.parts import Parts

# Under separation, the ridge that keeps the free directions finite.
_PULL = 1e-6
_ROUNDING = 1e-7


def undetermined(drift: Floats, std: Floats) -> Bools:
    """Mark the quantities that the free directions move by more than rounding."""
    return drift > _ROUNDING * std


@dataclass(frozen=True)
class Predictor:
    """The coefficients (…, q) of some linear predictors; zero for an aliased term.

    `root` (…, q, a) is a square root of their covariance. `free` (…, q, b) spans the directions
    that separation leaves without an estimate, each about as long as the least standard error.
    """

    saved_name = "Predictor"

    solution: Floats
    root: Floats
    free: Floats

    def __post_init__(self) -> None:
        if not self.solution.shape == self.root.shape[:-1] == self.free.shape[:-1]:
            raise ValueError("the coefficients do not match their covariance")

    def along(self, contrast: Floats) -> "Predictor":
        """Combine several predictors into one."""
        parts = (self.solution, self.root, self.free)
        return Predictor(*(np.tensordot(contrast, part, 1) for part in parts))

    def dispersed(self, dispersion: float) -> "Predictor":
        """Scale the covariance. If the dispersion is NaN, so is every standard error."""
        size = np.sqrt(dispersion)
        return replace(self, root=self.root * size, free=self.free * np.nan_to_num(size, nan=1))

    def unbounded(self, combinations: Floats) -> Bools:
        """Mark the combinations (n, q) of one predictor's coefficients that have no estimate."""
        if not self.free.size:
            return np.zeros(len(combinations), dtype=bool)
        std = np.nan_to_num(lengths((combinations @ self.root).T))
        return undetermined(lengths((combinations @ self.free).T), std)

    def std(self, combinations: Floats) -> Floats:
        """Return their standard errors, NaN for those without an estimate."""
        return np.where(self.unbounded(combinations), np.nan, lengths((combinations @ self.root).T))


class Solution(NamedTuple):
    """Flat parameters for the orthonormal terms, with what `Predictor` and `separation` describe.

    Under separation the deviance is its limit, and `root` is that of the fixed directions.
    """

    parameters: Floats
    root: Floats
    free: Floats
    ruled_out: Marker | None
    deviance: float
    converged: bool

    def predictors(self, family: Family, to_terms: Floats) -> Predictor:
        """Express the family's scores in other terms, given (q, r) from these to those."""
        contrasts = family.contrasts

        def mapped(matrix: Floats) -> Floats:
            blocks = matrix.reshape(contrasts.shape[1], to_terms.shape[1], matrix.shape[1])
            return to_terms @ np.tensordot(contrasts, blocks, 1)

        solution = mapped(self.parameters[:, None])[..., 0]
        return Predictor(solution, mapped(self.root), mapped(self.free))


def maximise(
    family: Family, sources: Parts[RowSource], start: Floats, total: float, row_weight: float
) -> Solution:
    """Fit rows of weight `total`, until a step gains next to nothing for one of `row_weight`."""
    objective, size = irls.likelihood(family, sources), len(start)
    at = irls.Optimum(start, objective(start), False)
    curvature = float(np.trace(at.local.information)) / size
    at = irls.newton(objective, at, curvature, total, 1e-11 * curvature * row_weight)
    ruled_out, free, fixed = None, np.zeros((size, 0)), np.eye(size)
    root = irls.inverse_root(at.local.information)
    # Along a free direction the information has vanished together with the gain.
    if not at.converged or lengths(root.ravel()) > 1e2 / np.sqrt(curvature):
        ruled_out, free, fixed = find_separation(family, sources, at.parameters, curvature)
        # A small gain says little of directions with little information, so finish those.
        if fixed.size:
            at = _within(objective, at.parameters, fixed, 0.0, curvature, total)
    information = at.local.information
    if isinstance(family, LogLink) and family.power != 1:
        # Standard errors are by custom from the expected information, not the observed.
        information = _expected_information(family, sources, at.parameters)
    root = fixed @ irls.inverse_root(fixed.T @ information @ fixed) if fixed.size else fixed
    parameters, converged = at.parameters, at.converged
    if free.size:
        anchor = start + fixed @ ((parameters - start) @ fixed)
        # A slight ridge places the free directions, so that no stopping rule decides them.
        pull = _PULL * min(curvature, 1.0)
        parameters = _within(objective, anchor, free, pull, curvature, total).parameters
        converged = converged or not fixed.size
    deviance = max(2 * at.local.loss, 0.0)
    return Solution(parameters, root, free / np.sqrt(curvature), ruled_out, deviance, converged)


def _expected_information(family: LogLink, sources: Parts[RowSource], parameters: Floats) -> Floats:
    def work(rows: Rows) -> Floats:
        return gram(rows.terms, rows.weights * family.mean(parameters, rows) ** (2 - family.power))

    return fold_rows(sources, work, operator.add)


def _within(
    objective: irls.Objective,
    anchor: Floats,
    directions: Floats,
    pull: float,
    curvature: float,
    total: float,
) -> irls.Optimum:
    """Minimise along orthonormal `directions` only, with a ridge of `pull` towards the anchor."""

    def restricted(shift: Floats) -> Local:
        loss, score, information = objective(anchor + directions @ shift)
        with np.errstate(all="ignore"):  # a step that overflows is halved
            return Local(
                loss + pull * float(shift @ shift) / 2,
                score @ directions - pull * shift,
                directions.T @ information @ directions + pull * np.eye(len(shift)),
            )

    zeros = np.zeros(directions.shape[1])
    best = irls.newton(restricted, irls.Optimum(zeros, restricted(zeros), False), curvature, total)
    parameters = anchor + directions @ best.parameters
    return irls.Optimum(parameters, objective(parameters), best.converged)


def maximise_firth(family: Softmax, sources: Parts[RowSource], start: Floats) -> Solution:
    """Fit by Firth's penalised likelihood, whose maximum is always finite."""
    parameters, local, converged = irls.firth(family, sources, start)
    root = irls.inverse_root(local.information)
    return Solution(parameters, root, root[:, :0], None, 2 * local.loss, converged)
