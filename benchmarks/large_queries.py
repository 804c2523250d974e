"""How quickly a model of 50,000 rows answers, once warm, against its own prediction and its fit.

Every timed call is for other rows than the calls before it.
"""

import argparse
from collections.abc import Callable
from typing import Any

import pandas as pd
from common import show, timed
from million import fit, synthetic


def per_call(ask: Callable[[pd.DataFrame], Any], rows: int, calls: int, seed: int) -> float:
    X = synthetic(rows * calls, seed)[0]
    batches = iter([X[start : start + rows] for start in range(0, len(X), rows)])
    return timed(lambda: ask(next(batches)), calls)[0]


def measure(seconds: float, large: Any, small: Any) -> None:
    show(
        "first 1,000 intervals over the fit",
        per_call(large.predict_interval, 1_000, 1, 1) / seconds,
        "times",
    )
    many = per_call(large.predict_interval, 1_000, 3, 2)
    show("later 1,000 intervals over the fit", many / seconds, "times", most=0.05)
    one = per_call(large.predict, 1, 101, 3)
    show("one row's prediction", 1000 * one, "ms")
    show("  over the same at 5,000 rows", one / per_call(small.predict, 1, 101, 3), "times", most=3)
    for name, ask in (("interval", large.predict_interval), ("explanation", large.explain)):
        show(
            f"one row's {name} over its prediction", per_call(ask, 1, 101, 4) / one, "times", most=5
        )


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    seconds, model = fit(50_000)
    show("fit of 50,000 rows", seconds, "seconds")
    measure(seconds, model, fit(5_000)[1])
