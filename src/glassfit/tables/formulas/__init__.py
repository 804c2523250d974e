"""Turn an R-style formula into a design matrix, without evaluating any text.

Reading needs only the columns' names. `syntax` makes a tree of the text, and `parsing` expands it
into products of `variables` and a `left_side`. `expressions` compiles arithmetic such as
`log(a / b)` to the steps that `arithmetic` runs.

Fitting needs the rows. `row_rules` chooses them and orders their levels. `binding` then fixes the
terms, with `bound_steps` and `spline_bases`. The result is a `design.Design`, whose terms are
products of the `factors`. `design` also builds the matrix of a model that has no formula.
"""
