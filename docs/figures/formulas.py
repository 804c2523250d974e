"""Three ways to write a non-linear effect, within the data and beyond it."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf


def draw() -> Figure:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.uniform(20, 70, 200)})
    y = 30 + 25 * np.tanh((X["age"] - 35) / 8) + rng.normal(0, 5, 200)
    grid = pd.DataFrame({"age": np.linspace(15, 85, 300)})

    figure = Figure(figsize=(9, 3.2), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, formula in zip(panels, ("I(age > 35)", "poly(age, 3)", "ns(age, df=4)"), strict=True):
        band = gf.LinearRegression(formula=formula).fit(X, y).predict_interval(grid, kind="mean")
        axes.scatter(X["age"], y, s=6, color="0.55")
        axes.plot(grid["age"], band["prediction"], lw=2)
        axes.fill_between(grid["age"], band["lower"], band["upper"], alpha=0.2)
        axes.set(title=formula, xlabel="age")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("income")
    return figure
