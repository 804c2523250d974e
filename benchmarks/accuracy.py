"""Test error of GPX and its peers on the twelve benchmark tables, and on data that are linear.

The error is the test RMSE over the training target's standard deviation. EBM takes minutes a
table, so its errors are read from baselines.csv and exist for seed 0 only.
"""

import warnings

import numpy as np
import pandas as pd
from common import Split, geometric_mean, parser, print_table, recorded_errors, show, split_table
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import glassfit as gf


def error(model, split: Split) -> float:
    misses = model.fit(split.X, split.y).predict(split.X_test) - split.y_test
    return float(np.sqrt(np.mean(misses**2)) / np.std(split.y))


def with_dummies(split: Split) -> Split:
    both = pd.get_dummies(pd.concat([split.X, split.X_test]), dtype=float).to_numpy()
    return split._replace(X=both[: len(split.y)], X_test=both[len(split.y) :])


def measure(split: Split) -> dict[str, float]:
    gpx = gf.GPXRegressor()
    published = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), gf.GPXRegressor.from_paper()), transformer=StandardScaler()
    )
    row = {
        "GPX": error(gpx, split),
        "published": error(published, with_dummies(split)),
        "GP": error(gf.GPRegressor(), split),
        "lasso": error(gf.LassoRegression(), split),
        "ridge": error(gf.RidgeRegression(), split),
        "boosting": error(HistGradientBoostingRegressor(), with_dummies(split)),
    }
    scores = gf.evaluate(gpx, split.X_test, split.y_test).scores
    return row | {"GPX coverage": scores["coverage"], "GPX faithfulness": scores["faithfulness"]}


def linear_split(rng: np.random.Generator, shape: str, rows: int, noise: float) -> Split:
    """Eight columns, two of them idle. Test rows are spread 20% wider than the training rows."""
    draws = {"normal": rng.normal, "uniform": rng.uniform, "skewed": rng.lognormal}
    X = draws[shape](size=(rows + 2000, 8))
    centre = np.median(X, axis=0)
    X[rows:] = centre + 1.2 * (X[rows:] - centre)
    signal = X @ (rng.normal(size=8) * (np.arange(8) < 6))
    y = signal + rng.normal(0, noise * signal[:rows].std(), len(X))
    return Split(X[:rows], y[:rows], X[rows:], y[rows:])


def linear_ratios(seed: int) -> pd.DataFrame:
    """GPX's error over LinearRegression's, in geometric mean over three draws."""
    rng = np.random.default_rng(seed)

    def ratio(*case) -> float:
        splits = [linear_split(rng, *case) for _ in range(3)]
        return geometric_mean(
            [error(gf.GPXRegressor(), s) / error(gf.LinearRegression(), s) for s in splits]
        )

    return pd.DataFrame(
        {
            f"{rows:,} rows, noise {noise}": {
                shape: ratio(shape, rows, noise) for shape in ("normal", "uniform", "skewed")
            }
            for rows in (200, 1000)
            for noise in (0.1, 0.5)
        }
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=0, help="of the splits")
    options = arguments.parse_args()
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    recorded = recorded_errors(options.data)
    rows = [measure(split_table(options.data, name, options.seed)) for name in recorded.index]
    table = pd.DataFrame(rows, recorded.index)
    table.insert(6, "EBM", recorded["ebm"] if options.seed == 0 else np.nan)
    errors, scores = table.iloc[:, :7], table.iloc[:, 7:]
    mean = pd.concat([geometric_mean(errors), scores.mean()]).to_frame("mean").T
    print_table(pd.concat([table, mean]))
    if options.seed == 0:
        show(
            "GPX over EBM, geometric mean",
            geometric_mean(table["GPX"] / table["EBM"]),
            "",
            most=0.90,
        )
        show("GPX over EBM, worst table", (table["GPX"] / table["EBM"]).max(), "", most=1.08)
    show("GPX over GP, geometric mean", geometric_mean(table["GPX"] / table["GP"]), "", most=1.02)
    show("coverage, mean", table["GPX coverage"].mean(), "", least=0.93)
    show("coverage, mean", table["GPX coverage"].mean(), "", most=0.97)
    show("coverage, worst table", table["GPX coverage"].min(), "", least=0.90)
    show("faithfulness, mean", table["GPX faithfulness"].mean(), "", least=0.90)
    ratios = linear_ratios(options.seed)
    print()
    print_table(ratios)
    show(
        "GPX over LinearRegression on linear data, worst case", ratios.max(axis=None), "", most=1.03
    )


if __name__ == "__main__":
    main()
