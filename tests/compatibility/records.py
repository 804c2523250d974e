"""Saved models kept from each released format, with all that they said when they were saved.

When a format is released, run `python -m tests.compatibility.records` and commit the new folder.
The files of an earlier format are never written again.
"""

import contextlib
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


def record(model, rows=NEW):
    """Return a model's answers and fitted attributes as plain JSON values."""
    spread = model.predict_proba if is_classifier(model) else model.predict_interval
    with warnings.catch_warnings(action="ignore", category=gf.GlassfitWarning):
        why = model.explain(rows)
        said = {
            "predict": model.predict(rows),
            "spread": spread(rows),
            "parameters": model.get_params(),
        }
        if not is_classifier(model):
            said["middle_half"] = spread(rows, level=0.5)
    fields = "output base contributions contributions_std weights weights_std reference scale"
    said |= {name: getattr(why, name) for name in fields.split()}
    fitted = (name for name in dir(model) if name.endswith("_") and not name.startswith("_"))
    for name in fitted:
        with contextlib.suppress(AttributeError):  # some exist only with certain options
            said[name] = getattr(model, name)
    write_json(said, file := io.BytesIO())
    return json.loads(file.getvalue())


def assert_still_said(now, then, where):
    """A later release may say more, but nothing else."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_still_said(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        for i, pair in enumerate(zip(now, then, strict=True)):
            assert_still_said(*pair, f"{where}[{i}]")
    else:
        assert now == (pytest.approx(then, 1e-6, 1e-8) if isinstance(then, float) else then), where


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


def save_missing(models, folder, rows=NEW):
    """Save each named model that the folder lacks, with its answers for these rows."""
    folder.mkdir(exist_ok=True)
    with warnings.catch_warnings(action="ignore", category=gf.GlassfitWarning):
        for name, model in models:
            if not (path := folder / f"{name}.glassfit").exists():
                text = json.dumps(record(model, rows))
                short = json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))
                path.with_suffix(".json").write_text(
                    json.dumps(short, separators=(",", ":")) + "\n"
                )
                gf.save(model, path)


if __name__ == "__main__":
    save_missing(fitted_models(), FOLDER / f"format-{FORMAT}")
