"""Explanations on the link's scale, in the target's units and as probabilities."""

import copy
import io
import re
import warnings

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal

import glassfit as gf
from glassfit.cli.main import main
from glassfit.core.breakdown import Breakdown
from glassfit.core.class_contrast import log_odds, secant_contrast
from glassfit.core.fitted_model import FittedModel
from glassfit.core.scales import secant, through_link
from glassfit.explanation.importance import column_importances


class InTargetUnits(gf.GLMRegressor):
    _explains_in_target_units = True


RANDOM = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "age": RANDOM.normal(40, 10, 300),
        "power": RANDOM.normal(0, 1, 300),
        "region": RANDOM.choice(["north", "south", "west"], 300),
    }
)
ETA = 0.03 * X["age"] + 0.5 * X["power"] + 0.4 * (X["region"] == "south")
COUNTS = pd.Series(RANDOM.poisson(np.exp(ETA)), name="claims")


@pytest.fixture(scope="module")
def glm():
    return gf.GLMRegressor(family="poisson").fit(X, COUNTS)


@pytest.fixture(scope="module")
def in_units():
    return InTargetUnits(family="poisson").fit(X, COUNTS)


@pytest.mark.parametrize("link", ["log", "log-odds"])
@pytest.mark.parametrize("origin", [-700, -40, -1, 0, 3, 40, 650])
def test_the_secant_is_accurate_for_tiny_and_huge_steps(link, origin):
    inverse = mpmath.exp if link == "log" else lambda eta: 1 / (1 + mpmath.exp(-eta))
    etas = origin + np.array([0, 1e-13, -1e-9, 1e-4, -1, 50, -800, -1e12])
    with mpmath.workdps(500):
        start = mpmath.mpf(origin)
        ends = [mpmath.mpf(eta) + mpmath.mpf(10) ** -50 for eta in etas]
        expected = [float((inverse(end) - inverse(start)) / (end - start)) for end in ends]
    assert_allclose(
        secant(etas, np.full(len(etas), origin), link), expected, rtol=1e-13, atol=1e-320
    )


def test_everything_is_multiplied_by_the_secant(glm):
    link, target = (glm.explain(X, scale=s, covariance=True) for s in ("link", "target"))
    assert (glm.explain(X).scale, link.scale, target.scale) == ("log", "log", "target")
    assert_allclose(target.base + target.contributions.sum(axis=1), glm.predict(X), rtol=1e-12)
    factor = ((glm.predict(X) - np.exp(link.base)) / (link.output - link.base))[:, None]
    for name in ("contributions", "weights", "contributions_std", "weights_std"):
        assert_allclose(getattr(target, name), getattr(link, name) * factor, rtol=1e-9)
    for name in ("contributions_covariance", "weights_covariance"):
        assert_allclose(getattr(target, name), getattr(link, name) * factor[..., None] ** 2, 1e-9)
    assert "secant" in target.method
    assert "secant" not in link.method


def test_a_model_can_explain_in_the_targets_units_by_default(glm, in_units):
    explanation = in_units.explain(X)
    assert (explanation.scale, explanation.subject()) == ("target", "claims")
    assert_array_equal(explanation.contributions, glm.explain(X, scale="target").contributions)
    assert_array_equal(
        in_units.explain(X, scale="link").contributions, glm.explain(X).contributions
    )
    fitted = FittedModel(in_units)
    assert_allclose(fitted.explained_output(fitted.code(X).values(), 0), glm.predict(X))
    assert InTargetUnits().fit(X, COUNTS).explain(X, scale="link").scale == "target"


def test_the_scores_and_the_report_use_the_default_scale(in_units, tmp_path):
    rows, counts = X[:80].assign(age=X["age"] + 1), COUNTS[:80]
    explanation = in_units.explain(rows)
    falls = np.column_stack(
        [
            in_units.predict(rows) - in_units.predict(rows.assign(**{name: value}))
            for name, value in explanation.reference.items()
        ]
    )
    pairs = zip(explanation.contributions.to_numpy(), falls, strict=True)
    expected = np.mean([np.corrcoef(a, b)[0, 1] for a, b in pairs])
    assert gf.evaluate(in_units, rows, counts).scores["faithfulness"] == pytest.approx(expected)
    gf.report(in_units, rows, counts, tmp_path / "report.html")
    assert "in the same units as claims" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("power", [-1e5, -700, 500, 1e5])
def test_an_extreme_row_keeps_its_zeros_and_signs(glm, power):
    row = pd.DataFrame([glm.explain(X).reference]).assign(power=power)
    explanation = glm.explain(row, scale="target", covariance=True)
    # The two add up their terms in different orders, and exp(250) magnifies the last digit.
    assert_allclose(explanation.output, glm.predict(row), rtol=1e-12)
    assert_allclose(explanation.contributions, [[0, *(explanation.output - explanation.base), 0]])
    assert_array_equal(explanation.contributions_std[["age", "region"]], 0)
    assert not np.isnan(explanation.contributions_covariance).any()


def test_an_infinite_contribution_takes_the_whole_change():
    part = Breakdown(np.array([-np.inf]), np.log([3.0]), np.array([[0.5, -np.inf]]))
    assert_allclose(through_link(part, "log").contributions, [[0, -3]])


def test_the_exposure_has_its_share_of_the_prediction():
    rows = X.assign(years=np.linspace(0.1, 2, len(X)))
    model = gf.GLMRegressor(family="poisson", exposure="years", dispersion="estimate").fit(
        rows, COUNTS
    )
    explanation = model.explain(rows, scale="target")
    assert_allclose(explanation.base + explanation.contributions.sum(axis=1), model.predict(rows))


def test_a_scale_without_meaning_names_the_others(glm):
    tree, logistic = (
        kind().fit(X, COUNTS > 3) for kind in (gf.TreeClassifier, gf.LogisticRegression)
    )
    for model, scale, known in [
        (glm, "probability", "'link' or 'target'"),
        (glm, ["link"], "'link' or 'target'"),
        (logistic, "target", "'link' or 'probability'"),
        (tree, "link", "'probability'"),
    ]:
        with pytest.raises(gf.GlassfitError, match=f"has no scale .* Use {known}."):
            model.explain(X, scale=scale)


# ---- More than two classes

SCORES = np.column_stack([0 * ETA, ETA - 1.3, -X["power"], 0.05 * (40 - X["age"])])
CLASSES = np.array(list("abcd"))[(SCORES + RANDOM.gumbel(size=SCORES.shape)).argmax(axis=1)]


@pytest.fixture(scope="module")
def multinomial():
    return gf.LogisticRegression().fit(X, CLASSES)


def test_one_changed_column_gets_the_whole_change_in_probability(multinomial):
    reference = pd.DataFrame([multinomial.explain(X).reference])
    rows = pd.concat([reference] * 6).assign(power=[-1e6, -300, -2, 0.5, 300, 1e6])
    changes = multinomial.predict_proba(rows) - multinomial.predict_proba(reference)
    for label, change in zip("abcd", changes.T, strict=True):
        explanation = multinomial.explain(rows, scale="probability", target_class=label)
        assert_allclose(explanation.contributions["power"], change, atol=1e-12)
        assert_array_equal(explanation.contributions[["age", "region"]], 0)


def test_near_the_reference_the_weights_and_their_errors_follow_from_the_derivative(multinomial):
    terms = np.column_stack([np.ones(len(X)), X[["age", "power"]]])
    oracle = sm.MNLogit(CLASSES, terms).fit(disp=False)
    model = gf.LogisticRegression().fit(X[["age", "power"]], CLASSES)
    row = pd.DataFrame([model.explain(X).reference]) + 1e-11
    p = oracle.predict(np.r_[1, row.iloc[0]][None])[0]
    for k, label in enumerate("abcd"):
        explanation = model.explain(row, scale="probability", target_class=label, covariance=True)
        # The derivative of p_k in each score but the first, which statsmodels fixes at zero.
        gradient = np.kron((p[k] * (np.eye(4)[k] - p))[1:], np.eye(3)[1:])
        covariance = gradient @ oracle.cov_params() @ gradient.T
        assert_allclose(explanation.weights.iloc[0], gradient @ oracle.params.T.ravel(), 1e-6)
        assert_allclose(explanation.weights_covariance[0], covariance, 1e-6)
        assert_allclose(explanation.weights_std.iloc[0] ** 2, np.diag(covariance), 1e-6)


def test_what_is_added_to_every_score_changes_nothing():
    scores, origins = np.random.default_rng(1).normal(0, 30, (2, 50, 5))
    classes = np.arange(50) % 5
    contrast = secant_contrast(scores, origins, classes)
    assert_allclose(contrast.sum(axis=1), 0, atol=1e-15)
    assert_allclose(secant_contrast(scores + 1e3, origins, classes), contrast, atol=1e-11)
    change = log_odds(scores, classes) - log_odds(origins, classes)
    assert_allclose((contrast * (scores - origins)).sum(axis=1), change, atol=1e-11)


def test_without_the_covariance_of_the_classes_the_errors_are_an_upper_bound(multinomial):
    bounded = copy.copy(multinomial)
    bounded._knows_class_covariance = False
    exact, bound = (
        m.explain(X, scale="probability", covariance=True) for m in (multinomial, bounded)
    )
    assert_array_equal(bound.contributions, exact.contributions)
    excess = bound.contributions_covariance - exact.contributions_covariance
    assert np.linalg.eigvalsh(excess).min() > -1e-15
    assert (bound.contributions_std <= 2 * exact.contributions_std).all(axis=None)


# ---- What is shown


def test_a_log_link_is_printed_and_drawn_with_multipliers(glm):
    explanation = glm.explain(X[:1], scale="link")
    expected = np.exp(explanation.largest()["contribution"])
    printed = [float(number) for number in re.findall(r"×([\d.]+)", str(explanation))]
    assert_allclose(printed, expected, rtol=5e-3)
    assert f"multipliers = {glm.predict(X[:1])[0]:.4g}" in str(explanation)
    assert "multiplier" not in str(glm.explain(X[:1], scale="target"))
    (bars,) = explanation.plot().axes
    drawn = [float(label.get_text()[1:]) for label in bars.child_axes[0].get_yticklabels()]
    assert drawn == printed


@pytest.mark.parametrize("step", [0, 1e-3, 1, 6, -40, 1e4])
def test_the_axis_of_multipliers_is_true(glm, step):
    row = pd.DataFrame([glm.explain(X).reference])
    (axes,) = glm.explain(row.assign(power=row["power"] + step)).plot().axes
    labels = [float(label.get_text()[1:].replace(",", "")) for label in axes.get_xticklabels()]
    assert 1 in labels
    assert 2 < len(labels) < 10
    with np.errstate(over="ignore"):
        assert_allclose(labels, np.exp(axes.get_xticks()), rtol=1e-9)


def test_a_columns_direction_is_that_on_the_links_scale():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"size": random.normal(size=400)})
    rows["age"] = rows["size"] + random.normal(0, 0.3, 400)
    costs = np.exp(3 * rows["size"] - 0.3 * rows["age"]) * random.gamma(100, 0.01, 400)
    model = InTargetUnits(family="gamma").fit(rows, costs)
    found = column_importances(FittedModel(model), rows, model.explain(rows), 2)
    assert [each.direction for each in found] == [
        "higher values raise the prediction",
        "higher values lower the prediction",
    ]


def test_shap_gets_the_default_scale(in_units):
    with warnings.catch_warnings(action="ignore"):  # importing shap can warn
        pytest.importorskip("shap")
    converted = in_units.explain(X[:5]).to_shap()
    assert_allclose(converted.base_values + converted.values.sum(axis=1), in_units.predict(X[:5]))


def test_the_command_line_takes_a_scale(glm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gf.save(glm, "m")
    X[:5].to_csv("t.csv", index=False)

    def run(flags):
        return CliRunner().invoke(main, f"explain m t.csv {flags}", catch_exceptions=False)

    rows = pd.read_csv(io.StringIO(run("--scale target").stdout)).groupby("row")
    assert_allclose(rows["contribution"].sum() + rows["base"].first(), glm.predict(X[:5]))
    text = run("--scale link --row 1").stdout
    multipliers = [float(number) for number in re.findall(r"×([\d.]+)", text)]
    ratio = glm.predict(X[1:2])[0] / np.exp(glm.explain(X[:1]).base[0])
    assert np.prod(multipliers) == pytest.approx(ratio, rel=1e-2)
    assert "×" not in run("--scale target --row 1").stdout
    refused = run("--scale probability")
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "Use 'link' or 'target'" in refused.stderr


@pytest.mark.parametrize("target", [CLASSES, CLASSES == "a"], ids=["four", "two"])
def test_a_row_without_a_prediction_touches_no_other(target):
    model = gf.LogisticRegression(formula="log(age) + power").fit(X, target)
    with pytest.warns(gf.GlassfitWarning, match="log"):
        explanation = model.explain(X[:3].assign(age=[-1, *X["age"][1:3]]), scale="probability")
    assert np.isnan(explanation.output[0])
    others = model.explain(X[1:3], scale="probability")
    assert_allclose(explanation.contributions[1:], others.contributions)
