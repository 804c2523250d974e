"""Average marginal effects, against R, statsmodels and derivatives worked out by hand."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import glassfit as gf
from tests.tables import mixed_table, smooth_table


def test_it_equals_r(data_folder):
    case = json.loads((data_folder / "r" / "inference.json").read_text())["marginal_effects"]
    table = pd.read_csv(data_folder / "r" / case["data"])
    X, y = table.drop(columns=case["target"]), table[case["target"]]
    effects = getattr(gf, case["model"])(**case["options"]).fit(X, y).marginal_effects(X)
    effects.index = effects.index.str.replace(r"[][]", "", regex=True)
    expected = case["marginal_effects"]
    for name in ("estimate", "std_error"):
        assert_allclose(effects.loc[expected["terms"], name], expected[name], rtol=1e-3)


@pytest.mark.parametrize("covariance", [{}, {"covariance": "HC3"}, {"cluster": "firm"}])
def test_a_plain_linear_model_has_its_coefficients(covariance):
    X, y = mixed_table()
    X = X.assign(firm=X.index % 40, flag=X.index % 2, size=X["size"] + 1e9)
    model = gf.LinearRegression(**covariance).fit(X, y)
    pd.testing.assert_frame_equal(model.marginal_effects(X), model.coefficients_[1:], rtol=1e-5)


def test_a_logit_equals_statsmodels():
    X, y = smooth_table(noise=1)
    X["d"] = (X.pop("c") > 0).astype(int)
    theirs = sm.Logit(y > 0, sm.add_constant(X)).fit(disp=0).get_margeff(dummy=True)
    model = gf.LogisticRegression().fit(X, y > 0)
    ours = model.marginal_effects(X)
    assert_allclose(ours["estimate"], theirs.margeff, rtol=1e-5)
    assert_allclose(ours["std_error"], theirs.margeff_se, rtol=1e-4)
    assert_allclose(model.marginal_effects(X, target_class=False)["upper"], -ours["lower"])


def test_squares_logs_and_interactions_in_weighted_groups():
    rng = np.random.default_rng(0)
    x, z, g = rng.lognormal(0, 3, 300), rng.normal(size=300), rng.choice(["u", "v"], 300)
    X, weights = pd.DataFrame({"x": x, "z": z, "g": g}), rng.random(300)
    y = rng.random(300) < special.expit(0.4 * np.log(x) + z * (g == "v") - 0.3 * z**2)
    model = gf.LogisticRegression(formula="log(x) + z + I(z^2) + g + z:g").fit(X, y)
    b, p = model.coefficients_["estimate"].to_numpy(), model.predict_proba(X)[:, 1]
    slopes = {"x": b[1] / x, "z": b[2] + 2 * b[3] * z + b[5] * (g == "v")}
    effects = model.marginal_effects(X, by="g", sample_weight=weights)["estimate"]
    assert effects.index.names == ["term", "g"]
    for name, slope in slopes.items():
        for level in "uv":
            expected = np.average(p * (1 - p) * slope, weights=weights * (g == level))
            assert effects[name, level] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("model", [gf.GAMRegressor, gf.GPXRegressor])
def test_a_flexible_model_covers_the_true_slopes(model):
    X, y = smooth_table()
    effects = model().fit(X, y).marginal_effects(X)
    true = [2 * np.cos(2 * X["a"]).mean(), 1 + 0.5 * X["c"].mean(), 0.5 * X["b"].mean()]
    assert (abs(effects["estimate"] - true) < 3.5 * effects["std_error"]).all()
    assert effects["std_error"].max() < 0.2
    assert_allclose(effects["estimate"], true, atol=0.15)


@pytest.mark.parametrize("model", [gf.TreeRegressor, gf.KNNRegressor])
def test_steps_have_their_average_slope_and_a_warning(model):
    X = pd.DataFrame({"x": np.random.default_rng(0).uniform(0, 10, 500)})
    with pytest.warns(gf.GlassfitWarning, match="moves in steps along 'x'"):
        effect = model().fit(X, 2 * X["x"]).marginal_effects(X).loc["x"]
    assert effect["estimate"] == pytest.approx(2, rel=0.15)
    assert np.isnan(effect["p_value"])


def test_a_row_on_a_threshold_does_not_blow_up():
    X = pd.DataFrame({"age": np.arange(300) % 30})
    model = gf.LinearRegression(formula="I(age >= 15)").fit(
        X, 6 * (X["age"] >= 15) + np.sin(X.index)
    )
    with pytest.warns(gf.GlassfitWarning, match="moves in steps"):
        assert model.marginal_effects(X)["estimate"].item() == pytest.approx(6 / 30, rel=0.25)


def test_aliased_terms_give_no_number_or_a_warning():
    X, y = smooth_table()
    X = X.assign(twice=2 * X["a"], g=X["b"] > 0, h=(X["b"] > 0) & (X["c"] > 0))
    with pytest.warns(gf.GlassfitWarning):
        model = gf.LinearRegression(formula="a + twice + g * h").fit(X, y)
    with pytest.warns(gf.GlassfitWarning, match=r"'g\[True\]', 'h\[True\]' needs a term"):
        effects = model.marginal_effects(X)
    assert effects.loc["twice"].isna().all()
    assert effects.loc["a"].notna().all()


def test_a_model_of_complete_rows_averages_over_complete_rows():
    X, y = mixed_table()
    with warnings.catch_warnings(action="ignore"):
        model = gf.GLMRegressor(family="gamma", missing="drop").fit(X, y)
    with pytest.warns(gf.GlassfitWarning, match=f"leave out {len(X) - len(X.dropna())} rows"):
        effects = model.marginal_effects(X)
    pd.testing.assert_frame_equal(effects, model.marginal_effects(X.dropna()))


def test_there_are_no_p_values_after_selection():
    X, y = smooth_table()
    effects = gf.SubsetRegression().fit(X, y).marginal_effects(X)
    assert effects["p_value"].isna().all()
    assert effects["std_error"].notna().all()


def test_the_ends_of_the_range_do_not_widen_a_gams_error():
    X, y = smooth_table()
    X["b"] = (X["b"] > 0) + (X["b"] > 1).astype(int)  # half of the rows are at the lower end
    gam, line = (m().fit(X, y).marginal_effects(X) for m in (gf.GAMRegressor, gf.LinearRegression))
    assert gam["std_error"]["b"] < 1.5 * line["std_error"]["b"]


def test_the_effects_on_all_classes_add_up_to_zero():
    X, y = smooth_table()
    model = gf.NaiveBayesClassifier().fit(X, pd.qcut(y, 3, labels=["l", "m", "h"]).astype(str))
    effects = model.marginal_effects(X)["estimate"].unstack("class")
    assert_allclose(effects.sum(axis=1), 0, atol=1e-6)
    assert effects.loc["b", "h"] > 0 > effects.loc["b", "l"]
    with pytest.raises(gf.GlassfitError, match="by names 'd'"):
        model.marginal_effects(X, by="d")
    with pytest.raises(gf.GlassfitError, match="X is empty"):
        model.marginal_effects(X[:0])
