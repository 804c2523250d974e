"""One row's explanation as plain text, with bars."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from glassfit.core.explanation import Explanation
from glassfit.core.fitted_model import FittedModel, evidence_blocks
from glassfit.core.summary import align
from glassfit.numerics.arrays import Floats
from glassfit.tables.formatting import (
    format_exp,
    format_multiplier,
    format_percent,
    format_probability,
    format_together,
    format_value,
    shorten,
    shown_label,
)

_BAR_CHARACTERS = 16


def explanation_text(
    model: FittedModel,
    row: pd.DataFrame,
    explanation: Explanation,
    level: float,
    top: int | None,
    identifiers: pd.DataFrame | None = None,
    reference: pd.DataFrame | None = None,
) -> str:
    """Return the prediction for a table of one row, and its `explanation` laid out as a sum.

    `identifiers` are columns of the row to show, and `reference` is what `explain` was given.
    """
    prediction = prediction_text(model.prediction_table(row, level).iloc[0], level)
    target = shorten(explanation.target, 60)
    title = row_title(row[[]] if identifiers is None else identifiers)
    lines = [f"{title}: {target} is predicted to be {prediction}"]
    if probability := probability_text(model, row, explanation, 0, reference):
        lines.append(probability)
    lines.append("")
    if explanation.scale != "target":
        lines.append(f"The sum below is the {shorten(explanation.subject(0), 80)}.")
    if explanation.scale == "log":
        lines.append("The multipliers lead from the reference row's prediction to this row's.")
    lines += _sum_lines(explanation, level, top)
    for block in evidence_blocks(explanation, 0):
        lines += ["", block.text_form()]
    if note := explanation.notes.iloc[0]:
        lines += ["", textwrap.fill(f"Note: {note}.", 88)]
    return "\n".join(lines)


def row_title(identifiers: pd.DataFrame) -> str:
    """Return the label of a table's only row, with the values of its columns if it has any."""
    cells = [f"{name} = {format_value(each.iloc[0], 15)}" for name, each in identifiers.items()]
    return f"Row {identifiers.index[0]}" + f" ({shorten(', '.join(cells), 200)})" * bool(cells)


def prediction_text(predicted: "pd.Series[Any]", level: float) -> str:
    """Return one line of a model's prediction table in words."""
    if "lower" not in predicted:
        return shorten(str(shown_label(predicted["prediction"])), 60)
    point, low, high = format_together(predicted, [predicted["upper"] - predicted["lower"]])
    if predicted.isna().any():
        return point
    return f"{point} ({format_percent(level)} interval {low} to {high})"


def probability_text(
    model: FittedModel,
    rows: pd.DataFrame,
    explanation: Explanation,
    i: int,
    reference: pd.DataFrame | None = None,
) -> str:
    """Return a sentence on the probability of the class explained in row `i`, if there is one."""
    if explanation.target_class is None or np.isnan(explanation.output[i]):
        return ""
    shares = model.estimator.explain(
        rows.iloc[[i]],
        uncertainty=False,
        target_class=explanation.target_class.iloc[i],
        scale="probability",
        reference=reference,
    )
    own, base = format_probability(shares.output[0]), format_probability(shares.base[0])
    origin = "the reference row" if shares.reference_rows == 1 else "the reference rows on average"
    return f"The {shorten(shares.subject(0), 80)} is {own}, and for {origin} {base}."


def _sum_lines(explanation: Explanation, level: float, top: int | None) -> list[str]:
    """Return an aligned table: a header, the reference row, the contributions and their total."""
    table = explanation.largest(0, top=top, level=level)
    base, output = explanation.base[0], explanation.output[0]
    numbers = table[["contribution", "lower", "upper"]].to_numpy(float).T
    first, last = format_together([base, output], numbers)
    sizes, lows, highs = (format_together(each, numbers, signed=True) for each in numbers)
    known = np.isfinite(numbers[1])
    intervals = [f"{a} to {b}" if k else "" for a, b, k in zip(lows, highs, known, strict=True)]
    names, values, references = ([shorten(t, 28) for t in table[k]] for k in table.columns[:3])
    count = explanation.reference_rows
    origin = "(reference row)" if count == 1 else f"(mean of {count:,} reference rows)"
    columns = [
        ["column", origin, *names, "(this row)"],
        ["value", "", *values, ""],
        ["reference", "", *references, ""],
        ["contribution", first, *sizes, last],
        [f"{format_percent(level)} interval" if known.any() else "", "", *intervals, ""],
    ]
    if explanation.scale == "log":
        multipliers = map(format_multiplier, numbers[0])
        columns.append(["multiplier", format_exp(base, 3), *multipliers, format_exp(output, 3)])
    columns.append(["", "", *_bars(numbers[0]), ""])
    to_right = [False, *[True] * (len(columns) - 2), False]
    return align(list(map(list, zip(*columns, strict=True))), to_right)


def _bars(sizes: Floats) -> list[str]:
    left, right = max(0, -sizes.min()), max(0, sizes.max())
    per_unit = _BAR_CHARACTERS / (left + right) if left + right else 0
    lengths = (round(size * per_unit) for size in sizes)
    return [f"{'-' * -length:>{round(left * per_unit)}}|{'+' * length}" for length in lengths]
