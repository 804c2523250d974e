"""The coalitions at which a Shapley value evaluates the output, and how it combines them.

A coalition is a set of players, which are columns or groups of columns. Its point takes their cells
from the explained row, and the others from the reference row. In every plan the first coalition is
empty and the last is full, and the players' values add up to the change between those two.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Bools, Floats, Ints

MOST_EXACT_PLAYERS = 10
_MOST_PLAYERS = 2_000


@dataclass(frozen=True)
class ExactPlan:
    """The same `masks` (1, points, players) and `weights` (1, players, points) for every draw."""

    masks: Bools
    weights: Floats

    def values(self, outputs: Floats) -> Floats:
        """Turn outputs (rows, draws, points) into Shapley values (rows, draws, players)."""
        return np.einsum("rdp,gp->rdg", outputs - outputs[..., :1], self.weights[0])

    def errors(self, outputs: Floats) -> Floats:
        """Return no deviations: see `PairedPlan.errors`."""
        return np.zeros((*outputs.shape[:2], 0, self.masks.shape[2]))


@dataclass(frozen=True)
class PairedPlan:
    """Each draw's own orders of the players, each followed forwards and backwards.

    `before` and `after` have shape (draws, pairs, 2, players). They give the points between which a
    player joins. An order with its reverse is exact for interactions of two players.
    """

    masks: Bools
    before: Ints
    after: Ints

    @cached_property
    def weights(self) -> Floats:
        """The weights (draws, players, points) of the outputs."""
        draws, pairs, _, players = self.before.shape
        weights = np.zeros((draws, players, self.masks.shape[1]))
        draw, player = np.arange(draws)[:, None, None, None], np.arange(players)
        np.add.at(weights, (draw, player, self.after), 0.5 / pairs)
        np.add.at(weights, (draw, player, self.before), -0.5 / pairs)
        return weights

    def values(self, outputs: Floats) -> Floats:
        """Turn outputs (rows, draws, points) into Shapley values (rows, draws, players)."""
        return self._by_pair(outputs).mean(axis=2)

    def errors(self, outputs: Floats) -> Floats:
        """Return deviations (rows, draws, pairs, players) whose squares add up to the variance.

        That is the variance of each draw's values which comes from sampling the orders.
        """
        each = self._by_pair(outputs)
        pairs = each.shape[2]
        return (each - each.mean(axis=2, keepdims=True)) / np.sqrt(max(1, pairs * (pairs - 1)))

    def _by_pair(self, outputs: Floats) -> Floats:
        draw = np.arange(len(self.before))[:, None, None, None]
        return (outputs[:, draw, self.after] - outputs[:, draw, self.before]).mean(axis=3)


def every_coalition(players: int) -> ExactPlan:
    """Return the plan that is Shapley's definition."""
    masks = (np.arange(2**players)[:, None] >> np.arange(players) & 1).astype(bool)
    others = masks.sum(axis=1, keepdims=True) - masks
    weights = np.where(masks, 1, -1) / (players * special.comb(players - 1, others))
    return ExactPlan(masks[None], weights.T[None].copy())


def one_at_a_time(players: int) -> ExactPlan:
    """Return the plan that is exact if the output is a sum of functions of one player each."""
    alone = np.eye(players + 2, players, k=-1, dtype=bool)
    weights = alone.T.astype(float)
    weights[:, 0], alone[-1] = -1, True
    return ExactPlan(alone[None], weights[None])


def paired_orders(players: int, pairs: int, draws: int) -> PairedPlan:
    """Return random orders, which are the same on every call."""
    if players > _MOST_PLAYERS:
        raise GlassfitError(
            f"Shapley values are limited to {_MOST_PLAYERS:,} columns, and the model has "
            f"{players:,}. Use groups to treat some of them as one.",
            "groups",
        )
    places = np.random.default_rng(0).random((draws, pairs, players)).argsort(axis=2)
    # A half turn changes the middle one of most triples, which offsets the first order's error.
    places[:, 1::2] = (places[:, :-1:2] + players // 2) % players
    places = np.stack([places, players - 1 - places], axis=2)
    inner = (places[..., None, :] < np.arange(1, players)[:, None]).reshape(draws, -1, players)
    ends = np.zeros((draws, 1, players), dtype=bool)
    masks = np.concatenate([ends, inner, ~ends], axis=1)
    first = (players - 1) * np.arange(2 * pairs).reshape(pairs, 2, 1)
    before = np.where(places == 0, 0, first + places)
    after = np.where(places == players - 1, masks.shape[1] - 1, first + places + 1)
    return PairedPlan(masks, before, after)
