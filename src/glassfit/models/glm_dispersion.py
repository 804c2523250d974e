"""The likelihood and the scatter of a model with the log link, and the check for overdispersion."""

from dataclasses import replace

import numpy as np
from scipy import special, stats

from glassfit.core.estimator import Training
from glassfit.core.formatting import format_number
from glassfit.models.glm_base import Likelihood
from glassfit.numerics.arrays import Floats
from glassfit.numerics.glm.families import LogLink, RowSource
from glassfit.numerics.glm.fit import Solution

# At this ratio of variances, a 95% interval covers only about 92%.
_CLEARLY_OVER = 1.25


def null_mean(family: LogLink, y: Floats, weights: Floats, offset: Floats) -> Floats:
    """Return the best means that are proportional to the exposures."""
    exposure = np.exp(offset - offset.max())
    factor = weights * exposure ** (1 - family.power)
    return exposure * (factor @ y) / (factor @ exposure)


def assess(
    training: Training,
    family: LogLink,
    source: RowSource,
    solution: Solution,
    intercept: bool,
    estimate: bool,
) -> Likelihood:
    """Measure a fit in one pass; `estimate` says whether the dispersion is unknown."""
    parts = [(r.y, r.weights, r.offset, family.mean(solution.parameters, r)) for r in source()]
    y, weights, offset, mean = map(np.concatenate, zip(*parts, strict=True))
    count, power = float(weights.sum()), family.power
    null = null_mean(family, y, weights, offset) if intercept else np.exp(offset)
    result = Likelihood(
        count=count,
        parameters=len(solution.parameters),
        null_parameters=int(intercept),
        deviance=solution.deviance,
        null_deviance=max(float(weights @ family.deviances(y, null)), 0.0),
        log_likelihood=np.nan,
    )
    # Zeros that separation fits exactly say nothing of the scatter.
    live = weights if solution.ruled_out is None else weights * ~solution.ruled_out[0]
    df = float(live.sum()) - solution.root.shape[1]
    pearson = float(live @ ((y - mean) / mean ** (power / 2)) ** 2)
    if not estimate:
        if df > 0:
            _check_poisson(training, y, live, mean, pearson / df, df)
        saturated = weights @ (special.xlogy(y, y) - y - special.gammaln(y + 1))
        return replace(result, log_likelihood=float(saturated) - solution.deviance / 2)
    if df <= 0 or (np.abs(y - mean) <= 1e-9 * mean)[live > 0].all():
        training.caution(
            "The fit passes through all the rows, as it does for a constant target or with too "
            "many terms, so there are no standard errors, tests or intervals."
        )
        return replace(result, dispersion=np.nan, df=np.nan)
    if power == 2 and solution.deviance > 0:
        shape = count / solution.deviance  # as R takes it for the likelihood
        densities = stats.gamma.logpdf(y, shape, scale=mean / shape)
        result = replace(result, log_likelihood=float(weights @ densities))
    return replace(result, dispersion=pearson / df, df=df)


def _check_poisson(
    training: Training, y: Floats, weights: Floats, mean: Floats, ratio: float, df: float
) -> None:
    """Give a verdict. Two tests serve, since Pearson's is weak where some means are tiny."""
    score = weights @ ((y - mean) ** 2 - y) / np.sqrt(2 * weights @ mean**2)
    pearson = (ratio - 1) * df / np.sqrt(2 * df + weights @ (1 / mean))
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
