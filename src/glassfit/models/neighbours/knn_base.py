"""What the two k-NN models share: the choice of k, the neighbours as evidence, and the summary."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from glassfit.core.breakdown import Breakdown, Evidence
from glassfit.core.estimator import Estimator, Traits
from glassfit.core.options import check_count
from glassfit.core.summary import Block, Curve, Grid, Line, Note
from glassfit.errors import GlassfitError, counted
from glassfit.models.neighbours.distances import Rows
from glassfit.models.neighbours.shapley import make_plan, order_count, shapley_breakdown
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.progress import report_progress
from glassfit.tables.row_order import copy_groups, without_copies

MAX_EXPLAINED_COLUMNS = 1_000
_LADDER = np.unique(np.geomspace(1, 128, 29).round().astype(np.int64))
_MOST_LEFT_OUT = 5_000
_MOST_LISTED = 200
_MANY_ROWS = 20_000
_BATCH_CELLS = 2_000_000


@dataclass(frozen=True)
class LeftOut:
    """Training rows to predict without themselves, and how many copies leave with each.

    `repeats` is how many times over the whole table was given.
    """

    rows: Ints
    copies: Ints
    repeats: int

    @classmethod
    def choose(cls, rows: Rows) -> "LeftOut":
        """Take the separate observations in a seeded order, up to a limit."""
        groups = copy_groups(np.column_stack([rows.values, rows.y]))
        separate = without_copies(rows.values, rows.y)
        copies = np.bincount(groups) // np.bincount(groups[separate])
        chosen = np.random.default_rng(0).permutation(separate)[:_MOST_LEFT_OUT]
        return cls(chosen, copies[groups[chosen]], int(np.gcd.reduce(copies)))

    def candidates(self, k: int | None, count: int) -> Ints:
        """Return the values of k to try on a table of `count` rows."""
        if k is None:
            return _LADDER[: np.searchsorted(_LADDER, max(2, count // self.repeats))] * self.repeats
        check_count("k", k)
        if k > count:
            raise GlassfitError(f"k is {k:,}, but the table has only {count:,} rows.", "k")
        return np.array([k], dtype=np.int64)

    def losses(self, rows: Rows, targets: Floats, ks: Ints, prior_rows: float = 0) -> Floats:
        """Return rows × ks of squared errors, for targets (rows × outputs) whose mean is zero."""
        result, own = np.empty((len(self.rows), len(ks))), targets[self.rows]
        sums, done = np.add.reduceat(targets, rows.starts), 0
        report_progress("finding neighbours")
        for part, position, means in rows.search.left_out_means(
            sums, rows.point_of[self.rows], self.copies, own, ks
        ):
            trust = ks[position] / (ks[position] + prior_rows)
            result[part, position] = np.sum((own[part] - trust * means) ** 2, axis=1)
            if not position:
                done += len(part)
                report_progress(f"leaving out row {done:,} of {len(own):,}")
        return result


def best(losses: Floats) -> int:
    """Return the position of the least total of rows × ks, the first of those equal to rounding."""
    totals = losses.sum(axis=0)
    return int(np.argmax(totals <= totals.min() * (1 + 1e-7) + 1e-20))


@dataclass(frozen=True)
class Neighbours:
    """The rows, k, and the leave-one-out score of each k tried."""

    rows: Rows
    k: int
    ks_tried: Ints
    scores: Floats
    rows_left_out: int

    def __post_init__(self) -> None:
        known = self.k in self.ks_tried and self.ks_tried.shape == self.scores.shape
        if not (known and 1 <= self.k <= len(self.rows.y)):
            raise ValueError("k does not suit the training rows")

    @property
    def targets(self) -> Floats:
        """What is averaged: training rows × outputs."""
        return self.rows.y[:, None]

    @cached_property
    def _centre_and_sums(self) -> tuple[Floats, Floats]:
        targets = self.targets
        centre = targets.mean(axis=0)
        return centre, np.add.reduceat(targets - centre, self.rows.starts)

    @property
    def trust(self) -> float:
        """How far the output moves from the mean of all rows to that of the neighbours."""
        return 1.0

    def outputs(self, values: Floats) -> Floats:
        """Return coded rows × outputs."""
        centre, sums = self._centre_and_sums
        # Ties can make every training row a neighbour, but the usual cost of a row is k.
        pieces = np.array_split(values, len(values) * self.k // _BATCH_CELLS + 1)
        means = np.vstack([self.rows.weights(piece, self.k) @ sums for piece in pieces])
        return centre + self.trust * means


State = TypeVar("State", bound=Neighbours)


class KNN(Estimator[State]):
    """The base of the k-NN models."""

    _title = "k-nearest neighbours"
    _method = (
        "The prediction comes from the neighbours listed as evidence. The contributions are "
        "computed after the fact: Shapley values against the reference row, exact for few columns "
        "and otherwise rough estimates from a fixed set of column orders."
    )
    _traits = Traits(
        linear=False, monotone=False, interactions=True, use="explaining by similar past cases"
    )
    _takes_any_reference = True
    _holds_training_rows = True

    @abstractmethod
    def _shown_target(self, y: float) -> Any:
        """Give a neighbour's target in the user's terms."""

    @property
    def k_(self) -> int:
        """The number of neighbours in use."""
        return self._state.k

    def _batch_rows(self) -> int:
        return max(1, min(5_000, _BATCH_CELLS // (self._state.rows.dimensions + 1)))

    def _budget(self) -> int:
        """Give the number of searches to spend on explaining a row."""
        return 128 if len(self._state.rows.starts) <= _MANY_ROWS else 32

    def _explain(self, values: Floats, outputs: Ints, reference: Floats) -> Breakdown:
        """Explain, for each coded row, the output at the given position."""
        used = self._state.rows.used
        if used.sum() > MAX_EXPLAINED_COLUMNS:
            raise GlassfitError(
                f"k-NN can explain at most {MAX_EXPLAINED_COLUMNS:,} columns, and this model has "
                f"{used.sum():,}. Fit on fewer, or use a model with a breakdown of its own."
            )

        def output(mixtures: Floats, rows: Ints) -> Floats:
            report_progress(f"mixing row {rows[0] + 1:,} of {len(values):,} with the reference")
            return self._state.outputs(mixtures)[np.arange(len(rows)), outputs[rows]]

        breakdown = shapley_breakdown(output, values, reference, make_plan(used, self._budget()))
        found = self._state.rows.neighbours(values, self._state.k)
        return replace(breakdown, evidence=[self._evidence(*each) for each in found])

    def _evidence(self, points: Ints, distances: Floats, weights: Floats) -> Evidence:
        rows, lines = self._state.rows, list[tuple[Any, ...]]()
        counts, most = rows.search.counts[points], max(_MOST_LISTED, self._state.k)
        for start, count, distance, weight in zip(
            *(each[:most].tolist() for each in (rows.starts[points], counts, distances, weights)),
            strict=True,
        ):
            for i in range(start, start + min(count, most - len(lines))):
                label = rows.labels[i] if isinstance(rows.labels, tuple) else int(rows.labels[i])
                lines.append((label, distance, weight, self._shown_target(rows.y[i])))
        if rest := int(counts.sum()) - len(lines):
            weight = float(counts @ weights) - sum(line[2] for line in lines)
            lines.append((counted(rest, "more row"), float(distances[-1]), weight, "various"))
        keys = ("row", "distance", "weight", "target")
        return tuple(dict(zip(keys, line, strict=True)) for line in lines)

    def _fit_blocks(self, score: str) -> list[Block]:
        state = self._state
        orders, chosen = (
            order_count(int(state.rows.used.sum()), self._budget()),
            len(state.ks_tried) > 1,
        )
        facts = (
            ("Neighbours (k)", f"{state.k:,}" + ", chosen by leave-one-out" * chosen),
            (f"Leave-one-out {score}", float(state.scores[state.ks_tried == state.k][0])),
            ("Rows left out in turn", state.rows_left_out),
            ("Shapley values", f"estimated from {orders} column orders" if orders else "exact"),
        )
        blocks: list[Block] = [
            Grid("Fit", (), facts),
            Note(
                "Every column counts equally in the distance, whether or not it bears on the "
                "target. The model holds its training rows, and its explanations show their labels "
                "and targets."
            ),
        ]
        if chosen:
            x, line = state.ks_tried.astype(float), Line("leave-one-out", state.scores)
            title = "Error by number of neighbours"
            blocks.append(Curve("k", title, "k", score, x, (line,), state.k, log_x=True))
        return blocks
