"""The time and the peak memory that it takes to refuse a file that cannot be a table. Linux only.

Each figure is for a whole command, including the start of Python, which the first lines measure.
For `predict` they also include loading the model, which a large file's refusal comes before.
"""

import argparse
import gzip
import io
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from common import show

import glassfit as gf

MB = 2**20
HEADER, ROW, QUOTED = b"x,note,y\n", b"1,a,2\n", b'1,"a",2\n'
# The child reads its own peak, since the one that the kernel tells a parent includes the parent's.
MEASURED = """
import atexit, sys, time
from glassfit.cli.main import main
status = lambda: f"CPU: {time.process_time()} {open('/proc/self/status').read()}"
atexit.register(lambda: print(status(), file=sys.stderr))
main()
"""


def files() -> Iterator[tuple[str, bytes, str]]:
    """Yield the name and the content of each file, and the words that its refusal must have."""
    yield "start-up (an empty file)", b"", "empty"
    yield "200 MB line", b"1," * (100 * MB), "longer than the limit"
    yield "unclosed quote, 50 MB", HEADER + b'1,"a,2\n' + ROW * (50 * MB // 6), "never closed"
    yield "50 million blank lines", HEADER + ROW + b"\n" * 50_000_000, "blank"
    yield "200 MB cell", HEADER + b"1," + b"a" * (200 * MB) + b",2\n", "longer than the limit"
    yield "lines of 7 MB", (b"1," * (7 * MB // 2) + b"1\n") * 28, "columns"
    yield "stray quote among quotes", HEADER + b'1,"a,2\n' + QUOTED * (50 * MB // 8), "never closed"
    yield "50 million empty rows", HEADER + ROW + b",,\r\n" * 50_000_000, "blank"
    yield "200 MB line in gzip", gzip.compress(b"a" * (200 * MB), 1), "compressed"
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", b"a" * (200 * MB))
    yield "200 MB cell in a workbook", packed.getvalue(), "unpacks to"


def measure(what: str, arguments: list[object], piped: bytes, words: str) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, *map(str, arguments)]
    done = subprocess.run(command, input=piped, capture_output=True)
    seconds, said = time.perf_counter() - start, done.stderr.decode()
    if done.returncode != 1 or words not in said.split("CPU:")[0]:
        sys.exit(f"{what} was not refused as expected:\n{said}")
    processor = float(said.split("CPU:")[1].split()[0])
    show(what, seconds, f"s (CPU {processor:.1f}) ", most=2 if words != "empty" else None)
    show(what, int(said.split("VmHWM:")[1].split()[0]) / 1024, "MB", most=500)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="try every file in every way (slow)")
    every_way = parser.parse_args().all
    with tempfile.TemporaryDirectory() as folder:
        model, path = Path(folder) / "model.glassfit", Path(folder) / "table.csv"
        X = pd.DataFrame({"x": [1, 2, 3, 4]})
        gf.save(gf.LinearRegression().fit(X, [2, 4, 7, 8]), model)
        for at, (name, data, words) in enumerate(files()):
            path.write_bytes(data)
            measure(f"{name}: fit", ["fit", path, "--target", "y"], b"", words)
            if every_way or at < 4:
                measure(f"{name}: predict from a pipe", ["predict", model, "-"], data, words)
            if every_way:
                measure(f"{name}: fit from a pipe", ["fit", "-", "--target", "y"], data, words)
                measure(f"{name}: explain", ["explain", model, path], b"", words)


if __name__ == "__main__":
    main()
