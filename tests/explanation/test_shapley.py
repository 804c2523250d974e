"""Shapley values, references, groups and reasons."""

from itertools import product
from math import comb
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier

import glassfit as gf
from tests.explanation.fits import MODELS, NEW, X, fitted, y
from tests.tables import mixed_table


def brute_force(model, row, references, label=None, groups=None):
    """Shapley's formula, from `predict` or `predict_proba` on frames of the user's values."""
    groups = list((groups or {name: [name] for name in row.columns}).values())
    subsets = list(product([False, True], repeat=len(groups)))
    taken = [{c for g, on in zip(groups, s, strict=True) if on for c in g} for s in subsets]
    rows = pd.concat([references] * len(subsets), ignore_index=True)
    for name in row.columns:
        rows.loc[np.repeat([name in t for t in taken], len(references)), name] = row[name].iloc[0]
    if label is not None:
        outputs = model.predict_proba(rows)[:, model.classes_.tolist().index(label)]
    else:
        outputs = model.predict(rows)
    worth = dict(zip(subsets, outputs.reshape(len(subsets), -1).mean(axis=1), strict=True))
    return [
        sum(
            (worth[(*s[:j], True, *s[j + 1 :])] - worth[s]) / comb(len(s) - 1, sum(s)) / len(s)
            for s in subsets
            if not s[j]
        )
        for j in range(len(groups))
    ]


def natural(model):
    return "probability" if is_classifier(model) else "target"


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("references", [1, 3])
def test_the_values_are_those_of_the_definition(name, references):
    model, table = fitted(name), X.iloc[4 : 4 + references]
    rows = pd.concat([NEW[NEW.isna().any(axis=1)].head(1), NEW.head(1)])
    found = model.explain(rows, method="shapley", reference=table, scale=natural(model))
    for i in range(2):
        label = None if found.target_class is None else found.target_class.iloc[i]
        expected = brute_force(model, rows.iloc[[i]], table, label)
        assert_allclose(found.contributions.iloc[i], expected, atol=1e-9)
    assert_allclose(found.base + found.contributions.sum(axis=1), found.output, atol=1e-9)
    own = model.explain(rows, scale=natural(model))
    assert_allclose(found.output, own.output)
    assert (found.contributions_std is None) == (own.contributions_std is None)


@pytest.mark.parametrize("name", ["linear", "ridge", "gamma", "gam", "logistic"])
def test_on_the_links_scale_they_are_an_additive_models_own_explanation(name):
    own, found = (
        fitted(name).explain(NEW, scale="link", covariance=True, method=method)
        for method in ("auto", "shapley")
    )
    assert_allclose(found.contributions, own.contributions, atol=1e-9)
    assert_allclose(found.contributions_covariance, own.contributions_covariance, atol=1e-8)


def test_a_large_reference_table_is_exact_for_a_linear_model():
    table, rows = mixed_table(5_000, seed=2)[0][["size", "rooms"]], NEW[["size", "rooms"]]
    model = gf.LinearRegression().fit(X[["size", "rooms"]], y)
    found, at_mean = (model.explain(rows, reference=each) for each in (table, table.mean()))
    assert_allclose(found.contributions, at_mean.contributions, atol=1e-9)
    assert_allclose(found.contributions_std, at_mean.contributions_std, atol=1e-9)
    assert found.reference_rows == 5_000
    assert_allclose(found.reference, table.mean())


def test_a_sampled_reference_table_adds_up_exactly_and_is_close_in_any_order():
    model, table = fitted("linear"), mixed_table(600, seed=2)[0]
    found, again = (model.explain(NEW.head(2), reference=each) for each in (table, table[::-1]))
    assert_allclose(found.base, model.predict(table).mean())
    assert_allclose(found.base + found.contributions.sum(axis=1), model.predict(NEW.head(2)))
    assert_allclose(found.contributions, again.contributions, atol=1e-10)
    assert_allclose(found.contributions.iloc[0], brute_force(model, NEW.head(1), table), atol=0.15)


def wide_model(terms):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 14)), columns=list("abcdefghijklmn"))
    target = rows.sum(axis=1) + rows["a"] * rows["b"] * (1 + rows["c"]) + rng.normal(0, 0.01, 200)
    return gf.LinearRegression(formula=f"~ . + {terms}").fit(rows, target), rows.head(30)


def test_paired_orders_are_exact_for_two_columns_and_the_same_in_any_batch():
    model, rows = wide_model("a:b + c:d")
    found, own = model.explain(rows, method="shapley"), model.explain(rows)
    assert_allclose(found.contributions, own.contributions, atol=1e-10)
    assert_allclose(found.contributions_std, own.contributions_std, atol=1e-10)
    assert "random orders" in found.method


def test_the_error_bars_allow_for_the_sampling_of_orders():
    model, rows = wide_model("a:b + a:b:c")
    found, exact = model.explain(rows, method="shapley"), model.explain(rows).contributions
    assert_allclose(found.contributions.sum(axis=1), exact.sum(axis=1), atol=1e-10)
    misses = (found.contributions - exact).abs()
    assert misses["a"].max() > 1e-3
    assert (misses <= 3 * found.contributions_std).all(axis=None)
    alone = model.explain(rows.iloc[[7]], method="shapley")
    assert_allclose(alone.contributions, found.contributions.iloc[[7]], atol=1e-12)


def test_gpx_keeps_its_weights_unless_it_is_given_a_reference():
    model, other = fitted("gpx"), NEW.iloc[3]
    assert model.explain(NEW).weights is not None
    found = model.explain(NEW, reference=other)
    assert "Shapley" in found.method
    assert found.weights is None
    assert not found.contributions.loc["r3"].any()
    assert not found.contributions_std.loc["r3"].any()


def test_gpx_with_trees_an_exposure_and_a_large_category():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(360, 2)), columns=["a", "b"])
    rows = rows.assign(town=[f"t{k % 110}" for k in range(360)], years=rng.uniform(1, 2, 360))
    rate = np.exp(
        3 + 2 * ((rows["a"] > 0.3) & (rows["b"] > 0)) + rng.normal(0, 0.2, 110)[rows.index % 110]
    )
    model = gf.GPXRegressor(family="poisson", exposure="years", max_iter=3)
    model.fit(rows, rng.poisson(rate * rows["years"]))
    assert model.hyperparameters_["tree_share"] > 0
    logarithm = SimpleNamespace(predict=lambda frame: np.log(model.predict(frame)))
    new = rows[(rows["a"] > 0.5) & (rows["b"] > 0.5)].head(1)
    for scale, peer in (("link", logarithm), ("target", model)):
        found = model.explain(new, method="shapley", scale=scale)
        expected = brute_force(peer, new, pd.DataFrame([found.reference]))
        assert_allclose(found.contributions.iloc[0], expected, atol=1e-8)
    # If only the town differs from the reference row, its value is GPX's own contribution.
    alone = pd.DataFrame([found.reference]).assign(town="t77")
    own, found = (model.explain(alone, scale="link", method=m) for m in ("auto", "shapley"))
    assert_allclose(found.contributions_std["town"], own.contributions_std["town"], rtol=0.3)


def test_a_column_that_gpx_switched_off_has_the_error_bar_of_a_linear_term():
    rng = np.random.default_rng(1)
    rows = pd.DataFrame(rng.normal(size=(150, 3)), columns=["a", "b", "c"])
    target = rows["a"] + rng.normal(size=150)
    found = gf.GPXRegressor().fit(rows, target).explain(rows, method="shapley")
    peer = gf.LinearRegression().fit(rows, target).explain(rows, reference=found.reference)
    off = found.contributions.columns[~found.contributions.any()]
    assert len(off)
    expected = np.hypot(peer.contributions, peer.contributions_std)[off]
    assert_allclose((found.contributions_std[off] / expected).median(), 1, rtol=0.25)


def test_a_tree_is_exact_for_any_number_of_columns():
    rows = wide_model("a:b")[1]
    model = gf.TreeRegressor(min_leaf=1, prune=False).fit(rows, rows["a"] * rows["b"] * rows["c"])
    found = model.explain(rows, method="shapley")
    assert_allclose(found.contributions, model.explain(rows).contributions, atol=1e-12)
    assert "Shapley" in found.method


def test_a_group_is_one_player():
    model, groups = fitted("linear"), {"space": ["rooms", "size"], "tint": "colour"}
    found = model.explain(NEW, method="shapley", groups=groups, reference=X.iloc[0])
    assert found.contributions.columns.tolist() == ["space", "income", "tint", "garden", "built"]
    players = {"space": ["size", "rooms"]} | {c: [c] for c in X if c not in groups["space"]}
    expected = brute_force(model, NEW.head(1), X.head(1), groups=players)
    assert_allclose(found.contributions.iloc[0], expected, atol=1e-9)
    assert found.values["space"].iloc[0].endswith(f", rooms = {NEW['rooms'].iloc[0]}")
    assert "space" in repr(found)


def test_a_models_own_contributions_are_added_up_with_their_covariance():
    own = fitted("gpx").explain(NEW, covariance=True)
    found = fitted("gpx").explain(NEW, groups={"space": ["size", "rooms"]})
    assert_allclose(found.contributions["space"], own.contributions[["size", "rooms"]].sum(axis=1))
    variance = own.contributions_covariance[:, [0, 2]][:, :, [0, 2]].sum(axis=(1, 2))
    assert_allclose(found.contributions_std["space"], np.sqrt(variance))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": {"g": ["size", "roms"]}}, "'roms'.*Did you mean 'rooms'"),
        ({"groups": {"g": ["size"], "h": ["rooms", "size"]}}, "'size' is in two groups"),
        ({"groups": {"g": []}}, "'g' has no column"),
        ({"groups": {"size": ["rooms"]}}, "'size' has the name of a column"),
        ({"groups": ["size"]}, "dictionary"),
        ({"reference": X.head(0)}, "reference table is empty"),
        ({"reference": X.drop(columns="rooms")}, "'rooms'"),
        ({"method": "shap"}, "'shapley'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(gf.GlassfitError, match=message):
        fitted("gam").explain(NEW, **options)


@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_reasons_push_one_way_and_are_ranked(direction, sign):
    explanation = fitted("logistic").explain(NEW, scale="probability")
    reasons, long = explanation.reasons(2, direction=direction), explanation.to_frame()
    long = long[sign * long["contribution"] > 0].sort_values("contribution", ascending=sign < 0)
    for row, expected in long.groupby("row"):
        own, expected = reasons[reasons["row"] == row], expected.head(2)
        assert own["rank"].tolist() == [1, 2][: len(expected)]
        assert own["column"].tolist() == expected["column"].tolist()
        assert_array_equal(own["sure"], expected["lower"] * expected["upper"] > 0)
    assert set(reasons["row"]) == set(long["row"])
    verb = "raises" if sign > 0 else "lowers"
    assert reasons["reason"].str.contains(f"{verb} the probability of price = a by").all()
    assert_array_equal(reasons["reason"].str.contains("uncertain"), ~reasons["sure"])


def test_no_reason_is_sure_without_intervals_and_the_reference_has_none():
    model = fitted("tree")
    assert not model.explain(NEW).reasons()["sure"].any()
    assert model.explain(NEW.head(1), reference=NEW.head(1)).reasons().empty
    assert model.explain(NEW.head(0), method="shapley").reasons().shape == (0, 7)


@pytest.mark.parametrize(("references", "tolerance"), [(30, 1e-8), (400, 0.01)])
def test_absorbed_effects_have_the_errors_of_their_dummies(references, tolerance):
    rows, target = mixed_table(400)
    rows["shop"] = [f"s{i % 9}" for i in range(400)]
    absorbed, dummies = (
        gf.LinearRegression(formula=f"size + rooms {sign} shop")
        .fit(rows, target)
        .explain(rows[:3], reference=rows[:references])
        for sign in "|+"
    )
    assert_allclose(absorbed.contributions, dummies.contributions, atol=1e-8)
    assert_allclose(absorbed.contributions_std, dummies.contributions_std, atol=tolerance)
