"""Verdicts on a linear model's assumptions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from statsmodels.stats.outliers_influence import variance_inflation_factor

import glassfit as gf
from glassfit.display.figures import to_svg
from tests.tables import mixed_table

RNG = np.random.default_rng(0)
a, b, noise = RNG.normal(size=(3, 500))
X, y = mixed_table()


def diagnosed(rows, target, weights=None):
    return gf.LinearRegression().fit(rows, target, weights).diagnose(rows, target, weights)


@pytest.mark.parametrize(
    ("assumption", "second", "target"),
    [
        ("linearity", b, a + 0.3 * a**2 + noise),
        ("normality", b, a + np.exp(noise)),
        ("constant variance", b, a + noise * np.exp(b / 2)),
        ("independence", b, a + noise + np.roll(noise, 1)),
        ("multicollinearity", a + b / 10, a + noise),
        ("influential rows", np.r_[40, b[1:]], a + b + noise),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:One cell, 40, is so far from")
def test_each_fault_is_found_with_a_remedy(assumption, second, target):
    rows = np.column_stack([a, second])
    check = diagnosed(rows, target).checks.loc[assumption]
    assert check["verdict"] == "problem"
    summary = str(gf.LinearRegression().fit(rows, target).summary())
    assert check["remedy"][:25] in " ".join(summary.split())


def test_a_sound_model_has_no_problem_and_one_assumption_stays_untested():
    checks = diagnosed(np.column_stack([a, b]), a + b + noise).checks
    assert "problem" not in set(checks["verdict"])
    assert checks.index[checks["verdict"] == "not tested"].tolist() == ["measurement error"]


def test_many_rows_do_not_turn_small_faults_into_problems():
    x, e = np.random.default_rng(1).normal(size=(2, 110_000))
    e = (e + 0.03 * np.roll(e, 1) + 0.02 * e**2) * (1 + 0.03 * x)
    diagnosis = diagnosed(x[:, None], x + 0.02 * x**2 + e)
    assert (diagnosis.checks["p_value"][:4] < 1e-4).all()
    assert (diagnosis.checks["verdict"][:4] == "slight").all()
    assert len(diagnosis.plot().axes[0].lines[0].get_xdata()) < 2_100


def test_influence_and_inflation_match_statsmodels():
    rows = pd.DataFrame({"a": a, "b": a + b}, index=np.arange(500)[::-1])
    weights = np.exp(b / 2)
    design = sm.add_constant(rows.to_numpy())
    found = diagnosed(rows, a + noise, weights).influence
    oracle = sm.OLS((a + noise) * weights**0.5, design * weights[:, None] ** 0.5).fit()
    assert found.index.equals(rows.index)
    assert_allclose(found["fitted"] + found["residual"], a + noise)
    assert_allclose(found["residual"] * weights**0.5, oracle.resid)
    assert_allclose(found["cooks_distance"], oracle.get_influence().cooks_distance[0])
    plain, expected = diagnosed(rows, a + noise), variance_inflation_factor(design, 1)
    assert_allclose([plain.vif, plain.gvif["gvif"]], expected)


def test_row_order_matters_only_to_independence():
    model = gf.LinearRegression().fit(X, y)
    first, second = (
        model.diagnose(X.loc[order], y[order]).checks.drop("independence")
        for order in (X.index, y.sort_values().index)
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize(
    ("rows", "target", "weights"),
    [
        (*mixed_table(seed=1), None),
        (X[1:], y[1:], None),
        (X[:0], y[:0], None),
        (X, y[::-1].to_numpy(), None),
        (X.assign(size=X["size"].mask(X.index == 3, 50)), y, None),
        (X.assign(size=-1.0), y, None),
        (X, y, 2.0),
    ],
    ids=["new", "fewer", "none", "shuffled target", "one cell", "undefined", "weights"],
)
def test_other_rows_are_refused(rows, target, weights):
    model = gf.LinearRegression(formula=". - size + log(size)").fit(X, y)
    with pytest.raises(gf.GlassfitError, match="120 rows that the model was fitted on"):
        model.diagnose(rows, target, weights)


def test_a_weighted_fit_asks_for_its_weights():
    with pytest.raises(gf.GlassfitError, match="needs it too"):
        gf.LinearRegression().fit(X, y, X["rooms"]).diagnose(X, y)


def test_it_prints_and_draws_with_names_kept_as_text():
    rows = X.rename(columns={"size": "<b>$_$"}).set_axis([f"$_{i}_$<" for i in X.index])
    diagnosis = diagnosed(rows, y.set_axis(rows.index).rename("$_$"), np.arange(120) % 7)
    assert "Most influential rows" in str(diagnosis)
    assert "&lt;b&gt;" in diagnosis._repr_html_()
    assert "fitted $_$" in to_svg(diagnosis.plot())
