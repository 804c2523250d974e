"""The difference between two tables' mean predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier

import glassfit as gf
from glassfit.explanation import table_shift
from tests.explanation.fits import MODELS, NEW, X, fitted, y
from tests.tables import mixed_table


@pytest.fixture
def few_points(monkeypatch):
    """Make a table of a few hundred rows count as a large one."""
    for name, size in {"_POINTS": 2_000, "_FEWEST_PAIRS": 16, "_MOST_PAIRS": 150}.items():
        monkeypatch.setattr(table_shift, name, size)


def mean_prediction(model, rows, result):
    if not is_classifier(model):
        return model.predict(rows).mean()
    return model.predict_proba(rows)[:, model.classes_ == result.subject[-1]].mean()


@pytest.mark.parametrize("name", [name for name in MODELS if name != "gpx classes"])
@pytest.mark.parametrize("rows", [30, 200])
def test_it_adds_up_and_ignores_the_order_of_rows(name, rows, few_points):
    model, A = fitted(name), mixed_table(rows, seed=2)[0]
    result = gf.difference(model, A, NEW)
    expected = mean_prediction(model, A, result) - mean_prediction(model, NEW, result)
    assert_allclose([result.total, result.table["contribution"].sum()], expected, atol=1e-10)
    reverse = gf.difference(model, NEW[::-1], A.sample(frac=1, random_state=0))
    assert_allclose(reverse.table[["contribution", "upper", "lower"]], -result.table, atol=1e-7)
    assert result.table["lower"].isna().all() == (model.explain(NEW).contributions_std is None)


@pytest.mark.parametrize("name", ["linear", "gam", "tree", "gpx", "logistic"])
@pytest.mark.parametrize("rows", [30, 300])
def test_only_the_changed_column_of_a_copy_gets_anything(name, rows, few_points):
    B = mixed_table(rows, seed=2)[0]
    A = B.assign(size=B["size"].to_numpy()[::-1] + 8).sample(frac=1, random_state=0)
    result = gf.difference(fitted(name), A, B)
    assert abs(result.total) > 0.01
    assert_allclose(result.table.loc["size", "contribution"], result.total)
    assert not result.table.drop("size").fillna(0).to_numpy().any()


def test_a_linear_model_gives_each_coefficient_times_the_change_in_the_mean():
    names = ["size", "rooms"]
    model = gf.LinearRegression(covariance="HC1").fit(X[names], y)
    A, B = mixed_table(5_000, seed=2)[0][names] + 1, mixed_table(3_000, seed=3)[0][names]
    expected = model.coefficients_.loc[names, ["estimate", "lower", "upper"]]
    assert_allclose(gf.difference(model, A, B).table, expected.mul(A.mean() - B.mean(), axis=0))


@pytest.mark.parametrize("name", ["linear", "gpx", "logistic"])
def test_two_rows_get_their_shapley_values(name):
    model, groups = fitted(name), {"space": ["size", "rooms"]}
    result = gf.difference(model, NEW.iloc[0], NEW.iloc[1], groups=groups)
    options = {"scale": result.scale, "groups": groups, "reference": NEW.iloc[1]}
    expected = model.explain(NEW.head(1), method="shapley", **options).to_frame()
    assert_allclose(result.table["contribution"], expected["contribution"], atol=1e-10)
    widths = [(t["upper"] - t["lower"]).to_numpy() for t in (result.table, expected)]
    assert_allclose(*widths, rtol=0.1)


def test_in_large_samples_a_correlated_column_that_did_not_move_gets_about_zero():
    rng = np.random.default_rng(0)
    rows = rng.multivariate_normal(np.zeros(3), 0.6 + 0.4 * np.eye(3), 41_000)
    rows = pd.DataFrame(rows + 1, columns=["income", "debt", "age"])
    target = rows["income"] * rows["debt"] + rows["age"] + rng.normal(size=len(rows))
    model = gf.LinearRegression(formula="~ income * debt + age").fit(rows[:1_000], target[:1_000])
    A, B = rows[1_000:21_000], rows[21_000:]
    result = gf.difference(model, A.assign(income=0.6 * A["income"]), B)
    assert result.table["contribution"].drop("income").abs().max() < 0.04 * abs(result.total)


def test_bad_tables_are_named():
    with pytest.raises(gf.GlassfitError, match="table B is empty"):
        gf.difference(fitted("gam"), NEW, NEW.head(0))
    with pytest.raises(gf.GlassfitError, match="'rooms'"):
        gf.difference(fitted("gam"), NEW.drop(columns="rooms"), NEW)
    with pytest.raises(gf.GlassfitError, match="needs a glassfit model"):
        gf.difference(NEW, NEW, NEW)
    model = gf.LinearRegression(formula="~ log(size)").fit(X, y)
    with pytest.raises(gf.GlassfitError, match="table A has no"), pytest.warns(match="NaN"):
        gf.difference(model, NEW.assign(size=-1), NEW)


@pytest.mark.parametrize("groups", [None, {"where": ["rooms", "shop"]}])
def test_absorbed_effects_have_the_intervals_of_their_dummies(groups):
    rows = X.assign(shop=[f"s{i % 9}" for i in range(len(X))])
    absorbed, dummies = (
        gf.difference(
            gf.LinearRegression(formula=f"size + rooms {sign} shop").fit(rows, y),
            rows[:14],
            rows[14:],
            groups=groups,
        ).table
        for sign in "|+"
    )
    assert dummies.notna().all(axis=None)
    assert_allclose(absorbed, dummies, atol=1e-8)
