"""The IRLS loop and its step halving, against SciPy's optimiser."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from glassfit.numerics import irls
from glassfit.numerics.irls import Iterate, Rows, Step
from glassfit.numerics.likelihoods import Tweedie
from glassfit.numerics.parts import Whole

rng = np.random.default_rng(0)
TERMS = np.vstack([np.ones(40), rng.normal(size=40)])
COUNTS, WEIGHTS, OFFSET = rng.poisson(np.exp(1 + TERMS[1])), *rng.uniform(0.5, 2, (2, 40))
CHUNKS = [Rows(TERMS[:, s], COUNTS[s], WEIGHTS[s], OFFSET[s]) for s in (np.s_[:15], np.s_[15:])]
objective = irls.deviance_objective(Tweedie(1), Whole(lambda: CHUNKS))


def test_halving_rescues_a_penalised_fit_whose_first_step_overflows():
    ridge, start = np.array([0.0, 30.0]), np.array([-10.0, 0.0])

    def newton(at):
        _, score, information = at.quadratic
        change = np.linalg.solve(information + np.diag(ridge), score - ridge * at.parameters)
        return Step(change, np.abs(change).max() < 1e-10, ridge=ridge)

    def loss(parameters):
        eta = parameters @ TERMS + OFFSET
        return WEIGHTS @ (np.exp(eta) - COUNTS * eta) + ridge @ parameters**2 / 2

    first = Iterate(start, objective(start))
    assert not np.isfinite(objective(start + newton(first).change).loss)
    best = irls.minimise(objective, first, newton, 1e-12, 50)
    assert best.converged
    assert_allclose(best.parameters, optimize.minimize(loss, [0, 0], jac="3-point").x, atol=1e-6)


def test_a_step_that_no_halving_rescues_is_not_convergence():
    first = Iterate(np.zeros(2), objective(np.zeros(2)))
    best = irls.minimise(objective, first, lambda at: Step(np.full(2, np.nan), False, True), 0, 5)
    assert not best.converged
    assert_array_equal(best.parameters, 0)
