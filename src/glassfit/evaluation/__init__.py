"""How well a model does on held-out rows, and how far its explanations can be trusted.

- `scores.py`: `evaluate`, for one fitted model and a test set.
- `comparison.py`: `compare`, which cross-validates several models.
- `explanation_scores.py`: `faithfulness`, `sufficiency_gap` and `instability`, for any model.
- `assessment.py`: everything that the report measures.
- `held_out.py` makes predictions for held-out rows, and `predictions.py` holds and scores them.
- `held_out_checks.py`, `leakage.py`: the report's checks, and the warning of target leakage.
"""
