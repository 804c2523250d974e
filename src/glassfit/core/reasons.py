"""The columns that pushed each row's output one way, as a table and in sentences."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glassfit.core.options import check_choice, check_count
from glassfit.numerics.critical_values import critical_t
from glassfit.tables.formatting import format_multiplier, format_number, format_value

if TYPE_CHECKING:
    from glassfit.core.explanation import Explanation

# A contribution below this share of the row's largest is rounding error, and not a reason.
_ROUNDING = 1e-10


def reason_table(explanation: "Explanation", top: int, direction: str) -> pd.DataFrame:
    """Return the table that `Explanation.reasons` describes."""
    check_count("top", top)
    check_choice("direction", direction, ("up", "down"))
    frame, std = explanation.contributions, explanation.contributions_std
    pushes = frame.to_numpy() * (1 if direction == "up" else -1)
    largest = np.where(np.isfinite(pushes), np.abs(pushes), 0).max(axis=1, keepdims=True)
    order = np.argsort(-pushes, axis=1, kind="stable")[:, :top]
    rows, ranks = np.nonzero(np.take_along_axis(pushes, order, axis=1) > _ROUNDING * largest)
    columns = order[rows, ranks]
    errors = np.full(len(rows), np.nan) if std is None else std.to_numpy()[rows, columns]
    margins = critical_t(0.95, explanation.degrees_of_freedom) * errors
    table = pd.DataFrame(
        {
            "row": frame.index.to_flat_index()[rows],
            "rank": ranks + 1,
            "column": frame.columns[columns],
            "value": pd.Series(explanation.values.to_numpy(object)[rows, columns], dtype=object),
            "contribution": frame.to_numpy()[rows, columns],
            "sure": pushes[rows, columns] > margins,
        }
    )
    against = [_comparison(explanation, name) for name in frame.columns]
    subjects = {row: explanation.subject(row) for row in np.unique(rows).tolist()}
    doubts = np.where(table["sure"] | (std is None), "", ", but this is uncertain")
    lines = zip(rows, columns, table["value"], table["contribution"], doubts, strict=True)
    sentences = [
        f"{frame.columns[j]} is {format_value(value)}{against[j]}, which "
        f"{_effect(explanation, subjects[row], size)}{doubt}."
        for row, j, value, size, doubt in lines
    ]
    return table.assign(reason=pd.Series(sentences, dtype=str))


def _comparison(explanation: "Explanation", name: Any) -> str:
    if explanation.reference_rows > 1:
        return ""
    return f" (reference: {format_value(explanation.reference[name], 4)})"


def _effect(explanation: "Explanation", subject: str, size: float) -> str:
    verb = "raises" if size > 0 else "lowers"
    if explanation.scale == "log":
        return f"multiplies {explanation.target} by {format_multiplier(size).lstrip('×')}"
    if explanation.scale == "probability":
        points = format_number(100 * abs(size), 2)
        return f"{verb} the {subject} by {points} percentage point{'s' * (points != '1')}"
    article = "" if explanation.scale == "target" else "the "
    return f"{verb} {article}{subject} by {format_number(abs(size), 3)}"
