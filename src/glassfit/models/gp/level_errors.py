"""Add the uncertainty of a large category's effects to the posterior variances.

The process takes each level's effect as a known number. Its error adds weight² × its variance,
which is larger the fewer rows the level has.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.level_effects import LevelEffects, level_codes
from glassfit.models.gp.posterior import Part, Posterior
from glassfit.models.gp.prior import Inputs
from glassfit.numerics.arrays import Floats, Ints

_LEAST_NOISE_SHARE = 0.25


def level_weights(features: FeatureMap, posterior: Posterior, rows: Inputs, column: int) -> Floats:
    """Return the rows' weights of each feature of a large category."""
    part = features.parts(np.array([column]))[0]
    starts = zip(
        range(part.local.start, part.local.stop),
        range(part.shared.start, part.shared.stop),
        strict=True,
    )
    each = [Part(slice(i, i + 1), slice(j, j + 1)) for i, j in starts]
    ones = replace(rows, local=np.ones_like(rows.local), shared=np.ones_like(rows.shared))
    return posterior.part_means(ones, each)


def _squared_weights(
    features: FeatureMap, posterior: Posterior, rows: Inputs
) -> Iterator[tuple[LevelEffects, Floats]]:
    """Yield each explained large category, with the rows' squared weights of its features."""
    for levels in features.levels:
        if features.weighted[levels.column]:
            yield levels, level_weights(features, posterior, rows, levels.column) ** 2


def add_to_output_variances(
    features: FeatureMap, posterior: Posterior, values: Floats, rows: Inputs, variance: Floats
) -> tuple[Floats, Floats]:
    """Return the `variance` of the rows' means with the levels' part, and their noise without it.

    The fitted noise includes the errors of the training rows' effects, so those are taken out.
    """
    noise = posterior.noise(rows)
    least = _LEAST_NOISE_SHARE * noise
    for levels, squares in _squared_weights(features, posterior, rows):
        own = levels.variance_of(values[:, levels.column])
        variance = variance + np.sum(squares * own, axis=1)
        noise = np.maximum(noise - squares @ levels.usual_variance, least)
    return variance, noise


def add_to_contribution_variances(
    features: FeatureMap,
    posterior: Posterior,
    values: Floats,
    rows: Inputs,
    columns: Ints,
    variances: Floats,
) -> None:
    """Add to the variances or covariances of these columns' contributions, in place.

    A contribution is the difference from the reference level, so it has the errors of both.
    """
    diagonal = variances if variances.ndim == 2 else np.einsum("rpp->rp", variances)
    for levels, squares in _squared_weights(features, posterior, rows):
        cells, reference = values[:, levels.column], features.reference[[levels.column]]
        both = levels.variance_of(cells) + levels.variance_of(reference)
        extra = np.sum(squares * both, axis=1) * (level_codes(cells) != reference)
        diagonal[:, columns == levels.column] += extra[:, None]
