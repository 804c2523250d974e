"""`what_would_change`, against the model's own predictions and exhaustive searches."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glassfit as gf
from tests.tables import mixed_table, smooth_table


@pytest.fixture(scope="module")
def mixed():
    X, y = mixed_table()
    return X, y, gf.LinearRegression().fit(X, y)


def exact_line(weights, rows=60):
    """Return columns that each run from 0 to 1, and a model that has these slopes."""
    values = np.random.default_rng(0).random((rows, len(weights)))
    values[:2] = [[0], [1]]
    X = pd.DataFrame(values).add_prefix("x")
    with pytest.warns(gf.GlassfitWarning):  # the fit is exact
        return X, gf.LinearRegression().fit(X, values @ weights)


@pytest.mark.parametrize("goal", [3.0, 7.0, 10.0, 13.0, 14.7])
def test_a_linear_model_uses_its_steepest_columns_first(goal):
    weights = np.array([2.0, 5, 1, 4, 3])
    X, model = exact_line(weights)
    changes = gf.what_would_change(model, X.head(1), above=goal)
    order = np.argsort(-weights)
    best = np.clip((goal - (weights[order].cumsum() - weights[order])) / weights[order], 0, 1)
    found = changes.rows.to_numpy()[0]
    assert model.predict(changes.rows)[0] > goal
    assert np.count_nonzero(found) == np.count_nonzero(best)
    assert found.sum() == pytest.approx(best.sum(), rel=0.02)


@pytest.mark.parametrize("model", [gf.TreeRegressor, gf.KNNRegressor, gf.GAMRegressor])
def test_it_finds_what_a_grid_finds_with_no_more_changes(model):
    X, y = smooth_table()
    model, bounds = model().fit(X, y), {"a": (-1.5, 1.5), "c": (-2, 2)}
    changes = gf.what_would_change(model, X[:12], above=1.0, vary=bounds)
    assert (changes.found == (model.predict(changes.rows) > 1)).all()
    assert 0 < changes.found.sum() < 12
    pd.testing.assert_series_equal(changes.rows["b"], X["b"][:12])
    pd.testing.assert_frame_equal(changes.rows[~changes.found], X[:12][~changes.found])
    for i, row in X[:12].iterrows():
        axes = [[row[name], *np.linspace(*ends, 15)] for name, ends in bounds.items()]
        grid = pd.DataFrame(itertools.product(*axes), columns=list(bounds)).assign(b=row["b"])
        counts = (grid != row[grid.columns]).sum(axis=1)[model.predict(grid) > 1]
        if len(counts):
            assert changes.found[i]
            assert (changes.rows.loc[i] != row).sum() <= counts.min()
    for line in changes.table.itertuples():
        assert bounds[line.column][0] <= line.new <= bounds[line.column][1]


def test_a_goal_that_needs_three_changes_at_once():
    X = pd.DataFrame(np.random.default_rng(0).random((400, 4)), columns=list("abcd"))
    model = gf.TreeClassifier().fit(X, (X[["a", "b", "d"]] > 0.5).all(axis=1))
    changes = gf.what_would_change(model, X[:1] * 0 + 0.1, target_class=True)
    assert changes.table["column"].tolist() == ["a", "b", "d"]
    assert_allclose(changes.table["new"].astype(float), 0.5, atol=0.03)
    assert changes.table["probability"].isna().all()


@pytest.mark.parametrize("name", ["size", "income", "rooms", "colour", "garden", "built"])
def test_each_kind_of_column_keeps_its_type(mixed, name):
    X, _, model = mixed
    goal = model.predict(X[:1])[0] + 0.5
    changes = gf.what_would_change(model, X[:40], above=goal, vary=[name])
    assert len(changes.table)
    assert changes.rows.dtypes.equals(X.dtypes)
    assert (changes.found == (model.predict(changes.rows) > goal)).all()
    pd.testing.assert_frame_equal(changes.rows.drop(columns=name), X[:40].drop(columns=name))
    assert changes.table["new"].tolist() == changes.rows[name][changes.table["row"]].tolist()
    assert changes.table["new"].notna().all()
    assert (changes.rows["built"] == changes.rows["built"].dt.normalize()).all()


def test_other_types_of_the_same_rows_get_the_same_answer(mixed):
    X, _, model = mixed
    rows = X[:8].dropna()
    other = rows.astype({"rooms": "int8", "size": "float32", "garden": "boolean"})
    other = other.assign(colour=rows["colour"].astype("category"), built=rows["built"].astype(str))
    for vary in (
        {"rooms": (0, 300)},
        ["size"],
        ["colour", "garden"],
        {"built": ("2020-01-01", "2050-01-01")},
    ):
        ours, theirs = (gf.what_would_change(model, r, above=175, vary=vary) for r in (rows, other))
        assert len(ours.table)
        assert_allclose(model.predict(theirs.rows), model.predict(ours.rows))


def test_whole_numbers_are_known_from_training(mixed):
    X, _, model = mixed
    row = X[:1].astype({"rooms": float})
    goal = model.predict(row)[0] + 0.01
    changes = gf.what_would_change(model, row, above=goal, vary={"rooms": (0.5, 9.5)})
    assert changes.rows["rooms"].item() == row["rooms"].item() + 1
    listed = gf.what_would_change(model, row, above=goal, vary={"rooms": {0, 12, 24}})
    assert listed.rows["rooms"].item() == 12
    assert "outside the training range" in listed.outcomes["note"].item()


def test_the_probability_is_that_of_the_mean(mixed):
    X, _, model = mixed
    changes = gf.what_would_change(model, X[:9], above=150, below=152, vary=["rooms", "garden"])
    band = model.predict_interval(changes.rows, kind="mean")
    t = stats.t(model.statistics_["df_residual"])
    std = (band["upper"] - band["prediction"]) / t.ppf(0.975)
    expected = t.cdf((152 - band["prediction"]) / std) - t.cdf((150 - band["prediction"]) / std)
    assert_allclose(changes.outcomes["probability"], expected, atol=1e-9)
    assert (changes.found == band["prediction"].between(150, 152)).all()


def test_a_row_gets_the_same_answer_alone_and_says_if_there_is_none(mixed):
    X, y, _ = mixed
    model = gf.LogisticRegression().fit(
        X[["size", "rooms", "built"]], np.where(y > 150, "hi", "lo")
    )
    rows = X[:6].set_axis(list("aabcde"))
    options = {"below": 0.3, "vary": {"size": (45, 60), "rooms": None}, "target_class": "hi"}
    changes = gf.what_would_change(model, rows, **options)
    alone = [gf.what_would_change(model, rows.iloc[[i]], **options).rows for i in range(6)]
    pd.testing.assert_frame_equal(changes.rows, pd.concat(alone))
    assert (changes.found == (model.predict_proba(changes.rows)[:, 0] < 0.3)).all()
    assert "not causes" in repr(changes)
    never = gf.what_would_change(model, rows, above=1 - 1e-9, vary=["rooms"])
    assert never.table.empty
    assert never.outcomes["note"].str.startswith("no allowed change").all()
    assert "no allowed change" in never.plot().get_suptitle()


def test_an_exposure_changes_only_when_it_is_named():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "years": rng.uniform(0.5, 4, 200)})
    model = gf.GLMRegressor(family="poisson", exposure="years")
    model.fit(X, rng.poisson(X["years"] * np.exp(0.3 * X["x"])))
    goal = model.predict(X[:1])[0] / 1.5
    assert gf.what_would_change(model, X[:1], below=goal).table["column"].tolist() == ["x"]
    shorter = gf.what_would_change(model, X[:1], below=goal, vary={"years": (0.1, 5)}).rows
    assert shorter["years"].item() == pytest.approx(X["years"][0] / 1.5, rel=1e-3)
    with pytest.raises(gf.GlassfitError, match="'years' needs bounds above zero"):
        gf.what_would_change(model, X[:1], below=goal, vary={"years": (0, 5)})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": ["sise"]}, "no column 'sise'. Did you mean 'size'"),
        ({"vary": {"size": (60, 40)}}, "bounds of 'size', 60 to 40, are impossible"),
        ({"vary": {"rooms": (1.2, 1.8)}}, "'rooms'.*whole numbers"),
        ({"vary": {"size": (np.nan, 1)}}, "bound of 'size'"),
        ({"vary": {"size": 3}}, "'size', vary takes a pair"),
        ({"vary": {"built": (1, 2)}}, "'built' held dates"),
        ({"vary": {"colour": ["pink"]}}, "'colour'.*'pink'"),
        ({"vary": {}}, "vary is empty"),
        ({"below": None}, "Give the goal"),
        ({"below": np.nan}, "below must be a finite number"),
        ({"above": 200}, "impossible"),
        ({"target_class": 1}, "has no classes"),
        ({"X": slice(0)}, "X is empty"),
    ],
)
def test_bad_input_is_named(mixed, options, message):
    X, _, model = mixed
    options = {"below": 100, "X": slice(2)} | options
    with pytest.raises(gf.GlassfitError, match=message):
        gf.what_would_change(model, X[options.pop("X")], **options)


def test_a_series_is_one_row(mixed):
    X, _, model = mixed
    options = {"above": model.predict(X[2:3])[0] + 3, "vary": ["size", "rooms"]}
    one, same = (gf.what_would_change(model, rows, **options) for rows in (X.iloc[2], X[2:3]))
    assert len(one.table)
    pd.testing.assert_frame_equal(one.table, same.table)
