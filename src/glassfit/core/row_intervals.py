"""Prediction intervals that follow the row, learned from a model's held-out errors.

`numerics/width_fit.py` learns how the errors' size and skew depend on the prediction and the
columns. Here, the errors of rows that it did not see, divided by its widths, give the factor that
makes each level cover its share of rows (normalised cross-conformal prediction).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special, stats

from glassfit.core.folds import Folds
from glassfit.core.summary import Note
from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.conformal import best_floor, one_sided_factors, symmetric_factors
from glassfit.numerics.critical_values import critical_t
from glassfit.numerics.sampling import random_rows
from glassfit.numerics.width_fit import MODELLED_TAILS, OUTPUTS, fit_widths
from glassfit.numerics.width_terms import WidthBasis, WidthTerm
from glassfit.tables.columns import Categorical, Column
from glassfit.tables.formatting import format_number
from glassfit.tables.row_order import canonical_order, observation_ids

# Levels are tabulated at these normal scores. Saved files depend on them.
_SCORES = np.linspace(0, 4, 33)
_TAILS = special.ndtr(-_SCORES)
# For each modelled tail, its part in the width at each tabulated level.
_BLEND = np.array(
    [np.interp(_SCORES, -special.ndtri(MODELLED_TAILS), one) for one in np.eye(len(MODELLED_TAILS))]
)

_FOLDS = 5
_MOST_ROWS, _MOST_CELLS = 20_000, 4_000_000
_ROWS_TO_TRUST_THE_SIGN = 20
# The intervals are symmetric up to the first number of rows, and follow each tail from the second.
_ROWS_FOR_SKEW = (30, 100)
_ROWS_FOR_WIDTHS = 60
_LEAST_ZEROS, _ZERO_SEGMENTS = 5, 6
# If one bound can miss fewer rows than its half of the allowance, the other gets this part of the
# rest. All of it would make the coverage exact, but at the price of many more large misses.
_PASSED_ON = 2 / 3
# How many fewer misses the training rows may have than new rows: a share, and at least some rows.
_OPTIMISM_SHARE, _OPTIMISM_ROWS = 0.4, 12
# No bound is further from its prediction than this many times the largest held-out error.
_CEILING = 1.5
_CONSTANT, _ROUNDING = 1e-3, 1e-6
# A floor is chosen at every fourth tabulated level, and interpolated in between.
_FLOOR_LEVELS = np.arange(4, len(_SCORES), 4)


@dataclass(frozen=True)
class RowIntervals:
    """The prediction intervals of a fitted model. They hold nothing about any single row.

    Attributes
    ----------
    terms : tuple of WidthTerm
        The model of the logarithms of a row's widths. Its inputs are the prediction, the logarithm
        of the model's own standard deviation, and the coded columns.
    factors : ndarray of shape (2, levels)
        What multiplies the widths below and above the prediction, at each tabulated level.
    floors : ndarray of shape (2, levels)
        The least widths before they are multiplied by `factors`.
    ceilings : ndarray of shape (levels,)
        The largest distances from the prediction, relative to the model's own standard deviation.
    std_factor : float
        What multiplies a row's typical error to give its standard deviation.
    never_negative : bool
        Whether the bounds stop at zero.
    zero_shares : ndarray of shape (2, knots)
        Some predictions, and the share of targets near each that were exactly zero.
    rmse : float
        The root mean square of the held-out errors.
    """

    saved_name = "RowIntervals"

    terms: tuple[WidthTerm, ...]
    factors: Floats
    floors: Floats
    ceilings: Floats
    std_factor: float
    never_negative: bool
    zero_shares: Floats
    rmse: float

    def __post_init__(self) -> None:
        tables = self.factors, self.floors, np.array([self.ceilings] * 2)
        levels = all(each.shape == (2, len(_SCORES)) and not (each < 0).any() for each in tables)
        outputs = all(term.coefficients.shape[1] == OUTPUTS for term in self.terms)
        if not (
            levels and outputs and self.zero_shares.shape[:-1] == (2,) and self.zero_shares.size
        ):
            raise ValueError("the tables of the prediction intervals are impossible")

    def bounds(
        self, values: Floats, prediction: Floats, std: Floats | None, level: float
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper bounds for coded rows. Pass `std` if the fit was given one.

        The bounds enclose the prediction, unless it is negative and the target never is. They are
        then those of a prediction of zero.
        """
        centre, score = self._centre(prediction), critical_t(level)
        used = min(int(np.searchsorted(_SCORES, score, "right")) + 1, len(_SCORES))
        widths = _widths(self._outputs(values, centre, std), std, used)
        widths = np.maximum(widths, self.floors[:, None, :used]) * self.factors[:, None, :used]
        widths = np.minimum(widths, self.ceilings[:used] * (1 if std is None else std[:, None]))
        # Intervals must be nested even where the models of two tails cross.
        before, after = widths[..., :-1].max(axis=2), widths.max(axis=2)
        part = (min(score, _SCORES[-1]) - _SCORES[used - 2]) / _SCORES[1]
        below, above = (before + part * (after - before)) * max(1, score / _SCORES[-1]) ** 2
        return self._lower(centre, below, (1 - level) / 2), centre + above

    def std(self, values: Floats, prediction: Floats, std: Floats | None) -> Floats:
        """Return the standard deviation of a new observation about its prediction."""
        size = np.exp(self._outputs(values, self._centre(prediction), std)[:, 0])
        return self.std_factor * size * (1 if std is None else std)

    def note(self) -> Note:
        """Describe the intervals, for the summary."""
        shape = (
            "Each row's interval follows the size and skew of the errors of similar rows."
            if self.terms
            else "The errors are too few, or too alike, to show which kinds of row are noisier."
        )
        floor = " The target was never negative, so no bound is." * self.never_negative
        return Note(
            "Prediction intervals are cross-conformal: they come from the errors on held-out rows, "
            f"whose RMSE is {format_number(self.rmse)}. {shape}{floor}"
        )

    def _centre(self, prediction: Floats) -> Floats:
        return np.maximum(prediction, 0) if self.never_negative else prediction

    def _outputs(self, values: Floats, centre: Floats, std: Floats | None) -> Floats:
        inputs = _inputs(values, centre, std)
        return sum((term.evaluate(inputs) for term in self.terms), np.zeros((len(values), OUTPUTS)))

    def _lower(self, centre: Floats, below: Floats, tail: float) -> Floats:
        """Return the lower bound. One that is near zero must not just miss a common exact zero."""
        zero_is_likely = np.interp(centre, *self.zero_shares) > tail
        return np.where(zero_is_likely & (below > centre / 2), 0, self._centre(centre - below))


def fit_intervals(
    columns: Sequence[Column],
    values: Floats,
    y: Floats,
    prediction: Floats,
    std: Floats | None = None,
    weights: Floats | None = None,
    inflation: float = 1.0,
    groups: Ints | None = None,
    seed: int = 0,
) -> RowIntervals:
    """Learn prediction intervals from a model's held-out predictions.

    Parameters
    ----------
    columns : sequence of Column
        The columns of `values`.
    values : ndarray of shape (n_rows, n_columns)
        The coded rows, in any order.
    y, prediction : ndarray of shape (n_rows,)
        Each row's target, and its prediction by a fit that did not see it, in the target's units.
    std : ndarray of shape (n_rows,), default=None
        The model's own held-out standard deviation of each row. Errors are measured relative to
        it, so a new row keeps the model's widening, for example far from the data.
    weights : ndarray of shape (n_rows,), default=None
        How much each row counts. Only their ratios matter.
    inflation : float, default=1.0
        A factor on every width, for held-out errors that are known to be optimistic.
    groups : ndarray of shape (n_rows,), default=None
        Each row's group, if whole groups were held out. The intervals are then for new groups.
    seed : int, default=0
        The seed of the folds in which the widths are learned. Zero gives those of `Folds.random`.

    Returns
    -------
    RowIntervals
        The intervals. They are NaN if there are fewer than two rows.
    """
    weights = np.ones(len(y)) if weights is None else weights
    unit = np.ones(len(y)) if std is None else std
    never_negative = bool(len(y) >= _ROWS_TO_TRUST_THE_SIGN and y.min() >= 0)
    unknown = np.full((2, len(_SCORES)), np.nan)
    result = RowIntervals(
        (), unknown, unknown, unknown[0], np.nan, never_negative, np.zeros((2, 1)), np.nan
    )
    usable = (weights > 0) & np.isfinite(prediction) & np.isfinite(unit)
    if usable.sum() < 2:
        return result
    rmse = np.sqrt(np.average((y - prediction)[usable] ** 2, weights=weights[usable]))

    rows = _sample(values, y, np.lexsort((weights, prediction)), usable)
    values, y, unit, centre = values[rows], y[rows], unit[rows], result._centre(prediction[rows])
    ids = observation_ids(values, y)
    weights = _as_counts(weights[rows], ids)
    errors = np.divide(y - centre, unit, out=np.zeros(len(y)), where=unit > 0)
    if groups is not None:
        kept, ids = _thin_groups(errors, weights, groups[rows])
        values, y, unit, centre, errors = (a[kept] for a in (values, y, unit, centre, errors))
        weights = _as_counts(weights[kept], observation_ids(values, y))
        weights = weights / _design_effect(errors, weights, ids)
    folds = Folds.round_robin(np.random.default_rng(seed).permutation(len(ids))[ids], _FOLDS)
    terms, held_out = _fit_terms(columns, _inputs(values, centre, unit), errors, weights, folds)
    result = replace(result, terms=terms, rmse=float(rmse))
    if never_negative and np.sum(y == 0) >= _LEAST_ZEROS:
        result = replace(result, zero_shares=_zero_shares(centre, y == 0, weights))

    sizes = np.abs(errors)
    ceilings = _CEILING * np.maximum(sizes.max(), symmetric_factors(sizes, weights, 2 * _TAILS))
    # From here on, errors and widths are in the target's units. A `std` of zero means no error.
    errors, unit = errors * unit, np.where(unit > 0, unit, unit.max() or 1)
    widths, final = _widths(held_out, unit), _widths(result._outputs(values, centre, unit), unit)
    floors = _floors(errors, widths, weights, centre if never_negative else np.full(len(y), np.inf))
    widths, final = np.maximum(widths, floors[:, None]), np.maximum(final, floors[:, None])
    tails, rounding = np.array([_TAILS, _TAILS]), _ROUNDING * np.abs(errors).mean()
    if weights.sum() > _ROWS_FOR_SKEW[0]:
        below = widths[0] * one_sided_factors(-errors, widths[0], weights, _TAILS)
        missed = y[:, None] + rounding < result._lower(centre[:, None], below, _TAILS)
        for other, misses in enumerate([weights @ (errors > rounding), weights @ missed]):
            tails[other] += _PASSED_ON * (_TAILS - (misses + 1) / weights.sum()).clip(0)
    return replace(
        result,
        factors=inflation * _factors(errors, widths, final, weights, tails),
        floors=floors,
        ceilings=inflation * ceilings,
        std_factor=inflation * _std_factor(errors, np.exp(held_out[:, 0]) * unit, weights),
    )


def _fit_terms(
    columns: Sequence[Column], inputs: Floats, errors: Floats, weights: Floats, folds: Folds
) -> tuple[tuple[WidthTerm, ...], Floats]:
    """Return the model of the widths and its held-out outputs."""
    if round(weights.sum()) < _ROWS_FOR_WIDTHS or not errors.any():
        return (), np.zeros((len(errors), OUTPUTS))
    # A prediction or a standard deviation may be constant but for rounding error.
    known = ~np.isnan(inputs[:, 1])
    log_std, sizes = inputs[known, 1], np.abs(errors[known])
    inputs[:, 0] *= np.ptp(inputs[:, 0]) > _CONSTANT * np.median(sizes * np.exp(log_std))
    inputs[known, 1] = _with_exact_ties(log_std) * (np.ptp(log_std) > _CONSTANT)
    categorical = np.array([False, False, *(isinstance(c, Categorical) for c in columns)])
    return fit_widths(inputs, categorical, errors, weights, folds)


def _with_exact_ties(logarithms: Floats) -> Floats:
    """Make nearly equal values equal. Their ranks would otherwise depend on rounding error."""
    ordered = np.sort(logarithms)
    firsts = ordered[np.diff(ordered, prepend=-np.inf) > _ROUNDING / 10]
    return firsts[np.searchsorted(firsts, logarithms, "right") - 1]


def _inputs(values: Floats, centre: Floats, std: Floats | None) -> Floats:
    unit = np.ones(len(values)) if std is None else std
    return np.column_stack([centre, np.log(np.where(unit > 0, unit, np.nan)), values])


def _widths(outputs: Floats, std: Floats | None, levels: int = len(_SCORES)) -> Floats:
    """Return sides × rows × the first tabulated `levels`, before calibration."""
    widths = np.exp(np.array(np.hsplit(outputs[:, 1:], 2)) @ _BLEND[:, :levels])
    return widths if std is None else widths * std[:, None]


def _sample(values: Floats, y: Floats, tie_order: Ints, usable: Bools) -> Ints:
    """Return the positions of a limited number of usable rows, whatever order they came in."""
    rows = tie_order[usable[tie_order]]
    rows = rows[canonical_order(values[rows], y[rows])]
    most = min(_MOST_ROWS, max(_MOST_ROWS // 10, _MOST_CELLS // max(1, values.shape[1])))
    return rows[np.sort(random_rows(len(rows), most))]


def _as_counts(weights: Floats, ids: Ints) -> Floats:
    """Scale the weights so that their sum is the effective number of independent rows (Kish)."""
    weights = weights / weights.max()
    return weights * weights.sum() / np.sum(np.bincount(ids, weights) ** 2)


def _thin_groups(errors: Floats, weights: Floats, groups: Ints) -> tuple[Ints, Ints]:
    """Return the positions of about as many rows as are independent, and their groups from 0.

    With all the rows, the model of the widths would learn each group's luck.
    """
    _, first, numbers = np.unique(groups, return_index=True, return_inverse=True)
    numbers = first.argsort().argsort()[numbers]  # by first row, so that labels do not matter
    by_group = np.lexsort((np.random.default_rng(0).permutation(len(numbers)), numbers))
    step = min(round(_design_effect(errors, weights, numbers)), len(numbers) // 2)
    kept = np.sort(by_group[::step])
    return kept, np.unique(numbers[kept], return_inverse=True)[1]


def _design_effect(errors: Floats, weights: Floats, groups: Ints) -> float:
    """Return how many rows are worth one independent row, given that a group's errors are alike."""
    effects = [1.0]
    for each in (errors, np.abs(errors)):
        ranks = stats.rankdata(each)
        scores = weights * (ranks - np.average(ranks, weights=weights))
        effects.append(np.sum(np.bincount(groups, scores) ** 2) / (np.sum(scores**2) or 1))
    return max(effects)


def _zero_shares(centre: Floats, zero: Bools, weights: Floats) -> Floats:
    knots = WidthBasis.learn(centre[:, None], 0, False, _ZERO_SEGMENTS).knots
    nearness = np.array([np.interp(centre, knots, one) for one in np.eye(len(knots))]) * weights
    return np.array([knots, nearness @ zero / nearness.sum(axis=1).clip(1e-12)])


def _std_factor(errors: Floats, sizes: Floats, weights: Floats) -> float:
    """Return the factor that turns the rows' typical `sizes` of error into standard deviations.

    One error in a row with a tiny size must not decide it. So rows with small sizes count for less,
    and the standard deviations average at most the RMSE, as true ones do.
    """
    scale = np.maximum(sizes, np.quantile(sizes, 0.9))
    actual, modelled, rmse = np.sqrt(
        np.average(np.square([errors / scale, sizes / scale, errors]), 1, weights)
    )
    return float(min(actual / modelled, rmse / np.average(sizes, weights=weights)))


def _floors(errors: Floats, widths: Floats, weights: Floats, room_below: Floats) -> Floats:
    """Return the floors on the held-out `widths`, as sides × levels."""
    floors, count, endless = np.zeros((2, len(_SCORES))), weights.sum(), room_below + np.inf
    if not np.ptp(widths):
        return floors
    if round(count) < _ROWS_FOR_SKEW[1]:
        # The sides and levels share their calibration, so they must share a floor.
        widest = _on_own_side(errors, widths)
        return floors + best_floor(np.abs(errors), widest, weights, 1 / (count + 1), endless)
    for side, (signed, room) in enumerate([(-errors, room_below), (errors, endless)]):
        best = [
            best_floor(signed, widths[side, :, k], weights, _TAILS[k], room) for k in _FLOOR_LEVELS
        ]
        floors[side] = np.interp(_SCORES, _SCORES[_FLOOR_LEVELS], best)
    return floors


def _on_own_side(errors: Floats, widths: Floats) -> Floats:
    """Return each row's width at the highest level, on the side where its error lies."""
    return np.where(errors > 0, widths[1, :, -1], widths[0, :, -1])


def _factors(
    errors: Floats, held_out: Floats, final: Floats, weights: Floats, tails: Floats
) -> Floats:
    """Return the factors at which new rows fall below and above with the probabilities `tails`.

    `held_out` and `final` are the rows' widths by the fold that left them out, and by the average
    of all folds. The average is steadier, so where errors have a sharp edge the held-out factor
    would be too large for it. The factor is therefore capped where even the rows that it was
    fitted to would miss far less often than they should.
    """
    count = weights.sum()
    fewest = tails - np.maximum(_OPTIMISM_SHARE * tails, _OPTIMISM_ROWS / count)
    sided, trust = np.zeros(tails.shape), np.interp(count, _ROWS_FOR_SKEW, (0, 1))
    for side, signed in enumerate([-errors, errors] if trust else []):
        sided[side] = one_sided_factors(signed, held_out[side], weights, tails[side])
        levels = int(np.cumprod(fewest[side] * count > 1).sum())
        cap = one_sided_factors(signed, final[side], weights, fewest[side, :levels])
        sided[side, :levels] = np.minimum(sided[side, :levels], cap)
    sizes = np.abs(errors) / _on_own_side(errors, held_out)
    return trust * sided + (1 - trust) * symmetric_factors(sizes, weights, 2 * _TAILS)
