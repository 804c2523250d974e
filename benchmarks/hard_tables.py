"""Default GPX on simulated tables of the kinds that are hard for a Gaussian process."""

import numpy as np
import pandas as pd
from common import geometric_mean, show
from sklearn.linear_model import LassoCV

import glassfit as gf

SEEDS = range(3)


def rmse(model, X, y, rows: int, training_target=None) -> float:
    model.fit(X[:rows], y[:rows] if training_target is None else training_target)
    return float(np.sqrt(np.mean((model.predict(X[rows:]) - y[rows:]) ** 2)))


def wide(rng: np.random.Generator) -> float:
    """300 rows of 1,000 columns, of which three matter."""
    X = rng.normal(size=(1300, 1000))
    y = X[:, :3] @ [2, -1.5, 1] + rng.normal(0, 0.5, len(X))
    return rmse(gf.GPXRegressor(), X, y, 300) / rmse(LassoCV(), X, y, 300)


def smooth(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(3000, 4))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * (1 + 0.5 * X[:, 2])


def outliers(rng: np.random.Generator) -> float:
    """One target in a hundred is 9999."""
    X, y = smooth(rng)
    y = y + rng.normal(0, 0.3, len(y))
    spoiled = np.where(np.arange(1000) < 10, 9999, y[:1000])
    robust = rmse(gf.GPXRegressor(family="student_t"), X, y, 1000, spoiled)
    return robust / rmse(gf.GPXRegressor(), X, y, 1000)


def uneven_noise(rng: np.random.Generator) -> float:
    """The sign of a column that has no other effect makes the noise ten times as large."""
    X, y = smooth(rng)
    y = pd.Series(y + np.where(X[:, 3] > 0, 1, 0.1) * rng.normal(size=len(y)))
    bounds = gf.GPXRegressor().fit(X[:1000], y[:1000]).predict_interval(X[1000:], 0.9)
    covered = y[1000:].reset_index(drop=True).between(bounds["lower"], bounds["upper"])
    return covered.groupby(X[1000:, 3] > 0).mean().min()


def main() -> None:
    def over_seeds(case) -> list[float]:
        return [case(np.random.default_rng(seed)) for seed in SEEDS]

    show("wide table: RMSE over the lasso's", geometric_mean(over_seeds(wide)), "", most=1.1)
    show("outliers: RMSE over the clean fit's", geometric_mean(over_seeds(outliers)), "", most=1.5)
    show("uneven noise: lowest coverage of a side", min(over_seeds(uneven_noise)), "", least=0.85)


if __name__ == "__main__":
    main()
