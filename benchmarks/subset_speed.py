"""Time the whole exhaustive subset fit, against the cost of trying every subset.

The fit includes the best model of every size and all the resampling. The floor is one pass over
all subsets with nothing else, extrapolated from batched solves on the cross-product matrix.
"""

import argparse
from functools import partial
from math import comb

import numpy as np
from common import show, timed
from numpy.typing import NDArray

import glassfit as gf

Floats = NDArray[np.float64]

ROWS, COLUMNS = 1_000, 30
TRUTHS = {
    "no effects": np.zeros(COLUMNS),
    "5 strong effects": 1.0 * (np.arange(COLUMNS) % 6 == 0),
    "fading effects": 0.8 ** np.arange(COLUMNS),
    "30 weak effects": np.full(COLUMNS, 0.1),
    "30 strong effects": np.ones(COLUMNS),
}


def table(effects: Floats, correlation: float = 0.7) -> tuple[Floats, Floats]:
    """Return equally correlated columns, and a target with these effects and unit noise."""
    rng = np.random.default_rng(0)
    own, shared = rng.normal(size=(ROWS, len(effects))), rng.normal(size=(ROWS, 1))
    X = np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared
    return X, X @ effects + rng.normal(size=ROWS)


def enumeration_seconds(batch: int = 2_000) -> float:
    """Time a batch of subsets of each size, and scale up to all of that size."""
    X, y = table(TRUTHS["fading effects"])
    gram, pull, rng = X.T @ X, X.T @ y, np.random.default_rng(0)
    orders, total = rng.random((batch, COLUMNS)).argsort(axis=1), 0.0
    for size in range(1, COLUMNS + 1):

        def solve(chosen: NDArray[np.intp] = orders[:, :size]) -> Floats:
            return np.linalg.solve(gram[chosen[:, :, None], chosen[:, None]], pull[chosen, None])

        total += timed(solve)[0] / batch * comb(COLUMNS, size)
    return total


def refuse(X: Floats, y: Floats) -> None:
    """Start a search that cannot finish."""
    try:
        gf.SubsetRegression().fit(X, y)
    except gf.GlassfitError:
        return
    raise SystemExit(f"The search over {X.shape[1]} columns finished, so there is nothing to time.")


def main() -> None:
    """Print the figures."""
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--repeats", type=int, default=3, help="runs of each fit")
    repeats = arguments.parse_args().repeats
    floor, model = enumeration_seconds(), gf.SubsetRegression()
    show(f"trying all subsets of {COLUMNS} columns, extrapolated", floor, "s")
    for name, effects in TRUTHS.items():
        seconds, _ = timed(partial(model.fit, *table(effects)), repeats)
        show(f"{ROWS:,} × {COLUMNS}, {name}", seconds, "s", most=30)
        show("  faster than trying all subsets", floor / seconds, "times", least=100)
    for columns in (100, 500):
        seconds, _ = timed(partial(refuse, *table(np.full(columns, 0.1))), repeats)
        show(f"refusing {columns} columns of weak effects", seconds, "s", most=10)


if __name__ == "__main__":
    main()
