"""The factors of a term: numbers, polynomials, splines, levels and missing-value indicators.

"Factor" here means one part of a product, not R's categorical type. Each factor has the positions
of the columns that it reads (`owners`) and a name for each of its k parts (`labels`). Its
`evaluate` takes coded cells, keyed by the position of their column, and returns a matrix of k ×
rows.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias, cast

import numpy as np

from glassfit.errors import GlassfitError, counted
from glassfit.numerics.arrays import Floats
from glassfit.numerics.parts import Parts, add_each
from glassfit.tables.columns import Categorical, Column, describe_cell
from glassfit.tables.encoding import indicators
from glassfit.tables.formulas.arithmetic import Steps, columns_in, run_steps
from glassfit.tables.schema import Table

Cells: TypeAlias = Mapping[int, Floats]


@dataclass(frozen=True)
class Number:
    """A numeric column, or arithmetic on several. Missing values are first set to the mean."""

    saved_name = "Number"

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

    def cells(self, table: Table) -> Cells:
        """Return the cells of just those columns that the arithmetic reads."""
        return {j: np.asarray(table.cells[j], dtype=float) for j in self.owners}

    def describe_undefined(self, columns: Sequence[Column], cells: Cells, row: int) -> str:
        """Say which values in a row leave the arithmetic without a finite result."""
        given = (
            f"{columns[j].name} = {describe_cell(columns[j], cells[j][row])}" for j in self.owners
        )
        return f"{self.name} is undefined where {' and '.join(given)}"


@dataclass(frozen=True)
class Polynomial:
    """The polynomials of degrees 1 to k in a number x, defined by a three-term recurrence.

    The recurrence is p₀ = `start` and sᵢ₊₁pᵢ₊₁ = (x − `centre` − aᵢ)pᵢ − bᵢpᵢ₋₁. The array
    `recurrence` is k × 3, with (aᵢ, bᵢ, sᵢ₊₁) in each row.
    """

    saved_name = "Polynomial"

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
        return np.array(self.degrees(self.number.evaluate(columns, cells)[0])[2:])

    def degrees(self, x: Floats) -> list[Floats]:
        """Return p₋₁ = 0, p₀, and so on up to pₖ."""
        x = x - self.centre
        degrees = [np.zeros(len(x)), np.full(len(x), self.start)]
        for a, b, size in self.recurrence:
            degrees.append(((x - a) * degrees[-1] - b * degrees[-2]) / size)
        return degrees


def raw_polynomial(number: Number, degree: int) -> Polynomial:
    """Return the powers x, x² and so on, like R's `poly(x, raw=TRUE)`."""
    return Polynomial(number, 0.0, 1.0, np.tile([0.0, 0.0, 1.0], (degree, 1)))


def orthonormal_polynomial(number: Number, degree: int, parts: Parts[Floats]) -> Polynomial:
    """Return R's basis: orthonormal over the number's values, and orthogonal to a constant.

    It makes one pass for each degree. One pass with sums of powers would lose the accuracy that
    this basis is meant to provide.
    """
    sums = parts.defer(lambda x: (len(x), x.sum()), add_each)
    few = parts.fold(
        lambda x: np.unique(x)[: degree + 1], lambda a, b: np.union1d(a, b)[: degree + 1]
    )
    if len(few) <= degree:
        raise GlassfitError(
            f"{number.name} needs more than {counted(degree, 'different value')}, and there are "
            f"{len(few)}. Lower the degree."
        )
    count, total = sums()
    centre, start = float(total / count), count**-0.5
    recurrence = np.zeros((degree + 1, 3))
    recurrence[:, 2] = 1
    for i in range(degree + 1):
        # Degree i is not yet scaled. Its norm and its weighted mean of x complete the recurrence.
        so_far = Polynomial(number, centre, start, recurrence[:i].copy())
        square, moment = parts.fold(partial(_last_degree, so_far), add_each)
        if not (1e-280 < square < 1e280 and np.isfinite(moment)):
            raise GlassfitError(
                f"The values in {number.name} are too large or too small. Change their units."
            )
        recurrence[i, 0] = moment / square
        if i:
            recurrence[i - 1, 2] = recurrence[i, 1] = np.sqrt(square)
    return Polynomial(number, centre, start, recurrence[:-1])


def _last_degree(polynomial: Polynomial, x: Floats) -> tuple[float, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        squares = polynomial.degrees(x)[-1] ** 2
        return float(squares.sum()), float((x - polynomial.centre) @ squares)


@dataclass(frozen=True)
class Spline:
    """A spline basis in a number x, as a polynomial for each part between each pair of `breaks`.

    `pieces` has the shape (breaks + 1, degree + 1, parts). Piece i applies where i breaks are at or
    below x. It has the coefficients of the powers of (x − b) / (last break − first break), where b
    is the nearest break at or below x, or the first break if there is none.
    """

    saved_name = "FormulaSpline"

    number: Number
    breaks: Floats
    pieces: Floats

    def __post_init__(self) -> None:
        if not (self.breaks.ndim == 1 and self.pieces.ndim == 3):
            raise ValueError("a spline's arrays have the wrong dimensions")
        if not 3 <= len(self.pieces) == len(self.breaks) + 1:
            raise ValueError("a spline's pieces do not match its breaks")

    @property
    def owners(self) -> tuple[int, ...]:
        return self.number.owners

    def labels(self, columns: Sequence[Column]) -> list[str]:
        return [f"{self.number.name}[{i + 1}]" for i in range(self.pieces.shape[2])]

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        x = self.number.evaluate(columns, cells)[0]
        piece = np.searchsorted(self.breaks, x, side="right")
        distance = (x - self.breaks[np.maximum(piece - 1, 0)]) / np.ptp(self.breaks)
        result = np.zeros((self.pieces.shape[2], len(x)))
        for coefficients in self.pieces.transpose(1, 2, 0)[::-1]:
            result = result * distance + coefficients[:, piece]
        return result


@dataclass(frozen=True)
class Bins:
    """The indicators of a number that is 0, 1 and so on: a condition, or the result of `cut`."""

    saved_name = "FormulaBins"

    number: Number
    names: tuple[str, ...]
    keeps_first: bool

    @property
    def owners(self) -> tuple[int, ...]:
        return self.number.owners

    def labels(self, columns: Sequence[Column]) -> list[str]:
        return [f"{self.number.name}[{name}]" for name in self.names[1 - self.keeps_first :]]

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        x = self.number.evaluate(columns, cells)
        kept = np.arange(1 - self.keeps_first, len(self.names))
        return np.where(np.isnan(x), np.nan, x == kept[:, None])


@dataclass(frozen=True)
class Contrasts:
    """A category coded by R's `contr.sum`, `contr.helmert` or `contr.poly`."""

    saved_name = "FormulaContrasts"

    column: int
    kind: str

    def __post_init__(self) -> None:
        if self.kind not in ("sum", "helmert", "poly"):
            raise ValueError("a contrast is of an unknown kind")

    @property
    def owners(self) -> tuple[int, ...]:
        return (self.column,)

    def labels(self, columns: Sequence[Column]) -> list[str]:
        column = cast(Categorical, columns[self.column])
        degrees = [str(degree) for degree in range(1, len(column.levels))]
        parts = {"sum": column.labels[:-1], "helmert": column.labels[1:], "poly": degrees}
        return [f"{column.name}[{self.kind} {part}]" for part in parts[self.kind]]

    def matrix(self, columns: Sequence[Column]) -> Floats:
        """Return each part's value at each level: parts × levels."""
        count = len(cast(Categorical, columns[self.column]).levels)
        level, part = np.arange(float(count)), np.arange(count - 1)[:, None]
        if self.kind == "sum":
            return np.eye(count)[:-1] - (level == count - 1)
        if self.kind == "helmert":
            return (part + 1.0) * (level == part + 1) - (level <= part)
        powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, count), count - 1)
        q, r = np.linalg.qr(powers)
        orthonormal: Floats = (q * np.sign(r.diagonal())).T[1:]
        return orthonormal

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        return self.matrix(columns) @ Levels(self.column, True).evaluate(columns, cells)


@dataclass(frozen=True)
class Levels:
    """The indicators of a category: for every level, or for all except the first."""

    saved_name = "Levels"

    column: int
    keeps_first: bool

    @property
    def owners(self) -> tuple[int, ...]:
        return (self.column,)

    def labels(self, columns: Sequence[Column]) -> list[str]:
        column = cast(Categorical, columns[self.column])
        return [f"{column.name}[{label}]" for label in column.labels[1 - self.keeps_first :]]

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        column = cast(Categorical, columns[self.column])
        return indicators(column, cells[self.column]).T[1 - self.keeps_first :]


@dataclass(frozen=True)
class Missing:
    """A term that is 1 where a numeric column is missing, and 0 elsewhere."""

    saved_name = "Gap"

    column: int

    @property
    def owners(self) -> tuple[int, ...]:
        return (self.column,)

    def labels(self, columns: Sequence[Column]) -> list[str]:
        return [f"{columns[self.column].name}[missing]"]

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        return np.isnan(cells[self.column]).astype(float)[None, :]


Factor: TypeAlias = Number | Polynomial | Spline | Bins | Contrasts | Levels | Missing


def number_in(factor: Factor) -> Number | None:
    """Return the number that a factor is made from, or None if it reads a column's levels."""
    if isinstance(factor, Polynomial | Spline | Bins):
        return factor.number
    return factor if isinstance(factor, Number) else None
