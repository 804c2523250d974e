"""Pictures of an explanation over all its rows."""

import numpy as np

from glassfit.core.explanation import Explanation
from glassfit.display.figures import DOWN, INK, UP, Plot, label_rows, new_plot
from glassfit.tables.formatting import shorten

_MOST_POINTS = 400


def plot_effects(explanation: Explanation, row: int | None, top: int) -> Plot:
    """Draw the spread of each column's contributions as a box, and mark one row among them."""
    contributions = explanation.contributions
    names = contributions.abs().mean().sort_values(ascending=False, kind="stable").index[:top]
    amounts, places = contributions[names].to_numpy(), np.arange(len(names))
    rng = np.random.default_rng(0)
    sample = amounts[rng.permutation(len(amounts))[:_MOST_POINTS]]
    low, first, median, third, high = np.quantile(amounts, [0, 0.25, 0.5, 0.75, 1], axis=0)
    with new_plot(1.0 + 0.36 * len(names)) as figure:
        axes = figure.subplots()
        jitter = places + rng.uniform(-0.2, 0.2, sample.shape)
        axes.plot(
            sample.ravel(),
            jitter.ravel(),
            "o",
            color=UP,
            alpha=0.3,
            markersize=3,
            markeredgewidth=0,
        )
        axes.hlines(
            np.tile(places, 2), np.r_[low, third], np.r_[first, high], color=INK, linewidth=0.7
        )
        axes.barh(
            places, third - first, 0.56, first, fill=False, edgecolor=INK, linewidth=0.9, zorder=3
        )
        axes.vlines(median, places - 0.28, places + 0.28, color=INK, zorder=3)
        if row is not None:
            label = shorten(f"row {contributions.index[row]}", 30)
            axes.plot(
                amounts[row], places, "D", color=DOWN, markeredgecolor=INK, label=label, zorder=4
            )
            axes.legend(loc="lower right")
        axes.use_sticky_edges = False
        label_rows(axes, [shorten(str(name), 30) for name in names])
        axes.set_xlabel(
            f"contribution to {shorten(explanation.target, 30)}; a box holds half the rows"
        )
    return figure
