"""How naive Bayes and k-NN each explain their prediction for the same new row."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf

COLOURS = {"stays": "#0072B2", "leaves": "#D55E00"}


def draw() -> Figure:
    rng = np.random.default_rng(0)
    leaves = rng.random(120) < 0.4
    X = pd.DataFrame(
        {
            "monthly bill": rng.normal(np.where(leaves, 68, 52), 10),
            "hours of use": rng.normal(np.where(leaves, 22, 30), 6),
        }
    )
    y = np.where(leaves, "leaves", "stays")
    new = pd.DataFrame({"monthly bill": [69.0], "hours of use": [30.0]})
    bayes = gf.NaiveBayesClassifier().fit(X, y).explain(new, target_class="leaves")
    knn = gf.KNNClassifier(k=9).fit(X, y).explain(new, target_class="leaves")

    figure = Figure(figsize=(9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.use_sticky_edges = False
    parts = bayes.contributions.iloc[0]
    labels = [f"{name} = {new[name][0]:.0f}" for name in parts.index]
    heights = [bayes.base[0], *parts, bayes.output[0]]
    starts = [0, heights[0], heights[0] + heights[1], 0]
    colours = ["grey", *(COLOURS["leaves" if part > 0 else "stays"] for part in parts), "grey"]
    bars = left.barh(["reference row", *labels, "new row"], heights, 0.6, starts, color=colours)
    left.bar_label(bars, [f"{h:+.2f}" for h in heights], label_type="center", color="white")
    left.axvline(0, color="black", linewidth=0.8)
    left.invert_yaxis()
    left.set_xlabel("log-odds of leaving")
    left.set_title(f"Naive Bayes adds up evidence: {bayes.probability[0]:.0%}")

    for line in knn.evidence.iloc[0]:
        right.plot(*pd.concat([new, X.loc[[line["row"]]]]).T.to_numpy(), color="grey", zorder=0)
    for label, colour in COLOURS.items():
        marker = "^" if label == "leaves" else "o"
        right.scatter(*X[y == label].T.to_numpy(), s=18, color=colour, marker=marker, label=label)
    right.scatter(*new.T.to_numpy(), s=120, color="black", marker="*", label="new row")
    right.set(xlabel=X.columns[0], ylabel=X.columns[1])
    right.set_title(f"k-NN counts 9 similar rows: {knn.probability[0]:.0%}")
    right.legend()
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
