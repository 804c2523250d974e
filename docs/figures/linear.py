"""A linear model with and without an interaction, and the explanation of one prediction."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf

RATES = {"centre": 3.4, "harbour": 2.6, "north": 2.0}
COLOURS = {"centre": "#d55e00", "harbour": "#009e73", "north": "#0072b2"}


def houses(rows: int = 150) -> tuple[pd.DataFrame, pd.Series]:
    """Generate sales in which a square metre is worth more in some districts."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "area": rng.uniform(40, 200, rows).round(),
            "district": rng.choice(list(RATES), rows, p=[0.25, 0.3, 0.45]),
            "age": rng.integers(0, 80, rows),
            "garden": rng.random(rows) < 0.4,
        }
    )
    price = X["district"].map(RATES) * X["area"] - 0.6 * X["age"] + 20 * X["garden"]
    return X, (price + rng.normal(0, 25, rows)).rename("price")


def draw() -> Figure:
    X, y = houses()
    additive = gf.LinearRegression().fit(X, y)
    model = gf.LinearRegression(formula="area * district + age + garden").fit(X, y)
    figure = Figure(figsize=(9, 3.7), layout="constrained")
    fits, reasons = figure.subplots(1, 2)

    area = np.linspace(40, 200, 2)
    for district, colour in COLOURS.items():
        rows = X["district"] == district
        line = pd.DataFrame({"area": area, "district": district, "age": 40, "garden": False})
        fits.plot(X["area"][rows], y[rows], ".", color=colour, alpha=0.4)
        fits.plot(area, additive.predict(line), "--", color=colour, linewidth=1)
        fits.plot(area, model.predict(line), color=colour)
        fits.text(203, model.predict(line)[-1], district, color=colour, va="center")
    fits.plot([], [], "k-", label="area * district")
    fits.plot([], [], "k--", linewidth=1, label="area + district")
    fits.legend(frameon=False)
    fits.set(xlabel="area", ylabel="price", xlim=(35, 228))
    fits.set_title("An interaction gives each district a slope", loc="left", fontsize=11)

    house = {"area": 150, "district": "centre", "age": 75, "garden": True}
    explanation = model.explain(pd.DataFrame([house]))
    sizes, errors = explanation.contributions.iloc[0], explanation.contributions_std.iloc[0]
    labels = [f"{name} = {house[name]}" for name in sizes.index]
    reasons.barh(labels, sizes, xerr=2 * errors, color="#9bb7d4", height=0.6, capsize=3)
    reasons.axvline(0, color="black", linewidth=0.8)
    reasons.invert_yaxis()
    reasons.set_xlabel("contribution to price, ± 2 standard errors")
    base, output = np.asarray(explanation.base)[0], np.asarray(explanation.output)[0]
    title = f"Why {output:.0f}, and not the reference row's {base:.0f}"
    reasons.set_title(title, loc="left", fontsize=11)
    for axes in (fits, reasons):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


if __name__ == "__main__":
    draw().savefig(Path(__file__).with_suffix(".png"), dpi=110)
