"""Turn an R-style formula into a design matrix, without evaluating any text.

`parsing` reads the formula, and `arithmetic` compiles expressions such as `log(a / b)`. `binding`
then fixes the terms for the training rows. The result is a `design.Design`, whose terms are
products of the `factors`. `design` also builds the matrix of a model that has no formula.
"""
