"""Shapley values against one reference row, for a model that has no breakdown of its own."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from glassfit.core.breakdown import Breakdown
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.tables.schema import batches

_BATCH_CELLS = 200_000
_FEWEST_PAIRS = 2


@dataclass(frozen=True)
class Plan:
    """Which mixtures of a row and the reference to predict, and how to add the results up.

    `mixtures` is true where a column has the row's value; the first is the reference and the last
    is the row. `credits` (mixtures × columns) turns their outputs into contributions.
    """

    mixtures: Bools
    credits: Floats


def order_count(columns: int, budget: int) -> int | None:
    """Return how many column orders about `budget` predictions buy; None if they buy all."""
    if 2**columns <= budget:
        return None
    return 2 * max(_FEWEST_PAIRS, budget // (2 * (columns - 1)))


def make_plan(used: Bools, budget: int) -> Plan:
    """Plan for the `used` columns; the others get no credit."""
    count = int(used.sum())
    orders = order_count(count, budget)
    mixtures, credits = _all_subsets(count) if orders is None else _some_orders(count, orders)
    shape = (len(mixtures), len(used))
    plan = Plan(np.zeros(shape, dtype=bool), np.zeros(shape))
    plan.mixtures[:, used], plan.credits[:, used] = mixtures, credits
    return plan


def _all_subsets(count: int) -> tuple[Bools, Floats]:
    mixtures = (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)
    others = mixtures.sum(axis=1, keepdims=True) - mixtures
    # The chance that just these s other columns come first is s! (p − s − 1)! / p!.
    chance = special.beta(others + 1, count - others)
    return mixtures, np.where(mixtures, chance, -chance)


def _some_orders(count: int, orders: int) -> tuple[Bools, Floats]:
    """Take each order also backwards, which is exact for interactions of two columns."""
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(count), (orders // 2, 1)), axis=1)
    turns = np.vstack([turns, count - 1 - turns])[:, None, :]
    steps = np.arange(count + 1)[:, None]
    credits = ((turns == steps - 1).astype(float) - (turns == steps)) / orders
    mixtures, which = np.unique((turns < steps).reshape(-1, count), axis=0, return_inverse=True)
    merged = np.zeros(mixtures.shape)
    np.add.at(merged, which.ravel(), credits.reshape(-1, count))
    return mixtures, merged


def shapley_breakdown(
    output: Callable[[Floats, Ints], Floats], values: Floats, reference: Floats, plan: Plan
) -> Breakdown:
    """Explain coded rows; `output` takes mixtures, and the row that each was made from."""
    worth = np.empty((len(values), len(plan.mixtures)))
    for part in batches(worth.size, max(1, _BATCH_CELLS // len(reference))):
        rows, which = np.divmod(np.arange(part.start, part.stop), len(plan.mixtures))
        worth[rows, which] = output(np.where(plan.mixtures[which], values[rows], reference), rows)
    contributions = (worth - worth[:, :1]) @ plan.credits
    # These are zero already, but for rounding.
    contributions[(values == reference) | (np.isnan(values) & np.isnan(reference))] = 0
    return Breakdown(worth[:, -1], worth[:, 0], contributions)
