import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.spatial.distance import cdist

import glassfit as gf
from glassfit.models.gp.latent_fit import LatentFit, sample_sizes
from glassfit.models.gp.marginal_likelihood import MarginalLikelihood
from glassfit.models.gp.prior import Hyperparameters, Inputs, Structure
from glassfit.models.gp.search_space import default_search_space
from glassfit.models.gp.sites import GaussianTarget
from glassfit.numerics.backend import NUMPY, NUMPY_FLOAT32
from glassfit.numerics.progress import listening
from tests.dense_gpx import CORRELATIONS
from tests.tables import smooth_table

HYPER = Hyperparameters(
    np.array([1.3, 2.1]),
    np.array([0.7]),
    np.array([0.5, 0.2]),
    0.1,
    0.03,
    relevance=np.array([0.4, 1.7]),
    group_variance=np.array([0.3]),
    row_variance=np.array([0.2]),
)


def problem(kernel, rows=230):
    """More rows than one tile holds, shared hyperparameters, uneven noise, and groups."""
    rng = np.random.default_rng(0)
    features = (rng.normal(size=(rows, width)) for width in (3, 2, 4))
    inputs = Inputs(*features, rng.lognormal(size=rows), rng.integers(rows // 4, size=rows))
    shared = [0, 1, 1], [0, 0], [0, 1, 1, 0]
    columns = [0, 1, 0], [0, 1], [-1, 0, 1, 1]
    return inputs, rng.normal(size=rows), Structure(kernel, *map(np.array, shared + columns))


def covariance(inputs, structure, theta):
    hyper = HYPER.with_flat(np.exp(theta))
    first, second = hyper.relevance
    scaled = inputs.kernel / hyper.lengthscales[structure.lengthscale_of]
    scaled = scaled * np.array([first, second, first]) ** 0.25
    K = hyper.signal_variance * CORRELATIONS[structure.kernel](cdist(scaled, scaled))
    Z, H = inputs.local, inputs.shared
    V = hyper.global_variance[structure.global_of] * [1, first, second, second]
    noise = hyper.noise_variance * inputs.relative_noise
    noise = noise + hyper.weight_noise_variance * (Z**2).sum(axis=1) + hyper.row_variance
    groups = hyper.group_variance * np.equal.outer(inputs.groups, inputs.groups)
    return K * (Z * [first, second] @ Z.T) + H * V @ H.T + groups + np.diag(noise)


def differences(function, theta, step=1e-5):
    return np.array(
        [
            (function(theta + d) - function(theta - d)) / (2 * step)
            for d in step * np.eye(len(theta))
        ]
    )


@pytest.mark.parametrize("kernel", CORRELATIONS)
def test_value_gradient_and_information(kernel):
    inputs, y, structure = problem(kernel)
    likelihood, theta = MarginalLikelihood(inputs, y, structure), np.log(HYPER.flat())
    C = covariance(inputs, structure, theta)
    assert likelihood.value(HYPER) == pytest.approx(
        stats.multivariate_normal(cov=C).logpdf(y), rel=1e-10
    )
    gradient, information = likelihood.derivatives()

    expected = differences(lambda t: likelihood.value(HYPER.with_flat(np.exp(t))), theta)
    assert_allclose(gradient, expected, rtol=1e-6, atol=1e-6)
    J = differences(lambda t: covariance(inputs, structure, t), theta) @ np.linalg.solve(C, y)
    assert_allclose(information, J @ np.linalg.solve(C, J.T) / 2, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "lengthscale_of"), [("rbf", [0, 0, 0]), ("matern32", [0, 1, 2])]
)
def test_newton_reaches_the_optimum_of_lbfgs(kernel, lengthscale_of):
    X, y = (np.ascontiguousarray(part) for part in smooth_table(420))
    inputs = Inputs(X, X, X[:, :0], np.ones(len(X)))
    structure = Structure(kernel, np.array(lengthscale_of), np.zeros(3, int), np.zeros(0, int))
    target = GaussianTarget(y, np.ones(len(y)), np.zeros(len(y)), np.zeros(1), 1.0)
    search, steps = default_search_space(inputs, target.variances, structure, {}, 100), []
    fit = LatentFit(inputs, target, structure, search, NUMPY)
    with listening(steps.append):
        for size in sample_sizes(len(y)):
            fit.warm_up(size)
        fit.finish(select_columns=False, try_linear=False)
    optimum = fit.functions[0].optimum
    likelihood = MarginalLikelihood(inputs, y, structure)

    def loss(theta):
        return -likelihood.value(search.start.with_flat(np.exp(theta))), -likelihood.derivatives()[
            0
        ]

    bounds = optimize.Bounds(search.lower, search.upper)
    # With a lengthscale a column there are several optima: either column can carry b × c.
    start = optimum.hyper if max(lengthscale_of) else search.start
    peer = optimize.minimize(loss, np.log(start.flat()), jac=True, bounds=bounds)
    assert optimum.converged
    assert optimum.log_likelihood > -peer.fun - 0.01
    assert steps[0].startswith("fitting on 210 rows")


@pytest.mark.parametrize("by_group", [False, True])
def test_leave_one_out_equals_refitting_without_each_row(by_group):
    inputs, y, structure = problem("matern52", rows=30)
    likelihood = MarginalLikelihood(inputs, y, structure)
    likelihood.factorise(HYPER)
    posterior = likelihood.posterior()
    residuals, variances = posterior.leave_group_out() if by_group else posterior.leave_one_out()
    C = covariance(inputs, structure, np.log(HYPER.flat()))
    for row in range(len(y)):
        rest = inputs.groups != inputs.groups[row] if by_group else np.arange(len(y)) != row
        gain = np.linalg.solve(C[np.ix_(rest, rest)], C[rest, row])
        assert residuals[row] == pytest.approx(y[row] - gain @ y[rest])
        assert variances[row] == pytest.approx(C[row, row] - gain @ C[rest, row])


def test_a_group_is_left_out_of_a_trend_that_was_fitted_apart():
    inputs, y, structure = problem("matern52", rows=30)
    whole = MarginalLikelihood(inputs, y, structure)
    whole.factorise(HYPER)
    posterior = whole.posterior()
    rest = MarginalLikelihood(
        inputs.without_globals(),
        y - inputs.shared @ posterior.global_weights,
        structure.without_globals(),
    )
    rest.factorise(HYPER)
    H, V = inputs.shared, np.diag(posterior.prior.global_variance)
    C = covariance(inputs, structure, np.log(HYPER.flat()))
    root = np.linalg.cholesky(V - V @ H.T @ np.linalg.solve(C, H @ V))
    assert_allclose(rest.posterior().leave_group_out(root.T @ H.T), posterior.leave_group_out())


def test_the_named_blocks_cover_the_flat_vector():
    flat, at = HYPER.flat(), HYPER.positions()
    assert {name: flat[where].tolist() for name, where in at.items()} == {
        "lengthscales": [1.3, 2.1],
        "signal_variance": [0.7],
        "global_variance": [0.5, 0.2],
        "noise_variance": [0.1],
        "weight_noise_variance": [0.03],
        "relevance": [0.4, 1.7],
        "group_variance": [0.3],
        "row_variance": [0.2],
    }


def test_float32_gives_nearly_the_same_derivatives():
    X, y = (np.ascontiguousarray(part) for part in smooth_table(400))
    inputs = Inputs(X, X, X[:, :2].copy(), np.ones(len(X)))
    structure = Structure("matern32", np.arange(3), np.zeros(3, int), np.arange(2))
    hyper = default_search_space(inputs, (1.0, 0.1), structure, {}, 1).start
    exact, rough = (MarginalLikelihood(inputs, y, structure, b) for b in (NUMPY, NUMPY_FLOAT32))
    assert rough.matrix.dtype == np.float32
    assert rough.value(hyper) == pytest.approx(exact.value(hyper), abs=0.01)
    for ours, theirs in zip(rough.derivatives(), exact.derivatives(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=0.02)


@pytest.mark.parametrize("kind", [gf.GPXRegressor, gf.GPXClassifier])
def test_the_quick_search_ends_near_the_thorough_one(kind, monkeypatch):
    X, y = smooth_table(420)
    y = y > y.median() if kind is gf.GPXClassifier else y
    monkeypatch.setattr("glassfit.models.gp.tree_blend.FEWEST_ROWS", 1_000)

    def outputs():
        why = kind().fit(X, y).explain(X, uncertainty=False)
        return why.output

    thorough = outputs()
    monkeypatch.setattr("glassfit.models.gp.latent_fit._MOST_ROWS_TO_CONVERGE_TIGHTLY", 300)
    monkeypatch.setattr("glassfit.models.gp.latent_fit._FEWEST_ROWS_FOR_JOINT_STEPS", 300)
    assert 0 < np.std(outputs() - thorough) < 0.1 * thorough.std()
