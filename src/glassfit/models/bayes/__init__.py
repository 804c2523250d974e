"""Naive Bayes.

- `naive_bayes`: the estimator, `NaiveBayesClassifier`. Start here.
- `bayes_fit`: the fit, and the warnings about assumptions that the table does not meet.
- `distributions`: one column's distribution within each class, and its weight of evidence.
- `bayes_summary`: the tables in `summary()`.
"""
