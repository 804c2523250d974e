"""Time and memory of the exact GPX solver on kin8nm, as ratios to a floor.

The floor is one Cholesky factorisation and one inversion (dpotrf and dpotri) of the same size,
which a single exact gradient of the likelihood must cost.
"""

import multiprocessing
import resource
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
from common import load_table, parser, show, timed
from scipy.linalg import lapack

import glassfit as gf

ROWS = 4_000


def kin8nm(data: Path, published: bool) -> tuple[pd.DataFrame, "pd.Series[float]"]:
    """The published model needs standardised data; the default takes the table as it is."""
    X, y = load_table(data, "kin8nm")
    return ((X - X.mean()) / X.std(), (y - y.mean()) / y.std()) if published else (X, y)


def new_model(published: bool) -> gf.GPXRegressor:
    return gf.GPXRegressor.from_paper() if published else gf.GPXRegressor()


def floor_seconds(rows: int) -> float:
    """The median of five runs in whichever triangle is faster."""
    factors = np.random.default_rng(0).normal(size=(rows, 20))
    matrix = factors @ factors.T + np.eye(rows)

    def once(lower: bool) -> float:
        work = matrix.copy(order="F")
        start = time.perf_counter()
        lapack.dpotrf(work, lower=lower, clean=False, overwrite_a=True)
        lapack.dpotri(work, lower=lower, overwrite_c=True)
        return time.perf_counter() - start

    return min(float(np.median([once(lower) for _ in range(5)])) for lower in (False, True))


def fit_peak_bytes(data: Path, published: bool) -> int:
    """How far a fit raises a fresh process's peak resident memory."""
    X, y = kin8nm(data, published)
    model = new_model(published)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model.fit(X[:ROWS], y[:ROWS])
    rise = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return rise * (1 if sys.platform == "darwin" else 1024)


def working_bytes(model: gf.GPXRegressor, rows: pd.DataFrame) -> int:
    """The peak memory of explaining some rows, less what the result keeps."""
    tracemalloc.start()
    explanation = model.explain(rows)
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del explanation
    return peak - kept


def measure(data: Path, published: bool, floor: float) -> None:
    name = "from_paper()" if published else "default"
    X, y = kin8nm(data, published)
    seconds, model = timed(lambda: new_model(published).fit(X[:ROWS], y[:ROWS]))
    show(f"{name}: fit {ROWS:,} rows", seconds / floor, "floors", most=5 if published else 3)
    new = X[ROWS:]
    show(
        f"{name}: test RMSE",
        np.sqrt(np.mean((model.predict(new) - y[ROWS:]) ** 2)) / y.std(),
        "target sds",
    )
    seconds, _ = timed(lambda: model.explain(new[:500]), repeats=5)
    show(f"{name}: explain 500 rows with deviations", seconds / floor, "floors", most=1.5)
    seconds, _ = timed(lambda: model.explain(new[:1], uncertainty=False), repeats=51)
    show(f"{name}: explain 1 row without", seconds / floor, "floors", most=0.01)
    growth = working_bytes(model, new[:4000]) / working_bytes(model, new[:500])
    show(f"{name}: working memory, explaining 4,000 rows over 500", growth, "times", most=1.05)


def main() -> None:
    data = parser(__doc__).parse_args().data
    # First, because a child process inherits the peak that its parent has reached.
    for published in (True, False):
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            matrices = fresh.apply(fit_peak_bytes, (data, published)) / (8 * ROWS**2)
        show(
            f"{'from_paper()' if published else 'default'}: peak memory of the fit",
            matrices,
            "n × n",
            most=4,
        )
    floor = floor_seconds(ROWS)
    show(f"floor at {ROWS:,} rows", floor, "seconds")
    for published in (True, False):
        measure(data, published, floor)


if __name__ == "__main__":
    main()
