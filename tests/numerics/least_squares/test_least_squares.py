import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from glassfit.models.linear.covariance import classical_covariance
from glassfit.models.linear.inference import ols_statistics, standard_errors
from glassfit.numerics.least_squares.solution import fit_least_squares
from glassfit.numerics.parts import Whole
from tests.models.linear.selection.problems import (
    chunked,
    design,
    fit_arrays,
    problem,
    solve_exactly,
)

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]


@pytest.mark.parametrize("rows", [7, 4096])
@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(data_folder, name, rows):
    case = json.loads((data_folder / "nist" / "certified.json").read_text())[name]
    table = np.loadtxt(data_folder / "nist" / f"{name}.csv", delimiter=",", skiprows=1)
    y, X = table[:, 0], table[:, 1:]
    if case["degree"]:
        X = np.hstack([X**k for k in range(1, case["degree"] + 1)])
    fit = fit_arrays(X, y, rows=rows, intercept=case["intercept"])
    covariance = classical_covariance(fit)
    tolerance = 1e-7 if name == "Filip" else 1e-12
    assert_allclose(fit.coefficients, np.array(case["estimates"], float), rtol=tolerance)
    assert_allclose(ols_statistics(fit, covariance)["r2"], float(case["r_squared"]), rtol=tolerance)
    assert fit.exact == (float(case["residual_sd"]) == 0)
    if not fit.exact:
        errors = standard_errors(fit, covariance)
        assert_allclose(errors, np.array(case["std_errors"], float), rtol=10 * tolerance)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize(("degree", "noise"), [(3, 1e-6), (6, 1e6), (10, 1.0)])
def test_ill_conditioned_fits_match_exact_arithmetic(degree, noise, weighted, intercept):
    rng = np.random.default_rng(degree)
    X = rng.uniform(3, 9, (60, 1)) ** np.arange(1, degree + 1)
    y = X @ 4.0 ** -np.arange(degree) + noise * rng.normal(size=60)
    w = 10 ** rng.uniform(-2, 2, 60) if weighted else None
    fit = fit_arrays(X, y, w, rows=25, intercept=intercept)
    coefficients, errors = solve_exactly(design(X, intercept), y, w)
    assert_allclose(fit.coefficients, coefficients, rtol=1e-13)
    assert_allclose(standard_errors(fit, classical_covariance(fit)), errors, rtol=1e-5)


def test_a_large_ill_conditioned_fit_is_refined_around_an_aliased_column():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(3, 9, (40, 1)) ** np.arange(1, 8), rng.normal(size=40)
    repeated = np.tile(np.insert(X, 2, 2 * X[:, 0], axis=1), (200, 1))
    fit = fit_arrays(repeated, np.tile(y, 200), rows=5000)
    assert_allclose(fit.coefficients, np.insert(solve_exactly(design(X), y)[0], 3, np.nan), 1e-12)


@pytest.mark.parametrize("origin", [0, 1e9])
def test_a_large_well_conditioned_fit_takes_one_pass(origin):
    X, y, _ = problem(n=10_000, p=10)
    chunks = chunked(X + origin, y - X[:, :5] @ np.ones(5), rows=2048)()
    passes = [chunks]  # a second pass would find none left
    fit_least_squares(Whole(passes.pop))
    assert next(chunks, None) is None


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e-100, 0)])
def test_units_and_origins_change_nothing(scale, shift):
    X, y, w = problem(weighted=True)
    X, y = (X + shift) - shift, (y + shift) - shift  # the input's own rounding, for both fits
    plain, moved = fit_arrays(X, y, w), fit_arrays(X * scale + shift, y * scale + shift, w)
    assert_allclose(moved.coefficients[1:], plain.coefficients[1:], rtol=1e-12)
    assert_allclose((moved.predict(X * scale + shift) - shift) / scale, plain.predict(X), atol=2e-7)
    assert_allclose(
        classical_covariance(moved).std(moved.centred(X * scale + shift)) / scale,
        classical_covariance(plain).std(plain.centred(X)),
        rtol=1e-12,
    )


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rows", [4, 64])
def test_integer_weights_predict_as_repeated_rows_with_more_columns_than_rows(seed, rows):
    rng = np.random.default_rng(seed)
    X, y, counts = rng.random((15, 30)), rng.random(15), rng.integers(0, 5, 15)
    weighted = fit_arrays(X, y, counts.astype(float), rows)
    repeated = fit_arrays(X.repeat(counts, axis=0), y.repeat(counts), rows=rows)
    assert weighted.exact
    assert repeated.exact
    assert weighted.rank == repeated.rank == np.count_nonzero(counts)
    assert_allclose(weighted.predict(X), repeated.predict(X), rtol=1e-9)
    assert np.array_equal(weighted.broken_aliases(X).any(axis=1), counts == 0)


@pytest.mark.parametrize("intercept", [True, False])
def test_one_row_is_fitted_exactly(intercept):
    X = np.array([[2.0, 3.5]])
    fit = fit_arrays(X, np.array([5.0]), intercept=intercept)
    assert (fit.exact, fit.rank, fit.df_residual) == (True, 1, 0)
    assert_allclose(fit.predict(X), 5)


def test_rounding_noise_is_told_from_small_real_noise():
    X, noise, _ = problem()
    y = X @ [0.1, -3, 2, 7] + 0.3
    assert fit_arrays(X, y).exact
    assert fit_arrays(X + 1e9, y).exact
    assert fit_arrays(X, y + 1e9).exact
    assert fit_arrays(X, y.astype(np.float32).astype(float)).exact
    assert not fit_arrays(X, y + 1e-11 * noise).exact
    assert not fit_arrays(X, y + 1e9 + 1e-4 * noise).exact


@pytest.mark.parametrize("n", [0, 5])
def test_a_fit_needs_some_weight(n):
    with pytest.raises(ValueError, match="positive weight"):
        fit_arrays(np.ones((n, 2)), np.ones(n), np.zeros(n))
