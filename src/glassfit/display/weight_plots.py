"""Plots of weights: against the value of their column, and as an image for pixel data."""

import math

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from glassfit.core.explanation import Explanation, interval_factor
from glassfit.display.figures import (
    DOWN,
    FAINT,
    INK,
    UP,
    Plot,
    draw_points,
    new_plot,
    plain_numbers,
)
from glassfit.errors import GlassfitError, did_you_mean
from glassfit.tables.columns import read_numeric
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import format_number, format_percent, format_value, shorten

_BINS, _MAX_POINTS = 16, 1_500
_SIGNED = LinearSegmentedColormap.from_list("signed", [DOWN, "white", UP])


def _weights(explanation: Explanation) -> pd.DataFrame:
    if explanation.weights is None:
        raise GlassfitError("This model has no weights. Plot its contributions instead.")
    return explanation.weights


def plot_weights(explanation: Explanation, column: Name, level: float) -> Plot:
    """Draw each row's weight against its value, with binned means of the weights and intervals."""
    weights = _weights(explanation)
    if column not in weights.columns:
        raise GlassfitError(
            f"There are no weights for {column!r}. {did_you_mean(column, weights.columns)}"
        )
    cells = explanation.values[column]
    unit, x = read_numeric(cells) or ("number", pd.to_numeric(cells).to_numpy(float))
    std = np.nan if explanation.weights_std is None else explanation.weights_std[column].to_numpy()
    margin = interval_factor(level, explanation.degrees_of_freedom) * std
    rows = pd.DataFrame({"x": x, "weight": weights[column].to_numpy(), "margin": margin})
    rows = rows.dropna(subset="weight")
    count = min(_BINS, len(rows) // 4 + 1)
    bins = rows.groupby((rows["x"].rank(method="min") - 1) * count // len(rows)).mean()
    points = rows.sample(min(len(rows), _MAX_POINTS), random_state=0)
    name, per = shorten(str(column), 30), "unit" if unit == "number" else "day"

    with new_plot(3.8, title=f"Weight of {name}") as figure:
        axes = figure.subplots()
        axes.axhline(0, color=FAINT, linewidth=0.8)
        draw_points(axes, points["x"], points["weight"], alpha=0.4, label="rows")
        axes.plot(bins["x"], bins["weight"], color=INK, linewidth=1.2, label="their mean")
        if bins["margin"].notna().any():
            band = bins["weight"] - bins["margin"], bins["weight"] + bins["margin"]
            label = f"typical {format_percent(level)} interval for one row"
            axes.fill_between(bins["x"], *band, color=UP, alpha=0.15, linewidth=0, label=label)
        plain_numbers(axes, "xy")
        if unit.endswith("date"):
            axes.xaxis.set_major_formatter(lambda days, _: str(np.datetime64(int(days), "D")))
        axes.set_xlabel(f"{name} (the reference is {format_value(explanation.reference[column])})")
        scale = "" if explanation.scale == "target" else f"{explanation.scale} of "
        axes.set_ylabel(f"{scale}{shorten(explanation.target, 24)} per {per}")
        figure.legend(loc="outside lower center", ncols=3)
    return figure


def plot_image(explanation: Explanation, row: int, shape: tuple[int, int] | None) -> Plot:
    """Draw one row of pixels beside its weights and its contributions."""
    weights = _weights(explanation)
    count = weights.shape[1]
    shape = (math.isqrt(count), math.isqrt(count)) if shape is None else shape
    if len(shape) != 2 or min(shape) < 1 or math.prod(shape) != count:
        raise GlassfitError(
            f"Give shape=(height, width) for an image of {count:,} numeric columns.", "shape"
        )
    panels = ("values", "weights", "contributions")
    title = f"{shorten(explanation.target, 40)}: {format_number(explanation.output[row], 3)}"
    with new_plot(2.9, 8, title) as figure:
        for axes, name in zip(figure.subplots(1, 3), panels, strict=True):
            pixels = getattr(explanation, name)[weights.columns].iloc[row].to_numpy(float)
            limit = np.abs(np.nan_to_num(pixels)).max() or 1
            if name == "values":
                image = axes.imshow(pixels.reshape(shape), "gray_r")
            else:
                image = axes.imshow(pixels.reshape(shape), _SIGNED, vmin=-limit, vmax=limit)
            figure.colorbar(image, shrink=0.75)
            axes.set(title=name, xticks=[], yticks=[])
            axes.spines[:].set_visible(True)
    return figure
