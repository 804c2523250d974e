import numpy as np
from numpy.testing import assert_array_equal

from glassfit.tables.row_order import without_duplicates


def test_copies_go_but_counts_that_are_data_stay():
    values = np.array([[0.0], [1], [1], [1], [2]])
    assert_array_equal(
        values[without_duplicates(values, np.array([5.0, 6, 6, 6, 7]))].ravel(), [0, 1, 2]
    )
    values, y = np.tile(np.arange(40.0), 8)[:, None], np.repeat([0.0, 0, 0, 1] * 2, 40)
    assert_array_equal(y[without_duplicates(values, y)], [0, 0, 0, 1] * 40)
    values = np.repeat([0.0, 1, 2], 20)[:, None]
    assert len(without_duplicates(values, values[:, 0])) == 60
