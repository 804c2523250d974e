"""What monotone constraints cost in test loss, when the data support their signs.

Each model is fitted with and without the constraints, to 1,500 rows or 70% of a smaller table. The
loss is the RMSE or the log loss on the other rows. The cost is the ratio of the two, averaged over
some samples, because that of one sample can be off by 2% or more.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import geometric_mean, parser, print_table, show
from scipy import special
from sklearn.metrics import log_loss, root_mean_squared_error

import glassfit as gf

ROWS, TEST_ROWS, MOST_COST = 1_500, 5_000, 2.0
MODELS = {
    "gpx": (gf.GPXRegressor, gf.GPXClassifier),
    "gam": (gf.GAMRegressor, gf.GAMClassifier),
    "tree": (gf.TreeRegressor, gf.TreeClassifier),
}
SIGNS = {"income": -1, "debt": 1, "expense": 1}
# Each is monotone in the constrained columns, as SIGNS says.
SHAPES: dict[str, Callable[[pd.DataFrame], Any]] = {
    "additive": lambda X: (
        -1.5 * np.log(X.income / 50) + np.tanh(X.debt / 10 - 2) + (X.expense > 25) + X.age_effect
    ),
    "ratio": lambda X: 1.5 * (X.debt + 0.5 * X.expense) / X.income + X.age_effect,
    "by region": lambda X: (
        X.region.map({"north": 0.02, "south": 0.06, "east": 0.12}) * (X.debt - 20)
        - np.log(X.income / 50) * X.age / 30
        + X.age_effect
    ),
    "thresholds": lambda X: (
        2.0 * ((X.debt > 22) & (X.income < 50)) + 0.04 * X.expense + X.age_effect
    ),
}
BUSINESS = {
    "class/adult": {"education-num": 1, "hours-per-week": 1},
    "class/lending_club": {"int_rate": -1, "annual_inc": 1, "inq_last_6mths": -1},
    "class/credit_taiwan": {"LIMIT_BAL": -1, "PAY_AMT1": -1, "PAY_AMT2": -1},
    "amount/diamond_price": {"Carat Weight": 1},
    "amount/cps_wages": {"education": 1},
    "amount/deliveries": {"distance": 1},
}
# Here the constrained columns interact strongly with the others.
TABLES = {"concrete": {"cement": 1, "water": -1, "age_days": 1}, "california": {"MedInc": 1}}

Table = tuple[pd.DataFrame, "pd.Series[Any]"]


def simulated(shape: str, classes: bool, seed: int) -> Table:
    rng, count = np.random.default_rng(seed), ROWS + TEST_ROWS
    X = pd.DataFrame(
        {
            "income": 50 * rng.lognormal(0, 0.4, count),
            "debt": rng.gamma(4, 5, count),
            "expense": rng.uniform(5, 45, count),
            "age": rng.uniform(20, 70, count),
            "region": rng.choice(["north", "south", "east"], count),
            "noise": rng.normal(size=count),
        }
    )
    signal = SHAPES[shape](X.assign(age_effect=((X.age - 45) / 25) ** 2))
    if classes:
        return X, pd.Series(rng.random(count) < special.expit(1.5 * (signal - signal.mean()) - 1))
    return X, signal + rng.normal(0, 0.5, count)


def public(path: Path, seed: int) -> Table:
    table = pd.read_csv(path).sample(frac=1, random_state=seed)[: ROWS + TEST_ROWS]
    return table.iloc[:, :-1], table.iloc[:, -1]


def tables(data: Path) -> Iterator[tuple[str, Callable[[int], Table], bool, dict[str, int]]]:
    for classes in (False, True):
        for shape in SHAPES:
            name = f"{shape}, {'classes' if classes else 'numbers'}"
            yield name, partial(simulated, shape, classes), classes, SIGNS
    for name, signs in BUSINESS.items():
        path = data / "business" / f"{name}.csv.gz"
        yield path.name.split(".")[0], partial(public, path), name.startswith("class"), signs
    for name, signs in TABLES.items():
        yield name, partial(public, data / "tables" / f"{name}.csv"), False, signs


def loss_and_seconds(model: Any, X: pd.DataFrame, y: "pd.Series[Any]") -> tuple[float, float]:
    rows, start = min(ROWS, int(0.7 * len(y))), time.process_time()
    model.fit(X[:rows], y[:rows])
    seconds = time.process_time() - start
    if hasattr(model, "classes_"):
        return log_loss(y[rows:], model.predict_proba(X[rows:])), seconds
    return root_mean_squared_error(y[rows:], model.predict(X[rows:])), seconds


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    arguments.add_argument("--samples", type=int, default=3)
    arguments.add_argument("--only", default="", help="run the tables whose name contains this")
    options = arguments.parse_args()
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    costs, slower = pd.DataFrame(), pd.DataFrame()
    for name, table, classes, signs in tables(options.data):
        for model in options.models if options.only in name else ():
            kind = MODELS[model][classes]
            ratios = [
                np.divide(loss_and_seconds(kind(monotone=signs), *t), loss_and_seconds(kind(), *t))
                for t in map(table, range(options.samples))
            ]
            loss, slower.loc[name, model] = geometric_mean(pd.DataFrame(ratios))
            costs.loc[name, model] = 100 * (loss - 1)
    print_table(costs.rename_axis("cost in % of test loss"), "+.1f")
    for model in options.models:
        show(f"{model}: largest cost", costs[model].max(), "%", most=MOST_COST)
        show(
            f"{model}: time to fit, against no constraints", geometric_mean(slower[model]), "times"
        )


if __name__ == "__main__":
    main()
