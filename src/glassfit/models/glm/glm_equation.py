"""The equations of a GLM and of logistic regression."""

from glassfit.core.equation import Equation, Sum, exposure_summand
from glassfit.models.glm.glm_state import MEAN, GLMRegressorState, GLMState, LogisticState
from glassfit.models.linear.absorbed.absorbed_effects import AbsorbedEffects
from glassfit.models.linear.linear_equation import fitted_sum
from glassfit.numerics.arrays import Floats


def regressor_equation(state: GLMRegressorState) -> Equation:
    """Return the linear predictor, with its exposure."""
    score = _contrast_sum(state, MEAN, state.absorbed)
    exposure = [] if state.exposure is None else [exposure_summand(state.exposure)]
    return Equation(state.scale, [Sum(score.constant, [*score.summands, *exposure])])


def logistic_equation(state: LogisticState) -> Equation:
    """Return each class's score or, of two classes, only the second's."""
    classes = range(len(state.predictors.solution)) if state.scale == "score" else [1]
    return Equation(state.scale, [_contrast_sum(state, state.explained(k), None) for k in classes])


def _contrast_sum(state: GLMState, contrast: Floats, absorbed: AbsorbedEffects | None) -> Sum:
    solution, factor = contrast @ state.predictors.solution, contrast @ state.offset_factors()
    return fitted_sum(state.design, state.basis, solution, absorbed, offset_factor=float(factor))
