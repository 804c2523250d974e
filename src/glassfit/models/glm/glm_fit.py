"""From the training table to a fitted GLM: one function for each kind of model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from glassfit.errors import GlassfitError
from glassfit.models.glm.dispersion import goodness_of_fit, null_intercept
from glassfit.models.glm.firth import fit_firth
from glassfit.models.glm.glm_inference import Fit, Inference
from glassfit.models.glm.glm_state import MEAN, GLMRegressorState, LogisticState
from glassfit.models.glm.goodness_of_fit import GoodnessOfFit
from glassfit.models.glm.maximum_likelihood import Predictor, Solution, fit_maximum_likelihood
from glassfit.models.glm.orthonormal_terms import Offset, OrthonormalTerms
from glassfit.models.glm.separation import Family
from glassfit.models.glm.separation_messages import (
    warn_of_extreme_proportions,
    warn_of_separated_classes,
    warn_of_zeros,
)
from glassfit.models.glm.shape_parameters import fit_power, fit_theta
from glassfit.models.glm.weight_notes import describe_trials, describe_weights
from glassfit.models.linear import fit_warnings, ols_fit
from glassfit.numerics.arrays import Floats
from glassfit.numerics.fit_statistics import gaussian_log_likelihood
from glassfit.numerics.irls import RowSource, deviance_objective
from glassfit.numerics.least_squares.basis import Basis
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.likelihoods import (
    Binomial,
    BinomialLink,
    Gaussian,
    Multinomial,
    NegativeBinomial,
    Tweedie,
)
from glassfit.numerics.parts import Parts
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.target import Classes

MAX_COEFFICIENTS = 3_000
# The scores of two classes are minus and plus half of one linear predictor.
_HALVES = np.array([[-0.5], [0.5]])


def fit_identity_link(
    training: TrainingParts, design: Design, inference: Inference
) -> GLMRegressorState:
    """Fit the Gaussian family, which needs only least squares."""
    _check_size(design, inference)
    describe_weights(training, inference.errors, estimate_dispersion=True)
    count, offset = training.weighting.total, Offset(design)
    check_clusters = inference.errors.check_clusters(training)
    parts = training.parts.map(lambda part: replace(part, y=part.y - offset.of(part)))
    fit, moments = ols_fit.solve(design, parts if offset else training.parts)
    check_clusters()
    fit_warnings.warn_of_fit(training, design, fit)
    df = np.nan if fit.exact or count <= fit.rank else count - fit.rank
    goodness = GoodnessOfFit(
        count=count,
        rows=training.weighting.rows,
        parameters=fit.rank,
        null_parameters=int(design.intercept),
        deviance=fit.rss,
        null_deviance=fit.rss + fit.explained,
        log_likelihood=float(gaussian_log_likelihood(np.nan if fit.exact else fit.rss, count)),
        dispersion=fit.rss / df,
        df=df,
    )
    root = fit.root[None] * np.sqrt(goodness.dispersion)
    predictors = Predictor(_centred_solution(fit)[None], root, root[..., :0])
    basis = fit.without_target()
    state = GLMRegressorState(
        design, basis, moments.steps, predictors, goodness, inference.level, 0.0, None
    )
    if not (inference.robust or inference.profile):
        return state
    terms, unit = OrthonormalTerms(design, basis, offset), np.eye(fit.rank)
    solution = Solution(_orthonormal_solution(fit), unit, unit[:, :0], None, fit.rss, True)
    done = Fit(Gaussian(), terms, terms.sources(training), solution, MEAN[None])
    return inference.apply(training, done, state)


def fit_log_link(
    training: TrainingParts,
    design: Design,
    variance: float | Literal["power", "theta"],
    exposure: int | None,
    estimate_dispersion: bool,
    inference: Inference,
) -> GLMRegressorState:
    """Fit a family with the log link. `exposure` is the position of a column.

    `variance` is the Tweedie power, which is 1 for Poisson and 2 for gamma. Or it names what is to
    be estimated: that power, or the negative binomial's theta.
    """
    family: Tweedie | NegativeBinomial = Tweedie(1.0 if isinstance(variance, str) else variance)
    offset, first = Offset(design, exposure), family
    log_rate = null_intercept(training, family, offset)
    _check_size(design, inference)
    describe_weights(training, inference.errors, estimate_dispersion=estimate_dispersion)

    def log_target(part: Part) -> Floats:
        known = offset.of(part)
        return np.log((part.y + np.exp(known + log_rate)) / 2) - known

    setup = _prepare(training, offset, log_target, inference)

    def refit(family: Tweedie | NegativeBinomial, earlier: Solution | None) -> Solution:
        # Under separation, the start also anchors the estimates that are not finite.
        if earlier is None or earlier.ruled_out is not None:
            return _maximise(training, family, setup.sources, setup.start)
        return _maximise(training, family, setup.sources, earlier.parameters)

    shape: dict[str, Any] = {}
    measures: dict[str, Any] = {"shape_parameters": int(isinstance(variance, str))}
    if variance == "theta":
        family, solution, *theta = fit_theta(training, setup.sources, refit)
        shape = dict(zip(("theta", "theta_std_error"), theta, strict=True))
    elif variance == "power":
        family, solution, measures["log_likelihood"] = fit_power(training, setup.sources, refit)
    else:
        solution = refit(family, None)
    _warn_unless_converged(training, solution)
    null = None
    if design.intercept:
        null = log_rate if family == first else null_intercept(training, family, offset)
    done = Fit(family, setup.terms, setup.sources, solution, MEAN[None])
    goodness = goodness_of_fit(training, done, null, estimate_dispersion, inference.robust)
    power = family.power if isinstance(family, Tweedie) else 1.0
    state = _regressor_state(setup, done, replace(goodness, **measures), inference, power, **shape)
    if solution.ruled_out is not None:
        warn_of_zeros(training, setup.terms, solution.ruled_out, state.unbounded(MEAN))
    return inference.apply(training, done, state)


def fit_binomial(
    training: TrainingParts,
    design: Design,
    link: BinomialLink,
    estimate_dispersion: bool,
    inference: Inference,
) -> GLMRegressorState:
    """Fit proportions. The weight of a row is its number of trials."""
    _check_size(design, inference)
    describe_trials(training)
    family, offset, weighting = Binomial(link), Offset(design), training.weighting

    def linked_target(part: Part) -> Floats:
        return family.link((part.counts * part.y + 0.5) / (part.counts + 1)) - offset.of(part)

    setup = _prepare(training, offset, linked_target, inference)
    solution = _maximise(training, family, setup.sources, setup.start)
    _warn_unless_converged(training, solution)
    null = null_intercept(training, family, offset) if design.intercept else None
    done = Fit(family, setup.terms, setup.sources, solution, MEAN[None], trials=True)
    goodness = goodness_of_fit(training, done, null, estimate_dispersion, inference.robust)
    trials = weighting.total / weighting.rows
    even = bool(np.isclose(trials, weighting.least, rtol=1e-12, atol=0))
    state = _regressor_state(
        setup, done, goodness, inference, 1.0, link=link, trials=trials, even_trials=even
    )
    if solution.ruled_out is not None:
        unbounded = state.unbounded(MEAN)
        warn_of_extreme_proportions(training, setup.terms, solution.ruled_out, unbounded)
    return inference.apply(training, done, state)


def fit_logistic(
    training: TrainingParts, design: Design, link: BinomialLink, firth: bool, inference: Inference
) -> LogisticState:
    """Fit two or more classes, by maximum likelihood or with Firth's penalty."""
    assert isinstance(training.target, Classes)
    classes, count = len(training.target.labels), training.weighting.total
    _check_size(design, inference, classes - 1)
    describe_weights(training, inference.errors, firth=firth)
    positive = training.target.positive
    offset = Offset(design, sign=2 * positive - 1)
    # The search starts where the classes are about equally likely.
    setup = _prepare(training, offset, lambda part: -offset.of(part), inference)
    likelihood: Binomial | Multinomial = Multinomial(classes)
    contrasts, start = Multinomial(classes).contrasts, np.tile(setup.start, classes - 1)
    if classes == 2 and (link != "logit" or offset or inference.robust):
        likelihood, contrasts = Binomial(link), _HALVES
    if firth:
        solution = fit_firth(likelihood, setup.sources, start)
    else:
        solution = _maximise(training, likelihood, setup.sources, start)
    _warn_unless_converged(training, solution)
    entropy = special.entr(training.target.shares).sum() if design.intercept else np.log(classes)
    null_deviance = float(2 * count * entropy)
    if offset:
        null = null_intercept(training, Binomial(link), offset) if design.intercept else 0.0
        constant = OrthonormalTerms.constant(setup.sources)
        null_deviance = 2 * deviance_objective(likelihood, constant)(np.array([null])).loss
    goodness = GoodnessOfFit(
        count=count,
        rows=training.weighting.rows,
        parameters=len(start),
        null_parameters=(classes - 1) * design.intercept,
        deviance=solution.deviance,
        null_deviance=null_deviance,
        log_likelihood=-solution.deviance / 2,
    )
    predictors = solution.predictors(contrasts, setup.basis.root)
    shared = design, setup.basis, setup.steps, predictors, goodness, inference.level
    state = LogisticState(*shared, firth, link, positive)
    if solution.ruled_out is not None:
        unbounded = np.any([state.unbounded(each) for each in state.against_first()], axis=0)
        warn_of_separated_classes(training, setup.terms, solution.ruled_out, unbounded, link)
    done = Fit(likelihood, setup.terms, setup.sources, solution, contrasts, firth)
    return inference.apply(training, done, state)


class _Setup(NamedTuple):
    """The rows as IRLS reads them, starting values, and a typical change in each term."""

    terms: OrthonormalTerms
    sources: Parts[RowSource]
    start: Floats
    steps: Floats

    @property
    def basis(self) -> Basis:
        return self.terms.basis


def _prepare(
    training: TrainingParts,
    offset: Offset,
    guess: Callable[[Part], Floats],
    inference: Inference,
) -> _Setup:
    """Fit a guess of the linear predictor by least squares, which also finds the aliased terms."""
    design, check_clusters = offset.design, inference.errors.check_clusters(training)
    fit, moments = ols_fit.solve(design, training.parts.map(partial(_with_target, guess)))
    check_clusters()
    terms = OrthonormalTerms(design, fit.without_target(), offset)
    fit_warnings.warn_of_aliases(training, design, terms.basis)
    return _Setup(terms, terms.sources(training), _orthonormal_solution(fit), moments.steps)


def _with_target(target: Callable[[Part], Floats], part: Part) -> Part:
    return replace(part, y=target(part))


def _regressor_state(
    setup: _Setup, fit: Fit, goodness: GoodnessOfFit, inference: Inference, power: float, **own: Any
) -> GLMRegressorState:
    predictors = fit.solution.predictors(fit.contrasts, setup.basis.root)
    return GLMRegressorState(
        setup.terms.design,
        setup.basis,
        setup.steps,
        predictors.with_dispersion(goodness.dispersion),
        goodness,
        inference.level,
        power,
        setup.terms.offset.exposure,
        **own,
    )


def _maximise(
    training: TrainingParts, likelihood: Family, sources: Parts[RowSource], start: Floats
) -> Solution:
    weighting = training.weighting
    # The search must go on long enough to reveal separation among the rows of least weight.
    row_weight = min(weighting.total / weighting.rows, 1e3 * weighting.least)
    return fit_maximum_likelihood(likelihood, sources, start, weighting.total, row_weight)


def _warn_unless_converged(training: TrainingParts, solution: Solution) -> None:
    if not solution.converged:
        training.caution(
            "The fit did not converge, so its estimates and standard errors may be wrong. Look for "
            "extreme values in the columns and the target, or use fewer terms.",
            ConvergenceWarning,
        )


def _centred_solution(fit: LeastSquares) -> Floats:
    """Return the coefficients for the centred terms and the uncentred target."""
    return fit.solution + fit.target_origin * (np.arange(len(fit.solution)) == 0)


def _orthonormal_solution(fit: LeastSquares) -> Floats:
    return fit.triangle @ _centred_solution(fit)[fit.kept]


def _check_size(design: Design, inference: Inference, predictors: int = 1) -> None:
    """Refuse a model with too many coefficients. Intercepts are not counted."""
    if (size := len(design.names) * predictors) > MAX_COEFFICIENTS:
        raise GlassfitError(
            f"The model has {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. Use "
            "fewer columns, levels or classes."
        )
    inference.check_size(size)
