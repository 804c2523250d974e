"""A fitted rule ensemble: an intercept, rules and winsorised linear terms that add up."""

from dataclasses import dataclass, replace

import numpy as np

from glassfit.models.trees.rules import Rule, Shares, check_conditions, rule_values
from glassfit.numerics.arrays import Bools, Floats, Ints

_WINSORISED_TAIL = 0.025


@dataclass(frozen=True)
class LinearTerms:
    """Numeric columns, clipped to `low` and `high` and then centred. A missing value becomes 0."""

    saved_name = "Lines"

    columns: Ints
    low: Floats
    high: Floats
    centres: Floats
    spreads: Floats  # the standard deviation of each term

    @classmethod
    def learn(cls, values: Floats, numeric: Bools) -> "LinearTerms":
        """Winsorise the `numeric` columns, and leave out any that become constant."""
        columns = np.flatnonzero(numeric & ~np.isnan(values).all(axis=0))
        ordered, last = np.sort(values[:, columns], axis=0), (~np.isnan(values)).sum(axis=0) - 1
        tail, each = (_WINSORISED_TAIL * last[columns]).astype(np.int64), np.arange(len(columns))
        low, high = ordered[tail, each], ordered[last[columns] - tail, each]
        varies = high - low > 4 * np.finfo(float).eps * np.abs(high)
        columns, low, high = columns[varies], low[varies], high[varies]
        clipped = np.clip(values[:, columns], low, high)
        centres = np.nanmean(clipped, axis=0)
        # Dividing by the range first keeps the squares from overflowing or underflowing.
        stds = (high - low) * np.nan_to_num((clipped - centres) / (high - low)).std(axis=0)
        return cls(columns, low, high, centres, stds)

    def evaluate(self, values: Floats) -> Floats:
        """Return the values of the terms, rows × terms."""
        return np.nan_to_num(np.clip(values[:, self.columns], self.low, self.high) - self.centres)


@dataclass(frozen=True)
class Ensemble:
    """Each output is an intercept, plus the effect of each rule that holds, plus linear terms."""

    saved_name = "Ensemble"

    rules: tuple[Rule, ...]
    supports: Floats  # (rules,), the proportion of training rows for which each rule holds
    lines: LinearTerms
    intercepts: Floats  # (outputs,)
    effects: Floats  # (outputs, rules)
    slopes: Floats  # (outputs, linear terms)
    shares: Shares

    def __post_init__(self) -> None:
        outputs, columns = len(self.intercepts), self.lines.columns
        if not (
            self.effects.shape == (outputs, len(self.rules)) == (outputs, len(self.supports))
            and all(self.slopes.shape == (outputs, *a.shape) for a in vars(self.lines).values())
            and ((columns >= 0) & (columns < len(self.shares))).all()
            and all(self.rules)
        ):
            raise ValueError("the coefficients do not match the terms")
        check_conditions((c for rule in self.rules for c in rule), self.shares)

    @property
    def rule_stds(self) -> Floats:
        """The standard deviation of each rule's value over the training rows."""
        return np.sqrt(self.supports * (1 - self.supports))

    def scores(self, values: Floats) -> Floats:
        """Return the outputs, rows × outputs."""
        from_rules = rule_values(self.rules, values, self.shares) @ self.effects.T
        return self.intercepts + from_rules + self.lines.evaluate(values) @ self.slopes.T

    def contributions(self, values: Floats, reference: Floats) -> Floats:
        """Return rows × columns for the first output. A rule's columns share its effect equally."""
        both = np.vstack([reference, values])
        holds, terms = rule_values(self.rules, both, self.shares), self.lines.evaluate(both)
        portions = np.zeros((len(self.rules), len(reference)))
        for row, rule in zip(portions, self.rules, strict=True):
            row[[condition.column for condition in rule]] = 1 / len(rule)
        result = ((holds[1:] - holds[0]) * self.effects[0]) @ portions
        result[:, self.lines.columns] += (terms[1:] - terms[0]) * self.slopes[0]
        return result + 0.0  # This turns −0.0 into 0.0.

    def rescaled(self, scale: float, shift: Floats | float = 0.0) -> "Ensemble":
        """Return the ensemble whose scores are `scale * scores + shift`."""
        effects, slopes = scale * self.effects, scale * self.slopes
        intercepts = scale * self.intercepts + shift
        return replace(self, intercepts=intercepts, effects=effects, slopes=slopes)

    def select(self, outputs: Ints | list[int]) -> "Ensemble":
        """Return the ensemble of some outputs, in the order given, with only the rules they use."""
        used = np.flatnonzero(self.effects[outputs].any(axis=0))
        rules, supports = tuple(self.rules[i] for i in used), self.supports[used]
        coef = self.intercepts[outputs], self.effects[outputs][:, used], self.slopes[outputs]
        return Ensemble(rules, supports, self.lines, *coef, self.shares)
