"""What the terms of a design are products of: numbers, polynomials, levels and gap flags.

Each has the positions of its columns (`owners`) and a name for each of its k parts (`labels`).
`evaluate` turns coded cells, by the position of their column, into a matrix k × rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np

from glassfit.core.arithmetic import Steps, columns_in, run_steps
from glassfit.core.columns import Categorical, Column
from glassfit.core.encoding import indicators
from glassfit.core.errors import GlassfitError, counted
from glassfit.numerics.arrays import Floats

Cells: TypeAlias = Mapping[int, Floats]


@dataclass(frozen=True)
class Number:
    """A numeric column, or arithmetic on some. A gap is first filled with its column's mean."""

    name: str
    steps: Steps

    @property
    def owners(self) -> tuple[int, ...]:
        return columns_in(self.steps)

    def labels(self, columns: Sequence[Column]) -> list[str]:
        return [self.name]

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        def filled(j: int) -> Floats:
            return np.where(np.isnan(cells[j]), columns[j].centre, cells[j])

        return run_steps(self.steps, filled)[None, :]


@dataclass(frozen=True)
class Polynomial:
    """Degrees 1 to k of a number x, by p₀ = `start` and sᵢ₊₁pᵢ₊₁ = (x − `centre` − aᵢ)pᵢ − bᵢpᵢ₋₁.

    `recurrence` is k × 3, with (aᵢ, bᵢ, sᵢ₊₁) in each row.
    """

    number: Number
    centre: float
    start: float
    recurrence: Floats

    @property
    def owners(self) -> tuple[int, ...]:
        return self.number.owners

    def labels(self, columns: Sequence[Column]) -> list[str]:
        return [f"{self.number.name}[{i + 1}]" for i in range(len(self.recurrence))]

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        x = self.number.evaluate(columns, cells)[0] - self.centre
        degrees = [np.zeros(len(x)), np.full(len(x), self.start)]
        for a, b, size in self.recurrence:
            degrees.append(((x - a) * degrees[-1] - b * degrees[-2]) / size)
        return np.array(degrees[2:])


def raw_polynomial(number: Number, degree: int) -> Polynomial:
    """Return the plain powers."""
    return Polynomial(number, 0.0, 1.0, np.tile([0.0, 0.0, 1.0], (degree, 1)))


def orthonormal_polynomial(number: Number, degree: int, x: Floats) -> Polynomial:
    """Return R's basis: orthonormal over the values x, and orthogonal to a constant."""
    if (distinct := len(np.unique(x))) <= degree:
        raise GlassfitError(
            f"{number.name} needs more than {counted(degree, 'different value')}, and there are "
            f"{distinct}. Lower the degree."
        )
    centre, start = float(x.mean()), len(x) ** -0.5
    x = x - centre
    earlier, current, b = np.zeros(len(x)), np.full(len(x), start), 0.0
    recurrence = []
    for _ in range(degree):
        a = x @ current**2
        following = (x - a) * current - b * earlier
        size = float(np.linalg.norm(following))
        recurrence.append((a, b, size))
        earlier, current, b = current, following / size, size
    return Polynomial(number, centre, start, np.array(recurrence))


@dataclass(frozen=True)
class Levels:
    """A category's indicators: of every level if `whole`, and otherwise of all but the first."""

    column: int
    whole: bool

    @property
    def owners(self) -> tuple[int, ...]:
        return (self.column,)

    def labels(self, columns: Sequence[Column]) -> list[str]:
        column = cast(Categorical, columns[self.column])
        return [f"{column.name}[{label}]" for label in column.labels[1 - self.whole :]]

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        column = cast(Categorical, columns[self.column])
        return indicators(column, cells[self.column]).T[1 - self.whole :]


@dataclass(frozen=True)
class Gap:
    """One where a numeric column is missing."""

    column: int

    @property
    def owners(self) -> tuple[int, ...]:
        return (self.column,)

    def labels(self, columns: Sequence[Column]) -> list[str]:
        return [f"{columns[self.column].name}[missing]"]

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        return np.isnan(cells[self.column]).astype(float)[None, :]


Factor: TypeAlias = Number | Polynomial | Levels | Gap
