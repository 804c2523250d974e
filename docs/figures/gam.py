"""The curves that a GAM finds, against the true effects that generated the data."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf

EFFECTS = {
    "wave": lambda x: np.sin(2.5 * x),
    "decay": lambda x: 2.5 * np.exp(-1.5 * (x + 2)),
    "line": lambda x: 0.5 * x,
    "no effect": np.zeros_like,
}


def draw() -> Figure:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(-2, 2, (400, len(EFFECTS))), columns=list(EFFECTS))
    y = sum(effect(X[name]) for name, effect in EFFECTS.items()) + rng.normal(0, 0.7, len(X))
    model = gf.GAMRegressor().fit(X, y)
    reference = model.explain(X.head(1)).reference

    figure = Figure(figsize=(9, 3.1), layout="constrained")
    panels = figure.subplots(1, len(EFFECTS), sharey=True)
    for axes, (name, effect) in zip(panels, EFFECTS.items(), strict=True):
        curve = model.curve(name)
        x = curve["value"].to_numpy(dtype=float)
        axes.plot(x, curve["effect"], lw=2, label="fitted curve")
        axes.fill_between(x, curve["lower"], curve["upper"], alpha=0.25, label="95% band")
        axes.plot(x, effect(x) - effect(reference[name]), "k--", lw=1, label="true effect")
        axes.set_xlabel(name)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("contribution")
    panels[-1].legend(loc="upper left", frameon=False)
    return figure
