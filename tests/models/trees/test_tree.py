"""The decision trees, against scikit-learn and against Shapley values by their definition."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import glassfit as gf
from glassfit.display.summary_plots import block_html
from tests.tables import mixed_table, smooth_table

quiet = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")


def conditions(model):
    return [node.condition for node in model.summary()._blocks[0].nodes[1:]]


@pytest.mark.parametrize(("leaves", "depth"), [(12, None), (None, 4), (None, None)])
def test_without_pruning_it_is_scikit_learns(leaves, depth):
    (X, y), new = smooth_table(400), smooth_table(300, seed=1)[0]
    ours = {"max_leaves": leaves, "max_depth": depth, "min_leaf": 7, "prune": False}
    theirs = {"max_leaf_nodes": leaves, "max_depth": depth, "min_samples_leaf": 7}
    peer = DecisionTreeRegressor(**theirs, random_state=0).fit(X, y)
    assert_allclose(gf.TreeRegressor(**ours).fit(X, y).predict(new), peer.predict(new))
    classes = np.digitize(y, [-0.5, 0.7])
    peer = DecisionTreeClassifier(**theirs, random_state=0).fit(X, classes)
    model = gf.TreeClassifier(**ours, smoothing=0).fit(X, classes)
    assert_allclose(model.predict_proba(new), peer.predict_proba(new))


def test_missing_values_go_as_in_scikit_learn():
    X, y = smooth_table(600)
    X.loc[(y > 1) & (X.index % 2 == 0) | (X.index % 7 == 0), "a"] = np.nan
    peer = DecisionTreeRegressor(max_depth=3, min_samples_leaf=5).fit(X[:400], y[:400])
    model = gf.TreeRegressor(max_depth=3, prune=False).fit(X[:400], y[:400])
    assert_allclose(model.predict(X), peer.predict(X))


def test_pruning_finds_the_planted_steps():
    X, _ = smooth_table(500)
    y = 3 * (X["a"] > 0) + 2 * ((X["a"] > 0) & (X["b"] > 0))
    model = gf.TreeRegressor().fit(X, y + np.random.default_rng(1).normal(0, 0.4, 500))
    assert model.n_leaves_ == 3


def test_noise_gets_no_split_and_a_caution():
    model = gf.TreeRegressor().fit(smooth_table()[0], np.random.default_rng(1).normal(size=150))
    assert model.n_leaves_ == 1
    assert "Caution: No split helps" in str(model.summary())


def test_a_table_of_few_different_rows_is_learned():
    X = pd.DataFrame({"p": [False, True] * 40, "q": [False, False, True, True] * 20})
    assert gf.TreeClassifier().fit(X, X["p"] & X["q"]).score(X, X["p"] & X["q"]) == 1


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1.0, 2, 5, 6], {"x ≤ 3.5", "x > 3.5"}),
        (1e9 + np.array([1, 2, 5, 6]), {"x ≤ 1000000003.5", "x > 1000000003.5"}),
        ([np.nan, 2, 5, 6], {"x ≤ 3.5 or missing", "x > 3.5"}),
        ([1, 2, 5, np.nan], {"x ≤ 3.5", "x > 3.5 or missing"}),
        ([1, 2, np.nan, np.nan], {"x is missing", "x is not missing"}),
        (["a", "c", "b", None], {"x is a or c", "x is b or missing"}),
        (pd.date_range("2024-03-01", periods=4), {"x ≤ 2024-03-02", "x > 2024-03-02"}),
    ],
)
def test_splits_read_in_the_users_terms(cells, expected):
    X = pd.DataFrame({"x": pd.Series(cells).repeat(20).to_numpy()})
    y = np.repeat([0, 0, 1, 1], 20)
    model = gf.TreeRegressor().fit(X, y)
    assert set(conditions(model)) == expected
    assert_allclose(model.predict(X), y, atol=1e-12)


@quiet
def test_contributions_are_shapley_values_and_the_path_adds_up():
    X, y = mixed_table(300)
    X = X[["size", "income", "colour", "garden"]]
    model = gf.TreeRegressor(max_leaves=30, prune=False).fit(X, y)
    rows = X[:20].assign(colour=["new", "new", *X["colour"][2:20]])
    explanation = model.explain(rows)
    expected = pd.DataFrame(0.0, rows.index, X.columns)
    for order in permutations(X):
        mixed, before = pd.DataFrame([explanation.reference] * 20), explanation.base
        for name in order:
            mixed[name] = rows[name].to_numpy()
            after = model.predict(mixed)
            expected[name] += (after - before) / 24
            before = after
    assert_allclose(explanation.contributions, expected, atol=1e-9)
    for path, output in zip(explanation.evidence, explanation.output, strict=True):
        assert (path[0]["condition"], path[0]["rows"]) == ("all rows", 300)
        assert y.mean() + sum(step["change"] for step in path) == pytest.approx(output)
    assert "colour is unseen" in explanation.evidence[0][-1]["condition"]
    shares = X["colour"].value_counts(normalize=True, dropna=False)
    each = model.predict(rows.iloc[[0] * 4].assign(colour=shares.index))
    assert explanation.output[0] == pytest.approx(each @ shares)


def test_duplicate_rows_count_once_unless_the_tree_is_not_pruned():
    X, y = smooth_table(100)
    more = pd.concat([X, X[:30]]), pd.concat([y, y[:30]])
    pruned = gf.TreeRegressor().fit(*more)
    assert_allclose(pruned.predict(X), gf.TreeRegressor().fit(X, y).predict(X))
    assert "leave out 30 duplicate rows" in str(pruned.summary())
    root = gf.TreeRegressor(prune=False).fit(*more).explain(X[:1]).evidence[0][0]
    assert (root["rows"], root["mean"]) == (130, pytest.approx(more[1].mean()))


def test_a_pure_leaf_is_not_certain():
    X, y = np.arange(20.0)[:, None], np.arange(20) >= 10
    assert gf.TreeClassifier().fit(X, y).predict_proba(X).max() == pytest.approx(11 / 12)
    assert gf.TreeClassifier(smoothing=0).fit(X, y).predict_proba(X).max() == 1


def test_a_small_tree_is_drawn_and_a_large_one_listed():
    X, y = smooth_table(500)
    X = X.rename(columns={"b": "<b>$_$"})
    small = gf.TreeRegressor(max_leaves=4).fit(X, y)
    assert len(small.plot().axes[0].patches) == 7
    html = block_html(small.summary()._blocks[0])
    assert "<svg" in html
    assert "<b>" not in html
    large = gf.TreeRegressor(max_leaves=None, min_leaf=1, prune=False).fit(X, y)
    assert "<svg" not in block_html(large.summary()._blocks[0])
    assert " only" in large.summary()._blocks[0].title


@pytest.mark.parametrize("fitted_as", ["float64", "float32"])
def test_a_value_on_a_threshold_is_below_it_in_any_precision(fitted_as):
    steps = np.arange(30)
    tree = gf.TreeRegressor(max_leaves=None, min_leaf=1, prune=False)
    tree.fit((steps[:, None] / 10).astype(fitted_as), steps)
    for given_as in ("float64", "float32"):
        assert_allclose(
            tree.predict((steps[:, None] / 10 + 0.05).astype(given_as)), steps, atol=1e-9
        )
    assert_allclose(tree.predict(steps[:-1, None] / 10 + 0.0501), steps[1:])


@pytest.mark.parametrize(
    "cells",
    [2**60 + 1024 * np.arange(4), np.datetime64("2020-01-01", "us") + 2 * np.arange(4)],
    ids=["huge integers", "microseconds"],
)
def test_values_that_differ_only_in_their_last_digits_are_split(cells):
    X, y = pd.DataFrame({"a": cells.repeat(10)}), np.arange(4).repeat(10)
    assert_allclose(gf.TreeRegressor().fit(X, y).predict(X), y, atol=1e-9)


def test_a_damaged_tree_is_refused():
    nodes = gf.TreeRegressor().fit(*smooth_table())._state.nodes
    with pytest.raises(ValueError, match="do not make a tree"):
        replace(nodes, parents=np.arange(len(nodes.parents)))
    with pytest.raises(ValueError, match="does not suit"):
        replace(nodes, conditions=tuple(replace(c, column=-1) for c in nodes.conditions))


@pytest.mark.parametrize(
    "option",
    [{"max_leaves": 1}, {"max_depth": 0}, {"min_leaf": 0.5}, {"prune": "no"}, {"smoothing": -1}],
)
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must"):
        gf.TreeClassifier(**option).fit([[0], [1]], [0, 1])
