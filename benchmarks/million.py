"""Time and memory of the local solver on synthetic rows of ten columns, alone and on Dask.

`scale` fits a tenth of the rows and then all, and explains 10,000 new ones. `workers` fits on a
LocalCluster of one single-threaded worker, and then of two.
"""

import argparse
import resource
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import show, timed

import glassfit as gf

NOISE = 1.0


def synthetic(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Friedman's first function, with a ripple and a second interaction added."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(10, rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    y += np.sin(20 * x[5]) + 2 * x[6] * np.sin(5 * x[7] * x[8]) + rng.normal(0, NOISE, rows)
    return pd.DataFrame(x.T).add_prefix("x"), y


def fit(rows: int) -> tuple[float, gf.GPXRegressor]:
    X, y = synthetic(rows, 0)
    return timed(lambda: gf.GPXRegressor().fit(X, y), repeats=1)


def scale(rows: int) -> None:
    tenth, _ = fit(rows // 10)
    whole, model = fit(rows)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak /= 1e9 if sys.platform == "darwin" else 1e9 / 1024
    show(f"fit of {rows // 10:,} rows", tenth, "seconds")
    show(f"fit of {rows:,} rows", whole, "seconds", most=600)
    show("ten times the rows", whole / tenth, "times", most=12)
    show("peak memory of the process", peak, "GB", most=2)

    X, y = synthetic(10_000, 1)
    seconds, explanation = timed(lambda: model.explain(X), repeats=1)
    show("10,000 rows explained with error bars, over the fit", seconds / whole, "times", most=1)
    show("test RMSE over the noise", np.std(y - explanation.output) / NOISE, "times")
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        gf.save(model, path := Path(folder, "model"))
        show("saved model over the table in memory", path.stat().st_size / (rows * 11 * 8), "times")


def workers(rows: int) -> None:
    from distributed import Client, LocalCluster

    seconds, predictions = [], []
    for count in (1, 2):
        with (
            LocalCluster(
                n_workers=count,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
            ) as cluster,
            Client(cluster) as client,
        ):
            client.run(lambda: gf.GPXRegressor)  # imports are not part of the work
            taken, model = fit(rows)
            predictions.append(model.predict(synthetic(100, 1)[0]))
        show(f"fit of {rows:,} rows on {count} of them", taken, "seconds")
        seconds.append(taken)
    show("two workers against one", seconds[0] / seconds[1], "times", least=1.6)
    show("largest difference in a prediction", np.abs(np.subtract(*predictions)).max(), "")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("what", choices=["scale", "workers"])
    options.add_argument("--rows", type=int, help="1,000,000 for scale and 400,000 for workers")
    arguments = options.parse_args()
    if arguments.what == "scale":
        scale(arguments.rows or 1_000_000)
    else:
        workers(arguments.rows or 400_000)
