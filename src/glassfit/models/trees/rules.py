"""Conditions on coded rows, and rules, which are conditions on different columns joined by "and".

A numeric cell is a number or NaN. A category's is its level's position, or −1 for an unseen level,
which meets a condition to the degree that the training rows did.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np

from glassfit.numerics.arrays import Floats

# For each column, its levels' shares of the training rows; nothing for a numeric column.
Shares: TypeAlias = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Condition:
    """A number above `low` and at most `high`, or missing if `gaps`; or one of some `levels`.

    A number within `slack` of a threshold is on it, so that rounding does not choose its side.
    """

    saved_name = "Condition"

    column: int
    low: float = -np.inf
    high: float = np.inf
    gaps: bool = False
    levels: tuple[bool, ...] = ()
    slack: float = 0.0

    def holds(self, cells: Floats, shares: Shares) -> Floats:
        """Return 0 or 1 for each of the column's cells, or a share for an unseen level."""
        if self.levels:
            share = np.average(self.levels, weights=shares[self.column]) if -1 in cells else 0.0
            return np.array([*self.levels, share])[cells.astype(np.int64)]
        inside = (cells - self.low > self.slack) & (cells - self.high <= self.slack)
        return np.where(np.isnan(cells), self.gaps, inside).astype(float)


Rule: TypeAlias = tuple[Condition, ...]


def check_conditions(conditions: Iterable[Condition], shares: Shares) -> None:
    """Refuse conditions that do not suit the columns, as in a damaged file."""
    for c in conditions:
        known = 0 <= c.column < len(shares) and len(c.levels) == len(shares[c.column])
        if not known or np.isnan([c.low, c.high, c.slack]).any():
            raise ValueError("a condition does not suit its column")


def narrowed(rule: Rule, new: Condition) -> Rule:
    """Add a condition to a rule, merging it with any on the same column."""
    for i, old in enumerate(rule):
        if old.column == new.column:
            levels = tuple(a and b for a, b in zip(old.levels, new.levels, strict=True))
            low, high = max(old.low, new.low), min(old.high, new.high)
            both = Condition(
                new.column, low, high, old.gaps and new.gaps, levels, max(old.slack, new.slack)
            )
            return (*rule[:i], both, *rule[i + 1 :])
    return (*rule, new)


def fired(rules: tuple[Rule, ...], values: Floats, shares: Shares) -> Floats:
    """Return rows × rules of how far each rule holds."""
    result = np.ones((len(rules), len(values)))
    for row, rule in zip(result, rules, strict=True):
        for condition in rule:
            row *= condition.holds(values[:, condition.column], shares)
    return result.T


def shapley_values(rule: Rule, values: Floats, reference: Floats, shares: Shares) -> Floats:
    """Return rows × conditions of the Shapley values of the rule's firing against one row.

    Firing is a product of one factor a column: xⱼ for the row, rⱼ for the reference. So

        φⱼ = (xⱼ − rⱼ) ∫₀¹ ∏ₖ≠ⱼ (rₖ + t (xₖ − rₖ)) dt,

    and Gaussian quadrature integrates that polynomial exactly.
    """
    start = np.array([c.holds(reference[[c.column]], shares) for c in rule])
    change = np.array([c.holds(values[:, c.column], shares) for c in rule]) - start
    # If a row fails a condition that the reference fails too, no mixture of the two fires.
    live = ((start != 0) | (change != 0)).all(axis=0)
    result, change = np.zeros(change.shape), change[:, live]
    for t, weight in _quadrature(len(rule) // 2 + 1):
        factors = start + t * change
        result[:, live] += weight * change * factors.prod(axis=0) / factors
    return result.T


@cache
def _quadrature(points: int) -> list[tuple[float, float]]:
    places, weights = np.polynomial.legendre.leggauss(points)
    return list(zip((places + 1) / 2, weights / 2, strict=True))
