"""Ridge regression: least squares with a penalty that shrinks every weight."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from glassfit.core.estimator import Traits
from glassfit.core.options import check_count
from glassfit.core.summary import Curve, Grid
from glassfit.models.linear.selection import selection_summary as resampled_blocks
from glassfit.models.linear.selection.ridge_partitions import PartitionedPreparation
from glassfit.models.linear.selection.ridge_path import RidgeFit, fit_ridge
from glassfit.models.linear.selection.selection_base import (
    RESAMPLES,
    ResampledModel,
    ResampledState,
    check_penalty,
)
from glassfit.models.linear.selection.selection_fit import Preparation
from glassfit.tables.formatting import format_number
from glassfit.tables.partitions.training_parts import TrainingParts
from glassfit.tables.training import Training


@dataclass(frozen=True)
class RidgeState(ResampledState):
    saved_name = "RidgeState"

    fit: RidgeFit


class RidgeRegression(ResampledModel[RidgeState]):
    """Linear regression that shrinks all its weights, which steadies those of correlated columns.

    It minimises RSS + λ Σ weight² over z-scored terms, and answers in the user's units. `fit` also
    takes a Dask DataFrame or a Parquet folder, with a Dask Series or a column's name for `y`.

    Parameters
    ----------
    penalty : float, optional
        λ. By default it is the one with the least leave-one-out error.
    resamples : int
        The number of refits behind `sign_agreement_`.

    Attributes
    ----------
    coefficients_, statistics_, sign_agreement_, penalty_, path_
    """

    _title = "Ridge model"
    _traits = Traits(True, True, False, "many correlated columns, all kept")
    _fits_partitions = True
    _state_type = RidgeState

    def __init__(self, *, penalty: float | None = None, resamples: int = RESAMPLES) -> None:
        self.penalty = penalty
        self.resamples = resamples

    @property
    def penalty_(self) -> float:
        """The λ in use."""
        return self._state.fit.penalty

    @property
    def path_(self) -> pd.DataFrame:
        """One row a penalty: `lambda`, the effective `df`, `intercept`, and terms under `coef`."""
        fit, assessment = self._state.fit, self._state.assessment
        intercepts = (
            assessment.uncertainty.full_mean - fit.path_coef @ assessment.uncertainty.centre
        )
        facts = {"lambda": fit.penalties, "df": fit.path_df, "intercept": intercepts}
        return resampled_blocks.path_frame(assessment, facts, fit.path_coef)

    def _fit(self, training: Training) -> RidgeState:
        return self._fit_prepared(partial(Preparation, training))

    def _fit_parts(self, training: TrainingParts) -> RidgeState:
        return self._fit_prepared(partial(PartitionedPreparation, training))

    def _fit_prepared(self, prepare: Callable[[], Preparation]) -> RidgeState:
        check_penalty(self.penalty)
        check_count("resamples", self.resamples, 0)
        prepared, procedure = prepare(), partial(fit_ridge, penalty=self.penalty)
        fit = procedure(prepared.sample)
        refit = partial(fit_ridge, penalty=fit.penalty)
        return RidgeState(fit, prepared.assess(fit, self.resamples, procedure, refit))

    def _complexity(self) -> float:
        return self._state.fit.df

    def _tuning(self) -> tuple[str, list[Grid | Curve]]:
        fit, tuned = self._state.fit, len(self._state.fit.loo_error) > 0
        source = "with the least leave-one-out error" if tuned else "that was given"
        how = (
            "Ridge regression shrinks the weights of standardised columns towards zero. The "
            f"penalty, λ = {format_number(fit.penalty)}, is the one {source}."
        )
        # Nothing moves towards either end of the grid.
        moving = (fit.path_df > 0.01) & (fit.path_df < fit.path_df[-1] - 0.01)
        if not moving.any():
            return how, []
        span = np.append(fit.penalties[moving], fit.penalty or [])
        shown = (span.min() / 2 < fit.penalties) & (fit.penalties < span.max() * 2)
        path = resampled_blocks.path_lines(self._state.assessment, fit.path_coef[shown], fit.coef)
        error = resampled_blocks.error_line(fit.loo_error[shown]) if tuned else ()
        return how, resampled_blocks.penalty_curves(
            fit.penalties[shown], fit.penalty, path, error, "Leave-one-out error"
        )
