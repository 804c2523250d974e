"""Which rows `compare`, the report and the command line hold out, and how they are weighted."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.metrics import mean_poisson_deviance, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import glassfit as gf
from glassfit.cli.main import main
from glassfit.core.fitted_model import FittedModel
from glassfit.core.folds import Folds
from glassfit.evaluation.assessment import assess
from tests.joined_tables import joined_table
from tests.tables import rmse, smooth_table

rng = np.random.default_rng(0)
X, y = smooth_table(150)
LABELS, WEIGHTS = rng.integers(0, 20, 150), rng.lognormal(size=150)
LINEAR = {"linear": gf.LinearRegression()}


def test_detected_groups_stay_in_one_fold():
    rows, amount, truth = joined_table()
    models = {"nearest": KNeighborsClassifier(3), "logistic": gf.LogisticRegression()}
    with pytest.warns(gf.GlassfitWarning) as caught:
        table = gf.compare(models, rows, amount > 0).table
    assert table.loc["nearest", "accuracy"] < 0.62
    assert sum("cluster" in str(each.message) for each in caught) == 1
    with pytest.warns(gf.GlassfitWarning) as caught:
        table = gf.compare(models, rows, amount > 0, cv=KFold(5)).table
    assert table.loc["nearest", "accuracy"] > 0.75
    assert any("The folds divide" in str(each.message) for each in caught)
    with pytest.warns(gf.GlassfitWarning, match="better than guessing"):
        gf.compare(models, rows, amount > 0, groups=truth)


def test_the_report_holds_out_detected_groups():
    rows, amount, _ = joined_table()
    with pytest.warns(gf.GlassfitWarning, match="150 groups .* cluster"):
        model = FittedModel(gf.KNNClassifier(k=3).fit(rows, amount > 0))
    with pytest.warns(gf.GlassfitWarning, match="150 groups .* held out as a whole"):
        assessment = assess(model, model.code(rows), amount > 0, refit=True)
    assert assessment.held_out.scores["accuracy"] < 0.62


@pytest.mark.filterwarnings("ignore:.*clusters")
def test_groups_reach_a_splitter_as_labels_as_a_column_or_as_the_cluster():
    expected = cross_val_predict(LINEAR["linear"], X, y, cv=GroupKFold(3), groups=LABELS)
    rows, clustered = X.assign(shop=LABELS), {"linear": gf.LinearRegression(cluster="shop")}
    for result in [
        gf.compare(LINEAR, X, y, GroupKFold(3), groups=list(LABELS)),
        gf.compare(LINEAR, rows, y, 3, groups="shop"),
        gf.compare(clustered, rows, y, GroupKFold(3)),
    ]:
        assert_allclose(result.predictions["linear"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": GroupKFold(3)}, "Pass groups"),
        ({"groups": "shop"}, "groups names 'shop'"),
        ({"groups": LABELS[:9]}, "groups has 9 labels"),
        ({"groups": 0 * LABELS}, "only one group"),
        ({"time": LABELS, "cv": KFold(3)}, "cv must be their number"),
        ({"time": ["May", "June", "July"] * 50}, "dates or numbers"),
        ({"time": np.r_[np.nan, LABELS[1:]]}, "missing in 1 row"),
        ({"metric": "auc"}, "metric must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gf.GlassfitError, match=message):
        gf.compare(LINEAR, X, y, **options)


def test_the_future_is_predicted_from_the_past_only():
    for train, test in Folds.by_time(np.unique(LABELS, return_inverse=True)[1], 4):
        assert set(train) == set(np.flatnonzero(LABELS.copy() < LABELS[test].min()))
        assert 15 < len(test) < 45
    periods = np.array(["2023Q4", "2024Q1", "2024Q2"])[LABELS % 3]
    predicted = gf.compare(LINEAR, X, y, time=periods).predictions["linear"]
    first, second = periods == "2023Q4", periods == "2024Q1"
    assert list(predicted.index) == list(X.index[~first])
    expected = gf.LinearRegression().fit(X[first], y[first]).predict(X[second])
    assert_allclose(predicted[X.index[second]], expected)


def test_weights_count_in_the_fits_and_the_scores():
    models = LINEAR | {"nearest": KNeighborsRegressor()}
    with pytest.warns(gf.GlassfitWarning, match="nearest: It takes no sample weights"):
        result = gf.compare(models, X, y, KFold(3), sample_weight=WEIGHTS)
    weighting = {"sample_weight": WEIGHTS}
    expected = cross_val_predict(LINEAR["linear"], X, y, cv=KFold(3), params=weighting)
    assert_allclose(result.predictions["linear"], expected)
    error = np.average((y - expected) ** 2, weights=WEIGHTS) ** 0.5
    assert result.table.loc["linear", "rmse"] == pytest.approx(error)


def test_a_report_refits_with_the_weights_of_the_fit():
    bad = np.arange(150) % 3 == 0
    target, weights = X.sum(axis=1) + 50 * bad + rng.normal(size=150), np.where(bad, 1e-9, 1)
    model = FittedModel(gf.LinearRegression().fit(X, target, sample_weight=weights))
    assert assess(model, model.code(X), target, refit=True).held_out.scores["rmse"] < 1.3
    with pytest.warns(gf.GlassfitWarning, match="without the weights"):
        assess(model, model.code(X[::-1]), target[::-1], refit=True)


def test_a_report_compares_with_a_linear_model_on_the_rows_of_its_headline():
    model = FittedModel(gf.TreeRegressor().fit(X, y))
    rows, target = smooth_table(2600, seed=1)
    baseline = assess(model, model.code(rows), target, refit=False).linear_baseline
    assert len(baseline.linear.actual) == 2600
    assert baseline.model.scores["rmse"] == pytest.approx(
        rmse(target, model.estimator.predict(rows))
    )


def test_a_metric_ranks_the_models():
    signal = rng.normal(size=(600, 2))
    outcome = signal[:, 0] * 2 + rng.logistic(size=600) > 0
    models = {"nearest": KNeighborsClassifier(3), "logistic": gf.LogisticRegression()}
    result = gf.compare(models, signal, outcome, KFold(3), metric="auc")
    assert list(result.table.index) == ["logistic", "nearest", "guess the shares"]
    p = cross_val_predict(models["nearest"], signal, outcome, cv=KFold(3), method="predict_proba")
    row = result.table.loc["nearest"]
    assert row["auc"] == pytest.approx(roc_auc_score(outcome, p[:, 1]))
    assert row["difference"] == pytest.approx(row["auc"] - result.table["auc"].max())
    assert row["lower"] < row["difference"] < row["upper"] < 0
    assert not row["ties"]
    assert "logistic has the highest auc" in str(result)


def test_all_models_are_scored_by_one_deviance():
    counts = rng.poisson(np.exp(2 + 0.2 * X.iloc[:, 0]))
    models = LINEAR | {"poisson": gf.GLMRegressor(family="poisson")}
    result = gf.compare(models, X, counts, 3, metric="deviance")
    for name, predicted in result.predictions.items():
        expected = mean_poisson_deviance(counts, predicted)
        assert result.table.loc[name, "deviance"] == pytest.approx(expected)


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def test_the_command_line_holds_out_and_weighs_as_python_does(tmp_path):
    data, saved, page = tmp_path / "d.csv", tmp_path / "m.gf", tmp_path / "r.html"
    X.assign(y=y, shop=LABELS, w=WEIGHTS).to_csv(data, index=False)
    common = [data, "--target", "y", "--model", "linear", "--weights", "w"]
    for flag, extra in [("groups", []), ("time", ["--drop", "shop"])]:
        shown = run("compare", *common, f"--{flag}", "shop", *extra, "--metric", "mae", "--json")
        expected = gf.compare(LINEAR, X, y, sample_weight=WEIGHTS, metric="mae", **{flag: LABELS})
        table = pd.DataFrame(json.loads(shown.stdout)["models"])
        assert_allclose(table["mae"], expected.table["mae"])
    run("fit", *common, "--groups", "shop", "--output", saved, "--report", page, "--no-examples")
    assert "Each of the 20 groups" in page.read_text("utf-8")
    run(
        "report", saved, data, "--weights", "w", "--time", "shop", "--output", page, "--no-examples"
    )
    assert "from earlier rows only" in page.read_text("utf-8")
    assert "in proportion to its weight" in page.read_text("utf-8")


def test_auto_does_not_choose_a_separated_fit(tmp_path, monkeypatch):
    monkeypatch.setitem(gf.models.registry.COMPARED, "classification", ("logistic", "tree"))
    X.assign(y=X.sum(axis=1) > 0).to_csv(tmp_path / "d.csv", index=False)
    shown = run("fit", tmp_path / "d.csv", "--target", "y", "--model", "auto", "--json")
    assert json.loads(shown.stdout)["parameters"]["firth"] is True
