"""Saved models kept from each released format, with all that they said when they were saved.

When a format is released, run `python -m tests.compatibility.records` and commit the new folder.
The files of an earlier format are never written again.
"""

import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import glassfit as gf
from glassfit.io.saving import FORMAT
from glassfit.io.writing import write_json
from glassfit.models import registry
from glassfit.models.gp import local_fit
from tests.tables import mixed_table

FOLDER = Path(__file__).parent
NEW = pd.DataFrame(
    {
        "size": [41.5, 50.0, 63.25, 120.0],
        "income": [0.5, np.nan, 2.25, 1.0],
        "rooms": [1, 3, 5, 2],
        "colour": ["red", "blue", None, "unseen"],
        "garden": [True, False, True, False],
        "built": pd.to_datetime(["2020-03-01", "2021-07-15", "2022-01-31", "2020-12-24"]),
    }
)


def record(model):
    """Return a model's answers and fitted attributes as plain JSON values."""
    with warnings.catch_warnings(action="ignore", category=gf.GlassfitWarning):
        why = model.explain(NEW)
        said = {
            "predict": model.predict(NEW),
            "spread": (model.predict_proba if is_classifier(model) else model.predict_interval)(
                NEW
            ),
            "parameters": model.get_params(),
        }
    fields = "output base contributions contributions_std weights weights_std reference scale"
    said |= {name: getattr(why, name) for name in fields.split()}
    fitted = (name for name in dir(model) if name.endswith("_") and not name.startswith("_"))
    said |= {name: getattr(model, name) for name in fitted if hasattr(model, name)}
    write_json(said, file := io.BytesIO())
    return json.loads(file.getvalue())


def fitted_models():
    X, y = mixed_table(90)
    noisy = y + np.random.default_rng(0).normal(0, 7, len(y))
    two, three = noisy > 155, pd.cut(noisy, [0, 150, 162, 999], labels=["low", "mid", "top"])
    for entry in registry.ENTRIES:
        if entry.task == "regression":
            yield entry.class_name, entry.load()().fit(X, y)
        else:
            yield entry.class_name, entry.load()().fit(X, two)
            yield f"{entry.class_name}-three", entry.load()().fit(X, three)

    formula = "poly(size, 2) + log(size):garden + I(rooms ** 2) + colour + income"
    grouped = X.assign(shop=X.index % 30)
    linear = gf.LinearRegression(formula=formula, cluster="shop")
    yield "LinearRegression-formula", linear.fit(grouped, y, sample_weight=1 + X.index % 3)
    counts = np.random.default_rng(0).poisson(X["rooms"] * y / 50)
    yield "GLMRegressor-poisson", gf.GLMRegressor(family="poisson", exposure="rooms").fit(X, counts)
    yield "LogisticRegression-firth", gf.LogisticRegression(firth=True).fit(X, two)
    few = X[["income", "rooms", "colour"]]
    yield "GPXRegressor-paper", gf.GPXRegressor.from_paper().fit(few, (y - y.mean()) / y.std())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_fit, "CELL_ROWS", 30)
        patch.setattr(local_fit, "EXPERT_ROWS", 60)
        curved = np.sin(2 * X["rooms"]) * (X["colour"] == "red") * 30 + y / 5
        for kind, target in (
            (gf.GPXRegressor, curved),
            (gf.GPRegressor, curved),
            (gf.GPXClassifier, curved > 31),
        ):
            yield f"{kind.__name__}-local", kind(solver="local").fit(few, target)


if __name__ == "__main__":
    folder = FOLDER / f"format-{FORMAT}"
    folder.mkdir(exist_ok=True)
    warnings.simplefilter("ignore", gf.GlassfitWarning)
    for name, model in fitted_models():
        if not (path := folder / f"{name}.glassfit").exists():
            gf.save(model, path)
            path.with_suffix(".json").write_text(json.dumps(record(model)) + "\n")
