"""One line through a panel, against the lines of a model with a fixed effect for each firm."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf


def draw() -> Figure:
    rng = np.random.default_rng(0)
    firm = np.repeat(np.arange(6), 20)
    panel = pd.DataFrame({"firm": firm, "price": 3 + 0.8 * firm + rng.normal(0, 0.5, 120)})
    sales = 13 - panel["price"] + 2.4 * firm + rng.normal(0, 0.5, 120)
    pooled = gf.LinearRegression(formula="price").fit(panel, sales)
    within = gf.LinearRegression(formula="price | firm").fit(panel, sales)

    figure = Figure(figsize=(7, 3.7), layout="constrained")
    axes = figure.subplots()
    for level, rows in panel.sort_values("price").groupby("firm"):
        axes.plot(rows["price"], sales[rows.index], ".", color=f"C{level}", alpha=0.5)
        axes.plot(rows["price"], within.predict(rows), color=f"C{level}")
    rows = panel.sort_values("price")
    axes.plot(rows["price"], pooled.predict(rows), "k--", label=f"price: {pooled.coef_[0]:+.2f}")
    axes.plot([], [], "k-", label=f"price | firm: {within.coef_[0]:+.2f}")
    axes.legend(frameon=False, title="formula and slope")
    axes.set(xlabel="price", ylabel="sales")
    axes.set_title("Within each firm, a higher price lowers sales", loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    draw().savefig(Path(__file__).with_suffix(".png"), dpi=110)
