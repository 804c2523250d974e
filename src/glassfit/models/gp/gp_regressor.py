"""The plain Gaussian process, explained after the fact by integrated gradients."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.estimator import Traits
from glassfit.errors import GlassfitError
from glassfit.models.gp.attributions import attribute
from glassfit.models.gp.features import FeatureMap, fit_features
from glassfit.models.gp.gp_regression import GaussianRegressor
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.redundancy import informative_columns
from glassfit.tables.training import Training


class GPRegressor(GaussianRegressor):
    """A plain Gaussian process: what GPX is measured against.

    It has GPX's solver and sees the columns on the same scales, but has no weights. Its breakdown
    is by integrated gradients, computed after the fact.

    Parameters
    ----------
    kernel, lengthscales, hyperparameters, max_iter, solver, device
        As for `GPXRegressor`. The integrals are in closed form for "rbf", and numerical otherwise;
        the contributions add up exactly either way.
    """

    _title = "Gaussian process"
    _traits = Traits(False, False, True, "the yardstick for GPX; explained after the fact")
    _takes_any_reference = True
    _method = (
        "The breakdown is computed after the fact, and is not the model itself. It uses integrated "
        "gradients: moving from the reference row to this one along a straight line, on the scales "
        "that the model sees, each column is credited with the change that it brings on the way."
    )

    def __init__(
        self,
        *,
        kernel: Literal["matern32", "matern52", "rbf"] = "matern32",
        lengthscales: Literal["auto", "per_column", "shared"] = "auto",
        hyperparameters: Mapping[str, Any] | None = None,
        max_iter: int = 100,
        solver: Literal["auto", "exact", "local"] = "auto",
        device: str = "cpu",
    ) -> None:
        self.kernel = kernel
        self.lengthscales = lengthscales
        self.hyperparameters = hyperparameters
        self.max_iter = max_iter
        self.solver = solver
        self.device = device

    def _features(self, training: Training, values: Floats) -> tuple[FeatureMap, Ints]:
        useful = informative_columns(training, values)
        if not useful.any():
            raise GlassfitError("None of the columns varies, so there is nothing to fit.")
        features = fit_features(
            training.table.schema.columns, values, useful, np.zeros_like(useful)
        )
        return features, np.arange(len(useful))

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        state = self._state
        answer = attribute(state, request.reference, values, request.uncertainty)
        contributions = state.spread * answer.means + 0.0  # no negative zeros
        base = np.full(len(values), state.predict(request.reference[None, :])[0])
        output = base + contributions.sum(axis=1)
        return Breakdown(output, base, contributions, *answer.errors(state.error_unit))
