"""The most probable global weights under which the output obeys its monotone constraints.

Between two knots of a constrained column, the output rises by a linear form in β: that of the
column's own features, plus one for each product at some value of the other column. Those values
can be chosen separately, and the worst lies at a knot. So the quadratic programme starts without
constraints, and adds the worst case of each segment until none is broken (cutting planes).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glassfit.models.gp.features import CURVE, LINE, SMOOTH, FeatureMap
from glassfit.models.gp.posterior import Posterior
from glassfit.models.gp.signed_features import Curves
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.order_constraints import row_space, shortest_move

_MOST_ROUNDS, _TOLERANCE, _MARGIN = 60, 1e-8, 1e-12


class Mode(NamedTuple):
    """The constrained `weights`, the `active` constraints A and their `multipliers`.

    `distance` is the squared length of the move from the mean, in standard deviations.
    """

    weights: Floats
    active: Floats
    multipliers: Floats
    distance: float


class _Rises:
    """The rise of the output over each segment of one column, times the column's sign."""

    def __init__(self, features: FeatureMap, curves: Curves) -> None:
        signed, scales, ramps = features.signed, features.scales, features.ramps
        assert signed is not None
        assert scales is not None
        assert ramps is not None
        j, knots, layout = curves.column, curves.knots, features.layouts[2]
        self.sign, number = int(signed.signs[j]), features.numbers.tolist().index(j)

        def places(kind: int) -> Ints:
            return np.flatnonzero((layout.owner == j) & (layout.kind == kind))

        def in_all_columns(t: Floats) -> Floats:
            return np.tile(t[:, None], len(features.numbers))

        def line(t: Floats) -> Floats:
            return scales.linear(in_all_columns(t))[0][:, number]

        # Beyond the knots only the line changes, so it must obey the sign by itself. It may be
        # curved, but its slope has one peak, and so is least just outside an end of the segment.
        (self.line, self.excess), self.rising = places(LINE)[:2], places(SMOOTH)[0]
        starts, ends, step = knots[:-1], knots[1:], np.diff(knots) / 64
        least = np.minimum(line(starts) - line(starts - step), line(ends + step) - line(ends))
        self._own = np.zeros((len(knots), len(layout.owner)))
        self._own[:, self.line] = np.append(64 * np.maximum(least, 0), 1)
        heights = ramps(in_all_columns(knots))[:, ramps.column == number]
        self._own[:-1, places(CURVE)] = np.diff(heights, axis=0)
        self._own[:-1, places(SMOOTH)] = rises = np.diff(curves.heights, axis=0)

        # Each product's features, and their rises as (segments, the other's knots, features).
        self._products: list[tuple[Ints, Floats]] = []
        used = np.zeros(len(features.columns), dtype=np.int64)
        for each in signed.products:
            owner, count = each.own.column, len(each.of(each.own.heights[0], each.other.heights[0]))
            at = np.flatnonzero((layout.owner == owner) & (layout.kind > SMOOTH))
            at, used[owner] = at[used[owner] :][:count], used[owner] + count
            if owner == j:
                self._products.append((at, each.of(rises[:, None], each.other.heights[None])))
            elif isinstance(each.other, Curves) and each.other.column == j:
                self._products.append((at, each.of(each.own.heights[None], rises[:, None])))

    def worst(self, weights: Floats) -> Floats:
        """Return the linear form of each segment's smallest rise, and last that of the line."""
        forms = self._own.copy()
        for at, rises in self._products:
            knot = (self.sign * rises @ weights[at]).argmin(axis=1)
            forms[:-1, at] = rises[np.arange(len(rises)), knot]
        return self.sign * forms

    def repair(self, weights: Floats) -> None:
        """Remove any fall that the solver has left, by adding the curve that rises everywhere."""
        weights[self.excess] = 0  # Its feature has no bound, so even rounding error would show.
        weights[self.line] *= self.sign * weights[self.line] > 0
        forms = self.worst(weights)[:-1]
        shortfall = _MARGIN * np.abs(forms) @ np.abs(weights) - forms @ weights
        weights[self.rising] += self.sign * max(0, np.max(shortfall / self._own[:-1, self.rising]))


def _columns(features: FeatureMap) -> Iterator[_Rises]:
    assert features.signed is not None
    return (_Rises(features, curves) for curves in features.signed.curves)


def constrained_mode(features: FeatureMap, mean: Floats, root: Floats) -> Mode:
    """Return the constrained mode of weights that are `mean` + `root` @ a standard normal."""
    columns, weights = list(_columns(features)), mean.copy()
    active, multipliers, step = np.empty((0, len(mean))), np.empty(0), np.empty(0)
    for _ in range(_MOST_ROUNDS if columns else 0):
        forms = np.vstack([each.worst(weights) for each in columns])
        if not (broken := forms @ weights < -_TOLERANCE).any():
            break
        active = np.vstack([active, forms[broken]])
        step, multipliers = shortest_move(active @ root, -active @ mean)
        weights = mean + root @ step
        active, multipliers = active[multipliers > 0], multipliers[multipliers > 0]
    # A line is shared by no other column, and neither is a rising curve, so repairs do not clash.
    for each in columns:
        each.repair(weights)
    return Mode(weights, active, multipliers, float(step @ step))


def constrain(features: FeatureMap, posterior: Posterior) -> tuple[Posterior, Mode]:
    """Return an exact posterior whose mean is moved to the constrained mode, and that mode.

    The move is that of a prior mean VAᵀλ for the weights. The variances stay as they are.
    """
    assert features.signed is not None
    shared, variance = posterior.prior.inputs.shared, posterior.prior.global_variance
    own = np.flatnonzero(np.append(features.signed.signs, 0)[features.layouts[2].owner])
    deviations = np.sqrt(variance[own])
    white = posterior.whiten(np.ascontiguousarray((shared[:, own] * deviations).T))
    sizes, axes = np.linalg.eigh(np.eye(len(own)) - white @ white.T)
    root = np.zeros((len(variance), len(own)))
    root[own] = deviations[:, None] * axes * np.sqrt(np.maximum(sizes, 1e-14))
    mode = constrained_mode(features, posterior.global_weights, root)
    alpha, held = posterior.alpha, None
    if len(mode.active):
        pulls = posterior.solve((mode.active * variance) @ shared.T)
        alpha, held = alpha - mode.multipliers @ pulls, row_space(mode.active @ root)[1] @ pulls
    weights = variance * (alpha @ shared)
    weights[own] = mode.weights[own]
    return posterior.moved(alpha, weights, held), mode


def restricted(shared: Floats, variance: Floats, active: Floats) -> Floats:
    """Return the global features of a prior under which the `active` forms are exactly zero."""
    deviations = np.sqrt(variance)
    directions, forms = row_space(active * deviations)
    return shared - ((shared * deviations) @ directions.T) @ (forms @ active)
