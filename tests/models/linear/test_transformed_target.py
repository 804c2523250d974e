"""A function of the target on a formula's left side: every result is on the scale that it says."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.cli.main import main

RNG = np.random.default_rng(4)
X = pd.DataFrame({"x": RNG.uniform(0, 3, 120), "g": RNG.choice(["a", "b"], 120)})
y = np.exp(2 + 0.5 * X["x"] + 0.3 * (X["g"] == "b") + RNG.normal(0, 0.3, 120)).rename("price")
BY_HAND = gf.LinearRegression().fit(X, np.log(y))


def fitted(left, rows=X, target=y):
    return gf.LinearRegression(formula=f"{left} ~ x + g").fit(rows, target)


@pytest.mark.parametrize(
    "left", ["log(price)", "np.log(price)", "log2(price / 100)", "-log(price)"]
)
def test_any_logarithm_gives_the_same_predictions_in_the_units_of_the_target(left):
    model, natural = fitted(left), fitted("log(price)")
    assert_allclose(model.predict_interval(X), np.exp(BY_HAND.predict_interval(X)))
    log, std = BY_HAND.predict(X, return_std=True)
    lognormal = np.exp(log + std**2 / 2) * np.sqrt(np.expm1(std**2))
    assert_allclose(model.predict(X, return_std=True)[1], lognormal)
    found, expected = model.explain(X), natural.explain(X)
    assert found.scale == "target"
    assert_allclose(found.contributions, expected.contributions)
    assert_allclose(found.contributions_std, expected.contributions_std)


def test_the_logarithm_is_explained_and_diagnosed_on_its_own_scale():
    model = fitted("log(price)")
    explanation = model.explain(X, scale="link")
    assert explanation.scale == "log"
    assert_allclose(explanation.contributions, BY_HAND.explain(X).contributions)
    assert_allclose(model.diagnose(X, y).influence, BY_HAND.diagnose(X, np.log(y)).influence)
    assert model.statistics_ == pytest.approx(BY_HAND.statistics_)
    summary = " ".join(str(model.summary()).split())
    assert f"price is multiplied by {np.exp(model.coef_[0]):.3g}" in summary
    assert "median of price" in summary


def test_the_reference_row_has_the_slope_of_the_prediction():
    model = fitted("sqrt(price)")
    row = model.explain(X).reference.to_frame().T
    slope = 2 * np.sqrt(model.predict(row)) * model.coef_[0]
    assert_allclose(model.explain(row).weights["x"], slope, rtol=1e-6)


def test_an_interval_for_the_mean_warns_that_it_is_for_the_median():
    with pytest.warns(gf.GlassfitWarning, match="median of price"):
        interval = fitted("log(price)").predict_interval(X, kind="mean")
    assert_allclose(interval, np.exp(BY_HAND.predict_interval(X, kind="mean")))


def test_a_fitted_value_outside_the_range_is_not_folded_back():
    model, far = fitted("sqrt(price)"), X[:1].assign(x=-50.0)
    assert model.predict(far) == [0]
    assert "outside its possible range" in model.notes(far)[0]


def test_scores_are_in_the_units_of_the_target():
    model = fitted("log(price)", X[:80], y[:80])
    errors = np.exp(gf.LinearRegression().fit(X[:80], np.log(y[:80])).predict(X[80:])) - y[80:]
    assert gf.evaluate(model, X[80:], y[80:]).scores["rmse"] == pytest.approx(
        np.sqrt(np.mean(errors**2))
    )
    predictions = gf.compare({"log": model, "plain": gf.LinearRegression()}, X, y).predictions
    assert predictions["log"].mean() == pytest.approx(y.mean(), rel=0.1)


def test_the_command_line_and_the_report_name_the_scale(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(price=y).to_csv("d.csv", index=False)
    gf.save(fitted("log(price)", X[:80], y[:80]), "m")
    result = CliRunner().invoke(main, ["predict", "m", "d.csv"])
    assert "transformed back to the units of price" in " ".join(result.stderr.split())
    gf.report(gf.load("m"), X[80:], y[80:], "r.html")
    assert "median of price" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("left", "said"),
    [
        ("log(price - 20)", r"undefined where price = [\d.]+, in row \d+ \(\d+ rows in all"),
        ("I((price - 20)^2)", "cannot be undone"),
        ("I(price > 20)", "cannot be transformed back"),
        ("I(price + log(price))", "cannot be transformed back"),
        ("log(cost)", "target is 'price'"),
    ],
)
def test_a_left_side_that_cannot_be_fitted_or_undone_is_refused(left, said):
    with pytest.raises(gf.GlassfitError, match=said):
        fitted(left)
