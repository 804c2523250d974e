"""The box plot of each column's contributions over all the rows of an explanation."""

import numpy as np

from glassfit.core.explanation import Explanation
from glassfit.display.figures import DOWN, INK, Plot, draw_points, label_rows, new_plot
from glassfit.tables.formatting import shorten

_MAX_POINTS = 400


def plot_effects(explanation: Explanation, row: int | None, top: int) -> Plot:
    """Draw a box for each column, over a sample of its contributions, and mark one row."""
    contributions = explanation.contributions
    names = contributions.abs().mean().sort_values(ascending=False, kind="stable").index[:top]
    effects, places = contributions[names].to_numpy(), np.arange(len(names))
    rng = np.random.default_rng(0)
    sample = effects[rng.permutation(len(effects))[:_MAX_POINTS]]
    low, q1, median, q3, high = np.quantile(effects, [0, 0.25, 0.5, 0.75, 1], axis=0)
    with new_plot(1.0 + 0.36 * len(names)) as figure:
        axes = figure.subplots()
        jitter = places + rng.uniform(-0.2, 0.2, sample.shape)
        draw_points(axes, sample.ravel(), jitter.ravel(), alpha=0.3)
        axes.hlines(np.tile(places, 2), np.r_[low, q3], np.r_[q1, high], color=INK, linewidth=0.7)
        axes.barh(places, q3 - q1, 0.56, q1, fill=False, edgecolor=INK, linewidth=0.9, zorder=3)
        axes.vlines(median, places - 0.28, places + 0.28, color=INK, zorder=3)
        if row is not None:
            label = shorten(f"row {contributions.index[row]}", 30)
            axes.plot(effects[row], places, "D", color=DOWN, mec=INK, label=label, zorder=4)
            axes.legend(loc="lower right")
        axes.use_sticky_edges = False
        label_rows(axes, [shorten(str(name), 30) for name in names])
        target = shorten(explanation.target, 30)
        if explanation.scale != "target":
            target = f"the {explanation.scale} of {target}"
        axes.set_xlabel(f"contribution to {target} (each box covers half of the rows)")
    return figure
