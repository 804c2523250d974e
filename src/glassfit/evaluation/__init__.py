"""How well a model does on held-out rows, and how far its explanations can be trusted.

- `scores.py`: `evaluate`, for one fitted model and a test set. Its result is in
  `evaluation_result.py`, and the sentences that it prints are in `evaluation_notes.py`.
- `comparison.py`: `compare`, which cross-validates several models. Its result is in
  `comparison_result.py`.
- `explanation_scores.py`: `faithfulness`, `sufficiency_gap` and `instability`, for any model.
- `assessment.py`: everything that the report measures.
- `splitting.py` decides which rows are held out together, from the labels that `row_labels.py`
  reads. `held_out.py` predicts those rows, and `predictions.py` holds the result.
- From those predictions: `metrics.py`, `binned_tables.py` (lift and calibration), `thresholds.py`,
  `segments.py` and `weak_segments.py`.
- `held_out_checks.py`, `leakage.py`: the report's checks, and the warning of target leakage.
"""
