"""What the selection and shrinkage models share, and ridge and component regression."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.linear_model import RidgeCV

import glassfit as gf
from glassfit.core.summary import Curve, Intervals
from glassfit.models.linear.selection import preparation
from glassfit.numerics.progress import listening
from tests.tables import mixed_table

X, y = mixed_table()
Subset, Lasso = gf.SubsetRegression, gf.LassoRegression
Ridge, Components = gf.RidgeRegression, gf.PrincipalComponentRegression
PICTURES = {
    Subset: ["weights", "criterion"],
    Lasso: ["weights", "path", "error"],
    Ridge: ["weights", "path", "error"],
    Components: ["weights", "error", "variance"],
}
each_model = pytest.mark.parametrize("kind", PICTURES)

rng = np.random.default_rng(0)
NUMBERS = (rng.normal(size=(60, 4)) + rng.normal(size=(60, 1))) * [1, 10, 100, 0.1] + 5
SCORES = (NUMBERS - NUMBERS.mean(axis=0)) / NUMBERS.std(axis=0)
TARGET = SCORES @ [1, 0.5, 0, 0] + rng.normal(size=60)


@cache
def fitted(kind):
    return kind(resamples=4).fit(X, y)


def words(model):
    return " ".join(str(model.summary()).split())


def test_ridge_matches_scikit_learns_leave_one_out():
    model = Ridge().fit(NUMBERS, TARGET)
    oracle = RidgeCV(model.path_["lambda"].to_numpy()).fit(SCORES, TARGET)
    assert model.penalty_ == pytest.approx(oracle.alpha_)
    assert_allclose(model.predict(NUMBERS), oracle.predict(SCORES))
    row = model.path_[model.path_["lambda"] == model.penalty_]
    assert_allclose(row["coef"], [oracle.coef_ / NUMBERS.std(axis=0)])
    assert row["intercept"].item() == pytest.approx(model.intercept_)
    assert model.statistics_["df_residual"] == pytest.approx(59 - row["df"].item())
    assert model.sign_agreement_.iloc[0] == 1 > model.sign_agreement_.min()


def test_components_are_mapped_back_to_the_columns():
    model, oracle = Components(components=2, resamples=0).fit(NUMBERS, TARGET), PCA(2).fit(SCORES)
    refit = sm.OLS(TARGET, sm.add_constant(oracle.transform(SCORES))).fit()
    assert_allclose(model.intercept_ + NUMBERS @ model.coef_, refit.fittedvalues)
    assert_allclose(model.components_.abs(), np.abs(oracle.components_))
    assert_allclose(model.explained_variance_["columns"][:2], oracle.explained_variance_ratio_)
    with pytest.warns(gf.GlassfitWarning, match="4 components, not 9"):
        assert model.set_params(components=9).fit(NUMBERS, TARGET).n_components_ == 4


@pytest.mark.parametrize(
    "model", [Subset(size=4), Lasso(penalty=0), Ridge(penalty=0), Components(components=4)], ids=str
)
def test_without_selection_or_shrinkage_it_is_least_squares(model):
    model.set_params(resamples=0).fit(NUMBERS, TARGET)
    oracle = sm.OLS(TARGET, sm.add_constant(NUMBERS)).fit()
    expected = np.column_stack([oracle.params, oracle.bse, oracle.conf_int()])
    assert_allclose(model.coefficients_[["estimate", "std_error", "lower", "upper"]], expected)
    bounds = model.predict_interval(NUMBERS, kind="mean")[["lower", "upper"]]
    assert_allclose(bounds, oracle.get_prediction().conf_int())
    assert model.statistics_["aic"] == pytest.approx(oracle.aic + 2)
    assert "nan" not in words(model).lower()


@each_model
def test_there_are_intervals_but_no_p_values(kind):
    model = fitted(kind)
    table = model.coefficients_
    assert list(table) == ["estimate", "std_error", "statistic", "p_value", "lower", "upper"]
    assert table[["statistic", "p_value"]].isna().all(axis=None)
    assert table["estimate"].between(table["lower"], table["upper"]).all()
    assert_allclose(model.explain(X[:1]).weights_std["size"], table.loc["size", "std_error"])
    assert np.isnan(model.statistics_["f"])
    assert "no p-values" in words(model)


@each_model
def test_the_pictures_mark_what_was_chosen(kind):
    blocks = [b for b in fitted(kind).summary()._blocks if isinstance(b, Curve | Intervals)]
    assert [block.name for block in blocks] == PICTURES[kind]
    tuned = {Subset: "selected_", Components: "n_components_"}.get(kind, "penalty_")
    chosen = getattr(fitted(kind), tuned)
    for curve in blocks[1:]:
        assert curve.chosen == (len(chosen) if kind is Subset else chosen)
        assert curve.x.min() <= curve.chosen <= curve.x.max()
        assert all(line.y.shape == curve.x.shape for line in curve.lines)


@each_model
def test_every_row_twice_leaves_the_prediction_intervals_as_wide(kind):
    twice = kind(resamples=0).fit(pd.concat([X, X]), pd.concat([y, y]))
    once, doubled = (m.predict_interval(X).eval("upper - lower") for m in (fitted(kind), twice))
    assert_allclose(doubled, once, rtol=0.1)
    assert "120 duplicate rows" in words(twice)


@pytest.mark.parametrize(
    "model", [Subset(method="forward"), Lasso(), Ridge(), Components()], ids=str
)
def test_a_wide_table_has_only_prediction_intervals(model):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(425, 30))
    target = 2 * rows[:, 0] + rng.normal(size=425)
    with pytest.warns(gf.GlassfitWarning, match="terms"):
        model.set_params(resamples=0).fit(rows[:25], target[:25])
    assert model.coefficients_[["std_error", "lower", "upper"]].isna().all(axis=None)
    assert model.explain(rows[:2]).contributions_std is None
    with pytest.warns(gf.GlassfitWarning, match="bounds are NaN"):
        assert model.predict_interval(rows[:2], kind="mean")["lower"].isna().all()
    bounds = model.predict_interval(rows[25:])
    assert ((bounds["lower"] < target[25:]) & (target[25:] < bounds["upper"])).mean() > 0.85
    assert "have no intervals" in words(model)


def test_redundant_terms_have_no_estimate_and_collinear_ones_no_interval():
    rows = X[["size", "rooms", "income"]].assign(
        total=X["size"] + X["rooms"], again=X["size"], gappy=X["income"].shift() * 0, flat="a"
    )
    with pytest.warns(gf.GlassfitWarning) as caught:
        model = Lasso(resamples=2).fit(rows, y)
    assert any("no intervals: 'size', 'rooms', 'total'." in str(w.message) for w in caught)
    table = model.coefficients_
    assert list(table.index[table["estimate"].isna()]) == ["again", "gappy"]
    assert list(table.dropna(subset="lower").index) == [
        "income",
        "income[missing]",
        "gappy[missing]",
    ]
    std = model.explain(rows).contributions_std
    assert list(std.columns[std.isna().any()]) == ["size", "rooms", "total"]
    assert list(model.selection_frequency_.index) == list(rows)


@each_model
@pytest.mark.parametrize("case", ["flat target", "flat columns", "two rows", "exact"])
def test_a_degenerate_table_is_a_warning_with_a_summary(kind, case):
    rows, target, message = {
        "flat target": (NUMBERS, 0 * TARGET + 0.1, "constant"),
        "flat columns": (0 * NUMBERS, TARGET, "Constant"),
        "two rows": (NUMBERS[:2], TARGET[:2], "only 2"),
        "exact": (NUMBERS, NUMBERS[:, 0], "target leakage"),
    }[case]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gf.GlassfitWarning)
        model = kind(resamples=1).fit(rows, target)
    assert message in words(model)
    assert "nan" not in words(model)
    assert np.isfinite(model.predict_interval(rows)).all(axis=None)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Subset, {"method": "stepwise"}),
        (Subset, {"criterion": "cp"}),
        (Subset, {"size": 1.5}),
        (Lasso, {"penalty": -1}),
        (Lasso, {"max_columns": "3"}),
        (Lasso, {"penalty": 1, "max_columns": 2}),
        (Lasso, {"rule": "2se"}),
        (Ridge, {"penalty": np.nan}),
        (Ridge, {"penalty": True}),
        (Components, {"components": -1}),
        *((kind, {"resamples": None}) for kind in PICTURES),
    ],
)
def test_a_bad_option_is_named(kind, options):
    with pytest.raises(gf.GlassfitError, match=next(iter(options))):
        kind(**options).fit(NUMBERS, TARGET)


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_CELLS", "0 rows"), ("MAX_TERMS", "3 terms"), ("MAX_FACTOR_CELLS", "1 terms")],
)
def test_too_large_a_table_is_refused_with_the_limit(monkeypatch, limit, message):
    monkeypatch.setattr(preparation, limit, 3)
    with pytest.raises(gf.GlassfitError, match=f"at most {message}"):
        Ridge().fit(NUMBERS, TARGET)


def test_progress_counts_the_refits():
    heard = []
    with listening(heard.append):
        Ridge(resamples=2).fit(NUMBERS, TARGET)
    assert heard[-1] == "refit 7 of 7"


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_column_whose_squares_are_out_of_range_is_refused(scale):
    with pytest.raises(gf.GlassfitError, match="Change its units"):
        Ridge().fit(NUMBERS * scale, TARGET)
