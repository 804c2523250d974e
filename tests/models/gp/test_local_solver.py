"""Local experts against the exact solver and the dense oracle."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

import glassfit as gf
from glassfit.models.gp import capacity, experts, local_fit
from tests.dense_gpx import DenseGPX
from tests.tables import mixed_table, rmse, smooth_table

pytestmark = pytest.mark.usefixtures("small_experts")

X, y = smooth_table(900)
NEW, NEW_Y = smooth_table(1000, seed=1)
HYPER = {
    "signal_variance": 0.7,
    "lengthscales": 1.3,
    "noise_variance": 0.05,
    "weight_noise_variance": 0.01,
}


@pytest.fixture(scope="module")
def local(small_experts):
    return gf.GPXRegressor().fit(X, y)


@pytest.fixture(scope="module")
def exact():
    return gf.GPXRegressor(solver="exact").fit(X, y)


def test_a_second_request_factors_nothing_and_gives_the_same_answer(local, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(experts, "_MOST_EXPERTS_TO_CACHE", 0)
        uncached = local.explain(NEW[:30]).contributions_std
    local.predict_interval(NEW[:30])
    monkeypatch.delattr("glassfit.numerics.dense.factor")
    assert_allclose(local.explain(NEW[:30]).contributions_std, uncached, rtol=1e-12)


def test_auto_chooses_by_the_distinct_rows_and_the_summary_says_which(local, exact):
    assert (local.solver_, exact.solver_) == ("local", "exact")
    assert "local, 22 experts of 100 rows" in str(local.summary())
    assert "exact, " in str(exact.summary())
    assert (
        gf.GPXRegressor().fit(pd.concat([X[:90]] * 2), pd.concat([y[:90]] * 2)).solver_ == "exact"
    )


@pytest.mark.parametrize("kind", [gf.GPXRegressor, gf.GPRegressor])
def test_one_expert_that_holds_every_row_is_the_exact_solver(kind, monkeypatch):
    for name in ("CELL_ROWS", "EXPERT_ROWS"):
        monkeypatch.setattr(local_fit, name, 120)
    (rows, prices), new = mixed_table(), mixed_table(20, seed=1)[0]
    whole = kind(solver="exact").fit(rows, prices)
    single = kind(solver="local", hyperparameters=whole.hyperparameters_).fit(rows, prices)
    assert single.log_marginal_likelihood_ == pytest.approx(whole.log_marginal_likelihood_)

    a, b = (model.explain(new, covariance=True) for model in (single, whole))
    assert_allclose(a.output, b.output, atol=1e-7)
    # The plain GP's local path integrals are taken at 32 stops.
    assert_allclose(a.contributions, b.contributions, atol=1e-7 if a.weights is not None else 0.02)
    # The two calibrate on leave-one-out errors that differ a little.
    widening = single._state.error_scale / whole._state.error_scale
    a_mean, b_mean = (m.predict_interval(new, kind="mean").diff(axis=1) for m in (single, whole))
    assert_allclose(a_mean["upper"], widening * b_mean["upper"], rtol=1e-6)
    assert_allclose(a.contributions_covariance, widening**2 * b.contributions_covariance, atol=1e-7)


def test_the_blend_is_the_mixture_of_dense_posteriors():
    model = gf.GPXRegressor.from_paper(hyperparameters=HYPER).fit(X[:200], y[:200])
    state, new = model._state, NEW[:12].to_numpy()
    cells = state.solution.cells
    distances = cdist((new - X[:200].mean().to_numpy()) / cells.units, cells.centres, "sqeuclidean")
    shares = np.maximum(1 - (distances - distances.min(axis=1)[:, None]) / cells.reach, 0) ** 2
    shares /= shares.sum(axis=1)[:, None]
    assert (shares > 0).sum(axis=1).max() >= 3

    means, seconds = np.zeros((12, 3)), np.zeros((12, 3, 3))
    outputs, squares = np.zeros((2, 12))
    for share, members in zip(shares.T, state.solution.members, strict=True):
        rows = np.vstack([state.values[members], new])
        oracle = DenseGPX(rows, rows, state.y[members], HYPER | {"global_variance": []})
        for i in range(12):
            mean, covariance = oracle.weights(len(members) + i)
            means[i] += share[i] * mean
            seconds[i] += share[i] * (covariance + np.outer(mean, mean))
            output, variance, _ = oracle.target(len(members) + i)
            outputs[i] += share[i] * output
            squares[i] += share[i] * (variance + output**2)

    explanation = model.explain(NEW[:12], covariance=True)
    covariances = seconds - means[:, :, None] * means[:, None, :]
    assert_allclose(explanation.weights, means, atol=1e-8)
    assert_allclose(explanation.weights_covariance, covariances, atol=1e-8)
    assert_allclose(model.explain(NEW[:12]).weights_std ** 2, covariances.diagonal(0, 1, 2))
    assert_allclose(model.predict(NEW[:12], True), [outputs, np.sqrt(squares - outputs**2)])


def test_it_comes_close_to_the_exact_solver_and_covers(local, exact):
    assert rmse(NEW_Y, local.predict(NEW)) < 1.15 * rmse(NEW_Y, exact.predict(NEW))
    bounds = local.predict_interval(NEW)
    assert 0.93 < NEW_Y.between(bounds["lower"], bounds["upper"]).mean() < 0.98
    a, b = local.explain(NEW), exact.explain(NEW, uncertainty=False)
    assert np.corrcoef(np.ravel(a.contributions), np.ravel(b.contributions))[0, 1] > 0.98
    assert (abs(a.contributions - b.contributions) < 2 * a.contributions_std).mean(axis=None) > 0.95
    assert np.ptp(a.base) == 0


@pytest.mark.parametrize("kind", [gf.GPXRegressor, gf.GPRegressor])
def test_nothing_jumps_at_a_border(kind, local):
    model = local if kind is gf.GPXRegressor else kind().fit(X, y)

    def largest_steps(points):
        line = pd.DataFrame(np.linspace([-2, -1.5, 1], [2, 1.7, -1.2], points), columns=X.columns)
        explanation = model.explain(line)
        curves = [explanation.output, explanation.contributions, explanation.contributions_std]
        return np.abs(np.diff(np.column_stack(curves), axis=0)).max(axis=0)

    # A jump would stay the same size however finely the line is cut.
    assert (largest_steps(1600) < 0.4 * largest_steps(200)).all()


def test_intervals_follow_noise_that_differs_between_cells():
    def table(rows, seed):
        X, clean = smooth_table(rows, seed, noise=0)
        noise = np.where(X["b"] > 0, 0.6, 0.1) * np.random.default_rng(9 + seed).normal(size=rows)
        return X, clean + noise

    new, actual = table(2000, 1)
    bounds = gf.GPXRegressor().fit(*table(900, 0)).predict_interval(new)
    width, calm = bounds["upper"] - bounds["lower"], new["b"] < 0
    assert width[~calm].median() > 1.5 * width[calm].median()
    assert 0.93 < actual.between(bounds["lower"], bounds["upper"]).mean() < 0.97


def test_a_plain_gp_credits_each_column_with_its_own_effect_all_along_the_path():
    def effects(rows):
        return np.column_stack([np.sin(2 * rows[:, 0]) + rows[:, 0], np.cos(2 * rows[:, 1])])

    rng = np.random.default_rng(0)
    rows, new = rng.uniform(-3, 3, (1500, 2)), rng.uniform(-3, 3, (100, 2))
    model = gf.GPRegressor().fit(rows, effects(rows).sum(axis=1) + rng.normal(0, 0.1, 1500))
    explanation = model.explain(new, reference=[2.5, -2])
    errors = explanation.contributions - (effects(new) - effects(np.array([[2.5, -2]])))
    assert (np.sqrt((errors**2).mean()) < 0.12).all()
    assert (errors.abs() < 2 * explanation.contributions_std).mean(axis=None) > 0.9


def test_an_unseen_level_is_the_average_and_not_the_nearest_experts_own():
    rng = np.random.default_rng(0)
    slopes = pd.Series([3, -1, -2, -3], list("pqrs"))
    table = X[["a", "b"]].assign(g=rng.choice(slopes.index, len(X), p=[0.4, 0.2, 0.2, 0.2]))
    target = table["b"] * table["g"].map(slopes) + rng.normal(0, 0.2, len(X))
    model = gf.GPXRegressor().fit(table, target)
    with pytest.warns(gf.GlassfitWarning, match="treated as average"):
        found = model.predict(pd.DataFrame({"a": 0, "b": [1.5, 1.5, -1.5], "g": ["p", "z", "z"]}))
    assert_allclose(found, [4.5, 0, 0], atol=1)  # the levels give 4.5 to -4.5


def test_a_few_kinds_of_row_with_one_rare():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": rng.choice(list("abc"), 3000, p=[0.7, 0.28, 0.02])})
    table["h"] = rng.integers(0, 2, 3000)
    truth = 2 * (table["g"] == "b") * table["h"] + (table["g"] == "c") * (1 - 3 * table["h"])
    model = gf.GPXRegressor().fit(table, truth + rng.normal(0, 0.3, 3000))
    kinds = table.drop_duplicates()
    assert_allclose(model.predict(kinds), truth[kinds.index], atol=0.15)
    assert_allclose(model.predict(kinds, return_std=True)[1], 0.3, rtol=0.25)


def test_a_rare_class_with_straight_log_odds_keeps_constant_weights():
    chance = special.expit(X["a"] + 0.5 * X["b"] - 4)
    events = np.random.default_rng(0).random(len(X)) < chance
    model, peer = gf.GPXClassifier().fit(X, events), LogisticRegression().fit(X, events)
    assert "no sign that the weights vary" in str(model.summary())
    assert np.corrcoef(model.explain(NEW).output, peer.decision_function(NEW))[0, 1] > 0.99


def test_a_constant_target_and_a_tiny_table():
    with pytest.warns(gf.GlassfitWarning, match="constant"):
        constant = gf.GPXRegressor().fit(X[:200], np.full(200, 4.2))
    assert_allclose(constant.predict_interval(NEW[:5]), 4.2)
    with pytest.warns(gf.GlassfitWarning, match="5 distinct rows"):
        tiny = gf.GPXRegressor(solver="local").fit(X[:5], y[:5])
    assert np.isfinite(tiny.predict_interval(NEW[:5])).all(axis=None)


@pytest.mark.filterwarnings("ignore:.*contains the training rows")
def test_the_saved_model_grows_like_the_data_and_holds_the_rows_once(local, tmp_path):
    gf.save(local, tmp_path / "one")
    trend = local._state.solution.trend.root.nbytes
    assert (tmp_path / "one").stat().st_size - trend < 2.5 * (X.size + y.size) * 8
    gf.save(gf.GPXClassifier().fit(X[:200], np.digitize(y[:200], [-0.5, 0.5])), tmp_path / "three")
    first, *others = gf.load(tmp_path / "three")._state.processes
    assert all(np.shares_memory(first.values, other.values) for other in others)


def test_a_table_past_both_solvers_is_refused(monkeypatch):
    monkeypatch.setattr(capacity, "MAX_LOCAL_WIDTH", 250)
    monkeypatch.setattr(capacity, "MAX_EXACT_CELLS", 200_000)
    wide = np.random.default_rng(0).integers(0, 2, (800, 251), dtype=np.int8)
    with pytest.raises(gf.GlassfitError, match=r"800 rows.*251 col.*796.*250.*Fit fewer"):
        gf.GPXRegressor().fit(wide, np.arange(800.0))
