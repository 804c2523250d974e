"""missing="drop": which rows are left out, and what the model says about them."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.base import clone

import glassfit as gf
from glassfit.cli.main import main

RNG = np.random.default_rng(5)
i = np.arange(200)
FULL = pd.DataFrame({"x": RNG.normal(size=200), "g": RNG.choice(["a", "b"], 200), "firm": i % 40})
X = FULL.assign(
    x=FULL["x"].mask(i < 5),
    g=FULL["g"].mask((i >= 3) & (i < 8)),
    firm=FULL["firm"].mask(i == 20),
    unused=np.where(i % 2, np.nan, 1.0),
)
y = (FULL["x"] + RNG.normal(size=200)).mask(i == 30).rename("y")
WEIGHTS = pd.Series(1.0 + i % 3).mask(i == 40)


def said(model):
    return " ".join(str(model.summary()).split())


@pytest.mark.parametrize("kind", [gf.LinearRegression, gf.GLMRegressor, gf.LogisticRegression])
def test_only_what_the_model_uses_counts(kind, tmp_path):
    target = (y > 0).astype(object).mask(y.isna()) if kind is gf.LogisticRegression else y
    model = clone(kind(formula="scale(x) + g", cluster="firm", missing="drop"))
    gf.save(model.fit(X, target, sample_weight=WEIGHTS), tmp_path / "m")
    model, kept = gf.load(tmp_path / "m"), (i >= 8) & ~np.isin(i, [20, 30, 40])
    expected = kind(formula="scale(x) + g", cluster="firm")
    expected.fit(X[kept], target[kept].infer_objects(), sample_weight=WEIGHTS[kept])
    pd.testing.assert_frame_equal(model.coefficients_, expected.coefficients_)
    assert model.missing == "drop"
    assert "fitted on 189 rows" in said(model)
    assert "left out 11 rows of 200 because of missing values (5 in 'x', 5 in 'g', " in said(model)


def test_the_command_line_counts_every_row_that_is_left_out(tmp_path):
    X.assign(y=y, w=WEIGHTS).to_csv(tmp_path / "d.csv", index=False)
    flags = [
        "--target",
        "y",
        "--weights",
        "w",
        "--model",
        "linear",
        "--set",
        "formula=x",
        "--set",
        "missing=drop",
    ]
    result = CliRunner().invoke(main, ["fit", str(tmp_path / "d.csv"), *flags])
    assert "fitted on 193 rows" in result.stdout
    assert "Left out 1 row where 'w' is missing" in result.stderr
    assert "Kept the rows" not in result.stderr


def test_arrays_and_lists():
    model = gf.LinearRegression(missing="drop").fit(X[["x"]].to_numpy(), [None, *y[1:]])
    kept = (i >= 5) & (i != 30)
    assert_allclose(model.coef_, np.polyfit(X["x"][kept], y[kept], 1)[:1])
    assert not hasattr(model, "feature_names_in_")
    assert len(model.diagnose(X[["x"]].to_numpy(), y.to_numpy()).influence) == kept.sum()


def test_a_column_that_the_model_cannot_use_costs_no_rows():
    rows = X[["x"]].assign(empty=np.nan, id=[f"r{k}" if k % 2 else None for k in i])
    with pytest.warns(gf.GlassfitWarning, match="was left out"):
        model = gf.LinearRegression(missing="drop").fit(rows, y)
    assert "fitted on 194 rows" in said(model)


def test_losing_most_rows_is_a_warning_and_losing_all_is_an_error():
    with pytest.warns(gf.GlassfitWarning, match="100 in 'z'"):
        gf.LinearRegression(missing="drop").fit(X[["x"]].assign(z=X["unused"] * i), y)
    with pytest.raises(gf.GlassfitError, match="too few rows"):
        gf.LinearRegression(missing="drop").fit(X[["x"]].assign(z=np.where(i < 5, i, np.nan)), y)
    with pytest.raises(gf.GlassfitError, match="missing must be"):
        gf.LinearRegression(missing="omit").fit(X, y)


def test_a_new_row_with_a_missing_value_is_never_silent():
    model = gf.LinearRegression(formula="x + g", missing="drop").fit(X, y)
    for row, column in ((0, "x"), (7, "g")):
        with pytest.warns(gf.GlassfitWarning, match=repr(column)):
            model.predict(X.iloc[[row]])
        assert f"{column} is missing" in model.notes(X)[row]
