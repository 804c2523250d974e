"""The lasso path for squared or logistic loss, up to a cap on the rules in use.

Rules are highly collinear: a node is the sum of its children. Coordinate descent then stops far
from the solution, at a point that rounding decides, so each step here is solved exactly on an
active set. Only a few dozen terms are ever active, which also makes that quick.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import lapack

from glassfit.numerics.arrays import Floats

# As parts of the smallest penalty that leaves every term out.
PENALTIES = np.geomspace(1, 1e-3, 16)
_BISECTIONS = 3
_MOST_ENTERING = 12
_MOST_STEPS = 200
_RIDGE = 1e-9
_ENTRY = 1 + 1e-8
# Newton's method squares the error, so after a step this short the solution is all but exact.
_LAST_STEP = 1e-3


@dataclass(frozen=True)
class Point:
    """A solution: one intercept and one row of coefficients for each output."""

    intercepts: Floats
    coef: Floats


def sparse_path(
    terms: Floats, targets: Floats, logistic: bool, rules: int, cap: int
) -> list[Point]:
    """Solve at each of `PENALTIES`, until over `cap` of the first `rules` terms would be in use.

    `terms` is terms × rows and centred, and `targets` rows × outputs. A path that meets the cap
    ends with the last solution found within it.
    """
    means = targets.mean(axis=0)
    start = special.logit(means) if logistic else means
    path = [Point(start, np.zeros((len(means), len(terms))))]
    top = np.abs(terms @ (targets - means)).max(initial=0) / len(targets)

    def solve(penalty: float, near: Point) -> Point | None:
        solved = [
            solve_lasso(terms, y, logistic, top * penalty, intercept, coef)
            for y, intercept, coef in zip(targets.T, near.intercepts, near.coef, strict=True)
        ]
        point = Point(*map(np.array, zip(*solved, strict=True)))
        return point if point.coef[:, :rules].any(axis=0).sum() <= cap else None

    # Below the logistic floor, one row's residual would be enough to bring in a rule.
    floor = 1 / len(targets) if logistic else 1e-12
    while len(path) < len(PENALTIES) and top * PENALTIES[len(path) - 1] > floor:
        within, beyond = PENALTIES[len(path) - 1 : len(path) + 1]
        if point := solve(beyond, path[-1]):
            path.append(point)
            continue
        last = path[-1]
        for _ in range(_BISECTIONS):
            middle = np.sqrt(within * beyond)
            if point := solve(middle, last):
                within, last = middle, point
            else:
                beyond = middle
        return [*path, last]
    return path


def solve_lasso(
    terms: Floats, y: Floats, logistic: bool, penalty: float, intercept: float, coef: Floats
) -> tuple[float, Floats]:
    """Minimise mean loss + penalty × ‖coef‖₁ from a nearby solution, by proximal Newton steps."""
    rows, coef, step = len(y), coef.copy(), np.inf
    scores = intercept + coef @ terms

    def objective(scores: Floats, coef: Floats) -> float:
        return float(
            (np.logaddexp(0, scores) - y * scores).sum() / rows + penalty * abs(coef).sum()
        )

    for _ in range(_MOST_STEPS):
        fitted = special.expit(scores) if logistic else scores
        residuals = (y - fitted) / rows
        pull = np.abs(terms @ residuals) * (coef == 0)
        entering = np.flatnonzero(pull > penalty * _ENTRY)
        if not len(entering) and step < _LAST_STEP:
            break
        entering = entering[np.argsort(-pull[entering])[:_MOST_ENTERING]]
        working = np.concatenate([np.flatnonzero(coef), entering])
        weights = (fitted * (1 - fitted) + 1e-12 if logistic else np.ones(rows)) / rows
        # Centring by the weights takes the intercept out of the problem.
        centres = terms[working] @ weights / weights.sum()
        part, old = terms[working] - centres[:, None], coef[working]
        gram = (part * weights) @ part.T
        move = _solve_quadratic(gram, part @ residuals + gram @ old, penalty, old) - old
        shift = residuals.sum() / weights.sum()
        change, length = shift + move @ part, 1.0
        step = float(np.abs(change).max()) if logistic else 0.0
        if step > 0.5:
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

    With the signs fixed that is a linear system. Go towards its solution until a coefficient
    reaches zero and leaves; on arrival, let in the term that most breaks the optimality condition.
    """
    coef, signs = start.copy(), np.sign(start)
    # The ridge lets a term enter that is a sum of active ones; one of those then leaves.
    gram = gram + _RIDGE * np.eye(len(coef))
    for _ in range(20 * len(coef)):
        if len(active := signs.nonzero()[0]):
            own, now = signs[active], coef[active]
            goal = lapack.dposv(gram[active][:, active], linear[active] - penalty * own)[1]
            if len(crossing := (goal * own < 0).nonzero()[0]):
                reach = now[crossing] / (now - goal)[crossing]
                coef[active] = now + reach.min() * (goal - now)
                leaving = active[crossing[reach.argmin()]]
                coef[leaving] = signs[leaving] = 0
                continue
            coef[active] = goal
        pull = (linear - gram @ coef) * (signs == 0)
        entering = abs(pull).argmax()
        if abs(pull[entering]) <= penalty * _ENTRY:
            break
        signs[entering] = np.sign(pull[entering])
    return coef
