"""Linear combinations of a model's outputs, against its intervals and a dense posterior."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import glassfit as gf
from glassfit.core.explanation import interval_factor
from glassfit.core.fitted_model import FittedModel
from glassfit.models.gp import process_surface
from glassfit.models.gp.prior import Covariance
from tests.explanation.fits import NEW, fitted
from tests.tables import smooth_table

ONE = np.ones((1, 1))


@pytest.mark.parametrize("name", ["linear", "ridge", "gamma", "gam", "gp", "gpx"])
def test_one_row_has_the_standard_error_of_the_interval_for_its_mean(name):
    model, rows = fitted(name), NEW.assign(size=2 * NEW["size"] - 50)
    view = FittedModel(model)
    output, values = view.output("link"), view.code(rows).values()
    found = output.combine(values[:, None], ONE)
    assert_allclose(view.output()(values), model.predict(rows), rtol=1e-12)
    bounds = model.predict_interval(rows, kind="mean").to_numpy()
    bounds = np.log(bounds) if output.scale == "log" else bounds
    assert_allclose(found.means[:, 0], bounds[:, 0], rtol=1e-10)
    expected = (bounds[:, 2] - bounds[:, 1]) / 2 / interval_factor(0.95, output.degrees_of_freedom)
    if name == "ridge":  # its interval is that of least squares, and its error adds the bias
        assert (found.std[:, 0] >= expected * (1 - 1e-9)).all()
    assert_allclose(found.std[:, 0], expected, rtol=0.1 if name == "ridge" else 1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_mean_probability_has_the_delta_methods_standard_error(classes):
    X, y = smooth_table(noise=1.5)
    y, design = pd.qcut(y, classes, labels=False), sm.add_constant(X.to_numpy())
    peer = sm.MNLogit(y.to_numpy(), design).fit(disp=0, tol=1e-12)

    def mean(flat):
        scores = np.insert(design @ flat.reshape(-1, 4).T, 0, 0, axis=1)
        return special.softmax(scores, axis=1)[:, 0].mean()

    best = peer.params.T.ravel()
    slope = np.array([mean(best + h) - mean(best - h) for h in 1e-6 * np.eye(len(best))]) / 2e-6
    output = FittedModel(gf.LogisticRegression().fit(X, y)).output(target_class=0)
    found = output.combine(X.to_numpy()[None, :, None], ONE)
    assert_allclose(found.means.item(), mean(best), rtol=1e-7)
    assert_allclose(found.std.item(), np.sqrt(slope @ peer.cov_params() @ slope), rtol=1e-5)


def dense_covariance(state, values):
    """The posterior covariance of the outputs, from the joint prior of all the rows."""
    count = len(state.y)
    inputs = state.features.inputs(np.vstack([state.values, values]))
    prior = Covariance(inputs, state.structure, state.optimum.hyper)
    joint = np.zeros((len(inputs), len(inputs)))
    prior.fill(joint)
    joint = np.tril(joint) + np.tril(joint, -1).T - np.diag(prior.noise)
    targets = joint[:count, :count] + np.diag(state.posterior.prior.noise)
    cross = joint[count:, :count]
    return state.error_scale**2 * (
        joint[count:, count:] - cross @ np.linalg.solve(targets, cross.T)
    )


@pytest.mark.parametrize("name", ["gp", "gpx"])
def test_a_gaussian_process_gives_the_dense_posteriors_covariance(name):
    view = FittedModel(fitted(name))
    values, weights = view.code(NEW).values(), np.random.default_rng(0).normal(size=(3, len(NEW)))
    found = view.output("link").combine(values[None], weights, covariance=True)
    expected = weights @ dense_covariance(view.record.state, values) @ weights.T
    assert_allclose(found.covariance[0], expected, rtol=1e-6)


def test_a_sample_of_many_draws_gives_a_slightly_wider_error_in_any_order(monkeypatch):
    view = FittedModel(fitted("gp"))
    values = np.tile(view.code(NEW).values(), (50, 1))
    values[:, 0] += np.random.default_rng(0).normal(0, 5, len(values))
    exact = view.output().combine(values[None, :, None], ONE)
    monkeypatch.setattr(process_surface, "_MOST_POINTS_IN_BLOCK", 300)
    first, second = (view.output().combine(v[None, :, None], ONE) for v in (values, values[::-1]))
    assert_allclose(first.means, exact.means)
    assert_allclose(first.std, second.std)
    assert 0.9 < (first.std / exact.std).item() < 1.2


def test_the_local_solver_agrees_with_its_own_intervals_and_the_exact_solver(small_experts):
    X, y = smooth_table(240)
    new = smooth_table(40, seed=1)[0]
    local, exact = (gf.GPRegressor(solver=each).fit(X, y) for each in ("local", "exact"))
    own = FittedModel(local).output().combine(new.to_numpy()[:, None], ONE)
    bounds = local.predict_interval(new, kind="mean")
    assert_allclose(own.means[:, 0], bounds["prediction"])
    assert 0.85 < np.median(own.std[:, 0] * 1.96 / (bounds["upper"] - bounds["prediction"])) < 1.01
    errors = [each.explain(new, method="shapley").contributions_std for each in (local, exact)]
    assert 0.7 < np.median(errors[0] / errors[1]) < 2


def test_a_model_without_a_covariance_says_so():
    view = FittedModel(fitted("tree"))
    assert view.output().combine(view.code(NEW).values()[:, None], ONE).std is None
