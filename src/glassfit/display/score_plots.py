"""Plots of an `Evaluation` and of a `Comparison`."""

import numpy as np
from matplotlib.axes import Axes

from glassfit.display.accuracy_plots import draw_accuracy
from glassfit.display.figures import DOWN, FAINT, INK, UP, Plot, label_rows, new_plot, plain_numbers
from glassfit.evaluation.comparison_result import Comparison
from glassfit.evaluation.evaluation_result import Evaluation
from glassfit.evaluation.predictions import Predictions
from glassfit.tables.formatting import format_number, shorten


def plot_evaluation(evaluation: Evaluation, held_out: Predictions, target: str) -> Plot:
    """Draw accuracy and the three explanation scores in four panels."""
    with new_plot(6.5, 9) as figure:
        accuracy, faithful, sufficient, stable = figure.subplots(2, 2).flat
        draw_accuracy(accuracy, held_out, target)
        accuracy.set_title("Accuracy", loc="left")
        _draw_histogram(faithful, evaluation, "faithfulness", "1 is best")
        _draw_sufficiency(sufficient, evaluation)
        _draw_histogram(stable, evaluation, "instability", "0 is best")
    return figure


def _draw_sufficiency(axes: Axes, evaluation: Evaluation) -> None:
    curve, score = evaluation.sufficiency, evaluation.scores["sufficiency_gap"]
    axes.plot(curve.index, curve["gap"], "o-", color=UP, markersize=3, label="the largest")
    axes.plot(curve.index, curve["baseline"], "--", color=DOWN, label="chosen at random")
    axes.set(xlabel="number of contributions kept", ylabel="gap, in standard deviations")
    axes.locator_params(axis="x", integer=True)
    axes.set_title(f"Sufficiency gap {score:.2f}; 0 is best", loc="left")
    axes.legend()


def _draw_histogram(axes: Axes, evaluation: Evaluation, name: str, best: str) -> None:
    values, baseline = evaluation.rows[name].dropna(), evaluation.baselines[name]
    if len(values):
        span = (-1, 1 + 1e-9) if name == "faithfulness" else (0, max(values.max(), baseline) or 1)
        axes.hist(values, bins=40, range=span, color=UP)
        axes.axvline(baseline, color=DOWN, linestyle="--", label="mean when shuffled")
        axes.legend()
    plain_numbers(axes, "xy")
    axes.set(xlabel=f"{name} of a row", ylabel="number of rows")
    axes.set_title(f"{name.capitalize()} {evaluation.scores[name]:.2f}; {best}", loc="left")


def plot_comparison(comparison: Comparison) -> Plot:
    """Draw each model's error. A model whose interval reaches the dashed line may be no worse."""
    table = comparison.table
    score, places = str(table.columns[0]), np.arange(len(table))
    errors, best = table[score].replace(np.inf, np.nan), table[score][comparison.best]
    simplest = shorten(comparison.simplest, 30)
    title = f"Blue models tie with the best. The simplest of them is {simplest}."
    with new_plot(1.3 + 0.36 * len(table), title=title) as figure:
        axes = figure.subplots()
        axes.barh(places, errors, height=0.6, color=np.where(table["ties"], UP, "#bbbbbb"))
        axes.hlines(places, table["lower"] + best, table["upper"] + best, color=INK, linewidth=1.2)
        axes.axvline(best, color=FAINT, linestyle="--", linewidth=1)
        labels = [
            f"{shorten(str(name), 30)}: {format_number(e, 3)}" for name, e in table[score].items()
        ]
        label_rows(axes, labels)
        axes.set_xlabel(f"held-out {score}, with a 95% interval for the difference from the best")
    return figure
