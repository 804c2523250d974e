import tracemalloc

import numpy as np
import pandas as pd
import pytest

import glassfit as gf
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.schema_inference import infer_table
from glassfit.tables.target import NumericTarget
from glassfit.tables.training import Training
from tests.tables import mixed_table

X, _ = mixed_table()


def dropped(frame, roles=None):
    y = np.zeros(len(frame))
    table, _ = infer_table(frame, True, list(frame), y, None)
    kept = informative_columns(
        Training(table, NumericTarget("y", 0), y, None), table.values(), roles
    )
    return frame.columns[~kept].tolist()


def test_a_category_under_other_names_is_redundant():
    code = X["colour"].map({"red": "a", "green": "z", "blue": "m"})
    frame = X.assign(code=code, filled=code.fillna("b"), paved=~X["garden"])
    with pytest.warns(gf.GlassfitWarning, match="code repeats colour.*paved repeats garden"):
        assert dropped(frame) == ["code", "filled", "paved"]


def test_a_coarser_or_nearly_equal_category_is_kept():
    nearly = X["garden"] ^ (X.index == 5)
    assert dropped(X.assign(warm=X["colour"] == "red", nearly=nearly)) == []


@pytest.mark.parametrize("name", ["colour", "size"])
def test_columns_of_different_roles_do_not_repeat_each_other(name):
    assert dropped(X.assign(again=X[name]), np.array([0] * 6 + [1])) == []


def test_numbers_with_other_gaps_or_one_shared_wild_value_are_kept():
    wild = {f"wild {name}": X[name].mask(X.index == 0, 1e12) for name in ("size", "rooms")}
    assert dropped(X.assign(filled=X["income"].fillna(X["income"].mean()), **wild)) == []


def test_a_single_precision_copy_is_redundant():
    with pytest.warns(gf.GlassfitWarning, match="cold repeats size"):
        assert dropped(X.assign(cold=(32 - 1.8 * X["size"]).astype("float32"))) == ["cold"]


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
@pytest.mark.parametrize("rows", [2, 3, 5])
def test_agrees_with_the_correlation_matrix(rows):
    values = np.random.default_rng(rows).integers(0, 4, (rows, 300)).astype(float)
    values = values[:, np.ptp(values, axis=0) > 0]
    repeats = np.tril(np.abs(np.corrcoef(values.T)) > 1 - 1e-10, -1).any(axis=1)
    assert dropped(pd.DataFrame(values)) == np.flatnonzero(repeats).tolist()


def test_a_wide_table_needs_no_square_matrix():
    values = np.random.default_rng(0).normal(size=(20, 4000))
    values[:, -1] = 5 - 3 * values[:, 17]
    y = np.zeros(len(values))
    table, _ = infer_table(pd.DataFrame(values), False, range(4000), y, None)
    tracemalloc.start()
    try:
        with pytest.warns(gf.GlassfitWarning, match="3999 repeats 17"):
            kept = informative_columns(Training(table, NumericTarget("y", 0), y, None), values)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert kept.sum() == 3999
    assert peak < 10 * values.nbytes
