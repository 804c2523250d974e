from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import glassfit as gf
from glassfit.core.summary import Curve, Grid, Intervals, Picture
from glassfit.numerics import irls
from glassfit.tables import size_limits
from tests.tables import mixed_table, rmse

X, y = mixed_table(200)


@pytest.fixture(scope="module")
def model():
    return gf.GAMRegressor().fit(X, y)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def table_of(model):
    grid = next(b for b in model.summary()._blocks if isinstance(b, Grid) and b.title == "Curves")
    return pd.DataFrame(grid.rows, columns=grid.header).set_index("column")


@pytest.mark.parametrize("classes", [False, True])
def test_bands_cover_a_known_curve(classes, rng):
    covered, points = [], np.linspace(-1.9, 1.9, 20)
    for _ in range(20):
        rows = rng.uniform(-2, 2, (400, 2))
        truth = np.sin(2 * rows[:, 0]) + rows[:, 1] / 2
        if classes:
            model = gf.GAMClassifier(n_knots=12).fit(rows, rng.random(400) < special.expit(truth))
        else:
            model = gf.GAMRegressor().fit(rows, truth + rng.normal(0, 0.5, 400))
        band = model.curve("x0", points, level=0.9)
        expected = np.sin(2 * points) - np.sin(2 * model._reference()[0])
        covered.append((band["lower"] < expected) & (expected < band["upper"]))
    assert 0.84 < np.mean(covered) < 0.97


def test_mean_intervals_cover_the_truth(rng):
    covered = []
    for _ in range(20):
        x = rng.uniform(-2, 2, (150, 1))
        truth = np.sin(2 * x[:, 0])
        model = gf.GAMRegressor().fit(x, truth + rng.normal(0, 0.5, 150))
        band = model.predict_interval(x, 0.9, "mean")
        covered.append((band["lower"] < truth) & (truth < band["upper"]))
    assert 0.85 < np.mean(covered) < 0.97


def test_shapes_are_recovered_and_put_in_words(rng):
    rows = pd.DataFrame(rng.uniform(-2, 2, (600, 5)), columns=["line", "u", "wave", "exp", "none"])
    target = -3 * rows["line"] + rows["u"] ** 2 + np.sin(4 * rows["wave"]) + np.exp(rows["exp"])
    model = gf.GAMRegressor().fit(rows, target + rng.normal(0, 0.3, 600))
    table = table_of(model)
    assert table["shape"].to_dict() == {
        "line": "falls in a straight line",
        "u": "falls, then rises",
        "wave": "rises and falls several times",
        "exp": "rises along a curve",
        "none": "no clear effect",
    }
    assert table.index[0] == "line"
    assert table.loc["line", "effective df"] < 1.5
    assert table.loc["line", "importance"] == pytest.approx(3 * rows["line"].std(), rel=0.02)


def test_two_knots_give_least_squares():
    rows = X[["size", "rooms"]]
    lines, linear = gf.GAMRegressor(n_knots=2).fit(rows, y), gf.LinearRegression().fit(rows, y)
    ours, theirs = (each.predict_interval(rows, kind="mean") for each in (lines, linear))
    assert_allclose(ours, theirs, rtol=5e-3)


@pytest.mark.parametrize("effect", [np.log, np.array], ids=["log", "line"])
@pytest.mark.filterwarnings("ignore:One target")  # on a line, the far end of the tail is one
def test_a_heavy_tail(effect, rng):
    x = rng.lognormal(0, 2, 500)
    model = gf.GAMRegressor().fit(x[:, None], effect(x) + rng.normal(0, 0.3, 500))
    assert rmse(effect(x), model.predict(x[:, None])) < 0.13


@pytest.mark.parametrize("signs", [[1], [-1], [-1, 1]])
def test_a_column_over_ten_orders_of_magnitude(signs, rng, tmp_path):
    x, new = rng.choice(signs, (2, 500, 1)) * 10 ** rng.uniform(0, 10, (2, 500, 1))
    new = new.clip(x.min(), x.max())
    for effect in (lambda v: np.log10(abs(v[:, 0])), lambda v: v[:, 0] / 1e9):
        model = gf.GAMRegressor().fit(x, effect(x) + rng.normal(0, 0.1, 500))
        assert rmse(effect(new), model.predict(new)) < 0.06
    gf.save(model, tmp_path / "m")
    assert_allclose(gf.load(tmp_path / "m").predict(new), model.predict(new))
    assert model.plot("x0").axes[0].get_xscale() == ("log" if signs == [1] else "linear")


def test_clusters_too_tight_for_knots_warn(rng):
    within = rng.uniform(0, 1, 200)
    x = within + 1e8 * rng.integers(0, 2, 200)
    with pytest.warns(gf.GlassfitWarning, match="'x0' lie in tight clusters"):
        gf.GAMRegressor().fit(x[:, None], within + rng.normal(0, 0.1, 200))


def test_one_extreme_training_value_leaves_the_curve_alone(rng):
    x = rng.uniform(-2, 2, (200, 1))
    target = np.sin(2 * x[:, 0]) + rng.normal(0, 0.2, 200)
    with pytest.warns(gf.GlassfitWarning, match="One cell, 1000000000, is so far"):
        extreme = gf.GAMRegressor().fit(np.vstack([x, [[1e9]]]), np.r_[target, 3])
    assert_allclose(extreme.predict(x), gf.GAMRegressor().fit(x, target).predict(x), atol=0.02)
    assert abs(extreme.explain(x).reference["x0"]) < 0.5
    assert np.abs(extreme.predict([[10], [1e5], [1e9], [1e12]])).max() < 3.5


def test_beyond_the_range_the_curve_levels_off_and_the_band_widens(model):
    values = X["size"].max() + np.array([0, 5, 50, 1e4, 1e300])
    curve = model.curve("size", values)
    assert curve["effect"].is_monotonic_increasing
    assert curve["effect"].iloc[-1] < curve["effect"].iloc[0] + 0.25 * 0.9 * np.ptp(X["size"])
    truth = 0.8 * (values - X["size"].median())
    assert ((curve["lower"] < truth) & (truth < curve["upper"]))[1:-1].all()
    interval = model.predict_interval(X.iloc[[0] * 5].assign(size=values))
    for each in (curve, interval):
        widths = (each["upper"] - each["lower"]).to_numpy()
        assert np.isfinite(widths).all()
        assert (np.diff(widths) > 0).all()


def test_standard_errors_are_of_the_difference_from_any_reference(model):
    rows = X[:6].assign(size=[30, 40, 50, 60, 200, 300])
    there = model.explain(rows, reference=rows.iloc[4], covariance=True)
    back = model.explain(rows, reference=rows.iloc[1])
    assert_allclose(there.contributions_std.iloc[4], 0, atol=1e-9)
    assert_allclose(there.contributions_std.iloc[1], back.contributions_std.iloc[4])
    change = np.subtract(*model._state.layout.design(model._code(rows[:2]).values()))
    variance = change @ model._state.scores[0].covariance @ change
    near = model.explain(rows[:1], reference=rows.iloc[1], covariance=True)
    assert near.contributions_covariance.sum() == pytest.approx(variance)


@pytest.mark.parametrize("column", list(X))
def test_a_curve_is_the_columns_contribution(model, column):
    curve = model.curve(column)
    rows = X.iloc[[0] * len(curve)].assign(**{column: curve["value"].array})
    long = model.explain(rows).to_frame().query("column == @column")
    assert_allclose(long[["contribution", "lower", "upper"]], curve.iloc[:, 1:], atol=1e-6)
    assert_allclose(model.curve(column, curve["value"]).iloc[:, 1:], curve.iloc[:, 1:], atol=1e-6)
    assert curve["value"].isna().iloc[-1] == X[column].isna().any()


def test_a_curve_at_an_unseen_level_warns_and_is_vague(model):
    with pytest.warns(gf.GlassfitWarning, match="'pink'"):
        curve = model.curve("colour", ["pink", "blue"])
    pink, blue = curve["upper"] - curve["lower"]
    assert pink > 5 * blue


def test_duplicate_rows_do_not_roughen_the_curves(model):
    order = np.r_[np.arange(len(X)), np.arange(80).repeat(3)]
    copied = gf.GAMRegressor().fit(X.iloc[order], y.iloc[order])
    assert_allclose(copied.predict_interval(X), model.predict_interval(X))
    assert "240 rows" in " ".join(str(copied.summary()).split())


def test_pictures(model, rng):
    pictures = {b.name: type(b) for b in model.summary()._blocks if isinstance(b, Picture)}
    assert pictures == dict.fromkeys(X, Curve) | {"colour": Intervals, "garden": Intervals}
    rows = rng.normal(size=(100, 20))
    wide = gf.GAMRegressor().fit(rows, rows[:, 17] + rng.normal(size=100))
    drawn = [b.name for b in wide.summary()._blocks if isinstance(b, Picture)]
    assert (len(drawn), drawn[0]) == (12, "x17")
    hidden = table_of(wide).index[-1]
    assert wide.plot(hidden).axes[0].get_xlabel() == hidden
    with pytest.raises(ValueError, match="Did you mean 'size'"):
        model.plot("sise")


def test_many_classes_are_calibrated(rng):
    rows = rng.uniform(-2, 2, (3000, 2))
    truth = special.softmax(np.c_[2 * np.sin(2 * rows[:, 0]), rows[:, 1] ** 2 - 1, rows[:, 1]], 1)
    classes = (rng.random((3000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    model = gf.GAMClassifier(n_knots=10).fit(rows, classes)
    probabilities = model.predict_proba(rows).ravel()
    assert np.abs(probabilities - truth.ravel()).mean() < 0.035
    bins = pd.Series(probabilities - truth.ravel()).groupby((5 * probabilities).astype(int))
    assert bins.mean().abs().max() < 0.03
    assert model.curve("x1", [2], target_class=1)["lower"].item() > 0
    with pytest.raises(ValueError, match="target_class"):
        model.curve("x1")


def test_separation_is_named_and_finite():
    with pytest.warns(gf.GlassfitWarning, match="separated perfectly from others by 'size'"):
        model = gf.GAMClassifier().fit(X, X["size"] > 50)
    assert (model.predict(X) == (X["size"] > 50)).mean() > 0.97
    assert np.abs(model.explain(X).output).max() < 100
    assert_allclose(model.curve("size", target_class=False)["upper"], -model.curve("size")["lower"])
    with pytest.warns(gf.GlassfitWarning, match=r"colour\[blue\]"):
        gf.GAMClassifier().fit(X, (X["colour"] == "blue") | (X.index % 3 == 0))


def test_more_columns_than_rows_still_covers(rng):
    rows = rng.normal(size=(540, 60))
    target = rows[:, :10].sum(axis=1) + rng.normal(size=540)
    with pytest.warns(gf.GlassfitWarning, match="60 columns and only 40 rows"):
        interval = gf.GAMRegressor().fit(rows[:40], target[:40]).predict_interval(rows[40:])
    assert ((interval["lower"] < target[40:]) & (target[40:] < interval["upper"])).mean() > 0.88


def test_an_exact_fit_is_a_line_and_warns():
    with pytest.warns(gf.GlassfitWarning, match="almost exact"):
        model = gf.GAMRegressor().fit(X, 2 * X["size"])
    assert_allclose(model.predict(X), 2 * X["size"], rtol=1e-6)


@pytest.mark.parametrize(
    ("kind", "target"), [(gf.GAMRegressor, y), (gf.GAMClassifier, y.index % 2)]
)
def test_an_unfinished_search_warns(kind, target, monkeypatch):
    monkeypatch.setattr(irls, "MAX_STEPS", 1)
    with pytest.warns(gf.GlassfitWarning, match="did not converge"):
        kind().fit(X, target)


def test_limits_and_options(monkeypatch):
    with pytest.raises(ValueError, match="limit is 2,000"):
        gf.GAMRegressor().fit(np.eye(3, 2001), [1, 2, 3])
    with pytest.raises(ValueError, match="n_knots must be a whole number of at least 2"):
        gf.GAMRegressor(n_knots=1).fit(X, y)
    monkeypatch.setattr(size_limits, "MAX_CELLS", 5_000)
    with pytest.raises(ValueError, match="rows × terms"):
        gf.GAMClassifier().fit(X, y > 155)


def test_a_damaged_state_is_refused(model):
    score = model._state.scores[0]
    for damage in (score.coefficients[:-1], score.coefficients * np.nan):
        with pytest.raises(ValueError, match="coefficients"):
            replace(model._state, scores=(replace(score, coefficients=damage),))
