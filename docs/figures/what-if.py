"""The interactions that GPX finds in simulated house prices."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import glassfit as gf


def draw() -> Figure:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "area": rng.lognormal(4.5, 0.35, 300).round(),
            "age": rng.integers(0, 80, 300),
            "district": rng.choice(["north", "harbour", "centre"], 300, p=[0.5, 0.3, 0.2]),
        }
    )
    rate = X["district"].map({"north": 2.0, "harbour": 2.6, "centre": 3.4})
    price = rate * X["area"] + 60 * np.exp(-X["age"] / 15) + rng.normal(0, 15, 300)
    model = gf.GPXRegressor(family="gaussian").fit(X, price.rename("price"))
    return gf.interactions(model, X).plot()
