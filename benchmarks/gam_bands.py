"""The coverage of the GAM's 95% bands, averaged along the curve, over 30 simulated tables.

Each table has one uniform column on [−1, 1], and noise with a standard deviation of 0.5.
"""

import argparse
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from common import print_table

import glassfit as gf

GRID = np.linspace(-0.95, 0.95, 40)
# Each effect takes the distance from the column's median, which is its reference value.
EFFECTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "A step of 2 at the reference value": lambda t: 2.0 * (t > 0),
    "A step of 0.7 there": lambda t: 0.7 * (t > 0),
    "A kink there, of slope 3 on each side": lambda t: 3 * np.abs(t),
    "sin(3x)": lambda t: np.sin(3 * t),
    "A straight line": lambda t: t,
}


def coverage(effect: Callable[[np.ndarray], np.ndarray], rows: int, seed: int) -> float:
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, rows)
    X, median = pd.DataFrame({"x": x}), np.median(x)
    model = gf.GAMRegressor().fit(X, effect(x - median) + rng.normal(0, 0.5, rows))
    curve, reference = model.curve("x", GRID), model.explain(X[:1]).reference["x"]
    true = effect(GRID - median) - effect(np.array(reference - median))
    return float(np.mean((curve["lower"] <= true) & (true <= curve["upper"])))


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    found = {
        f"{rows:,} rows": [
            np.mean([coverage(f, rows, k) for k in range(30)]) for f in EFFECTS.values()
        ]
        for rows in (300, 2_000)
    }
    print_table(pd.DataFrame(found, pd.Index(list(EFFECTS), name="True effect")), ".0%")
