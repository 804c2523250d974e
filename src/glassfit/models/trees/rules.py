"""Conditions on coded rows, and rules, which join conditions on different columns with "and".

In a coded row, a numeric cell is a number or NaN. A categorical cell is the position of its level,
or −1 for an unseen level. An unseen level meets a condition partly: its value is the proportion
of the training rows that met the condition.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Column, Numeric

# For each column, the proportion of the training rows at each level. A numeric column has none.
Shares: TypeAlias = tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Condition:
    """A test of one column.

    A number passes if it is above `low` and at most `high`, and a missing number passes if `gaps`
    is true. A level passes if its entry in `levels` is true. A number within `slack` of a
    threshold counts as equal to it, so that rounding error does not decide which side it is on.
    """

    saved_name = "Condition"

    column: int
    low: float = -np.inf
    high: float = np.inf
    gaps: bool = False
    levels: tuple[bool, ...] = ()
    slack: float = 0.0

    def holds(self, cells: Floats, shares: Shares) -> Floats:
        """Return 1 for each cell that passes, 0 if it fails, and a fraction for an unseen level."""
        if self.levels:
            share = np.average(self.levels, weights=shares[self.column]) if -1 in cells else 0.0
            return np.array([*self.levels, share])[cells.astype(np.int64)]
        inside = (cells - self.low > self.slack) & (cells - self.high <= self.slack)
        return np.where(np.isnan(cells), self.gaps, inside).astype(float)


Rule: TypeAlias = tuple[Condition, ...]


def check_conditions(conditions: Iterable[Condition], shares: Shares) -> None:
    """Raise an error if a condition does not match its column, as in a damaged file."""
    for c in conditions:
        known = 0 <= c.column < len(shares) and len(c.levels) == len(shares[c.column])
        if not known or any(map(math.isnan, (c.low, c.high, c.slack))):
            raise ValueError("a condition does not suit its column")


def add_condition(rule: Rule, new: Condition) -> Rule:
    """Return the rule with one more condition, merged with any that is on the same column."""
    for i, old in enumerate(rule):
        if old.column == new.column:
            levels = tuple(a and b for a, b in zip(old.levels, new.levels, strict=True))
            low, high = max(old.low, new.low), min(old.high, new.high)
            missing, slack = old.gaps and new.gaps, max(old.slack, new.slack)
            both = Condition(new.column, low, high, missing, levels, slack)
            return (*rule[:i], both, *rule[i + 1 :])
    return (*rule, new)


def rule_values(rules: tuple[Rule, ...], values: Floats, shares: Shares) -> Floats:
    """Return rows × rules: 1 where the rule holds, 0 where not, or a fraction for unseen levels."""
    result = np.ones((len(rules), len(values)))
    for row, rule in zip(result, rules, strict=True):
        for condition in rule:
            row *= condition.holds(values[:, condition.column], shares)
    return result.T


def fill_missing(values: Floats, columns: tuple[Column, ...]) -> Floats:
    """Replace missing values by the mean in the numeric columns that had none in training.

    The conditions on such a column had no rows from which to learn where missing values belong.
    """
    means = [c.mean if isinstance(c, Numeric) and not c.gaps else np.nan for c in columns]
    return np.asfortranarray(np.where(np.isnan(values), means, values))
