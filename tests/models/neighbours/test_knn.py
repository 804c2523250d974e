"""k-NN, against scikit-learn and against ties, errors and Shapley values by their definitions."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import glassfit as gf
from glassfit.models.neighbours.knn_explanation import shapley_breakdown
from glassfit.tables import size_limits
from tests.tables import mixed_table, rmse, smooth_table

X, y = smooth_table()
NEW, _ = smooth_table(40, seed=1)


def grid(rows, columns, seed=0):
    """Whole numbers, among which most distances tie."""
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 3, (rows, columns)).astype(float)
    return values, values.sum(axis=1) + rng.normal(size=rows)


def shared_mean(values, target, row, k, scales):
    """The mean over every way of breaking the tie, by the definition."""
    distances = np.linalg.norm((values - row) / scales, axis=1).round(9)
    edge = np.sort(distances)[k - 1]
    inside = distances < edge
    return (target[inside].sum() + (k - inside.sum()) * target[distances == edge].mean()) / k


@pytest.mark.parametrize("k", [1, 7, 150])
@pytest.mark.parametrize("columns", [3, 12])
def test_agrees_with_scikit_learn(k, columns):
    values = np.random.default_rng(0).normal(size=(190, columns)) * np.arange(1, columns + 1)
    old, new, classes = values[:150], values[150:], np.digitize(y, [-0.5, 0.5])
    peer = make_pipeline(StandardScaler(), KNeighborsRegressor(k)).fit(old, y)
    assert_allclose(gf.KNNRegressor(k=k).fit(old, y).predict(new), peer.predict(new))
    peer = make_pipeline(StandardScaler(), KNeighborsClassifier(k)).fit(old, classes)
    raw = gf.KNNClassifier(k=k, smoothing=0).fit(old, classes)
    assert_allclose(raw.predict_proba(new), peer.predict_proba(new), atol=1e-13)
    assert_array_equal(raw.predict(new), peer.predict(new))
    smoothed = (k * peer.predict_proba(new) + np.bincount(classes) / 150) / (k + 1)
    assert_allclose(gf.KNNClassifier(k=k).fit(old, classes).predict_proba(new), smoothed)


@pytest.mark.parametrize("k", [1, 4, 25])
@pytest.mark.parametrize("columns", [3, 9])
def test_ties_share_the_last_place_in_any_units(k, columns):
    (values, target), (new, _) = grid(60, columns), grid(30, columns, seed=1)
    expected = [shared_mean(values, target, row, k, values.std(axis=0)) for row in new]
    for scale, shift in ((1, 0), (0.1, 0.7), (-1.8, 1e6 / 3)):
        model = gf.KNNRegressor(k=k).fit(values[::-1] * scale + shift, target[::-1])
        assert_allclose(model.predict(new * scale + shift), expected)


def test_a_tie_among_very_many_points():
    frame = pd.DataFrame({"shop": pd.Categorical(range(40))})
    target = np.arange(40.0) ** 2
    expected = (target + (target.sum() - target) / 39) / 2
    assert_allclose(gf.KNNRegressor(k=2).fit(frame, target).predict(frame), expected)


def test_k_has_the_least_leave_one_out_error():
    values, target = grid(40, 3)
    model, scales = gf.KNNRegressor().fit(values, target), values.std(axis=0)

    def error(k):
        others = ((np.delete(values, i, 0), np.delete(target, i)) for i in range(40))
        return rmse(target, [shared_mean(*o, values[i], k, scales) for i, o in enumerate(others)])

    errors = [error(k) for k in model._state.ks_tried]
    assert_allclose(model._state.scores, errors)
    assert model.k_ == model._state.ks_tried[np.argmin(errors)]


def test_duplicate_rows_are_held_out_together():
    once = gf.KNNRegressor().fit(X, y)
    twice = gf.KNNRegressor().fit(pd.concat([X, X]), pd.concat([y, y]))
    assert twice.k_ == 2 * once.k_
    assert_allclose(twice.predict_interval(NEW), once.predict_interval(NEW))
    some = gf.KNNRegressor().fit(pd.concat([X, X[:120]]), pd.concat([y, y[:120]]))
    assert some._state.intervals.rmse > 0.9 * once._state.intervals.rmse


def test_rows_that_repeat_by_chance_count_separately():
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 2, (600, 2))
    truth = bits[:, 0] ^ bits[:, 1]
    model = gf.KNNClassifier().fit(bits, truth ^ (rng.random(600) < 0.2))
    assert_allclose(model.predict_proba(bits)[:, 1], 0.2 + 0.6 * truth, atol=0.08)


def test_the_evidence_gives_the_prediction(tmp_path):
    rows, prices = mixed_table()
    rows.index = prices.index = [f"house {i}" for i in rows.index]
    with pytest.warns(gf.GlassfitWarning, match="training rows"):
        gf.save(gf.KNNRegressor(k=4).fit(rows, prices), tmp_path / "m")
    with pytest.warns(gf.GlassfitWarning, match="pink"):
        explanation = gf.load(tmp_path / "m").explain(rows[:2].assign(colour=["red", "pink"]))
    assert "after the fact" in explanation.method
    for lines, output in zip(explanation.evidence, explanation.output, strict=True):
        table = pd.DataFrame(lines)
        assert list(table) == ["row", "distance", "weight", "target"]
        assert table["distance"].is_monotonic_increasing
        assert_allclose(table["target"], prices[table["row"]])
        assert table["weight"] @ table["target"] == pytest.approx(output)


def test_distances_in_mixed_columns():
    frame = pd.DataFrame({"x": [-1, 1, np.nan, 1, -1], "c": list("aaabb")})
    model = gf.KNNClassifier(k=5).fit(frame, list("nynyy"))
    table = pd.DataFrame(model.explain(frame[:1]).evidence[0]).set_index("row").sort_index()
    assert_allclose(table["distance"] ** 2, [0, 4, 2, 6, 2])
    assert "".join(table["target"]) == "nynyy"


def test_a_long_list_of_neighbours_is_cut_and_keeps_its_weight():
    values, target = grid(900, 1)
    lines = gf.KNNRegressor(k=3).fit(values, target).explain([[0.0]]).evidence[0]
    assert lines[-1]["row"] == f"{np.sum(values == 0) - 200} more rows"
    assert sum(line["weight"] for line in lines) == pytest.approx(1)


def test_contributions_are_shapley_values():
    model = gf.KNNRegressor().fit(X, y)
    explanation, expected = model.explain(NEW), 0 * NEW
    for order in permutations(X):
        mixture = NEW.assign(**explanation.reference)
        for name in order:
            before = model.predict(mixture)
            mixture[name] = NEW[name]
            expected[name] += (model.predict(mixture) - before) / 6
    assert_allclose(explanation.contributions, expected, atol=1e-12)


def test_column_orders_are_exact_for_pairs_of_columns():
    rng = np.random.default_rng(0)
    values, pairs = rng.normal(size=(5, 20)), rng.normal(size=(20, 20))
    pairs += pairs.T
    found = shapley_breakdown(
        lambda v, _: np.sum(v @ pairs * v, axis=1), values, np.zeros(20), np.ones(20, bool), 6
    )
    assert_allclose(found.contributions, values @ pairs * values)


@pytest.mark.parametrize(
    ("columns", "kind"), [(7, "exact"), (8, "estimated from 18 column orders")]
)
def test_the_summary_says_whether_shapley_values_are_exact(columns, kind):
    text = " ".join(str(gf.KNNRegressor(k=3).fit(*grid(40, columns)).summary()).split())
    assert f"Shapley values {kind}" in text


def test_many_columns_add_up_and_one_row_equals_the_batch():
    values, target = grid(80, 12)
    model = gf.KNNRegressor().fit(values, target)
    batch, single = (model.explain(v, reference=values[0]) for v in (values[:9], values[8:9]))
    assert_allclose(batch.base + batch.contributions.sum(axis=1), model.predict(values[:9]))
    assert_array_equal(batch.contributions.to_numpy()[values[:9] == values[0]], 0)
    assert_allclose(single.contributions, batch.contributions[8:], atol=1e-12)


def test_an_outlier_finds_the_rows_at_that_end():
    found = gf.KNNRegressor(k=1).fit(X, y).predict(NEW[:2].assign(a=[1.7e308, -1e30]))
    assert_allclose(found, y[[X["a"].idxmax(), X["a"].idxmin()]])


@pytest.mark.filterwarnings("ignore:5 cells .-999. are so far from")
def test_a_code_for_missing_that_sets_its_columns_scale_is_named():
    with pytest.warns(gf.GlassfitWarning, match="outliers set the scale of 'a',"):
        gf.KNNRegressor().fit(X.assign(a=X["a"].mask(X.index < 5, -999)), y)


def test_no_informative_column_gives_the_mean():
    with pytest.warns(gf.GlassfitWarning, match="Constant columns"):
        model = gf.KNNRegressor().fit(np.ones((150, 2)), y)
    assert_allclose(model.explain([[1, 2]]).output, y.mean())


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 2.5}, {"k": 151}, {"smoothing": -1}])
def test_bad_options_are_named(options):
    with pytest.raises(gf.GlassfitError, match=f"^{next(iter(options))} "):
        gf.KNNClassifier(**options).fit(X, y > 0)


def test_too_large_a_table_is_refused(monkeypatch):
    monkeypatch.setattr(size_limits, "MAX_CELLS", 100)
    with pytest.raises(gf.GlassfitError, match="limit of 100 cells"):
        gf.KNNRegressor().fit(X, y)


def test_a_damaged_state_is_refused():
    state = gf.KNNRegressor().fit(X, y)._state
    with pytest.raises(ValueError, match="k does not suit"):
        replace(state, k=0)
    with pytest.raises(ValueError, match="do not match"):
        replace(state.rows, y=state.rows.y[1:])
