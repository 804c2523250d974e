"""From an R-style formula to a design matrix, without evaluating any text."""
