"""One row's explanation as plain text, with bars."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.explanation import Explanation
from glassfit.core.summary import align
from glassfit.numerics.arrays import Floats
from glassfit.tables.formatting import (
    format_number,
    format_percent,
    format_probability,
    format_together,
    shorten,
)

_BAR_CELLS = 16


def explanation_text(
    explanation: Explanation, row: int, predicted: "pd.Series[Any]", level: float, top: int | None
) -> str:
    """Lay out the sum from the reference row's output to this row's, under what was `predicted`."""
    table = explanation.largest(row, top=top, level=level)
    sizes, lower, upper = (table[key].to_numpy(float) for key in ("contribution", "lower", "upper"))
    yardstick = [*sizes, *lower, *upper]
    output, base = format_together([explanation.output[row], explanation.base[row]], yardstick)
    amounts, lows, highs = (
        format_together(a, yardstick, signed=True) for a in (sizes, lower, upper)
    )
    share = format_percent(level)
    ranges = [
        f"{a} to {b}" if np.isfinite(x) else "" for a, b, x in zip(lows, highs, lower, strict=True)
    ]
    names, values, references = (
        [shorten(text, 28) for text in table[key]] for key in table.columns[:3]
    )
    rows = [
        [
            "column",
            "value",
            "reference",
            "contribution",
            f"{share} interval" if any(ranges) else "",
            "",
        ],
        ["(reference row)", "", "", base, "", ""],
        *map(list, zip(names, values, references, amounts, ranges, _bars(sizes), strict=True)),
        ["(this row)", "", "", output, "", ""],
    ]
    label, target = explanation.contributions.index[row], shorten(explanation.target, 60)
    lines = [f"Row {label}: {target} is predicted to be {prediction_text(predicted, level)}", ""]
    if explanation.scale != "target":
        lines.append(f"The breakdown is of the {shorten(explanation.subject(row), 80)}.")
    if explanation.scale == "log":
        rows[0][-1:-1], ratios = (
            ["multiplier"],
            np.exp([explanation.base[row], *sizes, explanation.output[row]]),
        )
        for i, (line, ratio) in enumerate(zip(rows[1:], ratios, strict=True)):
            line.insert(-1, "×" * (0 < i <= len(sizes)) + format_number(ratio, 3))
    lines += align(rows, [False, *[True] * (len(rows[0]) - 2), False])
    for block in explanation._evidence_blocks(row):
        lines += ["", block.text_form()]
    if note := explanation.notes.iloc[row]:
        lines += ["", textwrap.fill(f"Note: {note}.", 88)]
    return "\n".join(lines)


def prediction_text(predicted: "pd.Series[Any]", level: float) -> str:
    """Put one line of a model's prediction table into words."""
    if "lower" not in predicted:
        chance = format_probability(predicted.iloc[1:].max())
        return f"{shorten(str(predicted['prediction']), 60)}, with a probability of {chance}"
    point, low, high = format_together(predicted, [predicted["upper"] - predicted["lower"]])
    if predicted.isna().any():
        return point
    return f"{point} ({format_percent(level)} interval {low} to {high})"


def _bars(sizes: Floats) -> list[str]:
    left, right = max(0, -sizes.min()), max(0, sizes.max())
    per_unit = _BAR_CELLS / (left + right) if left + right else 0
    room = round(left * per_unit)
    return [
        ("-" * round(max(0, -size) * per_unit)).rjust(room)
        + "|"
        + "+" * round(max(0, size) * per_unit)
        for size in sizes
    ]
