"""Families, exposure, random intercepts and weights, against statsmodels and known truths."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import glassfit as gf
from glassfit.core.fitted_model import FittedModel
from tests.tables import rmse


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table(rng, rows):
    return pd.DataFrame(rng.uniform(-2, 2, (rows, 2)), columns=["a", "b"])


def wave(X):
    return (np.sin(2 * X["a"]) + X["b"] / 2).to_numpy()


def joined(rng, groups):
    """Each group's row four times, beside a column of fresh noise."""
    X = pd.DataFrame(rng.normal(size=(groups, 5)).repeat(4, axis=0), columns=list("abcde"))
    return X.assign(noise=rng.normal(size=len(X)), shop=np.arange(groups).repeat(4))


def coverage(model, X, y, level=0.95):
    interval = model.predict_interval(X, level)
    return ((interval["lower"] <= y) & (y <= interval["upper"])).mean()


def words(model):
    return " ".join(str(model.summary()).split())


def claims(rng, rows=400):
    X = table(rng, rows).assign(years=rng.uniform(0.2, 3, rows))
    return X, pd.Series(rng.poisson(X["years"] * np.exp(wave(X))), name="claims")


@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("gamma", 2), ("tweedie", 1.5)])
def test_straight_lines_are_the_glm(family, power, rng):
    X = table(rng, 400).assign(years=rng.uniform(0.2, 3, 400))
    y = 100 * rng.gamma(8, X["years"] * np.exp(X["a"] - X["b"] / 2))
    weights = rng.uniform(1, 9, 400)
    model = gf.GAMRegressor(n_knots=2, family=family, exposure="years").fit(X, y, weights)
    design = sm.add_constant(X[["a", "b"]])
    oracle = sm.GLM(
        y,
        design,
        sm.families.Tweedie(var_power=power),
        exposure=X["years"],
        var_weights=weights / weights.mean(),
    ).fit(scale="X2")
    expected = oracle.get_prediction(design, exposure=X["years"]).summary_frame()
    ours = model.predict_interval(X, kind="mean")
    assert_allclose(ours, expected[["mean", "mean_ci_lower", "mean_ci_upper"]], rtol=5e-3)
    assert model._state.noise**2 == pytest.approx(oracle.scale, rel=5e-3)
    assert model.family_ == family


def test_straight_lines_with_a_cluster_are_the_mixed_model(rng):
    shop = rng.integers(0, 60, 300)
    X = table(rng, 300).assign(b=rng.normal(size=60)[shop])
    y = 5 * X["a"] - 8 * X["b"] + 1.5 * rng.normal(size=60)[shop] + rng.normal(size=300)
    model = gf.GAMRegressor(n_knots=2, cluster="shop").fit(X.assign(shop=shop), y)
    oracle = sm.MixedLM(y, sm.add_constant(X), shop).fit(reml=True)
    assert_allclose(model.predict(X), oracle.predict(sm.add_constant(X)), atol=0.03)
    variances = np.square([model._state.noise, model._state.cluster_std])
    assert_allclose(variances, [oracle.scale, oracle.cov_re.iloc[0, 0]], rtol=3e-3)
    step = model.explain(X[:1] + 1, reference=X.iloc[0])
    assert_allclose(step.contributions_std.iloc[0], oracle.bse_fe[1:], rtol=0.01)
    assert "Standard deviation between groups" in words(model)


@pytest.mark.parametrize("family", ["gaussian", "student_t", "gamma"])
def test_intervals_cover_new_groups(family, rng):
    def draw(groups):
        X = joined(rng, groups)
        y = X["a"] / 2 + rng.normal(0, 0.5, groups)[X["shop"]]
        return X, np.exp(y) if family == "gamma" else y

    model = gf.GAMRegressor(n_knots=6, family=family, cluster="shop").fit(*draw(150))
    X, y = draw(1500)
    assert coverage(model, X.drop(columns="shop"), y) > 0.9
    assert 0.7 < coverage(model, X, y, 0.8) < 0.9
    assert rmse(y, model.predict(X)) < (0.85 if family == "gamma" else 0.54)


def test_coin_flips_for_groups_give_no_confidence(rng):
    X, new = joined(rng, 150), joined(rng, 200)
    flips, columns = rng.integers(0, 2, 150), list("abcde")
    model = gf.GAMClassifier(n_knots=8, cluster="shop").fit(X, flips[X["shop"]])
    one_row_each = gf.GAMClassifier(n_knots=8).fit(X[columns][::4], flips)
    found, expected = model.predict_proba(new), one_row_each.predict_proba(new)
    assert np.log(expected / found).mean() < 0.03  # the difference in log loss on new flips
    stds = (each.explain(new).contributions_std[columns].mean() for each in (model, one_row_each))
    assert np.median(np.divide(*stds)) == pytest.approx(1, abs=0.15)
    groups = FittedModel(model).row_groups(FittedModel(model).code(new[::-1]))
    assert (groups == new["shop"][::-1]).all()


@pytest.mark.parametrize("classes", [False, True])
def test_predictions_are_means_over_thousands_of_new_groups(classes, rng):
    X = table(rng, 9000).assign(shop=[f"s{i // 3}" for i in range(9000)])
    own, nodes = rng.normal(size=3000).repeat(3), special.ndtri((np.arange(200) + 0.5) / 200)
    if classes:
        y = rng.random(9000) < special.expit(2 * wave(X) + 2 * own)
        found = gf.GAMClassifier(n_knots=8, cluster="shop").fit(X, y).predict_proba(X)[:, 1]
        assert rmse(special.expit(2 * wave(X)[:, None] + 2 * nodes).mean(axis=1), found) < 0.02
    else:
        y = rng.poisson(np.exp(wave(X) + 0.8 * own))
        found = gf.GAMRegressor(n_knots=8, family="poisson", cluster="shop").fit(X, y).predict(X)
        assert rmse(np.zeros(9000), np.log(found) - wave(X) - 0.8**2 / 2) < 0.06


@pytest.mark.parametrize("size", [30, 1e9])
def test_students_t_resists_extreme_targets(size, rng):
    X = table(rng, 500)
    y = wave(X) + rng.normal(0, 0.5, 500)
    clean = gf.GAMRegressor().fit(X, y)
    robust = gf.GAMRegressor(family="student_t").fit(X, y + size * (np.arange(500) < 5))
    assert rmse(wave(X), robust.predict(X)) < 1.5 * rmse(wave(X), clean.predict(X))
    assert "below the actual values" in words(robust)


def test_students_t_keeps_a_rare_level_with_a_large_effect(rng):
    X = table(rng, 300).assign(kind=np.where(np.arange(300) < 4, "rare", "usual"))
    truth = wave(X) + 50 * (X["kind"] == "rare")
    model = gf.GAMRegressor(family="student_t").fit(X, truth + rng.normal(0, 0.5, 300))
    assert np.abs(model.predict(X) - truth).max() < 1


@pytest.mark.parametrize(
    ("family", "draw"),
    [
        ("gaussian", lambda rng, eta: 10 + eta + rng.normal(0, 0.5, len(eta))),
        ("student_t", lambda rng, eta: eta + rng.standard_t(2.5, len(eta))),
        ("poisson", lambda rng, eta: rng.poisson(np.exp(eta))),
        ("gamma", lambda rng, eta: (1000 * rng.gamma(2, np.exp(eta))).round()),
        ("tweedie", lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta / 2)), np.exp(eta / 2))),
    ],
)
def test_auto_finds_the_family(family, draw, rng):
    X = table(rng, 500)
    model = gf.GAMRegressor(n_knots=8, family="auto").fit(X, draw(rng, wave(X)))
    assert model.family_ == family
    assert f"chosen automatically: {family[:7]}" in words(model).lower()


def test_the_exposure_scales_the_prediction_and_is_explained(rng, tmp_path):
    X, y = claims(rng)
    model = gf.GAMRegressor(family="auto", exposure="years").fit(X, y)
    assert_allclose(model.predict(X.assign(years=2 * X["years"])), 2 * model.predict(X))
    assert model.predict(X).sum() == pytest.approx(y.sum())
    assert model.predict_interval(X)["lower"].min() == 0

    explanation, logs = model.explain(X), model.explain(X, scale="link")
    assert (explanation.scale, logs.scale) == ("target", "log")
    assert_allclose(explanation.base + explanation.contributions.sum(axis=1), model.predict(X))
    assert_allclose(np.exp(logs.contributions["years"]), X["years"] / logs.reference["years"])
    for name in X:
        curve = model.curve(name, X[name])
        assert_allclose(curve["effect"], logs.contributions[name], atol=1e-12)
    assert curve.attrs["scale"] == "log"
    assert "log scale" in str(curve)
    assert "effect on log(claims)" in words(model)
    assert "proportional to it" in words(model)
    assert model.plot("years").axes[0].get_xlabel() == "years"

    gf.save(model, tmp_path / "m")
    assert_allclose(gf.load(tmp_path / "m").predict_interval(X), model.predict_interval(X))
    for call in (model.predict, model.explain, lambda rows: model.curve("years", rows["years"])):
        with pytest.raises(gf.GlassfitError, match=r"'years' must be above zero, but row 3 has"):
            call(X.assign(years=X["years"].mask(X.index > 2)))
    for damage in ({"exposure": 3}, {"family": "gaussian"}, {"cluster_std": np.nan}):
        with pytest.raises(ValueError, match="not valid"):
            replace(model._state, **damage)


def test_a_constant_exposure_or_rate(rng):
    X, y = claims(rng, 100)
    model = gf.GAMRegressor(family="poisson", exposure="years").fit(X.assign(years=2), y)
    plain = gf.GAMRegressor(family="poisson").fit(X[["a", "b"]], y)
    assert_allclose(model.predict(X), plain.predict(X) * X["years"] / 2, rtol=1e-5)
    with pytest.warns(gf.GlassfitWarning, match="constant"):
        model.fit(X, 3 * X["years"])
    assert_allclose(model.predict_interval(X), np.outer(X["years"], [3, 3, 3]))


def test_a_level_without_events_stays_finite(rng):
    X, y = claims(rng)
    X["kind"] = np.where(X.index < 40, "none", "some")
    model = gf.GAMRegressor(family="poisson", exposure="years").fit(X, y * (X.index >= 40))
    assert -12 < model.curve("kind", ["none"])["effect"].item() < -3


@pytest.mark.parametrize("family", ["gaussian", "student_t", "tweedie"])
def test_order_units_and_rows_of_no_weight_change_nothing(family, rng):
    X = table(rng, 160).assign(shop=rng.integers(0, 40, 160))
    y = rng.gamma(4, np.exp(wave(X) + rng.normal(0, 0.4, 40)[X["shop"]]))
    weights, order = rng.uniform(0.5, 2, 160), rng.permutation(165)
    model = gf.GAMRegressor(n_knots=6, family=family, cluster="shop")
    expected = model.fit(X, y, weights).predict_interval(X)
    more = pd.concat([X, X[:5] + 100], ignore_index=True).iloc[order]
    model.fit(more, 1e9 * np.r_[y, [-5] * 5][order], 1e-9 * np.r_[weights, [0] * 5][order])
    assert_allclose(model.predict_interval(X) / 1e9, expected, rtol=1e-5, atol=1e-6)
    assert "left out 5 rows of weight zero" in words(model)


@pytest.mark.parametrize("classes", [2, 3])
def test_weights_shift_the_classes_shares(classes, rng):
    X = table(rng, 900)
    y = (special.expit(X["a"] + rng.logistic(size=900)) * classes).astype(int)
    weights = np.where(y == 0, 3.0, 1.0)
    found = gf.GAMClassifier(n_knots=4).fit(X, y, weights).predict_proba(X)
    shares = np.bincount(y, weights) / weights.sum()
    assert_allclose(np.average(found, 0, weights), shares, atol=0.01)


def test_weights_that_are_not_precisions_warn_of_narrow_bands(rng):
    X, weights, noise = table(rng, 300), rng.lognormal(0, 1, 300), rng.normal(0, 0.5, 300)
    gf.GAMRegressor().fit(X, wave(X) + noise / np.sqrt(weights), weights)
    with pytest.warns(gf.GlassfitWarning, match=r"about 1\.\d times as wide"):
        gf.GAMRegressor().fit(X, wave(X) + noise, weights)


def test_a_few_events_are_neither_outliers_nor_negative(rng):
    X, y = table(rng, 16), np.arange(16) == 3
    model = gf.GAMRegressor(n_knots=2, family="auto").fit(X, y)
    assert model.predict(X).sum() == pytest.approx(1)
    assert model.set_params(family="poisson").fit(X, y).predict_interval(X)["lower"].min() == 0
