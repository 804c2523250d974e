"""Names, levels and the types of a table's columns."""

import numpy as np
import pandas as pd
import pytest

import glassfit as gf
from tests.io.sql.databases import assert_close, quoted

pytestmark = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")

AWKWARD = [
    "O'Brien",
    'a"b',
    "'); DROP TABLE kept; --",
    '"; DROP TABLE kept; --',
    "back\\",
    "\\' OR 1=1 /*",
    "two\r\nlines\n  indented",
    "100% {x} ?1 :y $$ %s",
    "select",
    "Größe 名前 🙂",
    "step_1",
    "source",
    "a.b [c] `d`",
]


def level_model(levels):
    """Return a model that gives each level its own prediction."""
    column = pd.Categorical(pd.Series(levels * 3, dtype=object), pd.Index(levels, dtype=object))
    y = np.arange(len(column)) % len(levels) + np.linspace(0, 0.1, len(column))
    return gf.LinearRegression().fit(pd.DataFrame({"g": column}), y**2)


def test_awkward_names_levels_and_classes_stay_text(database):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(52, len(AWKWARD))), columns=AWKWARD)
    X[AWKWARD[0]] = AWKWARD * 4
    model = gf.NaiveBayesClassifier().fit(X, AWKWARD[2:7:4] * 26)
    database.store(X[:1], "kept")
    database.store(X[:13], AWKWARD[3])
    database.check(model, X[:13], AWKWARD[3])
    small = level_model(AWKWARD)
    for table in (AWKWARD[6], "step_1", "a.b"):
        database.store(rows := X[:13].assign(g=AWKWARD), table)
        found = database.score(small, table, keep=AWKWARD)
        assert found[AWKWARD].equals(X[:13])
        assert_close(found["prediction"], small.predict(rows))
    assert len(database.run("SELECT * FROM kept")) == 1


@pytest.mark.parametrize(
    ("levels", "cells", "kind"),
    [
        (["Aa", "aa", "AA", "b "], ["Aa", "aa", "AA", "aA", "B", "\tb\n", "", None], "TEXT"),
        (["Éa", "straße", "ΣΟΣ"], ["éA", "STRASSE", "σος", "ea", "\u2003éa\u3000"], "TEXT"),
        (["", "NULL", "missing", "nan"], ["", "NULL", "missing", "nan", None, " "], "TEXT"),
        (["007", "7", "7.0", "x"], [7, 8, None], "INTEGER"),
        ([1, 2, 30], [1.0, 2.5, 30.0, None], "DOUBLE PRECISION"),
        ([1, 2, 30], ["1", "30", "30.0", "02", "true"], "TEXT"),
        ([2**53, 2**53 + 1, 5], [2**53, 2**53 + 1, 2**53 + 2], "BIGINT"),
        ([0.3, 0.1 * 3, 1e-7], [0.3, 0.1 * 3, 1e-7, 0.3 - 1e-16], "DOUBLE PRECISION"),
        ([False, True], [True, False, None], "BOOLEAN"),
        ([False, True], [1, 0, 2], "INTEGER"),
        ([False, True], ["TRUE", "false", "yes"], "TEXT"),
        ([f"zip{i}" for i in range(230)], ["zip0", "ZIP64", "zip229", "zip230", "9"], "TEXT"),
    ],
)
def test_levels_match_as_in_python(database, levels, cells, kind):
    rows = pd.DataFrame({"g": pd.Series(cells, dtype=object)})
    database.store(rows, types={"g": kind})
    database.check(level_model(levels), rows, contributions=False)


def test_a_collation_that_ignores_case_does_not_merge_levels(database):
    if database.dialect == "postgres":
        pytest.skip("PostgreSQL has no such collation built in")
    database.store(rows := pd.DataFrame({"g": ["Aa", "aa"]}), types={"g": "TEXT COLLATE NOCASE"})
    database.check(level_model(["Aa", "aa", "b"]), rows)


@pytest.mark.parametrize(
    ("zone", "kind", "cells"),
    [
        (None, "DATE", ["2020-02-29", "1899-12-31", None]),
        (None, "TIMESTAMP", ["2020-02-29 13:14:15.000001", "1969-12-31 23:59:59.5"]),
        (None, "TEXT", ["2020-02-29T13:14", "2020-03-01"]),
        ("Asia/Tokyo", "TIMESTAMPTZ", ["2020-02-29 13:14:15.25+05:30", "2020-03-01T00:00:00Z"]),
    ],
)
def test_dates(database, zone, kind, cells):
    X = pd.DataFrame({"day": pd.date_range("2020-02-01", periods=9, tz=zone)})
    model = gf.LinearRegression().fit(X, 1e4 * np.arange(9) + [0, 1, 0] * 3)
    database.store(rows := pd.DataFrame({"day": cells}), types={"day": kind})
    database.check(model, rows)


def test_dates_as_levels(database):
    X = pd.DataFrame({"day": pd.date_range("2020-02-01", periods=3).repeat(2)})
    model = gf.LinearRegression(formula="C(day)").fit(X, [1, 2, 5, 7, 20, 21])
    for kind in ("DATE", "TIMESTAMP"):
        database.store(X, types={"day": kind})
        database.check(model, X, contributions=False)


def test_durations(database):
    X = pd.DataFrame({"wait": pd.to_timedelta([1, 30, 75.5, -200], "h")})
    model = gf.LinearRegression().fit(X, [1, 3, 2, 5])
    if database.dialect == "sqlite":
        with pytest.raises(gf.GlassfitError, match="'wait' holds durations"):
            database.score(model)
    else:
        database.store(X)
        database.check(model, X)


def test_integers_are_not_divided_as_integers(database):
    X = pd.DataFrame({"a": [1, 2, 7, 9, 2**31 - 1], "b": [2, 3, 4, 5, 2**31 - 1]})
    database.store(X, types={"a": "INTEGER", "b": "INTEGER"})
    database.check(gf.LinearRegression(formula="I(a / b) + a:b").fit(X[:4], [1, 4, 2, 3]), X)


@pytest.mark.parametrize("kind", ["REAL", "DECIMAL(12, 3)"])
def test_other_types_of_number(database, kind):
    X = pd.DataFrame({"a": [0.1, 0.7, 1.3, 2.9, 1234.567]})
    X = X.astype("float32") if kind == "REAL" else X
    database.store(X, types={"a": kind})
    model = gf.LinearRegression(formula="a + I(a > 0.7)").fit(X[:4], [1, 4, 2, 3])
    database.check(model, X)


def test_a_row_that_python_refuses_gets_null(database):
    days = pd.date_range("2020-01-01", periods=6)
    X = pd.DataFrame({"x": [1.0, 2, 3, 5, 4, 9], "years": 2.0, "day": days})
    model = gf.GLMRegressor(family="poisson", exposure="years").fit(X, [1, 0, 3, 2, 5, 4])
    rows = X.assign(x=[1, np.inf, 1, 1, 1, 1], years=[2, 2, 0, -1, None, 2], day=days.astype(str))
    rows.loc[5, "day"] += " 00:00:00+01:00"
    database.store(rows)
    assert_close(database.score(model)["prediction"], [*model.predict(X[:1]), *[np.nan] * 5])


def test_text_and_nan_in_a_column_of_numbers(database):
    model = gf.TreeRegressor(min_leaf=1, prune=False).fit([[1], [2], [6]], [1, 2, 6])
    cell, expected = ("12 kg", np.nan) if database.dialect == "sqlite" else ("NaN", 2)
    database.store(pd.DataFrame({"x0": ["5.5", cell]}), types={"x0": "DOUBLE PRECISION"})
    assert_close(database.score(model)["prediction"], [6, expected])


def test_an_absent_column_is_an_error_in_the_database(database):
    database.store(pd.DataFrame({"other": ["a"]}))
    with pytest.raises(Exception, match=r'source\.g|"g"'):
        database.score(level_model(["a", "g"]))


def test_a_query_can_be_a_view_of_a_table_in_a_schema(database):
    model, schema = level_model(["a", "b"]), "public" if database.dialect == "postgres" else "main"
    database.store(rows := pd.DataFrame({"g": ["b", "a"]}), "named")
    query = gf.to_sql(model, (schema, "named"), database.dialect)
    database.connection.execute(f"CREATE TEMPORARY VIEW {quoted('scores')} AS {query}")
    assert_close(database.run("SELECT prediction FROM scores")["prediction"], model.predict(rows))
