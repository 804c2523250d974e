import numpy as np
import pytest
from numpy.testing import assert_allclose

from glassfit.numerics.least_squares.precision import EPS, EPS32
from tests.models.linear.selection.problems import fit_arrays, problem


def single(values):
    return values.astype(np.float32).astype(float)


def members(fit):
    pairs = zip(fit.aliases.terms, fit.aliases.members, strict=True)
    return {term: list(np.flatnonzero(fit.kept)[needed]) for term, needed in pairs}


REDUNDANT = {
    "copy": (lambda X: X[:, 1], [2]),
    "constant": (lambda X: np.full(len(X), 0.1), []),
    "constant but for rounding": (lambda X: np.where(X[:, 0] > 0, 0.1 + 0.2, 0.3), []),
    "zeros": (lambda X: np.zeros(len(X)), []),
    "fahrenheit": (lambda X: X[:, 1] * 9 / 5 + 32, [2]),
    "fifteen digits": (lambda X: np.char.mod("%.15g", X[:, 1] / 7).astype(float), [2]),
    "combination": (lambda X: 0.3 * X[:, 0] - 70 * X[:, 2], [1, 3]),
}


@pytest.mark.parametrize("n", [12, 5000])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (1e9, 0), (1, 1e9)])
@pytest.mark.parametrize("kind", REDUNDANT)
def test_the_later_column_is_dropped_and_its_partners_named(kind, scale, shift, n):
    make, partners = REDUNDANT[kind]
    X, y, w = problem(n=n, weighted=True)
    wide = np.insert(X, 3, make(X), axis=1) * scale + shift
    fit, reference = (fit_arrays(A, y, w, 2000) for A in (wide, np.delete(wide, 3, axis=1)))
    assert members(fit) == {4: partners}
    assert_allclose(fit.coefficients, np.insert(reference.coefficients, 4, np.nan), rtol=1e-9)
    assert fit.df_residual == n - 5
    assert not fit.broken_aliases(wide).any()


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize("order", [1, -1])
def test_a_float32_copy_is_recognised_from_its_values(scale, order):
    X, y, _ = problem()
    pair = np.column_stack([X[:, 0] * scale, single(X[:, 0] * scale)])[:, ::order]
    assert members(fit_arrays(np.hstack([pair, X[:, 1:]]), y)) == {2: [1]}


def test_a_copy_of_near_twins_is_not_mistaken_for_a_constant():
    X, y, _ = problem()
    triple = np.column_stack([X[:, 0], X[:, 0] + 1e-9 * X[:, 1], single(X[:, 0])])
    assert members(fit_arrays(triple, y)) == {3: [1, 2]}


def test_declared_precision_covers_columns_derived_from_float32():
    X, y, _ = problem()
    pair = np.column_stack([X[:, 0], single(X[:, 0]) * 1.8])
    assert fit_arrays(pair, y).kept.all()
    assert members(fit_arrays(pair, y, precision=np.array([EPS, EPS32]))) == {2: [1]}


@pytest.mark.parametrize(
    ("shift", "precision"), [(1e7, EPS), (4e6, EPS32), (1e9, EPS), (1e15, EPS)]
)
def test_whole_numbers_are_exact(shift, precision):
    X, y, _ = problem()
    flags = np.greater(X, X.mean(axis=0)).astype(float)
    moved = fit_arrays(flags + shift, y, precision=precision)
    assert_allclose(moved.coefficients[1:], fit_arrays(flags, y).coefficients[1:], rtol=1e-10)


def test_small_real_differences_are_kept():
    X, y, _ = problem()
    assert fit_arrays(np.column_stack([X[:, 0], X[:, 0] + 1e-11 * X[:, 1]]), y).kept.all()
    halves = np.arange(500, 504, 0.5)[:, None]  # these and their squares fit in float32
    assert fit_arrays(halves ** [1, 2, 3], y[:8]).kept.all()


def test_several_aliases_among_dummies_that_are_sorted_by_level():
    level = np.arange(6000) // 1500
    dummies = np.eye(4)[level]
    X, y, _ = problem(n=6000, p=1)
    wide = np.hstack([dummies, X, dummies[:, :1] + X])
    assert members(fit_arrays(wide, y, rows=1024)) == {4: [1, 2, 3], 6: [1, 5]}
    assert members(fit_arrays(wide, y, rows=1024, intercept=False)) == {5: [0, 4]}


def test_rows_that_break_a_relation_are_marked():
    X, y, _ = problem(p=2)
    new = 1000 * problem(n=3, p=2, seed=1)[0]
    old, new = (np.column_stack([A, single(A[:, 0] * 1.8 + 32), 0 * A[:, 0]]) for A in (X, new))
    new[1, 2] += 0.1
    new[2, 3] = 1e-9
    broken = fit_arrays(old, y).broken_aliases(new)
    assert broken.tolist() == [[False, False], [True, False], [False, True]]
