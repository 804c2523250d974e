"""The plain Gaussian process, explained after the fact by integrated gradients."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from glassfit.core.breakdown import Breakdown, Request
from glassfit.core.errors import GlassfitError
from glassfit.core.estimator import Training, Traits
from glassfit.core.redundancy import informative_columns
from glassfit.models.gp_base import GaussianRegressor
from glassfit.models.gp_features import FeatureMap, fit_features
from glassfit.numerics.arrays import Floats, Ints
from glassfit.numerics.gp.attribution import Paths


class GPRegressor(GaussianRegressor):
    """A plain Gaussian process: what GPX is measured against.

    It has GPX's solver and sees the columns on the same scales, but has no weights. Its breakdown
    is by integrated gradients, computed after the fact.

    Parameters
    ----------
    kernel, lengthscales, hyperparameters, max_iter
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
    ) -> None:
        self.kernel = kernel
        self.lengthscales = lengthscales
        self.hyperparameters = hyperparameters
        self.max_iter = max_iter

    def _features(self, training: Training, values: Floats) -> tuple[FeatureMap, Ints]:
        useful = informative_columns(training, values)
        if not useful.any():
            raise GlassfitError("None of the columns varies, so there is nothing to fit.")
        features = fit_features(
            training.table.schema.columns, values, useful, np.zeros_like(useful)
        )
        return features, np.arange(len(useful))

    def _breakdown(self, values: Floats, request: Request) -> Breakdown:
        state, features, uncertainty = self._state, self._state.features, request.uncertainty
        points = features.inputs(np.vstack([request.reference, values])).kernel
        groups = [features.layouts[0].stretch(j) for j in state.explained]
        paths = Paths(state.posterior, state.structure.kernel, points[0], points[1:], groups)
        contributions = state.spread * paths.means() + 0.0  # no negative zeros
        base = np.full(len(values), self._output(request.reference[None, :])[0])
        return Breakdown(
            base + contributions.sum(axis=1),
            base,
            contributions,
            None if uncertainty == "none" else state.error_unit * np.sqrt(paths.variances()),
            state.error_unit**2 * paths.covariances() if uncertainty == "covariance" else None,
        )
