"""The features that are learned with the target: cycles in dates, and large categories' effects.

Both are estimated from what a quick ridge regression on the other columns leaves unexplained.
"""

from dataclasses import replace

import numpy as np

from glassfit.core.response import Response
from glassfit.models.gp.cycle_search import find_cycles, possible_cycles
from glassfit.models.gp.cycles import Cycle
from glassfit.models.gp.features import FeatureMap
from glassfit.models.gp.level_effects import (
    FOLDS,
    Grouping,
    decorrelated,
    fit_level_effects,
    has_many_levels,
    level_codes,
    marked_with_folds,
    variance_components,
)
from glassfit.models.gp.transforms import fit_scales
from glassfit.numerics.arrays import Bools, Floats
from glassfit.tables.columns import Categorical, Numeric
from glassfit.tables.formulas.design import PlainTerms
from glassfit.tables.schema import batches
from glassfit.tables.target import Classes
from glassfit.tables.training import Training

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 20_000, 5_000_000, 2_000
_PENALTIES = np.geomspace(1e-6, 1e3, 37)
_TAIL = 0.02
# The first guess of a ratio ρ is large, so that the first fit relies on differences within levels.
_FIRST_RATIO = 10.0


def feature_width(training: Training, shrinks_levels: bool) -> int:
    """Count a category once for each level, or if it is shrunk, once for each of its features."""
    classes = len(training.target.labels) if isinstance(training.target, Classes) else 0
    shrunk = classes if classes > 2 else 1
    return sum(
        1
        if isinstance(column, Numeric)
        else (shrunk if shrinks_levels and has_many_levels(column) else len(column.levels))
        for column in training.table.schema.columns
    )


def with_target_features(
    features: FeatureMap,
    training: Training,
    values: Floats,
    y: Floats,
    response: Response | None = None,
) -> tuple[FeatureMap, Floats]:
    """Add the cycles and the levels' effects, and return the rows to fit on with them.

    The returned rows are marked with their folds, so the fit must use them in place of `values`.
    `response` has the same rows' weights, exposure and groups, if the fit has them.
    """
    used = features.in_kernel | features.weighted
    large = used & np.array([has_many_levels(column) for column in features.columns])
    dates = {
        j: column
        for j in features.numbers.tolist()
        if isinstance(column := features.columns[j], Numeric)
        and column.unit != "number"
        and possible_cycles(values[~np.isnan(values[:, j]), j], column.unit)
    }
    if not (dates or large.any()):
        return features, values
    weights, groups = np.ones(len(y)), np.arange(len(y))
    if response is not None:
        exposure = np.exp(response.offset - response.offset.max())
        y, weights = y / exposure, response.weights * exposure
        groups = groups if response.groups is None else response.groups
    weights = weights / weights.mean()
    scales = _target_scales(y, isinstance(training.target, Classes))
    targets = scales[0]
    others = replace(features, in_kernel=used & ~large, weighted=used & ~large)

    cycles: list[Cycle] = []
    for j, column in dates.items():
        others = replace(others, cycles=tuple(cycles))
        design = _Design(others, values)
        sample = np.arange(0, len(y), len(y) // _MOST_ROWS + 1)
        sample = sample[~np.isnan(values[sample, j])]
        coefficients = _ridge(design.matrix, [targets[design.rows]], weights[design.rows])[0]
        coefficients[others.layouts[2].slice_of(j)] = 0
        rest = targets[sample] - design.predict(values[sample], coefficients)
        cycles += find_cycles(j, values[sample, j], column.unit, _zone(training, column), rest)
    features, others = (replace(each, cycles=tuple(cycles)) for each in (features, others))
    if not large.any():
        return features, values

    groupings = {
        j: Grouping(level_codes(values[:, j]), len(category.levels), weights)
        for j, category in enumerate(features.columns)
        if large[j] and isinstance(category, Categorical)
    }
    # A group stays in one fold, because predictions are for new groups.
    folds = (np.random.default_rng(0).permutation(groups.max() + 1) % FOLDS)[groups]
    rest = _without_other_columns(_Design(others, values), [*groupings.values()], values, scales)
    values = values.copy()
    values[:, large] = marked_with_folds(values[:, large], folds)
    return replace(features, levels=fit_level_effects(groupings, rest, folds)), values


def linear_design(features: FeatureMap, values: Floats) -> Floats:
    """Return a linear model's design matrix, in which a large category has its levels' effects."""
    plain = [
        j for j, c in enumerate(features.columns) if not (features.levels and has_many_levels(c))
    ]
    blocks = [each(values[:, each.column]) for each in features.levels]
    if plain:
        blocks.append(
            PlainTerms(tuple(features.columns[j] for j in plain)).design(values[:, plain])
        )
    return np.hstack(blocks)


def _target_scales(y: Floats, are_classes: bool) -> list[Floats]:
    """Return indicators of the classes, or the target without outliers, standardised.

    A skewed target is also returned as a logarithm, since its effects may multiply.
    """
    if are_classes:
        classes = np.unique(y)
        return [_standardised(y[:, None] == (classes if len(classes) > 2 else classes[-1:]))]
    low, middle, high = np.quantile(y, [_TAIL, 0.5, 1 - _TAIL])
    offsets = y[:, None] - middle
    if low == high:
        return [_standardised(offsets)]
    scales = fit_scales(offsets)
    plain = np.clip(offsets, 2 * low - high - middle, 2 * high - low - middle)
    return [
        _standardised(each)
        for each in [plain, scales.warped(offsets)][: 1 + scales.is_warped.item()]
    ]


def _standardised(targets: Floats | Bools) -> Floats:
    centred = targets - targets.mean(axis=0)
    return centred / (np.sqrt(np.mean(centred**2)) or 1)


def _zone(training: Training, column: Numeric) -> str | None:
    """Return the name of the column's time zone, unless it has none or that is UTC."""
    series = training.table.frame[column.name]
    zone = series.dt.tz if series.dtype.kind == "M" and column.unit == "zoned date" else None
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)  # zoneinfo or pytz
    return None if name in ("UTC", "Etc/UTC") else name


class _Design:
    """The global features of evenly spaced `rows`, as a `matrix`."""

    def __init__(self, features: FeatureMap, values: Floats) -> None:
        self._features = features
        self._at_once = max(_FEWEST_ROWS, _MOST_CELLS // len(features.layouts[2].owner))
        self.rows = slice(None, None, (len(values) - 1) // min(_MOST_ROWS, self._at_once) + 1)
        self.matrix = features.inputs(values[self.rows]).shared

    def predict(self, values: Floats, coefficients: Floats) -> Floats:
        """Return the fitted values of any rows, up to a constant."""
        cuts = batches(max(1, len(values)), self._at_once)
        return np.vstack([self._features.inputs(values[c]).shared @ coefficients for c in cuts])


def _ridge(design: Floats, all_targets: list[Floats], weights: Floats) -> list[Floats]:
    """Return ridge regression's coefficients for each of the targets, without an intercept.

    The design's first column is the intercept. The penalty is chosen by generalised
    cross-validation.
    """
    root, rows = np.sqrt(weights)[:, None], len(design)
    intercept = root * design[:, :1] / np.linalg.norm(root * design[:, :1])

    def centred(columns: Floats) -> Floats:
        return root * columns - intercept @ (intercept.T @ (root * columns))

    left, sizes, right = np.linalg.svd(centred(design), full_matrices=False)
    totals = sizes**2 + rows * _PENALTIES[:, None]
    kept = sizes**2 / totals
    # Counting each degree of freedom 1.4 times guards against fits that interpolate.
    free = rows - 1 - 1.4 * kept.sum(axis=1)
    results = []
    for targets in map(centred, all_targets):
        along = left.T @ targets
        squares = np.sum(targets**2) - (kept * (2 - kept)) @ np.sum(along**2, axis=1)
        scores = np.where(free > 0, squares / np.maximum(free, 1e-9) ** 2, np.inf)
        best = len(scores) - 1 - scores[::-1].argmin()
        results.append(right.T @ ((sizes / totals[best])[:, None] * along))
    return results


def _without_other_columns(
    design: _Design, groupings: list[Grouping], values: Floats, scales: list[Floats]
) -> Floats:
    """Subtract the effects of the other columns, estimated by generalised least squares.

    Fitted without regard to the levels, a column that differs between them would take part of their
    effects. Of the target's `scales`, the one on which the effects add up best is used.
    """
    some = [each.take(design.rows) for each in groupings]
    ratios = [_FIRST_RATIO] * len(some)
    for _ in range(2):
        matrix, *samples = (
            decorrelated(each, some, ratios)
            for each in (design.matrix, *(targets[design.rows] for targets in scales))
        )
        fits = []
        for targets, coefficients in zip(
            scales, _ridge(matrix, samples, some[0].weights), strict=True
        ):
            noise, found = variance_components(
                some, targets[design.rows] - design.matrix @ coefficients
            )
            fits.append((noise, found, targets, coefficients))
        _, ratios, targets, coefficients = min(fits, key=lambda fit: fit[0])
        scales = [targets]
    return targets - design.predict(values, coefficients)
