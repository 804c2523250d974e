"""The four residual plots of a linear model."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glassfit.display.figures import DOWN, FAINT, INK, Plot, draw_points, new_plot, plain_numbers
from glassfit.errors import GlassfitError
from glassfit.models.linear.assumption_tests import normal_quantiles
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.sampling import random_rows
from glassfit.tables.formatting import shorten

MAX_POINTS = 2_000
_EXTREMES = 20
_LABELLED = 3


def plot_diagnostics(influence: pd.DataFrame, target: str) -> Plot:
    """Plot a `Diagnosis.influence` frame. Of a long one, draw a sample and the extreme rows."""
    rows = influence[influence["standardised"].notna()]
    if rows.empty:
        raise GlassfitError("The fit is exact, so there are no residuals to plot.")
    fitted, residual, leverage, standardised, cooks = (
        rows[name].to_numpy()
        for name in ("fitted", "residual", "leverage", "standardised", "cooks_distance")
    )
    count, size = len(rows), np.abs(standardised)
    extremes = [np.argsort(-measure)[:_EXTREMES] for measure in (size, leverage, cooks)]
    shown = np.unique(np.r_[random_rows(count, MAX_POINTS), *extremes])
    quantiles = normal_quantiles(count)[standardised.argsort().argsort()]
    fitted_label = f"fitted {shorten(target, 30)}"
    panels = (
        ("Residuals against fitted", fitted_label, fitted, "residual", residual),
        ("Normal quantiles", "normal quantile", quantiles, "standardised residual", standardised),
        ("Scale-location", fitted_label, fitted, "√|standardised residual|", np.sqrt(size)),
        ("Leverage", "leverage", leverage, "standardised residual", standardised),
    )
    sampled = f"{len(shown):,} of {count:,} rows: a random sample and the most extreme"
    with new_plot(6.4, 8.0, sampled if len(shown) < count else "") as figure:
        curve, normal, scale, lever = every = figure.subplots(2, 2).ravel()
        for axes, (title, x_label, x, y_label, y) in zip(every, panels, strict=True):
            draw_points(axes, x[shown], y[shown])
            axes.set_title(title, loc="left", fontsize=10)
            axes.set(xlabel=x_label, ylabel=y_label)
            plain_numbers(axes, "xy")
            axes.locator_params(axis="x", nbins=4)
            if axes in (curve, scale):
                _draw_trend(axes, x, y)
        for axes in (curve, lever):
            axes.axhline(0, color=FAINT, linewidth=0.8)
        normal.axline((0, 0), slope=1, color=FAINT, linewidth=0.8)
        _label(curve, rows.index, fitted, residual, extremes[0])
        _label(lever, rows.index, leverage, standardised, extremes[2])
        _draw_cooks_contours(lever, round(influence["leverage"].sum()))
    return figure


def _draw_trend(axes: Axes, x: Floats, y: Floats) -> None:
    """Draw a line through the means of quantile bins of x, using all the rows."""
    # Ties stay in one bin. Otherwise the line would zigzag where a level has one fitted value.
    edges = np.quantile(x, np.linspace(0, 1, int(np.clip(len(x) ** 0.4, 2, 20)) + 1)[1:-1])
    _, group, counts = np.unique(np.searchsorted(edges, x), return_inverse=True, return_counts=True)
    axes.plot(np.bincount(group, x) / counts, np.bincount(group, y) / counts, color=DOWN, lw=2)


def _label(axes: Axes, index: "pd.Index[int]", x: Floats, y: Floats, ranked: Ints) -> None:
    """Write the row labels beside the first few of the `ranked` points."""
    for row in ranked[:_LABELLED]:
        to_left = x[row] > (x.min() + x.max()) / 2
        axes.annotate(
            shorten(str(index[row]), 18),
            (x[row], y[row]),
            (-4 if to_left else 4, 0),
            textcoords="offset points",
            ha="right" if to_left else "left",
            va="center",
            fontsize=8,
            color=INK,
        )


def _draw_cooks_contours(axes: Axes, rank: int) -> None:
    """Cook's distance is r²h / (rank (1 − h)), for standardised residual r and leverage h."""
    right, (low, high) = min(axes.get_xlim()[1], 1.0), axes.get_ylim()
    axes.set(xlim=(0, right), ylim=(low, high))
    leverage = np.linspace(0, right, 200)[1:]
    for distance, style in ((0.5, ":"), (1, "--")):
        contour = np.sqrt(distance * rank * (1 - leverage) / leverage)
        if contour[-1] < max(high, -low):
            axes.plot(leverage, contour, style, color=DOWN, label=f"Cook's distance {distance}")
            axes.plot(leverage, -contour, style, color=DOWN)
    if axes.get_legend_handles_labels()[0]:
        axes.legend(fontsize=8)
