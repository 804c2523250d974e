"""The simulated table of house sales that `glassfit demo` writes for the README's examples."""

import numpy as np
import pandas as pd

_PRICE_PER_M2 = {"Northfield": 2200, "Riverside": 2900, "Old Town": 3600}


def simulate_house_sales(n_rows: int) -> pd.DataFrame:
    """Return simulated house sales, which are the same on every call.

    The table has what real tables have: a category, a yes-or-no column, dates and missing values.
    The price per square metre depends on the district (an interaction), and the premiums for a new
    house and for a nearby station fall off exponentially (non-linear effects).
    """
    rng = np.random.default_rng(0)
    area = rng.lognormal(4.6, 0.3, n_rows).round()
    district = pd.Series(rng.choice(list(_PRICE_PER_M2), n_rows, p=[0.5, 0.3, 0.2]))
    age = rng.integers(0, 80, n_rows)
    distance = rng.gamma(2.0, 0.9, n_rows).round(1)
    garden = rng.random(n_rows) < 0.4
    days = rng.integers(0, 3 * 365, n_rows)
    price = (
        district.map(_PRICE_PER_M2) * area
        + 60_000 * np.exp(-age / 15)
        + 70_000 * np.exp(-distance / 1.5)
        + 20_000 * garden
        + 25 * days
        + rng.normal(0, 15_000, n_rows)
    )
    return pd.DataFrame(
        {
            "area_m2": area.astype(int),
            "district": district,
            "age_years": pd.Series(age, dtype="Int64").mask(rng.random(n_rows) < 0.04),
            "km_to_station": distance,
            "garden": np.where(garden, "yes", "no"),
            "sale_date": pd.Timestamp("2023-01-01") + pd.to_timedelta(days, unit="D"),
            "price": price.round(-2).astype(int),
        }
    )
