"""Gaussian process models: GPX, and the plain Gaussian process that it is compared with.

Start with the estimators: `gpx_regressor`, `gpx_classifier` and `gp_regressor`. The two regressors
share the base class in `gp_base`.

A fit starts in `regression_fit` or `class_fit`, with the checked parameters of `gp_options`. It
goes through `gp_fit` (the rows and their features) and `solvers`, and ends in a `gp_state`. The
other files are:

- the model: `features`, `transforms`, `kernels` and `prior`;
- features learned with the target: `target_features`, `cycles`, `cycle_search`, `level_effects`,
  `level_errors` and `feature_notes`;
- likelihoods: `sites`, `likelihood_choice` and `target_distribution`;
- estimating the hyperparameters: `latent_fit`, `search_space`, `marginal_likelihood`,
  `hyperparameter_search`, `trust_region` and `relevance`;
- boosted trees: `boosting` and `tree_blend`;
- predictions and error bars: `posterior`, `queries` and `variance_calibration`;
- explanations: `local_weights` and `gpx_summary` for GPX, and `attributions` and
  `integrated_gradients` for the plain process;
- large tables: `capacity`, `local_fit`, `kd_cells`, `global_weights`, `experts` and
  `expert_posterior`.
"""
