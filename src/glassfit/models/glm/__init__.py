"""Generalised linear models, fitted by maximum likelihood with the inference of R's `glm`.

Start with the estimators, `glm_regressor` (Gaussian, Poisson, gamma and Tweedie) and
`logistic_regression`. Each calls a function in `glm_fit`, keeps a record from `glm_state`, and
describes it with `glm_summary`. The other files are the steps of a fit, in order:

- `tables.target_checks` refuses targets and exposures that the family cannot take.
- `orthonormal_terms` turns the table into chunks of rows for IRLS.
- `maximum_likelihood` and `firth` find the estimates, using `numerics.irls`.
- `separation` detects a likelihood with no maximum, and `separation_messages` names the cause.
- `dispersion` estimates the dispersion, and tests Poisson fits for overdispersion.
- `predictive_quantiles` gives prediction intervals for the log-link families.
"""
