"""Drift and differences: false alarms, power, and speed on large tables."""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import show, timed

import glassfit as gf


def applicants(rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return skewed, discrete, mostly zero and incomplete numbers, and categories of any size."""
    income = rng.lognormal(8, 0.6, rows)
    towns = 1 / np.arange(1, 41)
    return pd.DataFrame(
        {
            "income": income,
            "debt": np.where(rng.random(rows) < 0.8, 0, income * rng.exponential(0.5, rows)),
            "age": rng.integers(18, 80, rows),
            "children": rng.poisson(0.8, rows),
            "score": np.where(rng.random(rows) < 0.05, np.nan, rng.normal(600, 50, rows)),
            "amount": rng.gamma(2, 2_000, rows),
            "years": rng.exponential(6, rows),
            "job": rng.choice(
                ["fixed", "temporary", "own", "none"], rows, p=[0.6, 0.25, 0.14, 0.01]
            ),
            "town": rng.choice([f"town {k}" for k in range(40)], rows, p=towns / towns.sum()),
            "owner": rng.random(rows) < 0.4,
        }
    )


def defaults(X: pd.DataFrame, rng: np.random.Generator) -> "pd.Series[bool]":
    risk = 7 - np.log(X["income"]) + X["debt"] / X["income"] + X["amount"] / 8_000 - X["owner"]
    return (risk + rng.logistic(size=len(X)) > 0).rename("default")


def alarms(repeats: int) -> None:
    rng = np.random.default_rng(0)
    X = applicants(2_000, rng)
    model = gf.LinearRegression().fit(X, defaults(X, rng) * 1.0)
    for sizes in ((60, 60), (3_000, 100), (1_000, 1_000)):
        found = [gf.drift(model, *(applicants(n, rng) for n in sizes)) for _ in range(repeats)]
        quiet = np.mean([not each.drifted for each in found])
        show(f"no alarm for one population, {sizes[0]:,} and {sizes[1]:,}", quiet, "", least=0.95)
    named = []
    for _ in range(repeats // 4):
        before, now = applicants(1_000, rng), applicants(1_000, rng)
        named.append(
            "income" in gf.drift(model, before, now.eval("income = 0.87 * income")).drifted
        )
    show("a fall of 13% in income is found, 1,000 rows a side", np.mean(named), "")


def speed(rows: int) -> None:
    rng = np.random.default_rng(1)
    X, before, now = (applicants(count, rng) for count in (3_000, rows, rows))
    now["income"] *= 0.6
    y = defaults(X, rng)
    gam = gf.GAMClassifier().fit(X, y)
    predicting, _ = timed(lambda: gam.predict_proba(now), 1)
    seconds, _ = timed(lambda: gf.drift(gam, before, now), 1)
    show(f"drift, {rows:,} rows a side", seconds, "s", most=3 * predicting + 10)
    A, B = now.head(100_000), before.head(100_000)
    for model in (gf.LogisticRegression(), gf.TreeClassifier(), gam, gf.GPXClassifier()):
        model.fit(X.head(1_000), y.head(1_000))
        seconds, result = timed(lambda model=model: gf.difference(model, A, B), 1)
        show(f"difference, {type(model).__name__}, {len(A):,} rows a side", seconds, "s")
        others = result.table["contribution"].drop("income").abs().max() / abs(result.total)
        show("  the largest share of a column that did not move", others, "")


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rows", type=int, default=1_000_000, help="rows in each timed table")
    options.add_argument("--repeats", type=int, default=200, help="pairs of samples of each size")
    arguments = options.parse_args()
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    if arguments.repeats:
        alarms(arguments.repeats)
    if arguments.rows:
        speed(arguments.rows)


if __name__ == "__main__":
    main()
