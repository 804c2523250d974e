"""Monotone constraints: the guarantee, by dense sweeps, and the reading of the option."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import glassfit as gf

pytestmark = pytest.mark.filterwarnings(
    "ignore:One cell", "ignore:There are missing", "ignore:.*contains the training rows"
)

SIGNS = {"income": 1, "debt": -1, "opened": 1}
REGRESSORS = [gf.TreeRegressor, gf.GAMRegressor, gf.GPXRegressor]
CLASSIFIERS = [gf.TreeClassifier, gf.GAMClassifier, gf.GPXClassifier]


def awkward_table(rows, seed=0):
    """Return a table and a signal that goes against every sign somewhere."""
    rng = np.random.default_rng(seed)
    days = rng.integers(0, 700, rows)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(3, 0.7, rows),
            "debt": rng.uniform(0, 10, rows),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "age": rng.uniform(20, 70, rows),
            "region": rng.choice(["north", "south", "east"], rows),
        }
    )
    signal = (
        np.sin(2 * np.log(X["income"]))
        + np.where(X["region"] == "north", 0.2, -0.3) * (X["debt"] - 5)
        + (X["age"] - 45) / 25 * np.log(X["income"] / 20)
        + np.sin(2 * np.pi * days / 365) / 2
    )
    X.loc[0, "income"] = 1e5
    for name in ("debt", "age"):
        X.loc[rng.random(rows) < 0.08, name] = np.nan
    return X, signal + rng.normal(0, 0.3, rows)


def classes_of(signal):
    chance = np.random.default_rng(1).random(len(signal))
    return np.where(chance < special.expit(2 * signal), "paid", "late")


def output(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


def worst_step(model, X, signs, rows=8, points=60):
    """Return the largest move against a sign, relative to the output, in sweeps of odd rows."""
    rng, worst = np.random.default_rng(2), 0.0
    base = pd.DataFrame({name: rng.choice(X[name], rows) for name in X})
    base.loc[0, ["age", "region"]] = np.nan, "west"
    base.loc[1, ["income", "debt", "age"]] = np.nan, 1e4, -300
    for name, sign in signs.items():
        known = X[name].dropna()
        grid = known.quantile(np.linspace(0, 1, points)).to_numpy()
        beyond = (grid[-2] - grid[0]) * np.array([0.01, 0.1, 1, 30])
        grid = np.r_[grid[0] - beyond[::-1], grid, grid[-1] + beyond]
        swept = base.loc[base.index.repeat(len(grid))].assign(**{name: np.tile(grid, rows)})
        with pytest.warns(gf.GlassfitWarning, match="west"):
            found = output(model, swept).reshape(rows, -1)
        worst = max(worst, np.max(-sign * np.diff(found) / (1 + np.abs(found[:, 1:]))))
    return worst


@pytest.mark.parametrize("kind", REGRESSORS + CLASSIFIERS)
def test_the_guarantee_holds_against_the_data_and_after_loading(kind, tmp_path):
    X, y = awkward_table(320)
    options = {}
    if kind in CLASSIFIERS:
        y, options = classes_of(y), {"positive_class": "late"}
    model = kind(monotone=SIGNS, **options).fit(X, y)
    assert worst_step(model, X, SIGNS) < 1e-12
    assert worst_step(model, X, {"debt": 1}) > 1e-3  # the sweep can fail, and the column matters
    gf.save(model, tmp_path / "model")
    np.testing.assert_allclose(output(gf.load(tmp_path / "model"), X), output(model, X), 1e-12)
