"""Free and constrained fits to a simulated effect that rises, levels off and has a dip."""

import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf

MODELS = {"GPX": gf.GPXRegressor, "GAM": gf.GAMRegressor, "Tree": gf.TreeRegressor}


def draw() -> Figure:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.uniform(0, 10, 120)})
    y = np.tanh(X["debt"] / 2) + (X["debt"] > 8) * 0.5 - 0.35 * np.exp(-((X["debt"] - 6) ** 2))
    y += rng.normal(0, 0.12, len(X))
    grid = pd.DataFrame({"debt": np.linspace(0, 10, 300)})

    figure = Figure(figsize=(9, 3.1), layout="constrained")
    panels = figure.subplots(1, len(MODELS), sharey=True)
    for axes, (name, kind) in zip(panels, MODELS.items(), strict=True):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The monotone constraints clearly")
            free, signed = kind().fit(X, y), kind(monotone={"debt": 1}).fit(X, y)
        axes.plot(X["debt"], y, ".", color="0.75", ms=4)
        axes.plot(grid["debt"], free.predict(grid), "--", color="C1", label="free")
        axes.plot(grid["debt"], signed.predict(grid), color="C0", lw=2, label="constrained")
        axes.set(title=name, xlabel="debt")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("prediction")
    panels[0].legend(loc="lower right", frameon=False)
    return figure
