"""Formulas: their terms, their refusals, and how their predictions are explained."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import glassfit as gf
from tests.tables import smooth_table

RNG = np.random.default_rng(2)
X, y = smooth_table(120)
X = X.assign(
    c=np.exp(X["c"]),
    g=RNG.choice(["p", "q", "r"], len(X)),
    h=RNG.choice(["u", "v"], len(X)),
    k=RNG.choice([4.0, 6.0, 6.0, 8.0], len(X)),
)


def fitted(formula, rows=X, target=y):
    return gf.LinearRegression(formula=formula).fit(rows, target)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ b:a + a + b", "1 a b b:a"),
        ("a * g", "1 a g[q] g[r] a:g[q] a:g[r]"),
        ("a:g", "1 a:g[p] a:g[q] a:g[r]"),
        ("h / a", "1 h[v] h[u]:a h[v]:a"),
        ("g * h - 1", "g[p] g[q] g[r] h[v] g[q]:h[v] g[r]:h[v]"),
        ("0 + g:h", "g[p]:h[u] g[q]:h[u] g[r]:h[u] g[p]:h[v] g[q]:h[v] g[r]:h[v]"),
        ("h + h:g", "1 h[v] h[u]:g[q] h[v]:g[q] h[u]:g[r] h[v]:g[r]"),
        ("(a + b + c)^2 - a:c", "1 a b c a:b b:c"),
        ("(a + b) ** 999999999 + 0", "a b a:b"),
        (". - g - k + factor(k)", "1 a b c h[v] k[6] k[8]"),
        ("-1 + I(a**2) + log( c )", "I(a^2) log(c)"),
    ],
)
def test_terms_are_coded_and_ordered_as_in_r(formula, terms):
    expected = ["(Intercept)" if term == "1" else term for term in terms.split()]
    assert list(fitted(formula).coefficients_.index) == expected


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("a * g * h + C(k)", None),
        ("g / (a + b) - 1", None),
        ("a:g + g:h - 1", "a:g + g * h"),
        ("log(c):h + sqrt(c) + abs(a)", "np.log(c):h + np.sqrt(c) + np.abs(a)"),
        ("log1p(c) + exp(-a) + log2(k)", "np.log1p(c) + np.exp(-a) + np.log2(k)"),
        ("I(-a^2 / (c + 1e-1) - .5 * b) + b", "I(-a**2 / (c + 0.1) - 0.5 * b) + b"),
        ("poly(log10(c), 2) * g", "(np.log(c) + I(np.log(c)**2)) * g"),
        ("poly(a, degree=3, raw=TRUE) - 1", "a + I(a**2) + I(a**3) - 1"),
    ],
)
def test_fits_match_statsmodels_and_survive_saving(ours, theirs, tmp_path):
    gf.save(fitted(ours), tmp_path / "m")
    model, oracle = gf.load(tmp_path / "m"), smf.ols(f"y ~ {theirs or ours}", X.assign(y=y)).fit()
    expected = oracle.get_prediction().summary_frame()[["mean", "obs_ci_lower", "obs_ci_upper"]]
    assert_allclose(model.predict_interval(X), expected, atol=1e-9)
    assert_allclose(model.explain(X).output, oracle.fittedvalues, atol=1e-9)
    assert model.explain(X[:0]).output.shape == (0,)
    assert str(model.summary()) == str(fitted(ours).summary())


def test_poly_is_orthonormal_at_any_origin():
    a = (X["a"] + 1e9) - 1e9
    q, r = np.linalg.qr(np.vander(a, 7, increasing=True))
    expected = (q * np.sign(r.diagonal())).T[1:] @ y
    assert_allclose(fitted("poly(a, 6)", X.assign(a=a + 1e9)).coef_, expected, rtol=1e-9)


def test_any_name_will_do():
    names = {"a": "a b", "b": "a_b", "c": "Sepal.Width", "g": "class", "h": "~`", "k": 7}
    model = fitted("I(`a b` * a_b) + log(Sepal.Width) + class + C(`7`)", X.rename(columns=names))
    assert_allclose(model.coef_, fitted("I(a * b) + log(c) + g + C(k)").coef_)


def test_arrays_keep_their_positions():
    rows = X[["a", "k"]].to_numpy()
    model = fitted("anything ~ x0 + C(x1)", rows, y.to_numpy())
    assert_allclose(model.predict(rows), fitted("a + C(k)").predict(X))
    assert not hasattr(model, "feature_names_in_")


def test_an_interaction_is_tested_whole():
    full, additive = (smf.ols(f, X.assign(y=y)).fit() for f in ("y ~ b * g", "y ~ b + g"))
    tests = fitted("b * g").column_tests_
    assert tests["df"].to_dict() == {"b": 3, "g": 4, "b:g": 2}
    assert_allclose(tests.loc["b:g", ["statistic", "p_value", "df"]], full.compare_f_test(additive))


def test_numbers_as_a_category_behave_as_one():
    model = fitted("a + C(k)")
    assert X["k"].dtype == float
    with pytest.warns(gf.GlassfitWarning, match="not seen"):
        explanation = model.explain(pd.DataFrame({"a": 0, "k": [4, 5]}))
    assert explanation.reference["k"] == 6
    assert list(explanation.weights) == ["a"]
    assert explanation.output[1] == pytest.approx(model.predict(X.assign(a=0)).mean())


def test_a_missing_value_is_filled_before_the_arithmetic_and_gets_an_indicator():
    rows = X.assign(c=X["c"].mask(X.index < 9))
    by_hand = X.assign(c=rows["c"].fillna(rows["c"].mean()), gap=rows["c"].isna() * 1)
    model = fitted("log(c) * a", rows)
    assert "c[missing]" in model.coefficients_.index
    assert_allclose(
        model.explain(rows).output, fitted("log(c) * a + gap", by_hand).predict(by_hand)
    )


def test_only_what_columns_do_together_is_shared():
    model = fitted("a * b + c")
    explanation = model.explain(X)
    weight_a, _, weight_c, joint = model.coef_
    a, b = (X[name] - X[name].mean() for name in "ab")
    expected = (weight_a + joint * X["b"].mean()) * a + joint * a * b / 2
    assert_allclose(explanation.contributions["a"], expected)
    assert_array_equal(explanation.weights.iloc[0], [np.nan, np.nan, weight_c])
    assert fitted("a * b").explain(X).weights is None


def test_contributions_ignore_origins_and_the_first_level():
    moved = X.assign(a=X["a"] + 2020, b=5 - X["b"], g=X["g"].replace("p", "z"))
    first, second = (fitted("a * b * g", rows).explain(rows) for rows in (X, moved))
    assert_allclose(second.contributions, first.contributions, atol=1e-8)
    assert_allclose(second.contributions_std, first.contributions_std, atol=1e-8)


def test_contributions_add_up_where_a_mixture_of_rows_is_undefined():
    rows = X.assign(b=X["a"] + X["c"])
    model = fitted("log(b - a)", rows)
    assert_allclose(model.explain(rows).output, model.predict(rows))


def test_an_undefined_term_spoils_only_its_own_row_and_says_so():
    model, rows = fitted("log(c) + a"), X[:3].assign(c=[1, 0, 2])
    with pytest.warns(gf.GlassfitWarning, match=r"NaN for 1 row, first for row 1: log\(c\)"):
        results = (
            model.predict(rows),
            model.predict_interval(rows).upper,
            model.explain(rows).output,
        )
    assert_array_equal(np.isnan(results), [[False, True, False]] * 3)
    assert "undefined where c = 0" in model.notes(rows)[1]


def test_a_logarithm_is_read_as_a_doubling():
    model = fitted("log(c)")
    change = np.diff(model.predict(pd.DataFrame({"c": [1, 2]})))[0]
    assert f"{abs(change):.4g} {'higher' if change > 0 else 'lower'} for each doubling of c" in str(
        model.summary()
    )


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        ("log(a)", r"log\(a\) is undefined where a = -[\d.]+, in row \d+"),
        ("A + b", "Did you mean 'a'"),
        ("sqr(c)", "Did you mean 'sqrt'"),
        ("price ~ a", "target is 'y'"),
        ("log(y / c) ~ a", "target alone"),
        ("a ~ b ~ c", "only one ~"),
        ("a +", "cannot be read"),
        ("a b", "cannot be read"),
        ("a + (1 | g)", "no random effects"),
        ("(" * 2000 + "a" + ")" * 1999, "cannot be read"),
        ("a + b^2", r"I\(x\^2\)"),
        ("2 * a", "no column in it"),
        ("", "at least one column"),
        ("a - a", "at least one column"),
        ("log(g)", "'g' is a category"),
        ("k + C(k)", "inside C"),
        ("poly(k, 3)", "there are 3"),
        ("poly(a, 99)", "1 to 20"),
        ("sqrt(c, 2)", "1 argument"),
        ("b + a > 0", "inside I"),
        ("I(a[0])", "cannot be read"),
        ("open('notes')", "no function 'open'"),
        (["a", "b"], "must be text"),
    ],
    ids=lambda text: str(text)[:12],
)
def test_a_bad_formula_is_refused(formula, said):
    with pytest.raises(gf.GlassfitError, match=said):
        fitted(formula)


def test_size_is_bounded():
    wide = RNG.normal(size=(len(y), 40))
    with pytest.raises(gf.GlassfitError, match="limit of 2,000 terms"):
        fitted(".^40", wide)
    with pytest.raises(gf.GlassfitError, match="at most 10 columns"):
        fitted(":".join(f"x{j}" for j in range(11)), wide)
    with pytest.raises(gf.GlassfitError, match="1,728,000 terms"):
        fitted("C(a):C(b):C(c)")


def test_a_column_that_was_left_out_is_needed_only_if_named():
    rows = X.assign(id=[f"A{i}" for i in X.index])
    with pytest.warns(gf.GlassfitWarning, match="left out"):
        assert_allclose(fitted(".", rows).coef_, fitted(None).coef_)
    with pytest.warns(gf.GlassfitWarning), pytest.raises(gf.GlassfitError, match=r"needs.*'id'"):
        fitted("a + id", rows)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("term", "origin"), [("log({})", 1), ("I({} - 2000)", 2000), ("poly({}, 2)", 2000), ("{}:g", 9)]
)
def test_a_float32_copy_is_aliased_through_any_arithmetic(term, origin, dtype):
    exact = origin * (1 + X["a"] / 1000)
    rows = X.assign(a=exact, b=exact.astype("float32").astype(dtype))
    with pytest.warns(gf.GlassfitWarning, match="Aliased"):
        both = fitted(f"{term.format('a')} + {term.format('b')}", rows)
    assert_allclose(both.coefficients_.dropna(), fitted(term.format("a"), rows).coefficients_, 1e-6)


def test_whole_numbers_in_float32_lose_no_power():
    years, formula = pd.DataFrame({"t": 1990 + X.index % 30}), "t + I(t^2) + I(t^3)"
    assert_allclose(fitted(formula, years.astype("float32")).coef_, fitted(formula, years).coef_)
