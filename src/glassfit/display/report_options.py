"""What the user asks a report to show. It is checked before any model is fitted again."""

import re
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from glassfit.core.fitted_model import FittedModel
from glassfit.evaluation.row_labels import as_labels
from glassfit.evaluation.segments import Segmentation, read_segments
from glassfit.evaluation.thresholds import Costs, check_two_classes, checked_threshold

_ID_NAME = re.compile(r"(?i:(^|[\W_])id)$|[a-z](Id|ID)$")
_LONGEST_ID = 40


@dataclass(frozen=True)
class ReportOptions:
    """The arguments of `report` that shape the page. Labels have one entry for each row."""

    examples: bool
    identifiers: "pd.Series[Any] | None"
    segments: Segmentation | None
    costs: Costs | None
    threshold: float | None

    @classmethod
    def read(
        cls,
        model: FittedModel,
        rows: pd.DataFrame,
        examples: bool = True,
        identifier: Any = None,
        by: Any = None,
        costs: Any = None,
        threshold: Any = None,
    ) -> Self:
        """Check the user's arguments."""
        for option, given in (("costs", costs), ("threshold", threshold)):
            if given is not None:
                check_two_classes(model.target, option)
        identifiers = _identifiers(model, rows) if examples and identifier is None else None
        if identifier is not None:
            identifiers = as_labels(identifier, rows, "identifier")
        return cls(
            examples,
            identifiers,
            None if by is None else read_segments(by, rows, model.schema),
            None if costs is None else Costs.read(costs),
            None if threshold is None else checked_threshold(threshold),
        )


def _identifiers(model: FittedModel, rows: pd.DataFrame) -> "pd.Series[Any] | None":
    """Return the labels that the user gave the rows, or else a column that clearly names them.

    That is one with a short, different value in every row. Its name ends in "id", or it is text
    that the model was given and left out.
    """
    if rows.index.nlevels > 1 or rows.index.name is not None or rows.index.dtype.kind not in "iu":
        labels = rows.index.to_flat_index()
        return pd.Series(labels, rows.index, name=rows.index.name)
    left_out = set(model.schema.names) - set(model.schema.used)
    named = [name for name in rows.columns if _ID_NAME.search(str(name))]
    texts = [name for name in rows.columns if name in left_out and rows[name].dtype.kind == "O"]
    for column in (rows[name] for name in dict.fromkeys(named + texts)):
        if column.is_unique and column.astype(str).str.len().max() <= _LONGEST_ID:
            return column
    return None
