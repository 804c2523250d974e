"""Small generated tables for the tests."""

import numpy as np
import pandas as pd


def mixed_table(rows=120, seed=0):
    """Return X with every kind of column and missing values, and a y that depends on most of X."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(50, 10, rows).astype(np.float32).astype(float),
            "income": np.round(rng.lognormal(0, 0.7, rows) * 64) / 64,
            "rooms": rng.integers(1, 6, rows),
            "colour": rng.choice(["red", "green", "blue"], rows, p=[0.5, 0.3, 0.2]),
            "garden": rng.random(rows) < 0.4,
            "built": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
        }
    )
    y = (
        100
        + 0.8 * X["size"]
        + 6 * np.log(X["income"])
        + 2 * X["rooms"] * X["garden"]
        + X["colour"].map({"red": 0, "green": 9, "blue": 20})
        + 0.01 * (X["built"] - X["built"].min()).dt.days
        + rng.normal(0, 2, rows)
    )
    X.loc[rng.random(rows) < 0.08, "income"] = np.nan
    X.loc[rng.random(rows) < 0.08, "colour"] = None
    return X, y.astype(float).rename("price")


def smooth_table(rows=150, seed=0, noise=0.2):
    """Return three standard normal columns, and a y with a curve and an interaction."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["a", "b", "c"])
    y = np.sin(2 * X["a"]) + X["b"] * (1 + 0.5 * X["c"]) + rng.normal(0, noise, rows)
    return X, y.rename("y")


def rmse(actual, predicted):
    return float(np.sqrt(np.mean((np.asarray(actual) - predicted) ** 2)))
