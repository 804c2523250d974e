"""Four models, cross-validated on simulated house sales."""

from matplotlib.figure import Figure

import glassfit as gf
from glassfit.cli.demo_houses import simulate_house_sales


def draw() -> Figure:
    table = simulate_house_sales(250)
    models = {
        "linear": gf.LinearRegression(),
        "tree": gf.TreeRegressor(),
        "gam": gf.GAMRegressor(),
        "gpx": gf.GPXRegressor(),
    }
    return gf.compare(models, table.drop(columns="price"), table["price"], cv=3).plot()
