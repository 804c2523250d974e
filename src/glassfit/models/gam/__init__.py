"""Generalised additive models (GAMs): a sum of smooth curves, one for each column.

Start with `gam_estimators`, which has `GAMRegressor` and `GAMClassifier`. The other files are:

- `gam_fit` chooses the rows and the terms, runs the fit and gives the warnings.
- `splines` builds the natural cubic spline of one column, and places its knots.
- `penalised_fit` finds the coefficients, by penalised least squares or by `numerics.irls`.
- `reml` chooses the penalties, which set how smooth each curve is.
- `gam_state` is what a fitted model keeps, with its predictions and explanations.
- `gam_summary` presents the curves as frames, plots and sentences.
"""
