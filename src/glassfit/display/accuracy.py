"""The picture of predicted against actual values."""

import numpy as np
from matplotlib.axes import Axes

from glassfit.core.formatting import shorten
from glassfit.display.figures import DOWN, FAINT, UP, Plot, new_plot, plain_numbers
from glassfit.evaluation.held_out import HeldOut

MOST_POINTS = 1_000


def plot_accuracy(held_out: HeldOut, target: str) -> Plot:
    """Draw the held-out rows on a figure of their own."""
    with new_plot(4.2) as figure:
        draw_accuracy(figure.subplots(), held_out, target)
    return figure


def draw_accuracy(axes: Axes, held_out: HeldOut, target: str) -> None:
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
    axes.set_xlabel(f"predicted {shorten(target, 40)}")
    axes.set_ylabel(f"actual {shorten(target, 40)}")
    plain_numbers(axes, "xy")
    axes.legend(loc="upper left")
