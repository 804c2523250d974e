"""Real database engines for the tests, and the comparison of a query with the model in Python."""

import os
import sqlite3
import warnings

import duckdb
import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import glassfit as gf

# `make test-postgres` starts a server, and sets this to its connection string.
POSTGRES = os.environ.get("GLASSFIT_TEST_POSTGRES")
DIALECTS = ["postgres"] if POSTGRES else ["sqlite", "duckdb"]
_TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "m": "INTERVAL"}


def quoted(name):
    return '"' + str(name).replace('"', '""') + '"'


class Database:
    """A connection, which stores each column of a frame in the engine's own type for it."""

    def __init__(self, dialect):
        self.dialect = dialect
        if dialect == "postgres":
            import psycopg

            self.connection = psycopg.connect(POSTGRES, autocommit=True)
        elif dialect == "duckdb":
            self.connection = duckdb.connect(config={"threads": 1})
        else:
            self.connection = sqlite3.connect(":memory:")

    def store(self, frame, table="rows", types=None):
        """Make a table of a frame. `types` gives other SQL types for some columns."""
        types = {name: self._type(frame[name]) for name in frame} | (types or {})
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table)}")
        columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in types.items())
        self.connection.execute(f"CREATE TABLE {quoted(table)} ({columns})")
        rows = [list(map(self._cell, row)) for row in frame.astype(object).to_numpy()]
        if self.dialect == "postgres":
            with self.connection.cursor().copy(f"COPY {quoted(table)} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
        else:
            marks = ", ".join([f"({', '.join('?' * len(types))})"] * len(rows))
            cells = [cell for row in rows for cell in row]
            self.connection.execute(f"INSERT INTO {quoted(table)} VALUES {marks}", cells)

    def _type(self, column):
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            return "TIMESTAMPTZ"
        return _TYPES.get(column.dtype.kind, "TEXT")

    def _cell(self, value):
        if pd.isna(value):
            return None
        as_text = isinstance(value, pd.Timestamp) and self.dialect != "postgres"
        return str(value) if as_text else value

    def run(self, query):
        result = self.connection.execute(query)
        return pd.DataFrame(result.fetchall(), columns=[each[0] for each in result.description])

    def score(self, model, table="rows", **options):
        return self.run(gf.to_sql(model, table, self.dialect, **options))

    def check(self, model, X, table="rows", contributions=True, **options):
        """Assert that the query gives for the stored table what Python gives for X."""
        found = self.score(model, table, contributions=contributions, **options)
        expected = in_python(model, X, contributions, options.get("target_class"))
        assert list(found) == list(expected)
        if is_classifier(model):
            ours, theirs = found.pop("prediction"), expected.pop("prediction")
            assert ours.isna().tolist() == theirs.isna().tolist()
            assert ours.dropna().tolist() == theirs.dropna().tolist()
        for name in expected:
            assert_close(found[name], expected[name], name)


def assert_close(found, expected, name=""):
    found, expected = np.array(found, dtype=float), np.array(expected, dtype=float)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9, err_msg=name)


def in_python(model, X, contributions, target_class):
    """Return what the query should, from the model's public methods."""
    with warnings.catch_warnings(action="ignore", category=gf.GlassfitWarning):
        columns = {"prediction": model.predict(X)}
        if is_classifier(model):
            names = (f"probability_{label}" for label in model.classes_)
            columns |= dict(zip(names, model.predict_proba(X).T, strict=True))
        if contributions:
            why = model.explain(X, target_class=target_class)
            columns["base"] = np.asarray(why.base)
            columns |= {f"contribution_{n}": v.to_numpy() for n, v in why.contributions.items()}
    return pd.DataFrame(columns)
