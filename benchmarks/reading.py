"""Read generated CSV files of a million rows with `read_table` and with `pandas.read_csv`.

pandas is told which columns hold dates, so that both give the same table.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import show, timed

import glassfit as gf

ROWS = 1_000_000


def tables() -> dict[str, pd.DataFrame]:
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.normal(100, 30, (ROWS, 7)).round(4), columns=list("abcdefg"))
    numbers["count"] = rng.poisson(40, ROWS)
    start = pd.Timestamp("2020-01-01")
    mixed = numbers.assign(
        a=numbers["a"].mask(rng.random(ROWS) < 0.05),
        city=rng.choice(["Oslo", "Lima", "Accra", "Hanoi"], ROWS),
        day=start + pd.to_timedelta(rng.integers(0, 2000, ROWS), "D"),
    )
    unique = mixed.assign(
        id=[f"K{i}" for i in range(ROWS)], day=start + pd.to_timedelta(np.arange(ROWS) * 61, "s")
    )
    return {
        "numbers": numbers,
        "with missing values, a category and dates": mixed,
        "with an identifier and timestamps": unique,
    }


def measure(name: str, table: pd.DataFrame, path: Path) -> None:
    table.to_csv(path, index=False)
    dates = [column for column in table if column == "day"]
    theirs, expected = timed(lambda: pd.read_csv(path, parse_dates=dates), repeats=5)
    ours, found = timed(lambda: gf.read_table(path), repeats=5)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    show(f"{name}: pandas", theirs, "seconds")
    show(f"{name}: glassfit over pandas", ours / theirs, "times", most=4)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables().items():
            measure(name, table, Path(folder) / "table.csv")


if __name__ == "__main__":
    main()
