"""The bar charts of a difference between two tables, and of drift."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from glassfit.display.contribution_plots import draw_contributions, label_amounts
from glassfit.display.figures import FAINT, INK, Plot, label_rows, new_plot
from glassfit.tables.formatting import format_percent, format_together, shorten

if TYPE_CHECKING:
    from glassfit.evaluation.population_drift import Drift
    from glassfit.explanation.mean_difference import Difference


def plot_difference(difference: "Difference", table: pd.DataFrame) -> Plot:
    """Draw a bar for each line of the table, with its interval."""
    a, b = format_together(difference.means, table["contribution"])
    title = f"Mean {shorten(difference.subject, 44)}: {a} in A, against {b} in B"
    known = table["lower"].notna().any()
    with new_plot(1.3 + 0.3 * len(table), title=title) as figure:
        axes = figure.subplots()
        _draw(axes, table)
        intervals = f", with {format_percent(difference.level)} intervals" if known else ""
        axes.set_xlabel(f"contribution to A − B{intervals}")
    return figure


def plot_drift(drift: "Drift", table: pd.DataFrame) -> Plot:
    """Draw each line's stability index on the left, and its contribution on the right."""
    before, now = format_together([drift.mean_before, drift.mean_now], table["contribution"])
    title = f"Mean {shorten(drift.subject, 44)}: from {before} to {now}"
    with new_plot(1.5 + 0.3 * len(table), title=title) as figure:
        left, right = figure.subplots(1, 2)
        colours = [INK if moved else FAINT for moved in table["drifted"]]
        left.barh(np.arange(len(table)), table["psi"], height=0.62, color=colours)
        label_rows(left, _labels(table))
        label_amounts(left, [f"{index:.3f}" for index in table["psi"]])
        # A full-width bar would make sampling noise look large.
        left.set_xlim(0, max(0.25, 1.05 * table["psi"].max()))
        left.set_xlabel("population stability index\n(black: clearly moved)")
        _draw(right, table.assign(lower=np.nan, upper=np.nan))
        right.tick_params(labelleft=False)
        right.locator_params(axis="x", nbins=4)
        right.set_xlabel("contribution to the change\nin the mean")
    return figure


def _draw(axes: Axes, table: pd.DataFrame) -> None:
    amounts = format_together(table["contribution"], signed=True)
    draw_contributions(axes, table, _labels(table), amounts)


def _labels(table: pd.DataFrame) -> list[str]:
    return [shorten(str(name), 30) for name in table.index]
