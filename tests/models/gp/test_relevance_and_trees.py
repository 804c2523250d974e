"""GPX switches off columns that do not help, and adds boosted trees where they do."""

from functools import partial
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LassoCV

import glassfit as gf
from glassfit.core.folds import Folds
from glassfit.models.gp.boosting import fit_trees
from glassfit.models.gp.oblivious_trees import Trees
from glassfit.numerics.likelihoods import Gaussian
from tests.tables import rmse, smooth_table


def test_columns_of_noise_get_almost_no_credit():
    X, y = smooth_table(280)
    rng = np.random.default_rng(1)
    noise = pd.DataFrame(rng.normal(size=(280, 5))).add_prefix("noise")
    noise["level"] = [f"L{k}" for k in rng.integers(30, size=280)]
    model = gf.GPXRegressor().fit(X.join(noise), y)
    sizes = model.explain(X.join(noise)).contributions.abs().sum()
    assert sizes[noise.columns].sum() < 0.03 * sizes.sum()
    off = sizes.index[sizes == 0]
    assert len(off) >= 3 and set(off) <= set(noise)  # noqa: PT018
    assert f"switched off: {off[0]!r}" in " ".join(str(model.summary()).split())


def test_a_column_that_only_interacts_stays_on():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (200, 2))
    model = gf.GPXRegressor().fit(X, np.sin(3 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.1, 200))
    assert_allclose(model.predict([[0.5, 0.8], [-0.5, 0.8]]), [0.8, -0.8], atol=0.15)


def test_three_useful_columns_among_hundreds():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(650, 300))
    y = X[:, :3] @ [2, -1.5, 1] + rng.normal(0, 0.5, 650)
    ours, lasso = (m.fit(X[:150], y[:150]).predict(X[150:]) for m in (gf.GPXRegressor(), LassoCV()))
    assert rmse(y[150:], ours) < 1.1 * rmse(y[150:], lasso)


def test_the_trees_contributions_are_shapley_values_from_the_origin():
    rng = np.random.default_rng(0)
    Z, owner = rng.normal(size=(200, 4)), np.array([0, 1, 1, 2])
    y = 3.0 * (Z[:, 0] > 0.5) * (Z[:, 1] < 0.3) + (Z[:, 2] > 0) * Z[:, 3]
    folds = Folds.round_robin(np.arange(200), 2)
    expand = partial(Gaussian().expand, y)
    (trees,) = fit_trees(Z, owner, expand, np.ones(200), 1, folds, lambda _: False).trees
    assert rmse(y, trees.predict(Z)) < 0.3 * y.std()
    expected = np.zeros((200, 3))
    for order in permutations(range(3)):
        outputs = [trees.predict(Z * np.isin(owner, order[:k])) for k in range(4)]
        expected[:, order] += np.diff(outputs, axis=0).T / 6
    assert_allclose(trees.contributions(Z, 3), expected, atol=1e-10)


def test_deep_trees_interpolate_between_their_leaves():
    rng = np.random.default_rng(0)
    feature, owner, sign = np.arange(8) % 4, np.array([0, 1, 1, 2]), np.repeat([1.0, -1.0], 4)
    start, splits = sign * rng.uniform(0, 0.5, 8), rng.integers(-1, 8, (5, 6))
    trees = Trees(feature, owner[feature], start, start + sign, splits, rng.normal(size=(5, 64)))

    def by_every_leaf(Z):
        risen = np.clip((Z[:, feature] - start) * sign, 0, 1)
        beyond = np.column_stack([risen, np.zeros(len(Z))])[:, splits]
        paths = product([False, True], repeat=6)
        masses = [np.where(path, beyond, 1 - beyond).prod(axis=2) for path in paths]
        return np.einsum("lrt,tl->r", masses, trees.leaves)

    Z, expected = rng.normal(size=(40, 4)), np.zeros((40, 3))
    for order in permutations(range(3)):
        outputs = [by_every_leaf(Z * np.isin(owner, order[:k])) for k in range(4)]
        expected[:, order] += np.diff(outputs, axis=0).T / 6
    assert_allclose(trees.predict(Z), by_every_leaf(Z), atol=1e-10)
    assert_allclose(trees.contributions(Z, 3), expected, atol=1e-10)


def steps(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=list("abc"))
    X["kind"] = rng.choice(list("pqr"), rows)
    y = 4.0 * (X["a"] > 0.3) * (X["b"] < -0.2) + (X["kind"] == "q") * (X["c"] > 0) - 1
    X.loc[::20, "c"] = np.nan
    return X, y + rng.normal(0, 0.3, rows)


@pytest.fixture(scope="module")
def blended():
    return gf.GPXRegressor().fit(*steps(400, 0))


def test_trees_help_with_a_step_in_two_columns(blended):
    new, actual = steps(1000, 1)
    hyper = blended.hyperparameters_
    assert hyper["tree_share"] >= 0.3
    again, without = (
        gf.GPXRegressor(hyperparameters=hyper | change).fit(*steps(400, 0)).predict(new)
        for change in ({}, {"tree_share": 0})
    )
    assert_allclose(again, blended.predict(new))
    assert rmse(actual, again) < 0.9 * rmse(actual, without)


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
def test_with_trees_the_explanation_is_still_exact_and_survives_saving(blended, tmp_path):
    new = steps(60, 1)[0]
    reference = blended.explain(new[:1]).reference
    new.loc[1:3, "a"], new.loc[4, "kind"] = reference["a"] + np.array([-1e-6, 0, 1e-6]), "unseen"
    new.loc[1:3, ["b", "c", "kind"]] = [-0.5, 0.5, "q"]
    why, numbers = blended.explain(new, covariance=True), list("abc")
    assert_allclose(why.base + why.contributions.sum(axis=1), blended.predict(new), atol=1e-9)
    products = why.weights * (new[numbers] - reference[numbers].astype(float))
    assert_allclose(
        products.dropna(), why.contributions.loc[products.dropna().index, numbers], atol=1e-9
    )
    assert why.weights["a"][2] == pytest.approx(why.weights["a"][[1, 3]].mean(), abs=1e-3)
    margin = blended.predict_interval(new, kind="mean").diff(axis=1)["upper"]
    assert (margin > 0).all()
    assert_allclose(blended.explain(new).contributions_std, why.contributions_std)
    gf.save(blended, tmp_path / "model")
    assert_allclose(
        gf.load(tmp_path / "model").predict_interval(new), blended.predict_interval(new)
    )


def test_with_trees_units_and_row_order_change_nothing(blended):
    (X, y), new = steps(400, 0), steps(50, 1)[0]
    other = gf.GPXRegressor().fit(X[::-1].assign(a=1e6 * X["a"] + 3e6), 1e-3 * y[::-1])
    assert_allclose(
        1e3 * other.predict(new.assign(a=1e6 * new["a"] + 3e6)), blended.predict(new), atol=1e-4
    )
