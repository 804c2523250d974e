"""Least squares on a subset of the groups of columns, chosen by a criterion or a size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, TypeAlias

import numpy as np

from glassfit.models.linear.selection.branch_and_bound import (
    BUDGET,
    Search,
    SearchTooLargeError,
    refuse_if_hopeless,
)
from glassfit.models.linear.selection.row_blocks import Sample
from glassfit.models.linear.selection.standardise import (
    LinearFit,
    Problem,
    independent,
    standardise,
)
from glassfit.models.linear.selection.stepwise import (
    TIE,
    Candidates,
    Subset,
    backward,
    candidates,
    forward,
)
from glassfit.numerics.arrays import Bools, Floats, Ints

__all__ = ["Criterion", "Method", "SearchTooLargeError", "SubsetFit", "fit_subset"]

Method: TypeAlias = Literal["exhaustive", "forward", "backward"]
Criterion: TypeAlias = Literal["aic", "bic", "adj_r2"]


@dataclass(frozen=True)
class SubsetFit(LinearFit):
    """The chosen fit, and a table of k models by ascending size. Criteria are those of R's ``lm``.

    A greedy search lists its path. An exhaustive one lists the least RSS of each size, until no
    group can add anything. Where groups differ in width, the chosen model may not be among those,
    and then has a row of its own.
    """

    saved_name = "SubsetFit"

    steps: Ints  # the groups added or dropped on the way, in order; empty if exhaustive
    chosen: int  # the chosen model's row in the table
    members: Bools  # (k, groups.max() + 1)
    terms: Ints  # (k,) estimated coefficients, the intercept not counted
    rss: Floats  # (k,) never below the rounding error of the data
    aic: Floats  # (k,)
    bic: Floats  # (k,)
    adj_r2: Floats  # (k,)
    saturated: bool  # the columns could fit any target, so the search was made stricter
    surcharge: float  # what that added to AIC or BIC for each term
    max_terms: int  # the most that a subset was allowed
    proven: bool  # false if an exhaustive search settled for the best that it had found

    @property
    def selected(self) -> Ints:
        """The chosen groups, ascending."""
        return np.flatnonzero(self.members[self.chosen])


def fit_subset(
    sample: Sample,
    groups: Ints,
    *,
    method: Method = "exhaustive",
    criterion: Criterion = "bic",
    size: int | None = None,
    trace: bool = True,
    budget: float = BUDGET,
    settle: bool = False,
) -> SubsetFit:
    """Choose among ``groups`` (p,), which number the user's columns from 0 and enter whole.

    ``size`` asks for that many groups by least RSS, or fewer if no more can add anything. The
    greedy methods otherwise stop at the first step that does not improve the criterion; where the
    full model is saturated, ``backward`` starts from the end of the forward path. Without
    ``trace`` the table holds only the chosen model, which is much quicker.

    Raises `SearchTooLargeError` if an exhaustive search would need more work than ``budget`` to
    choose, unless it may ``settle`` for the best found. For the rest of the table it always may.
    """
    problem = standardise(sample)
    pool = candidates(problem, groups)
    if method == "exhaustive" and pool.saturated and size is None:
        # No bound prunes where the rest could fit anything, so the depth has to be limited. Finding
        # k of p columns reliably takes about 2k log p rows.
        findable = int(np.ceil(problem.distinct / (2 * np.log(max(pool.widths.sum(), 2)))))
        pool = replace(pool, max_terms=min(pool.max_terms, findable))
    plain = pool.plain_cost
    cost = plain if size is not None else plain + _cost(criterion, problem.n, pool)
    if method == "exhaustive" and not settle:
        refuse_if_hopeless(pool, budget)
    # A forward path finds its own floor, which spares running it to its end beforehand.
    floor = pool.target_noise**2 if method == "forward" else _floor(problem, pool)
    steps, proven = [], True

    def score(subset: Subset) -> float:
        return np.log(max(subset.rss, subset.floor, floor)) + cost[subset.terms]

    if method == "exhaustive":
        search = Search(pool, floor, budget)
        if size is None:
            found = search.best(cost, "overall", settle)
            best = min(found, key=lambda s: score(s) + TIE * len(s.members))
        else:
            best = _of_size(search.best(plain, size, settle), size, floor)
        search.seeds.append(best)
        sizes: int | Literal["each"] = size if pool.saturated and size is not None else "each"
        table = _improving(search.best(plain, sizes, settle=True), floor) if trace else []
        best = next((row for row in table if set(row.members) == set(best.members)), best)
        table, proven = table if best in table else [*table, best], search.proven
    else:
        path, start = forward(pool, cost), tuple(range(len(pool.labels)))
        if method == "backward":
            start = list(path)[-1].members if pool.saturated else start
            path = backward(pool, cost, list(start), floor)
        if size is None:
            # At an equal score, the smaller model is the better.
            table, best = _walk(path, score, TIE if method == "backward" else -TIE)
            table += path if trace else []
        else:
            table = list(path if trace or method == "backward" else islice(path, size + 1))
            best = _of_size(table, size, floor)
        if table[-1].rss <= table[-1].floor:
            floor = max(floor, table[-1].floor)
        steps = list(best.members) if method == "forward" else _dropped(start, table, best)
    table = sorted(table, key=lambda row: len(row.members)) if trace else [best]
    return _result(problem, groups, pool, table, best, steps, floor, proven)


def _cost(criterion: Criterion, n: int, pool: Candidates) -> Floats:
    """What a criterion adds to log RSS, for each number of terms."""
    terms = np.arange(pool.widths.sum() + 1)
    searching = terms * _surcharge(pool) / n
    if criterion == "adj_r2":
        return searching - np.log(np.maximum(n - 1 - terms, 1))
    return searching + terms * (2.0 if criterion == "aic" else np.log(n)) / n


def _surcharge(pool: Candidates) -> float:
    """Among more columns than rows, some always seem to help. Each term is then also charged
    2 log p, about the most that the best of p useless columns gains.
    """
    return float(2 * np.log(max(pool.widths.sum(), 1))) if pool.saturated else 0.0


def _floor(problem: Problem, pool: Candidates) -> float:
    """The RSS at or below which a fit is exact, given the rounding of the columns that make it."""
    tall = problem.n > len(problem.mean)
    if not (tall and problem.factor[-1, -1] ** 2 > problem.noise.max()):
        last = list(forward(pool, pool.plain_cost))[-1]
        if last.rss <= last.floor:
            return last.floor
    return pool.target_noise**2


def _walk(
    path: Iterator[Subset], score: Callable[[Subset], float], allowed: float
) -> tuple[list[Subset], Subset]:
    """The models seen up to a step that adds more than ``allowed``, and the last before it."""
    seen = [next(path)]
    for subset in path:
        seen.append(subset)
        if score(subset) - score(seen[-2]) > allowed:
            return seen, seen[-2]
    return seen, seen[-1]


def _improving(table: list[Subset], floor: float) -> list[Subset]:
    """The models that fit better than every smaller one, by ascending size."""
    kept: list[Subset] = []
    for row in sorted(table, key=lambda row: len(row.members)):
        if not kept or max(row.rss, floor) < kept[-1].rss * (1 - TIE):
            kept.append(row)
    return kept


def _of_size(table: list[Subset], size: int, floor: float) -> Subset:
    return [row for row in _improving(table, floor) if len(row.members) <= size][-1]


def _dropped(start: tuple[int, ...], descent: list[Subset], last: Subset) -> list[int]:
    """The groups that a backward path has dropped by the time it reaches ``last``, in order."""
    before = set(start)
    steps = []
    for subset in descent[: descent.index(last) + 1]:
        steps += sorted(before - set(subset.members), reverse=True)
        before = set(subset.members)
    return steps


def _result(
    problem: Problem,
    groups: Ints,
    pool: Candidates,
    table: list[Subset],
    best: Subset,
    steps: list[int],
    floor: float,
    proven: bool,
) -> SubsetFit:
    members = np.zeros((len(table), groups.max(initial=-1) + 1), dtype=bool)
    for row, subset in zip(members, table, strict=True):
        row[pool.labels[list(subset.members)]] = True
    chosen = table.index(best)
    columns = np.flatnonzero(members[chosen, groups])
    if len(columns) > best.terms:
        columns = columns[independent(problem.design[:, columns], problem.noise[columns])]
    basis, triangle = np.linalg.qr(problem.design[:, columns])
    weights = np.zeros(len(groups))
    weights[columns] = np.linalg.solve(triangle, problem.target @ basis)
    coef = problem.unscale(weights)

    n, terms = problem.n, np.array([subset.terms for subset in table])
    share = np.maximum([subset.rss for subset in table], floor)
    rss = share * problem.scale[-1] ** 2
    deviance = n * (np.log(2 * np.pi * rss / n) + 1)
    return SubsetFit(
        intercept=float(problem.intercepts(coef)),
        coef=coef,
        steps=pool.labels[steps],
        chosen=chosen,
        members=members,
        terms=terms,
        rss=rss,
        aic=deviance + 2 * (terms + 2),
        bic=deviance + np.log(n) * (terms + 2),
        adj_r2=np.where(terms > 0, 1 - share * (n - 1) / np.maximum(n - 1 - terms, 1), 0.0),
        saturated=pool.saturated,
        surcharge=_surcharge(pool),
        max_terms=pool.max_terms,
        proven=proven,
    )
