"""The picture of predictions against what really happened."""

import numpy as np
from matplotlib.axes import Axes
from scipy import stats

from glassfit.display.figures import DOWN, FAINT, UP, Plot, new_plot, plain_numbers
from glassfit.evaluation.outcomes import Amounts, Choices, HeldOut
from glassfit.tables.formatting import shorten

MOST_POINTS = 1_000


def plot_accuracy(held_out: HeldOut, target: str) -> Plot:
    """Draw the held-out rows on a figure of their own."""
    with new_plot(3.9, 4.6) as figure:
        draw_accuracy(figure.subplots(), held_out, target)
    return figure


def draw_accuracy(axes: Axes, held_out: HeldOut, target: str) -> None:
    """Draw actual against predicted values, or the calibration of probabilities."""
    if isinstance(held_out, Choices):
        _draw_calibration(axes, held_out)
    else:
        _draw_amounts(axes, held_out, target)


def _draw_calibration(axes: Axes, held_out: Choices) -> None:
    """Group the stated probabilities in tenths, and draw how often each group came true."""
    labels = held_out.classes.labels
    shown = slice(1, None) if len(labels) == 2 else slice(None)
    stated = held_out.probabilities[:, shown].ravel()
    came_true = (held_out.actual[:, None] == np.arange(len(labels)))[:, shown].ravel()
    group = np.unique(np.minimum(stated * 10, 9).astype(int), return_inverse=True)[1]
    count, hits = np.bincount(group), np.bincount(group, came_true)
    centre = np.bincount(group, stated) / count
    bounds = stats.beta.interval(0.95, hits + 0.5, count - hits + 0.5)  # Jeffreys's interval
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1, label="perfect probabilities")
    axes.vlines(centre, *bounds, color=UP, linewidth=1)
    axes.scatter(centre, hits / count, 12 + 150 * count / count.max(), UP, zorder=3)
    of = shorten(str(labels[1]), 30) if len(labels) == 2 else "a class"
    axes.set(
        xlabel=f"predicted probability of {of}", ylabel="share of those rows in which it was so"
    )
    axes.legend(loc="lower right")


def _draw_amounts(axes: Axes, held_out: Amounts, target: str) -> None:
    """Draw a sample of the held-out rows, marking those that fell outside their intervals."""
    rows = np.random.default_rng(0).permutation(len(held_out.actual))[:MOST_POINTS]
    actual, prediction = held_out.actual[rows], held_out.prediction[rows]
    missed = (actual < held_out.lower[rows]) | (actual > held_out.upper[rows])
    ends = [min(actual.min(), prediction.min()), max(actual.max(), prediction.max())]
    axes.plot(ends, ends, color=FAINT, linewidth=1, label="a perfect prediction")
    axes.plot(
        prediction[~missed],
        actual[~missed],
        "o",
        color=UP,
        markersize=3.5,
        alpha=0.5,
        markeredgewidth=0,
    )
    if missed.any():
        axes.plot(
            prediction[missed],
            actual[missed],
            "x",
            color=DOWN,
            markersize=4.5,
            label="outside its 95% interval",
        )
    axes.set_xlabel(f"predicted {shorten(target, 30)}")
    axes.set_ylabel(f"actual {shorten(target, 30)}")
    plain_numbers(axes, "xy")
    axes.legend(loc="upper left")
