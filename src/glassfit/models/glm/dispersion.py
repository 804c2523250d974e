"""The null model, log likelihood and dispersion of a fit, and tests for overdispersion."""

import operator
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special, stats

from glassfit.models.glm.glm_inference import Fit
from glassfit.models.glm.goodness_of_fit import GoodnessOfFit
from glassfit.models.glm.maximum_likelihood import Solution
from glassfit.models.glm.orthonormal_terms import Offset
from glassfit.models.glm.root_search import increasing_root
from glassfit.numerics.arrays import Floats
from glassfit.numerics.irls import Rows, fold_rows, linear_predictor
from glassfit.numerics.likelihoods import Binomial, NegativeBinomial, Tweedie
from glassfit.tables.formatting import format_number
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.target import Classes

_Family: TypeAlias = Tweedie | NegativeBinomial | Binomial

# If the variance is this many times what the model assumes, 95% intervals cover only about 92%.
_OVERDISPERSION_RATIO = 1.25


def null_intercept(training: TrainingParts, family: _Family, offset: Offset) -> float:
    """Return the intercept of the model that has no other term but the offset."""
    target = training.target
    mean = target.shares[1] if isinstance(target, Classes) else target.mean
    start = float(family.link(np.array(mean)))
    if not offset:
        return start
    if isinstance(family, Tweedie):
        return _null_log_rate(training, family.power, offset)

    def derivatives(intercept: float, part: Part) -> Floats:
        with np.errstate(all="ignore"):
            each = family.expand(part.y, offset.of(part) + intercept)
        return np.array([-each.score, each.curvature]) @ part.counts

    def equation(intercept: float) -> tuple[float, float]:
        value, slope = training.parts.fold(partial(derivatives, intercept), operator.add)
        return value, slope

    total = training.parts.fold(lambda part: offset.of(part) @ part.counts, operator.add)
    return increasing_root(equation, start - total / training.weighting.total, (-np.inf, np.inf))


def _null_log_rate(training: TrainingParts, power: float, offset: Offset) -> float:
    def log_sums(part: Part) -> Floats:
        known = offset.of(part)
        with np.errstate(divide="ignore"):
            logs = np.log(part.counts) + (1 - power) * known + np.array([np.log(part.y), known])
            return special.logsumexp(logs, axis=1)

    observed, exposed = training.parts.fold(log_sums, lambda a, b: np.logaddexp(a, b))
    return float(observed - exposed)


class _Sums(NamedTuple):
    """Weighted sums over rows. From `observations` on, they omit rows that separation fits."""

    null_deviance: float
    log_likelihood: float  # of the saturated model, or of the fitted gamma model
    fractions: float  # the rows whose successes or trials are not whole numbers
    observations: float
    nonzero_residuals: float
    pearson: float
    pearson_kurtosis: float  # what the variance of Pearson's χ² has beyond 2 for each row
    excess_variance: float  # the score for overdispersion, which for Poisson is (y − μ)² − y
    excess_information: float


def _sums(family: _Family, solution: Solution, null: float, shape: float, rows: Rows) -> Floats:
    """Return the fields of `_Sums` for a chunk."""
    y, weights = rows.y, rows.weights
    eta = linear_predictor(family, solution.parameters, rows)
    mean = family.expand(y, eta).mean
    null_deviance = family.expand(y, rows.offset + null).deviance @ weights
    kept = np.ones(len(y), bool) if solution.ruled_out is None else ~solution.ruled_out(rows).any(0)
    nonzero = np.abs(y - mean) > 1e-9 * mean
    if isinstance(family, Binomial):
        variance = np.maximum(mean * family.mean(-eta), 1e-300)
        pearson = weights * (y - mean) ** 2 / variance
        kurtosis = (1 / variance - 6) / weights
        # Tarone's score, to which a single trial adds nothing.
        excess = weights * (pearson - 1 - (y - mean) * (1 - 2 * mean) / variance)
        several = weights > 1
        checks = [kurtosis, np.where(several, excess, 0), several * 2 * weights * (weights - 1)]
        counts = np.array([y * weights, weights])
        fractions = (np.abs(counts - counts.round()) > 1e-3).any(axis=0).sum()
        of_kept = np.vstack([np.ones(len(y)), nonzero, pearson, *checks]) @ kept
        return np.r_[null_deviance, _saturated_binomial(y, weights).sum(), fractions, of_kept]
    log_likelihoods, poisson = np.zeros(len(y)), np.zeros((3, len(y)))
    if isinstance(family, NegativeBinomial):
        log_likelihoods = _saturated_negative_binomial(y, family.theta)
        pearson = (y - mean) ** 2 / family.variance(mean)
    else:
        pearson = ((y - mean) / mean ** (family.power / 2)) ** 2
        if family.power == 1:
            log_likelihoods = special.xlogy(y, y) - y - special.gammaln(y + 1)
            poisson = np.array([1 / mean, (y - mean) ** 2 - y, 2 * mean**2])
        elif shape:
            log_likelihoods = stats.gamma.logpdf(y, shape, scale=mean / shape)
    of_kept = np.vstack([np.ones(len(y)), nonzero, pearson, poisson]) @ (weights * kept)
    return np.r_[null_deviance, log_likelihoods @ weights, 0, of_kept]


def _saturated_binomial(y: Floats, trials: Floats) -> Floats:
    ways = -special.betaln(trials * y + 1, trials * (1 - y) + 1) - np.log1p(trials)
    return ways - trials * (special.entr(y) + special.entr(1 - y))


def _saturated_negative_binomial(y: Floats, theta: float) -> Floats:
    ways = -special.betaln(y + 1, theta) - np.log(y + theta)
    return ways + special.xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)


def goodness_of_fit(
    training: TrainingParts,
    fit: Fit,
    null: float | None,
    estimate_dispersion: bool,
    robust: bool,
    absorbed: bool = False,
) -> GoodnessOfFit:
    """Measure a fit in one pass. `null` is the `null_intercept`, or None without an intercept.

    `robust` says that the standard errors will not depend on the dispersion, and `absorbed` that
    the model has fixed effects.
    """
    family, solution, weighting = fit.likelihood, fit.solution, training.weighting
    assert isinstance(family, _Family)
    count, deviance = float(weighting.rows) if fit.trials else weighting.total, solution.deviance
    # This is the estimate of the gamma's shape that R uses for the log likelihood.
    shape = count / deviance if family == Tweedie(2.0) and deviance > 0 else 0.0
    work = partial(_sums, family, solution, null or 0.0, shape)
    sums = _Sums(*fold_rows(fit.sources, work, operator.add).tolist())
    result = GoodnessOfFit(
        count=count,
        rows=weighting.rows,
        parameters=len(solution.parameters),
        null_parameters=int(null is not None),
        deviance=deviance,
        null_deviance=max(sums.null_deviance, 0.0),
        log_likelihood=np.nan,
    )
    df = sums.observations - solution.root.shape[1]
    if not estimate_dispersion:
        if sums.fractions:
            _describe_fractions(training, robust)
            return result
        if df > 0 and sums.excess_information:
            _check_overdispersion(training, sums, df, fit.trials, robust, absorbed)
        return replace(result, log_likelihood=sums.log_likelihood - deviance / 2)
    if df <= 0 or not sums.nonzero_residuals:
        cause = (
            "The weights add up to no more than the number of terms"
            if sums.nonzero_residuals
            else "The model fits every row exactly, as happens with a constant target or with too "
            "many terms"
        )
        training.caution(f"{cause}, so there are no standard errors, tests or intervals.")
        return replace(result, dispersion=np.nan, df=np.nan)
    if shape:
        result = replace(result, log_likelihood=sums.log_likelihood)
    return replace(result, dispersion=sums.pearson / df, df=df)


def _describe_fractions(training: TrainingParts, robust: bool) -> None:
    text = "In some rows the successes (the target times the weight) or the trials are not whole"
    if robust:
        training.remark(f"{text} numbers, so there is no log likelihood or AIC.")
    else:
        training.caution(
            f"{text} numbers, so the binomial standard errors are not valid. Pass each row's "
            "number of trials as sample_weight. If the target is a share with no trials, use "
            "dispersion='estimate' or covariance='HC1'."
        )


def _check_overdispersion(
    training: TrainingParts, sums: _Sums, df: float, binomial: bool, robust: bool, absorbed: bool
) -> None:
    """Test a Poisson or binomial fit. A score test supports Pearson's, which can be weak."""
    ratio, score = sums.pearson / df, sums.excess_variance / np.sqrt(sums.excess_information)
    # With few trials in a row, the kurtosis is negative.
    pearson = (ratio - 1) * df / np.sqrt(max(2 * df + sums.pearson_kurtosis, df / 2))
    evidence, name = max(score, pearson), "binomial" if binomial else "Poisson"
    found = f"the variance is {format_number(ratio, 3)} times what the {name} model assumes"
    remedy = f"Use dispersion='estimate' (quasi-{name})"
    if ratio > _OVERDISPERSION_RATIO and evidence > 3:
        affected = "standard errors and intervals"
        if robust:
            affected = "prediction intervals (but not the robust standard errors)"
        training.caution(
            f"The fit is overdispersed: {found}, so {affected} should be about "
            f"{format_number(np.sqrt(ratio), 3)} times as wide. {remedy}"
            + ("." if binomial or absorbed else " or family='negative_binomial'.")
        )
    elif ratio > 1 and evidence > 2:
        training.remark(f"There is some sign of overdispersion: {found}. {remedy} to allow for it.")
    elif pearson < -3:
        training.remark(f"The fit is underdispersed: {found}. {remedy} for narrower intervals.")
    else:
        training.remark(f"There is no clear sign of overdispersion: {found}.")
