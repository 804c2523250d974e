import numpy as np
from numpy.testing import assert_array_equal
from sklearn.model_selection import TimeSeriesSplit

from glassfit.core.folds import Folds


def fold_of_each_row(folds: Folds, rows: int) -> np.ndarray:
    """Return each row's fold, after checking that every split is a partition of the rows."""
    assert_array_equal(np.sort(folds.test_rows), np.arange(rows))
    fold = np.empty(rows, dtype=int)
    for k, (train, test) in enumerate(folds):
        assert_array_equal(np.sort(np.concatenate([train, test])), np.arange(rows))
        fold[test] = k
    return fold


def test_random_folds_ignore_order_and_units_and_keep_duplicates_together():
    rng = np.random.default_rng(0)
    values, y = rng.integers(0, 9, (50, 3)).astype(float), rng.normal(size=50)
    values[::7, 1] = np.nan
    fold = fold_of_each_row(Folds.random(values, y, 5), 50)
    assert_array_equal(np.bincount(fold), 10)
    order = rng.permutation(100) % 50
    doubled = Folds.random(values[order] * 1e9 + 3, y[order], 5)
    assert_array_equal(fold_of_each_row(doubled, 100), fold[order])


def test_stratified_folds_divide_each_class_evenly_whatever_its_label():
    values, y = np.random.default_rng(0).normal(size=(50, 2)), np.repeat([0.0, 1.0], [45, 5])
    fold = fold_of_each_row(Folds.random(values, y, 5, stratify=True), 50)
    assert_array_equal(np.bincount(fold[y == 1]), [1] * 5)
    assert_array_equal(np.bincount(fold[y == 0]), [9] * 5)
    assert_array_equal(fold_of_each_row(Folds.random(values, 1 - y, 5, stratify=True), 50), fold)


def test_no_fold_has_an_empty_side():
    assert len(Folds.random(np.arange(3.0)[:, None], np.arange(3.0), 5)) == 3
    folds = Folds.round_robin(np.array([0, 2, 5, 7]), 5)
    assert_array_equal(fold_of_each_row(folds, 4), [0, 1, 0, 1])
    none = Folds.round_robin(np.array([1, 6]), 5)
    assert len(none) == len(none.test_rows) == 0


def test_a_group_stays_in_one_fold():
    groups = np.arange(60) % 12
    fold = fold_of_each_row(Folds.by_group(groups, 5), 60)
    assert fold.max() == 4
    assert_array_equal(fold, np.tile(fold[:12], 5))
    assert len(Folds.by_group(groups % 3, 5)) == 3


def test_a_splitter_or_given_splits_are_used_as_they_are():
    X, y = np.zeros((6, 1)), np.arange(6.0)
    expected = [([0, 1], [2, 3]), ([0, 1, 2, 3], [4, 5])]
    for cv in (TimeSeriesSplit(2), expected):
        folds = Folds.from_splitter(cv, X, y)
        assert [(train.tolist(), test.tolist()) for train, test in folds] == expected
    assert_array_equal(folds.first().test_rows, [2, 3])
