"""Monotone constraints: the guarantee, by dense sweeps, and the reading of the option."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from scipy import special
from sklearn.isotonic import IsotonicRegression

import glassfit as gf
from glassfit.cli.main import main
from glassfit.models.gp import signed_fit

pytestmark = pytest.mark.filterwarnings(
    "ignore:One cell",
    "ignore:There are missing",
    "ignore:.*contains the training rows",
    "ignore:The monotone constraints clearly",
)

SIGNS = {"income": 1, "debt": -1, "opened": 1}
REGRESSORS = [gf.TreeRegressor, gf.GAMRegressor, gf.GPXRegressor]
CLASSIFIERS = [gf.TreeClassifier, gf.GAMClassifier, gf.GPXClassifier]


def awkward_table(rows, seed=0):
    """Return a table and a signal that goes against every sign somewhere."""
    rng = np.random.default_rng(seed)
    days = rng.integers(0, 700, rows)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(3, 0.7, rows),
            "debt": rng.uniform(0, 10, rows),
            "opened": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"),
            "age": rng.uniform(20, 70, rows),
            "region": rng.choice(["north", "south", "east"], rows),
        }
    )
    signal = (
        np.sin(2 * np.log(X["income"]))
        + np.where(X["region"] == "north", 0.2, -0.3) * (X["debt"] - 5)
        + (X["age"] - 45) / 25 * np.log(X["income"] / 20)
        + np.sin(2 * np.pi * days / 365) / 2
    )
    X.loc[0, "income"] = 1e5
    for name in ("debt", "age"):
        X.loc[rng.random(rows) < 0.08, name] = np.nan
    return X, signal + rng.normal(0, 0.3, rows)


def classes_of(signal):
    chance = np.random.default_rng(1).random(len(signal))
    return np.where(chance < special.expit(2 * signal), "paid", "late")


def output(model, X):
    return model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)


def worst_step(model, X, signs, rows=8, points=60):
    """Return the largest move against a sign, relative to the output, in sweeps of odd rows."""
    rng, worst = np.random.default_rng(2), 0.0
    base = pd.DataFrame({name: rng.choice(X[name], rows) for name in X})
    base.loc[0, ["age", "region"]] = np.nan, "west"
    base.loc[1, ["income", "debt", "age"]] = np.nan, 1e4, -300
    for name, sign in signs.items():
        grid = X[name].dropna().quantile(np.linspace(0, 1, points)).to_numpy()
        steps = [0.01, 0.1, 1, 30] + [1e12, 1e25] * (grid.dtype.kind != "M")
        beyond = (grid[-2] - grid[0]) * np.array(steps)
        grid = np.r_[grid[0] - beyond[::-1], grid, grid[-1] + beyond]
        swept = base.loc[base.index.repeat(len(grid))].assign(**{name: np.tile(grid, rows)})
        with pytest.warns(gf.GlassfitWarning, match="west"):
            found = output(model, swept).reshape(rows, -1)
        worst = max(worst, np.max(-sign * np.diff(found) / (1 + np.abs(found[:, 1:]))))
    return worst


@cache
def fitted(kind):
    X, y = awkward_table(320)
    if kind in CLASSIFIERS:
        return kind(monotone=SIGNS, positive_class="late").fit(X, classes_of(y)), X
    return kind(monotone=SIGNS).fit(X, y), X


def summary_of(model):
    return " ".join(str(model.summary()).split())


@pytest.mark.parametrize("kind", REGRESSORS + CLASSIFIERS)
def test_the_guarantee_holds_against_the_data_and_after_loading(kind, tmp_path):
    model, X = fitted(kind)
    assert worst_step(model, X, SIGNS) < 1e-12
    assert worst_step(model, X, {name: -sign for name, sign in SIGNS.items()}) > 1e-3  # it can fail
    gf.save(model, tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    assert_allclose(output(loaded, X), output(model, X), 1e-12)
    assert worst_step(loaded, X, SIGNS, points=8) < 1e-12


@pytest.mark.parametrize(
    ("kind", "family"),
    [
        *((gf.GAMRegressor, family) for family in ("student_t", "poisson", "gamma", "tweedie")),
        *((gf.GPXRegressor, family) for family in ("poisson", "tweedie")),
    ],
)
def test_the_guarantee_holds_for_families_exposures_weights_and_clusters(kind, family):
    (X, signal), rng = awkward_table(90), np.random.default_rng(3)
    X = X.drop(columns="opened").assign(years=rng.uniform(0.5, 3, 90), shop=np.arange(90) // 3)
    X["rare"] = np.r_[np.zeros(86), 1, 2, 5, 9]
    mean = X["years"] * np.exp(signal / 2 - X["rare"] / 4)
    y, options = {
        "student_t": (signal, {}),
        "poisson": (rng.poisson(3 * mean), {"exposure": "years"}),
        "gamma": (rng.gamma(9, mean), {}),
        "tweedie": (rng.poisson(mean) * rng.gamma(9, 1, 90), {"cluster": "shop"}),
    }[family]
    signs = {"income": 1, "debt": -1, "rare": 1}
    model = kind(family=family, monotone=signs, **options)
    model.fit(X, y, sample_weight=rng.uniform(1, 2, 90))
    assert worst_step(model, X, signs, points=20) < 1e-12


def test_the_guarantee_holds_with_boosted_trees_and_calibrated_scores():
    X, y = awkward_table(120)
    model = gf.GPXClassifier(monotone=SIGNS, hyperparameters={"tree_share": 0.6})
    assert worst_step(model.fit(X, classes_of(y)), X, SIGNS) < 1e-12
    assert "those in the boosted trees" in summary_of(model)


@pytest.mark.parametrize("kind", [gf.GPXRegressor, gf.GPXClassifier])
def test_the_guarantee_holds_with_the_local_solver(kind, small_experts, monkeypatch):
    monkeypatch.setattr(signed_fit, "_MOST_ROWS_TO_FIT_TWICE", 100)
    monkeypatch.setattr(signed_fit, "_SAMPLE_ROWS", 70)
    X, y = awkward_table(150)
    model = kind(monotone=SIGNS, solver="local").fit(X, classes_of(y) if kind in CLASSIFIERS else y)
    assert re.search("4 experts .* used a sample of 70 rows", summary_of(model))
    assert worst_step(model, X, SIGNS, points=20) < 1e-12


def test_pytorch_gives_the_same_constrained_fit():
    pytest.importorskip("torch", reason="PyTorch is not installed")
    # Where the data go against the signs, rounding error can choose among equivalent sets of
    # active constraints, which moves the hyperparameters a little. So those are held fixed.
    X, y = awkward_table(50)
    fixed = gf.GPXRegressor(monotone=SIGNS).fit(X, y)
    ours, theirs = (
        gf.GPXRegressor(monotone=SIGNS, device=device, hyperparameters=fixed.hyperparameters_)
        for device in ("cpu", "torch-cpu")
    )
    assert_allclose(theirs.fit(X, y).predict(X), ours.fit(X, y).predict(X), atol=1e-5)
    assert_allclose(ours.predict(X), fixed.predict(X), atol=1e-5)
    assert worst_step(theirs, X, SIGNS, points=10) < 1e-12


def test_the_guarantee_holds_for_a_large_tree_of_noise():
    X, y = awkward_table(100)[0], np.random.default_rng(0).normal(size=100)
    signs = {"income": 1, "debt": -1}
    model = gf.TreeRegressor(monotone=signs, max_leaves=None, min_leaf=1, prune=False).fit(X, y)
    assert worst_step(model, X, signs, rows=30, points=200) < 1e-12


def test_a_tree_finds_other_splits_where_ordering_its_leaves_is_costly():
    """The free tree spends its two splits on a dip in debt, which the sign forbids."""
    X = pd.DataFrame(list(np.ndindex(12, 10)), columns=["debt", "age"])
    y = -5.0 * X["debt"].between(4, 7) + 2 * (X["age"] >= 5)
    model = gf.TreeRegressor(monotone={"debt": 1}, max_leaves=3, prune=False).fit(X, y)
    new = pd.DataFrame({"debt": [0, 0, 11], "age": [0, 9, 0]})
    young, old, indebted = model.predict(new)
    assert old > young + 0.9
    assert indebted >= young


def test_a_full_tree_of_one_column_is_isotonic_regression():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=60)
    y = x + rng.normal(0, 0.3, 60)
    model = gf.TreeRegressor(monotone={0: 1}, max_leaves=None, min_leaf=1, prune=False)
    expected = IsotonicRegression().fit_transform(x, y)
    assert_allclose(model.fit(x[:, None], y).predict(x[:, None]), expected, atol=1e-9)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_explanations_are_exact_and_have_the_signs(kind):
    model, X = fitted(kind)
    rows = X.dropna()[1:7]
    for why in (model.explain(rows), model.explain(rows, method="shapley")):
        assert_allclose(why.base + why.contributions.sum(axis=1), model.predict(rows), atol=1e-9)
        for name, sign in SIGNS.items():
            side = np.where(rows[name] > why.reference[name], sign, -sign)
            assert (side * why.contributions[name] > -1e-9).all()
    curve = model.curve("debt", np.linspace(-5, 15, 20), X=rows)
    assert (np.diff(curve["effect"]) < 1e-9).all()


def test_gpx_has_the_shapley_values_of_its_own_predictions():
    model, X = fitted(gf.GPXRegressor)
    row, start = X.dropna().iloc[[3]], X.dropna().iloc[[9]]
    masks = np.array(list(np.ndindex(*[2] * 5)), dtype=bool)
    mixed = {name: np.where(masks[:, j], row[name], start[name]) for j, name in enumerate(X)}
    outputs, sizes = model.predict(pd.DataFrame(mixed)), masks.sum(axis=1, keepdims=True)
    joins = np.where(masks, 1, -1) / (5 * special.comb(4, sizes - masks))
    why = model.explain(row, method="shapley", reference=start.iloc[0])
    assert_allclose(why.contributions.iloc[0], outputs @ joins, atol=1e-9)


@pytest.mark.parametrize("kind", REGRESSORS)
def test_intervals_still_cover_when_the_signs_are_wrong(kind):
    X, y = (each[1:] for each in awkward_table(600, seed=5))
    bounds = fitted(kind)[0].predict_interval(X, 0.9)
    assert 0.85 < y.between(bounds["lower"], bounds["upper"]).mean() < 0.96


def test_gpx_keeps_an_interaction():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"area": rng.uniform(40, 160, 400), "town": rng.random(400) < 0.5})
    truth = X["area"] * np.where(X["town"], 5, 2)
    model = gf.GPXRegressor(family="gaussian", monotone={"area": 1})
    model.fit(X[:100], truth[:100] + rng.normal(0, 10, 100))
    assert_allclose(model.predict(X), truth, atol=15)  # an additive model is off by up to 90
    assert "These interactions are kept: 'area × town'" in summary_of(model)


def test_gpx_keeps_an_interaction_of_three_columns(tmp_path):
    X = awkward_table(400)[0][1:].drop(columns="opened").fillna({"debt": 5, "age": 45})
    truth = X["debt"] * ((X["age"] > 45) == (X["region"] == "north"))
    y = truth + np.random.default_rng(0).normal(0, 0.3, len(X))
    model = gf.GPXRegressor(family="gaussian", monotone={"debt": 1}).fit(X[:200], y[:200])
    gf.save(model, tmp_path / "model")
    loaded = gf.load(tmp_path / "model")
    assert re.search("'debt × (age × region|region × age)", summary_of(loaded))
    assert_allclose(loaded.predict(X), model.predict(X), atol=1e-10)
    assert worst_step(loaded, X, {"debt": 1}, rows=30) < 1e-12
    # With pairs of columns alone, this error is 1.1.
    assert np.abs(loaded.predict(X) - truth)[200:].mean() < 0.8


def test_the_summary_states_the_guarantee_and_a_true_cost():
    model = fitted(gf.GPXRegressor)[0]
    text, (new, y) = summary_of(model), awkward_table(600, seed=5)
    assert "never falls as any of 'income', 'opened' rises, and never rises as 'debt' rises" in text
    stated = float(re.search(r"RMSE is ([\d.]+) with the constraints", text)[1])
    assert stated == pytest.approx(np.sqrt(np.mean((y - model.predict(new))[1:] ** 2)), rel=0.12)
    text = summary_of(fitted(gf.GAMClassifier)[0])
    assert "probability of y = paid never falls" in text
    assert "The monotone signs are for the other class, 'paid'" in text


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_reversed_sign_gets_a_warning(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": rng.normal(size=60), "age": rng.normal(size=60)})
    y = X["debt"] + rng.normal(0, 0.5, 60)
    with pytest.warns(gf.GlassfitWarning, match="clearly make the model less accurate"):
        model = kind(monotone={"debt": -1}).fit(X, y)
    assert np.ptp(model.predict(X.assign(age=0))) < 0.2
    kind(monotone={"debt": 1}).fit(X, y)


def test_a_free_copy_of_a_constrained_column_gets_a_warning():
    X, y = awkward_table(60)
    with pytest.warns(gf.GlassfitWarning, match="'income' has a monotone .* is in 'logged'"):
        gf.TreeRegressor(monotone=SIGNS).fit(X.assign(logged=-np.log(X["income"])), y)


@pytest.mark.parametrize("kind", REGRESSORS)
@pytest.mark.parametrize(
    ("signs", "message"),
    [
        ({"region": 1}, "'region', which is a category"),
        ({"incom": 1}, "'incom', which is not a column. Did you mean 'income'"),
        ({"debt": 2}, "sign of 'debt' .* not 2"),
        ({"debt": "up"}, "sign of 'debt' .* not 'up'"),
        ({"debt": 1, 1: -1}, "'debt' two different signs"),
        ([1, 0, 0, 0, 0], "must be a dict"),
    ],
)
def test_a_bad_constraint_is_named(kind, signs, message):
    with pytest.raises(gf.GlassfitError, match=message):
        kind(monotone=signs).fit(*awkward_table(20))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        *((kind(monotone=SIGNS), "has 3 classes") for kind in CLASSIFIERS),
        (gf.GAMRegressor(monotone={"income": 1}, cluster="income"), "is the cluster"),
        (gf.GAMRegressor(monotone={"income": -1}, exposure="income"), "proportional to the exp"),
        (gf.GPXRegressor.from_paper(monotone=SIGNS), "published model"),
        (gf.GPXRegressor(monotone=SIGNS, explained_columns=["age"]), "explained_columns leaves"),
    ],
)
def test_a_constraint_that_the_model_cannot_meet_is_refused(model, message):
    with pytest.raises(gf.GlassfitError, match=message):
        model.fit(awkward_table(30)[0], np.arange(30) % 3)


def test_the_flag(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = awkward_table(60)
    X.assign(y=y).to_csv("t.csv", index=False)

    def run(flags):
        return CliRunner().invoke(main, f"fit t.csv --target y --output m.glassfit {flags}".split())

    assert run("--model gam --monotone income=1,debt=-1 --monotone opened=+1").exit_code == 0
    assert gf.load("m.glassfit").monotone == SIGNS
    assert worst_step(gf.load("m.glassfit"), X, SIGNS) < 1e-12
    assert "These do: tree, gam, gpx" in run("--model ridge --monotone debt=1").output
    assert "COLUMN=1 or COLUMN=-1, not 'debt=up'" in run("--monotone debt=up").output
    assert "'region', which is a category" in run("--monotone region=1").output
