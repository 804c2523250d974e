import numpy as np
import pytest
from numpy.testing import assert_allclose

from glassfit.numerics.parts import Whole
from glassfit.numerics.sandwich import Scores, clustered_meat, serial_meat

RNG = np.random.default_rng(0)
SCORES = RNG.normal(size=(60, 4))
IDS = np.column_stack([RNG.integers(count, size=60) for count in (3, 4, 5)])


def source(size, scores=SCORES):
    cuts = [np.arange(60)[start : start + size] for start in range(0, 60, size)]
    return lambda: (Scores(rows, scores[rows]) for rows in cuts)


def matrix(meat):
    return meat.root @ meat.root.T - meat.negative @ meat.negative.T


@pytest.mark.parametrize("size", [1, 7, 60])
@pytest.mark.parametrize("lags", [0, 1, 9, 59])
def test_newey_west_has_bartletts_weights_in_chunks_of_any_size(lags, size):
    bread = np.arange(8.0).reshape(4, 2) - 3
    apart = np.abs(np.subtract.outer(np.arange(60), np.arange(60)))
    expected = bread.T @ SCORES.T @ np.maximum(1 - apart / (lags + 1), 0) @ SCORES @ bread
    found = serial_meat(Whole(source(size, SCORES @ bread)), 2, lags, 1.5)
    assert_allclose(matrix(found), 1.5 * expected, rtol=1e-10)


@pytest.mark.parametrize("ways", [1, 2, 3])
def test_rows_are_correlated_if_they_share_any_cluster(ways):
    shared = (IDS[:, None, :ways] == IDS[None, :, :ways]).any(axis=2)
    found = clustered_meat(Whole((source(7), IDS)), 4, ways, 2.0, "smallest")
    assert_allclose(matrix(found), 2 * 3 / 2 * SCORES.T @ shared @ SCORES, rtol=1e-10)
    assert found.clusters == (3, 4, 5)[:ways]
    assert bool(found.negative.size) == (ways > 1)


def test_clusters_inside_other_clusters_add_nothing():
    nested = np.column_stack([IDS[:, 0], 10 * IDS[:, 0] + IDS[:, 1]])
    both, outer = (clustered_meat(Whole((source(7), nested)), 4, ways) for ways in (2, 1))
    assert_allclose(matrix(both), matrix(outer), rtol=1e-10)
    assert not both.negative.size
