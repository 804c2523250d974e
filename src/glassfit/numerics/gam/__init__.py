"""Additive models: spline bases, and penalised fits that choose their own smoothness."""
