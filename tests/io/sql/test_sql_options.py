"""The options of `to_sql`, and what it refuses."""

import sys

import numpy as np
import pandas as pd
import pytest

import glassfit as gf
from glassfit.models import registry
from tests.io.sql.test_sql_models import HOLDS_ROWS, NEW, RELEASED

MODELS = {path.stem: path for path in RELEASED}


def test_the_released_models_cover_every_model():
    assert {entry.class_name for entry in registry.ENTRIES} <= set(MODELS)


@pytest.mark.parametrize("name", [n for n in MODELS if n.startswith(HOLDS_ROWS) and "-" not in n])
def test_a_model_that_needs_its_rows_names_the_alternative(name):
    other = "GAMClassifier" if "Classifier" in name else "GAMRegressor"
    with pytest.raises(gf.GlassfitError, match=f"{name} needs its training rows.*{other}"):
        gf.to_sql(gf.load(MODELS[name]), "rows", "sqlite")


@pytest.mark.parametrize(("name", "label"), [("-three", "low"), ("", False)])
def test_the_contributions_to_a_chosen_class(database, name, label):
    database.store(NEW)
    database.check(gf.load(MODELS[f"TreeClassifier{name}"]), NEW, target_class=label)


@pytest.mark.parametrize("positive", ["no", "yes"])
def test_a_threshold_and_kept_columns(database, positive):
    X = pd.DataFrame({"x": np.arange(12.0)})
    y = np.where([0, 0, 1, 0, 0, 1, 0, 1, 1, 0, 1, 1], "yes", "no")
    model = gf.LogisticRegression(positive_class=positive).fit(X, y)
    database.store(rows := X.assign(id=[f"{i:03}" for i in range(12)]))
    found = database.score(model, keep=["id", "x"], threshold=0.3)
    assert list(found) == ["id", "x", "prediction", "probability_no", "probability_yes"]
    assert found[["x", "id"]].equals(rows)
    selected = model.predict_proba(X)[:, ["no", "yes"].index(positive)] >= 0.3
    assert (found["prediction"] == positive).tolist() == selected.tolist()
    assert (found["prediction"] != model.predict(X)).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dialect": "oracle"}, "no dialect 'oracle'.*'sqlite', 'duckdb', 'postgres'"),
        ({"dialect": None}, "Choose a dialect"),
        ({"table": NEW}, "table takes names in the database, not a DataFrame"),
        ({"table": ""}, "an empty name"),
        ({"table": "a\0b"}, "null character"),
        ({"keep": "Prediction"}, "clashes with the output's own column"),
        ({"keep": "SIZE"}, "cannot tell the columns 'size' and 'SIZE' apart"),
        ({"keep": [f"c{i}" for i in range(2001)]}, "SQLite allows 2,000"),
        ({"threshold": 0.5}, "threshold needs a target with two classes"),
        ({"target_class": 1}, "has no classes"),
    ],
)
def test_bad_options_are_named(options, message):
    model = gf.load(MODELS["LinearRegression"])
    with pytest.raises(gf.GlassfitError, match=message):
        gf.to_sql(model, **{"table": "rows", "dialect": "sqlite"} | options)


def test_without_sqlglot_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(gf.GlassfitError, match=r"glassfit\[sql\]"):
        gf.to_sql(gf.load(MODELS["LinearRegression"]), "rows", "sqlite")
