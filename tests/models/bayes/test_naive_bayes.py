"""Naive Bayes, against scikit-learn and against weights of evidence worked out directly."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB

import glassfit as gf


def table(classes=2, rows=300):
    rng = np.random.default_rng(0)
    y = rng.choice(classes, rows, p=np.arange(1, classes + 1) / sum(range(classes + 1)))
    numbers = pd.DataFrame({"a": rng.normal(y, 1 + y), "b": rng.normal(-40 * y, 50)})
    codes = pd.DataFrame({"c": rng.binomial(3, 0.3 + y / 6), "d": rng.binomial(1, 0.6 - y / 5)})
    return numbers, codes, y


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("smoothing", [1, 0.3])
def test_agrees_with_scikit_learn(classes, smoothing):
    numbers, codes, y = table(classes)
    normal = GaussianNB(var_smoothing=0).fit(numbers, y).predict_proba(numbers)
    counted = CategoricalNB(alpha=smoothing).fit(codes, y).predict_proba(codes)
    both = normal * counted / np.bincount(y)
    levels = codes.astype("category")
    for X, expected in ((numbers, normal), (levels, counted), (numbers.join(levels), both)):
        found = gf.NaiveBayesClassifier(smoothing=smoothing).fit(X, y).predict_proba(X)
        assert_allclose(found, expected / expected.sum(axis=1, keepdims=True), atol=1e-12)


def test_a_contribution_is_a_weight_of_evidence():
    X, _, y = table()
    explanation = gf.NaiveBayesClassifier().fit(X, y).explain(X)
    no, yes = (stats.norm(*stats.norm.fit(X["a"][y == k])).logpdf for k in (0, 1))
    expected = yes(X["a"]) - no(X["a"]) - yes(X["a"].mean()) + no(X["a"].mean())
    assert explanation.scale == "log-odds"
    assert_allclose(explanation.contributions["a"], expected, atol=1e-12)


def test_two_values_are_a_category_unless_told():
    _, codes, y = table()
    bits = codes[["d"]]
    X = 7.0 + 3 * bits
    for option, peer in (("category", BernoulliNB()), ("number", GaussianNB(var_smoothing=0))):
        model = gf.NaiveBayesClassifier(two_valued=option).fit(X, y)
        assert_allclose(model.predict_proba(X), peer.fit(bits, y).predict_proba(bits))
    explanation = gf.NaiveBayesClassifier().fit(X, y).explain(pd.DataFrame({"d": [7, 8.5, 10]}))
    assert explanation.reference["d"] == X["d"].mode()[0]
    assert explanation.output[1] == pytest.approx(explanation.output[[0, 2]].mean())
    assert ["between" in note for note in explanation.notes] == [False, True, False]


@pytest.mark.parametrize("rows", [1, 50])
def test_a_class_without_variance_gives_no_certainty(rows):
    X = np.r_[np.random.default_rng(0).normal(size=50), np.full(rows, 0.5)][:, None]
    model = gf.NaiveBayesClassifier().fit(X, np.arange(len(X)) >= 50)
    found = model.predict_proba([[0.5], [0.6], [0.0]])
    assert ((found > 0.001) & (found < 0.999)).all()


def test_a_missing_value_is_left_out_and_only_its_frequency_counts():
    X, _, y = table()
    without = gf.NaiveBayesClassifier().fit(X[["b"]], y).explain(X).output
    with pytest.warns(gf.GlassfitWarning, match="missing values in 'a'"):
        found = gf.NaiveBayesClassifier().fit(X, y).explain(X.assign(a=np.nan)).output
    assert_allclose(found, without)
    missing = np.random.default_rng(1).random(len(y)) < 0.1 + 0.4 * y
    model = gf.NaiveBayesClassifier(smoothing=1e-9).fit(X.assign(a=X["a"].mask(missing)), y)
    evidence = np.log(missing[y == 1].mean() / missing[y == 0].mean())
    assert_allclose(model.explain(X.assign(a=np.nan)).output, without + evidence, atol=1e-7)


def test_one_missing_value_is_not_evidence_for_a_rare_class():
    X = np.r_[np.nan, np.random.default_rng(0).normal(size=499)][:, None]
    model = gf.NaiveBayesClassifier().fit(X, np.arange(500) >= 490)
    assert model.predict_proba([[np.nan]])[0, 1] < 0.02


def test_a_class_with_only_missing_values_takes_the_columns_distribution():
    X, _, y = table()
    model = gf.NaiveBayesClassifier().fit(X.assign(a=X["a"].mask(y == 0)), y)
    # Both classes then have the same distribution of a, so only its presence is evidence.
    without = gf.NaiveBayesClassifier().fit(X[["b"]], y).explain(X).output
    counts, added = np.bincount(y), 2 * np.bincount(y) / len(y)
    present = (counts * [0, 1] + added) / (counts + 2 * added)
    assert_allclose(model.explain(X).output, without + np.log(present[1] / present[0]))


@pytest.mark.parametrize("classes", [2, 3])
def test_a_far_outlier_gives_numbers_and_leaves_other_columns_alone(classes):
    X, _, y = table(classes)
    model = gf.NaiveBayesClassifier().fit(X, y)
    far = X[:3].assign(a=[1e12, -1e200, 1.7e308])
    assert_allclose(model.predict_proba(far), np.eye(classes)[[-1] * 3])
    extreme, usual = (model.explain(rows, target_class=0).contributions for rows in (far, X[:3]))
    assert np.isfinite(extreme.to_numpy()).all()
    assert_allclose(extreme["b"], usual["b"])


def test_correlated_columns_are_measured():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 1000)
    noise = rng.normal(size=(1000, 4))
    assert "Caution" not in str(gf.NaiveBayesClassifier().fit(noise + y[:, None], y).summary())
    with pytest.warns(gf.GlassfitWarning, match=r"about (3\.9|4\.0) times.*overconfident"):
        gf.NaiveBayesClassifier().fit(noise[:, :1] + noise / 50 + y[:, None], y)


@pytest.mark.filterwarnings("ignore:One cell, 99999")  # every model gives this one too
def test_an_outlier_or_a_heavy_tail_is_named():
    numbers, _, y = table()
    for cells in (numbers["a"].mask(numbers.index == 0, 99_999), np.exp(1.5 * numbers["a"])):
        with pytest.warns(gf.GlassfitWarning, match="outliers dominate the variance of 'a',"):
            gf.NaiveBayesClassifier().fit(numbers.assign(a=cells), y)


def test_more_estimates_than_rows_warn():
    noise = np.random.default_rng(0).normal(size=(30, 200))
    with pytest.warns(gf.GlassfitWarning, match="400 estimates, and there are only 30 rows"):
        gf.NaiveBayesClassifier().fit(noise, np.arange(30) % 2)


def test_the_summary_is_in_the_users_units():
    X = pd.DataFrame({"kg": [10, 14, 30, 36], "pet": ["cat", "cat", "cat", "dog"]})
    text = " ".join(str(gf.NaiveBayesClassifier().fit(X, list("aabb")).summary()).split())
    assert "kg 12 ± 2.7 33 ± 3" in text
    assert "pet = dog 0.25 0.5" in text


@pytest.mark.parametrize(
    "options", [{"smoothing": 0}, {"smoothing": np.nan}, {"smoothing": "1"}, {"two_valued": True}]
)
def test_bad_options_are_named(options):
    X, _, y = table()
    with pytest.raises(gf.GlassfitError, match=f"{next(iter(options))} must be"):
        gf.NaiveBayesClassifier(**options).fit(X, y)


def test_a_damaged_state_is_refused():
    X, _, y = table()
    state = gf.NaiveBayesClassifier().fit(X, y)._state
    with pytest.raises(ValueError, match="match the classes"):
        replace(state, priors=np.ones(1))
    with pytest.raises(ValueError, match="deviation"):
        replace(state.likelihoods[0].values, deviations=np.zeros(2))
