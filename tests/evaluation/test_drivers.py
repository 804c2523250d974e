"""Which columns the report names as drivers, in what order, and with which curves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.core.fitted_model import FittedModel
from glassfit.evaluation.assessment import assess
from glassfit.explanation.near_copies import NearCopies


def drivers_of(estimator, X, y, train=None):
    """Assess on the rows after the first `train`, or else by cross-validation."""
    model = FittedModel(estimator.fit(X[:train], y[:train]))
    return assess(model, model.code(X[train:]), y[train:], train is None).drivers


def noise(rows, names, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, len(names))), columns=names)


def test_a_rare_strong_column_leads_and_a_useless_one_is_not_named():
    X = noise(3000, ["common", "useless", "error"])
    X["rare"] = np.arange(3000) % 30 == 0
    y = X["common"] + 10 * X["rare"] + X.pop("error")
    model = gf.LinearRegression()
    found = drivers_of(model, X, y, 300)
    assert [column.name for column in found.importances] == ["rare", "common"]
    spreads = (model.coef_ * X[300:].std(ddof=0))[["rare", "common"]]
    assert_allclose([column.size for column in found.importances], spreads, rtol=0.05)
    assert len(found.sampled) == 500
    assert found.interaction is None


@pytest.mark.parametrize("seed", range(3))
def test_a_pure_noise_target_has_no_drivers(seed):
    X = noise(120, list("abcdy"), seed)
    y = X.pop("y")
    assert drivers_of(gf.LinearRegression(), X, y).importances == []


def test_copies_are_one_driver_and_move_together_in_its_curve():
    X = noise(300, ["minutes", "calls", "rounding", "error"])
    X["charge"] = -2 * X["minutes"] + 0.01 * X.pop("rounding")
    y = 3 * X["minutes"] + X["calls"] + X.pop("error")
    found = drivers_of(gf.LinearRegression(), X, y, 200)
    assert [column.name for column in found.importances] == ["minutes (with charge)", "calls"]
    curve = found.curves[0]
    assert_allclose(curve.effect[0], 3 * (curve.cells - curve.origin), atol=0.5)
    assert curve.half_width.max() < 1  # moved alone, minutes has a margin of about 30 per unit


def test_a_recoded_category_is_a_copy_but_a_flag_and_its_amount_are_not():
    X = noise(400, ["amount", "y"])
    X["amount"] = np.where(np.arange(400) < 12, X["amount"].abs(), 0)
    X["flag"] = X["amount"] > 0
    X["years"] = np.arange(400) % 3
    X["degree"] = X["years"].map({0: "z", 1: "a", 2: "m"})
    model = FittedModel(gf.TreeRegressor().fit(X.drop(columns="y"), X["y"]))
    assert NearCopies.find(model.schema, model.code(X).values()).copies == {3: [2]}


def test_the_strongest_pair_is_drawn_where_it_differs():
    X = noise(300, ["a", "b", "c", "error"])
    X["on"] = np.where(np.arange(300) % 2, "yes", "no")
    y = 3 * X["a"] * (X["on"] == "yes") + X["b"] * (2 + 0.3 * X["c"]) + 0.1 * X.pop("error")
    pair = drivers_of(gf.LinearRegression(formula="a * on + b * c"), X, y, 200).interaction
    assert (pair.column.name, pair.by.name) == ("a", "on")
    slopes = [3 * (pair.by.decode(cell) == "yes") for cell in pair.by_cells]
    assert sorted(slopes) == [0, 3]
    assert_allclose(pair.effect, np.outer(slopes, pair.cells - pair.origin), atol=0.15)


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
def test_the_international_plan_is_a_main_driver_of_churn(data_folder):
    X = pd.read_csv(data_folder / "business/class/churn.csv.gz")[:2000]
    y = X.pop("churn")
    names = [c.name for c in drivers_of(gf.NaiveBayesClassifier(), X, y, 1500).importances]
    assert "international_plan" in names[:3]
    assert not {"account_length", "area_code", "total_day_calls"} & set(names)


def test_a_column_that_helped_only_in_training_is_counted_but_not_named():
    X = noise(300, ["lasting", "fleeting", "error"])
    y = X["lasting"] + X["fleeting"] * (X.index < 150) * 0.8 + 0.3 * X.pop("error")
    found = drivers_of(gf.LinearRegression(), X, y, 150)
    assert [column.name for column in found.importances] == ["lasting"]
    assert found.unconfirmed == 1


def test_a_driver_of_a_very_skewed_target_is_found():
    X = noise(900, ["age", "useless", "error"])
    y = np.exp(0.5 * X["age"] + 2 * X.pop("error"))
    found = drivers_of(gf.GLMRegressor(family="gamma"), X, y, 500)
    assert [column.name for column in found.importances] == ["age"]
