"""Iteratively reweighted least squares (IRLS), written as Newton's method on sums over rows.

`deviance_objective` adds up a likelihood over chunks of rows, which may be on many machines.
`minimise` is the loop, with step halving. A `StepRule` proposes each step and decides when to stop:
there is one for maximum likelihood, one for Firth's penalty and one for the GAM's ridge penalties.

The parameters are a flat vector. It has one entry for each term, and a multinomial model has one
such block for each of its K − 1 contrasts. The loss is half the deviance.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import lapack

from glassfit.numerics.arrays import Floats
from glassfit.numerics.least_squares.qr import invert_triangle
from glassfit.numerics.likelihoods import Likelihood, Multinomial
from glassfit.numerics.parts import Parts, R, add_each

MAX_STEPS = 200
_MAX_HALVINGS = 60


class Rows(NamedTuple):
    """A chunk of n rows: the terms (r, n), and the target, positive weights and offset (n,)."""

    terms: Floats
    y: Floats
    weights: Floats
    offset: Floats


RowSource: TypeAlias = Callable[[], Iterable[Rows]]
"""Returns the same chunks in the same order at every call, and at least one."""


class Quadratic(NamedTuple):
    """A loss at one point, with minus its gradient and its Hessian."""

    loss: float
    score: Floats
    information: Floats


Objective: TypeAlias = Callable[[Floats], Quadratic]


class Iterate(NamedTuple):
    """Some parameters, and the objective there."""

    parameters: Floats
    quadratic: Quadratic
    converged: bool = False


class Step(NamedTuple):
    """A proposed change in the parameters β, which should lower the loss plus ½ Σ ridge · β².

    The fit has converged after a `last` step. It has also converged after a `negligible` one, which
    is so small that the objective is not evaluated again.
    """

    change: Floats
    negligible: bool
    last: bool = False
    ridge: Floats | float = 0.0


StepRule: TypeAlias = Callable[[Iterate], Step]


def minimise(
    objective: Objective, at: Iterate, rule: StepRule, rounding: float, max_steps: int
) -> Iterate:
    """Take the steps that `rule` proposes, halving any that raises the loss.

    A rise of less than `rounding` does not count.
    """
    for _ in range(max_steps):
        step = rule(at)
        if step.negligible:
            return Iterate(at.parameters + step.change, at.quadratic, True)
        moved = _halve_step(objective, at, step, rounding)
        if moved is None:
            break
        at = moved
        if step.last:
            return at._replace(converged=True)
    return at._replace(converged=False)


def _halve_step(objective: Objective, at: Iterate, step: Step, rounding: float) -> Iterate | None:
    def penalised_loss(point: Iterate) -> float:
        return point.quadratic.loss + float(step.ridge * point.parameters @ point.parameters) / 2

    limit = penalised_loss(at) + 1e-13 * abs(at.quadratic.loss) + rounding
    for halving in range(_MAX_HALVINGS):
        parameters = at.parameters + step.change / 2**halving
        trial = Iterate(parameters, objective(parameters))
        if penalised_loss(trial) <= limit:
            return trial
    return None


def deviance_objective(likelihood: Likelihood, sources: Parts[RowSource]) -> Objective:
    """Return half the deviance as a function of the parameters. Each call reads all the rows."""

    def objective(parameters: Floats) -> Quadratic:
        def work(rows: Rows) -> Quadratic:
            with np.errstate(all="ignore"):  # a step that overflows is halved
                return _quadratic(likelihood, parameters, rows)

        return fold_rows(sources, work, _add)

    return objective


def _quadratic(likelihood: Likelihood, parameters: Floats, rows: Rows) -> Quadratic:
    each = likelihood.expand(rows.y, linear_predictor(likelihood, parameters, rows))
    loss = float(each.deviance @ rows.weights) / 2
    if isinstance(likelihood, Multinomial):
        information = multinomial_information(likelihood, each.mean, rows)
        return Quadratic(loss, multinomial_score(likelihood, each.score, rows), information)
    score = rows.terms @ (rows.weights * each.score)
    return Quadratic(loss, score, gram(rows.terms, rows.weights * each.curvature))


def _add(a: Quadratic, b: Quadratic) -> Quadratic:
    with np.errstate(all="ignore"):
        return Quadratic(*add_each(a, b))


def linear_predictor(likelihood: Likelihood, parameters: Floats, rows: Rows) -> Floats:
    """Return η for a chunk, with shape (n,), or (K, n) for a multinomial."""
    if isinstance(likelihood, Multinomial):
        return likelihood.contrasts @ parameters.reshape(likelihood.classes - 1, -1) @ rows.terms
    return parameters @ rows.terms + rows.offset


def multinomial_score(likelihood: Multinomial, by_class: Floats, rows: Rows) -> Floats:
    """Turn derivatives in η, of shape (K, n), into the chunk's derivative in the parameters."""
    return (likelihood.contrasts.T @ (by_class * rows.weights) @ rows.terms.T).ravel()


def multinomial_information(likelihood: Multinomial, probabilities: Floats, rows: Rows) -> Floats:
    """Return Σ wᵢ Cᵀ(diag pᵢ − pᵢpᵢᵀ)C ⊗ uᵢuᵢᵀ for probabilities p (K, n) and contrasts C."""
    if likelihood.classes == 2:
        return gram(rows.terms, 2 * rows.weights * probabilities[0] * probabilities[1])
    contrasts, size = likelihood.contrasts, (likelihood.classes - 1) * len(rows.terms)
    by_class = np.array([gram(rows.terms, rows.weights * p) for p in probabilities])
    pairs = contrasts[:, :, None] * contrasts[:, None, :]
    diagonal = np.tensordot(pairs, by_class, (0, 0)).transpose(0, 2, 1, 3).reshape(size, size)
    mixed = (contrasts.T @ probabilities)[:, None, :] * rows.terms
    return diagonal - gram(mixed.reshape(size, len(rows.y)), rows.weights)


def gram(terms: Floats, weights: Floats) -> Floats:
    """Return Σ wᵢ uᵢuᵢᵀ for terms u (r, n) and weights w (n,) that are not negative."""
    scaled = terms * np.sqrt(weights)
    return scaled @ scaled.T


def fold_rows(
    sources: Parts[RowSource], work: Callable[[Rows], R], merge: Callable[[R, R], R]
) -> R:
    """Summarise every chunk of every part, and merge the summaries."""
    return sources.fold(lambda source: reduce(merge, map(work, source())), merge)


def inverse_root(information: Floats, jitter: float = 0.0) -> Floats:
    """Return R⁻¹ where RᵀR = information + jitter · I, adding more jitter if Cholesky fails."""
    while True:
        triangle, failed = lapack.dpotrf(information + jitter * np.eye(len(information)))
        if not failed:
            return invert_triangle(triangle)
        if not np.isfinite(information).all():
            return np.full(information.shape, np.nan)
        jitter = max(100 * jitter, 1e-15 * np.abs(information).max(), 1e-300)
