import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from glassfit.models.gp.kd_cells import divide, place_experts, snap

RNG = np.random.default_rng(0)
CLOUDS = {
    "normal": RNG.normal(size=(3000, 4)),
    "skewed": RNG.lognormal(size=(3000, 2)) ** 2,
    "grid": RNG.integers(0, 5, (3000, 3)).astype(float),
    "spike": np.where(RNG.random((3000, 1)) < 0.8, 0, RNG.normal(size=(3000, 1))),
    "one point": np.ones((3000, 2)),
    "no columns": np.ones((3000, 0)),
}


@pytest.fixture(params=CLOUDS)
def cloud(request):
    inputs = CLOUDS[request.param]
    return inputs, *snap(inputs, np.full(inputs.shape[1], 0.9))


def test_groups_hold_each_row_once_and_never_part_equal_points(cloud):
    points = cloud[2]
    groups = divide(points, 100)
    assert_array_equal(np.sort(np.concatenate(groups)), np.arange(3000))
    kinds = [{tuple(point) for point in points[rows]} for rows in groups]
    assert sum(map(len, kinds)) == len(set().union(*kinds))
    assert all(len(rows) <= 150 or len(kind) == 1 for rows, kind in zip(groups, kinds, strict=True))


def test_an_expert_holds_the_rows_of_least_margin_and_shares_add_up(cloud):
    inputs, units, points = cloud
    cells, members, _ = place_experts(units, points, divide(points, 100), 300)
    distances = cdist(points, cells.centres, "sqeuclidean")
    margins = distances - distances.min(axis=1)[:, None]
    for margin, rows in zip(margins.T, members, strict=True):
        assert len(set(rows)) == 300
        assert_allclose(np.sort(margin[rows]), np.sort(margin)[:300], atol=1e-6)
    assert_allclose(cells.shares(np.vstack([inputs, 1e9 * inputs])).sum(axis=1), 1)


def test_rounding_in_the_inputs_changes_no_group(cloud):
    inputs, units, points = cloud
    blurred = snap(inputs * (1 + 1e-14), np.full(inputs.shape[1], 0.9 + 1e-9))
    assert_array_equal(blurred[0], units)
    assert_array_equal(*(np.concatenate(divide(p, 100)) for p in (blurred[1], points)))
