"""The report's figures, as SVG that is small enough to read on a phone."""

from dataclasses import replace
from textwrap import fill

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from glassfit.display.accuracy_plots import plot_accuracy
from glassfit.display.curve_plots import draw_curve
from glassfit.display.figures import new_plot, to_svg
from glassfit.display.validation_plots import plot_calibration
from glassfit.evaluation.binned_tables import calibration_table
from glassfit.evaluation.predictions import ClassPredictions, Predictions
from glassfit.explanation.curves import EffectCurve
from glassfit.tables.columns import Categorical
from glassfit.tables.formatting import shorten


def accuracy_figure(held_out: Predictions, target: str, examples: bool) -> Markup:
    """Draw predictions against outcomes. Without `examples`, no point stands for a single row."""
    if examples or isinstance(held_out, ClassPredictions):
        return Markup(to_svg(plot_accuracy(held_out, target)))
    table = calibration_table(replace(held_out, exposure=None))
    return Markup(to_svg(plot_calibration(table, f"mean {shorten(target, 24)}")))


def curve_figure(curve: EffectCurve) -> Markup:
    """Draw a curve in the target's units, or in percentage points. The page gives the caption."""
    is_probability, is_levels = curve.scale == "probability", isinstance(curve.column, Categorical)
    quantity = "probability (points)" if is_probability else shorten(curve.quantity, 22)
    unit = 100 if is_probability else 1
    effect, half_width = unit * curve.effect, unit * curve.half_width
    curve = replace(curve, effect=effect, half_width=half_width, quantity=quantity, rows=0)
    with new_plot(2.5 if curve.by is None else 3.2, 4.0) as figure:
        axes = figure.subplots()
        draw_curve(axes, curve)
        axes.set_xlabel(shorten(axes.get_xlabel().partition("\n")[0], 40))
        axes.set_ylabel(fill(axes.get_ylabel(), 24))
        for axis in (axes.xaxis, axes.yaxis):
            locator = axis.get_major_locator()
            if isinstance(locator, MaxNLocator):
                locator.set_params(nbins=4)
        if is_probability:  # a band may reach further than a probability can
            low, high = axes.get_xlim() if is_levels else axes.get_ylim()
            limits = np.clip([low, high], -102 * curve.base.max() - 1, 102 - 100 * curve.base.min())
            (axes.set_xlim if is_levels else axes.set_ylim)(*limits)
        if legend := axes.get_legend():
            labels = [text.get_text() for text in legend.get_texts()]
            title = shorten(str(curve.by and curve.by.name), 40)
            handles = list(filter(None, legend.legend_handles))
            legend.remove()
            figure.legend(handles, labels, title=title, loc="outside upper center", ncols=2)
    return Markup(to_svg(figure))
