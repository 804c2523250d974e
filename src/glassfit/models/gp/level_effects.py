"""The effects of the levels of a large category, shrunk toward the average by empirical Bayes.

Each level has a random effect u ~ N(0, ρσ²), and each row the noise variance σ². A level with n
rows whose mean is r̄ then has

    E[u] = r̄ nρ / (1 + nρ)          Var[u] = ρσ² / (1 + nρ)

A training row's own target must not enter its feature, or the model would trust the feature too
much. So the rows are split into folds, and each takes its effect from the other folds.
"""

from dataclasses import dataclass

import numpy as np

from glassfit.numerics.arrays import Floats, Ints
from glassfit.tables.columns import Categorical, Column

MOST_INDICATORS = 100
FOLDS = 5
_BACKFITTING_PASSES = 5
_FOLD_STEP = 1 / 16
_RATIOS = np.geomspace(1e-6, 1e5, 221)
# Unless this many rows repeat a level, the levels' effects cannot be told apart from noise.
_FEWEST_REPEATS = 10
# Effects are standardised, unless they are smaller than this share of the noise.
_LEAST_SCALE = 0.2


def has_many_levels(column: Column) -> bool:
    """Return whether a column is a category with too many levels for an indicator each."""
    return isinstance(column, Categorical) and len(column.levels) > MOST_INDICATORS


@dataclass(frozen=True)
class LevelEffects:
    """One column's features: the effect of each level on each output, standardised.

    `effects` has shape (1 + folds, levels + 1, outputs). Its first table is for new rows, and each
    of the others leaves out one fold. The last level stands for an unseen one, and has no effect.
    `variances` are those of the effects, `usual_variance` is their mean over the training rows, and
    `ratio` is ρ.
    """

    saved_name = "LevelEffects"

    column: int
    effects: Floats
    variances: Floats
    usual_variance: Floats
    ratio: Floats

    def __post_init__(self) -> None:
        shape = self.variances.shape
        if not (len(shape) == 3 and self.effects.shape == shape):
            raise ValueError("the levels' effects do not match their variances")
        if not self.usual_variance.shape == self.ratio.shape == shape[2:]:
            raise ValueError("the levels' effects do not match the outputs")

    def __call__(self, cells: Floats) -> Floats:
        """Return the features for coded cells, which in training rows are marked with a fold."""
        return self.effects[_places(cells)]

    def variance_of(self, cells: Floats) -> Floats:
        """Return the variances of those features."""
        return self.variances[_places(cells)]


def _places(cells: Floats) -> tuple[Ints, Ints]:
    codes = level_codes(cells)
    return np.rint((cells - codes) / _FOLD_STEP).astype(np.int64), codes


def level_codes(cells: Floats) -> Ints:
    """Return the positions of the levels, without any marks of folds."""
    return np.floor(cells).astype(np.int64)


def marked_with_folds(cells: Floats, folds: Ints) -> Floats:
    """Record each training row's fold in the fractional part of its coded levels."""
    return cells + _FOLD_STEP * (folds[:, None] + 1)


@dataclass(frozen=True)
class Grouping:
    """The level of each row in one column, with the number of levels and the rows' weights."""

    codes: Ints
    levels: int
    weights: Floats

    def take(self, rows: Ints | slice) -> "Grouping":
        """Return some of the rows."""
        return Grouping(self.codes[rows], self.levels, self.weights[rows])

    def sums(self, targets: Floats) -> Floats:
        """Return each level's weighted sum of each output, and zeros for an unseen level."""
        sums = [np.bincount(self.codes, self.weights * y, self.levels + 1) for y in targets.T]
        return np.column_stack(sums)

    @property
    def sizes(self) -> Floats:
        """Each level's total weight, with shape (levels + 1, 1)."""
        return self.sums(np.ones((len(self.codes), 1)))


@dataclass(frozen=True)
class _Components:
    """For each output, the mean over the levels, the ratio ρ and the noise variance σ²."""

    mean: Floats
    ratio: Floats
    noise: Floats

    def effects(self, grouping: Grouping, targets: Floats) -> Floats:
        return grouping.sums(targets - self.mean) * self.ratio / (1 + grouping.sizes * self.ratio)

    def variances(self, grouping: Grouping) -> Floats:
        return self.noise * self.ratio / (1 + grouping.sizes * self.ratio)


def _components(grouping: Grouping, targets: Floats) -> _Components:
    """Estimate ρ by the posterior mean of log ρ under a flat prior on √ρ, with σ² profiled out."""
    sizes, rows = grouping.sizes[:, 0], len(targets)
    means = grouping.sums(targets) / np.where(sizes > 0, sizes, 1)[:, None]
    within = grouping.weights @ (targets - means[grouping.codes]) ** 2
    # Levels of one size enter the likelihood alike. Weighted sizes are rounded to about 1%.
    seen = sizes > 0
    _, kind, counts = np.unique(
        np.rint(100 * np.log(sizes[seen])), return_inverse=True, return_counts=True
    )
    kinds = Grouping(kind, len(counts) - 1, np.ones(len(kind)))
    n = np.bincount(kind, sizes[seen]) / counts
    precision = n / (1 + _RATIOS[:, None] * n)
    first, second = precision @ kinds.sums(means[seen]), precision @ kinds.sums(means[seen] ** 2)
    mean = first / (precision @ counts)[:, None]
    squares = np.maximum(within + second - first * mean, 1e-12 * rows)
    determinant = np.log1p(_RATIOS[:, None] * n) @ counts
    log_posterior = ((np.log(_RATIOS) - determinant)[:, None] - (rows - 1) * np.log(squares)) / 2
    posterior = np.exp(log_posterior - log_posterior.max(axis=0))
    posterior /= posterior.sum(axis=0)
    ratio = np.exp(np.log(_RATIOS) @ posterior) * (rows - seen.sum() >= _FEWEST_REPEATS)
    noise = np.sum(posterior * squares, axis=0) / (rows - 1)
    return _Components(np.sum(posterior * mean, axis=0), ratio, noise)


def _backfit(
    groupings: list[Grouping], targets: Floats, known: list[_Components] | None = None
) -> tuple[list[Floats], list[_Components]]:
    """Estimate each column's effects from what the others leave, and its components if unknown."""
    effects = [np.zeros((each.levels + 1, targets.shape[1])) for each in groupings]
    for _ in range(_BACKFITTING_PASSES if len(groupings) > 1 else 1):
        components = []
        for j, grouping in enumerate(groupings):
            targets = targets + effects[j][grouping.codes]
            components.append(known[j] if known else _components(grouping, targets))
            effects[j] = components[j].effects(grouping, targets)
            targets -= effects[j][grouping.codes]
    return effects, components


def variance_components(groupings: list[Grouping], targets: Floats) -> tuple[float, list[float]]:
    """Return the noise variance σ², and each column's ratio ρ, averaged over the outputs."""
    components = _backfit(groupings, targets)[1]
    return float(components[-1].noise.mean()), [float(each.ratio.mean()) for each in components]


def decorrelated(columns: Floats, groupings: list[Grouping], ratios: list[float]) -> Floats:
    """Subtract the share of each level's mean that leaves its rows' errors independent.

    This is exact for one grouping, and an approximation for several.
    """
    for grouping, ratio in zip(groupings, ratios, strict=True):
        sizes = grouping.sizes
        share = 1 - 1 / np.sqrt(1 + ratio * sizes)
        means = grouping.sums(columns) / np.where(sizes > 0, sizes, 1)
        columns = columns - (share * means)[grouping.codes]
    return columns


def fit_level_effects(
    groupings: dict[int, Grouping], targets: Floats, folds: Ints
) -> tuple[LevelEffects, ...]:
    """Return the effects for each column, by its position, from all rows and without each fold."""
    whole = list(groupings.values())
    effects, components = _backfit(whole, targets)
    tables, samples = [effects], [whole]
    for fold in range(FOLDS):
        rows = np.flatnonzero(folds != fold)
        others = [each.take(rows) for each in whole]
        tables.append(_backfit(others, targets[rows], components)[0])
        samples.append(others)
    results = []
    for j, (column, grouping) in enumerate(groupings.items()):
        # All the outputs together have a variance of 1, as a standardised numeric column has.
        variance = effects[j][grouping.codes].var(axis=0) + _LEAST_SCALE**2 * components[j].noise
        scale = np.sqrt(variance.sum())
        variances = np.array([components[j].variances(each[j]) for each in samples]) / scale**2
        results.append(
            LevelEffects(
                column,
                np.array([table[j] for table in tables]) / scale,
                variances,
                variances[folds + 1, grouping.codes].mean(axis=0),
                components[j].ratio,
            )
        )
    return tuple(results)
