"""Fit a linear regression with absorbed fixed effects, and its covariance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glassfit.errors import GlassfitError, counted
from glassfit.models.linear import ols_fit
from glassfit.models.linear.absorbed.absorbed_effects import AbsorbedEffects
from glassfit.models.linear.absorbed.panel import Panel
from glassfit.models.linear.absorbed.within import Within
from glassfit.models.linear.covariance import least_squares_scores, small_sample_factor
from glassfit.models.linear.robust_errors import ErrorOptions
from glassfit.numerics.arrays import Floats
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.demeaning import MOST_FACTORISED, EffectSolver
from glassfit.numerics.least_squares.precision import DOUBLE_ROUNDING
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.sandwich import Meat
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import TrainingParts


class AbsorbedFit(NamedTuple):
    """The fit of the within terms, and the meat of its sandwich if the errors are robust."""

    fit: LeastSquares
    moments: ols_fit.Moments
    absorbed: AbsorbedEffects
    meat: Meat | None


@one_blas_thread()
def fit_absorbed(
    training: TrainingParts, design: Design, positions: Sequence[int], errors: ErrorOptions
) -> AbsorbedFit:
    """Fit a design beside the effects of the columns at `positions` in the schema."""
    panel = Panel.of(training, positions)
    panel.check_clusters(errors)
    plain, moments = ols_fit.solve(replace(design, intercept=True), training.parts)
    within, weights = Within(panel, design, plain), panel.weights
    solver, y = panel.solver(weights), panel.part.y[panel.rows] - plain.target_origin
    target_effects = within.absorb(y, weights, solver)

    spread = np.sqrt(plain.rss + plain.explained)
    size = spread + abs(plain.target_origin) * np.sqrt(moments.weight)
    fit = within.solve(weights, solver, solver.precision * spread + DOUBLE_ROUNDING * size)
    no_df = fit.n_rows <= fit.rank + panel.parameters
    fit = replace(fit, absorbed=panel.parameters, exact=fit.exact or no_df)
    panel.describe(solver, errors)
    within.warn_of_aliases(fit)
    if fit.exact:
        _warn_of_exact_fit(panel, fit)

    absorbed = within.effects(
        within.net_effects(target_effects, fit.solution),
        plain.target_origin,
        fit.solution,
        solver,
        dispersion=fit.sigma**2,
        rows=fit.n_rows,
        null_deviance=_total_sum_of_squares(panel, y) if spread else 0.0,
        effects_deviance=fit.rss + fit.explained,
    )
    if errors.kind == "classical" or fit.exact:
        return AbsorbedFit(fit, moments, absorbed, None)
    leverage = _leverage(panel, absorbed, solver) if errors.kind in ("HC2", "HC3") else None
    scores = least_squares_scores(fit, within.source(weights), errors.kind, leverage)
    meat = panel.meat(errors, scores, fit, partial(small_sample_factor, errors.kind, fit.n_rows))
    return AbsorbedFit(fit, moments, absorbed, meat)


def _total_sum_of_squares(panel: Panel, y: Floats) -> float:
    weights = panel.counted * (1.0 if panel.weights is None else panel.weights)
    return float(weights @ (y - weights @ y / weights.sum()) ** 2)


def _leverage(panel: Panel, absorbed: AbsorbedEffects, solver: EffectSolver) -> Floats:
    """Return the leverage that the effects alone give to each fitted row."""
    if not solver.direct:
        raise GlassfitError(
            "HC2 and HC3 need each row's leverage, which is computed only if the absorbed columns "
            f"other than the largest have at most {MOST_FACTORISED:,} levels in all. Use "
            "covariance='HC1' or cluster.",
            "covariance",
        )
    variances = absorbed.variances(panel.part.table.values(panel.rows)) / absorbed.dispersion
    return variances * (1.0 if panel.weights is None else panel.weights)


def _warn_of_exact_fit(panel: Panel, fit: LeastSquares) -> None:
    if fit.df_residual <= 0:
        cause = (
            f"With {counted(panel.parameters, 'fixed effect')} and {counted(fit.rank, 'term')}, "
            f"the {counted(fit.n_rows, 'row')} leave no degrees of freedom"
        )
    elif fit.explained == 0:
        cause = f"The fixed effects of {panel.names} give the target exactly"
    else:
        cause = "The terms and the fixed effects give the target exactly, apart from rounding error"
    panel.training.caution(f"{cause}, so there are no standard errors, tests or intervals.")
