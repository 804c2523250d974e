"""A GAM's bands cover a known truth, and its summary seldom gives a shape to noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.models.gam import gam_fit

GRID = np.linspace(-0.95, 0.95, 40)


@pytest.fixture(autouse=True)
def no_prediction_intervals(monkeypatch):
    """They take most of a small fit's time, and these tests do not use them."""
    monkeypatch.setattr(gam_fit, "fit_intervals", lambda *arguments: None)


def fit(truth, seed, rows=300):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(-1, 1, rows)})
    return gf.GAMRegressor().fit(X, truth(X["x"]) + rng.normal(0, 0.5, rows)), X


def step(x):
    return 2.0 * (x > 0)


@pytest.mark.parametrize(
    ("truth", "widest"), [(step, 2.5), (lambda x: np.sin(3 * x), 0.5)], ids=["step", "smooth"]
)
def test_bands_cover_and_widen_only_where_they_must(truth, widest):
    covered, widths = [], []
    for seed in range(10):
        model, X = fit(truth, seed)
        curve = model.curve("x", GRID)
        true = truth(GRID) - truth(model.explain(X[:1]).reference["x"])
        covered.append((curve["lower"] <= true) & (true <= curve["upper"]))
        widths.append(curve["upper"] - curve["lower"])
    assert np.mean(covered) > 0.93
    assert np.mean(widths) < widest


def test_a_step_is_noted_and_explanations_have_the_same_band(tmp_path):
    model, X = fit(step, 0, 1_000)
    gf.save(model, tmp_path / "m")
    model = gf.load(tmp_path / "m")
    assert "bands are widened: 'x' near" in " ".join(str(model.summary()).split())
    assert "no clear effect" not in str(model.summary())
    curve, explanation = model.curve("x", X["x"]), model.explain(X, covariance=True)
    assert_allclose(explanation.to_frame()["upper"], curve["upper"], atol=1e-12)
    mean = model.predict_interval(X, kind="mean")
    assert ((mean["lower"] <= step(X["x"])) & (step(X["x"]) <= mean["upper"])).mean() > 0.93


@pytest.mark.parametrize(("truth", "noted"), [(lambda x: 3 * x.abs(), True), (np.exp, False)])
def test_a_turn_at_the_reference_value_is_noted(truth, noted):
    words = " ".join(str(fit(truth, 0)[0].summary()).split())
    assert ("turn near their reference value: 'x'" in words) == noted


def test_intervals_of_the_mean_cover_with_many_columns():
    covered = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(600, 100))
        truth = X[:, :5].sum(axis=1)
        model = gf.GAMRegressor().fit(X[:300], truth[:300] + rng.normal(size=300))
        mean = model.predict_interval(X[300:], kind="mean")
        covered.append((mean["lower"] <= truth[300:]) & (truth[300:] <= mean["upper"]))
    assert np.mean(covered) > 0.92  # one fit's coverage has a standard deviation of 0.03


def test_noise_seldom_gets_a_shape():
    without = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.uniform(0, 6, (300, 11))
        model = gf.GAMRegressor().fit(X, np.sin(X[:, 0]) + rng.normal(0, 0.5, 300))
        lines = [line for line in str(model.summary()).splitlines() if "no clear effect" in line]
        assert not any(line.split()[0] == "x0" for line in lines)
        without += len(lines)
    assert without >= 91
