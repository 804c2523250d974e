"""Peak memory of `predict` and `explain` on a file and on one eight times as long. Linux only.

Memory levels off after a few chunks, so the shorter file should have at least three.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
from common import show

import glassfit as gf

BLOCK_ROWS = 10_000
TIMES = 8
# The child reads its own peak, since the one that the kernel tells a parent includes the parent's.
MEASURED = """
import atexit, sys
from glassfit.cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read(), file=sys.stderr))
main()
"""


def write_csv(block: pd.DataFrame, rows: int, path: Path) -> Path:
    header, body = block.to_csv(index=False).encode().split(b"\n", 1)
    with path.open("wb") as file:
        file.write(header + b"\n")
        file.writelines([body] * (rows // len(block)))
    return path


def write_parquet(block: pd.DataFrame, rows: int, path: Path) -> Path:
    table = pyarrow.concat_tables([pyarrow.table(block)] * (rows // len(block)))
    pyarrow.parquet.write_table(table, path, row_group_size=rows, use_dictionary=False)
    return path


def peak_megabytes(*arguments: object, cap: int | None = None) -> float:
    """Run a command, with at most `cap` bytes of data memory, and return its peak resident size."""
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=(lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))) if cap else None,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return int(done.stderr.split("VmHWM:")[1].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=750_000, help="of the shorter file")
    parser.add_argument("--explain", action="store_true", help="also explain every row (slow)")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    block = pd.DataFrame(rng.normal(size=(BLOCK_ROWS, 10)), columns=list("abcdefghij"))

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = folder / "model.glassfit"
        target = block.sum(axis=1) + rng.normal(size=BLOCK_ROWS)
        gf.save(gf.LinearRegression().fit(block, target), model)
        sizes = (options.rows, TIMES * options.rows)
        texts = [write_csv(block, rows, folder / f"{rows}.csv") for rows in sizes]
        stored = [write_parquet(block, rows, folder / f"{rows}.parquet") for rows in sizes]
        runs = [("predict", texts), ("predict", stored)] + [("explain", texts)] * options.explain
        for command, (short, long) in runs:
            what, size = f"{command} {short.suffix}", long.stat().st_size
            # The cap leaves room for threads' stacks and arenas, which are mapped but not used.
            cap = size - 1 if size > 2**30 else None
            low = peak_megabytes(command, model, short)
            high = peak_megabytes(command, model, long, cap=cap)
            show(f"{what}: the longer file", size / 2**20, "MB")
            show(f"{what}: peak memory{', capped below that' * bool(cap)}", high, "MB", most=1024)
            show(f"{what}: over that for the shorter file", high / low, "times", most=1.25)


if __name__ == "__main__":
    main()
