"""An unbalanced panel with singletons, for the tests of fixed effects."""

import numpy as np
import pandas as pd


def _panel(rows=400):
    # R's answers were recorded for this table, and RandomState's numbers never change.
    rng = np.random.RandomState(0)
    firm = (rng.exponential(size=rows) * 22).astype(int)
    year, job = rng.randint(2000, 2008, rows), rng.randint(0, 12, rows)
    job[:2] = 20, 21
    table = pd.DataFrame({"firm": firm, "year": year, "job": job, "state": firm % 35})
    table["other"] = rng.randint(0, 40, rows)
    table["half"] = np.where(firm % 2 == 0, year, year + 100)  # odd and even firms share no level
    table["x"] = (rng.normal(size=rows) + np.sin(firm)).round(3)
    table["z"] = (rng.normal(size=rows) + (year - 2004) / 4).round(3)
    table["g"] = rng.choice(list("abc"), rows)
    table["w"], table["k"] = rng.uniform(0.5, 3, rows).round(2), rng.randint(1, 4, rows)
    mean = 0.5 * table.x - 0.3 * table.z + np.cos(firm) + (year % 3) / 3
    table["y"] = (mean + rng.normal(size=rows) * (1 + 0.3 * abs(table.x))).round(3)
    table["n"] = rng.poisson(np.exp(mean - 0.7) * table.w)
    return table


PANEL = _panel()
