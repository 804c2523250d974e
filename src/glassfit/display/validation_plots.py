"""Plots of the tables of an `Evaluation`: lift, calibration, ROC, costs and segments."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd

from glassfit.display.figures import (
    DOWN,
    FAINT,
    INK,
    PALETTE,
    UP,
    Plot,
    label_rows,
    new_plot,
    plain_numbers,
)
from glassfit.errors import GlassfitError, did_you_mean
from glassfit.evaluation.evaluation_result import Evaluation, level_text
from glassfit.evaluation.metrics import Ranking
from glassfit.evaluation.predictions import ClassPredictions, Predictions
from glassfit.evaluation.thresholds import Costs, cost_curve
from glassfit.tables.formatting import format_number, shorten

_NEEDS = {"roc": "a target with classes", "threshold": "costs", "segments": "by"}
_MAX_SEGMENTS, _MAX_CURVE_POINTS = 30, 500


def plot_named(
    name: str, result: Evaluation, held_out: Predictions, target: str, costs: Costs | None
) -> Plot:
    """Draw the plot of this name, or say what it needs."""
    subject = _subject(held_out, target)
    plots = {
        "lift": partial(plot_lift, subject=subject),
        "calibration": partial(plot_calibration, subject=subject),
    }
    if name in plots:
        return plots[name](getattr(result, name))
    if isinstance(held_out, ClassPredictions):
        if name == "roc":
            return plot_roc(held_out)
        if name == "threshold" and costs is not None and result.threshold is not None:
            return plot_costs(held_out, costs, result.threshold, subject)
    if name == "segments" and result.segments is not None:
        return plot_segments(result.segments, _subject(held_out, target, per_unit=False))
    if name in _NEEDS:
        raise GlassfitError(f"The plot {name!r} needs {_NEEDS[name]}.")
    raise GlassfitError(f"There is no plot {name!r}. {did_you_mean(name, [*plots, *_NEEDS])}")


def _subject(held_out: Predictions, target: str, per_unit: bool = True) -> str:
    if not isinstance(held_out, ClassPredictions):
        rates = per_unit and held_out.exposure is not None
        return f"mean {shorten(target, 24)}" + " per unit of exposure" * rates
    if len(held_out.scored_classes) > 1:
        return "share of the class"
    label = held_out.classes.shown[held_out.classes.positive]
    return f"share of {shorten(target, 18)} = {shorten(str(label), 18)}"


def _by_class(table: pd.DataFrame) -> Iterator[tuple[str | None, pd.DataFrame, str]]:
    """Yield a label, a table of bins and a colour, for each class if the table has several."""
    if table.index.nlevels == 1:
        yield None, table, UP
        return
    for (label, part), colour in zip(table.groupby(level=0, sort=False), cycle(PALETTE)):
        yield f"class {shorten(str(label), 20)}", part, colour


def plot_lift(table: pd.DataFrame, subject: str) -> Plot:
    """Draw the actual and predicted mean of each bin and, where it is defined, the gains curve."""
    has_gains = bool(table["cumulative_gain"].notna().any())
    with new_plot(3.8, 9 if has_gains else 5) as figure:
        panels = figure.subplots(1, 1 + has_gains, squeeze=False)[0]
        for label, part, colour in _by_class(table):
            bins = np.arange(1, len(part) + 1)
            panels[0].plot(bins, part["mean_actual"], "o-", color=colour, label=label or "actual")
            style = {"color": colour} if label else {"color": DOWN, "label": "predicted"}
            panels[0].plot(bins, part["mean_prediction"], "x--", **style)
            if has_gains:
                x, y = (np.r_[0, 100 * part[f"cumulative_{of}"]] for of in ("share", "gain"))
                panels[1].plot(x, y, "o-", color=colour, markersize=4, label=label or "the model")
        panels[0].set(xlabel="bin, from the highest predictions to the lowest", ylabel=subject)
        panels[0].set_title("Lift" + " (predictions are dashed)" * bool(label), loc="left")
        panels[0].set_xticks(table.index.get_level_values("bin").unique())
        plain_numbers(panels[0], "y")
        if has_gains:
            panels[1].plot([0, 100], [0, 100], color=FAINT, linewidth=1, label="a random order")
            panels[1].set(xlabel="% of rows, highest predictions first", ylabel="% of the total")
            panels[1].set_title("Cumulative gain", loc="left")
        for axes in panels:
            axes.legend()
    return figure


def plot_calibration(table: pd.DataFrame, subject: str) -> Plot:
    """Draw each bin's mean actual value, with its interval, against its mean prediction."""
    means = table[["mean_prediction", "mean_actual"]].to_numpy()
    with new_plot(4.4, 5.2) as figure:
        axes, ends = figure.subplots(), [means.min(), means.max()]
        axes.plot(ends, ends, color=FAINT, linewidth=1, label="perfectly accurate")
        for label, part, colour in _by_class(table):
            x = part["mean_prediction"]
            axes.vlines(x, part["lower"], part["upper"], color=colour, linewidth=1)
            axes.plot(x, part["mean_actual"], "o", color=colour, label=label)
        axes.set(xlabel=f"predicted {subject}", ylabel=f"actual {subject}")
        axes.set_title("Calibration, with 95% intervals", loc="left")
        plain_numbers(axes, "xy")
        axes.legend(loc="upper left")
    return figure


def plot_roc(held_out: ClassPredictions) -> Plot:
    """Draw the ROC curve of the positive class, or of each class against the rest."""
    with new_plot(4.4, 5.2) as figure:
        axes = figure.subplots()
        for k, colour in zip(held_out.scored_classes, cycle(PALETTE)):
            ranking = Ranking(*held_out.one_class(k), held_out.shares)
            if ranking.has_both:
                false, true, _ = ranking.curve
                at = np.unique(np.linspace(0, len(true) - 1, _MAX_CURVE_POINTS).astype(int))
                name = shorten(str(held_out.classes.shown[k]), 20)
                label = f"AUC {ranking.auc().value:.3f} for {name}"
                axes.plot(false[at], true[at], color=colour, label=label)
        axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1, label="a random order")
        axes.set(xlabel="false positive rate", ylabel="true positive rate (recall)")
        axes.set_title("ROC curve", loc="left")
        axes.legend(loc="lower right")
    return figure


def plot_costs(held_out: ClassPredictions, costs: Costs, threshold: float, subject: str) -> Plot:
    """Draw the cost of a row against the threshold, and mark the chosen threshold and 0.5."""
    grid = np.union1d(np.linspace(0, 1, _MAX_CURVE_POINTS + 1), [threshold])
    curve = cost_curve(held_out, costs, grid)
    with new_plot(3.8, 6) as figure:
        axes = figure.subplots()
        axes.plot(grid, curve, color=UP)
        for name, at, colour in (("chosen", threshold, DOWN), ("default", 0.5, INK)):
            cost = float(np.interp(at, grid, curve))
            label = f"{name}: {format_number(at, 3)}, which costs {format_number(cost, 3)}"
            axes.plot(at, cost, "o", color=colour, label=label)
        probability = subject.replace("share", "probability", 1)
        axes.set(xlabel=f"threshold on the {probability}", ylabel="cost per row")
        plain_numbers(axes, "y")
        axes.legend()
    return figure


def plot_segments(table: pd.DataFrame, subject: str) -> Plot:
    """Draw the largest segments' actual and predicted means, and their main score."""
    table = table[table["rows"].rank(method="first", ascending=False) <= _MAX_SEGMENTS]
    places, score = np.arange(len(table)), "rmse" if "rmse" in table else "log_loss"
    labels = [f"{shorten(level_text(k), 34)} ({n:,})" for k, n in table["rows"].items()]
    title = " and ".join(str(name) for name in table.index.names if name is not None) or "segment"
    with new_plot(1.7 + 0.3 * len(table), 9, f"By {shorten(title, 60)} (rows)") as figure:
        means, errors = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
        if "mean_actual" in table:
            means.barh(places, table["mean_actual"], height=0.6, color=UP, label="actual")
            means.plot(table["mean_prediction"], places, "D", color=DOWN, label="predicted")
            means.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
        else:
            means.barh(places, table["accuracy"], height=0.6, color=UP)
        errors.barh(places, table[score], height=0.6, color=FAINT)
        means.set_xlabel(subject if "mean_actual" in table else "accuracy")
        errors.set_xlabel("RMSE" if score == "rmse" else "log loss")
        for axes in (errors, means):
            label_rows(axes, labels)
    return figure
