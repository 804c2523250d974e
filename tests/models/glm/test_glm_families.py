"""The negative binomial and binomial families, the probit link, the Tweedie power and offsets."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats
from sklearn.metrics import r2_score

import glassfit as gf
from glassfit.core.scales import secant
from glassfit.models.glm.predictive_quantiles import proportion_quantile
from glassfit.models.glm.shape_parameters import tweedie_log_density

LINKS = {"logit": sm.families.links.Logit(), "probit": sm.families.links.Probit()}


def table(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.normal(size=rows)})
    X["t"] = rng.uniform(0.5, 2, rows)
    eta, trials = 0.5 * X["a"] - 0.3 * X["b"], rng.integers(1, 30, rows)
    y = pd.DataFrame({"count": rng.negative_binomial(2, 2 / (2 + 4 * X["t"] * np.exp(eta)))})
    y["s"] = rng.binomial(trials, special.expit(eta))
    y["f"], y["yes"] = trials - y["s"], rng.binomial(1, special.ndtr(eta))
    y["cost"] = rng.gamma(2 * rng.poisson(np.exp(eta * 2 / 3)), np.exp(eta / 3))
    return X, y


X, Y = table()
DESIGN, TRIALS = sm.add_constant(X[["a", "b"]]), Y["s"] + Y["f"]
WITH_OFFSET = "a + b + offset(log(t))"


def assert_same_fit(model, expected):
    assert_allclose(model.coefficients_["estimate"], expected.params, rtol=1e-6)
    assert_allclose(model.coefficients_["std_error"], expected.bse, rtol=1e-6)
    assert_allclose(model.statistics_["deviance"], expected.deviance, rtol=1e-6)
    assert_allclose(model.statistics_["null_deviance"], expected.null_deviance, rtol=1e-6)


def test_negative_binomial_maximises_the_likelihood():
    model = gf.GLMRegressor(family="negative_binomial", exposure="t").fit(X, Y["count"])
    joint = sm.NegativeBinomial(Y["count"], DESIGN, exposure=X["t"])
    joint = joint.fit([1.4, 0.5, -0.3, 0.5], method="newton", disp=0)
    found, alpha = model.statistics_, joint.params["alpha"]
    assert_allclose([found["theta"], found["aic"], found["bic"]], [1 / alpha, joint.aic, joint.bic])
    assert_allclose(found["theta_std_error"], joint.bse["alpha"] / alpha**2, rtol=0.01)
    family = sm.families.NegativeBinomial(alpha=alpha)
    assert_same_fit(model, sm.GLM(Y["count"], DESIGN, family, exposure=X["t"]).fit(tol=1e-12))


@pytest.mark.parametrize("case", ["negative_binomial", "clustered_logit"])
def test_equal_to_r(data_folder, case):
    r = json.loads((data_folder / "r" / "inference.json").read_text())[case]
    rows = pd.read_csv(data_folder / "r" / r["data"])
    model = getattr(gf, r["model"])(**r["options"])
    model.fit(rows.drop(columns=r["target"]), rows[r["target"]])
    for column in ("estimate", "std_error"):
        assert_allclose(model.coefficients_[column][1:], r[column], rtol=1e-6)
    for key in r.keys() & {"theta", "aic"}:
        assert_allclose(model.statistics_[key], r[key], rtol=1e-6)


def test_counts_without_overdispersion_have_an_infinite_theta():
    counts = np.random.default_rng(0).binomial(6, 0.5, len(X))
    with pytest.warns(gf.GlassfitWarning, match="theta is infinite"):
        model = gf.GLMRegressor(family="negative_binomial").fit(X, counts)
    assert model.statistics_["theta"] == np.inf
    poisson = gf.GLMRegressor(family="poisson").fit(X, counts)
    assert_allclose(model.predict_interval(X), poisson.predict_interval(X))


@pytest.mark.parametrize("link", LINKS)
def test_binomial_takes_counts_or_proportions_with_trials(link):
    expected = sm.GLM(Y[["s", "f"]], DESIGN, sm.families.Binomial(LINKS[link])).fit(tol=1e-12)
    model = gf.GLMRegressor(family="binomial", link=link, formula="cbind(s, f) ~ a + b")
    assert_same_fit(model.fit(X, Y[["s", "f"]]), expected)
    assert model.score(X, Y[["s", "f"]]) == pytest.approx(r2_score(Y["s"] / TRIALS, expected.mu))
    model.set_params(formula="a + b").fit(X, Y["s"] / TRIALS, sample_weight=TRIALS)
    assert_same_fit(model, expected)
    assert_allclose(model.statistics_["aic"], expected.aic)
    assert model.statistics_["df_residual"] == len(X) - 3
    bounds = model.predict_interval(X, kind="mean")[["lower", "upper"]]
    assert_allclose(bounds, expected.get_prediction().conf_int(), rtol=1e-6)
    explanation = model.explain(X, scale="target")
    total = explanation.base + explanation.contributions.sum(axis=1)
    assert_allclose(total, expected.fittedvalues, rtol=1e-6)
    model.set_params(dispersion="estimate").fit(X, Y["s"] / TRIALS, sample_weight=TRIALS)
    assert_allclose(model.statistics_["dispersion"], expected.pearson_chi2 / (len(X) - 3), 1e-6)


def test_binomial_warns_of_fractions_overdispersion_and_unknown_trials():
    model, shares = gf.GLMRegressor(family="binomial"), Y["s"] / TRIALS
    with pytest.warns(gf.GlassfitWarning, match="not whole numbers"):
        assert np.isnan(model.fit(X, shares).statistics_["aic"])
    with pytest.warns(gf.GlassfitWarning, match="overdispersed.*quasi-binomial"):
        model.fit(X, shares, sample_weight=3 * TRIALS)
    with pytest.warns(gf.GlassfitWarning, match="taken to have 4. trials"):
        model.predict_interval(X)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_with_a_link_and_an_offset(link, positive):
    model = gf.LogisticRegression(link=link, formula=WITH_OFFSET, positive_class=positive)
    family, offset = sm.families.Binomial(LINKS[link]), np.log(X["t"])
    expected = sm.GLM(Y["yes"] == positive, DESIGN, family, offset=offset).fit(tol=1e-12)
    assert_same_fit(model.fit(X, Y["yes"]), expected)
    assert_allclose(model.predict_proba(X)[:, positive], expected.fittedvalues, rtol=1e-6)
    explanation = model.explain(X)
    assert_allclose(explanation.output, DESIGN @ expected.params + offset, atol=1e-6)
    assert_allclose(explanation.contributions["t"], offset - np.log(explanation.reference["t"]))
    other = model.explain(X, target_class=1 - positive, scale="probability")
    assert_allclose(other.base + other.contributions.sum(axis=1), 1 - expected.fittedvalues, 1e-6)


def test_firth_with_a_linear_offset_only_moves_a_coefficient():
    plain = gf.LogisticRegression(firth=True, formula="a + b").fit(X, Y["yes"])
    moved = gf.LogisticRegression(firth=True, formula="a + b + offset(a)").fit(X, Y["yes"])
    assert_allclose(moved.coef_, plain.coef_ - [1, 0], rtol=1e-6)


def test_a_probit_model_never_speaks_of_odds():
    model = gf.LogisticRegression(link="probit").fit(X, Y["yes"])
    explanation = model.explain(X.head(1))
    assert explanation.scale == "probit"
    assert "odds" not in f"{model.summary()} {explanation} {explanation.method}"
    assert str(model.summary()).startswith("Probit regression")
    with pytest.raises(gf.GlassfitError, match="no odds ratios"):
        _ = model.odds_ratios_


def test_the_probit_secant_is_the_mean_density():
    for low, high in [(-1, 2), (0.5, 0.5001), (8, 9), (-30, -30 + 1e-9)]:
        mean = integrate.quad(stats.norm.pdf, low, high, epsabs=0)[0] / (high - low)
        assert_allclose(secant(np.array([high]), np.array([low]), "probit"), mean, rtol=1e-9)


@pytest.mark.parametrize(
    ("name", "target", "family"),
    [
        ("gaussian", "cost", sm.families.Gaussian()),
        ("tweedie", "cost", sm.families.Tweedie(var_power=1.5)),
        ("binomial", "yes", sm.families.Binomial()),
    ],
)
def test_an_offset_enters_the_fit_and_the_predictions(name, target, family):
    model = gf.GLMRegressor(family=name, formula=WITH_OFFSET).fit(X, Y[target])
    expected = sm.GLM(Y[target], DESIGN, family, offset=np.log(X["t"])).fit(tol=1e-12)
    assert_same_fit(model, expected)
    assert_allclose(model.predict(X), expected.fittedvalues, atol=1e-6)
    assert_allclose(model.explain(X, scale="target").output, model.predict(X))


def test_an_offset_alone_gives_the_overall_rate():
    model = gf.GLMRegressor(family="poisson", dispersion="estimate", formula="offset(log(t))")
    rate = Y["count"].sum() / X["t"].sum()
    assert_allclose(model.fit(X, Y["count"]).predict(X), rate * X["t"])
    assert_allclose(model.explain(X, scale="target").output, rate * X["t"])


def whole_series(y, mean, power, dispersion):
    """The Tweedie log density, as a Poisson mixture of gamma densities."""
    rate, j = mean ** (2 - power) / (dispersion * (2 - power)), np.arange(1, 3000)[:, None]
    scale = dispersion * (power - 1) * mean ** (power - 1)
    logs = stats.poisson.logpmf(j, rate)
    logs += stats.gamma.logpdf(np.where(y, y, 1), j * (2 - power) / (power - 1), scale=scale)
    return np.where(y, special.logsumexp(logs, axis=0), -rate)


@pytest.mark.parametrize("power", [1.02, 1.5, 1.98])
@pytest.mark.parametrize("dispersion", [0.05, 0.7, 30])
def test_the_tweedie_density_equals_the_whole_series(power, dispersion):
    y, mean = np.array([0, 1e-3, 0.4, 3, 50]), np.array([1, 0.2, 1, 2, 40])
    found = tweedie_log_density(y, mean, power, np.log(dispersion))[0]
    assert_allclose(found, whole_series(y, mean, power, dispersion), rtol=1e-8)


def test_the_estimated_power_maximises_the_likelihood():
    model = gf.GLMRegressor(family="tweedie", power="estimate").fit(X, Y["cost"])
    found, y = model.statistics_, Y["cost"].to_numpy()

    def profile(power):
        mean = sm.GLM(y, sm.add_constant(X), sm.families.Tweedie(var_power=power)).fit().mu
        best = optimize.minimize_scalar(
            lambda log: -tweedie_log_density(y, mean, power, log)[0].sum(), (0, 1)
        )
        return -best.fun

    below, at, above = (profile(found["power"] + step) for step in (-1e-3, 0, 1e-3))
    assert below < at > above
    assert_allclose([found["log_likelihood"], found["aic"]], [at, -2 * at + 2 * 6])
    assert abs(found["power"] - 4 / 3) < 0.08
    assert_allclose(model.fit(X[::-1], 1e9 * y[::-1]).statistics_["power"], found["power"], 1e-5)
    with pytest.warns(gf.GlassfitWarning, match="limit of the search"):
        model.fit(X, np.random.default_rng(1).lognormal(size=len(X)))


@pytest.mark.parametrize("probability", [0.025, 0.975])
def test_quantiles_of_a_proportion_are_beta_binomial(probability):
    mean, trials = np.array([0.01, 0.3, 0.9, 1e-5, 0.4]), np.array([50, 7, 200, 1e5, 5000])
    size = (trials - 1) / 2 - 1  # this makes the variance three times the binomial's
    expected = stats.betabinom.ppf(probability, trials.astype(int), mean * size, (1 - mean) * size)
    found = proportion_quantile(probability, mean, 3.0, trials, np.zeros(5)) * trials
    assert_allclose(found, expected, rtol=1e-3)


def test_prediction_intervals_and_standard_deviations_describe_new_rows():
    new, actual = table(4000, seed=1)
    trials = actual["s"] + actual["f"]
    counts = gf.GLMRegressor(family="negative_binomial", exposure="t").fit(*(X, Y["count"]))
    shares = gf.GLMRegressor(family="binomial").fit(X, Y["s"] / TRIALS, sample_weight=TRIALS)
    cases = (counts, actual["count"], None), (shares, actual["s"] / trials, trials)
    for model, y, weights in cases:
        bounds = model.predict_interval(new, 0.9, sample_weight=weights)
        # The targets are discrete, so the level lies between the open and the closed interval's.
        inside = [y.between(bounds["lower"], bounds["upper"], ends) for ends in ("neither", "both")]
        assert inside[0].mean() < 0.9 < inside[1].mean() < 0.97
    mean, std = counts.predict(new, return_std=True)
    assert_allclose(((actual["count"] - mean) / std).std(), 1, atol=0.12)


@pytest.mark.parametrize(
    ("model", "target", "cause"),
    [
        (gf.GLMRegressor(family="negative_binomial"), "count", "is always zero"),
        (gf.GLMRegressor(family="binomial"), "yes", "is always zero"),
        (gf.LogisticRegression(link="probit"), "yes", "is never 1"),
    ],
)
def test_separation_is_named_and_leaves_the_other_terms_alone(model, target, cause):
    rare = X.index < 15
    with pytest.warns(gf.GlassfitWarning, match=f"{cause} where 'rare' is"):
        found = model.fit(X.assign(rare=rare), Y[target].mask(rare, 0)).coefficients_
    assert np.isnan(found["std_error"].iloc[-1])
    assert_allclose(found[:-1], model.fit(X[~rare], Y[target][~rare]).coefficients_, rtol=1e-5)


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (gf.GLMRegressor(family="binomial"), Y["s"], "proportion from 0 to 1"),
        (gf.GLMRegressor(family="binomial"), Y["s"] * 0 + 1, "constant"),
        (gf.GLMRegressor(family="binomial", exposure="t"), Y["yes"], "needs the log link"),
        (gf.GLMRegressor(family="poisson", link="probit"), Y["s"], "has the log link"),
        (gf.GLMRegressor(family="negative_binomial"), Y["cost"], "whole counts"),
        (gf.GLMRegressor(family="negative_binomial", dispersion="estimate"), Y["s"], "theta"),
        (gf.GLMRegressor(family="tweedie", power="estimate"), Y["s"] * 0 + 2, "exactly"),
        (gf.LogisticRegression(link="probit"), Y["s"] % 3, "probit link needs two classes"),
        (gf.LogisticRegression(formula=WITH_OFFSET), Y["s"] % 3, "offset needs two classes"),
        (gf.LogisticRegression(link="probit", firth=True), Y["yes"], "needs the logit link"),
    ],
)
def test_refusals_name_the_cause(model, target, message):
    with pytest.raises(gf.GlassfitError, match=message):
        model.fit(X, target)
