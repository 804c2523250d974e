"""What the benchmarks share: the data folder, timing, and a table of results against targets."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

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


def show(
    what: str, value: float, unit: str, *, most: float | None = None, least: float | None = None
) -> None:
    """Print one figure, and whether it meets its target if it has one."""
    verdict = ""
    if most is not None:
        verdict = f"at most {most:g}: {'met' if value <= most else 'MISSED'}"
    if least is not None:
        verdict = f"at least {least:g}: {'met' if value >= least else 'MISSED'}"
    print(f"{what:<58}{value:>10.4g} {unit:<12}{verdict}", flush=True)
