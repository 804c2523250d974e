"""The explanation of the README's house, from the simulated sales that `glassfit demo` writes."""

from matplotlib.figure import Figure

import glassfit as gf
from glassfit.cli.demo_houses import simulate_house_sales


def draw() -> Figure:
    table = simulate_house_sales(605)
    X, y = table.drop(columns="price"), table["price"]
    model = gf.GPXRegressor().fit(X[:600], y[:600])
    return model.explain(X[600:]).plot(row=4)
