"""RuleFit: what it recovers, what its tables mean, and whether its intervals are valid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from tests.tables import smooth_table


def planted(rows=500):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 40, rows),
            "town": rng.choice(list("abcd"), rows),
            "dose": rng.normal(size=rows),
            "noise": rng.normal(size=rows),
        }
    )
    return X, (X["age"] > 27) & X["town"].isin(["a", "c"]), rng


PLANTED = {"age > 27.5", "town is a or c"}


def parts(rule):
    return {part.strip("()") for part in rule.split(" and ")}


def test_it_recovers_a_planted_rule_and_a_slope():
    X, fires, rng = planted()
    model = gf.RuleFitRegressor().fit(X, 5 * fires + X["dose"] + rng.normal(0, 0.5, len(X)))
    top, line = model.rules_.iloc[0], model.linear_terms_.iloc[0]
    assert list(model.rules_) == ["rule", "coefficient", "support", "importance"]
    assert parts(top["rule"]) == PLANTED
    assert 4 < top["coefficient"] < 5.1
    assert top["support"] == pytest.approx(fires.mean())
    assert top["importance"] == pytest.approx(np.std(top["coefficient"] * fires))
    assert line["column"] == "dose"
    # Small rules on the same column take part of the slope.
    rise = model.predict(X.assign(dose=1.5)) - model.predict(X.assign(dose=-1.5))
    assert rise.mean() / 3 == pytest.approx(1, abs=0.1)
    far, edge = (model.predict(X.assign(dose=dose, noise=0)) for dose in (1e6, X["dose"].max()))
    assert_allclose(far, edge)


def test_the_classifier_recovers_it_too():
    X, fires, rng = planted()
    model = gf.RuleFitClassifier().fit(X, rng.random(len(X)) < np.where(fires, 0.9, 0.1))
    assert parts(model.rules_["rule"][0]) == PLANTED
    assert model.rules_["coefficient"][0] > 2
    other = model.explain(X[fires][:1], target_class=False)
    assert other.evidence.iloc[0][0]["effect"] == -model.rules_["coefficient"][0]


def test_the_printed_rules_are_the_model():
    X, y = smooth_table(300)
    X = X.round(2)
    model = gf.RuleFitRegressor(max_rules=12).fit(X, y)
    explanation, rules = model.explain(X), model.rules_
    both = pd.concat([X, explanation.reference.to_frame().T], ignore_index=True)
    fires = np.array([both.eval(rule.replace("≤", "<=")) for rule in rules["rule"]], dtype=float)
    assert 8 <= len(rules) <= 12
    assert len(np.unique(fires != fires[:, :1], axis=0)) == len(rules)
    assert_allclose(fires[:, :-1].mean(axis=1), rules["support"])
    expected = pd.DataFrame(0.0, both.index, X.columns)
    for rule, coefficient, fired in zip(rules["rule"], rules["coefficient"], fires, strict=True):
        names = [word for word in rule.split() if word in X]
        assert len(set(names)) == len(names)
        for name in names:
            expected[name] += coefficient * fired / len(names)
    for name, slope, low, high, _ in model.linear_terms_.itertuples(index=False):
        expected[name] += slope * both[name].clip(low, high)
    assert_allclose(explanation.contributions, (expected - expected.iloc[-1])[:-1], atol=1e-10)
    assert {line["rule"] for line in explanation.evidence[0]} == set(rules["rule"][fires[:, 0] > 0])


def test_intervals_cover_where_mined_rules_would_overfit():
    covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(1100, 20))
        y = (X[:, 0] > 0) + rng.normal(0, 0.7, 1100)
        model = gf.RuleFitRegressor(max_rules=60).fit(X[:100], y[:100])
        interval = model.predict_interval(X[100:], 0.8)
        covered.append((interval["lower"] < y[100:]) & (y[100:] < interval["upper"]))
    assert np.mean(covered) == pytest.approx(0.8, abs=0.05)


def test_three_classes_share_the_cap_and_ignore_their_names():
    X, y = smooth_table(120)
    classes = np.digitize(y, [-0.5, 0.7])
    model, renamed = (
        gf.RuleFitClassifier(max_rules=6).fit(X, c) for c in (classes, (classes + 1) % 3)
    )
    assert model.rules_["rule"].nunique() <= 6
    assert model.rules_.columns[0] == "class"
    assert_allclose(renamed.predict_proba(X)[:, [1, 2, 0]], model.predict_proba(X))


def test_single_conditions_without_linear_terms():
    model = gf.RuleFitRegressor(max_conditions=1, linear=False).fit(*smooth_table())
    assert model.linear_terms_.empty
    assert len(model.rules_) > 3
    assert not model.rules_["rule"].str.contains(" and ").any()


def test_too_many_rows_are_refused():
    x = np.arange(350_000.0)
    with pytest.raises(ValueError, match="Fit on a sample"):
        gf.RuleFitRegressor().fit(x[:, None], x)


def test_columns_too_small_to_square():
    X, y = smooth_table(60)
    usual, tiny = (gf.RuleFitRegressor().fit(X * s, y).predict(X * s) for s in (1, 1e-200))
    assert_allclose(tiny, usual, atol=1e-6)


@pytest.mark.parametrize("option", [{"max_rules": 0}, {"max_conditions": 1.5}, {"linear": "yes"}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must"):
        gf.RuleFitRegressor(**option).fit([[0], [1]], [0, 1])
