"""The formulas that users of R and patsy write, against R's recorded fits and statsmodels."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glassfit as gf

i = np.arange(1, 61)
X = pd.DataFrame({"x": i * 37 % 61 / 6, "z": 2.5 + 1.5 * np.sin(i)}).assign(
    w=np.maximum(0, 0.3 + np.cos(i**2)),
    g=np.array(["a", "b", "c"])[i**2 // 7 % 3],
    h=np.array(["u", "v"])[i // 4 % 2],
    k=4 + 2 * (i % 3),
)
y = (6 + 0.8 * X["x"] + 2 * (X["g"] == "b") + np.sin(i**3)).rename("y")
NEW = X[:3].assign(x=[0.1, 5, 11], w=[-1, 0, 3])
IN_R = [
    line.split("\t")
    for line in (Path(__file__).parent / "formulas_in_r.tsv").read_text("utf-8").splitlines()
]
LEFT_SIDES = {
    "y": lambda y: y,
    "log(y)": np.log,
    "log(y + 1)": np.log1p,
    "log10(y)": np.log10,
    "sqrt(y)": np.sqrt,
    "I(1 / y)": np.reciprocal,
    "scale(y)": lambda values: (values - y.mean()) / y.std(),
    "I(y^2 / 100)": lambda y: y**2 / 100,
}


def fitted(formula, rows=X, target=y, **options):
    return gf.LinearRegression(formula=formula, **options).fit(rows, target)


@pytest.mark.parametrize(
    ("formula", "estimates", "errors", "upper"), IN_R, ids=[r[0] for r in IN_R]
)
@pytest.mark.filterwarnings("ignore:Aliased")
def test_a_saved_fit_equals_r_and_explains_exactly(formula, estimates, errors, upper, tmp_path):
    gf.save(fitted(formula), tmp_path / "m")
    model = gf.load(tmp_path / "m")
    expected = np.array(
        [each.replace("NA", "nan").split() for each in (estimates, errors)], float
    ).T
    assert_allclose(model.coefficients_[["estimate", "std_error"]], expected, 1e-7, 1e-12)
    interval, explanation = model.predict_interval(NEW), model.explain(NEW)
    if upper:
        ends = LEFT_SIDES[formula.split(" ~ ")[0]](interval[["lower", "upper"]])
        assert_allclose(ends.max(axis=1), np.array(upper.split(), dtype=float), rtol=1e-7)
    total = explanation.base + explanation.contributions.sum(axis=1)
    assert_allclose(total, interval["prediction"])
    assert set(explanation.contributions) <= set(X)


@pytest.mark.parametrize(
    "formula",
    [
        'x * C(g, Treatment("b")) + C(k, Treatment(reference=8))',
        "C(g, levels=['c', 'a', 'b']) + C(k, Sum) + C(h, Helmert())",
        "np.log(x) + np.power(z, 2) + np.square(w) + np.maximum(x - 3, 0)",
        "center(x) + standardize(z) + standardize(w, ddof=1)",
        "I((x > 5) & (z < 3)) + g.isin(['a', 'c']) + np.where(h == 'u', x, 0)",
        "bs(x, knots=(3, 6), degree=2, lower_bound=0, upper_bound=12)",
        "0 + bs(x, df=5, include_intercept=True) + Q('z') + I(k // 3) + I(k % 4)",
    ],
)
def test_the_spellings_of_patsy(formula):
    oracle, model = smf.ols(f"y ~ {formula}", X.assign(y=y)).fit(), fitted(formula)
    assert_allclose(np.sort(model.coefficients_["estimate"]), np.sort(oracle.params), atol=1e-9)
    assert_allclose(model.predict(X[:9]), oracle.fittedvalues[:9])


@pytest.mark.parametrize("model", [gf.LinearRegression, gf.GLMRegressor, gf.LogisticRegression])
def test_every_model_takes_a_reference_level(model):
    target = X["z"] > 2.5 if model is gf.LogisticRegression else y
    ordered = X.assign(g=pd.Categorical(X["g"], ["b", "a", "c"]))
    expected = model(formula="x + g").fit(ordered, target).coefficients_
    found = model(formula="x + relevel(g, 'b')").fit(X, target).coefficients_
    assert list(found.index) == ["(Intercept)", "x", "g[a]", "g[c]"]
    pd.testing.assert_frame_equal(found, expected)


def test_conditions_on_dates_booleans_and_float32():
    rows = X.assign(
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(i, "D"),
        flag=X["h"] == "u",
        rate=(X["k"] / 10).astype("float32"),
    )
    model = fitted('I(day >= "2020-01-31") + I(flag * x) + I(rate > 0.6)', rows)
    by_hand = pd.DataFrame({"a": i >= 30, "b": rows["flag"] * X["x"], "c": X["k"] > 6})
    assert_allclose(model.coef_, fitted(None, by_hand).coef_)


def test_a_spline_does_not_depend_on_origin_or_units():
    moved = X.assign(x=1e6 + 1e-2 * X["x"])
    assert_allclose(fitted("ns(x, 4)", moved).coef_, fitted("ns(x, 4)").coef_, rtol=1e-6)


def test_knots_and_statistics_come_from_the_observed_values():
    rows = X.assign(x=X["x"].mask(i < 12))
    for formula in ("scale(x)", "bs(x, df=5)"):
        assert_allclose(fitted(formula, rows).coef_[:-1], fitted(formula, X[11:], y[11:]).coef_)


def test_a_condition_marks_missing_levels_and_warns_of_unknown_ones():
    model = fitted("I(g == 'a')", X.assign(g=X["g"].mask(i < 9)))
    assert list(model.coefficients_.index[1:]) == ['I(g == "a")', "g[missing]"]
    with pytest.warns(gf.GlassfitWarning) as caught:
        unseen, other = model.predict(pd.DataFrame({"g": ["new", "b"]}))
    assert unseen == other
    assert "equal to no level" in str(caught[-1].message)
    with pytest.warns(gf.GlassfitWarning, match="no level 'd'"):
        fitted("I(g %in% c('a', 'd'))")


def test_an_offset_is_a_contribution_without_error():
    explanation = fitted("x + offset(2 * z)").explain(X)
    assert_allclose(explanation.contributions["z"], 2 * (X["z"] - X["z"].mean()))
    assert not explanation.contributions_std["z"].any()


def test_an_intercept_alone_needs_no_column():
    model = fitted("y ~ 1")
    assert_allclose(model.predict(pd.DataFrame({"other": [1, 2]})), y.mean())
    assert "(Intercept)" in str(model.summary())
    rmse = gf.evaluate(model, X, y + 1).scores["rmse"]
    assert rmse == pytest.approx(np.hypot(y.std(ddof=0), 1))
    assert not model.feature_importances_.any()


def test_an_offset_alone_gives_the_overall_rate():
    model = gf.GLMRegressor(family="poisson", formula="offset(log(z))").fit(X, X["k"] // 2)
    assert np.exp(model.intercept_) == pytest.approx((X["k"] // 2).sum() / X["z"].sum())


@pytest.mark.filterwarnings("ignore:A new row is taken", "ignore:About 33% of the test")
def test_counts_are_never_scored_as_proportions():
    counts = pd.DataFrame({"s": X["k"] // 2, "n": X["k"] + i % 2})
    model = gf.GLMRegressor(family="binomial", formula="cbind(s, n - s) ~ x")
    expected = model.fit(X, counts).coefficients_
    with pytest.warns(gf.GlassfitWarning, match="not the count 's'"):
        model.fit(X.assign(n=counts["n"]), counts["s"])
    pd.testing.assert_frame_equal(model.coefficients_, expected)
    errors = model.predict(NEW) - (counts["s"] / counts["n"])[:3]
    scores = gf.evaluate(model, NEW, counts[:3]).scores
    assert scores["rmse"] == pytest.approx(np.average(errors**2, weights=counts["n"][:3]) ** 0.5)
    with pytest.raises(gf.GlassfitError, match="needs the column 'n'"):
        gf.evaluate(model, NEW, counts["s"][:3])


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("relevel(g, ref='z')", "no level 'z'"),
        ("factor(g, levels=c('a', 'b'))", "lack 'c'"),
        ("relevel(g, 'b') + x:relevel(g, 'c')", "same way"),
        ("relevel(g, 'b') + x:g", "same way"),
        ("C(g, Diff)", "no contrast Diff"),
        ("I(g > 'a')", "is a category"),
        ("I(x == 'a')", "only be compared"),
        ("I(1 < x < 5)", "cannot be read"),
        ("bs(x, df=2)", "from 3 to"),
        ("bs(x, df=9, knots=5)", "either df or"),
        ("ns(x, knots=c(2, 50))", "between its boundaries"),
        ("ns(x, knots=z)", "Write out the values"),
        ("bs(x, dff=4)", "Did you mean 'df'"),
        ("cr(x, df=4)", r"use ns\("),
        ("cut(x, c(1, 5, 9))", "undefined where x = "),
        ("scale(x - x)", "standard deviation"),
        ("x:offset(z)", "only be added"),
        ("x - offset(z)", "only be added"),
        ("log(bs(x))", "must stand alone"),
        ("y ~ 0", "at least one column"),
        ("cbind(y, k) ~ x", "family='binomial'"),
    ],
)
def test_a_mistake_is_named(formula, said):
    with pytest.raises(gf.GlassfitError, match=said):
        fitted(formula)


def test_partitions_give_the_same_fit_or_a_refusal_by_name():
    dd = pytest.importorskip("dask.dataframe")
    table = X.assign(y=y.mask(i == 7), z=X["z"].mask(i > 40))
    parts = dd.from_pandas(table, npartitions=3)
    formula = "log(y) ~ scale(x) + ns(z, knots=2) + relevel(g, 'c') + I(h == 'u') + offset(w)"
    whole = fitted(formula, table.drop(columns="y"), table["y"], missing="drop")
    split = fitted(formula, parts, "y", missing="drop")
    pd.testing.assert_frame_equal(split.coefficients_, whole.coefficients_)
    assert "left out 21 rows of 60" in str(split.summary())
    assert fitted("y ~ 1", parts, "y", missing="drop").intercept_ == pytest.approx(
        table["y"].mean()
    )
    with pytest.raises(gf.GlassfitError, match=r"bs\(x, df=5\) cannot be computed from partitions"):
        fitted("bs(x, df=5)", parts, "y", missing="drop")
