"""A fit's sample weights, remembered in memory so that a report can refit with them."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np

from glassfit.numerics.arrays import Floats
from glassfit.tables.schema import Table

_COLUMNS_COMPARED = 3


@dataclass(frozen=True)
class FitWeights:
    """The weights, and a digest that recognises their rows in the same order. It is never saved."""

    weights: Floats
    digest: bytes

    @classmethod
    def of(cls, table: Table, y: Floats, weights: Floats | None) -> Self | None:
        """Remember a copy of the weights, if there are any."""
        return None if weights is None else cls(weights.copy(), _digest(table, y))

    def for_rows(self, table: Table, y: Floats) -> Floats | None:
        """Return the weights if these are their rows, and otherwise None."""
        return self.weights if _digest(table, y) == self.digest else None


def _digest(table: Table, y: Floats) -> bytes:
    digest = hashlib.sha256()
    for cells in (y, *table.cells[:_COLUMNS_COMPARED]):
        digest.update(np.ascontiguousarray(cells, dtype=float).data)
    return digest.digest()
