"""GPX's families, exposure, weights and groups, on tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import glassfit as gf
from tests.tables import rmse, smooth_table

X, NEW = smooth_table(280)[0], smooth_table(600, seed=1)[0]
solvers = pytest.mark.parametrize("solver", ["exact", "local"])
pytestmark = pytest.mark.usefixtures("small_experts")


def log_mean(rows):
    return 1 + 0.8 * rows["a"] + 0.5 * np.tanh(2 * rows["b"])


def draw(family, mean, rng):
    if family == "poisson":
        return rng.poisson(mean)
    if family == "gamma":
        return rng.gamma(4, mean / 4)
    return rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean) / 2)


@pytest.mark.parametrize(
    ("family", "solver"),
    [("poisson", "exact"), ("gamma", "exact"), ("tweedie", "exact"), ("gamma", "local")],
)
def test_auto_finds_the_family_and_its_mean(family, solver):
    rng, truth = np.random.default_rng(0), np.exp(log_mean(NEW))
    y = draw(family, np.exp(log_mean(X)), rng)
    model = gf.GPXRegressor(solver=solver).fit(X, y)
    assert model.family_ == family
    assert "log link, chosen by held-out loss" in str(model.summary())
    bounds, why = model.predict_interval(NEW, 0.9), model.explain(NEW)
    assert rmse(np.log(truth), np.log(bounds["prediction"])) < 0.25
    assert bounds["lower"].min() >= 0
    assert pd.Series(draw(family, truth, rng)).between(*bounds.iloc[:, 1:].T.values).mean() > 0.86
    assert_allclose(why.base + why.contributions.sum(axis=1), bounds["prediction"])
    assert_allclose(why.weights * (NEW - why.reference), why.contributions, atol=1e-9)
    assert_allclose(model.explain(NEW, scale="link").output, np.log(bounds["prediction"]))
    assert_allclose(
        gf.GPXRegressor(solver=solver).fit(X, 1e6 * y).predict(NEW) / 1e6, why.output, 1e-4
    )


def test_overdispersion_is_noise_and_not_uncertainty_about_a_contribution():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(800, 6))).add_prefix("x")
    mean = np.exp(1 + 0.4 * rows["x0"])
    y = rng.poisson(mean * rng.lognormal(-0.32, 0.8, len(rows)))
    model = gf.GPXRegressor(family="poisson", solver="exact").fit(rows, y)
    link = model.explain(rows.nlargest(20, "x0"), scale="link")
    # A quasi-Poisson regression gives these contributions a standard error of about 0.1.
    assert link.contributions_std["x0"].median() < 0.3
    assert model.predict(rows).mean() == pytest.approx(y.mean(), rel=0.05)
    assert link.reasons(top=1)["sure"].all()


def test_auto_keeps_gaussian_for_an_additive_target_and_with_fixed_hyperparameters():
    rng = np.random.default_rng(0)
    additive = 12 + 3 * X["a"] + rng.normal(0, 0.5, len(X))
    assert additive.min() > 0
    assert gf.GPXRegressor(solver="exact").fit(X, additive).family_ == "gaussian"
    fixed = gf.GPXRegressor(hyperparameters={"lengthscales": 2}, solver="exact")
    assert fixed.fit(X, np.exp(log_mean(X))).family_ == "gaussian"


def test_a_negative_prediction_of_a_target_that_never_is_gets_a_note():
    y = X["a"] - X["a"].min() + np.abs(X["b"]) / 100
    model = gf.GPXRegressor(family="gaussian", solver="exact").fit(X[["a"]], y)
    rows = pd.DataFrame({"a": [1.0, -30]})
    assert model.predict(rows)[1] < 0
    assert model.predict_interval(rows)["lower"][1] == 0
    assert ["below zero" in note for note in model.notes(rows)] == [False, True]


@solvers
def test_student_t_resists_outliers(solver):
    (rows, y), (new, actual) = smooth_table(280), smooth_table(600, seed=1)
    clean = rmse(actual, gf.GPXRegressor(solver=solver).fit(rows, y).predict(new))
    robust = gf.GPXRegressor(family="student_t", solver=solver).fit(rows, y.mask(y.index < 3, 9999))
    assert rmse(actual, robust.predict(new)) < 1.5 * clean


def test_the_mean_is_proportional_to_the_exposure():
    rng = np.random.default_rng(0)
    rows = X.assign(days=rng.uniform(20, 700, len(X)))
    y = rng.poisson(np.exp(log_mean(X)) * rows["days"] / 365)
    model = gf.GPXRegressor(exposure="days", solver="exact").fit(rows, y)
    year, month = (model.predict_interval(NEW.assign(days=days)) for days in (365, 36.5))
    assert rmse(log_mean(NEW), np.log(year["prediction"])) < 0.25
    assert_allclose(month["prediction"], year["prediction"] / 10)
    assert (month["upper"] / month["prediction"] > year["upper"] / year["prediction"]).mean() > 0.9
    why = model.explain(rows, scale="link")
    assert_allclose(why.contributions["days"], np.log(rows["days"] / why.reference["days"]))
    with pytest.raises(gf.GlassfitError, match=r"exposure 'days'.*row 0"):
        model.predict(NEW.assign(days=-1))


def test_a_target_that_the_family_cannot_take_is_named():
    with pytest.raises(gf.GlassfitError, match=r"gamma.*'a'.*row \d"):
        gf.GPXRegressor(family="gamma").fit(X[["b"]], X["a"])
    with pytest.raises(gf.GlassfitError, match="published model has Gaussian noise"):
        gf.GPXRegressor.from_paper(family="gamma").fit(X, X["a"].abs())


@solvers
def test_three_classes_come_close_to_their_true_probabilities(solver):
    def chances(rows):
        return special.softmax(
            np.column_stack([2 * rows["a"], rows["b"] ** 2 - 1, 0 * rows["a"]]), 1
        )

    most = 0.07 if solver == "exact" else 0.12  # The shrunken local solver tunes on 100 rows.
    labels = np.random.default_rng(0).multinomial(1, chances(X)).argmax(axis=1)
    model = gf.GPXClassifier(solver=solver).fit(X, labels)
    assert special.rel_entr(chances(NEW), model.predict_proba(NEW)).sum(axis=1).mean() < most


def test_class_weights_shift_the_odds():
    labels = np.random.default_rng(0).random(len(X)) < special.expit(X["a"])
    plain, weighted = (
        gf.GPXClassifier(solver="exact").fit(X, labels, sample_weight=w).explain(NEW).output
        for w in (None, 1 + 3 * labels)
    )
    assert np.median(weighted - plain) == pytest.approx(np.log(4), abs=0.25)


def grouped_table(groups, seed):
    """Each group has four rows that share five columns, and one effect of its own."""
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(np.repeat(rng.normal(size=(groups, 5)), 4, axis=0)).add_prefix("g")
    rows = rows.assign(own=rng.normal(size=4 * groups), shop=np.repeat(np.arange(groups), 4))
    return rows, np.repeat(rng.normal(size=groups), 4), rng


@solvers
def test_intervals_and_probabilities_are_right_for_new_groups(solver):
    (rows, effect, rng), (new, new_effect, _) = grouped_table(70, 0), grouped_table(400, 1)
    y = rows["own"] + effect + rng.normal(0, 0.2, len(rows))
    model = gf.GPXRegressor(cluster="shop", solver=solver).fit(rows, y)
    bounds, actual = model.predict_interval(new.drop(columns="shop")), new["own"] + new_effect
    assert 0.9 < actual.between(bounds["lower"], bounds["upper"]).mean() < 0.995
    assert model.hyperparameters_["group_variance"] * y.var() == pytest.approx(1, rel=0.4)
    classifier = gf.GPXClassifier(cluster="shop", solver=solver).fit(rows, effect > 0)
    # The labels are coin flips, which a fit that ignored the groups would learn by heart.
    with pytest.warns(gf.GlassfitWarning, match="70 groups"):
        detected = gf.GPXClassifier(solver=solver).fit(rows.drop(columns="shop"), effect > 0)
    confidence = [m.predict_proba(rows).max(axis=1).mean() for m in (classifier, detected)]
    assert max(confidence) < 0.7


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_a_target_that_is_mostly_zero_keeps_its_mean(family):
    rng = np.random.default_rng(0)
    rows = X.assign(years=rng.uniform(0.1, 1, len(X)))
    y = rng.poisson(0.3 * rows["years"]) * (1 if family == "poisson" else rng.gamma(2, 50, len(X)))
    model = gf.GPXRegressor(family=family, exposure="years", solver="exact").fit(rows, y)
    rates, overall = model.predict(NEW.assign(years=1)), y.sum() / rows["years"].sum()
    assert rates.mean() == pytest.approx(overall, rel=0.15)
    assert rates.std() < 0.5 * overall


def test_weights_that_follow_the_target_move_the_mean_and_give_a_warning():
    y = np.random.default_rng(0).gamma(4, 0.25, len(X))
    weights = np.where(y > 1.2, 10, 1)
    with pytest.warns(gf.GlassfitWarning, match="weights are related to the errors"):
        model = gf.GPXRegressor(family="gaussian", solver="exact").fit(X, y, weights)
    assert model.predict(NEW).mean() == pytest.approx(np.average(y, weights=weights), rel=0.07)


def test_rows_of_tiny_weight_do_not_spoil_the_summary():
    rows, y = smooth_table(100)
    junk = y.index < 5
    model = gf.GPXRegressor(solver="exact").fit(rows, y + 9 * junk, np.where(junk, 1e-8, 1))
    summary = str(model.summary())
    for label in ("Leave-one-out RMSE", "Noise standard deviation"):
        assert 0.1 < float(summary.split(label)[1].split()[0]) < 0.45
    assert "A linear model does worse" in summary


def test_hyperparameters_that_do_not_suit_the_fit_are_named():
    rows, y = X[:80], draw("gamma", np.exp(log_mean(X[:80])), np.random.default_rng(0))
    model = gf.GPXRegressor(family="gamma").fit(rows, y)
    again = gf.GPXRegressor(hyperparameters=model.hyperparameters_)
    with pytest.warns(gf.GlassfitWarning, match="come from a fit with the log link"):
        assert again.fit(rows, y).family_ == "gaussian"
    assert_allclose(
        again.set_params(family="gamma").fit(rows, y).predict(NEW), model.predict(NEW), 0.01
    )
    with pytest.raises(gf.GlassfitError, match="tree_share needs the default GPX"):
        gf.GPRegressor(hyperparameters={"tree_share": 0.5}).fit(rows, y)


@pytest.mark.parametrize(("solver", "rows"), [("exact", 450), ("local", 200)])
def test_many_classes_get_nearly_their_true_probabilities(solver, rows):
    rng, angles = np.random.default_rng(0), np.arange(6) * np.pi / 3
    slopes = 2.5 * np.array([np.cos(angles), np.sin(angles), 0 * angles])
    train, test = rng.normal(size=(rows, 3)), rng.normal(size=(300, 3))
    y = (train @ slopes + rng.gumbel(size=(rows, 6))).argmax(axis=1)
    model = gf.GPXClassifier(solver=solver).fit(train, y)
    divergence = special.rel_entr(special.softmax(test @ slopes, 1), model.predict_proba(test))
    assert divergence.sum(axis=1).mean() < 25 / rows
    why = model.explain(test[:50], target_class=0)
    sizes = why.contributions.abs().mean().to_numpy()
    assert sizes[2] < 50 / rows * sizes[0]
    assert (why.contributions_std.iloc[:, 0] > 0).all()


def test_sharp_classes_are_not_predicted_too_cautiously():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3_300, 3))
    labels = (rows[:, 0] * rows[:, 1] > 0) ^ (rng.random(len(rows)) < 0.02)
    model = gf.GPXClassifier(solver="exact").fit(rows[:320], labels[:320])
    confidence = model.predict_proba(rows[320:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(rows[320:], labels[320:]), abs=0.03)


@pytest.mark.parametrize("shares", [(0.9, 0.092, 0.008), (0.33, 0.33, 0.33, 0.01)])
def test_a_rare_class_does_not_unsettle_the_others(shares):
    rng = np.random.default_rng(0)
    rows, y = rng.normal(size=(400, 4)), rng.choice(len(shares), 400, p=shares)
    model = gf.GPXClassifier().fit(rows, y)
    assert_allclose(400 * model.predict_proba(rows).mean(axis=0), np.bincount(y), rtol=0.1)
    # The columns are noise, so no class's score should depend on them much.
    assert model.explain(rows, target_class=0).contributions.abs().max(axis=None) < 1


def test_the_local_solver_does_not_take_a_few_groups_for_signal():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 8)
    rows = pd.DataFrame(rng.normal(size=(30, 3))[groups]).add_prefix("x").assign(shop=groups)
    model = gf.GPXClassifier(cluster="shop", solver="local")
    model.fit(rows.assign(z=rng.normal(size=240)), rng.integers(0, 6, 30)[groups])
    new = pd.DataFrame(rng.normal(size=(200, 4)), columns=["x0", "x1", "x2", "z"])
    assert -np.log(model.predict_proba(new)).mean() < 1.15 * np.log(6)


def test_the_spread_between_groups_is_not_shrunk_with_useless_columns():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 8)
    y = 2 * rng.normal(size=30)[groups] + rng.logistic(size=240) > 0
    rows = pd.DataFrame({"a": rng.normal(size=240), "shop": groups})
    lines = str(gf.GPXClassifier(cluster="shop").fit(rows, y).summary()).splitlines()
    assert 1 < float(next(line for line in lines if "between groups" in line).split()[-1]) < 3
