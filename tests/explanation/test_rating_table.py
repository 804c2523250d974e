"""A rating table, read as an underwriter would read it, against the model's own predictions."""

from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import glassfit as gf
from tests.compatibility import records
from tests.tables import mixed_table

pytestmark = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")

X, Y = mixed_table(200)
COUNTS = np.random.default_rng(0).poisson(X["rooms"] * np.exp((Y - 150) / 25))
RISKY = Y + np.random.default_rng(0).normal(0, 9, len(Y)) > 155
ODD = X[:4].assign(colour=["new", None, "red", "blue"], income=np.nan, garden=[None, 1, 0, 1])
ROWS = pd.concat([X, ODD], ignore_index=True)


def by_hand(rating, rows):
    """Look each cell up in the table."""
    table, found = rating.table, []
    for name, lines in table.groupby("column"):
        values, cells = pd.Series(np.nan, rows.index), rows[name]
        for line in lines[::-1].itertuples():
            if line.kind == "band":
                holds = cells.notna()
                holds &= True if pd.isna(line.lower) else cells > line.lower
                holds &= True if pd.isna(line.upper) else cells <= line.upper
            elif line.kind == "level":
                holds = cells.replace({1: "True", 0: "False"}).astype(str) == line.band
            else:
                holds = cells.isna() if line.kind == "missing" else cells.notna()
            values = values.mask(holds, cells if line.kind == "exposure" else line[-2])
        found.append(values.astype(float))
    assert table.iloc[0, -2] == rating.base
    return rating.base + sum(found) if rating.unit == "points" else rating.base * np.prod(found, 0)


def log_odds(model, rows):
    return np.log(model.predict_proba(rows)) @ [-1, 1]


@pytest.mark.parametrize(
    ("model", "y", "exact"),
    [
        (gf.GAMRegressor(n_knots=6), Y, gf.GAMRegressor.predict),
        (
            gf.LinearRegression(formula="scale(price) ~ size | colour"),
            Y,
            gf.LinearRegression.predict,
        ),
        (gf.LinearRegression(formula="sqrt(price) ~ size"), Y, lambda m, X: m.predict(X) ** 0.5),
        (gf.GLMRegressor(family="poisson", exposure="rooms"), COUNTS, gf.GLMRegressor.predict),
        (gf.LogisticRegression(), RISKY, log_odds),
        (gf.NaiveBayesClassifier(positive_class=False), RISKY, lambda m, X: -log_odds(m, X)),
    ],
)
def test_the_stated_errors_are_the_real_ones(model, y, exact):
    model.fit(X, y)
    for rows in (None, ROWS):
        rating = gf.rating_table(model, rows, bands=6)
        totals, expected = by_hand(rating, ROWS), exact(model, ROWS)
        assert_allclose(rating.total(ROWS), totals, rtol=1e-10)
        assert rating.table.query("kind == 'band'").groupby("column").size().max() == 6
        if rating.unit == "points":
            errors, size = totals - expected, float
        else:
            errors, size = np.log(totals / expected), np.expm1
        typical = size(np.sqrt(np.mean(errors**2)))
        assert rating.typical_error == pytest.approx(typical, rel=0.2 if rows is None else 1e-9)
        assert size(np.abs(errors).max()) <= rating.largest_error + 1e-9


def test_the_largest_error_is_reached():
    model = gf.LinearRegression(formula="poly(size, 2) + rooms").fit(X, Y)
    rating = gf.rating_table(model, bands=3)
    sizes = np.linspace(X["size"].min(), X["size"].max(), 3000)
    grid = pd.MultiIndex.from_product([sizes, range(1, 6)], names=["size", "rooms"]).to_frame()
    worst = np.abs(by_hand(rating, grid) - model.predict(grid)).max()
    assert rating.largest_error == pytest.approx(worst, rel=0.005)


def test_the_edges_are_the_best_ones():
    x = np.repeat(np.arange(12), [9, 1, 4, 7, 2, 2, 8, 1, 5, 3, 1, 7])
    rows = pd.DataFrame({"x": x})
    model = gf.LinearRegression(formula="poly(x, 3)").fit(rows, np.sin(x / 2))
    exact = pd.Series(model.predict(rows))
    least = min(
        (exact - exact.groupby(np.searchsorted(edges, x)).transform("mean")).std(ddof=0)
        for edges in combinations(range(11), 3)
    )
    assert gf.rating_table(model, rows, bands=4).typical_error == pytest.approx(least)


def test_steps_and_an_offset_are_exact():
    formula = "I(size >= 50) + I(size > 61.25) + I(built >= '2021-01-01') + offset(log(rooms))"
    model = gf.GLMRegressor(family="poisson", formula=formula).fit(X, COUNTS)
    rating = gf.rating_table(model)
    assert rating.table["band"].tolist() == [
        *("(base)", "under 50", "from 50, up to 61.25", "over 61.25", "(missing)"),
        *("up to 2020-12-31", "2021-01-01 and over", "(missing)", "(exposure)"),
    ]
    rows = X[:4].assign(size=[49.999999, 50, 61.25, 61.250001])
    assert_allclose(by_hand(rating, rows), model.predict(rows), rtol=1e-12)
    assert rating.largest_error == 0
    assert "Banding adds no error" in str(rating)


def test_a_scorecard_with_its_own_edges():
    model, options = gf.LogisticRegression().fit(X, RISKY), {"edges": {"size": [45, 55.5, 500]}}
    plain = gf.rating_table(model, **options)
    card = gf.rating_table(
        model, target_class=False, points_to_double=20, anchor=(600, 50), **options
    )
    assert_allclose(50 * 2 ** ((card.total(ROWS) - 600) / 20), np.exp(-plain.total(ROWS)))
    assert card.largest_error == pytest.approx(plain.largest_error * 20 / np.log(2))
    lines = card.table.query("column == 'size' and kind == 'band'")
    assert lines["upper"].tolist() == [45, 55.5, 500, np.inf]
    assert lines["error"].isna().tolist() == [False, False, False, True]
    before = card.total(ROWS)
    model.fit(X[["colour"]], RISKY)
    assert card.total(ROWS).equals(before)


def test_each_class_of_a_released_model_has_a_table():
    model = gf.load(Path(records.__file__).parent / "format-1" / "GAMClassifier-three.glassfit")
    tables = [gf.rating_table(model, bands=50, target_class=k) for k in model.classes_]
    totals = np.column_stack([each.total(records.NEW[:3]) for each in tables])
    assert_allclose(special.softmax(totals, 1), model.predict_proba(records.NEW[:3]), atol=0.02)
    assert "evenly spread values" in " ".join(str(tables[0]).split())
    with pytest.raises(gf.GlassfitError, match="Set target_class"):
        gf.rating_table(model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (gf.TreeRegressor(), "TreeRegressor is not additive: it has an interaction of '"),
        (gf.LinearRegression(formula="I(size / rooms)"), "interaction of 'size', 'rooms'"),
        (gf.KNNRegressor(), "KNNRegressor is not additive: .* GAMRegressor"),
    ],
)
def test_a_model_that_is_not_additive_is_refused(model, message):
    with pytest.raises(gf.GlassfitError, match=message):
        gf.rating_table(model.fit(X[:60], Y[:60]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": 0}, "bands"),
        ({"edges": [1, 2]}, "must be a dict"),
        ({"edges": {"colour": [1]}}, "'colour' is a category"),
        ({"edges": {"sise": [1]}}, "Did you mean 'size'"),
        ({"edges": {"size": 5}}, "a list of ascending values"),
        ({"edges": {"size": [50, 40]}}, "a list of ascending values"),
        ({"anchor": (600, 50)}, "points_to_double must be"),
        ({"points_to_double": 20, "anchor": (600, 0)}, "anchor must be"),
    ],
)
def test_bad_options_are_named(options, message):
    model = gf.NaiveBayesClassifier().fit(X[:40], RISKY[:40])
    with pytest.raises(gf.GlassfitError, match=message):
        gf.rating_table(model, **options)
