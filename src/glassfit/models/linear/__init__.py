"""Linear regression, and what all the linear models share.

Start with `linear_regression`, the estimator, and `diagnosis`, the result of its `diagnose`. Ridge,
the lasso, principal components regression and subset selection are in `selection/`, fixed effects
are in `absorbed/`, and hypothesis tests and contrasts are in `post_estimation/`.

- The fit: `linear_fit` runs it and holds the result, and `linear_summary` lays out the summary.
- Inference: `covariance`, `robust_errors` (which the GLMs share), and `inference` for the tests.
- Diagnostics: `influence`, `assumption_tests`, and `assumption_checks` for the verdicts.
- Shared with the GLMs: `formula_options` (from options to a design), `ols_fit` (least squares on a
  coded table), `fit_warnings`, `coefficient_summary`, and `coefficients` (the explanation, which
  the selection models use too).

The solver is in `numerics/least_squares`, and design matrices are in `tables/formulas`.
"""
