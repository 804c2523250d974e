"""The bar chart of one row's contributions."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from glassfit.core.explanation import Explanation
from glassfit.display.figures import DOWN, FAINT, INK, UP, Plot, label_rows, new_plot
from glassfit.tables.formatting import (
    format_exp,
    format_multiplier,
    format_percent,
    format_together,
    shorten,
)


def plot_contributions(explanation: Explanation, row: int, top: int | None, level: float) -> Plot:
    """Draw a bar for each column's contribution to one row, with its interval."""
    table = explanation.largest(row, top=top, level=level)
    size, lower = (table[key].to_numpy(float) for key in ("contribution", "lower"))
    labels = [
        shorten(name, 30) + _value_label(value)
        for name, value in zip(table["column"], table["value"], strict=True)
    ]
    ends, multiplies = [explanation.output[row], explanation.base[row]], explanation.scale == "log"
    if multiplies:
        subject, (output, base) = explanation.target, map(format_exp, ends)
        amounts, unit = list(map(format_multiplier, size)), "multiplier (logarithmic axis)"
    else:
        subject, (output, base) = explanation.subject(row), format_together(ends, size)
        amounts, unit = format_together(size, signed=True), "contribution"
    origin = "for the reference row" if explanation.reference_rows == 1 else "on average"
    title = f"{shorten(subject, 44)}: {output}, against {base} {origin}"
    intervals = f", with {format_percent(level)} intervals" if np.isfinite(lower).any() else ""

    with new_plot(1.3 + 0.3 * len(table), title=title) as figure:
        axes = figure.subplots()
        draw_contributions(axes, table, labels, amounts)
        axes.set_xlabel(unit + intervals)
        if multiplies:
            _tick_multipliers(axes)
        if note := explanation.notes.iloc[row]:
            figure.supxlabel(f"Note: {shorten(note, 100)}", x=0.01, ha="left", size=8, color=FAINT)
    return figure


def _value_label(value: str) -> str:
    if " = " in value:  # a group's value names its columns
        return f" ({shorten(value, 30)})"
    return f" = {shorten(value, 19)}" if value else ""


def draw_contributions(
    axes: Axes, table: pd.DataFrame, labels: list[str], amounts: list[str]
) -> None:
    """Draw a bar for each `contribution`, with an error bar from `lower` to `upper`."""
    size, lower, upper = (table[key].to_numpy(float) for key in ("contribution", "lower", "upper"))
    places, errors = np.arange(len(table)), [size - lower, upper - size]
    axes.barh(places, size, height=0.62, color=[UP if s > 0 else DOWN for s in size])
    axes.errorbar(size, places, xerr=errors, fmt="none", ecolor=INK, elinewidth=1, capsize=3)
    label_rows(axes, labels)
    axes.use_sticky_edges = False
    label_amounts(axes, amounts)


def label_amounts(axes: Axes, amounts: list[str]) -> None:
    """Write a number at the right of each bar."""
    numbers = axes.secondary_yaxis("right")
    numbers.set_yticks(range(len(amounts)), amounts)
    numbers.tick_params(length=0)
    numbers.spines["right"].set_visible(False)


def _tick_multipliers(axes: Axes) -> None:
    """Mark an axis of logarithms at round multipliers."""
    low, high = axes.get_xlim()
    if high - low < 1.5:
        multipliers = np.array(
            MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(*np.exp([low, high]))
        )
        ticks = np.log(multipliers[multipliers > 0])
    elif high - low < 6:
        ticks = np.log(np.outer(10.0 ** np.arange(-3, 3), [1, 2, 5]).ravel())
    else:
        powers = MaxNLocator(5, integer=True).tick_values(low / np.log(10), high / np.log(10))
        ticks = np.log(10) * np.array(powers)
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    axes.set_xticks(ticks, [f"×{format_exp(tick, 10)}" for tick in ticks])
