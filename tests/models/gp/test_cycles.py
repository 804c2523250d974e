"""Cycles in a date or time column, against simulations whose truth is known."""

from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glassfit as gf
from glassfit.models.gp.cycle_search import find_cycles, possible_cycles
from glassfit.models.gp.cycles import Cycle
from tests.tables import rmse

START, NOISE, DAY = pd.Timestamp("2021-01-01"), 0.3, pd.Timedelta(days=1)


def hourly(rows, first=0, last=730, seed=0):
    """Return X, the true mean, and a y with a trend, three cycles and other hours at weekends."""
    rng = np.random.default_rng(seed)
    when = pd.Series(START + pd.to_timedelta(rng.integers(24 * first, 24 * last, rows), "h"))
    X = pd.DataFrame({"when": when, "x": rng.normal(size=rows)})
    days, weekend = (when - START) / DAY, when.dt.day_of_week >= 5
    daily = np.sin(2 * np.pi * when.dt.hour / 24) * np.where(weekend, 0.5, 2)
    mean = X["x"] + days / 700 + daily + 1.5 * weekend + np.sin(2 * np.pi * days / 365.25)
    return X, mean, mean + rng.normal(0, NOISE, rows)


X, MEAN, y = hourly(300)
NEW, NEW_MEAN, NEW_Y = hourly(300, seed=1)


@cache
def fitted():
    return gf.GPXRegressor().fit(X, y)


def names(days, y, unit="date", zone=None):
    return {c.name for c in find_cycles(0, days, unit, zone, ((y - y.mean()) / y.std())[:, None])}


def test_cycles_are_fitted_and_continue_into_the_next_year():
    future, _, future_y = hourly(300, 730, 1095, seed=2)
    assert rmse(NEW_Y, fitted().predict(NEW)) < 1.2 * NOISE
    interval = fitted().predict_interval(future, 0.9)
    assert rmse(future_y, interval["prediction"]) < 1.3 * NOISE
    assert future_y.between(interval["lower"], interval["upper"]).mean() > 0.85


def test_the_summary_names_the_cycles_and_gives_the_trend_as_the_average_weight():
    blocks = fitted()._blocks()
    assert (
        "Cycles were found in 'when': the hour of the day, the day of the week, the season and "
        "different hours at weekends."
    ) in " ".join(str(fitted().summary()).split())
    row = next(r for block in blocks for r in getattr(block, "rows", ()) if r[0] == "when")
    assert row[3] < 1 / 700 < row[4] < 2 / 700


@pytest.mark.parametrize("floor", ["h", "D"])
def test_the_contribution_is_exact_at_and_next_to_the_reference(floor):
    model = (
        fitted()
        if floor == "h"
        else gf.GPXRegressor().fit(X.assign(when=X["when"].dt.floor("D")), y)
    )
    reference = model.explain(NEW[:1]).reference["when"]
    steps = pd.to_timedelta([0, 1e-3, -1e-3, 1, -1, 3600, -86_400, 1e8], unit="s")
    rows = pd.DataFrame({"when": reference + steps, "x": 0.5})
    why = model.explain(rows)
    assert why.contributions["when"][0] == 0
    assert abs(why.weights["when"][0]) < 0.1
    assert_allclose(why.weights["when"] * (steps / DAY), why.contributions["when"], rtol=1e-3)
    assert_allclose(why.base + why.contributions.sum(axis=1), model.predict(rows), atol=1e-10)
    assert abs(why.contributions["when"][1]) < 1e-6


def test_whole_weeks_and_the_order_of_rows_change_nothing():
    def later(rows):
        return rows.assign(when=rows["when"] + 7 * 1013 * DAY)

    model = gf.GPXRegressor().fit(later(X)[::-1], y[::-1])
    assert_allclose(model.predict_interval(later(NEW)), fitted().predict_interval(NEW), atol=1e-6)


@pytest.mark.filterwarnings("ignore::glassfit.GlassfitWarning")
def test_the_local_solver_with_missing_dates_and_saving(small_experts, tmp_path):
    gf.save(gf.GPXRegressor().fit(X.assign(when=X["when"].mask(X.index < 2)), y), tmp_path / "m")
    model = gf.load(tmp_path / "m")
    assert model.solver_ == "local"
    assert rmse(NEW_Y, model.predict(NEW)) < 1.5 * NOISE
    assert np.isfinite(model.predict_interval(NEW[:2].assign(when=pd.NaT))).all(axis=None)


def test_classes():
    model = gf.GPXClassifier().fit(X, y > y.median())
    assert np.mean(model.predict(NEW) == (y.median() < NEW_MEAN)) > 0.88
    assert "the hour of the day" in " ".join(str(model.summary()).split())


def test_without_a_cycle_the_model_is_that_of_a_plain_number():
    def as_days(rows):
        return rows.assign(when=(rows["when"] - START) / DAY)

    rows = X[:120]
    target = rows["x"] + (as_days(rows)["when"] / 400) ** 2 + (y - MEAN)[:120]
    dated, plain = (gf.GPXRegressor().fit(each, target) for each in (rows, as_days(rows)))
    assert_allclose(dated.predict(NEW), plain.predict(as_days(NEW)), atol=1e-6)
    assert "Cycles" not in str(dated.summary())


def test_the_published_model_and_the_plain_process_have_no_cycles():
    assert not gf.GPRegressor().fit(X[:100], y[:100])._state.features.cycles
    with pytest.warns(gf.GlassfitWarning, match="standardised"):
        model = gf.GPXRegressor.from_paper().fit(X[:100], y[:100] + 10)
    assert not model._state.features.cycles


def test_a_wandering_trend_and_unusual_days_are_not_cycles():
    rng, false = np.random.default_rng(0), 0
    for _ in range(4):
        hours = rng.integers(0, 24 * 730, 800)
        by_day = 0.1 * rng.normal(size=730).cumsum() + rng.normal(size=730)
        false += len(names(hours / 24, by_day[hours // 24] + rng.normal(0, 0.3, 800)))
    assert false == 0


@pytest.mark.parametrize(
    ("step", "span", "unit", "expected"),
    [
        (1 / 24, 1.2, "date", []),
        (1 / 24, 5, "date", ["day"]),
        (1, 300, "date", ["week"]),
        (1, 730, "date", ["week", "year"]),
        (7, 1000, "date", ["year"]),
        (30.4, 1000, "date", ["year"]),
        (365.25, 20_000, "date", []),
        (1 / 96, 1, "duration", ["day"]),
        (1 / 96, 0.3, "duration", []),
        (1 / 24, 730, "number", []),
    ],
)
def test_only_cycles_that_the_span_and_resolution_can_show(step, span, unit, expected):
    assert possible_cycles(np.arange(0, span, step), unit) == expected


def test_a_time_of_day_joins_up_at_midnight():
    rng = np.random.default_rng(0)
    minutes = rng.integers(0, 1440, 150)
    times = pd.DataFrame({"at": (START + pd.to_timedelta(minutes, "min")).time})
    model = gf.GPXRegressor().fit(
        times, np.sin(6 * np.pi * minutes / 1440) + rng.normal(0, 0.2, 150)
    )
    ends = pd.DataFrame({"at": pd.to_timedelta(["00:00:00", "23:59:59"])})
    assert_allclose(model.predict(ends), 0, atol=0.15)


def test_a_zoned_column_follows_summer_time():
    def zoned(rows):
        when = rows["when"].dt.tz_localize("America/Denver", True, "shift_forward")
        return rows.assign(when=when)

    model = gf.GPXRegressor().fit(pl.from_pandas(zoned(X)), y)
    assert "clock of America/Denver" in " ".join(str(model.summary()).split())
    assert rmse(NEW_Y, model.predict(zoned(NEW))) < 1.2 * NOISE
    in_utc = zoned(NEW).assign(when=lambda rows: rows["when"].dt.tz_convert("UTC"))
    assert_allclose(model.predict(in_utc), model.predict(zoned(NEW)))


@pytest.mark.parametrize(
    ("hours", "zone", "expected"), [(8, None, "Etc/GMT+8"), (0, "Asia/Tokyo", None)]
)
def test_the_clock_that_fits_is_chosen(hours, zone, expected):
    days = ((X["when"] - pd.Timestamp(0)) / DAY).to_numpy() + hours / 24
    found = find_cycles(0, days, "zoned date", zone, (y - X["x"]).to_numpy()[:, None])
    assert {cycle.zone for cycle in found} == {expected}


def test_a_saved_cycle_is_checked():
    with pytest.raises(ValueError, match="harmonics"):
        Cycle(0, "day", 10**9)
    with pytest.raises(KeyError):
        Cycle(0, "day", 1, zone="Nowhere/Land")
