"""Build the features of the constrained columns, with the interactions of a free fit."""

from dataclasses import replace

import numpy as np
from scipy.spatial import distance
from sklearn.cluster import kmeans_plusplus

from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.level_effects import has_many_levels
from glassfit.models.gp.signed_features import Curves, Product, Regions, SignedFeatures
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Categorical
from glassfit.tables.encoding import indicators
from glassfit.tables.schema import batches

_SMOOTH_CURVES, _LENGTHSCALE = 7, 2.0
_ROWS, _MOST_PARTNERS, _MOST_PRODUCTS = 200, 20, 16
# An interaction is kept if its sum of squares over all the rows is this many times the noise.
_LEAST_STRENGTH, _LEAST_JOINT_STRENGTH = 2.0, 20.0
_MOST_JOINT_PRODUCTS, _MOST_REGIONS, _ROWS_A_REGION = 2, 24, 20
_ROWS_FOR_REGIONS, _ROUNDS = 2_000, 20
# The features' scale beside the strongest pair's, and a region's width in gaps between centres.
_REGION_SCALE, _REGION_WIDTH = 1.5, 0.6


def with_signs(features: FeatureMap, signs: Ints, free: GPState | None, rows: int) -> FeatureMap:
    """Return the features of a constrained fit to so many rows. Only `free` shows interactions."""
    own = {j: _curves(features, j) for j in features.numbers.tolist() if signs[j]}
    strengths, joint = _interactions(free, list(own), rows) if free and own else ({}, {})
    products = tuple(
        Product(
            own[j],
            _curves(features, k),
            float(np.sqrt(strength / max(s for (i, _), s in strengths.items() if i == j))),
            isinstance(features.columns[k], Categorical),
        )
        for (j, k), strength in sorted(strengths.items())
    )
    for j, partners in joint.items():
        assert free is not None
        if regions := _regions(features, {k: strengths[j, k] for k in partners}, free.values):
            products += (Product(own[j], regions, _REGION_SCALE, True),)
    cycles = tuple(cycle for cycle in features.cycles if not signs[cycle.column])
    signed = SignedFeatures(signs, tuple(own.values()), products)
    return replace(features, cycles=cycles, signed=signed)


def _regions(features: FeatureMap, strengths: dict[int, float], values: Floats) -> Regions | None:
    """Cluster some rows by k-means, more finely along the columns that interact more strongly."""
    axes, t = (
        [],
        np.nan_to_num(values[:: len(values) // _ROWS_FOR_REGIONS + 1] - features.reference),
    )
    for k, strength in strengths.items():
        axis = _curves(features, k)
        if not isinstance(features.columns[k], Categorical):
            axis = replace(axis, heights=axis.heights[:, :1])
        spread = np.linalg.norm(axis.of_rows(t).std(axis=0)) or 1.0
        axes.append(replace(axis, heights=axis.heights * strength**0.25 / spread))
    points = np.hstack([axis.of_rows(t) for axis in axes])
    distinct = len(np.unique(points, axis=0))
    if (count := min(_MOST_REGIONS, distinct, len(t) // _ROWS_A_REGION)) < 3:
        return None
    centres = kmeans_plusplus(points, count, random_state=0, n_local_trials=1)[0]
    for _ in range(_ROUNDS):
        # Rounding error must not decide between two centres that are equally near.
        nearest = distance.cdist(points, centres).round(6).argmin(axis=1)
        centres = np.array([points[nearest == c].mean(axis=0) for c in np.unique(nearest)])
    unit = _REGION_WIDTH * np.median(np.sort(distance.cdist(centres, centres))[:, 1])
    return Regions(tuple(replace(a, heights=a.heights / unit) for a in axes), centres / unit)


def _curves(features: FeatureMap, j: int) -> Curves:
    """Return a category's indicators, or a number's ranks and its smoothest Matérn curves."""
    column, scales, ramps = features.columns[j], features.scales, features.ramps
    if isinstance(column, Categorical):
        cells = np.arange(-1.0, len(column.levels))
        heights = indicators(column, cells) - indicators(column, features.reference[[j]])
        return Curves(j, cells - features.reference[j], heights)
    assert scales is not None
    assert ramps is not None
    number = features.numbers.tolist().index(j)
    ends = [each[number] for each in (scales.low, scales.bulk_low, scales.bulk_high, scales.high)]
    own = ramps.column == number
    knots = np.unique(np.r_[0, ends, ramps.start[own], ramps.end[own]])
    t = np.tile(knots[:, None], len(features.numbers))
    points = np.column_stack([scales.warped(t)[:, number], scales.plain(t)[:, number]]) / np.sqrt(2)
    distances = np.sqrt(5) * np.linalg.norm(points[:, None] - points, axis=2) / _LENGTHSCALE
    kernel = points @ points.T + 2 * (1 + distances + distances**2 / 3) * np.exp(-distances)
    kernel -= kernel.mean(axis=0)
    sizes, axes = np.linalg.eigh(kernel - kernel.mean(axis=1, keepdims=True))
    smooth = (axes * np.sqrt(np.maximum(sizes, 0)))[:, :0:-1][:, :_SMOOTH_CURVES]
    heights = np.column_stack([np.linspace(0, 1, len(knots)), smooth])
    return Curves(j, knots, heights - heights[knots == 0])


def _interactions(
    free: GPState, constrained: list[int], rows: int
) -> tuple[dict[tuple[int, int], float], dict[int, list[int]]]:
    """Return the strongest pairs of a constrained column and another, with their strengths.

    A strength comes from the second differences of the output, as two rows exchange both cells.
    Return also the columns whose free partners act together, beyond those pairs, with the partners.
    """
    features, rng = free.features, np.random.default_rng(0)
    first, second = (free.values[rng.integers(len(free.y), size=_ROWS)] for _ in range(2))

    def output(*columns: int) -> Floats:
        mixed = np.where(np.isin(np.arange(first.shape[1]), columns), second, first)
        cuts = batches(_ROWS, free.batch_rows)
        return np.concatenate([free.outputs(mixed[some]).means[:, 0] for some in cuts])

    usable = [
        k
        for k, column in enumerate(features.columns)
        if (features.in_kernel[k] and not free.switched_off[k])
        and (
            k in features.numbers
            or (isinstance(column, Categorical) and not has_many_levels(column))
        )
    ]
    base, alone = output(), {k: output(k) for k in {*usable, *constrained}}
    partners = sorted(usable, key=lambda k: -np.std(alone[k] - base))[:_MOST_PARTNERS]
    noise = np.ones(len(free.y)) if free.relative_noise is None else free.relative_noise
    noise = noise[: len(free.left_out)]
    squares = free.left_out**2 / noise  # An extreme cell can make one of these huge.
    dispersion = float(np.minimum(squares, np.quantile(squares, 0.99, method="lower")).mean())
    precision = np.mean(1 / noise) / max(dispersion, 1e-12)

    def strength(differences: Floats) -> float:
        return float(rows * precision * np.mean(differences**2) / 4)

    pairs: dict[tuple[int, int], Floats] = {}
    for j in constrained:
        for k in () if free.switched_off[j] else partners:
            if k != j and (k, j) not in pairs:
                pairs[j, k] = output(j, k) - alone[j] - alone[k] + base
    ranked = sorted(pairs, key=lambda pair: -strength(pairs[pair]))[:_MOST_PRODUCTS]
    kept = {pair: own for pair in ranked if (own := strength(pairs[pair])) > _LEAST_STRENGTH}
    joint = {}
    for j in dict.fromkeys(j for j, _ in kept):
        if len(others := [k for i, k in kept if i == j and k not in constrained]) > 1:
            whole = output(j, *others) - alone[j] - output(*others) + base
            if strength(whole - sum(pairs[j, k] for k in others)) > _LEAST_JOINT_STRENGTH:
                joint[j] = others
    return kept, dict(list(joint.items())[:_MOST_JOINT_PRODUCTS])
