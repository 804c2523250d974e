"""From the training table to a fitted additive model, with the fit's remarks and warnings."""

from dataclasses import dataclass, replace

import numpy as np

from glassfit.core.monotone import Cost, measure_cost, remark_on_constraints
from glassfit.core.options import column_option
from glassfit.core.response import POWERS, Family, ResponseOptions, has_log_link
from glassfit.core.row_intervals import fit_intervals
from glassfit.errors import GlassfitError, listing
from glassfit.models.gam.family_choice import HeldOut, bias_text, choose_family
from glassfit.models.gam.gam_problem import Problem, prepare
from glassfit.models.gam.gam_state import GAMState, Score
from glassfit.models.gam.leave_out import leave_out, optimism, understatement
from glassfit.models.gam.misfit_search import measure_misfit
from glassfit.models.gam.monotone_curves import METHOD
from glassfit.models.gam.penalised_fit import Solution, fit_gaussian, fit_penalised_irls
from glassfit.models.gam.working_model import Sample
from glassfit.numerics.arrays import Floats
from glassfit.numerics.dense import threads_for
from glassfit.numerics.likelihoods import Bernoulli, StudentT, Tweedie
from glassfit.numerics.probability_calibration import fit_softmax
from glassfit.numerics.progress import stage
from glassfit.tables.columns import Categorical, Level
from glassfit.tables.size_limits import check_cells
from glassfit.tables.target import Classes
from glassfit.tables.training import Training

MAX_COVARIANCE_CELLS = 40_000_000
# A level with only one class is reported if this many rows of the other class were expected in it.
_SEPARATION_ROWS = 5
# If the noise is a smaller share of the target's variance, the penalties' lower bounds affect it.
_EXACT_FIT = 1e-7
# One step can overshoot, so a held-out logarithm may leave the fitted range by at most this much.
_MAX_LOG_OVERSHOOT = 1.0
_MAX_DESIGN_EFFECT = 1.5
_SMALLER = "Lower n_knots, or leave out columns."


@dataclass(frozen=True)
class _Candidate:
    """One family's fit, with its held-out predictions and the model's `std` for each of them."""

    state: GAMState
    held_out: HeldOut
    std: Floats
    exact: bool
    design_effect: float
    optimism: float


def fit_regressor(training: Training, n_knots: int, options: ResponseOptions) -> GAMState:
    """Fit a numeric target in each candidate family, choose one, and learn its intervals."""
    problem = prepare(training, n_knots, options)
    y, response = problem.y, problem.response
    if (flat := _fit_constant(problem)) is not None:
        return flat
    if response.families != ("gaussian",):
        check_cells(len(y), problem.layout.size, "The rows × terms of a non-Gaussian GAM", _SMALLER)
    candidates = {}
    for family in response.families:
        with stage(f"family {family}"):
            candidates[family] = _fit_family(problem, family)
    if len(candidates) > 1:
        held_out = {family: each.held_out for family, each in candidates.items()}
        family, reason = choose_family(held_out, y, response)
        training.remark(reason)
    chosen = candidates[family]
    if family == "student_t" and (text := bias_text(chosen.held_out, y, response)):
        (training.caution if len(candidates) > 1 else training.remark)(text)
    _warn_unless_converged(training, chosen.held_out.converged)
    _warn_of_weights(training, chosen.design_effect)
    if chosen.exact:
        training.caution(
            "The fit is almost exact, so the intervals may reflect the solver's precision and not "
            "the noise. "
            + (
                "A column may reveal the target (leakage), or most targets may have the same value."
                if family == "student_t"
                else "A column may reveal the target (leakage), or the target may have one extreme "
                "outlier."
            )
        )
    _describe_clusters(problem, options)
    columns, prediction = training.table.schema.columns, chosen.held_out.prediction
    if problem.signs:
        with stage("without constraints"):
            free = _fit_family(replace(problem, signs=()), family).held_out.prediction
        after, before = (response.weights * (y - each) ** 2 for each in (prediction, free))
        remark_on_constraints(
            training, METHOD, measure_cost("RMSE", after, before, response.groups)
        )
    intervals = fit_intervals(
        columns,
        problem.values,
        y,
        prediction,
        chosen.std,
        response.weights,
        chosen.optimism,
        response.groups,
    )
    return _as_asked(replace(chosen.state, intervals=intervals), n_knots)


def _fit_constant(problem: Problem) -> GAMState | None:
    """Return a model without effects if the target per unit of exposure is constant."""
    response, family = problem.response, problem.response.families[0]
    rates = problem.y / np.exp(response.offset)
    rounding = 4 * np.finfo(float).eps if response.exposure is None else 1e-12
    if np.ptp(rates) > rounding * np.abs(rates).max():
        return None
    level, _ = problem.training.standardisation(rates[:1])  # it warns of the constant target
    nothing = np.zeros(problem.layout.size)
    coefficients = np.r_[np.log(level) if has_log_link(family) else level, nothing[1:]]
    score = problem.score(coefficients, np.diag(nothing), nothing)
    return GAMState(problem.layout, (score,), family=family, exposure=response.exposure)


def _fit_family(problem: Problem, family: Family) -> _Candidate:
    """Fit a standardised target, so that its units do not matter, and convert the result back."""
    sample, y, groups = problem.sample, problem.y, problem.groups()
    with threads_for(sample.size if family == "gaussian" else max(sample.size, len(y) // 50)):
        if has_log_link(family):
            mean, exposure = np.average([y, np.exp(sample.offset)], 1, sample.weights)
            sample = replace(sample, offset=sample.offset - np.log(exposure))
            solution = fit_penalised_irls(Tweedie(POWERS[family]), sample, y / mean, *groups)
            scale, shift, unit = 1.0, np.log(mean / exposure), mean ** (1 - POWERS[family] / 2)
        elif family == "student_t":
            shift = np.median(y)
            scale = unit = np.median(np.abs(y - shift)[y != shift])
            solution = fit_penalised_irls(StudentT(), sample, (y - shift) / scale, *groups)
        else:
            shift, scale, unit = y.mean(), y.std(), y.std()
            solution = fit_gaussian(sample, (y - shift) / scale, *groups)
        sums, variances = leave_out(sample, solution)
    fit, (noisier, widening) = solution.fit, understatement(sample, solution)
    if has_log_link(family):
        fitted = sample.times(fit.coefficients)
        sums = np.clip(sums, fitted.min() - _MAX_LOG_OVERSHOOT, fitted.max() + _MAX_LOG_OVERSHOOT)
    state = GAMState(
        problem.layout,
        (_score(problem, solution).rescaled(scale, shift),),
        float(unit * noisier * np.sqrt(fit.variance)),
        fit.residual_df(len(y)),
        family,
        problem.response.exposure,
        float(scale * np.sqrt(fit.cluster_variance)),
    )
    prediction = state.mean(shift + scale * sums + problem.response.offset)
    return _Candidate(
        state,
        HeldOut(prediction, solution.converged),
        state.new_row_std(prediction, (scale * widening) ** 2 * variances),
        fit.variance + fit.cluster_variance < _EXACT_FIT,
        _design_effect(sample, solution),
        optimism(sample, solution),
    )


def _score(problem: Problem, solution: Solution) -> Score:
    fit = solution.fit
    variance = fit.variance * understatement(problem.sample, solution)[1] ** 2
    score = problem.score(fit.coefficients, variance * fit.inverse, fit.effective_df)
    return replace(score, misfit=measure_misfit(problem, solution))


def _as_asked(state: GAMState, n_knots: int) -> GAMState:
    """If straight lines were asked for, keep the bands of the best lines, as a GLM does."""
    if n_knots > 2:
        return state
    return replace(state, scores=tuple(replace(score, misfit=None) for score in state.scores))


def _warn_unless_converged(training: Training, converged: bool) -> None:
    if not converged:
        training.caution(
            "The search for each curve's smoothness did not converge, so the curves and their "
            "confidence bands are approximate. Fewer knots (n_knots) or columns may help."
        )


def _design_effect(sample: Sample, solution: Solution) -> float:
    """Estimate the factor by which uneven weights make the posterior variances too small.

    It is 1 if the rows of more weight have that much less noise, as the likelihood assumes.
    """
    if not np.ptp(sample.weights):
        return 1.0
    fit, (target, precision, factors) = solution.fit, solution.working
    residuals = target - sample.times(fit.coefficients) * (1 if factors is None else factors)
    if sample.clusters is not None:
        residuals -= fit.intercepts[sample.clusters]
    squares = precision * residuals**2
    return float(sample.weights @ squares / (squares.sum() or 1))


def _warn_of_weights(training: Training, design_effect: float) -> None:
    if design_effect > _MAX_DESIGN_EFFECT:
        training.caution(
            "The sample weights are uneven, and rows of more weight are not correspondingly less "
            "noisy. So the curves may be too rough, and their confidence bands should be about "
            f"{np.sqrt(design_effect):.1f} times as wide."
        )


def _describe_clusters(problem: Problem, options: ResponseOptions) -> None:
    if (groups := problem.response.groups) is not None and options.cluster is None:
        problem.training.remark(
            f"Each of the {groups.max() + 1:,} groups of rows that were found has a random "
            "intercept. Predictions and their uncertainty are for a new group."
        )
    elif groups is not None:
        name = column_option("cluster", options.cluster, problem.training.table.schema.names)
        problem.training.remark(
            f"Each of the {groups.max() + 1:,} groups in {name!r} has a random intercept. "
            "Predictions and their uncertainty are for a new group, and do not use that column."
        )


def fit_classifier(training: Training, n_knots: int, options: ResponseOptions) -> GAMState:
    """Fit the second of two classes. With more, fit each against the rest and then calibrate."""
    assert isinstance(training.target, Classes)
    problem, labels = prepare(training, n_knots, options), training.target.labels
    layout, rows, count = problem.layout, len(problem.y), len(labels)
    check_cells(rows, layout.size, "The rows × terms of a GAM classifier", _SMALLER)
    if count * layout.size**2 > MAX_COVARIANCE_CELLS:
        raise GlassfitError(
            f"{layout.size:,} terms and {count} classes are too many: a GAM's limit is "
            f"{MAX_COVARIANCE_CELLS:,} for classes × terms². {_SMALLER}"
        )
    sample, groups = problem.sample, problem.groups()
    fitted = [1] if count == 2 else list(range(count))
    scores, held_out, effects, freedom = [], [], [], np.inf
    for number, k in enumerate(fitted, 1):
        y = (problem.y == k).astype(float)
        with stage(f"class {number} of {len(fitted)}"), threads_for(max(layout.size, rows // 50)):
            solution = fit_penalised_irls(Bernoulli(), sample, y, *groups)
            if count > 2:
                held_out.append(leave_out(sample, solution)[0])
            if problem.signs:
                remark_on_constraints(training, METHOD, _cost_in_log_loss(problem, y, solution))
        _warn_of_separation(problem, labels[k], y, sample.times(solution.fit.coefficients))
        _warn_unless_converged(training, solution.converged)
        scores.append(_score(problem, solution))
        effects.append(_design_effect(sample, solution))
        if sample.clusters is not None:
            freedom = min(freedom, solution.fit.residual_df(rows))
    _warn_of_weights(training, max(effects))
    _describe_clusters(problem, options)
    if count > 2:
        classes = problem.y.astype(np.int64)
        slope, shifts = fit_softmax(np.column_stack(held_out), classes, sample.weights)
        if not slope:
            training.caution("The columns carry no information about the class.")
        scores = [score.rescaled(slope, shift) for score, shift in zip(scores, shifts, strict=True)]
    return _as_asked(GAMState(layout, tuple(scores), residual_freedom=freedom), n_knots)


def _cost_in_log_loss(problem: Problem, y: Floats, constrained: Solution) -> Cost:
    sample = replace(problem.sample, constraints=None)
    free = fit_penalised_irls(Bernoulli(), sample, y, *problem.groups())
    after, before = (
        sample.weights * Bernoulli().expand(y, leave_out(sample, each)[0]).deviance / 2
        for each in (constrained, free)
    )
    return measure_cost("log loss", after, before, sample.clusters)


def _warn_of_separation(problem: Problem, label: Level, y: Floats, scores: Floats) -> None:
    """Warn where the size of an effect is set by the penalty and not by the data."""
    ones = y == 1

    def separates(cells: Floats) -> bool:
        return bool(
            cells[ones].min() > cells[~ones].max() or cells[ones].max() < cells[~ones].min()
        )

    names = []
    for column, cells in zip(problem.training.table.schema.columns, problem.values.T, strict=True):
        if not isinstance(column, Categorical):
            names += [column.name] * separates(cells)
            continue
        sizes, hits = (np.bincount(cells.astype(int), w, len(column.levels)) for w in (None, y))
        absent = (hits == 0) * y.mean() + (hits == sizes) * (1 - y.mean())
        pure = np.flatnonzero(sizes * absent >= _SEPARATION_ROWS)
        names += [f"{column.name}[{column.labels[level]}]" for level in pure]
    if names or separates(scores):
        problem.training.caution(
            f"Rows of class {label!r} are separated perfectly from others by "
            f"{listing(names) or 'the columns together'}. The penalty keeps the effects finite, so "
            "trust their direction more than their size."
        )
