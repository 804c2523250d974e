from functools import cache
from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm

from glassfit.models.linear.selection import branch_and_bound
from glassfit.models.linear.selection.best_subsets import fit_subset
from glassfit.models.linear.selection.branch_and_bound import SearchTooLargeError
from glassfit.models.linear.selection.row_blocks import make_sample
from glassfit.models.linear.selection.rss_bounds import rss_ratio_bound, triangularise
from tests.numerics.least_squares.awkward_designs import KINDS, awkward, z_scores

METHODS = ["exhaustive", "forward", "backward"]
GROUPINGS = {"lone": np.arange(8), "grouped": np.array([0, 1, 1, 1, 2, 3, 4, 4])}


def refit(X, y, groups, subset):
    """RSS, rank, and each criterion as a loss."""
    columns, n = z_scores(X)[:, np.isin(groups, subset)], len(y)
    coef, _, rank, _ = np.linalg.lstsq(columns, y - y.mean(), rcond=1e-10)
    rss = max(np.sum((y - y.mean() - columns @ coef) ** 2), 1e-20)
    charged = rss * (X.shape[1] ** (2 * rank / n) if X.shape[1] > n else 1)
    return {
        "rss": rss,
        "rank": rank,
        "aic": n * np.log(charged) + 2 * rank,
        "bic": n * np.log(charged) + np.log(n) * rank,
        "adj_r2": charged / max(n - 1 - rank, 1e-30),
    }


@cache
def every_subset(kind, grouping):
    (X, y), groups = awkward(kind, 0), GROUPINGS[grouping]
    labels = range(groups.max() + 1)
    subsets = [s for k in range(len(labels) + 1) for s in combinations(labels, k)]
    return {s: refit(X, y, groups, s) for s in subsets}


@pytest.mark.parametrize(
    ("grouping", "bounded"), [("lone", True), ("grouped", True), ("grouped", False)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_exhaustive_search_matches_brute_force(kind, grouping, bounded, monkeypatch):
    if bounded:
        monkeypatch.setattr(branch_and_bound, "_ENUMERATE", 0)
    (X, y), groups = awkward(kind, 0), GROUPINGS[grouping]
    # Seven rows allow a subset two terms, or three when a size is asked for.
    fits, sized = (
        {
            s: f
            for s, f in every_subset(kind, grouping).items()
            if kind != "wide" or f["rank"] <= most
        }
        for most in (2, 3)
    )
    sample = make_sample(X, y)
    for criterion in ["aic", "bic", "adj_r2"]:
        fit = fit_subset(sample, groups, criterion=criterion, all_sizes=False)
        found = fits[tuple(fit.selected)]
        assert found[criterion] == pytest.approx(min(f[criterion] for f in fits.values()))
        assert np.sum((y - fit.intercept - X @ fit.coef) ** 2) == pytest.approx(found["rss"])
        assert fit.terms[fit.chosen] == found["rank"]
    table = fit_subset(sample, groups)
    for size in range(groups.max() + 1):
        least = min(fit["rss"] for s, fit in fits.items() if len(s) <= size)
        assert table.rss[table.members.sum(axis=1) <= size].min() == pytest.approx(least)
    for size in (2, 4):
        least = min(fit["rss"] for s, fit in sized.items() if len(s) <= size)
        assert fit_subset(sample, groups, size=size, all_sizes=False).rss[0] == pytest.approx(least)


@pytest.mark.parametrize("effect", [0.0, 0.1, 1.0])
def test_pruning_loses_nothing_in_a_search_of_many_batches(effect, monkeypatch):
    rng = np.random.default_rng(1)
    X = 0.3 * rng.normal(size=(100, 13)) + rng.normal(size=(100, 1))
    sample = make_sample(X, effect * X.sum(axis=1) + rng.normal(size=100))
    monkeypatch.setattr(branch_and_bound, "_BATCH", 1000)
    pruned = fit_subset(sample, np.arange(13), budget=400_000)
    monkeypatch.setattr(branch_and_bound, "_ENUMERATE", 2**30)
    np.testing.assert_array_equal(pruned.members, fit_subset(sample, np.arange(13)).members)


@pytest.mark.parametrize("kind", KINDS)
def test_bounds_never_exceed_the_least_rss_of_a_size(kind):
    (X, y), groups = awkward(kind, 0), GROUPINGS["grouped"]
    vectors = triangularise(np.vstack([z_scores(X).T, y - y.mean()])[None])
    for size in range(1, 6):
        least = min(every_subset(kind, "grouped")[s]["rss"] for s in combinations(range(5), size))
        needed = (least + 1e-9) * (np.arange(1, 6) == size)
        assert rss_ratio_bound(vectors, np.bincount(groups), needed[None])[0] <= 1 + 1e-9


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("grouping", GROUPINGS)
@pytest.mark.parametrize("kind", ["plain", "correlated", "sum"])
def test_greedy_search_takes_the_best_step_until_none_improves(kind, grouping, method):
    (X, y), groups = awkward(kind, 0), GROUPINGS[grouping]
    labels = set(groups.tolist())
    fit = fit_subset(make_sample(X, y), groups, method=method, criterion="aic")
    current = set() if method == "forward" else labels
    for step in [*fit.steps, None]:
        here = refit(X, y, groups, list(current))
        options = labels - current if method == "forward" else current
        moves = {g: refit(X, y, groups, list(current ^ {g})) for g in options}
        least = min((move["aic"] for move in moves.values()), default=np.inf)
        if step is None:
            assert least > here["aic"] - 1e-8
        else:
            if moves[step]["rank"] != here["rank"]:
                assert moves[step]["aic"] == pytest.approx(least)
                assert least < here["aic"]
            current = current ^ {step}
    assert current == set(fit.selected)


def test_a_narrow_group_can_win_without_the_least_rss_of_its_size():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 7))
    X[:, 1] = X[:, 0] + 0.05 * X[:, 1]
    y = X[:, 0] + rng.normal(size=60)
    fit = fit_subset(make_sample(X, y), np.array([0, 1, 1, 1, 1, 1, 1]))
    assert fit.members.tolist() == [[False, False], [False, True], [True, False], [True, True]]
    assert fit.chosen == 2 == np.argmin(fit.bic)


def test_criteria_count_the_variance_as_a_parameter():
    X, y = awkward("plain", 0)
    fit = fit_subset(make_sample(X, y), np.arange(8))
    oracle = sm.OLS(y, sm.add_constant(X[:, fit.selected])).fit()
    assert fit.aic[fit.chosen] == pytest.approx(oracle.aic + 2)
    assert fit.bic[fit.chosen] == pytest.approx(oracle.bic + np.log(len(y)))
    assert fit.adj_r2[fit.chosen] == pytest.approx(oracle.rsquared_adj)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("origin", [0.0, 1e9])
@pytest.mark.parametrize("size", [None, 5])
def test_nothing_is_added_to_an_exact_fit(method, origin, size):
    X = np.random.default_rng(0).normal(size=(60, 20))
    sample = make_sample(X + origin, X[:, 2] - 1e-3 * X[:, 11])
    fit = fit_subset(sample, np.arange(20), method=method, criterion="adj_r2", size=size)
    assert fit.selected.tolist() == [2, 11]
    assert fit.rss[fit.chosen] < 1e-9 * fit.rss[0]


@pytest.mark.parametrize("method", METHODS)
def test_the_first_of_two_copies_is_chosen(method):
    for seed in range(3):
        X, noise = awkward("plain", seed)
        X[:, 5], X[:, 6] = X[:, 0].astype(np.float32), 1e9 - X[:, 0]
        sample = make_sample(X, 50 * X[:, 0] + noise)
        selected = fit_subset(sample, np.arange(8), method=method, criterion="adj_r2").selected
        assert {0, 5, 6} & set(selected) == {0}


@pytest.mark.parametrize("method", ["forward", "backward"])
@pytest.mark.parametrize("times", [1, 2])
def test_too_many_columns_are_not_run_to_a_perfect_fit(method, times):
    rng = np.random.default_rng(0)
    X, y, rows = rng.normal(size=(21, 50)), rng.normal(size=21), np.repeat(np.arange(21), times)
    fit = fit_subset(make_sample(X[rows], y[rows], rows), np.arange(50), method=method)
    assert fit.saturated
    assert fit.rss[fit.chosen] > 1e-9 * fit.rss[0]
    assert len(fit.selected) <= 10


@pytest.mark.parametrize("method", ["forward", "backward"])
def test_a_few_real_effects_are_found_among_more_columns_than_rows(method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200))
    sample = make_sample(X, 2 * X[:, :3].sum(axis=1) + rng.normal(size=60))
    assert fit_subset(sample, np.arange(200), method=method).selected.tolist() == [0, 1, 2]


@pytest.mark.parametrize(("n", "p"), [(200, 45), (30, 400)])
def test_a_hopeless_search_is_refused(n, p):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    with pytest.raises(SearchTooLargeError, match=f"{p} columns"):
        fit_subset(
            make_sample(X, X.sum(axis=1) + rng.normal(size=n)), np.arange(p), budget=8e5, size=20
        )


def test_a_search_that_stops_early_is_no_worse_than_the_greedy_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 20)) + rng.normal(size=(100, 1))
    sample, groups = make_sample(X, X.sum(axis=1) + rng.normal(size=100)), np.arange(20)
    fit = fit_subset(sample, groups, size=8, all_sizes=False, budget=5_000, may_stop_early=True)
    assert not fit.proven
    for method in METHODS[1:]:
        greedy = fit_subset(sample, groups, size=8, all_sizes=False, method=method)
        assert fit.rss[0] <= greedy.rss[0] * (1 + 1e-12)
