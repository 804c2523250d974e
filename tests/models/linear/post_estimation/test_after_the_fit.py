"""Hypotheses, contrasts, nested models and tables, against statsmodels and SciPy."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import stats

import glassfit as gf
from glassfit.cli.main import main

random = np.random.default_rng(0)
X = pd.DataFrame(random.normal(size=(200, 2)), columns=["a", "b"]).assign(
    g=random.choice(["p", "q - 1", "r"], 200), firm=np.arange(200) % 40, k=np.arange(200) % 3
)
Y = pd.Series(random.poisson(np.exp(1 + 0.3 * X["a"]) * random.gamma(3, 1 / 3, 200)), name="y")
BOTH = X.assign(y=Y)


def linear(formula, X=X, y=Y, **options):
    return gf.LinearRegression(formula=formula, **options).fit(X, y)


def glm(formula, family="poisson", **options):
    return gf.GLMRegressor(formula=formula, family=family, **options).fit(X, Y)


pytestmark = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")


@pytest.mark.parametrize("covariance", ["classical", "HC3"])
def test_hypotheses_equal_statsmodels(covariance):
    model = linear("g + a + b + a:b", covariance=covariance)
    kind = covariance.replace("classical", "nonrobust")
    theirs = smf.ols("y ~ g + a + b + a:b", BOTH).fit(cov_type=kind, use_t=True)
    assert_allclose(model.covariance_, theirs.cov_params(), rtol=1e-8)
    one = theirs.t_test(([[1, -2, 0, 0, 0, 0.5]], [1]))
    found = model.test("(Intercept) + a:b / 2 = 2 * (g[q - 1] + .5)")
    assert list(found) == list(model.coefficients_)
    expected = [one.effect.item() - 1, one.sd.item(), one.tvalue.item(), one.pvalue.item()]
    assert_allclose(found.iloc[0, :4], expected)
    joint = theirs.f_test(np.eye(6)[3:5])
    for given in (["a = 0", "b"], "a = b = 0", "a = 0, b = 0; a + b = 0"):
        assert_allclose(model.test(given).iloc[0, 2:4], [joint.fvalue, joint.pvalue])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("c = 0", "'c', which is not a term"),
        ("g[p] = 0", "reference level"),
        ("I(2*a) = 0", "aliased"),
        ("a * b = 0", "not linear"),
        ("a = 0, a = 1", "contradict"),
        ("a - a = 0", "cancel"),
        ("a > 0", "two-sided"),
        ("a b", "operator"),
        ("a =", "missing"),
        ("__import__('os')", "not a term"),
    ],
)
def test_bad_hypotheses_name_their_cause(text, cause):
    with pytest.raises(gf.GlassfitError, match=cause):
        linear("a + b + g + I(2 * a)").test(text)


def test_what_has_no_test_is_refused():
    with pytest.raises(gf.GlassfitError, match="too few clusters"):
        linear("a * b", cluster="k").test("a = b = a:b = 0")
    with pytest.raises(gf.GlassfitError, match="absorbed"):
        linear("a | firm").test("firm[3] = 0")
    assert not hasattr(gf.RidgeRegression().fit(X, Y), "covariance_")


def test_three_classes():
    y = Y.clip(1, 3)
    small, model = (gf.LogisticRegression(formula=f).fit(X, y) for f in ("a", "a + b"))
    theirs = sm.MNLogit(y, sm.add_constant(X[["a", "b"]])).fit(disp=0)
    assert_allclose(model.covariance_, theirs.cov_params(), rtol=1e-5)
    assert model.covariance_.index.equals(model.coefficients_.index)
    assert_allclose(model.test("3:b = 0").iloc[0], model.coefficients_.loc[3, "b"])
    assert gf.anova(small, model)["df"].iloc[1] == 2


def test_contrasts_equal_tukeys_test():
    found = linear("g").contrasts("g")
    theirs, pairs = stats.tukey_hsd(*(y for _, y in Y.groupby(X["g"]))), np.triu_indices(3, 1)
    assert_allclose(found["p_value"], theirs.pvalue[pairs])
    assert_allclose(found["lower"], theirs.confidence_interval().low[pairs])
    raw, holm = (linear("g").contrasts("g", adjust=a)["p_value"] for a in ("none", "holm"))
    assert_allclose(holm, sm.stats.multipletests(raw, method="holm")[1])
    assert linear("h + g", X.assign(h=X["g"] == "r")).contrasts("g")["estimate"].count() == 1


@pytest.mark.parametrize(
    ("small", "large", "patsy"),
    [
        ("1", "a + g", "a + g"),
        ("a", "poly(a, 3)", "a + I(a**2) + I(a**3)"),
        ("k", "C(k)", "C(k)"),
        ("I(a + b)", "a + b", "a + b"),
        ("g", "0 + g + a", "g + a"),
        ("a", "a + b | firm", "a + b + C(firm)"),
    ],
)
def test_the_f_test_equals_statsmodels(small, large, patsy):
    theirs = smf.ols(f"y ~ {patsy}", BOTH).fit().compare_f_test(smf.ols(f"y ~ {small}", BOTH).fit())
    found = gf.anova(linear(small), linear(large, X[::-1], Y[::-1])).iloc[1]
    assert_allclose(found[["statistic", "p_value", "df"]], theirs)


def test_likelihood_ratio_and_wald_tests():
    for family in ("poisson", "negative_binomial"):
        small, large = glm("a", family), glm("a + g", family)
        gain = 2 * (large.statistics_["log_likelihood"] - small.statistics_["log_likelihood"])
        assert_allclose(gf.anova(small, large)["p_value"].iloc[1], stats.chi2.sf(gain, 2))
    for fit, effects in [(linear, ""), (glm, ""), (linear, "| firm"), (glm, "| firm")]:
        small, large = (fit(f + effects, cluster="firm") for f in ("I(a + b)", "a + b"))
        assert_allclose(gf.anova(small, large)["p_value"].iloc[1], large.test("a = b")["p_value"])


def test_anova_refuses_what_it_cannot_compare():
    shuffled = pd.Series(random.permutation(Y), name="y")
    for small, large, cause in [
        (linear("a"), linear("b + g"), "not nested"),
        (linear("a + b"), linear("a"), "smaller model first"),
        (linear("a"), linear("a"), "nothing to test"),
        (linear("a", X[1:], Y[1:]), linear("a + b"), "different rows"),
        (linear("a", X[1:], Y[1:]), linear("a + b", X[:-1], Y[:-1]), "different rows"),
        (linear("a", y=shuffled), linear("a + b"), "different rows"),
        (linear("log(y + 1) ~ a"), linear("a + b"), "left sides"),
        (linear("a + C(firm)"), linear("a + b | firm"), "same way in both"),
        (glm("a"), glm("a + b", "negative_binomial"), "families"),
        (glm("a + offset(k)"), glm("a + b"), "offsets"),
        (linear("a", covariance="HC1"), linear("a + b"), "different standard errors"),
    ]:
        with pytest.raises(gf.GlassfitError, match=cause):
            gf.anova(small, large)


def test_names_stay_text_in_every_format():
    name = "=<b>a_1|&%\\x"
    table = X[["a", "b"]].rename(columns={"a": name})
    model = gf.LinearRegression().fit(table, Y)
    result = gf.coefficient_table({"<i>": model, "slopes": model.marginal_effects(table)})
    assert name in result.to_text()
    assert "<b>" not in result.to_html() + result.to_markdown()
    assert "<i>" not in result.to_html() + result.to_markdown()
    assert r"a\_1\|&amp;%\\x" in result.to_markdown()
    assert r"a\_1\textbar{}\&\%\textbackslash{}x" in result.to_latex()
    cell = f"{model.coef_[0]:.3f}***"
    assert [f"'{name}", cell, cell] in list(csv.reader(io.StringIO(result.to_csv())))


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.to_csv("rows.csv", index=False)
    gf.save(linear("a"), "small")
    gf.save(linear("a + g | firm"), "large")
    for command, expected in [
        ("test large a=0 g[r]=0", "(F)"),
        ("contrasts large g --json", '"p - r"'),
        ("anova small large", "p_value"),
        ("marginal-effects large rows.csv --columns a --output slopes.csv", ""),
        ("coefficient-table small large slopes.csv --format csv", "firm fixed effects,No,Yes,\n"),
    ]:
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert expected in result.output
