"""Categories with many levels, against a mixed model and simulations whose truth is known."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.core.fit_input import read_training
from glassfit.core.response import Response
from glassfit.models.gp.features import fit_features
from glassfit.models.gp.level_effects import FOLDS, Grouping, fit_level_effects
from glassfit.models.gp.target_features import feature_width, with_target_features
from tests.tables import rmse

NOISE = 0.5


def postcodes(rows, levels, sd=1.0, seed=0):
    """Return X and y. `x` is correlated with the levels' effects, and `p0` is a common level."""
    effects, rng = np.random.default_rng(9).normal(0, sd, levels), np.random.default_rng(seed)
    codes = rng.integers(0, levels, rows) * (rng.random(rows) > 0.05)
    x = rng.normal(size=rows) + effects[codes] / 2
    X = pd.DataFrame({"postcode": [f"p{code}" for code in codes], "x": x})
    return X, pd.Series(effects[codes] + x + rng.normal(0, NOISE, rows))


X, y = postcodes(400, 130)
NEW, NEW_Y = postcodes(1500, 130, seed=1)
SEEN = NEW["postcode"].isin(X["postcode"])

quiet = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")


@cache
def fitted():
    return gf.GPXRegressor().fit(X, y)


def with_effects(rows, target):
    """Return the features that a fit would use, without fitting."""
    training = read_training(gf.GPXRegressor(), rows, target, None)
    assert feature_width(training, shrinks_levels=True) == 2
    values, everything = training.table.values(), np.ones(2, dtype=bool)
    features = fit_features(training.table.schema.columns, values, everything, everything)
    return with_target_features(features, training, values, training.y)[0]


def effects_of(codes, target):
    grouping, folds = (
        Grouping(codes, codes.max() + 1, np.ones(len(codes))),
        np.arange(len(codes)) % FOLDS,
    )
    return fit_level_effects({0: grouping}, target[:, None], folds)[0]


def test_the_effects_are_those_of_a_mixed_model():
    codes = pd.factorize(X["postcode"])[0]
    target = (y - X["x"]).to_numpy()
    mixed = sm.MixedLM(target, np.ones(len(y)), codes).fit()
    expected = np.ravel([mixed.random_effects[code] for code in range(codes.max() + 1)])
    variances = np.ravel([mixed.random_effects_cov[code] for code in range(codes.max() + 1)])
    found = effects_of(codes, target)
    scale = expected.std() / found.effects[0, :-1, 0].std()
    assert found.ratio[0] == pytest.approx(mixed.cov_re[0, 0] / mixed.scale, rel=0.03)
    assert_allclose(scale * found.effects[0, :-1, 0], expected, atol=0.01)
    assert_allclose(scale**2 * found.variances[0, :-1, 0], variances, rtol=0.03)


def test_a_training_row_does_not_see_its_own_target():
    state, alone = fitted()._state, X["postcode"].value_counts().eq(1).sum()
    features = state.features.levels[0](state.values[:, 0])
    sizes = np.bincount(state.values[:, 0].astype(int))[state.values[:, 0].astype(int)]
    assert np.count_nonzero(sizes == 1) == alone > 10
    assert not features[sizes == 1].any()


@quiet
def test_it_predicts_well_and_its_errors_are_not_optimistic():
    interval = fitted().predict_interval(NEW, 0.9)
    error = rmse(NEW_Y, interval["prediction"])
    assert error < 1.45 * NOISE
    assert np.sqrt(np.nanmean(fitted()._state.held_out()[1])) > 0.95 * error
    covered = NEW_Y.between(interval["lower"], interval["upper"])
    assert 0.86 < covered.mean() < 0.96
    assert covered[~SEEN].mean() > 0.75


@quiet
def test_a_category_of_noise_contributes_almost_nothing():
    model = gf.GPXRegressor().fit(*postcodes(400, 130, sd=0))
    sizes = model.explain(NEW, uncertainty=False).contributions.abs().mean()
    assert sizes["postcode"] < 0.05 * sizes["x"]


def test_error_bars_follow_the_rows_of_a_level_and_an_unseen_level_is_average():
    counts = X["postcode"].value_counts()
    rows = pd.DataFrame({"postcode": [*counts.index, "p7x"], "x": 0.0})
    with pytest.warns(gf.GlassfitWarning, match="'p7x'"):
        why = fitted().explain(rows, covariance=True)
    assert "treated as average (nearest known level: 'p7')" in why.notes.iloc[-1]
    # The effects have a standard deviation of 1, and their mean a standard error of 0.1.
    assert why.output[-1] == pytest.approx(why.output[:-1].mean(), abs=0.2)
    assert why.reference["postcode"] == "p0"
    assert why.contributions["postcode"][0] == why.contributions_std["postcode"][0] == 0
    by_rows = why.contributions_std["postcode"].groupby(np.append(counts, 0)).mean()
    assert by_rows[0] > 1.5 * by_rows[1] > 1.8 * by_rows[5]
    effects = np.random.default_rng(9).normal(0, 1, 130)[counts.index.str[1:].astype(int)]
    misses = (why.contributions["postcode"][:-1] - (effects - effects[0])).abs()
    assert np.mean(misses <= 2 * why.contributions_std["postcode"][:-1]) > 0.9


@quiet
def test_row_order_units_and_saving_change_nothing(tmp_path):
    gf.save(gf.GPXRegressor().fit(X[::-1], 1e6 * y[::-1] + 1e6), tmp_path / "m")
    model = gf.load(tmp_path / "m")
    expected = fitted().predict_interval(NEW[:50])
    assert_allclose(model.predict_interval(NEW[:50]) / 1e6 - 1, expected, atol=1e-6)
    assert "is shrunk toward the average" in " ".join(str(model.summary()).split())


@quiet
def test_the_local_solver(small_experts):
    model = gf.GPXRegressor().fit(X, y)
    assert model.solver_ == "local"
    why = model.explain(NEW[:400])
    assert rmse(NEW_Y[:400], why.output) < 1.5 * NOISE
    assert_allclose(why.output, model.predict(NEW[:400]), atol=1e-10)
    std = why.contributions_std["postcode"]
    assert std[~SEEN[:400]].mean() > 1.5 * std[SEEN[:400]].mean()


@quiet
@pytest.mark.parametrize("cuts", [[0], [-0.8, 0.8]])
def test_classes(cuts):
    model = gf.GPXClassifier().fit(X[["postcode"]], np.digitize(y - X["x"], cuts))
    assert model._state.processes[0].features.levels[0].ratio.shape == (2 * len(cuts) - 1,)
    accuracy = np.mean(model.predict(NEW) == np.digitize(NEW_Y - NEW["x"], cuts))
    assert accuracy > (0.72 if len(cuts) == 1 else 0.56)


def test_5000_levels_take_little_memory_and_are_estimated_well():
    rows, target = postcodes(20_000, 5_000)
    tracemalloc.start()
    features = with_effects(rows, target)
    inputs = features.inputs(np.zeros((20_000, 2)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # the indicators would take 800 MB
    assert inputs.local.shape == (20_000, 2)
    codes = [int(level[1:]) for level in features.columns[0].levels]
    truth = np.random.default_rng(9).normal(0, 1, 5_000)[codes]
    assert np.corrcoef(features.levels[0].effects[0, :-1, 0], truth)[0, 1] > 0.94


@pytest.mark.parametrize(
    "model", [gf.LinearRegression(), gf.GPRegressor(), gf.GPXRegressor.from_paper()]
)
def test_other_models_leave_it_out_and_name_gpx(model):
    with pytest.warns(gf.GlassfitWarning, match="at most 1,000 .* default GPX model can use it"):
        assert read_training(model, *postcodes(4_000, 1_500), None).table.schema.used == ["x"]


@pytest.mark.parametrize("dtype", [str, "category"])
def test_an_identifier_is_still_left_out(dtype):
    rows, target = postcodes(4_000, 1_500)
    rows["id"] = pd.Series([f"A{i}" for i in rows.index], dtype=dtype)
    with pytest.warns(gf.GlassfitWarning, match="'id' was left out.* an identifier"):
        used = read_training(gf.GPXRegressor(), rows, target, None).table.schema.used
    assert used == ["postcode", "x"]


def test_a_column_that_differs_between_levels_does_not_take_their_effects():
    rows, target = postcodes(600, 130, sd=4)
    features = with_effects(rows, target)
    truth = np.random.default_rng(9).normal(0, 4, 130)[
        [int(c[1:]) for c in features.columns[0].levels]
    ]
    found = features.levels[0].effects[0, :-1, 0]
    assert np.std(truth - np.polyval(np.polyfit(found, truth, 1), found)) < 0.65 * NOISE


def test_effects_that_multiply_are_estimated_on_the_log_scale():
    rows, target = postcodes(600, 130)
    plain, logged = (with_effects(rows, each).levels[0] for each in (np.exp(target / 2), target))
    assert np.corrcoef(plain.effects[0, :, 0], logged.effects[0, :, 0])[0, 1] > 0.97


def test_exposure_is_divided_out_and_a_group_stays_in_one_fold():
    training = read_training(gf.GPXRegressor(), X, y, None)
    values, everything = training.table.values(), np.ones(2, dtype=bool)
    features = fit_features(training.table.schema.columns, values, everything, everything)
    exposure, groups = 1 + values[:, 0] % 3, np.arange(len(y)) // 4
    response = Response((), None, np.log(exposure), groups, 1 / exposure)
    plain = with_target_features(features, training, values, training.y)[0]
    rates, marked = with_target_features(
        features, training, values, training.y * exposure, response
    )
    assert_allclose(rates.levels[0].effects[0], plain.levels[0].effects[0], atol=1e-8)
    assert pd.Series(marked[:, 0] % 1).groupby(groups).nunique().eq(1).all()


def test_hyperparameters_without_relevances_keep_an_indicator_for_each_level():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"code": [f"c{k}" for k in np.arange(330) % 110]})
    fixed = {"lengthscales": [2.0], "global_variance": [1.0, 0.1]}
    model = gf.GPXRegressor(hyperparameters=fixed).fit(rows, rng.normal(size=330))
    assert model._state.features.inputs(np.zeros((1, 1))).local.shape == (1, 110)
