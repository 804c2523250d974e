"""Generalised additive models (GAMs): a sum of smooth curves, one for each column.

Start with the estimators, `gam_regressor` and `gam_classifier`. The other files are:

- `gam_fit` runs the fit and gives the warnings. `gam_problem` chooses its rows and its terms.
- `splines` builds the natural cubic spline of one column, and places its knots.
- `penalised_fit` finds the coefficients, by penalised least squares or by `numerics.irls`.
- `working_model` turns a likelihood into the weighted least squares of one such step.
- `reml` chooses the penalties, which set how smooth each curve is, and the groups' variance.
- `leave_out` predicts each row without it or its group, for intervals and calibration.
- `family_choice` chooses a family from those predictions.
- `gam_state` is what a fitted model keeps, with its predictions and explanations.
- `gam_summary` presents the curves as frames, plots and sentences.
"""
