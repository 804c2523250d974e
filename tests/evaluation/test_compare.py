import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

import glassfit as gf
from glassfit.numerics.paired_test import paired_difference
from tests.tables import rmse, smooth_table

X, y = smooth_table(150)
MODELS = {"gpx": gf.GPXRegressor(), "linear": gf.LinearRegression()}


def test_errors_are_those_of_plain_cross_validation():
    folds = KFold(3, shuffle=True, random_state=1)
    comparison = gf.compare(MODELS, X, y, cv=folds)
    for name, model in MODELS.items():
        expected = cross_val_predict(model, X, y, cv=folds)
        assert_allclose(comparison.predictions[name], expected)
        assert comparison.table.loc[name, "rmse"] == pytest.approx(rmse(y, expected))
        assert not hasattr(model, "n_features_in_")
    assert list(comparison.table.index) == ["gpx", "linear", "guess the mean"]
    released = ["rmse", "coverage", "difference", "lower", "upper", "ties", "seconds"]
    assert list(comparison.table.columns[:7]) == released
    assert comparison.best == comparison.simplest == "gpx"
    assert comparison.table.loc["linear", "lower"] > 0
    assert "gpx" in comparison.plot()._repr_svg_()


def test_on_linear_data_the_linear_model_is_the_simplest_that_ties():
    target = X @ [1, 2, 3] + np.random.default_rng(3).normal(size=len(X))
    comparison = gf.compare(MODELS, X, target)
    assert comparison.table["ties"].to_dict() == {
        "gpx": True,
        "linear": True,
        "guess the mean": False,
    }
    assert comparison.simplest == "linear"


def test_copies_stay_in_one_fold_and_add_no_certainty():
    models = {"nearest": KNeighborsRegressor(1), "linear": gf.LinearRegression()}
    once = gf.compare(models, X, y).table
    twice = gf.compare(models, pd.concat([X, X])[::-1], pd.concat([y, y])[::-1]).table
    assert_allclose(twice[["rmse", "lower", "upper"]], once[["rmse", "lower", "upper"]])


def test_selection_inside_the_fold_finds_nothing_in_noise():
    rng = np.random.default_rng(0)
    model = gf.SubsetRegression(method="forward", size=5)
    with pytest.warns(gf.GlassfitWarning) as caught:
        comparison = gf.compare(
            {"subset": model}, rng.normal(size=(40, 60)), rng.normal(size=40), cv=3
        )
    assert comparison.table.index[0] == "guess the mean"
    assert any("No model is clearly better" in str(warning.message) for warning in caught)


def test_a_model_that_fails_is_named_and_the_rest_go_on():
    models = {"bad": gf.GPXRegressor(kernel="none"), "linear": gf.LinearRegression()}
    with pytest.warns(gf.GlassfitWarning, match="bad: It could not be fitted"):
        comparison = gf.compare(models, X, y)
    assert "kernel must be" in comparison.failures["bad"]
    assert comparison.best == "linear"
    with pytest.raises(gf.GlassfitError, match="No model could be fitted"):
        gf.compare([models["bad"]], X, y)


def test_the_interval_is_the_paired_one_and_one_huge_miss_is_no_tie():
    a, b = np.random.default_rng(0).chisquare(1, size=(2, 500))
    gap = paired_difference(a, b, root=False)
    assert_allclose(
        [gap.lower, gap.upper], stats.norm.interval(0.95, np.mean(a - b), stats.sem(a - b))
    )
    wild = paired_difference(np.r_[b[:-1], 1e4], b, root=True)
    assert wild.lower < 0
    assert not wild.ties


def test_rows_that_repeat_by_chance_are_dealt_into_folds_singly():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"sex": rng.choice(["f", "m"], 600), "deck": rng.choice(list("abc"), 600)})
    survived = rng.random(600) < np.where(rows["sex"] == "f", 0.8, 0.2)
    table = gf.compare({"logistic": gf.LogisticRegression()}, rows, survived).table
    assert table.loc["logistic", "accuracy"] == pytest.approx(0.8, abs=0.04)


@pytest.mark.filterwarnings("ignore:No model is clearly better than guessing")
def test_the_verdict_says_when_guessing_beats_every_model():
    rows, noise = np.split(np.random.default_rng(0).normal(size=(60, 16)), [15], axis=1)
    for target, beaten in ((noise[:, 0], True), (noise[:, 0] + 5 * rows[:, 0], False)):
        text = str(gf.compare([gf.LinearRegression()], rows, target, cv=3))
        assert ("Guessing scores better than every model" in text) == beaten
