"""What every model shares.

`estimator.py` has the base class of all models, and `regressor.py` and `classifier.py` extend it.
`fit_input.py` reads its training table, and `explaining.py` assembles its explanations.
A model explains a batch of rows as a `Breakdown`, and users receive an `Explanation`. `summary.py`
has the blocks that summaries are made of, `folds.py` makes cross-validation folds, and
`fitted_model.py` declares what the layers above may ask of a model.
"""
