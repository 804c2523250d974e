"""The plot of `what_would_change`: a row's prediction after each of its changes."""

import numpy as np

from glassfit.core.explanation import interval_factor
from glassfit.core.model_output import Estimates, ModelOutput
from glassfit.display.figures import FAINT, INK, PALETTE, UP, Plot, new_plot, plain_numbers
from glassfit.explanation.changes import Goal
from glassfit.tables.formatting import format_number, shorten


def plot_changes(
    steps: Estimates, output: ModelOutput, changes: list[str], goal: Goal, title: str, quantity: str
) -> Plot:
    """Draw the prediction as it is and after each of the `changes`, with the goal shaded."""
    means, places = steps.means[:, 0], np.arange(len(changes) + 1)
    ends = [end for end in (goal.above, goal.below) if np.isfinite(end)]
    with new_plot(1.7 + 0.45 * len(places), title=shorten(title, 80)) as figure:
        axes = figure.subplots()
        bars = ""
        if steps.std is not None:
            margin = interval_factor(0.95, output.degrees_of_freedom) * steps.std[:, 0]
            limits = (0, 1) if output.scale == "probability" else (-np.inf, np.inf)
            axes.hlines(places, *np.clip([means - margin, means + margin], *limits), color=UP)
            bars = ", with 95% intervals"
        axes.plot(means, places, "o:", color=UP, linewidth=1)
        for mean, place in zip(means, places, strict=True):
            text = {"xytext": (0, 7), "textcoords": "offset points", "ha": "center", "color": INK}
            axes.annotate(format_number(mean), (mean, place), **text)  # type: ignore[arg-type]
        for end in ends:
            axes.axvline(end, color=FAINT, linewidth=0.8)
        axes.margins(x=0.15)
        left, right = axes.get_xlim()
        low, high = max(goal.above, left), min(goal.below, right)
        axes.axvspan(low, high, color=PALETTE[2], alpha=0.12, linewidth=0)
        axes.set(xlim=(left, right), ylim=(len(places) - 0.5, -0.7))
        axes.set_yticks(places, ["as it is", *(shorten(text, 44) for text in changes)])
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
        plain_numbers(axes)
        caption = "The goal is shaded. This describes the model, not causes."
        axes.set_xlabel(f"{shorten(quantity, 50)}{bars}\n{caption}")
    return figure
