"""A formula's terms for one table, as plain data that turns coded rows into a design matrix."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations, pairwise
from math import comb, prod

import numpy as np

from glassfit.errors import GlassfitError
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Column, Numeric, describe_cell
from glassfit.tables.encoding import Change
from glassfit.tables.formulas.factors import (
    Cells,
    Factor,
    Gap,
    Levels,
    Number,
    Polynomial,
)
from glassfit.tables.row_notes import RowNote

# Sums of squares of terms up to this size cannot overflow.
_LARGEST_TERM = 1e140


@dataclass(frozen=True)
class Product:
    """A term of the formula. Each choice of one part a factor makes a term of the design."""

    saved_name = "Product"

    factors: tuple[Factor, ...]

    @cached_property
    def owners(self) -> tuple[int, ...]:
        return tuple(sorted({j for factor in self.factors for j in factor.owners}))

    def size(self, columns: Sequence[Column]) -> int:
        """Count the terms."""
        return prod(len(factor.labels(columns)) for factor in self.factors)

    def labels(self, columns: Sequence[Column]) -> list[str]:
        """The first factor's parts change fastest, as in R."""
        labels = self.factors[0].labels(columns)
        for factor in self.factors[1:]:
            labels = [f"{a}:{b}" for b in factor.labels(columns) for a in labels]
        return labels

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        """Return terms × rows. A column of one cell stands for that cell in every row."""
        block = self.factors[0].evaluate(columns, cells)
        for factor in self.factors[1:]:
            pairs = factor.evaluate(columns, cells)[:, None, :] * block
            block = pairs.reshape(len(pairs) * len(block), pairs.shape[2])
        return block

    def shares(self, columns: Sequence[Column], cells: Cells, origin: Cells) -> Floats:
        """Split the terms' change from `origin` to `cells` among the owners: owners × terms × rows.

        Each column gets what it changes by itself, and an equal part of what it changes only
        together with others. That is the Shapley value. Unlike an equal part of the whole, it does
        not depend on the columns' origins or on which level comes first.
        """
        start, count = self.evaluate(columns, origin), len(self.owners)
        total = self.evaluate(columns, cells) - start
        if count == 1:
            return total[None]
        shares = np.repeat(total[None] / count, count, axis=0)
        for size in range(1, count):
            for chosen in combinations(self.owners, size):
                mixed = {j: (cells if j in chosen else origin)[j] for j in self.owners}
                change = (self.evaluate(columns, mixed) - start) / comb(count, size)
                for share, j in zip(shares, self.owners, strict=True):
                    share += change / (size if j in chosen else size - count)
        # A mixture of two rows can leave the domain of a term such as log(a − b).
        moved = np.array([cells[j] != origin[j] for j in self.owners])[:, None, :]
        equal = total / np.maximum(moved.sum(axis=0), 1)
        return np.where(moved, np.where(np.isnan(shares).any(axis=0), equal, shares), 0.0)


@dataclass(frozen=True)
class Design:
    """Products of factors over a schema's columns. It follows the `Terms` protocol."""

    saved_name = "Design"

    columns: tuple[Column, ...]
    products: tuple[Product, ...]
    intercept: bool

    @cached_property
    def places(self) -> list[range]:
        """For each product, the positions of its terms."""
        ends = accumulate((product.size(self.columns) for product in self.products), initial=0)
        return [range(start, stop) for start, stop in pairwise(ends)]

    @cached_property
    def names(self) -> list[str]:
        return [name for product in self.products for name in product.labels(self.columns)]

    @cached_property
    def owners(self) -> list[tuple[int, ...]]:
        return [
            p.owners for p, place in zip(self.products, self.places, strict=True) for _ in place
        ]

    @cached_property
    def entangled(self) -> set[int]:
        """The columns that cannot change without changing several weights' terms at once."""
        uses: Counter[int] = Counter()
        for product in self.products:
            match product.factors:
                case (Gap(),):
                    pass
                case (Number() | Levels(),):
                    uses.update(product.owners)
                case _:
                    uses.update(product.owners * 2)
        return {j for j, count in uses.items() if count > 1}

    @cached_property
    def slopes(self) -> Ints | None:
        slopes = np.full(len(self.columns), -1)
        for product, place in zip(self.products, self.places, strict=True):
            match product.factors:
                case (Number(steps=(step,)),) if step.column not in self.entangled:
                    slopes[step.column] = place.start
        bends = (slopes < 0).all() and any(isinstance(c, Numeric) for c in self.columns)
        return None if bends else slopes

    @property
    def plain(self) -> bool:
        """Whether each term is just a column's number, one of its levels or its gap flag."""
        return not (self.entangled or self.computed)

    @cached_property
    def computed(self) -> list[Number]:
        """The arithmetic in the terms, which may be undefined for some rows."""
        factors = (factor for product in self.products for factor in product.factors)
        numbers = (f.number if isinstance(f, Polynomial) else f for f in factors)
        return list(dict.fromkeys(n for n in numbers if isinstance(n, Number) and len(n.steps) > 1))

    def design(self, values: Floats) -> Floats:
        slopes = self.slopes
        as_given = slopes is not None and np.array_equal(slopes, np.arange(len(self.names)))
        if as_given and not np.isnan(values.sum()):
            return np.asfortranarray(values)
        cells = dict(enumerate(values.T))
        matrix = np.empty((len(self.names), len(values)))
        for product, place in zip(self.products, self.places, strict=True):
            matrix[place.start : place.stop] = product.evaluate(self.columns, cells)
        return matrix.T

    def training_design(self, values: Floats) -> Floats:
        """Return the `design`, having checked that the formula made no term too large to fit."""
        with np.errstate(over="ignore", invalid="ignore"):
            matrix = self.design(values)
        if not self.plain:
            for term in np.flatnonzero(~(np.abs(matrix).max(axis=0) <= _LARGEST_TERM)):
                raise GlassfitError(
                    f"The term {self.names[term]} is too large to fit, at over {_LARGEST_TERM:g} "
                    "in some rows. Change the term, or the units of its columns."
                )
        return matrix

    def changes(self, values: Floats, reference: Floats) -> list[Change]:
        cells, origin = dict(enumerate(values.T)), dict(enumerate(reference[:, None]))
        blocks = [[np.empty((0, len(values)))] for _ in self.columns]
        terms: list[list[int]] = [[] for _ in self.columns]
        for product, place in zip(self.products, self.places, strict=True):
            shares = product.shares(self.columns, cells, origin)
            for j, share in zip(product.owners, shares, strict=True):
                blocks[j].append(share)
                terms[j] += place
        return [(np.vstack(block).T, own) for block, own in zip(blocks, terms, strict=True)]

    def undefined(self, values: Floats) -> Iterator[RowNote]:
        """Describe each coded row in which some arithmetic has no finite result."""
        cells = dict(enumerate(values.T))
        for number in self.computed:
            for row in np.flatnonzero(np.isnan(number.evaluate(self.columns, cells))).tolist():
                yield row, describe_undefined(number, self.columns, cells, row)


def describe_undefined(number: Number, columns: Sequence[Column], cells: Cells, row: int) -> str:
    """Say which cells of a row leave some arithmetic without a result."""
    given = (
        f"{columns[j].name} = {describe_cell(columns[j], cells[j][row])}" for j in number.owners
    )
    return f"{number.name} is undefined where {' and '.join(given)}"
