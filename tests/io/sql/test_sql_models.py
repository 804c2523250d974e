"""Every model's query gives, on a real engine, what the model gives in Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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


@pytest.fixture(scope="module")
def stored(database):
    database.store(NEW)
    return database


@pytest.mark.parametrize(
    "path", [p for p in RELEASED if not p.name.startswith(HOLDS_ROWS)], ids=lambda p: p.stem
)
def test_a_model_saved_by_the_release(stored, path):
    stored.check(gf.load(path), NEW)
