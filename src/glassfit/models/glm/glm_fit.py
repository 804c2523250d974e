"""From the training table to a fitted GLM: one function for each kind of model."""

from dataclasses import replace

import numpy as np
from scipy import special
from sklearn.exceptions import ConvergenceWarning

from glassfit.errors import GlassfitError
from glassfit.models.glm.dispersion import goodness_of_fit, null_log_rate
from glassfit.models.glm.firth import fit_firth
from glassfit.models.glm.glm_state import MEAN, GLMRegressorState, GoodnessOfFit, LogisticState
from glassfit.models.glm.maximum_likelihood import Predictor, Solution, fit_maximum_likelihood
from glassfit.models.glm.orthonormal_terms import OrthonormalTerms, offsets
from glassfit.models.glm.separation_messages import warn_of_separated_classes, warn_of_zeros
from glassfit.models.linear import fit_warnings, ols_fit
from glassfit.numerics.arrays import Floats
from glassfit.numerics.fit_statistics import gaussian_log_likelihood
from glassfit.numerics.irls import RowSource
from glassfit.numerics.least_squares.solution import LeastSquares
from glassfit.numerics.likelihoods import Multinomial, Tweedie
from glassfit.numerics.parts import Parts
from glassfit.tables.formatting import format_number
from glassfit.tables.formulas.design import Design
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.target import Classes

MAX_COEFFICIENTS = 3_000


def fit_identity_link(training: TrainingParts, design: Design, level: float) -> GLMRegressorState:
    """Fit the Gaussian family, which needs only least squares."""
    _check_size(design)
    _describe_weights(training, estimate_dispersion=True)
    count = training.weighting.total
    fit, moments = ols_fit.solve(design, training.parts)
    fit_warnings.warn_of_fit(training, design, fit)
    df = np.nan if fit.exact or count <= fit.rank else count - fit.rank
    goodness = GoodnessOfFit(
        count=count,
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
    return GLMRegressorState(design, basis, moments.steps, predictors, goodness, level, 0.0, None)


def fit_log_link(
    training: TrainingParts,
    design: Design,
    likelihood: Tweedie,
    exposure: int | None,
    estimate_dispersion: bool,
    level: float,
) -> GLMRegressorState:
    """Fit the Poisson, gamma or Tweedie family. `exposure` is the position of a column."""
    log_rate = null_log_rate(training, likelihood, exposure)
    _check_size(design)
    _describe_weights(training, estimate_dispersion=estimate_dispersion)

    def log_target(part: Part) -> Part:
        offset = offsets(part, exposure)
        return replace(part, y=np.log((part.y + np.exp(offset + log_rate)) / 2) - offset)

    # Least squares on the logarithm finds the aliased terms, and gives starting values.
    guess, moments = ols_fit.solve(design, training.parts.map(log_target))
    basis, start = guess.without_target(), guess.triangle @ _centred_solution(guess)[guess.kept]
    fit_warnings.warn_of_aliases(training, design, basis)
    terms = OrthonormalTerms(design, basis, exposure)
    sources = terms.sources(training)
    solution = _solve(training, likelihood, sources, start)
    null = log_rate if design.intercept else None
    goodness = goodness_of_fit(training, likelihood, sources, solution, null, estimate_dispersion)
    predictors = solution.predictors(MEAN[None], basis.root).with_dispersion(goodness.dispersion)
    state = GLMRegressorState(
        design, basis, moments.steps, predictors, goodness, level, likelihood.power, exposure
    )
    if solution.ruled_out is not None:
        warn_of_zeros(training, terms, solution.ruled_out, state.unbounded(MEAN))
    return state


def fit_logistic(
    training: TrainingParts, design: Design, firth: bool, level: float
) -> LogisticState:
    """Fit two or more classes, by maximum likelihood or with Firth's penalty."""
    assert isinstance(training.target, Classes)
    classes, count = len(training.target.labels), training.weighting.total
    _check_size(design, classes - 1)
    _describe_weights(training, firth=firth)
    # Least squares on a target of zeros finds the aliased terms.
    zeros = training.parts.map(lambda part: replace(part, y=np.zeros(len(part.y))))
    fit, moments = ols_fit.solve(design, zeros)
    basis, start = fit.without_target(), np.zeros((classes - 1) * fit.rank)
    fit_warnings.warn_of_aliases(training, design, basis)
    likelihood, terms = Multinomial(classes), OrthonormalTerms(design, basis)
    solution = _solve(training, likelihood, terms.sources(training), start, firth)
    entropy = special.entr(training.target.shares).sum() if design.intercept else np.log(classes)
    goodness = GoodnessOfFit(
        count=count,
        parameters=len(start),
        null_parameters=(classes - 1) * design.intercept,
        deviance=solution.deviance,
        null_deviance=float(2 * count * entropy),
        log_likelihood=-solution.deviance / 2,
    )
    predictors = solution.predictors(likelihood.contrasts, basis.root)
    state = LogisticState(design, basis, moments.steps, predictors, goodness, level, firth)
    if solution.ruled_out is not None:
        unbounded = np.any([state.unbounded(each) for each in state.against_first()], axis=0)
        warn_of_separated_classes(training, terms, solution.ruled_out, unbounded)
    return state


def _solve(
    training: TrainingParts,
    likelihood: Tweedie | Multinomial,
    sources: Parts[RowSource],
    start: Floats,
    firth: bool = False,
) -> Solution:
    """Find the maximum, and warn if the search did not converge."""
    if firth:
        assert isinstance(likelihood, Multinomial)
        solution = fit_firth(likelihood, sources, start)
    else:
        weighting = training.weighting
        # The search must go on long enough to reveal separation among the rows of least weight.
        row_weight = min(weighting.total / weighting.rows, 1e3 * weighting.least)
        solution = fit_maximum_likelihood(likelihood, sources, start, weighting.total, row_weight)
    if not solution.converged:
        training.caution(
            "The fit did not converge, so its estimates and standard errors may be wrong. Look for "
            "extreme values in the columns and the target, or use fewer terms.",
            ConvergenceWarning,
        )
    return solution


def _centred_solution(fit: LeastSquares) -> Floats:
    """Return the coefficients for the centred terms and the uncentred target."""
    return fit.solution + fit.target_origin * (np.arange(len(fit.solution)) == 0)


def _check_size(design: Design, predictors: int = 1) -> None:
    """Refuse a model with too many coefficients. Intercepts are not counted."""
    if (size := len(design.names) * predictors) > MAX_COEFFICIENTS:
        raise GlassfitError(
            f"The model has {size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. Use "
            "fewer columns, levels or classes."
        )


def _describe_weights(
    training: TrainingParts, *, estimate_dispersion: bool = False, firth: bool = False
) -> None:
    """Say what the sample weights mean, and warn if another meaning would change the results."""
    weighting = training.weighting
    text = (
        "The weights of the rows are counts (frequency weights): a row of weight w stands for w "
        f"identical rows, {format_number(weighting.total, 6)} in all."
    )
    if weighting.fractional:
        estimates = (
            "Firth's estimates depend on their scale too."
            if firth
            else "The estimates are still valid."
        )
        training.caution(
            f"{text} Some are not whole numbers. If they are survey or balancing weights, the "
            f"standard errors, tests and intervals are not valid. {estimates}"
        )
    elif estimate_dispersion and weighting.total > weighting.rows:
        factor = format_number(np.sqrt(weighting.total / weighting.rows), 2)
        training.caution(
            f"{text} If instead each row is an average of w observations, such as a mean claim or "
            f"a rate, the estimates are still valid, but the standard errors should be about "
            f"{factor} times as large. To get those, divide the weights by their mean."
        )
    elif weighting.uneven:
        training.remark(text)
