import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from glassfit.models.linear.covariance import (
    classical_covariance,
    least_squares_scores,
    sandwich_covariance,
    small_sample_factor,
)
from glassfit.models.linear.inference import (
    coefficient_table,
    ols_statistics,
    standard_errors,
    wald_test,
)
from glassfit.numerics.least_squares.solution import fit_least_squares
from glassfit.numerics.parts import Whole
from glassfit.numerics.sandwich import clustered_meat, independent_meat
from tests.models.linear.selection.problems import chunked, design, problem

KINDS = ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"]


def estimate(kind, X, y, w=None, clusters=None, intercept=True):
    source = chunked(X, y, w)
    fit, _ = fit_least_squares(Whole(source), intercept=intercept)
    if kind == "nonrobust" or fit.exact:
        return fit, classical_covariance(fit)
    scores = least_squares_scores(fit, source, kind)
    factor = small_sample_factor(kind, fit.n_rows, fit.rank)
    if kind == "cluster":
        clusters = np.arange(len(y)) % 17 if clusters is None else clusters
        meat = clustered_meat(Whole((scores, clusters[:, None])), fit.rank, 1, factor)
    else:
        meat = independent_meat(Whole(scores), fit.rank, factor)
    return fit, sandwich_covariance(fit, meat)


def table_of(fit, covariance, level=0.95):
    error = standard_errors(fit, covariance)
    return coefficient_table(fit.coefficients, error, covariance.df, level)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_inference_matches_statsmodels(kind, weighted, intercept):
    X, y, w = problem(weighted=weighted)
    A = design(X, intercept)
    options = {"groups": np.arange(len(y)) % 17} if kind == "cluster" else None
    oracle = sm.WLS(y, A, w if weighted else 1.0).fit(cov_type=kind, cov_kwds=options, use_t=True)
    fit, covariance = estimate(kind, X, y, w, intercept=intercept)

    table = table_of(fit, covariance, level=0.9)
    assert_allclose(
        table.T,
        [oracle.params, oracle.bse, oracle.tvalues, oracle.pvalues, *oracle.conf_int(0.1).T],
        rtol=1e-9,
    )
    assert_allclose(covariance.std(fit.centred(X)), oracle.get_prediction(A).se_mean, rtol=1e-10)
    for terms in ([0, 2], [1, 2, 3]):
        ours, theirs = wald_test(fit, covariance, np.array(terms)), np.eye(A.shape[1])[terms]
        theirs = oracle.f_test(theirs)
        assert_allclose([ours.statistic, ours.p_value], [theirs.fvalue, theirs.pvalue], rtol=1e-9)
    expected = {
        "sigma": np.sqrt(oracle.scale),
        "r2": oracle.rsquared,
        "adj_r2": oracle.rsquared_adj,
        "f": oracle.fvalue,
        "f_p_value": oracle.f_pvalue,
        "log_likelihood": oracle.llf,
        "aic": oracle.aic + 2,
        "bic": oracle.bic + np.log(len(y)),
        "df_model": 4,
        "df_residual": oracle.df_resid,
    }
    assert ols_statistics(fit, covariance) == pytest.approx(expected, rel=1e-9, abs=0)


@pytest.mark.parametrize("kind", KINDS)
def test_zero_weights_aliases_and_a_far_origin_change_nothing(kind):
    X, y, w = problem(weighted=True)
    X = (X + 1e9) - 1e9
    clusters = np.arange(len(y)) // 10
    w[60:130] = 0
    used = w > 0
    plain = estimate(kind, X[used], y[used], w[used], clusters[used])
    awkward = estimate(kind, np.insert(X, 1, X[:, 0], axis=1) + 1e9, y, w, clusters)
    assert ols_statistics(*awkward) == pytest.approx(ols_statistics(*plain), rel=1e-9)
    for ours, expected in zip(
        table_of(*awkward).T.to_numpy(),
        table_of(*plain).T.to_numpy(),
        strict=True,
    ):
        assert_allclose(ours[1:], np.insert(expected, 2, np.nan)[1:], rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "slope"), [(150, 0.3), (150, 0.0), (3, 0.3), (1, 0.3)])
def test_an_exact_fit_has_no_inference(kind, n, slope):
    X, _, _ = problem(n=n)
    fit, covariance = estimate(kind, X, 0.1 + slope * X[:, 0])
    table, statistics = table_of(fit, covariance), ols_statistics(fit, covariance)
    assert np.isnan([table.std_error, table.p_value, table.lower]).all()
    assert np.isnan([statistics["f"], statistics["aic"], statistics["log_likelihood"]]).all()
    assert_allclose(statistics["r2"], 1 if slope and n > 1 else np.nan)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_model_without_slopes(kind, intercept):
    _, y, _ = problem()
    statistics = ols_statistics(*estimate(kind, np.empty((150, 0)), y, intercept=intercept))
    assert_allclose(statistics["sigma"], y.std(ddof=1) if intercept else np.sqrt(np.mean(y**2)))
    assert statistics["r2"] == 0
    assert np.isnan(statistics["f"])


@pytest.mark.parametrize("kind", KINDS[1:])
def test_a_row_of_leverage_one_gets_the_pooled_variance(kind):
    X, y, _ = problem()
    fit, covariance = estimate(kind, np.column_stack([X, np.arange(150) == 149]), y)
    assert covariance.n_pooled == 1
    assert_allclose(covariance.std(fit.centred(np.append(X[-1], 1)[None])), fit.sigma)
    without = table_of(*estimate(kind, X[:-1], y[:-1])).std_error
    # These two have a factor in the number of rows.
    tolerance = 0.01 if kind in ("HC1", "cluster") else 1e-10
    assert_allclose(table_of(fit, covariance).std_error[:-1], without, rtol=tolerance)


def test_what_the_clusters_cannot_measure_is_nan():
    X, y, _ = problem()
    thirds = np.arange(150) % 3
    few = estimate("cluster", X, y, clusters=thirds)
    assert np.isfinite(wald_test(*few, np.array([1, 2])).p_value)
    assert np.isnan(wald_test(*few, np.array([1, 2, 3])).p_value)
    means = estimate("cluster", np.eye(3)[thirds, 1:], y, clusters=thirds)
    one = estimate("cluster", X, y, clusters=0 * thirds)
    for unmeasured in (means, one):
        assert np.isnan(table_of(*unmeasured).p_value).all()
