"""The lasso: least squares with a penalty that sets some weights to zero."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from glassfit.core.estimator import Traits
from glassfit.core.options import check_choice, check_count
from glassfit.core.summary import Curve, Grid, Line
from glassfit.errors import GlassfitError, counted
from glassfit.models.linear.selection import selection_summary as resampled_blocks
from glassfit.models.linear.selection.lasso_path import LassoFit, coef_at, fit_lasso
from glassfit.models.linear.selection.selection_base import (
    RESAMPLES,
    ResampledState,
    SelectingModel,
    check_penalty,
)
from glassfit.models.linear.selection.selection_fit import Preparation
from glassfit.tables.formatting import format_number
from glassfit.tables.training import Training


@dataclass(frozen=True)
class LassoState(ResampledState):
    saved_name = "LassoState"

    fit: LassoFit
    max_columns: int | None
    rule: Literal["min", "1se"]


class LassoRegression(SelectingModel[LassoState]):
    """Linear regression that shrinks its weights and drops the weakest, by the exact LARS path.

    It minimises ½ RSS + λ Σ|weight| over centred terms of unit length, as R's ``lars`` does, and
    answers in the user's units. Each level of a categorical is a term of its own.

    Parameters
    ----------
    penalty : float, optional
        λ. By default it is chosen by cross-validation.
    max_columns : int, optional
        Instead of a penalty: follow the path until one column more than this would enter.
    rule : {"min", "1se"}
        Take the λ with the least cross-validated error, or the largest within one standard error.
    resamples : int
        The number of refits behind `selection_frequency_` and `sign_agreement_`.

    Attributes
    ----------
    coefficients_, statistics_, selected_, selection_frequency_, sign_agreement_, penalty_, path_
    """

    _title = "Lasso model"
    _traits = Traits(True, True, False, "few columns out of very many")
    _state_type = LassoState

    def __init__(
        self,
        *,
        penalty: float | None = None,
        max_columns: int | None = None,
        rule: Literal["min", "1se"] = "min",
        resamples: int = RESAMPLES,
    ) -> None:
        self.penalty = penalty
        self.max_columns = max_columns
        self.rule = rule
        self.resamples = resamples

    @property
    def penalty_(self) -> float:
        """The λ in use."""
        return self._state.fit.penalty

    @property
    def path_(self) -> pd.DataFrame:
        """One row a knot: `lambda`, `action`, `rss`, `intercept`, and each term under `coef`.

        The weights are linear in λ between knots. An action such as "+age" says which term enters
        or leaves as λ falls below the knot.
        """
        path, assessment = self._state.fit.path, self._state.assessment
        names = assessment.terms.names
        actions = [("+" if j > 0 else "-") + names[abs(j) - 1] for j in path.actions]
        facts = {
            "lambda": path.penalties,
            "action": [*actions, ""],
            "rss": path.rss,
            "intercept": path.intercept,
        }
        return resampled_blocks.path_frame(assessment, facts, path.coef)

    def _fit(self, training: Training) -> LassoState:
        check_penalty(self.penalty)
        check_choice("rule", self.rule, ("min", "1se"))
        check_count("resamples", self.resamples, 0)
        if self.max_columns is not None:
            check_count("max_columns", self.max_columns, 0)
            if self.penalty is not None:
                raise GlassfitError("Set penalty or max_columns, not both: each fixes the other.")
        prepared = Preparation(training)
        procedure = partial(
            fit_lasso,
            groups=prepared.groups,
            penalty=self.penalty,
            max_groups=self.max_columns,
            rule=self.rule,
            trace=False,
        )
        fit = procedure(prepared.sample, trace=True)
        refit = partial(procedure, penalty=fit.penalty) if self.max_columns is None else procedure
        assessment = prepared.assess(fit, self.resamples, procedure, refit)
        return LassoState(fit, assessment, self.max_columns, self.rule)

    def _complexity(self) -> float:
        return int(np.count_nonzero(self._state.fit.coef))

    def _tuning(self) -> tuple[str, list[Grid | Curve]]:
        state, fit = self._state, self._state.fit
        if len(fit.cv_error):
            source = resampled_blocks.by_cross_validation(state.rule, "largest")
        elif state.max_columns is not None:
            source = f"as far as the path goes with at most {counted(state.max_columns, 'column')}"
        else:
            source = "the one that was given"
        how = (
            f"The lasso shrinks the weights of standardised columns, some to zero. It uses "
            f"{len(self.selected_):,} of {counted(len(self._fitted.schema.columns), 'column')}. "
            f"The penalty, λ = {format_number(fit.penalty)}, is {source}."
        )
        return how, self._curves() if len(fit.path.actions) else []

    def _curves(self) -> list[Grid | Curve]:
        fit, knots = self._state.fit, self._state.fit.path.penalties
        low = max(knots[knots > 0].min() / 4, knots[0] * 1e-4)
        low, high = min(low, fit.penalty / 2 or low), max(knots[0], fit.penalty)
        # The knots make the corners sharp, and the grid bends the segments on a logarithmic axis.
        grid = np.union1d(np.geomspace(low, 1.2 * high, 80), knots[knots >= low][:100])
        path = resampled_blocks.path_lines(
            self._state.assessment, coef_at(fit.path, grid), fit.coef
        )
        error: tuple[Line, ...] = ()
        if len(fit.cv_error):
            tried = fit.cv_penalties[::-1]
            measured = (np.interp(grid, tried, v[::-1]) for v in (fit.cv_error, fit.cv_std_error))
            error = resampled_blocks.error_line(*measured)
        title = "Cross-validated error, give or take one standard error"
        return resampled_blocks.penalty_curves(grid, fit.penalty, path, error, title)
