"""The equations of a tree and of a rule ensemble. A tree is a sum of one rule for each leaf."""

from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np

from glassfit.core.equation import Sum, Summand
from glassfit.models.trees.rule_ensemble import Ensemble
from glassfit.models.trees.rules import Condition, Rule, Shares
from glassfit.models.trees.tree_nodes import Nodes
from glassfit.numerics.symbolic import Node, apply, case, cell, clip, fill, is_missing, select
from glassfit.tables.columns import Column, Numeric


def tree_sums(nodes: Nodes, columns: Sequence[Column]) -> list[Sum]:
    """Return each output of a tree."""
    leaves = np.flatnonzero(nodes.is_leaf)
    rules = _factors((nodes.rules[leaf] for leaf in leaves), columns, nodes.shares)
    return [
        Sum(0.0, [Summand(rule, mean) for rule, mean in zip(rules, means, strict=True) if mean])
        for means in nodes.means[leaves].T
    ]


def ensemble_sums(ensemble: Ensemble, columns: Sequence[Column]) -> list[Sum]:
    """Return each output of a rule ensemble."""
    rules, lines = _factors(ensemble.rules, columns, ensemble.shares), ensemble.lines
    limits = zip(lines.columns.tolist(), lines.low, lines.high, lines.centres, strict=True)
    clipped = [(fill(clip(_filled(j, columns), a, b) - centre, 0),) for j, a, b, centre in limits]
    weights = np.hstack([ensemble.effects, ensemble.slopes])
    sums = []
    for intercept, own in zip(ensemble.intercepts, weights, strict=True):
        pairs = zip([*rules, *clipped], own, strict=True)
        sums.append(Sum(intercept, [Summand(f, w, equal_shares=True) for f, w in pairs if w]))
    return sums


def _filled(j: int, columns: Sequence[Column]) -> Node:
    """Return a cell as `fill_missing` leaves it."""
    column = columns[j]
    never_missing = isinstance(column, Numeric) and not column.gaps
    return fill(cell(j), column.centre) if never_missing else cell(j)


def _factors(
    rules: Iterable[Rule], columns: Sequence[Column], shares: Shares
) -> list[tuple[Node, ...]]:
    """Return the value of each condition of each rule, as `Condition.holds` computes it."""

    @cache
    def holds(condition: Condition) -> Node:
        x = _filled(condition.column, columns)
        if condition.levels:
            share = np.average(condition.levels, weights=shares[condition.column])
            return select(x, condition.levels, float(share))
        tests = [x - condition.low > condition.slack] * (float(condition.low) > -np.inf)
        tests += [x - condition.high <= condition.slack] * (float(condition.high) < np.inf)
        inside = apply("all", *tests or [x < np.inf])
        passes = apply("any", is_missing(x), inside) if condition.gaps else inside
        return case((passes, 1), otherwise=0)

    return [tuple(map(holds, rule)) for rule in rules]
