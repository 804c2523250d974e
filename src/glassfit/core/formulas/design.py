"""A formula's terms for one table, as plain data that turns coded rows into a design matrix."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from math import comb, prod

import numpy as np

from glassfit.core.columns import Categorical, Column, Numeric, describe_cell
from glassfit.core.encoding import Change
from glassfit.core.errors import GlassfitError, counted
from glassfit.core.formulas.factors import (
    Cells,
    Factor,
    Gap,
    Levels,
    Number,
    Polynomial,
    orthonormal_polynomial,
    raw_polynomial,
)
from glassfit.core.formulas.parsing import Formula, Variable
from glassfit.core.intake import Name, row_label
from glassfit.core.notes import RowNote
from glassfit.core.partitioned.training import Faults, Part, TrainingParts
from glassfit.core.schema import Schema
from glassfit.numerics.arrays import Floats, Ints

# Of the triangular factor, which has terms × min(terms, rows).
MAX_CELLS = 25_000_000


@dataclass(frozen=True)
class Product:
    """A term of the formula. Each choice of one part a factor makes a term of the design."""

    factors: tuple[Factor, ...]

    @cached_property
    def owners(self) -> tuple[int, ...]:
        return tuple(sorted({j for factor in self.factors for j in factor.owners}))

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

    columns: tuple[Column, ...]
    products: tuple[Product, ...]
    intercept: bool

    @cached_property
    def places(self) -> list[range]:
        """For each product, the positions of its terms."""
        sizes = [prod(len(f.labels(self.columns)) for f in p.factors) for p in self.products]
        places, start = [], 0
        for size in sizes:
            places.append(range(start, start := start + size))
        return places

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
    def precision(self) -> Floats:
        """For each term, the relative rounding error of the coarsest column in it."""
        own = [c.precision if isinstance(c, Numeric) else np.finfo(float).eps for c in self.columns]
        return np.array([max(own[j] for j in owners) for owners in self.owners], dtype=float)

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
                yield row, _undefined(number, self.columns, cells, row)


def _undefined(number: Number, columns: Sequence[Column], cells: Cells, row: int) -> str:
    given = (
        f"{columns[j].name} = {describe_cell(columns[j], cells[j][row])}" for j in number.owners
    )
    return f"{number.name} is undefined where {' and '.join(given)}"


def compile_design(formula: Formula, training: TrainingParts, intercept: bool) -> Design:
    """Fix a formula's terms for the training rows, coding categories as R does.

    A category in a product loses its first level if the rest of that product lies within an
    earlier one. Without an intercept, the first category that would lose a level keeps it.
    """
    schema, rows = training.schema, training.rows
    columns, factors = schema.columns, _factors(formula.variables, training)
    unflagged = {j for j, c in enumerate(columns) if isinstance(c, Numeric) and c.gaps}
    products, spanned = [], intercept
    for i, variables in enumerate(formula.products):
        coded = []
        for variable in variables:
            factor = factors[variable]
            if isinstance(factor, Levels):
                rest = set(variables) - {variable}
                if rest and not any(rest.issubset(earlier) for earlier in formula.products[:i]):
                    factor = replace(factor, whole=True)
                elif not spanned:
                    factor, spanned = replace(factor, whole=True), True
            coded.append(factor)
        products.append(Product(tuple(coded)))
        flagged = sorted(unflagged.intersection(products[-1].owners))
        products += [Product((Gap(j),)) for j in flagged]
        unflagged.difference_update(flagged)
    design = Design(columns, tuple(products), intercept)

    width = design.places[-1].stop
    if width * min(width, rows) > MAX_CELLS:
        most = max(int(MAX_CELLS**0.5), MAX_CELLS // rows)
        raise GlassfitError(
            f"The model has {width:,} terms, and the limit for {counted(rows, 'row')} is "
            f"{most:,}. Use fewer columns, levels or interactions."
        )
    for _, text in design.undefined(schema.centre[None, :]):
        raise GlassfitError(
            f"{text}, in the average row, from which contributions are measured. Compute the term "
            "as a column of its own."
        )
    return design


def _factors(variables: list[Variable], training: TrainingParts) -> dict[Variable, Factor]:
    """Bind the variables, having checked in one pass that their arithmetic suits every row."""
    positions = {name: j for j, name in enumerate(training.schema.used)}
    factors = {variable: _bind(variable, training.schema, positions) for variable in variables}
    numbers = {v: factor for v, factor in factors.items() if isinstance(factor, Number)}
    checks = [
        training.parts.defer(partial(_undefined_rows, number), Faults.merge)
        for number in numbers.values()
        if len(number.steps) > 1
    ]
    for check in checks:
        if (faults := check()).rows:
            raise GlassfitError(
                f"{faults.first} ({counted(faults.rows, 'row')} in all). Change the term, or leave "
                "those rows out."
            )
    for variable, number in numbers.items():
        if variable.raw:
            factors[variable] = raw_polynomial(number, variable.degree)
        elif variable.degree:
            values = training.parts.map(partial(_values, number))
            factors[variable] = orthonormal_polynomial(number, variable.degree, values)
    return factors


def _cells(number: Number, part: Part) -> Cells:
    return {j: np.asarray(part.table.cells[j], dtype=float) for j in number.owners}


def _values(number: Number, part: Part) -> Floats:
    return number.evaluate(part.table.schema.columns, _cells(number, part))[0]


def _undefined_rows(number: Number, part: Part) -> Faults:
    def describe(row: int) -> str:
        text = _undefined(number, part.table.schema.columns, _cells(number, part), row)
        return f"{text}, in {row_label(part.table.frame.index, row)}"

    return Faults.among(np.isnan(_values(number, part)), describe)


def _bind(variable: Variable, schema: Schema, positions: dict[Name, int]) -> Factor:
    """Bind a variable to the schema, in which the columns have these `positions`."""
    steps = list(variable.steps)
    for i, step in enumerate(steps):
        if step.operation != "column":
            continue
        name = schema.names[step.column]
        if name not in positions:
            raise GlassfitError(f"The formula needs the column {name!r}, which was left out.")
        j = positions[name]
        steps[i] = replace(step, column=j)
        if isinstance(schema.columns[j], Categorical):
            if len(steps) == 1 and not variable.degree:
                return Levels(j, whole=False)
            raise GlassfitError(
                f"{variable.name} needs numbers, but {name!r} is a category. To cross it with "
                "another column, use : or * outside I()."
            )
    return Number(variable.name, tuple(steps))
