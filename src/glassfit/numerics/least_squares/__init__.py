"""Linear models: least squares with its inference and diagnostics, selection and shrinkage."""
