"""The deviance, log likelihood and dispersion of a log-link fit, and tests for overdispersion."""

import operator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from glassfit.models.glm.glm_state import GoodnessOfFit
from glassfit.models.glm.maximum_likelihood import Solution
from glassfit.models.glm.orthonormal_terms import offsets
from glassfit.numerics.arrays import Floats
from glassfit.numerics.irls import Rows, RowSource, fold_rows, linear_predictor
from glassfit.numerics.likelihoods import Tweedie
from glassfit.numerics.parts import Parts, add_each
from glassfit.tables.columns import Numeric
from glassfit.tables.formatting import format_number
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.target import NumericTarget

# If the variance is this many times what the model assumes, 95% intervals cover only about 92%.
_OVERDISPERSION_RATIO = 1.25


def null_log_rate(training: TrainingParts, family: Tweedie, exposure: int | None) -> float:
    """Return the logarithm of the null model's mean for one unit of exposure."""
    if exposure is None:
        assert isinstance(training.target, NumericTarget)
        return float(np.log(training.target.mean))
    column = training.schema.columns[exposure]
    assert isinstance(column, Numeric)
    top = np.log(column.high)

    def sums(part: Part) -> tuple[float, float]:
        relative = np.exp(offsets(part, exposure) - top)
        factor = part.counts * relative ** (1 - family.power)
        return float(factor @ part.y), float(factor @ relative)

    observed, exposed = training.parts.fold(sums, add_each)
    return float(np.log(observed / exposed) - top)


class _Sums(NamedTuple):
    """Weighted sums over rows. From `weight` on, they omit zeros that separation fits exactly."""

    null_deviance: float
    log_likelihood: float  # of the saturated Poisson model, or of the fitted gamma model
    weight: float
    nonzero_residuals: float
    pearson: float
    excess_variance: float  # (y − μ)² − y
    squared_means: float
    inverse_means: float


def _sums(family: Tweedie, solution: Solution, null: float, shape: float, rows: Rows) -> Floats:
    """Return the fields of `_Sums` for a chunk."""
    y, weights = rows.y, rows.weights
    mean = family.expand(y, linear_predictor(family, solution.parameters, rows)).mean
    counted = weights if solution.ruled_out is None else weights * ~solution.ruled_out(rows)[0]
    log_likelihoods, poisson = np.zeros(len(y)), np.zeros((3, len(y)))
    if family.power == 1:
        log_likelihoods = special.xlogy(y, y) - y - special.gammaln(y + 1)
        poisson = np.array([(y - mean) ** 2 - y, mean**2, 1 / mean])
    elif shape:
        log_likelihoods = stats.gamma.logpdf(y, shape, scale=mean / shape)
    null_deviances = family.expand(y, rows.offset + null).deviance
    nonzero = np.abs(y - mean) > 1e-9 * mean
    pearson = ((y - mean) / mean ** (family.power / 2)) ** 2
    of_counted = np.vstack([np.ones(len(y)), nonzero, pearson, poisson]) @ counted
    return np.r_[null_deviances @ weights, log_likelihoods @ weights, of_counted]


def goodness_of_fit(
    training: TrainingParts,
    family: Tweedie,
    sources: Parts[RowSource],
    solution: Solution,
    null: float | None,
    estimate_dispersion: bool,
) -> GoodnessOfFit:
    """Measure a fit in one pass. `null` is the `null_log_rate`, or None without an intercept."""
    count, deviance = training.weighting.total, solution.deviance
    # This is the estimate of the gamma's shape that R uses for the log likelihood.
    shape = count / deviance if family.power == 2 and deviance > 0 else 0.0
    work = partial(_sums, family, solution, null or 0.0, shape)
    sums = _Sums(*fold_rows(sources, work, operator.add).tolist())
    result = GoodnessOfFit(
        count=count,
        parameters=len(solution.parameters),
        null_parameters=int(null is not None),
        deviance=deviance,
        null_deviance=max(sums.null_deviance, 0.0),
        log_likelihood=np.nan,
    )
    df = sums.weight - solution.root.shape[1]
    if not estimate_dispersion:
        if df > 0:
            _check_overdispersion(training, sums, df)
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


def _check_overdispersion(training: TrainingParts, sums: _Sums, df: float) -> None:
    """Test a Poisson fit. A score test supports Pearson's, which is weak if some means are tiny."""
    ratio, score = sums.pearson / df, sums.excess_variance / np.sqrt(2 * sums.squared_means)
    pearson = (ratio - 1) * df / np.sqrt(2 * df + sums.inverse_means)
    evidence = max(score, pearson)
    found = f"the variance is {format_number(ratio, 3)} times what the Poisson model assumes"
    remedy = "Use dispersion='estimate' (quasi-Poisson)"
    if ratio > _OVERDISPERSION_RATIO and evidence > 3:
        training.caution(
            f"The fit is overdispersed: {found}, so standard errors and intervals should be about "
            f"{format_number(np.sqrt(ratio), 3)} times as wide. {remedy}."
        )
    elif ratio > 1 and evidence > 2:
        training.remark(f"There is some sign of overdispersion: {found}. {remedy} to allow for it.")
    elif pearson < -3:
        training.remark(f"The fit is underdispersed: {found}. {remedy} for narrower intervals.")
    else:
        training.remark(f"There is no clear sign of overdispersion: {found}.")
