"""A fitted GLM in the form that hypothesis tests use."""

from typing import TYPE_CHECKING, Any

import numpy as np

from glassfit.core.estimates import Estimates, Measures, Roots
from glassfit.models.linear.robust_errors import describe_errors
from glassfit.numerics.arrays import Floats
from glassfit.tables.conversion import Name

if TYPE_CHECKING:
    from glassfit.models.glm.glm_state import GLMState


def glm_estimates(
    state: "GLMState",
    family: str,
    *,
    classes: tuple[Any, ...] = (),
    absorbed: tuple[Name, ...] = (),
    exposure: Name | None = None,
    penalised: bool = False,
) -> Estimates:
    """Return the reported coefficients with their covariance."""

    def reported(parts: Floats) -> Floats:
        return np.concatenate(list(np.tensordot(state.reported(), parts, 1)))

    predictors, robust, fit = state.predictors, state.robust, state.likelihood
    root, free = reported(predictors.root), reported(predictors.free)
    roots, errors = Roots(root, root[:, :0], root, free), "classical"
    if robust is not None:
        bread = reported(robust.bread)
        roots = Roots(root, bread @ robust.negative, bread, free)
        errors = describe_errors(robust.kind, robust.clusters, robust.lags)
    measures = Measures(
        family,
        fit.rows,
        fit.count,
        fit.count - fit.parameters,
        fit.deviance,
        fit.null_deviance,
        fit.log_likelihood,
        None if fit.known_dispersion else fit.dispersion,
        bool(fit.shape_parameters),
        penalised,
        exposure,
    )
    solution = reported(predictors.solution)
    return Estimates(
        state.design,
        state.basis,
        solution,
        roots,
        state.test_df,
        state.level,
        errors,
        measures,
        absorbed,
        classes,
    )
