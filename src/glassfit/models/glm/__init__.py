"""Generalised linear models, fitted by maximum likelihood with the inference of R's `glm`.

Start with the estimators, `glm_regressor` and `logistic_regression`. Each calls a function in
`glm_fit`, keeps a record from `glm_state`, and describes it with `glm_summary`. The other files are
the steps of a fit, in order:

- `family_options` and `tables.target_checks` refuse options and values that the family cannot take.
- `weight_notes` says what the sample weights mean.
- `orthonormal_terms` turns the table into chunks of rows for IRLS.
- `maximum_likelihood` and `firth` find the estimates, using `numerics.irls`.
- `shape_parameters` estimates the negative binomial's theta and the Tweedie power.
- `separation` detects a likelihood with no maximum, and `separation_messages` names the cause.
- `dispersion` estimates the dispersion, and tests for overdispersion.
- `goodness_of_fit` keeps the deviance and the likelihood, which give AIC and the overall test.
- `glm_inference` adds a `robust_covariance` or `profile_intervals`.
- `new_rows` gives prediction intervals, with `predictive_quantiles`.

`absorbed_poisson` is the whole fit of a model with fixed effects.
`root_search` solves the equations in one unknown that several of these steps have.
"""
