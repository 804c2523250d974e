"""The lasso path for squared or logistic loss, up to a limit on the number of rules in use.

Rules are highly collinear, since a node's rule is the sum of its children's. Coordinate descent
then stops far from the solution, at a point that depends on rounding error. So each step is
solved exactly by an active-set method, which is fast because only a few dozen terms are active.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import lapack

from glassfit.numerics.arrays import Floats

# The penalties, as fractions of the smallest penalty at which every coefficient is zero.
PENALTIES = np.geomspace(1, 1e-3, 16)
_BISECTIONS = 3
_MAX_ENTERING = 12
_MAX_STEPS = 200
_RIDGE = 1e-9
# A term enters when its gradient exceeds the penalty by this factor, which allows for rounding.
_ENTRY = 1 + 1e-8
# Newton's method squares the error, so after a step this small the solution is almost exact.
_LAST_STEP = 1e-3


@dataclass(frozen=True)
class Solution:
    """The fit at one penalty: an intercept and a row of coefficients for each output."""

    intercepts: Floats
    coef: Floats


def lasso_path(
    terms: Floats, targets: Floats, logistic: bool, rules: int, max_rules: int
) -> list[Solution]:
    """Solve at each of the `PENALTIES` in turn, until more than `max_rules` rules would be in use.

    `terms` is terms × rows and is centred. The first `rules` of them are rules. `targets` is
    rows × outputs. A path that reaches the limit ends with the last solution found within it.
    """
    means = targets.mean(axis=0)
    start = special.logit(means) if logistic else means
    path = [Solution(start, np.zeros((len(means), len(terms))))]
    largest = np.abs(terms @ (targets - means)).max(initial=0) / len(targets)

    def solve(penalty: float, nearby: Solution) -> Solution | None:
        solved = [
            _solve_lasso(terms, y, logistic, largest * penalty, intercept, coef)
            for y, intercept, coef in zip(targets.T, nearby.intercepts, nearby.coef, strict=True)
        ]
        found = Solution(*map(np.array, zip(*solved, strict=True)))
        return found if found.coef[:, :rules].any(axis=0).sum() <= max_rules else None

    # With logistic loss and a penalty below this, one row's residual could bring in a rule.
    floor = 1 / len(targets) if logistic else 1e-12
    while len(path) < len(PENALTIES) and largest * PENALTIES[len(path) - 1] > floor:
        within, beyond = PENALTIES[len(path) - 1 : len(path) + 1]
        if found := solve(beyond, path[-1]):
            path.append(found)
            continue
        last = path[-1]
        for _ in range(_BISECTIONS):
            middle = np.sqrt(within * beyond)
            if found := solve(middle, last):
                within, last = middle, found
            else:
                beyond = middle
        return [*path, last]
    return path


def _solve_lasso(
    terms: Floats, y: Floats, logistic: bool, penalty: float, intercept: float, coef: Floats
) -> tuple[float, Floats]:
    """Minimise mean loss + penalty × ‖coef‖₁ from a nearby solution, by proximal Newton steps."""
    rows, coef, step = len(y), coef.copy(), np.inf
    scores = intercept + coef @ terms

    def objective(scores: Floats, coef: Floats) -> float:
        return float(
            (np.logaddexp(0, scores) - y * scores).sum() / rows + penalty * abs(coef).sum()
        )

    for _ in range(_MAX_STEPS):
        fitted = special.expit(scores) if logistic else scores
        residuals = (y - fitted) / rows
        gradient = np.abs(terms @ residuals) * (coef == 0)
        entering = np.flatnonzero(gradient > penalty * _ENTRY)
        if not len(entering) and step < _LAST_STEP:
            break
        entering = entering[np.argsort(-gradient[entering])[:_MAX_ENTERING]]
        working = np.concatenate([np.flatnonzero(coef), entering])
        weights = (fitted * (1 - fitted) + 1e-12 if logistic else np.ones(rows)) / rows
        # Centring the terms at their weighted means removes the intercept from the problem.
        centres = terms[working] @ weights / weights.sum()
        part, old = terms[working] - centres[:, None], coef[working]
        gram = (part * weights) @ part.T
        move = _solve_quadratic(gram, part @ residuals + gram @ old, penalty, old) - old
        shift = residuals.sum() / weights.sum()
        change, length = shift + move @ part, 1.0
        step = float(np.abs(change).max()) if logistic else 0.0
        if step > 0.5:  # A long Newton step can overshoot, so search back along it.
            before = objective(scores, old)
            while (
                length > 1e-6 and objective(scores + length * change, old + length * move) > before
            ):
                length /= 2
        coef[working] += length * move
        intercept += length * (shift - move @ centres)
        scores = scores + length * change
    return intercept, coef


def _solve_quadratic(gram: Floats, linear: Floats, penalty: float, start: Floats) -> Floats:
    """Minimise ½ bᵀGb − cᵀb + penalty × ‖b‖₁.

    With the signs of b fixed, this is a linear system. Move towards its solution. If a coefficient
    reaches zero on the way, drop its term and solve again. At the solution, add the term that most
    violates the optimality (Karush–Kuhn–Tucker) conditions.
    """
    coef, signs = start.copy(), np.sign(start)
    # A tiny ridge lets a term enter that is a sum of active terms. One of those then leaves.
    gram = gram + _RIDGE * np.eye(len(coef))
    for _ in range(20 * len(coef)):
        if len(active := signs.nonzero()[0]):
            own, now = signs[active], coef[active]
            goal = lapack.dposv(gram[active][:, active], linear[active] - penalty * own)[1]
            if len(crossing := (goal * own < 0).nonzero()[0]):
                fractions = now[crossing] / (now - goal)[crossing]
                coef[active] = now + fractions.min() * (goal - now)
                leaving = active[crossing[fractions.argmin()]]
                coef[leaving] = signs[leaving] = 0
                continue
            coef[active] = goal
        gradient = (linear - gram @ coef) * (signs == 0)
        entering = abs(gradient).argmax()
        if abs(gradient[entering]) <= penalty * _ENTRY:
            break
        signs[entering] = np.sign(gradient[entering])
    return coef
