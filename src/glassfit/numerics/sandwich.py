"""Sandwich covariances from the scores of any fit: independent rows, clusters, or a time series.

The bread is given as a square root B of the inverse information. With the rows' scores S, each
estimator here computes a square root M of the covariance of the sum of the rows of SB. BM is then a
square root of the covariance of the estimates, so variances are sums of squares. The rows of SB are
well scaled whatever the columns' units are.
"""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import combinations
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from glassfit.numerics.arrays import Bools, Floats, Ints
from glassfit.numerics.blas_threads import one_blas_thread
from glassfit.numerics.least_squares.qr import lengths, triangularise
from glassfit.numerics.parts import Parts

ClusterFactor: TypeAlias = Literal["each", "smallest"]
"""Which G is in the factor G / (G − 1) of each term, when rows are clustered in several ways.

It is the term's own number of clusters in R's sandwich, and the smallest number in fixest.
"""

# An odd multiplier that spreads one cluster id over all 64 bits before the next is added.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
# Adding and subtracting covariances leaves eigenvalues of this relative size as rounding error.
_ROUNDING = 1e-13
_BLOCK_ROWS = 4_096


class Scores(NamedTuple):
    """A chunk of m rows of positive weight, in the order of the table.

    `rows` (m,) has their positions in their part, and `values` (m, k) their scores. A row that the
    fit passes through has a score of zero, which says nothing about its variance. `pooled` (j, k)
    may have a substitute score for each such row, which is taken to be independent of all others.
    """

    rows: Ints
    values: Floats
    pooled: Floats | None = None


ScoreSource: TypeAlias = Callable[[], Iterable[Scores]]


class Meat(NamedTuple):
    """The covariance of the summed scores, which is root root' − negative negative'.

    Attributes
    ----------
    root : (r, r)
        It is NaN if there is only one cluster.
    negative : (r, j)
        It has columns only if clustering in several ways gave negative eigenvalues. `root` alone
        is then the nearest valid covariance, and it overstates every variance a little.
    n_pooled
        The number of substitute scores.
    clusters, one_way
        For each way of clustering, its number of clusters and the `root` that it gives alone.
    """

    root: Floats
    negative: Floats
    n_pooled: int = 0
    clusters: tuple[int, ...] = ()
    one_way: tuple[Floats, ...] = ()


def independent_meat(sources: Parts[ScoreSource], width: int, factor: float = 1.0) -> Meat:
    """Return the heteroscedasticity-consistent (HC) estimate times `factor`, in one pass."""
    return serial_meat(sources, width, 0, factor)


class _Series(NamedTuple):
    """The triangle for some rows' complete windows, their first and last rows, and substitutes."""

    triangle: Floats
    head: Floats
    tail: Floats
    pooled: Floats


def serial_meat(sources: Parts[ScoreSource], width: int, lags: int, factor: float = 1.0) -> Meat:
    """Return Newey and West's estimate (HAC) times `factor`, in one pass.

    Two rows that are j apart share lags + 1 − j of the windows of lags + 1 successive rows. So the
    cross-product of the windows' sums, divided by lags + 1, has Bartlett's weights.
    """
    none, zeros = np.zeros((0, width)), np.zeros((lags, width))
    padding = _Series(np.zeros((width, width)), zeros, zeros, none)

    def last(rows: Floats) -> Floats:
        return rows[max(len(rows) - lags, 0) :]

    def join(a: _Series, b: _Series) -> _Series:
        across = _window_sums(np.vstack([a.tail, b.head]), lags)
        head, tail = np.vstack([a.head, b.head])[:lags], last(np.vstack([a.tail, b.tail]))
        triangle = _triangle(a.triangle, b.triangle, across)
        return _Series(triangle, head, tail, np.vstack([a.pooled, b.pooled]))

    def summarise(source: ScoreSource) -> _Series:
        chunks = (
            _Series(_window_sums(rows, lags), rows[:lags], last(rows), _or(pooled, none))
            for _, rows, pooled in source()
        )
        return reduce(join, chunks, _Series(none, none, none, none))

    series = reduce(join, [padding, sources.fold(summarise, join), padding])
    root = _triangle(np.sqrt(factor / (lags + 1)) * series.triangle, series.pooled).T
    return Meat(root, root[:, :0], len(series.pooled))


def _window_sums(rows: Floats, lags: int) -> Floats:
    """Return the sum of each run of lags + 1 successive rows."""
    if lags == 0:
        return rows
    totals = np.cumsum(np.pad(rows, ((1, 0), (0, 0))), axis=0)
    return totals[lags + 1 :] - totals[: max(len(rows) - lags, 0)]


def clustered_meat(
    parts: Parts[tuple[ScoreSource, Ints]],
    width: int,
    ways: int = 1,
    factor: float = 1.0,
    cluster_factor: ClusterFactor = "each",
) -> Meat:
    """Return the clustered estimate times `factor` and G / (G − 1).

    Each part comes with its rows' cluster ids (rows, ways). A cluster may have rows in several
    parts, and G counts only the clusters that have scores. Several ways are combined by inclusion
    and exclusion (Cameron, Gelbach and Miller), with one pass for each term.
    """
    subsets = [s for size in range(1, ways + 1) for s in combinations(range(ways), size)]
    terms = [_cluster_triangle(parts, width, subset) for subset in subsets]
    counts, pooled = tuple(count for _, count, _ in terms[:ways]), terms[0][2]
    if min(counts) < 2:
        return Meat(np.full((width, width), np.nan), np.zeros((width, 0)), len(pooled), counts)

    def adjusted(triangle: Floats, count: int) -> Floats:
        count = count if cluster_factor == "each" else min(counts)
        return _triangle(np.sqrt(factor * count / (count - 1)) * triangle, pooled).T

    roots = [adjusted(triangle, count) for triangle, count, _ in terms]
    root, negative = roots[0], roots[0][:, :0]
    if ways > 1:
        total = sum((-1) ** (len(s) + 1) * r @ r.T for s, r in zip(subsets, roots, strict=True))
        values, vectors = np.linalg.eigh(total)
        values[np.abs(values) <= _ROUNDING * sum(np.sum(r * r) for r in roots)] = 0.0
        root = vectors * np.sqrt(np.maximum(values, 0))
        negative = vectors[:, values < 0] * np.sqrt(-values[values < 0])
    return Meat(root, negative, len(pooled), counts, tuple(roots[:ways]))


def without_negative_eigenvalues(meat: Meat, bread: Floats) -> Meat:
    """Return the meat for which the estimates' covariance has its negative eigenvalues set to zero.

    This is the repair of Cameron, Gelbach and Miller. `bread` (r, r) must be invertible. No
    variance becomes smaller, but the result depends on the units of the estimates.
    """
    # With the largest variances first, the small eigenvalues keep their digits.
    bread = bread[np.argsort(-lengths(bread.T), kind="stable")]
    total = meat.root @ meat.root.T - meat.negative @ meat.negative.T
    values, vectors = np.linalg.eigh(bread @ total @ bread.T)
    added = np.linalg.solve(bread, vectors * np.sqrt(np.maximum(-values, 0)))
    values, vectors = np.linalg.eigh(total + added @ added.T)
    values[values <= 1e-10 * values[-1]] = 0.0
    return meat._replace(root=vectors * np.sqrt(values), negative=meat.negative[:, :0])


def confined_estimates(bread: Floats, root: Floats, clusters: int, negligible: float) -> Bools:
    """Mark the rows of `bread` that are in a combination of terms that is zero outside one cluster.

    `root` is the one-way estimate. The residuals are orthogonal to such a combination within that
    cluster, so no cluster's score shows its sampling error. The meat then has a lower rank than the
    G − 1 that G clusters allow.
    """
    if root.size and np.isfinite(root).all():
        directions, singular_values, _ = np.linalg.svd(root)
        unseen = singular_values <= negligible
        if np.count_nonzero(~unseen) < clusters - 1:
            return lengths((bread @ directions[:, unseen]).T) > 1e-6 * lengths(bread.T)
    return np.zeros(len(bread), dtype=bool)


def sandwich_std(positive: Floats, negative: Floats) -> Floats:
    """Return the standard errors of m estimates, from their rows of the two roots (m, …).

    Where the variance is not positive, return the standard error under the nearest valid
    covariance.
    """
    std = lengths(positive.T)
    if not negative.size:
        return std
    with np.errstate(invalid="ignore", divide="ignore"):
        share = 1 - (lengths(negative.T) / std) ** 2
    return std * np.sqrt(np.where(share > 0, share, 1))


class _Clusters(NamedTuple):
    """The ids (g,) and summed scores (g, k) of g clusters, and some substitute scores."""

    ids: Ints
    sums: Floats
    pooled: Floats


def _cluster_triangle(
    parts: Parts[tuple[ScoreSource, Ints]], width: int, subset: tuple[int, ...]
) -> tuple[Floats, int, Floats]:
    """Return the triangle of the clusters' sums, their number, and the substitute scores.

    Rows are in the same cluster if they agree in all the ways in `subset`.
    """

    def summarise(clusters: _Clusters) -> tuple[Floats, int, Floats]:
        blocks = np.array_split(clusters.sums, 1 + len(clusters.sums) // _BLOCK_ROWS)
        triangle = reduce(_triangle, blocks, np.zeros((width, width)))
        return triangle, len(clusters.sums), clusters.pooled

    # There may be nearly as many clusters as rows, so their sums are spread over tasks.
    return parts.regroup(partial(_split_clusters, width, subset), _merge_clusters).fold(
        summarise, lambda a, b: (_triangle(a[0], b[0]), a[1] + b[1], np.vstack([a[2], b[2]]))
    )


def _split_clusters(
    width: int, subset: tuple[int, ...], part: tuple[ScoreSource, Ints], tasks: int
) -> list[_Clusters]:
    """Sum one part's scores by cluster, and split the clusters among `tasks` by their ids."""
    labels = reduce(lambda a, b: a * _MIXER + b, (part[1][:, j].astype(np.uint64) for j in subset))
    if labels.max(initial=0) < len(labels):  # small ids serve as positions, which saves a sort
        ids, clusters = np.arange(int(labels.max()) + 1), labels.view(np.int64)
    else:
        ids, clusters = np.unique(labels.view(np.int64), return_inverse=True)
    sums, seen = np.zeros((len(ids), width), order="F"), np.zeros(len(ids), dtype=bool)
    pooled = [np.zeros((0, width))]
    for chunk in part[0]():
        present = clusters[chunk.rows]
        for totals, column in zip(sums.T, chunk.values.T, strict=True):
            np.add.at(totals, present, column)
        seen[present] = True
        pooled.append(_or(chunk.pooled, pooled[0]))
    shares, alone = (seen & (ids % tasks == k) for k in range(tasks)), np.vstack(pooled)
    return [_Clusters(ids[own], sums[own], alone[k::tasks]) for k, own in enumerate(shares)]


def _merge_clusters(a: _Clusters, b: _Clusters) -> _Clusters:
    ids, position = np.unique(np.append(a.ids, b.ids), return_inverse=True)
    sums = np.zeros((len(ids), a.sums.shape[1]))
    sums[position[: len(a.ids)]] = a.sums
    sums[position[len(a.ids) :]] += b.sums
    return _Clusters(ids, sums, np.vstack([a.pooled, b.pooled]))


def _or(rows: Floats | None, default: Floats) -> Floats:
    return default if rows is None else rows


def _triangle(*blocks: Floats) -> Floats:
    """Return the triangle R whose R'R is the sum of the blocks' cross-products."""
    with one_blas_thread():
        return triangularise(np.vstack(blocks))
