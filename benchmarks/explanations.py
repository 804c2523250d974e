"""GPX's own explanations against a plain GP explained after the fact, on the twelve tables.

Every method explains the same test rows from its model's reference row. KernelSHAP has that row as
its background. LIME's slopes are turned into contributions by multiplying them by the distance
from it. Both run with their default number of samples.
"""

import time
import warnings

import numpy as np
import pandas as pd
import shap
from common import Split, geometric_mean, parser, print_table, recorded_errors, show, split_table
from lime.lime_tabular import LimeTabularExplainer

import glassfit as gf

ROWS = 50


class Coded:
    """A model behind arrays in which each category is a number, as the two libraries need."""

    def __init__(self, model: gf.GPRegressor, X: pd.DataFrame) -> None:
        self.model, self.names = model, X.columns
        self.levels = {
            name: pd.Index(X[name].unique()) for name in X.select_dtypes(exclude="number")
        }

    def code(self, X: pd.DataFrame) -> np.ndarray:
        return X.assign(**{k: v.get_indexer(X[k]) for k, v in self.levels.items()}).to_numpy(float)

    def predict(self, array: np.ndarray) -> np.ndarray:
        X = pd.DataFrame(array, columns=self.names)
        return self.model.predict(
            X.assign(**{k: v[X[k].astype(int)] for k, v in self.levels.items()})
        )


def by_shap(coded: Coded, rows: np.ndarray, reference: np.ndarray):
    explainer = shap.KernelExplainer(coded.predict, reference)
    return explainer.shap_values(rows, l1_reg=False, silent=True), explainer.expected_value


def by_lime(coded: Coded, rows: np.ndarray, reference: np.ndarray, training: np.ndarray):
    categorical = coded.names.isin(coded.levels)
    explainer = LimeTabularExplainer(
        training,
        mode="regression",
        categorical_features=np.flatnonzero(categorical).tolist(),
        discretize_continuous=False,
        sample_around_instance=True,
        random_state=0,
    )
    distances = np.where(
        categorical, rows != reference, (rows - reference) / explainer.scaler.scale_
    )
    contributions, outputs = np.zeros(rows.shape), np.zeros(len(rows))
    for i, row in enumerate(rows):
        surrogate = explainer.explain_instance(row, coded.predict, num_features=len(row))
        for column, slope in surrogate.local_exp[1]:
            contributions[i, column] = slope * distances[i, column]
        outputs[i] = surrogate.local_pred[0]
    return contributions, outputs - contributions.sum(axis=1)


def measure(split: Split) -> pd.DataFrame:
    gpx, gp = gf.GPXRegressor().fit(split.X, split.y), gf.GPRegressor().fit(split.X, split.y)
    rows, coded = split.X_test[:ROWS], Coded(gp, split.X)
    arrays = coded.code(rows), coded.code(gp.explain(rows[:1]).reference.to_frame().T)

    def own(model):
        explanation = model.explain(rows, uncertainty=False)
        return explanation.contributions, explanation.base

    methods = {
        "GPX": (gpx, lambda: own(gpx)),
        "GP, integrated gradients": (gp, lambda: own(gp)),
        "GP + KernelSHAP": (gp, lambda: by_shap(coded, *arrays)),
        "GP + LIME": (gp, lambda: by_lime(coded, *arrays, coded.code(split.X))),
    }
    results = {}
    for name, (model, explain) in methods.items():
        start = time.perf_counter()
        attributions, base = explain()
        milliseconds = 1000 * (time.perf_counter() - start) / len(rows)
        case = model.predict, rows, attributions
        results[name] = {
            "faithfulness": gf.faithfulness(*case, model.explain(rows[:1]).reference).value,
            "sufficiency gap": gf.sufficiency_gap(*case, base).value,
            "instability": gf.instability(*case).value,
            "ms a row": milliseconds,
        }
    return pd.DataFrame(results).T


def main() -> None:
    data = parser(__doc__).parse_args().data
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    results = pd.concat(
        {name: measure(split_table(data, name)) for name in recorded_errors(data).index}
    )
    by_method = results.groupby(level=1, sort=False)
    means = by_method.mean().assign(**{"ms a row": by_method["ms a row"].agg(geometric_mean)})
    print_table(means)
    for score in results.columns[:3]:
        print_table(results[score].unstack(sort=False).rename_axis(score))
    for name in means.index[1:]:
        show(
            f"time of {name} over GPX",
            means.loc[name, "ms a row"] / means.loc["GPX", "ms a row"],
            "times",
        )


if __name__ == "__main__":
    main()
