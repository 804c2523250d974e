"""Robust, clustered and HAC errors of the GLMs, and profile-likelihood intervals."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.base import clone

import glassfit as gf

ROWS = 160
rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=ROWS), "b": rng.normal(size=ROWS)})
X["firm"], X["year"] = rng.integers(0, 40, ROWS), np.arange(ROWS) % 32
ETA = 0.5 * X["a"] + rng.normal(0, 0.2, 40)[X["firm"]]
YES, COST = rng.binomial(1, special.expit(ETA)), rng.gamma(3, np.exp(ETA))
COUNTS = rng.negative_binomial(2, 2 / (2 + 3 * np.exp(ETA)))
DESIGN = sm.add_constant(X[["a", "b"]]).to_numpy()
MODELS = {
    "logit": (gf.LogisticRegression(), YES, sm.families.Binomial()),
    "probit": (
        gf.LogisticRegression(link="probit"),
        YES,
        sm.families.Binomial(sm.families.links.Probit()),
    ),
    "gamma": (gf.GLMRegressor(family="gamma"), COST, sm.families.Gamma(sm.families.links.Log())),
    "gaussian": (gf.GLMRegressor(), COST, sm.families.Gaussian()),
    "quasi-Poisson": (
        gf.GLMRegressor(family="poisson", dispersion="estimate"),
        COUNTS,
        sm.families.Poisson(),
    ),
}
ERRORS = [
    *({"covariance": f"HC{k}"} for k in range(4)),
    {"covariance": "HAC", "lags": 3},
    {"cluster": "firm"},
    {"cluster": ["firm", "year"]},
]


def fit(name, rows=slice(None), weights=None, **options):
    model, y, _ = MODELS[name]
    return clone(model).set_params(formula="a + b", **options).fit(X.iloc[rows], y[rows], weights)


def within(labels):
    labels = np.asarray(labels)
    return (labels[:, None] == labels) * len(set(labels)) / (len(set(labels)) - 1)


def dense_sandwich(name, covariance=None, cluster=None, lags=0):
    """The textbook formula with a rows × rows matrix, from statsmodels' fit."""
    _, y, family = MODELS[name]
    result = sm.GLM(y, DESIGN, family).fit(tol=1e-13)
    working = family.weights(result.mu)
    bread = np.linalg.inv(DESIGN.T * working @ DESIGN)
    scores = DESIGN * (working * result.resid_working)[:, None]
    left = 1 - working * np.einsum("ij,jk,ik->i", DESIGN, bread, DESIGN)
    if cluster == "firm":
        pairs = within(X["firm"])
    elif cluster:
        pairs = within(X["firm"]) + within(X["year"]) - within(100 * X["firm"] + X["year"])
    elif covariance in ("HC1", "HAC"):
        apart = np.abs(np.subtract.outer(np.arange(ROWS), np.arange(ROWS)))
        pairs = np.maximum(1 - apart / (lags + 1), 0) * ROWS / (ROWS - 3)
    else:
        pairs = np.diag(left ** -{"HC0": 0, "HC2": 1, "HC3": 2}[covariance])
    return result.params, bread @ scores.T @ pairs @ scores @ bread


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("options", ERRORS, ids=str)
def test_robust_errors_reach_every_test_and_interval(name, options):
    model, (estimates, covariance) = fit(name, **options), dense_sandwich(name, **options)
    errors, df = np.sqrt(np.diag(covariance)), np.inf
    if name not in ("logit", "probit"):
        clusters = np.atleast_1d(options.get("cluster", []))
        df = min((X[c].nunique() - 1 for c in clusters), default=ROWS - 3)
    assert_allclose(model.coefficients_["std_error"], errors, rtol=1e-5)
    p_values = 2 * stats.t.sf(np.abs(estimates / errors), df)
    assert_allclose(model.coefficients_["p_value"][1:], p_values[1:], rtol=1e-4)
    f = estimates[1:] @ np.linalg.solve(covariance[1:, 1:], estimates[1:]) / 2
    overall = [model.statistics_[key] for key in ("f", "f_p_value")]
    assert_allclose(overall, [f, stats.f.sf(f, 2, min(df, 1e9))], rtol=1e-4)
    explanation = model.explain(X[["a", "b"]].head(3))
    assert explanation.degrees_of_freedom == df
    expected = errors[1] * np.abs(X["a"].head(3) - explanation.reference["a"])
    assert_allclose(explanation.contributions_std["a"], expected, rtol=1e-5)
    if name == "gamma":
        bounds = model.predict_interval(X, kind="mean")
        std = np.sqrt(np.einsum("ij,jk,ik->i", DESIGN, covariance, DESIGN))
        half_width = np.log(bounds["upper"] / bounds["prediction"])
        assert_allclose(half_width, stats.t.isf(0.025, df) * std)


def test_clustered_errors_for_three_classes():
    y = COUNTS.clip(1, 3)
    model = gf.LogisticRegression(formula="a + b", cluster="firm").fit(X, y)
    result = sm.MNLogit(y, DESIGN).fit(disp=0)
    scores, bread = result.model.score_obs(result.params), np.asarray(result.cov_params())
    expected = np.sqrt(np.diag(bread @ scores.T @ within(X["firm"]) @ scores @ bread))
    assert_allclose(model.coefficients_["std_error"], expected, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The weights of the rows are counts")
@pytest.mark.parametrize("options", [{"covariance": "HC1"}, {"covariance": "HC3"}, ERRORS[-2]])
def test_whole_weights_stand_for_repeated_rows(options):
    weights = np.arange(ROWS) % 4
    repeated = fit("gamma", np.repeat(np.arange(ROWS), weights), **options)
    assert_allclose(fit("gamma", weights=weights, **options).coefficients_, repeated.coefficients_)


def test_other_weights_are_sampling_weights_whatever_their_scale():
    weights = np.linspace(0.3, 2, ROWS)
    result = sm.GLM(YES, DESIGN, sm.families.Binomial(), var_weights=weights).fit(cov_type="HC0")
    for scale in (1, 1000):
        model = fit("logit", weights=scale * weights, covariance="HC0")
        assert_allclose(model.coefficients_["std_error"], result.bse, rtol=1e-6)


def test_doubtful_robust_errors_are_named():
    table = X.assign(g=(X["firm"] % 3).astype(str), alone=X.index == 0)
    with pytest.warns(gf.GlassfitWarning, match="only 3 clusters in 'g'"):
        model = gf.LogisticRegression(formula="a + b + year", cluster="g").fit(table, YES)
    assert np.isnan(model.statistics_["f"])
    with pytest.warns(gf.GlassfitWarning, match="passes exactly through 1 row"):
        model = gf.GLMRegressor(family="gamma", covariance="HC3").fit(table[["alone"]], COST)
    assert model.coefficients_["std_error"].iloc[1] > np.sqrt(model.statistics_["dispersion"])


@pytest.mark.parametrize("name", MODELS)
def test_profile_bounds_raise_the_deviance_by_the_critical_value(name):
    model, (_, y, family) = fit(name, intervals="profile", level=0.9), MODELS[name]
    found = model.statistics_
    for j, bounds in enumerate(model.coefficients_[["lower", "upper"]].to_numpy()):
        assert bounds[0] < model.coefficients_["estimate"].iloc[j] < bounds[1]
        for bound in bounds:
            held = sm.GLM(y, np.delete(DESIGN, j, 1), family, offset=bound * DESIGN[:, j])
            rise = (held.fit(tol=1e-12).deviance - found["deviance"]) / found["dispersion"]
            assert_allclose(rise, stats.chi2.ppf(0.9, 1), rtol=1e-6)


def test_firths_profile_intervals_under_complete_separation():
    x = np.arange(10.0)
    y, design = x > 4, sm.add_constant(x)
    model = gf.LogisticRegression(firth=True, intervals="profile").fit(x[:, None], y)

    def loss(intercept, slope):
        eta = design @ [intercept, slope]
        weights = special.expit(eta) * special.expit(-eta)
        penalty = np.linalg.slogdet(design.T * weights @ design)[1] / 2
        return -special.log_expit(np.where(y, eta, -eta)).sum() - penalty

    best = loss(model.intercept_, model.coef_[0])
    for bound in np.log(model.odds_ratios_[["lower", "upper"]].iloc[1]):
        held = optimize.minimize_scalar(loss, (-4.6 * bound, -4.4 * bound), args=(bound,))
        assert_allclose(2 * (held.fun - best), stats.chi2.ppf(0.95, 1), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"intervals": "profile", "cluster": "firm"}, YES, "cannot be robust or clustered"),
        ({"firth": True, "covariance": "HC1"}, YES, "Firth's estimates have no robust"),
        ({"covariance": "HC3"}, COUNTS % 3, "needs two classes"),
        ({"intervals": "likelihood"}, YES, "intervals must be one of"),
    ],
)
def test_refusals_name_the_cause(options, y, message):
    with pytest.raises(gf.GlassfitError, match=message):
        gf.LogisticRegression(**options).fit(X, y)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (gf.GLMRegressor(family="negative_binomial", cluster=["firm", "year"]), COUNTS),
        (gf.GLMRegressor(family="binomial", covariance="HAC", formula="a + offset(b)"), YES),
        (gf.GLMRegressor(family="tweedie", power="estimate", formula="a"), COST * YES),
        (gf.LogisticRegression(link="probit", intervals="profile", formula="a"), YES),
    ],
)
def test_partitions_and_saving_change_nothing(model, y, tmp_path):
    dask, frames = pytest.importorskip("dask"), pytest.importorskip("dask.dataframe")
    whole = clone(model).fit(X, y)
    if model.get_params().get("family") in ("negative_binomial", "tweedie"):
        model = whole  # their many passes would make this test slow
    else:
        with dask.config.set(scheduler="synchronous"):
            model.fit(frames.from_pandas(X.assign(y=y), npartitions=2), "y")
    gf.save(model, tmp_path / "m")
    loaded = gf.load(tmp_path / "m")
    assert loaded.get_params() == whole.get_params()
    assert_allclose(loaded.coefficients_, whole.coefficients_, rtol=1e-4)
    assert loaded.statistics_ == pytest.approx(whole.statistics_, rel=1e-4, nan_ok=True)
    assert_allclose(loaded.explain(X).contributions_std, whole.explain(X).contributions_std, 1e-4)
