"""Pruning against scikit-learn's, and the lasso against its optimality conditions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn.tree import DecisionTreeRegressor

from glassfit.models.trees.rule_lasso import PENALTIES, lasso_path
from glassfit.models.trees.rule_mining import mine_rules
from glassfit.models.trees.rules import rule_values
from glassfit.models.trees.tree_fit import LEAF_PENALTIES, pruning_path
from glassfit.models.trees.tree_growing import Grower, round_targets
from glassfit.models.trees.tree_nodes import Nodes
from tests.tables import smooth_table

X, Y = (part.to_numpy() for part in smooth_table(200))
Y = round_targets(Y)[:, None]
SHARES = ((), (), ())


def grower(values=X):
    return Grower(values, Y, SHARES, np.ones(3, dtype=bool))


@pytest.mark.parametrize("step", [0, 10, 25, 40, 55, 99])
def test_pruning_is_cost_complexity(step):
    branches = grower().grow(DecisionTreeRegressor(min_samples_leaf=4), Y)
    ends = pruning_path(branches, Y)[:, step]
    nodes = Nodes.from_branches(branches, Y, 0, SHARES).subtree(ends == np.arange(len(ends)))
    peer = DecisionTreeRegressor(min_samples_leaf=4, ccp_alpha=LEAF_PENALTIES[step] * Y.var()).fit(
        X, Y
    )
    assert_allclose(nodes.predict(X)[:, 0], peer.predict(X))


def test_mined_rules_fire_where_their_nodes_did_and_differ():
    values = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    rules, fires = mine_rules(grower(values), Y, 3)
    assert (fires == rule_values(tuple(rules), values, SHARES).T).all()
    assert len(np.unique(fires ^ fires[:, :1], axis=0)) == len(rules)


@pytest.mark.parametrize("logistic", [False, True])
def test_the_path_is_optimal_among_collinear_rules(logistic):
    fires = mine_rules(grower(), Y, 3)[1]
    terms, y = fires - fires.mean(axis=1, keepdims=True), (Y > 0) * 1.0 if logistic else Y
    top = np.abs(terms @ y).max() / len(y)
    path = lasso_path(terms, y, logistic, len(terms), len(terms))
    assert len(path) > 8
    for point, penalty in zip(path, top * PENALTIES, strict=False):
        coef = point.coef[0]
        scores = point.intercepts[0] + coef @ terms
        residuals = y[:, 0] - (special.expit(scores) if logistic else scores)
        pull = terms @ residuals / len(y) / penalty
        assert abs(residuals.mean()) < 1e-7
        assert np.abs(pull).max() < 1 + 1e-4
        assert_allclose(pull[coef != 0], np.sign(coef[coef != 0]), atol=1e-4)
