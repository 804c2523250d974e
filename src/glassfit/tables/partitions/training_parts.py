"""Training rows as parts, so that one fit serves a table in memory and one in partitions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.parts import Parts, Whole
from glassfit.tables.remarks import Note
from glassfit.tables.schema import Schema, Table
from glassfit.tables.target import Target
from glassfit.tables.training import Remarks, Training


@dataclass(frozen=True)
class Part:
    """One or more coded rows, which follow `start` others."""

    table: Table
    y: Floats
    weights: Floats | None
    start: int = 0

    @property
    def counts(self) -> Floats:
        """The weights, or ones."""
        return np.ones(len(self.y)) if self.weights is None else self.weights


class Weighting(NamedTuple):
    """The sum, number and least of the positive weights, and whether any is not 1, or not whole."""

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
    """What is known of all the training rows, and the way to learn more."""

    schema: Schema
    target: Target
    rows: int
    weighting: Weighting
    parts: Parts[Part]
    remarks: list[Note]

    @classmethod
    def whole(cls, training: Training) -> Self:
        """Take a table in memory as a single part."""
        table, weights = training.table, training.weights
        part, weighting = Part(table, training.y, weights), Weighting.of(weights, len(table))
        return cls(
            table.schema, training.target, len(table), weighting, Whole(part), training.remarks
        )


class Faults(NamedTuple):
    """How many rows have some fault, and the first of them in words."""

    rows: int = 0
    first: str = ""

    @classmethod
    def among(cls, bad: Bools, describe: Callable[[int], str]) -> Self:
        return cls(int(bad.sum()), describe(int(bad.argmax()))) if bad.any() else cls()

    def merge(self, later: "Faults") -> "Faults":
        return Faults(self.rows + later.rows, self.first or later.first)
