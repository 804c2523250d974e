"""Small fitted models that the tests of this folder share."""

import warnings
from functools import cache

import pandas as pd

import glassfit as gf
from tests.tables import mixed_table

X, y = mixed_table(100)
NEW = mixed_table(12, seed=1)[0].set_axis([f"r{i}" for i in range(12)])
_NOISY = y + 8 * (pd.Series(range(len(y))) * 7 % 5)
_TWO, _THREE = (pd.qcut(_NOISY, k, labels=list("abc")[:k]).astype(str) for k in (2, 3))

MODELS = {
    "linear": (gf.LinearRegression(formula="~ . + size:rooms:garden"), y),
    "ridge": (gf.RidgeRegression(), y),
    "gamma": (gf.GLMRegressor(family="gamma"), y),
    "gam": (gf.GAMRegressor(n_knots=5), y),
    "tree": (gf.TreeRegressor(), y),
    "knn": (gf.KNNRegressor(k=5), y),
    "gp": (gf.GPRegressor(max_iter=5), y),
    "gpx": (gf.GPXRegressor(max_iter=5, family="gamma"), y),
    "logistic": (gf.LogisticRegression(firth=True, positive_class="a"), _TWO),
    "bayes": (gf.NaiveBayesClassifier(), _THREE),
    "tree classes": (gf.TreeClassifier(), _TWO),
    "gpx classes": (gf.GPXClassifier(max_iter=3), _THREE),
}


@cache
def fitted(name):
    model, target = MODELS[name]
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, target.rename("price"))
