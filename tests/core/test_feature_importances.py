"""`feature_importances_`, and the use of a model by scikit-learn's selectors and by shap."""

from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_selection import RFE, SelectFromModel

import glassfit as gf
from glassfit.models import registry

pytestmark = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "id": [f"r{i}" for i in range(80)],
        "noise": np.where(np.arange(80) % 7, 1e6 * rng.normal(size=80), np.nan),
        "big": 1e-6 * rng.normal(size=80),
        "kind": rng.choice(["a", "b"], 80),
    }
)
y = 5e6 * X["big"] + rng.normal(0, 0.5, 80)


@pytest.mark.parametrize("entry", registry.ENTRIES, ids=lambda entry: entry.class_name)
def test_every_model_has_one_for_each_column_and_keeps_them(entry, tmp_path):
    model = getattr(gf, entry.class_name)()
    assert not hasattr(model, "feature_importances_")
    shares = model.fit(X, y if entry.task == "regression" else y > 0).feature_importances_
    assert (shares.shape, shares[0], shares.argmax()) == ((4,), 0, 2)
    assert shares.sum() == pytest.approx(1)
    gf.save(model, tmp_path / "m")
    assert_allclose(gf.load(tmp_path / "m").feature_importances_, shares, atol=1e-12)


def test_an_additive_model_gives_the_shares_of_its_training_contributions():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"a": rng.lognormal(size=900), "flag": rng.random(900) < 0.1})
    table["b"] = (np.log(table["a"]) + rng.normal(size=900)).mask(rng.random(900) < 0.2)
    target = table["a"] + 4 * table["flag"] + table["b"].fillna(3) + rng.normal(size=900)
    model = gf.LinearRegression().fit(table, target)
    contributions = model.explain(table).contributions
    sizes = (contributions - contributions.median()).abs().mean()
    assert_allclose(model.feature_importances_, sizes / sizes.sum(), atol=0.005)

    other = gf.LinearRegression().fit(table.assign(a=1e9 + 1e3 * table["a"])[::-1], target[::-1])
    assert_allclose(other.feature_importances_, model.feature_importances_, rtol=1e-6)
    other.fit(dd.from_pandas(table.assign(y=target), npartitions=3), "y")
    assert_allclose(other.feature_importances_, model.feature_importances_, atol=0.005)
    counts = rng.integers(0, 3, 900)
    rows = np.repeat(np.arange(900), counts)
    repeated = gf.LinearRegression().fit(table.iloc[rows], target.iloc[rows]).feature_importances_
    assert_allclose(other.fit(table, target, counts).feature_importances_, repeated, atol=0.01)


def test_every_class_counts():
    labels = np.where(X["kind"] == "a", "first", np.where(y > 0, "second", "third"))
    shares = gf.TreeClassifier().fit(X, labels).feature_importances_
    assert min(shares[2:]) > 0.1


def test_selectors_keep_the_column_that_matters():
    getter = {"importance_getter": "feature_importances_"}
    selector = SelectFromModel(gf.LinearRegression(), **getter).fit(X, y)
    assert_array_equal(selector.get_feature_names_out(), ["big"])
    selector = RFE(gf.LinearRegression(), n_features_to_select=1, **getter)
    assert_array_equal(selector.fit(X[["noise", "big"]], y).get_feature_names_out(), ["big"])


def test_a_model_from_the_first_release_gives_them_if_it_holds_its_rows():
    folder = Path(__file__).parents[1] / "compatibility" / "format-1"
    model = gf.load(folder / "GPXRegressor.glassfit")
    assert len(model.feature_importances_) == model.n_features_in_
    assert model.feature_importances_.sum() == pytest.approx(1)
    with pytest.raises(AttributeError, match="Fit it again"):
        _ = gf.load(folder / "LinearRegression.glassfit").feature_importances_


@pytest.mark.filterwarnings("error")
def test_shap_may_drop_the_names_and_pass_arrays():
    table = X.drop(columns="id")
    model = gf.LinearRegression().fit(table, y)
    expected = model.predict(table)
    with pytest.raises(AttributeError, match="cannot be renamed"):
        model.feature_names_in_ = ["a", "b", "c"]
    model.feature_names_in_ = None
    assert_array_equal(model.predict(table.to_numpy()), expected)
    assert_array_equal(model.predict(table[table.columns[::-1]]), expected)
