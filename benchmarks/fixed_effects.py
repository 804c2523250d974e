"""Time and memory of two absorbed effects with clustered errors, against pyfixest."""

import argparse
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyfixest
from common import peak_bytes, show, timed

import glassfit as gf

TERMS = [f"x{j}" for j in range(10)]
FORMULA = f"y ~ {' + '.join(TERMS)} | firm + period"


def make_table(rows: int, firms: int, periods: int) -> pd.DataFrame:
    """An unbalanced panel, whose terms and target all depend on both effects."""
    rng = np.random.default_rng(0)
    firm, period = rng.integers(firms, size=rows), rng.integers(periods, size=rows)
    effects = rng.normal(size=firms)[firm] + rng.normal(size=periods)[period]
    table = pd.DataFrame({name: rng.normal(size=rows) + effects / 2 for name in TERMS})
    y = table.to_numpy() @ rng.normal(size=len(TERMS)) + effects + rng.normal(size=rows)
    return table.assign(firm=firm, period=period, y=y)


def ours(table: pd.DataFrame) -> Any:
    model = gf.LinearRegression(formula=FORMULA, cluster="firm").fit(table, table["y"])
    return model.coefficients_[["estimate", "std_error"]].to_numpy()


def theirs(table: pd.DataFrame) -> Any:
    fit = pyfixest.feols(FORMULA, table, vcov={"CRV1": "firm"})
    return np.column_stack([fit.coef(), fit.se()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--levels", type=int, nargs=2, default=[50_000, 1_000])
    size = parser.parse_args()
    table = make_table(size.rows, *size.levels)
    for fit in (ours, theirs):  # imports and compilation are not timed
        fit(make_table(2_000, 100, 10))

    levels = " and ".join(f"{count:,}" for count in size.levels)
    print(f"{size.rows:,} rows, {len(TERMS)} terms, effects of {levels} levels")
    our_time, found = timed(partial(ours, table))
    their_time, expected = timed(partial(theirs, table))
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    show("glassfit", our_time, "s")
    show(f"pyfixest {pyfixest.__version__}", their_time, "s")
    show("speed-up", their_time / our_time, "×", least=1)
    held = table.memory_usage().sum()
    show(
        "peak memory, with the table itself",
        1 + peak_bytes(lambda: ours(table)) / held,
        "× table",
        most=4,
    )


if __name__ == "__main__":
    main()
