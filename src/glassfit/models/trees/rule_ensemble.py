"""A rule ensemble: mined rules and winsorised linear terms under a lasso."""

from dataclasses import dataclass

import numpy as np

from glassfit.models.trees.growing import Grower, rounded
from glassfit.models.trees.rule_mining import mine_rules
from glassfit.models.trees.rules import Rule, Shares, check_conditions, fired
from glassfit.models.trees.sparse_lasso import sparse_path
from glassfit.numerics.arrays import Bools, Floats, Ints

_TAIL = 0.025
# A typical rule's standard deviation, which linear terms are given so as to compete evenly.
_LINEAR_SPREAD = 0.4
_PENALTY_A_CONDITION = 0.05


@dataclass(frozen=True)
class Lines:
    """Linear terms: columns clipped to `low` and `high`, less their `centres`; a gap is zero."""

    saved_name = "Lines"

    columns: Ints
    low: Floats
    high: Floats
    centres: Floats
    spreads: Floats

    @classmethod
    def learn(cls, values: Floats, numeric: Bools) -> "Lines":
        """Winsorise the numeric columns, leaving out any that become constant."""
        columns = np.flatnonzero(numeric & ~np.isnan(values).all(axis=0))
        ordered, last = np.sort(values[:, columns], axis=0), (~np.isnan(values)).sum(axis=0) - 1
        tail, each = (_TAIL * last[columns]).astype(np.int64), np.arange(len(columns))
        low, high = ordered[tail, each], ordered[last[columns] - tail, each]
        varies = high - low > 4 * np.finfo(float).eps * np.abs(high)
        columns, low, high = columns[varies], low[varies], high[varies]
        clipped = np.clip(values[:, columns], low, high)
        centres = np.nanmean(clipped, axis=0)
        # Measured in spans, no square overflows or vanishes.
        spreads = (high - low) * np.nan_to_num((clipped - centres) / (high - low)).std(axis=0)
        return cls(columns, low, high, centres, spreads)

    def terms(self, values: Floats) -> Floats:
        """Return rows × terms."""
        return np.nan_to_num(np.clip(values[:, self.columns], self.low, self.high) - self.centres)


@dataclass(frozen=True)
class Ensemble:
    """Scores that are an intercept, plus an effect for each rule that fires, plus linear terms."""

    saved_name = "Ensemble"

    rules: tuple[Rule, ...]
    supports: Floats  # (rules,)
    lines: Lines
    intercepts: Floats  # (outputs,)
    effects: Floats  # (outputs, rules)
    slopes: Floats  # (outputs, lines)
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

    def scores(self, values: Floats) -> Floats:
        """Return rows × outputs."""
        from_rules = fired(self.rules, values, self.shares) @ self.effects.T
        return self.intercepts + from_rules + self.lines.terms(values) @ self.slopes.T

    def contributions(self, values: Floats, reference: Floats, output: int) -> Floats:
        """Return rows × columns, for one output. A rule's columns share equally."""
        both = np.vstack([reference, values])
        fires, terms = fired(self.rules, both, self.shares), self.lines.terms(both)
        owners = np.zeros((len(self.rules), len(reference)))
        for row, rule in zip(owners, self.rules, strict=True):
            row[[condition.column for condition in rule]] = 1 / len(rule)
        result = ((fires[1:] - fires[0]) * self.effects[output]) @ owners
        result[:, self.lines.columns] += (terms[1:] - terms[0]) * self.slopes[output]
        return result + 0.0

    def mapped(self, scale: float, shifts: Floats | float, order: Ints) -> "Ensemble":
        """Return the ensemble of scale × scores + shifts, with the outputs in another order."""
        intercepts = (scale * self.intercepts + shifts)[order]
        effects, slopes = scale * self.effects[order], scale * self.slopes[order]
        return Ensemble(
            self.rules, self.supports, self.lines, intercepts, effects, slopes, self.shares
        )


class EnsemblePath:
    """Rules mined from some rows, and their ensembles from the strongest penalty to the weakest.

    With `logistic`, the targets are indicators and each output is a class against the rest.
    """

    def __init__(
        self,
        values: Floats,
        targets: Floats,
        shares: Shares,
        useful: Bools,
        *,
        logistic: bool,
        max_rules: int,
        max_conditions: int,
        linear: bool,
    ) -> None:
        coarse = rounded(targets)
        self.rules, fires = mine_rules(
            Grower(values, coarse, shares, useful), coarse, max_conditions
        )
        self.supports, self.shares = fires.mean(axis=1), shares
        self.lines = Lines.learn(values, useful & [linear and not levels for levels in shares])
        # Among rules that fit alike, these penalties choose the shorter, then the earlier.
        penalties = 1 + _PENALTY_A_CONDITION * np.array([len(rule) - 1 for rule in self.rules])
        penalties += np.linspace(0, 0.01, len(penalties))
        self.scales = np.concatenate([1 / penalties, _LINEAR_SPREAD / self.lines.spreads])
        terms = np.vstack([fires, self.lines.terms(values).T])
        self.means = terms.mean(axis=1)
        terms -= self.means[:, None]
        terms *= self.scales[:, None]
        if logistic:  # Half a row of doubt keeps the log-odds finite if a class is absent.
            targets = (targets * len(targets) + 0.25) / (len(targets) + 0.5)
        self.points = sparse_path(terms, targets, logistic, len(self.rules), max_rules)

    def scores(self, values: Floats) -> Floats:
        """Return points × rows × outputs."""
        coef = np.array([point.coef for point in self.points]) * self.scales
        used = np.flatnonzero(coef[:, :, : len(self.rules)].any(axis=(0, 1)))
        fires = fired(tuple(self.rules[i] for i in used), values, self.shares)
        used = np.concatenate([used, np.arange(len(self.rules), len(self.scales))])
        terms = np.hstack([fires, self.lines.terms(values)]) - self.means[used]
        intercepts = np.array([point.intercepts for point in self.points])
        return intercepts[:, None] + terms @ coef[:, :, used].transpose(0, 2, 1)

    def ensemble(self, step: int) -> Ensemble:
        """Return the ensemble at one of the penalties, or at the path's end if that is sooner."""
        point = self.points[min(step, len(self.points) - 1)]
        coef = point.coef * self.scales
        effects, slopes = np.hsplit(coef, [len(self.rules)])
        kept = np.flatnonzero(effects.any(axis=0))
        rules, intercepts = tuple(self.rules[i] for i in kept), point.intercepts - coef @ self.means
        return Ensemble(
            rules,
            self.supports[kept],
            self.lines,
            intercepts,
            effects[:, kept],
            slopes,
            self.shares,
        )
