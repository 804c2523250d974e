"""GPX's view of the whole table, its calibration, and the pictures of its weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import glassfit as gf
from glassfit.core.summary import Grid
from glassfit.models.gp import gpx_summary
from tests.dense_gpx import DenseGPX
from tests.tables import mixed_table, rmse, smooth_table


def weights_table(model):
    grid = next(
        b for b in model.summary()._blocks if isinstance(b, Grid) and "importance" in b.header
    )
    return pd.DataFrame(grid.rows, columns=grid.header).set_index("column")


def test_it_finds_what_matters_and_what_each_weight_varies_with():
    X, y = smooth_table(300)
    X["idle"] = np.random.default_rng(9).normal(size=len(X))
    model = gf.GPXRegressor().fit(X, y)
    table, explanation = weights_table(model), model.explain(X, uncertainty=False)
    assert table.index[-1] == "idle"
    strays = explanation.contributions - explanation.contributions.median()
    assert_allclose(table["importance"], strays.abs().mean()[table.index])
    assert_allclose(table["average weight"], explanation.weights.mean()[table.index])
    assert_allclose(table["varies by"], explanation.weights.std(ddof=0)[table.index])
    assert table.loc["b", "95% from"] < 1 < table.loc["b", "to"]
    assert table["interacts with"].drop("c").to_dict() == {"a": "", "b": "c", "idle": ""}
    assert "A linear model does worse" in str(model.summary())


def test_the_average_weight_of_a_column_of_mostly_zeros_is_that_of_the_other_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"gain": rng.uniform(0, 9, 200) * (rng.random(200) < 0.3)})
    model = gf.GPXRegressor().fit(X, (X["gain"] - 2) ** 2 + rng.normal(0, 0.3, 200))
    expected = (X["gain"][X["gain"] > 0] - 4).mean()
    assert weights_table(model).loc["gain", "average weight"] == pytest.approx(expected, abs=0.2)


def test_the_interval_of_an_average_weight_allows_for_the_rows_moving_together():
    X, y = smooth_table(40)
    model = gf.GPXRegressor.from_paper(hyperparameters={"weight_noise_variance": 0}).fit(X, y)
    dense = DenseGPX(X.to_numpy(), X.to_numpy(), y.to_numpy(), model.hyperparameters_)
    average = np.tile(np.eye(3), 40) / 40
    table = weights_table(model).loc[list(X)]
    expected = 1.959963985 * np.sqrt(np.diag(average @ dense.covariance @ average.T))
    assert_allclose(table["to"] - table["average weight"], expected, rtol=1e-6)


@pytest.mark.parametrize("draw", ["normal", "uniform", "lognormal"])
def test_on_linear_data_it_matches_a_line_also_a_little_outside_and_says_so(draw):
    rng = np.random.default_rng(0)
    X = getattr(rng, draw)(size=(1400, 4))
    X[400:] = X.mean() + 1.2 * (X[400:] - X.mean())
    y = X @ [1, -2, 0.5, 0] + rng.normal(0, 0.5 * X.std(), len(X))
    model, line = (m().fit(X[:400], y[:400]) for m in (gf.GPXRegressor, gf.LinearRegression))
    assert rmse(y[400:], model.predict(X[400:])) < 1.03 * rmse(y[400:], line.predict(X[400:]))
    assert "A linear model does as well" in str(model.summary())


def test_intervals_follow_noise_that_grows_with_the_prediction():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 2, size=(4400, 1))
    y = 10 * x[:, 0] + np.exp(x[:, 0]) * rng.normal(size=len(x))
    interval = gf.GPXRegressor().fit(x[:400], y[:400]).predict_interval(x[400:])
    covered = (interval["lower"] < y[400:]) & (y[400:] < interval["upper"])
    assert_allclose(covered.groupby(x[400:, 0] > 1).mean(), 0.95, atol=0.03)


def test_pictures_of_weights():
    X, y = mixed_table()
    model = gf.GPXRegressor().fit(X, y)
    explanation = model.explain(X)
    points = explanation.plot_weights("size").axes[0].lines[1].get_xydata()
    expected = np.column_stack([X["size"], explanation.weights["size"]])
    assert_allclose(points[points[:, 0].argsort()], expected[expected[:, 0].argsort()])
    assert "2021-" in explanation.plot_weights("built")._repr_svg_()
    with pytest.raises(gf.GlassfitError, match="no weights for 'colour'"):
        explanation.plot_weights("colour")

    pixels = model.set_params(explained_columns=["size", "rooms"]).fit(X, y).explain(X)
    image = pixels.plot_image(3, shape=(1, 2)).axes[1].images[0].get_array()
    assert_allclose(image, pixels.weights.iloc[[3]])
    with pytest.raises(gf.GlassfitError, match="shape="):
        pixels.plot_image(3)


def test_a_line_that_is_clearly_better_is_not_said_to_do_as_well():
    own = np.random.default_rng(0).chisquare(1, 400)
    assert gpx_summary._verdict(0.7 * own, own) == "does better, and is simpler to explain"
    assert gpx_summary._verdict(0.99 * own, own).startswith("does as well")
    assert gpx_summary._verdict(1.3 * own, own) == "does worse"


def test_with_groups_the_line_is_also_tested_on_held_out_groups():
    rng, groups = np.random.default_rng(0), np.arange(18).repeat(5)
    X = pd.DataFrame(rng.normal(size=(18, 6))[groups] + rng.normal(0, 0.1, (90, 6)))
    y = 2 * X[0] + rng.normal(size=18)[groups] + rng.normal(0, 0.1, 90)
    model = gf.GPXRegressor(family="gaussian", cluster="group").fit(X.assign(group=groups), y)
    text = " ".join(str(model.summary()).split())
    line = float(text.split("RMSE on held-out groups is ")[1].split(",")[0])
    errors = y - cross_val_predict(LinearRegression(), X, y, groups=groups, cv=LeaveOneGroupOut())
    assert line == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.1)
