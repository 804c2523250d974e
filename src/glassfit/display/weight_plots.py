"""Pictures of weights: against their column's value, and as an image for pixel data."""

import math

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from glassfit.core.explanation import Explanation, interval_factor
from glassfit.display.figures import DOWN, FAINT, INK, UP, Plot, new_plot, plain_numbers
from glassfit.errors import GlassfitError, did_you_mean
from glassfit.tables.columns import read_measure
from glassfit.tables.conversion import Name
from glassfit.tables.formatting import format_number, format_percent, format_value, shorten

_BINS, _MOST_POINTS = 16, 1_500
_SIGNED = LinearSegmentedColormap.from_list("signed", [DOWN, "white", UP])


def _weights(explanation: Explanation) -> pd.DataFrame:
    if explanation.weights is None:
        raise GlassfitError("This model has no weights; plot its contributions instead.")
    return explanation.weights


def plot_weights(explanation: Explanation, column: Name, level: float) -> Plot:
    """Draw each row's weight against its value, with the running mean of the rows' intervals."""
    weights = _weights(explanation)
    if column not in weights.columns:
        raise GlassfitError(
            f"There are no weights for {column!r}. {did_you_mean(column, weights.columns)}"
        )
    cells = explanation.values[column]
    unit, x = read_measure(cells) or ("number", pd.to_numeric(cells).to_numpy(float))
    std = np.nan if explanation.weights_std is None else explanation.weights_std[column].to_numpy()
    reach = interval_factor(level, explanation.degrees_of_freedom) * std
    rows = pd.DataFrame({"x": x, "weight": weights[column].to_numpy(), "reach": reach}).dropna(
        subset="weight"
    )
    bins = rows.groupby(
        (rows["x"].rank(method="min") - 1) * min(_BINS, len(rows) // 4 + 1) // len(rows)
    ).mean()
    points = rows.sample(min(len(rows), _MOST_POINTS), random_state=0)
    name = shorten(str(column), 30)

    with new_plot(3.8) as figure:
        axes = figure.subplots()
        axes.axhline(0, color=FAINT, linewidth=0.8)
        axes.plot(
            points["x"],
            points["weight"],
            "o",
            color=UP,
            alpha=0.4,
            markersize=3,
            markeredgewidth=0,
            label="rows",
        )
        axes.plot(bins["x"], bins["weight"], color=INK, linewidth=1.2, label="their mean")
        if bins["reach"].notna().any():
            band = bins["weight"] - bins["reach"], bins["weight"] + bins["reach"]
            axes.fill_between(
                bins["x"],
                *band,
                color=UP,
                alpha=0.15,
                linewidth=0,
                label=f"a row's {format_percent(level)} interval",
            )
        plain_numbers(axes, "xy")
        if unit.endswith("date"):
            axes.xaxis.set_major_formatter(lambda days, _: str(np.datetime64(int(days), "D")))
        axes.set_xlabel(f"{name} (the reference is {format_value(explanation.reference[column])})")
        axes.set_ylabel(
            f"{shorten(explanation.target, 24)} per {'unit' if unit == 'number' else 'day'}"
        )
        figure.suptitle(f"Weight of {name}", x=0.01, ha="left")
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
    panels = {
        "values": explanation.values,
        "weights": weights,
        "contributions": explanation.contributions,
    }
    with new_plot(2.9, 8) as figure:
        for axes, (title, frame) in zip(figure.subplots(1, 3), panels.items(), strict=True):
            image = frame[weights.columns].iloc[row].to_numpy(float).reshape(shape)
            limit = np.abs(np.nan_to_num(image)).max() or 1
            shown = (
                axes.imshow(image, "gray_r")
                if title == "values"
                else axes.imshow(image, _SIGNED, vmin=-limit, vmax=limit)
            )
            figure.colorbar(shown, shrink=0.75)
            axes.set(title=title, xticks=[], yticks=[])
            axes.spines[:].set_visible(True)
        figure.suptitle(
            f"{shorten(explanation.target, 40)}: {format_number(explanation.output[row], 3)}",
            x=0.01,
            ha="left",
        )
    return figure
