"""SubsetRegression and LassoRegression."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import lars_path

import glassfit as gf
from glassfit.models.linear.selection import subset_regression
from tests.tables import mixed_table

X, y = mixed_table()
Subset = partial(gf.SubsetRegression, resamples=0)
Lasso = partial(gf.LassoRegression, resamples=0)
FIGURES = ["rss", "aic", "bic", "adj_r2"]


def noisy(rows, columns, effects, seed=0):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    return table, table[:, : len(effects)] @ effects + rng.normal(size=rows)


def cases_from_r(data_folder, key):
    for case in json.loads((data_folder / "r" / "reference.json").read_text())[key].values():
        table = pd.read_csv(data_folder / "r" / case["data"])
        table = table.astype(dict.fromkeys(case["categorical"], "category"))
        yield case, table[case["features"]], table[case["target"]]


def assert_is_model_from_r(row, expected):
    assert (row["size"], row["columns"]) == (expected["size"], expected["features"])
    assert_allclose([row[f] for f in FIGURES], [expected[f] for f in FIGURES], rtol=1e-8)


@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
def test_subsets_match_leaps_and_step(data_folder, method):
    for case, rows, target in cases_from_r(data_folder, "subset"):
        for criterion, expected in case[method].items():
            model = Subset(method=method, criterion=criterion).fit(rows, target)
            table = model.best_by_size_
            assert model.selected_ == expected["features"]
            assert model.steps_ == expected.get("steps", [])
            assert_is_model_from_r(table[table["chosen"]].iloc[0], expected)
            for figure in FIGURES[1:]:
                assert model.statistics_[figure] == pytest.approx(expected[figure], rel=1e-8)
        if method == "exhaustive":
            for row, expected in zip(table.to_dict("records"), case["best_by_size"], strict=True):
                assert_is_model_from_r(row, expected)


def test_the_path_matches_lars(data_folder):
    for case, rows, target in cases_from_r(data_folder, "lasso"):
        path = Lasso(penalty=1).fit(rows, target).path_
        assert path["action"].tolist() == [*case["actions"], ""]
        for field in ("lambda", "intercept", "rss", "coef"):
            assert_allclose(path[field], case[field], rtol=1e-8)
        model = Lasso(penalty=case["lambda"][3]).fit(rows, target)
        assert_allclose(model.coef_, case["coef"][3], rtol=1e-8, atol=1e-12)


def test_the_path_matches_scikit_learn_whatever_the_columns_are_called():
    rows, target = noisy(50, 3, [1, -2])
    frame = pd.DataFrame(rows, columns=["lambda", "rss", "coef"])
    path = Lasso(penalty=1).fit(frame, target).path_
    scores = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    alphas, _, coef = lars_path(scores, target - target.mean(), method="lasso")
    assert_allclose(path["lambda"], alphas * np.sqrt(50), atol=1e-10)
    assert_allclose(path["coef"][list(frame)], coef.T / rows.std(axis=0), atol=1e-10)


def test_a_subset_is_a_least_squares_refit_and_the_rest_are_zero():
    rows, target = noisy(80, 5, [1, 0, -1])
    model = gf.SubsetRegression().fit(rows, target)
    oracle = sm.OLS(target, sm.add_constant(rows[:, [0, 2]])).fit()
    assert model.selected_ == ["x0", "x2"]
    assert_allclose(model.coefficients_["estimate"], np.insert(oracle.params, [2, 3, 3], 0))
    expected = {
        "sigma": np.sqrt(oracle.scale),
        "r2": oracle.rsquared,
        "adj_r2": oracle.rsquared_adj,
        "log_likelihood": oracle.llf,
        "aic": oracle.aic + 2,
        "bic": oracle.bic + np.log(80),
        "df_residual": 77,
    }
    assert {key: model.statistics_[key] for key in expected} == pytest.approx(expected)
    assert (model.selection_frequency_.iloc[[0, 2]] == 1).all()
    assert model.selection_frequency_.iloc[[1, 3, 4]].max() < 0.5


@pytest.mark.parametrize("method", ["exhaustive", "forward", "backward"])
def test_a_categorical_enters_whole(method):
    model = Subset(method=method, size=2).fit(X, y)
    assert model.selected_ == ["size", "colour"]
    used = model.coefficients_["estimate"].iloc[1:] != 0
    assert list(used.index[used]) == ["size", "colour[green]", "colour[red]", "colour[missing]"]
    assert model.statistics_["df_residual"] == len(X) - 5


@pytest.mark.parametrize("most", [0, 1, 3])
def test_a_sparsity_level_counts_the_users_columns(most):
    for model in (Subset(size=most), Lasso(max_columns=most)):
        used = (model.fit(X, y).explain(X).contributions != 0).any()
        assert list(used.index[used]) == model.selected_
        assert len(model.selected_) == most
        assert f"{most} of 6 columns" in " ".join(str(model.summary()).split())


def test_a_size_that_cannot_be_reached_is_said():
    with pytest.warns(gf.GlassfitWarning, match="6 columns, not 9"):
        Subset(size=9).fit(X, y)


def test_the_one_standard_error_rule_shrinks_more():
    rows, target = noisy(60, 6, [1, 0.5])
    assert Lasso(rule="1se").fit(rows, target).penalty_ > Lasso().fit(rows, target).penalty_


def test_a_hopeless_search_names_the_greedy_ones():
    rows, target = noisy(40, 300, [3, -3])
    with pytest.raises(gf.GlassfitError, match=r"300 columns.*'forward'.*'backward'"):
        Subset().fit(rows, target)
    with pytest.warns(gf.GlassfitWarning, match="terms"):
        model = Subset(method="forward").fit(rows, target)
    assert model.selected_ == ["x0", "x1"]
    charged, plain = model.plot("criterion").axes[0].lines[:2]
    assert np.argmin(charged.get_ydata()) == 2 < np.argmin(plain.get_ydata())


def test_shortened_searches_are_reported(monkeypatch):
    rows, target = noisy(100, 16, np.r_[9, np.ones(15)])
    monkeypatch.setattr(subset_regression, "_REFIT_BUDGET", 1)
    model = Subset(size=8).fit(rows, target)
    assert "To save time, 5 of the 5 refits" in str(model.summary())
    assert len(model.selected_) == 8


def test_barely_more_rows_than_terms_is_a_warning():
    with pytest.warns(gf.GlassfitWarning, match="few more rows than terms"):
        Subset(method="forward").fit(*noisy(24, 20, [1]))
