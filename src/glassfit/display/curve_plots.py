"""Plots of one column's effect, and of the interactions between columns."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from glassfit.core.fitted_model import FittedModel
from glassfit.display.figures import (
    FAINT,
    INK,
    PALETTE,
    UP,
    Plot,
    label_rows,
    new_plot,
    plain_numbers,
)
from glassfit.errors import GlassfitError
from glassfit.explanation.curves import EffectCurve, effect_curve
from glassfit.numerics.arrays import Ints
from glassfit.tables.columns import Categorical, Numeric, describe_cell
from glassfit.tables.formatting import format_percent, format_value, shorten

_MOST_PAIRS, _MOST_LEVELS = 8, 30


def plot_column(estimator: Any, column: Any, **options: Any) -> Plot:
    """Draw the curve that `estimator.curve(column, **options)` returns."""
    if column is None:
        raise GlassfitError("Name the column whose curve is to be drawn.", "name")
    return plot_curve(effect_curve(FittedModel(estimator), column, **options))


def plot_curve(curve: EffectCurve) -> Plot:
    """Draw a curve on a figure of its own."""
    height = 3.6
    if isinstance(curve.column, Categorical):
        count = min(len(curve.cells), _MOST_LEVELS)
        height = min(1.7 + count * (0.22 + 0.08 * len(curve.base)), 12)
    with new_plot(height, title=_title(curve, 80)) as figure:
        draw_curve(figure.subplots(), curve)
    return figure


def plot_interactions(table: pd.DataFrame, curve: EffectCurve) -> Plot:
    """Draw the strongest pairs as bars, above the curves of one pair."""
    top = table[table["strength"] > 0].head(_MOST_PAIRS)
    height = 0.7 + 0.26 * max(len(top), 1)
    with new_plot(height + 3.9, title=shorten(f"Interactions in {curve.quantity}", 80)) as figure:
        upper, lower = figure.subfigures(2, 1, False, height_ratios=[height, 3.6])[:, 0]
        bars, places = upper.subplots(), np.arange(len(top))
        if len(top):
            bars.barh(places, top["strength"], 0.6, color=UP, alpha=0.6)
            bars.hlines(places, top["lower"], top["upper"], color=INK, linewidth=1)
            pairs = zip(top["first"], top["second"], strict=True)
            label_rows(bars, [" × ".join(shorten(str(n), 22) for n in pair) for pair in pairs])
            bars.set_xlabel("strength (standard deviation of the joint effect)")
        else:
            bars.set_axis_off()
            bars.text(0, 0.5, "There are none: on this scale, the columns' effects add up.")
        axes = lower.subplots()
        axes.set_title(_title(curve, 64), loc="left", fontsize=10)
        draw_curve(axes, curve)
    return figure


def _title(curve: EffectCurve, width: int) -> str:
    start = format_value(curve.column.decode(curve.origin), 4)
    return shorten(f"Effect of {curve.column.name}, measured from {start}", width)


def draw_curve(axes: Axes, curve: EffectCurve) -> None:
    """Draw each line with its band or, for a category, each level with its interval."""
    column = curve.column
    draw = _draw_levels if isinstance(column, Categorical) else _draw_lines
    handles = [draw(axes, curve, i) for i in range(min(len(curve.base), len(PALETTE)))]
    quantity = f"change in {curve.quantity}"
    facts = [f"averaged over {curve.rows:,} rows"] * (curve.rows > 1)
    if np.isfinite(curve.half_width).any():
        facts.append(f"{format_percent(curve.level)} intervals")
    if len(handles) < len(curve.base):
        facts.append(f"{len(handles)} of {len(curve.base)} lines")
    if isinstance(column, Categorical):
        shown = curve.cells[_levels_drawn(curve)]
        label_rows(axes, [shorten(describe_cell(column, cell), 30) for cell in shown])
        if len(shown) < len(curve.cells):
            facts.append(f"{len(shown)} of {len(curve.cells):,} levels")
        label = quantity
    else:
        axes.axhline(0, color=FAINT, linewidth=0.8, zorder=0)
        plain_numbers(axes, "y" if "date" in column.unit else "xy")
        if "date" in column.unit:  # matplotlib also counts days from 1970
            locator = AutoDateLocator(minticks=3, maxticks=8)  # type: ignore[no-untyped-call]
            axes.xaxis.set_major_locator(locator)
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif column.whole:
            axes.locator_params(axis="x", integer=True)
        axes.set_ylabel(fill(shorten(quantity, 64), 34))
        label = f"{column.name}{', in days' * (column.unit == 'duration')}"
    axes.set_xlabel(shorten(label, 60) + (f"\n({', '.join(facts)})" if facts else ""))
    if curve.by is not None:
        labels = [shorten(format_value(curve.by.decode(c), 4), 20) for c in curve.by_cells]
        title = shorten(str(curve.by.name), 20)
        axes.legend(
            handles, labels[: len(handles)], title=title, loc="upper left", bbox_to_anchor=(1, 1)
        )


def _draw_lines(axes: Axes, curve: EffectCurve, i: int) -> Artist:
    assert isinstance(curve.column, Numeric)
    order = np.argsort(curve.cells)[: np.isfinite(curve.cells).sum()]
    x, y, margin = curve.cells[order], curve.effect[i, order], curve.half_width[i, order]
    axes.fill_between(x, y - margin, y + margin, color=PALETTE[i], alpha=0.2, linewidth=0)
    return axes.plot(x, y, color=PALETTE[i], marker="o" * (len(x) <= 12), markersize=4)[0]


def _levels_drawn(curve: EffectCurve) -> Ints:
    assert isinstance(curve.column, Categorical)
    shares = np.array(curve.column.shares)[curve.cells.astype(int)]
    return np.sort(np.argsort(-shares, kind="stable")[:_MOST_LEVELS])


def _draw_levels(axes: Axes, curve: EffectCurve, i: int) -> Artist:
    shown, lines = _levels_drawn(curve), min(len(curve.base), len(PALETTE))
    places = np.arange(len(shown)) + 0.7 * (i - (lines - 1) / 2) / lines
    effect, margin = curve.effect[i, shown], curve.half_width[i, shown]
    axes.hlines(places, effect - margin, effect + margin, color=PALETTE[i])
    return axes.plot(effect, places, "o", color=PALETTE[i], markersize=5)[0]
