"""The business suite: default GPX against CatBoost and the GAM, on twenty tables.

Each table is `DATA/business/{class,amount}/NAME.csv.gz`, with the target last. A model trains on
the first 75% of the rows, but at most 3,000, and is tested on the rest. The peers' results are read
from `DATA/business/baselines.csv`. With `--seed`, the rows are shuffled first and the recorded
results do not apply; use that for design choices. With `--threads`, only the fits are timed,
against CatBoost's in the same run.
"""

import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import Split, geometric_mean, parser, print_table, show, timed
from shapley import sure_share
from sklearn.metrics import log_loss
from threadpoolctl import threadpool_limits

import glassfit as gf

LEVEL = 0.9


def split(path: Path, seed: int | None) -> Split:
    table = pd.read_csv(path)
    if seed is not None:
        table = table.sample(frac=1, random_state=seed).reset_index(drop=True)
    X, y, cut = table.iloc[:, :-1], table.iloc[:, -1], min(3000, int(0.75 * len(table)))
    return Split(X[:cut], y[:cut], X[cut:], y[cut:])


def with_noise(X: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Add five random numbers and a random category of 50 levels."""
    numbers = {f"noise {i}": rng.normal(size=len(X)) for i in range(5)}
    return X.assign(**numbers, **{"noise 5": [f"L{k}" for k in rng.integers(50, size=len(X))]})


def interval_figures(bounds: pd.DataFrame, y: "pd.Series[float]", unit: float) -> dict[str, float]:
    """Return Winkler's score, the coverage, and the lowest coverage in a fifth of the rows."""
    miss = (bounds["lower"] - y).clip(lower=0) + (y - bounds["upper"]).clip(lower=0)
    fifths = pd.qcut(bounds["prediction"].rank(method="first"), 5, labels=False)
    return {
        "interval": (bounds["upper"] - bounds["lower"] + 2 / (1 - LEVEL) * miss).mean() / unit,
        "coverage": (miss == 0).mean(),
        "worst fifth": (miss == 0).groupby(fifths).mean().min(),
    }


def measure(path: Path, seed: int | None, noise: bool) -> dict[str, float]:
    X, y, X_test, y_test = split(path, seed)
    if noise:
        rng = np.random.default_rng(0)
        X, X_test = with_noise(X, rng), with_noise(X_test, rng)
    is_class, start = path.parent.name == "class", time.process_time()
    model = (gf.GPXClassifier if is_class else gf.GPXRegressor)().fit(X, y)
    result = {"seconds": time.process_time() - start}
    if is_class:
        result["loss"] = log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
    else:
        bounds, unit = model.predict_interval(X_test, LEVEL), y.std(ddof=0)
        result["loss"] = np.sqrt(np.mean((bounds["prediction"] - y_test) ** 2)) / unit
        result |= interval_figures(bounds, y_test, unit)
    if noise:
        sizes = model.explain(X_test[:1000], uncertainty=False).contributions.abs().sum()
        result["noise share"] = sizes.filter(like="noise ").sum() / sizes.sum()
    else:
        result["sure"] = sure_share(model, X_test[:2000])
    return result


def fit_times(path: Path, threads: int) -> dict[str, float]:
    import catboost

    X, y, _, _ = split(path, None)
    text = [name for name in X if not pd.api.types.is_numeric_dtype(X[name])]
    filled = X.fillna(dict.fromkeys(text, "missing")).astype(dict.fromkeys(text, object))
    is_class = path.parent.name == "class"
    peer = (catboost.CatBoostClassifier if is_class else catboost.CatBoostRegressor)(
        thread_count=threads, cat_features=text, verbose=False, allow_writing_files=False
    )
    with threadpool_limits(threads):
        ours = timed(lambda: (gf.GPXClassifier if is_class else gf.GPXRegressor)().fit(X, y), 1)[0]
    return {"GPX": ours, "CatBoost": timed(lambda: peer.fit(filled, y), 1)[0]}


def compare_with_peers(results: pd.DataFrame, peers: pd.DataFrame) -> None:
    for kind, name in (("class", "log loss"), ("amount", "RMSE")):
        ours = results[peers["kind"] == kind].dropna(axis=1, how="all")
        if ours.empty:
            continue
        theirs = peers.loc[ours.index]
        table = ours.assign(**{"over CatBoost": ours["loss"] / theirs["catboost"]})
        table["over GAM"] = ours["loss"] / theirs["gam"]
        if kind == "amount":
            table["interval over CatBoost"] = ours["interval"] / theirs["catboost_interval"]
        print_table(table)
        ratios = table["over CatBoost"]
        show(f"{name} over CatBoost's, geometric mean", geometric_mean(ratios), "", most=0.98)
        show(f"{name} over CatBoost's, worst table", ratios.max(), "", most=1.10)
        show(f"{name} over the GAM's, worst table", table["over GAM"].max(), "", most=1.03)
        if kind == "amount":
            score = geometric_mean(table["interval over CatBoost"])
            show("interval score over CatBoost's, geometric mean", score, "", most=0.82)
            show("lowest coverage", ours["coverage"].min(), "", least=0.87)
            show("highest coverage", ours["coverage"].max(), "", most=0.94)
            show("lowest coverage in a fifth", ours["worst fifth"].min(), "", least=0.85)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("tables", nargs="*", help="the tables to run; all by default")
    options.add_argument("--seed", type=int, help="shuffle the rows first")
    options.add_argument("--noise", action="store_true", help="add six columns of noise")
    options.add_argument("--threads", type=int, help="time the fits on this many threads")
    arguments = options.parse_args()
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    folder, found = arguments.data / "business", {}
    for path in sorted(folder.glob("*/*.csv.gz")):
        name = path.name.removesuffix(".csv.gz")
        if name in (arguments.tables or [name]):
            found[name] = (
                fit_times(path, arguments.threads)
                if arguments.threads
                else measure(path, arguments.seed, arguments.noise)
            )
            print(name, *(f"{k} {v:.4g}," for k, v in found[name].items()), flush=True)
    results = pd.DataFrame(found).T.rename_axis("table")
    if arguments.threads:
        ratio = (results["GPX"] / results["CatBoost"]).median()
        show("fit time over CatBoost's, median", ratio, "times", most=1)
        return
    if arguments.noise:
        share = results["noise share"].median()
        show("the noise columns' share of the contributions, median", share, "", most=0.05)
        return
    show("first reasons that are sure in the top tenth", results["sure"].mean(), "", least=0.8)
    if arguments.seed is None:
        peers = pd.read_csv(folder / "baselines.csv", index_col="table")
        compare_with_peers(results, peers.loc[results.index])


if __name__ == "__main__":
    main()
