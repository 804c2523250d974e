"""Prediction intervals for a skewed cost: the Gaussian family against the gamma family."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf


def draw() -> Figure:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(20, 80, 400)})
    cost = rng.gamma(3, 100 * np.exp(0.045 * (X["age"] - 20)) / 3)
    grid = pd.DataFrame({"age": np.linspace(20, 80, 100)})

    figure = Figure(figsize=(8.5, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, family in zip(panels, ("gaussian", "gamma"), strict=True):
        interval = gf.GLMRegressor(family=family).fit(X, cost).predict_interval(grid, level=0.9)
        axes.scatter(X["age"], cost, s=6, color="0.45", label="training rows")
        axes.plot(grid["age"], interval["prediction"], lw=2, label="prediction")
        bounds = interval["lower"], interval["upper"]
        axes.fill_between(grid["age"], *bounds, alpha=0.2, label="90% prediction interval")
        axes.axhline(0, color="black", lw=0.6)
        axes.set(title=f'family="{family}"', xlabel="age")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("cost")
    panels[0].legend(loc="upper left", frameon=False)
    return figure
