"""`what_would_change` against a grid search: how often it finds an answer, and at what cost.

Each model is fitted to 400 rows of a business table. Three columns may change, and each row's goal
is the fifth percentile of the predictions. The grid has 15 values of each number, and every level.
The cost is CPU time for one row asked on its own, over that of `predict` on 100 rows.
"""

import itertools
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import parser, print_table, show

import glassfit as gf

TRAINING_ROWS, GRID = 400, 15
CLASSIFIERS = (gf.LogisticRegression, gf.TreeClassifier, gf.KNNClassifier, gf.GPXClassifier)
REGRESSORS = (gf.GAMRegressor, gf.RuleFitRegressor, gf.KNNRegressor, gf.GPXRegressor)
TABLES = {
    "class/phoneme": CLASSIFIERS,
    "amount/diamond_price": REGRESSORS,
    "class/adult": CLASSIFIERS,
}


def cpu_seconds(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def grid_of(X: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    axes = []
    for name in names:
        cells = X[name].dropna()
        if cells.dtype.kind not in "iuf":
            axes.append(cells.unique())
            continue
        grid = np.linspace(cells.min(), cells.max(), GRID)
        axes.append(np.unique(grid.round()) if (cells % 1 == 0).all() else grid)
    return pd.DataFrame(itertools.product(*axes), columns=names)


def measure(model: Any, X: pd.DataFrame, new: pd.DataFrame, count: int) -> dict[str, float]:
    def predict(rows: pd.DataFrame) -> Any:
        has_classes = hasattr(model, "classes_")
        return model.predict_proba(rows)[:, 1] if has_classes else model.predict(rows)

    rng = np.random.default_rng(0)
    goal = max(float(np.quantile(predict(X), 0.05)), 0.05)
    batch = np.median([cpu_seconds(lambda: predict(new[:100]))[0] for _ in range(7)])
    by_grid = both = extra = 0
    seconds = []
    for i in np.flatnonzero(predict(new) >= goal)[:count]:
        row, names = new.iloc[[i]], rng.choice(X.columns, 3, replace=False).tolist()
        grid = grid_of(X, names)
        rows = row.iloc[np.zeros(len(grid), dtype=int)].reset_index(drop=True).assign(**grid)
        reachable = bool((predict(rows) < goal).any())
        took, changes = cpu_seconds(
            lambda row=row, names=names: gf.what_would_change(model, row, below=goal, vary=names)
        )
        found = bool(predict(changes.rows)[0] < goal)
        assert found == changes.found.iloc[0]
        by_grid, both = by_grid + reachable, both + (reachable and found)
        extra += found and not reachable
        seconds.append(took)
    counts = {"rows": len(seconds), "grid finds": by_grid, "also found": both, "only ours": extra}
    return counts | {"cost": np.mean(seconds) / batch, "highest cost": max(seconds[1:]) / batch}


def main() -> None:
    options = parser(__doc__)
    options.add_argument(
        "--rows", type=int, default=20, help="the rows to ask about for each model"
    )
    arguments = options.parse_args()
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    results = {}
    for name, models in TABLES.items():
        table = pd.read_csv(arguments.data / "business" / f"{name}.csv.gz")[: 2 * TRAINING_ROWS]
        X, y = table.iloc[:TRAINING_ROWS, :-1], table.iloc[:TRAINING_ROWS, -1]
        for model in models:
            key = f"{name.partition('/')[2]}, {model.__name__}"
            new = table.iloc[TRAINING_ROWS:, :-1]
            results[key] = measure(model().fit(X, y), X, new, arguments.rows)
    table = pd.DataFrame(results).T
    print_table(table, ".0f")
    share = table["also found"].sum() / table["grid finds"].sum()
    show("Answers found, of those that a grid search finds", 100 * share, "%", least=98)
    show("Cost of a row, for the costliest model", table["cost"].max(), "batches", most=100)


if __name__ == "__main__":
    main()
