"""The pricing case study: the lift on the test policies, and one rating factor."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf

SIGNS = {"coinsurance": -1, "diseases": 1, "share_unwell": 1}


def draw(data: Path) -> Figure:
    people = pd.read_csv(data / "business" / "amount" / "medical_spend.csv.gz")
    people["unwell"] = people["health"].isin(["fair", "poor"])
    people["coinsurance"], people["cost"] = (
        np.expm1(people["lc"]).round(),
        people["med"].clip(0, 2000),
    )
    family = ["coinsurance", "idp", "lpi", np.exp(people["linc"]).round(), "lfam"]
    policies = people.groupby(family, sort=False).agg(
        years=("cost", "size"),
        age=("age", "mean"),
        diseases=("ndisease", "mean"),
        share_unwell=("unwell", "mean"),
        cost=("cost", "sum"),
    )
    X = policies.reset_index("coinsurance").reset_index(drop=True)
    y, test = X.pop("cost"), X.index % 3 == 0
    model = gf.GAMRegressor(family="tweedie", exposure="years", monotone=SIGNS)
    lift = gf.evaluate(model.fit(X[~test], y[~test]), X[test], y[test]).lift[::-1]

    figure = Figure(figsize=(9, 3.3), layout="constrained")
    rates, factor = figure.subplots(1, 2)
    bins = np.arange(1, len(lift) + 1)
    rates.bar(bins, lift["mean_actual"], color="0.8", label="actual")
    rates.plot(bins, lift["mean_prediction"], "o-", lw=2, label="predicted")
    rates.set(xlabel="tenth of the exposure, cheapest first", ylabel="dollars a year", xticks=bins)
    rates.legend(frameon=False)

    curve = model.curve("diseases")
    factor.plot(curve["value"], np.exp(curve["effect"]), lw=2)
    factor.fill_between(curve["value"], *np.exp([curve["lower"], curve["upper"]]), alpha=0.25)
    factor.set(xlabel="index of chronic diseases", ylabel="multiplier, with its 95% band")
    for axes in (rates, factor):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
