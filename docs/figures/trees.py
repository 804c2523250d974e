"""A tree and RuleFit, fitted to the same table of one slope and one jump."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf


def draw() -> Figure:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.integers(40, 161, 400), "garden": rng.choice(["no", "yes"], 400)})
    y = 1.5 * X["area"] + 90 * ((X["garden"] == "yes") & (X["area"] > 100)) + rng.normal(0, 12, 400)
    tree = gf.TreeRegressor().fit(X, y)
    rulefit = gf.RuleFitRegressor().fit(X, y)
    rule, slope = rulefit.rules_.iloc[0], rulefit.linear_terms_.iloc[0]
    terms = (
        "The two most important terms:\n"
        f"{slope['coefficient']:+.2f} for each unit of area\n"
        f"{rule['coefficient']:+.0f} if {rule['rule']}"
    )
    titles = (
        f"A tree with {tree.n_leaves_} leaves",
        f"RuleFit with {len(rulefit.rules_)} rules and a slope",
    )

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    areas = np.linspace(40, 160, 600)
    for axes, model, title in zip(panels, (tree, rulefit), titles, strict=True):
        for garden, colour, style in (("yes", "#D55E00", "-"), ("no", "#0072B2", "--")):
            rows = X["garden"] == garden
            axes.scatter(X["area"][rows], y[rows], s=8, color=colour, alpha=0.3, linewidths=0)
            predicted = model.predict(pd.DataFrame({"area": areas, "garden": garden}))
            axes.plot(areas, predicted, style, color=colour, label=f"garden is {garden}")
        axes.set(title=title, xlabel="area")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("price (points) and prediction (lines)")
    panels[0].legend(frameon=False, loc="upper left")
    panels[1].text(0.03, 0.97, terms, transform=panels[1].transAxes, va="top")
    return figure
