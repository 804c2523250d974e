"""The functions of a formula, at the values where databases differ from NumPy or raise an error."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import glassfit as gf
from tests.io.sql.databases import assert_close

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.uniform(0.3, 2.7, (60, 2)), columns=["a", "b"])
Y = pd.Series(rng.uniform(0.2, 0.8, 60), name="y")
VALUES = [-800, -3, -2.5, -1, -0.5, 0, 1e-7, 0.1, 0.3, 0.5, 1, 1.5, 2.5, 3, 8, 720, 1e3, 1e6, None]
NEW = pd.DataFrame(product(VALUES, [-3, -0.5, 0, 0.1, 2]), columns=["a", "b"], dtype=float)
# A term that is undefined in a row hides the others, so those of one formula have the same domain.
FORMULAS = [
    "I(a / b) + I(a %% b) + I(a %/% b)",
    "atan(a^b) + atan(1 / a)",
    "log(a) + floor(log2(a)) + floor(log10(a))",
    "sqrt(a) + pmax(log(a), b)",
    "log1p(a) + expm1(a)",
    "I(exp(a) / exp(2 * a))",
    "sin(a) + cos(a) + tan(a) + tanh(a) + asinh(a) + plogis(a)",
    "asin(a / 3)",
    "qlogis(a / 3)",
    "floor(a) + ceiling(b) + round(a) + trunc(a * b) + sign(a - b) + abs(a - b) + pmin(a, b)",
    "ifelse(a > 1, log(a), b) + I(a > 1 & !(b >= 2 | a == b)) + I(floor(a) != 1)",
    *(f"{left} ~ a" for left in ("log1p(y)", "asinh(y)", "qlogis(y)", "exp(y)", "asin(sqrt(y))")),
]


@pytest.fixture(scope="module")
def stored(database):
    database.store(NEW)
    return database


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_formula(stored, formula):
    stored.check(gf.LinearRegression(formula=formula).fit(X, Y), NEW)


def test_a_probit_keeps_the_digits_of_small_probabilities(database):
    model = gf.LogisticRegression(link="probit").fit(X, X["a"] + 12 * Y > 7.5)
    rows = pd.DataFrame({"a": np.linspace(-90, 90, 61), "b": 1.0})
    database.store(rows, "line")
    expected = model.predict_proba(rows)
    assert ((expected > 1e-100) & (expected < 1e-12)).any()
    found = database.score(model, "line").iloc[:, 1:]
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-290)


def test_a_remainder_that_cannot_be_exact_is_null(database):
    model = gf.LinearRegression(formula="I(a %% 0.1)").fit(X, Y)
    database.store(rows := pd.DataFrame({"a": [1e12, 1e18]}), "huge")
    assert_close(database.score(model, "huge")["prediction"], [model.predict(rows)[0], np.nan])


def test_a_row_on_a_threshold_with_many_digits(database):
    # SQLite 3.40 reads the shortest text of these numbers as a neighbouring number.
    edges = [1.000444, 2.000888]
    formula = " + ".join(f"I(a >= {edge}) + I(b > {edge})" for edge in edges)
    database.store(rows := pd.DataFrame({"a": edges, "b": edges}), "edges")
    database.check(gf.LinearRegression(formula=formula).fit(X, Y), rows, "edges")
