"""Pictures of an evaluation and of a comparison."""

import numpy as np
from matplotlib.axes import Axes

from glassfit.display.accuracy_plots import draw_accuracy
from glassfit.display.figures import DOWN, FAINT, INK, UP, Plot, label_rows, new_plot, plain_numbers
from glassfit.evaluation.comparison import Comparison
from glassfit.evaluation.scores import Evaluation
from glassfit.tables.formatting import format_number, shorten


def plot_evaluation(evaluation: Evaluation) -> Plot:
    """Draw accuracy and the three explanation scores in four panels."""
    with new_plot(6.5, 9) as figure:
        accuracy, faithful, sufficient, stable = figure.subplots(2, 2).flat
        draw_accuracy(accuracy, evaluation._held_out, evaluation._target)
        accuracy.set_title("Accuracy", loc="left")
        _draw_rows(faithful, evaluation, "faithfulness", "1 is best")
        _draw_rows(stable, evaluation, "instability", "0 is best")
        curve = evaluation.sufficiency
        sufficient.plot(
            curve.index, curve["gap"], "o-", color=UP, markersize=3, label="the largest"
        )
        sufficient.plot(curve.index, curve["baseline"], "--", color=DOWN, label="chosen at random")
        sufficient.set(xlabel="contributions kept", ylabel="gap, in deviations of the output")
        sufficient.locator_params(axis="x", integer=True)
        sufficient.set_title(
            f"Sufficiency gap {evaluation.scores['sufficiency_gap']:.2f}; 0 is best", loc="left"
        )
        sufficient.legend()
    return figure


def _draw_rows(axes: Axes, evaluation: Evaluation, name: str, best: str) -> None:
    values, baseline = evaluation.rows[name].dropna(), evaluation.baselines[name]
    if len(values):
        span = (-1, 1 + 1e-9) if name == "faithfulness" else (0, max(values.max(), baseline) or 1)
        axes.hist(values, bins=40, range=span, color=UP)
        axes.axvline(baseline, color=DOWN, linestyle="--", label="mean when shuffled")
        axes.legend()
    plain_numbers(axes, "xy")
    axes.set(xlabel=f"a row's {name}", ylabel="rows")
    axes.set_title(f"{name.capitalize()} {evaluation.scores[name]:.2f}; {best}", loc="left")


def plot_comparison(comparison: Comparison) -> Plot:
    """Draw each model's error; a line that reaches the best model's may be no worse."""
    table = comparison.table
    score = str(table.columns[0])
    errors, best, places = (
        table[score].to_numpy(),
        table[score][comparison.best],
        np.arange(len(table)),
    )
    with new_plot(1.3 + 0.36 * len(table)) as figure:
        axes = figure.subplots()
        axes.barh(
            places, errors, height=0.6, color=[UP if ties else "#bbbbbb" for ties in table["ties"]]
        )
        axes.hlines(places, table["lower"] + best, table["upper"] + best, color=INK, linewidth=1.2)
        axes.axvline(errors.min(), color=FAINT, linestyle="--", linewidth=1)
        labels = zip(table.index, errors, strict=True)
        label_rows(
            axes, [f"{shorten(name, 30)}: {format_number(error, 3)}" for name, error in labels]
        )
        axes.set_xlabel(f"held-out {score}, with a 95% interval for the difference from the best")
        figure.suptitle(
            f"Blue ties with the best; the simplest of those is {shorten(comparison.simplest, 30)}",
            x=0.01,
            ha="left",
        )
    return figure
