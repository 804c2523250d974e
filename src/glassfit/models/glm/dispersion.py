"""The likelihood and the scatter of a model with the log link, and the check for overdispersion."""

import operator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from glassfit.models.glm.glm_base import Likelihood
from glassfit.models.glm.glm_fit import offsets
from glassfit.models.glm.maximum_likelihood import Solution
from glassfit.numerics.arrays import Floats
from glassfit.numerics.irls import Rows, RowSource, fold_rows, linear_predictor
from glassfit.numerics.likelihoods import Tweedie
from glassfit.numerics.parts import Parts, add_each
from glassfit.tables.columns import Numeric
from glassfit.tables.formatting import format_number
from glassfit.tables.partitions.training_parts import Part, TrainingParts
from glassfit.tables.target import Amount

# At this ratio of variances, a 95% interval covers only about 92%.
_CLEARLY_OVER = 1.25


def null_rate(training: TrainingParts, family: Tweedie, exposure: int | None) -> float:
    """Return the logarithm of the best single mean per unit of exposure."""
    if exposure is None:
        assert isinstance(training.target, Amount)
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
    """Weighted sums over rows. From `live` on they omit zeros that separation fits exactly."""

    null_deviance: float
    log_likelihood: float  # of the saturated Poisson model, or of the gamma fit
    live: float
    missed: float  # the rows that the fit does not pass through
    pearson: float
    excess: float  # (y − μ)² − y
    squared_means: float
    inverse_means: float


def _sums(family: Tweedie, solution: Solution, null: float, shape: float, rows: Rows) -> Floats:
    """Return the fields of `_Sums` for a chunk."""
    y, weights = rows.y, rows.weights
    mean = family.expand(y, linear_predictor(family, solution.parameters, rows)).mean
    live = weights if solution.ruled_out is None else weights * ~solution.ruled_out(rows)[0]
    likelihoods, poisson = np.zeros(len(y)), np.zeros((3, len(y)))
    if family.power == 1:
        likelihoods = special.xlogy(y, y) - y - special.gammaln(y + 1)
        poisson = np.array([(y - mean) ** 2 - y, mean**2, 1 / mean])
    elif shape:
        likelihoods = stats.gamma.logpdf(y, shape, scale=mean / shape)
    null_deviances = family.expand(y, rows.offset + null).deviance
    missed, pearson = np.abs(y - mean) > 1e-9 * mean, ((y - mean) / mean ** (family.power / 2)) ** 2
    of_live = np.vstack([np.ones(len(y)), missed, pearson, poisson]) @ live
    return np.r_[null_deviances @ weights, likelihoods @ weights, of_live]


def assess(
    training: TrainingParts,
    family: Tweedie,
    sources: Parts[RowSource],
    solution: Solution,
    null: float | None,
    estimate: bool,
) -> Likelihood:
    """Measure a fit in one pass; `estimate` says whether the dispersion is unknown.

    `null` is the `null_rate`, or None without an intercept.
    """
    count, deviance = training.weighting.total, solution.deviance
    # The gamma's shape, as R takes it for the likelihood.
    shape = count / deviance if family.power == 2 and deviance > 0 else 0.0
    work = partial(_sums, family, solution, null or 0.0, shape)
    sums = _Sums(*fold_rows(sources, work, operator.add).tolist())
    result = Likelihood(
        count=count,
        parameters=len(solution.parameters),
        null_parameters=int(null is not None),
        deviance=deviance,
        null_deviance=max(sums.null_deviance, 0.0),
        log_likelihood=np.nan,
    )
    df = sums.live - solution.root.shape[1]
    if not estimate:
        if df > 0:
            _check_poisson(training, sums, df)
        return replace(result, log_likelihood=sums.log_likelihood - deviance / 2)
    if df <= 0 or not sums.missed:
        cause = (
            "The weights add up to no more than the number of terms"
            if sums.missed
            else "The fit passes through all the rows, as it does for a constant target or with "
            "too many terms"
        )
        training.caution(f"{cause}, so there are no standard errors, tests or intervals.")
        return replace(result, dispersion=np.nan, df=np.nan)
    if shape:
        result = replace(result, log_likelihood=sums.log_likelihood)
    return replace(result, dispersion=sums.pearson / df, df=df)


def _check_poisson(training: TrainingParts, sums: _Sums, df: float) -> None:
    """Give a verdict. Two tests serve, since Pearson's is weak where some means are tiny."""
    ratio, score = sums.pearson / df, sums.excess / np.sqrt(2 * sums.squared_means)
    pearson = (ratio - 1) * df / np.sqrt(2 * df + sums.inverse_means)
    evidence = max(score, pearson)
    found = f"the counts vary {format_number(ratio, 3)} times as much as Poisson counts would"
    remedy = "Use dispersion='estimate' (quasi-Poisson)"
    if ratio > _CLEARLY_OVER and evidence > 3:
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
