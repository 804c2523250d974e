"""Every model's query gives, on a real engine, what the model gives in Python."""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import glassfit as gf
from tests.compatibility import records
from tests.tables import mixed_table

RELEASED = sorted((Path(records.__file__).parent / "format-1").glob("*.glassfit"))
HOLDS_ROWS = ("GP", "KNN")


def awkward_rows():
    """Return new rows with missing values, unseen levels and values far beyond the range."""
    rows = pd.concat([records.NEW, mixed_table(16, seed=3)[0]], ignore_index=True)
    rows.loc[4:7, "size"] = [1e5, np.nan, -3, 0]
    rows.loc[8:10, "income"] = [-40, 0, 300]
    rows.loc[11:13, "built"] = pd.to_datetime(
        [None, "1950-01-01", "2031-05-06 07:08:09.123456"], format="ISO8601"
    )
    rows.loc[14:15, "colour"] = [" RED", ""]
    return rows


NEW = awkward_rows()
X, Y = mixed_table(90)
NOISY = Y + np.random.default_rng(0).normal(0, 7, len(Y))
TARGETS = {
    "amount": Y,
    "count": np.random.default_rng(0).negative_binomial(3, 3 / (3 + X["rooms"] * Y / 80)),
    "share": (NOISY.rank() // 10) / 10,
    "two": pd.Series(np.where(NOISY > 155, "yes", "no")),
    "three": np.digitize(NOISY, [150, 162]) * 2.0,
}
OFFSET = "size + colour + offset(log(rooms) / 3)"
CASES = [
    ("amount", gf.LinearRegression(formula="1")),
    ("amount", gf.LinearRegression(formula="size * colour * garden + built - 1")),
    ("amount", gf.LinearRegression(formula="ns(size, df=3):garden + bs(built, df=5)")),
    (
        "amount",
        gf.LinearRegression(formula="C(rooms, Poly) + C(colour, Sum) + cut(size, c(0,50,99))"),
    ),
    ("amount", gf.LinearRegression(formula="log(price) ~ log(income) + offset(size / rooms / 99)")),
    ("amount", gf.LinearRegression(formula="sqrt(price) ~ poly(size, 2) + colour")),
    ("amount", gf.LinearRegression(formula="I(1 / price) ~ size + I(colour == 'red')")),
    ("amount", gf.LinearRegression(formula="price ~ size + income | colour + rooms")),
    ("count", gf.GLMRegressor(family="poisson", formula="size + offset(rooms / 9) | colour")),
    ("count", gf.GLMRegressor(family="negative_binomial", exposure="rooms")),
    ("count", gf.GLMRegressor(family="tweedie", exposure="rooms", formula="log(size) * garden")),
    ("amount", gf.GLMRegressor(family="gamma", fit_intercept=False)),
    ("share", gf.GLMRegressor(family="binomial", formula=OFFSET)),
    ("share", gf.GLMRegressor(family="binomial", link="probit")),
    ("two", gf.LogisticRegression(link="probit", formula=OFFSET, positive_class="no")),
    ("three", gf.LogisticRegression(formula="size + garden:income")),
    ("amount", gf.GAMRegressor(n_knots=5, cluster="rooms", monotone={"income": 1})),
    ("amount", gf.GAMRegressor(n_knots=4, family="student_t")),
    ("count", gf.GAMRegressor(n_knots=4, family="poisson", exposure="rooms")),
    ("two", gf.GAMClassifier(n_knots=4, cluster="rooms", monotone={"size": 1})),
    ("amount", gf.TreeRegressor(prune=False, min_leaf=3, monotone={"size": 1})),
    ("two", gf.TreeClassifier(max_depth=3, prune=False, smoothing=0, positive_class="no")),
]


loaded = cache(gf.load)


@cache
def fitted(case):
    target, model = CASES[case]
    with warnings.catch_warnings(action="ignore", category=gf.GlassfitWarning):
        return clone(model).fit(X, TARGETS[target])


@pytest.fixture(scope="module")
def stored(database):
    database.store(NEW)
    return database


@pytest.mark.parametrize(
    "path", [p for p in RELEASED if not p.name.startswith(HOLDS_ROWS)], ids=lambda p: p.stem
)
def test_a_model_saved_by_the_release(stored, path):
    stored.check(loaded(path), NEW)


@pytest.mark.parametrize(
    "case", range(len(CASES)), ids=[f"{target}-{type(m).__name__}" for target, m in CASES]
)
def test_a_model_with_options(stored, case):
    stored.check(fitted(case), NEW)
