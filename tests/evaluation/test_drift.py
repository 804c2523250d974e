"""Drift between two tables."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glassfit as gf
from glassfit.evaluation.distribution_tests import level_movement, number_movement
from tests.explanation.fits import fitted
from tests.tables import mixed_table

BEFORE, NOW = mixed_table(900, seed=2)[0], mixed_table(700, seed=3)[0]


def test_a_scaled_column_is_named_and_takes_the_change_in_the_mean():
    model, now = fitted("gam"), NOW.assign(income=0.6 * NOW["income"])
    result = gf.drift(model, BEFORE, now)
    assert result.drifted == ["income"]
    change = model.predict(now).mean() - model.predict(BEFORE).mean()
    assert_allclose(
        [result.mean_now - result.mean_before, result.table["contribution"].sum()], change
    )
    assert result.table["contribution"].idxmin() == "income"
    assert "clearly moved: 'income'" in repr(result)
    assert gf.drift(model, BEFORE, NOW).drifted == []


def test_the_index_is_that_of_the_earlier_deciles():
    edges = np.quantile(BEFORE["size"], np.arange(1, 10) / 10, method="lower")
    now = NOW.assign(size=NOW["size"] + 4)
    a, b = (np.bincount(np.searchsorted(edges, t["size"])) / len(t) for t in (BEFORE, now))
    table = gf.drift(fitted("ridge"), BEFORE, now).table
    assert_allclose(table.loc["size", "psi"], np.sum((a - b) * np.log(a / b)))
    a, b = (t["colour"].fillna("none").value_counts(normalize=True) for t in (BEFORE, now))
    assert_allclose(table.loc["colour", "psi"], np.sum((a - b) * np.log(a / b)))


def test_new_levels_and_missing_values_are_counted_and_named():
    now = NOW.assign(rooms=NOW["rooms"].mask(NOW.index < 21))
    now.loc[:13, "colour"] = "pink"
    result = gf.drift(fitted("ridge"), BEFORE, now)
    assert sorted(result.drifted) == ["colour", "rooms"]
    assert result.table.loc["colour", ["new_levels", "new_share"]].tolist() == [["pink"], 0.02]
    assert result.table.loc["rooms", ["missing_before", "missing_now"]].tolist() == [0, 0.03]
    assert_allclose(result.table["missing_now"], now.isna().mean())
    assert result.plot().axes[0].get_yticklabels()[0].get_text() == result.drifted[0]


def test_a_shift_gets_the_rank_sum_test():
    rng = np.random.default_rng(0)
    a, b = rng.normal(0, 5, 300).round(), rng.normal(2.5, 5, 200).round()
    expected = stats.mannwhitneyu(a, b, use_continuity=False).pvalue
    assert_allclose(number_movement(a, b).p_value, 2 * expected)


@pytest.mark.parametrize("sizes", [(40, 25), (600, 30)])
def test_p_values_are_not_too_small_for_awkward_columns(sizes):
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        numbers = [np.where(rng.random(n) < 0.9, 0, rng.lognormal(size=n)) for n in sizes]
        counts = np.array([rng.multinomial(n, 0.7 ** np.arange(30) * 0.3) for n in sizes])
        found += [number_movement(*numbers).p_value, level_movement(counts, []).p_value]
    assert np.mean(np.array(found) < 0.05) < 0.08


def test_constant_and_empty_columns_and_single_rows_are_no_trouble():
    model, one = fitted("ridge"), BEFORE.head(1)
    assert gf.drift(model, one, one).table["psi"].tolist() == [0] * 6
    assert gf.drift(model, BEFORE.assign(size=np.nan), NOW).drifted == ["size"]
    assert gf.drift(model, BEFORE.assign(rooms=2), NOW.assign(rooms=3)).drifted == ["rooms"]
    assert gf.drift(model, BEFORE.assign(rooms=2), NOW.assign(rooms=1)).drifted == ["rooms"]
    with pytest.raises(gf.GlassfitError, match="X_now is empty"):
        gf.drift(model, BEFORE, pd.DataFrame(NOW.head(0)))


def test_a_long_tail_of_levels_is_no_drift_from_the_training_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"size": rng.normal(size=1200), "shop": [f"s{k}" for k in rng.zipf(1.6, 1200)]}
    )
    before, now = X[:600], X[600:]
    model = gf.TreeRegressor(max_depth=1).fit(before, before["size"])
    result = gf.drift(model, before, now)
    assert result.table.loc["shop", "new_share"] > 0.04
    assert result.drifted == []
    renamed = now.assign(shop=now["shop"].mask(now.index % 6 == 0, now.index.astype(str) + "b"))
    assert gf.drift(model, before, renamed).drifted == ["shop"]
