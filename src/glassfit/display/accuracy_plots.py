"""Plots of held-out predictions against the actual values."""

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from glassfit.display.figures import DOWN, FAINT, UP, Plot, draw_points, new_plot, plain_numbers
from glassfit.evaluation.predictions import ClassPredictions, NumericPredictions, Predictions
from glassfit.numerics.sampling import random_rows
from glassfit.tables.formatting import shorten

MAX_POINTS = 1_000


def plot_accuracy(held_out: Predictions, target: str) -> Plot:
    """Return a figure with the plot that `draw_accuracy` draws."""
    with new_plot(3.9, 4.6) as figure:
        draw_accuracy(figure.subplots(), held_out, target)
    return figure


def draw_accuracy(axes: Axes, held_out: Predictions, target: str) -> None:
    """Draw actual against predicted values, or the calibration of probabilities."""
    if isinstance(held_out, ClassPredictions):
        _draw_calibration(axes, held_out)
    else:
        _draw_actual_against_predicted(axes, held_out, target)


def _draw_calibration(axes: Axes, held_out: ClassPredictions) -> None:
    """Put the probabilities into ten bins, and draw how often the class occurred in each bin."""
    labels, k = held_out.classes.shown, held_out.classes.positive
    shown = slice(k, k + 1) if len(labels) == 2 else slice(None)
    predicted = held_out.probabilities[:, shown].ravel()
    occurred = (held_out.actual[:, None] == np.arange(len(labels)))[:, shown].ravel()
    group = np.unique(np.minimum(predicted * 10, 9).astype(int), return_inverse=True)[1]
    shares = np.repeat(held_out.shares, len(predicted) // len(held_out)).clip(1e-100)
    totals = np.bincount(group, shares)
    count = totals**2 / np.bincount(group, shares**2)  # the effective number of rows
    hits = count * np.bincount(group, shares * occurred) / totals
    centre = np.bincount(group, shares * predicted) / totals
    bounds = stats.beta.interval(0.95, hits + 0.5, count - hits + 0.5)  # Jeffreys's interval
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1, label="perfectly accurate")
    axes.vlines(centre, *bounds, color=UP, linewidth=1)
    axes.scatter(centre, hits / count, 12 + 150 * count / count.max(), UP, zorder=3)
    positive = f"{shorten(held_out.classes.name, 20)} = {shorten(str(labels[k]), 20)}"
    of = positive if len(labels) == 2 else "a class"
    axes.set(xlabel=f"predicted probability of {of}", ylabel="how often it actually happened")
    axes.legend(loc="lower right")


def _draw_actual_against_predicted(axes: Axes, held_out: NumericPredictions, target: str) -> None:
    """Draw a sample of the held-out rows, marking those that fell outside their intervals."""
    rows = random_rows(len(held_out.actual), MAX_POINTS)
    actual, prediction = held_out.actual[rows], held_out.prediction[rows]
    missed = (actual < held_out.lower[rows]) | (actual > held_out.upper[rows])
    ends = [min(actual.min(), prediction.min()), max(actual.max(), prediction.max())]
    axes.plot(ends, ends, color=FAINT, linewidth=1, label="a perfect prediction")
    draw_points(axes, prediction[~missed], actual[~missed])
    if missed.any():
        label = "outside its 95% interval"
        axes.plot(prediction[missed], actual[missed], "x", color=DOWN, markersize=4.5, label=label)
    axes.set_xlabel(f"predicted {shorten(target, 30)}")
    axes.set_ylabel(f"actual {shorten(target, 30)}")
    plain_numbers(axes, "xy")
    axes.legend(loc="lower right")
