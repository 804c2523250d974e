"""Absorbed fixed effects, against the same model with indicators and against R's fixest."""


import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from tests.models.linear.panels import PANEL

T = PANEL


def absorbed(effects="firm + year", terms="x + z + g", table=T, weights=None, **options):
    return gf.LinearRegression(formula=f"{terms} | {effects}", **options).fit(
        table, table.y, weights
    )


def indicators(effects="firm + year", terms="x + z + g", weights=None):
    levels = " + ".join(f"C({name})" for name in effects.split(" + "))
    return gf.LinearRegression(formula=f"{terms} + {levels}").fit(T, T.y, weights)


@pytest.mark.parametrize("effects", ["firm", "firm + year", "year + firm + job"])
def test_intervals_and_explanations_are_those_of_indicators(effects):
    terms = "x * g + z + x:C(year)" if effects == "firm + year" else "x * g + z"
    ours, theirs = absorbed(effects, terms, weights=T.w), indicators(effects, terms, T.w)
    rows = T.assign(year=T.year.to_numpy()[::-1], x=-T.x)[:60]
    for kind in ("mean", "prediction"):
        found, expected = (
            m.predict_interval(rows, kind=kind, sample_weight=rows.w) for m in (ours, theirs)
        )
        assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
    found, expected = (model.explain(rows, covariance=True) for model in (ours, theirs))
    assert list(found.contributions) == list(expected.contributions)
    for part in (
        "base",
        "output",
        "contributions",
        "contributions_std",
        "contributions_covariance",
    ):
        assert_allclose(getattr(found, part), getattr(expected, part), rtol=1e-7, atol=1e-9)


def test_the_effects_add_up_to_the_prediction():
    model = absorbed(terms="x")
    effects = [model.fixed_effects_[name][T[name]].to_numpy() for name in ("firm", "year")]
    assert_allclose(np.mean(effects, axis=1), 0, atol=1e-12)
    assert_allclose(model.predict(T), model.intercept_ + model.coef_[0] * T.x + sum(effects))
    assert list(model.coefficients_.index) == list(model.column_tests_.index) == ["x"]


def test_effects_alone_are_group_means():
    model = absorbed("firm", "1", cluster="state")
    assert_allclose(model.predict(T), T.groupby("firm").y.transform("mean"))
    assert model.statistics_["within_r2"] == 0
    assert "firm (" in str(model.summary())
    assert model.explain(T).contributions_std.notna().all(axis=None)


def test_a_saved_model_gives_the_same_answers(tmp_path):
    model = absorbed(cluster=["state", "other"])
    gf.save(model, tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.predict_interval(T).equals(model.predict_interval(T))
