"""The lasso's exact path by least angle regression, and the choice of a point on it.

The penalty λ is that of R's ``lars``: it minimises ½‖y − Xβ‖² + λ‖β‖₁ over centred columns of
unit length. That is √n times scikit-learn's ``alpha`` on z-scored columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from glassfit.models.linear.selection.cross_validation import FOLDS, Rule, choose, cross_validate
from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.models.linear.selection.standardise import LinearFit, Problem, repeats, standardise
from glassfit.numerics.arrays import Floats, Ints

_GRID = np.append(np.geomspace(1, 1e-4, 99), 0.0)
_TIE = 1e-12


@dataclass(frozen=True)
class LassoPath:
    """The knots between which the coefficients are linear in λ. Tied events share a λ."""

    saved_name = "LassoPath"

    penalties: Floats  # (k,) descending
    coef: Floats  # (k, p)
    intercept: Floats  # (k,)
    rss: Floats  # (k,)
    actions: Ints  # (k - 1,) j + 1 where column j enters at that knot, -(j + 1) where it leaves


@dataclass(frozen=True)
class LassoFit(LinearFit):
    saved_name = "LassoFit"

    penalty: float
    path: LassoPath
    cv_penalties: Floats  # (g,) descending; these three are empty unless λ was cross-validated
    cv_error: Floats  # (g,) held-out mean squared error
    cv_std_error: Floats  # (g,)


def fit_lasso(
    sample: Sample,
    groups: Ints,
    *,
    penalty: float | None = None,
    max_groups: int | None = None,
    rule: Rule = "min",
    folds: int = FOLDS,
    trace: bool = True,
) -> LassoFit:
    """Fit at a given λ, or else at a sparsity level, or else at the cross-validated λ.

    ``penalty`` is for the whole table, and is scaled to suit a part of it. ``max_groups`` follows
    the path until one more of ``groups`` (p,) would enter. Without ``trace``, the path that is
    returned may stop once it has passed the chosen λ.
    """
    problem = standardise(sample)
    grid = error = std_error = np.empty(0)
    if penalty is not None:
        penalty *= float(np.sqrt(sample.share))

    def passed(level: float, weights: Floats) -> bool:
        if penalty is not None:
            return level <= penalty
        return max_groups is not None and len(set(groups[weights != 0])) > max_groups

    path = lasso_path(problem, None if trace else passed)
    if penalty is None and max_groups is not None:
        # A column is in the model along a segment if it is non-zero at either end.
        used = (path.coef[1:] != 0) | (path.coef[:-1] != 0)
        over = (k for k, columns in enumerate(used) if len(set(groups[columns])) > max_groups)
        penalty = path.penalties[next(over, -1)]
    elif penalty is None:
        grid = path.penalties[0] * _GRID
        error, std_error = cross_validate(
            sample,
            lasso_path,
            lambda part, its_path: coef_at(its_path, grid * np.sqrt(part.n / problem.n)),
            len(grid),
            folds,
        )
        penalty = grid[choose(problem, error, std_error if rule == "1se" else None)]
    coef = coef_at(path, np.array([penalty]))[0]
    intercept = float(problem.intercepts(coef))
    return LassoFit(intercept, coef, float(penalty), path, grid, error, std_error)


def lasso_path(problem: Problem, until: Callable[[float, Floats], bool] | None = None) -> LassoPath:
    """The path from the entry of the first column to its end, or ``until`` (λ, weights) holds."""
    knots = []
    for knot in _knots(problem):
        knots.append(knot)
        if until and until(knot[0] * problem.scale[-1], knot[1]):
            break
    levels, weights, actions = (np.array(field) for field in zip(*knots, strict=True))
    coef, unit = problem.unscale(weights), problem.scale[-1]
    rss = ((problem.target - weights @ problem.design.T) ** 2).sum(axis=1) * unit**2
    return LassoPath(levels * unit, coef, problem.intercepts(coef), rss, actions[:-1])


def coef_at(path: LassoPath, penalties: Floats) -> Floats:
    """The coefficients (g, p) at any penalties (g,)."""
    knots = path.penalties
    below = np.minimum(np.searchsorted(-knots, -penalties), len(knots) - 1)
    above = np.maximum(below - 1, 0)
    gap = knots[above] - knots[below]
    share = np.maximum(penalties - knots[below], 0.0) / np.where(gap > 0, gap, np.inf)
    return path.coef[below] + share[:, None] * (path.coef[above] - path.coef[below])


def _knots(problem: Problem) -> Iterator[tuple[float, Floats, int]]:
    """Yield λ, the weights (p,) and the action at each knot, all in standardised units.

    With active columns A of signs s, the optimality condition Aᵀ(y − Aβ) = λs gives

        β(λ) = β̂ − λ (AᵀA)⁻¹s,    Xᵀ(y − Aβ(λ)) = Xᵀr̂ + λ XᵀA(AᵀA)⁻¹s,

    where β̂ and r̂ are the least-squares weights and residual on A. A weight reaches zero only if
    its β̂ has the wrong sign, and a correlation reaches ±λ only with the sign of its Xᵀr̂. Each
    segment is thus found afresh, and no error builds up along the path. Among tied events the
    lowest column goes first, which cannot cycle.
    """
    design, target, noise = problem.design, problem.target, problem.noise
    usable = problem.varies[:-1] & ~repeats(design, noise[:-1])
    active, waiting = _ActiveSet(problem), usable.copy()
    signs, level = np.zeros(len(usable)), np.inf
    while True:
        columns, basis, inverse = active.view()
        along, tilt = basis @ target, inverse @ signs[columns]
        fitted, drift = along @ inverse, tilt @ inverse
        residual = target - along @ basis
        blur = fitted * noise[columns]
        rounding = np.sqrt(noise[-1] ** 2 + blur @ blur)

        events = np.zeros(len(usable))
        if residual @ residual > rounding**2:
            pull = residual @ design
            signs = np.where(waiting, np.sign(pull), signs)
            room = 1 - signs * (tilt @ basis @ design)
            enters = waiting & (room > 0) & (np.abs(pull) > 1e-14)
            np.divide(np.abs(pull), room, out=events, where=enters)
        else:
            fitted[np.abs(fitted) <= rounding * np.linalg.norm(inverse, axis=0)] = 0.0
        leaves = (fitted * signs[columns] < -1e-14) & (fitted * drift > 0)
        events[columns[leaves]] = fitted[leaves] / drift[leaves]

        top = min(events.max(initial=0.0), level)
        j = int(np.argmax(events >= top * (1 - _TIE))) if top > 0 else -1
        if top > 0 and waiting[j] and not active.add(j):
            waiting[j] = False
            continue
        if top < level * (1 - _TIE):
            level, weights = top, np.zeros(len(usable))
            moved = fitted - level * drift
            # Zeros must be exact, also those of columns that tie with the one that leaves.
            gone = leaves & (events[columns] >= top * (1 - _TIE))
            weights[columns] = np.where(gone | (moved * signs[columns] <= 1e-14), 0.0, moved)
        if top == 0:
            yield 0.0, weights, 0
            return
        yield level, weights, j + 1 if waiting[j] else -(j + 1)
        if waiting[j]:
            waiting[j] = False
        else:
            active.remove(j)
            waiting = usable.copy()
            waiting[active.columns] = False


class _ActiveSet:
    """Columns A, an orthonormal basis Q of their span, and W with Q = W Aᵀ, so (AᵀA)⁻¹ = WᵀW."""

    def __init__(self, problem: Problem) -> None:
        self.design, self.noise = problem.design, problem.noise
        most = min(self.design.shape)
        self.columns: list[int] = []
        self.basis = np.zeros((most, len(self.design)))
        self.inverse = np.zeros((most, most))

    def view(self) -> tuple[Ints, Floats, Floats]:
        k = len(self.columns)
        return np.array(self.columns, dtype=np.int64), self.basis[:k], self.inverse[:k, :k]

    def add(self, j: int) -> bool:
        """Add a column, unless it is a combination of the others to within their rounding."""
        columns, basis, inverse = self.view()
        along = basis @ self.design[:, j]
        rest = self.design[:, j] - along @ basis
        rest -= basis @ rest @ basis
        slopes = along @ inverse
        blur = slopes * self.noise[columns]
        length, k = np.sqrt(rest @ rest), len(columns)
        if length**2 <= self.noise[j] ** 2 + blur @ blur or k == len(self.basis):
            return False
        self.basis[k] = rest / length
        self.inverse[:k, k] = 0.0
        self.inverse[k, :k], self.inverse[k, k] = -slopes / length, 1 / length
        self.columns.append(j)
        return True

    def remove(self, j: int) -> None:
        """Reflect the basis so that only its last vector involves column j, and cut both."""
        _, basis, inverse = self.view()
        position = self.columns.index(j)
        mirror = inverse[:, position].copy()
        mirror[-1] += np.copysign(np.linalg.norm(mirror), mirror[-1])
        mirror *= np.sqrt(2 / (mirror @ mirror))
        basis -= np.outer(mirror, mirror @ basis)
        inverse -= np.outer(mirror, mirror @ inverse)
        inverse[:, position:-1] = inverse[:, position + 1 :]
        self.columns.remove(j)
