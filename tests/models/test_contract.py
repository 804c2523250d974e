"""What every registered model must do."""

import pickle
import re
import warnings
from contextlib import suppress
from functools import cache
from unittest import SkipTest

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator

import glassfit as gf
from glassfit.cli.main import main
from glassfit.models import registry
from tests.additivity import INVERSE_LINKS, assert_adds_up
from tests.tables import mixed_table, rmse

X, y = mixed_table()
NEW, NEW_Y = mixed_table(60, seed=1)
NEW.index = NEW_Y.index = [f"r{i}" for i in range(len(NEW))]

quiet = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")


def only(task):
    entries = [entry for entry in registry.ENTRIES if entry.task == task]
    return pytest.mark.parametrize(
        "kind", entries, indirect=True, ids=lambda entry: entry.class_name
    )


regressors, classifiers = only("regression"), only("classification")
# What the base class does before a model sees its rows is tried in full on these alone.
QUICKEST = ("LinearRegression", "LogisticRegression", "NaiveBayesClassifier")
INTAKE_CHECKS = {
    "check_classifier_data_not_an_array",
    "check_classifiers_classes",
    "check_dtype_object",
    "check_estimator_sparse_array",
    "check_estimator_sparse_matrix",
    "check_estimators_dtypes",
    "check_regressor_data_not_an_array",
    "check_regressors_int",
    "check_supervised_y_2d",
}


def cases(name, for_all, for_quickest, task=None):
    """Try some named values on every model, and others on the quickest."""
    return pytest.mark.parametrize(
        ("kind", name),
        [
            pytest.param(entry, value, id=f"{entry.class_name}-{label}")
            for entry in registry.ENTRIES
            if task in (None, entry.task)
            for label, value in (for_all | for_quickest).items()
            if label in for_all or entry.class_name in QUICKEST
        ],
        indirect=["kind"],
    )


def as_classes(prices, cuts=(155,), labels=("cheap", "dear")):
    """Cut the price, with enough noise that no column separates the classes."""
    noisy = prices + np.random.default_rng(len(prices)).normal(0, 7, len(prices))
    return pd.Series(np.array(labels)[np.digitize(noisy, cuts)], prices.index, name="price")


def target_for(kind, prices=y):
    return as_classes(prices) if kind._task == "classification" else prices


@pytest.fixture(params=registry.ENTRIES, ids=lambda entry: entry.class_name)
def kind(request):
    return request.param.load()


@pytest.fixture
def target(kind):
    return target_for(kind)


@cache
def fitted(kind):
    return kind().fit(X, target_for(kind))


@pytest.fixture
def model(kind):
    return fitted(kind)


def predicted(model, rows):
    """The prediction, or the positive class's probability."""
    return model.predict_proba(rows)[:, 1] if is_classifier(model) else model.predict(rows)


def error(model, rows=NEW, prices=NEW_Y):
    if is_classifier(model):
        return log_loss(as_classes(prices), model.predict_proba(rows))
    return rmse(prices, model.predict(rows))


def answers(model, rows):
    """All that a model says of some rows: its output, and what is measured from that."""
    explanation, output = model.explain(rows), predicted(model, rows)
    parts = [explanation.contributions]
    if not is_classifier(model):
        parts.append(model.predict_interval(rows).to_numpy() - output[:, None])
    if explanation.contributions_std is not None:
        parts.append(explanation.contributions_std)
    return output, np.hstack(parts)


@cache
def usual_answers(model):
    return answers(model, NEW)


def assert_same(model, other, rows, *, scale=1, shift=0, tolerance=1e-6):
    (output, rest), (other_output, other_rest) = usual_answers(model), answers(other, rows)
    unit = 1 if is_classifier(model) else y.std()
    assert_allclose((other_output - shift) / scale, output, rtol=0, atol=tolerance * unit)
    assert_allclose(other_rest / scale, rest, rtol=0, atol=tolerance * unit)
    if hasattr(model, "coefficients_") and not shift:
        p_values = (m.coefficients_["p_value"].iloc[1:] for m in (other, model))
        assert_allclose(*p_values, atol=10 * tolerance)


@quiet
def test_scikit_learn_checks(kind):
    if kind.__name__ in QUICKEST:
        results = check_estimator(kind(), on_skip=None)
        assert sum(result["status"] == "passed" for result in results) > 40
        return
    # Of a check that comes in several forms, the last is the strictest: read-only, in float32.
    checks = {check.func.__name__: check for _, check in estimator_checks_generator(kind())}
    assert len(checks) > 40
    if kind._relative_weights:  # scikit-learn expects a weight of 2 to act like a repeated row
        checks = {name: check for name, check in checks.items() if "equivalence" not in name}
    for name in sorted(checks.keys() - INTAKE_CHECKS):
        with suppress(SkipTest):
            checks[name](kind())


def test_is_public_and_takes_only_keywords(kind):
    assert getattr(gf, kind.__name__) is kind
    with pytest.raises(TypeError):
        kind(1)


def test_learns_from_a_raw_table(model):
    rows, prices = mixed_table(500, seed=2)
    assert error(model, rows, prices) < (
        0.95 * np.log(2) if is_classifier(model) else 0.8 * prices.std()
    )


@regressors
def test_intervals_are_ordered_and_cover(model):
    new, actual = mixed_table(1000, seed=2)
    wide, narrow = model.predict_interval(new), model.predict_interval(new, level=0.5)
    assert list(wide) == ["prediction", "lower", "upper"]
    assert_allclose(wide["prediction"], model.predict(new))
    assert (wide["lower"] < narrow["lower"]).all()
    assert (narrow["upper"] < wide["upper"]).all()
    assert 0.88 < actual.between(wide["lower"], wide["upper"]).mean() < 0.995


def test_contributions_add_up_by_the_users_columns(model):
    explanation = model.explain(NEW)
    assert list(explanation.contributions) == list(X)
    assert explanation.contributions.index.equals(NEW.index)
    total = explanation.base + explanation.contributions.sum(axis=1)
    assert_allclose(total, explanation.output, rtol=1e-12, atol=1e-12)
    assert_adds_up(model, NEW, 1e-10)
    quick = model.explain(NEW, uncertainty=False)
    assert quick.contributions_std is None
    assert_allclose(quick.contributions, explanation.contributions)


def test_a_contribution_is_its_weight_times_the_distance_from_the_reference(model):
    explanation = model.explain(NEW)
    if explanation.weights is None:
        pytest.skip("this model has no weights")
    assert list(explanation.weights) == ["size", "income", "rooms", "built"]
    for name, weight in explanation.weights.items():
        distance = NEW[name] - explanation.reference[name]
        distance = distance / pd.Timedelta(days=1) if name == "built" else distance
        expected = explanation.contributions[name].where(NEW[name].notna())
        assert_allclose(weight * distance, expected, rtol=1e-9, atol=1e-9)


def assert_exact_on_scale(model, scale, expected, **options):
    """Check the sum, the weights, the errors and the zeros of a column at its reference value."""
    rows = NEW[:12].assign(size=model.explain(NEW[:1]).reference["size"])
    explanation = model.explain(rows, scale=scale, covariance=True, **options)
    total = explanation.base + explanation.contributions.sum(axis=1)
    assert explanation.scale == scale
    assert_allclose(total, expected(rows), rtol=1e-10, atol=1e-12)
    assert_allclose(explanation.output, expected(rows), rtol=1e-10, atol=1e-14)
    if not isinstance(model, gf.RuleFitRegressor | gf.RuleFitClassifier):  # a rule is shared out
        assert_allclose(explanation.contributions["size"], 0, atol=1e-12)
    if explanation.weights is not None:
        distance = rows["rooms"] - explanation.reference["rooms"]
        product = explanation.weights["rooms"] * distance
        assert_allclose(product, explanation.contributions["rooms"], atol=1e-12)
    if explanation.contributions_std is not None:
        variances = np.diagonal(explanation.contributions_covariance, axis1=1, axis2=2)
        assert_allclose(variances, explanation.contributions_std**2, rtol=1e-7, atol=1e-15)
    single = model.explain(rows[5:6], scale=scale, **options)
    assert_allclose(single.contributions, explanation.contributions[5:6], atol=1e-8)
    assert len(model.explain(rows[:0], scale=scale, covariance=True, **options)) == 0


def test_every_scale_adds_up_or_is_refused(model):
    own, other = ("probability", "target") if is_classifier(model) else ("target", "probability")
    assert_exact_on_scale(model, own, lambda rows: predicted(model, rows))
    with pytest.raises(gf.GlassfitError, match=f"no scale '{other}'. Use .*'{own}'"):
        model.explain(NEW, scale=other)
    if isinstance(model, gf.TreeClassifier | gf.KNNClassifier):
        with pytest.raises(gf.GlassfitError, match=r"no scale 'link'. Use 'probability'\."):
            model.explain(NEW, scale="link")
    else:
        assert_adds_up(model, NEW[:12], 1e-10, scale="link")


def test_the_reference_is_a_row_without_contributions(model):
    reference = model.explain(NEW).reference
    assert reference["colour"] == "red"
    for row in (reference.to_frame().T, pd.DataFrame([reference])):
        explanation = model.explain(row)
        assert_allclose(explanation.contributions, 0, atol=1e-9)
        assert_allclose(explanation.output, explanation.base, atol=1e-12)
        assert_adds_up(model, row, 1e-10)


@quiet
def test_saving_and_pickling_change_nothing(model, tmp_path):
    gf.save(model, tmp_path / "m.glassfit")
    for copy in (gf.load(tmp_path / "m.glassfit"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert copy.get_params() == model.get_params()
        assert str(copy.summary()) == str(model.summary())
        assert_same(model, copy, NEW, tolerance=1e-10)


def test_the_report_and_the_summary_name_the_columns(kind, model, tmp_path):
    gf.report(model, NEW, target_for(kind, NEW_Y), tmp_path / "report.html")
    for text in ((tmp_path / "report.html").read_text("utf-8"), str(model.summary())):
        assert all(name in text for name in [*X, "price"])


def test_it_can_be_evaluated(kind, model):
    scores = gf.evaluate(model, NEW, target_for(kind, NEW_Y)).scores
    assert next(iter(scores.values())) == pytest.approx(error(model))
    assert scores["faithfulness"] > 0.5
    assert np.isfinite(list(scores.values())).all()


def test_the_command_line_gives_the_same(kind, model, target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X.assign(price=target).to_csv("t.csv", index=False)
    name = next(entry.name for entry in registry.ENTRIES if entry.class_name == kind.__name__)
    for line in (
        f"fit t.csv --target price --model {name} --output m",
        "explain m t.csv --row 1",
        "predict m t.csv --output p.csv",
    ):
        assert CliRunner().invoke(main, line, catch_exceptions=False).exit_code == 0
    column = "probability_dear" if is_classifier(model) else "prediction"
    assert_allclose(pd.read_csv("p.csv")[column], predicted(model, X), rtol=1e-6)


def test_another_reference_row(kind, model):
    other = NEW.dropna().iloc[0]
    explanation, usual = model.explain(NEW, reference=other), model.explain(NEW)
    assert_allclose(explanation.output, usual.output, atol=1e-9)
    assert_allclose(explanation.base, usual.output[NEW.index.get_loc(other.name)], atol=1e-9)
    assert_allclose(explanation.contributions.loc[other.name], 0, atol=1e-9)
    assert_adds_up(model, NEW, 1e-9, reference=other)
    assert kind._takes_any_reference or "Shapley" in explanation.method


# ---- Classes


@classifiers
def test_the_positive_class_is_named_and_the_other_can_be_explained(model):
    assert model.classes_.tolist() == ["cheap", "dear"]
    assert "'dear'" in str(model.summary())
    dear, cheap = model.explain(NEW), model.explain(NEW, target_class="cheap")
    assert (set(dear.target_class), set(cheap.target_class)) == ({"dear"}, {"cheap"})
    assert_allclose(
        np.column_stack([cheap.probability, dear.probability]), model.predict_proba(NEW)
    )
    assert_allclose(cheap.contributions, -dear.contributions, atol=1e-9)
    assert_array_equal(model.predict(NEW), np.where(dear.probability > 0.5, "dear", "cheap"))


@cases(
    "labels",
    {"in another order": ("low", "high")},
    {"numbers": (0, 1), "booleans": (False, True)},
    "classification",
)
def test_the_names_of_the_classes(kind, model, labels):
    other = kind().fit(X, as_classes(y, labels=labels))
    dear = other.classes_.tolist().index(labels[1])
    assert_allclose(other.predict_proba(NEW)[:, dear], predicted(model, NEW), atol=1e-5)
    assert type(other.predict(NEW).tolist()[0]) is type(labels[0])


@quiet
@classifiers
def test_three_classes(kind, tmp_path):
    cuts, labels = (150, 162), ("low", "mid", "top")
    rows, prices = mixed_table(240)
    gf.save(kind().fit(rows, as_classes(prices, cuts, labels)), tmp_path / "m")
    model, actual = gf.load(tmp_path / "m"), as_classes(NEW_Y, cuts, labels)
    explanation, probabilities = model.explain(NEW), model.predict_proba(NEW)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(explanation.target_class, model.predict(NEW))
    assert_allclose(
        explanation.base + explanation.contributions.sum(axis=1), explanation.output, atol=1e-10
    )
    outputs = np.column_stack([model.explain(NEW, target_class=c).output for c in labels])
    assert_allclose(
        outputs[np.arange(len(NEW)), probabilities.argmax(axis=1)], explanation.output, atol=1e-10
    )
    assert_allclose(INVERSE_LINKS[explanation.scale](outputs), probabilities, atol=1e-9)
    assert_adds_up(model, NEW, 1e-9)
    assert_exact_on_scale(model, "probability", lambda new: model.predict_proba(new).max(axis=1))
    assert_exact_on_scale(
        model, "probability", lambda new: model.predict_proba(new)[:, 1], target_class="mid"
    )
    evaluation = gf.evaluate(model, NEW, actual)
    assert evaluation.scores["log_loss"] < evaluation.baselines["log_loss"]
    assert all(label in str(model.summary()) for label in labels)


@classifiers
def test_one_class_is_refused(kind):
    with pytest.raises(ValueError, match="only one class, 'a'"):
        kind().fit(X, ["a"] * len(X))


# ---- Harmless changes change nothing


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_of_a_column(kind, target, model, scale, shift):
    def changed(rows):
        return rows.assign(
            **{name: rows[name] * scale + shift for name in ("size", "income", "rooms")}
        )

    assert_same(model, kind().fit(changed(X), target), changed(NEW), tolerance=1e-5)


@regressors
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_of_the_target(kind, model, scale, shift):
    other = kind().fit(X, y * scale + shift)
    assert_same(model, other, NEW, scale=scale, shift=shift, tolerance=1e-5)


def test_order_of_rows_at_fitting(kind, target, model):
    order = np.random.default_rng(0).permutation(len(X))
    assert_same(model, kind().fit(X.iloc[order], target.iloc[order]), NEW, tolerance=1e-9)


def test_order_of_columns_and_extra_columns_at_prediction(model):
    assert_same(model, model, NEW.iloc[:, ::-1].assign(extra="x"), tolerance=1e-12)


def test_one_row_at_a_time(model):
    singles = [answers(model, NEW.iloc[[i]]) for i in range(6)]
    for single, batch in zip(zip(*singles, strict=True), usual_answers(model), strict=True):
        assert_allclose(np.concatenate(single), batch[:6], rtol=1e-8, atol=1e-8)


@cases(
    "convert",
    {
        "narrow": lambda rows: rows.astype(
            {"size": "float32", "rooms": "uint8", "colour": "category"}
        )
    },
    {
        "polars": pl.from_pandas,
        "nullable": pd.DataFrame.convert_dtypes,
        "arrow": lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
        "object": lambda rows: rows.astype(object),
    },
)
def test_kind_of_frame(kind, target, model, convert):
    assert_same(model, kind().fit(convert(X), target.to_numpy()), convert(NEW))


def test_a_second_fit_also_after_a_failure_and_the_input_is_left_alone(kind, target, model):
    other = kind().fit(X[["size", "rooms"]][:40], target[:40].to_numpy())
    with pytest.raises(ValueError, match="missing"):
        other.fit(X, target.mask(target.index == 0))
    assert other.n_features_in_ == 2
    rows, given, new = X.copy(), target.copy(), NEW.copy()
    assert_same(model, other.fit(rows, given), new, tolerance=1e-12)
    assert rows.equals(X)
    assert new.equals(NEW)
    assert given.equals(target)


# ---- Awkward data


def test_unfitted(model):
    for method in ("predict", "explain", "notes"):
        with pytest.raises(NotFittedError):
            getattr(clone(model), method)(NEW)


def test_no_rows_in_gives_no_rows_out(model):
    assert model.predict(NEW[:0]).shape == (0,)
    assert model._prediction_table(NEW[:0], 0.95, "prediction").shape == (0, 3)
    assert model.explain(NEW[:0]).contributions.shape == (0, X.shape[1])


def test_a_missing_column_is_named(model):
    with pytest.raises(ValueError, match=r"'rooms'.*Did you mean 'Rooms'"):
        model.predict(NEW.rename(columns={"rooms": "Rooms"}))


def test_missing_targets_are_counted(kind, target):
    with pytest.raises(ValueError, match=r"'price' is missing .* 3 rows"):
        kind().fit(X, target.mask(target.index < 3))


def test_infinity_is_located(kind, target, model):
    with pytest.raises(ValueError, match=r"'size' holds infinity, first in row 7"):
        kind().fit(X.assign(size=X["size"].mask(X.index >= 7, np.inf)), target)
    with pytest.raises(ValueError, match=r"'size' holds infinity, first in row r0"):
        model.predict(NEW.assign(size=-np.inf))


def test_an_unseen_category_is_average_and_touches_only_its_row(model):
    rows = NEW.assign(colour=["gren", *NEW["colour"][1:]])
    with pytest.warns(gf.GlassfitWarning, match="'gren'"):
        explanation = model.explain(rows)
    with pytest.warns(gf.GlassfitWarning, match="'gren'"):
        assert_adds_up(model, rows, 1e-9)
    assert "'gren'" in explanation.notes.iloc[0]
    assert "'green'" in explanation.notes.iloc[0]
    assert_allclose(explanation.output[1:], model.explain(NEW).output[1:])
    shares = X["colour"].value_counts(normalize=True, dropna=False)
    each = model.explain(NEW.iloc[[0] * len(shares)].assign(colour=shares.index)).output
    assert explanation.output[0] == pytest.approx(each @ shares, abs=0.15 * np.ptp(each) + 1e-9)


def test_notes_on_missing_and_extreme_values(model):
    rows = NEW.dropna()[:3].assign(size=[50, 1e6, 50], income=[1, 1, np.nan], rooms=2)
    explanation = model.explain(rows)
    assert explanation.notes.iloc[0] == ""
    assert "size = 1000000 is outside the training range" in explanation.notes.iloc[1]
    assert "income is missing" in explanation.notes.iloc[2]
    assert np.isfinite(explanation.output).all()
    assert_array_equal(model.notes(rows), explanation.notes)
    assert_adds_up(model, rows, 1e-9 * max(1, np.abs(explanation.output).max()))


def test_a_missing_value_where_fitting_had_none_warns(model):
    with pytest.warns(gf.GlassfitWarning, match="missing values in 'size'"):
        assert np.isfinite(predicted(model, NEW.assign(size=np.nan))).all()


@pytest.mark.parametrize("kind", [getattr(gf, name) for name in QUICKEST])
def test_an_identifier_is_left_out(kind, target, model):
    with pytest.warns(gf.GlassfitWarning, match="'id' was left out"):
        other = kind().fit(X.assign(id=[f"A{i}" for i in X.index]), target)
    assert_same(model, other, NEW)


@cases(
    "extra",
    {"constant": lambda _: 7.0, "other units": lambda rows: rows["size"] * 1.8 + 32},
    {"duplicate": lambda rows: rows["size"]},
)
def test_a_redundant_column_is_named_and_gets_no_estimate(kind, target, model, extra):
    with pytest.warns(gf.GlassfitWarning, match="extra"):
        other = kind().fit(X.assign(extra=extra), target)
    explanation = other.explain(NEW.assign(extra=extra))
    assert_array_equal(explanation.contributions["extra"], 0)
    assert_allclose(explanation.output, model.explain(NEW).output, rtol=1e-6, atol=1e-6)


def test_every_row_twice_is_as_accurate(kind, target, model):
    twice = kind().fit(pd.concat([X, X]), pd.concat([target, target]))
    assert error(twice) < 1.05 * error(model)


@regressors
def test_a_constant_target(kind):
    with pytest.warns(gf.GlassfitWarning, match="constant"):
        constant = kind().fit(X, np.full(len(X), 4.2))
    assert_allclose(constant.predict(NEW), 4.2)


@regressors
@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_a_target_too_extreme_to_square_is_refused(kind, scale):
    with pytest.raises(gf.GlassfitError, match="Change its units"):
        kind().fit(X, y * scale)


@regressors
def test_one_extreme_target_is_named(kind):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gf.GlassfitWarning)
        kind().fit(X[:60], y[:60].mask(y.index[:60] == 7, 99_999))
    assert any("One target, 99,999, is so far" in str(each.message) for each in caught)


def test_one_row_is_refused(kind, target):
    with pytest.raises(ValueError, match="at least 2 rows"):
        kind().fit(X[:1], target[:1])


@regressors
def test_more_columns_than_rows_is_sound_or_says_why_not(kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(520, 30))
    target = rows[:, 0] + rng.normal(size=520)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gf.GlassfitWarning)
        interval = kind().fit(rows[:20], target[:20]).predict_interval(rows[20:])
    covered = ((interval["lower"] < target[20:]) & (target[20:] < interval["upper"])).mean()
    warned = any(re.search(r"\b20 (\w+ )?rows", str(warning.message)) for warning in caught)
    assert covered > 0.8 or warned
