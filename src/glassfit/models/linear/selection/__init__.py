"""Linear regression with variable selection or shrinkage.

The estimators:

- `subset_regression`: `SubsetRegression`, best-subset and stepwise selection.
- `lasso_regression`: `LassoRegression`.
- `ridge_regression`: `RidgeRegression`.
- `pcr_regression`: `PrincipalComponentRegression`.
- `selection_base`: their base classes. `selection_summary` has the parts of their summaries.

Every fit has the same three steps:

1. Prepare. `preparation` builds the design matrix (`ridge_partitions` does so for a partitioned
   table), and `row_blocks` compresses it so that refits are cheap.
2. Fit. `standardise` centres and scales the columns, and `cross_validation` tunes the model.
   The solvers are:
    - subsets: `best_subsets`, which uses `stepwise`, `branch_and_bound` and `rss_bounds`;
    - the lasso: `lasso_path`, which uses `lars`;
    - ridge: `ridge_path`;
    - principal components: `principal_components`.
3. Assess. `resampling` repeats the fit to get intervals and selection frequencies, and
   `fit_assessment` turns them into tables, statistics and warnings.
"""
