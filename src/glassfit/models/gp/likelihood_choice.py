"""The candidate likelihoods of a numeric target, and the choice among them by held-out loss.

Only two are fitted: Gaussian noise, and the log link with the Tweedie power 1.5. If the log link
wins, its held-out residuals choose among the powers. Student's t is never chosen automatically,
because for a skewed target it estimates something other than the mean.
"""

from collections.abc import Sequence

import numpy as np

from glassfit.core.response import POWERS, Family, Response
from glassfit.models.gp.latent_fit import LatentFit
from glassfit.models.gp.sites import GaussianTarget, LatentTarget, StudentTarget, TweedieTarget
from glassfit.models.gp.variance_calibration import plausible_rows
from glassfit.numerics.arrays import Floats
from glassfit.tables.training import Training

# If the target's standard deviation is a smaller share of its mean, the two links barely differ.
_LEAST_VARIATION = 0.2
# The gain in held-out log likelihood for which a less usual family is preferred.
_WORTHWHILE_GAIN = 3.0
_DECISIVE_GAIN, _FEWEST_ROWS_TO_DROP = 60.0, 500
_ORDER: tuple[Family, ...] = ("gaussian", "tweedie", "gamma", "poisson")


def candidate_targets(training: Training, y: Floats, response: Response) -> list[LatentTarget]:
    """Return the target under each likelihood that is to be tried, the default one first."""
    families = list(response.families)
    if len(families) > 1:
        families = [family for family in _ORDER if family in families]
    if "gaussian" in families and (y.std() < _LEAST_VARIATION * y.mean() or len(set(y[:1000])) < 3):
        families = ["gaussian"]
    weights, offset = response.weights, response.offset
    if families == ["student_t"] and np.ptp(y):
        median = np.median(y)
        deviations = np.abs(y - median)
        scale = 1.5 * np.median(deviations[deviations > 0])
        return [StudentTarget(y, weights, offset, np.array([median]), float(scale))]
    targets: list[LatentTarget] = []
    if families[0] not in POWERS:
        mean, deviation = training.standardisation(y)
        targets.append(GaussianTarget(y, weights, offset, np.array([mean]), deviation))
    for family in (family for family in families if family in POWERS):
        # The offset is centred, so that nothing depends on the exposure's units.
        relative = offset - np.log(np.average(np.exp(offset), weights=weights))
        centre = np.log([np.average(y, weights=weights)])
        targets.append(TweedieTarget(y, weights, relative, centre, 1.0, POWERS[family]))
    return targets


def family_of(target: LatentTarget) -> Family:
    """Return the name of a numeric target's likelihood."""
    if isinstance(target, TweedieTarget):
        return next(family for family, power in POWERS.items() if power == target.power)
    return "student_t" if isinstance(target, StudentTarget) else "gaussian"


def choose_fit(
    fits: Sequence[LatentFit], candidates: Sequence[LatentTarget], sizes: Sequence[int]
) -> tuple[LatentFit, LatentTarget]:
    """Warm up on samples of these sizes, and return the fit to go on with and its candidate.

    There is one fit for each link. The Gaussian one is dropped early if it is far behind. The log
    link never is, because it can lose on a small sample and still win on a larger one.
    """
    for size in sizes:
        for fit in fits:
            fit.warm_up(size)
        is_early = len(fits) > 1 and _FEWEST_ROWS_TO_DROP <= size < sizes[-1]
        if is_early and _compare_links(fits)[0] > _DECISIVE_GAIN:
            fits = fits[-1:]
    tweedies = [target for target in candidates if isinstance(target, TweedieTarget)]
    if len(candidates) == 1:
        return fits[0], candidates[0]
    with_log, (gain, sample, mean) = fits[-1], _compare_links(fits)
    if len(fits) > 1 and gain <= 0:
        return fits[0], candidates[0]
    if not len(sample):
        return with_log, tweedies[0]

    # The normal likelihood of the residuals, with a variance proportional to μ^power.
    mean = mean / sample.y.mean()
    squares = sample.weights * (sample.y / sample.y.mean() - mean) ** 2
    losses = [
        len(sample) / 2 * (np.log(np.mean(squares / mean**t.power)) + t.power * np.log(mean).mean())
        + _WORTHWHILE_GAIN * (t is not tweedies[0])
        for t in tweedies
    ]
    target = tweedies[int(np.argmin(losses))]
    with_log.target = target.take(slice(len(with_log.target)))
    return with_log, target


def _compare_links(fits: Sequence[LatentFit]) -> tuple[float, TweedieTarget, Floats]:
    """Return by how much the last fit, which has the log link, is to be preferred to the first.

    Return also the rows on which they were compared, and the last fit's held-out means for those.
    """
    means = [fit.target.take(fit.rows).expand(fit.held_out().mean).mean[0] for fit in fits]
    rows = fits[-1].target.take(fits[-1].rows)
    assert isinstance(rows, TweedieTarget)
    kept = np.flatnonzero(np.all([plausible_rows(rows.y, rows.y - each) for each in means], axis=0))
    sample, first, last = rows.take(kept), means[0][kept], means[-1][kept]
    if not len(kept):
        return 0.0, sample, last
    last = sample.balanced(last)
    gain = len(sample) * (sample.loss_of_means(first) - sample.loss_of_means(last))
    # If Gaussian noise predicts impossible values, it is the one that must be clearly better.
    return gain + (_WORTHWHILE_GAIN if first.min() < 0 else -_WORTHWHILE_GAIN), sample, last
