"""Time and memory of LinearRegression with standard errors, against statsmodels."""

import argparse
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import peak_bytes, show, timed

import glassfit as gf


def our_errors(X: Any, y: Any) -> Any:
    return gf.LinearRegression().fit(X, y).coefficients_["std_error"].to_numpy()


def their_errors(design: Any, y: Any) -> Any:
    return np.asarray(sm.OLS(y, design).fit().bse)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50)
    size = parser.parse_args()
    rng = np.random.default_rng(0)
    array = rng.normal(size=(size.rows, size.columns))
    y = array @ rng.normal(size=size.columns) + rng.normal(size=size.rows)

    print(f"{size.rows:,} rows × {size.columns} columns")
    for name, convert in (("array", np.asarray), ("DataFrame", pd.DataFrame)):
        X = convert(array)
        ours, errors = timed(partial(our_errors, X, y))
        # Adding the column of ones is not counted against statsmodels.
        theirs, expected = timed(partial(their_errors, sm.add_constant(X), y))
        np.testing.assert_allclose(errors, expected, rtol=1e-8)
        show(f"{name}: glassfit", ours, "s")
        show(f"{name}: statsmodels", theirs, "s")
        show(f"{name}: speed-up", theirs / ours, "×", least=4)
        show(
            f"{name}: extra memory",
            peak_bytes(partial(our_errors, X, y)) / array.nbytes,
            "× input",
            most=0.5,
        )


if __name__ == "__main__":
    main()
