"""GPX's options, and what it does with awkward tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score

import glassfit as gf
from tests.tables import mixed_table, rmse, smooth_table

X, y = smooth_table()
NEW, NEW_Y = smooth_table(400, seed=1)


@pytest.fixture(scope="module")
def model():
    return gf.GPXRegressor().fit(X, y)


def test_learns_a_curve_and_an_interaction_to_near_the_noise(model):
    assert rmse(NEW_Y, model.predict(NEW)) < 0.3
    explanation = model.explain(NEW)
    curve = np.sin(2 * NEW["a"]) - np.sin(2 * explanation.reference["a"])
    assert rmse(curve, explanation.contributions["a"]) < 0.2


def test_weights_are_in_the_users_units():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"grams": rng.normal(4000, 500, 200), "dose": rng.lognormal(-6, 1, 200)})
    target = 1e4 + 0.02 * rows["grams"] - 3000 * rows["dose"] + rng.normal(0, 0.5, 200)
    explanation = gf.GPXRegressor().fit(rows, target).explain(rows)
    assert_allclose(explanation.weights.median(), [0.02, -3000], rtol=0.03)


def test_the_weight_is_continuous_through_the_reference(model):
    reference = model.explain(X[:1]).reference
    rows = pd.DataFrame([reference + step for step in (-1e-5, -1e-15, 0, 1e-12, 1e-5)])
    below, *at, above = model.explain(rows).weights.to_numpy()
    assert_allclose(at, np.tile((below + above) / 2, (3, 1)), atol=1e-3)


def test_fitted_hyperparameters_can_be_fixed(model):
    again = gf.GPXRegressor(hyperparameters=model.hyperparameters_).fit(X, y)
    assert again.n_iter_ == 0
    assert again.log_marginal_likelihood_ == pytest.approx(model.log_marginal_likelihood_)
    assert_allclose(again.predict(NEW), model.predict(NEW))


def test_some_hyperparameters_fixed_and_the_rest_fitted():
    fixed = {"lengthscales": 0.9, "weight_noise_variance": 0}
    model = gf.GPXRegressor.from_paper(hyperparameters=fixed).fit(X, y)
    hyper = model.hyperparameters_
    assert (hyper["lengthscales"].tolist(), hyper["weight_noise_variance"]) == ([0.9], 0)
    assert hyper["noise_variance"] == pytest.approx(0.2**2, rel=0.5)


def test_a_column_of_noise_gets_a_long_lengthscale():
    rows = X.assign(noise=np.random.default_rng(5).normal(size=len(X)))
    a, *_, noise = (
        gf.GPXRegressor.from_paper(lengthscales="per_column")
        .fit(rows, y)
        .hyperparameters_["lengthscales"]
    )
    assert noise > 5 * a


def test_kernel_and_explained_columns_survive_cross_validation():
    rows = X.assign(unused="x")
    target = 3 * np.tanh(X["a"]) * X["b"] + 0.1 * X["c"]
    model = gf.GPXRegressor(kernel_columns=["a"], explained_columns=[1])
    assert cross_val_score(model, rows, target, cv=3).min() > 0.9
    explanation = model.fit(rows, target).explain(X[["a", "b"]])
    assert list(explanation.contributions) == ["b"]
    assert list(explanation.reference.index) == ["a", "b"]
    assert np.corrcoef(explanation.weights["b"], np.tanh(X["a"]))[0, 1] > 0.98


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "cubic"}, "kernel must be one of"),
        ({"lengthscales": 2.0}, "lengthscales must be one of"),
        ({"max_iter": 0}, "max_iter"),
        ({"kernel_columns": ["aa"]}, "Did you mean 'a'"),
        ({"explained_columns": []}, "nothing to fit"),
        ({"hyperparameters": {"noise": 1}}, "no hyperparameter 'noise'"),
        ({"hyperparameters": {"noise_variance": -1}}, "above zero"),
        ({"hyperparameters": {"lengthscales": [1, 2] * 5}}, "such numbers"),
        ({"hyperparameters": 3}, "must map names"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(gf.GlassfitError, match=message):
        gf.GPXRegressor(**options).fit(X, y)


def test_a_fit_cut_short_warns_and_the_summary_remembers():
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        model = gf.GPXRegressor(max_iter=1).fit(X, y)
    assert not model.converged_
    assert "did not converge" in str(model.summary())


def test_the_published_model_warns_of_raw_data():
    with pytest.warns(gf.GlassfitWarning, match="no intercept"):
        gf.GPXRegressor.from_paper().fit(X, y + 100)


def test_noise_free_data():
    def truth(rows):
        return 3 + rows @ [1.0, -2.0, 0.5]

    model = gf.GPXRegressor().fit(X, truth(X))
    assert rmse(truth(NEW), model.predict(NEW)) < 1e-3


def test_one_wild_value_neither_wrecks_the_fit_nor_passes_unnoted(model):
    wild = X.assign(c=X["c"].mask(X.index == 0, 1e6))
    with pytest.warns(gf.GlassfitWarning, match="other values of 'c' .* See row 0"):
        other = gf.GPXRegressor().fit(wild, y)
    assert rmse(NEW_Y, other.predict(NEW)) < 1.2 * rmse(NEW_Y, model.predict(NEW))
    assert "c is far from nearly all the training values" in other.notes(wild)[0]


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
def test_a_constant_whose_mean_rounds_and_a_table_of_one_row_twice():
    assert "A linear model does worse" in str(gf.GPXRegressor().fit(X.assign(d=0.1), y).summary())
    with pytest.raises(gf.GlassfitError, match="nothing to fit"):
        gf.GPXRegressor().fit(pd.DataFrame({"a": [1.0, 1.0]}), [0.1, 0.1])


def test_far_outside_the_range_the_prediction_levels_off_and_the_interval_opens(model):
    interval = model.predict_interval(pd.DataFrame({"a": [0, 1e3], "b": 0, "c": 0}))
    assert abs(interval["prediction"][1]) < np.ptp(y)
    assert interval["upper"][1] > 100 * np.ptp(y)


def test_copies_of_rows_count_once_except_in_the_published_model(model):
    rows, target = pd.concat([X, X[:70]]), pd.concat([y, y[:70]])
    with_copies = gf.GPXRegressor().fit(rows, target)
    assert_allclose(with_copies.predict(NEW), model.predict(NEW))
    assert "70 duplicate rows" in str(with_copies.summary())
    assert len(gf.GPXRegressor.from_paper().fit(rows, target)._state.y) == 220


def test_rows_that_repeat_by_chance_all_count():
    rng = np.random.default_rng(0)
    group = pd.DataFrame({"group": np.repeat(["a", "b"], 150)})
    target = pd.Series(rng.random(300) < np.repeat([0.1, 0.7], 150), dtype=float)
    predicted = gf.GPXRegressor().fit(group, target).predict(group.iloc[[0, -1]])
    assert_allclose(predicted, target.groupby(group["group"]).mean(), atol=0.02)


def test_a_boolean_column_and_its_zeros_and_ones_are_one_model():
    rows, target = mixed_table()
    as_numbers = rows.astype({"garden": int})
    first, second = (gf.GPXRegressor().fit(r, target).predict(r) for r in (rows, as_numbers))
    assert_allclose(first, second, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*(Constant columns|repeats another):glassfit.GlassfitWarning")
def test_word_counts_wider_than_tall():
    rng = np.random.default_rng(0)
    counts = rng.poisson(8 / (5 + np.arange(400)), size=(500, 400))
    target = counts @ (rng.normal(size=400) * (rng.random(400) < 0.2)) + rng.normal(0, 0.5, 500)
    model = gf.GPXRegressor().fit(sparse.csr_array(counts[:300]), target[:300])
    peer = RidgeCV(np.logspace(-2, 3, 30)).fit(counts[:300], target[:300])
    error, peer_error = (rmse(target[300:], m.predict(counts[300:])) for m in (model, peer))
    assert error < 1.15 * peer_error
    explanation = model.explain(counts[300:305])
    assert_allclose(explanation.base + explanation.contributions.sum(axis=1), explanation.output)
    assert np.isfinite(explanation.contributions_std).all(axis=None)


@pytest.mark.parametrize("rows", [12_001, 500_000])
def test_a_table_too_big_is_refused_with_the_limit(rows):
    table = np.random.default_rng(0).normal(size=(rows, 3))
    with pytest.raises(gf.GlassfitError, match=rf"has {rows:,} rows.* at most 12,000.*'auto'"):
        gf.GPXRegressor(solver="exact").fit(table[:, 1:], table[:, 0])


def test_parameters_changed_after_fitting_do_not_touch_the_fit():
    model = gf.GPXRegressor().fit(X, y)
    before = model.predict(NEW)
    assert_allclose(model.set_params(kernel="rbf", published=True).predict(NEW), before)


def test_a_rare_event_in_a_table_of_flags_keeps_its_rate():
    rng = np.random.default_rng(0)
    flags = pd.DataFrame(rng.random((400, 6)) < 0.5)
    amount = (rng.random(400) < 0.03) * rng.gamma(5, 100, 400)
    predicted = gf.GPXRegressor().fit(flags, amount).predict(flags)
    assert predicted.mean() == pytest.approx(amount.mean(), rel=0.1)


@pytest.mark.filterwarnings("ignore:One cell, 1000000, is so far")
def test_one_wild_cell_spoils_neither_the_summary_nor_the_probabilities(model):
    wild = X.assign(b=X["b"].mask(X.index == y.idxmin(), 1e6))
    summary = str(gf.GPXRegressor().fit(wild, y).summary())
    assert "A linear model does worse" in summary
    assert float(summary.split("Leave-one-out RMSE")[1].split()[0]) < 0.5
    losses = [
        log_loss(NEW_Y > 0, gf.GPXClassifier().fit(rows, y > 0).predict_proba(NEW))
        for rows in (X, wild)
    ]
    assert losses[1] < 1.5 * losses[0]


def interacting_classes():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2300, 2))
    chance = 1 / (1 + np.exp(-2 * rows[:, 0] * rows[:, 1] - rows[:, 0]))
    return rows, chance, rng.random(2300) < chance


@pytest.mark.parametrize("options", [{"published": True}, {"hyperparameters": {"lengthscales": 2}}])
def test_published_or_fixed_classes_are_a_regression_on_signs(options):
    rows, _, labels = interacting_classes()
    classifier = gf.GPXClassifier(**options).fit(rows[:200], labels[:200])
    on_signs = gf.GPXRegressor(**options).fit(rows[:200], 2.0 * labels[:200] - 1)
    explanation, on_signs = classifier.explain(rows[300:320]), on_signs.explain(rows[300:320])
    slope = explanation.weights.iloc[0, 0] / on_signs.weights.iloc[0, 0]
    assert_allclose(explanation.weights, slope * on_signs.weights)
    assert_allclose(explanation.weights_std, slope * on_signs.weights_std)


def test_the_probabilities_of_classes_are_calibrated():
    rows, chance, labels = interacting_classes()
    classifier = gf.GPXClassifier().fit(rows[:300], labels[:300])
    stated = pd.Series(classifier.predict_proba(rows[300:])[:, 1])
    thirds = (
        pd.DataFrame({"stated": stated, "true": chance[300:]})
        .groupby(pd.qcut(stated, 3, False))
        .mean()
    )
    assert_allclose(thirds["stated"], thirds["true"], atol=0.07)
