"""The design matrix (R's model matrix) of every linear model: its terms, names and values.

`Terms` does all the work. Its two subclasses are the records that are saved with a model: `Design`
for the terms of a formula, and `PlainTerms` for a model in which every column enters once.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations, islice, pairwise
from math import comb, prod
from typing import TypeAlias

import numpy as np

from glassfit.errors import GlassfitError, counted, warn
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import UNSEEN, Categorical, Column, Numeric
from glassfit.tables.conversion import row_label
from glassfit.tables.formulas.arithmetic import JUMPS, Step
from glassfit.tables.formulas.factors import (
    Cells,
    Contrasts,
    Factor,
    Levels,
    Missing,
    Number,
    Polynomial,
    Spline,
    number_in,
)
from glassfit.tables.formulas.target_transform import TargetTransform
from glassfit.tables.row_notes import RowNote
from glassfit.tables.schema import Table

Change: TypeAlias = tuple[Floats, list[int]]
"""One column's share of the change in some terms (rows × terms), and those terms' positions."""

# Sums of squares of terms up to this size cannot overflow.
_LARGEST_TERM = 1e140


@dataclass(frozen=True)
class Product:
    """One summand of a formula, such as `a:g`.

    It has a term of the design for each way of choosing one part from every factor.
    """

    saved_name = "Product"

    factors: tuple[Factor, ...]

    @cached_property
    def owners(self) -> tuple[int, ...]:
        """The positions of the columns that the factors read, ascending."""
        return tuple(sorted({j for factor in self.factors for j in factor.owners}))

    @cached_property
    def jumps(self) -> bool:
        """Whether a term can jump when a column changes slightly, as a comparison does."""
        numbers = filter(None, map(number_in, self.factors))
        return any(step.operation in JUMPS for number in numbers for step in number.steps)

    def size(self, columns: Sequence[Column]) -> int:
        """Return the number of terms, without building their names."""
        return prod(len(factor.labels(columns)) for factor in self.factors)

    def labels(self, columns: Sequence[Column]) -> list[str]:
        """Return the terms' names. The first factor's parts change fastest, as in R."""
        labels = self.factors[0].labels(columns)
        for factor in self.factors[1:]:
            labels = [f"{a}:{b}" for b in factor.labels(columns) for a in labels]
        return labels

    def evaluate(self, columns: Sequence[Column], cells: Cells) -> Floats:
        """Return terms × rows. A column with only one cell is broadcast to every row."""
        block = self.factors[0].evaluate(columns, cells)
        for factor in self.factors[1:]:
            pairs = factor.evaluate(columns, cells)[:, None, :] * block
            block = pairs.reshape(len(pairs) * len(block), pairs.shape[2])
        return block

    def shares(self, columns: Sequence[Column], cells: Cells, origin: Cells) -> Floats:
        """Split the terms' change from `origin` to `cells` among the owners: owners × terms × rows.

        Each column gets the change that it causes alone, and an equal share of the change that it
        causes only together with other columns. This is the Shapley value. Unlike an equal share of
        the whole change, it does not depend on the columns' origins or on which level is first.
        """
        start, count = self.evaluate(columns, origin), len(self.owners)
        total = self.evaluate(columns, cells) - start
        shares = np.repeat(total[None] / count, count, axis=0)
        for size in range(1, count):
            for chosen in combinations(self.owners, size):
                mixed = {j: (cells if j in chosen else origin)[j] for j in self.owners}
                change = (self.evaluate(columns, mixed) - start) / comb(count, size)
                for share, j in zip(shares, self.owners, strict=True):
                    share += change / (size if j in chosen else size - count)
        # A term such as log(a − b) can be undefined for a mixture of two rows. Its change is then
        # shared equally among the columns that differ.
        moved = np.array([cells[j] != origin[j] for j in self.owners])[:, None, :]
        equal = total / np.maximum(moved.sum(axis=0), 1)
        return np.where(moved, np.where(np.isnan(shares).any(axis=0), equal, shares), 0.0)


class Terms:
    """The columns of a design matrix, without the intercept, as products of factors.

    Here a "column" is a column of the user's table, and a "term" is a column of the design matrix.
    """

    columns: tuple[Column, ...]
    products: tuple[Product, ...]
    offset: Number | None = None
    transform: TargetTransform | None = None

    @cached_property
    def _names_by_product(self) -> list[list[str]]:
        return [product.labels(self.columns) for product in self.products]

    @cached_property
    def names(self) -> list[str]:
        """The name of each term, such as `age` or `race[other]`."""
        return [name for names in self._names_by_product for name in names]

    @property
    def width(self) -> int:
        """The number of terms."""
        return len(self.names)

    @cached_property
    def places(self) -> list[range]:
        """For each product, the positions of its terms."""
        ends = accumulate(map(len, self._names_by_product), initial=0)
        return [range(start, stop) for start, stop in pairwise(ends)]

    @cached_property
    def owners(self) -> list[tuple[int, ...]]:
        """For each term, the positions of the columns that it is made from."""
        return [
            p.owners for p, place in zip(self.products, self.places, strict=True) for _ in place
        ]

    @cached_property
    def entangled(self) -> set[int]:
        """The columns in an interaction, a polynomial, a spline or several products.

        No single coefficient describes the effect of such a column.
        """
        uses = list(self.offset.owners if self.offset else ())
        for product in self.products:
            first, *others = product.factors
            if others or isinstance(first, Polynomial | Spline | Contrasts):
                uses += product.owners * 2
            elif not isinstance(first, Missing):
                uses += first.owners
        return {j for j, count in Counter(uses).items() if count > 1}

    @cached_property
    def slopes(self) -> Ints | None:
        """For each column, the position of the term whose coefficient is its slope, or −1.

        It is None if there are numeric columns and none of them has a constant slope.
        """
        slopes = np.full(len(self.columns), -1)
        for product, place in zip(self.products, self.places, strict=True):
            match product.factors:
                case (Number(steps=(step,)),) if step.column not in self.entangled:
                    slopes[step.column] = place.start
        non_linear = (slopes < 0).all() and any(isinstance(c, Numeric) for c in self.columns)
        return None if non_linear else slopes

    @property
    def plain(self) -> bool:
        """Whether each term is just a numeric column, a level or a missing-value indicator."""
        return not (self.entangled or self.computed)

    @property
    def additive(self) -> bool:
        """Whether the model's output, on its own scale, is a sum of functions of one column."""
        transform, offset = self.transform, [self.offset.owners] if self.offset else []
        separate = all(len(owners) == 1 for owners in (*self.owners, *offset))
        return separate and (transform is None or transform.is_log or transform.is_linear)

    @cached_property
    def computed(self) -> list[Number]:
        """The arithmetic in the terms, which may be undefined for some rows."""
        factors = (factor for product in self.products for factor in product.factors)
        numbers = (*map(number_in, factors), self.offset)
        return list(dict.fromkeys(number for number in numbers if number and len(number.steps) > 1))

    def design(self, values: Floats) -> Floats:
        """Return the column-major design matrix of coded rows. It may be `values` itself."""
        slopes = self.slopes
        as_given = slopes is not None and np.array_equal(slopes, np.arange(self.width))
        if as_given and not np.isnan(values.sum()):
            return np.asfortranarray(values)
        cells = dict(enumerate(values.T))
        matrix = np.empty((self.width, len(values)))
        for product, place in zip(self.products, self.places, strict=True):
            matrix[place.start : place.stop] = product.evaluate(self.columns, cells)
        return matrix.T

    def offsets(self, values: Floats) -> Floats:
        """Return the offset of each coded row, which is zero if there is no `offset`."""
        if self.offset is None:
            return np.zeros(len(values))
        return self.offset.evaluate(self.columns, dict(enumerate(values.T)))[0]

    def offset_changes(self, values: Floats, reference: Floats) -> Floats:
        """Return each column's share of the offset's change from the reference: rows × columns."""
        changes = np.zeros(values.shape)
        if self.offset is not None:
            cells, origin = dict(enumerate(values.T)), dict(enumerate(reference[:, None]))
            shares = Product((self.offset,)).shares(self.columns, cells, origin)
            changes[:, self.offset.owners] = shares[:, 0].T
        return changes

    def training_design(self, values: Floats) -> Floats:
        """Return the design matrix, after checking that no term is too large to fit."""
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
        """Return each column's share of how the terms differ from those of the reference row."""
        total = (self.design(values) - self.design(reference[None, :])).T
        cells, origin = dict(enumerate(values.T)), dict(enumerate(reference[:, None]))
        blocks: list[list[Floats]] = [[] for _ in self.columns]
        terms: list[list[int]] = [[] for _ in self.columns]
        for product, place in zip(self.products, self.places, strict=True):
            if len(product.owners) == 1:
                shares = total[None, place.start : place.stop]
            else:
                shares = product.shares(self.columns, cells, origin)
            for k, j in enumerate(product.owners):
                blocks[j].append(shares[k])
                terms[j] += place
        stacked = (own[0] if len(own) == 1 else np.vstack([total[:0], *own]) for own in blocks)
        return [(block.T, own) for block, own in zip(stacked, terms, strict=True)]

    def undefined(self, table: Table) -> Iterator[RowNote]:
        """Yield the position of each row in which some arithmetic is undefined, and the reason."""
        for number in self.computed:
            cells = number.cells(table)
            for row in np.flatnonzero(np.isnan(number.evaluate(self.columns, cells))).tolist():
                yield row, number.describe_undefined(self.columns, cells, row)

    def undefined_notes(self, table: Table) -> Iterator[RowNote]:
        """Yield a note for each row that has no prediction because a term is undefined."""
        for row, reason in self.undefined(table):
            yield row, f"there is no prediction, since {reason}"
        yield from self._unseen_in_conditions(table)

    def _unseen_in_conditions(self, table: Table) -> Iterator[RowNote]:
        """Note the unseen levels in conditions, which cannot be treated as average."""
        for number in self.computed:
            compared = {
                step.column
                for step, following in pairwise(number.steps)
                if step.operation == "column" and following.operation != "lookup"
            }
            for j in (j for j in compared if isinstance(self.columns[j], Categorical)):
                text = f"in {number.name}, an unknown {self.columns[j].name} is equal to no level"
                yield from (
                    (row, text) for row in np.flatnonzero(table.cells[j] == UNSEEN).tolist()
                )

    def warn_of_undefined(self, table: Table) -> None:
        """Warn once if any rows have no prediction because a term is undefined."""
        if reasons := dict(self.undefined(table)):
            first = min(reasons)
            warn(
                f"The prediction is NaN for {counted(len(reasons), 'row')}, first for "
                f"{row_label(table.frame.index, first)}: {reasons[first]}."
            )
        for _, text in islice(self._unseen_in_conditions(table), 1):
            warn(f"Conditions do not treat an unseen level as average: {text}.")


@dataclass(frozen=True)
class Design(Terms):
    """The terms of a formula, and whether the model has an intercept beside them.

    `offset` is a number that is added to the linear predictor, with no coefficient.
    `transform` is the function of the target on the formula's left side.
    """

    saved_name = "Design"

    columns: tuple[Column, ...]
    products: tuple[Product, ...]
    intercept: bool
    offset: Number | None = None
    transform: TargetTransform | None = None

    @property
    def coefficient_names(self) -> list[str]:
        """The names of all the coefficients, including the intercept."""
        return ["(Intercept)"] * self.intercept + self.names


@dataclass(frozen=True)
class PlainTerms(Terms):
    """The terms of `y ~ .`, for a model with an intercept.

    A numeric column has one term, and a missing-value indicator if it had missing values in
    training. A category has an indicator for each level except the first.
    """

    saved_name = "PlainTerms"

    columns: tuple[Column, ...]

    @cached_property
    def products(self) -> tuple[Product, ...]:  # type: ignore[override]
        factors: list[Factor] = []
        for j, column in enumerate(self.columns):
            if isinstance(column, Numeric):
                factors.append(Number(str(column.name), (Step("column", j),)))
                if column.gaps:
                    factors.append(Missing(j))
            else:
                factors.append(Levels(j, keeps_first=False))
        return tuple(Product((factor,)) for factor in factors)

    # Ridge and the lasso take very wide tables. What follows avoids making `products`, which a
    # table of complete numeric columns does not need for fitting or predicting.

    @cached_property
    def groups(self) -> Ints:
        """For each term, the position of its column."""
        sizes = [
            1 + bool(c.gaps) if isinstance(c, Numeric) else len(c.levels) - 1 for c in self.columns
        ]
        return np.repeat(np.arange(len(self.columns)), sizes)

    @property
    def width(self) -> int:
        return len(self.groups)

    @cached_property
    def slopes(self) -> Ints:
        first = np.searchsorted(self.groups, np.arange(len(self.columns)))
        return np.where([isinstance(column, Numeric) for column in self.columns], first, -1)

    @cached_property
    def computed(self) -> list[Number]:
        return []
