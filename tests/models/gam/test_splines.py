import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline

from glassfit.models.gam.splines import Spline, place_spline

KNOTS = np.array([1.0, 1.5, 3, 3.2, 6, 11])
SPLINE = Spline(KNOTS, np.array([]))


def test_the_terms_are_natural_cubic_splines_each_curved_at_one_knot():
    natural = CubicSpline(KNOTS, SPLINE.basis(KNOTS), bc_type="natural")
    x = np.linspace(1, 11, 50)
    assert_allclose(SPLINE.basis(x), natural(x), atol=1e-10)
    assert_allclose(SPLINE.basis(KNOTS)[:, 0], (KNOTS - KNOTS.mean()) / KNOTS.std())
    spacing = (KNOTS[2:] - KNOTS[:-2]) / 2
    assert_allclose(natural(KNOTS[1:-1], 2)[:, 1:], np.diag(spacing**-2), atol=1e-10)


@pytest.mark.parametrize(("end", "side"), [(1, -1), (11, 1)])
def test_past_an_end_the_slope_carries_on_and_then_levels_off(end, side):
    before, at, after, far, further = SPLINE.basis(
        end + side * np.array([-1e-5, 0, 1e-5, 1e3, 1e99])
    )
    assert_allclose(after - at, at - before, rtol=1e-5)
    assert_allclose(far, further)


def test_outliers_get_ramps_and_no_knots():
    spline = place_spline(np.r_[-999, np.arange(5.0), 1e6], 20)
    assert_array_equal(spline.knots, np.arange(5))
    assert_allclose(spline.basis(np.array([-999, 2, 1e6]))[:, -2:], [[1, 0], [0, 0], [0, 1]])
    assert_allclose(spline.extrapolation(np.array([-999, -4, 2, 12, 1e6 + 4])), [0, -1, 0, 2, 1])


@pytest.mark.parametrize("sign", [1, -1])
def test_knots_follow_a_heavy_tail(sign):
    values = np.sort(sign * np.exp(np.linspace(-4, 4, 300)))
    knots = place_spline(values, 20).knots
    assert len(knots) == 20
    assert np.abs(np.diff(np.log(sign * knots))).max() < 0.7


def test_values_that_almost_tie_share_a_knot():
    assert len(place_spline(np.array([0, 0.3, 0.1 + 0.2, 0.6, 1]), 20).knots) == 4


@pytest.mark.parametrize("knots", [[1.0], [2.0, 1.0], [0, np.inf]])
def test_damaged_knots_are_refused(knots):
    with pytest.raises(ValueError, match="spline"):
        Spline(np.array(knots), np.array([]))
