"""The detector of rows that share most of their values, and its use in every model's fit."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import hadamard
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor

import glassfit as gf
from glassfit.core.fitted_model import FittedModel
from glassfit.tables.row_groups import find_row_groups
from glassfit.tables.schema_inference import infer_table
from tests.joined_tables import joined_table

rng = np.random.default_rng(0)


def found(X, y):
    X, y = pd.DataFrame(X).rename(columns=str), np.asarray(y, dtype=float)
    return find_row_groups(infer_table(X, True, list(X), y, None)[0], y, len(set(y)) <= 4)


def customers(count):
    return pd.DataFrame(
        {
            "income": rng.lognormal(10, 1, count).round(),
            "age": np.where(rng.random(count) < 0.1, np.nan, rng.integers(18, 80, count)),
            "region": rng.choice(list("abcde"), count),
            "joined": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 900, count), "D"),
        }
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fresh": 0},
        {"fresh": 3},
        {"sizes": 2},
        {"sizes": rng.geometric(0.2, 150)},
        {"shared": rng.normal(size=(30, 5)), "sizes": 50},
        {"shared": rng.normal(size=(400, 5)), "sizes": np.where(np.arange(400) < 40, 4, 1)},
        {"shared": customers(150), "fresh": 2},
        {"shared": rng.integers(0, 6, (150, 9))},
        {"shared": rng.normal(size=(4000, 4)), "sizes": 2},
    ],
    ids=[
        *["one fresh column", "none", "three", "pairs", "uneven", "large", "part of the table"],
        *["mixed types", "discrete", "searched in a sample"],
    ],
)
def test_the_groups_of_a_join_are_found_exactly(options):
    X, y, truth = joined_table(**options)
    for target in [y, y > 0] if options.get("fresh", 1) else [y]:
        groups = found(X, target)
        assert len(set(zip(truth, groups.numbers, strict=True))) == len(set(truth))
        assert groups.numbers.max() + 1 == len(set(truth))
        assert list(groups.columns) == [name for name in X if not name.startswith("fresh")]


def test_a_fresh_column_that_often_agrees_does_not_divide_the_groups():
    X, y, _ = joined_table()
    assert found(X.assign(late=rng.random(600) < 0.15), y).numbers.max() == 149


def test_a_row_with_one_shared_cell_missing_joins_its_group():
    X, y, truth = joined_table()
    X.iloc[np.unique(truth, return_index=True)[1][:20], 2] = np.nan
    assert found(X, y).numbers.max() == 149


def test_the_numbers_do_not_depend_on_order_or_units():
    X, y, _ = joined_table(sizes=rng.geometric(0.4, 150))
    order = rng.permutation(len(y))
    moved = found(X.iloc[order] * 1e-9 + 1e-3, 1e9 * y[order])
    assert_array_equal(moved.numbers, found(X, y).numbers[order])


def ordinary_tables():
    factorial = np.array(list(product([1, 2.5, 7, 30], repeat=3)) * 3)
    yield "replicated factorial", factorial
    yield "fractional factorial", np.tile(hadamard(32)[:, 1:16], (3, 1))
    yield "few discrete columns", rng.integers(0, 8, (1500, 3))
    yield "correlated", (rng.normal(size=(1500, 1)) * 2 + rng.normal(size=(1500, 8)) / 2).round()
    levels = rng.integers(0, 12, (900, 1)) + rng.integers(0, 3, (900, 3))
    yield "dummies", pd.get_dummies(pd.DataFrame(levels).astype(str)).to_numpy(float)
    age = rng.integers(18, 80, 900)
    yield "polynomial", np.column_stack([age, age**2, (age - age.mean()) ** 2])
    days = pd.date_range("2020", periods=400).repeat(3)
    parts = days.to_julian_date(), days.year, days.month, days.day_of_week
    yield "calendar", np.column_stack(parts)


@pytest.mark.parametrize("columns", [pytest.param(X, id=name) for name, X in ordinary_tables()])
def test_equal_values_with_an_ordinary_cause_are_not_groups(columns):
    cells = np.unique(columns, axis=0, return_inverse=True)[1].ravel()
    y = rng.normal(size=len(columns))[cells] + 0.1 * rng.normal(size=len(columns))
    assert found(np.column_stack([columns, rng.normal(size=len(y))]), y) is None


def test_duplicates_and_groups_with_independent_targets_are_harmless():
    X, y, _ = joined_table()
    assert found(X, X.sum(axis=1) + rng.normal(size=600)) is None
    rows = rng.integers(0, 300, 600)
    assert found(rng.normal(size=(300, 6))[rows], y[rows]) is None


def test_no_public_table_has_groups(data_folder):
    folders = ("tables/*.csv", "business/*/*.csv.gz", "r/*.csv")
    paths = [path for pattern in folders for path in data_folder.glob(pattern)]
    assert len(paths) > 30
    for path in paths:
        table = pd.read_csv(path, nrows=1600)
        y = table.pop(table.columns[-1])
        y = y.fillna(0) if y.dtype.kind in "if" else pd.factorize(y)[0]
        assert found(table, y) is None, path.name


@pytest.mark.parametrize(
    "model",
    [
        gf.TreeRegressor(),
        gf.KNNRegressor(),
        gf.GAMRegressor(family="gaussian"),
        gf.RidgeRegression(resamples=0),
        gf.LinearRegression(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_fit_warns_and_its_intervals_cover_new_groups(model):
    X, y, _ = joined_table()
    with pytest.warns(gf.GlassfitWarning, match="150 groups that share .* cluster"):
        model.fit(X, y)
    X, y, _ = joined_table(np.random.default_rng(5).normal(size=(1000, 5)), sizes=1, seed=1)
    bounds = model.predict_interval(X)
    assert np.mean((bounds["lower"] <= y) & (y <= bounds["upper"])) > 0.9
    assert np.mean((y - bounds["prediction"]) ** 2) < 1.25 * y.var()


def test_a_gam_treats_detected_groups_as_its_cluster():
    X, y, truth = joined_table(rng.normal(size=(40, 3)))
    named = gf.GAMRegressor(family="gaussian", cluster="id").fit(X.assign(id=truth), y)
    with pytest.warns(gf.GlassfitWarning, match="40 groups"):
        detected = gf.GAMRegressor(family="gaussian").fit(X, y)
    assert_allclose(detected.predict(X), named.predict(X), atol=1e-5)


def test_neighbours_are_scored_without_their_own_group():
    X, y, truth = joined_table(rng.normal(size=(25, 5)))
    with pytest.warns(gf.GlassfitWarning, match="25 groups"):
        state = FittedModel(gf.KNNRegressor(k=3).fit(X, y)).record.state
    nearest, points = KNeighborsRegressor(3), X / X.std(ddof=0)
    expected = cross_val_predict(nearest, points, y, groups=truth, cv=LeaveOneGroupOut())
    assert_allclose(state.scores, np.sqrt(np.mean((y - expected) ** 2)))


def test_a_model_with_a_cluster_gives_no_warning():
    X, y, truth = joined_table()
    model = gf.LinearRegression(cluster="customer").fit(X.assign(customer=truth), y)
    assert "not independent" not in str(model.summary())
