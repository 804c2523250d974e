"""LinearRegression against published answers: R's lm, Molnar's book and NIST's certified values."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glassfit as gf

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]
COLUMNS = {"coef": "estimate", "se": "std_error", "t": "statistic", "p": "p_value"}
COLUMNS |= {"ci_low": "lower", "ci_high": "upper"}
STATISTICS = {"loglik": "log_likelihood", "f_p": "f_p_value", "df_resid": "df_residual"}
STATISTICS |= {key: key for key in ("sigma", "r2", "adj_r2", "f", "aic", "bic")}


@pytest.fixture(params=["mtcars", "swiss", "birthwt"])
def lm(request, data_folder):
    case = json.loads((data_folder / "r" / "reference.json").read_text())["lm"][request.param]
    table = pd.read_csv(data_folder / "r" / case["data"])
    return case, table[case["features"]], table[case["target"]]


def close(actual, expected, tolerance=1e-8):
    assert_allclose(actual, np.array(expected, dtype=float), rtol=tolerance)


def assert_fit(model, X, expected):
    table, found = model.coefficients_, model.statistics_
    assert list(table.index) == ["(Intercept)", *expected["terms"][1:]]
    for theirs, ours in COLUMNS.items():
        close(table[ours], expected[theirs])
    for theirs, ours in STATISTICS.items():
        close(found[ours], expected[theirs])
    assert [found["df_model"], found["df_residual"]] == expected["f_df"]
    assert table["estimate"].count() == expected["rank"]
    close(found["sigma"] ** 2 * found["df_residual"], expected["rss"])
    close(model.predict(X), expected["fitted"])


@pytest.mark.parametrize("weighted", [False, True])
def test_fit_and_intervals_match_r(lm, weighted):
    case, X, y = lm
    case = case["weighted"] if weighted else case
    weights = np.array(case["weights"]) if weighted else None
    model = gf.LinearRegression().fit(X, y, weights)
    assert_fit(model, X, case["fit"])
    expected = case["intervals"]
    for kind, key in (("mean", "conf"), ("prediction", "pred")):
        found = model.predict_interval(X, kind=kind, sample_weight=weights).iloc[expected["rows"]]
        close(found.T, [expected["fit"], expected[f"{key}_low"], expected[f"{key}_high"]])
    close(model._std(model._code(X).values(expected["rows"]), "mean", None), expected["se_fit"])
    robust = gf.LinearRegression(covariance="HC3").fit(X, y, weights)
    close(robust.coefficients_["std_error"], case["hc3_se"])


def test_an_aliased_column_matches_r(lm):
    case, X, y = lm
    X = X.assign(alias=sum(k * X[name] for name, k in case["aliased"]["combination"].items()))
    with pytest.warns(gf.GlassfitWarning, match="'alias' is a combination of"):
        assert_fit(gf.LinearRegression().fit(X, y), X, case["aliased"]["fit"])


def test_diagnostics_match_r(lm):
    case, X, y = lm
    expected, found = case["diagnostics"], gf.LinearRegression().fit(X, y).diagnose(X, y)
    close(found.vif, expected["vif"])
    close(found.gvif["gvif"], expected["gvif"])
    rows = found.influence[["leverage", "cooks_distance", "standardised", "studentised"]]
    close(
        rows.T, [expected[key] for key in ("leverage", "cooks_distance", "rstandard", "rstudent")]
    )
    tests = found.checks.set_index("test")[["statistic", "p_value"]]
    for name in ("RESET", "Breusch-Pagan", "Shapiro-Wilk"):
        theirs = expected[name.lower().replace("-", "_")]
        close(tests.loc[name], [theirs["statistic"], theirs["p"]], 1e-6)
    close(tests.loc["Durbin-Watson", "statistic"], expected["durbin_watson"])


def test_molnars_bike_rentals(data_folder):
    table = pd.read_csv(data_folder / "tables" / "bike_day.csv")
    model = gf.LinearRegression().fit(table.drop(columns="rentals"), table["rentals"])
    assert model.coefficients_[["estimate", "std_error"]].round(1).to_numpy().T.tolist() == [
        [2399.4, 899.3, 138.2, 425.6, -686.1, 124.9, -379.4, -1901.5, 110.7, -17.4, -42.5, 4.9],
        [238.3, 122.3, 161.7, 110.8, 203.3, 73.3, 87.6, 223.6, 7.0, 3.2, 6.9, 0.2],
    ]


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(data_folder, name):
    case = json.loads((data_folder / "nist" / "certified.json").read_text())[name]
    table = np.loadtxt(data_folder / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if case["degree"]:
        X = np.hstack([X**k for k in range(1, case["degree"] + 1)])
    model = gf.LinearRegression(fit_intercept=case["intercept"])
    tolerance = 1e-7 if name == "Filip" else 1e-12
    if float(case["residual_sd"]) == 0:
        with pytest.warns(gf.GlassfitWarning, match="exactly"):
            model.fit(X, y)
    else:
        close(model.fit(X, y).coefficients_["std_error"], case["std_errors"], 10 * tolerance)
    close(model.coefficients_["estimate"], case["estimates"], tolerance)
