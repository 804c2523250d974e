"""The time that segments take on a million rows, against a prediction of them by the GAM.

The target is three times the prediction plus 10 s. The detector of groups of rows is timed too,
since every fit runs it.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from common import show, timed

import glassfit as gf
from glassfit.tables.row_groups import find_row_groups
from glassfit.tables.schema_inference import infer_table


def applicants(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return eight numeric columns and two categories, and a numeric target."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("x")
    X["region"] = rng.choice([f"region {k}" for k in range(20)], rows)
    X["channel"] = rng.choice(["branch", "broker", "online"], rows)
    signal = np.sin(X["x0"]) + X["x1"] + 0.5 * (X["channel"] == "online")
    return X, signal.to_numpy() + rng.logistic(size=rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    (X_train, y_train), (X, y) = applicants(3_000, 0), applicants(rows, 1)
    costs = {"costs": {"false_positive": 5, "false_negative": 1}}
    for name, model, actual, options in [
        ("numeric", gf.GAMRegressor(family="gaussian").fit(X_train, y_train), y, {}),
        ("classes", gf.GAMClassifier().fit(X_train, y_train > 1), y > 1, costs),
    ]:
        floor = timed(partial(model.predict, X), 1)[0]
        show(f"{name}: predict {rows:,} rows", floor, "s")
        for what, by in [("20 segments", "region"), ("the search for weak segments", None)]:
            seconds = timed(partial(gf.evaluate, model, X, actual, by=by, **options), 1)[0]
            show(f"{name}: evaluate with {what}", seconds, "s", most=round(3 * floor + 10, 1))

    source = np.arange(rows) // 4
    joined = X.iloc[source].assign(x7=X["x7"].to_numpy())
    for name, frame, target in [("no groups", X, y), ("groups of four", joined, y[source])]:
        table = infer_table(frame, True, list(frame), target, None)[0]
        seconds = timed(partial(find_row_groups, table, target, False), 1)[0]
        show(f"look for groups of rows in a table with {name}", seconds, "s")


if __name__ == "__main__":
    main()
