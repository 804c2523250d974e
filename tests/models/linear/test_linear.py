"""LinearRegression's inference against statsmodels, and what it says of awkward data."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import glassfit as gf
from tests.tables import mixed_table, smooth_table

RNG = np.random.default_rng(1)
X, y = smooth_table(160)
X["g"] = RNG.choice(["p", "q", "r"], len(X))
DATA, WEIGHTS, FIRMS = X.assign(y=y), RNG.uniform(0.5, 3, len(X)), np.arange(len(X)) % 40


def cautioned(match):
    return pytest.warns(gf.GlassfitWarning, match=match)


def text_of(model):
    return " ".join(str(model.summary()).split())


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("kind", ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_inference_matches_statsmodels(kind, weights):
    oracle = smf.wls("y ~ a + b + c + g", DATA, weights=1 if weights is None else weights)
    if kind == "cluster":
        model = gf.LinearRegression(cluster="firm", level=0.9).fit(X.assign(firm=FIRMS), y, weights)
        oracle = oracle.fit(cov_type="cluster", cov_kwds={"groups": FIRMS}, use_t=True)
    else:
        model = gf.LinearRegression(covariance=kind, level=0.9).fit(X, y, weights)
        oracle = oracle.fit(cov_type=kind.replace("classical", "nonrobust"), use_t=True)
    parts = [oracle.params, oracle.bse, oracle.tvalues, oracle.pvalues, oracle.conf_int(0.1)]
    expected = pd.concat(parts, axis=1).loc[["Intercept", "a", "b", "c", "g[T.q]", "g[T.r]"]]
    assert_allclose(model.coefficients_, expected, rtol=1e-8)
    assert_allclose(model.importance_, sorted(oracle.tvalues[1:].abs(), reverse=True))
    found, whole = model.statistics_, oracle.f_test("g[T.q] = 0, g[T.r] = 0")
    assert_allclose(
        [found[key] for key in ("r2", "adj_r2", "f", "log_likelihood", "aic")],
        [oracle.rsquared, oracle.rsquared_adj, oracle.fvalue, oracle.llf, oracle.aic + 2],
    )
    assert_allclose(model.column_tests_.loc["g"], [whole.fvalue, 2, whole.df_denom, whole.pvalue])
    assert_allclose(model.predict(X), oracle.fittedvalues)


def test_intervals_follow_the_new_rows_weights():
    model = gf.LinearRegression().fit(X, y, WEIGHTS)
    oracle = smf.wls("y ~ a + b + c + g", DATA, weights=WEIGHTS).fit()
    expected = oracle.get_prediction(DATA, weights=WEIGHTS).summary_frame()
    mean = model.predict_interval(X, kind="mean")
    assert_allclose(mean, expected[["mean", "mean_ci_lower", "mean_ci_upper"]])
    new = model.predict_interval(X, sample_weight=WEIGHTS)
    assert_allclose(new, expected[["mean", "obs_ci_lower", "obs_ci_upper"]])
    with cautioned("taken to have weight 1"):
        assert_allclose(model.predict_interval(X), model.predict_interval(X, sample_weight=1))


def test_a_row_of_zero_weight_is_as_if_absent():
    weights = WEIGHTS * (X.index >= 30)
    whole = gf.LinearRegression(covariance="HC3").fit(X, y, weights)
    part = gf.LinearRegression(covariance="HC3").fit(X[30:], y[30:], weights[30:])
    assert_allclose(whole.coefficients_, part.coefficients_)
    assert whole.statistics_ == pytest.approx(part.statistics_)


def test_without_an_intercept_the_first_category_keeps_every_level():
    rows = X.assign(h=X["a"] > 0)
    model = gf.LinearRegression(fit_intercept=False).fit(rows, y)
    assert list(model.coefficients_.index) == ["a", "b", "c", "g[p]", "g[q]", "g[r]", "h[True]"]
    assert model.intercept_ == 0
    assert_allclose(model.predict(rows), gf.LinearRegression().fit(rows, y).predict(rows))
    assert "levels are all zero" in text_of(model)


def test_a_contrast_between_two_rows_has_the_covariance_of_its_terms():
    oracle = smf.ols("y ~ a + b + c + g", DATA).fit()
    this, that = X[:1].assign(g="r"), X.iloc[1].to_dict() | {"g": "q"}
    model = gf.LinearRegression().fit(X, y)
    found = model.explain(this, reference=that, covariance=True)
    contrast = oracle.t_test("g[T.r] - g[T.q]")
    assert_allclose(found.contributions["g"], contrast.effect)
    assert_allclose(found.contributions_std["g"], contrast.sd.ravel())
    assert_allclose(
        found.contributions_std.iloc[0] ** 2, found.contributions_covariance[0].diagonal()
    )
    assert_allclose(found.weights_covariance[0], oracle.cov_params().iloc[3:, 3:])
    assert_allclose(found.base, model.predict(pd.DataFrame([that])))


def test_a_large_table_is_not_copied_and_leaves_its_checks_for_later():
    rows = RNG.normal(size=(110_000, 20))
    target = rows.sum(axis=1) + RNG.normal(size=len(rows))
    tracemalloc.start()
    model = gf.LinearRegression().fit(rows, target)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 2
    assert_allclose(model.coef_, 1, atol=0.02)
    assert "run diagnose" in text_of(model)


@pytest.mark.parametrize(
    ("extra", "said"),
    [
        (3.0, "'extra' is constant"),
        ("same", "constant category: 'extra'"),
        (X["b"].astype("float32"), "'extra' repeats 'b'"),
        (X["a"] - 2 * X["c"], "'extra' is a combination of 'a', 'c'"),
        (X["g"].str.upper(), r"'extra\[Q\]' repeats 'g\[q\]'"),
    ],
    ids=["constant", "one level", "float32 copy", "combination", "relabelled"],
)
def test_a_redundant_column_is_named_with_its_cause(extra, said):
    with cautioned(said):
        model = gf.LinearRegression().fit(X.assign(extra=extra), y)
    assert_allclose(model.coefficients_[:6], gf.LinearRegression().fit(X, y).coefficients_)
    assert model.coefficients_[6:].isna().all(axis=None)
    assert np.isnan(model.column_tests_.loc["extra", "p_value"])
    assert (model.notes(X.assign(extra=extra)) == "").all()
    assert "Caution" in text_of(model)


def test_a_row_that_breaks_an_alias_gets_a_note():
    rows = X.assign(total=X["a"] + X["b"])
    with cautioned("'total'"):
        model = gf.LinearRegression().fit(rows, y)
    notes = model.notes(rows[:2].assign(total=rows["total"][:2].add([0, 0.1])))
    assert notes[0] == ""
    assert "left 'total' without an estimate" in notes[1]


@pytest.mark.parametrize(
    ("rows", "target", "said"),
    [
        (X, X["a"] * 3 + 0.1, "give the target exactly"),
        (X, y * 0 + 2, "target is constant"),
        (X[:3].drop(columns="g"), y[:3], "only 3 rows.*RidgeRegression.*'c'"),
    ],
    ids=["exact", "constant", "wide"],
)
def test_an_exact_fit_has_no_inference(rows, target, said):
    with cautioned(said):
        model = gf.LinearRegression(covariance="HC3").fit(rows, target)
    assert_allclose(model.predict(rows), target)
    assert model.coefficients_.drop(columns="estimate").isna().all(axis=None)
    assert model.predict_interval(rows)["lower"].isna().all()
    assert model.explain(rows).contributions_std is None
    assert "Assumptions" not in text_of(model)
    diagnosis = model.diagnose(rows, target)
    assert "not tested" in str(diagnosis)
    with pytest.raises(gf.GlassfitError, match="exact"):
        diagnosis.plot()


def test_a_table_of_one_constant_category_gives_the_mean():
    rows = X[["g"]].assign(g="same")
    with cautioned("constant"):
        model = gf.LinearRegression().fit(rows, y)
    assert_allclose(model.explain(rows).output, y.mean())
    assert "(Intercept)" in text_of(model)


def test_robust_errors_say_where_they_are_not():
    with cautioned("1 row of leverage 1"):
        gf.LinearRegression(covariance="HC3").fit(X.assign(g=["rare", *X["g"][1:]]), y)
    with cautioned(r"no standard error for '\(Intercept\)'"):
        gf.LinearRegression(covariance="HC0").fit(X[["g"]], y.mask(X["g"] == "p", 1.0))
    with cautioned("only 3 clusters"):
        gf.LinearRegression(cluster="g").fit(X, y)
    with cautioned(r"single out one cluster of 'f', alone or together: 'f\[1\]'"):
        gf.LinearRegression(cluster="f", formula="a + C(f)").fit(X.assign(f=FIRMS), y)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"covariance": "hc3"}, "must be one of"),
        ({"covariance": "cluster"}, "need cluster"),
        ({"covariance": "HC1", "cluster": "g"}, "Choose cluster or"),
        ({"cluster": "G"}, "Did you mean 'g'"),
        ({"cluster": ["g", "g"]}, "different columns"),
        ({"lags": 2}, "only with covariance='HAC'"),
        ({"covariance": "HAC", "lags": -1}, "lags must be a whole number"),
        ({"covariance": "HAC", "lags": 10**6}, "less than the number of rows"),
        ({"cluster": "one"}, "at least 2 clusters"),
        ({"cluster": "gappy"}, "missing in 1 row, first in row 4"),
        ({"level": 95}, "level"),
        ({"fit_intercept": "no"}, "fit_intercept"),
    ],
)
def test_bad_options_are_refused(options, said):
    rows = X.assign(one=1, gappy=X["g"].mask(X.index == 4))
    with pytest.raises(gf.GlassfitError, match=said):
        gf.LinearRegression(**options).fit(rows, y)


def test_an_interval_below_zero_says_lower():
    rows, target = mixed_table()
    model = gf.LinearRegression().fit(rows, -target)
    *_, low, high = -model.coefficients_.loc["size"]
    assert f"unit of size ({high:.4g} to {low:.4g} lower)" in text_of(model)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a + b * g", {"a": "", "b": "at g = no", "g[yes]": "at b = 0", "b:g[yes]": ""}),
        ("g + g:log(b)", {"g[yes]": "at log(b) = 0"}),
        ("a * b * g", {"a": "at b = 0, g = no", "a:b": "at g = no", "a:b:g[yes]": ""}),
    ],
)
def test_a_term_inside_an_interaction_says_where_it_applies(formula, expected):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.uniform(1, 2, (60, 2)), columns=["a", "b"]).assign(g=["no", "yes"] * 30)
    model = gf.LinearRegression(formula=formula).fit(rows, rng.normal(size=60))
    table = str(model.summary()).partition("Coefficients\n")[2].partition("\n\n")[0]
    shown = {line.split()[0]: " ".join(line.split()[7:]) for line in table.splitlines()}
    assert {term: shown[term] for term in expected} == expected


@pytest.mark.parametrize("kind", [gf.LinearRegression, gf.LogisticRegression, gf.GPXRegressor])
def test_a_name_for_the_target_is_refused_with_the_remedy(kind):
    with pytest.raises(gf.GlassfitError, match=r"drop\(columns='price'\), y=table\['price'\]"):
        kind().fit(pd.DataFrame({"area": [1, 2, 3, 4], "price": [2, 4, 5, 9]}), "price")


def test_the_summary_puts_each_weight_into_words():
    model = gf.LinearRegression().fit(*mixed_table())
    estimate, *_, low, high = model.coefficients_.loc["size"]
    text = text_of(model)
    assert (
        f"price is {estimate:.4g} higher for each extra unit of size "
        f"({low:.4g} to {high:.4g} higher)" in text
    )
    for phrase in (
        "lower where colour is red rather than blue",
        "for each day that built is later",
        "where income is missing rather than",
        "need not be a cause",
    ):
        assert phrase in text


def test_the_weights_plot_is_the_same_in_any_units():
    def drawn(rows):
        axes = gf.LinearRegression().fit(rows, y).plot("weights").axes[0]
        return [label.get_text() for label in axes.get_yticklabels()], axes.lines[0].get_xdata()

    (labels, sizes), (other_labels, other_sizes) = drawn(X), drawn(X.assign(b=X["b"] * 1000))
    assert labels[3:] == ["g[q]", "g[r]"]
    assert labels[1] != other_labels[1]
    assert_allclose(sizes, other_sizes)


def test_the_summary_of_a_wide_table_is_capped():
    rows = RNG.normal(size=(200, 120))
    text = text_of(gf.LinearRegression().fit(rows, 5 * rows[:, -1] + RNG.normal(size=200)))
    assert text.count("for each extra unit") == 20
    assert "unit of x119" in text
    assert "coefficients_ has all 121" in text


def test_a_term_within_one_cluster_is_named():
    rows = X[["a"]].assign(firm=FIRMS, treated=FIRMS == 7, half=FIRMS < 20)
    with cautioned(r"one cluster of 'firm', alone or together: 'treated\[True\]'\. "):
        gf.LinearRegression(cluster="firm").fit(rows, y)
    gf.LinearRegression(cluster="firm", formula="a + half + firm").fit(rows, y)


def test_many_aliases_among_other_terms_leave_the_fit_alone():
    rows = X.assign(town=pd.Categorical(FIRMS), region=pd.Categorical(FIRMS // 4))
    with cautioned("Aliased"):
        model = gf.LinearRegression(formula="region + town + a + b").fit(rows, y)
    oracle = smf.ols("y ~ town + a + b", rows.assign(y=y)).fit()
    assert model.coefficients_["estimate"].isna().sum() == 9
    assert_allclose(model.predict(rows), oracle.fittedvalues)
    assert_allclose(model.coefficients_["std_error"][-2:], oracle.bse[-2:])


@pytest.mark.parametrize(
    "rows",
    [np.zeros((2, 5_001)), pd.DataFrame({j: pd.Categorical(range(1_000)) for j in range(6)})],
    ids=["columns", "levels"],
)
def test_too_many_terms_are_refused(rows):
    with pytest.raises(gf.GlassfitError, match=r"limit is 5,000.*LassoRegression"):
        gf.LinearRegression().fit(rows, np.arange(len(rows)))
