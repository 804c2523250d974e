"""Tests, effects and tables together with weights, missing values, clusters and old files."""

import csv
import io
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")

random = np.random.default_rng(1)
X = pd.DataFrame(random.normal(size=(120, 4)), columns=list("abcd"))
X = X.assign(firm=np.arange(120) // 4, year=np.arange(120) % 4, n=random.integers(3, 30, 120))
Y = pd.Series(random.poisson(np.exp(1.5 + 0.3 * X["a"]) * random.gamma(2, 0.5, 120)), name="y")
GAPS = Y.mask(X.index % 10 == 0)


def poisson(formula, weights=None, **options):
    return gf.GLMRegressor(family="poisson", formula=formula, **options).fit(X, Y, weights)


def cells(*models):
    return {
        row[0]: row[1:] for row in csv.reader(io.StringIO(gf.coefficient_table(models).to_csv()))
    }


@pytest.mark.parametrize("kind", ["linear", "log", "poisson"])
def test_marginal_effects_use_the_two_way_covariance_even_if_it_is_not_positive(kind):
    def fit(cluster):
        formula = "log(y + 1) ~ " * (kind == "log") + "a + b + c + d"
        if kind == "poisson":
            return poisson(formula, cluster=cluster)
        return gf.LinearRegression(formula=formula, cluster=cluster).fit(X, Y)

    # Each pair of a firm and a year is one row, and so is each value of d.
    firm, year, both = (fit(name).covariance_.to_numpy() for name in ("firm", "year", "d"))
    model, covariance = fit(["firm", "year"]), firm + year - both
    assert np.linalg.eigvalsh(covariance)[0] < 0
    assert_allclose(np.diag(model.covariance_), model.coefficients_["std_error"] ** 2)
    design, beta = np.c_[np.ones(120), X[list("abcd")]], model.coefficients_["estimate"].to_numpy()
    gradient = np.eye(5)[1]
    if kind != "linear":
        mean = np.exp(design @ beta)
        gradient = gradient * mean.mean() + beta[1] * mean @ design / 120
    found = model.marginal_effects(X).loc["a", "std_error"]
    assert_allclose(found, np.sqrt(gradient @ covariance @ gradient), rtol=1e-5)


def test_marginal_effects_warn_that_fixed_effects_have_no_clustered_errors():
    model = poisson("a | firm", cluster="year")
    with pytest.warns(gf.GlassfitWarning, match="depend on the fixed effects of 'firm'"):
        model.marginal_effects(X)
    model = gf.LinearRegression(formula="a | firm", cluster="year").fit(X, Y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model.marginal_effects(X)


def test_rows_without_a_target_are_left_out_after_the_fit_too():
    model = gf.LinearRegression(formula="a * b", missing="drop").fit(X, GAPS)
    known = GAPS.notna()
    assert_allclose(model.marginal_effects(X.assign(y=GAPS)), model.marginal_effects(X[known]))
    with pytest.warns(gf.GlassfitWarning, match="leave out 12 rows of 120"):
        found = gf.compare([model], X, GAPS, cv=2, groups=X["firm"])
    expected = gf.compare([model], X[known], Y[known], cv=2, groups="firm")
    assert_allclose(found.table["rmse"], expected.table["rmse"])
    scores = gf.evaluate(model, X, GAPS, by=X["year"].to_numpy()).scores
    assert_allclose(scores["rmse"] ** 2, np.mean((model.predict(X) - GAPS) ** 2))


def test_a_table_counts_the_rows_that_were_fitted():
    weights = np.where(X.index < 20, 0, 2)
    linear = gf.LinearRegression(formula="a", cluster="firm").fit(X, Y, weights)
    found = cells(linear, poisson("a", weights), poisson("a | year", weights))
    assert found["Observations"] == ["100"] * 3
    assert found["Sum of weights"] == ["", "200", "200"]
    assert found["Clustered by"] == ["firm", "", ""]


def test_a_table_shows_no_stand_in_for_a_separated_term():
    rows = X.assign(rare=X.index < 5)
    model = gf.LogisticRegression(formula="a + rare").fit(rows, (Y > 3) | rows["rare"])
    found = cells(model)
    assert found["rare[True]"] == ["no estimate"]
    assert found["a"][0].rstrip("*") == f"{model.coef_[0]:.3f}"
    with pytest.raises(gf.GlassfitError, match="separation"):
        model.test("rare[True] = 0")


def test_a_spreadsheet_cannot_read_an_error_as_a_negative_number():
    model = poisson("a")
    error = model.coefficients_.loc["a", "std_error"]
    assert f"\n,'({error:.3f})\n" in gf.coefficient_table([model]).to_csv()


@pytest.mark.parametrize(("formula", "offered"), [("a", True), ("a | year", False)])
def test_the_negative_binomial_is_offered_only_if_it_can_be_fitted(formula, offered):
    with pytest.warns(gf.GlassfitWarning, match="overdispersed") as caught:
        poisson(formula)
    assert any("negative_binomial" in str(each.message) for each in caught) == offered


def test_a_model_without_columns_has_no_shapley_values():
    model = gf.LinearRegression(formula="y ~ 1").fit(X, Y)
    for options in ({"method": "shapley"}, {"reference": X}):
        why = model.explain(X[:2], **options)
        assert why.contributions.shape == (2, 0)
        assert_allclose([why.base, why.output], Y.mean())
    with pytest.raises(gf.GlassfitError, match="uses no columns"):
        gf.difference(model, X[:9], X[9:])


def test_a_constant_count_is_not_scored_as_the_target():
    counts = gf.GLMRegressor(family="binomial", formula="cbind(y, 40 - y) ~ a")
    shares = gf.GLMRegressor(family="binomial", formula="a")
    found = gf.compare([counts], X, Y, cv=2)
    expected = gf.compare([shares], X, Y / 40, cv=2, sample_weight=np.full(120, 40))
    assert_allclose(found.table[["rmse", "coverage"]], expected.table[["rmse", "coverage"]])
    with pytest.warns(gf.GlassfitWarning, match="same cbind"):
        assert len(gf.compare([counts, gf.LinearRegression(formula="a")], X, Y, cv=2).failures) == 1


def test_the_command_line_evaluates_counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = X.assign(s=random.binomial(X["n"], 0.4))
    model = gf.GLMRegressor(family="binomial", formula="cbind(s, n - s) ~ a").fit(X, rows["s"])
    gf.save(model, "m")
    rows.to_csv("rows.csv", index=False)
    result = CliRunner().invoke(main, ["evaluate", "m", "rows.csv", "--json"])
    squares = np.average((model.predict(X) - rows["s"] / X["n"]) ** 2, weights=X["n"])
    assert json.loads(result.stdout)["scores"]["rmse"] == pytest.approx(squares**0.5)


def test_predict_takes_trials(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shares = random.binomial(X["n"], 0.4) / X["n"]
    model = gf.GLMRegressor(family="binomial", formula="a").fit(X, shares, X["n"])
    gf.save(model, "m")
    X.to_csv("rows.csv", index=False)
    result = CliRunner().invoke(main, ["predict", "m", "rows.csv", "--weights", "n"])
    expected = model.predict_interval(X, sample_weight=X["n"])
    assert_allclose(pd.read_csv(io.StringIO(result.stdout))[list(expected)], expected)


@pytest.mark.parametrize(
    "name", ["LinearRegression-formula", "GLMRegressor-poisson", "LogisticRegression-firth"]
)
def test_models_that_the_first_release_saved_have_tests(name):
    model = gf.load(Path(__file__).parents[3] / "compatibility" / "format-1" / f"{name}.glassfit")
    table = model.coefficients_
    assert_allclose(np.diag(model.covariance_), table["std_error"] ** 2)
    assert_allclose(model.test(table.index[-1]).iloc[0], table.iloc[-1])
    if "formula" not in name:  # there, the categories are in interactions
        assert_allclose(model.contrasts("garden")["estimate"], -table["estimate"]["garden[True]"])
    assert cells(model)["Observations"] == ["90"]


def test_a_partitioned_fit_has_the_same_tests():
    frames = pytest.importorskip("dask.dataframe")
    parts = frames.from_pandas(X.assign(y=Y), npartitions=2)
    small, large = (gf.LinearRegression(formula=f, cluster="firm") for f in ("a", "a + b"))
    expected = gf.anova(small.fit(X, Y), large.fit(X, Y))
    assert_allclose(gf.anova(small, large.fit(parts, "y")), expected)
    with pytest.raises(gf.GlassfitError, match="Dask"):
        large.marginal_effects(parts)
