"""Poisson regression with absorbed effects, against indicators and against R's fixest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from tests.models.linear.panels import PANEL as T

# From fixest 0.14.2: x's estimate, standard error and p, the rows, and the deviance. For weights,
# each row was repeated k times.
FIXEST = [
    (
        "firm",
        {"covariance": "classical"},
        False,
        [0.5200562, 0.04296887, 1.017051e-33, 372, 422.3714],
    ),
    (
        "firm + year",
        {"covariance": "HC1"},
        True,
        [0.5283519, 0.02768842, 3.559907e-81, 747, 543.923],
    ),
    ("firm + year", {"cluster": "state"}, True, [0.5283519, 0.0261584, 1.01591e-90, 747, 543.923]),
    (
        "firm + year + job",
        {"cluster": "other"},
        False,
        [0.5338329, 0.043956, 6.119977e-34, 370, 294.3764],
    ),
    (
        "firm + half",
        {"cluster": "firm"},
        False,
        [0.5298558, 0.02901265, 1.633026e-74, 372, 293.9342],
    ),
    (
        "firm + year",
        {"cluster": ["firm", "year"]},
        False,
        [0.5312436, 0.03730237, 5.059194e-46, 372, 298.2203],
    ),
    (
        "firm + year",
        {"covariance": "classical", "dispersion": "estimate"},
        False,
        [0.5312436, 0.04511853, 1.163327e-26, 372, 298.2203],
    ),
    (
        "firm + year",
        {"cluster": "state", "dispersion": "estimate"},
        False,
        [0.5312436, 0.0291738, 8.799751e-19, 372, 298.2203],
    ),
]
IN_ZERO_FIRM = T.groupby("firm").n.transform("sum") == 0
POSITIVE = T[~IN_ZERO_FIRM]


def poisson(formula, table=T, weights=None, **options):
    model = gf.GLMRegressor(family="poisson", formula=formula, exposure="w", **options)
    return model.fit(table, table.n, weights)


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
@pytest.mark.parametrize(("effects", "options", "weighted", "expected"), FIXEST)
def test_the_results_are_fixests(effects, options, weighted, expected):
    model = poisson(f"x + z + g | {effects}", T, T.k if weighted else None, **options)
    found = list(model.coefficients_.loc["x", ["estimate", "std_error", "p_value"]])
    found += [model.statistics_[key] for key in ("rows", "deviance")]
    assert_allclose(found, expected, rtol=1e-5)


def test_predictions_and_explanations_are_those_of_indicators(tmp_path):
    gf.save(poisson("x + z | firm + year", POSITIVE), tmp_path / "model")
    ours, theirs = gf.load(tmp_path / "model"), poisson("x + z + C(firm) + C(year)", POSITIVE)
    assert_allclose(ours.predict(POSITIVE), theirs.predict(POSITIVE), rtol=1e-7)
    found, expected = (model.explain(POSITIVE) for model in (ours, theirs))
    assert_allclose(found.contributions, expected.contributions, atol=1e-7)
    # Only the slopes' errors have fixest's correction for the degrees of freedom, of 10% here.
    ratios = (
        (found.contributions_std / expected.contributions_std).drop(columns="w").stack().dropna()
    )
    assert ratios.between(1 - 1e-6, 1.1).all()
    found, expected = (m.marginal_effects(POSITIVE, columns=["x"]) for m in (ours, theirs))
    assert_allclose(found.estimate, expected.estimate, rtol=1e-6)
    assert (found.std_error / expected.std_error).between(1, 1.1).all()
    alone = poisson("C(firm) + C(year)", POSITIVE, dispersion="estimate").statistics_["deviance"]
    assert ours.statistics_["within_r2"] == pytest.approx(
        1 - theirs.statistics_["deviance"] / alone
    )


def test_a_level_of_zeros_is_left_out_and_noted():
    with pytest.warns(gf.GlassfitWarning, match="17 rows in levels of 'firm' whose target is"):
        model = poisson("x + z | firm + year")
    assert_allclose(model.coefficients_, poisson("x + z | firm + year", POSITIVE).coefficients_)
    assert (model.fixed_effects_["firm"][T.firm[IN_ZERO_FIRM]] == -np.inf).all()
    assert model.predict(T[IN_ZERO_FIRM]).max() < 1e-5
    assert model.notes(T).str.contains("only zeros").tolist() == IN_ZERO_FIRM.tolist()
    assert model.predict_interval(T).upper.isna().tolist() == IN_ZERO_FIRM.tolist()
    assert model.marginal_effects(T).notna().all(axis=None)


def test_a_term_that_separates_zeros_is_named():
    table = POSITIVE.assign(closed=((T.n == 0) & (T.index % 9 == 0)) * T.w)
    with pytest.warns(gf.GlassfitWarning) as caught:
        model = poisson("x + closed + z | firm + year", table)
    assert any("singled out by 'closed'" in str(each.message) for each in caught)
    rest = poisson("x + z | firm + year", table[table.closed == 0])
    assert_allclose(model.coefficients_.dropna(), rest.coefficients_, rtol=1e-6)


def test_zeros_that_only_connect_two_sets_one_way_are_separated():
    rows = POSITIVE.query("n == 0")
    there, back = rows.index[rows.firm % 2 == 1][:1], rows.index[rows.firm % 2 == 0][:1]
    table = POSITIVE.copy()
    table.loc[there, "half"] = 2001
    with pytest.warns(gf.GlassfitWarning) as caught:
        model, rest = (poisson("x + z | firm + half", t) for t in (table, table.drop(there)))
    assert any("1 row whose target is zero can be" in str(each.message) for each in caught)
    assert_allclose(model.coefficients_, rest.coefficients_)
    table.loc[back, "half"] = 2101
    poisson("x + z | firm + half", table)  # with no warning


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_amounts_in_any_units_have_the_same_clustered_errors(scale):
    options = {"cluster": "state", "dispersion": "estimate"}
    found = poisson("x | firm + year", POSITIVE.assign(n=T.n * scale, x=T.x + 1e6), **options)
    expected = poisson("x | firm + year", POSITIVE, **options)
    assert_allclose(found.coefficients_, expected.coefficients_, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"family": "negative_binomial"}, "cannot absorb fixed effects"),
        ({"family": "poisson", "intervals": "profile"}, "no profile-likelihood"),
        ({"family": "poisson", "covariance": "HC3"}, "no HC3"),
    ],
)
def test_other_options_are_refused(options, words):
    with pytest.raises(gf.GlassfitError, match=words):
        gf.GLMRegressor(formula="x | firm", **options).fit(T, T.n)
