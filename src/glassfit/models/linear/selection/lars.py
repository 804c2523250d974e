"""Least angle regression (LARS), which finds the knots of the lasso's path.

scikit-learn's `lars_path` and `lars_path_gram` are not used, because they return a wrong path,
without a warning, when two columns tie to enter. They add one of the tied columns and then take a
step of positive length, so the other column enters too late and the error is never corrected. For
y = a + b in a balanced experiment, their path ends at the coefficients (2, 1) instead of (1, 1).
Such ties occur in designed experiments, and in small tables of indicators with a whole-number
target. `test_scikit_learns_lars_is_wrong_when_columns_tie` shows the case.
"""

from collections.abc import Iterator

import numpy as np

from glassfit.models.linear.selection.standardise import Standardised, duplicate_columns
from glassfit.numerics.arrays import Floats, Ints

# Penalties that differ by less than this fraction are tied.
_TIE = 1e-12


def lars_knots(data: Standardised) -> Iterator[tuple[float, Floats, int]]:
    """Yield λ, the coefficients (p,) and the action at each knot, in standardised units.

    The action is j + 1 if column j enters, -(j + 1) if it leaves, and 0 at the end of the path.

    For active columns A with signs s, the optimality condition Aᵀ(y − Aβ) = λs gives

        β(λ) = β̂ − λ (AᵀA)⁻¹s,    Xᵀ(y − Aβ(λ)) = Xᵀr̂ + λ XᵀA(AᵀA)⁻¹s,

    where β̂ and r̂ are the least-squares coefficients and residual on A. A coefficient reaches zero
    only if its β̂ has the wrong sign, and a correlation reaches ±λ only with the sign of its Xᵀr̂.
    Each segment is computed from these equations and not from the previous segment, so rounding
    errors do not accumulate. Among tied events the first column goes first, which prevents cycles.
    """
    design, target, rounding = data.design, data.target, data.rounding
    usable = data.varies[:-1] & ~duplicate_columns(design, rounding[:-1])
    active, inactive = _ActiveSet(data), usable.copy()
    signs, penalty = np.zeros(len(usable)), np.inf
    while True:
        columns, basis, inverse = active.view()
        projection, equiangular = basis @ target, inverse @ signs[columns]
        ols, slope = projection @ inverse, equiangular @ inverse
        residual = target - projection @ basis
        propagated = ols * rounding[columns]
        tolerance = np.sqrt(rounding[-1] ** 2 + propagated @ propagated)

        # The λ at which each column would enter or leave, or 0 if it never would.
        events = np.zeros(len(usable))
        if residual @ residual > tolerance**2:
            correlation = residual @ design
            signs = np.where(inactive, np.sign(correlation), signs)
            rate = 1 - signs * (equiangular @ basis @ design)
            enters = inactive & (rate > 0) & (np.abs(correlation) > 1e-14)
            np.divide(np.abs(correlation), rate, out=events, where=enters)
        else:
            ols[np.abs(ols) <= tolerance * np.linalg.norm(inverse, axis=0)] = 0.0
        leaves = (ols * signs[columns] < -1e-14) & (ols * slope > 0)
        events[columns[leaves]] = ols[leaves] / slope[leaves]

        knot = min(events.max(initial=0.0), penalty)
        due = events >= knot * (1 - _TIE)
        j = int(np.argmax(due)) if knot > 0 else -1
        if knot > 0 and inactive[j] and not active.add(j):
            inactive[j] = False
            continue
        if knot < penalty * (1 - _TIE):
            penalty, coef = knot, np.zeros(len(usable))
            moved = ols - penalty * slope
            # Zeros must be exact, including those of columns that tie with the one that leaves.
            zero = (leaves & due[columns]) | (moved * signs[columns] <= 1e-14)
            coef[columns] = np.where(zero, 0.0, moved)
        if knot == 0:
            yield 0.0, coef, 0
            return
        yield penalty, coef, j + 1 if inactive[j] else -(j + 1)
        if inactive[j]:
            inactive[j] = False
        else:
            active.remove(j)
            inactive = usable.copy()
            inactive[active.columns] = False


class _ActiveSet:
    """The active columns A, with a factorisation that is updated as columns enter and leave.

    The rows of `basis` (Q) are an orthonormal basis of the span of A. `inverse` (W) satisfies
    Q = W Aᵀ, so that (AᵀA)⁻¹ = WᵀW.
    """

    def __init__(self, data: Standardised) -> None:
        self.design, self.rounding = data.design, data.rounding
        max_rank = min(self.design.shape)
        self.columns: list[int] = []
        self.basis = np.zeros((max_rank, len(self.design)))
        self.inverse = np.zeros((max_rank, max_rank))

    def view(self) -> tuple[Ints, Floats, Floats]:
        """Return the positions of the active columns, Q and W."""
        k = len(self.columns)
        return np.array(self.columns, dtype=np.int64), self.basis[:k], self.inverse[:k, :k]

    def add(self, j: int) -> bool:
        """Add column j, or return False if it is a linear combination of the active columns."""
        columns, basis, inverse = self.view()
        projection = basis @ self.design[:, j]
        residual = self.design[:, j] - projection @ basis
        residual -= basis @ residual @ basis
        slopes = projection @ inverse
        propagated = slopes * self.rounding[columns]
        length, k = np.sqrt(residual @ residual), len(columns)
        if length**2 <= self.rounding[j] ** 2 + propagated @ propagated or k == len(self.basis):
            return False
        self.basis[k] = residual / length
        self.inverse[:k, k] = 0.0
        self.inverse[k, :k], self.inverse[k, k] = -slopes / length, 1 / length
        self.columns.append(j)
        return True

    def remove(self, j: int) -> None:
        """Remove column j.

        After a Householder reflection, only the last basis vector involves it. Both are dropped.
        """
        _, basis, inverse = self.view()
        position = self.columns.index(j)
        reflector = inverse[:, position].copy()
        reflector[-1] += np.copysign(np.linalg.norm(reflector), reflector[-1])
        reflector *= np.sqrt(2 / (reflector @ reflector))
        basis -= np.outer(reflector, reflector @ basis)
        inverse -= np.outer(reflector, reflector @ inverse)
        inverse[:, position:-1] = inverse[:, position + 1 :]
        self.columns.remove(j)
