"""The bar chart of one row's contributions."""

import numpy as np

from glassfit.core.explanation import Explanation
from glassfit.display.figures import DOWN, FAINT, INK, UP, Plot, label_rows, new_plot
from glassfit.tables.formatting import format_percent, format_together, shorten


def plot_contributions(explanation: Explanation, row: int, top: int | None, level: float) -> Plot:
    """Draw a bar for each column's contribution to one row, with its interval."""
    table = explanation.largest(row, top=top, level=level)
    size, lower, upper = (table[key].to_numpy(float) for key in ("contribution", "lower", "upper"))
    places, errors = np.arange(len(table)), [size - lower, upper - size]
    labels = [
        shorten(name, 30) + (f" = {shorten(value, 19)}" if value else "")
        for name, value in zip(table["column"], table["value"], strict=True)
    ]
    output, base = format_together([explanation.output[row], explanation.base[row]], size)
    title = (
        f"{shorten(explanation.subject(row), 44)}: {output}, against {base} for the reference row"
    )
    intervals = f", with {format_percent(level)} intervals" if np.isfinite(lower).any() else ""

    with new_plot(1.3 + 0.3 * len(table), title=title) as figure:
        axes = figure.subplots()
        axes.barh(places, size, height=0.62, color=[UP if s > 0 else DOWN for s in size])
        axes.errorbar(size, places, xerr=errors, fmt="none", ecolor=INK, elinewidth=1, capsize=3)
        label_rows(axes, labels)
        axes.use_sticky_edges = False
        numbers = axes.secondary_yaxis("right")
        numbers.set_yticks(places, format_together(size, signed=True))
        numbers.tick_params(length=0)
        numbers.spines["right"].set_visible(False)
        axes.set_xlabel(f"contribution{intervals}")
        if note := explanation.notes.iloc[row]:
            figure.supxlabel(f"Note: {shorten(note, 100)}", x=0.01, ha="left", size=8, color=FAINT)
    return figure
