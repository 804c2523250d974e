import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import glassfit as gf
from glassfit.models.glm.predictive_quantiles import new_row_quantile

LOG = sm.families.links.Log()
FAMILIES = {
    "gaussian": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "gamma": sm.families.Gamma(LOG),
    "tweedie": sm.families.Tweedie(LOG, 1.5),
}


def draw(family, mean, rng):
    if family == "tweedie":
        return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)
    if family == "overdispersed":
        return rng.negative_binomial(mean / 3, 1 / 4)
    if family == "gamma":
        return rng.gamma(3, mean / 3)
    return rng.poisson(mean) if family == "poisson" else rng.normal(mean)


def table(family, rows=150, seed=0, size=1.0):
    """Return X with an exposure, y, and the true means."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "years": rng.uniform(0.5, 2, rows)})
    X["b"] = rng.normal(size=rows)
    eta = size + 0.4 * X["a"] - 0.2 * X["b"]
    mean = eta if family == "gaussian" else X["years"] * np.exp(eta)
    return X, pd.Series(draw(family, mean, rng), name="claims"), mean


def model_of(family, **options):
    if family == "overdispersed":
        return model_of("poisson", dispersion="estimate")
    return gf.GLMRegressor(
        family=family, exposure=None if family == "gaussian" else "years", **options
    )


@pytest.mark.filterwarnings("ignore:The weights of the rows are counts")
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("family", FAMILIES)
def test_statsmodels_on_repeated_rows(family, intercept):
    X, y, _ = table(family, size=float(intercept))
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    model = model_of(family, formula="a + b", fit_intercept=intercept).fit(X, y, weights)
    X, y = X.loc[X.index.repeat(weights)], y.repeat(weights)
    design = sm.add_constant(X[["a", "b"]]).to_numpy()[:, 1 - intercept :]
    exposure = None if family == "gaussian" else X["years"].to_numpy()
    peer = sm.GLM(y.to_numpy(), design, FAMILIES[family], exposure=exposure)
    peer = peer.fit(tol=1e-11, tol_criterion="params", use_t=family != "poisson")
    expected = np.c_[peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()]
    assert_allclose(model.coefficients_, expected, rtol=1e-6)
    assert_allclose(model.predict(X), peer.fittedvalues, rtol=1e-8)
    found = model.statistics_
    assert_allclose([found["deviance"], found["dispersion"]], [peer.deviance, peer.scale])
    assert found["df_residual"] == peer.df_resid
    if intercept:
        assert_allclose(found["null_deviance"], peer.null_deviance)
    if family != "tweedie":
        scale = 1 if family == "poisson" else peer.deviance / len(y)
        assert_allclose(found["log_likelihood"], peer.family.loglike(y, peer.mu, scale=scale))


def test_gaussian_is_least_squares():
    X, y, _ = table("gaussian")
    glm, linear = gf.GLMRegressor().fit(X, y), gf.LinearRegression().fit(X, y)
    assert_allclose(glm.coefficients_, linear.coefficients_)
    assert_allclose(glm.predict_interval(X), linear.predict_interval(X))
    assert {key: glm.statistics_[key] for key in linear.statistics_} == pytest.approx(
        linear.statistics_
    )


def test_the_exposure_is_a_column_without_uncertainty(tmp_path):
    X, y, _ = table("poisson")
    gf.save(model_of("poisson").fit(X, y), tmp_path / "m")
    model = gf.load(tmp_path / "m")
    explanation = model.explain(X, covariance=True)
    assert explanation.scale == "log"
    assert list(model.coefficients_.index) == ["(Intercept)", "a", "b"]
    assert_allclose(np.exp(explanation.output), model.predict(X))
    assert_allclose(explanation.base + explanation.contributions.sum(axis=1), explanation.output)
    assert_allclose(explanation.contributions["years"], np.log(X["years"] / X["years"].mean()))
    assert_array_equal(explanation.contributions_std["years"], 0)
    text = str(model.summary())
    assert f"claims is multiplied by {np.exp(model.coef_[0]):.3g} for each extra unit of a" in text
    assert "no clear sign of overdispersion" in text


@pytest.mark.parametrize("bad", [0, -1, np.nan])
def test_a_bad_exposure_is_located(bad):
    X, y, _ = table("poisson")
    spoilt = X.assign(years=X["years"].mask(X.index == 7, bad))
    with pytest.raises(ValueError, match="'years' must be above zero, but row 7"):
        model_of("poisson").fit(spoilt, y)
    with pytest.raises(ValueError, match="'years' must be above zero, but row 7"):
        model_of("poisson").fit(X, y).predict(spoilt)


@pytest.mark.parametrize(
    ("family", "bad"), [("poisson", -1), ("poisson", 0.5), ("gamma", 0), ("tweedie", -2)]
)
def test_an_impossible_target_is_located(family, bad):
    X, y, _ = table(family)
    with pytest.raises(ValueError, match=f"row 7 has {bad}"):
        model_of(family).fit(X, y.mask(y.index == 7, bad))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "beta"}, "family must be one of"),
        ({"family": "tweedie", "power": 2}, "between 1 and 2"),
        ({"exposure": "years"}, "needs the log link"),
        ({"family": "poisson", "exposure": "year"}, "Did you mean 'years'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        gf.GLMRegressor(**options).fit(*table("poisson")[:2])


def test_overdispersion_warns_and_its_remedy_widens_the_errors():
    X, y, _ = table("overdispersed")
    with pytest.warns(gf.GlassfitWarning, match="overdispersed.*dispersion='estimate'"):
        plain = model_of("poisson").fit(X, y)
    quasi = model_of("overdispersed").fit(X, y)
    ratio = quasi.coefficients_["std_error"] / plain.coefficients_["std_error"]
    assert_allclose(ratio**2, quasi.statistics_["dispersion"])
    assert np.isnan(quasi.statistics_["aic"])


@pytest.mark.filterwarnings("ignore:The fit is overdispersed")
@pytest.mark.parametrize("family", ["poisson", "overdispersed", "gamma", "tweedie"])
def test_intervals_cover_with_few_rows(family):
    size = 1.5 if family == "tweedie" else 4
    new, _, mean = table(family, 200, seed=999, size=size)
    shares = []
    for seed in range(30):
        model = model_of(family).fit(*table(family, 25, seed, size)[:2])
        rows, means = (model.predict_interval(new, 0.9, kind) for kind in ("prediction", "mean"))
        actual = draw(family, mean, np.random.default_rng(seed + 100))
        predicted, std = model.predict(new, return_std=True)
        shares.append(
            [
                ((rows["lower"] <= actual) & (actual <= rows["upper"])).mean(),
                mean.between(means["lower"], means["upper"]).mean(),
                np.mean(((actual - predicted) / std) ** 2),
            ]
        )
    assert (np.abs(np.mean(shares, axis=0) - [0.9, 0.9, 1.1]) < [0.035, 0.07, 0.35]).all()


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
@pytest.mark.parametrize("summands", [0.5, 8, 60])
def test_tweedie_quantiles(power, summands):
    rng, shape = np.random.default_rng(0), (2 - power) / (power - 1)
    sample = rng.gamma(rng.poisson(summands, 50_000) * shape, 1 / (summands * shape))
    dispersion = np.array([1 / (summands * (2 - power))])
    for probability in (0.025, 0.975):
        (found,) = new_row_quantile(probability, power, np.ones(1), dispersion, np.zeros(1))
        assert (sample < found).mean() - 0.004 < probability < (sample <= found).mean() + 0.004


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_level_of_zeros_is_separation(family):
    X, y, _ = table(family)
    X["g"], y[:6] = ["z"] * 6 + ["m", "n"] * 72, 0
    with pytest.warns(gf.GlassfitWarning, match=r"always zero where 'g' is 'z' \(6 rows\)"):
        model = model_of(family).fit(X, y)
    rest = model_of(family).fit(X[6:], y[6:])
    assert_allclose(model.coefficients_[:-1], rest.coefficients_, rtol=1e-6)
    assert model.coefficients_.loc["g[z]"][1:].isna().all()
    intervals = model.predict_interval(X)
    assert intervals["prediction"][:6].between(0, 1e-3).all()
    assert_array_equal(intervals["upper"].isna(), X["g"] == "z")


@pytest.mark.parametrize("family", ["gamma", "tweedie"])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_of_the_target(family, scale):
    X, y, _ = table(family)
    usual, scaled = (model_of(family).fit(X, target) for target in (y, y * scale))
    assert_allclose(scaled.predict_interval(X) / scale, usual.predict_interval(X), rtol=1e-6)


def test_an_exact_fit_has_no_inference():
    X, _, _ = table("gamma")
    with pytest.warns(gf.GlassfitWarning, match="constant"):
        model = gf.GLMRegressor(family="gamma").fit(X, np.full(len(X), 4.2))
    assert_allclose(model.predict_interval(X), [[4.2, np.nan, np.nan]] * len(X))
    assert model.coefficients_["p_value"].isna().all()
    assert "Dispersion" not in str(model.summary())


def test_weights_that_are_not_counts_warn():
    X, y, _ = table("gamma")
    with pytest.warns(gf.GlassfitWarning, match="not whole numbers"):
        model_of("gamma").fit(X, y, np.full(len(y), 0.5))


def test_weights_of_averages_get_a_caution_whose_remedy_gives_rs_errors():
    X, y, _ = table("gamma")
    claims, model = np.random.default_rng(0).integers(1, 9, len(y)), gf.GLMRegressor(family="gamma")
    peer = sm.GLM(y, sm.add_constant(X), FAMILIES["gamma"], var_weights=claims).fit(tol=1e-12)
    with pytest.warns(gf.GlassfitWarning, match="should be about 2.2 times as large"):
        assert_allclose(model.fit(X, y, claims).coefficients_["std_error"] * 2.2, peer.bse, 0.03)
    with pytest.warns(gf.GlassfitWarning, match="not whole numbers"):
        model.fit(X, y, claims / claims.mean())
    assert_allclose(model.coefficients_["std_error"], peer.bse, rtol=1e-5)


def test_weights_that_add_up_to_one_are_named_as_the_cause():
    X, y, _ = table("gamma")
    with pytest.warns(gf.GlassfitWarning) as caught:
        gf.GLMRegressor(family="gamma").fit(X, y, 1 / len(y))
    assert "weights add up to no more than" in str(caught[-1].message)
