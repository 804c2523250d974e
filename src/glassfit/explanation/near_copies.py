"""Columns that always move together, such as minutes and their charge.

The data say nothing about changing one of them alone, so a model's answer to that is arbitrary.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Floats
from glassfit.tables.columns import Categorical
from glassfit.tables.schema import Schema

_CORRELATION, _FEWEST_ROWS, _ROWS_PER_LEVEL = 0.99, 20, 5
_MOST_COLUMNS = 100


def correlated_pairs(schema: Schema, rows: Floats, positions: list[int]) -> list[tuple[int, int]]:
    """Return the pairs of numeric columns whose ranks nearly agree in some coded rows."""
    numbers = [j for j in positions if not isinstance(schema.columns[j], Categorical)]
    ranks = pd.DataFrame(rows[:, numbers]).rank().corr(min_periods=_FEWEST_ROWS)
    close = np.argwhere(np.triu(ranks.abs().to_numpy() > _CORRELATION, 1))
    return [(numbers[a], numbers[b]) for a, b in close]


@dataclass(frozen=True)
class NearCopies:
    """For each leading column's position, those of its `copies` in some coded `rows`."""

    schema: Schema
    rows: Floats
    copies: dict[int, list[int]]

    @classmethod
    def find(cls, schema: Schema, rows: Floats) -> Self:
        """Find numbers that rise and fall together, and categories that are coded twice."""
        copies: dict[int, list[int]] = {}
        positions = list(range(rows.shape[1])) if rows.shape[1] <= _MOST_COLUMNS else []
        pairs = correlated_pairs(schema, rows, positions)
        pairs = [pair for pair in pairs if _agree_when_distinct(rows[:, pair])]
        taken: set[int] = set()
        for lead, copy in [*_recoded_pairs(schema, rows, positions), *pairs]:
            if lead not in taken and copy not in taken and copy not in copies:
                copies.setdefault(lead, []).append(copy)
                taken.add(copy)
        return cls(schema, rows, copies)

    def members(self, lead: int) -> list[int]:
        """Return the position of a column, and then those of its copies."""
        return [lead, *self.copies.get(lead, [])]

    def follow(self, leads: tuple[int, ...], points: Floats) -> None:
        """In coded `points`, set the copies of the `leads` to the values that go with theirs."""
        for lead in leads:
            for copy in self.copies.get(lead, []):
                known = self.rows[:, [lead, copy]]
                x, y = known[np.argsort(known[:, 0])[: np.isfinite(known[:, 0]).sum()]].T
                if not isinstance(self.schema.columns[lead], Categorical):
                    y = np.sort(y) if y[0] <= y[-1] else np.sort(y)[::-1]
                points[..., copy] = np.interp(points[..., lead], x, y)


def _agree_when_distinct(cells: Floats) -> bool:
    """Check a pair again without repeated rows, since two columns of mostly zeros also agree."""
    missing = np.isnan(cells)
    distinct = pd.DataFrame(cells).dropna().drop_duplicates()
    agreement = abs(distinct.rank().corr().to_numpy()[0, 1])
    return bool((missing[:, 0] == missing[:, 1]).all() and agreement > _CORRELATION)


def _recoded_pairs(schema: Schema, rows: Floats, positions: list[int]) -> list[tuple[int, int]]:
    """Return each category with any column that divides the rows in exactly the same way."""
    codes = {j: pd.factorize(rows[:, j])[0] for j in positions}
    most = len(rows) / _ROWS_PER_LEVEL if len(rows) >= _FEWEST_ROWS else 0
    few = [j for j in positions if 1 <= codes[j].max() < most]
    few.sort(key=lambda j: not isinstance(schema.columns[j], Categorical))
    return [
        (a, b)
        for a, b in combinations(few, 2)
        if isinstance(schema.columns[a], Categorical) and np.array_equal(codes[a], codes[b])
    ]
