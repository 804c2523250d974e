"""Tests of coefficients after a fit, for any model that gives `core.estimates.Estimates`.

Start with `shared_methods`, which least squares, logistic regression and the GLMs all offer.
`hypotheses` tests the linear restrictions that `hypothesis_text` reads, and `level_contrasts`
compares the levels of a category. The comparison of nested models is in `evaluation`.
"""
