"""Intervals of one width against intervals that follow the row, on simulated repair costs."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf


def draw() -> Figure:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(0, 12, 2000)})
    y = (40 + 45 * X["age"]) * rng.gamma(3, 1 / 3, len(X))
    ages = pd.DataFrame({"age": np.linspace(0, 12, 200)})
    models = {
        "LinearRegression: one width": gf.LinearRegression(),
        "RuleFitRegressor: depends on the row": gf.RuleFitRegressor(),
    }
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, (title, model) in zip(panels, models.items(), strict=True):
        band = model.fit(X, y).predict_interval(ages, level=0.9)
        axes.scatter(X["age"], y, s=3, color="0.55", linewidths=0)
        axes.fill_between(
            ages["age"], band["lower"], band["upper"], alpha=0.25, label="90% interval"
        )
        axes.plot(ages["age"], band["prediction"], label="prediction")
        axes.axhline(0, color="0.2", linewidth=0.6)
        axes.set(title=title, xlabel="age of the machine (years)", ylim=(-400, 1600))
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("repair cost")
    panels[0].legend(frameon=False, loc="upper left")
    return figure
