"""Compare one column's distribution in two tables: how far it moved, and whether by chance."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from glassfit.numerics.arrays import Floats, Ints

_DECILES = np.arange(1, 10) / 10
# A bin that expects fewer rows than this in the smaller table is pooled with others for the test.
_FEWEST_EXPECTED = 5


class Movement(NamedTuple):
    """The population stability index, and the p-value for two samples of one population."""

    psi: float
    p_value: float


def number_movement(before: Floats, now: Floats) -> Movement:
    """Compare two numeric columns, in which NaN is a missing value.

    The index uses the earlier column's deciles. The p-value combines a chi-squared test on the
    pooled deciles, a rank-sum test, which is better at finding a shift, and a test of the share of
    missing values.
    """
    known = [np.sort(cells[~np.isnan(cells)]) for cells in (before, now)]
    missing = np.array([len(before) - len(known[0]), len(now) - len(known[1])])
    sizes, pooled = np.array([len(before), len(now)]), np.sort(np.concatenate(known))
    tests = [
        _chi_squared(_decile_counts(known, pooled)),
        _rank_sum(known[0], pooled),
        _exact_test(missing, sizes),
    ]
    counts = np.column_stack([_decile_counts(known, known[0]), missing])
    return Movement(_stability_index(counts), _smallest(tests))


def level_movement(counts: Ints, special_counts: list[Ints]) -> Movement:
    """Compare two categories, given the `counts` (2, levels) of their levels.

    Each of the `special_counts`, such as those of missing values, also gets an exact test.
    """
    tests = [_exact_test(each, counts.sum(axis=1)) for each in special_counts]
    return Movement(_stability_index(counts), _smallest([_chi_squared(counts), *tests]))


def _stability_index(counts: Ints) -> float:
    """Return Σ (now − before) log(now / before) over the bins' shares. Empty means half a row."""
    used = counts[:, counts.any(axis=0)]
    shares = used / used.sum(axis=1, keepdims=True)
    # Half a row of a small table must not exceed the share that it is compared with.
    floors = np.minimum(0.5 / used.sum(axis=1, keepdims=True), shares.max(axis=0))
    before, now = np.where(used > 0, shares, floors)
    return float(np.sum((now - before) * np.log(now / before)))


def _decile_counts(columns: list[Floats], basis: Floats) -> Ints:
    """Count sorted columns between the deciles of `basis`. A very common value is its own bin."""
    deciles = basis[(_DECILES * (len(basis) - 1)).astype(int)] if len(basis) else basis
    edges, repeats = np.unique(deciles, return_counts=True)
    ends = [
        [*np.searchsorted(cells, edges, "right"), *np.searchsorted(cells, edges[repeats > 1])]
        for cells in columns
    ]
    bounded = [[0, *own, len(cells)] for own, cells in zip(ends, columns, strict=True)]
    return np.diff(np.sort(bounded)).astype(np.int64)


def _chi_squared(counts: Ints) -> float:
    sizes = counts.sum(axis=1, keepdims=True)
    common = counts.sum(axis=0) * sizes.min() >= _FEWEST_EXPECTED * max(1, sizes.sum())
    bins = np.column_stack([counts[:, common], counts[:, ~common].sum(axis=1)])
    expected = sizes * bins.sum(axis=0) / max(1, sizes.sum())
    if expected[:, -1].min() < _FEWEST_EXPECTED:
        if not common.any():
            return _exact_test(counts[:, counts.sum(axis=0).argmax()], sizes[:, 0])
        if common.sum() == 1:
            return _exact_test(bins[:, 0], sizes[:, 0])
        bins[:, bins[:, :-1].sum(axis=0).argmin()] += bins[:, -1]
        bins = bins[:, :-1]
    return float(stats.chi2_contingency(bins).pvalue) if bins.shape[1] > 1 else np.nan


def _exact_test(counts: Ints, sizes: Ints) -> float:
    """Return twice the smaller tail of Fisher's test, or NaN if all the rows are alike."""
    total, marked = sizes.sum(), counts.sum()
    if not (0 < marked < total and sizes.all()):
        return np.nan
    tails = stats.hypergeom.sf(counts - 1, total, marked, sizes)
    return float(min(1, 2 * tails.min()))


def _rank_sum(first: Floats, pooled: Floats) -> float:
    """Return the Mann-Whitney p-value from sorted values, which SciPy would sort again.

    It is NaN where too few values differ from the commonest for the normal approximation.
    """
    total, count = len(pooled), len(first)
    values, ties = np.unique(pooled, return_counts=True)
    if min(count, total - count) * (total - ties.max(initial=0)) < _FEWEST_EXPECTED * max(1, total):
        return np.nan
    ranks = ties.cumsum() - (ties + total) / 2
    variance = count * (total - count) / (total * (total - 1)) * (ties @ ranks**2)
    return float(
        2 * special.ndtr(-abs(ranks[np.searchsorted(values, first)].sum()) / variance**0.5)
    )


def _smallest(p_values: list[float]) -> float:
    """Combine the tests that could be made, by Bonferroni's rule."""
    made = [p for p in p_values if not np.isnan(p)]
    return min(1.0, len(made) * min(made)) if made else 1.0
