"""A fitted tree as text: the whole tree for the summary, and a row's path for its explanation."""

from functools import cache

import numpy as np

from glassfit.core.breakdown import Evidence
from glassfit.core.estimator import Fitted
from glassfit.core.summary import Block, Grid, Node, Note, Tree
from glassfit.errors import counted
from glassfit.models.trees.rule_text import describe_condition
from glassfit.models.trees.tree_fit import TreeState
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.formatting import format_number, format_probability
from glassfit.tables.target import Classes, Target

_MAX_NODES_LISTED = 400


def decision_paths(
    fitted: Fitted[TreeState], ends: Ints, outputs: Ints, predictions: Floats
) -> list[Evidence]:
    """Return each row's path from the root, given its end node, its output and its prediction."""
    nodes = fitted.state.nodes
    quantity = "probability" if isinstance(fitted.target, Classes) else "mean"

    @cache
    def path(end: int, output: int, prediction: float) -> Evidence:
        steps = [
            (_condition(fitted, node), int(nodes.counts[node]), float(nodes.means[node, output]))
            for node in nodes.path(end)
        ]
        if not nodes.is_leaf[end]:
            name = fitted.schema.columns[nodes.conditions[end].column].name
            steps.append((f"{name} is unseen: the branches are averaged", steps[-1][1], prediction))
        return tuple(
            {"condition": text, "rows": rows, quantity: mean, "change": mean - before[2]}
            for (text, rows, mean), before in zip(steps, [steps[0], *steps], strict=False)
        )

    return list(map(path, ends.tolist(), outputs.tolist(), predictions.tolist()))


def tree_blocks(fitted: Fitted[TreeState]) -> list[Block]:
    """Return the summary: as many whole levels of the tree as can be listed, and its size."""
    nodes, grown = fitted.state.nodes, fitted.state.leaves_grown
    depths = np.zeros(len(nodes.counts), dtype=np.int64)
    for node, parent in enumerate(nodes.parents[1:], 1):
        depths[node] = depths[parent] + 1
    deepest = int(np.sum(np.cumsum(np.bincount(depths)) <= _MAX_NODES_LISTED)) - 1
    shown = []
    for node in np.flatnonzero(depths <= deepest).tolist():
        quantity, text, value = _prediction(fitted.target, nodes.means[node])
        text += f" ({counted(int(nodes.counts[node]), 'row')})"
        shown.append(Node(int(depths[node]), _condition(fitted, node), text, value))
    title = f"The tree, with {quantity}" + f", to depth {deepest} only" * (len(shown) < len(depths))
    facts = (
        ("Leaves", int(nodes.is_leaf.sum())),
        ("Leaves before pruning", grown),
        ("Depth", int(depths.max())),
    )
    note = Note("Another sample of rows may give a very different tree that predicts equally well.")
    if not nodes.conditions:
        reason = "helps on held-out rows" if grown > 1 else "could be made"
        note = Note(f"No split {reason}, so all rows get the same prediction.", caution=True)
    return [Tree("tree", title, tuple(shown)), Grid("Fit", (), facts), note]


def _condition(fitted: Fitted[TreeState], node: int) -> str:
    conditions = fitted.state.nodes.conditions
    return describe_condition(conditions[node - 1], fitted.schema.columns) if node else "all rows"


def _prediction(target: Target, means: Floats) -> tuple[str, str, float]:
    """Return the quantity that a node shows, its value as text, and the number that shades it."""
    if not isinstance(target, Classes):
        return f"the mean of {target.name}", format_number(means[0]), float(means[0])
    if len(means) == 2:
        quantity = f"the probability of {target.name} = {target.shown[target.positive]}"
        return quantity, format_probability(means[target.positive]), float(means[target.positive])
    text = f"{target.shown[means.argmax()]}, {format_probability(means.max())}"
    return f"the most probable {target.name}", text, float(means.max())
