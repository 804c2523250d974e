import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.exceptions import ConvergenceWarning

import glassfit as gf
from glassfit.models.glm import orthonormal_terms, separation
from glassfit.numerics import irls

quiet = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")


def classes(count=2, rows=200, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"])
    scores = strength * X.to_numpy() @ rng.normal(size=(2, count)) + rng.gumbel(size=(rows, count))
    return X, scores.argmax(axis=1)


@quiet
@pytest.mark.parametrize("name", ["birthwt", "warpbreaks"])
def test_r(data_folder, name):
    case = json.loads((data_folder / "r" / "reference.json").read_text())["glm"][name]
    table = pd.read_csv(data_folder / "r" / case["data"])
    X, binomial = table[case["features"]], case["family"] == "binomial"
    model = gf.LogisticRegression() if binomial else gf.GLMRegressor(family=case["family"])
    found = model.fit(X, table[case["target"]]).coefficients_
    assert list(found.index[1:]) == case["terms"][1:]
    keys = ["coef", "se", "z", "p", "ci_low", "ci_high"]
    assert_allclose(found.T, [case[key] for key in keys], rtol=1e-8)
    ours = {"df_resid": "df_residual", "loglik": "log_likelihood"}
    for key in ("deviance", "null_deviance", "df_resid", "loglik", "aic", "bic"):
        assert_allclose(model.statistics_[ours.get(key, key)], case[key], rtol=1e-9)
    fitted = model.predict_proba(X)[:, 1] if binomial else model.predict(X)
    assert_allclose(fitted, case["fitted"], rtol=1e-8)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("intercept", [True, False])
def test_statsmodels(count, intercept):
    X, y = classes(count)
    model = gf.LogisticRegression(fit_intercept=intercept).fit(X, y)
    peer = sm.MNLogit(y, sm.add_constant(X.to_numpy()) if intercept else X.to_numpy()).fit(disp=0)
    table = model.coefficients_
    for ours, theirs in (("estimate", peer.params), ("std_error", peer.bse)):
        assert_allclose(table[ours], theirs.T.ravel(), rtol=1e-7)
    assert_allclose(model.predict_proba(X), peer.predict(), rtol=1e-7)
    assert_allclose([model.statistics_[k] for k in ("aic", "bic")], [peer.aic, peer.bic])
    if intercept:  # statsmodels' null model always has one
        assert_allclose(model.statistics_["r2"], peer.prsquared, rtol=1e-6)
        assert_allclose(model.statistics_["f_p_value"], peer.llr_pvalue, rtol=1e-4)
    assert_allclose(model.odds_ratios_, np.exp(table[["estimate", "lower", "upper"]]))
    assert table.index.names == ["class", "term"][count == 2 :]
    explanation = model.explain(X, target_class=1)
    assert_allclose(
        explanation.output,
        (X.to_numpy() @ model.coef_.T + model.intercept_).T[() if count == 2 else 1],
    )
    # The log-odds of class 1, or its score less the average, from those against class 0.
    contrast = np.ones(1) if count == 2 else np.eye(count - 1)[0] - 1 / count
    picked = np.kron(contrast, np.eye(2 + intercept)[-1])
    expected = np.sqrt(picked @ peer.cov_params() @ picked) * abs(X["b"] - X["b"].mean())
    assert_allclose(explanation.contributions_std["b"], expected, rtol=1e-6)


def test_the_summary_states_odds_ratios():
    X = pd.DataFrame({"smoke": ["no"] * 40 + ["yes"] * 40})
    y = pd.Series([1] * 10 + [0] * 30 + [1] * 20 + [0] * 20, name="ill")
    text = str(gf.LogisticRegression().fit(X, y).summary())
    assert "odds of ill = 1 are multiplied by 3 where smoke is yes rather than no (1.16 to" in text


@quiet
@pytest.mark.parametrize("firth", [False, True])
@pytest.mark.parametrize("strength", [1, 100])
def test_weights_are_repeated_rows_however_they_are_chunked(firth, strength, monkeypatch):
    X, y = classes(3, 60, strength=strength)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = gf.LogisticRegression(firth=firth).fit(
        X.loc[X.index.repeat(weights)], y.repeat(weights)
    )
    monkeypatch.setattr(orthonormal_terms, "_CHUNK_ROWS", 25)
    monkeypatch.setattr(orthonormal_terms, "_MAX_CACHED_CELLS", 0)
    weighted = gf.LogisticRegression(firth=firth).fit(X, y, weights)
    assert_allclose(weighted.coefficients_, repeated.coefficients_, rtol=1e-6, atol=1e-8)
    assert weighted.statistics_ == pytest.approx(repeated.statistics_, abs=1e-6)


def test_a_threshold_that_separates_is_named():
    X, _ = classes()
    y = X["a"] > 0.3
    edge = f"{X['a'][~y].max():.5f}"[:-1]
    with pytest.warns(gf.GlassfitWarning, match=f"^Complete.*'a' is above {edge}.*firth=True"):
        model = gf.LogisticRegression().fit(X, y)
    assert model.coefficients_.iloc[:, 1:].isna().all(axis=None)
    assert model.odds_ratios_.isna().all(axis=None)
    assert_array_equal(model.predict(X), y)
    assert "multiplied" not in str(model.summary())


def test_a_tie_at_the_threshold_is_quasi_complete():
    X = pd.DataFrame({"dose": [1, 2, 3, 3, 3, 4, 5]})
    with pytest.warns(gf.GlassfitWarning, match="^Quasi-complete.*'dose' is above 3"):
        model = gf.LogisticRegression().fit(X, [0, 0, 0, 1, 1, 1, 1])
    assert_allclose(model.predict_proba(X)[:, 1], [0, 0, *[2 / 3] * 3, 1, 1], atol=1e-4)


@pytest.mark.parametrize("level", ["a", "z"])
def test_a_separating_level_spoils_only_its_own_inference(level):
    X, y = classes()
    X["g"] = [level] * 4 + ["m", "n"] * 98
    y[:4] = 1
    with pytest.warns(gf.GlassfitWarning, match=rf"never 0 where 'g' is '{level}' \(4 rows\)"):
        model = gf.LogisticRegression().fit(X, y)
    rest = gf.LogisticRegression().fit(X[4:], y[4:])
    assert_allclose(model.coefficients_.loc[["a", "b"]], rest.coefficients_.loc[["a", "b"]], 1e-6)
    assert model.coefficients_["std_error"].isna().sum() == (3 if level == "a" else 1)
    explanation = model.explain(X, covariance=True)
    spread = explanation.contributions_std["g"]
    assert_allclose(spread[4:], rest.explain(X[4:]).contributions_std["g"], 1e-6)
    assert spread[:4].isna().all()
    assert_array_equal(explanation.notes.str.contains("separation"), X["g"] == level)
    assert 0.999 < explanation.probability[:4].min() <= explanation.probability.max() < 1


def is_separated(design, y, count):
    """Ask a linear programme for a direction that helps some row and harms none."""
    each = np.eye(count)
    gains = np.array(
        [np.kron(each[c] - other, x) for x, c in zip(design, y, strict=True) for other in each]
    )
    best = optimize.linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), bounds=(-1, 1))
    return -best.fun > 1e-6


@quiet
@pytest.mark.parametrize("count", [2, 3])
def test_separation_is_found_exactly_when_it_exists(count):
    verdicts = []
    for seed in range(16):
        X, y = classes(count, 24, seed, strength=4)
        X, (labels, y) = X.round() if seed % 2 else X, np.unique(y, return_inverse=True)
        verdicts.append(is_separated(sm.add_constant(X.to_numpy()), y, len(labels)))
        model = gf.LogisticRegression().fit(X, y)
        assert model.coefficients_["std_error"].isna().any() == verdicts[-1]
    assert 2 < sum(verdicts) < 14


def test_an_extreme_row_is_not_separation():
    X, y = classes()
    usual = gf.LogisticRegression().fit(X, y)
    X.loc[len(X)] = 1e5 * usual.coef_
    with pytest.warns(gf.GlassfitWarning, match="so far from the other values"):
        model = gf.LogisticRegression().fit(X, np.append(y, 1))
    assert_allclose(model.coefficients_, usual.coefficients_, rtol=1e-5)


@pytest.mark.parametrize(("count", "strength"), [(2, 1), (2, 100), (3, 100)])
def test_firth_maximises_the_penalised_likelihood(count, strength):
    X, y = classes(count, 30, strength=strength)
    design = sm.add_constant(X.to_numpy())

    def loss(flat):
        p = special.softmax(np.c_[np.zeros(30), design @ flat.reshape(-1, 3).T], axis=1)
        spreads = p[:, 1:, None] * (np.eye(count - 1) - p[:, None, 1:])
        information = np.einsum("nab,ni,nj->aibj", spreads, design, design).reshape(len(flat), -1)
        return -np.log(p[np.arange(30), y]).sum() - np.linalg.slogdet(information)[1] / 2

    best = optimize.minimize(loss, np.zeros(3 * count - 3), jac="3-point", tol=1e-8)
    table = gf.LogisticRegression(firth=True).fit(X, y).coefficients_
    assert_allclose(table["estimate"], best.x, atol=1e-5)
    assert table.notna().all(axis=None)


def test_firth_adds_a_half_to_each_cell_of_a_two_by_two_table():
    model = gf.LogisticRegression(firth=True).fit([[0], [0], [1]], [0, 1, 1], [7, 3, 5])
    assert_allclose(model.odds_ratios_["odds_ratio"], [3.5 / 7.5, 5.5 / 0.5 * 7.5 / 3.5], 1e-7)


def test_an_aliased_term_is_named_and_has_no_estimate():
    X, y = classes()
    with pytest.warns(gf.GlassfitWarning, match="'c' is a combination of 'a', 'b'"):
        model = gf.LogisticRegression().fit(X.assign(c=X["a"] - X["b"]), y)
    assert model.coefficients_.loc["c"].isna().all()


def test_giving_up_warns(monkeypatch):
    monkeypatch.setattr(irls, "MAX_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        gf.LogisticRegression().fit(*classes())


def test_separation_by_a_hair_converges():
    X, _ = classes(rows=5000)
    with pytest.warns(gf.GlassfitWarning, match="^Complete separation: a combination of terms"):
        gf.LogisticRegression().fit(X, X["a"] + X["b"] > 0)


@pytest.mark.parametrize("heavy", [1e9, 1e12])
def test_separation_is_found_among_rows_of_little_weight(heavy):
    X, y = classes()
    rare = X.index < 20
    with pytest.warns(gf.GlassfitWarning, match="never 1 where 'g' is 'True'"):
        model = gf.LogisticRegression().fit(X.assign(g=rare), y * ~rare, np.where(rare, 1, heavy))
    assert model.coefficients_["std_error"].isna().tolist() == [False, False, False, True]


def test_separation_is_the_same_a_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(separation, "_CELLS_AT_ONCE", 100)
    X, y = classes(3)
    rare = (X.index < 40) & (y != 2)
    with pytest.warns(
        gf.GlassfitWarning, match=rf"never 2 where 'g' is 'True' \({rare.sum()} rows"
    ):
        gf.LogisticRegression().fit(X.assign(g=rare), y)


def test_firths_estimates_are_not_said_to_survive_scaled_weights():
    with pytest.warns(gf.GlassfitWarning, match="Firth's estimates depend on their scale"):
        gf.LogisticRegression(firth=True).fit(*classes(), 0.005)


def test_a_row_whose_formula_is_undefined_has_no_class():
    X, y = classes()
    model = gf.LogisticRegression(formula="log(a)").fit(np.exp(X), y)
    rows = pd.DataFrame({"a": [0.0, 1.0]})
    with pytest.warns(gf.GlassfitWarning, match="NaN for 1 row"):
        lost, found = model.predict(rows)
    assert np.isnan(lost)
    assert found == model.predict(rows[1:])[0]


@pytest.mark.parametrize(("columns", "count"), [(3_001, 2), (31, 100)])
def test_too_many_coefficients_are_refused_before_any_fitting(columns, count, monkeypatch):
    monkeypatch.setattr("glassfit.models.linear.ols_fit.solve", None)
    with pytest.raises(gf.GlassfitError, match="limit is 3,000"):
        gf.LogisticRegression().fit(np.eye(100, columns), np.arange(100) % count)
