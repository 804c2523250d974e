"""Absorbed fixed effects, `y ~ x | firm + year`, for the linear model and the Poisson GLM.

Start with `absorbed_effects`, which is what a fitted model keeps.

- `panel` chooses the rows and counts the degrees of freedom, as R's fixest does.
- `within` removes the effects from the terms and the target, and solves what is left.
- `absorbed_explanation` has the contributions, and the standard errors of combinations of rows.

The solver is `numerics/demeaning`. The fits are `absorbed_ols` and `glm/absorbed_poisson`.
"""
