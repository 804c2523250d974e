"""Summary blocks on a page: as pictures where a picture says it better."""

import numpy as np

from glassfit.core.formatting import format_percent, shorten
from glassfit.core.summary import Block, Intervals
from glassfit.display.figures import UP, Plot, label_rows, new_plot, to_svg

_MOST_INTERVALS_DRAWN = 40


def block_html(block: Block) -> str:
    """Return a block as escaped HTML."""
    if isinstance(block, Intervals) and len(block.labels) <= _MOST_INTERVALS_DRAWN:
        return f"<figure>{to_svg(plot_intervals(block))}</figure>"
    return block.html_form()


def plot_intervals(block: Intervals) -> Plot:
    """Draw each estimate as a dot on the line of its interval."""
    places = np.arange(len(block.labels))
    with new_plot(1.2 + 0.28 * len(places)) as figure:
        axes = figure.subplots()
        axes.hlines(places, block.lower, block.upper, color=UP)
        axes.plot(block.estimate, places, "o", color=UP, markersize=5)
        label_rows(axes, [shorten(label, 36) for label in block.labels])
        axes.set_xlabel(f"{block.quantity}, with {format_percent(block.level)} intervals")
        figure.suptitle(block.title, x=0.01, ha="left")
    return figure
