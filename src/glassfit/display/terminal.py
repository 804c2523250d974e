"""One row's explanation as plain text, with bars."""

import textwrap

import numpy as np

from glassfit.core.explanation import Explanation
from glassfit.core.formatting import format_percent, format_together, shorten
from glassfit.core.summary import align
from glassfit.numerics.arrays import Floats

_BAR_CELLS = 16


def explanation_text(
    explanation: Explanation, row: int, interval: tuple[float, float], level: float, top: int | None
) -> str:
    """Lay out the sum from the reference row's output to this row's, whose `interval` is given."""
    table = explanation.largest(row, top=top, level=level)
    sizes, lower, upper = (table[key].to_numpy(float) for key in ("contribution", "lower", "upper"))
    yardstick = [*sizes, *lower, *upper, (interval[1] - interval[0]) / 2]
    output, base, low, high = format_together(
        [explanation.output[row], explanation.base[row], *interval], yardstick
    )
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
    heading = f"Row {label}: {target} is predicted to be {output}"
    if np.isfinite(interval).all():
        heading += f" ({share} interval {low} to {high})"
    lines = [heading, "", *align(rows, [False, True, True, True, True, False])]
    if note := explanation.notes.iloc[row]:
        lines += ["", textwrap.fill(f"Note: {note}.", 88)]
    return "\n".join(lines)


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
