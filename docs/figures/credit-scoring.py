"""The credit case study: the cost of each cut-off, and the default rate by age."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf

SIGNS = {"amount": 1, "months_loan_duration": 1, "installment_rate": 1}


def draw(data: Path) -> Figure:
    loans = pd.read_csv(data / "business" / "class" / "credit_german.csv.gz")
    X = loans.drop(columns=["default", "age", "personal_status", "foreign_worker"])
    bad = (loans["default"] == 2).to_numpy()
    model = gf.GAMClassifier(monotone=SIGNS).fit(X[:700], bad[:700])

    figure = Figure(figsize=(9, 3.3), layout="constrained")
    cost, ages = figure.subplots(1, 2)
    cuts = np.linspace(0, 1, 201)
    declined = model.predict_proba(X[700:])[:, 1] >= cuts[:, None]
    cost.plot(cuts, np.where(bad[700:], 5 * ~declined, declined).mean(axis=1), lw=2)
    cost.axvline(1 / 6, color="0.4", ls=":", label="break-even probability")
    cost.set(xlabel="cut-off", ylabel="cost for each test applicant")
    cost.legend(frameon=False, loc="lower right")

    segments = gf.evaluate(model, loans[700:], bad[700:], by="age").segments
    ages.bar(segments.index, segments["mean_actual"], color="0.8", label="actual")
    ages.plot(segments.index, segments["mean_prediction"], "o-", lw=2, label="predicted")
    ages.set(xlabel="age", ylabel="share of bad loans")
    ages.legend(frameon=False)
    for axes in (cost, ages):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
