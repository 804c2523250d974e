"""What the benchmarks share: the data folder, timing, and a table of results against targets."""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return an argument parser that takes the data folder."""
    result = argparse.ArgumentParser(description=description)
    result.add_argument("data", type=Path, help="the folder that holds tables/*.csv")
    return result


def load_table(data: Path, name: str) -> tuple[pd.DataFrame, "pd.Series[float]"]:
    """Return a table's columns and its target, the last one, without gaps or repeated rows."""
    table = pd.read_csv(data / "tables" / f"{name}.csv").dropna().drop_duplicates()
    return table.iloc[:, :-1], table.iloc[:, -1]


def timed(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Return the median of some runs' seconds, and the last run's result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[len(seconds) // 2], result


def peak_bytes(work: Callable[[], Any]) -> int:
    """The most memory that `work` holds at once beyond its input. NumPy reports its arrays here."""
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def show(
    what: str, value: float, unit: str, *, most: float | None = None, least: float | None = None
) -> None:
    """Print one figure, and whether it meets its target if it has one."""
    limits = [f"at {s} {v:g}" for s, v in (("least", least), ("most", most)) if v is not None]
    met = (least is None or value >= least) and (most is None or value <= most)
    verdict = f"{', '.join(limits)}: {'met' if met else 'MISSED'}" if limits else ""
    print(f"{what:<58}{value:>10.4g} {unit:<12}{verdict}", flush=True)


class Split(NamedTuple):
    X: pd.DataFrame
    y: "pd.Series[float]"
    X_test: pd.DataFrame
    y_test: "pd.Series[float]"


def split_table(data: Path, name: str, seed: int = 0, whole: bool = False) -> Split:
    """Shuffle; train on 80% of the rows, test on the rest; at most 1,000 and 2,000 unless whole."""
    X, y = load_table(data, name)
    order = np.random.default_rng(seed).permutation(len(y))
    cut = int(0.8 * len(y)) if whole else min(1000, int(0.8 * len(y)))
    train, test = order[:cut], order[cut : None if whole else cut + 2000]
    return Split(X.iloc[train], y.iloc[train], X.iloc[test], y.iloc[test])


def recorded_errors(data: Path) -> pd.DataFrame:
    """Return the peers' errors at seed 0, indexed by the twelve benchmark tables."""
    return pd.read_csv(data / "baselines.csv", index_col="table")


def geometric_mean(values: Any) -> Any:
    return np.exp(np.log(values).mean())


def print_table(table: pd.DataFrame, style: str = ".3f") -> None:
    """Print a frame as Markdown."""
    print(f"| {table.index.name or ''} | {' | '.join(table.columns)} |")
    print("|---" + "|--:" * table.shape[1] + "|")
    for label, *cells in table.itertuples():
        print(f"| {label} | {' | '.join('' if np.isnan(c) else format(c, style) for c in cells)} |")
    print(flush=True)
