"""The coefficients of least squares and of the four regularised models, on the diabetes data."""

from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes

import glassfit as gf


def draw() -> Figure:
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    models = {
        "Least squares": gf.LinearRegression(),
        "Best subset": gf.SubsetRegression(resamples=0),
        "Lasso\nrule='1se'": gf.LassoRegression(rule="1se", resamples=0),
        "Ridge\npenalty=100": gf.RidgeRegression(penalty=100, resamples=0),
        "Principal components\ncomponents=4": gf.PrincipalComponentRegression(
            components=4, resamples=0
        ),
    }
    figure = Figure(figsize=(9.5, 3.9), layout="constrained")
    panels = figure.subplots(1, len(models), sharex=True, sharey=True)
    for axes, (title, model) in zip(panels, models.items(), strict=True):
        effects = model.fit(X, y).coef_ * X.std().to_numpy()
        colour = "grey" if isinstance(model, gf.LinearRegression) else "tab:blue"
        axes.barh(X.columns, effects, color=colour)
        for name in X.columns[effects == 0]:
            axes.text(2, name, "dropped", va="center", fontsize=8, color="dimgrey")
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_title(title, fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("Change in the target for one standard deviation of the column", fontsize=10)
    return figure
