"""The picture of one row's contributions."""

import numpy as np

from glassfit.core.explanation import Explanation
from glassfit.display.figures import DOWN, FAINT, INK, UP, Plot, label_rows, new_plot
from glassfit.tables.formatting import format_percent, format_together, shorten

_NAME_WIDTH = 30


def plot_contributions(explanation: Explanation, row: int, top: int | None, level: float) -> Plot:
    """Draw a bar for each column's contribution to one row, with its interval."""
    table = explanation.largest(row, top=top, level=level)
    size, lower, upper = (table[key].to_numpy(float) for key in ("contribution", "lower", "upper"))
    places = np.arange(len(table))
    labels = [
        shorten(name, _NAME_WIDTH) + (f" = {shorten(value, 19)}" if value else "")
        for name, value in zip(table["column"], table["value"], strict=True)
    ]
    output, base = format_together([explanation.output[row], explanation.base[row]], size)
    target = shorten(explanation.subject(row), 44)
    bars = f", with {format_percent(level)} intervals" if np.isfinite(lower).any() else ""

    with new_plot(1.3 + 0.3 * len(table)) as figure:
        axes = figure.subplots()
        axes.barh(places, size, height=0.62, color=[UP if s > 0 else DOWN for s in size])
        axes.errorbar(
            size,
            places,
            xerr=[size - lower, upper - size],
            fmt="none",
            ecolor=INK,
            elinewidth=1,
            capsize=3,
        )
        label_rows(axes, labels)
        axes.use_sticky_edges = False
        amounts = axes.secondary_yaxis("right")
        amounts.set_yticks(places, format_together(size, signed=True))
        amounts.tick_params(length=0)
        amounts.spines["right"].set_visible(False)
        figure.suptitle(
            f"{target}: {output}, against {base} for the reference row", x=0.01, ha="left"
        )
        axes.set_xlabel(f"contribution{bars}")
        if note := explanation.notes.iloc[row]:
            figure.supxlabel(f"Note: {shorten(note, 100)}", x=0.01, ha="left", size=8, color=FAINT)
    return figure
