"""Drift in simulated house sales, after the houses shrink and one district's sales are lost."""

from matplotlib.figure import Figure

import glassfit as gf
from glassfit.cli.demo_houses import simulate_house_sales


def draw() -> Figure:
    table = simulate_house_sales(2_000)
    X, y = table.drop(columns="price"), table["price"]
    model, now = gf.GAMRegressor().fit(X[:1_000], y[:1_000]), X[1_000:]
    lost = (now["district"] == now["district"].mode()[0]) & (now.index % 3 > 0)
    return gf.drift(model, X[:1_000], now[~lost].assign(area_m2=0.8 * now["area_m2"][~lost])).plot()
