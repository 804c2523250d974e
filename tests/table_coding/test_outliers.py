"""Extreme values and missing-value codes are named, and long tails are not."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import glassfit as gf

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=500), "income": rng.lognormal(10, 0.8, 500).round()})
y = (X["a"] + rng.normal(size=500)).rename("gain")


def changed(series, rows, values):
    series = series.copy()
    series.iloc[rows] = values
    return series


def said(X, y, model=None, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        (model or gf.LinearRegression()).fit(X, y, **options)
    return [
        str(each.message)
        for each in caught
        if "extreme" in (text := str(each.message)) or "so far from" in text
    ]


@pytest.mark.parametrize("values", [[9999] * 2, [9999, -999, 99999], [500, -700, 1e12], [1e4] * 40])
def test_several_extreme_targets_are_named(values):
    (text,) = said(X, changed(y, slice(7, 7 + len(values)), values))
    assert text.startswith(f"{len(values)} targets")
    assert "'gain'" in text
    assert "See row 7, row 8" in text


@pytest.mark.parametrize(
    "model",
    [gf.RidgeRegression(resamples=0), gf.TreeClassifier(), gf.LogisticRegression()],
    ids=lambda model: type(model).__name__,
)
def test_an_extreme_cell_is_named_by_its_label_and_kept_in_the_summary(model):
    table = X.assign(a=changed(X["a"], [5], 99999)).rename(index="r{}".format)
    (text,) = said(table, (y > 0).to_numpy(int), model)
    assert "One cell, 99999, is so far from the other values of 'a'" in text
    assert "See row r5. If 99999 is a code" in text
    assert "Caution: One cell, 99999" in str(model.summary())


@pytest.mark.parametrize(("column", "code", "rows"), [("income", -999, 3), ("a", 999, 400)])
def test_a_code_need_not_be_rare_or_large(column, code, rows):
    (text,) = said(X.assign(**{column: changed(X[column], slice(rows), code)}), y)
    assert text.startswith(f"{rows} cells ({code})")


def test_a_placeholder_date_is_named():
    days = pd.Series(pd.date_range("2020-01-01", periods=500))
    (text,) = said(X.assign(day=changed(days, [3, 4], pd.Timestamp("1900-01-01"))), y)
    assert text.startswith("2 cells (1900-01-01)")


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_and_order_do_not_matter(scale, shift):
    table = X.assign(a=changed(X["a"], [1, 2], [300, 400]) * scale + shift)
    (text,) = said(table[::-1], y[::-1])
    assert "See row 2, row 1." in text


def test_rows_of_weight_zero_are_ignored():
    assert not said(X, changed(y, [0], 9999), sample_weight=np.arange(500))


def test_partitions_give_the_same_warning():
    table = X.assign(a=changed(X["a"], [5, 450], 5e4), gain=changed(y, [499], -999))
    found = said(dd.from_pandas(table, npartitions=3), "gain")
    expected = said(table[list(X)], table["gain"])
    assert len(found) == 2
    assert [text.split(" See")[0] for text in found] == [t.split(" See")[0] for t in expected]
    assert "row 450 of partition" in found[1]


def test_one_cell_is_found_in_a_table_that_is_too_large_to_sort():
    table = pd.DataFrame({"a": changed(pd.Series(rng.lognormal(size=60_000)), [41], 1e5)})
    (text,) = said(table, rng.normal(size=60_000))
    assert "See row 41." in text


def test_many_columns_get_few_warnings():
    table = pd.DataFrame(rng.normal(size=(100, 12))).add_prefix("c")
    table.iloc[0] = -9999
    *_, last = found = said(table, y[:100])
    assert len(found) == 6
    assert "'c11'" in last


def test_a_log_link_is_not_told_to_take_logarithms():
    costs = changed(np.exp(y / 4), [0], 1e6)
    (text,) = said(X, costs, gf.GLMRegressor(family="gamma"))
    assert "logarithm" not in text


def test_students_t_only_notes_extreme_targets():
    model = gf.GAMRegressor(family="student_t").fit(X[["a"]][:60], changed(y[:60], [0], 9999))
    assert "Student's t gives such rows little weight" in " ".join(str(model.summary()).split())


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, size: rng.lognormal(0, 1.5, size),
        lambda rng, size: rng.standard_t(3, size),
        lambda rng, size: rng.lognormal(7, 1.5, size) * (rng.random(size) < 0.1),
        lambda rng, size: rng.poisson(0.05, size),
        lambda rng, size: rng.integers(900, 1000, size),
    ],
)
def test_long_tails_are_seldom_taken_for_outliers(draw):
    assert len(said(draw(np.random.default_rng(1), (500, 100)), y)) <= 2
