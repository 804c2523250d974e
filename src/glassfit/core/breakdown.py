"""A model's explanation of one batch of rows, and the joining of batches into an `Explanation`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Numeric
from glassfit.tables.schema import Table

if TYPE_CHECKING:
    from glassfit.core.column_groups import ColumnGroups

Uncertainty: TypeAlias = Literal["none", "std", "covariance"]


# One row's evidence: the rows of a small table, each a mapping from heading to value.
Evidence: TypeAlias = tuple[dict[str, Any], ...]


@dataclass(frozen=True)
class Request:
    """The options for an explanation: the coded reference row, the uncertainty and the class."""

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
        """Multiply the output by +1 or −1. With −1 it explains the other of two classes."""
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
    """Explain the rows of each class together, and restore the order of the rows."""
    present = np.unique(classes).tolist() or [0]
    parts = [explain(position, values[classes == position]) for position in present]
    back = np.argsort(classes, kind="stable").argsort()
    joined: dict[str, Any] = {}
    for field in fields(Breakdown):
        chunks = [getattr(part, field.name) for part in parts]
        if isinstance(chunks[0], list):
            items = list(chain(*chunks))
            joined[field.name] = [items[i] for i in back]
        elif chunks[0] is not None:
            joined[field.name] = np.concatenate(chunks)[back]
    return Breakdown(**joined)


def join_breakdowns(
    parts: Iterable[tuple[slice, Breakdown]], table: Table, groups: "ColumnGroups"
) -> dict[str, Any]:
    """Join the batches into the fields of an `Explanation`, holding one batch at a time."""
    numbers = {column.name for column in table.schema.columns if isinstance(column, Numeric)}
    numeric = [j for j, name in enumerate(groups.names) if name in numbers]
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
    names = pd.Index(groups.names)
    for key, array in joined.items():
        if isinstance(array, list):
            joined[key] = pd.Series(array, table.frame.index, name=key)
        elif array.ndim == 2:
            labels = names[numeric] if key.startswith("weights") else names
            joined[key] = pd.DataFrame(array, table.frame.index, labels, copy=False)
    return joined | {"values": groups.values(table.frame)}
