"""Firth's penalised likelihood, log L + ½ log det I, for two or more classes.

I is the information. The maximum is always finite, even when the classes are separated.
"""

import operator
from functools import partial

import numpy as np
from scipy.linalg import lapack

from glassfit.models.glm.maximum_likelihood import Solution
from glassfit.numerics import irls
from glassfit.numerics.arrays import Floats
from glassfit.numerics.irls import Iterate, Objective, Quadratic, Rows, RowSource, Step
from glassfit.numerics.least_squares.qr import invert_triangle
from glassfit.numerics.likelihoods import Likelihood, Multinomial
from glassfit.numerics.parts import Parts

_SCORING_STEPS = 8


def penalised_objective(likelihood: Likelihood, sources: Parts[RowSource]) -> Objective:
    """Return minus the penalised log likelihood, for the logit or the softmax link."""
    unpenalised = irls.deviance_objective(likelihood, sources)

    def objective(parameters: Floats) -> Quadratic:
        loss, score, information = unpenalised(parameters)
        triangle, failed = lapack.dpotrf(information)
        if failed:
            return Quadratic(np.inf, score, information)
        root = invert_triangle(triangle)
        of_penalty = partial(_penalty_score, likelihood, parameters, root @ root.T)
        score = score + irls.fold_rows(sources, of_penalty, operator.add)
        return Quadratic(loss - np.log(triangle.diagonal()).sum(), score, information)

    return objective


def minimise_penalised(objective: Objective, first: Iterate) -> Iterate:
    """Minimise a `penalised_objective`, whose information is not its exact Hessian."""
    return irls.minimise(objective, first, _ScoringThenBFGS(first), 1e-12, 5 * irls.MAX_STEPS)


def fit_firth(likelihood: Likelihood, sources: Parts[RowSource], start: Floats) -> Solution:
    """Maximise the penalised likelihood. The deviance that is returned has no penalty."""
    objective = penalised_objective(likelihood, sources)
    best = minimise_penalised(objective, Iterate(start, objective(start)))
    loss, _, information = irls.deviance_objective(likelihood, sources)(best.parameters)
    root = irls.inverse_root(information)
    return Solution(best.parameters, root, root[:, :0], None, 2 * loss, best.converged)


def _penalty_score(
    likelihood: Likelihood, parameters: Floats, covariance: Floats, rows: Rows
) -> Floats:
    """Return these rows' part of the gradient of ½ log det I, given the covariance I⁻¹.

    Let Q be the covariance of a row's η. The derivative of tr Q(diag p − ppᵀ) in ηₖ is
    pₖ(vₖ − p·v), where v = diag Q − 2Qp.
    """
    p = likelihood.mean(irls.linear_predictor(likelihood, parameters, rows))
    if not isinstance(likelihood, Multinomial):
        variances = ((covariance @ rows.terms) * rows.terms).sum(axis=0)
        return rows.terms @ (rows.weights * p * (1 - p) * (0.5 - p) * variances)
    blocks = covariance.reshape(2 * (likelihood.classes - 1, len(rows.terms)))
    mean, v = likelihood.contrasts.T @ p, np.empty_like(p)
    for k, contrast in enumerate(likelihood.contrasts):
        against = np.tensordot(contrast, blocks, 1).transpose(1, 0, 2) @ rows.terms
        v[k] = ((against * rows.terms).sum(axis=1) * (contrast[:, None] - 2 * mean)).sum(axis=0)
    return irls.multinomial_score(likelihood, p * (v - (p * v).sum(axis=0)), rows) / 2


class _ScoringThenBFGS:
    """A step rule that starts with Fisher scoring and goes on with BFGS updates.

    Scoring ignores the curvature of the penalty, which makes it very slow under separation.
    """

    _inverse_hessian: Floats

    def __init__(self, start: Iterate) -> None:
        self._previous, self._steps = start, 0

    def __call__(self, at: Iterate) -> Step:
        score = at.quadratic.score
        if self._steps < _SCORING_STEPS:
            root = irls.inverse_root(at.quadratic.information)
            self._inverse_hessian = root @ root.T
        else:
            before = self._previous
            self._update(at.parameters - before.parameters, before.quadratic.score - score)
        self._previous, self._steps = at, self._steps + 1
        change = self._inverse_hessian @ score
        return Step(change, negligible=float(change @ score) < 1e-18)

    def _update(self, move: Floats, gradient_change: Floats) -> None:
        if (size := move @ gradient_change) > 0:
            image = self._inverse_hessian @ gradient_change
            half = np.outer(move, (1 + gradient_change @ image / size) / 2 * move - image) / size
            self._inverse_hessian += half + half.T
