"""One weight for all rows, against GPX's weight for each row, where the true weight varies."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf


def true_rate(distance: np.ndarray) -> np.ndarray:
    """Return the price of a square metre, in thousands, at some distance from the centre."""
    return 2 + 3 * np.exp(-distance / 4)


def draw() -> Figure:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.uniform(40, 160, 300), "distance": rng.uniform(0, 15, 300)})
    y = X["area"] * true_rate(X["distance"].to_numpy()) + rng.normal(0, 25, 300)
    distance = np.linspace(0, 15, 80)
    rows = pd.DataFrame({"area": 140.0, "distance": distance})
    # The weights may depend on `distance` only.
    why = gf.GPXRegressor(kernel_columns=["distance"]).fit(X, y).explain(rows)
    linear = gf.LinearRegression().fit(X, y).explain(rows)
    assert why.weights is not None
    assert why.weights_std is not None
    assert linear.weights is not None
    weight, margin = why.weights["area"], 1.96 * why.weights_std["area"]

    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(distance, weight - margin, weight + margin, alpha=0.2, linewidth=0)
    axes.plot(distance, weight, label="GPX, with its 95% interval")
    axes.plot(distance, linear.weights["area"], label="Linear regression")
    axes.plot(distance, true_rate(distance), "k--", linewidth=1, label="True value")
    axes.set(xlabel="Distance from the centre (km)", ylabel="Weight of area (thousands per m²)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
