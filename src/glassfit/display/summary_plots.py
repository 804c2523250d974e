"""Plots of the blocks of a summary."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator

from glassfit.core.summary import Block, Curve, Intervals, Picture, Tree
from glassfit.display.figures import (
    FAINT,
    PALETTE,
    UP,
    Plot,
    label_rows,
    new_plot,
    plain_numbers,
    to_svg,
)
from glassfit.display.tree_plot import fits_a_page, plot_tree
from glassfit.tables.formatting import format_percent, shorten

_MAX_INTERVALS_DRAWN = 40
_MAX_POINTS_MARKED = 60


def block_html(block: Block) -> str:
    """Return a block as escaped HTML: a plot if it can be drawn legibly, and otherwise text."""
    few = isinstance(block, Intervals) and len(block.labels) <= _MAX_INTERVALS_DRAWN
    if isinstance(block, Curve) or (isinstance(block, Intervals) and few):
        return f"<figure>{to_svg(plot_block(block))}</figure>"
    if isinstance(block, Tree) and fits_a_page(block):
        # The plot shortens long conditions, so the full text is included too.
        text = f"<details><summary>As text</summary>{block.html_form()}</details>"
        return f"<figure>{to_svg(plot_tree(block))}</figure>{text}"
    return block.html_form()


def plot_block(block: Picture) -> Plot:
    """Draw a block on a figure of its own."""
    if isinstance(block, Tree):
        return plot_tree(block)
    height = 3.6 if isinstance(block, Curve) else 1.2 + 0.28 * len(block.labels)
    with new_plot(height, title=shorten(block.title, 80)) as figure:
        axes = figure.subplots()
        if isinstance(block, Curve):
            _draw_curve(axes, block)
        else:
            _draw_intervals(axes, block)
    return figure


def _draw_intervals(axes: Axes, block: Intervals) -> None:
    places = np.arange(len(block.labels))
    axes.hlines(places, block.lower, block.upper, color=UP)
    # An estimate without an interval is hollow. A filled dot would look very precise.
    bounded = np.isfinite(block.lower)
    hollow = ~bounded & bounded.any()
    faces = np.where(hollow, "white", UP).tolist()
    axes.scatter(block.estimate, places, s=25, facecolors=faces, edgecolors=UP, zorder=3)
    label_rows(axes, [shorten(label, 36) for label in block.labels])
    bars = f", with {format_percent(block.level)} intervals" if bounded.any() else ""
    bars += " (a hollow dot has none)" if hollow.any() else ""
    axes.set_xlabel(shorten(block.quantity, 60) + bars)


def _draw_curve(axes: Axes, block: Curve) -> None:
    """Draw the first few lines in colour with a legend, and any others in grey."""
    drawn = []
    marker = "o" if block.discrete and len(block.x) <= _MAX_POINTS_MARKED else ""
    for i, line in enumerate(block.lines):
        colour, layer = (PALETTE[i], 3) if i < len(PALETTE) else ("#cccccc", 2)
        drawn += axes.plot(block.x, line.y, color=colour, marker=marker, markersize=4, zorder=layer)
        if line.lower is not None and line.upper is not None:
            axes.fill_between(block.x, line.lower, line.upper, color=colour, alpha=0.2, linewidth=0)
    labels = [shorten(line.label, 24) for line in block.lines[: len(PALETTE)] if len(drawn) > 1]
    handles = drawn[: len(labels)]
    if block.chosen is not None:
        handles.append(axes.axvline(block.chosen, color=FAINT, linestyle="--", linewidth=1))
        labels.append("chosen")
    if len(drawn) > 1:
        axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
    elif handles:
        axes.legend(handles, labels, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    if block.log_x:
        axes.set_xscale("log")
        # Use few ticks, because numbers written in full are wide.
        axes.xaxis.set_major_locator(LogLocator(numticks=5))
    plain_numbers(axes, "xy")
    if block.discrete:
        axes.locator_params(axis="x", integer=True)
    axes.set_xlabel(shorten(block.x_label, 70))
    axes.set_ylabel(shorten(block.y_label, 44))
