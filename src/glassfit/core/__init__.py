"""What every model shares: columns, explanations, summaries and the estimator base."""
