"""Curves and interactions, against `predict` and the formulas of linear models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glassfit as gf
from glassfit.models import registry
from tests.tables import mixed_table, smooth_table


@pytest.fixture(scope="module")
def crossed():
    X, y = smooth_table()
    return X, y, gf.LinearRegression(formula="a + b * c").fit(X, y)


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
@pytest.mark.parametrize("entry", registry.ENTRIES, ids=lambda entry: entry.class_name)
def test_every_model_answers_as_its_predictions_do(entry):
    X, y = mixed_table(60)
    X, classes = X[["size", "colour", "income"]], entry.task == "classification"
    model = entry.load()().fit(X, y + 15 * np.sin(X.index) > 150 if classes else y)

    def mean(**cells):
        rows = X[:9].assign(**cells)
        return (model.predict_proba(rows)[:, 1] if classes else model.predict(rows)).mean()

    scale = "probability" if classes else "target"
    curve = model.curve("size", [40, 60], by={"colour": ["red", "blue"]}, X=X[:9], scale=scale)
    assert curve.columns.tolist() == ["colour", "value", "effect", "lower", "upper"]
    expected = [mean(size=line.value, colour=line.colour) for line in curve.itertuples()]
    assert_allclose(curve["effect"] + np.repeat(curve.attrs["base"], 2), expected, atol=1e-9)
    has_errors = model.explain(X[:1]).contributions_std is not None
    assert (curve["lower"].notna() == has_errors).all()
    effects = model.marginal_effects(X[:9], columns="colour")["estimate"]
    assert effects["colour[red]"] == pytest.approx(mean(colour="red") - mean(colour="blue"))
    goal = (min(expected) + max(expected)) / 2 + 1e-6
    changes = gf.what_would_change(model, X[:2], above=goal, vary=["size", "colour"])
    after = model.predict_proba(changes.rows)[:, 1] if classes else model.predict(changes.rows)
    assert (changes.found == (after > goal)).all()


def test_a_linear_curve_has_the_errors_of_its_coefficients(crossed):
    X, y, model = crossed
    design = np.column_stack([np.ones(len(X)), X, X["b"] * X["c"]])
    coefficients, rss = np.linalg.lstsq(design, y)[:2]
    covariance = rss / 145 * np.linalg.inv(design.T @ design)
    for options, c in (({"by": {"c": [2.0]}}, 2.0), ({"X": X[:7]}, X["c"][:7].mean())):
        line = model.curve("b", [1.5], level=0.9, **options).iloc[0]
        contrast = (1.5 - X["b"].mean()) * np.array([0, 0, 1, 0, c])
        margin = stats.t.ppf(0.95, 145) * np.sqrt(contrast @ covariance @ contrast)
        expected = contrast @ coefficients + np.array([0, -margin, margin])
        assert_allclose(line[["effect", "lower", "upper"]], expected)


@pytest.mark.parametrize("name", ["income", "colour", "built"])
def test_the_gam_has_one_curve_by_either_route(name):
    X, y = mixed_table()
    X = X[["income", "colour", "built"]]
    model = gf.GAMRegressor(family="gamma", n_knots=6).fit(X, y)
    own = model.curve(name)
    pd.testing.assert_frame_equal(model.curve(name, own["value"], X=X[:5]), own, atol=1e-9)
    assert model.plot(name, by="colour" if name != "colour" else "built").axes[0].get_legend()


def test_default_values_and_undefined_ones():
    X, y = mixed_table()
    model = gf.LinearRegression(formula="log(size) + rooms + income").fit(X, y)
    assert set(range(1, 6)) <= set(model.curve("rooms")["value"])
    assert np.isnan(model.curve("income")["value"].iloc[-1])
    with pytest.warns(gf.GlassfitWarning, match="NaN at 1 value, first at size = -1"):
        assert model.curve("size", [-1, 40, 60])["upper"].isna().tolist() == [True, False, False]
    assert "size" in model.plot("size").get_suptitle()
    for options, message in [
        ({"column": "sise"}, "no column 'sise'"),
        ({"column": "garden"}, "does not use the column 'garden'"),
        ({"column": "size", "by": "size"}, "another column"),
        ({"column": "size", "values": []}, "values is empty"),
        ({"column": "size", "X": X[:0]}, "X is empty"),
        ({"column": "size", "scale": "probability"}, "no scale"),
    ]:
        with pytest.raises(gf.GlassfitError, match=message):
            model.curve(**options)


def test_the_strength_of_a_product_is_its_coefficient_times_two_deviations(crossed):
    X, _, model = crossed
    found = gf.interactions(model, X)
    top, term = found.table.iloc[0], model.coefficients_.loc["b:c"]
    assert (top["first"], top["second"]) == ("b", "c")
    assert top["strength"] == pytest.approx(
        term["estimate"] * X["b"].std() * X["c"].std(), rel=0.15
    )
    assert_allclose(
        top[["lower", "upper"]].astype(float) / top["strength"],
        term[["lower", "upper"]] / term["estimate"],
    )
    assert found.table["strength"].tolist()[1:] == [0, 0]
    pd.testing.assert_frame_equal(gf.interactions(model, X[::-1]).table, found.table)
    assert "b × c" in repr(found)
    assert len(found.plot().axes[1].get_legend().get_texts()) == 3


def test_a_link_alone_is_no_interaction(crossed):
    X, y, _ = crossed
    model = gf.LogisticRegression().fit(X, y > 0)
    assert not gf.interactions(model, X).table["strength"].any()
    assert "There are none" in repr(gf.interactions(model, X))
    assert gf.interactions(model, X, scale="probability").table["strength"].all()
    for rows, message in ((X[:0], "empty"), (X[:1], "only one")):
        with pytest.raises(gf.GlassfitError, match=message):
            gf.interactions(model, rows)


def test_columns_that_move_together_are_not_ranked(crossed):
    X, y, _ = crossed
    X = X.assign(cost=X["a"] * 3 + X["b"] / 100)
    found = gf.interactions(gf.KNNRegressor(k=5).fit(X, y), X, columns=["a", "b", "cost"])
    assert found.table.iloc[-1, :2].tolist() == ["a", "cost"]
    assert found.table["strength"].isna().tolist() == [False, False, True]


def test_a_rare_pair_is_found_among_many_columns():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 28))).add_prefix("x")
    X["rare"] = X.index % 12 == 0
    model = gf.TreeRegressor().fit(X, X["rare"] * (20 + 8 * np.sign(X["x27"])) + X["x3"])
    assert gf.interactions(model, X).table.loc[0, ["first", "second"]].tolist() == ["x27", "rare"]


def test_noise_in_many_terms_is_not_taken_for_an_interaction():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.choice(list("abcde"), (500, 2)), columns=["g", "h"])
    model = gf.LinearRegression(formula="g * h").fit(X, rng.normal(size=500))
    top = gf.interactions(model, X).table.iloc[0]
    assert top["lower"] == 0 < top["strength"]


def test_a_curve_that_needs_an_aliased_term_warns():
    X, y = mixed_table()
    rows = X[["size", "rooms"]].assign(twice=2 * X["size"])
    with pytest.warns(gf.GlassfitWarning, match="twice"):
        model = gf.LinearRegression().fit(rows, y)
    for column, options in (("size", {}), ("twice", {"X": rows})):
        with pytest.warns(gf.GlassfitWarning, match=f"At {column} = 40, .*do not determine"):
            model.curve(column, [40], **options)
    model.curve("rooms", X=rows)  # a warning would be an error
