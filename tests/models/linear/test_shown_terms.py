"""A category with many levels must not hide the other estimates in a summary."""

import numpy as np
import pandas as pd
import pytest

import glassfit as gf
from glassfit.core.fitted_model import summary_blocks
from glassfit.core.summary import Grid, Intervals
from glassfit.models.linear.shown_terms import shown_terms

RNG = np.random.default_rng(6)
PERSON = np.arange(660) % 110
X = pd.DataFrame({"person": pd.Categorical(PERSON), "dose": RNG.normal(size=660)})
X["arm"] = RNG.choice(["a", "b", "c"], 660)
y = 5.0 * (PERSON > 0) + RNG.normal(size=110)[PERSON] + 0.03 * X["dose"] + RNG.normal(0, 0.2, 660)


@pytest.mark.parametrize("model", [gf.LinearRegression, gf.GLMRegressor, gf.RidgeRegression])
def test_the_table_and_the_plot_show_the_other_terms(model):
    blocks = summary_blocks(model().fit(X, y).summary())
    table = next(b for b in blocks if isinstance(b, Grid) and b.title.startswith("Coefficients"))
    assert {"(Intercept)", "dose", "arm[b]", "arm[c]"} < {row[0] for row in table.rows}
    plot = next(block for block in blocks if isinstance(block, Intervals))
    assert {label.split()[0] for label in plot.labels} == {"dose", "arm[b]", "arm[c]"}


def test_small_groups_take_turns_and_the_first_is_always_shown():
    groups, strength = np.array([0, 1, 1, 1, 2, 3]), np.array([0.1, 9, 8, 7, 0.2, np.nan])
    assert shown_terms(groups, strength, 4).tolist() == [0, 1, 4, 5]
    assert shown_terms(np.arange(6), strength, 3).tolist() == [0, 1, 2]


def test_a_large_group_alone_shows_its_strongest_terms():
    assert shown_terms(np.zeros(50, int), np.arange(50.0), 2, fill=False).tolist() == [48, 49]
