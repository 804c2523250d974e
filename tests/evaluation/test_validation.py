"""The scores, intervals, tables, thresholds and segments of `evaluate`."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import glassfit as gf
from glassfit.evaluation.held_out_checks import calibration_check
from glassfit.evaluation.metrics import measure, score_table, score_values
from glassfit.evaluation.predictions import ClassPredictions, NumericPredictions
from glassfit.evaluation.weak_segments import find_weak_segments
from glassfit.tables.schema import Schema
from glassfit.tables.target import Classes
from tests.evaluation.test_held_out_rows import run

rng = np.random.default_rng(0)
COSTS = {"false_positive": 5, "false_negative": 1}


def loans(rows):
    X = pd.DataFrame({"debt": rng.normal(size=rows), "region": rng.choice(list("abcd"), rows)})
    return X, pd.Series(1.5 * X["debt"] - 1.3 + rng.logistic(size=rows) > 0, name="bad")


def stated(p, actual):
    shares = np.tile([1 - p.mean(), p.mean()], (len(p), 1))
    return ClassPredictions(Classes("y", (0, 1), (0.5, 0.5)), 1.0 * actual, np.c_[1 - p, p], shares)


def amounts(prediction, errors):
    bounds = prediction - 1.96, prediction + 1.96
    return NumericPredictions(prediction + errors, prediction, *bounds, 0 * prediction)


MODEL, (X, y) = gf.LogisticRegression().fit(*loans(1500)), loans(1200)
P, W = MODEL.predict_proba(X)[:, 1], rng.integers(0, 4, 1200)


def evaluate(*case, **options):
    return gf.evaluate(*case or (MODEL, X, y), max_rows=20, **options)


@pytest.mark.parametrize("w", [None, W], ids=["plain", "weighted"])
def test_scores_of_two_classes(w):
    result, rows = evaluate(sample_weight=w), np.repeat(np.arange(1200), 1 if w is None else w)
    p, actual = P[rows], y.to_numpy()[rows]
    expected = {
        "log_loss": sk.log_loss(actual, p),
        "accuracy": sk.accuracy_score(actual, p > 0.5),
        "auc": stats.mannwhitneyu(p[actual], p[~actual])[0] / actual.sum() / (~actual).sum(),
        "ks": stats.ks_2samp(p[actual], p[~actual]).statistic,
        "average_precision": sk.average_precision_score(actual, p),
        "brier": sk.brier_score_loss(actual, p),
    }
    assert {name: result.scores[name] for name in expected} == pytest.approx(expected)
    assert result.baselines["auc"] == 0.5
    assert result.baselines["average_precision"] == pytest.approx(actual.mean())


def test_scores_of_three_classes_and_of_another_positive_class():
    grade = np.digitize(X["debt"] + rng.logistic(size=1200), [-1, 1])
    model = gf.LogisticRegression().fit(X[:600], grade[:600])
    result, p = evaluate(model, X[600:], grade[600:], by="region"), model.predict_proba(X[600:])
    assert result.scores["auc"] == pytest.approx(
        sk.roc_auc_score(grade[600:], p, multi_class="ovr")
    )
    assert result.scores["brier"] == pytest.approx(np.sum((p - np.eye(3)[grade[600:]]) ** 2) / 600)
    assert result.lift.shape[0] == 30
    assert_allclose(result.segments.filter(like="selection_rate").sum(axis=1), 1)
    good = gf.LogisticRegression(positive_class=False).fit(*loans(500))
    expected = sk.average_precision_score(~y, good.predict_proba(X)[:, 0])
    assert evaluate(good, X, y).scores["average_precision"] == pytest.approx(expected)


def test_the_exposure_alone_does_not_beat_the_baseline():
    own = np.random.default_rng(1)
    rows = pd.DataFrame({"years": own.uniform(0.1, 9, 200), "area": own.choice(["a", "b"], 200)})
    claims, weights = own.poisson(2 * rows["years"]), own.integers(1, 4, 200)
    model = gf.GLMRegressor(family="poisson", exposure="years")
    model.fit(rows[:100], claims[:100], sample_weight=weights[:100])
    rate = weights[:100] @ claims[:100] / (weights[:100] @ rows["years"][:100])
    test = rows.assign(claims=claims)[100:]
    result = evaluate(model, test, test["claims"], by="area")
    flat = sk.mean_poisson_deviance(test["claims"], rate * test["years"])
    assert result.baselines["deviance"] == pytest.approx(flat)
    sums = test.assign(predicted=model.predict(test)).groupby("area").sum()
    assert_allclose(result.segments["exposure"], sums["years"])
    assert_allclose(result.segments["actual_rate"], sums["claims"] / sums["years"])
    assert_allclose(result.segments["predicted_rate"], sums["predicted"] / sums["years"])


def test_scores_and_lift_of_a_rate():
    rows = X.assign(years=rng.uniform(0.1, 3, 1200))
    claims = rng.poisson(rows["years"] * np.exp(0.5 * rows["debt"]))
    model = gf.GLMRegressor(family="poisson", exposure="years").fit(rows[:600], claims[:600])
    rows, claims = rows[600:], claims[600:]
    result, (mean, lower, upper) = (
        evaluate(model, rows, claims),
        model.predict_interval(rows).T.values,
    )
    assert result.scores["deviance"] == pytest.approx(sk.mean_poisson_deviance(claims, mean))
    assert result.scores["mae"] == pytest.approx(sk.mean_absolute_error(claims, mean))
    assert result.scores["median_absolute_error"] == sk.median_absolute_error(claims, mean)
    pinball = sk.mean_pinball_loss(claims, lower, alpha=0.025)
    pinball += sk.mean_pinball_loss(claims, upper, alpha=0.975)
    assert result.scores["interval_score"] == pytest.approx(40 * pinball)
    top = np.argsort(-mean / rows["years"].to_numpy())[: result.lift["rows"].iloc[0]]
    rate = claims[top].sum() / rows["years"].iloc[top].sum()
    assert result.lift["mean_actual"].iloc[0] == pytest.approx(rate)


def test_counts_of_successes_are_weighted_by_their_trials():
    trials = rng.integers(1, 30, 200)
    won = rng.binomial(trials, P[:200])
    rows = X[:200].assign(won=won, lost=trials - won)
    model = gf.GLMRegressor(family="binomial", formula="cbind(won, lost) ~ debt")
    model.fit(rows[:100], rows[["won", "lost"]][:100])
    result = evaluate(model, X[100:200], rows[["won", "lost"]][100:])
    errors = np.abs(won / trials - model.predict(X[:200]))
    assert result.scores["mae"] == pytest.approx(np.average(errors[100:], weights=trials[100:]))
    assert 0.85 < result.scores["coverage"] < 1
    with pytest.raises(gf.GlassfitError, match="cbind can be cross-validated only"):
        gf.compare([model], rows.drop(columns="won"), rows["won"], cv=[(range(99), range(99, 200))])


@pytest.mark.parametrize("name", ["auc", "ks", "average_precision", "brier", "calibration_error"])
def test_an_influence_is_the_effect_of_a_rows_weight(name):
    weights = rng.uniform(1, 2, 200)
    held_out = replace(stated(P[:200].round(1), y.to_numpy()[:200]), weights=weights)
    estimate, step = measure(held_out, (name,))[name], 1e-6 * rng.normal(size=200)
    moved = score_values(replace(held_out, weights=weights * (1 + step)), (name,))[name]
    assert moved - estimate.value == pytest.approx(estimate.influence() @ step, rel=1e-3)


@pytest.mark.parametrize("kind", ["classes", "amounts"])
def test_intervals_cover_the_true_scores_of_weighted_rows_in_groups(kind):
    rng = np.random.default_rng(0)

    def draw(count, copies):
        signal, noise = rng.normal(size=(2, count)).repeat(copies, axis=1)
        p = special.expit(1.5 * signal - 1)
        rows = stated(p, special.ndtr(noise) < p) if kind == "classes" else amounts(signal, noise)
        weights = rng.uniform(0.2, 2, count * copies)
        return replace(rows, weights=weights, groups=np.arange(count).repeat(copies))

    truth = pd.Series(score_values(draw(100_000, 1)))
    tables = [score_table(draw(250, 3)) for _ in range(80)]
    covered = np.mean([truth.between(t["lower"], t["upper"]) for t in tables], axis=0)
    assert covered.min() > 0.85
    assert 0.92 < covered.mean() < 0.985


def test_a_model_fitted_on_a_balanced_sample_fails_on_the_natural_mix():
    rows, bad = loans(2000)
    balanced = np.r_[np.flatnonzero(bad), np.flatnonzero(~bad)[: bad.sum() - 1]]
    model = gf.LogisticRegression().fit(rows.iloc[balanced], bad.iloc[balanced])
    result = evaluate(model, X, y)
    excess = model.predict_proba(X)[:, 1].mean() - y.mean()
    assert 0.1 < excess <= result.scores["calibration_error"] + 1e-12 < excess + 0.02
    assert result.baselines["accuracy"] == pytest.approx(1 - y.mean())
    assert result.baselines["log_loss"] == pytest.approx(stats.entropy([y.mean(), 1 - y.mean()]))
    assert "different mix of classes" in " ".join(str(result).split())
    assert "Caution" not in str(evaluate())


@pytest.mark.parametrize(
    ("intercept", "distort", "passed"),
    [
        (0, lambda z: z, True),
        (-5, lambda z: z, True),
        (0, lambda z: z / 2, False),
        (0, lambda z: z + 0.5, False),
        (-5, lambda z: z + 0.7, False),
    ],
    ids=["accurate", "accurate and rare", "underconfident", "too high", "too high and rare"],
)
def test_calibration_is_checked_in_bins_and_on_average(intercept, distort, passed):
    z = intercept + 1.5 * rng.normal(size=5000)
    held_out = stated(special.expit(distort(z)), rng.logistic(size=5000) < z)
    assert calibration_check(held_out).passed == passed


def test_lift_and_calibration_tables():
    result = evaluate()
    actual, predicted = calibration_curve(y, P, n_bins=10, strategy="quantile")
    assert_allclose(result.calibration[["mean_actual", "mean_prediction"]].T, [actual, predicted])
    assert_allclose(result.lift["lift"], actual[::-1] / y.mean())
    assert_allclose(result.lift["cumulative_gain"], actual[::-1].cumsum() / actual.sum())
    assert result.scores["calibration_error"] == pytest.approx(np.abs(actual - predicted).mean())


@pytest.mark.parametrize("w", [None, W], ids=["plain", "weighted"])
def test_no_threshold_costs_less(w):
    def cost(threshold):
        (_, false), (missed, _) = sk.confusion_matrix(y, P.copy() >= threshold, sample_weight=w)
        return 5 * false + missed

    result, cuts = evaluate(costs=COSTS, sample_weight=w), np.r_[P, 2][:, None]
    each = np.where(cuts <= P, 5 * ~y.to_numpy(), y.to_numpy()) @ (
        np.ones(1200) if w is None else w
    )
    assert cost(result.threshold) == each.min()
    assert result.confusion["cost"].tolist() == [cost(result.threshold), cost(0.5)]
    assert abs(result.threshold - 5 / 6) < 0.15
    assert evaluate(costs=COSTS, threshold=0.3, sample_weight=w).confusion["cost"].iloc[0] == cost(
        0.3
    )


def test_segments_of_levels_bands_and_labels():
    branch = pd.Series(rng.choice(["north", "south", None], 1200))
    result = evaluate(MODEL, X.assign(branch=branch), y, by="branch", costs=COSTS)
    assert list(result.segments.index) == ["north", "south", "missing"]
    rows, north = (branch == "north").to_numpy(), result.segments.loc["north"]
    expected = {
        "rows": rows.sum(),
        "mean_prediction": P[rows].mean(),
        "mean_actual": y[rows].mean(),
        "selection_rate": np.mean(P[rows] >= result.threshold),
        "auc": sk.roc_auc_score(y[rows], P[rows]),
    }
    assert north[list(expected)].to_dict() == pytest.approx(expected)
    assert_allclose(evaluate(by=list(branch), costs=COSTS).segments, result.segments)
    bands = evaluate(by="debt").segments
    assert_allclose(bands["mean_actual"], y.groupby(pd.qcut(X["debt"], 5), observed=True).mean())
    assert bands.index[0].startswith(f"{X['debt'].min():.4g} to ")
    crossed = evaluate(by=["region", "debt"]).segments
    assert_array_equal(crossed["rows"].groupby("region").sum(), X.groupby("region").size())
    assert evaluate(by=y).segments["auc"].isna().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "regoin"}, "Did you mean 'region'"),
        ({"by": ["region", "dept"]}, "Did you mean 'debt'"),
        ({"by": [1, 2, 3]}, "by has 3 labels"),
        ({"by": list(map(str, range(1200)))}, "1,200 segments"),
        ({"costs": {"false_positives": 1}}, "Did you mean 'false_positive'"),
        ({"costs": {"false_positive": 1}}, "false_negative must cost more than a true_positive"),
        ({"costs": COSTS | {"false_negative": np.nan}}, "must be a number"),
        ({"threshold": 50}, "from 0 to 1"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gf.GlassfitError, match=message):
        evaluate(**options)


def weak(held_out, frame):
    table = find_weak_segments(held_out, frame, Schema((), True, ()), "y")[0]
    return set(zip(table["column"], table["level"], table["problem"], strict=True))


def test_weak_segments_are_found_and_chance_is_allowed_for():
    frame = X.assign(shop=rng.integers(0, 25, 1200).astype(str), age=rng.normal(size=1200))
    inside, z, noise = (X["region"] == "c").to_numpy(), special.logit(P), rng.normal(size=1200)
    assert ("region", "c", "errors") in weak(amounts(z, noise * (1 + inside)), frame)
    assert ("region", "c", "bias") in weak(amounts(z, noise + 0.6 * inside), frame)
    assert ("region", "c", "bias") in weak(stated(P, rng.logistic(size=1200) < z + inside), frame)
    blind = np.where(inside, special.expit(noise / 10), P)
    assert ("region", "c", "ranking") in weak(stated(blind, rng.random(1200) < blind), frame)
    alarms = sum(bool(weak(stated(P, rng.random(1200) < P), frame)) for _ in range(20))
    alarms += sum(bool(weak(amounts(z, rng.standard_t(5, 1200)), frame)) for _ in range(20))
    assert alarms <= 4


def test_a_pipeline_is_scored_and_segmented_by_its_original_columns():
    rows = pd.DataFrame({"a": rng.normal(size=200), "b": rng.integers(0, 2, 200)})
    target = rows.sum(axis=1) + rng.normal(size=200)
    pipeline = make_pipeline(StandardScaler(), gf.LinearRegression()).fit(rows[:99], target[:99])
    result = evaluate(pipeline, rows[99:], target[99:], by="b")
    assert_allclose(result.rows["prediction"], pipeline.predict(rows[99:]))
    assert list(result.segments.index) == [0, 1]
    assert result.rows.index.equals(rows.index[99:])
    with pytest.raises(gf.GlassfitError, match="two classes, but 'y' is numeric"):
        evaluate(pipeline, rows, target, costs=COSTS)


def test_each_plot_draws_its_table():
    result = evaluate(by="region", costs=COSTS)
    line = result.plot("lift").axes[0].lines[0]
    assert_allclose(line.get_ydata(), result.lift["mean_actual"])
    points = result.plot("calibration").axes[0].lines[1].get_xydata()
    assert_allclose(points, result.calibration[["mean_prediction", "mean_actual"]])
    chosen = result.plot("threshold").axes[0].lines[1].get_xydata()[0]
    assert_allclose(chosen, result.confusion.loc["chosen", ["threshold", "cost_per_row"]])
    curve = result.plot("roc").axes[0].lines[0].get_data()
    assert sk.auc(*curve) == pytest.approx(result.scores["auc"], abs=1e-3)
    bars = result.plot("segments").axes[0].patches
    assert_allclose([bar.get_width() for bar in bars], result.segments["mean_actual"])
    with pytest.raises(gf.GlassfitError, match="needs costs"):
        evaluate().plot("threshold")


def test_the_command_line_finds_a_threshold_and_applies_it(tmp_path):
    data, saved, table = tmp_path / "d.csv", tmp_path / "m.gf", tmp_path / "segments.csv"
    X.assign(bad=y, w=W).to_csv(data, index=False)
    gf.save(MODEL, saved)
    flags = ["--costs", "false_positive=5,false_negative=1", "--by", "region", "--weights", "w"]
    shown = run("evaluate", saved, data, *flags, "--table", "segments", "--output", table, "--json")
    result, expected = json.loads(shown.stdout), evaluate(costs=COSTS, by="region", sample_weight=W)
    assert result["threshold"] == pytest.approx(expected.threshold)
    assert result["confusion"][0]["cost"] == expected.confusion["cost"].iloc[0]
    assert_allclose(pd.read_csv(table, index_col="region"), expected.segments)
    shown = run("predict", saved, data, "--threshold", result["threshold"])
    decided = pd.read_csv(io.StringIO(shown.stdout))["prediction"]
    assert_array_equal(decided, expected.threshold <= P)
