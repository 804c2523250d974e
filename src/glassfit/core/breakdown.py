"""What a model hands back for a batch of rows, and how batches become one `Explanation`."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from glassfit.core.columns import Numeric
from glassfit.core.schema import Table
from glassfit.numerics.arrays import Floats

Uncertainty: TypeAlias = Literal["none", "std", "covariance"]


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
            if field.name.startswith("weights"):
                array = array[:, numeric] if array.ndim == 2 else array[:, numeric][:, :, numeric]
            if field.name not in joined:
                joined[field.name] = np.empty((len(table), *array.shape[1:]))
            joined[field.name][rows] = array
    names = pd.Index([column.name for column in columns])
    for key, array in joined.items():
        if array.ndim == 2:
            labels = names[numeric] if key.startswith("weights") else names
            joined[key] = pd.DataFrame(array, table.frame.index, labels, copy=False)
    return joined | {"values": table.frame[names]}
