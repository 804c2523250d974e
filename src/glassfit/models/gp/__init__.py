"""Gaussian process models: GPX, and the plain Gaussian process that it is compared with.

Start with the estimators: `gpx_regressor`, `gpx_classifier` and `gp_regressor`. The two regressors
share the base class in `gp_base`.

A fit goes through `gp_options` (the checked parameters), `gp_fit` (the rows and their features) and
`solvers`, and ends in a `gp_state`. The other files are:

- the model: `features`, `transforms`, `kernels` and `prior`;
- cycles in dates, and large categories: `target_features`, `cycles`, `cycle_search`,
  `level_effects`, `level_errors` and `feature_notes`;
- estimating the hyperparameters: `search_space`, `marginal_likelihood`, `hyperparameter_search`
  and `trust_region`;
- predictions and error bars: `posterior`, `queries` and `variance_calibration`;
- explanations: `local_weights` and `gpx_summary` for GPX, and `attributions` and
  `integrated_gradients` for the plain process;
- large tables: `capacity`, `local_fit`, `kd_cells`, `global_weights`, `experts` and
  `expert_posterior`.
"""
