"""What every registered model must do on generated tables, however awkward.

Every generated table is valid, so any error fails the test, a `GlassfitError` included.
The tables are the same in every run. Set GLASSFIT_EXAMPLES to try more of them for each model.
"""

import os
import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.exceptions import ConvergenceWarning

import glassfit as gf
from glassfit.models import registry
from tests.additivity import assert_adds_up

ROWS_ASKED = 20
NAMES = ["a", "two words", "é€", "$x_1$", "<b>", "a[1]", "y", "(Intercept)", "", "=1+1", 7]
CELLS = {
    "normal": lambda z: z,
    "skewed": lambda z: np.exp(3 * z),
    "tied": lambda z: z.round(),
    "decimal": lambda z: z.round(1),
    "two-valued": lambda z: (z > 0.5).astype(int),
    "constant": lambda z: np.full(len(z), 0.1),
    "outlier": lambda z: np.where(z == z.max(), 9999.0, z),
    "boolean": lambda z: z > 0,
    "words": lambda z: np.array(["low", "mid", "missing", "rare"])[np.digitize(z, [-0.4, 0.4, 2])],
    "identifier": lambda z: np.array([f"id{value}" for value in z]),
    "date": lambda z: pd.Timestamp("2020-01-01") + pd.to_timedelta((100 * z).round(), "D"),
}


@dataclass(frozen=True)
class Recipe:
    """A table in a few words. Hypothesis chooses its shape, and a seed fills in the cells."""

    rows: int
    columns: list[tuple[str, float]]  # the kind, and the share of missing values
    names: list
    repeated: str
    target: str
    classes: int
    seed: int

    def table(self, kind):
        classify = is_classifier(kind())
        rng = np.random.default_rng(self.seed)
        hidden = rng.normal(size=(len(self.columns), self.rows))
        X = pd.DataFrame(
            {
                name: pd.Series(CELLS[kind](z)).mask(rng.random(self.rows) < gaps)
                for name, (kind, gaps), z in zip(self.names, self.columns, hidden, strict=False)
            }
        )
        signal = hidden[0] + np.abs(hidden[-1]) - 0.8 + rng.normal(0, 0.7, self.rows)
        if classify:
            y = np.array(["b", "a", "c"])[np.digitize(signal, [0, 1.5][: self.classes - 1])]
        else:
            y = CELLS[self.target](signal).astype(float)
        if self.repeated == "column":
            X["again"] = X.iloc[:, 0]
        rows = np.arange(self.rows)
        if self.repeated == "rows":
            rows = rng.choice(rows, self.rows)  # which also repeats labels in the index
        X, y = X.iloc[rows], y[rows]
        # A valid table has two classes, and a column that is neither empty nor an identifier.
        if classify and len(set(y)) == 1:
            y[0] = "d"
        # GPX also needs that column to vary.
        least = 2 if kind in (gf.GPXRegressor, gf.GPXClassifier) else 1
        if not any(can_be_fitted(cells) and cells.nunique() >= least for _, cells in X.items()):
            X = X.assign(fallback=rng.normal(size=self.rows))
        return X, y


def can_be_fitted(cells):
    """Whether a column surely has a value and cannot be mistaken for an identifier."""
    known = cells.dropna()
    if known.empty or not isinstance(known.iloc[0], str):
        return not known.empty
    return known.nunique() <= 2 or (known.nunique() <= 4 and not known.is_unique)


recipes = st.builds(
    Recipe,
    rows=st.sampled_from([30, 2, 3, 5, 8, 13, 20, 45, 80]),
    columns=st.lists(
        st.tuples(st.sampled_from(list(CELLS)), st.sampled_from([0.1, 0, 0, 0, 0.6, 1])),
        min_size=1,
        max_size=5,
    ),
    names=st.permutations(NAMES),
    repeated=st.sampled_from(["nothing", "rows", "column"]),
    target=st.sampled_from(["normal", "normal", "tied", "skewed", "two-valued", "constant"]),
    classes=st.sampled_from([2, 3]),
    seed=st.integers(0, 999),
)


def checked_answers(model, X):
    """Check what a model says of some rows, and return it all as one matrix."""
    why = model.explain(X)
    assert why.contributions.index.equals(X.index)
    parts = np.column_stack([why.base, why.contributions])
    assert np.isfinite(parts).all()
    tolerance = 1e-9 * np.abs(parts).max()
    assert_allclose(parts.sum(axis=1), why.output, rtol=0, atol=tolerance)
    assert_adds_up(model, X, max(tolerance, 1e-9) if is_classifier(model) else tolerance)
    if is_classifier(model):
        answers = model.predict_proba(X)
        assert (answers >= 0).all()
        assert_allclose(answers.sum(axis=1), 1)
        return answers
    bounds = model.predict_interval(X)[["lower", "prediction", "upper"]].to_numpy()
    assert np.isfinite(bounds[:, 1]).all()
    if np.isnan(bounds).any():
        assert "Caution" in str(model.summary())
    # A target that is never negative keeps its bounds from zero up, even if a prediction is lower.
    floored = np.where(bounds[:, :1] == 0, bounds.clip(0), bounds)
    assert not (np.diff(floored) < 0).any()
    return np.column_stack([bounds, parts])


def in_other_units(X):
    changed = X.copy()
    for name in X.select_dtypes("number"):
        changed[name] = X[name] * 1.8e6 + 3.2e7
    return changed


def check(kind, recipe, path):
    X, y = recipe.table(kind)
    model = kind().fit(X, y)
    answers = checked_answers(model, X[:ROWS_ASKED])
    size = 1 if is_classifier(model) else np.abs(y).max()

    def assert_same(other, rows, tolerance):
        assert_allclose(
            checked_answers(other, rows[:ROWS_ASKED]), answers, tolerance, tolerance * size
        )

    reference = model.explain(X[:1]).reference
    at_reference = model.explain(pd.DataFrame([reference.to_dict()]))
    assert_allclose(at_reference.contributions, 0, atol=1e-8 * size)

    gf.save(model, path)
    loaded = gf.load(path)
    assert str(loaded.summary()) == str(model.summary())
    assert_same(loaded, X.iloc[:, ::-1], 1e-9)

    order, rows = np.random.default_rng(0).permutation(len(X)), in_other_units(X)
    assert_same(kind().fit(rows.iloc[order], y[order]), rows, 1e-4)


every_model = pytest.mark.parametrize("entry", registry.ENTRIES, ids=lambda entry: entry.class_name)


@every_model
def test_a_table_without_a_usable_column_is_refused(entry):
    X = pd.DataFrame({"empty": np.nan, "id": [f"id{i}" for i in range(12)]})
    with pytest.raises(gf.GlassfitError, match=r"no column to fit on.*'empty'.*'id'"):
        entry.load()().fit(X, np.arange(12) % 2)


@every_model
def test_a_valid_table_is_fitted_and_keeps_every_promise(entry, tmp_path):
    @seed(entry.class_name)  # so that a few tables for each model are many in all
    @settings(
        max_examples=int(os.environ.get("GLASSFIT_EXAMPLES", 3)),
        database=None,
        deadline=None,
        phases=[Phase.generate],  # a recipe is short already
        suppress_health_check=list(HealthCheck),
    )
    @given(recipes)
    def run(recipe):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", gf.GlassfitWarning)
            warnings.simplefilter("ignore", ConvergenceWarning)
            check(entry.load(), recipe, tmp_path / "model")

    run()


@pytest.mark.filterwarnings("ignore:One cell, 9999, is so far from")
def test_a_target_of_zeros_and_ones_gets_bounds_of_that_size():
    columns = [("outlier", 0), ("two-valued", 0.6)]
    X, y = Recipe(80, columns, list("ab"), "nothing", "two-valued", 3, 99).table(gf.GPXRegressor)
    assert gf.GPXRegressor().fit(X, y).predict_interval(X[:20])["upper"].between(0.1, 2).all()
