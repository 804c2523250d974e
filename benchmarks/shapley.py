"""Shapley values: their exactness, the coverage of their intervals, and their speed.

The share of first reasons that are `sure` is measured by `business.py`, with `sure_share`.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import show, timed
from scipy import special
from sklearn.base import is_classifier

import glassfit as gf

Function = Callable[[np.ndarray], np.ndarray]


def sure_share(model: Any, X_test: pd.DataFrame) -> float:
    """Return the share of the top tenth of predictions whose first reason is `sure`.

    A row without any reason counts as not sure.
    """
    label = model.classes_[1] if is_classifier(model) else None
    predicted = model.predict(X_test) if label is None else model.predict_proba(X_test)[:, 1]
    top = X_test.iloc[np.argsort(-predicted, kind="stable")[: max(1, len(X_test) // 10)]]
    reasons = model.explain(top, method="shapley", target_class=label).reasons(top=1)
    return float(reasons["sure"].sum() / len(top))


def smooth(X: np.ndarray) -> np.ndarray:
    """Curves, interactions of two and of three columns, and small effects of any others."""
    a, b, c, d, e = X.T[:5]
    return np.sin(1.5 * a) + b * (1 + 0.5 * c) + 0.5 * d * np.tanh(a * e) + 0.2 * X[:, 5:].sum(1)


def additive(X: np.ndarray) -> np.ndarray:
    return np.sin(1.5 * X[:, 0]) + 0.3 * X[:, 1] ** 2 + 0.5 * X[:, 2] + np.tanh(X[:, 3])


def linear(X: np.ndarray) -> np.ndarray:
    return X @ np.linspace(-1, 1, X.shape[1])


def brute_force(function: Function, row: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return Shapley's formula, summed over every subset of the columns."""
    count = len(row)
    subsets = np.arange(2**count)
    members = (subsets[:, None] >> np.arange(count) & 1).astype(bool)
    worth, values = function(np.where(members, row, reference)), np.zeros(count)
    for j in range(count):
        without = subsets[~members[:, j]]
        chances = 1 / (count * special.comb(count - 1, members[without].sum(axis=1)))
        values[j] = chances @ (worth[without + 2**j] - worth[without])
    return values


def exactness() -> None:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 10))
    y, worst = smooth(X) + rng.normal(0, 0.3, len(X)), 0.0
    for model in (gf.GPXRegressor(), gf.GPRegressor(), gf.TreeRegressor(), gf.KNNRegressor()):
        found = model.fit(X, y).explain(X[:5], method="shapley", reference=X[-1]).contributions
        exact = [brute_force(model.predict, row, X[-1]) for row in X[:5]]
        worst = max(worst, np.abs(found.to_numpy() - exact).max())
    show("largest gap from brute force, 10 columns", worst, "", most=1e-8)


def coverage(name: str, model: Any, truth: Function, columns: int, fits: int) -> None:
    """Refit on fresh samples, and compare the intervals with the true function's values."""
    covered, classes = [], is_classifier(model)
    target = (lambda rows: special.expit(truth(rows))) if classes else truth
    for seed in range(fits):
        rng = np.random.default_rng(seed)
        X, rows = rng.normal(size=(300, columns)), rng.normal(size=(20, columns))
        y = rng.random(len(X)) < target(X) if classes else target(X) + rng.normal(0, 0.4, len(X))
        scale = "probability" if classes else "target"
        found = model.fit(X, y).explain(rows, method="shapley", scale=scale)
        true = np.ravel([brute_force(target, row, found.reference.to_numpy()) for row in rows])
        table = found.to_frame()
        covered.append(np.mean((table["lower"] - 1e-12 <= true) & (true <= table["upper"] + 1e-12)))
    show(f"coverage of 95% intervals, {name}", np.mean(covered), "", least=0.92, most=0.99)


def speed(training_rows: int) -> None:
    import shap

    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(training_rows, 20)), rng.normal(size=(300, 20))
    model = gf.GPXRegressor().fit(X, smooth(X) + rng.normal(0, 0.3, len(X)))
    print(f"GPX on {len(X):,} rows; trees' share {model.hyperparameters_.get('tree_share', 0):g}")
    own, _ = timed(lambda: model.explain(rows))
    with_errors, _ = timed(lambda: model.explain(rows, method="shapley"))
    show("with error bars, over GPX's own explanation", with_errors / own, "times", most=5)

    seconds, found = timed(lambda: model.explain(rows, method="shapley", uncertainty=False))
    reference, few = found.reference.to_numpy(), rows[:12]
    truth = np.array([many_orders(model.predict, row, reference, rng) for row in few])
    error = np.sqrt(np.mean((found.contributions.to_numpy()[: len(few)] - truth) ** 2))
    show("RMS error of the values, over their RMS", error / np.sqrt(np.mean(truth**2)), "")
    peer = shap.KernelExplainer(model.predict, reference[None])
    for samples in (round(80 * 2 ** (k / 2)) for k in range(17)):
        np.random.seed(0)  # noqa: NPY002 (shap draws from NumPy's global generator)
        options = {"nsamples": samples, "l1_reg": False, "silent": True}
        theirs, values = timed(lambda options=options: peer.shap_values(few, **options), 1)
        if np.sqrt(np.mean((values - truth) ** 2)) <= error:
            break
    ratio = theirs / len(few) / (seconds / len(rows))
    show(f"KernelSHAP at equal error ({samples:,} samples), over ours", ratio, "times", least=20)


def many_orders(
    function: Function, row: np.ndarray, reference: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return nearly exact values, from 300 orders and their reverses."""
    places = rng.random((300, len(row))).argsort(axis=1)
    places = np.vstack([places, len(row) - 1 - places])
    points = np.where(places[:, None] < np.arange(len(row) + 1)[:, None], row, reference)
    steps = np.diff(function(points.reshape(-1, len(row))).reshape(points.shape[:2]))
    return np.take_along_axis(steps, places, axis=1).mean(axis=0)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("parts", nargs="*", help="exactness, coverage or speed; all by default")
    options.add_argument("--rows", type=int, default=1_000, help="training rows for the speed")
    arguments = options.parse_args()
    parts = arguments.parts or ["exactness", "coverage", "speed"]
    warnings.simplefilter("ignore")
    if "exactness" in parts:
        exactness()
    if "coverage" in parts:
        coverage("GPX, 5 columns", gf.GPXRegressor(), smooth, 5, 10)
        coverage("GPX, 12 columns", gf.GPXRegressor(), smooth, 12, 6)
        coverage("GPX's probabilities", gf.GPXClassifier(), smooth, 5, 8)
        coverage("GP", gf.GPRegressor(), smooth, 5, 10)
        coverage("GAM", gf.GAMRegressor(), additive, 5, 30)
        coverage("linear", gf.LinearRegression(), linear, 5, 100)
        coverage("logistic probabilities", gf.LogisticRegression(), linear, 5, 100)
    if "speed" in parts:
        speed(arguments.rows)


if __name__ == "__main__":
    main()
