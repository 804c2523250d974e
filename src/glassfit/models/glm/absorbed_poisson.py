"""Poisson regression with absorbed fixed effects, in the conventions of R's `fixest::fepois`.

Each step of IRLS is a least-squares fit with fixed effects, under that step's working weights.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from glassfit.errors import GlassfitError, counted, listing
from glassfit.models.glm.dispersion import goodness_of_fit
from glassfit.models.glm.glm_inference import Fit, Inference
from glassfit.models.glm.glm_state import MEAN, GLMRegressorState
from glassfit.models.glm.goodness_of_fit import GoodnessOfFit
from glassfit.models.glm.maximum_likelihood import Predictor, Solution
from glassfit.models.glm.orthonormal_terms import Offset, OrthonormalTerms
from glassfit.models.glm.robust_covariance import RobustCovariance
from glassfit.models.glm.weight_notes import describe_weights
from glassfit.models.linear import ols_fit
from glassfit.models.linear.absorbed.panel import Panel
from glassfit.models.linear.absorbed.within import Within
from glassfit.models.linear.covariance import least_squares_scores, small_sample_factor
from glassfit.models.linear.robust_errors import ErrorOptions
from glassfit.numerics.arrays import Bools, Floats
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.demeaning import EffectSolver, separated_zeros
from glassfit.numerics.irls import Rows
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.likelihoods import Tweedie
from glassfit.numerics.parts import Whole
from glassfit.numerics.progress import report_progress
from glassfit.numerics.sandwich import Scores
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import TrainingParts, Weighting

_MOST_STEPS, _MOST_HALVINGS = 200, 40
_POISSON = Tweedie(1.0)


class _Counts(NamedTuple):
    """The fitted rows' targets, sample weights and offsets."""

    y: Floats
    weights: Floats
    offset: Floats

    def deviance(self, eta: Floats) -> float:
        with np.errstate(all="ignore"):  # a step that overflows is halved
            return float(_POISSON.expand(self.y, eta).deviance @ self.weights)


class _Maximum(NamedTuple):
    """The linear predictor, the last step's working weights, and the rows that head for −∞."""

    eta: Floats
    working: Floats
    solver: EffectSolver
    separated: Bools


class _Estimates(NamedTuple):
    """A finished fit. `effects` are for the centred terms, and `fit` is the last step's."""

    within: Within
    counts: _Counts
    maximum: _Maximum
    fit: LeastSquares
    effects: list[Floats]
    effects_deviance: float


@one_blas_thread()
def fit_absorbed_poisson(
    training: TrainingParts,
    design: Design,
    positions: Sequence[int],
    exposure: int | None,
    estimate_dispersion: bool,
    inference: Inference,
) -> GLMRegressorState:
    """Fit a design beside the effects of the columns at `positions` in the schema."""
    errors = inference.errors
    _check_options(inference)
    describe_weights(training, errors, estimate_dispersion=estimate_dispersion)
    plain, moments = ols_fit.solve(replace(design, intercept=True), training.parts)
    found = _estimate(Panel.of(training, positions, counts=True), design, plain, exposure)
    within, fit, solver = found.within, found.fit, found.maximum.solver
    panel = within.panel
    panel.check_clusters(errors)
    panel.describe(solver, errors)
    within.warn_of_aliases(fit)

    goodness = _goodness(found, estimate_dispersion, inference.robust)
    weights = found.counts.weights[panel.counted]
    # Weights that are not whole numbers cannot be counts of rows.
    copies = not (training.weighting.fractional or errors.kind == "HAC")
    rows = float(weights.sum()) if copies else len(weights)
    if (df := rows - goodness.parameters) <= 0:
        raise GlassfitError(
            f"With {counted(panel.parameters, 'fixed effect')} and {counted(fit.rank, 'term')}, "
            f"the {counted(int(rows), 'row')} leave no degrees of freedom. Absorb fewer columns."
        )
    root, robust, dispersion = fit.root * np.sqrt(goodness.dispersion), None, goodness.dispersion
    if inference.robust and dispersion > 0:
        robust = _sandwich(found, goodness, errors, rows, copies)
        # The effects have no robust errors, but they can allow for overdispersion.
        root, dispersion = root @ robust.meat, max(dispersion, fit.rss / df)
    else:
        root = root * np.sqrt((rows - 1) / df)
    absorbed = within.effects(
        found.effects,
        0.0,
        fit.solution,
        solver,
        dispersion=dispersion,
        null_deviance=goodness.null_deviance,
        effects_deviance=found.effects_deviance,
        rows=rows,
    )
    return GLMRegressorState(
        design,
        fit.without_target(),
        moments.steps,
        Predictor(fit.solution[None], root[None], root[None, :, :0]),
        goodness,
        inference.level,
        1.0,
        exposure,
        robust=robust,
        absorbed=absorbed,
    )


def _check_options(inference: Inference) -> None:
    if inference.profile:
        raise GlassfitError(
            "A model with absorbed fixed effects has no profile-likelihood intervals. Use "
            "intervals='wald', or C(column) terms instead of |.",
            "intervals",
        )
    if inference.errors.kind in ("HC2", "HC3"):
        raise GlassfitError(
            f"A Poisson model with absorbed fixed effects has no {inference.errors.kind} standard "
            "errors. Use covariance='HC1' or cluster.",
            "covariance",
        )


def _estimate(
    panel: Panel, design: Design, plain: LeastSquares, exposure: int | None
) -> _Estimates:
    """Fit the model, leaving out the zeros that separation fits perfectly until there are none."""
    training, part, zeros = panel.training, panel.part, int(panel.zeros.sum())
    if zeros:
        pairs = zip(panel.positions, panel.codes, strict=True)
        empty = [not np.isin(part.table.cells[j][panel.zeros], own).all() for j, own in pairs]
        names = listing(column.name for column in compress(panel.columns, empty)) or panel.names
        training.caution(
            f"The fit left out {counted(zeros, 'row')} in levels of {names} whose target is always "
            "zero. They say nothing about the coefficients. Such a level has no finite effect, so "
            "its predictions are about zero and have no interval."
        )
    separated, lost = np.zeros(len(part.y), dtype=bool), np.zeros(design.width, dtype=bool)
    estimated = lost
    while True:
        # Finding these first spares the solver the nearly singular equations that they lead to.
        if not (falling := separated_zeros(panel.codes, part.y[panel.rows] > 0)).any():
            found = _fit_panel(panel, design, plain, exposure)
            lost, estimated = lost | (estimated & ~found.fit.kept), found.fit.kept
            if not (falling := found.maximum.separated).any():
                break
        separated[panel.rows[falling]] = True
        panel = Panel.of(training, panel.positions, counts=True, separated=separated)
    if separated.any():
        cause = listing(compress(design.names, lost)) or "the fixed effects"
        training.caution(
            f"There is separation: {counted(int(panel.zeros.sum()) - zeros, 'row')} whose target "
            f"is zero can be singled out by {cause}, so there is no finite estimate for that. The "
            "fit left those rows out, and its predictions for rows like them are too high."
        )
    return found


def _fit_panel(
    panel: Panel, design: Design, plain: LeastSquares, exposure: int | None
) -> _Estimates:
    """Fit the effects alone, which gives the start and the within R², and then the whole model."""
    part, rows, within = panel.part, panel.rows, Within(panel, design, plain)
    counts = _Counts(part.y[rows], part.counts[rows], Offset(design, exposure).of(part)[rows])
    last: list[tuple[LeastSquares, list[Floats]]] = []

    def effects_only(target: Floats, working: Floats, solver: EffectSolver) -> Floats:
        residuals = target[:, None].copy()
        solver.demean(panel.codes, working, residuals)
        return residuals[:, 0]

    def with_terms(target: Floats, working: Floats, solver: EffectSolver) -> Floats:
        effects, fit = within.absorb(target, working, solver), within.solve(working, solver, 0.0)
        last[:] = [(fit, within.net_effects(effects, fit.solution))]
        return within.matrix @ np.append(-fit.solution, 1.0)

    first = _maximise(panel, counts, _start(panel, counts), effects_only)
    maximum = _maximise(panel, counts, first.eta, with_terms)
    maximum = maximum._replace(separated=maximum.separated | first.separated)
    return _Estimates(within, counts, maximum, *last[0], counts.deviance(first.eta))


def _start(panel: Panel, counts: _Counts) -> Floats:
    """Return a linear predictor that nearly matches each level's total (proportional fitting)."""
    eta = counts.offset + _log_rate(counts)
    for levels in panel.codes * 4:
        actual, expected = (
            np.bincount(levels, counts.weights * v) for v in (counts.y, np.exp(eta))
        )
        eta = eta + np.log(actual[levels] / expected[levels])
    return eta


def _log_rate(counts: _Counts) -> float:
    """Return the intercept of the model that has nothing else but the offset."""
    exposed = special.logsumexp(counts.offset, b=counts.weights)
    return float(np.log(counts.weights @ counts.y) - exposed)


def _maximise(
    panel: Panel,
    counts: _Counts,
    eta: Floats,
    residuals: Callable[[Floats, Floats, EffectSolver], Floats],
) -> _Maximum:
    """Run IRLS from `eta`. `residuals` fits a working target by least squares.

    Under separation the gain of a step vanishes, but some zeros' predictors still fall by about 1.
    """
    y, deviance = counts.y, counts.deviance(eta)
    negligible = 1e-7 * (counts.weights * y)[y > 0].min()
    for number in range(1, _MOST_STEPS + 1):
        report_progress(f"Poisson fit with fixed effects, step {number}")
        mean = np.exp(np.maximum(eta, -300))
        working, error = counts.weights * mean, y / mean - 1
        solver, target = panel.solver(working), eta - counts.offset + error
        step = error - residuals(target, working, solver)
        gain, rounding = working @ step**2, solver.precision**2 * (working @ target**2)
        separated = (y == 0) & (step < -0.05) & (gain < max(negligible, rounding))
        if separated.any() or gain <= rounding or np.abs(step).max() < 1e-7:
            return _Maximum(eta + step, working, solver, separated)
        step *= min(1.0, 5 / max(step.max(), 1))  # the likelihood is far from quadratic upwards
        for _ in range(_MOST_HALVINGS):
            if (trial := counts.deviance(eta + step)) <= deviance + 1e-12 * working.sum():
                break
            step /= 2
        eta, deviance = eta + step, trial
    panel.training.caution(
        "The fit did not converge, so its estimates and standard errors may be wrong. Look for "
        "extreme values in the columns and the target, or use fewer terms.",
        ConvergenceWarning,
    )
    return _Maximum(eta, working, solver, separated)


def _goodness(found: _Estimates, estimate_dispersion: bool, robust: bool) -> GoodnessOfFit:
    """Measure the fit on the counted rows, as a GLM whose one term is the linear predictor."""
    panel, fit = found.within.panel, found.fit
    counts = _Counts(*(each[panel.counted] for each in found.counts))
    eta, parameters = found.maximum.eta[panel.counted], fit.rank + panel.parameters
    rows = Rows((eta - counts.offset)[None], counts.y, counts.weights, counts.offset)
    unused = np.zeros((0, parameters))  # only its width is read, for the degrees of freedom
    solution = Solution(np.ones(1), unused, unused, None, max(counts.deviance(eta), 0.0), True)
    terms = OrthonormalTerms(found.within.design, fit, Offset(found.within.design))
    done = Fit(_POISSON, terms, Whole(lambda: iter([rows])), solution, MEAN[None])
    training = replace(panel.training, weighting=Weighting.of(counts.weights, len(eta)))
    goodness = goodness_of_fit(
        training, done, _log_rate(counts), estimate_dispersion, robust, absorbed=True
    )
    return replace(goodness, parameters=parameters)


def _sandwich(
    found: _Estimates, goodness: GoodnessOfFit, errors: ErrorOptions, rows: float, copies: bool
) -> RobustCovariance:
    """Return the robust covariance. With `copies`, a row of weight w is w independent rows."""
    within, fit, scale = found.within, found.fit, np.sqrt(goodness.dispersion)
    source = least_squares_scores(fit, within.source(found.maximum.working), errors.kind)
    divisors = scale * found.counts.weights ** (0.5 if copies and not errors.clusters else 0.0)

    def scores() -> Iterator[Scores]:
        return (Scores(at, values / divisors[at, None]) for at, values, _ in source())

    panel, bread = within.panel, fit.root * scale
    meat = panel.meat(errors, scores, fit, lambda k: small_sample_factor(errors.kind, rows, k))
    typical = np.sqrt(fit.rss / rows) / scale
    errors.warn_of_meat(panel.training, meat, bread, within.design.names, typical)
    df = min(meat.clusters) - 1 if meat.clusters and not goodness.known_dispersion else goodness.df
    return RobustCovariance(
        errors.kind, meat.clusters, errors.lags, float(df), bread[None], meat.root, meat.negative
    )
