"""Build the features of the constrained columns, with the interactions of a free fit."""

from dataclasses import replace

import numpy as np

from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.gp_state import GPState
from glassfit.models.gp.level_effects import has_many_levels
from glassfit.models.gp.signed_features import Curves, Product, SignedFeatures
from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Categorical
from glassfit.tables.encoding import indicators
from glassfit.tables.schema import batches

_SMOOTH_CURVES, _LENGTHSCALE = 7, 2.0
_ROWS, _MOST_PARTNERS, _MOST_PRODUCTS = 200, 20, 16
# An interaction is kept if its sum of squares over all the rows is this many times the noise.
_LEAST_STRENGTH = 2.0


def with_signs(features: FeatureMap, signs: Ints, free: GPState | None, rows: int) -> FeatureMap:
    """Return the features of a constrained fit to so many rows. Only `free` shows interactions."""
    own = {j: _curves(features, j) for j in features.numbers.tolist() if signs[j]}
    strengths = _interactions(free, list(own), rows) if free is not None and own else {}
    products = tuple(
        Product(
            own[j],
            _curves(features, k),
            float(np.sqrt(strength / max(s for (i, _), s in strengths.items() if i == j))),
            isinstance(features.columns[k], Categorical),
        )
        for (j, k), strength in sorted(strengths.items())
    )
    cycles = tuple(cycle for cycle in features.cycles if not signs[cycle.column])
    signed = SignedFeatures(signs, tuple(own.values()), products)
    return replace(features, cycles=cycles, signed=signed)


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


def _interactions(free: GPState, constrained: list[int], rows: int) -> dict[tuple[int, int], float]:
    """Return the strongest pairs of a constrained column and another, with their strengths.

    A strength comes from the second differences of the output, as two rows exchange both cells.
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
    strengths: dict[tuple[int, int], float] = {}
    for j in constrained:
        for k in () if free.switched_off[j] else partners:
            if k != j and (k, j) not in strengths:
                differences = output(j, k) - alone[j] - alone[k] + base
                strengths[j, k] = float(rows * precision * np.mean(differences**2) / 4)
    ranked = sorted(strengths, key=lambda pair: -strengths[pair])[:_MOST_PRODUCTS]
    return {pair: strengths[pair] for pair in ranked if strengths[pair] > _LEAST_STRENGTH}
