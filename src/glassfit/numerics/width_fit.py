"""Learn how the size of a model's errors, and each of their tails, depend on the row.

The logarithm of the typical error is an additive model with a few interactions. Each tail of the
errors, divided by that size, then gets a quantile regression on the same terms. Every term has its
own ridge penalty, estimated from the data, so that terms which explain nothing drop out.

All iterations have a fixed length, so the result is a continuous function of the errors.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import TypeAlias

import numpy as np
from scipy import linalg, special, stats

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.conformal import upper_quantiles
from glassfit.numerics.width_terms import WidthBasis, WidthTerm, product_basis

# The shares of rows beyond the quantiles that are modelled, on each side.
MODELLED_TAILS = np.array([0.2, 0.05, 0.0125])
# The outputs are logarithms: of the typical error, then of the lower and the upper quantiles.
OUTPUTS = 1 + 2 * len(MODELLED_TAILS)

_CURVE_SEGMENTS, _PAIR_SEGMENTS, _SCREENING_BINS = 14, 3, 6
_MOST_COLUMNS, _MOST_PAIRED, _MOST_SEARCHED_FOR_PAIRS = 12, 4, 200
_MOST_IN_TAILS, _MOST_SKEWING, _LEAST_IN_TAIL = 6, 3, 5
_SIZE_STEPS, _TAIL_STEPS = 6, 5
_FIRST_VARIANCE = 0.05
# The effective number of parameters that a term must earn to keep its variance from shrinking.
_SPARSITY = 0.5
_LARGEST_RATIO, _SMALLEST_SIZE = 6.0, 0.002
# Errors of zero would send a logarithm to minus infinity. So every size is raised as if this many
# typical errors were shared among the rows: a few rows cannot show that there is no noise.
_UNSEEN_ERRORS = 8
_SMOOTHING = 0.1
_NEGLIGIBLE = 0.002

Key: TypeAlias = tuple[int, ...]
# Given the fitted logarithms and the weights, return the working residuals of Fisher scoring.
Score: TypeAlias = Callable[[Floats, Floats], Floats]


@one_blas_thread()
def fit_widths(
    inputs: Floats,
    categorical: Bools,
    errors: Floats,
    weights: Floats,
    folds: Iterable[tuple[Ints, Ints]],
) -> tuple[tuple[WidthTerm, ...], Floats]:
    """Return the terms of the average of the folds' models, and each row's held-out outputs.

    The first input is always offered to the model; the others must show some effect.
    """
    design, splits = _Design(inputs, categorical), list(folds)
    errors = errors / _typical_size(errors, weights)
    held_out = np.zeros((len(errors), OUTPUTS))
    totals: dict[Key, Floats] = {}
    for train, test in splits:
        for key, coefficients in _fit_fold(design, train, errors[train], weights[train]).items():
            # A pair's functions have a mean, which would put each fold on a scale of its own.
            block = design.block(key)
            shift = block.mean(axis=0) @ coefficients
            held_out[test] += block[test] @ coefficients - shift
            held_out += shift / len(splits)
            totals[key] = totals.get(key, 0) + coefficients
    means = {key: total / len(splits) for key, total in totals.items()}
    kept = [key for key, mean in means.items() if np.abs(mean).max(initial=0) > _NEGLIGIBLE]
    return tuple(design.term(key, means[key]) for key in kept), held_out


class _Design:
    """The candidate terms. A key names the one or two inputs of a term.

    A pair in descending order has a finer basis. Only a pair with clear evidence gets one.
    """

    def __init__(self, inputs: Floats, categorical: Bools) -> None:
        self.inputs, self.categorical = inputs, categorical
        self._built: dict[Key, tuple[tuple[WidthBasis, ...], Floats, Floats]] = {}
        ranks = stats.rankdata(np.nan_to_num(inputs, nan=-np.inf), axis=0) / (len(inputs) + 1)
        ranks[:, 0] = 0.5  # needs no screening, and rounding error would order its ties
        bins = np.where(np.isnan(inputs), _SCREENING_BINS, ranks * _SCREENING_BINS)
        self.bins = np.where(categorical, inputs + 1, bins).T.astype(np.int32, order="C")
        centred = (ranks - ranks.mean(axis=0))[:, :_MOST_SEARCHED_FOR_PAIRS]
        self.ranks = centred / centred.std(axis=0).clip(1e-6)

    def block(self, key: Key) -> Floats:
        """Return a term's functions at all rows, scaled to a total variance of 1."""
        if key not in self._built:
            size = (
                _CURVE_SEGMENTS if len(key) == 1 else _PAIR_SEGMENTS * (1 + 2 * (key[0] > key[1]))
            )
            learn = partial(WidthBasis.learn, self.inputs, size=size)
            bases = tuple(learn(j, bool(self.categorical[j])) for j in key)
            functions = product_basis(bases, self.inputs)
            variances = functions.var(axis=0)
            scaling = np.eye(len(variances))[:, variances > 1e-12]
            scaling /= np.sqrt(variances.sum() + 1e-12)
            self._built[key] = bases, scaling, functions @ scaling
        return self._built[key][2]

    def term(self, key: Key, coefficients: Floats) -> WidthTerm:
        """Return the term whose `block` has these coefficients."""
        bases, scaling, _ = self._built[key]
        return WidthTerm(bases, scaling @ coefficients)

    def screen(self, rows: Ints, residuals: Floats, weights: Floats, by_chance: float) -> list[int]:
        """Return the inputs among whose bins the residuals differ, the clearest first.

        The test is so strict that about `by_chance` inputs without any effect would pass it.
        """
        weighted = weights * (residuals - np.average(residuals, weights=weights))
        variance = np.sum(weighted**2) / np.sum(weights**2) + 1e-12
        scores, (at_rows, squares) = np.zeros(len(self.bins)), np.zeros((2, len(self.inputs)))
        at_rows[rows], squares[rows] = weighted, weights**2
        for j, bins in enumerate(self.bins):
            sums, sizes = np.bincount(bins, at_rows), np.bincount(bins, squares)
            df = max(1, int(np.count_nonzero(sizes)) - 1)
            mean_square = np.sum(sums[sizes > 0] ** 2 / sizes[sizes > 0]) / variance / df
            scores[j] = (np.cbrt(mean_square) - 1) * np.sqrt(4.5 * df)  # Wilson and Hilferty
        least = -special.ndtri(by_chance / max(len(scores), _MOST_COLUMNS))
        order = np.argsort(-scores.round(3), kind="stable").tolist()
        return [j for j in order if scores[j] > least]

    def hidden_pair(self, rows: Ints, weighted: Floats) -> list[Key]:
        """Return the pair of columns whose product best explains some residuals, if it is clear."""
        ranks = self.ranks[rows]
        products = ranks * (weighted - weighted.mean())[:, None]
        scores = np.triu((products.T @ ranks) ** 2 / ((products**2).T @ ranks**2 + 1e-9), 1)
        best = np.unravel_index(scores.round(3).argmax(), scores.shape)
        clear = scores[best] > 2 * np.log(scores.size) + 4
        return [(int(best[1]), int(best[0]))] if clear else []


@dataclass(frozen=True)
class _Fit:
    """A regression's fitted values, last residuals, and each term's coefficients and strength."""

    fitted: Floats
    residuals: Floats
    coefficients: dict[Key, Floats]
    strength: dict[Key, float]

    def useful(self) -> list[Key]:
        """Return the terms that matter, the strongest first."""
        rounded = {key: round(value, 3) for key, value in self.strength.items() if value > 0.1}
        return sorted(rounded, key=lambda key: -rounded[key])


class _Regression:
    """Fisher scoring on some terms, with MacKay's update of each term's prior variance."""

    def __init__(self, design: _Design, keys: Sequence[Key], rows: Ints, weights: Floats) -> None:
        self.keys, self.weights = list(dict.fromkeys(keys)), weights
        blocks = [np.ones((len(rows), 1)), *(design.block(key)[rows] for key in self.keys)]
        self.owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        self.matrix = np.hstack(blocks)
        rooted = self.matrix * np.sqrt(weights)[:, None]
        self.gram = rooted.T @ rooted

    def fit(self, score: Score, start: Floats | float, steps: int) -> _Fit:
        """Iterate from the fitted values `start`."""
        per_term = partial(np.bincount, self.owner, minlength=len(self.keys) + 1)
        fitted, variances = np.zeros(len(self.matrix)) + start, per_term() * 0 + _FIRST_VARIANCE
        for _ in range(steps):
            residuals = score(fitted, self.weights)
            noise = self.weights @ residuals**2 / self.gram[0, 0] + 1e-3
            variances[0] = 1e6
            penalties = noise / variances[self.owner]
            factor = linalg.cholesky(self.gram + np.diag(penalties), check_finite=False)
            root = linalg.lapack.dtrtri(factor)[0]
            solution = root @ ((self.weights * (fitted + residuals)) @ self.matrix @ root)
            fitted = self.matrix @ solution
            parameters = per_term(1 - penalties * np.sum(root**2, axis=1))
            variances = per_term(solution**2) / (parameters + _SPARSITY) + 1e-9
        strength = per_term(solution * (self.gram @ solution)) / noise
        coefficients = {key: solution[self.owner == k] for k, key in enumerate(self.keys, 1)}
        return _Fit(
            fitted, residuals, coefficients, dict(zip(self.keys, strength[1:], strict=True))
        )


def _fit_fold(design: _Design, rows: Ints, errors: Floats, weights: Floats) -> dict[Key, Floats]:
    """Return each chosen term's coefficients, as functions × outputs."""
    count = round(weights.sum(), 6)
    least = max(_SMALLEST_SIZE, _UNSEEN_ERRORS / count)
    size = _fit_size(design, rows, np.abs(errors) + least, weights)
    # Every term is kept: one that cancels part of another has no strength, but a large effect.
    result = {key: np.tile(each[:, None], OUTPUTS) for key, each in size.coefficients.items()}
    relative = errors * np.exp(-size.fitted)
    sides = relative, -relative
    above, below = (upper_quantiles(side, weights, MODELLED_TAILS) for side in sides)
    # A column can shift or skew the errors without changing their size.
    leaning = special.expit(4 * (relative - above[1])) - special.expit(4 * (-relative - below[1]))
    skewing = design.screen(rows, leaning, weights, 0.03)[:_MOST_SKEWING]
    keys = [(0,), *size.useful()[:_MOST_IN_TAILS], *((j,) for j in skewing)]
    regression = _Regression(design, keys, rows, weights)
    for side, (signed, quantiles) in enumerate([(-relative, below), (relative, above)]):
        fitted: dict[Key, Floats] = {}  # a tail with too few rows keeps the fit of the last one
        for k, (tail, quantile) in enumerate(zip(MODELLED_TAILS, quantiles, strict=True)):
            if quantile > _SMALLEST_SIZE and tail * count >= _LEAST_IN_TAIL:
                raised = np.maximum(signed, least * np.exp(-size.fitted))
                score = partial(_quantile_score, raised / quantile, tail)
                fitted = regression.fit(score, 0.0, _TAIL_STEPS).coefficients
            for key, coefficients in fitted.items():
                result.setdefault(key, np.zeros((len(coefficients), OUTPUTS)))
                result[key][:, 1 + side * len(quantiles) + k] += coefficients
    return result


def _fit_size(design: _Design, rows: Ints, sizes: Floats, weights: Floats) -> _Fit:
    """Fit the typical error to the first input, then add columns, then add pairs of them."""

    def refit(keys: list[Key], start: Floats | float) -> _Fit:
        regression = _Regression(design, [(0,), *keys], rows, weights)
        return regression.fit(partial(_size_score, sizes), start, _SIZE_STEPS)

    fit = refit([], 0.0)
    columns = design.screen(rows, fit.residuals, weights, 2.0)[:_MOST_COLUMNS]
    fit = refit([(j,) for j in columns], fit.fitted)
    strongest = sorted(key[0] for key in fit.useful()[:_MOST_PAIRED])
    hidden = design.hidden_pair(rows, weights * fit.residuals)
    return refit([*fit.useful(), *combinations(strongest, 2), *hidden], fit.fitted)


def _size_score(sizes: Floats, fitted: Floats, weights: Floats) -> Floats:
    """Return the residuals of a gamma regression with a log link, capped to resist outliers."""
    return np.minimum(sizes * np.exp(-fitted), _LARGEST_RATIO) - 1


def _quantile_score(signed: Floats, tail: float, fitted: Floats, weights: Floats) -> Floats:
    """Return the residuals of a smoothed quantile regression with a log link."""
    ratios = signed * np.exp(-fitted)
    beyond = special.expit((ratios - 1) / _SMOOTHING)
    density = weights @ (beyond * (1 - beyond) * ratios) / weights.sum() / _SMOOTHING
    return (beyond - tail) / max(density, tail)


def _typical_size(errors: Floats, weights: Floats) -> float:
    """Return the mean absolute error, with the largest errors capped unless the rest are zero."""
    sizes = np.abs(errors)
    capped = np.minimum(sizes, np.quantile(sizes, 0.98))
    return float(max(np.average(capped, weights=weights), 1e-6 * sizes.mean()))
