"""Expand coded cells into terms: a number with its gap flag, a category into indicators."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Protocol, TypeAlias

import numpy as np

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import UNSEEN, Categorical, Column, Numeric

Change: TypeAlias = tuple[Floats, list[int]]
"""One column's part in how some terms differ from the reference row's (rows × terms), and which."""


def indicators(column: Categorical, cells: Floats) -> Floats:
    """Return rows × levels of zeros and ones. An unseen level gets the training rows' shares."""
    result = (cells[:, None] == np.arange(len(column.levels))).astype(float)
    result[cells == UNSEEN] = column.shares
    return result


class Terms(Protocol):
    """The columns of a design matrix, without the intercept, and whose they are."""

    @property
    def names(self) -> list[str]:
        """Each term's name, such as `age` or `race[other]`."""

    @property
    def owners(self) -> list[tuple[int, ...]]:
        """For each term, the positions of the user's columns that it is made from."""

    @property
    def slopes(self) -> Ints | None:
        """For each user's column, the term that is its value, or −1. None if every number bends."""

    def design(self, values: Floats) -> Floats:
        """Return a fresh column-major matrix, rows × terms. It may overwrite `values`."""

    def changes(self, values: Floats, reference: Floats) -> list[Change]:
        """Split each term's distance from a coded reference row among the user's columns."""


@dataclass(frozen=True)
class PlainTerms:
    """Each number, filled with its mean and flagged if it had gaps; each level but the first."""

    saved_name = "PlainTerms"

    columns: tuple[Column, ...]

    @cached_property
    def _names_by_column(self) -> list[list[str]]:
        return [
            [str(column.name)] + [f"{column.name}[missing]"] * bool(column.gaps)
            if isinstance(column, Numeric)
            else [f"{column.name}[{label}]" for label in column.labels[1:]]
            for column in self.columns
        ]

    @cached_property
    def names(self) -> list[str]:
        return [name for names in self._names_by_column for name in names]

    @cached_property
    def groups(self) -> Ints:
        """For each term, the position of its column."""
        sizes = [len(names) for names in self._names_by_column]
        return np.repeat(np.arange(len(self.columns)), sizes)

    @cached_property
    def owners(self) -> list[tuple[int, ...]]:
        return [(j,) for j in self.groups.tolist()]

    @cached_property
    def slopes(self) -> Ints:
        first = np.searchsorted(self.groups, np.arange(len(self.columns)))
        return np.where([isinstance(column, Numeric) for column in self.columns], first, -1)

    def design(self, values: Floats) -> Floats:
        only_numbers = len(self.groups) == len(self.columns) and (self.slopes >= 0).all()
        if only_numbers and not np.isnan(values.sum()):
            return np.asfortranarray(values)
        blocks = []
        for column, cells in zip(self.columns, values.T, strict=True):
            if isinstance(column, Categorical):
                blocks.append(indicators(column, cells).T[1:])
            else:
                gaps = np.isnan(cells)
                filled = np.where(gaps, column.mean, cells)
                blocks.append(np.array([filled, gaps] if column.gaps else [filled]))
        return np.ascontiguousarray(np.concatenate(blocks)).T

    def changes(self, values: Floats, reference: Floats) -> list[Change]:
        change = self.design(values.copy(order="F")) - self.design(reference[None, :].copy())
        edges = np.searchsorted(self.groups, np.arange(len(self.columns) + 1))
        return [(change[:, a:b], list(range(a, b))) for a, b in pairwise(edges)]
