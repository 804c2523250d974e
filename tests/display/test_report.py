import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import precision_score, recall_score

import glassfit as gf
from glassfit.core.summary import Note
from glassfit.display.report_notes import plain_note
from tests.display.pages import Page
from tests.tables import rmse, smooth_table

NAMES = ["<script>alert(1)</script>", "cost_$_per_$", "面積 & {{ 7*7 }}"]


@pytest.fixture(scope="module")
def case():
    X, y = smooth_table(250)
    X, y = X.set_axis(NAMES, axis=1), y.rename("</title><img src=x>")
    return gf.GPXRegressor().fit(X[:150], y[:150]), X[150:], y[150:]


def test_the_page_is_offline_and_true_and_names_stay_text(case, tmp_path):
    model, X, y = case
    gf.report(model, X, y, tmp_path / "r.html")
    page = Page(tmp_path / "r.html")
    assert not page.tags & {"img", "link"}
    assert (tmp_path / "r.html").read_text("utf-8").count("<script") == 2
    assert all(link.startswith("#") for link in page.links)
    assert all(name in page.text for name in [*NAMES, y.name])
    assert (tmp_path / "r.html").stat().st_size < 1e6

    shown = float(re.search(r"RMSE: ([\d.]+)", page.text)[1])
    assert shown == pytest.approx(rmse(y, model.predict(X)), rel=5e-3)
    medians = [float(number) for number in re.findall(r"within ([\d.]+)", page.text)]
    errors = y - model.predict(X), y - smooth_table(250)[1][:150].mean()
    assert medians == pytest.approx([error.abs().median() for error in errors], rel=5e-3)
    interval = model.predict_interval(X)
    assert f"{y.between(interval['lower'], interval['upper']).mean():.1%}" in page.text
    assert "A typical prediction" in page.text
    assert "Be careful" not in page.text


def test_a_useless_model_is_called_one_and_rows_can_be_kept_off_the_page(case, tmp_path):
    model, X, y = case
    gf.report(model, X, np.roll(y, 1), tmp_path / "r.html", examples=False)
    text = Page(tmp_path / "r.html").text
    assert "hardly better than guessing" in text
    assert "too narrow" in text
    assert "A typical prediction" not in text


def test_importances_extremes_and_the_linear_baseline(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "up": rng.normal(size=700),
            "down": rng.normal(size=700),
            "bowl": rng.normal(size=700),
            "kind": rng.choice(["a", "b", "c"], 700),
        }
    )
    y = (
        3 * X["up"]
        - 2 * X["down"]
        + 2 * X["bowl"] ** 2
        + X["kind"].map({"a": 0, "b": 3, "c": -3})
        + rng.normal(0, 0.3, 700)
    )
    model = gf.GPXRegressor().fit(X[:200], y[:200])
    gf.report(model, X[200:], y[200:], tmp_path / "r.html")
    text = Page(tmp_path / "r.html").text
    for name, direction in {
        "up": "higher values raise",
        "down": "higher values lower",
        "bowl": "the prediction is highest near",
        "kind": "the prediction is highest for “b” and lowest for “c”",
    }.items():
        assert f"{name}{direction}" in text
    predicted = pd.Series(model.predict(X[200:]), X.index[200:])
    assert f"The highest prediction Row {predicted.idxmax()}. " in text
    assert f"The lowest prediction Row {predicted.idxmin()}. " in text
    assert f"The largest error Row {(predicted - y[200:]).abs().idxmax()}. " in text
    assert "Would a linear model do as well? No." in text
    assert "unstable" not in text


def test_training_rows_never_pass_for_test_rows(tmp_path):
    X, y = smooth_table(100, noise=0.5)
    model = gf.GPXRegressor().fit(X, y)
    with pytest.warns(gf.GlassfitWarning, match="fitted on these rows"):
        gf.report(model, X[::-1], y[::-1], tmp_path / "r.html")
    text = Page(tmp_path / "r.html").text
    assert "5-fold cross-validation" in text
    expected = gf.compare({"gpx": model}, X, y).table.loc["gpx", "rmse"]
    assert float(re.search(r"RMSE: ([\d.]+)", text)[1]) == pytest.approx(expected, rel=5e-3)
    with pytest.warns(gf.GlassfitWarning, match="too good to be true"):
        gf.evaluate(model, X[:20], y[:20])


def test_a_classifier_shows_its_positive_class_and_calibration(tmp_path):
    X, y = smooth_table(300)
    labels = pd.Series(np.where(y > 0, "<yes>", "<no>"), name="sold")
    model = gf.GPXClassifier().fit(X[:150], labels[:150])
    gf.report(model, X[150:], labels[150:], tmp_path / "r.html")
    text = Page(tmp_path / "r.html").text
    assert "probability that sold is <yes> (the positive class)" in text
    assert f"right for {model.score(X[150:], labels[150:]):.1%} of rows" in text
    assert "predicted probability of sold = <yes>" in text
    probability = pd.Series(model.predict_proba(X[150:])[:, 1], X.index[150:])
    highest = f"Row {probability.idxmax()}. The probability of “<yes>” is over 99.9%."
    assert probability.max() > 0.9995
    assert f"The highest probability of sold = <yes> {highest}" in text
    assert "log-odds" not in text.rpartition("Technical details")[0]
    guessed, actual = model.predict(X[150:]), labels[150:]
    for label in model.classes_:
        recall = recall_score(actual, guessed, pos_label=label)
        precision = precision_score(actual, guessed, pos_label=label)
        assert f"{label}{sum(actual == label)} {recall:.1%} {precision:.1%}" in text


def test_eighty_long_names_stay_under_two_megabytes(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        rng.normal(size=(3000, 80)), columns=[f"{'очень длинное имя ' * 6}{j}" for j in range(80)]
    )
    y = X.sum(axis=1) + rng.normal(0, 3, 3000)
    gf.report(gf.LinearRegression().fit(X[:500], y[:500]), X[500:], y[500:], tmp_path / "r.html")
    assert (tmp_path / "r.html").stat().st_size < 2e6
    assert "are not shown: 68" in Page(tmp_path / "r.html").text


def test_a_partial_overlap_with_the_training_rows_is_a_caution(tmp_path):
    X, y = smooth_table(120)
    model = gf.LinearRegression().fit(pd.concat([X[:48]] * 2), pd.concat([y[:48]] * 2))
    with pytest.warns(gf.GlassfitWarning, match="About 40% of the test rows"):
        gf.report(model, X, y, tmp_path / "r.html")
    assert "About 40% of the test rows" in Page(tmp_path / "r.html").text


def test_a_report_says_that_it_knows_no_sample_weights(tmp_path):
    rows, target = smooth_table(80)
    model = gf.LinearRegression().fit(rows[:50], target[:50], sample_weight=[100] * 50)
    with pytest.warns(gf.GlassfitWarning, match="every row the weight 1"):
        gf.report(model, rows[50:], target[50:], tmp_path / "r.html", examples=False)
    assert "every row the weight 1" in (tmp_path / "r.html").read_text("utf-8")


def test_python_options_are_only_in_the_technical_details(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"plan. a=b": rng.choice(["basic", "gold"], 200), "x": rng.normal(size=200)})
    y = (X["plan. a=b"] == "basic") & (rng.random(200) < 0.5)
    with pytest.warns(UserWarning, match="firth=True"):
        model = gf.LogisticRegression().fit(X[:100], y[:100])
    gf.report(model, X[100:], y[100:], tmp_path / "r.html")
    main, _, details = Page(tmp_path / "r.html").text.rpartition("Technical details")
    assert "where 'plan. a=b' is 'gold'" in main
    assert "Some outcomes never occur in part of the data" in main
    assert "(quasi-complete separation): " in main
    assert "Quasi-complete separation: " in details
    assert "likelihood" not in main
    assert "firth" not in main
    assert "firth=True" in details


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (
            "Read sheet 'a; b=c', and not 'd'; pass sheet='d' to read that.",
            "Read sheet 'a; b=c', and not 'd'.",
        ),
        (
            "Read '1; 2' as one level; pass types={'a': 'text'} to keep it.",
            "Read '1; 2' as one level.",
        ),
        ("The curve is rough (n_knots). Check it.", "The curve is rough. Check it."),
        ("The fit is slow, so use solver='local'. It is exact.", "The fit is slow. It is exact."),
        ("The fit did not converge. Raise max_iter.", "The fit did not converge."),
        ("With firth=True it is slow.", "There is a note about one of the settings."),
    ],
)
def test_an_option_is_folded_away_even_in_the_first_sentence(text, kept):
    assert plain_note(Note(text)) == f"{kept} There is more on this under “Technical details”."


def test_a_note_without_options_is_left_alone():
    text = "The column 'a=b' is constant; it was left out (as 'f()' was).  Check it."
    assert plain_note(Note(text)) == text


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        (gf.TreeRegressor, "Yes. The linear model does better"),
        (gf.GAMRegressor, "Yes, as far as these rows can tell."),
    ],
)
def test_a_better_linear_model_is_called_better(kind, answer, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y = X.sum(axis=1) + rng.normal(0, 0.2, 500)
    gf.report(kind().fit(X[:300], y[:300]), X[300:], y[300:], tmp_path / "r.html", examples=False)
    assert f"Would a linear model do as well? {answer}" in Page(tmp_path / "r.html").text


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
@pytest.mark.parametrize(("levels", "answer"), [(20, "These rows cannot tell."), (40, "Perhaps.")])
def test_the_linear_verdict_agrees_with_compare_and_names_separation(levels, answer, tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=200), "shop": rng.choice(levels, 200).astype(str)})
    y = X["x"] + rng.logistic(size=200) > 0
    model = gf.NaiveBayesClassifier().fit(X, y)
    gf.report(model, X, y, tmp_path / "r.html", examples=False)
    text = Page(tmp_path / "r.html").text
    linear = gf.compare({"own": model, "linear": gf.LogisticRegression()}, X, y).table.loc["linear"]
    shown = re.search(r"this model's is (\S+) \(95% interval (\S+) to (\S+)\)", text).groups()
    expected = linear[["difference", "lower", "upper"]].tolist()
    assert list(map(float, shown)) == pytest.approx(expected, rel=5e-3)
    assert not linear["ties"]
    assert (linear["lower"] > 0) == (answer == "Perhaps.")
    assert f"do as well? {answer}" in text
    assert "The linear fit was unstable." in text
