"""What a model hands back for a batch of rows, and how batches become one `Explanation`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Numeric
from glassfit.tables.schema import Table

Uncertainty: TypeAlias = Literal["none", "std", "covariance"]


# One row's evidence: the lines of a small table, each a mapping from heading to cell.
Evidence: TypeAlias = tuple[dict[str, Any], ...]


@dataclass(frozen=True)
class Request:
    """How to explain: from which coded row, with what error bars, and perhaps which class."""

    reference: Floats
    uncertainty: Uncertainty = "none"
    target_class: int | None = None


@dataclass(frozen=True)
class Breakdown:
    """The fields of `Explanation` for a batch, as arrays over all the explained columns.

    The weights of categorical columns are ignored.
    """

    output: Floats
    base: Floats
    contributions: Floats
    contributions_std: Floats | None = None
    contributions_covariance: Floats | None = None
    weights: Floats | None = None
    weights_std: Floats | None = None
    weights_covariance: Floats | None = None
    evidence: list[Evidence] | None = None
    probability: Floats | None = None
    target_class: list[Any] | None = None

    def times(self, sign: float) -> "Breakdown":
        """Return the breakdown of the output times +1 or −1, as for the other of two classes."""
        return replace(
            self,
            output=sign * self.output,
            base=sign * self.base,
            contributions=sign * self.contributions + 0.0,
            weights=None if self.weights is None else sign * self.weights,
        )


def by_class(
    explain: Callable[[int, Floats], Breakdown], values: Floats, classes: Ints
) -> Breakdown:
    """Explain the rows of each class together, and put them back in their order."""
    present = np.unique(classes).tolist() or [0]
    parts = [explain(position, values[classes == position]) for position in present]
    back = np.argsort(classes, kind="stable").argsort()
    joined: dict[str, Any] = {}
    for field in fields(Breakdown):
        pieces = [getattr(part, field.name) for part in parts]
        if isinstance(pieces[0], list):
            items = list(chain(*pieces))
            joined[field.name] = [items[i] for i in back]
        elif pieces[0] is not None:
            joined[field.name] = np.concatenate(pieces)[back]
    return Breakdown(**joined)


def join_breakdowns(
    parts: Iterable[tuple[slice, Breakdown]], table: Table, explained: list[int]
) -> dict[str, Any]:
    """Return the `Explanation` fields that the batches make up, writing each batch straight in."""
    columns = [table.schema.columns[j] for j in explained]
    numeric = [j for j, column in enumerate(columns) if isinstance(column, Numeric)]
    joined: dict[str, Any] = {}
    for rows, part in parts:
        for field in fields(part):
            array = getattr(part, field.name)
            if array is None:
                continue
            if isinstance(array, list):
                joined.setdefault(field.name, []).extend(array)
                continue
            if field.name.startswith("weights"):
                array = array[:, numeric] if array.ndim == 2 else array[:, numeric][:, :, numeric]
            if field.name not in joined:
                joined[field.name] = np.empty((len(table), *array.shape[1:]))
            joined[field.name][rows] = array
    names = pd.Index([column.name for column in columns])
    for key, array in joined.items():
        if isinstance(array, list):
            joined[key] = pd.Series(array, table.frame.index, name=key)
        elif array.ndim == 2:
            labels = names[numeric] if key.startswith("weights") else names
            joined[key] = pd.DataFrame(array, table.frame.index, labels, copy=False)
    return joined | {"values": table.frame[names]}
