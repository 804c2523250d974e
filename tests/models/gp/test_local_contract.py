"""The local solver keeps the promises that every model makes."""

from functools import cache

import pytest

import glassfit as gf
from tests.models.test_contract import (  # noqa: F401
    X,
    target,
    target_for,
    test_a_contribution_is_its_weight_times_the_distance_from_the_reference,
    test_an_unseen_category_is_average_and_touches_only_its_row,
    test_another_reference_row,
    test_contributions_add_up_by_the_users_columns,
    test_it_can_be_evaluated,
    test_learns_from_a_raw_table,
    test_no_rows_in_gives_no_rows_out,
    test_notes_on_missing_and_extreme_values,
    test_one_row_at_a_time,
    test_order_of_rows_at_fitting,
    test_saving_and_pickling_change_nothing,
    test_the_command_line_gives_the_same,
    test_the_reference_is_a_row_without_contributions,
    test_units_of_a_column,
)


@pytest.fixture(params=["GPXRegressor", "GPRegressor", "GPXClassifier"])
def kind(request, small_experts):
    return getattr(gf, request.param)


@cache
def fitted(kind):
    return kind().fit(X, target_for(kind))


@pytest.fixture
def model(kind):
    assert fitted(kind).solver_ == "local"
    return fitted(kind)
