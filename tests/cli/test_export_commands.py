"""The commands `to-sql` and `rating-table`."""

import io
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from tests.cli.test_comparisons import IDS, run  # noqa: F401
from tests.explanation.fits import NEW, X, fitted


def test_the_query_gives_the_columns_of_predict(run):  # noqa: F811
    flags = "--keep id --threshold 0.2"
    run(f"to-sql model.gf new --dialect sqlite --schema main --output score.sql {flags}")
    text = io.StringIO(run(f"predict model.gf new.csv {flags}"))
    expected = pd.read_csv(text, dtype={"id": str}, keep_default_na=False).drop(columns="notes")
    with closing(sqlite3.connect(":memory:")) as database:
        NEW.assign(id=IDS).to_sql("new", database)
        found = pd.read_sql(Path("score.sql").read_text("utf-8"), database)
    pd.testing.assert_frame_equal(found, expected.astype(found.dtypes), rtol=1e-9)
    assert "no dialect 'db2'" in run("to-sql model.gf new --dialect db2", status=1)
    assert "model.gf" in run("to-sql model.gf new --dialect sqlite --output model.gf", status=1)


def test_the_rating_table(run):  # noqa: F811
    line = "rating-table model.gf old.csv --bands 3 --edges size=40,60 --points-to-double 20"
    found = json.loads(run(f"{line} --anchor 600 50 --json --output table.csv"))
    expected = gf.rating_table(
        fitted("logistic"),
        X,
        bands=3,
        edges={"size": [40, 60]},
        points_to_double=20,
        anchor=(600, 50),
    )
    assert found["typical_error"] == pytest.approx(expected.typical_error)
    assert [each["band"] for each in found["table"]] == expected.table["band"].tolist()
    assert_allclose(pd.read_csv("table.csv")["points"], expected.table["points"], atol=1e-9)
    assert "Banding adds an error" in run("rating-table model.gf")
