"""The cost of each threshold, for a model of simulated loans."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf


def draw() -> Figure:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.uniform(0, 1, 6000), "age": rng.integers(18, 80, 6000)})
    risk = 5 * X["debt"] - 0.03 * X["age"] - 2.5
    y = pd.Series(risk + rng.logistic(size=6000) > 0, name="default")
    model = gf.LogisticRegression().fit(X[:3000], y[:3000])
    costs = {"false_positive": 1, "false_negative": 5}
    return gf.evaluate(model, X[3000:], y[3000:], costs=costs).plot("threshold")
