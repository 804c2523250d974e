"""Generalised linear models: families, their fitting, separation and quantiles."""
