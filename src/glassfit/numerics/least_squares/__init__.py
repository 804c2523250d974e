"""Weighted least squares that reads its rows in chunks.

Start with `solution.fit_least_squares`. It factorises the chunks (`qr`), estimates the
rounding error in each column (`precision`), drops the aliased terms (`aliasing`), and refines an
ill-conditioned solution in extended precision (`refinement`, `compensated`). `basis` holds the part
of a fit that does not depend on the target, which the GLMs use too.

Array shapes are written with m for the rows of a chunk, p for the columns, and q for the terms (the
columns and the intercept, if there is one).
"""
