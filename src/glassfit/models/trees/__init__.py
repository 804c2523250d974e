"""Decision trees and RuleFit: the models that are made of if-then rules.

Start with the estimators:

- `decision_tree`: `TreeRegressor` and `TreeClassifier`.
- `rulefit`: `RuleFitRegressor` and `RuleFitClassifier`.

Both use:

- `rules`: conditions on one column, and the rules that join them.
- `rule_text`: conditions and rules as text, in the user's units.
- `tree_training`: the prepared training rows, their folds, and the choice of a tuning parameter.
- `tree_growing`: growing a tree with scikit-learn and reading its splits back as conditions.

A single tree:

- `tree_fit`: the fit, with cost-complexity pruning by cross-validation.
- `tree_pruning`: a grown tree at each strength of pruning.
- `monotone_growing` and `leaf_order`: the splits and the order of the leaves under `monotone`.
- `tree_nodes`: the fitted tree, its predictions and its Shapley values.
- `tree_summary`: the tree in `summary()`, and a row's path in `explain()`.

RuleFit:

- `rulefit_fit`: the fit, with the penalty chosen by cross-validation.
- `rule_mining`: candidate rules from boosted trees.
- `rule_lasso`: the lasso that selects among them.
- `rule_ensemble`: the fitted rules and linear terms, their scores and their contributions.
- `rulefit_summary`: the tables of terms, and the rules that `explain()` lists for a row.
"""
