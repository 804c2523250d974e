"""What every registered model must do."""

import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import check_estimator

import glassfit as gf
from glassfit.models import registry
from tests.tables import mixed_table, rmse

X, y = mixed_table()
NEW, NEW_Y = mixed_table(60, seed=1)
NEW.index = NEW_Y.index = [f"r{i}" for i in range(len(NEW))]

quiet = pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")


@pytest.fixture(params=registry.ENTRIES, ids=lambda entry: entry.class_name)
def kind(request):
    return request.param.load()


@cache
def fitted(kind):
    return kind().fit(X, y)


@pytest.fixture
def model(kind):
    return fitted(kind)


def answers(model, rows):
    """All that a model says of some rows: its output, and what is measured from that."""
    explanation, interval = model.explain(rows), model.predict_interval(rows)
    output = model.predict(rows)
    parts = [interval.to_numpy() - output[:, None], explanation.contributions]
    if explanation.contributions_std is not None:
        parts.append(explanation.contributions_std)
    return output, np.hstack(parts)


def assert_same(model, other, rows, *, scale=1, shift=0, tolerance=1e-6):
    (output, rest), (other_output, other_rest) = answers(model, NEW), answers(other, rows)
    assert_allclose((other_output - shift) / scale, output, rtol=0, atol=tolerance * y.std())
    assert_allclose(other_rest / scale, rest, rtol=0, atol=tolerance * y.std())
    if hasattr(model, "coefficients_") and not shift:
        p_values = (m.coefficients_["p_value"].iloc[1:] for m in (other, model))
        assert_allclose(*p_values, atol=10 * tolerance)


@quiet
def test_scikit_learn_checks(kind):
    results = check_estimator(kind(), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_is_public_and_takes_only_keywords(kind):
    assert getattr(gf, kind.__name__) is kind
    with pytest.raises(TypeError):
        kind(1)


def test_learns_from_a_raw_table(model):
    assert rmse(NEW_Y, model.predict(NEW)) < 0.8 * NEW_Y.std()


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
    assert_allclose(total, explanation.output, rtol=1e-12)
    assert_allclose(explanation.output, model.predict(NEW), rtol=1e-12)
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


def test_the_reference_is_a_row_without_contributions(model):
    reference = model.explain(NEW).reference
    assert reference["colour"] == "red"
    for row in (reference.to_frame().T, pd.DataFrame([reference])):
        explanation = model.explain(row)
        assert_allclose(explanation.contributions, 0, atol=1e-9)
        assert_allclose(model.predict(row), explanation.base)


@quiet
def test_saving_and_pickling_change_nothing(model, tmp_path):
    gf.save(model, tmp_path / "m.glassfit")
    for copy in (gf.load(tmp_path / "m.glassfit"), pickle.loads(pickle.dumps(model))):
        assert type(copy) is type(model)
        assert copy.get_params() == model.get_params()
        assert str(copy.summary()) == str(model.summary())
        assert_same(model, copy, NEW, tolerance=1e-10)


def test_the_report_and_the_summary_name_the_columns(model, tmp_path):
    gf.report(model, NEW, NEW_Y, tmp_path / "report.html")
    for text in ((tmp_path / "report.html").read_text("utf-8"), str(model.summary())):
        assert all(name in text for name in [*X, "price"])


# ---- Harmless changes change nothing


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_of_a_column(kind, model, scale, shift):
    def changed(rows):
        return rows.assign(
            **{name: rows[name] * scale + shift for name in ("size", "income", "rooms")}
        )

    assert_same(model, kind().fit(changed(X), y), changed(NEW), tolerance=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_of_the_target(kind, model, scale, shift):
    other = kind().fit(X, y * scale + shift)
    assert_same(model, other, NEW, scale=scale, shift=shift, tolerance=1e-5)


def test_order_of_rows_at_fitting(kind, model):
    order = np.random.default_rng(0).permutation(len(X))
    assert_same(model, kind().fit(X.iloc[order], y.iloc[order]), NEW, tolerance=1e-9)


def test_order_of_columns_and_extra_columns_at_prediction(model):
    assert_same(model, model, NEW.iloc[:, ::-1].assign(extra="x"), tolerance=1e-12)


def test_one_row_at_a_time(model):
    singles = [answers(model, NEW.iloc[[i]]) for i in range(12)]
    for single, batch in zip(zip(*singles, strict=True), answers(model, NEW), strict=True):
        assert_allclose(np.concatenate(single), batch[:12], rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
        lambda rows: rows.astype({"size": "float32", "rooms": "uint8", "colour": "category"}),
        lambda rows: rows.astype(object),
    ],
    ids=["polars", "nullable", "arrow", "narrow", "object"],
)
def test_kind_of_frame(kind, model, convert):
    assert_same(model, kind().fit(convert(X), y.to_numpy()), convert(NEW))


def test_a_second_fit_also_after_a_failure(kind, model):
    other = kind().fit(X[["size", "rooms"]], -y)
    with pytest.raises(ValueError, match="missing"):
        other.fit(X, y.where(y > y.min()))
    assert other.n_features_in_ == 2
    assert_same(model, other.fit(X, y), NEW, tolerance=1e-12)


def test_fitting_leaves_the_input_alone(kind):
    rows, target = X.copy(), y.copy()
    kind().fit(rows, target).explain(rows)
    assert rows.equals(X)
    assert target.equals(y)


# ---- Awkward data


def test_unfitted(model):
    for method in ("predict", "predict_interval", "explain"):
        with pytest.raises(NotFittedError):
            getattr(clone(model), method)(NEW)


def test_no_rows_in_gives_no_rows_out(model):
    assert model.predict(NEW[:0]).shape == (0,)
    assert model.predict_interval(NEW[:0]).shape == (0, 3)
    assert model.explain(NEW[:0]).contributions.shape == (0, X.shape[1])


def test_a_missing_column_is_named(model):
    with pytest.raises(ValueError, match=r"'rooms'.*Did you mean 'Rooms'"):
        model.predict(NEW.rename(columns={"rooms": "Rooms"}))


def test_missing_targets_are_counted(kind):
    with pytest.raises(ValueError, match=r"'price' is missing .* 3 rows"):
        kind().fit(X, y.mask(y.index < 3))


def test_infinity_is_located(kind, model):
    with pytest.raises(ValueError, match=r"'size' holds infinity, first in row 7"):
        kind().fit(X.assign(size=X["size"].mask(X.index >= 7, np.inf)), y)
    with pytest.raises(ValueError, match=r"'size' holds infinity, first in row r0"):
        model.predict(NEW.assign(size=-np.inf))


def test_an_unseen_category_is_average_and_touches_only_its_row(model):
    rows = NEW.assign(colour=["gren", *NEW["colour"][1:]])
    with pytest.warns(gf.GlassfitWarning, match="'gren'"):
        explanation = model.explain(rows)
    assert "'gren'" in explanation.notes.iloc[0]
    assert "'green'" in explanation.notes.iloc[0]
    assert_allclose(explanation.output[1:], model.predict(NEW)[1:])
    shares = X["colour"].value_counts(normalize=True, dropna=False)
    each = model.predict(NEW.iloc[[0] * len(shares)].assign(colour=shares.index))
    assert explanation.output[0] == pytest.approx(each @ shares, abs=0.15 * np.ptp(each))


def test_notes_on_gaps_and_far_values(model):
    rows = NEW.dropna()[:3].assign(size=[50, 1e6, 50], income=[1, 1, np.nan], rooms=2)
    explanation = model.explain(rows)
    assert explanation.notes.iloc[0] == ""
    assert "size = 1000000 is outside the training range" in explanation.notes.iloc[1]
    assert "income is missing" in explanation.notes.iloc[2]
    assert np.isfinite(explanation.output).all()
    assert_array_equal(model.notes(rows), explanation.notes)


def test_a_gap_where_fitting_had_none_warns(model):
    with pytest.warns(gf.GlassfitWarning, match="gaps in 'size'"):
        assert np.isfinite(model.predict(NEW.assign(size=np.nan))).all()


def test_an_identifier_is_left_out(kind, model):
    with pytest.warns(gf.GlassfitWarning, match="'id' was left out"):
        other = kind().fit(X.assign(id=[f"A{i}" for i in X.index]), y)
    assert_same(model, other, NEW)


@pytest.mark.parametrize(
    "extra", [lambda _: 7.0, lambda rows: rows["size"], lambda rows: rows["size"] * 1.8 + 32],
    ids=["constant", "duplicate", "other units"],
)  # fmt: skip
def test_a_redundant_column_is_named_and_gets_no_estimate(kind, model, extra):
    with pytest.warns(gf.GlassfitWarning, match="extra"):
        other = kind().fit(X.assign(extra=extra), y)
    explanation = other.explain(NEW.assign(extra=extra))
    assert_array_equal(explanation.contributions["extra"], 0)
    assert_allclose(explanation.output, model.predict(NEW), rtol=1e-6)


def test_every_row_twice_is_as_accurate(kind, model):
    twice = kind().fit(pd.concat([X, X]), pd.concat([y, y]))
    assert rmse(NEW_Y, twice.predict(NEW)) < 1.05 * rmse(NEW_Y, model.predict(NEW))


def test_a_constant_target(kind):
    with pytest.warns(gf.GlassfitWarning, match="constant"):
        constant = kind().fit(X, np.full(len(X), 4.2))
    assert_allclose(constant.predict(NEW), 4.2)


def test_one_row_is_refused(kind):
    with pytest.raises(ValueError, match="at least 2 rows"):
        kind().fit(X[:1], y[:1])


def test_more_columns_than_rows_is_sound_or_says_why_not(kind):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(520, 30))
    target = rows[:, 0] + rng.normal(size=520)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gf.GlassfitWarning)
        interval = kind().fit(rows[:20], target[:20]).predict_interval(rows[20:])
    covered = ((interval["lower"] < target[20:]) & (target[20:] < interval["upper"])).mean()
    assert covered > 0.8 or any("rows" in str(warning.message) for warning in caught)
