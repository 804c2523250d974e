"""Training rows as parts, so that the same code fits a table in memory and one in partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.parts import Parts, Whole
from glassfit.tables.schema import Schema, Table
from glassfit.tables.target import Target
from glassfit.tables.training import Note, Remarks, Training


@dataclass(frozen=True)
class Part:
    """One or more coded rows. `start` is the position of the first in the whole table."""

    table: Table
    y: Floats
    weights: Floats | None
    start: int = 0

    @property
    def counts(self) -> Floats:
        """The sample weights, or ones if there are none."""
        return np.ones(len(self.y)) if self.weights is None else self.weights


class Weighting(NamedTuple):
    """A summary of the sample weights.

    `total`, `rows` and `least` are the sum, the count and the minimum of the positive weights.
    `uneven` says that some weight is not 1, and `fractional` that some weight is not an integer.
    """

    total: float
    rows: int
    least: float = 1.0
    uneven: bool = False
    fractional: bool = False

    @classmethod
    def of(cls, weights: Floats | None, rows: int) -> Self:
        if weights is None:
            return cls(float(rows), rows)
        return cls(
            float(weights.sum()),
            int(np.count_nonzero(weights)),
            float(weights.min(where=weights > 0, initial=np.inf)),
            bool((weights != 1).any()),
            bool((weights % 1).any()),
        )

    def merge(self, other: "Weighting") -> "Weighting":
        return Weighting(
            self.total + other.total,
            self.rows + other.rows,
            min(self.least, other.least),
            self.uneven | other.uneven,
            self.fractional | other.fractional,
        )


@dataclass(frozen=True)
class TrainingParts(Remarks):
    """The description of the whole training table, and its rows in `parts`."""

    schema: Schema
    target: Target
    rows: int
    weighting: Weighting
    parts: Parts[Part]
    remarks: list[Note]

    @classmethod
    def whole(cls, training: Training) -> Self:
        """Treat a table in memory as a single part."""
        table, weights = training.table, training.weights
        part, weighting = Part(table, training.y, weights), Weighting.of(weights, len(table))
        return cls(
            table.schema, training.target, len(table), weighting, Whole(part), training.remarks
        )


class InvalidRows(NamedTuple):
    """The number of rows that fail a check, and a description of the first."""

    rows: int = 0
    first: str = ""

    @classmethod
    def among(cls, bad: Bools, describe: Callable[[int], str]) -> Self:
        return cls(int(bad.sum()), describe(int(bad.argmax()))) if bad.any() else cls()

    def merge(self, later: "InvalidRows") -> "InvalidRows":
        return InvalidRows(self.rows + later.rows, self.first or later.first)
