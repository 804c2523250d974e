"""Least squares on a subset of the columns, chosen by an information criterion or by its size.

A *group* is the set of terms that come from one of the user's columns. It enters or leaves whole.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from typing import Literal, TypeAlias

import numpy as np

from glassfit.models.linear.selection import stepwise
from glassfit.models.linear.selection.branch_and_bound import BUDGET, BranchAndBound, check_feasible
from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.models.linear.selection.standardise import (
    LinearFit,
    Standardised,
    independent_columns,
    standardise,
)
from glassfit.models.linear.selection.stepwise import TIE, Candidates, Subset
from glassfit.numerics import fit_statistics
from glassfit.numerics.arrays import Bools, Floats, Ints

Method: TypeAlias = Literal["exhaustive", "forward", "backward"]
Criterion: TypeAlias = Literal["aic", "bic", "adj_r2"]


@dataclass(frozen=True)
class SubsetFit(LinearFit):
    """The chosen fit, and a table of k models by ascending size. The criteria follow R's `lm`.

    For a stepwise search, the table is its path. For an exhaustive search, it has the model with
    the least RSS of each size, until no group can improve the fit. If groups have different numbers
    of terms, the chosen model may not be one of those, and then it has an extra row.
    """

    saved_name = "SubsetFit"

    steps: Ints  # the groups that were added or dropped, in order; empty if exhaustive
    chosen: int  # the chosen model's row in the table
    members: Bools  # (k, groups.max() + 1)
    terms: Ints  # (k,) the number of estimated coefficients, without the intercept
    rss: Floats  # (k,) never below the rounding error of the data
    aic: Floats  # (k,)
    bic: Floats  # (k,)
    adj_r2: Floats  # (k,)
    saturated: bool  # the columns could fit any target, so the search was made stricter
    surcharge: float  # the extra penalty that this added to AIC or BIC for each term
    max_terms: int  # the most terms that a subset was allowed
    proven: bool  # false if an exhaustive search stopped early, with the best that it had found

    @property
    def selected(self) -> Ints:
        """The chosen groups, in ascending order."""
        return np.flatnonzero(self.members[self.chosen])


def fit_subset(
    sample: Sample,
    groups: Ints,
    *,
    method: Method = "exhaustive",
    criterion: Criterion = "bic",
    size: int | None = None,
    all_sizes: bool = True,
    budget: float = BUDGET,
    may_stop_early: bool = False,
) -> SubsetFit:
    """Choose among the `groups` (p,), which are numbered from 0.

    With `size`, choose that many groups by least RSS, or fewer if no more can improve the fit.
    Otherwise a stepwise search stops at the first step that does not improve the criterion. If the
    full model is saturated, a backward search starts from the end of the forward path. Without
    `all_sizes`, the table holds only the chosen model, which is much faster.

    Raises `SearchTooLargeError` if an exhaustive search needs more work than `budget` to choose,
    unless it `may_stop_early`. The search for the other rows of the table may always stop early.
    """
    data = standardise(sample)
    pool = stepwise.make_candidates(data, groups)
    if method == "exhaustive" and pool.saturated and size is None:
        # Bounds cannot prune when the remaining columns fit any target, so the depth is limited
        # instead. Finding k of p columns reliably takes about 2k log p rows.
        findable = int(np.ceil(data.distinct / (2 * np.log(max(pool.widths.sum(), 2)))))
        pool = replace(pool, max_terms=min(pool.max_terms, findable))
    cost = pool.limit_cost
    if size is None:
        cost = cost + _criterion_cost(criterion, data.n, pool)
    if method == "exhaustive" and not may_stop_early:
        check_feasible(pool, budget)
    # A forward path finds the floor as it goes, so it need not be run to its end beforehand.
    floor = pool.target_rounding**2 if method == "forward" else _rss_floor(data, pool)
    steps, proven = [], True

    def score(subset: Subset) -> float:
        return np.log(max(subset.rss, subset.floor, floor)) + cost[subset.terms]

    if method == "exhaustive":
        search = BranchAndBound(pool, floor, budget)
        found = search.best(cost, "overall" if size is None else size, may_stop_early)
        if size is None:
            best = min(found, key=lambda s: score(s) + TIE * len(s.members))
        else:
            best = _best_of_size(found, size, floor)
        search.seeds.append(best)
        sizes: int | Literal["each"] = size if pool.saturated and size is not None else "each"
        found = search.best(pool.limit_cost, sizes, may_stop_early=True) if all_sizes else []
        table = _improving(found, floor)
        best = next((row for row in table if set(row.members) == set(best.members)), best)
        table, proven = table if best in table else [*table, best], search.proven
    else:
        path, start = stepwise.forward(pool, cost), tuple(range(len(pool.labels)))
        if method == "backward":
            start = list(path)[-1].members if pool.saturated else start
            path = stepwise.backward(pool, cost, list(start), floor)
        if size is None:
            # If two scores are equal, the smaller model wins.
            table, best = _follow_path(path, score, TIE if method == "backward" else -TIE)
            table += path if all_sizes else []
        else:
            table = list(path if all_sizes or method == "backward" else islice(path, size + 1))
            best = _best_of_size(table, size, floor)
        if table[-1].rss <= table[-1].floor:
            floor = max(floor, table[-1].floor)
        steps = list(best.members) if method == "forward" else _dropped(start, table, best)
    table = sorted(table, key=lambda row: len(row.members)) if all_sizes else [best]
    return _result(data, groups, pool, table, best, steps, floor, proven)


def _result(
    data: Standardised,
    groups: Ints,
    pool: Candidates,
    table: list[Subset],
    best: Subset,
    steps: list[int],
    floor: float,
    proven: bool,
) -> SubsetFit:
    """Fit the `best` subset by least squares, and compute the criteria of the whole `table`."""
    members = np.zeros((len(table), groups.max(initial=-1) + 1), dtype=bool)
    for row, subset in zip(members, table, strict=True):
        row[pool.labels[list(subset.members)]] = True
    chosen = table.index(best)
    columns = np.flatnonzero(members[chosen, groups])
    if len(columns) > best.terms:
        columns = columns[independent_columns(data.design[:, columns], data.rounding[columns])]
    basis, triangle = np.linalg.qr(data.design[:, columns])
    coef = np.zeros(len(groups))
    coef[columns] = np.linalg.solve(triangle, data.target @ basis)
    coef = data.unscale(coef)

    terms = np.array([subset.terms for subset in table])
    unexplained = np.maximum([subset.rss for subset in table], floor)
    rss, df_residual = unexplained * data.scale[-1] ** 2, np.maximum(data.n - 1.0 - terms, 1)
    adj_r2 = fit_statistics.adjusted_r2(unexplained, df_residual, data.n - 1)
    log_likelihood = fit_statistics.gaussian_log_likelihood(rss, data.n)
    # As in R, the intercept and the residual variance count as parameters.
    aic, bic = fit_statistics.information_criteria(log_likelihood, terms + 2.0, data.n)
    return SubsetFit(
        intercept=float(data.intercepts(coef)),
        coef=coef,
        steps=pool.labels[steps],
        chosen=chosen,
        members=members,
        terms=terms,
        rss=rss,
        aic=aic,
        bic=bic,
        adj_r2=np.where(terms > 0, adj_r2, 0.0),
        saturated=pool.saturated,
        surcharge=_extra_penalty(pool),
        max_terms=pool.max_terms,
        proven=proven,
    )


def _criterion_cost(criterion: Criterion, n: int, pool: Candidates) -> Floats:
    """Return what the criterion adds to log RSS, for each number of terms."""
    terms = np.arange(pool.widths.sum() + 1)
    extra = terms * _extra_penalty(pool) / n
    if criterion == "adj_r2":
        return extra - np.log(np.maximum(n - 1 - terms, 1))
    return extra + terms * (2.0 if criterion == "aic" else np.log(n)) / n


def _extra_penalty(pool: Candidates) -> float:
    """Return the extra penalty for each term: 2 log p if the full model is saturated, or else 0.

    With more columns than rows, some always seem to help by chance. The best of p useless columns
    improves AIC or BIC by at most about 2 log p.
    """
    return float(2 * np.log(max(pool.widths.sum(), 1))) if pool.saturated else 0.0


def _rss_floor(data: Standardised, pool: Candidates) -> float:
    """Return the RSS at or below which a fit is exact, up to the rounding of its columns."""
    tall = data.n > len(data.mean)
    if not (tall and data.factor[-1, -1] ** 2 > data.rounding.max()):
        last = list(stepwise.forward(pool, pool.limit_cost))[-1]
        if last.rss <= last.floor:
            return last.floor
    return pool.target_rounding**2


def _follow_path(
    path: Iterator[Subset], score: Callable[[Subset], float], tolerance: float
) -> tuple[list[Subset], Subset]:
    """Follow a path until a step raises the score by more than `tolerance`.

    Returns the models that were visited, and the last one before that step.
    """
    visited = [next(path)]
    for subset in path:
        visited.append(subset)
        if score(subset) - score(visited[-2]) > tolerance:
            return visited, visited[-2]
    return visited, visited[-1]


def _improving(table: list[Subset], floor: float) -> list[Subset]:
    """Return the models that fit better than every smaller one, by ascending size."""
    kept: list[Subset] = []
    for row in sorted(table, key=lambda row: len(row.members)):
        if not kept or max(row.rss, floor) < kept[-1].rss * (1 - TIE):
            kept.append(row)
    return kept


def _best_of_size(table: list[Subset], size: int, floor: float) -> Subset:
    """Return the model with the least RSS among those with at most `size` groups."""
    return [row for row in _improving(table, floor) if len(row.members) <= size][-1]


def _dropped(start: tuple[int, ...], path: list[Subset], last: Subset) -> list[int]:
    """Return the groups that a backward path drops between `start` and `last`, in order."""
    models = [start, *(subset.members for subset in path[: path.index(last) + 1])]
    return [g for old, new in pairwise(models) for g in sorted(set(old) - set(new), reverse=True)]
