"""The positive class, and class labels that are not plain text or numbers."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import accuracy_score

import glassfit as gf
from glassfit.cli.main import main
from glassfit.models import registry

rng = np.random.default_rng(0)
X = pd.DataFrame({"x": rng.uniform(0, 10, 80)})
EVENT = X["x"] - 5 + 1.5 * rng.logistic(size=80) > 0
RISK = pd.Series(np.where(EVENT, "high", "low"), name="risk")
CLASSIFIERS = [getattr(gf, e.class_name) for e in registry.ENTRIES if e.task == "classification"]


def reloaded(model, folder):
    gf.save(model, folder / "m.glassfit")
    return gf.load(folder / "m.glassfit")


@pytest.mark.filterwarnings("ignore:.*contains the training rows")
@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_the_first_class_can_be_the_positive_one(kind, tmp_path):
    usual = kind().fit(X, RISK)
    model = reloaded(clone(kind(positive_class="high")).fit(X, RISK), tmp_path)
    assert model.classes_.tolist() == ["high", "low"]
    assert_array_equal(model.predict_proba(X), usual.predict_proba(X))
    explanation = model.explain(X, scale="probability")
    assert set(explanation.target_class) == {"high"}
    assert_allclose(explanation.output, usual.predict_proba(X)[:, 0], atol=1e-12)
    text = str(model.summary())
    assert "positive class, 'high'" in text
    assert "risk = low" not in text


def test_what_each_model_learned_is_about_the_positive_class():
    def fitted(kind):
        return kind(positive_class="high").fit(X, RISK)

    gam = fitted(gf.GAMClassifier)
    assert gam.curve("x", [10])["effect"].item() > 0
    assert "rises" in str(gam.summary())
    rules = fitted(gf.RuleFitClassifier)
    assert_allclose(
        rules.rules_["coefficient"], -gf.RuleFitClassifier().fit(X, RISK).rules_["coefficient"]
    )
    assert "risk = high" in str(tree := fitted(gf.TreeClassifier).summary())
    assert f"{EVENT.mean():.0%}" in str(tree)
    lines = str(fitted(gf.GPXClassifier).summary()).splitlines()
    assert float(next(line for line in lines if line.split()[:1] == ["x"]).split()[2]) > 0


def test_odds_ratios_are_those_of_the_positive_class():
    model = gf.LogisticRegression(positive_class="high").fit(X, RISK)
    expected = sm.Logit(EVENT.astype(int), sm.add_constant(X)).fit(disp=0)
    assert_allclose([model.intercept_, *model.coef_], expected.params, rtol=1e-6)
    assert_allclose(model.coefficients_["statistic"], expected.tvalues, rtol=1e-5)
    assert_allclose(model.odds_ratios_[["lower", "upper"]], np.exp(expected.conf_int()), rtol=1e-5)


def test_the_command_line_and_the_report_follow_the_positive_class(tmp_path):
    X.assign(risk=RISK).to_csv(data := tmp_path / "t.csv", index=False)
    flags = ["--target", "risk", "--model", "tree", "--positive-class", "high"]
    done = CliRunner().invoke(main, ["fit", str(data), *flags, "--report", f"{tmp_path}/r.html"])
    assert "positive class, 'high'" in done.stdout
    page = (tmp_path / "r.html").read_text()
    assert "risk = high" in page
    assert "risk = low" not in page


@pytest.mark.parametrize(
    ("y", "message"), [(RISK, "no class 'hihg'.*'high'"), (np.arange(80) % 3, "has 3 classes")]
)
def test_a_positive_class_must_be_one_of_two(y, message):
    with pytest.raises(gf.GlassfitError, match=message) as caught:
        gf.TreeClassifier(positive_class="hihg").fit(X, y)
    assert caught.value.option == "positive_class"


def test_an_order_that_disagrees_with_the_positive_class_gets_a_warning():
    ordered = RISK.astype(pd.CategoricalDtype(["none", "low", "high"], ordered=True))
    for y in (
        ordered,
        ordered.to_frame(),
        pl.Series(RISK.tolist(), dtype=pl.Enum(["low", "high"])),
    ):
        with pytest.warns(gf.GlassfitWarning, match="positive_class='high' to reverse"):
            gf.TreeClassifier().fit(X, y)
    gf.TreeClassifier(positive_class="low").fit(X, ordered)
    gf.TreeClassifier().fit(X, ordered.cat.reorder_categories(["high", "low", "none"]))


@pytest.mark.parametrize(
    "labels",
    [
        (pd.Interval(-0.001, 2.5), pd.Interval(2.5, np.inf)),
        (pd.Interval(0, 5, "left"), pd.Interval(5, 9, "left")),
        tuple(pd.interval_range(pd.Timestamp("2020-01-01"), periods=2)),
        (pd.Timestamp("2020-03-01"), pd.Timestamp("2021-09-01 12:30")),
        tuple(pd.date_range("2020-03-01", periods=2, tz="Europe/Paris")),
        (datetime.date(2020, 3, 1), datetime.date(2021, 9, 1)),
        (pd.Period("2020Q1"), pd.Period("2020Q2")),
        (pd.Timedelta(days=1), pd.Timedelta(days=2)),
        (Decimal("1.50"), Decimal("2.50")),
        (1, "several"),
    ],
    ids=str,
)
def test_labels_come_back_as_they_were_written(labels, tmp_path):
    y = pd.Series([labels[event] for event in EVENT.tolist()])
    plain = gf.NaiveBayesClassifier().fit(X, EVENT).predict(X)
    model = reloaded(gf.NaiveBayesClassifier(positive_class=labels[0]).fit(X, y), tmp_path)
    assert list(model.predict(X)) == [labels[event] for event in plain.tolist()]
    assert model.explain(X[:1]).target_class.tolist() == [labels[0]]
    assert model.score(X, y, X["x"]) == accuracy_score(EVENT, plain, sample_weight=X["x"])
    assert clone(model).fit(X, y).explain(X[:1]).target_class.tolist() == [labels[0]]


def test_a_class_that_was_not_fitted_counts_as_an_error():
    model = gf.NaiveBayesClassifier().fit(X, RISK)
    assert model.score(X[:2], [model.predict(X)[0], "other"]) == 0.5
